//! `tribunal doctor`.

use anyhow::Result;
use clap::Args;

use super::context::{Context, print};
use crate::commands::doctor::{self, DoctorRequest};
use crate::config::{self, Config};
use crate::sanitize::Redactor;

#[derive(Args)]
pub struct Arguments {
    /// A merge request's or a project's URL [default: this CI job's]
    url: Option<String>,
    /// Check central mode. The trusted project is this CI job's, or outside CI the URL's
    #[arg(long)]
    central: bool,
}

pub async fn run(context: &Context, arguments: Arguments) -> Result<u8> {
    let Arguments { url, central } = arguments;
    let (env, events) = (&context.env, context.log.events());
    let run = context.run().await;
    let redactor = match &run {
        Ok(run) => run.redactor.clone(),
        Err(_) => Redactor::new(config::secrets(&Config::default(), env)),
    };
    let (mut checks, more) = tokio::join!(
        doctor::programs(env, &events, context.scratch()),
        doctor::services(run, DoctorRequest { url, central }),
    );
    checks.extend(more);
    context.log.finish();
    print(&doctor::text(&checks, &redactor));
    Ok(if checks.has_problem() { 2 } else { 0 })
}
