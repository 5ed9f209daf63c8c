//! Sets a repository up: in a checkout, by writing its configuration and saying what to add to its pipeline,
//! or on the forge.

mod project;

use std::fs;
use std::io::{self, Write};
use std::path::Path;

pub use self::project::carry_out;
use crate::domain::{Events, SetupError, clean_text};
use crate::forge;
use crate::forge::setup::JobSource;
use crate::io::net;
use crate::review::REPOSITORY_CONFIG;

const CONFIG: &str = include_str!("config.toml");
const COMMAND: &str = include_str!("fullreview.md");
const COMMAND_PATH: &str = ".opencode/commands/fullreview.md";
const CI_PATH: &str = ".gitlab-ci.yml";
const MAX_CI_BYTES: usize = 4 << 20;

const FIRST_STEP: &str =
    "# Add this to .gitlab-ci.yml. Or let `tribunal init PROJECT_URL` do all of these steps.\n";
const LAST_STEPS: &str = "
# Then add the masked CI/CD variables GITLAB_TOKEN (scope api, role Developer) and a provider's key,
# and check the set-up with: tribunal doctor PROJECT_URL
";

/// The path and the text of each file that a repository starts with.
pub fn files(opencode: bool) -> Vec<(&'static str, &'static str)> {
    let command = opencode.then_some((COMMAND_PATH, COMMAND));
    [(REPOSITORY_CONFIG, CONFIG)]
        .into_iter()
        .chain(command)
        .collect()
}

/// Works at the root of the repository around `directory`, if there is one. Returns YAML for the pipeline.
pub fn set_up_checkout(
    directory: &Path,
    mut files: Vec<(&str, &str)>,
    source: &JobSource,
    force: bool,
    events: &Events,
) -> Result<String, SetupError> {
    let mut above = directory.ancestors();
    let root = above.find(|each| each.join(".git").exists());
    let root = root.unwrap_or(directory);
    let path = root.join(CI_PATH);
    let pipeline = match path.exists() {
        true => net::read_file(&path, MAX_CI_BYTES)
            .map(|bytes| clean_text(&bytes))
            .map_err(|error| format!("cannot be read: {error}")),
        false => Ok("{}".to_owned()),
    };
    let manual = forge::manual_setup(source, pipeline.as_deref().unwrap_or_default());
    files.extend(manual.file);

    files.retain(|(path, _)| {
        let exists = root.join(path).symlink_metadata().is_ok();
        events.info(match (exists, force) {
            (false, _) => format!("Writing {path}."),
            (true, true) => format!("Replacing {path}."),
            (true, false) => format!("Kept {path}, which exists. --force replaces it."),
        });
        force || !exists
    });
    for (path, text) in files {
        write(&root.join(path), text).map_err(|error| {
            SetupError(format!(
                "{path} cannot be written in {}: {error}. Check that its folder is a writable directory.",
                root.display()
            ))
        })?;
    }
    if let Some(warning) = pipeline_warning(pipeline) {
        events.warn(warning);
    }
    Ok([FIRST_STEP, &manual.snippet, LAST_STEPS].concat())
}

/// A link is replaced, never written through.
fn write(path: &Path, text: &str) -> io::Result<()> {
    if path.symlink_metadata().is_ok() {
        fs::remove_file(path)?;
    }
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::File::create_new(path)?.write_all(text.as_bytes())
}

fn pipeline_warning(pipeline: Result<String, String>) -> Option<String> {
    match pipeline.and_then(|text| forge::pipeline_warning(&text)) {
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
}
