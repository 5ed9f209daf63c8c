//! `tribunal findings`, `tribunal fix` and `tribunal mcp`.

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::bot_users::BotUsers;
use super::context::{Context, checkout_root, print};
use crate::commands::handoff::{self, FixOutcome};
use crate::domain::{SetupError, counted};
use crate::forge;
use crate::report;
use crate::sanitize::one_line;

#[derive(Args)]
pub struct FindingsArguments {
    /// The merge request's URL
    url: String,
    /// What goes to stdout: a task in Markdown, or JSON with a `findings` list
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    #[command(flatten)]
    trusted: BotUsers,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    #[value(aliases = ["text", "md"])]
    Markdown,
    Json,
}

#[derive(Args)]
pub struct FixArguments {
    /// The merge request's URL
    url: String,
    /// The findings whose suggestions to apply, by ID or ID prefix. Without any, the choices are listed
    #[arg(value_name = "ID", conflicts_with = "all")]
    ids: Vec<String>,
    /// Apply every suggestion whose thread is not resolved
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    trusted: BotUsers,
}

pub async fn findings(context: &Context, arguments: FindingsArguments) -> Result<u8> {
    let run = context.run().await?;
    let host = forge::connect(&run.env, &run.http)?;
    let found = handoff::read(&run, &*host, &arguments.url, &arguments.trusted.bot_user).await?;
    print(&match arguments.format {
        Format::Markdown => run.redactor.redact(&handoff::markdown(&found)).into_owned(),
        Format::Json => report::pretty(&handoff::json(&found), &run.redactor),
    });
    Ok(0)
}

pub async fn fix(context: &Context, arguments: FixArguments) -> Result<u8> {
    let root = checkout_root().ok_or_else(|| {
        SetupError::new(
            "This is not a git repository. Run it in a checkout of the merge request's branch.",
        )
    })?;
    let run = context.run().await?;
    let host = forge::connect(&run.env, &run.http)?;
    let found = handoff::read(&run, &*host, &arguments.url, &arguments.trusted.bot_user).await?;
    for warning in &found.warnings {
        run.events.warn(warning);
    }
    let chosen = handoff::choose(&found, &arguments.ids, arguments.all)?;
    let results = handoff::apply(&*host, &found, &chosen, &root).await?;

    let (mut lines, mut applied, mut refused) = (Vec::new(), 0, 0);
    for (open, outcome) in &results {
        let (path, title) = (&open.finding.path, &open.finding.title);
        lines.push(one_line(&match outcome {
            FixOutcome::Applied { line } => {
                applied += 1;
                format!("Applied to {path}:{line}: {title}")
            }
            FixOutcome::AlreadyApplied => format!("Already applied to {path}: {title}"),
            FixOutcome::NotApplied(why) => {
                refused += 1;
                format!("Not applied to {path}, because {why}: {title}")
            }
        }));
    }
    lines.push(match applied {
        0 => "No file was changed.".to_owned(),
        _ => format!(
            "Applied {}. Nothing was committed: check the result with `git diff`.",
            counted(applied, "suggestion")
        ),
    });
    let others = found.findings.len() - results.len();
    if others > 0 {
        lines.push(format!(
            "`tribunal findings` lists {}.",
            counted(others, "other open finding")
        ));
    }
    context.log.finish();
    print(&run.redactor.redact(&(lines.join("\n") + "\n")));
    Ok(if refused == 0 { 0 } else { 3 })
}

pub async fn mcp(context: &Context, trusted: BotUsers) -> Result<u8> {
    handoff::serve(context.global.as_arguments(), trusted.bot_user).await?;
    Ok(0)
}
