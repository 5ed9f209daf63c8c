//! Checks that a project's pipeline has a review job, that the job will run, and what it does to the other jobs.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::includes::{IncludeReader, WholePipeline};
use crate::config::Mode;
use crate::domain::{Checks, Sha, clean_text, pattern};
use crate::forge::gitlab::ci_file::{self, KEYWORDS, MAX_DEPTH, Pipeline, PipelineFile, names};
use crate::forge::gitlab::{GitLab, Project, ProjectRef};
use crate::forge::project::{JobSearch, ReviewJob};

const SUBJECT: &str = "pipeline";
const WHAT: &str = "that a job reviews merge requests";
const DEFAULT_STAGES: [&str; 3] = ["build", "test", "deploy"];

/// Such as `tribunal --config ops.toml review` or `"$tribunal" review`.
static REVIEW_COMMAND: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)tribunal\S*( +-\S+( +\S+)?)* +review\b"));
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\{?(\w+)\}?"));

pub async fn check(
    gitlab: &GitLab,
    project: &Project,
    commit: &Sha,
    checks: &mut Checks,
) -> JobSearch {
    let Some(path) = &project.ci_file else {
        checks.unchecked(SUBJECT, WHAT, "the CI file is kept outside this project.");
        return JobSearch::Unknown;
    };
    let file = match gitlab.file_at(project.id, commit, path).await {
        Ok(Some(bytes)) => PipelineFile::parse(&clean_text(&bytes)),
        Ok(None) => return JobSearch::NoFile(path.clone()),
        Err(error) => {
            checks.unchecked(SUBJECT, WHAT, error);
            return JobSearch::Unknown;
        }
    };
    let file = file.map_err(|why| format!("{path} {why}"));
    let Some(file) = checks.require(SUBJECT, file) else {
        return JobSearch::Broken;
    };
    let reader = IncludeReader {
        gitlab,
        project: project.id,
        commit,
    };
    let whole = reader.read(file).await;
    for source in &whole.component_projects {
        component_project(gitlab, source, checks).await;
    }
    examine(path, whole, checks)
}

/// GitLab reads a component with the rights of whoever starts the pipeline.
async fn component_project(gitlab: &GitLab, path: &str, checks: &mut Checks) {
    const CURE: &str = "Make it internal or public, or let `tribunal init` write a job file that needs no other project.";
    match gitlab.project(&ProjectRef::Path(path.to_owned())).await {
        Ok(project) if project.is_private == Some(false) => {}
        Ok(_) => checks.warning(SUBJECT, format!(
            "The component comes from {path}, which is private, so people who are not its members get no pipeline at all. {CURE}"
        )),
        Err(_) => checks.warning(SUBJECT, format!(
            "The component comes from {path}, which this token cannot see. Whoever cannot see it gets no pipeline at all. Check the path. {CURE}"
        )),
    }
}

fn examine(path: &str, whole: WholePipeline, checks: &mut Checks) -> JobSearch {
    if !whole.missing.is_empty() {
        checks.problem(SUBJECT, format!(
            "{path} includes {}, which does not exist, so GitLab refuses every pipeline. Commit that file, or correct its path.",
            whole.missing.join(", ")
        ));
        return JobSearch::Broken;
    }
    let file = PipelineFile(whole.keys);
    let all = || {
        let is_job = |name: &str| !name.starts_with('.') && !KEYWORDS.contains(&name);
        let jobs = file
            .0
            .iter()
            .filter(move |(name, keys)| keys.is_object() && is_job(name));
        jobs.map(|(name, keys)| CiJob {
            name,
            keys,
            file: &file,
        })
    };
    let reviews: Vec<CiJob> = all().filter(CiJob::reviews).collect();
    let Some(first) = reviews.first() else {
        let mut doubts = whole.unread;
        doubts.extend(
            all()
                .filter(CiJob::may_hide_a_review)
                .map(|job| format!("what the job {} starts", job.name)),
        );
        if doubts.is_empty() {
            return JobSearch::NoJob(path.to_owned());
        }
        let why = format!(
            "none was found, but these were not read: {}.",
            doubts.join(", ")
        );
        checks.unchecked(SUBJECT, WHAT, why);
        return JobSearch::Unknown;
    };
    let running = [Pipeline::MergeRequest, Pipeline::Branch]
        .into_iter()
        .find_map(|kind| Some((reviews.iter().find(|job| job.runs_in(kind))?, kind)));
    let Some((job, kind)) = running else {
        checks.problem(SUBJECT, format!(
            "The job {} never runs for a merge request, because its rules or the workflow rules leave it out. `tribunal init` prints rules that make it run.",
            first.name
        ));
        return JobSearch::Broken;
    };
    let all_is_read = whole.unread.is_empty() && !whole.has_template;
    if let Some(problem) = reviews
        .iter()
        .find_map(|job| job.lacks_its_stage(all_is_read))
    {
        checks.problem(SUBJECT, problem);
        return JobSearch::Broken;
    }

    let name = job.name;
    if kind == Pipeline::Branch {
        checks.fine(SUBJECT, format!(
            "The job {name} runs in branch pipelines. It reviews each push that follows the opening of a merge request."
        ));
    } else {
        checks.fine(
            SUBJECT,
            format!("The job {name} runs in merge request pipelines."),
        );
        if let Some(warning) = ci_file::gating_warning(&file) {
            checks.warning(
                SUBJECT,
                format!("{warning} `tribunal init` prints the workflow rules that fix it."),
            );
        }
    }
    if !job.is_interruptible() && all().any(|other| other.is_interruptible() && other.runs_in(kind))
    {
        checks.warning(SUBJECT, format!(
            "The job {name} is not interruptible, so once it has started, a new push no longer cancels the outdated pipeline. Set `interruptible: true` on it."
        ));
    }
    if !job.get("allow_failure")["exit_codes"].is_null() && !job.script().contains("exit") {
        checks.warning(SUBJECT, format!(
            "The job {name} allows certain exit codes, but before GitLab Runner 19.1 every failure under bash becomes exit code 1. Write `tribunal review || exit $?`."
        ));
    }
    if job.has_code_quality_report()
        && !all().any(|other| {
            other.has_code_quality_report()
                && !other.reviews()
                && other.variable("TRIBUNAL_INPUT_SWITCHES") != Some("baseline=false")
        })
    {
        checks.fine(SUBJECT, "Findings appear as comments. To see them in the Code Quality widget too, set the input `code-quality-baseline: true`.");
    }
    JobSearch::Found(job.describe())
}

struct CiJob<'a> {
    name: &'a str,
    keys: &'a Value,
    file: &'a PipelineFile,
}

impl CiJob<'_> {
    /// Its own value or an inherited one, and otherwise `Null`.
    fn get(&self, key: &str) -> &Value {
        self.file
            .setting(self.keys, key, MAX_DEPTH)
            .unwrap_or(&Value::Null)
    }

    fn variable(&self, name: &str) -> Option<&str> {
        let global = || self.file.0.get("variables")?.get(name);
        self.get("variables").get(name).or_else(global)?.as_str()
    }

    fn script(&self) -> String {
        fn lines(value: &Value) -> String {
            match value {
                Value::Array(items) => items.iter().map(|item| lines(item) + "\n").collect(),
                other => other.as_str().unwrap_or_default().to_owned(),
            }
        }
        lines(self.get("script"))
    }

    /// With `--event` it would review other projects, in central mode.
    fn reviews(&self) -> bool {
        let reviews = |line: &str| REVIEW_COMMAND.is_match(line) && !line.contains("--event");
        let script = self.script();
        script
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'))
            .any(reviews)
    }

    /// It starts a child pipeline, or it is named after Tribunal and runs a script of the project's own.
    fn may_hide_a_review(&self) -> bool {
        let mentions = |text: &str| text.to_lowercase().contains("tribunal");
        let is_named = mentions(self.name) || mentions(&self.get("image").to_string());
        !self.get("trigger")["include"].is_null() || (is_named && !mentions(&self.script()))
    }

    /// Whether nothing rules it out, with the job's own variables known.
    fn runs_in(&self, kind: Pipeline) -> bool {
        let mut keys = self.keys.clone();
        let rules = keys.get_mut("rules").and_then(Value::as_array_mut);
        for rule in rules.into_iter().flatten() {
            if let Some(Value::String(condition)) = rule.get_mut("if") {
                let value = |found: &Captures| match self.variable(&found[1]) {
                    Some(value) if !value.contains(['"', '$']) => format!("\"{value}\""),
                    _ => found[0].to_owned(),
                };
                *condition = VARIABLE.replace_all(condition, value).into_owned();
            }
        }
        self.file.workflow_allows(kind) != Some(false) && self.file.runs(&keys, kind) != Some(false)
    }

    fn lacks_its_stage(&self, all_is_read: bool) -> Option<String> {
        let stage = self
            .file
            .setting(self.keys, "stage", MAX_DEPTH)?
            .as_str()
            .unwrap_or("test");
        let stages = match self.file.0.get("stages") {
            Some(Value::Array(stages)) => stages.iter().flat_map(names).collect(),
            _ if all_is_read => DEFAULT_STAGES.to_vec(),
            _ => return None,
        };
        (!stages.contains(&stage) && ![".pre", ".post"].contains(&stage)).then(|| format!(
            "The job {} is in the stage \"{stage}\", which does not exist, so GitLab refuses every pipeline. Set its `stage` (for the component, the input) to one of these: {}.",
            self.name,
            stages.join(", ")
        ))
    }

    fn is_interruptible(&self) -> bool {
        let inherits = match &self.get("inherit")["default"] {
            Value::Array(keys) => keys.iter().any(|key| key == "interruptible"),
            other => *other != false,
        };
        let default = self.file.0.get("default").filter(|_| inherits);
        let by_default = default.is_some_and(|default| default["interruptible"] == true);
        self.get("interruptible").as_bool().unwrap_or(by_default)
    }

    fn has_code_quality_report(&self) -> bool {
        !self.get("artifacts")["reports"]["codequality"].is_null()
    }

    fn describe(&self) -> ReviewJob {
        let script = self.script();
        let command = script.lines().find(|line| REVIEW_COMMAND.is_match(line));
        let words: Vec<&str> = command.unwrap_or_default().split([' ', '=']).collect();
        let flag = words
            .windows(2)
            .find(|pair| pair[0] == "--mode")
            .map(|pair| pair[1]);
        let mode = flag
            .or(self.variable("TRIBUNAL_MODE"))
            .map(str::to_lowercase);
        let mode = match mode.as_deref() {
            Some("advisory") => Some(Mode::Advisory),
            Some("blocking") => Some(Mode::Blocking),
            _ => None,
        };
        let switches = self.variable("TRIBUNAL_INPUT_SWITCHES");
        let dry_run = words.contains(&"--dry-run")
            || switches.is_some_and(|all| all.contains("dry-run=true"));
        // The component lets the job fail by a rule.
        let by_rule = switches.is_some() && (dry_run || mode == Some(Mode::Advisory));
        ReviewJob {
            mode,
            dry_run,
            may_fail: by_rule || *self.get("allow_failure") == true,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::includes::{REVIEW_COMPONENT, with_inputs};
    use super::*;
    use crate::domain::CheckLevel;

    /// What was found, and all that was not fine.
    fn examined(text: &str, component_inputs: Option<Value>) -> (JobSearch, String) {
        let mut whole = WholePipeline::default();
        if let Some(inputs) = component_inputs {
            whole.keys = with_inputs(PipelineFile::parse(REVIEW_COMPONENT).unwrap(), &inputs);
        }
        whole.keys.extend(PipelineFile::parse(text).unwrap().0);
        let mut checks = Checks::default();
        let found = examine("ci.yml", whole, &mut checks);
        let troubles = checks
            .iter()
            .filter(|check| check.level != CheckLevel::Fine);
        (
            found,
            troubles.map(|check| format!("{}\n", check.text)).collect(),
        )
    }

    #[test]
    fn the_component_is_found_with_its_mode() {
        let job = |mode, dry_run, may_fail| {
            (
                JobSearch::Found(ReviewJob {
                    mode,
                    dry_run,
                    may_fail,
                }),
                String::new(),
            )
        };
        assert_eq!(examined("{}", Some(json!({}))), job(None, false, false));
        assert_eq!(
            examined("{}", Some(json!({"mode": "advisory"}))),
            job(Some(Mode::Advisory), false, true)
        );
        assert_eq!(
            examined("{}", Some(json!({"dry-run": true}))),
            job(None, true, true)
        );
        let by_hand = "r: {script: ['tribunal --mode blocking review'], allow_failure: true}";
        assert_eq!(
            examined(by_hand, None),
            job(Some(Mode::Blocking), false, true)
        );
    }

    #[test]
    fn a_job_that_cannot_run_is_a_problem() {
        let only_branches = "workflow: {rules: [{if: $CI_COMMIT_BRANCH}]}";
        for (text, inputs, said) in [
            ("stages: [build, deploy]", Some(json!({})), "stage \"test\""),
            ("{}", Some(json!({"stage": "review"})), "stage \"review\""),
            (only_branches, Some(json!({})), "never runs"),
            (
                "r: {script: tribunal review, only: [tags]}",
                None,
                "never runs",
            ),
        ] {
            let (found, troubles) = examined(text, inputs);
            assert!(
                found == JobSearch::Broken && troubles.contains(said),
                "{text}: {troubles}"
            );
        }
        let sound = examined("stages: [check]", Some(json!({"stage": "check"})));
        assert!(matches!(sound.0, JobSearch::Found(_)), "{}", sound.1);
    }

    #[test]
    fn no_job_is_told_from_one_that_may_be_hidden() {
        for (text, is_certain) in [
            ("unit: {script: make}", true),
            (".hidden: {script: tribunal review}", true),
            (
                "tribunal-learn: {script: [tribunal learn, '# tribunal review']}",
                true,
            ),
            (
                "central: {script: tribunal review --event $TRIGGER_PAYLOAD}",
                true,
            ),
            ("tribunal: {script: ./ci/review.sh}", false),
            ("child: {trigger: {include: child.yml}}", false),
        ] {
            let expected = if is_certain {
                JobSearch::NoJob("ci.yml".to_owned())
            } else {
                JobSearch::Unknown
            };
            assert_eq!(examined(text, None).0, expected, "{text}");
        }
    }

    #[test]
    fn what_the_job_does_to_the_pipeline_is_a_warning() {
        let review = "r: {script: tribunal review, only: [merge_requests]";
        for (text, said) in [
            (
                format!("{review}}}\nunit: {{script: make}}"),
                "stop gating the merge: unit",
            ),
            (
                format!("{review}}}\nunit: {{interruptible: true, only: [merge_requests]}}"),
                "not interruptible",
            ),
            (
                format!("{review}, allow_failure: {{exit_codes: [2]}}}}"),
                "Runner 19.1",
            ),
        ] {
            let troubles = examined(&text, None).1;
            assert!(
                troubles.contains(said) && troubles.lines().count() == 1,
                "{troubles}"
            );
        }
    }
}
