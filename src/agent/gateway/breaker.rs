//! A circuit breaker for each model, shared by all agents.
//!
//! Requests that fail together count once, and after a failure one request at a time tries again. So
//! a short outage opens nothing, and a long one costs two requests more than were in flight. A rate limit
//! opens the circuit only until it is expected to lift.

use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::fault::{ErrorCause, ProviderError};

const FAILURES_TO_OPEN: u32 = 3;
const OPEN_FOR: Duration = Duration::from_secs(120);
/// A longer stated wait opens the circuit at once, so that a failback takes over.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// For a rate limit that states no wait. It doubles twice, since most limits are per minute.
const FIRST_GUESSED_WAIT: Duration = Duration::from_secs(15);
/// Longer than any run.
const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub struct Breaker(watch::Sender<HashMap<String, Circuit>>);

#[derive(Default)]
struct Circuit {
    state: CircuitState,
    failures: u32,
    /// Goes up with each failure that counts. A failure from an earlier round does not count.
    round: u64,
    /// Whether the one request that may try the model after a failure is in flight.
    probing: bool,
    /// The last failure, for agents that never saw it.
    reason: String,
    limit: Option<RateLimit>,
}

/// When a model that turned a request away is expected to take one again.
#[derive(Debug, Clone, Copy)]
pub struct RateLimit {
    pub lifts: Instant,
    /// The provider said so. Otherwise it is our guess.
    pub is_stated: bool,
}

#[derive(Default, Clone, Copy)]
enum CircuitState {
    #[default]
    Closed,
    /// Closed, but backing off until then.
    BackingOff(Instant),
    /// Half-open from then on.
    Open(Instant),
}

enum Admission {
    Go { round: u64, probe: bool },
    Wait(Option<Instant>),
    Refuse(String),
}

/// Permission to send one request. Dropped with no outcome, it hands the probe to the next in line.
pub struct Permit<'a> {
    breaker: &'a Breaker,
    model: &'a str,
    round: u64,
    probe: bool,
}

impl Breaker {
    /// Why the circuit is open, if it is.
    pub fn open_because(&self, model: &str) -> Option<String> {
        let circuits = self.0.borrow();
        let circuit = circuits.get(model)?;
        matches!(circuit.state, CircuitState::Open(until) if Instant::now() < until)
            .then(|| circuit.reason.clone())
    }

    /// `None` unless the model's last failure was one that passes with time.
    pub fn rate_limit(&self, model: &str) -> Option<RateLimit> {
        self.0.borrow().get(model)?.limit
    }

    /// Waits out any back-off and probe. The error says why the circuit is open.
    pub async fn pass<'a>(&'a self, model: &'a str) -> Result<Permit<'a>, String> {
        let mut changes = self.0.subscribe();
        loop {
            let mut admission = Admission::Wait(None);
            self.0.send_if_modified(|circuits| {
                admission = circuits.entry(model.to_owned()).or_default().admit();
                false
            });
            match admission {
                Admission::Go { round, probe } => {
                    return Ok(Permit {
                        breaker: self,
                        model,
                        round,
                        probe,
                    });
                }
                Admission::Refuse(reason) => return Err(reason),
                Admission::Wait(Some(until)) => sleep_until(until).await,
                Admission::Wait(None) => _ = changes.changed().await,
            }
        }
    }
}

impl Circuit {
    fn admit(&mut self) -> Admission {
        let (now, round) = (Instant::now(), self.round);
        match self.state {
            CircuitState::Closed => Admission::Go {
                round,
                probe: false,
            },
            CircuitState::Open(until) if now < until => Admission::Refuse(self.reason.clone()),
            CircuitState::BackingOff(until) if now < until => Admission::Wait(Some(until)),
            _ if self.probing => Admission::Wait(None),
            _ => {
                self.probing = true;
                Admission::Go { round, probe: true }
            }
        }
    }

    fn end_back_off(&mut self) {
        match self.state {
            CircuitState::BackingOff(until) if until <= Instant::now() => {
                self.state = CircuitState::Closed
            }
            CircuitState::Open(until) if until <= Instant::now() && self.limit.is_some() => {
                self.state = CircuitState::Closed;
            }
            _ => {}
        }
    }
}

impl Permit<'_> {
    /// The answer has begun, so those who back off need not wait for its end.
    pub fn begun(&self) {
        self.update(Circuit::end_back_off);
    }

    pub fn succeeded(self) {
        self.update(|circuit| {
            circuit.failures = 0;
            circuit.end_back_off();
            if self.probe
                && self.round == circuit.round
                && matches!(circuit.state, CircuitState::Open(_))
            {
                circuit.state = CircuitState::Closed;
            }
        });
    }

    pub fn failed(self, reason: &str, fault: &ProviderError) {
        self.update(|circuit| {
            let is_current = self.round == circuit.round;
            if is_current {
                circuit.round += 1;
                circuit.failures += 1;
            }
            reason.clone_into(&mut circuit.reason);
            let now = Instant::now();
            let stated = fault.retry_after.map(|wait| wait.min(DAY));
            let doublings = circuit.failures.saturating_sub(FAILURES_TO_OPEN).min(2);
            let (open_for, passes) = match (fault.cause, stated) {
                (ErrorCause::DailyQuota, _) => (DAY, false),
                (_, Some(wait)) => (wait.max(back_off(circuit.failures)), true),
                (ErrorCause::RateLimited, None) => (FIRST_GUESSED_WAIT * (1 << doublings), true),
                (_, None) => (OPEN_FOR, false),
            };
            let opens = circuit.failures >= FAILURES_TO_OPEN
                || fault.cause == ErrorCause::DailyQuota
                || stated > Some(LONGEST_WAIT);
            let wait = stated.unwrap_or_default().max(back_off(circuit.failures));
            let mut lifts = now + open_for;
            circuit.state = match circuit.state {
                CircuitState::Open(_) if !is_current && stated.is_none() => return,
                CircuitState::Open(until) => {
                    lifts = lifts.max(until);
                    CircuitState::Open(lifts)
                }
                _ if opens => CircuitState::Open(lifts),
                CircuitState::BackingOff(until) => CircuitState::BackingOff(until.max(now + wait)),
                CircuitState::Closed => CircuitState::BackingOff(now + wait),
            };
            circuit.limit = passes.then_some(RateLimit {
                lifts,
                is_stated: stated.is_some(),
            });
        });
    }

    fn update(&self, change: impl FnOnce(&mut Circuit)) {
        self.breaker
            .0
            .send_modify(|circuits| change(circuits.entry(self.model.to_owned()).or_default()));
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        if self.probe {
            self.update(|circuit| circuit.probing = false);
        }
    }
}

/// About one second, then about three.
fn back_off(failures: u32) -> Duration {
    let seconds = if failures <= 1 { 1.0 } else { 3.0 };
    Duration::from_secs_f64(seconds * (0.75 + fastrand::f64() / 2.0))
}
