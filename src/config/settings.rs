//! The effective settings, after every layer has been applied.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::file::RepositoryRight;
use super::formats::{Glob, NonEmpty, TimeSpan};
use super::{Routes, ServiceSettings};
use crate::domain::{Depth, Role, Severity};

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
    pub backstage: ServiceSettings,
    /// `telemetry.url` and `telemetry.token_env`.
    pub telemetry_url: Option<String>,
    pub telemetry_token_env: Option<String>,
    /// The variables that hold a credential of any provider, routed or not.
    pub secret_variables: Vec<String>,
    /// All text in `[[projects]]` sections, whether they apply or not. A URL there may hold a password.
    pub section_texts: Vec<String>,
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

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Blocking => "blocking",
            Self::Advisory => "advisory",
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ReviewWhen {
    #[default]
    Always,
    Requested,
}

/// Who may dismiss a critical finding. Nobody may dismiss the violation of an enforced rule.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DismissCritical {
    /// Whoever may resolve the thread, the author included.
    Author,
    /// A Developer or higher who is not the author.
    #[default]
    AnotherMember,
    /// A Maintainer or higher who is not the author.
    Maintainer,
    /// The finding must be fixed.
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
    /// A Developer or higher, the author included.
    #[default]
    Developer,
    /// A Developer or higher who is not the author.
    AnotherMember,
    /// A Maintainer or higher.
    Maintainer,
    /// The comment has no effect.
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

#[derive(Debug, Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReviewSettings {
    /// Whether a review can block a merge. An advisory review posts its verdict, casts no vote and exits with 0.
    pub mode: Mode,
    /// Whether every push is reviewed, or only a merge request that has the label `tribunal` or on which a member
    /// comments `review` to the bot.
    pub when: ReviewWhen,
    /// How closely a change is read: by one agent, by the panel of its tier, or by that panel twice.
    pub depth: Depth,
    /// Whether the bot approves a merge request that passes its review.
    #[default(true)]
    pub approve: bool,
    /// Whether drafts are reviewed. Marking a draft as ready starts no pipeline, so a skipped draft can be merged
    /// without a review.
    #[default(true)]
    pub drafts: bool,
    /// Paths that are not reviewed.
    #[schemars(with = "Vec<Glob>", extend("x-repository" = RepositoryRight::Adds))]
    pub ignore: Vec<String>,
    /// Paths that always get the full panel of reviewers, in addition to the built-in ones.
    #[schemars(with = "Vec<Glob>", extend("x-repository" = RepositoryRight::Adds))]
    pub sensitive: Vec<String>,
    /// Where the operator's own reviewers are: directories, `.md` files, URLs or `gitlab:group/project[@ref][:path]`.
    #[schemars(with = "Vec<NonEmpty>", extend("x-repository" = RepositoryRight::No))]
    pub reviewer_sources: Vec<String>,
    /// The maximum number of new threads per run. A critical finding always gets a thread. The rest go in the summary.
    #[default(10)]
    #[schemars(range(max = 1000))]
    pub max_comments: usize,
    /// The lowest severity that opens a thread. Findings below it go in a collapsed part of the summary, and still count in the verdict.
    #[default(Severity::Suggestion)]
    pub min_severity: Severity,
    /// Adds to the summary what the change does in each area, and where a person should look first.
    pub walkthrough: bool,
    /// Who may dismiss a critical finding.
    pub dismiss_critical: DismissCritical,
    /// Who may override a review with a `break glass` comment.
    pub break_glass: BreakGlassPolicy,
    /// The language in which the models write findings and replies. The bot's fixed text stays in English.
    #[schemars(with = "NonEmpty")]
    pub language: Option<String>,
    /// Whether the coordinator runs only when there is something to judge, or always.
    pub coordinator: CoordinatorUse,
    /// Whether the specialists share one OpenCode process, or each has its own.
    pub isolation: Isolation,
}

#[derive(Debug, Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The maximum cost of one run, in dollars.
    #[default(5.0)]
    #[schemars(range(min = 0, max = 100_000))]
    pub run_usd: f64,
    /// The maximum total cost of all runs of one merge request, in dollars.
    #[default(25.0)]
    #[schemars(range(min = 0, max = 100_000))]
    pub merge_request_usd: f64,
    /// The maximum number of tokens per run, for models that have no price.
    #[default(5_000_000)]
    #[schemars(range(min = 1, max = 100_000_000_000_u64))]
    pub run_tokens: u64,
    /// The maximum number of tokens per merge request, for models that have no price.
    #[default(25_000_000)]
    #[schemars(range(min = 1, max = 100_000_000_000_u64))]
    pub merge_request_tokens: u64,
    /// The time limit for each agent. A reviewer's `timeout_factor` multiplies it: `code-quality` gets twice as long.
    #[default(Duration::from_mins(5))]
    #[serde(with = "TimeSpan")]
    pub agent_timeout: Duration,
    /// How long to wait for a provider that sends nothing.
    #[default(Duration::from_mins(3))]
    #[serde(with = "TimeSpan")]
    pub stall_timeout: Duration,
    /// The time limit for the whole run.
    #[default(Duration::from_mins(25))]
    #[serde(with = "TimeSpan")]
    pub total_timeout: Duration,
    /// The time between log lines while a model is silent.
    #[default(Duration::from_secs(30))]
    #[serde(with = "TimeSpan")]
    pub heartbeat: Duration,
    /// The maximum number of model answers per agent.
    #[default(30)]
    #[schemars(range(min = 1, max = 1000))]
    pub max_turns: u32,
    /// The maximum number of specialists that run at the same time.
    #[default(8)]
    #[schemars(range(min = 1, max = 256))]
    pub concurrency: usize,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SkipSettings {
    /// Skip a merge request whose author has one of these user names.
    #[schemars(with = "Vec<NonEmpty>")]
    pub authors: Vec<String>,
    /// Skip a merge request that has one of these labels.
    #[schemars(with = "Vec<NonEmpty>")]
    pub labels: Vec<String>,
    /// Skip a merge request that has one of these titles.
    #[schemars(with = "Vec<NonEmpty>")]
    pub titles: Vec<String>,
    /// Skip a merge request from one of these branches.
    #[schemars(with = "Vec<NonEmpty>")]
    pub source_branches: Vec<String>,
    /// Skip a merge request into one of these branches.
    #[schemars(with = "Vec<NonEmpty>")]
    pub target_branches: Vec<String>,
}

#[derive(Debug, Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReviewerSettings {
    /// Whether the reviewer may join the panel.
    #[default(true)]
    pub enabled: bool,
    /// Text that is appended to the reviewer's prompt.
    #[schemars(extend("x-repository" = RepositoryRight::Adds))]
    pub instructions: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct InstructionSettings {
    /// Instructions for every repository: a path, a URL or `gitlab:group/project[@ref]:path`.
    #[schemars(with = "NonEmpty", extend("x-repository" = RepositoryRight::No))]
    pub url: Option<String>,
    /// Entries with `paths` and `text`. Reviewers are told the text when one of the paths changes.
    pub paths: Vec<PathInstructions>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PathInstructions {
    /// The paths that the text is about.
    #[schemars(with = "Vec<Glob>")]
    pub paths: Vec<String>,
    /// What reviewers are told.
    #[schemars(with = "NonEmpty")]
    pub text: String,
}
