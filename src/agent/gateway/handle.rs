//! One agent's place at the gateway: who may speak for it, its limits, and how it ended.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use humantime::format_duration;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::clock::{Clock, PauseGuard};
use super::dialogue::Dialogue;
use super::session::{SessionReply, SessionRequest};
use super::{GatewayState, failback, lock, random_token};
use crate::domain::{AgentFailure, FailureKind, ModelClass, Spend};

#[derive(Debug, Clone)]
pub struct AgentSpec {
    /// Sent as `x-tribunal-agent`, and the key for routing.
    pub name: String,
    pub label: String,
    pub class: ModelClass,
    /// As the model sees it, with its prefix.
    pub submit_tool: String,
    pub max_turns: u32,
    pub timeout: Duration,
    /// The end of the run's time that it must leave to those who come after it.
    pub leaves_time: Duration,
    pub may_use_held_back: bool,
    /// Equal for agents whose shared block is equal; `None` when nobody else has it.
    pub shared_key: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AgentTotals {
    /// The model that answered last, or else the one that was routed.
    pub model: String,
    pub spend: Spend,
    pub turns: u32,
}

#[derive(Clone)]
pub struct AgentHandle(Arc<AgentState>);

pub(super) struct AgentState {
    pub shared: Arc<GatewayState>,
    pub spec: AgentSpec,
    /// Its account in the ledger.
    pub number: usize,
    pub clock: Clock,
    pub ticket: String,
    pub separator: String,
    /// The model that it was given at first.
    pub routed: String,
    failure: watch::Sender<Option<AgentFailure>>,
    status: Mutex<AgentProgress>,
}

#[derive(Default)]
struct AgentProgress {
    callers: Vec<Caller>,
    session: Arc<Session>,
    answered_by: Option<String>,
    turns: u32,
    done: bool,
}

pub(super) enum Caller {
    Session(String),
    Child(String),
}

/// One OpenCode session's share of the agent's life.
#[derive(Default)]
struct Session {
    ended: CancellationToken,
    dialogue: tokio::sync::Mutex<Option<Dialogue>>,
}

/// Every agent of the run, in the order of admission.
#[derive(Default)]
pub(super) struct AgentRegistry(Mutex<Vec<Weak<AgentState>>>);

impl AgentRegistry {
    fn agents(&self) -> Vec<Arc<AgentState>> {
        lock(&self.0).iter().filter_map(Weak::upgrade).collect()
    }

    pub fn find(&self, is_caller: impl Fn(&Caller) -> bool) -> Option<AgentHandle> {
        let mut agents = self.agents().into_iter();
        agents
            .find(|agent| lock(&agent.status).callers.iter().any(&is_caller))
            .map(AgentHandle)
    }
}

impl AgentHandle {
    pub(super) fn admit(shared: Arc<GatewayState>, spec: AgentSpec) -> Result<Self, AgentFailure> {
        if let Some(failure) = shared.halt.borrow().clone() {
            return Err(failure);
        }
        let routed = failback::first_choice(&shared.settings.routes.borrow(), &spec)?;
        let mut agents = lock(&shared.registry.0);
        let agent = Arc::new(AgentState {
            shared: shared.clone(),
            spec,
            number: agents.len(),
            clock: Clock::default(),
            ticket: random_token(),
            separator: format!("\n[{}]\n", random_token()),
            routed: routed.id.clone(),
            failure: watch::Sender::new(None),
            status: Mutex::default(),
        });
        agents.push(Arc::downgrade(&agent));
        Ok(Self(agent))
    }

    /// Makes requests with this key the agent's: those of a `run` child.
    pub fn bind_api_key(&self, key: &str) {
        lock(&self.0.status)
            .callers
            .push(Caller::Child(key.to_owned()));
    }

    /// Makes requests from this session of `opencode serve` the agent's.
    pub fn bind_session(&self, id: &str) {
        lock(&self.0.status)
            .callers
            .push(Caller::Session(id.to_owned()));
    }

    /// The value of `TICKET_ARGUMENT` in the agent's tool calls.
    pub fn ticket(&self) -> &str {
        &self.0.ticket
    }

    /// Joins the shared block and the role block on a `run` child's stdin.
    pub fn separator(&self) -> &str {
        &self.0.separator
    }

    /// The next request gets an empty last turn, for which no provider is asked.
    pub fn submitted(&self) {
        lock(&self.0.status).done = true;
    }

    /// Whether OpenCode is waiting for the gateway, and so has good reason to be silent.
    pub fn is_busy(&self) -> bool {
        let session = lock(&self.0.status).session.clone();
        session.dialogue.try_lock().is_err()
    }

    pub fn pause_clock(&self) -> PauseGuard {
        self.0.clock.pause()
    }

    /// Returns when the agent has failed or run out of time, and never once it has submitted. Cancel-safe.
    pub async fn failed(&self) -> AgentFailure {
        let AgentState {
            shared,
            spec,
            clock,
            failure,
            ..
        } = &*self.0;
        let timed_out = |reason: String| AgentFailure::new(FailureKind::Timeout, reason);
        let failure = tokio::select! {
            biased;
            failure = recorded(failure) => failure,
            failure = recorded(&shared.halt) => failure,
            () = shared.closed.cancelled() => AgentFailure::new(FailureKind::Cancelled, "the run was stopped"),
            () = sleep_until(self.0.deadline()) => timed_out("the run's time ran out (limits.total_timeout)".to_owned()),
            () = clock.reaches(spec.timeout) => {
                timed_out(format!("it did not finish in {} (limits.agent_timeout)", format_duration(spec.timeout)))
            }
        };
        if lock(&self.0.status).done {
            return std::future::pending().await;
        }
        self.fail(failure)
    }

    /// After OpenCode has died: forgets its keys and sessions, and starts from the first turn.
    pub fn restart(&self) {
        let mut status = lock(&self.0.status);
        status.callers.clear();
        std::mem::take(&mut status.session).ended.cancel();
        self.0.clock.reset();
    }

    /// Ends its request in flight, which counts as reserved. Idempotent.
    pub fn finish(&self) -> AgentTotals {
        let mut status = lock(&self.0.status);
        status.done = true;
        std::mem::take(&mut status.session).ended.cancel();
        AgentTotals {
            model: status
                .answered_by
                .as_ref()
                .unwrap_or(&self.0.routed)
                .clone(),
            spend: self.0.shared.ledger.spend(Some(self.0.number)),
            turns: status.turns,
        }
    }

    /// The first failure stands, and is returned.
    pub(super) fn fail(&self, failure: AgentFailure) -> AgentFailure {
        record(&self.0.failure, failure)
    }

    /// A failure is recorded, and OpenCode gets a normal last turn: it would retry an error.
    pub(super) async fn reply_to(&self, prompt: SessionRequest) -> SessionReply {
        let session = {
            let status = lock(&self.0.status);
            if status.done {
                return SessionReply::default();
            }
            status.session.clone()
        };
        self.0.clock.start();
        let work = async {
            let mut slot = session.dialogue.lock().await;
            match &mut *slot {
                Some(dialogue) => dialogue.resume(&self.0, prompt).await,
                None => {
                    slot.insert(Dialogue::open(&self.0, prompt)?)
                        .advance(&self.0)
                        .await
                }
            }
        };
        tokio::select! {
            biased;
            () = session.ended.cancelled() => SessionReply::default(),
            _ = self.failed() => SessionReply::default(),
            outcome = work => outcome.unwrap_or_else(|failure| {
                self.fail(failure);
                SessionReply::default()
            }),
        }
    }
}

impl AgentState {
    /// Returns the number of this turn, which no restart repeats.
    pub fn count_turn(&self, model: &str) -> u32 {
        let mut status = lock(&self.status);
        status.answered_by = Some(model.to_owned());
        status.turns += 1;
        status.turns
    }

    /// Unlike its time-out, this does not wait for a start, a queue or a back-off.
    pub fn deadline(&self) -> Instant {
        self.shared.settings.deadline - self.spec.leaves_time
    }

    pub fn run_time_left(&self) -> Duration {
        self.shared
            .settings
            .deadline
            .saturating_duration_since(Instant::now())
    }

    /// Ends every agent of the run.
    pub fn halt(&self, failure: AgentFailure) -> AgentFailure {
        record(&self.shared.halt, failure)
    }

    /// Whether another agent will send the same prefix to this model. Those that were routed alike
    /// fail back alike.
    pub fn shares_prefix(&self, model: &str) -> bool {
        let Some(key) = &self.spec.shared_key else {
            return false;
        };
        let mut others = self.shared.registry.agents();
        others.retain(|other| {
            other.number != self.number && other.spec.shared_key.as_ref() == Some(key)
        });
        // With a key and no other agent yet, the others are still to be admitted.
        others.is_empty()
            || others.iter().any(|other| {
                let is_at_work = !lock(&other.status).done && other.failure.borrow().is_none();
                is_at_work && (other.routed == self.routed || other.routed == model)
            })
    }
}

fn record(slot: &watch::Sender<Option<AgentFailure>>, mut failure: AgentFailure) -> AgentFailure {
    slot.send_if_modified(|slot| {
        let is_first = slot.is_none();
        failure = slot.get_or_insert_with(|| failure.clone()).clone();
        is_first
    });
    failure
}

async fn recorded(slot: &watch::Sender<Option<AgentFailure>>) -> AgentFailure {
    let mut changes = slot.subscribe();
    loop {
        if let Some(failure) = changes.borrow_and_update().clone() {
            return failure;
        }
        _ = changes.changed().await;
    }
}
