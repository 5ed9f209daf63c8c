//! Writes the `include` of a component, and adds it to a CI file without disturbing the rest. Pure.

use serde_json::{Map, Value, json};

use super::VERSION;
use crate::forge::gitlab::ci_file;
use crate::forge::setup::JobSource;

pub(super) const WORKFLOW: &str = r#"# These rules put your other jobs in the merge request pipeline, so that they still gate the merge.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH && $CI_OPEN_MERGE_REQUESTS && $CI_PIPELINE_SOURCE == "push"
      when: never
    - when: always
"#;

pub(super) struct Component {
    name: &'static str,
    /// Where a project keeps its own copy.
    path: &'static str,
    text: &'static str,
}

pub(super) const REVIEW: Component = Component {
    name: "review",
    path: ".gitlab/tribunal.yml",
    text: include_str!("../../../../templates/review.yml"),
};
pub(super) const LISTENER: Component = Component {
    name: "listener",
    path: ".gitlab/tribunal-listener.yml",
    text: include_str!("../../../../templates/listener.yml"),
};

#[derive(Clone)]
pub(super) struct Include {
    /// The project that holds the components. Without one, the including project holds copies.
    pub publisher: Option<String>,
    pub inputs: Map<String, Value>,
}

impl Include {
    pub fn new(source: &JobSource) -> Self {
        let (name, value) = match &source.download_url {
            Some(url) => ("download-url", url),
            None => ("project", &source.publisher),
        };
        Self {
            publisher: (!source.self_contained).then(|| source.publisher.clone()),
            inputs: Map::from_iter([(name.to_owned(), value.as_str().into())]),
        }
    }

    pub fn with(&self, input: &str, value: Option<&str>) -> Self {
        let mut include = self.clone();
        include
            .inputs
            .extend(value.map(|value| (input.to_owned(), value.into())));
        include
    }

    /// With a stage that `pipeline` has.
    pub fn staged_for(&self, pipeline: &str) -> Self {
        self.with("stage", ci_file::stage_instead_of_test(pipeline).as_deref())
    }

    /// The path and the text of the file that the entry needs in the project.
    pub fn copy_of(&self, component: &Component) -> Option<(&'static str, &'static str)> {
        self.publisher
            .is_none()
            .then_some((component.path, component.text))
    }

    /// An item of the list, without indentation. JSON's strings are YAML too.
    pub fn entry(&self, component: &Component) -> String {
        let place = match &self.publisher {
            Some(publisher) => format!(
                "component: $CI_SERVER_FQDN/{publisher}/{}@{VERSION}",
                component.name
            ),
            None => format!("local: {}", component.path),
        };
        let inputs = self
            .inputs
            .iter()
            .map(|(name, value)| format!("    {name}: {value}\n"));
        format!("- {place}\n  inputs:\n{}", inputs.collect::<String>())
    }

    /// What a person adds to `pipeline` to get the review job.
    pub fn snippet(&self, pipeline: &str) -> String {
        format!(
            "{WORKFLOW}\n{}",
            section(&self.staged_for(pipeline).entry(&REVIEW))
        )
    }
}

pub(super) fn section(entries: &str) -> String {
    format!("include:\n{}", indented(entries, "  "))
}

fn indented(text: &str, indent: &str) -> String {
    text.lines()
        .map(|line| format!("{indent}{line}\n"))
        .collect()
}

/// The file with one more entry in its `include`, and `more` at its end. `None` unless the result
/// means exactly that, so a file in an unusual style is left to a person.
pub(super) fn add_to(file: &str, entry: &str, more: &str) -> Option<String> {
    let body = file.trim_start_matches('\u{feff}');
    let mark = &file[..file.len() - body.len()];
    let mut expected = ci_file::parse(body).ok()?;
    let earlier = match expected.get("include").cloned() {
        None | Some(Value::Null) => Vec::new(),
        Some(Value::Array(entries)) => entries,
        Some(entry) => vec![entry],
    };

    let mut text = with_entry(&body.lines().collect::<Vec<_>>(), entry, &earlier);
    if !more.is_empty() {
        text += &format!("\n{more}");
    }
    let ours = ci_file::parse(&section(entry)).ok()?["include"][0].clone();
    expected.insert("include".into(), json!([vec![ours], earlier].concat()));
    expected.extend(ci_file::parse(more).ok()?);
    let line_end = if body.contains("\r\n") { "\r\n" } else { "\n" };
    (ci_file::parse(&text).ok()? == expected)
        .then(|| mark.to_owned() + &text.replace('\n', line_end))
}

/// Ours goes first, because later entries override earlier ones.
fn with_entry(lines: &[&str], entry: &str, earlier: &[Value]) -> String {
    let joined = |lines: &[&str]| {
        lines
            .iter()
            .map(|line| format!("{line}\n"))
            .collect::<String>()
    };
    let Some(key) = lines.iter().position(|line| line.starts_with("include:")) else {
        let gap = if lines.is_empty() { "" } else { "\n" };
        return joined(lines) + gap + &section(entry);
    };
    let has_content = |line: &&str| line.trim().chars().next().is_some_and(|first| first != '#');
    let below = &lines[key + 1..];
    let first = below.iter().copied().find(has_content).unwrap_or_default();
    if first.trim_start().starts_with("- ") {
        let indent = &first[..first.len() - first.trim_start().len()];
        return joined(&lines[..=key]) + &indented(entry, indent) + &joined(below);
    }
    // A single entry, or a list in brackets, has to become a list of lines.
    let value = below
        .iter()
        .take_while(|line| !has_content(line) || line.starts_with([' ', ']']));
    let value: Vec<&str> = value.copied().collect();
    let end = value
        .iter()
        .rposition(has_content)
        .map_or(0, |last| last + 1);
    let earlier: String = earlier.iter().map(|entry| format!("- {entry}\n")).collect();
    joined(&lines[..key]) + &section(&format!("{entry}{earlier}")) + &joined(&below[end..])
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENTRY: &str = "- local: t.yml\n  inputs:\n    a: \"b\"\n";

    #[test]
    fn an_entry_joins_every_form_of_include_and_the_rest_stays_as_it_was() {
        let ours = "  - local: t.yml\n    inputs:\n      a: \"b\"\n";
        let job = "# Tests\nunit: {script: [!reference [.a, b]]}\n";
        for (before, after) in [
            ("", format!("include:\n{ours}")),
            (
                "include: # all\n  # one\n  - a.yml\n",
                format!("include: # all\n{ours}  # one\n  - a.yml\n"),
            ),
            ("include:\n- a.yml\n", format!("include:\n{ENTRY}- a.yml\n")),
            (
                "include: a.yml\n",
                format!("include:\n{ours}  - \"a.yml\"\n"),
            ),
            (
                "include: [a.yml,\n  b.yml]\n",
                format!("include:\n{ours}  - \"a.yml\"\n  - \"b.yml\"\n"),
            ),
            (
                "include:\n  local: a.yml\n\n",
                format!("include:\n{ours}  - {{\"local\":\"a.yml\"}}\n\n"),
            ),
        ] {
            assert_eq!(add_to(before, ENTRY, "").unwrap(), after);
            if !before.is_empty() {
                assert_eq!(
                    add_to(&format!("{before}{job}"), ENTRY, "").unwrap(),
                    after + job
                );
            }
        }
    }

    #[test]
    fn a_byte_order_mark_and_line_ends_are_kept() {
        let file = "\u{feff}unit:\r\n  script: make";
        let after = add_to(file, ENTRY, WORKFLOW).unwrap();
        assert!(after.starts_with(file) && !after.replace("\r\n", "").contains('\n'));
        assert_eq!(ci_file::warning(&after[3..]), Ok(None));
    }

    #[test]
    fn a_file_that_the_edit_would_change_in_another_way_is_left_alone() {
        for file in ["unit: [", "{unit: {script: make}}", "\"include\": a.yml\n"] {
            assert_eq!(add_to(file, ENTRY, ""), None, "{file}");
        }
    }

    #[test]
    fn the_job_gets_a_stage_that_exists() {
        let include = Include {
            publisher: None,
            inputs: Map::new(),
        };
        let stage = |pipeline| {
            ci_file::parse(&include.snippet(pipeline)).unwrap()["include"][0]["inputs"]["stage"]
                .clone()
        };
        assert_eq!(stage("stages: [.pre, 'check: all', deploy]"), "check: all");
        assert!(stage("stages: [build, test]").is_null() && stage("unit: {}").is_null());
    }
}
