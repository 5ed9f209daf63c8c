//! What the models read. Pure.
//!
//! System prompts are fixed text. Everything untrusted goes in the user message: prose without our
//! boundary tags, and code exactly as it is, inside a fence that it cannot close.

mod answer;
mod callers;
mod coordinator;
mod drafter;
mod excerpt;
mod specialist;

use std::fmt::Write;

pub use answer::question;
pub use callers::callers;
pub use coordinator::{CoordinatorContext, candidate, code, search, thread, walkthrough};
pub use drafter::drafter_brief;
pub use excerpt::excerpt;
pub use specialist::{ShardScope, file_list, role, second_pass, shared_context};

use crate::domain::{Issue, Rule};
use crate::sanitize::{Redactor, clip, prompt_attribute, prompt_prose};

pub const SPECIALIST: &str = concat!(
    include_str!("../../../prompts/shared.md"),
    include_str!("../../../prompts/severity.md")
);
pub const COORDINATOR: &str = concat!(
    include_str!("../../../prompts/coordinator.md"),
    include_str!("../../../prompts/severity.md")
);
pub const BASELINE: &str = include_str!("../../../prompts/baseline.md");
pub const ANSWERER: &str = include_str!("../../../prompts/answer.md");
pub const DRAFTER: &str = include_str!("../../../prompts/agents-md-draft.md");
pub const RULE_DRAFTER: &str = include_str!("../../../prompts/standards-draft.md");

const DESCRIPTION_CHARS: usize = 8000;
const ISSUE_CHARS: usize = 4000;
const MAX_ISSUES: usize = 5;
const COMMENT_CHARS: usize = 1500;
const ALL_COMMENTS_BYTES: usize = 10_000;

/// What the change is said to be.
#[derive(Debug, Clone, Default)]
pub struct ChangeDescription {
    pub title: String,
    pub description: String,
    pub author: String,
    pub source_branch: String,
    pub target_branch: String,
}

#[derive(Debug, Clone)]
pub struct Comment {
    pub author: String,
    /// `path:line`, for a comment on the diff.
    pub place: Option<String>,
    pub text: String,
}

/// A team's instructions, and where they come from.
#[derive(Debug, Clone)]
pub struct Instruction {
    pub source: String,
    pub text: String,
}

/// What every agent is told beside the code.
#[derive(Debug, Clone, Default)]
pub struct SharedContext {
    pub details: ChangeDescription,
    /// Oldest first.
    pub comments: Vec<Comment>,
    pub issues: Vec<Issue>,
    pub instructions: Vec<Instruction>,
    pub catalogue: Vec<String>,
    pub language: Option<String>,
}

fn prose(text: &str, max_chars: usize) -> String {
    prompt_prose(&clip(text.trim(), max_chars))
}

/// Nothing for an empty body, since every token is paid for.
fn section(tag: &str, body: &str) -> String {
    match body.trim_end() {
        "" => String::new(),
        body => format!("<{tag}>\n{body}\n</{tag}>\n"),
    }
}

fn element(tag: &str, attributes: &[(&str, &str)], body: &str) -> String {
    let mut text = format!("<{tag}");
    for (name, value) in attributes.iter().filter(|(_, value)| !value.is_empty()) {
        let _ = write!(text, " {name}=\"{}\"", prompt_attribute(value));
    }
    format!("{text}>\n{}\n</{tag}>\n", body.trim_end())
}

pub fn rules(rules: &[&Rule]) -> String {
    let line = |rule: &&Rule| {
        let scope = match rule.paths.join(", ") {
            all if all.is_empty() => String::new(),
            paths => format!(" (in {paths})"),
        };
        let enforced = if rule.blocks() { ", enforced" } else { "" };
        let (level, text) = (rule.level.name(), rule.text.trim());
        let line = format!("- {} [{level}{enforced}]{scope}: {text}\n", rule.id);
        prompt_prose(&line).trim_end().to_owned() + "\n"
    };
    section("rules", &rules.iter().map(line).collect::<String>())
}

impl SharedContext {
    /// A token that someone pasted in a comment must not reach a provider.
    pub fn redact(&mut self, redactor: &Redactor) {
        let details = [&mut self.details.title, &mut self.details.description];
        let comments = self.comments.iter_mut().map(|comment| &mut comment.text);
        let issues =
            (self.issues.iter_mut()).flat_map(|issue| [&mut issue.title, &mut issue.description]);
        for text in details.into_iter().chain(comments).chain(issues) {
            *text = redactor.redact(text).into_owned();
        }
    }

    fn merge_request(&self) -> String {
        let ChangeDescription {
            title,
            description,
            author,
            source_branch,
            target_branch,
        } = &self.details;
        let attributes = [
            ("author", &**author),
            ("from", source_branch),
            ("into", target_branch),
        ];
        let body = format!(
            "{}\n\n{}",
            prose(title, 300),
            prose(description, DESCRIPTION_CHARS)
        );
        element("merge_request", &attributes, &body)
    }

    /// The newest that fit.
    fn comments(&self) -> String {
        let mut bytes = 0;
        let comment = |each: &Comment| {
            let place = each.place.as_deref().unwrap_or("");
            let attributes = [("author", each.author.as_str()), ("on", place)];
            element("comment", &attributes, &prose(&each.text, COMMENT_CHARS))
        };
        let mut shown: Vec<String> = (self.comments.iter().rev())
            .map(comment)
            .take_while(|comment| {
                bytes += comment.len();
                bytes <= ALL_COMMENTS_BYTES
            })
            .collect();
        shown.reverse();
        section("comments", &shown.concat())
    }

    fn issues(&self) -> String {
        let issue = |issue: &Issue| {
            let body = format!(
                "{}\n\n{}",
                prose(&issue.title, 300),
                prose(&issue.description, ISSUE_CHARS)
            );
            element("issue", &[("number", &issue.iid.to_string())], &body)
        };
        let issues: String = self.issues.iter().take(MAX_ISSUES).map(issue).collect();
        section("linked_issues", &issues)
    }

    fn instructions(&self) -> String {
        let one = |each: &Instruction| {
            format!(
                "From {}:\n{}\n\n",
                prompt_attribute(&each.source),
                prompt_prose(each.text.trim())
            )
        };
        section(
            "instructions",
            &self.instructions.iter().map(one).collect::<String>(),
        )
    }

    fn catalogue(&self) -> String {
        section("catalogue", &prompt_prose(&self.catalogue.join("\n")))
    }

    fn language(&self) -> String {
        section(
            "language",
            &prose(self.language.as_deref().unwrap_or(""), 60),
        )
    }
}
