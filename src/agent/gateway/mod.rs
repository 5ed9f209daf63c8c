//! The loopback gateway that every model request passes through. It holds the real keys, meters and
//! caps the spend, retries and fails back, and shares one cached prefix among a panel.
//!
//! It keeps each agent's conversation itself and writes every provider request from that. So a
//! provider gets its own answers back exactly as it gave them, OpenCode speaks one protocol whatever
//! the model, and nothing of OpenCode's requests but prompts, tools and tool results leaves the machine.

mod breaker;
mod call;
mod classify;
mod clock;
mod dialogue;
mod direct;
mod endpoint;
mod exchange;
mod failback;
mod fault;
mod handle;
mod ledger;
mod prefix;
mod session;
mod sse;
#[cfg(test)]
mod tests;
mod tokens;
mod transcript;
mod truncation;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use direct::{ask, probe};
pub use endpoint::Endpoint;
pub use handle::{AgentHandle, AgentSpec};
pub use ledger::Budget;
pub use session::TICKET_ARGUMENT;

use crate::config::Routes;
use crate::domain::{AgentFailure, Events, Spend};
use crate::io::lock;

pub struct GatewaySettings {
    /// The control plane replaces it while agents run.
    pub routes: watch::Receiver<Arc<Routes>>,
    pub http: reqwest::Client,
    pub budget: Budget,
    pub stall_timeout: Duration,
    pub heartbeat: Duration,
    /// The end of the run's total time-out.
    pub deadline: Instant,
    pub attribution: Attribution,
    pub events: Events,
}

/// Whom a company's gateway should bill.
#[derive(Debug, Clone, Default)]
pub struct Attribution {
    pub project: String,
    pub author: String,
}

/// It stops serving when its last clone is dropped.
#[derive(Clone)]
pub struct Gateway {
    shared: Arc<GatewayState>,
    _serving: Arc<DropGuard>,
}

/// What all agents of a run have in common.
struct GatewayState {
    settings: GatewaySettings,
    ledger: ledger::Ledger,
    breaker: breaker::Breaker,
    prefixes: prefix::PrefixCache,
    registry: handle::AgentRegistry,
    /// A set-up failure, which ends every agent.
    halt: watch::Sender<Option<AgentFailure>>,
    closed: CancellationToken,
}

impl Gateway {
    pub fn start(endpoint: Endpoint, settings: GatewaySettings) -> Self {
        let shared = Arc::new(GatewayState {
            ledger: ledger::Ledger::new(settings.budget.clone()),
            breaker: breaker::Breaker::default(),
            prefixes: prefix::PrefixCache::default(),
            registry: handle::AgentRegistry::default(),
            halt: watch::Sender::new(None),
            closed: CancellationToken::new(),
            settings,
        });
        endpoint.serve(shared.clone());
        Self {
            _serving: Arc::new(shared.closed.clone().drop_guard()),
            shared,
        }
    }

    /// Admit an agent before it queues for its turn: a prefix is cached only for readers that the
    /// gateway knows of. Fails when no model of its chain can be called.
    pub fn admit(&self, spec: AgentSpec) -> Result<AgentHandle, AgentFailure> {
        AgentHandle::admit(self.shared.clone(), spec)
    }

    /// Requests still in flight count as reserved.
    pub fn spend(&self) -> Spend {
        self.shared.ledger.spend(None)
    }

    /// Only the requests that have ended, so it never shrinks.
    pub fn settled_spend(&self) -> Spend {
        self.shared.ledger.settled()
    }

    /// Drops the requests in flight, charging them.
    pub fn close(&self) {
        self.shared.closed.cancel();
    }
}

pub fn random_token() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the operating system supplies random bytes");
    format!("{:032x}", u128::from_be_bytes(bytes))
}
