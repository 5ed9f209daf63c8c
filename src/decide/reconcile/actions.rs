//! The writes that bring the threads in line with the findings.

use super::ReconcileInput;
use super::plan::FindingUpdate;
use crate::config::DismissCritical;
use crate::domain::diff;
use crate::domain::{Finding, FindingStatus, Position, PublishedFinding, ReplyRecord, Severity};

/// What we say about one finding in a reply.
#[derive(Debug, Clone, PartialEq)]
pub enum ReplyMessage {
    /// Its status has changed, perhaps with the coordinator's words.
    Settled(Option<String>),
    Answer(String),
    /// It is said to be fixed, but nothing was pushed.
    CodeUnchanged,
    /// Someone tried to dismiss it who may not. `None` means an enforced rule.
    NotDismissed(Option<DismissCritical>),
}

#[derive(Debug, Clone, PartialEq)]
pub enum ThreadAction {
    OpenThread {
        published: Box<PublishedFinding>,
        position: Position,
    },
    /// Leaves the thread resolved or open. Under the summary, one reply may speak of several findings.
    Reply {
        thread: String,
        messages: Vec<(PublishedFinding, ReplyMessage)>,
        resolve: bool,
    },
    SetResolved {
        thread: String,
        resolved: bool,
    },
}

impl ThreadAction {
    pub fn settled(messages: &[(PublishedFinding, ReplyMessage)]) -> Vec<ReplyRecord> {
        let settled = |(published, _): &(PublishedFinding, ReplyMessage)| ReplyRecord {
            id: published.finding.id.clone(),
            status: published.status.clone(),
            severity: published.finding.severity,
            checked_patch: published.checked_patch.clone(),
            last_read_note: published.last_read_note,
        };
        messages.iter().map(settled).collect()
    }
}

fn position(input: &ReconcileInput, finding: &Finding) -> Option<Position> {
    let file = input.change.file(&finding.path)?;
    Some(Position {
        refs: input.refs?.clone(),
        old_path: file.old_path.clone(),
        new_path: file.path.clone(),
        at: diff::address(file, finding.side, finding.line)?,
    })
}

/// A finding gets its thread when it is new, comes back, comes to deserve one or turns critical, and when its thread was deleted.
pub(super) fn thread_actions(
    input: &ReconcileInput,
    entries: &mut [FindingUpdate],
) -> Vec<ThreadAction> {
    let history = input.history;
    // What an interrupted run opened counts against this one's allowance, so that both end as one run would.
    let interrupted = |earlier: &&PublishedFinding| {
        let summarised = history.as_summarised(earlier);
        earlier.checked_patch == input.revision.patch
            && summarised.is_none_or(|summarised| summarised.thread != earlier.thread)
    };
    let opened = history.state.findings.iter().filter(interrupted);
    let allowance = input.max_comments.saturating_sub(opened.count());

    let mut without_thread: Vec<&mut FindingUpdate> = entries
        .iter_mut()
        .filter(|entry| history.thread_of(&entry.previous.published).is_none())
        .collect();
    without_thread.sort_by_key(|entry| entry.previous.published.finding.priority());
    let mut actions = Vec::new();
    for entry in without_thread {
        let published = &mut entry.previous.published;
        let deleted = published.thread.take().is_some();
        let critical = published.finding.severity == Severity::Critical;
        let arrives = deleted || entry.earlier.is_none_or(|earlier| !earlier.is_open());
        if deleted || (arrives && published.is_open() && entry.message.is_none()) {
            published.last_read_note = published.last_read_note.max(history.last_under_summary());
        }
        let earlier = entry.earlier.map(|earlier| &earlier.finding);
        let deserves_one = |finding: &Finding| {
            finding.handling.is_ordinary() && finding.severity >= input.min_severity
        };
        let due = match critical {
            _ if !deserves_one(&published.finding) => false,
            true => arrives || earlier.is_some_and(|earlier| !earlier.blocks()),
            false => (arrives || !earlier.is_some_and(deserves_one)) && actions.len() < allowance,
        };
        let position = position(input, &published.finding)
            .filter(|_| due && published.is_open() && !entry.previous.code_gone);
        if position.is_some() || deleted {
            entry.earlier = None;
        }
        actions.extend(position.map(|position| ThreadAction::OpenThread {
            published: Box::new(published.clone()),
            position,
        }));
    }
    actions
}

pub(super) fn reply_actions(
    input: &ReconcileInput,
    entries: &[FindingUpdate],
) -> Vec<ThreadAction> {
    let mut actions = Vec::new();
    let mut under_summary = Vec::new();
    for entry in entries {
        let (published, Some(earlier)) = (&entry.previous.published, entry.earlier) else {
            continue;
        };
        let message = entry.message.clone();
        let Some(thread) = input.history.thread_of(published) else {
            // The summary itself tells of a change, so only what a person asked gets a reply.
            let asked =
                entry.previous.awaiting_answer && published.last_read_note > earlier.last_read_note;
            under_summary.extend(
                message
                    .filter(|_| asked)
                    .map(|said| (published.clone(), said)),
            );
            continue;
        };
        let resolved = thread.resolved.is_some();
        let resolve = match &published.status {
            FindingStatus::Open => false,
            // A thread that a person reopened after we closed it is theirs.
            FindingStatus::Fixed { .. } | FindingStatus::Withdrawn { .. }
                if earlier.status == published.status =>
            {
                resolved
            }
            _ => true,
        };
        let refusal = || ReplyMessage::NotDismissed(input.dismissal_rule(&published.finding));
        let refused = entry.previous.resolved_without_permission && published.is_open();
        // A person's own reopening of what was dismissed needs no echo.
        let reopened = matches!(earlier.status, FindingStatus::Dismissed { .. }) && !resolved;
        let counts_again = published.is_open() && !earlier.is_open() && !reopened;
        let message = message
            .or_else(|| refused.then(refusal))
            .or_else(|| counts_again.then_some(ReplyMessage::Settled(None)));
        let thread = thread.id.clone();
        match message {
            Some(message) => actions.push(ThreadAction::Reply {
                thread,
                messages: vec![(published.clone(), message)],
                resolve,
            }),
            None if resolve != resolved => actions.push(ThreadAction::SetResolved {
                thread,
                resolved: resolve,
            }),
            None => {}
        }
    }
    actions.extend(close_repeated(input, entries));
    let summary = input.history.summary_thread();
    if let Some(summary) = summary.filter(|_| !under_summary.is_empty()) {
        actions.push(ThreadAction::Reply {
            thread: summary.id.clone(),
            messages: under_summary,
            resolve: summary.resolved.is_some(),
        });
    }
    actions
}

/// A second thread about a finding is resolved along with the first, or it would hold up the merge.
fn close_repeated(input: &ReconcileInput, entries: &[FindingUpdate]) -> Vec<ThreadAction> {
    let history = input.history;
    let is_closed = |id: &String| {
        entries
            .iter()
            .map(|entry| &entry.previous.published)
            .any(|each| each.finding.id == *id && !each.is_open())
    };
    let is_open = |id: &String| {
        history
            .threads
            .iter()
            .any(|thread| thread.id == *id && thread.resolved.is_none())
    };
    let repeated = history
        .repeated
        .iter()
        .filter(|(finding, thread)| is_closed(finding) && is_open(thread));
    repeated
        .map(|(_, thread)| ThreadAction::SetResolved {
            thread: thread.clone(),
            resolved: true,
        })
        .collect()
}
