//! `tribunal doctor`.

use anyhow::Result;
use clap::Args;

use super::bot_users::BotUsers;
use super::context::{Context, print};
use crate::commands::doctor::{self, DoctorRequest};
use crate::config::{self, Config};
use crate::sanitize::Redactor;

#[derive(Args)]
pub struct Arguments {
    /// The URL of a merge request, a project, or a group, which gets one row per project [default: this CI job's]
    url: Option<String>,
    /// Check central mode. The trusted project is this CI job's, or outside CI the URL's
    #[arg(long)]
    central: bool,
    #[command(flatten)]
    trusted: BotUsers,
}

pub async fn run(context: &Context, arguments: Arguments) -> Result<u8> {
    let request = DoctorRequest {
        url: arguments.url,
        central: arguments.central,
        bot_users: arguments.trusted.bot_user,
    };
    let (env, events) = (&context.env, context.log.events());
    let run = context.run().await;
    let redactor = match &run {
        Ok(run) => run.redactor.clone(),
        Err(_) => Redactor::new(config::secrets(&Config::default(), env)),
    };
    let (mut checks, mut diagnosis) = tokio::join!(
        doctor::programs(env, &events, context.scratch()),
        doctor::services(run, request),
    );
    checks.extend(diagnosis.checks);
    diagnosis.checks = checks;
    context.log.finish();
    print(&doctor::text(&diagnosis, &redactor));
    Ok(if diagnosis.has_problem() { 2 } else { 0 })
}
