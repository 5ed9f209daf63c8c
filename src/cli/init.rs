//! `tribunal init`.

use anyhow::Result;
use clap::Args;

use super::context::{Context, print};
use crate::commands::init::{self, Options};

#[derive(Args)]
pub struct Arguments {
    /// Also add the command /fullreview to OpenCode in this repository
    #[arg(long)]
    opencode: bool,
    /// Replace files that are there already
    #[arg(long)]
    force: bool,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<u8> {
    let Arguments { opencode, force } = *arguments;
    let (directory, events) = (std::env::current_dir()?, context.log.events());
    print(&init::set_up(
        &directory,
        Options { opencode, force },
        &events,
    )?);
    Ok(0)
}
