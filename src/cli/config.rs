//! `tribunal config`.

use std::path::Path;

use anyhow::Result;
use clap::Subcommand;
use serde_json::{Value, json};

use super::context::{Context, Format, checkout_root, print, warn_of_misplaced_files};
use crate::config::{
    self, Layers, SettingSource, SettingsFile, builtin_reviewers, is_settings_file,
};
use crate::domain::{SetupError, unmatchable_pattern};
use crate::forge::sources::SourceReader;
use crate::git::{LocalChange, Repository};
use crate::report;
use crate::review::plugins::reviewers::{REPOSITORY_REVIEWERS, name_in_directory, read_operators};
use crate::review::{REPOSITORY_CONFIG, Run};
use crate::sanitize::one_line;

/// Origins line up, unless one long value would push them all off the screen.
const MAX_COLUMN: usize = 60;

#[derive(Subcommand)]
pub enum Command {
    /// Print each effective value and where it was set; in a checkout, the work tree's .tribunal/config.toml counts too
    Show {
        /// Apply the operator's [[projects]] sections for this project [default: the checkout's]
        #[arg(long, value_name = "GROUP/PROJECT", value_parser = project_path)]
        project: Option<String>,
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: Format,
    },
    /// Print the JSON Schema of a configuration file
    Schema,
}

pub async fn run(context: &Context, command: Command) -> Result<u8> {
    match command {
        Command::Show { project, format } => show(context, project, format).await?,
        Command::Schema => print(&format!("{:#}\n", config::schema())),
    }
    Ok(0)
}

fn project_path(text: &str) -> Result<String, &'static str> {
    let path = text.trim().trim_matches('/');
    match path.contains('/') && !path.contains(':') {
        true => Ok(path.to_owned()),
        false => Err("give the project's path, such as group/project"),
    }
}

fn repository_file(root: &Path) -> Result<Option<SettingsFile>, SetupError> {
    let path = root.join(REPOSITORY_CONFIG);
    match std::fs::read(&path) {
        Ok(bytes) => Ok(Some(SettingsFile::decode(REPOSITORY_CONFIG, &bytes))),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(SetupError(format!(
            "{} cannot be read: {error}.",
            path.display()
        ))),
    }
}

/// A warning if reviews do not use what the work tree holds. Without a default branch there is nothing to compare.
async fn unmerged_settings(run: &Run, root: &Path) -> Option<String> {
    let work = LocalChange {
        directory: root.to_owned(),
        ..LocalChange::default()
    };
    let opened = Repository::for_local_change(&work, None, &run.scratch, &run.env).await;
    let (repository, tree) = opened.ok()?;
    let change = repository.change(&tree.target, &tree.head).await.ok()?;
    let mut paths = change.files.iter().flat_map(|file| file.paths());
    paths.any(is_settings_file).then(|| {
        format!(
            "These values use the work tree's .tribunal/, but reviews use the version on {}, which differs. \
             To try this one, run `tribunal plan` or `tribunal review` with --branch-config.",
            tree.target_name
        )
    })
}

async fn unmatched_reviewers(
    run: &Run,
    layers: &Layers,
    root: &Path,
) -> Result<Vec<String>, SetupError> {
    let reader = SourceReader {
        http: &run.http,
        env: &run.env,
    };
    let config = match layers.config() {
        Ok(config) => config,
        // The settings can be shown on a machine that has no key.
        Err(error) => return Ok(vec![error.to_string()]),
    };
    let operators = read_operators(reader, &config).await?;
    let mut names: Vec<String> = operators.into_iter().map(|(name, _)| name).collect();
    names.extend(
        builtin_reviewers()
            .into_iter()
            .map(|reviewer| reviewer.name),
    );
    let entries = std::fs::read_dir(root.join(REPOSITORY_REVIEWERS));
    let entries = entries.into_iter().flatten().flatten();
    names.extend(entries.filter_map(|entry| name_in_directory(entry.file_name().to_str()?)));
    Ok(layers.unmatched_reviewers(&names.iter().map(String::as_str).collect::<Vec<_>>()))
}

async fn show(context: &Context, project: Option<String>, format: Format) -> Result<()> {
    let root = checkout_root().unwrap_or(".".into());
    let run = context.run().await?;
    let (run, is_here) = match project {
        Some(project) => {
            let here = run.project_at(&root).await;
            let is_here = here.is_some_and(|here| here.eq_ignore_ascii_case(&project));
            (run.for_project(&project), is_here)
        }
        None => (run.for_checkout(&root).await, true),
    };
    let (mut layers, mut warnings) = (run.operator.clone()?, Vec::new());
    if is_here {
        warn_of_misplaced_files(&run);
        if let Some(file) = repository_file(&root)? {
            layers = layers.with_repository(&file)?;
            warnings.extend(file.encoding_problem);
        }
        warnings.extend(unmerged_settings(&run, &root).await);
    } else {
        warnings.push(format!(
            "The project's own {REPOSITORY_CONFIG} is not included, because this is not a checkout of it."
        ));
    }
    warnings.extend(layers.warnings());
    warnings.extend(unmatched_reviewers(&run, &layers, &root).await?);
    let review = layers.review_settings();
    warnings.extend(unmatchable_pattern("review.ignore", &review.ignore));
    warnings.extend(unmatchable_pattern("review.sensitive", &review.sensitive));
    let origins = layers.origins();
    warnings.iter().for_each(|warning| run.events.warn(warning));
    print(&match format {
        Format::Text => run.redactor.redact(&table(&origins)).into_owned(),
        Format::Json => {
            let setting = |each: &SettingSource| {
                let value: Value = serde_json::from_str(&each.value).unwrap_or_default();
                json!({"key": each.key, "value": value, "origin": each.origin})
            };
            let settings: Vec<Value> = origins.iter().map(setting).collect();
            report::pretty(
                &json!({"settings": settings, "warnings": warnings}),
                &run.redactor,
            )
        }
    });
    Ok(())
}

fn table(origins: &[SettingSource]) -> String {
    let setting = |each: &SettingSource| one_line(&format!("{} = {}", each.key, each.value));
    let widths = origins.iter().map(|each| setting(each).chars().count());
    let width = widths
        .filter(|width| *width <= MAX_COLUMN)
        .max()
        .unwrap_or_default();
    let line =
        |each: &SettingSource| format!("{:width$}  # {}\n", setting(each), one_line(&each.origin));
    origins.iter().map(line).collect()
}
