//! The command line: arguments, wiring and exit codes. About one file per command.

mod agents_md;
mod bot_users;
mod config;
mod context;
mod dispatch;
mod doctor;
mod eval;
mod handoff;
mod init;
mod learn;
mod login;
mod manual;
mod plan;
mod review;
mod since;
mod standards;
mod standards_draft;
mod stats;
mod target;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use futures_util::future::LocalBoxFuture;

use self::context::Context;
use crate::config::Mode;
use crate::domain::{Depth, SetupError};

/// An AI code reviewer for GitLab merge requests.
#[derive(Parser)]
#[command(name = "tribunal", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

const EXIT_CODES: &str =
    "Exit codes: 0 not blocked, 1 blocked, 2 wrong arguments or set-up, 3 could not finish.";

#[derive(Subcommand)]
enum Command {
    /// Review a merge request, or local work: the work tree, staged changes or a range of commits
    Review(review::Arguments),
    /// Show the tier, files, panel and estimated cost of a review, without calling a model
    Plan(plan::Arguments),
    /// Print a merge request's open findings as a task for a coding agent, without calling a model
    Findings(handoff::FindingsArguments),
    /// Apply the suggestions of a merge request's findings to the work tree, without committing
    Fix(handoff::FixArguments),
    /// Offer review and findings to a coding agent, as an MCP server on stdin and stdout
    Mcp(bot_users::BotUsers),
    /// Measure the quality and cost of reviews on labelled changes, without posting
    #[command(after_help = eval::EXIT_CODES)]
    Eval(eval::Arguments),
    /// Remember the findings that were dismissed or withdrawn in merged merge requests, in .tribunal/memory.toml
    Learn(learn::Arguments),
    /// Check an organisation's standards, or draft them from prose
    #[command(subcommand)]
    Standards(standards::Command),
    /// Draft instructions for coding agents
    #[command(subcommand)]
    AgentsMd(agents_md::Command),
    /// Show the effective configuration, or its schema
    #[command(subcommand)]
    Config(config::Command),
    /// Try everything that a review needs, and report each problem and how to fix it
    Doctor(doctor::Arguments),
    /// Sign in to your company's models, so that reviews on this machine need no key
    Login(login::Arguments),
    /// Forget the company's sign-in
    Logout,
    /// Set a project up for reviews, or write a configuration and print the CI job to add
    Init(init::Arguments),
    /// Show what the reviews of a project or group cost and found
    Stats(stats::Arguments),
    /// Print the project and merge request of a webhook's payload, if the event needs a review, or retry the review job
    Dispatch(dispatch::Arguments),
    /// Print a shell's completion script
    Completions(manual::Arguments),
    /// Print the manual page
    Man,
}

// Variables are read through `Environment`, not clap, because CI sets the unused ones to an empty value.
#[derive(Args, Clone)]
#[command(next_help_heading = "Settings")]
struct Global {
    /// The operator's configuration: a path, a URL or gitlab:group/project[@ref]:path [env: TRIBUNAL_CONFIG]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<String>,
    /// One model for every agent, or a provider's name for its default models [env: TRIBUNAL_MODEL]
    #[arg(long, global = true, value_name = "PROVIDER/MODEL")]
    model: Option<String>,
    /// In advisory mode Tribunal does not vote, and exits with 0 even if the verdict would block [env: TRIBUNAL_MODE]
    #[arg(long, global = true, value_name = "blocking|advisory", value_parser = parse_mode)]
    mode: Option<Mode>,
    /// One agent, the usual panel, or that panel twice [env: TRIBUNAL_DEPTH]
    #[arg(long, global = true, value_name = "quick|standard|thorough", value_parser = parse_depth)]
    depth: Option<Depth>,
    /// Log every model and tool call
    #[arg(long, short, global = true)]
    verbose: bool,
}

impl Global {
    /// The options that give a child process the same settings.
    fn as_arguments(&self) -> Vec<String> {
        let mode = self.mode.map(|mode| mode.name().to_owned());
        let depth = self.depth.map(|depth| depth.name().to_owned());
        let options = [
            ("config", &self.config),
            ("model", &self.model),
            ("mode", &mode),
            ("depth", &depth),
        ];
        let given = options
            .into_iter()
            .filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?)));
        given.collect()
    }
}

fn parse_mode(text: &str) -> Result<Mode, String> {
    match text.trim().to_lowercase().as_str() {
        "blocking" => Ok(Mode::Blocking),
        "advisory" => Ok(Mode::Advisory),
        _ => Err("the mode must be blocking or advisory".to_owned()),
    }
}

fn parse_depth(text: &str) -> Result<Depth, &'static str> {
    let named = |depth: &Depth| depth.name().eq_ignore_ascii_case(text.trim());
    Depth::ALL
        .into_iter()
        .find(named)
        .ok_or("the depth must be quick, standard or thorough")
}

fn path_from(given: Option<PathBuf>, context: &Context, variable: &str) -> Option<PathBuf> {
    given.or_else(|| context.env.get(variable).map(PathBuf::from))
}

async fn run(context: &Context, command: Command) -> anyhow::Result<u8> {
    let work: LocalBoxFuture<'_, anyhow::Result<u8>> = match command {
        // These two handle a signal themselves, because they still report what they have done.
        Command::Review(arguments) => return Box::pin(review::run(context, arguments)).await,
        Command::Eval(arguments) => return Box::pin(eval::run(context, arguments)).await,
        Command::Logout => return login::logout(context),
        Command::Completions(arguments) => return manual::completions(&arguments),
        Command::Man => return manual::man(),
        Command::Plan(arguments) => Box::pin(plan::run(context, arguments)),
        Command::Findings(arguments) => Box::pin(handoff::findings(context, arguments)),
        Command::Fix(arguments) => Box::pin(handoff::fix(context, arguments)),
        Command::Mcp(arguments) => Box::pin(handoff::mcp(context, arguments)),
        Command::Learn(arguments) => Box::pin(learn::run(context, arguments)),
        Command::Standards(command) => Box::pin(standards::run(context, command)),
        Command::AgentsMd(command) => Box::pin(agents_md::run(context, command)),
        Command::Config(command) => Box::pin(config::run(context, command)),
        Command::Doctor(arguments) => Box::pin(doctor::run(context, arguments)),
        Command::Login(arguments) => Box::pin(login::run(context, arguments)),
        Command::Init(arguments) => Box::pin(init::run(context, arguments)),
        Command::Stats(arguments) => Box::pin(stats::run(context, arguments)),
        Command::Dispatch(arguments) => Box::pin(dispatch::run(context, arguments)),
    };
    context.unless_cancelled(work).await
}

pub fn main() -> ExitCode {
    let Cli { command, global } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(mistake) if mistake.use_stderr() => mistake.exit(),
        Err(help) => {
            context::note_output(help.print());
            let written = context::check_output().inspect_err(|error| eprintln!("error: {error}"));
            return ExitCode::from(written.map_or(3, |()| 0));
        }
    };
    // Two threads suffice for work that is nearly all waiting, and each one costs memory.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build();
    let runtime = runtime.expect("the system lets a process start threads");
    let context = runtime.block_on(async { Context::new(global) });
    let result = runtime.block_on(run(&context, command));
    let result = result.and_then(|code| context::check_output().map(|()| code));
    context.log.finish();
    // Tasks own the children, and the children must be gone before their directory is.
    runtime.shutdown_timeout(std::time::Duration::from_millis(500));
    ExitCode::from(result.unwrap_or_else(|error| {
        context.log.error(&format!("{error:#}"));
        if SetupError::caused(&error) { 2 } else { 3 }
    }))
}

#[cfg(test)]
mod tests {
    use clap::FromArgMatches;

    use super::*;

    #[test]
    fn a_child_process_gets_every_setting() {
        let given = [
            "--config=a.toml",
            "--model=a/b",
            "--mode=advisory",
            "--depth=quick",
        ];
        let command = Global::augment_args(clap::Command::new("tribunal").no_binary_name(true));
        let with_values = command
            .get_arguments()
            .filter(|each| each.get_action().takes_values());
        assert_eq!(with_values.count(), given.len(), "list the new option here");
        let global = Global::from_arg_matches(&command.get_matches_from(given)).unwrap();
        assert_eq!(global.as_arguments(), given);
    }
}
