//! Writes the summary note, which also stores all that the next run needs to know.

use anyhow::Result;
use chrono::Utc;

use super::apply::{ATTEMPTS, Publisher, READ_BACK_DELAY};
use crate::decide::marker;
use crate::decide::reconcile::ReviewHistory;
use crate::domain::{
    COORDINATOR, Completion, Coverage, PublishedFinding, Report, RunFailure, RunRecord, Side,
    StoredState, digest,
};
use crate::forge::merge_request::{LinkTarget, Trigger, WriteError};
use crate::view::render::{self, Links};

/// Older runs stay in the totals.
const MAX_RUN_RECORDS: usize = 200;

/// What the other writes of this run add to the stored state.
pub struct SummaryExtras {
    /// The last of our requests for changes that was withdrawn.
    pub last_withdrawn_block: u64,
    /// The digest of the last check that was set.
    pub check_digest: String,
    pub refused_votes: Vec<String>,
}

impl SummaryExtras {
    pub fn of(history: &ReviewHistory) -> Self {
        Self {
            last_withdrawn_block: history.state.last_withdrawn_block,
            check_digest: history.state.check_digest.clone(),
            refused_votes: Vec::new(),
        }
    }
}

impl Publisher<'_> {
    pub(super) fn summary_is_due(&self, history: &ReviewHistory, extras: &SummaryExtras) -> bool {
        let report = self.run.log.report();
        !report.agents.is_empty() || history.stored != Some(self.state(&report, history, extras))
    }

    /// Edits the note `existing`, or posts the first summary.
    pub(super) async fn write_summary(
        &self,
        history: &ReviewHistory,
        extras: &SummaryExtras,
        existing: Option<u64>,
    ) -> Result<()> {
        let mut report = Report {
            duration: self.run.started.elapsed(),
            ..self.run.log.report()
        };
        let mut state = self.state(&report, history, extras);
        self.opened
            .spend_records(report.spend)
            .iter()
            .for_each(|record| state.count_spend(record));
        state.advisory = report.advisory;
        record_run(&mut state, &report);
        let links = self.links(&report, history);
        let mut reductions = [without_prose, without_titles].into_iter();
        loop {
            let body = render::summary(
                &report,
                &state,
                &links,
                self.opened.project.note_format.max_bytes,
                &self.text,
            );
            match (self.write_note(&body, existing).await?, reductions.next()) {
                (None, _) => return Ok(()),
                (Some(_), Some(reduce)) => reduce(&mut report),
                (Some(filtered), None) => return Err(filtered.fatal()),
            }
        }
    }

    /// Brings the spend in the summary's marker up to date, and leaves its text alone. False when we have no such summary.
    pub(super) async fn update_stored_state(
        &self,
        history: &ReviewHistory,
        passed_over: &[u64],
    ) -> Result<bool> {
        let newest = history
            .summary_thread()
            .and_then(|thread| thread.notes.first());
        let (Some(stored), Some(summary)) = (
            &history.stored,
            history.own_summary().filter(|own| Some(*own) == newest),
        ) else {
            return Ok(false);
        };
        let mut state = stored.clone();
        let own = self.opened.spend_records(self.run.log.report().spend);
        history
            .state
            .recent_spend
            .iter()
            .chain(&own)
            .for_each(|record| state.count_spend(record));
        state.passed_over.extend(passed_over);
        if state != *stored {
            let body = format!(
                "{}\n\n{}",
                marker::without_marker(&summary.body),
                marker::write(&state)
            );
            if let Err(error) = self.opened.host().write_note(Some(summary.id), &body).await {
                self.warn_of(&error);
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns a firewall's refusal, if there was one.
    async fn write_note(
        &self,
        body: &str,
        mut existing: Option<u64>,
    ) -> Result<Option<WriteError>> {
        let mut attempt = 1;
        loop {
            match self.opened.host().write_note(existing, body).await {
                Ok(()) => return Ok(None),
                Err(error @ WriteError::Filtered(_)) => return Ok(Some(error)),
                // The note may have been written, or deleted by somebody.
                Err(WriteError::Unclear(_) | WriteError::Refused(_)) if attempt < ATTEMPTS => {
                    attempt += 1
                }
                Err(error) => return Err(error.fatal()),
            }
            tokio::time::sleep(READ_BACK_DELAY).await;
            let now = self.opened.read_history().await?;
            if now
                .own_summary()
                .is_some_and(|note| marker::line_of(&note.body) == marker::line_of(body))
            {
                return Ok(None);
            }
            existing = now.own_summary().map(|note| note.id);
        }
    }

    /// The state to store, without this run's own record.
    fn state(
        &self,
        report: &Report,
        history: &ReviewHistory,
        extras: &SummaryExtras,
    ) -> StoredState {
        let mut state = history.state.clone();
        state.findings.clone_from(&report.findings);
        state.overview.clone_from(&report.overview);
        if let Some(reconciled) = self.reconciled {
            state.coverage = reconciled.coverage.clone();
        }
        // What was read for another target says nothing about this one.
        let target_branch = &self.opened.snapshot.merge_request.target_branch;
        if state.coverage.target_branch != *target_branch {
            state.coverage = Coverage {
                target_branch: target_branch.clone(),
                ..Coverage::default()
            };
        }
        (state.head, state.verdict) = (report.head.clone(), report.verdict());
        state.last_withdrawn_block = extras.last_withdrawn_block;
        state.check_digest.clone_from(&extras.check_digest);
        state.failure = failure(report);
        if let Some(glass) = &report.break_glass
            && state.overrides.iter().all(|each| each.note != glass.note)
        {
            state.overrides.push(glass.clone());
        }
        let (verdict, sentence) = render::headline(report);
        let error = report.error.iter().map(|error| &error.message);
        let said = (report.missing.iter().chain(&report.broken_settings))
            .chain(&report.skipped)
            .chain(error)
            .chain(&extras.refused_votes);
        state.text_digest = digest(
            [verdict, &sentence]
                .into_iter()
                .chain(said.map(String::as_str)),
        );
        state
    }

    fn links(&self, report: &Report, history: &ReviewHistory) -> Links {
        let (snapshot, target) = (&self.opened.snapshot, &self.opened.target);
        let link = |published: &PublishedFinding| {
            let finding = &published.finding;
            let to = match history
                .thread_of(published)
                .and_then(|thread| thread.notes.first())
            {
                Some(note) => LinkTarget::Note(note.id),
                None => LinkTarget::Line {
                    commit: if finding.side == Side::Old {
                        &snapshot.refs.base
                    } else {
                        &snapshot.refs.head
                    },
                    path: &finding.path,
                    line: finding.line,
                },
            };
            (
                finding.id.clone(),
                target.host.link(&snapshot.merge_request, to),
            )
        };
        Links {
            findings: report.findings.iter().map(link).collect(),
            job: match &target.trigger {
                Trigger::Pipeline { job_url, .. } => job_url.clone(),
                Trigger::Event { .. } | Trigger::Url => None,
            },
            comments_start_runs: target.sets_check(),
            dismiss_critical: self.settings.dismiss_critical,
            break_glass: self.settings.break_glass,
            findings_checked: self.reconciled.is_some(),
            min_severity: Some(self.settings.min_severity),
        }
    }
}

fn failure(report: &Report) -> Option<RunFailure> {
    match &report.error {
        Some(error) if error.setup => Some(RunFailure::Setup),
        _ => (report.completion() == Completion::Incomplete).then_some(RunFailure::Unfinished),
    }
}

fn record_run(state: &mut StoredState, report: &Report) {
    let specialists = report.agents.iter().any(|agent| agent.name != COORDINATOR);
    let now = Utc::now();
    for published in &state.findings {
        state
            .raised
            .entry(published.finding.id.clone())
            .or_insert(now);
    }
    state.runs.push(RunRecord {
        at: now,
        tier: report
            .tier
            .as_ref()
            .map(|(tier, _)| *tier)
            .filter(|_| specialists),
        complete: report.completion() != Completion::Incomplete,
        failure: state.failure,
        cost_usd: report.spend.cost_usd(),
        seconds: (report.duration.as_secs_f64() * 10.0).round() / 10.0,
        usage: report.spend.usage,
    });
    let excess = state.runs.len().saturating_sub(MAX_RUN_RECORDS);
    state.runs.drain(..excess);
    state.forgotten_runs += excess;
}

/// A firewall may take a description of an exploit for an attack. The marker is compressed, so it passes whole.
fn without_prose(report: &mut Report) {
    report.overview.clear();
    report
        .findings
        .iter_mut()
        .for_each(|each| each.finding.body.clear());
    report
        .candidates
        .iter_mut()
        .for_each(|each| each.body.clear());
    report.warnings.push(
        "A firewall refused the full text of this summary. The job's report has all of it."
            .to_owned(),
    );
}

fn without_titles(report: &mut Report) {
    let titles = report
        .findings
        .iter_mut()
        .map(|each| &mut each.finding.title);
    for title in titles.chain(report.candidates.iter_mut().map(|each| &mut each.title)) {
        "A finding".clone_into(title);
    }
    if let Some(glass) = &mut report.break_glass {
        "see the comment".clone_into(&mut glass.reason);
    }
}
