//! Which findings of a merged merge request are worth remembering. Pure.

use std::collections::BTreeMap;

use crate::config::DismissCritical;
use crate::decide::reconcile::Conversation;
use crate::domain::{
    Finding, MemoryOutcome, MergeRequest, Note, NoteKind, Role, Status, Thread, Tracked, User,
    digest,
};
use crate::forge::gitlab::note_url;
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

enum Ending {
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
pub struct Closed {
    finding: Finding,
    merge_request: u64,
    link: String,
    ending: Ending,
}

pub fn closed_in(merge_request: &MergeRequest, conversation: &Conversation) -> Vec<Closed> {
    let closed = |tracked: &Tracked| {
        let venue = conversation.venue_of(tracked)?;
        Some(Closed {
            ending: ending(merge_request, conversation, tracked, venue)?,
            finding: tracked.finding.clone(),
            merge_request: merge_request.iid,
            link: note_url(&merge_request.web_url, venue.notes.first()?.id),
        })
    };
    let findings = conversation.state.findings.iter();
    findings
        .filter(|tracked| !tracked.finding.is_enforced())
        .filter_map(closed)
        .collect()
}

fn ending(
    merge_request: &MergeRequest,
    conversation: &Conversation,
    tracked: &Tracked,
    venue: &Thread,
) -> Option<Ending> {
    let resolver = venue
        .resolved
        .as_ref()
        .and_then(|resolution| resolution.by.as_ref());
    let has_thread = tracked.thread.is_some();
    match &tracked.status {
        Status::Fixed { .. }
        | Status::Dismissed {
            code_gone: true, ..
        } => None,
        Status::Withdrawn { reason } => Some(Ending::Withdrawn {
            reason: reason.clone(),
        }),
        // A person has reopened it.
        Status::Dismissed { .. } if has_thread && venue.resolvable && venue.resolved.is_none() => {
            None
        }
        Status::Dismissed { by, reason, .. } => {
            let mut present = venue.notes.iter().map(|note| &note.author).chain(resolver);
            let by = present.find(|user| user.username == *by)?.id;
            Some(Ending::Dismissed {
                by,
                reason: reason.clone(),
            })
        }
        Status::Open => resolved_late(
            merge_request,
            conversation,
            venue,
            resolver.filter(|_| has_thread)?,
        ),
    }
}

/// Only while the code is as the last run saw it: after a push, resolving a thread most likely closes a fix.
fn resolved_late(
    merge_request: &MergeRequest,
    conversation: &Conversation,
    thread: &Thread,
    by: &User,
) -> Option<Ending> {
    let (reviewed, merged) = (&conversation.state.head, &merge_request.tip);
    let pushed_since = reviewed.is_some() && merged.is_some() && reviewed != merged;
    let rules_it_out = |note: &Note| {
        note.kind == NoteKind::LineChanged
            || (note.author.id == by.id && conversation.is_ours(note))
    };
    let replies = thread
        .notes
        .iter()
        .filter(|note| conversation.is_public_comment(note));
    (!pushed_since && !thread.notes.iter().any(rules_it_out)).then(|| Ending::Resolved {
        by: by.id,
        is_author: by.id == merge_request.author.id,
        replies: replies
            .map(|note| (note.author.id, note.body.clone()))
            .collect(),
    })
}

impl Closed {
    /// The users whose roles `lesson` needs.
    pub fn people(&self) -> Vec<u64> {
        match &self.ending {
            Ending::Withdrawn { .. } => Vec::new(),
            Ending::Dismissed { by, .. } => vec![*by],
            Ending::Resolved { by, replies, .. } => replies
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
        let (outcome, reason) = match &self.ending {
            Ending::Withdrawn { reason } => (MemoryOutcome::Withdrawn, reason.as_str()),
            Ending::Dismissed { by, reason } if is_member(by) => {
                (MemoryOutcome::Dismissed, reason.as_str())
            }
            Ending::Resolved {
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
            Ending::Dismissed { .. } | Ending::Resolved { .. } => return None,
        };
        let clean = |text: &str| clip(&one_line(&redactor.redact(text)), REASON_CHARS).into_owned();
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
