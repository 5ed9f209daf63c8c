//! What each stage has found, and the one function that makes a report of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::domain::{
    AgentOutcome, AssignedFiles, BreakGlass, Candidate, FileOutcome, MergeRequestRef,
    PublishedFinding, RecordedEvent, Report, RunError, RunEvent, Sha, Spend, Tier,
};
use crate::io::lock;

#[derive(Debug, Clone)]
pub enum StageResult {
    Identified(MergeRequestRef),
    Opened {
        head: Option<Sha>,
        advisory: bool,
        follows_a_review: bool,
    },
    /// Every finding as it stands. A later list replaces an earlier one.
    Findings(Vec<PublishedFinding>),
    Overview(String),
    Filtered(Vec<FileOutcome>),
    BrokenSettings(Vec<String>),
    Triaged(Tier, String),
    AgentsRan {
        agents: Vec<AgentOutcome>,
        assigned_files: BTreeMap<String, AssignedFiles>,
        spend: Spend,
        /// By path, the reviewers that did not get to the file.
        unread: BTreeMap<String, BTreeSet<String>>,
    },
    Reconciled {
        candidates: Vec<Candidate>,
        changed: BTreeSet<String>,
        quoted: BTreeMap<String, String>,
    },
    Overridden(BreakGlass),
    Skipped(String),
    /// Work that should have been done and was not.
    Missing(Vec<String>),
    Warning(String),
    Failed(RunError),
    /// Writing to the merge request has begun.
    Posting,
    /// A write that the forge has confirmed or, in a dry run, one that would be made.
    Wrote(String),
}

#[derive(Debug, Clone, Default)]
pub struct RunLog(Arc<Mutex<Vec<StageResult>>>);

impl RunLog {
    pub fn record(&self, result: StageResult) {
        lock(&self.0).push(result);
    }

    pub fn fail(&self, error: &anyhow::Error) {
        self.record(StageResult::Failed(RunError::of(error)));
    }

    /// As far as the run has come.
    pub fn report(&self) -> Report {
        lock(&self.0).iter().cloned().fold(Report::default(), add)
    }

    /// For a review that has ended, perhaps by being cut off.
    pub fn final_report(&self, events: &[RecordedEvent], duration: Duration) -> Report {
        let mut report = Report {
            duration,
            ..self.report()
        };
        // A run that was cut off among its agents has still spent money, and its events know how much.
        if report.agents.is_empty() {
            for RecordedEvent { event, .. } in events {
                match event {
                    RunEvent::ModelCall(call) => report.spend += call.spend,
                    RunEvent::AgentFinished(agent) => report.agents.push(agent.clone()),
                    _ => {}
                }
            }
        }
        // A file that passed the filter is not reviewed until somebody has read it.
        if !report.follows_a_review && report.agents.iter().all(|agent| agent.failure.is_some()) {
            for file in &mut report.files {
                file.left_out
                    .get_or_insert_with(|| "not read by any reviewer".to_owned());
            }
        }
        report
    }
}

fn add(mut report: Report, result: StageResult) -> Report {
    match result {
        StageResult::Identified(merge_request) => report.merge_request = Some(merge_request),
        StageResult::Opened {
            head,
            advisory,
            follows_a_review,
        } => {
            (report.head, report.advisory) = (head, advisory);
            report.follows_a_review = follows_a_review;
        }
        StageResult::Findings(findings) => report.findings = findings,
        StageResult::Overview(overview) => report.overview = overview,
        StageResult::Filtered(files) => report.files.extend(files),
        StageResult::BrokenSettings(problems) => report.broken_settings.extend(problems),
        StageResult::Triaged(tier, reason) => report.tier = Some((tier, reason)),
        StageResult::AgentsRan {
            agents,
            assigned_files,
            spend,
            unread,
        } => {
            report.agents.extend(agents);
            report.assigned_files.extend(assigned_files);
            report.spend += spend;
            for file in &mut report.files {
                if let Some(reviewers) = unread.get(&file.path) {
                    let names: Vec<&str> = reviewers.iter().map(String::as_str).collect();
                    file.left_out = Some(format!("not read by {}", names.join(", ")));
                }
            }
        }
        StageResult::Reconciled {
            candidates,
            changed,
            quoted,
        } => {
            (report.candidates, report.changed, report.quoted) = (candidates, changed, quoted);
        }
        StageResult::Overridden(glass) => report.break_glass = Some(glass),
        StageResult::Skipped(reason) => report.skipped = Some(reason),
        StageResult::Missing(missing) => report.missing.extend(missing),
        StageResult::Warning(warning) if report.warnings.contains(&warning) => {}
        StageResult::Warning(warning) => report.warnings.push(warning),
        StageResult::Failed(error) => match &mut report.error {
            Some(first) if first.message.contains(&error.message) => {}
            Some(first) => first.message += &format!("\n{}", error.message),
            None => report.error = Some(error),
        },
        StageResult::Posting => report.posted = true,
        StageResult::Wrote(action) => report.actions.push(action),
    }
    report
}
