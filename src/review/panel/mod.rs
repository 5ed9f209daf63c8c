//! Has the specialists read the change and the coordinator judge what they propose.

mod batch;
mod coordinator;
mod coordinator_tools;
mod layout;
mod proposals;
mod rulings;
mod specialists;
mod submission;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

pub use layout::{Layout, Session};
pub use proposals::Examiner;

use crate::agent::runner::Runner;
use crate::agent::tools::Reader;
use crate::config::Limits;
use crate::decide::reconcile::{Facts, Matter, docket};
use crate::decide::triage::{Assignment, Reading};
use crate::domain::{
    AgentOutcome, Brief, COORDINATOR, Candidate, Class, Confirmed, Fate, Finding, Judgement, Lead,
    MemoryEntry, Reviewer, digest,
};

/// The agents' surroundings for one run.
pub struct Panel {
    pub runner: Runner,
    pub reader: Reader,
    pub examiner: Examiner,
    pub layout: Layout,
    pub assignments: Vec<Assignment>,
    pub reviewers: Vec<Reviewer>,
    pub memory: Vec<MemoryEntry>,
    pub previous_summary: String,
    /// Every earlier finding.
    pub earlier: Vec<Matter>,
    pub coordinator: Coordination,
    pub limits: Limits,
    pub deadline: Instant,
    pub record: Mutex<Hearing>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Coordination {
    AsNeeded(Class),
    Always(Class),
    /// Every candidate stands, as in the naive design that evaluations compare with.
    Never,
}

impl Coordination {
    pub fn class(self) -> Class {
        match self {
            Self::AsNeeded(class) | Self::Always(class) => class,
            Self::Never => Class::Standard,
        }
    }
}

/// What came of a panel's work.
#[derive(Debug, Default)]
pub struct Hearing {
    pub judgement: Judgement,
    pub candidates: Vec<Candidate>,
    pub agents: Vec<AgentOutcome>,
    /// By the agent's label.
    pub briefs: BTreeMap<String, Brief>,
    pub readings: BTreeMap<String, Reading>,
    /// By path, the reviewers for whose lack the file must be named as not reviewed.
    pub unread: BTreeMap<String, BTreeSet<String>>,
    pub missing: Vec<String>,
    /// The keys of the leads that got a ruling.
    pub judged_leads: BTreeSet<String>,
}

/// Tells a lead from one that was judged in an earlier run.
pub fn lead_key(finding: &Finding) -> String {
    digest([
        &finding.path,
        &finding.code.code,
        &finding.code.before,
        &finding.title,
    ])
}

impl Panel {
    fn record<T>(&self, write: impl FnOnce(&mut Hearing) -> T) -> T {
        write(&mut self.record.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn note_fate(&self, finding: &Finding, fate: Fate) {
        self.record(|hearing| hearing.candidates.push(Candidate::of(finding, fate)));
    }

    /// What the specialists must leave of the run's time for the coordinator.
    fn coordinator_time(&self) -> Duration {
        self.limits.agent_timeout.min(self.limits.total_timeout / 5)
    }

    pub async fn hear(
        self: &Arc<Self>,
        sessions: Vec<Session>,
        leads: Vec<Finding>,
        facts: &Facts<'_>,
    ) -> Hearing {
        let always = matches!(self.coordinator, Coordination::Always(_)) && !sessions.is_empty();
        if always || !leads.is_empty() || !docket(facts, false).is_empty() {
            self.runner.prepare_coordinator();
        }
        let mut candidates = self.run_specialists(sessions).await;
        // A stale candidate is not judged, but it is a sign that a dismissed finding may have worsened.
        let stale = self.record(|hearing| {
            hearing
                .candidates
                .iter()
                .any(|each| each.fate == Fate::Stale)
        });
        let dismissed = facts
            .conversation
            .state
            .findings
            .iter()
            .any(|each| !each.is_open());
        candidates.extend(leads);
        let matters = docket(facts, !candidates.is_empty() || (stale && dismissed));
        if self.coordinator == Coordination::Never {
            let confirmed = candidates.into_iter().map(|finding| Confirmed {
                finding,
                repeats: None,
            });
            self.record(|hearing| hearing.judgement.confirmed.extend(confirmed));
        } else if always || !candidates.is_empty() || !matters.is_empty() {
            self.run_coordinator(candidates, matters).await;
        }
        let mut hearing = self.record(std::mem::take);
        // Agents finish in any order, and a receipt should not.
        hearing.agents.sort_by(|a, b| {
            (a.name == COORDINATOR, &a.name).cmp(&(b.name == COORDINATOR, &b.name))
        });
        hearing
    }
}

/// The leads that touch changed lines and have not been judged before, as findings.
pub async fn new_leads(
    examiner: &Examiner,
    leads: &[Lead],
    judged: &BTreeSet<String>,
) -> Vec<Finding> {
    let mut seen = judged.clone();
    let mut findings = Vec::new();
    for lead in leads {
        findings.extend(
            examiner
                .adopt(lead)
                .await
                .filter(|finding| seen.insert(lead_key(finding))),
        );
    }
    findings
}
