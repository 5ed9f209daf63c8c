//! A specialist's tools: reading, and `submit_findings` with its two chances to repair.

use std::fmt::Write;

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::Mutex;

use super::proposals::{FindingValidator, ProposedFinding, list_field};
use crate::agent::tools::{RepositoryTools, ToolHandler, ToolReply};
use crate::domain::{Candidate, CandidateOutcome, Finding};

pub const REPAIRS: usize = 2;
/// Of the problems that one answer lists.
const MAX_PROBLEMS: usize = 20;

#[derive(Default)]
pub struct Submission {
    pub findings: Vec<Finding>,
    pub rejected: Vec<Candidate>,
    /// At least one call held a list of findings.
    pub well_formed: bool,
    attempts: usize,
}

pub struct SpecialistTools {
    pub reviewer: String,
    pub reader: RepositoryTools,
    pub validator: FindingValidator,
    pub submission: Mutex<Submission>,
}

/// The answer to a reading tool or, failing that, to an unknown one.
pub async fn read(reader: &RepositoryTools, tool: &str, arguments: &Value) -> ToolReply {
    match reader.call(tool, arguments).await {
        Some(Ok(text)) => ToolReply::answer(text),
        Some(Err(problem)) => ToolReply::error(problem),
        None => ToolReply::error("There is no such tool."),
    }
}

pub fn list_problems(problems: &[String]) -> String {
    problems
        .iter()
        .take(MAX_PROBLEMS)
        .fold(String::new(), |mut list, problem| {
            let _ = writeln!(list, "- {problem}");
            list
        })
}

#[async_trait]
impl ToolHandler for SpecialistTools {
    async fn call(&self, tool: &str, arguments: Value) -> ToolReply {
        if tool != "submit_findings" {
            return read(&self.reader, tool, &arguments).await;
        }
        let mut submission = self.submission.lock().await;
        submission.attempts += 1;
        let problems = match list_field(&arguments, "findings") {
            Some(proposals) => self.take(&mut submission, &proposals).await,
            None => vec!["`findings` must be a list, empty if you found nothing".to_owned()],
        };
        if problems.is_empty() || submission.attempts > REPAIRS {
            return ToolReply::finished("Received.");
        }
        ToolReply::error(format!(
            "Not accepted yet:\n{}Mend these or leave them out, and submit the whole list again.",
            list_problems(&problems)
        ))
    }
}

impl SpecialistTools {
    /// A model may send again all that it found or only what it mended, so valid findings add up across calls.
    async fn take(&self, submission: &mut Submission, proposals: &[Value]) -> Vec<String> {
        let (mut valid, mut problems) = (Vec::<Finding>::new(), Vec::new());
        for (index, fields) in proposals.iter().enumerate() {
            let proposal = ProposedFinding {
                reviewer: &self.reviewer,
                fields,
            };
            match self.validator.examine(&proposal).await {
                Ok(finding) if valid.contains(&finding) => {}
                Ok(finding) => valid.push(finding),
                Err(problem) => {
                    let rejected = self.validator.rejected(&proposal, &problem);
                    submission.rejected.retain(|earlier| {
                        (&earlier.title, &earlier.path) != (&rejected.title, &rejected.path)
                    });
                    submission.rejected.push(rejected);
                    problems.push(format!("finding {}: {problem}", index + 1));
                }
            }
        }
        // The repair of a rejected finding does not replace another fault on the same lines.
        let is_repair = |finding: &Finding| {
            let mut rejected = submission.rejected.iter();
            rejected.any(|earlier| earlier.title == finding.title)
        };
        let resent: Vec<&Finding> = valid.iter().filter(|each| !is_repair(each)).collect();
        let again = |earlier: &Finding| {
            valid.contains(earlier) || resent.iter().any(|finding| finding.overlaps(earlier))
        };
        submission.findings.retain(|earlier| !again(earlier));
        let mended = |earlier: &Candidate| {
            matches!(earlier.fate, CandidateOutcome::Rejected(_))
                && valid.iter().any(|f| f.title == earlier.title)
        };
        submission.rejected.retain(|earlier| !mended(earlier));
        submission.findings.extend(valid);
        submission.well_formed = true;
        problems
    }
}
