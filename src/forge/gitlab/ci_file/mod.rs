//! Tells from a `.gitlab-ci.yml` what a merge request job would do to its pipelines. Pure.
//!
//! Once a merge request has a pipeline of its own, only that one gates the merge. Jobs that run in branch pipelines
//! alone then go on running, and stop counting.

mod condition;

use serde_json::{Map, Value};

pub use self::condition::Pipeline;
use crate::sanitize::{clip, one_line};

pub const KEYWORDS: [&str; 11] = [
    "after_script",
    "before_script",
    "cache",
    "default",
    "image",
    "include",
    "services",
    "spec",
    "stages",
    "variables",
    "workflow",
];
/// GitLab's own limit on `extends` and on `!reference` is about this.
pub const MAX_DEPTH: usize = 11;
const JOBS_NAMED: usize = 8;

/// The top-level keys of a pipeline's file.
pub struct PipelineFile(pub Map<String, Value>);

/// The error completes a sentence that begins with the file's name.
pub fn warning(text: &str) -> Result<Option<String>, String> {
    let file = PipelineFile::parse(text)?;
    if file.workflow_allows(Pipeline::MergeRequest) == Some(false) {
        return Ok(Some(
            "The workflow rules allow no merge request pipeline, so the review would never run."
                .to_owned(),
        ));
    }
    Ok(gating_warning(&file))
}

/// Names the jobs that a merge request's pipeline leaves out.
pub fn gating_warning(file: &PipelineFile) -> Option<String> {
    let left_out = file.0.iter().filter(|(name, job)| {
        job.is_object()
            && is_job(name)
            && file.runs(job, Pipeline::Branch) == Some(true)
            && file.runs(job, Pipeline::MergeRequest) == Some(false)
    });
    let mut names: Vec<String> = left_out.map(|(name, _)| one_line(name)).collect();
    if names.len() > JOBS_NAMED {
        let more = names.split_off(JOBS_NAMED).len();
        names.push(format!("and {more} more"));
    }
    (!names.is_empty()).then(|| format!(
        "With a merge request job, jobs that run only in branch pipelines stop gating the merge: {}.",
        names.join(", ")
    ))
}

/// A stage for the review job, where the file's stages lack the default one and GitLab would refuse the pipeline.
pub fn stage_instead_of_test(text: &str) -> Option<String> {
    let file = PipelineFile::parse(text).ok()?;
    let stages = names(file.0.get("stages")?);
    let first = stages.iter().find(|stage| !stage.starts_with('.'))?;
    (!stages.contains(&"test")).then(|| (*first).to_owned())
}

/// Whether a key at the top of a file names a job that can run.
pub(super) fn is_job(key: &str) -> bool {
    !key.starts_with('.') && !KEYWORDS.contains(&key)
}

/// The keys at the top of the file, with those of a `spec` header.
pub(super) fn parse(text: &str) -> Result<Map<String, Value>, String> {
    PipelineFile::parse(text).map(|file| file.0)
}

impl PipelineFile {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut options = serde_saphyr::Options::default();
        options.duplicate_keys = serde_saphyr::DuplicateKeyPolicy::LastWins;
        options.with_snippet = false;
        let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(text, options)
            .map_err(|error| {
                let error = one_line(&error.to_string());
                format!("is not valid YAML: {}", clip(&error, 200))
            })?;
        let maps = documents.into_iter().map(|document| match document {
            Value::Object(map) => Ok(map),
            _ => Err("is not a mapping of jobs.".to_owned()),
        });
        let maps: Vec<_> = maps.collect::<Result<_, _>>()?;
        Ok(Self(maps.into_iter().flatten().collect()))
    }

    pub fn workflow_allows(&self, pipeline: Pipeline) -> Option<bool> {
        self.admits(self.0.get("workflow")?.get("rules")?, pipeline)
    }

    /// The job's own value or an inherited one, `Null` without either, and `None` if it may be in an included file.
    pub fn setting<'a>(&'a self, job: &'a Value, key: &str, depth: usize) -> Option<&'a Value> {
        if let Some(own) = job.get(key) {
            return Some(own);
        }
        for parent in names(&job["extends"]).into_iter().rev() {
            let inherited = self.setting(self.0.get(parent)?, key, depth.checked_sub(1)?)?;
            if !inherited.is_null() {
                return Some(inherited);
            }
        }
        Some(&Value::Null)
    }

    /// Whether the job can be in such a pipeline, or `None` if this file does not tell.
    pub fn runs(&self, job: &Value, pipeline: Pipeline) -> Option<bool> {
        let rules = self.setting(job, "rules", MAX_DEPTH)?;
        if !rules.is_null() {
            return self.admits(rules, pipeline);
        }
        let refs = |key| {
            let value = self.setting(job, key, MAX_DEPTH)?;
            Some(names(value.get("refs").unwrap_or(value)))
        };
        let (only, except) = (refs("only")?, refs("except")?);
        let words: &[&str] = match pipeline {
            Pipeline::Branch => &["branches", "pushes"],
            Pipeline::MergeRequest => &["merge_requests"],
        };
        let lists = |list: &[&str]| list.iter().any(|each| words.contains(each));
        // A job's default is `only: [branches, tags]`, unless there are workflow rules.
        let has_workflow = self
            .0
            .get("workflow")
            .is_some_and(|each| each.get("rules").is_some());
        let by_default = only.is_empty() && (has_workflow || pipeline == Pipeline::Branch);
        Some((by_default || lists(&only)) && !lists(&except))
    }

    fn admits(&self, rules: &Value, pipeline: Pipeline) -> Option<bool> {
        for rule in self.flattened(rules, MAX_DEPTH)? {
            let holds = match rule.get("if") {
                None => Some(true),
                Some(condition) => condition.as_str().and_then(|text| pipeline.satisfies(text)),
            };
            let by_files = rule.get("changes").or(rule.get("exists")).is_some();
            match (holds, rule["when"] == "never") {
                (Some(true), true) if !by_files => return Some(false),
                (Some(false), _) | (_, true) => {}
                (_, false) => return Some(true),
            }
        }
        Some(false)
    }

    /// The parser drops the tag of a `!reference`, which leaves a list of names where rules belong.
    fn flattened<'a>(&'a self, rules: &'a Value, depth: usize) -> Option<Vec<&'a Value>> {
        let (Value::Array(items), depth) = (rules, depth.checked_sub(1)?) else {
            return Some(vec![rules]);
        };
        if let Some((Value::String(first), path)) = items.split_first() {
            let mut path = path.iter();
            let found = path.try_fold(self.0.get(first)?, |value, key| value.get(key.as_str()?));
            return self.flattened(found?, depth);
        }
        let nested = items.iter().map(|item| self.flattened(item, depth));
        Some(nested.collect::<Option<Vec<_>>>()?.concat())
    }
}

/// One name, or a list of them.
pub fn names(value: &Value) -> Vec<&str> {
    let list = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    list.iter().filter_map(Value::as_str).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn left_out(text: &str) -> String {
        let warning = warning(text).unwrap().unwrap_or_default();
        let names = warning.rsplit(": ").next().unwrap();
        names.trim_end_matches('.').to_owned()
    }

    #[test]
    fn plain_jobs_stop_gating_unless_workflow_rules_take_them_along() {
        let jobs = "stages: [test]\nvariables: {A: b}\n.hidden: {script: x}\nunit: {script: x}\n";
        assert_eq!(left_out(jobs), "unit");
        let workflow = |condition| format!("workflow:\n  rules:\n    - if: {condition}\n{jobs}");
        assert_eq!(left_out(&workflow("$CI_MERGE_REQUEST_IID")), "");
        assert!(left_out(&workflow("$CI_COMMIT_BRANCH")).contains("would never run"));
        assert_eq!(left_out(""), "");
    }

    #[test]
    fn anchors_references_parents_and_a_header_are_followed() {
        let file = r#"
spec:
  inputs: {stage: {default: test}}
---
.push: &push
  rules:
    - if: $CI_PIPELINE_SOURCE == "push"
.both:
  rules:
    - if: $CI_PIPELINE_SOURCE =~ /push|merge_request_event/
.loop: {extends: .loop}
merged: {<<: *push, script: [!reference [.setup, script]]}
child: {extends: [.both, .push]}
referring:
  rules:
    - !reference [.push, rules]
whole: {rules: !reference [.push, rules]}
old: {only: {refs: [branches]}}
shy:
  rules:
    - {if: $CI_MERGE_REQUEST_ID, when: never}
    - when: always
fine: {extends: .both}
also: {only: [branches, merge_requests]}
deploy: {rules: [{if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH}]}
included: {extends: .elsewhere}
circular: {extends: .loop}
twice: {only: [tags]}
twice: {only: [main]}
"#;
        assert_eq!(left_out(file), "merged, child, referring, whole, old, shy");
    }

    #[test]
    fn conditions_have_three_values() {
        for (condition, expected) in [
            ("$CI_COMMIT_BRANCH && $UNKNOWN", Some(false)),
            (
                "$UNKNOWN == 'a' || ${CI_MERGE_REQUEST_IID} != null",
                Some(true),
            ),
            ("($CI_COMMIT_TAG || $CI_MERGE_REQUEST_ID) && $UNKNOWN", None),
            ("!($CI_PIPELINE_SOURCE !~ /^merge/)", Some(true)),
            ("$CI_COMMIT_REF_NAME =~ /^feature\\//", None),
            ("$CI_COMMIT_TAG )", None),
            ("", None),
        ] {
            assert_eq!(
                Pipeline::MergeRequest.satisfies(condition),
                expected,
                "{condition}"
            );
        }
    }

    #[test]
    fn a_broken_file_is_not_taken_for_a_sound_one() {
        assert!(
            warning("unit: [")
                .unwrap_err()
                .starts_with("is not valid YAML")
        );
        assert!(warning("- a list").is_err());
    }
}
