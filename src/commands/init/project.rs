//! Sets a project up on the forge: says what will change, asks, and then changes it.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result};

use crate::forge::setup::SetupPlan;
use crate::sanitize::terminal;

/// `agreed` skips the question. Without it and without a terminal, nothing is changed.
pub async fn carry_out(
    plan: SetupPlan,
    url: &str,
    agreed: bool,
    print: impl Fn(&str),
) -> Result<()> {
    let say = |text: &str| print(&format!("{}\n", terminal(text)));
    say(match plan.steps.is_empty() {
        true => "There is nothing to change.",
        false => "This command will make these changes:",
    });
    for (number, step) in (1..).zip(&plan.steps) {
        say(&format!("  {number}. {}", step.description));
    }
    for note in &plan.notes {
        say(&format!("Note: {note}"));
    }
    if plan.steps.is_empty() {
        return Ok(());
    }
    if !agreed && !ask(&print).await? {
        say("Nothing was changed. To make these changes, run the command again with --yes.");
        return Ok(());
    }
    for (number, step) in (1..).zip(plan.steps) {
        let link = step.action.await.with_context(|| {
            format!("Step {number} failed. The steps before it are done, and another run of this command skips them")
        })?;
        say(format!("Step {number} is done. {}", link.unwrap_or_default()).trim_end());
    }
    say(&format!("To check the set-up, run: tribunal doctor {url}"));
    Ok(())
}

async fn ask(print: impl Fn(&str)) -> Result<bool> {
    if !io::stdin().is_terminal() {
        return Ok(false);
    }
    print("Make these changes? Type yes or no.\n");
    let line = tokio::task::spawn_blocking(|| io::stdin().lines().next().transpose()).await??;
    Ok(matches!(
        line.unwrap_or_default().trim().to_lowercase().as_str(),
        "y" | "yes"
    ))
}
