//! What happens during a run. The log, the progress display, traces and the HTML report are views of it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::{AgentOutcome, Spend};

/// One request to a provider, whether or not it succeeded.
#[derive(Debug, Clone)]
pub struct ModelCall {
    pub agent: String,
    /// `provider/model`.
    pub model: String,
    pub started: SystemTime,
    pub duration: Duration,
    pub spend: Spend,
    /// A few fixed words such as `overloaded`, never a provider's text.
    pub error: Option<&'static str>,
    /// The budget had the agent told to submit, or lowered this request's output limit.
    pub pinched: bool,
}

impl ModelCall {
    pub const REFUSAL: &str = "refusal";
}

#[derive(Debug, Clone)]
pub struct ToolCall {
    pub agent: String,
    pub tool: String,
    /// As JSON, cut short. Model text.
    pub arguments: String,
    pub started: SystemTime,
    pub duration: Duration,
    /// What the model was told, if the call failed.
    pub error: Option<String>,
}

/// In every event, `agent` is the agent's label.
#[derive(Debug, Clone)]
pub enum RunEvent {
    /// A step of the pipeline begins, and the one before it ends.
    Step(&'static str),
    Info(String),
    Warning(String),
    AgentStarted {
        agent: String,
        model: String,
    },
    Thinking {
        agent: String,
        silent: Duration,
    },
    FailedBack {
        agent: String,
        from: String,
        to: String,
        reason: String,
    },
    ModelCall(ModelCall),
    ToolCall(ToolCall),
    AgentFinished(AgentOutcome),
}

/// An event, and when it was emitted. For a call, that is when it ended.
#[derive(Debug, Clone)]
pub struct RecordedEvent {
    pub at: SystemTime,
    pub event: RunEvent,
}

/// Where events go. The listener must not block.
#[derive(Clone)]
pub struct Events(Arc<dyn Fn(RunEvent) + Send + Sync>);

impl Events {
    pub fn new(listener: impl Fn(RunEvent) + Send + Sync + 'static) -> Self {
        Self(Arc::new(listener))
    }

    pub fn emit(&self, event: RunEvent) {
        (self.0)(event);
    }

    pub fn info(&self, text: impl Into<String>) {
        self.emit(RunEvent::Info(text.into()));
    }

    pub fn warn(&self, text: impl Into<String>) {
        self.emit(RunEvent::Warning(text.into()));
    }
}
