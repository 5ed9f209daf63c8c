//! The coordinator proposes what becomes of a thread; the code and the people involved decide whether that stands.

use super::standing::dismissal;
use super::{Facts, Matter, Message};
use crate::domain::{Note, Severity, Status, ThreadRuling, ThreadVerdict};

/// Returns what there is to say in the thread.
pub fn apply_ruling(facts: &Facts, matter: &mut Matter, ruling: &ThreadRuling) -> Option<Message> {
    let tracked = &matter.tracked;
    let shown = matter.replies.iter().map(|(note, _)| note);
    let (heard, unheard): (Vec<&Note>, Vec<&Note>) = shown
        .filter(|note| note.id <= ruling.heard && facts.conversation.is_public_comment(note))
        .partition(|note| note.id <= tracked.heard);
    let asked = !unheard.is_empty();
    let words = ruling
        .reply
        .clone()
        .filter(|reply| !reply.trim().is_empty());
    // What we closed ourselves, a reply can show to be wrong; what a person dismissed takes new code.
    let may_reopen =
        matter.code_changed || (asked && !matches!(tracked.status, Status::Dismissed { .. }));

    let (status, message) = match (ruling.verdict, tracked.is_open()) {
        // When the quoted code is gone, a reply may point out a fix that an earlier run missed.
        (ThreadVerdict::Fixed, true) if matter.code_changed || (asked && matter.code_gone) => {
            let fixed = Status::Fixed {
                commit: facts.revision.head.clone(),
                code_gone: matter.code_gone,
            };
            (Some(fixed), Some(Message::Settled(None)))
        }
        (ThreadVerdict::Fixed, true) => (None, asked.then_some(Message::CodeUnchanged)),
        (ThreadVerdict::Withdrawn, true) => {
            let reason = words.clone().unwrap_or_default();
            let withdrawn = Status::Withdrawn { reason };
            (Some(withdrawn), Some(Message::Settled(words)))
        }
        (ThreadVerdict::Dismissed, true) => {
            match declining_reply(facts, matter, &heard, &unheard, ruling) {
                Some(reply) => {
                    let dismissed = dismissal(&reply.author, Some(reply), matter.code_gone);
                    (Some(dismissed), Some(Message::Settled(None)))
                }
                None => {
                    let rule = facts.dismissal_rule(&tracked.finding);
                    (None, asked.then_some(Message::NotDismissed(rule)))
                }
            }
        }
        (ThreadVerdict::Worsened, false) if may_reopen => {
            (Some(Status::Open), Some(Message::Settled(words)))
        }
        _ => (None, words.filter(|_| asked).map(Message::Answer)),
    };
    let tracked = &mut matter.tracked;
    tracked.heard = tracked.heard.max(ruling.heard);
    // A closed finding keeps the patch at which it was closed: that is what "worsened" is measured from.
    if status.is_some() || tracked.is_open() {
        tracked.judged.clone_from(&facts.revision.patch);
    }
    if let Some(status) = status {
        tracked.status = status;
    }
    message
}

/// A member's remark in the same thread must not lend its weight to the author's refusal of a critical finding.
fn declining_reply<'n>(
    facts: &Facts,
    matter: &Matter,
    heard: &[&Note],
    unheard: &[&'n Note],
    ruling: &ThreadRuling,
) -> Option<&'n Note> {
    let finding = &matter.tracked.finding;
    let allowed = |note: &&Note| facts.may_dismiss(&note.author, finding);
    let name = ruling.by.as_deref().unwrap_or("").trim_start_matches('@');
    let named = |note: &&Note| note.author.username.eq_ignore_ascii_case(name);
    let mut newest_first = unheard.iter().copied().rev();
    if heard.iter().chain(unheard).any(named) {
        newest_first.find(named).filter(allowed)
    } else if finding.severity == Severity::Critical {
        newest_first.next().filter(allowed)
    } else {
        newest_first.find(allowed)
    }
}
