//! `tribunal config`.

use anyhow::Result;
use clap::{Subcommand, ValueEnum};
use serde_json::{Value, json};

use super::context::{Context, checkout_root, print};
use crate::config::{self, SettingSource, SettingsFile};
use crate::domain::{SetupError, clean_text};
use crate::report;
use crate::review::REPOSITORY_CONFIG;
use crate::sanitize::one_line;

/// Origins line up, unless one long value would push them all off the screen.
const MAX_COLUMN: usize = 60;

#[derive(Subcommand)]
pub enum Command {
    /// Print each effective value and where it was set; in a checkout, its .tribunal/config.toml counts too
    Show {
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: Format,
    },
    /// Print the JSON Schema of a configuration file
    Schema,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

pub async fn run(context: &Context, command: Command) -> Result<u8> {
    match command {
        Command::Show { format } => show(context, format).await?,
        Command::Schema => print(&format!("{:#}\n", config::schema())),
    }
    Ok(0)
}

fn repository_file() -> Result<Option<SettingsFile>, SetupError> {
    let path = checkout_root().unwrap_or_default().join(REPOSITORY_CONFIG);
    match std::fs::read(&path) {
        Ok(bytes) => Ok(Some(SettingsFile::new(
            REPOSITORY_CONFIG,
            clean_text(&bytes),
        ))),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(SetupError(format!(
            "{} cannot be read: {error}.",
            path.display()
        ))),
    }
}

async fn show(context: &Context, format: Format) -> Result<()> {
    let run = context.run().await?;
    let mut layers = run.operator?;
    if let Some(file) = repository_file()? {
        layers = layers.with_repository(&file)?;
    }
    let (origins, warnings) = (layers.origins(), layers.warnings());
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
