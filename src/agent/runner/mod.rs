//! Runs agents: it joins the gateway, OpenCode and the tool server, which do not know each other.
//!
//! An agent has succeeded when its submission was accepted, and in no other way.

mod agent;
mod opencode_run;
mod runtime;
#[cfg(test)]
mod tests;
mod tool_router;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::agent::RunningAgent;
use self::runtime::Runtime;
use crate::agent::gateway::{Endpoint, Gateway, GatewaySettings};
use crate::agent::tools::{ToolHandler, Toolset};
use crate::config::{Environment, Isolation, Routes};
use crate::domain::{AgentFailure, AgentOutcome, Events, FailureKind, ModelClass, Spend};
use crate::io::lock;
use crate::sanitize::Redactor;

/// How long OpenCode may do nothing at all: the stall time-out, within bounds that allow for a
/// start on a busy machine.
const MIN_SILENCE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_SILENCE_TIMEOUT: Duration = Duration::from_secs(60);

/// Trusted, fixed text.
pub struct SystemPrompts {
    pub specialist: String,
    pub coordinator: String,
    pub drafter: String,
    pub rule_drafter: String,
    pub answerer: String,
}

/// What can start before the settings are known. Dropping it ends everything.
pub struct ReadyRuntime {
    endpoint: Endpoint,
    runtime: Runtime,
}

impl ReadyRuntime {
    /// Binds the ports and, with `serve`, starts `opencode serve` in the background.
    pub async fn start(
        binary: PathBuf,
        env: &Environment,
        scratch: &Path,
        prompts: SystemPrompts,
        serve: bool,
    ) -> Result<Self> {
        let endpoint = Endpoint::bind().await?;
        let runtime = Runtime::start(binary, env, scratch, prompts, &endpoint).await?;
        if serve {
            runtime.start_server();
        }
        Ok(Self { endpoint, runtime })
    }

    /// Waits until `opencode serve` answers, or says why it will not.
    pub async fn serving(&self) -> Result<()> {
        let server = self.runtime.server().await;
        server
            .map(drop)
            .map_err(|reason| anyhow::anyhow!(reason.unwrap_or_default()))
    }
}

pub struct RunnerSettings {
    pub gateway: GatewaySettings,
    pub isolation: Isolation,
    /// Agents at a time, coordinators aside.
    pub concurrency: usize,
    pub max_turns: u32,
    /// Gets `<label>.jsonl` for each agent.
    pub events_dir: Option<PathBuf>,
    pub redactor: Redactor,
    pub cancel: CancellationToken,
}

pub struct AgentTask {
    pub name: String,
    pub class: ModelClass,
    pub toolset: Toolset,
    /// The first block of the prompt.
    pub shared: Arc<str>,
    pub role: String,
    /// Whether another agent gets the same first block, so that caching it pays.
    pub shared_with_others: bool,
    pub timeout: Duration,
    /// The end of the run's time that it must leave to those who come after it.
    pub leaves_time: Duration,
    pub handler: Arc<dyn ToolHandler>,
}

/// Dropping the last clone ends everything.
#[derive(Clone)]
pub struct Runner(Arc<Shared>);

struct Shared {
    runtime: Runtime,
    gateway: Gateway,
    routes: watch::Receiver<Arc<Routes>>,
    events: Events,
    slots: Arc<Semaphore>,
    max_turns: u32,
    silence_timeout: Duration,
    events_dir: Option<PathBuf>,
    redactor: Redactor,
    labels: Mutex<HashSet<String>>,
    /// Tasks that record the last events of agents which have submitted.
    recordings: Mutex<JoinSet<()>>,
    stopping: CancellationToken,
    /// Ends all agents: on cancellation, on `stop`, and on a failure of the set-up.
    halt: CancellationToken,
    setup_failure: OnceLock<AgentFailure>,
    _halt_on_drop: DropGuard,
}

impl Runner {
    pub async fn start(ready: ReadyRuntime, settings: RunnerSettings) -> Result<Self> {
        let ReadyRuntime { endpoint, runtime } = ready;
        if settings.isolation == Isolation::Process {
            runtime.retire_server("every agent has a process of its own");
        }
        let halt = settings.cancel.child_token();
        runtime.close_when(halt.clone());
        let stall_timeout = settings.gateway.stall_timeout;
        let concurrency = settings.concurrency.clamp(1, Semaphore::MAX_PERMITS);
        Ok(Self(Arc::new(Shared {
            runtime,
            routes: settings.gateway.routes.clone(),
            events: settings.gateway.events.clone(),
            gateway: Gateway::start(endpoint, settings.gateway),
            slots: Arc::new(Semaphore::new(concurrency)),
            max_turns: settings.max_turns,
            silence_timeout: stall_timeout.clamp(MIN_SILENCE_TIMEOUT, MAX_SILENCE_TIMEOUT),
            events_dir: settings.events_dir,
            redactor: settings.redactor,
            labels: Mutex::default(),
            recordings: Mutex::default(),
            stopping: CancellationToken::new(),
            setup_failure: OnceLock::new(),
            _halt_on_drop: halt.clone().drop_guard(),
            halt,
        })))
    }

    /// Returns as soon as a reply finishes the agent. Call it concurrently: first come, first
    /// served. Dropping the future ends the agent, which is then reported as cancelled.
    pub async fn run(&self, task: AgentTask) -> AgentOutcome {
        RunningAgent::new(&self.0, task).run().await
    }

    /// Starts the next coordinator's process, so that its start-up overlaps the specialists' work.
    pub fn prepare_coordinator(&self) {
        self.0.runtime.prepare_coordinator();
    }

    pub fn spend(&self) -> Spend {
        self.0.gateway.spend()
    }

    pub fn settled_spend(&self) -> Spend {
        self.0.gateway.settled_spend()
    }

    /// Completes the event files, and ends every agent and process.
    pub async fn stop(&self) {
        self.0.stopping.cancel();
        let mut recordings = std::mem::take(&mut *lock(&self.0.recordings));
        while recordings.join_next().await.is_some() {}
        // In this order, or agents would take the killing for a crash and start again.
        self.0.halt.cancel();
        self.0.runtime.close();
        self.0.gateway.close();
    }
}

impl Shared {
    /// `security`, then `security-2`.
    fn new_label(&self, name: &str) -> String {
        let mut labels = lock(&self.labels);
        let mut label = name.to_owned();
        let mut number = 1;
        while !labels.insert(label.clone()) {
            number += 1;
            label = format!("{name}-{number}");
        }
        label
    }

    fn routed_model(&self, agent: &str, class: ModelClass) -> String {
        let routes = self.routes.borrow().clone();
        let chain = routes.chain(agent, class);
        let callable = chain.iter().find(|model| routes.can_call(model));
        let model = callable.or(chain.first());
        model.map(|model| model.id.clone()).unwrap_or_default()
    }

    async fn halted(&self) -> AgentFailure {
        self.halt.cancelled().await;
        self.setup_failure.get().cloned().unwrap_or_else(cancelled)
    }

    /// A refused key fails every agent alike, so none of them should go on trying.
    fn halt_if_setup(&self, failure: &AgentFailure) {
        if failure.kind == FailureKind::Setup {
            self.setup_failure.get_or_init(|| failure.clone());
            self.halt.cancel();
        }
    }
}

fn cancelled() -> AgentFailure {
    AgentFailure::new(FailureKind::Cancelled, "the run was cancelled")
}
