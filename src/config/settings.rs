//! The effective settings, after every layer has been applied.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Routes;
use crate::domain::{Role, Severity};

#[derive(Debug, Clone, Default)]
pub struct Config {
    pub routes: Routes,
    /// `routing.url`: the control plane.
    pub routing_url: Option<String>,
    pub review: ReviewSettings,
    pub limits: Limits,
    pub skip: SkipSettings,
    /// `[reviewers.NAME]`.
    pub reviewers: BTreeMap<String, ReviewerSettings>,
    /// `gitlab.bot_users`: whose markers count, beside the token's own user's.
    pub bot_users: Vec<String>,
    /// `central.allow`: globs of the project paths that an event may name. None means any.
    pub allowed_projects: Vec<String>,
    /// `standards.sources`: directories, files, URLs or `gitlab:group/project[@ref][:dir]`.
    pub standards_sources: Vec<String>,
    pub instructions: InstructionSettings,
    pub backstage: BackstageSettings,
    /// `telemetry.url` and `telemetry.token_env`.
    pub telemetry_url: Option<String>,
    pub telemetry_token_env: Option<String>,
    /// The variables that hold a credential of any provider, routed or not.
    pub secret_variables: Vec<String>,
    /// The keys and tables that the operator locked, dotted.
    pub locked: Vec<String>,
}

impl Config {
    /// Whether a repository's file may not take the place of this reviewer.
    pub fn locks_reviewer(&self, name: &str) -> bool {
        self.locked.iter().any(|lock| {
            let mut parts = lock.split('.');
            parts.next() == Some("reviewers") && parts.next().is_none_or(|locked| locked == name)
        })
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Isolation {
    #[default]
    Shared,
    Process,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CoordinatorUse {
    #[default]
    AsNeeded,
    Always,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    #[default]
    Blocking,
    Advisory,
}

/// Who may dismiss a critical finding. Nobody may dismiss the violation of an enforced rule.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DismissCritical {
    /// Whoever may resolve the thread, the author included.
    Author,
    /// A Developer or more who is not the author.
    #[default]
    AnotherMember,
    /// A Maintainer or more who is not the author.
    Maintainer,
    Nobody,
}

impl DismissCritical {
    /// Whether someone may dismiss a finding that breaks no enforced rule.
    pub fn allows(self, severity: Severity, role: Role, is_author: bool) -> bool {
        match (severity, self) {
            (Severity::Suggestion | Severity::Warning, _) | (_, Self::Author) => {
                is_author || role >= Role::Developer
            }
            (_, Self::AnotherMember) => !is_author && role >= Role::Developer,
            (_, Self::Maintainer) => !is_author && role >= Role::Maintainer,
            (_, Self::Nobody) => false,
        }
    }
}

/// Who may override a review with a `break glass` comment.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum BreakGlassPolicy {
    /// A Developer or more, the author included.
    #[default]
    Developer,
    /// A Developer or more who is not the author.
    AnotherMember,
    /// A Maintainer or more.
    Maintainer,
    Nobody,
}

impl BreakGlassPolicy {
    pub fn allows(self, role: Role, is_author: bool) -> bool {
        match self {
            Self::Developer => role >= Role::Developer,
            Self::AnotherMember => role >= Role::Developer && !is_author,
            Self::Maintainer => role >= Role::Maintainer,
            Self::Nobody => false,
        }
    }
}

#[derive(Debug, Clone)]
pub struct ReviewSettings {
    pub ignore: Vec<String>,
    pub sensitive: Vec<String>,
    pub isolation: Isolation,
    pub coordinator: CoordinatorUse,
    pub mode: Mode,
    pub drafts: bool,
    pub approve: bool,
    pub max_comments: usize,
    pub dismiss_critical: DismissCritical,
    pub break_glass: BreakGlassPolicy,
    /// The language of findings and replies.
    pub language: Option<String>,
}

impl Default for ReviewSettings {
    fn default() -> Self {
        Self {
            ignore: Vec::new(),
            sensitive: Vec::new(),
            isolation: Isolation::default(),
            coordinator: CoordinatorUse::default(),
            mode: Mode::default(),
            drafts: true,
            approve: true,
            max_comments: 10,
            dismiss_critical: DismissCritical::default(),
            break_glass: BreakGlassPolicy::default(),
            language: None,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Limits {
    pub run_usd: f64,
    pub merge_request_usd: f64,
    /// The budgets for models with no price.
    pub run_tokens: u64,
    pub merge_request_tokens: u64,
    pub agent_timeout: Duration,
    pub stall_timeout: Duration,
    pub total_timeout: Duration,
    pub heartbeat: Duration,
    /// Model answers an agent.
    pub max_turns: u32,
    /// Specialists at once.
    pub concurrency: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            run_usd: 5.0,
            merge_request_usd: 25.0,
            run_tokens: 5_000_000,
            merge_request_tokens: 25_000_000,
            agent_timeout: Duration::from_mins(5),
            stall_timeout: Duration::from_mins(3),
            total_timeout: Duration::from_mins(25),
            heartbeat: Duration::from_secs(30),
            max_turns: 30,
            concurrency: 8,
        }
    }
}

/// Merge requests that are not reviewed. Each entry is a pattern in which `*` stands for any text.
#[derive(Debug, Clone, Default)]
pub struct SkipSettings {
    pub authors: Vec<String>,
    pub labels: Vec<String>,
    pub titles: Vec<String>,
    pub source_branches: Vec<String>,
    pub target_branches: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct ReviewerSettings {
    pub enabled: bool,
    /// Appended to the reviewer's prompt.
    pub instructions: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct InstructionSettings {
    /// `instructions.url`: the operator's template, a path or a URL.
    pub url: Option<String>,
    /// `[[instructions.paths]]`.
    pub paths: Vec<PathInstructions>,
}

#[derive(Debug, Clone)]
pub struct PathInstructions {
    pub paths: Vec<String>,
    pub text: String,
}

#[derive(Debug, Clone, Default)]
pub struct BackstageSettings {
    pub url: Option<String>,
    pub token_env: Option<String>,
}
