//! Every key of a configuration file. Checking, merging and the JSON Schema all follow this table.

use serde_json::{Value, json};

use super::shape::Shape::{self, *};
use super::shape::{Key, key};
use super::{Limits, ReviewSettings};

pub const CLASSES: [&str; 3] = ["top", "standard", "light"];

const GLOBS: Shape = List(&Glob);
const PATTERNS: Shape = List(&Words);
const DOLLARS: Shape = Number(0.0, 100_000.0);
const BUDGET_TOKENS: Shape = Count(1, 100_000_000_000);
const MODEL_TOKENS: Shape = Count(1, 100_000_000);

#[rustfmt::skip]
pub const FILE: Shape = Table(&[
    key("locked", List(&Words), "Keys or whole tables that a repository may not set.").operator_only(),
    key("providers", Map(&Name, &Table(PROVIDER)), "Model endpoints, by name.").operator_only(),
    key("models", Map(&Words, &Table(MODEL)), "Models, by `provider/name`.").operator_only(),
    key("routing", Table(ROUTING), "Which agent uses which model."),
    key("review", Table(REVIEW), "Review policy."),
    key("limits", Table(LIMITS), "Ceilings on money and time. A repository may lower them."),
    key("skip", Table(SKIP), "Merge requests that are not reviewed. `*` stands for any text."),
    key("reviewers", Map(&Name, &Table(REVIEWER)), "Changes to reviewers, by name."),
    key("gitlab", Table(&[
        key("bot_users", PATTERNS, "Users whose markers count, beside the token's own."),
    ]), "GitLab."),
    key("instructions", Table(&[
        key("url", Words, "A path or URL of instructions for every repository.").operator_only(),
        key("paths", List(&Table(&[
            key("paths", GLOBS, "The paths that the text is about.").required(),
            key("text", Words, "What reviewers are told.").required(),
        ])), "Instructions that apply when a matching path changes."),
    ]), "What reviewers are told, beside AGENTS.md."),
    key("standards", Table(&[
        key("sources", List(&Words), "Directories, files, URLs or `gitlab:group/project[@ref][:dir]`."),
    ]), "The organisation's standards.").operator_only(),
    key("backstage", Table(SERVICE), "The Backstage catalogue.").operator_only(),
    key("telemetry", Table(SERVICE), "Where start and finish events go.").operator_only(),
    key("central", Table(&[
        key("allow", GLOBS, "The project paths that an event may name. Empty means any."),
    ]), "Central mode.").operator_only(),
]);

#[rustfmt::skip]
const PROVIDER: &[Key] = &[
    key("protocol", Choice(&["anthropic", "openai-chat", "openai-responses"]), "The API that it speaks."),
    key("base_url", BaseUrl, "What precedes the protocol's route. It may hold `${VARIABLE}`."),
    key("base_url_env", Variable, "A variable that replaces `base_url` when set."),
    key("api_key_env", Variable, "The variable that holds the key. Empty means none."),
    key("api_key_header", Header, "The key's header, if not the protocol's usual one."),
    key("header_env", Map(&Header, &Variable), "Further headers, each from a variable."),
    key("optional_header_env", Map(&Header, &Variable), "Headers that are sent only when their variable is set."),
    key("attribution_header", Header, "A header that gets the project, author and agent as JSON."),
    key("models_from", Name, "A provider whose models this one serves too."),
    key("defaults", Table(&[
        key("top", Words, "The top class's model, without the provider."),
        key("standard", Words, "The standard class's model, without the provider."),
        key("light", Words, "The light class's model, without the provider."),
    ]), "Its models when no class is routed."),
    key("free", Flag, "Every model costs nothing."),
];

#[rustfmt::skip]
const MODEL: &[Key] = &[
    key("context", MODEL_TOKENS, "The tokens that the model takes."),
    key("max_output", MODEL_TOKENS, "The tokens that a request asks for."),
    key("price", Table(&[
        key("input", DOLLARS, "For input."),
        key("output", DOLLARS, "For output."),
        key("cache_read", DOLLARS, "For input read from the cache. The default is the input rate."),
        key("cache_write", DOLLARS, "For input written to the cache. The default is the input rate."),
    ]), "Dollars a million tokens."),
    key("failback", Text, "The model that takes over when this one is down. Empty means none."),
    key("request", Map(&Words, &Anything), "Fields merged into each request's body."),
    key("max_tokens_field", Slug, "The output limit's name in Chat Completions."),
    key("cache", Choice(&["anthropic", "openai", "openai-explicit", "none"]), "How the model is told what to cache."),
    key("min_cache_tokens", Count(0, 100_000_000), "The shortest prefix that the provider caches."),
];

#[rustfmt::skip]
const ROUTING: &[Key] = &[
    key("top", Words, "The model of the top class, as `provider/name`."),
    key("standard", Words, "The model of the standard class."),
    key("light", Words, "The model of the light class."),
    key("reviewers", Map(&Name, &Words), "Models for single reviewers or the coordinator, by name."),
    key("url", Url, "The control plane's routing document.").operator_only(),
];

#[rustfmt::skip]
const REVIEW: &[Key] = &[
    key("ignore", GLOBS, "Paths that are not reviewed."),
    key("sensitive", GLOBS, "Paths that always get the full panel."),
    key("isolation", Choice(&["shared", "process"]), "Whether specialists share one OpenCode process."),
    key("coordinator", Choice(&["as-needed", "always"]), "Whether the coordinator runs with nothing to judge."),
    key("mode", Choice(&["blocking", "advisory"]), "An advisory review casts no vote and never fails the job."),
    key("drafts", Flag, "Whether draft merge requests are reviewed."),
    key("approve", Flag, "Whether the bot approves."),
    key("max_comments", Count(0, 1000), "New threads a run. A critical finding always gets one."),
    key("dismiss_critical", Choice(&["author", "another-member", "maintainer", "nobody"]), "Who may dismiss a critical finding."),
    key("break_glass", Choice(&["developer", "another-member", "maintainer", "nobody"]), "Who may override a review with a `break glass` comment."),
    key("language", Words, "The language of findings and replies."),
];

#[rustfmt::skip]
const LIMITS: &[Key] = &[
    key("run_usd", DOLLARS, "Dollars a run."),
    key("merge_request_usd", DOLLARS, "Dollars over all runs of a merge request."),
    key("run_tokens", BUDGET_TOKENS, "Tokens a run, for models with no price."),
    key("merge_request_tokens", BUDGET_TOKENS, "Tokens a merge request, for models with no price."),
    key("agent_timeout", Duration, "Time an agent, before its `timeout_factor`."),
    key("stall_timeout", Duration, "Time with no byte from the provider."),
    key("total_timeout", Duration, "Time a run."),
    key("heartbeat", Duration, "Time between log lines while a model is silent."),
    key("max_turns", Count(1, 1000), "Model answers an agent."),
    key("concurrency", Count(1, 256), "Specialists at once."),
];

const SKIP: &[Key] = &[
    key("authors", PATTERNS, "Authors' user names."),
    key("labels", PATTERNS, "Labels."),
    key("titles", PATTERNS, "Titles."),
    key("source_branches", PATTERNS, "Source branches."),
    key("target_branches", PATTERNS, "Target branches."),
];

const REVIEWER: &[Key] = &[
    key("enabled", Flag, "Whether it may join the panel."),
    key("instructions", Text, "Appended to its prompt."),
];

const SERVICE: &[Key] = &[
    key("url", Url, "Its address."),
    key("token_env", Variable, "The variable that holds its token."),
];

/// The defaults of the settings' types, as a file would give them.
pub fn defaults() -> Value {
    let (review, limits) = (ReviewSettings::default(), Limits::default());
    let shown = |duration| humantime::format_duration(duration).to_string();
    json!({
        "locked": [],
        "review": {
            "ignore": review.ignore,
            "sensitive": review.sensitive,
            "isolation": review.isolation,
            "coordinator": review.coordinator,
            "mode": review.mode,
            "drafts": review.drafts,
            "approve": review.approve,
            "max_comments": review.max_comments,
            "dismiss_critical": review.dismiss_critical,
            "break_glass": review.break_glass,
        },
        "limits": {
            "run_usd": limits.run_usd,
            "merge_request_usd": limits.merge_request_usd,
            "run_tokens": limits.run_tokens,
            "merge_request_tokens": limits.merge_request_tokens,
            "agent_timeout": shown(limits.agent_timeout),
            "stall_timeout": shown(limits.stall_timeout),
            "total_timeout": shown(limits.total_timeout),
            "heartbeat": shown(limits.heartbeat),
            "max_turns": limits.max_turns,
            "concurrency": limits.concurrency,
        },
        "skip": {
            "authors": [], "labels": [], "titles": [], "source_branches": [], "target_branches": [],
        },
        "gitlab": { "bot_users": [] },
        "instructions": { "paths": [] },
        "standards": { "sources": [] },
        "central": { "allow": [] },
    })
}
