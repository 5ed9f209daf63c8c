//! Where each earlier finding stands before any model is asked, and which of them need a ruling.

use super::{FindingLocation, ReconcileInput};
use crate::domain::{
    Citation, FindingStatus, Handling, Note, PublishedFinding, Severity, Thread, User,
};
use crate::sanitize::{Redactor, clip};

const REASON_CHARS: usize = 600;

/// An earlier finding as it stands now.
#[derive(Debug, Clone)]
pub struct EarlierFinding {
    pub published: PublishedFinding,
    pub code_changed: bool,
    pub code_gone: bool,
    /// The replies to it, ours too, oldest first. People's come with their part in the project.
    pub replies: Vec<(Note, &'static str)>,
    pub awaiting_answer: bool,
    /// Someone resolved its thread who may not dismiss it.
    pub(super) resolved_without_permission: bool,
}

impl ReconcileInput<'_> {
    /// A rule that was enforced, relaxed, narrowed or dropped since takes its findings with it.
    fn regrade(&self, published: &mut PublishedFinding, place: Option<&FindingLocation>) {
        let (Some(rules), Some(cited)) = (self.rules, &published.finding.rule) else {
            return;
        };
        let path = place.map_or(&published.finding.path, |place| &place.path);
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
        let dismissed = matches!(published.status, FindingStatus::Dismissed { .. });
        if citation.blocks && dismissed && !published.status.code_was_gone() {
            published.status = FindingStatus::Open;
        }
        published.finding.severity = citation.severity();
        published.finding.rule = Some(citation);
    }

    /// A person has reopened the thread of a dismissed finding, even if someone else has resolved it again since.
    fn dismissal_undone(&self, published: &PublishedFinding, thread: &Thread) -> bool {
        let FindingStatus::Dismissed { by: dismisser, .. } = &published.status else {
            return false;
        };
        let Some(resolution) = &thread.resolved else {
            return thread.resolvable;
        };
        let ours = thread.notes.iter().rfind(|note| self.history.is_ours(note));
        let another = |by: &User| by.username != *dismisser && !self.is_us(by, thread);
        resolution.at > ours.map(|note| note.created_at)
            && resolution.by.as_ref().is_some_and(another)
    }

    pub(super) fn previous(&self, earlier: &PublishedFinding) -> EarlierFinding {
        let history = self.history;
        let place = self.places.get(&earlier.finding.id);
        let thread = history.thread_of(earlier);
        // An unusable finding never had a place, so nothing shows that its code has gone.
        let code_gone = place.is_none() && !earlier.finding.is_unusable();

        let mut published = earlier.clone();
        // When a recovered finding was last judged is unknown: only a change to its own line is sure to be one.
        let recovered_in_place = published.checked_patch.is_empty() && !code_gone;
        // A filtered file counts as a change: a fix can be in a lock file.
        let unchanged =
            (self.since.get(&published.checked_patch)).is_some_and(|(all, _)| all.is_empty());
        if recovered_in_place || unchanged {
            published.checked_patch.clone_from(&self.revision.patch);
        }
        if thread.is_some_and(|thread| self.dismissal_undone(earlier, thread)) {
            published.status = FindingStatus::Open;
        }
        // The resolution of a thread that was closed says nothing about a fault that counts again.
        let resolver = thread
            .filter(|_| published.is_open())
            .and_then(|thread| self.resolver(thread));
        self.regrade(&mut published, place);
        let finding = &mut published.finding;
        // A stricter rule, or the reply of an interrupted run, can have raised its grade since it was set aside.
        if finding.is_enforced()
            || (finding.handling == Handling::Small && finding.severity == Severity::Critical)
        {
            finding.handling = Handling::Ordinary;
        }
        if published.status.code_was_gone()
            && place.is_some_and(|place| place.code_match.familiar_sides == 2)
        {
            published.status = FindingStatus::Open;
        }
        self.follow_code(&mut published, place, thread);

        let said = history.reply_thread_of(earlier).into_iter();
        let replies: Vec<&Note> = said
            .flat_map(|thread| &thread.notes)
            .filter(|note| history.is_public_comment(note) || history.is_our_reply(note))
            .collect();
        let people = || {
            let by_a_person = |note: &&Note| history.is_public_comment(note);
            replies.iter().copied().filter(by_a_person)
        };
        if let Some(by) = resolver.filter(|by| self.may_dismiss(by, &published.finding)) {
            // `checked_patch` stays behind: a push since then may have made it worse than what they saw.
            let theirs = people().rfind(|note| note.author.id == by.id);
            published.status = dismissal(by, theirs.or(people().next_back()), code_gone);
            published.last_read_note = published
                .last_read_note
                .max(theirs.map_or(0, |note| note.id));
        }
        let unanswered = people().any(|note| note.id > published.last_read_note);
        EarlierFinding {
            awaiting_answer: unanswered && (published.is_open() || thread.is_some()),
            replies: replies
                .iter()
                .map(|note| ((*note).clone(), self.part_of(note)))
                .collect(),
            code_changed: published.checked_patch != self.revision.patch,
            code_gone,
            resolved_without_permission: resolver.is_some() && published.is_open(),
            published,
        }
    }

    fn follow_code(
        &self,
        published: &mut PublishedFinding,
        place: Option<&FindingLocation>,
        thread: Option<&Thread>,
    ) {
        let finding = &mut published.finding;
        match place {
            // A mended finding keeps the surroundings in which its code was at fault.
            Some(_) if published.status.is_mended() => {}
            Some(place) => {
                finding.path.clone_from(&place.path);
                (finding.line, finding.code) =
                    (place.code_match.line, place.code_match.code.clone());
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

pub(super) fn dismissal(by: &User, reply: Option<&Note>, code_gone: bool) -> FindingStatus {
    FindingStatus::Dismissed {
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
pub fn findings_to_recheck(input: &ReconcileInput, new_candidates: bool) -> Vec<EarlierFinding> {
    let findings = input.history.state.findings.iter();
    findings
        .map(|published| input.previous(published))
        .filter(|previous| {
            // What does not move the verdict is worth a model's time only once its own lines have changed.
            let matters = previous.code_gone || !previous.published.finding.handling.only_informs();
            new_candidates
                || previous.awaiting_answer
                || (previous.published.is_open() && previous.code_changed && matters)
        })
        .collect()
}
