//! Tribunal reviews GitLab merge requests. It is a program: this library is only its entry point.

mod agent;
mod cli;
mod commands;
mod config;
mod decide;
mod domain;
mod forge;
mod git;
mod io;
mod report;
mod review;
mod sanitize;
mod view;

#[cfg(test)]
#[path = "../tests/rig/forge.rs"]
mod rig;

/// Runs the `tribunal` command with this process's arguments and environment.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
