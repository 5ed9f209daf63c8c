//! Has a model draft files for a person to review: an `AGENTS.md`, or standards from prose.

pub mod agents_md;
mod prose;
pub mod standards;

use anyhow::{Error, Result, anyhow};

use crate::agent::gateway::{Attribution, GatewaySettings};
use crate::agent::runner::{Runner, RunnerSettings};
use crate::config::{Config, Isolation};
use crate::domain::{AgentFailure, FailureKind, ModelClass, SetupError, StoredState};
use crate::review::Run;
use crate::review::budget::budget;
use crate::review::plugins::RoutingPlugin;
use crate::review::runtime::StartingRuntime;

const MODEL_CLASS: ModelClass = ModelClass::Standard;
/// A drafter reads or writes far more than a reviewer does.
const TIMEOUT_FACTOR: u32 = 2;
/// Each drafter is an OpenCode process of its own.
const MOST_AT_ONCE: usize = 3;

/// Runs agents within the budget of one run, and follows the control plane meanwhile.
struct Drafting {
    runner: Runner,
    _routing: RoutingPlugin,
}

impl Drafting {
    async fn start(run: &Run, config: &Config, agent: &str) -> Result<Self> {
        let routing = RoutingPlugin::alone(config, &run.http, &run.events).await;
        let routes = routing.subscribe();
        routes.borrow().check(agent, MODEL_CLASS)?;
        let limits = &config.limits;
        let gateway = GatewaySettings {
            routes,
            http: run.http.clone(),
            budget: budget(limits, &StoredState::default(), &config.routes, None),
            stall_timeout: limits.stall_timeout,
            heartbeat: limits.heartbeat,
            deadline: run.started + limits.total_timeout,
            attribution: Attribution::default(),
            events: run.events.clone(),
        };
        let settings = RunnerSettings {
            gateway,
            isolation: Isolation::Process,
            concurrency: limits.concurrency.min(MOST_AT_ONCE),
            max_turns: limits.max_turns,
            events_dir: None,
            redactor: run.redactor.clone(),
            cancel: run.cancel.clone(),
        };
        let runtime = StartingRuntime::start(run, false).ready().await?;
        Ok(Self {
            runner: Runner::start(runtime, settings).await?,
            _routing: routing,
        })
    }
}

/// The error for an agent that ended without an accepted submission.
fn no_draft(failure: Option<AgentFailure>) -> Error {
    match failure {
        Some(failure) if failure.kind == FailureKind::Setup => SetupError(failure.reason).into(),
        Some(failure) => anyhow!("There is no draft: {}.", failure.reason),
        None => anyhow!("There is no draft: the model submitted none."),
    }
}
