//! Runs the specialists' sessions, and records what each reviewer did not get to read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::specialist_tools::SpecialistTools;
use super::{Coordination, Panel, SpecialistTask};
use crate::agent::runner::AgentTask;
use crate::agent::tools::Toolset;
use crate::decide::reconcile::revives;
use crate::decide::triage::FilesRead;
use crate::domain::{
    AgentFailure, AssignedFiles, CandidateOutcome, Change, ChangedFile, FailureKind, Finding,
    Handling, Severity, counted, diff,
};
use crate::view::prompt;

/// What went wrong for one reviewer, over all its sessions.
#[derive(Default)]
struct ReviewerFailures {
    sessions: usize,
    unread: BTreeSet<String>,
    reasons: BTreeSet<String>,
}

/// Less than critical, on code that was reviewed before and is not among the lines that are new to this reviewer.
pub(super) fn is_stale(finding: &Finding, change: &Change, assigned: &[Arc<ChangedFile>]) -> bool {
    if finding.severity == Severity::Critical || change.file(&finding.path).is_none() {
        return false;
    }
    match assigned.iter().find(|file| file.path == finding.path) {
        // Its line is only a claim.
        Some(_) if finding.is_unusable() => false,
        Some(file) => file.since_review && !diff::touches(file, finding.side, finding.lines()),
        None => true,
    }
}

impl Panel {
    /// Its fresh findings, which stand even if it failed after submitting some.
    pub(super) async fn run_session(
        &self,
        session: SpecialistTask,
        assigned: &[Arc<ChangedFile>],
        leaves_time: Duration,
    ) -> (Vec<Finding>, Option<AgentFailure>) {
        let SpecialistTask {
            reviewer,
            shared,
            role,
            paths,
            shared_with_others,
            too_long,
            ..
        } = session;
        if let Some(reason) = too_long {
            let failure = AgentFailure::new(FailureKind::ContextOverflow, reason);
            return (Vec::new(), Some(failure));
        }
        if Instant::now() + leaves_time >= self.deadline {
            let reason = "the run's time (limits.total_timeout) ran out";
            let failure = AgentFailure::new(FailureKind::Timeout, reason);
            return (Vec::new(), Some(failure));
        }
        let tools = Arc::new(SpecialistTools {
            reviewer: reviewer.name.clone(),
            reader: self.reader.clone(),
            validator: self.validator.clone(),
            progress: Mutex::default(),
        });
        let task = AgentTask {
            name: reviewer.name,
            class: reviewer.class,
            toolset: Toolset::Specialist,
            shared,
            role,
            shared_with_others,
            timeout: self.limits.agent_timeout.mul_f64(reviewer.timeout_factor),
            leaves_time,
            handler: tools.clone(),
        };
        let mut report = self.runner.run(task).await;
        let progress = std::mem::take(&mut *tools.progress.lock().await);
        let mut submitted = progress.submission.finish();
        let problem = progress.our_failure.as_deref().or(submitted.failure);
        let problem = problem.map(|reason| AgentFailure::new(FailureKind::NoSubmission, reason));
        report.failure = report.failure.or(problem);
        if progress.our_failure.is_some() {
            // These were never checked against their files, so the next run must raise them anew.
            for finding in submitted
                .candidates
                .extract_if(.., |each| each.is_unusable())
            {
                let unchecked = Finding {
                    handling: Handling::Ordinary,
                    ..finding
                };
                self.note_fate(&unchecked, CandidateOutcome::Unverified);
            }
        }
        let failure = report.failure.clone();
        let since_review = assigned
            .iter()
            .any(|file| file.since_review && paths.contains(&file.path));
        self.record(|result| {
            let assigned = AssignedFiles {
                paths,
                since_review,
            };
            result.assigned_files.insert(report.label.clone(), assigned);
            result.agents.push(report);
            result.candidates.extend(submitted.rejected);
            result
                .lookups
                .entry(tools.reviewer.clone())
                .or_default()
                .extend(progress.lookups);
        });
        let is_back = |finding: &Finding| {
            self.earlier
                .iter()
                .any(|previous| revives(finding, previous))
        };
        let (stale, fresh): (Vec<_>, Vec<_>) =
            submitted.candidates.into_iter().partition(|finding| {
                is_stale(finding, &self.validator.change, assigned) && !is_back(finding)
            });
        for finding in &stale {
            self.note_fate(finding, CandidateOutcome::Stale);
        }
        (fresh, failure)
    }

    /// Both passes over a shard come before the next shard, so a run that is cut short has still finished some.
    async fn run_passes(
        &self,
        session: SpecialistTask,
        assigned: &[Arc<ChangedFile>],
    ) -> (Vec<Finding>, Option<AgentFailure>) {
        let second = self.planner.reads_twice.then(|| session.clone());
        let (mut findings, failure) = self
            .run_session(session, assigned, self.coordinator_time())
            .await;
        let Some(mut second) = second.filter(|_| failure.is_none()) else {
            return (findings, failure);
        };
        second.role += &prompt::second_pass(&findings);
        let (more, mut failure) = self
            .run_session(second, assigned, self.coordinator_time())
            .await;
        findings.extend(more);
        if let Some(failure) = &mut failure {
            failure.reason += " (in the second pass)";
        }
        (findings, failure)
    }

    pub(super) async fn run_specialists(&self, sessions: Vec<SpecialistTask>) -> Vec<Finding> {
        // Once the money is gone or the run is ending, later shards would only fail the same way.
        let exhausted: OnceLock<AgentFailure> = OnceLock::new();
        let run = async |session: SpecialistTask| {
            let (name, paths) = (session.reviewer.name.clone(), session.paths.clone());
            let assigned = self
                .assignments
                .iter()
                .find(|each| each.reviewer.name == name);
            let (findings, failure) = match exhausted.get().filter(|_| session.shard > 0) {
                Some(failure) => (Vec::new(), Some(failure.clone())),
                None => {
                    let files = assigned.map_or(&[][..], |each| &each.files);
                    self.run_passes(session, files).await
                }
            };
            let ends_the_run = |failure: &&AgentFailure| {
                matches!(
                    failure.kind,
                    FailureKind::Budget | FailureKind::Setup | FailureKind::Cancelled
                )
            };
            if let Some(failure) = failure.as_ref().filter(ends_the_run) {
                exhausted.get_or_init(|| failure.clone());
            }
            if !findings.is_empty() && self.coordinator != Coordination::Never {
                self.runner.prepare_coordinator();
            }
            (name, paths, findings, failure)
        };
        let results: Vec<_> = stream::iter(sessions)
            .map(run)
            .buffer_unordered(self.limits.concurrency)
            .collect()
            .await;

        let mut all_failures: BTreeMap<String, ReviewerFailures> = BTreeMap::new();
        let mut candidates = Vec::new();
        for (name, paths, findings, failure) in results {
            let failures = all_failures.entry(name).or_default();
            failures.sessions += 1;
            candidates.extend(findings);
            if let Some(failure) = failure {
                failures.unread.extend(paths);
                failures.reasons.insert(failure.reason);
            }
        }
        self.record_failures(all_failures);
        candidates
    }

    fn record_failures(&self, all_failures: BTreeMap<String, ReviewerFailures>) {
        let nobody_read =
            |path: &String| all_failures.values().all(|each| each.unread.contains(path));
        self.record(|result| {
            for (name, failures) in &all_failures {
                let (sessions, unread) = (failures.sessions, &failures.unread);
                let reading = FilesRead {
                    unread: unread.clone(),
                };
                result.readings.insert(name.clone(), reading);
                let reasons = Vec::from_iter(failures.reasons.iter().take(3).cloned()).join("; ");
                match (unread.len(), sessions) {
                    (0, _) => {}
                    (_, 1) => result.missing.push(format!("{name} failed: {reasons}")),
                    (files, _) => result.missing.push(format!(
                        "{name} did not read {}: {reasons}",
                        counted(files, "file")
                    )),
                }
                for path in unread
                    .iter()
                    .filter(|path| sessions > 1 || nobody_read(path))
                {
                    result
                        .unread
                        .entry(path.clone())
                        .or_default()
                        .insert(name.clone());
                }
            }
        });
    }
}
