//! Reads a provider's error: what should follow from it, its real message, and the wait that it asks for.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::fault::{ErrorCause, ProviderError};

const CREDIT: &[&str] = &[
    "insufficient_quota",
    "billing_error",
    "credit balance",
    "credit_balance",
    "insufficient credits",
    "insufficient balance",
    "out of credit",
    "spend_limit",
    "usage_limit_exceeded",
    "reached your specified",
    "daily free allocation",
];
const OVERFLOW: &[&str] = &[
    "prompt is too long",
    "context_length_exceeded",
    "context window",
    "context length",
    "context limit",
    "context size",
    "input is too long",
    "request_too_large",
    "exceeds the maximum number of tokens",
];
const OUTPUT_LIMIT: &[&str] = &[
    "max_tokens",
    "max_completion_tokens",
    "in the completion",
    "in the output",
];
const REASONING: &[&str] = &[
    "invalid_encrypted_content",
    "`thinking`",
    "`redacted_thinking`",
    "type 'reasoning'",
    "thought_signature",
    "thought signature",
];
const REASONING_FIELD: &[&str] = &["reasoning", "thinking_blocks"];
const BAD_TOOL_CALL: &[&str] = &[
    "tool_use_failed",
    "output_parse_failed",
    "error parsing tool call",
];
const DAILY: &[&str] = &[
    "perday",
    "per day",
    "per-day",
    "per_day",
    "daily",
    "per 86400s",
];
const UNKNOWN_MODEL: &[&str] = &[
    "model_not_found",
    "not a valid model",
    "model identifier is invalid",
    "have access to the model",
];
const REFUSAL: &[&str] = &[
    "content_filter",
    "content_policy",
    "invalid_prompt",
    "cyber_policy",
    "moderation",
    "guardrail",
];

/// An error inside a stream has no status. These names stand for one.
const STATUS_OF_NAME: &[(&str, u16)] = &[
    ("authentication_error", 401),
    ("invalid_api_key", 401),
    ("permission_error", 403),
    ("not_found", 404),
    ("rate_limit", 429),
    ("too_many_requests", 429),
    ("resource_exhausted", 429),
    ("throttling", 429),
    ("overloaded", 529),
    ("invalid_request", 400),
];

/// Google's `"retryDelay": "20.5s"`, Azure's "retry after 20 seconds" and OpenAI's "try again in 1m30s".
static WAIT_IN_WORDS: LazyLock<Regex> = LazyLock::new(|| {
    let introduction = r#"retrydelay[\\": ]+|(?:retry|try again) (?:after|in) |please wait "#;
    Regex::new(&format!(
        r"(?:{introduction})((?:[0-9]+(?:\.[0-9]+)? ?[a-z]+)+)"
    ))
    .expect("the pattern is a constant that the tests compile")
});

impl ProviderError {
    pub fn of_response(status: u16, headers: &HeaderMap, body: &[u8]) -> Self {
        let text = String::from_utf8_lossy(body);
        let lower_case = text.to_lowercase();
        let retry_after = wait_in_headers(headers).or_else(|| wait_in_words(&lower_case));
        let message = match serde_json::from_slice(body) {
            Ok(json) => message_in(&json),
            Err(_) if text.trim_start().starts_with('<') => String::new(),
            Err(_) => text.to_string(),
        };
        Self {
            cause: classify(status, &lower_case, retry_after.is_some()),
            detail: format!("HTTP {status} {message}"),
            retry_after,
        }
    }

    /// An error that arrived after a 200.
    pub fn of_event(error: &Value) -> Self {
        let text = error.to_string().to_lowercase();
        let retry_after = wait_in_words(&text);
        let numbered = ["code", "status_code"]
            .iter()
            .filter_map(|field| error[field].as_u64())
            .find(|code| (400..600).contains(code));
        let named = STATUS_OF_NAME.iter().find(|(name, _)| text.contains(name));
        let status = numbered
            .map(|code| code as u16)
            .or(named.map(|(_, status)| *status));
        // Overflows and refusals have codes of their own, with no status beside them.
        let cause = match classify(status.unwrap_or(400), &text, retry_after.is_some()) {
            ErrorCause::BadRequest | ErrorCause::ReasoningField if status.is_none() => {
                ErrorCause::ServerError
            }
            cause => cause,
        };
        Self {
            cause,
            detail: message_in(error),
            retry_after,
        }
    }
}

/// The body comes before the status: exhausted credit may be a 400 or a 429.
fn classify(status: u16, text: &str, may_wait: bool) -> ErrorCause {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    match status {
        // An access proxy sends a stranger to its login page.
        300..=399 | 401 | 407 => ErrorCause::KeyRefused,
        // It quotes what the model wrote, which may hold any of the words below.
        400..=599 if says(BAD_TOOL_CALL) => ErrorCause::BadToolCall,
        400..=499 if says(CREDIT) => ErrorCause::NoCredit,
        400..=403 if says(&["anthropic-workspace-id"]) => ErrorCause::NoWorkspace,
        429 if says(DAILY) => ErrorCause::DailyQuota,
        // OpenAI's words when a proxy drops its code. Google has the same words for a rate limit.
        400..=499 if says(&["exceeded your current quota"]) => {
            match may_wait || says(&["resource_exhausted"]) {
                true => ErrorCause::RateLimited,
                false => ErrorCause::NoCredit,
            }
        }
        // OpenRouter's way of saying that requests in flight hold the credit.
        402 if may_wait => ErrorCause::RateLimited,
        402 => ErrorCause::NoCredit,
        429 => ErrorCause::RateLimited,
        413 => ErrorCause::Overflow,
        400..=499 if says(OVERFLOW) && says(OUTPUT_LIMIT) => ErrorCause::NoRoomForOutput,
        400..=599 if says(OVERFLOW) => ErrorCause::Overflow,
        400..=499 if says(REFUSAL) => ErrorCause::Refusal,
        400 | 403 if says(UNKNOWN_MODEL) => ErrorCause::UnknownModel,
        403 => ErrorCause::KeyRefused,
        400 if says(&["api key not valid", "api_key_invalid", "incorrect api key"]) => {
            ErrorCause::KeyRefused
        }
        400..=499 if says(REASONING) => ErrorCause::ForeignReasoning,
        400 | 422 if says(REASONING_FIELD) => ErrorCause::ReasoningField,
        404 => ErrorCause::UnknownModel,
        503 | 529 => ErrorCause::Overloaded,
        408 | 409 | 500.. => ErrorCause::ServerError,
        _ => ErrorCause::BadRequest,
    }
}

/// With the other provider's message, where a router passes that on behind one of its own.
pub fn message_in(error: &Value) -> String {
    let own = own_message(error);
    let metadata = &error.get("error").unwrap_or(error)["metadata"];
    let passed_on = match &metadata["raw"] {
        Value::String(raw) => {
            serde_json::from_str(raw).map_or_else(|_| raw.clone(), |body| own_message(&body))
        }
        body => own_message(body),
    };
    match (passed_on.as_str(), metadata["provider_name"].as_str()) {
        ("", None) => own,
        ("", Some(provider)) => format!("{own}, from {provider}"),
        (_, None) => format!("{own}: {passed_on}"),
        (_, Some(provider)) => format!("{own}, from {provider}: {passed_on}"),
    }
}

fn own_message(error: &Value) -> String {
    let places = [
        "/error/message",
        "/errors/0/message",
        "/error/0/message",
        "/0/error/message",
        "/message",
        "/Message",
        "/error_description",
        "/error",
        "/detail",
        "/detail/0/msg",
        "",
    ];
    let found = places
        .iter()
        .find_map(|place| error.pointer(place)?.as_str());
    found.unwrap_or_default().to_owned()
}

fn wait_in_words(lower_case: &str) -> Option<Duration> {
    let waits = WAIT_IN_WORDS.captures_iter(lower_case);
    let waits = waits.filter_map(|found| {
        let words = found[1].replace("milliseconds", "ms");
        humantime::parse_duration(&words).ok()
    });
    waits.max()
}

pub fn wait_in_headers(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name: &str, unit: f64| {
        Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * unit).ok()
    };
    number("retry-after-ms", 0.001)
        .or_else(|| number("retry-after", 1.0))
        .or_else(|| {
            let date = chrono::DateTime::parse_from_rfc2822(header("retry-after")?).ok()?;
            (date.to_utc() - chrono::Utc::now()).to_std().ok()
        })
}
