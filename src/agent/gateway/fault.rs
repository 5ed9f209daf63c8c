//! What can go wrong with a request, and how each failure is put to people.

use std::time::Duration;

use crate::config::{LOGIN_VARIABLE, Model, Provider};
use crate::domain::{AgentFailure, FailureKind, ModelCall};
use crate::sanitize::{clip, one_line};

const QUOTED_CHARACTERS: usize = 300;
/// Anything shorter is a placeholder, and hiding it would mangle ordinary text.
const SHORTEST_SECRET: usize = 6;
const CONTEXT_CURE: &str = "raise the server's context (for Ollama, OLLAMA_CONTEXT_LENGTH), or set the model's `context` to its real size";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorCause {
    RateLimited,
    /// A limit per day, which no run can wait out.
    DailyQuota,
    Overloaded,
    ServerError,
    Unreachable,
    Cut,
    Stalled,
    KeyRefused,
    /// No token could be had.
    SignInFailed,
    NoCredit,
    /// The key belongs to several workspaces, and the request names none of them.
    NoWorkspace,
    UnknownModel,
    Overflow,
    /// The server answered, but had read only a part of the prompt.
    PromptCut,
    /// The prompt fits the context, but not with this output limit.
    NoRoomForOutput,
    /// The model cannot read the reasoning in the history.
    ForeignReasoning,
    /// The server takes no reasoning in a history, not even in the field that it sent.
    ReasoningField,
    /// The server rejected a tool call that its own model wrote.
    BadToolCall,
    Refusal,
    BadRequest,
    Malformed,
}

#[derive(Debug, Clone)]
pub struct ProviderError {
    pub cause: ErrorCause,
    /// May be the provider's own text.
    pub detail: String,
    pub retry_after: Option<Duration>,
}

impl ErrorCause {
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

    /// Whether every other request with these credentials would fail too.
    pub fn is_setup(self) -> bool {
        matches!(
            self,
            Self::KeyRefused | Self::SignInFailed | Self::NoCredit | Self::NoWorkspace
        )
    }

    fn kind(self) -> FailureKind {
        match self {
            _ if self.is_setup() => FailureKind::Setup,
            Self::UnknownModel => FailureKind::Setup,
            Self::Overflow | Self::PromptCut | Self::NoRoomForOutput => {
                FailureKind::ContextOverflow
            }
            Self::Refusal => FailureKind::Refusal,
            Self::BadToolCall
            | Self::BadRequest
            | Self::ForeignReasoning
            | Self::ReasoningField
            | Self::Malformed => FailureKind::BadRequest,
            _ => FailureKind::Unavailable,
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::RateLimited => "rate limited",
            Self::DailyQuota => "daily quota used up",
            Self::Overloaded => "overloaded",
            Self::ServerError => "server error",
            Self::Unreachable => "unreachable",
            Self::Cut => "stream cut",
            Self::Stalled => "stalled",
            Self::KeyRefused | Self::SignInFailed | Self::NoWorkspace => "key refused",
            Self::NoCredit => "no credit",
            Self::UnknownModel => "unknown model",
            Self::Overflow | Self::PromptCut | Self::NoRoomForOutput => "context overflow",
            Self::ForeignReasoning | Self::ReasoningField => "reasoning refused",
            Self::BadToolCall => "malformed tool call",
            Self::Refusal => ModelCall::REFUSAL,
            Self::BadRequest => "bad request",
            Self::Malformed => "malformed answer",
        }
    }
}

impl ProviderError {
    pub fn new(cause: ErrorCause, detail: impl Into<String>) -> Self {
        Self {
            cause,
            detail: detail.into(),
            retry_after: None,
        }
    }

    /// The failure of an agent that this fault ends.
    pub fn failure(&self, model: &Model) -> AgentFailure {
        let (id, provider) = (&model.id, &model.provider.name);
        let detail = self.quoted(model);
        let variables = credential_settings(&model.provider);
        let reason = match self.cause {
            ErrorCause::KeyRefused if self.detail.starts_with("HTTP 3") => format!(
                "{provider} redirects elsewhere{detail}, and the key is not sent to the new address; set its base_url to the final address, or if that is a sign-in page, check {variables}"
            ),
            ErrorCause::KeyRefused => {
                format!("{provider} refused the credentials{detail}; check {variables}")
            }
            ErrorCause::SignInFailed => {
                format!("could not get a token for {provider}{detail}; check {variables}")
            }
            ErrorCause::NoCredit => format!(
                "{provider} has no credit left for this key{detail}; add credit, or change {variables}"
            ),
            ErrorCause::NoWorkspace => format!(
                "{provider} needs to know the key's workspace{detail}; set ANTHROPIC_WORKSPACE_ID, or for a provider of your own send anthropic-workspace-id with header_env"
            ),
            ErrorCause::UnknownModel => format!(
                "{provider} does not know {id}{detail}; check the model's name and the provider's base_url"
            ),
            ErrorCause::Overflow | ErrorCause::NoRoomForOutput => {
                format!("the prompt is too long for {id}{detail}; {CONTEXT_CURE}")
            }
            ErrorCause::PromptCut => {
                format!("{id} read only a part of the prompt{detail}; {CONTEXT_CURE}")
            }
            ErrorCause::BadToolCall => {
                format!("{id} wrote a tool call that its own server rejected{detail}")
            }
            ErrorCause::Refusal => format!("{id} declined to answer{detail}"),
            ErrorCause::BadRequest | ErrorCause::ForeignReasoning | ErrorCause::ReasoningField => {
                format!("{id} rejected the request{detail}")
            }
            ErrorCause::Malformed => format!("the answer of {id} cannot be read{detail}"),
            outage => format!("{id} is unavailable: {}{detail}", outage.label()),
        };
        AgentFailure::new(self.cause.kind(), reason)
    }

    /// In brackets, on one line, and without the key that some providers repeat.
    fn quoted(&self, model: &Model) -> String {
        let mut detail = self.detail.clone();
        for secret in model
            .provider
            .credentials
            .iter()
            .flat_map(|each| each.secrets())
        {
            conceal(&mut detail, secret);
        }
        match clip(one_line(&detail).trim(), QUOTED_CHARACTERS) {
            nothing if nothing.is_empty() => String::new(),
            words => format!(" ({words})"),
        }
    }
}

pub fn conceal(text: &mut String, secret: &str) {
    let secret = secret.trim_start_matches("Bearer ");
    if secret.len() >= SHORTEST_SECRET && text.contains(secret) {
        *text = text.replace(secret, "[redacted]");
    }
}

/// Where the provider's credentials are set.
fn credential_settings(provider: &Provider) -> String {
    let sign_in = provider
        .sign_in
        .iter()
        .map(|sign_in| sign_in.settings.as_str());
    let variables = provider
        .credentials
        .iter()
        .map(|each| each.variable.as_str());
    match sign_in.chain(variables).collect::<Vec<_>>().join(" and ") {
        none if none.is_empty() => format!("api_key_env under [providers.{}]", provider.name),
        some if some.contains(LOGIN_VARIABLE) => {
            "the company's sign-in, which `tribunal login URL` renews".to_owned()
        }
        some => some,
    }
}
