//! `tribunal stats`.

use anyhow::Result;
use chrono::{SubsecRound, TimeDelta, Utc};
use clap::{Args, ValueEnum};

use super::bot_users::BotUsers;
use super::context::{Context, print};
use crate::commands::scan::Scan;
use crate::commands::stats::{self, Tally};
use crate::domain::Time;
use crate::forge;
use crate::forge::project::MergeRequestQuery;

/// A merge request's time of update can lag behind its notes, and GitLab's clock is not the runner's.
const CLOCK_SLACK: TimeDelta = TimeDelta::hours(1);

#[derive(Args)]
pub struct Arguments {
    /// A project's URL, or a group's, which includes its subgroups
    #[arg(value_name = "PROJECT_OR_GROUP_URL")]
    url: String,
    /// Count from this long ago (30d, 2w) or from this date (2026-01-31) [default: everything]
    #[arg(long, value_name = "WHEN", value_parser = super::since::parse)]
    since: Option<Time>,
    /// What goes to stdout; html is one self-contained page
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    #[command(flatten)]
    trusted: BotUsers,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    #[value(alias = "text")]
    Table,
    Json,
    Csv,
    Html,
}

pub async fn run(context: &Context, arguments: Arguments) -> Result<u8> {
    let run = context.run().await?;
    let host = forge::connect(&run.env, &run.http)?;
    let scope = host.path_in(&arguments.url)?;
    let scan = Scan {
        host: &*host,
        query: MergeRequestQuery {
            scope: &scope,
            updated_after: arguments.since.map(|since| since - CLOCK_SLACK),
            ..MergeRequestQuery::default()
        },
        bot_users: &arguments.trusted.bot_user,
        run: &run,
    };
    let mut tally = Tally::new(arguments.since, run.redactor.clone());
    let mut scanned = scan
        .run(|project, merge_request, history| {
            let note_url = |note| host.note_url(&merge_request, note);
            tally.add(project, &merge_request, &history, note_url);
        })
        .await?;
    if let Err(error) = scan.add_quiet_projects(&mut scanned).await {
        run.events.warn(format!(
            "Projects with no merge request in the period have no row: {error:#}"
        ));
    }
    let stats = tally.finish(&scope, &scanned, Utc::now().trunc_subsecs(0));
    for warning in &stats.warnings {
        run.events.warn(warning);
    }
    print(&match arguments.format {
        Format::Table => stats::text(&stats),
        Format::Json => serde_json::to_string_pretty(&stats)? + "\n",
        Format::Csv => stats::csv(&stats)?,
        Format::Html => stats::html(&stats)?,
    });
    Ok(if scanned.unreadable.is_empty() { 0 } else { 3 })
}
