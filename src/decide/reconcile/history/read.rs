//! Builds the history from the markers in a merge request's notes.

use super::ReviewHistory;
use crate::decide::marker::Marker;
use crate::decide::reconcile::recover::recover;
use crate::domain::{
    FindingStatus, Note, PublishedFinding, ReplyRecord, SpendRecord, StoredState, Thread, User,
    digest,
};

impl ReviewHistory {
    /// A marker counts only in a note by `me` or by one of `bot_users`.
    pub fn read(threads: Vec<Thread>, me: &User, bot_users: &[String]) -> Self {
        let authors = threads
            .iter()
            .flat_map(|thread| &thread.notes)
            .map(|note| &note.author);
        let mut history = Self {
            trusted: authors
                .filter(|user| user.id == me.id || user.is_among(bot_users))
                .map(|user| user.id)
                .collect(),
            threads,
            me: Some(me.id),
            ..Self::default()
        };
        history.read_summary();
        history.read_findings();
        history.read_replies();
        history.read_spend();
        history
    }

    /// Each token's user keeps a summary of its own, and the one with the latest run is the newest.
    fn read_summary(&mut self) {
        let firsts = self.threads.iter().enumerate();
        let summaries = firsts.filter_map(|(at, thread)| {
            Some((at, self.marker::<StoredState>(thread.notes.first()?)?))
        });
        let newest = summaries.max_by_key(|(at, marker)| match marker {
            Marker::Newer(_) => (2, None, *at),
            Marker::Whole(state) => (1, state.runs.last().map(|run| run.at), *at),
            Marker::Damaged => (0, None, *at),
        });
        let Some((at, marker)) = newest else { return };
        self.summary = Some(at);
        match marker {
            Marker::Whole(state) => {
                self.state = state.clone();
                self.stored = Some(state);
            }
            Marker::Damaged => self.damaged = true,
            Marker::Newer(version) => self.newer_format = Some(version),
        }
    }

    fn read_findings(&mut self) {
        let mut findings = std::mem::take(&mut self.state.findings);
        for thread in &self.threads {
            let claimed = |known: &PublishedFinding| known.thread.as_ref() == Some(&thread.id);
            let published = match thread.notes.first().and_then(|note| self.marker(note)) {
                Some(Marker::Newer(version)) => {
                    self.newer_format = Some(version);
                    None
                }
                _ if findings.iter().any(claimed) => None,
                Some(Marker::Whole(published)) => Some(PublishedFinding {
                    thread: Some(thread.id.clone()),
                    ..published
                }),
                Some(Marker::Damaged) => recover(thread).map(|recovered| {
                    let shown = |known: &&PublishedFinding| {
                        self.thread_of(known).is_none()
                            && known.finding.title == recovered.finding.title
                    };
                    findings
                        .iter()
                        .find(shown)
                        .map_or(recovered.clone(), |known| PublishedFinding {
                            thread: Some(thread.id.clone()),
                            status: FindingStatus::Open,
                            ..known.clone()
                        })
                }),
                None => None,
            };
            let Some(published) = published else { continue };
            let same = |known: &&mut PublishedFinding| known.finding.id == published.finding.id;
            match findings.iter_mut().find(same) {
                // Two jobs can give one id to different faults on a line, and the worse one must not pass for a repeat.
                Some(known)
                    if self.thread_of(known).is_some()
                        && published.finding.severity > known.finding.severity =>
                {
                    let mut worse = published;
                    worse.finding.id = digest([&thread.id]);
                    findings.push(worse);
                }
                Some(known) if self.thread_of(known).is_some() => {
                    self.repeated
                        .push((published.finding.id, thread.id.clone()));
                }
                // The thread was opened after the summary was written, so it knows better.
                Some(known) => *known = published,
                None => findings.push(published),
            }
        }
        self.state.findings = findings;
    }

    fn read_replies(&mut self) {
        let mut replies = Vec::new();
        for thread in &self.threads {
            for note in &thread.notes {
                match self.marker::<Vec<ReplyRecord>>(note) {
                    Some(Marker::Whole(settled)) => {
                        replies.extend(settled.into_iter().map(|each| (note.id, &thread.id, each)));
                    }
                    Some(Marker::Newer(version)) => self.newer_format = Some(version),
                    Some(Marker::Damaged) | None => {}
                }
            }
        }
        replies.sort_by_key(|(note, ..)| *note);
        for (note, thread, settled) in replies {
            // A recovered finding has a new id, and only its thread ties it to its replies.
            let meant = |known: &&mut PublishedFinding| match &known.thread {
                Some(own) => own == thread,
                None => known.finding.id == settled.id,
            };
            match self.state.findings.iter_mut().find(meant) {
                Some(known) if note > known.replied => {
                    (known.status, known.finding.severity) = (settled.status, settled.severity);
                    (known.checked_patch, known.last_read_note, known.replied) =
                        (settled.checked_patch, settled.last_read_note, note);
                }
                Some(_) => {}
                None => drop(
                    self.orphan_replies
                        .insert(settled.id.clone(), (note, settled)),
                ),
            }
        }
    }

    /// A run that was killed while it published, or whose summary lost to another job's, has left its spend in its notes.
    fn read_spend(&mut self) {
        let newest = self
            .summary_thread()
            .and_then(|thread| thread.notes.first());
        let others = self
            .notes()
            .map(|(_, note)| note)
            .filter(|note| newest.is_none_or(|newest| newest.id != note.id));
        let records = |note: &Note| match (
            self.marker::<Vec<SpendRecord>>(note),
            self.marker::<StoredState>(note),
        ) {
            (Some(Marker::Whole(records)), _) => records,
            (_, Some(Marker::Whole(state))) => state.recent_spend,
            _ => Vec::new(),
        };
        for record in others.flat_map(records).collect::<Vec<_>>() {
            self.state.count_spend(&record);
        }
    }
}
