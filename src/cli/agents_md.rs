//! `tribunal agents-md`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Subcommand;

use super::context::{Context, checkout_root, print, save_draft};
use crate::commands::draft::agents_md;
use crate::domain::{SetupError, counted};
use crate::io::atomic;
use crate::view::render;

const NAME: &str = "AGENTS.md";

#[derive(Subcommand)]
pub enum Command {
    /// Write a short AGENTS.md from the repository and its catalogue entry, for a person to review
    Draft {
        /// Replace an existing AGENTS.md
        #[arg(long, conflicts_with = "stdout")]
        force: bool,
        /// Print the draft, and write no file
        #[arg(long)]
        stdout: bool,
    },
}

/// Checked before any money is spent. A file in another letter case is the same file to a review.
fn destination(root: &Path, force: bool) -> Result<PathBuf, SetupError> {
    let entries = std::fs::read_dir(root).into_iter().flatten().flatten();
    let existing = entries
        .filter(|entry| entry.file_name().eq_ignore_ascii_case(NAME))
        .map(|entry| entry.path())
        .min();
    if let Some(path) = existing.as_ref().filter(|_| !force) {
        return Err(SetupError(format!(
            "{} exists. Add --force to replace it, or --stdout to print a draft.",
            path.display()
        )));
    }
    let path = existing.unwrap_or_else(|| root.join(NAME));
    atomic::check_writable(&path)?;
    Ok(path)
}

pub async fn run(context: &Context, Command::Draft { force, stdout }: Command) -> Result<u8> {
    let root = checkout_root().ok_or_else(|| {
        SetupError::new("This is not a git repository. Run it inside the one to describe.")
    })?;
    let path = (!stdout).then(|| destination(&root, force)).transpose()?;
    let run = context.run().await?;
    let draft = agents_md::draft(&run, &root).await?;
    context.log.finish();
    let Some(path) = path else {
        print(&draft.text);
        return Ok(0);
    };
    save_draft(&path, &draft.text, force)?;
    let cost = draft
        .cost_usd
        .map(|usd| format!(", {}", render::dollars(Some(usd))));
    print(&format!(
        "Wrote {} ({}{}). A model wrote it: try each command before you commit it.\n",
        path.display(),
        counted(draft.text.lines().count(), "line"),
        cost.unwrap_or_default()
    ));
    Ok(0)
}
