//! What each protocol's provider is sent, and what is made of its answers.

use serde_json::{Value, json};

use super::bench::*;
use crate::agent::gateway::fault::{ErrorCause, ProviderError};
use crate::agent::gateway::transcript::Transcript;
use crate::agent::gateway::wire::{CacheBreakpoints, ModelRequest};
use crate::agent::gateway::{ask, probe};
use crate::config::Protocol::{Anthropic, OpenaiChat, OpenaiResponses};
use crate::config::{Environment, Layers, Overrides};
use crate::domain::{FailureKind, ModelClass, Usage};

#[tokio::test]
async fn a_reminder_a_ticket_and_the_bill_make_the_round_trip() {
    for protocol in [Anthropic, OpenaiChat, OpenaiResponses] {
        let bench = Bench::start(protocol, move |n, _| {
            Script::Send(200, answer(protocol, n > 0))
        })
        .await;
        let mut agent = bench.agent(None);
        assert_eq!(
            agent.turn().await.unwrap(),
            json!({"path": "a.rs", "ticket": agent.handle.ticket()})
        );
        agent.turn().await.unwrap();
        agent.handle.submitted();
        assert_eq!(agent.turn().await, None);

        let seen = bench.seen();
        let (headers, last) = (&seen[2].0, seen[2].1.to_string());
        assert_eq!(seen.len(), 3);
        assert_eq!(last.matches("SEALED").count(), 2, "{last}");
        let places = ["Your role.", "Fine.", "Call submit now", "a.rs", "fn main"]
            .map(|text| last.find(text).unwrap());
        assert!(places.is_sorted(), "{last}");
        assert!(
            !last.contains(agent.handle.ticket())
                && !last.contains(agent.handle.separator().trim())
        );
        assert_eq!(headers["x-api-key"], KEY);
        assert_eq!(
            headers["x-who"],
            r#"{"project":"shop","author":"Zo\u00eb","agent":"security"}"#
        );
        assert!(!headers.contains_key("x-opencode-session-id"));
        let spend = agent.handle.finish().spend;
        assert_eq!(
            spend.usage,
            Usage {
                input: 300,
                output: 30,
                cache_read: 150,
                cache_write: 0
            }
        );
        assert!((spend.usd - PRICE.of(&spend.usage)).abs() < 1e-9);
    }
}

#[tokio::test]
async fn a_half_written_call_is_dropped_and_reminded_twice() {
    let call = json!({"index": 0, "id": "t1", "function": {"name": "submit", "arguments": "{\"findings\": ["}});
    let cut =
        sse(&[json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "length"}]})]);
    let bench = Bench::start(OpenaiChat, move |_, _| Script::Send(200, cut.clone())).await;
    let mut agent = bench.agent(None);
    assert_eq!(agent.turn().await, None);
    assert_eq!(agent.handle.failed().await.kind, FailureKind::NoSubmission);
    assert!(!bench.seen()[2].1.to_string().contains("assistant"));
    assert_eq!(
        bench.gateway.spend().usage.output,
        3 * 16_000,
        "no usage came"
    );
}

#[tokio::test]
async fn plain_json_answers_a_question_but_fails_the_probe() {
    let bodies = [
        (
            Anthropic,
            json!({"content": [{"type": "text", "text": "Yes"}]}),
        ),
        (
            OpenaiChat,
            json!({"choices": [{"message": {"content": "Yes"}}]}),
        ),
        (
            OpenaiResponses,
            json!({"output": [{"type": "message", "content": [{"text": "Yes"}]}]}),
        ),
    ];
    for (protocol, body) in bodies {
        let bench = Bench::start(protocol, move |n, _| {
            Script::Send(
                200,
                if n < 2 {
                    body.to_string()
                } else {
                    answer(protocol, true).replace("\"read\"", "\"submit_findings\"")
                },
            )
        })
        .await;
        let model = bench.routes.borrow().models["a/new"].clone();
        assert_eq!(
            ask(&bench.http, &model, "judge", "", "Well?", 100)
                .await
                .unwrap()
                .0,
            "Yes"
        );
        assert_eq!(
            probe(&bench.http, &model, None).await.unwrap_err().kind,
            FailureKind::NoSubmission
        );
        assert_eq!(
            probe(&bench.http, &model, None)
                .await
                .unwrap()
                .usage
                .total(),
            160
        );
    }
}

#[test]
fn default_models_get_their_own_settings_and_cache_marks() {
    let conversation = Transcript {
        shared: "S".into(),
        role: "R".into(),
        ..Transcript::default()
    };
    let marked = json!([{"role": "user", "content": [
        {"type": "text", "text": "S", "cache_control": {"type": "ephemeral"}}, {"type": "text", "text": "R"}]}]);
    let expectations = [
        (
            "ANTHROPIC",
            json!({"max_tokens": 9, "messages": marked, "thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": "medium"}}),
        ),
        (
            "OPENROUTER",
            json!({"max_tokens": 9, "messages": marked, "reasoning": {"effort": "medium"}, "stream_options": {"include_usage": true}}),
        ),
        (
            "OPENAI",
            json!({
            "max_output_tokens": 9, "reasoning": {"effort": "medium"}, "store": false, "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": "k", "prompt_cache_options": {"mode": "explicit"},
            "input": [{"role": "user", "content": [
                {"type": "input_text", "text": "S", "prompt_cache_breakpoint": {"mode": "explicit"}}, {"type": "input_text", "text": "R"}]}]}),
        ),
    ];
    for (provider, mut expected) in expectations {
        let variables = [
            (format!("{provider}_API_KEY"), KEY),
            (format!("{provider}_BASE_URL"), "http://127.0.0.1:9/v1"),
        ];
        let config = Layers::new(
            None,
            Overrides::default(),
            &Environment::from_iter(variables),
        )
        .unwrap()
        .config()
        .unwrap();
        for class in [ModelClass::Top, ModelClass::Standard, ModelClass::Light] {
            let model = &config.routes.chain("any", class)[0];
            let marks = CacheBreakpoints {
                shared: true,
                ..CacheBreakpoints::default()
            };
            let request = ModelRequest {
                effort: None,
                model,
                conversation: &conversation,
                max_output: 9,
                marks,
                cache_key: Some("k"),
                reasoning_from: 0,
            };
            (expected["model"], expected["stream"]) = (json!(model.name), Value::Bool(true));
            assert_eq!(request.body(), expected);
        }
    }
}

#[test]
fn errors_are_sorted_by_body_and_then_by_status() {
    for (status, body, cause) in [
        (302, "", ErrorCause::KeyRefused),
        (400, "Your credit balance is too low", ErrorCause::NoCredit),
        (400, "Prompt is too long", ErrorCause::Overflow),
        (
            400,
            "input length and `max_tokens` exceed context limit",
            ErrorCause::NoRoomForOutput,
        ),
        (
            400,
            "Invalid `signature` in `thinking` block",
            ErrorCause::ForeignReasoning,
        ),
        (400, "503 overloaded", ErrorCause::BadRequest),
        (402, "", ErrorCause::NoCredit),
        (403, "", ErrorCause::KeyRefused),
        (
            403,
            r#"{"error":{"code":"model_not_found"}}"#,
            ErrorCause::UnknownModel,
        ),
        (
            400,
            r#"[{"error":{"message":"API key not valid."}}]"#,
            ErrorCause::KeyRefused,
        ),
        (
            400,
            r#"{"error":"Incorrect API key provided: xa***"}"#,
            ErrorCause::KeyRefused,
        ),
        (403, "flagged by moderation", ErrorCause::Refusal),
        (404, "", ErrorCause::UnknownModel),
        (429, "insufficient_quota", ErrorCause::NoCredit),
        (429, "You exceeded your current quota", ErrorCause::NoCredit),
        (
            429,
            "You exceeded your current quota. RESOURCE_EXHAUSTED",
            ErrorCause::RateLimited,
        ),
        (
            429,
            "too many tokens for your context window",
            ErrorCause::RateLimited,
        ),
        (502, "<html>", ErrorCause::ServerError),
        (529, "", ErrorCause::Overloaded),
    ] {
        assert_eq!(
            ProviderError::of_response(status, &Default::default(), body.as_bytes()).cause,
            cause,
            "{status} {body}"
        );
    }
    for (error, cause) in [
        (json!({"type": "overloaded_error"}), ErrorCause::Overloaded),
        (
            json!({"code": "context_length_exceeded"}),
            ErrorCause::Overflow,
        ),
        (json!({"code": 429}), ErrorCause::RateLimited),
        (json!("it broke"), ErrorCause::ServerError),
    ] {
        assert_eq!(ProviderError::of_event(&error).cause, cause, "{error}");
    }
}

#[tokio::test]
async fn reasoning_that_only_the_total_counts_is_billed_as_output() {
    let body = json!({
        "choices": [{"message": {"content": "Yes"}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 72},
    });
    let bench = Bench::start(OpenaiChat, move |_, _| Script::Send(200, body.to_string())).await;
    let model = bench.routes.borrow().models["a/new"].clone();
    let answer = ask(&bench.http, &model, "judge", "", "Well?", 100).await;
    assert_eq!(answer.unwrap().1.usage.output, 62);
}
