//! Sorts what went wrong with a request by what should follow from it.

use std::time::Duration;

use reqwest::header::HeaderMap;
use secrecy::ExposeSecret;
use serde_json::Value;

use crate::config::Model;
use crate::domain::{AgentFailure, FailureKind, ModelCall};
use crate::sanitize::{clip, one_line};

const QUOTED_CHARACTERS: usize = 300;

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
    ("overloaded", 529),
    ("invalid_request", 400),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    RateLimited,
    Overloaded,
    ServerError,
    Unreachable,
    Cut,
    Stalled,
    KeyRefused,
    NoCredit,
    UnknownModel,
    Overflow,
    /// The prompt fits the context, but not with this output limit.
    NoRoomForOutput,
    /// The model cannot read the reasoning in the history.
    ForeignReasoning,
    Refusal,
    BadRequest,
    Malformed,
}

#[derive(Debug, Clone)]
pub struct ProviderError {
    pub cause: Cause,
    /// May be the provider's own text.
    pub detail: String,
    pub retry_after: Option<Duration>,
}

impl Cause {
    /// Whether waiting, or another model, may mend it.
    pub fn is_outage(self) -> bool {
        matches!(
            self,
            Self::RateLimited
                | Self::Overloaded
                | Self::ServerError
                | Self::Unreachable
                | Self::Cut
                | Self::Stalled
        )
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::RateLimited => "rate limited",
            Self::Overloaded => "overloaded",
            Self::ServerError => "server error",
            Self::Unreachable => "unreachable",
            Self::Cut => "stream cut",
            Self::Stalled => "stalled",
            Self::KeyRefused => "key refused",
            Self::NoCredit => "no credit",
            Self::UnknownModel => "unknown model",
            Self::Overflow | Self::NoRoomForOutput => "context overflow",
            Self::ForeignReasoning => "reasoning refused",
            Self::Refusal => ModelCall::REFUSAL,
            Self::BadRequest => "bad request",
            Self::Malformed => "malformed answer",
        }
    }
}

impl ProviderError {
    pub fn new(cause: Cause, detail: impl Into<String>) -> Self {
        Self {
            cause,
            detail: detail.into(),
            retry_after: None,
        }
    }

    pub fn of_response(status: u16, headers: &HeaderMap, body: &[u8]) -> Self {
        let text = String::from_utf8_lossy(body);
        let retry_after = retry_after(headers);
        let message = match serde_json::from_slice(body) {
            Ok(json) => message_in(&json),
            Err(_) if text.trim_start().starts_with('<') => String::new(),
            Err(_) => text.to_string(),
        };
        Self {
            cause: classify(status, &text.to_lowercase(), retry_after.is_some()),
            detail: format!("HTTP {status} {message}"),
            retry_after,
        }
    }

    /// An error that arrived after a 200.
    pub fn of_event(error: &Value) -> Self {
        let text = error.to_string().to_lowercase();
        let numbered = error["code"]
            .as_u64()
            .filter(|code| (400..600).contains(code));
        let named = STATUS_OF_NAME.iter().find(|(name, _)| text.contains(name));
        let status = numbered
            .map(|code| code as u16)
            .or(named.map(|(_, status)| *status));
        // Overflows and refusals have codes of their own, with no status beside them.
        let cause = match (status, classify(400, &text, false)) {
            (Some(status), _) => classify(status, &text, false),
            (None, Cause::BadRequest) => Cause::ServerError,
            (None, cause) => cause,
        };
        Self::new(cause, message_in(error))
    }

    /// The failure of an agent that this fault ends.
    pub fn failure(&self, model: &Model) -> AgentFailure {
        let (id, provider) = (&model.id, &model.provider.name);
        let detail = self.quoted(model);
        let variables: Vec<&str> = model
            .provider
            .credentials
            .iter()
            .map(|each| each.variable.as_str())
            .collect();
        let variables = match variables.join(" and ") {
            none if none.is_empty() => format!("api_key_env under [providers.{provider}]"),
            some => some,
        };
        let (kind, reason) = match self.cause {
            Cause::KeyRefused if self.detail.starts_with("HTTP 3") => (
                FailureKind::Setup,
                format!(
                    "{provider} redirects elsewhere{detail}, and no key follows; set its base_url to the final address, or if that is a sign-in page, check {variables}"
                ),
            ),
            Cause::KeyRefused => (
                FailureKind::Setup,
                format!("{provider} refused the credentials{detail}; check {variables}"),
            ),
            Cause::NoCredit => (
                FailureKind::Setup,
                format!(
                    "{provider} has no credit left for this key{detail}; add credit, or change {variables}"
                ),
            ),
            Cause::UnknownModel => (
                FailureKind::Setup,
                format!(
                    "{provider} does not know {id}{detail}; check the model's name and the provider's base_url"
                ),
            ),
            Cause::Overflow | Cause::NoRoomForOutput => (
                FailureKind::ContextOverflow,
                format!("the prompt is too long for {id}{detail}"),
            ),
            Cause::Refusal => (
                FailureKind::Refusal,
                format!("{id} declined to answer{detail}"),
            ),
            Cause::BadRequest | Cause::ForeignReasoning => (
                FailureKind::BadRequest,
                format!("{id} rejected the request{detail}"),
            ),
            Cause::Malformed => (
                FailureKind::BadRequest,
                format!("the answer of {id} cannot be read{detail}"),
            ),
            outage => (
                FailureKind::Unavailable,
                format!("{id} is unavailable: {}{detail}", outage.label()),
            ),
        };
        AgentFailure::new(kind, reason)
    }

    /// In brackets, on one line, and without the key that some providers repeat.
    fn quoted(&self, model: &Model) -> String {
        let mut detail = self.detail.clone();
        for credential in &model.provider.credentials {
            let secret = credential
                .value
                .expose_secret()
                .trim_start_matches("Bearer ");
            if !secret.is_empty() {
                detail = detail.replace(secret, "[redacted]");
            }
        }
        match clip(one_line(&detail).trim(), QUOTED_CHARACTERS) {
            nothing if nothing.is_empty() => String::new(),
            words => format!(" ({words})"),
        }
    }
}

/// The body comes before the status: exhausted credit may be a 400 or a 429.
fn classify(status: u16, text: &str, may_wait: bool) -> Cause {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    match status {
        // An access proxy sends a stranger to its login page.
        300..=399 | 401 | 407 => Cause::KeyRefused,
        400..=499 if says(CREDIT) => Cause::NoCredit,
        // OpenAI's words when a proxy drops its code. Google has the same words for a rate limit.
        400..=499 if says(&["exceeded your current quota"]) => {
            match may_wait || says(&["resource_exhausted"]) {
                true => Cause::RateLimited,
                false => Cause::NoCredit,
            }
        }
        // OpenRouter's way of saying that requests in flight hold the credit.
        402 if may_wait => Cause::RateLimited,
        402 => Cause::NoCredit,
        429 => Cause::RateLimited,
        413 => Cause::Overflow,
        400..=499 if says(OVERFLOW) && says(OUTPUT_LIMIT) => Cause::NoRoomForOutput,
        400..=599 if says(OVERFLOW) => Cause::Overflow,
        400..=499 if says(REFUSAL) => Cause::Refusal,
        400 | 403 if says(&["model_not_found", "not a valid model"]) => Cause::UnknownModel,
        403 => Cause::KeyRefused,
        400 if says(&["api key not valid", "api_key_invalid", "incorrect api key"]) => {
            Cause::KeyRefused
        }
        400..=499 if says(REASONING) => Cause::ForeignReasoning,
        404 => Cause::UnknownModel,
        503 | 529 => Cause::Overloaded,
        408 | 409 | 500.. => Cause::ServerError,
        _ => Cause::BadRequest,
    }
}

fn message_in(error: &Value) -> String {
    let places = [
        "/error/message",
        "/errors/0/message",
        "/error/0/message",
        "/0/error/message",
        "/message",
        "/error",
        "/detail",
        "",
    ];
    let found = places
        .iter()
        .find_map(|place| error.pointer(place)?.as_str());
    found.unwrap_or_default().to_owned()
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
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
