//! Where each earlier finding stands before any model is asked, and which of them need a ruling.

use super::{Facts, Place};
use crate::domain::{Citation, Note, Status, Thread, Tracked, User};
use crate::sanitize::{Redactor, clip};

const REASON_CHARS: usize = 600;

/// An earlier finding as it stands now.
#[derive(Debug, Clone)]
pub struct Matter {
    pub tracked: Tracked,
    pub code_changed: bool,
    pub code_gone: bool,
    /// The replies to it, ours too, oldest first. People's come with their part in the project.
    pub replies: Vec<(Note, &'static str)>,
    pub awaiting_answer: bool,
    /// Someone resolved its thread who may not dismiss it.
    pub(super) resolved_in_vain: bool,
}

impl Facts<'_> {
    /// A rule that was enforced, relaxed, narrowed or dropped since takes its findings with it.
    fn regrade(&self, tracked: &mut Tracked, place: Option<&Place>) {
        let (Some(rules), Some(cited)) = (self.rules, &tracked.finding.rule) else {
            return;
        };
        let path = place.map_or(&tracked.finding.path, |place| &place.path);
        let citation = match rules
            .iter()
            .find(|rule| rule.id == cited.id && rule.covers(path))
        {
            Some(rule) => rule.citation(),
            None => Citation {
                blocks: false,
                ..cited.clone()
            },
        };
        let dismissed = matches!(tracked.status, Status::Dismissed { .. });
        if citation.blocks && dismissed && !tracked.status.code_was_gone() {
            tracked.status = Status::Open;
        }
        tracked.finding.severity = citation.severity();
        tracked.finding.rule = Some(citation);
    }

    /// A person has reopened the thread of a dismissed finding, even if someone else has resolved it again since.
    fn dismissal_undone(&self, tracked: &Tracked, thread: &Thread) -> bool {
        let Status::Dismissed { by: dismisser, .. } = &tracked.status else {
            return false;
        };
        let Some(resolution) = &thread.resolved else {
            return thread.resolvable;
        };
        let ours = thread
            .notes
            .iter()
            .rfind(|note| self.conversation.is_ours(note));
        let another = |by: &User| by.username != *dismisser && !self.is_us(by, thread);
        resolution.at > ours.map(|note| note.created_at)
            && resolution.by.as_ref().is_some_and(another)
    }

    pub(super) fn matter(&self, earlier: &Tracked) -> Matter {
        let conversation = self.conversation;
        let place = self.places.get(&earlier.finding.id);
        let thread = conversation.thread_of(earlier);
        let code_gone = place.is_none();

        let mut tracked = earlier.clone();
        // When a salvaged finding was last judged is unknown: only a change to its own line is sure to be one.
        let salvaged_in_place = tracked.judged.is_empty() && !code_gone;
        // A filtered file counts as a change: a fix can be in a lock file.
        let unchanged = (self.since.get(&tracked.judged)).is_some_and(|(all, _)| all.is_empty());
        if salvaged_in_place || unchanged {
            tracked.judged.clone_from(&self.revision.patch);
        }
        if thread.is_some_and(|thread| self.dismissal_undone(earlier, thread)) {
            tracked.status = Status::Open;
        }
        // The resolution of a thread that was closed says nothing about a fault that counts again.
        let resolver = thread
            .filter(|_| tracked.is_open())
            .and_then(|thread| self.resolver(thread));
        self.regrade(&mut tracked, place);
        if tracked.status.code_was_gone()
            && place.is_some_and(|place| place.sighting.familiar_sides == 2)
        {
            tracked.status = Status::Open;
        }
        self.follow_code(&mut tracked, place, thread);

        let said = conversation.venue_of(earlier).into_iter();
        let replies: Vec<&Note> = said
            .flat_map(|venue| &venue.notes)
            .filter(|note| conversation.is_public_comment(note) || conversation.is_our_reply(note))
            .collect();
        let people = || {
            let by_a_person = |note: &&Note| conversation.is_public_comment(note);
            replies.iter().copied().filter(by_a_person)
        };
        if let Some(by) = resolver.filter(|by| self.may_dismiss(by, &tracked.finding)) {
            // `judged` stays behind: a push since then may have made it worse than what they saw.
            let theirs = people().rfind(|note| note.author.id == by.id);
            tracked.status = dismissal(by, theirs.or(people().next_back()), code_gone);
            tracked.heard = tracked.heard.max(theirs.map_or(0, |note| note.id));
        }
        let unheard = people().any(|note| note.id > tracked.heard);
        Matter {
            awaiting_answer: unheard && (tracked.is_open() || thread.is_some()),
            replies: replies
                .iter()
                .map(|note| ((*note).clone(), self.part_of(note)))
                .collect(),
            code_changed: tracked.judged != self.revision.patch,
            code_gone,
            resolved_in_vain: resolver.is_some() && tracked.is_open(),
            tracked,
        }
    }

    fn follow_code(&self, tracked: &mut Tracked, place: Option<&Place>, thread: Option<&Thread>) {
        let finding = &mut tracked.finding;
        match place {
            // A mended finding keeps the surroundings in which its code was at fault.
            Some(_) if tracked.status.is_mended() => {}
            Some(place) => {
                finding.path.clone_from(&place.path);
                (finding.line, finding.code) = (place.sighting.line, place.sighting.code.clone());
            }
            None => {
                let traced = thread.and_then(|thread| thread.position.as_ref());
                let traced = traced.and_then(|position| self.change.file(&position.new_path));
                if let Some(file) = self.change.file(&finding.path).or(traced) {
                    finding.path.clone_from(&file.path);
                }
            }
        }
    }
}

pub(super) fn dismissal(by: &User, reply: Option<&Note>, code_gone: bool) -> Status {
    Status::Dismissed {
        by: by.username.clone(),
        reason: reply.map_or(String::new(), |note| {
            clip(&Redactor::default().redact(&note.body), REASON_CHARS).into_owned()
        }),
        code_gone,
    }
}

/// The earlier findings to put to the coordinator. Empty when nothing has happened that bears on one.
///
/// With `new_candidates`, all are shown, since any of them may be what a candidate repeats.
pub fn docket(facts: &Facts, new_candidates: bool) -> Vec<Matter> {
    let findings = facts.conversation.state.findings.iter();
    findings
        .map(|tracked| facts.matter(tracked))
        .filter(|matter| {
            new_candidates
                || matter.awaiting_answer
                || (matter.tracked.is_open() && matter.code_changed)
        })
        .collect()
}
