//! Names the files that look as if they were meant for Tribunal, and that no review reads.

use std::fmt;

use super::is_settings_file;

const MOST_NAMED: usize = 20;
const CONFIG: &str = "Tribunal reads a repository's settings only from .tribunal/config.toml. Move them there, as TOML.";
const MEMORY: &str =
    "Tribunal reads its memory only from .tribunal/memory.toml. Move it there, as TOML.";
const STANDARDS: &str = "Tribunal reads standards only from .json files under .tribunal/standards/. Move it there, as JSON.";
const REVIEWERS: &str =
    "Tribunal reads reviewers only from .md files directly in .tribunal/reviewers/. Move it there.";
const ANYTHING: &str = "Under .tribunal/, Tribunal looks for config.toml, memory.toml, standards/ and reviewers/, all in lower case.";

/// It is shown as a sentence with the cure.
#[derive(Debug, PartialEq, Eq)]
pub struct MisplacedFile {
    message: String,
    /// Its name is close to one that is read. Other files may be there on purpose, such as an operator's configuration.
    pub looks_like_settings: bool,
}

impl fmt::Display for MisplacedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Whether a file or directory at the repository's root is named after Tribunal, such as `.Tribunal` or `.tribunal.toml`.
pub fn is_tribunal_name(name: &str) -> bool {
    let name = name.to_lowercase();
    name.strip_prefix(".tribunal")
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// `paths` are from the repository's root. Hidden files and READMEs are passed over.
pub fn misplaced_files(paths: &[String]) -> Vec<MisplacedFile> {
    let mut found: Vec<MisplacedFile> = paths
        .iter()
        .filter_map(|path| {
            let cure = cure(path)?;
            Some(MisplacedFile {
                message: format!("{path} is not read. {cure}"),
                looks_like_settings: cure != ANYTHING,
            })
        })
        .collect();
    found.sort_by_key(|file| !file.looks_like_settings);
    if found.len() > MOST_NAMED + 1 {
        let rest = found.split_off(MOST_NAMED);
        found.push(MisplacedFile {
            message: format!("{} more files are not read. {ANYTHING}", rest.len()),
            looks_like_settings: rest[0].looks_like_settings,
        });
    }
    found
}

/// `None` for a file that is read, or that is none of our business.
fn cure(path: &str) -> Option<&'static str> {
    let lower = path.to_lowercase();
    let (top, inner) = lower.split_once('/').unwrap_or((&lower, ""));
    let is_hidden = inner.split('/').any(|name| name.starts_with('.'));
    let name = inner.rsplit('/').next().unwrap_or_default();
    let is_about_the_folder = matches!(
        name.split('.').next(),
        Some("readme" | "license" | "licence")
    ) && ![".yaml", ".yml", ".toml", ".json"]
        .iter()
        .any(|end| name.ends_with(end));
    if !is_tribunal_name(top) || is_hidden || is_about_the_folder || is_settings_file(path) {
        return None;
    }
    let has_extension = |extensions: &[&str]| {
        let extension = lower.rsplit('.').next().unwrap_or_default();
        extensions.contains(&extension)
    };
    let is_data = has_extension(&["toml", "yml", "yaml", "json", "jsonc", "json5", "txt"]);
    let stem = inner.split(['/', '.']).next().unwrap_or_default();
    let resembles = |name: &str| strsim::damerau_levenshtein(stem, name) <= 2;
    Some(match stem {
        // Pipelines are YAML too, so `.tribunal.gitlab-ci.yml` may be a job.
        "" if is_data && top.matches('.').count() == 2 => CONFIG,
        "" => return None,
        _ if is_data && (resembles("config") || resembles("settings")) => CONFIG,
        _ if is_data && resembles("memory") => MEMORY,
        _ if is_data && (resembles("standards") || stem == "rules") => STANDARDS,
        _ if resembles("reviewers") => REVIEWERS,
        _ => ANYTHING,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_passed_over_or_named_with_its_cure() {
        for (path, expected) in [
            (".tribunal/config.toml", None),
            (".tribunal/memory.toml", None),
            (".tribunal/standards/team/A.JSON", None),
            (".tribunal/reviewers/SQL.md", None),
            (".tribunal/reviewers/._sql.md", None),
            (".tribunal/standards/README.md", None),
            (".tribunal-cache/config.toml", None),
            (".tribunal.gitlab-ci.yml", None),
            ("tribunal.toml", None),
            (".tribunal.toml", Some(CONFIG)),
            (".Tribunal/config.toml", Some(CONFIG)),
            (".tribunal/Config.toml", Some(CONFIG)),
            (".tribunal/config.yml", Some(CONFIG)),
            (".tribunal/memory.json", Some(MEMORY)),
            (".tribunal/Standards/a.json", Some(STANDARDS)),
            (".tribunal/standards/a.yaml", Some(STANDARDS)),
            (".tribunal/reviewer/sql.md", Some(REVIEWERS)),
            (".tribunal/reviewers/team/sql.md", Some(REVIEWERS)),
            (".tribunal/operator.toml", Some(ANYTHING)),
            (".tribunal/standards/rfc-1.md", Some(ANYTHING)),
        ] {
            assert_eq!(cure(path), expected, "{path}");
        }
    }

    #[test]
    fn a_long_list_is_cut_and_keeps_what_matters() {
        let mut paths: Vec<String> = (0..50)
            .map(|n| format!(".tribunal/notes/{n}.txt"))
            .collect();
        paths.push(".tribunal.toml".to_owned());
        let found = misplaced_files(&paths);
        assert!(found[0].looks_like_settings && found[0].message.starts_with(".tribunal.toml"));
        assert!(found[MOST_NAMED].message.starts_with("31 more files"));
    }
}
