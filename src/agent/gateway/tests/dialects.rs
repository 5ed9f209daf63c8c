//! What real servers do and a tidy one does not.

use std::sync::Arc;

use serde_json::{Value, json};

use super::bench::*;
use crate::agent::gateway::fault::{ErrorCause, ProviderError};
use crate::config::Protocol::{Anthropic, OpenaiChat, OpenaiResponses};
use crate::config::{Effort, Price};
use crate::domain::{FailureKind, Spend};

fn rejection(status: u16, body: &str) -> ProviderError {
    ProviderError::of_response(status, &Default::default(), body.as_bytes())
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

/// A call of `read` in Chat Completions, with no `finish_reason`, between these deltas and this usage.
fn chat(deltas: &[Value], usage: Value) -> String {
    let signature = json!({"google": {"thought_signature": "SEALED"}});
    let call = json!({"id": "t1", "function": {"name": "read", "arguments": "{}"}, "extra_content": signature});
    let mut events: Vec<Value> = deltas.iter().cloned().map(delta).collect();
    events.extend([
        delta(json!({"tool_calls": [call]})),
        json!({"usage": usage}),
    ]);
    sse(&events) + "data: [DONE]\n\n"
}

async fn bill_of(usage: Value) -> Spend {
    let stream = chat(&[], usage);
    let bench = Bench::start(OpenaiChat, move |_, _| Script::Send(200, stream.clone())).await;
    bench.agent(None).turn().await.unwrap();
    bench.gateway.spend()
}

#[test]
fn a_wait_is_read_wherever_the_provider_states_it() {
    for (body, milliseconds) in [
        (
            r#"[{"error":{"details":[{"retryDelay": "20.5s"}]}}]"#,
            Some(20_500),
        ),
        (r#"{"raw":"{\"retryDelay\":\"7s\"}"}"#, Some(7000)),
        ("Please retry in 41.837906927s.", Some(41_837)),
        (
            "Please retry after 20 seconds. To raise the limit",
            Some(20_000),
        ),
        ("Please try again in 1m30.5s.", Some(90_500)),
        ("Please try again in 250ms.", Some(250)),
        ("Try again in 2 minutes", Some(120_000)),
        ("Please try again in a moment.", None),
    ] {
        let wait = rejection(429, body).retry_after;
        assert_eq!(wait.map(|wait| wait.as_millis()), milliseconds, "{body}");
    }
}

#[test]
fn errors_of_real_servers_get_their_own_cure() {
    for (status, body, cause) in [
        (
            429,
            "You exceeded your current quota: GenerateRequestsPerDayPerProject",
            ErrorCause::DailyQuota,
        ),
        (
            400,
            "anthropic-workspace-id is required",
            ErrorCause::NoWorkspace,
        ),
        (
            400,
            r#"{"code":"tool_use_failed","failed_generation":"context length"}"#,
            ErrorCause::BadToolCall,
        ),
        (
            400,
            "property 'reasoning' is unsupported",
            ErrorCause::ReasoningField,
        ),
        (
            400,
            "Thought signature is not valid",
            ErrorCause::ForeignReasoning,
        ),
        (
            400,
            "The provided model identifier is invalid.",
            ErrorCause::UnknownModel,
        ),
    ] {
        assert_eq!(rejection(status, body).cause, cause, "{body}");
    }
}

#[test]
fn the_error_behind_a_router_is_shown() {
    let raw = json!({"error": {"message": "top_k is not supported"}}).to_string();
    let error = json!({"message": "Provider returned error", "metadata": {"raw": raw, "provider_name": "Upstream"}});
    let expected = "Provider returned error, from Upstream: top_k is not supported";
    assert_eq!(ProviderError::of_event(&error).detail, expected);
    let body = json!({"error": error}).to_string();
    assert_eq!(rejection(400, &body).detail, format!("HTTP 400 {expected}"));
}

#[tokio::test]
async fn the_reason_that_follows_a_failed_response_is_read() {
    let stream = sse(&[
        json!({"type": "response.failed", "response": {"status": "failed", "error": null}}),
        json!({"type": "error", "error": {"type": "too_many_requests", "message": "Retry after 3600 seconds"}}),
    ]);
    let bench = Bench::start(OpenaiResponses, move |_, _| {
        Script::Send(200, stream.clone())
    })
    .await;
    let mut agent = bench.agent(None);
    assert_eq!(agent.turn().await, None);
    assert!(agent.handle.failed().await.reason.contains("rate limited"));
    assert_eq!((bench.seen().len(), bench.gateway.spend().usd), (3, 0.0));
}

#[tokio::test]
async fn an_error_inside_a_stream_costs_the_prompt_and_what_arrived() {
    let stream = sse(&[
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 100}}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Well"}}),
        json!({"type": "error", "error": {"type": "invalid_request_error"}}),
    ]);
    let bench = Bench::start(Anthropic, move |_, _| Script::Send(200, stream.clone())).await;
    assert_eq!(bench.agent(None).turn().await, None);
    let usage = bench.gateway.spend().usage;
    assert_eq!((usage.input, usage.output), (100, 4));
}

#[tokio::test]
async fn the_bill_is_the_stated_cost_or_else_follows_the_last_count() {
    let moonshot =
        bill_of(json!({"prompt_tokens": 150, "completion_tokens": 10, "cached_tokens": 50}));
    let usage = moonshot.await.usage;
    assert_eq!((usage.input, usage.cache_read, usage.output), (100, 50, 10));
    assert_eq!(bill_of(json!({"cost": 0.25})).await.usd, 0.25);
    let own_key =
        json!({"cost": 0.25, "is_byok": true, "cost_details": {"upstream_inference_cost": 0.5}});
    assert_eq!(bill_of(own_key).await.usd, 0.75);
}

#[tokio::test]
async fn reasoning_goes_back_as_it_came_until_the_server_refuses_the_field() {
    let piece = |words: &str, signature: &str| {
        let block = json!({"type": "thinking", "thinking": words, "signature": signature});
        json!({"reasoning": words, "reasoning_content": "", "thinking_blocks": [block]})
    };
    let stream = chat(
        &[piece("Read ", ""), piece("it.", ""), piece("", "c2ln")],
        Value::Null,
    );
    let bench = Bench::start(OpenaiChat, move |n, _| match n {
        1 => Script::Send(400, "property 'reasoning' is unsupported".into()),
        _ => Script::Send(200, stream.clone()),
    })
    .await;
    let mut agent = bench.agent(None);
    for _ in 0..3 {
        agent.turn().await.unwrap();
    }
    let seen = bench.seen();
    let said = &seen[1].1["messages"][2];
    for (field, whole) in piece("Read it.", "c2ln").as_object().unwrap() {
        assert_eq!(&said[field], whole, "{said}");
    }
    assert!(said.to_string().contains("SEALED") && said.get("reasoning_details").is_none());
    let last = seen[3].1.to_string();
    assert!(
        !last.contains("reasoning") && !last.contains("SEALED"),
        "{last}"
    );
    assert_eq!(seen.len(), 4);
}

#[tokio::test]
async fn the_note_to_submit_is_part_of_the_last_tool_result() {
    let bench = Bench::start(OpenaiChat, |_, _| {
        Script::Send(200, answer(OpenaiChat, true))
    })
    .await;
    let mut agent = bench.agent(None);
    while agent.turn().await.is_some() {}
    let (_, body) = &bench.seen()[3];
    let last = body["messages"].as_array().unwrap().last().unwrap();
    assert_eq!(last["role"], "tool");
    assert!(
        last["content"]
            .as_str()
            .unwrap()
            .starts_with("fn main\n\nYou are near your limit")
    );
}

#[tokio::test]
async fn a_rejected_tool_call_is_asked_for_again_and_then_of_the_next_model() {
    let bench = Bench::start(Anthropic, |n, _| match n {
        0..3 => Script::Send(400, r#"{"error":{"code":"tool_use_failed"}}"#.into()),
        _ => reads(),
    })
    .await;
    assert!(bench.agent(None).turn().await.is_some());
    assert_eq!(bench.models_asked(), ["new", "new", "new", "old"]);
}

#[tokio::test]
async fn an_answer_to_a_prompt_that_was_cut_is_not_used() {
    let bench = Bench::start(Anthropic, |_, _| reads()).await;
    let mut agent = bench.agent(None);
    agent.messages[0]["content"] = json!("A long change. ".repeat(2000));
    assert_eq!(agent.turn().await, None);
    let failure = agent.handle.failed().await;
    assert_eq!(failure.kind, FailureKind::ContextOverflow);
    assert!(failure.reason.contains("OLLAMA_CONTEXT_LENGTH"));
}

#[tokio::test]
async fn the_effort_of_a_class_replaces_a_models_own_and_is_not_forced_on_a_failback() {
    let bench = Bench::start(Anthropic, |n, _| match n {
        0 => Script::Send(429, "Try again in 1h".into()),
        _ => reads(),
    })
    .await;
    bench.change_model("a/new", |model| {
        let own = json!({"effort": "medium"});
        model.request.insert("output_config".into(), own);
    });
    (bench.routes).send_modify(|routes| Arc::make_mut(routes).effort.standard = Some(Effort::High));
    bench.agent(None).turn().await.unwrap();
    let seen = bench.seen();
    assert_eq!(seen[0].1["output_config"], json!({"effort": "high"}));
    assert_eq!(seen[1].1.get("output_config"), None);
}

#[tokio::test]
async fn cached_tokens_count_towards_a_price_tier() {
    for (above, factor) in [(150, 1.0), (149, 2.0)] {
        let bench = Bench::start(Anthropic, |_, _| reads()).await;
        let doubled = Price {
            input: 6.0,
            output: 30.0,
            cache_read: 0.6,
            cache_write: 7.5,
        };
        bench.change_model("a/new", |model| {
            model.price_tiers = [(above, doubled)].into()
        });
        bench.agent(None).turn().await.unwrap();
        let spend = bench.gateway.spend();
        assert_eq!(spend.usd, factor * PRICE.of(&spend.usage));
    }
}
