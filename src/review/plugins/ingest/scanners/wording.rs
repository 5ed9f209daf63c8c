//! Makes a title that names the fault, and a body, from what a tool says about a result.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::domain::pattern;

use crate::sanitize::clip;

/// Leaves room in a finding's title for what tells two results apart.
const MAX_HEADLINE_CHARS: usize = 100;
/// A shorter first sentence says too little by itself.
const MIN_SENTENCE_BYTES: usize = 20;

/// SARIF's link to another location of the same result: `[user input](1)`.
static LOCATION_LINK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(^|\W)\[((?:[^\[\]\\]|\\.)+)\]\([0-9]+\)"));

#[derive(Debug, Hash)]
pub struct ResultText {
    pub tool: String,
    pub rule: Option<String>,
    /// About this result.
    pub message: Option<String>,
    /// About every result of the rule.
    pub rule_summary: Option<String>,
    pub details: Vec<String>,
}

impl ResultText {
    pub fn title(&self) -> String {
        let message = self.message.as_deref().unwrap_or_default();
        let rule = self.rule.as_deref();
        let field = |name: &str| {
            let mut values = message.lines().filter_map(|line| line.strip_prefix(name));
            values
                .next()
                .map(str::trim)
                .filter(|value| !value.is_empty())
        };
        // Trivy's message is a form. Its first line names the file or the package, and not the fault.
        if field("Severity:").is_some() && is_form(message) {
            let fault = field("Message:").or(self.summary()).or(field("Secret "));
            let source: Vec<&str> = rule.into_iter().chain(field("Package:")).collect();
            return match (fault, source.join(" in ")) {
                (None, source) if source.is_empty() => headline(message),
                (Some(fault), source) if source.is_empty() => headline(fault),
                (None, source) => source,
                (Some(fault), source) => format!("{} ({source})", headline(fault)),
            };
        }
        // CodeQL's message is written to be read under the rule's name: "This query depends on [input](1)."
        let needs_context = LOCATION_LINK.is_match(message) || self.tool.starts_with("CodeQL");
        let text = (self.summary().filter(|_| needs_context))
            .or(self.message.as_deref())
            .or(self.summary())
            .or(rule);
        headline(text.unwrap_or("A result without a message"))
    }

    pub fn body(&self) -> String {
        let rule = self.rule.as_ref().map(|rule| format!(" ({rule})"));
        let source = format!("Reported by {}{}.", self.tool, rule.unwrap_or_default());
        // CodeQL repeats its sentence for each source of the data.
        let mut message = without_links(self.message.as_deref().unwrap_or_default());
        let mut lines: Vec<&str> = message.lines().collect();
        lines.dedup();
        message = lines.join("\n");
        let details = self.details.iter().map(String::as_str);
        let all = [message.as_str()]
            .into_iter()
            .chain(details)
            .chain(self.summary());
        let mut seen = HashSet::from([""]);
        let paragraphs: Vec<&str> = (all.chain([source.as_str()]))
            .filter(|paragraph| seen.insert(paragraph.trim().trim_end_matches('.')))
            .collect();
        paragraphs.join("\n\n")
    }

    /// Unless it only repeats the rule's id, as in "Semgrep Finding: python.sql-injection".
    fn summary(&self) -> Option<&str> {
        let summary = self.rule_summary.as_deref()?;
        let id = summary.rsplit(": ").next();
        (id != self.rule.as_deref()).then_some(summary)
    }
}

/// Whether the first line is a label of one word and its value.
fn is_form(message: &str) -> bool {
    (message.split_once(": ")).is_some_and(|(label, _)| label.chars().all(char::is_alphabetic))
}

fn without_links(text: &str) -> String {
    LOCATION_LINK.replace_all(text, "$1$2").into_owned()
}

/// The first sentence of the first line.
fn headline(text: &str) -> String {
    let line = without_links(text.lines().next().unwrap_or_default());
    let end = line
        .match_indices(". ")
        .map(|(stop, _)| stop + 1)
        .find(|end| {
            let (sentence, rest) = line.split_at(*end);
            sentence.len() >= MIN_SENTENCE_BYTES
                && !sentence.ends_with("e.g.")
                && !sentence.ends_with("i.e.")
                && rest.trim_start().starts_with(char::is_uppercase)
        });
    clip(&line[..end.unwrap_or(line.len())], MAX_HEADLINE_CHARS).to_string()
}
