//! Who reviews, and how much review a change gets.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The agent that answers people's questions.
pub const ANSWER: &str = "answer";
pub const COORDINATOR: &str = "coordinator";
/// The only agent of the naive design that evaluations compare with.
pub const BASELINE: &str = "baseline";
pub const GENERAL: &str = "general";
pub const STANDARDS: &str = "standards";
pub const AGENTS_MD: &str = "agents-md";

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    Trivial,
    Lite,
    Full,
}

impl Tier {
    pub fn name(self) -> &'static str {
        match self {
            Self::Trivial => "trivial",
            Self::Lite => "lite",
            Self::Full => "full",
        }
    }
}

/// How much is spent on reading a change, whatever its tier.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Depth {
    Quick,
    #[default]
    Standard,
    Thorough,
}

impl Depth {
    pub const ALL: [Self; 3] = [Self::Quick, Self::Standard, Self::Thorough];

    pub fn name(self) -> &'static str {
        match self {
            Self::Quick => "quick",
            Self::Standard => "standard",
            Self::Thorough => "thorough",
        }
    }

    pub fn is_standard(&self) -> bool {
        *self == Self::Standard
    }
}

/// How capable, and so how expensive, a model an agent needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ModelClass {
    Top,
    Standard,
    Light,
}

/// A specialist: a prompt, and the rule for when it joins the panel.
#[derive(Debug, Clone, PartialEq)]
pub struct Reviewer {
    pub name: String,
    pub description: String,
    pub class: ModelClass,
    pub tiers: Vec<Tier>,
    /// Globs, of which a changed path must match one. Empty means any change.
    pub paths: Vec<String>,
    pub timeout_factor: f64,
    pub prompt: String,
}
