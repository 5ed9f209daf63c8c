//! `tribunal dispatch`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::context::{Context, print};
use super::target::read_event;
use crate::commands::listen;
use crate::forge::merge_request::JobRestart;
use crate::io::net;

#[derive(Args)]
pub struct Arguments {
    /// A webhook's payload
    #[arg(long, value_name = "FILE")]
    event: PathBuf,
    /// Print nothing, but retry this job of the merge request's pipeline if the event is a member's comment to Tribunal
    #[arg(long, value_name = "JOB")]
    retry: Option<String>,
}

/// Runs for every comment in every project, so it needs no configuration, and without `--retry` no token or network.
pub async fn run(context: &Context, arguments: Arguments) -> Result<u8> {
    let (env, events) = (&context.env, context.log.events());
    match (read_event(&arguments.event)?, arguments.retry) {
        (Err(reason), _) => events.info(format!("Nothing to review: {reason}.")),
        (Ok(event), None) => print(&format!(
            "TRIBUNAL_PROJECT_ID={}\nTRIBUNAL_MERGE_REQUEST_IID={}\n",
            event.project, event.iid
        )),
        (Ok(event), Some(job)) => {
            match listen::restart_review(env, &net::client(env)?, &event, &job, &events).await? {
                JobRestart::Started(url) => events.info(format!("Started the review job: {url}")),
                JobRestart::Needless(reason) => events.info(format!("Nothing to start: {reason}.")),
                JobRestart::Impossible(advice) => events.warn(advice),
            }
        }
    }
    Ok(0)
}
