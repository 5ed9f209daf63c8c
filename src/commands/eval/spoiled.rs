//! Tells a review that measures its configuration from one that circumstances spoiled.
//!
//! A spoiled one stays out of the journal, to be tried again. Other failures stand: trying until they pass would
//! flatter a model that often fails.

use std::sync::{Arc, Mutex};

use crate::domain::{FailureKind, ModelCall, Report, RunEvent};
use crate::io::lock;

pub enum SpoiledReview {
    /// What was left of the evaluation's budget was less than the review wanted.
    OverBudget,
    Setup(String),
    Outage(String),
    /// A fetch failed, or a process died.
    Accident,
}

/// Collects from a review's events what its report does not show.
#[derive(Clone, Default)]
pub struct CallObserver(Arc<Mutex<Seen>>);

#[derive(Clone, Default)]
struct Seen {
    pinched: bool,
    /// A failback after a refusal is the model's own doing.
    refused: Vec<(String, String)>,
    failback: Option<String>,
}

impl CallObserver {
    pub fn note(&self, event: &RunEvent) {
        let mut seen = lock(&self.0);
        match event {
            RunEvent::ModelCall(call) => {
                seen.pinched |= call.pinched;
                if call.error == Some(ModelCall::REFUSAL) {
                    seen.refused.push((call.agent.clone(), call.model.clone()));
                }
            }
            RunEvent::FailedBack {
                agent,
                from,
                to,
                reason,
            } if !seen.refused.contains(&(agent.clone(), from.clone())) => {
                seen.failback = Some(format!("{to} was used instead of {from}: {reason}"));
            }
            _ => {}
        }
    }

    /// `lowered` says that the review got less than its own limits allow.
    pub fn spoiled(&self, outcome: &Report, lowered: bool) -> Option<SpoiledReview> {
        let seen = lock(&self.0).clone();
        let failure = |kind| {
            let mut failures = outcome
                .agents
                .iter()
                .filter_map(|agent| agent.failure.as_ref());
            failures
                .find(|each| each.kind == kind)
                .map(|each| each.reason.clone())
        };
        if let Some(reason) = failure(FailureKind::Setup) {
            Some(SpoiledReview::Setup(reason))
        } else if lowered && (seen.pinched || failure(FailureKind::Budget).is_some()) {
            Some(SpoiledReview::OverBudget)
        } else if let Some(reason) = failure(FailureKind::Unavailable).or(seen.failback) {
            Some(SpoiledReview::Outage(reason))
        } else {
            let broke = outcome.error.is_some() || failure(FailureKind::Runtime).is_some();
            broke.then_some(SpoiledReview::Accident)
        }
    }
}
