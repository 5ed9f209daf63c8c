//! Single requests outside a review: no OpenCode, no retry and no budget.

use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;

use super::Attribution;
use super::exchange::Exchange;
use super::fault::{ErrorCause, ProviderError};
use super::ledger::bill;
use super::transcript::{ToolDefinition, Transcript};
use super::truncation;
use super::wire::{CacheBreakpoints, ModelAnswer, ModelRequest, StreamProgress};
use crate::config::{Effort, Model};
use crate::domain::{AgentFailure, FailureKind, Spend, Usage};

/// The call that every review depends on.
const PROBE_TOOL: &str = "submit_findings";
const PROBE_TIMEOUT: Duration = Duration::from_secs(90);
const QUESTION_TIMEOUT: Duration = Duration::from_secs(300);

/// Checks that the model can be reached with its real settings, and that it calls a tool.
pub async fn probe(
    http: &reqwest::Client,
    model: &Model,
    effort: Option<Effort>,
) -> Result<Spend, AgentFailure> {
    let conversation = Transcript {
        tools: vec![ToolDefinition {
            name: PROBE_TOOL.to_owned(),
            description: "Submits a review's findings.".to_owned(),
            schema: json!({"type": "object", "properties": {"findings": {"type": "array", "items": {"type": "string"}}}, "required": ["findings"]}),
        }],
        role: format!(
            "This is a connection test. Call the tool {PROBE_TOOL} with an empty list of findings, and say nothing."
        ),
        ..Transcript::default()
    };
    let request = ModelRequest {
        effort,
        ..single_request(model, &conversation, model.max_output)
    };
    let (answer, spend) = send(http, &request, "doctor", PROBE_TIMEOUT).await?;
    let fault = match answer.calls.first() {
        None if answer.cut => "reached its output limit before it called the tool",
        None => "did not call the tool it was asked to",
        Some(call) if call.name != PROBE_TOOL => "called a tool that it was not offered",
        Some(call) if call.input().is_none() => "called the tool with arguments that are not JSON",
        Some(_) => return Ok(spend),
    };
    let reason = format!(
        "{} answered, but {fault}; a review needs tool calls",
        model.id
    );
    Err(AgentFailure::new(FailureKind::NoSubmission, reason))
}

/// Asks one plain question.
pub async fn ask(
    http: &reqwest::Client,
    model: &Model,
    agent: &str,
    system: &str,
    user: &str,
    max_output: u64,
) -> Result<(String, Spend), AgentFailure> {
    let conversation = Transcript {
        system: system.to_owned(),
        role: user.to_owned(),
        ..Transcript::default()
    };
    let max_output = max_output.min(model.max_output);
    let request = single_request(model, &conversation, max_output);
    let (answer, spend) = send(http, &request, agent, QUESTION_TIMEOUT).await?;
    if answer.cut {
        let reason = format!(
            "the answer of {} was cut at the output limit of {max_output} tokens",
            model.id
        );
        return Err(AgentFailure::new(FailureKind::NoSubmission, reason));
    }
    Ok((answer.text, spend))
}

fn single_request<'a>(
    model: &'a Model,
    conversation: &'a Transcript,
    max_output: u64,
) -> ModelRequest<'a> {
    ModelRequest {
        model,
        conversation,
        max_output,
        effort: None,
        marks: CacheBreakpoints::default(),
        cache_key: None,
        reasoning_from: 0,
    }
}

async fn send(
    http: &reqwest::Client,
    request: &ModelRequest<'_>,
    agent: &str,
    limit: Duration,
) -> Result<(ModelAnswer, Spend), AgentFailure> {
    let (model, conversation) = (request.model, request.conversation);
    if !model.provider.missing.is_empty() {
        return Err(super::failback::lacks_variables(model));
    }
    let mut latest = StreamProgress::default();
    let exchange = async {
        let exchange = Exchange::new(http, request, agent, &Attribution::default())?;
        exchange
            .run(limit, &mut |progress| latest = *progress)
            .await
    };
    let answer = timeout(limit, exchange).await.unwrap_or_else(|_| {
        Err(ProviderError::new(
            ErrorCause::Stalled,
            "it did not finish in time",
        ))
    });
    let answer = answer.map_err(|fault| fault.failure(model))?;
    if let Some(counted) = latest.prompt {
        truncation::check(conversation, model.context, counted.prompt(), None)
            .map_err(|fault| fault.failure(model))?;
    }
    let size = conversation.prefix_size() + conversation.own_size();
    let worst = Usage {
        input: size.most,
        output: request.max_output,
        ..Usage::default()
    };
    Ok((answer, bill(model, &latest, worst, size.likely)))
}
