//! Turns Markdown documents into standards. A model proposes the rules, and code keeps those that quote the document.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use futures_util::future::join_all;
use serde::Serialize;
use serde_json::Value;

use super::prose::Prose;
use super::{Drafting, MODEL_CLASS, TIMEOUT_FACTOR, no_draft};
use crate::agent::runner::AgentTask;
use crate::agent::tools::{ToolHandler, ToolReply, Toolset};
use crate::config::Config;
use crate::domain::{DecodedText, Globs, RuleLevel, RunEvent, SetupError, Spend};
use crate::io::{lock, net};
use crate::review::Run;
use crate::sanitize::{Redactor, clip, fence, one_line, secrets_in, terminal};

const AGENT: &str = "standards-draft";
/// About 50,000 tokens. A document is sent whole, and its rules must fit into one answer.
const MAX_DOCUMENT_BYTES: usize = 200 << 10;
/// Leaves room for a number that makes a slug unique.
const MAX_SLUG_CHARS: usize = 56;
const SHOWN_CHARS: usize = 100;

/// The key words of RFC 2119. A phrase comes before the words in it, so that it matches first.
const KEY_WORDS: [(&str, RuleLevel); 11] = [
    ("MUST NOT", RuleLevel::MustNot),
    ("SHALL NOT", RuleLevel::MustNot),
    ("SHOULD NOT", RuleLevel::ShouldNot),
    ("NOT RECOMMENDED", RuleLevel::ShouldNot),
    ("MUST", RuleLevel::Must),
    ("SHALL", RuleLevel::Must),
    ("REQUIRED", RuleLevel::Must),
    ("SHOULD", RuleLevel::Should),
    ("RECOMMENDED", RuleLevel::Should),
    ("MAY", RuleLevel::May),
    ("OPTIONAL", RuleLevel::May),
];

pub struct SourceDocument {
    pub path: PathBuf,
    /// Names the RFC and its file.
    pub name: String,
    markdown: String,
    prose: Prose,
}

/// A standards file, with keys for the person who checks it: `source`, `quote` and `line`.
#[derive(Serialize)]
pub struct DraftedRfc {
    rfc: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<String>,
    stage: &'static str,
    source: String,
    pub statements: Vec<DraftedRule>,
}

#[derive(Debug, Clone, Serialize)]
pub struct DraftedRule {
    slug: String,
    level: &'static str,
    text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    paths: Vec<String>,
    quote: String,
    line: usize,
}

impl SourceDocument {
    pub fn read(path: &Path, redactor: &Redactor) -> Result<Self, SetupError> {
        let unusable = |problem: String| {
            SetupError(format!(
                "{} cannot be used: {problem}. Name Markdown files of up to 200 KiB each.",
                path.display()
            ))
        };
        let bytes = net::read_file(path, MAX_DOCUMENT_BYTES);
        let bytes = bytes.map_err(|error| unusable(error.to_string()))?;
        let decoded = DecodedText::new(&bytes);
        if let Some(problem) = decoded.problem(&path.display().to_string()) {
            return Err(SetupError(problem));
        }
        let text = decoded.clean();
        let markdown = terminal(&redactor.with(secrets_in(&text)).redact(&text));
        let prose = Prose::of(&markdown);
        if prose.is_empty() {
            return Err(unusable("it holds no prose".to_owned()));
        }
        // Many handbooks give each RFC a folder.
        let absolute = std::path::absolute(path).unwrap_or_default();
        let names = [
            path.file_stem(),
            absolute.parent().and_then(Path::file_name),
        ];
        let mut names = names
            .into_iter()
            .flatten()
            .map(|name| slug(&name.to_string_lossy()));
        let name = names.find(|name| !["", "readme", "index"].contains(&name.as_str()));
        Ok(Self {
            path: path.to_owned(),
            name: name.unwrap_or_else(|| "rules".to_owned()),
            markdown,
            prose,
        })
    }
}

fn slug(text: &str) -> String {
    let text = text.to_ascii_lowercase();
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    let mut slug = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
    slug.truncate(MAX_SLUG_CHARS);
    slug
}

/// The levels that a text names in capitals.
fn levels_in(text: &str) -> Vec<RuleLevel> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    let mut rest = format!(" {} ", Vec::from_iter(words).join(" "));
    let mut levels = Vec::new();
    for (word, level) in KEY_WORDS {
        let word = format!(" {word} ");
        levels.extend(rest.contains(&word).then_some(level));
        rest = rest.replace(&word, "  ");
    }
    levels
}

/// The error is a clause, for the model and for the person.
fn check_rule(proposed: &Value, prose: &Prose) -> Result<DraftedRule, String> {
    let field = |name: &str| proposed[name].as_str().unwrap_or_default();
    let quote = prose.find(field("quote"))?;
    let [level] = levels_in(&field("level").to_uppercase().replace('_', " "))[..] else {
        return Err("its level is not MUST, MUST NOT, SHOULD, SHOULD NOT or MAY".into());
    };
    let stated = levels_in(&quote.text);
    if let Some(first) = stated.first().filter(|_| !stated.contains(&level)) {
        return Err(format!(
            "its level is {}, but its quote says {}",
            level.name(),
            first.name()
        ));
    }
    let paths = match &proposed["paths"] {
        Value::Array(paths) => paths.iter().filter_map(Value::as_str).collect(),
        one => Vec::from_iter(one.as_str()),
    };
    let mut paths: Vec<String> = paths.into_iter().map(one_line).collect();
    paths.retain(|path| !path.is_empty());
    Globs::new(&paths).map_err(|problem| format!("a path is wrong ({problem})"))?;
    let (slug, text) = (slug(field("slug")), one_line(field("text")));
    if slug.is_empty() || text.is_empty() {
        return Err("it needs a text, and a slug in ASCII letters".into());
    }
    Ok(DraftedRule {
        slug,
        level: level.name(),
        text,
        paths,
        quote: quote.text,
        line: quote.line,
    })
}

#[derive(Default)]
struct CheckedRules {
    kept: Vec<DraftedRule>,
    /// One line for each rule that failed its check.
    refused: Vec<String>,
    submissions: usize,
}

impl CheckedRules {
    /// A later submission holds repairs, so it adds to what was kept.
    fn add(&mut self, proposed: &[Value], prose: &Prose) {
        let earlier = std::mem::take(&mut self.refused);
        let mut repaired = Vec::new();
        for each in proposed {
            let name = slug(each["slug"].as_str().unwrap_or_default());
            match check_rule(each, prose) {
                Ok(rule) => self.keep(rule),
                Err(problem) => {
                    let quote = one_line(each["quote"].as_str().unwrap_or_default());
                    let quote = clip(&quote, SHOWN_CHARS);
                    self.refused
                        .push(format!("{name} (\"{quote}\"): {problem}"));
                }
            }
            repaired.push(format!("{name} ("));
        }
        let is_left = |line: &String| !repaired.iter().any(|name| line.starts_with(name));
        self.refused.extend(earlier.into_iter().filter(is_left));
        self.kept.sort_by_key(|rule| rule.line);
        self.submissions += 1;
    }

    fn keep(&mut self, mut rule: DraftedRule) {
        let is_same = |kept: &DraftedRule| kept.quote == rule.quote && kept.text == rule.text;
        if self.kept.iter().any(is_same) {
            return;
        }
        let (wanted, mut number) = (rule.slug.clone(), 1);
        while self.kept.iter().any(|kept| kept.slug == rule.slug) {
            number += 1;
            rule.slug = format!("{wanted}-{number}");
        }
        self.kept.push(rule);
    }
}

struct RuleDrafterTools {
    document: Arc<SourceDocument>,
    rules: Mutex<CheckedRules>,
}

#[async_trait]
impl ToolHandler for RuleDrafterTools {
    async fn call(&self, _tool: &str, arguments: Value) -> ToolReply {
        // Some models send a list as a string of JSON.
        let unpacked = arguments["rules"]
            .as_str()
            .and_then(|text| serde_json::from_str(text).ok());
        let Some(proposed) = unpacked.or_else(|| arguments["rules"].as_array().cloned()) else {
            return ToolReply::error("`rules` is missing: submit a list, which may be empty.");
        };
        let mut rules = lock(&self.rules);
        rules.add(&proposed, &self.document.prose);
        if rules.refused.is_empty() || rules.submissions > 1 {
            return ToolReply::finished("Accepted.");
        }
        ToolReply::error(format!(
            "These rules were refused, and the others are kept. Submit only these again, corrected and under the same slugs, \
             or an empty list if the document does not state them.\n{}",
            rules.refused.join("\n")
        ))
    }
}

/// One result for each document, in their order, and what all of them cost.
pub async fn draft(
    run: &Run,
    config: &Config,
    documents: &[Arc<SourceDocument>],
) -> Result<(Vec<Result<DraftedRfc>>, Spend)> {
    let drafting = Drafting::start(run, config, AGENT).await?;
    run.events.emit(RunEvent::Step("Drafting"));
    let draft_one = async |document: &Arc<SourceDocument>| {
        let tools = Arc::new(RuleDrafterTools {
            document: document.clone(),
            rules: Mutex::default(),
        });
        let task = AgentTask {
            name: AGENT.to_owned(),
            class: MODEL_CLASS,
            toolset: Toolset::RuleDrafter,
            shared: fence(&document.markdown).into(),
            role: "Submit the rules that this document states.".to_owned(),
            shared_with_others: false,
            timeout: config.limits.agent_timeout * TIMEOUT_FACTOR,
            leaves_time: Duration::ZERO,
            handler: tools.clone(),
        };
        let outcome = drafting.runner.run(task).await;
        let rules = std::mem::take(&mut *lock(&tools.rules));
        let source = document.path.display().to_string();
        for refused in &rules.refused {
            run.events
                .warn(format!("A rule from {source} was left out: {refused}."));
        }
        let rfc = match outcome.failure {
            // If only the repair failed, the rules that passed are not lost.
            Some(failure) if rules.kept.is_empty() => Err(no_draft(Some(failure))),
            None if rules.kept.is_empty() && !rules.refused.is_empty() => Err(anyhow::anyhow!(
                "There is no draft: every rule failed its check."
            )),
            _ => Ok(DraftedRfc {
                rfc: document.name.clone(),
                title: document.prose.title.clone(),
                stage: "draft",
                source,
                statements: rules.kept,
            }),
        };
        (rfc, outcome.spend)
    };
    let results = join_all(documents.iter().map(draft_one)).await;
    drafting.runner.stop().await;
    let mut spend = Spend::default();
    results.iter().for_each(|(_, each)| spend += *each);
    Ok((results.into_iter().map(|(rfc, _)| rfc).collect(), spend))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const DOCUMENT: &str = "Code MUST NOT use eval. Logs SHOULD be JSON. Keep MAY_RETRY unset.";

    fn rule(slug: &str, level: &str, quote: &str) -> Value {
        json!({"slug": slug, "level": level, "text": quote, "quote": quote})
    }

    #[test]
    fn a_level_must_agree_with_the_capitals_of_its_quote() {
        let prose = Prose::of(DOCUMENT);
        let level =
            |level, quote| check_rule(&rule("a", level, quote), &prose).map(|rule| rule.level);
        assert_eq!(
            level("shall not", "Code MUST NOT use eval."),
            Ok("MUST NOT")
        );
        assert_eq!(level("MUST", "Keep MAY_RETRY unset."), Ok("MUST"));
        for (wrong, quote) in [
            ("MUST", "Code MUST NOT use eval."),
            ("MUST", "Logs SHOULD be JSON."),
        ] {
            assert!(
                level(wrong, quote)
                    .unwrap_err()
                    .contains("but its quote says")
            );
        }
        assert!(level("vital", "Keep MAY_RETRY unset.").is_err());
    }

    #[test]
    fn a_repair_adds_to_what_was_kept_and_no_refusal_is_forgotten() {
        let (prose, mut rules) = (Prose::of(DOCUMENT), CheckedRules::default());
        let good = rule("No eval!", "MUST NOT", "Code MUST NOT use eval.");
        let first = [
            good.clone(),
            rule("logs", "SHOULD", "Log JSON."),
            rule("tabs", "MUST", "Use tabs."),
        ];
        rules.add(&first, &prose);
        let clashing = rule("no-eval", "MUST", "Keep MAY_RETRY unset.");
        rules.add(
            &[
                good,
                rule("logs", "SHOULD", "Logs SHOULD be JSON."),
                clashing,
            ],
            &prose,
        );
        let slugs = Vec::from_iter(rules.kept.iter().map(|rule| &rule.slug));
        assert_eq!(slugs, ["no-eval", "logs", "no-eval-2"]);
        assert!(matches!(&rules.refused[..], [only] if only.starts_with("tabs")));
    }
}
