//! `tribunal learn`.

use anyhow::Result;
use clap::Args;

use super::bot_users::BotUsers;
use super::context::{Context, checkout_root, print};
use super::since;
use crate::commands::learn::{Learner, MemoryProposal, Revised};
use crate::config::MEMORY_FILE;
use crate::domain::{SetupError, Time};
use crate::forge;
use crate::forge::project::ProjectRef;
use crate::sanitize::one_line;

#[derive(Args)]
pub struct Arguments {
    /// The project, such as https://gitlab.com/group/project
    #[arg(value_name = "PROJECT_URL")]
    url: String,
    /// Read merge requests updated since this date, or within this span: 2026-01-31, 90d
    #[arg(long, value_name = "WHEN", default_value = "90d", value_parser = since::parse)]
    since: Time,
    /// Open or update a merge request with the result, and do not change the checkout
    #[arg(long)]
    propose: bool,
    #[command(flatten)]
    trusted: BotUsers,
}

pub async fn run(context: &Context, arguments: Arguments) -> Result<u8> {
    let run = context.run().await?;
    let host = forge::connect(&run.env, &run.http)?;
    let path = host.path_in(&arguments.url)?;
    let run = run.for_project(&path);
    let outside = || {
        SetupError::new(
            "This is not a git repository. Run it in a checkout of the project, or add --propose.",
        )
    };
    let root = (!arguments.propose)
        .then(|| checkout_root().ok_or_else(outside))
        .transpose()?;
    let learner = Learner {
        run: &run,
        host: &*host,
        project: &host.project(&ProjectRef::Path(path)).await?,
        since: arguments.since,
        bot_users: &arguments.trusted.bot_user,
    };
    let (revised, proposal) = match root {
        Some(root) => (learner.in_checkout(&root).await?, MemoryProposal::Unneeded),
        None => learner.propose().await?,
    };
    context.log.finish();
    print(&run.redactor.redact(&summary(&revised, &proposal)));
    Ok(0)
}

fn summary(revised: &Revised, proposal: &MemoryProposal) -> String {
    let changes = [
        ("Added", &revised.added),
        ("Seen again", &revised.repeated),
        (
            "Dropped, because its paths no longer exist",
            &revised.dropped,
        ),
    ];
    let mut text = String::new();
    for (verb, titles) in changes {
        text.extend(
            titles
                .iter()
                .map(|title| format!("{verb}: {}\n", one_line(title))),
        );
    }
    text + &match proposal {
        MemoryProposal::Unneeded if revised.text.is_some() => {
            format!("Wrote {MEMORY_FILE}. Review it, then commit it.\n")
        }
        MemoryProposal::Unneeded => "Nothing new to remember.\n".to_owned(),
        MemoryProposal::Opened(url) => format!("Opened {}\n", one_line(url)),
        MemoryProposal::Updated(url) => format!("Updated {}\n", one_line(url)),
        MemoryProposal::Declined(url) => {
            format!("Nothing new since {} was closed.\n", one_line(url))
        }
    }
}
