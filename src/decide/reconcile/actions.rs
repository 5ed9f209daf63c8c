//! The writes that bring the threads in line with the findings.

use std::cmp::Reverse;

use super::Facts;
use super::plan::Entry;
use crate::config::DismissCritical;
use crate::domain::diff;
use crate::domain::{Finding, Position, Settled, Severity, Status, Tracked};

/// What we say about one finding in a reply.
#[derive(Debug, Clone, PartialEq)]
pub enum Message {
    /// Its status has changed, perhaps with the coordinator's words.
    Settled(Option<String>),
    Answer(String),
    /// It is said to be fixed, but nothing was pushed.
    CodeUnchanged,
    /// Someone tried to dismiss it who may not. `None` means an enforced rule.
    NotDismissed(Option<DismissCritical>),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    OpenThread {
        tracked: Box<Tracked>,
        position: Position,
    },
    /// Leaves the thread resolved or open. Under the summary, one reply may speak of several findings.
    Reply {
        thread: String,
        messages: Vec<(Tracked, Message)>,
        resolve: bool,
    },
    SetResolved {
        thread: String,
        resolved: bool,
    },
}

impl Action {
    pub fn settled(messages: &[(Tracked, Message)]) -> Vec<Settled> {
        let settled = |(tracked, _): &(Tracked, Message)| Settled {
            id: tracked.finding.id.clone(),
            status: tracked.status.clone(),
            severity: tracked.finding.severity,
            judged: tracked.judged.clone(),
            heard: tracked.heard,
        };
        messages.iter().map(settled).collect()
    }
}

fn position(facts: &Facts, finding: &Finding) -> Option<Position> {
    let file = facts.change.file(&finding.path)?;
    Some(Position {
        refs: facts.refs?.clone(),
        old_path: file.old_path.clone(),
        new_path: file.path.clone(),
        at: diff::address(file, finding.side, finding.line)?,
    })
}

/// A finding gets its thread when it is new, comes back or turns critical, and when its thread was deleted.
pub(super) fn thread_actions(facts: &Facts, entries: &mut [Entry]) -> Vec<Action> {
    let conversation = facts.conversation;
    // What an interrupted run opened counts against this one's allowance, so that both end as one run would.
    let interrupted = |earlier: &&Tracked| {
        let summarised = conversation.as_summarised(earlier);
        earlier.judged == facts.revision.patch
            && summarised.is_none_or(|summarised| summarised.thread != earlier.thread)
    };
    let opened = conversation.state.findings.iter().filter(interrupted);
    let allowance = facts.max_comments.saturating_sub(opened.count());

    let mut homeless: Vec<&mut Entry> = entries
        .iter_mut()
        .filter(|entry| conversation.thread_of(&entry.matter.tracked).is_none())
        .collect();
    homeless.sort_by_key(|entry| Reverse(entry.matter.tracked.finding.severity));
    let mut actions = Vec::new();
    for entry in homeless {
        let tracked = &mut entry.matter.tracked;
        let deleted = tracked.thread.take().is_some();
        let critical = tracked.finding.severity == Severity::Critical;
        let arrives = deleted || entry.earlier.is_none_or(|earlier| !earlier.is_open());
        if deleted || (arrives && tracked.is_open() && entry.message.is_none()) {
            tracked.heard = tracked.heard.max(conversation.last_under_summary());
        }
        let turned_critical = |earlier: &Tracked| earlier.finding.severity != Severity::Critical;
        let due = match critical {
            true => arrives || entry.earlier.is_some_and(turned_critical),
            false => arrives && actions.len() < allowance,
        };
        let position = position(facts, &tracked.finding)
            .filter(|_| due && tracked.is_open() && !entry.matter.code_gone);
        if position.is_some() || deleted {
            entry.earlier = None;
        }
        actions.extend(position.map(|position| Action::OpenThread {
            tracked: Box::new(tracked.clone()),
            position,
        }));
    }
    actions
}

pub(super) fn reply_actions(facts: &Facts, entries: &[Entry]) -> Vec<Action> {
    let mut actions = Vec::new();
    let mut under_summary = Vec::new();
    for entry in entries {
        let (tracked, Some(earlier)) = (&entry.matter.tracked, entry.earlier) else {
            continue;
        };
        let message = entry.message.clone();
        let Some(thread) = facts.conversation.thread_of(tracked) else {
            // The summary itself tells of a change, so only what a person asked gets a reply.
            let asked = entry.matter.awaiting_answer && tracked.heard > earlier.heard;
            under_summary.extend(
                message
                    .filter(|_| asked)
                    .map(|said| (tracked.clone(), said)),
            );
            continue;
        };
        let resolved = thread.resolved.is_some();
        let resolve = match &tracked.status {
            Status::Open => false,
            // A thread that a person reopened after we closed it is theirs.
            Status::Fixed { .. } | Status::Withdrawn { .. } if earlier.status == tracked.status => {
                resolved
            }
            _ => true,
        };
        let refusal = || Message::NotDismissed(facts.dismissal_rule(&tracked.finding));
        let in_vain = entry.matter.resolved_in_vain && tracked.is_open();
        // A person's own reopening of what was dismissed needs no echo.
        let reopened = matches!(earlier.status, Status::Dismissed { .. }) && !resolved;
        let counts_again = tracked.is_open() && !earlier.is_open() && !reopened;
        let message = message
            .or_else(|| in_vain.then(refusal))
            .or_else(|| counts_again.then_some(Message::Settled(None)));
        let thread = thread.id.clone();
        match message {
            Some(message) => actions.push(Action::Reply {
                thread,
                messages: vec![(tracked.clone(), message)],
                resolve,
            }),
            None if resolve != resolved => actions.push(Action::SetResolved {
                thread,
                resolved: resolve,
            }),
            None => {}
        }
    }
    let summary = facts.conversation.summary_thread();
    if let Some(summary) = summary.filter(|_| !under_summary.is_empty()) {
        actions.push(Action::Reply {
            thread: summary.id.clone(),
            messages: under_summary,
            resolve: summary.resolved.is_some(),
        });
    }
    actions
}
