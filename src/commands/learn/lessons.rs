//! Which findings of a merged merge request are worth remembering. Pure.

use std::collections::BTreeMap;

use crate::config::DismissCritical;
use crate::decide::reconcile::ReviewHistory;
use crate::domain::{
    Finding, FindingStatus, MemoryOutcome, MergeRequest, Note, NoteKind, PublishedFinding, Role,
    Severity, Thread, User, digest,
};
use crate::sanitize::{Redactor, clip, one_line};

const REASON_CHARS: usize = 600;
const KEY_DIGITS: usize = 10;

/// A finding that did not stand.
#[derive(Debug, Clone, PartialEq)]
pub struct Lesson {
    /// The same for the same finding on the same code, in any merge request.
    pub id: String,
    /// Names this one occurrence.
    pub key: String,
    pub title: String,
    pub category: String,
    pub path: String,
    pub rule: Option<String>,
    pub outcome: MemoryOutcome,
    /// Empty when nobody gave one.
    pub reason: String,
    pub link: String,
}

enum CloseReason {
    Withdrawn {
        reason: String,
    },
    /// A run recorded it, and so checked that this user might.
    Dismissed {
        by: u64,
        reason: String,
    },
    /// After the last run.
    Resolved {
        by: u64,
        is_author: bool,
        replies: Vec<(u64, String)>,
    },
}

/// A lesson, if the person who closed it turns out to be a member.
pub struct ClosedFinding {
    finding: Finding,
    merge_request: u64,
    link: String,
    close_reason: CloseReason,
}

pub fn closed_in(
    merge_request: &MergeRequest,
    history: &ReviewHistory,
    note_url: impl Fn(u64) -> String,
) -> Vec<ClosedFinding> {
    let closed = |published: &PublishedFinding| {
        let thread = history.reply_thread_of(published)?;
        Some(ClosedFinding {
            close_reason: close_reason(merge_request, history, published, thread)?,
            finding: published.finding.clone(),
            merge_request: merge_request.iid,
            link: note_url(thread.notes.first()?.id),
        })
    };
    let findings = history.state.findings.iter();
    findings
        .filter(|published| !published.finding.is_enforced() && !published.finding.is_unusable())
        .filter_map(closed)
        .collect()
}

fn close_reason(
    merge_request: &MergeRequest,
    history: &ReviewHistory,
    published: &PublishedFinding,
    thread: &Thread,
) -> Option<CloseReason> {
    let resolver = thread
        .resolved
        .as_ref()
        .and_then(|resolution| resolution.by.as_ref());
    let has_thread = published.thread.is_some();
    match &published.status {
        FindingStatus::Fixed { .. }
        | FindingStatus::Dismissed {
            code_gone: true, ..
        } => None,
        FindingStatus::Withdrawn { reason } => Some(CloseReason::Withdrawn {
            reason: reason.clone(),
        }),
        // A person has reopened it.
        FindingStatus::Dismissed { .. }
            if has_thread && thread.resolvable && thread.resolved.is_none() =>
        {
            None
        }
        FindingStatus::Dismissed { by, reason, .. } => {
            let mut present = thread.notes.iter().map(|note| &note.author).chain(resolver);
            let by = present.find(|user| user.username == *by)?.id;
            Some(CloseReason::Dismissed {
                by,
                reason: reason.clone(),
            })
        }
        FindingStatus::Open => resolved_after_last_run(
            merge_request,
            history,
            thread,
            resolver.filter(|_| has_thread)?,
        ),
    }
}

/// Only while the code is as the last run saw it: after a push, resolving a thread most likely closes a fix.
fn resolved_after_last_run(
    merge_request: &MergeRequest,
    history: &ReviewHistory,
    thread: &Thread,
    by: &User,
) -> Option<CloseReason> {
    let (reviewed, merged) = (&history.state.head, &merge_request.tip);
    let pushed_since = reviewed.is_some() && merged.is_some() && reviewed != merged;
    let rules_it_out = |note: &Note| {
        note.kind == NoteKind::LineChanged || (note.author.id == by.id && history.is_ours(note))
    };
    let replies = thread
        .notes
        .iter()
        .filter(|note| history.is_public_comment(note));
    (!pushed_since && !thread.notes.iter().any(rules_it_out)).then(|| CloseReason::Resolved {
        by: by.id,
        is_author: by.id == merge_request.author.id,
        replies: replies
            .map(|note| (note.author.id, note.body.clone()))
            .collect(),
    })
}

impl ClosedFinding {
    /// The users whose roles `lesson` needs.
    pub fn people(&self) -> Vec<u64> {
        match &self.close_reason {
            CloseReason::Withdrawn { .. } => Vec::new(),
            CloseReason::Dismissed { by, .. } => vec![*by],
            CloseReason::Resolved { by, replies, .. } => replies
                .iter()
                .map(|(author, _)| *author)
                .chain([*by])
                .collect(),
        }
    }

    /// An outsider may close a thread on their own merge request, but does not speak for the team.
    pub fn lesson(
        self,
        roles: &BTreeMap<u64, Role>,
        who_may: DismissCritical,
        redactor: &Redactor,
    ) -> Option<Lesson> {
        let role = |user: &u64| roles.get(user).copied().unwrap_or(Role::Outsider);
        let is_member = |user: &u64| role(user) >= Role::Developer;
        let finding = &self.finding;
        let (outcome, reason) = match &self.close_reason {
            CloseReason::Withdrawn { reason } => (MemoryOutcome::Withdrawn, reason.as_str()),
            CloseReason::Dismissed { by, reason } if is_member(by) => {
                (MemoryOutcome::Dismissed, reason.as_str())
            }
            CloseReason::Resolved {
                by,
                is_author,
                replies,
            } if is_member(by) && who_may.allows(finding.severity, role(by), *is_author) => {
                let theirs = replies.iter().rfind(|(author, _)| author == by);
                let reply = theirs.or(replies.iter().rfind(|(author, _)| is_member(author)));
                (
                    MemoryOutcome::Dismissed,
                    reply.map_or("", |(_, words)| words),
                )
            }
            CloseReason::Dismissed { .. } | CloseReason::Resolved { .. } => return None,
        };
        let clean = |text: &str| clip(&one_line(&redactor.redact(text)), REASON_CHARS).into_owned();
        // Reviewers would be told to let a critical fault pass, on nobody's word.
        let is_unexplained = outcome == MemoryOutcome::Dismissed && clean(reason).trim().is_empty();
        if is_unexplained && finding.severity == Severity::Critical {
            return None;
        }
        Some(Lesson {
            id: digest([&finding.id, &finding.path]),
            key: digest([&finding.id, &self.merge_request.to_string()])[..KEY_DIGITS].to_owned(),
            title: Some(clean(&finding.title)).filter(|title| !title.is_empty())?,
            category: finding.category.clone(),
            path: finding.path.clone(),
            rule: finding.rule_id().map(str::to_owned),
            outcome,
            reason: clean(reason),
            link: self.link,
        })
    }
}
