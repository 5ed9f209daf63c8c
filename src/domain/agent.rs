//! What an agent used, and how it ended.

use std::ops::AddAssign;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Token counts that do not overlap: `input` excludes cached tokens, and `output` includes reasoning.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Usage {
    pub fn prompt(&self) -> u64 {
        self.input + self.cache_read + self.cache_write
    }

    pub fn total(&self) -> u64 {
        self.prompt() + self.output
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input += other.input;
        self.output += other.output;
        self.cache_read += other.cache_read;
        self.cache_write += other.cache_write;
    }
}

/// A running bill.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Spend {
    pub usage: Usage,
    /// The cost of the tokens that have a price.
    pub usd: f64,
    /// The part of `usage` that went to models with no known price.
    pub unpriced_tokens: u64,
}

impl Spend {
    /// `None` when any of it had no price: unknown is never zero.
    pub fn cost_usd(&self) -> Option<f64> {
        (self.unpriced_tokens == 0).then_some(self.usd)
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        self.usage += other.usage;
        self.usd += other.usd;
        self.unpriced_tokens += other.unpriced_tokens;
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// A refused key, exhausted credit or a model that does not exist: the run stops, with exit 2.
    Setup,
    /// Every model of the chain is down or switched off.
    Unavailable,
    ContextOverflow,
    Refusal,
    BadRequest,
    NoSubmission,
    Budget,
    Timeout,
    Turns,
    /// OpenCode died or would not start.
    Runtime,
    Cancelled,
}

/// Why an agent submitted nothing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AgentFailure {
    pub kind: FailureKind,
    /// A clause for people, such as "the run's budget of $5.00 is used up". May quote a provider.
    pub reason: String,
}

impl AgentFailure {
    pub fn new(kind: FailureKind, reason: impl Into<String>) -> Self {
        Self {
            kind,
            reason: reason.into(),
        }
    }
}

/// What a specialist was given to read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AssignedFiles {
    pub paths: Vec<String>,
    /// Of some file it saw only what changed since an earlier review.
    pub since_review: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AgentOutcome {
    /// The reviewer, or `coordinator`.
    pub name: String,
    /// Unique in the run: the name, numbered when it runs more than once.
    pub label: String,
    /// The `provider/model` that answered last, or else the one that was routed.
    pub model: String,
    pub failure: Option<AgentFailure>,
    pub spend: Spend,
    pub turns: u32,
    pub duration: Duration,
}
