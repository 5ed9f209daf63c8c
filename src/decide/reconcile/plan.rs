//! Applies a run's rulings and findings to the earlier findings, and lists the writes that follow.

use std::collections::{BTreeMap, BTreeSet};

use super::actions::{reply_actions, thread_actions};
use super::dedupe::join_or_add;
use super::rulings::apply_ruling;
use super::{EarlierFinding, ReconcileInput, ReplyMessage, ThreadAction};
use crate::domain::{
    Candidate, CandidateOutcome, ConfirmedFinding, PublishedFinding, ReviewRulings, RuledBy,
};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reconciliation {
    /// Every finding, as it will stand once the actions are done.
    pub findings: Vec<PublishedFinding>,
    pub actions: Vec<ThreadAction>,
    /// The ids of the findings that are new, or whose status differs from the last summary's.
    pub changed: BTreeSet<String>,
    /// By candidate id: the index of the finding that stands for it, and whether that finding was there already.
    destinations: BTreeMap<String, (usize, bool)>,
}

impl Reconciliation {
    /// Completes each candidate's fate with the finding that it became, or that it was merged into.
    pub fn complete_fates(&self, candidates: &mut [Candidate]) {
        for candidate in candidates {
            let Some(&(at, merged)) = self.destinations.get(&candidate.id) else {
                continue;
            };
            let finding = &self.findings[at].finding;
            candidate.finding = Some(finding.id.clone());
            if merged && !matches!(candidate.fate, CandidateOutcome::Duplicate(_)) {
                candidate.fate = CandidateOutcome::Duplicate(finding.title.clone());
                candidate.ruled_by = RuledBy::Tribunal;
            }
        }
    }
}

/// A finding on its way through this run.
pub(super) struct FindingUpdate<'a> {
    pub previous: EarlierFinding,
    /// As the merge request had it; `None` for a new one.
    pub earlier: Option<&'a PublishedFinding>,
    pub message: Option<ReplyMessage>,
    /// A specialist raised it in this run.
    pub raised: bool,
}

pub fn reconcile(input: &ReconcileInput, rulings: &ReviewRulings) -> Reconciliation {
    let ruled = |earlier| {
        let mut previous = input.previous(earlier);
        let ruling = rulings.threads.get(&earlier.finding.id);
        FindingUpdate {
            message: ruling.and_then(|ruling| apply_ruling(input, &mut previous, ruling)),
            previous,
            earlier: Some(earlier),
            raised: false,
        }
    };
    let history = input.history;
    let mut entries: Vec<FindingUpdate> = history.state.findings.iter().map(ruled).collect();
    let mut confirmed: Vec<&ConfirmedFinding> = rulings.confirmed.iter().collect();
    // New findings get their threads in this order.
    confirmed.sort_by_key(|each| each.finding.priority());
    let mut destinations = BTreeMap::new();
    for each in confirmed {
        let known = entries.len();
        let at = join_or_add(input, &mut entries, each);
        for id in &each.candidates {
            destinations.entry(id.clone()).or_insert((at, at < known));
        }
    }

    let mut actions = thread_actions(input, &mut entries);
    actions.extend(reply_actions(input, &entries));
    let findings: Vec<PublishedFinding> = entries
        .into_iter()
        .map(|entry| entry.previous.published)
        .collect();
    let differs = |now: &&PublishedFinding| {
        let then = history.as_summarised(now);
        then.is_none_or(|then| then.status != now.status)
    };
    let changed = findings.iter().filter(differs);
    Reconciliation {
        changed: changed.map(|each| each.finding.id.clone()).collect(),
        findings,
        actions,
        destinations,
    }
}
