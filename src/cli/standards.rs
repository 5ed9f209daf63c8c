//! `tribunal standards`.

use anyhow::Result;
use clap::Subcommand;

use super::context::{Context, checkout_root, print, warn_of_misplaced_files};
use super::standards_draft;
use crate::config::{MAX_SETTINGS_BYTES, SettingsFile};
use crate::domain::{Rule, SetupError, counted};
use crate::review::Run;
use crate::review::plugins::standards::sources::{self, REPOSITORY_STANDARDS, StandardSet};
use crate::sanitize::one_line;

#[derive(Subcommand)]
pub enum Command {
    /// Validate a library of standards, and list the rules in force
    Check {
        /// Directories, files, URLs or gitlab:group/project[@ref][:dir] [default: standards.sources and .tribunal/standards]
        #[arg(value_name = "PATH|URL")]
        places: Vec<String>,
    },
    /// Turn Markdown documents into rules in .tribunal/standards, for a person to review; none is in force at first
    Draft(standards_draft::Arguments),
}

/// The operator's sources and then the repository's, as a review layers them.
fn usual_layers(run: &Run) -> Result<Vec<Vec<String>>, SetupError> {
    let operator = run.operator.clone()?.config()?.standards_sources;
    let directory = checkout_root()
        .unwrap_or_default()
        .join(REPOSITORY_STANDARDS);
    let here = std::env::current_dir().unwrap_or_default();
    let shown = directory.strip_prefix(here).unwrap_or(&directory);
    let repository = Vec::from_iter(
        directory
            .exists()
            .then(|| shown.to_string_lossy().into_owned()),
    );
    if operator.is_empty() && repository.is_empty() {
        return Err(SetupError(format!(
            "There is no {REPOSITORY_STANDARDS} here, and standards.sources is empty. Name a directory, a file or a URL."
        )));
    }
    Ok(vec![operator, repository])
}

pub async fn run(context: &Context, command: Command) -> Result<u8> {
    match command {
        Command::Check { places } => check(context, places).await,
        Command::Draft(arguments) => standards_draft::run(context, arguments).await,
    }
}

async fn check(context: &Context, places: Vec<String>) -> Result<u8> {
    let run = context.run().await?;
    let layers = if places.is_empty() {
        warn_of_misplaced_files(&run);
        usual_layers(&run)?
    } else {
        vec![places]
    };
    let (mut library, mut problems, mut file_count) = (StandardSet::default(), Vec::new(), 0);
    for places in layers {
        let mut files: Vec<SettingsFile> = Vec::new();
        for place in places {
            match sources::read(&place, &run.http, &run.env).await {
                Ok(found) => files.extend(found),
                Err(error) => problems.push(format!("{error:#}")),
            }
        }
        let is_too_large = |file: &&SettingsFile| {
            file.name.contains(REPOSITORY_STANDARDS) && file.text.len() > MAX_SETTINGS_BYTES
        };
        problems.extend(
            files
                .iter()
                .filter(is_too_large)
                .map(|file| format!("{} is larger than the limit of 1 MiB. Split it.", file.name)),
        );
        file_count += files.len();
        library.add(&files);
    }
    problems.extend(library.broken.iter().map(ToString::to_string));
    problems.extend(library.clashes.iter().map(ToString::to_string));

    problems.extend(library.past_limit.clone());
    for warning in &library.warnings {
        run.events.warn(warning);
    }

    let blocking = library.rules.iter().filter(|rule| rule.blocks()).count();
    let mut text: String = library.rules.iter().map(line).collect();
    text += &format!(
        "{} in force, {blocking} blocking, in {}; {}.\n",
        counted(library.rules.len(), "rule"),
        counted(file_count, "file"),
        counted(problems.len(), "problem")
    );
    for problem in &problems {
        context.log.error(problem);
    }
    print(&run.redactor.redact(&text));
    Ok(if problems.is_empty() { 0 } else { 2 })
}

fn line(rule: &Rule) -> String {
    let effect = if rule.blocks() { "blocks" } else { "informs" };
    let scope = if rule.paths.is_empty() {
        "every path".to_owned()
    } else {
        one_line(&rule.paths.join(", "))
    };
    format!(
        "{effect:7}  {:10}  {} ({scope})\n",
        rule.level.name(),
        rule.id
    )
}
