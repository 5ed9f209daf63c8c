//! Applies a run's rulings and findings to the earlier findings, and lists the writes that follow.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::actions::{reply_actions, thread_actions};
use super::admission::admit;
use super::rulings::apply_ruling;
use super::{Action, Facts, Matter, Message};
use crate::domain::{Confirmed, Judgement, Tracked};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    /// Every finding, as it will stand once the actions are done.
    pub findings: Vec<Tracked>,
    pub actions: Vec<Action>,
    /// The ids of the findings that are new, or whose status differs from the last summary's.
    pub changed: BTreeSet<String>,
}

/// A finding on its way through this run.
pub(super) struct Entry<'a> {
    pub matter: Matter,
    /// As the merge request had it; `None` for a new one.
    pub earlier: Option<&'a Tracked>,
    pub message: Option<Message>,
    /// A specialist raised it in this run.
    pub raised: bool,
}

pub fn reconcile(facts: &Facts, judgement: &Judgement) -> Plan {
    let ruled = |earlier| {
        let mut matter = facts.matter(earlier);
        let ruling = judgement.threads.get(&earlier.finding.id);
        Entry {
            message: ruling.and_then(|ruling| apply_ruling(facts, &mut matter, ruling)),
            matter,
            earlier: Some(earlier),
            raised: false,
        }
    };
    let conversation = facts.conversation;
    let mut entries: Vec<Entry> = conversation.state.findings.iter().map(ruled).collect();
    let mut confirmed: Vec<&Confirmed> = judgement.confirmed.iter().collect();
    confirmed.sort_by_key(|each| Reverse(each.finding.severity));
    for each in confirmed {
        admit(facts, &mut entries, each);
    }

    let mut actions = thread_actions(facts, &mut entries);
    actions.extend(reply_actions(facts, &entries));
    let findings: Vec<Tracked> = entries
        .into_iter()
        .map(|entry| entry.matter.tracked)
        .collect();
    let differs = |now: &&Tracked| {
        let then = conversation.as_summarised(now);
        then.is_none_or(|then| then.status != now.status)
    };
    let changed = findings.iter().filter(differs);
    Plan {
        changed: changed.map(|each| each.finding.id.clone()).collect(),
        findings,
        actions,
    }
}
