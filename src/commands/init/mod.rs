//! Sets a repository up: writes its configuration, and says what to add to its pipeline.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use crate::domain::{Events, SetupError, clean_text};
use crate::forge::gitlab::ci_file;
use crate::io::net;
use crate::review::REPOSITORY_CONFIG;

const CONFIG: &str = include_str!("config.toml");
const COMMAND: &str = include_str!("fullreview.md");
const COMMAND_PATH: &str = ".opencode/commands/fullreview.md";
const CI_PATH: &str = ".gitlab-ci.yml";
const MAX_CI_BYTES: usize = 4 << 20;

const INCLUDE: &str = concat!(
    "# Add this to .gitlab-ci.yml, with the path of your mirror of Tribunal for tools/tribunal.
# The workflow rules put your other jobs in the merge request pipeline, so that they still gate the merge.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == \"merge_request_event\"
    - if: $CI_COMMIT_BRANCH && $CI_OPEN_MERGE_REQUESTS && $CI_PIPELINE_SOURCE == \"push\"
      when: never
    - when: always

include:
  - component: $CI_SERVER_FQDN/tools/tribunal/review@",
    env!("CARGO_PKG_VERSION"),
    "
    inputs:
      image: $CI_REGISTRY/tools/tribunal:",
    env!("CARGO_PKG_VERSION"),
    "\n"
);
const LAST_STEPS: &str = "
# Then add the masked CI/CD variables GITLAB_TOKEN (scope api, role Developer) and a provider's key,
# and check the set-up with: tribunal doctor PROJECT_URL
";

#[derive(Clone, Copy)]
pub struct Options {
    pub opencode: bool,
    pub force: bool,
}

/// Works at the root of the repository around `directory`, if there is one. Returns YAML for the pipeline.
pub fn set_up(directory: &Path, options: Options, events: &Events) -> Result<String, SetupError> {
    let mut above = directory.ancestors();
    let root = above.find(|each| each.join(".git").exists());
    let root = root.unwrap_or(directory);
    let command = options.opencode.then_some((COMMAND_PATH, COMMAND));
    for (path, text) in [(REPOSITORY_CONFIG, CONFIG)].into_iter().chain(command) {
        match write(&root.join(path), text, options.force) {
            Ok(true) => events.info(format!("Wrote {path}.")),
            Ok(false) => events.info(format!("Kept {path}, which exists. --force replaces it.")),
            Err(error) => {
                return Err(SetupError(format!(
                    "{path} cannot be written in {}: {error}. Check that its folder is a writable directory.",
                    root.display()
                )));
            }
        }
    }
    let path = root.join(CI_PATH);
    let pipeline = match path.exists() {
        true => net::read_file(&path, MAX_CI_BYTES)
            .map(|bytes| clean_text(&bytes))
            .map_err(|error| format!("cannot be read: {error}")),
        false => Ok("{}".to_owned()),
    };
    if let Some(warning) = pipeline_warning(pipeline.clone()) {
        events.warn(warning);
    }
    Ok(next_steps(&pipeline.unwrap_or_default()))
}

fn next_steps(pipeline: &str) -> String {
    let stage = ci_file::stage_instead_of_test(pipeline)
        .map(|stage| format!("      stage: {}\n", serde_json::Value::from(stage)));
    [INCLUDE, &stage.unwrap_or_default(), LAST_STEPS].concat()
}

/// False when something is there and stays. A link is replaced, never written through.
fn write(path: &Path, text: &str, force: bool) -> io::Result<bool> {
    if path.symlink_metadata().is_ok() {
        if !force {
            return Ok(false);
        }
        fs::remove_file(path)?;
    }
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::File::create_new(path)?.write_all(text.as_bytes())?;
    Ok(true)
}

fn pipeline_warning(pipeline: Result<String, String>) -> Option<String> {
    match pipeline.and_then(|text| ci_file::warning(&text)) {
        Ok(warning) => warning.map(|warning| format!(
            "{warning} Add the workflow rules below, and let any job with rules or `only` of its own run for merge requests."
        )),
        Err(why) => Some(format!(
            "Check that your tests run in merge request pipelines, because {CI_PATH} {why}"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Environment, Layers, Overrides, SettingsFile};

    #[test]
    fn the_configuration_loads_as_written_and_with_every_example_switched_on() {
        let operator = Layers::new(None, Overrides::default(), &Environment::default()).unwrap();
        let examples = regex::Regex::new(r"(?m)^# (\w+ = |\[)").unwrap();
        let switched_on = examples.replace_all(CONFIG, "$1");
        for (text, authors) in [(CONFIG, 0), (&switched_on, 2)] {
            let file = SettingsFile::new(REPOSITORY_CONFIG, text);
            let layers = operator.with_repository(&file).unwrap();
            assert_eq!(layers.warnings(), [""; 0]);
            assert_eq!(layers.config().unwrap().skip.authors.len(), authors);
        }
    }

    #[test]
    fn the_printed_rules_keep_plain_jobs_gating() {
        let file = next_steps("") + "unit: {script: make}\n";
        assert_eq!(ci_file::warning(&file), Ok(None));
    }

    #[test]
    fn the_job_gets_a_stage_that_exists() {
        let stage = |pipeline| {
            let printed: serde_json::Value = serde_saphyr::from_str(&next_steps(pipeline)).unwrap();
            printed["include"][0]["inputs"]["stage"].clone()
        };
        assert_eq!(stage("stages: [.pre, 'check: all', deploy]"), "check: all");
        assert!(stage("stages: [build, test]").is_null() && stage("unit: {}").is_null());
    }
}
