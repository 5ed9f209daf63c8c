//! Checks git and OpenCode.

use std::path::Path;

use anyhow::{Context, Result};

use super::Checks;
use crate::agent::opencode::{self, PINNED_VERSION};
use crate::agent::runner::{ReadyRuntime, SystemPrompts};
use crate::config::Environment;
use crate::domain::{Events, SetupError};
use crate::git;
use crate::view::prompt;

pub async fn programs(
    env: &Environment,
    events: &Events,
    scratch: Result<&Path, SetupError>,
) -> Checks {
    let mut checks = Checks::default();
    if let Some(version) = checks.require("git", git::version(env).await) {
        checks.fine("git", format!("git {version}"));
    }
    let started = start_opencode(env, events, scratch, &mut checks).await;
    checks.require("OpenCode", started);
    checks
}

async fn start_opencode(
    env: &Environment,
    events: &Events,
    scratch: Result<&Path, SetupError>,
    checks: &mut Checks,
) -> Result<()> {
    let cure = || format!("Point TRIBUNAL_OPENCODE at OpenCode {PINNED_VERSION} for this machine");
    let binary = opencode::locate(env, events).await?;
    let version = opencode::version(&binary).await;
    let version = version.with_context(|| format!("{}. This one does not run", cure()))?;
    if version != PINNED_VERSION {
        let text = format!(
            "OpenCode {version} is untested with this release. {}.",
            cure()
        );
        checks.warning("OpenCode", text);
    }
    let prompts = SystemPrompts {
        specialist: prompt::SPECIALIST.to_owned(),
        coordinator: prompt::COORDINATOR.to_owned(),
        drafter: prompt::DRAFTER.to_owned(),
        rule_drafter: prompt::RULE_DRAFTER.to_owned(),
        answerer: prompt::ANSWERER.to_owned(),
    };
    let runtime = ReadyRuntime::start(binary.clone(), env, scratch?, prompts, true).await?;
    let serving = runtime.serving().await;
    serving.with_context(|| format!("{}. This one does not start", cure()))?;
    let text = format!("OpenCode {version} starts, from {}", binary.display());
    checks.fine("OpenCode", text);
    Ok(())
}
