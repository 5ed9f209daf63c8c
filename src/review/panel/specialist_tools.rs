//! A specialist's tools: reading, and `submit_findings`.

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::Mutex;

use super::FindingValidator;
use super::evidence::Lookups;
use crate::agent::tools::{RepositoryTools, ToolHandler, ToolReply};
use crate::decide::intake::{Submission, SubmissionAnswer, SubmittedList};
use crate::decide::reconcile::FileTexts;

#[derive(Default)]
pub struct SpecialistProgress {
    pub submission: Submission,
    pub lookups: Lookups,
    /// Why we could not check its findings. That is not the model's mistake, so it is not asked for a repair.
    pub our_failure: Option<String>,
}

pub struct SpecialistTools {
    pub reviewer: String,
    pub reader: RepositoryTools,
    pub validator: FindingValidator,
    pub progress: Mutex<SpecialistProgress>,
}

/// The answer to a reading tool or, failing that, to an unknown one.
pub async fn read(reader: &RepositoryTools, tool: &str, arguments: &Value) -> ToolReply {
    match reader.call(tool, arguments).await {
        Some(Ok(text)) => ToolReply::answer(text),
        Some(Err(problem)) => ToolReply::error(problem),
        None => ToolReply::error("There is no such tool."),
    }
}

#[async_trait]
impl ToolHandler for SpecialistTools {
    async fn call(&self, tool: &str, arguments: Value) -> ToolReply {
        if tool != "submit_findings" {
            let reply = read(&self.reader, tool, &arguments).await;
            if !reply.failed {
                self.progress
                    .lock()
                    .await
                    .lookups
                    .note(tool, &arguments, &reply.text);
            }
            return reply;
        }
        let mut progress = self.progress.lock().await;
        let list = SubmittedList::read(&arguments);
        let texts = self
            .validator
            .texts(list.paths(&self.validator.change))
            .await;
        let texts = texts.unwrap_or_else(|error| {
            progress.our_failure = Some(format!("its findings could not be checked: {error:#}"));
            FileTexts::new()
        });
        let checker = self.validator.checker();
        match progress
            .submission
            .take(&checker, &self.reviewer, &list, &texts)
        {
            _ if progress.our_failure.is_some() => ToolReply::finished("Received."),
            SubmissionAnswer::Accepted(text) => ToolReply::finished(text),
            SubmissionAnswer::Repair(text) => ToolReply::error(text),
        }
    }
}
