//! The coordinator's tools: reading, `spawn_reviewers`, and `submit_review` with its two chances to repair.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::join_all;
use serde_json::Value;
use tokio::sync::Mutex;

use super::Panel;
use super::batch::Batch;
use super::specialist_tools::read;
use crate::agent::tools::{ToolHandler, ToolReply};
use crate::decide::intake::{Fields, Rulings, SubmissionAnswer};
use crate::decide::triage::Assignment;
use crate::domain::{GENERAL, STANDARDS};
use crate::view::prompt;

const MAX_CALLED_IN: usize = 3;

#[derive(Default)]
pub struct BatchProgress {
    pub batch: Batch,
    pub rulings: Rulings,
    called_in: usize,
    /// By index, the candidates that came in a tool's answer, which a restart on another provider forgets.
    shown_later: Vec<(usize, String)>,
    /// A specialist that was called in failed.
    pub specialist_failed: bool,
}

pub struct CoordinatorTools {
    pub panel: Arc<Panel>,
    pub progress: Mutex<BatchProgress>,
}

#[async_trait]
impl ToolHandler for CoordinatorTools {
    async fn call(&self, tool: &str, arguments: Value) -> ToolReply {
        match tool {
            "spawn_reviewers" => self.spawn(&arguments).await,
            "submit_review" => {
                let BatchProgress {
                    batch,
                    rulings,
                    shown_later,
                    ..
                } = &mut *self.progress.lock().await;
                match rulings.take(&arguments, &batch.candidates, batch.previous_findings.len()) {
                    SubmissionAnswer::Accepted(text) => ToolReply::finished(text),
                    SubmissionAnswer::Repair(problems) => {
                        let unruled = shown_later
                            .iter()
                            .filter(|(at, _)| !rulings.has_ruled_on(*at));
                        let again: String = unruled.map(|(_, text)| text.as_str()).collect();
                        ToolReply::error(format!("{problems}{again}Submit again."))
                    }
                }
            }
            _ => read(&self.panel.reader, tool, &arguments).await,
        }
    }
}

impl CoordinatorTools {
    async fn spawn(&self, arguments: &Value) -> ToolReply {
        let panel = &self.panel;
        let mut progress = self.progress.lock().await;
        let mut calls = Vec::new();
        for call in Fields::of(arguments).list("reviewers").unwrap_or_default() {
            let fields = Fields::of(&call);
            let name = fields.text("name").or(call.as_str().map(str::to_owned));
            let name = name.unwrap_or_default().trim().to_lowercase();
            let Some(reviewer) = panel
                .reviewers
                .iter()
                .find(|reviewer| reviewer.name == name)
            else {
                let names: Vec<&str> = panel
                    .reviewers
                    .iter()
                    .map(|reviewer| reviewer.name.as_str())
                    .collect();
                return ToolReply::error(format!("`name` must be one of: {}.", names.join(", ")));
            };
            let assignment = Assignment {
                reviewer: reviewer.clone(),
                files: panel.follow_up_files(),
                holds_rules: [STANDARDS, GENERAL].contains(&name.as_str()),
            };
            calls.push((assignment, fields.text("question")));
        }
        let left = MAX_CALLED_IN - progress.called_in;
        if calls.is_empty() || calls.len() > left {
            return ToolReply::error(format!(
                "Name at least one reviewer; {left} more may be called in."
            ));
        }
        progress.called_in += calls.len();

        let findings = progress.batch.findings();
        let paths: Vec<String> = findings.map(|finding| finding.path.clone()).collect();
        let run = async |(assignment, question): &(Assignment, Option<String>)| match panel
            .planner
            .follow_up(assignment, &paths, question.as_deref())
            .await
        {
            Some(session) => {
                // When only replies are being heard, the whole change is shown and none of it is new.
                let unread = match panel.assignments.is_empty() {
                    true => &[][..],
                    false => &assignment.files,
                };
                panel
                    .run_session(session, unread, panel.coordinator_time() / 2)
                    .await
            }
            None => (Vec::new(), None),
        };
        let results = join_all(calls.iter().map(run)).await;

        let mut answer = String::new();
        for ((assignment, _), (findings, failure)) in calls.iter().zip(results) {
            let name = &assignment.reviewer.name;
            if let Some(failure) = failure {
                panel.record(|result| {
                    result
                        .missing
                        .push(format!("{name} failed: {}", failure.reason))
                });
                progress.specialist_failed = true;
                answer += &format!("{name} could not finish.\n");
            } else if findings.is_empty() {
                answer += &format!("{name} found nothing.\n");
            }
            for finding in findings {
                let at = progress.batch.candidates.len();
                let text = panel.evidence(std::slice::from_ref(&finding), &[]).await
                    + &prompt::candidate(at, &finding);
                answer += &text;
                progress.shown_later.push((at, text));
                progress.batch.candidates.push(finding);
            }
        }
        ToolReply::answer(answer)
    }
}
