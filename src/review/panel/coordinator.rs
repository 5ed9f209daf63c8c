//! Puts each batch of candidates and threads to the coordinator, and records its rulings.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::sync::Mutex;

use super::Panel;
use super::batch::{Batch, batches};
use super::coordinator_tools::{BatchProgress, CoordinatorTools};
use crate::agent::runner::AgentTask;
use crate::agent::tools::{ToolHandler, Toolset};
use crate::decide::intake::{Rulings, scanner_key};
use crate::decide::reconcile::EarlierFinding;
use crate::decide::triage::Assignment;
use crate::domain::{
    AgentFailure, COORDINATOR, CandidateOutcome, ChangedFile, FailureKind, Finding, Globs,
    MemoryEntry, ModelClass, ThreadRuling,
};
use crate::view::prompt::{self, CoordinatorContext};

const BATCH_ITEMS: usize = 25;
/// What an item is taken to need, to fit a batch to a small model.
const ITEM_BYTES: usize = 6000;
/// Each batch is a process of its own.
const BATCHES_AT_ONCE: usize = 2;
const MAX_MEMORIES: usize = 20;
const FILE_LIST_BYTES: usize = 3000;

impl Panel {
    /// The widest of this run's assignments or, when only replies are being heard, the whole change.
    pub(super) fn follow_up_files(&self) -> Vec<Arc<ChangedFile>> {
        let lines = |each: &&Assignment| {
            each.files
                .iter()
                .map(|file| file.changed_lines())
                .sum::<usize>()
        };
        match self.assignments.iter().max_by_key(lines) {
            Some(widest) => widest.files.clone(),
            None => self.planner.reviewable(),
        }
    }

    /// The dearest models are kept for what can block the merge request.
    fn class_for(&self, batch: &Batch) -> ModelClass {
        let cheaper = ModelClass::Standard;
        match batch.can_block() || self.planner.routes.check(COORDINATOR, cheaper).is_err() {
            true => self.coordinator_class,
            false => cheaper,
        }
    }

    /// The entries that bear on a candidate, unless the one they are most like is on lines that break an enforced rule.
    fn memories(&self, candidates: &[Finding]) -> Vec<&MemoryEntry> {
        let same_rule = |entry: &MemoryEntry, candidate: &Finding| {
            entry.rule.is_some() && entry.rule.as_deref() == candidate.rule_id()
        };
        let bears_on = |entry: &MemoryEntry, candidate: &Finding| {
            same_rule(entry, candidate)
                || entry.paths.is_empty()
                || Globs::new(&entry.paths).is_ok_and(|paths| paths.matches(&candidate.path))
        };
        let likeness = |entry: &MemoryEntry, candidate: &Finding| {
            f64::from(same_rule(entry, candidate))
                + strsim::sorensen_dice(&entry.title, &candidate.title)
        };
        let is_enforced = |candidate: &Finding| {
            let mut breaches = candidates.iter().filter(|each| each.is_enforced());
            breaches.any(|breach| breach.overlaps(candidate))
        };
        let mut entries = Vec::new();
        for entry in &self.memory {
            let concerned = candidates.iter().filter(|each| bears_on(entry, each));
            let likest = concerned
                .map(|each| (likeness(entry, each), is_enforced(each)))
                .max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
            if let Some((score, false)) = likest {
                entries.push((score, entry));
            }
        }
        entries.sort_by(|a, b| b.0.total_cmp(&a.0));
        entries.truncate(MAX_MEMORIES);
        entries.into_iter().map(|(_, entry)| entry).collect()
    }

    async fn task(self: &Arc<Self>, batch: &Batch, handler: Arc<dyn ToolHandler>) -> AgentTask {
        let has_run = |name: &str| {
            self.assignments
                .iter()
                .any(|each| each.reviewer.name == name)
        };
        let brief = CoordinatorContext {
            shared_context: &self.planner.shared_context,
            file_list: &prompt::file_list(&self.planner.files, FILE_LIST_BYTES),
            panel: self
                .reviewers
                .iter()
                .map(|reviewer| (reviewer, has_run(&reviewer.name)))
                .collect(),
            previous_summary: self.previous_overview().0,
            memory: self.memories(&batch.candidates),
            rules: self
                .validator
                .rules
                .iter()
                .filter(|rule| batch.findings().any(|f| f.rule_id() == Some(&rule.id)))
                .collect(),
        };
        let mut items = self
            .evidence(&batch.candidates, &batch.previous_findings)
            .await;
        for (at, finding) in batch.candidates.iter().enumerate() {
            items += &prompt::candidate(at, finding);
        }
        for (at, previous) in batch.previous_findings.iter().enumerate() {
            items += &prompt::thread(at, previous, &self.validator.redactor);
        }
        if items.is_empty() {
            items += "The specialists found nothing, and there is no thread to rule on.";
        }
        AgentTask {
            name: COORDINATOR.to_owned(),
            class: self.class_for(batch),
            toolset: Toolset::Coordinator,
            shared: brief.text().into(),
            role: items,
            shared_with_others: false,
            timeout: self.limits.agent_timeout,
            leaves_time: Duration::ZERO,
            handler,
        }
    }

    pub(super) async fn run_coordinator(
        self: &Arc<Self>,
        candidates: Vec<Finding>,
        previous_findings: Vec<EarlierFinding>,
    ) {
        let room = |class| self.planner.room(COORDINATOR, class);
        let room = room(self.coordinator_class).min(room(ModelClass::Standard));
        let size = (room / ITEM_BYTES).clamp(2, BATCH_ITEMS);
        let judge = async |(nth, batch): (usize, Batch)| {
            let tools = Arc::new(CoordinatorTools {
                panel: self.clone(),
                progress: Mutex::default(),
            });
            let mut task = self.task(&batch, tools.clone()).await;
            if nth == 0 {
                task.role
                    .insert_str(0, &self.walkthrough_request(task.class));
            }
            tools.progress.lock().await.batch = batch;
            let mut report = self.runner.run(task).await;
            let mut progress = std::mem::take(&mut *tools.progress.lock().await);
            let ruled = progress.rulings.count();
            if report.failure.is_some() {
                progress.rulings = Rulings::default();
            } else if ruled < progress.batch.len() {
                report.failure = Some(AgentFailure::new(
                    FailureKind::NoSubmission,
                    "it did not rule on everything",
                ));
            }
            // With no candidate to mark as unread, the next run must read everything again.
            let unheard = report.failure.is_some() && progress.batch.len() == 0;
            if unheard || (progress.specialist_failed && progress.batch.candidates.is_empty()) {
                self.record(|result| result.readings.clear());
            }
            let missing = report
                .failure
                .as_ref()
                .map(|failure| format!("the coordinator failed: {}", failure.reason));
            self.record(|result| {
                result
                    .missing
                    .extend(missing.filter(|missing| !result.missing.contains(missing)));
                result.agents.push(report);
            });
            self.record_rulings(progress);
        };
        stream::iter(batches(candidates, previous_findings, size))
            .enumerate()
            .for_each_concurrent(BATCHES_AT_ONCE, judge)
            .await;
    }

    fn record_rulings(&self, progress: BatchProgress) {
        let (batch, rulings) = (progress.batch, progress.rulings);
        let threads: Vec<&Finding> = batch
            .previous_findings
            .iter()
            .map(|previous| &previous.published.finding)
            .collect();
        let categories: Vec<&str> = self
            .reviewers
            .iter()
            .map(|reviewer| reviewer.name.as_str())
            .collect();
        let checker = self.validator.checker();
        let settled = rulings.settle(&batch.candidates, &threads, &categories, &checker);
        let clean = |text: &String| checker.clean_body(text);
        for (finding, candidate) in batch.candidates.iter().zip(&settled.fates) {
            if candidate.fate == CandidateOutcome::Unverified || progress.specialist_failed {
                self.mark_unread(finding);
            } else if finding.is_from_scanner() {
                self.record(|result| result.judged_scanner_results.insert(scanner_key(finding)));
            }
        }
        self.record(|result| {
            result.candidates.extend(settled.fates);
            result.walkthrough = result
                .walkthrough
                .take()
                .or(rulings.walkthrough.as_ref().map(clean));
            let all = &mut result.rulings;
            all.confirmed.extend(settled.confirmed);
            all.overview = all.overview.take().or(rulings.summary.as_ref().map(clean));
            for (at, answer) in rulings.threads {
                let previous = &batch.previous_findings[at];
                let ruling = ThreadRuling {
                    verdict: answer.verdict,
                    reply: answer.reply.as_ref().map(clean),
                    by: answer.by,
                    last_read_note: previous.replies.last().map_or(0, |(note, _)| note.id),
                };
                all.threads
                    .insert(previous.published.finding.id.clone(), ruling);
            }
        });
    }

    /// A candidate that was not judged is not stored, so the reading that led to it must not count as done.
    fn mark_unread(&self, finding: &Finding) {
        let mut assignments: Vec<&Assignment> = self.assignments.iter().collect();
        let is_own = |each: &&Assignment| each.reviewer.name == finding.reviewer;
        // A specialist that was called in has no assignment, so any reading may have led to it.
        if finding.is_from_scanner() || assignments.iter().any(is_own) {
            assignments.retain(is_own);
        }
        self.record(|result| {
            for each in assignments {
                let reading = result
                    .readings
                    .entry(each.reviewer.name.clone())
                    .or_default();
                let paths = each.files.iter().map(|file| file.path.clone());
                if each.files.iter().any(|file| file.path == finding.path) {
                    reading.unread.insert(finding.path.clone());
                } else {
                    reading.unread.extend(paths);
                }
            }
        });
    }
}
