//! The coordinator proposes what becomes of a thread; the code and the people involved decide whether that stands.

use super::earlier::dismissal;
use super::{EarlierFinding, ReconcileInput, ReplyMessage};
use crate::domain::{FindingStatus, Note, Severity, ThreadRuling, ThreadVerdict};

/// Returns what there is to say in the thread.
pub fn apply_ruling(
    input: &ReconcileInput,
    previous: &mut EarlierFinding,
    ruling: &ThreadRuling,
) -> Option<ReplyMessage> {
    let published = &previous.published;
    let shown = previous.replies.iter().map(|(note, _)| note);
    let (old_replies, new_replies): (Vec<&Note>, Vec<&Note>) = shown
        .filter(|note| note.id <= ruling.last_read_note && input.history.is_public_comment(note))
        .partition(|note| note.id <= published.last_read_note);
    let asked = !new_replies.is_empty();
    let words = ruling
        .reply
        .clone()
        .filter(|reply| !reply.trim().is_empty());
    // What we closed ourselves, a reply can show to be wrong; what a person dismissed takes new code.
    let may_reopen = previous.code_changed
        || (asked && !matches!(published.status, FindingStatus::Dismissed { .. }));

    let (status, message) = match (ruling.verdict, published.is_open()) {
        // When the quoted code is gone, a reply may point out a fix that an earlier run missed.
        (ThreadVerdict::Fixed, true) if previous.code_changed || (asked && previous.code_gone) => {
            let fixed = FindingStatus::Fixed {
                commit: input.revision.head.clone(),
                code_gone: previous.code_gone,
            };
            (Some(fixed), Some(ReplyMessage::Settled(None)))
        }
        (ThreadVerdict::Fixed, true) => (None, asked.then_some(ReplyMessage::CodeUnchanged)),
        (ThreadVerdict::Withdrawn, true) => {
            let reason = words.clone().unwrap_or_default();
            let withdrawn = FindingStatus::Withdrawn { reason };
            (Some(withdrawn), Some(ReplyMessage::Settled(words)))
        }
        (ThreadVerdict::Dismissed, true) => {
            match declining_reply(input, previous, &old_replies, &new_replies, ruling) {
                Some(reply) => {
                    let dismissed = dismissal(&reply.author, Some(reply), previous.code_gone);
                    (Some(dismissed), Some(ReplyMessage::Settled(None)))
                }
                None => {
                    let rule = input.dismissal_rule(&published.finding);
                    (None, asked.then_some(ReplyMessage::NotDismissed(rule)))
                }
            }
        }
        (ThreadVerdict::Worsened, false) if may_reopen => (
            Some(FindingStatus::Open),
            Some(ReplyMessage::Settled(words)),
        ),
        _ => (None, words.filter(|_| asked).map(ReplyMessage::Answer)),
    };
    let published = &mut previous.published;
    published.last_read_note = published.last_read_note.max(ruling.last_read_note);
    // A closed finding keeps the patch at which it was closed: that is what "worsened" is measured from.
    if status.is_some() || published.is_open() {
        published.checked_patch.clone_from(&input.revision.patch);
    }
    if let Some(status) = status {
        published.status = status;
    }
    message
}

/// A member's remark in the same thread must not lend its weight to the author's refusal of a critical finding.
fn declining_reply<'n>(
    input: &ReconcileInput,
    previous: &EarlierFinding,
    old_replies: &[&Note],
    new_replies: &[&'n Note],
    ruling: &ThreadRuling,
) -> Option<&'n Note> {
    let finding = &previous.published.finding;
    let allowed = |note: &&Note| input.may_dismiss(&note.author, finding);
    let name = ruling.by.as_deref().unwrap_or("").trim_start_matches('@');
    let named = |note: &&Note| note.author.username.eq_ignore_ascii_case(name);
    let mut newest_first = new_replies.iter().copied().rev();
    if old_replies.iter().chain(new_replies).any(named) {
        newest_first.find(named).filter(allowed)
    } else if finding.severity == Severity::Critical {
        newest_first.next().filter(allowed)
    } else {
        newest_first.find(allowed)
    }
}
