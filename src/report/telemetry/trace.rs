//! A run as spans under OpenTelemetry's GenAI conventions (1.41): the run, its agents, and their model calls.

use std::collections::HashMap;
use std::time::SystemTime;

use serde_json::{Value, json};

use super::events::{Identity, error_kind};
use super::otlp::{Kind, Span};
use crate::domain::{AgentOutcome, Completion, ModelCall, RecordedEvent, Report, RunEvent, Spend};

/// Keeps the request near a megabyte. The run's span counts the calls that were left out.
const MAX_CALL_SPANS: usize = 1000;

pub fn spans(
    identity: &Identity,
    report: &Report,
    history: &[RecordedEvent],
    now: SystemTime,
) -> Vec<Span> {
    let root = new_id();
    let mut ids = HashMap::new();
    let (mut spans, mut calls) = (Vec::new(), Vec::new());
    for RecordedEvent { at, event } in history {
        match event {
            RunEvent::AgentFinished(agent) => {
                let span = agent_span(agent, *at, root);
                ids.insert(&agent.label, span.id);
                spans.push(span);
            }
            RunEvent::ModelCall(call) => calls.push(call),
            _ => {}
        }
    }
    let dropped = calls.len().saturating_sub(MAX_CALL_SPANS);
    spans.extend(
        (calls.into_iter().take(MAX_CALL_SPANS))
            .map(|call| call_span(call, ids.get(&call.agent).copied().unwrap_or(root))),
    );

    let incomplete = (report.completion() == Completion::Incomplete).then_some("incomplete");
    spans.push(Span {
        id: root,
        parent: None,
        name: "invoke_workflow review".to_owned(),
        kind: Kind::Internal,
        start: identity.started,
        end: now,
        attributes: vec![
            ("gen_ai.operation.name", json!("invoke_workflow")),
            ("gen_ai.workflow.name", json!("review")),
            ("tribunal.run_id", json!(identity.run_id)),
            ("tribunal.project", json!(identity.project(report))),
            ("tribunal.merge_request", json!(identity.iid)),
            ("tribunal.pipeline_id", json!(identity.pipeline_id)),
            ("tribunal.job_id", json!(identity.job_id)),
            ("tribunal.status", json!(report.completion())),
            ("tribunal.verdict", json!(report.verdict())),
            (
                "tribunal.tier",
                json!(report.tier.as_ref().map(|(tier, _)| tier)),
            ),
            ("tribunal.cost_usd", json!(report.spend.cost_usd())),
            (
                "tribunal.dropped_spans",
                json!((dropped > 0).then_some(dropped)),
            ),
        ],
        error: error_kind(report).or(incomplete).map(str::to_owned),
    });
    spans
}

fn agent_span(agent: &AgentOutcome, end: SystemTime, parent: u64) -> Span {
    let mut attributes = operation("invoke_agent", &agent.model, agent.spend);
    attributes.extend([
        ("gen_ai.agent.name", json!(agent.name)),
        ("tribunal.turns", json!(agent.turns)),
    ]);
    let kind = json!(agent.failure.as_ref().map(|failure| failure.kind));
    Span {
        id: new_id(),
        parent: Some(parent),
        name: format!("invoke_agent {}", agent.name),
        kind: Kind::Internal,
        start: end - agent.duration,
        end,
        attributes,
        error: kind.as_str().map(str::to_owned),
    }
}

fn call_span(call: &ModelCall, parent: u64) -> Span {
    Span {
        id: new_id(),
        parent: Some(parent),
        name: format!("chat {}", provider_and_model(&call.model).1),
        kind: Kind::Client,
        start: call.started,
        end: call.started + call.duration,
        attributes: operation("chat", &call.model, call.spend),
        error: call.error.map(str::to_owned),
    }
}

fn operation(name: &str, model: &str, spend: Spend) -> Vec<(&'static str, Value)> {
    let ((provider, model), usage) = (provider_and_model(model), spend.usage);
    vec![
        ("gen_ai.operation.name", json!(name)),
        ("gen_ai.provider.name", json!(provider)),
        ("gen_ai.request.model", json!(model)),
        // The conventions count cached tokens as input too.
        ("gen_ai.usage.input_tokens", json!(usage.prompt())),
        ("gen_ai.usage.output_tokens", json!(usage.output)),
        (
            "gen_ai.usage.cache_read.input_tokens",
            json!(usage.cache_read),
        ),
        (
            "gen_ai.usage.cache_creation.input_tokens",
            json!(usage.cache_write),
        ),
        ("tribunal.cost_usd", json!(spend.cost_usd())),
    ]
}

/// With the conventions' name for the provider, where they have one.
fn provider_and_model(id: &str) -> (&str, &str) {
    match id.split_once('/').unwrap_or(("unknown", id)) {
        ("azure", model) => ("azure.ai.openai", model),
        ("cloudflare-anthropic", model) => ("anthropic", model),
        ("cloudflare-openai", model) => ("openai", model),
        other => other,
    }
}

fn new_id() -> u64 {
    fastrand::u64(1..)
}
