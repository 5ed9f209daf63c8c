//! What earlier runs have left in a merge request, and the questions that later stages ask about it.

mod read;

use std::collections::{BTreeMap, BTreeSet};

use crate::decide::marker::{self, Marker};
use crate::domain::{
    AnswerRecord, MergeRequest, Note, NoteKind, PublishedFinding, ReplyRecord, Severity, Sha,
    SpendRecord, StoredState, Thread, Verdict,
};

/// The notes of a merge request, and what our markers among them say.
#[derive(Debug, Clone, Default)]
pub struct ReviewHistory {
    pub threads: Vec<Thread>,
    /// The state as the newest summary has it.
    pub stored: Option<StoredState>,
    /// That state, and whatever a run that ended early left only in its threads.
    pub state: StoredState,
    /// The newest summary's marker could not be read.
    pub damaged: bool,
    /// A marker is in this later version of the format.
    pub newer_format: Option<u32>,
    me: Option<u64>,
    trusted: BTreeSet<u64>,
    summary: Option<usize>,
    /// Threads that repeat another, with the id of their finding. Two jobs at once leave them.
    pub(super) repeated: Vec<(String, String)>,
    /// By finding id, our last reply about each finding that was lost with a summary.
    orphan_replies: BTreeMap<String, (u64, ReplyRecord)>,
}

impl ReviewHistory {
    /// For work on no forge, which has a state and no notes.
    pub fn of_state(state: StoredState) -> Self {
        Self {
            stored: Some(state.clone()),
            state,
            ..Self::default()
        }
    }

    fn marker<T: marker::Payload>(&self, note: &Note) -> Option<Marker<T>> {
        self.is_ours(note)
            .then(|| marker::read(&note.body))
            .flatten()
    }

    pub fn notes(&self) -> impl Iterator<Item = (&Thread, &Note)> {
        self.threads
            .iter()
            .flat_map(|thread| thread.notes.iter().map(move |note| (thread, note)))
    }

    fn first_notes(&self) -> impl Iterator<Item = &Note> {
        self.threads
            .iter()
            .filter_map(|thread| thread.notes.first())
    }

    /// The ids of this token's notes that repeat another, or were never meant to be seen, and that nobody has answered.
    pub fn removable_duplicates(&self) -> Vec<u64> {
        let kept = self.own_summary().map(|note| note.id);
        let is_spare = |thread: &Thread, note: &Note| {
            let is_private_note = marker::line_of(&note.body)
                .is_some_and(|line| line.starts_with(<Vec<SpendRecord> as marker::Payload>::KIND));
            let is_second_summary = self.newer_format.is_none()
                && marker::has::<StoredState>(&note.body)
                && Some(note.id) != kept;
            is_private_note
                || is_second_summary
                || self.repeated.iter().any(|(_, id)| *id == thread.id)
        };
        let unanswered = |thread: &&Thread| {
            thread
                .notes
                .iter()
                .skip(1)
                .all(|note| note.kind != NoteKind::Comment)
        };
        let firsts = self
            .threads
            .iter()
            .filter(unanswered)
            .filter_map(|thread| Some((thread, thread.notes.first()?)));
        let spare = firsts
            .filter(|(thread, note)| Some(note.author.id) == self.me && is_spare(thread, note));
        spare.map(|(_, note)| note.id).collect()
    }

    /// Whether a question needs nothing more from us. One that does not name the bot need only have been read.
    pub fn has_dealt_with(&self, question: &Note, addressed: bool) -> bool {
        let Some((thread, _)) = self.notes().find(|(_, note)| note.id == question.id) else {
            return true;
        };
        let answers = |note: &Note| {
            note.id > question.id
                && (self.is_our_reply(note) || self.answer_to(note) == Some(question.id))
        };
        let was_judged =
            |each: &PublishedFinding| each.thread.is_none() && each.last_read_note >= question.id;
        let was_read = self.state.passed_over.contains(&question.id)
            || self.state.findings.iter().any(was_judged);
        thread.notes.iter().any(answers) || (was_read && !addressed)
    }

    /// Gives a finding that is raised anew what a reply once settled about it. A critical one is decided afresh.
    pub(super) fn restore_from_reply(&self, published: &mut PublishedFinding) {
        let Some((note, settled)) = self.orphan_replies.get(&published.finding.id) else {
            return;
        };
        published.replied = *note;
        if !settled.status.is_mended() && published.finding.severity < Severity::Critical {
            published.status = settled.status.clone();
        }
    }

    /// The record that the summary has of a finding, before any later note is taken into account.
    pub fn as_summarised(&self, published: &PublishedFinding) -> Option<&PublishedFinding> {
        let mut stored = self.stored.iter().flat_map(|state| &state.findings);
        stored.find(|then| then.finding.id == published.finding.id)
    }

    /// Takes in the notes that publishing has just added, so that the summary records where each finding stands.
    pub fn note_publication(&self, findings: &mut [PublishedFinding]) {
        for published in findings {
            let seen = self
                .state
                .findings
                .iter()
                .find(|seen| seen.finding.id == published.finding.id);
            published.replied = published.replied.max(seen.map_or(0, |seen| seen.replied));
            if self.thread_of(published).is_none() {
                published.thread = seen
                    .and_then(|seen| self.thread_of(seen))
                    .map(|thread| thread.id.clone());
            }
        }
    }

    /// With a person's token, that person's own comments are still comments.
    pub fn is_ours(&self, note: &Note) -> bool {
        self.trusted.contains(&note.author.id) && marker::is_marked(&note.body)
    }

    pub fn is_comment(&self, note: &Note) -> bool {
        note.kind == NoteKind::Comment && !self.is_ours(note)
    }

    /// What people wrote for every reader of the merge request to see.
    pub fn is_public_comment(&self, note: &Note) -> bool {
        self.is_comment(note) && !note.internal
    }

    fn answer_to(&self, note: &Note) -> Option<u64> {
        match self.marker(note)? {
            Marker::Whole(AnswerRecord { to }) => Some(to),
            Marker::Damaged | Marker::Newer(_) => None,
        }
    }

    /// The ids of the comments that we have answered.
    pub fn answered(&self) -> BTreeSet<u64> {
        self.notes()
            .filter_map(|(_, note)| self.answer_to(note))
            .collect()
    }

    /// The ids of the `break glass` comments whose use has a note of its own.
    pub fn recorded_overrides(&self) -> BTreeSet<u64> {
        self.first_notes()
            .filter_map(|note| self.answer_to(note))
            .collect()
    }

    /// A summary alone is no review: it may only say why there was none.
    pub fn has_review(&self) -> bool {
        self.stored.as_ref().is_some_and(|stored| {
            stored.coverage.latest.is_some()
                || !stored.coverage.reviewers.is_empty()
                || !stored.findings.is_empty()
        })
    }

    /// The commit and the target branch that the summary is about.
    pub fn reviewed(&self) -> Option<(&Sha, &str)> {
        let stored = self.stored.as_ref()?;
        Some((stored.head.as_ref()?, &stored.coverage.target_branch))
    }

    /// The summary's verdict, if it is about the merge request as it stands.
    pub fn verdict_on(&self, merge_request: &MergeRequest) -> Option<Verdict> {
        let current = (merge_request.head()?, merge_request.target_branch.as_str());
        self.state
            .verdict
            .filter(|_| self.reviewed() == Some(current))
    }

    /// The authors of summaries that count for nothing, because they are not known to be the bot.
    pub fn untrusted_authors(&self) -> BTreeSet<&str> {
        let ignored = self
            .first_notes()
            .filter(|note| !self.is_ours(note) && marker::has::<StoredState>(&note.body));
        ignored.map(|note| note.author.username.as_str()).collect()
    }

    pub fn is_our_reply(&self, note: &Note) -> bool {
        self.is_ours(note) && marker::has::<Vec<ReplyRecord>>(&note.body)
    }

    /// A thread whose first note was deleted lives on through its replies, but no longer shows the finding.
    pub fn thread_of(&self, published: &PublishedFinding) -> Option<&Thread> {
        let id = published.thread.as_ref()?;
        let thread = self.threads.iter().find(|thread| &thread.id == id)?;
        let first = thread.notes.first()?;
        let lost_its_marker =
            || self.trusted.contains(&first.author.id) && !marker::is_marked(&first.body);
        (marker::has::<PublishedFinding>(&first.body) || lost_its_marker()).then_some(thread)
    }

    /// What was said under the summary before a finding stood there is no answer to it.
    pub fn last_under_summary(&self) -> u64 {
        let last = self.summary_thread().and_then(|thread| thread.notes.last());
        last.map_or(0, |note| note.id)
    }

    pub fn summary_thread(&self) -> Option<&Thread> {
        self.threads.get(self.summary?)
    }

    /// Where people answer a finding: in its thread or, when it has none, under the summary.
    pub fn reply_thread_of(&self, published: &PublishedFinding) -> Option<&Thread> {
        match published.thread {
            Some(_) => self.thread_of(published),
            None => self.summary_thread(),
        }
    }

    /// The summary that this token can edit. Of two, it is the one that holds the state.
    pub fn own_summary(&self) -> Option<&Note> {
        let firsts = self
            .summary_thread()
            .into_iter()
            .chain(self.threads.iter().rev())
            .filter_map(|thread| thread.notes.first());
        firsts
            .filter(|note| Some(note.author.id) == self.me)
            .find(|note| marker::has::<StoredState>(&note.body))
    }

    /// People's comments outside our threads, oldest first.
    pub fn comments(&self) -> Vec<(&Thread, &Note)> {
        let is_our_thread =
            |thread: &Thread| thread.notes.first().is_some_and(|note| self.is_ours(note));
        let mut comments: Vec<_> = self
            .notes()
            .filter(|(thread, note)| !is_our_thread(thread) && self.is_public_comment(note))
            .collect();
        comments.sort_by_key(|(_, note)| note.id);
        comments
    }

    /// Those who answered or resolved one of our threads: their roles decide what that means.
    pub fn participants(&self) -> BTreeSet<u64> {
        let threads = self
            .state
            .findings
            .iter()
            .filter_map(|published| self.reply_thread_of(published));
        let mut users = BTreeSet::new();
        for thread in threads {
            let replies = thread
                .notes
                .iter()
                .filter(|note| self.is_public_comment(note));
            users.extend(replies.map(|note| note.author.id));
            let resolver = thread.resolved.as_ref().and_then(|each| each.by.as_ref());
            users.extend(resolver.map(|user| user.id));
        }
        users
    }

    /// The system note of our request for changes, unless an approval or a withdrawal has followed it.
    pub fn standing_block(&self) -> Option<u64> {
        let notes = self.notes().map(|(_, note)| note);
        let votes = notes.filter(|note| {
            Some(note.author.id) == self.me
                && matches!(note.kind, NoteKind::Approved | NoteKind::ChangesRequested)
        });
        let last = votes.max_by_key(|note| note.id)?;
        (last.kind == NoteKind::ChangesRequested && last.id > self.state.last_withdrawn_block)
            .then_some(last.id)
    }

    /// The forge keeps no record of a withdrawn request, so a lost summary or an interrupted run can hide one.
    pub fn block_may_be_lifted(&self) -> bool {
        let blocks = |each: &PublishedFinding| each.is_open() && each.finding.blocks();
        self.stored.is_none() || !self.state.findings.iter().any(blocks)
    }
}
