//! A finding that was dismissed or withdrawn in an earlier merge request.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MemoryOutcome {
    /// A member declined it.
    Dismissed,
    /// We were wrong.
    Withdrawn,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MemoryEntry {
    pub id: String,
    pub title: String,
    pub category: Option<String>,
    /// Globs. Empty means every path.
    pub paths: Vec<String>,
    pub outcome: MemoryOutcome,
    pub reason: String,
    pub links: Vec<String>,
    pub rule: Option<String>,
}
