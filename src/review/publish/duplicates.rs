//! Clears up after two jobs that published at the same moment. The forge has no lock that could keep them apart.

use anyhow::Result;

use super::apply::Publisher;
use crate::decide::reconcile::ReviewHistory;
use crate::domain::Finding;
use crate::review::StageResult;

impl Publisher<'_> {
    /// Both jobs see the same notes, so both choose the same ones to keep.
    pub(super) async fn remove_duplicates(&self, history: &ReviewHistory) -> Result<()> {
        let duplicates = history.removable_duplicates();
        if duplicates.is_empty() {
            return Ok(());
        }
        // They may hold the only record of what the other job has spent.
        self.update_stored_state(history, &[]).await?;
        for note in duplicates {
            match self.opened.host().delete_note(note).await {
                Ok(()) => self.wrote(format!("delete note {note}, which repeats another")),
                Err(error) => drop(self.warn_of(&error)),
            }
        }
        Ok(())
    }

    /// Whether another job has found something since this one last looked, which an approval would sweep aside.
    pub(super) fn another_job_objects(
        &self,
        planned_from: &ReviewHistory,
        now: &ReviewHistory,
    ) -> bool {
        let mut report = self.run.log.report();
        let is_known = |theirs: &Finding| {
            let mut ours = report.findings.iter().map(|each| &each.finding);
            ours.any(|ours| ours.id == theirs.id && ours.severity >= theirs.severity)
        };
        let theirs = now
            .state
            .findings
            .iter()
            .filter(|each| !is_known(&each.finding));
        let theirs: Vec<_> = theirs.cloned().collect();
        report.findings.extend(theirs);
        let objects = report.break_glass.is_none()
            && (now.standing_block() > planned_from.standing_block()
                || !report.verdict().is_some_and(|verdict| verdict.approves()));
        if objects {
            self.run.log.record(StageResult::Findings(report.findings));
            self.run.warn("Another job has just reviewed this merge request and did not approve it, so this one does not either.");
        }
        objects
    }
}
