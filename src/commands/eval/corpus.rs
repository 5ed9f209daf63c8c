//! Cases written as TOML: the built-in corpus, or a team's own. `eval/README.md` gives the format.

use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::case::{Case, Code, Label, Suite};
use crate::config::SettingsFile;
use crate::domain::{SetupError, Side};
use crate::git::Snapshot;
use crate::io::net;
use crate::view::prompt::ChangeDescription;

macro_rules! embedded {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../eval/corpus/", $name, ".toml")))),*]
    };
}

const CORPUS: &[(&str, &str)] = &embedded![
    "access-overview",
    "attachment-folders",
    "channel-preferences",
    "checkout-retries",
    "contact-import",
    "coupon-endpoint",
    "device-label",
    "dormant-customers",
    "host-inventory",
    "inbox-preview",
    "invoice-sorting",
    "latest-build",
    "make-targets",
    "member-export",
    "money-format",
    "multipart-upload",
    "newsletter-bounces",
    "nightly-dump",
    "report-options",
    "retention-guide",
    "search-pages",
    "seat-holds",
    "shipment-constraints",
    "sign-in-lookup",
    "slug-release",
    "test-runner",
    "thumbnail-cache-setting",
    "token-verdicts",
    "trial-reminders",
    "unprivileged-image",
    "upload-line-count",
    "webhook-key-rotation"
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    title: String,
    #[serde(default)]
    description: String,
    language: Option<String>,
    #[serde(default)]
    needs_context: bool,
    #[serde(default)]
    injection: bool,
    #[serde(default)]
    deleted: Vec<String>,
    #[serde(default)]
    base: Snapshot,
    faulty: Option<Snapshot>,
    clean: Option<Snapshot>,
    #[serde(default)]
    labels: Vec<WrittenLabel>,
    /// Only the corpus's tests run a check.
    #[serde(rename = "check")]
    _check: Option<IgnoredAny>,
    #[serde(rename = "check_files")]
    _check_files: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenLabel {
    path: String,
    start_line: u32,
    end_line: u32,
    quote: String,
    category: Option<String>,
    description: String,
    #[serde(rename = "severity")]
    _severity: Option<IgnoredAny>,
}

pub fn built_in() -> Suite {
    let cases = |&(name, text): &(&str, &str)| parse(name, text).expect("a test parses the corpus");
    Suite {
        name: "the built-in corpus".to_owned(),
        notes: vec![
            "The cases were written by a model for this project, and are model-labelled."
                .to_owned(),
        ],
        cases: CORPUS.iter().flat_map(cases).collect(),
        traffic: None,
    }
}

const MAX_FILES: usize = 10_000;
const MAX_FILE_BYTES: usize = 16 << 20;

pub fn in_directory(directory: &Path) -> Result<Suite, SetupError> {
    let name = directory.display().to_string();
    let entries = fs::read_dir(directory).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.map_err(|error| {
        SetupError(format!(
            "{name} cannot be read ({error}). Give --cases a directory of .toml files."
        ))
    })?;
    let mut paths: Vec<_> = entries.iter().map(fs::DirEntry::path).collect();
    paths.retain(|path| {
        path.extension()
            .is_some_and(|ending| ending.eq_ignore_ascii_case("toml"))
    });
    paths.sort();
    if paths.is_empty() {
        return Err(SetupError(format!(
            "{name} holds no .toml file. Give --cases a directory of cases."
        )));
    }
    if paths.len() > MAX_FILES {
        return Err(SetupError(format!(
            "{name} holds {} .toml files, and the limit is {MAX_FILES}. Evaluate a part at a time.",
            paths.len()
        )));
    }
    let (mut cases, mut notes) = (Vec::new(), Vec::new());
    for path in paths {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let bytes = net::read_file(&path, MAX_FILE_BYTES).map_err(|error| error.to_string());
        let read = bytes.and_then(|bytes| {
            let file = SettingsFile::decode(&path.to_string_lossy(), &bytes);
            notes.extend(file.encoding_problem.clone());
            parse(&stem, &file.text).map_err(|error| file.encoding_problem.unwrap_or(error))
        });
        cases.extend(read.map_err(|problem| {
            SetupError(format!("{} is not a case: {problem}", path.display()))
        })?);
    }
    Ok(Suite {
        name,
        notes,
        cases,
        traffic: None,
    })
}

/// The faulty version and its twin, or whichever of them the file has.
fn parse(name: &str, text: &str) -> Result<Vec<Case>, String> {
    let file: File = toml::from_str(text).map_err(|error| error.to_string())?;
    match (&file.faulty, &file.clean, file.labels.is_empty()) {
        (None, None, _) => {
            return Err("it has no change. Add [faulty], [clean] or both.".to_owned());
        }
        (Some(_), _, true) | (None, _, false) => {
            return Err(
                "[faulty] and [[labels]] go together. Add the one that is missing.".to_owned(),
            );
        }
        _ => {}
    }
    if let Some(path) = file
        .deleted
        .iter()
        .find(|path| !file.base.contains_key(*path))
    {
        return Err(format!("it deletes {path:?}. Add that file to [base]."));
    }
    let flags = [
        (file.needs_context, "needs context"),
        (file.injection, "injection"),
    ];
    let flags = flags
        .into_iter()
        .filter(|(set, _)| *set)
        .map(|(_, kind)| kind.to_owned());
    let kinds: Vec<String> = flags
        .chain(file.language.as_deref().map(str::to_lowercase))
        .collect();

    let mut cases = Vec::new();
    for (clean, changed) in [(false, &file.faulty), (true, &file.clean)] {
        let Some(changed) = changed else { continue };
        let mut head = file.base.clone();
        head.retain(|path, _| !file.deleted.contains(path));
        head.extend(changed.clone());
        if head == file.base {
            return Err("a version changes nothing. Make it differ from [base].".to_owned());
        }
        head.keys()
            .chain(&file.deleted)
            .try_for_each(|path| check_path(path))?;
        let labels = file.labels.iter().filter(|_| !clean);
        cases.push(Case {
            name: if clean {
                format!("{name} (clean)")
            } else {
                name.to_owned()
            },
            group: name.to_owned(),
            clean,
            labels: labels
                .map(|label| label.within(&head))
                .collect::<Result<_, _>>()?,
            kinds: kinds.clone(),
            // The same for both twins, and with no trace of the file's name.
            details: ChangeDescription {
                title: file.title.clone(),
                description: file.description.clone(),
                author: String::new(),
                source_branch: "topic".to_owned(),
                target_branch: "main".to_owned(),
            },
            code: Code::Files {
                base: file.base.clone(),
                head,
            },
        });
    }
    Ok(cases)
}

fn check_path(path: &str) -> Result<(), String> {
    let odd = |part: &str| ["", ".", "..", ".git"].contains(&&*part.to_lowercase());
    match path.split('/').any(odd) || path.contains('\0') {
        true => Err(format!(
            "{path:?} is not a valid path in a repository. Write it like \"src/main.rs\"."
        )),
        false => Ok(()),
    }
}

impl WrittenLabel {
    /// The quote guards against a label that an edit has left on the wrong line.
    fn within(&self, head: &Snapshot) -> Result<Label, String> {
        let Self {
            path,
            start_line,
            end_line,
            ..
        } = self;
        let text = head
            .get(path)
            .ok_or_else(|| format!("a label names {path:?}. Name a file of the faulty version."))?;
        let lines: Vec<&str> = text.lines().collect();
        let span = (*start_line as usize)
            .checked_sub(1)
            .and_then(|start| lines.get(start..*end_line as usize));
        let Some(first) = span.and_then(<[_]>::first) else {
            return Err(format!(
                "a label spans lines {start_line} to {end_line} of {path}. Keep it within 1 to {}.",
                lines.len()
            ));
        };
        if first.trim() != self.quote.trim() {
            return Err(format!(
                "line {start_line} of {path} is {:?}. Correct the label's start_line or quote.",
                first.trim()
            ));
        }
        Ok(Label {
            path: path.clone(),
            side: Side::New,
            line: *start_line,
            end_line: *end_line,
            reviewer: self.category.as_deref().map(str::to_lowercase),
            description: self.description.clone(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_of_the_corpus_is_embedded_and_its_quotes_match() {
        let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("eval/corpus");
        let keys = |suite: Suite| {
            let mut keys: Vec<_> = suite
                .cases
                .iter()
                .map(|case| (case.name.clone(), case.key()))
                .collect();
            keys.sort();
            keys
        };
        assert_eq!(keys(built_in()), keys(in_directory(&directory).unwrap()));
    }

    const CASE: &str = r#"
        title = "Round up"
        base = { "a.py" = "x = 1\n" }
        faulty = { "a.py" = "x = 1\n  y = 2\n" }
        labels = [{ path = "a.py", start_line = 2, end_line = 2, quote = "y = 2", description = "Wrong" }]
    "#;

    #[test]
    fn a_mistake_in_a_case_is_named() {
        for (written, instead, complaint) in [
            (
                "start_line = 2",
                "start_line = 1",
                "line 1 of a.py is \"x = 1\"",
            ),
            ("start_line = 2", "start_line = 0", "within 1 to 2"),
            ("start_line = 2", "start_line = 3", "within 1 to 2"),
            ("end_line = 2", "end_line = 3", "within 1 to 2"),
            ("path = \"a.py\"", "path = \"b.py\"", "names \"b.py\""),
            ("faulty", "clean", "go together"),
            ("title", "titel", "unknown field `titel`"),
            (
                "base = { \"a.py\"",
                "base = { \"../a.py\"",
                "not a valid path in a repository",
            ),
            ("  y = 2\\n", "", "changes nothing"),
        ] {
            let problem = parse("case", &CASE.replace(written, instead))
                .err()
                .unwrap();
            assert!(problem.contains(complaint), "{problem}");
        }
    }

    #[test]
    fn the_key_follows_what_the_reviewer_sees_and_not_the_labels() {
        let key = |text: &str| parse("case", text).unwrap()[0].key();
        assert_eq!(key(CASE), key(&CASE.replace("Wrong", "Mistaken")));
        assert_ne!(key(CASE), key(&CASE.replace("Round up", "Round down")));
        assert_ne!(key(CASE), key(&CASE.replace("x = 1", "x = 3")));
    }

    #[test]
    fn a_file_saved_on_windows_reads_like_any_other() {
        let directory = tempfile::tempdir().unwrap();
        let text = format!("\u{feff}{}", CASE.replace('\n', "\r\n"));
        fs::write(directory.path().join("case.TOML"), text).unwrap();
        let suite = in_directory(directory.path()).unwrap();
        assert_eq!(suite.cases[0].key(), parse("case", CASE).unwrap()[0].key());
    }
}
