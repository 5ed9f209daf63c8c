//! The tools that agents call: their definitions, and the MCP server that offers them.

mod catalog;
mod reading;
mod server;

use async_trait::async_trait;

pub use catalog::{SERVER_NAME, SPAWN_REVIEWERS, Toolset};
pub use reading::RepositoryTools;
pub use server::ToolServer;

/// What a model is told after a tool call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolReply {
    pub text: String,
    pub failed: bool,
    /// The agent's submission was accepted, and its work is over.
    pub finishes: bool,
}

impl ToolReply {
    pub fn answer(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            failed: false,
            finishes: false,
        }
    }

    /// The text should say how to mend the call.
    pub fn error(text: impl Into<String>) -> Self {
        Self {
            failed: true,
            ..Self::answer(text)
        }
    }

    pub fn finished(text: impl Into<String>) -> Self {
        Self {
            finishes: true,
            ..Self::answer(text)
        }
    }
}

/// Answers tool calls, several at a time. A call's future is dropped when its agent ends.
#[async_trait]
pub trait ToolHandler: Send + Sync {
    /// `tool` has no prefix. `arguments` is an object that nobody has checked against the schema.
    async fn call(&self, tool: &str, arguments: serde_json::Value) -> ToolReply;
}
