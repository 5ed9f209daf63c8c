//! `tribunal init`.

use anyhow::Result;
use clap::Args;

use super::context::{Context, print};
use crate::commands::init;
use crate::forge::connect;
use crate::forge::setup::{JobSource, SetupRequest};
use crate::io::net;

#[derive(Args)]
pub struct Arguments {
    /// A project's URL, to set it up in GitLab with a Maintainer's token. Without it, only files in this checkout are written
    url: Option<String>,
    /// Make the listed changes without asking
    #[arg(long, short, requires = "url")]
    yes: bool,
    /// The path of your instance's copy of Tribunal
    #[arg(long, value_name = "PROJECT", default_value = "tools/tribunal", value_parser = project_path)]
    from: String,
    /// Copy the job's definition into the project, so that it needs no other project's component
    #[arg(long)]
    self_contained: bool,
    /// The directory from which jobs download the binary and SHA256SUMS
    #[arg(long, value_name = "URL", value_parser = web_address)]
    download_url: Option<String>,
    /// Add no CI/CD variable, for example because the group has them
    #[arg(long, requires = "url")]
    no_variables: bool,
    /// Do not let comments start the review job
    #[arg(long, requires = "url")]
    no_listener: bool,
    /// Also add Tribunal's slash commands for OpenCode to the repository
    #[arg(long)]
    opencode: bool,
    /// Replace files that are already in this checkout
    #[arg(long, conflicts_with = "url")]
    force: bool,
}

fn project_path(text: &str) -> Result<String, &'static str> {
    let path = text.trim().trim_matches('/');
    let valid = path.contains('/')
        && path
            .chars()
            .all(|c| c.is_alphanumeric() || "/_-.+".contains(c));
    valid
        .then(|| path.to_owned())
        .ok_or("give a project's path, such as tools/tribunal")
}

fn web_address(text: &str) -> Result<String, &'static str> {
    net::is_url(text)
        .then(|| text.to_owned())
        .ok_or("give a URL that begins with https://")
}

pub async fn run(context: &Context, arguments: Arguments) -> Result<u8> {
    let files = init::files(arguments.opencode);
    let source = JobSource {
        publisher: arguments.from,
        download_url: arguments.download_url,
        self_contained: arguments.self_contained,
    };
    let Some(url) = arguments.url else {
        let (directory, events) = (std::env::current_dir()?, context.log.events());
        print(&init::set_up_checkout(
            &directory,
            files,
            &source,
            arguments.force,
            &events,
        )?);
        return Ok(0);
    };
    let shown = net::without_secrets(&url);
    let request = SetupRequest {
        url,
        source,
        files,
        add_variables: !arguments.no_variables,
        add_listener: !arguments.no_listener,
    };
    let host = connect(&context.env, &net::client(&context.env)?)?;
    let plan = host.plan_setup(&context.env, request).await?;
    init::carry_out(plan, &shown, arguments.yes, print).await?;
    Ok(0)
}
