//! Has the specialists read the change and the coordinator judge what they propose.

mod batch;
mod callers;
mod coordinator;
mod coordinator_tools;
mod estimate;
mod evidence;
mod sharding;
mod specialist_tools;
mod specialists;
#[cfg(test)]
mod tests;
mod validator;
mod walkthrough;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

pub use sharding::{ShardPlanner, SpecialistTask};
pub use validator::{FindingValidator, scanner_intake};

use crate::agent::runner::Runner;
use crate::agent::tools::RepositoryTools;
use crate::config::Limits;
use crate::decide::reconcile::{EarlierFinding, ReconcileInput, findings_to_recheck};
use crate::decide::triage::{Assignment, FilesRead};
use crate::domain::{
    AgentOutcome, AssignedFiles, COORDINATOR, Candidate, CandidateOutcome, ConfirmedFinding,
    Finding, MemoryEntry, ModelClass, ReviewRulings, Reviewer, SCANNER_PREFIX,
};
use crate::io::lock;

/// The agents' surroundings for one run.
pub struct Panel {
    pub runner: Runner,
    pub reader: RepositoryTools,
    pub validator: FindingValidator,
    pub planner: ShardPlanner,
    pub assignments: Vec<Assignment>,
    pub reviewers: Vec<Reviewer>,
    pub memory: Vec<MemoryEntry>,
    pub previous_summary: String,
    /// Every earlier finding.
    pub earlier: Vec<EarlierFinding>,
    pub coordinator: Coordination,
    pub coordinator_class: ModelClass,
    /// The summary is to have a walkthrough.
    pub walkthrough: bool,
    pub limits: Limits,
    pub deadline: Instant,
    pub record: Mutex<PanelResult>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Coordination {
    AsNeeded,
    Always,
    /// Every candidate stands, as in the naive design that evaluations compare with.
    Never,
}

/// What came of a panel's work.
#[derive(Debug, Default)]
pub struct PanelResult {
    pub rulings: ReviewRulings,
    pub candidates: Vec<Candidate>,
    pub agents: Vec<AgentOutcome>,
    /// By the agent's label.
    pub assigned_files: BTreeMap<String, AssignedFiles>,
    pub readings: BTreeMap<String, FilesRead>,
    /// By path, the reviewers for whose lack the file must be named as not reviewed.
    pub unread: BTreeMap<String, BTreeSet<String>>,
    pub missing: Vec<String>,
    /// The keys of the scanners' results that got a ruling.
    pub judged_scanner_results: BTreeSet<String>,
    /// By reviewer.
    lookups: BTreeMap<String, evidence::Lookups>,
    walkthrough: Option<String>,
}

impl PanelResult {
    /// Before any agent has run.
    pub fn with_fates(
        candidates: Vec<Candidate>,
        judged_scanner_results: BTreeSet<String>,
    ) -> Self {
        Self {
            candidates,
            judged_scanner_results,
            ..Self::default()
        }
    }
}

impl Panel {
    fn record<T>(&self, write: impl FnOnce(&mut PanelResult) -> T) -> T {
        write(&mut lock(&self.record))
    }

    fn note_fate(&self, finding: &Finding, fate: CandidateOutcome) {
        self.record(|result| result.candidates.push(Candidate::of(finding, fate)));
    }

    /// What the specialists must leave of the run's time for the coordinator.
    fn coordinator_time(&self) -> Duration {
        self.limits.agent_timeout.min(self.limits.total_timeout / 5)
    }

    pub async fn run(
        self: &Arc<Self>,
        sessions: Vec<SpecialistTask>,
        scanner_findings: Vec<Finding>,
        input: &ReconcileInput<'_>,
    ) -> PanelResult {
        let always = self.coordinator == Coordination::Always && !sessions.is_empty();
        if always || !scanner_findings.is_empty() || !findings_to_recheck(input, false).is_empty() {
            self.runner.prepare_coordinator();
        }
        let mut candidates = self.run_specialists(sessions).await;
        // A stale candidate is not judged, but it is a sign that a dismissed finding may have worsened.
        let stale = self.record(|result| {
            let mut stale = result
                .candidates
                .iter()
                .filter(|each| each.fate == CandidateOutcome::Stale);
            stale.any(|each| !each.reviewer.starts_with(SCANNER_PREFIX))
        });
        let dismissed = input
            .history
            .state
            .findings
            .iter()
            .any(|each| !each.is_open());
        candidates.extend(scanner_findings);
        let previous_findings =
            findings_to_recheck(input, !candidates.is_empty() || (stale && dismissed));
        if self.coordinator == Coordination::Never {
            self.record(|result| {
                result
                    .candidates
                    .extend(candidates.iter().map(Candidate::standing));
                result
                    .rulings
                    .confirmed
                    .extend(candidates.into_iter().map(ConfirmedFinding::from));
            });
        } else if always || !candidates.is_empty() || !previous_findings.is_empty() {
            self.run_coordinator(candidates, previous_findings).await;
        }
        let mut result = self.record(std::mem::take);
        result.rulings.overview = self.overview(result.rulings.overview, result.walkthrough.take());
        // Agents finish in any order, and a receipt should not.
        result.agents.sort_by(|a, b| {
            (a.name == COORDINATOR, &a.name).cmp(&(b.name == COORDINATOR, &b.name))
        });
        result
    }
}
