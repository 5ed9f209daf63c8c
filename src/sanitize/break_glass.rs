//! Finds the words "break glass" where a person says them, not where they quote or show them.

use std::sync::LazyLock;

use comrak::nodes::NodeValue;
use comrak::{Arena, Node, Options, parse_document};
use regex::Regex;

use super::pattern;
use super::plain::{join_lines, visible};

/// The two words alone on a line, or followed by a colon, a dash, a comma or a full stop and then a reason.
static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?m)^(?i-u:break)[ \t\u{A0}]+(?i-u:glass)[ \t\u{A0}]*(?:$|(?<separator>[:,–—]|\.\s|-+\s))",
    )
});

/// Anything that a person in a hurry may have meant as the command.
static ATTEMPT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i-u:\b(?:break|brake)(?:ing)?[ _-]*(?:the )?glass?)(?:[^a-zA-Z-]|-+[^a-zA-Z]|$)")
});

/// What ends a sentence, and not a question mark inside an address.
static SENTENCE_END: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?:[.!?]+|[。！？])["')’”]*(?:\s|$)"#));

/// A tag that opens or closes quoted text or code, or a comment that may hide one.
static QUOTING_TAG: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?s)<!--.*?-->|<(/?)(?i-u:blockquote|q|pre|code)[\s>]"));

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum BreakGlassWords {
    /// With the reason, which may be empty: the rest of that paragraph, as plain text that is still untrusted.
    Command(String),
    /// The words are there outside quotes, but not in the form that counts.
    NearMiss,
}

pub fn break_glass_words(comment: &str) -> Option<BreakGlassWords> {
    let comment = visible(comment);
    if !comment.to_lowercase().contains("glas") {
        return None;
    }
    let mut options = Options::default();
    options.extension.multiline_block_quotes = true;
    options.extension.alerts = true;
    options.extension.strikethrough = true;
    let arena = Arena::new();
    let (mut open_tags, mut near_miss) = (0, false);
    for block in parse_document(&arena, &comment, &options).children() {
        let text = spoken_text(block, &mut open_tags);
        let (may_command, may_miss) = match &block.data().value {
            NodeValue::Paragraph => (true, true),
            // A paragraph with a rule straight under it is a heading too.
            NodeValue::Heading(heading) => (heading.setext, true),
            NodeValue::List(_) => (false, true),
            _ => (false, false),
        };
        if let Some(reason) = reason_in(&text).filter(|_| may_command) {
            return Some(BreakGlassWords::Command(reason));
        }
        near_miss |= may_miss && ATTEMPT.is_match(&text);
    }
    near_miss.then_some(BreakGlassWords::NearMiss)
}

fn reason_in(paragraph: &str) -> Option<String> {
    COMMAND.captures_iter(paragraph).find_map(|found| {
        let rest = &paragraph[found.get(0)?.end()..];
        let reason = join_lines(rest.trim());
        let has_separator = found.name("separator").is_some();
        // A question on a line of its own, below the two words, is about something else.
        let is_question = (has_separator || reason.starts_with('?'))
            && SENTENCE_END
                .find(&reason)
                .is_some_and(|end| end.as_str().contains(['?', '？']));
        let lacks_reason = has_separator && !reason.contains(char::is_alphanumeric);
        (!is_question && !lacks_reason).then_some(reason)
    })
}

/// A block's text by line, where code, links and struck text keep a mark in front of them.
fn spoken_text(block: Node<'_>, open_tags: &mut usize) -> String {
    let mut text = String::new();
    for node in block.descendants() {
        match &node.data().value {
            NodeValue::HtmlBlock(html) => count_tags(&html.literal, open_tags),
            NodeValue::HtmlInline(html) => count_tags(html, open_tags),
            _ if *open_tags > 0 => {}
            NodeValue::Text(words) => text.push_str(words),
            NodeValue::Code(code) => text.extend(["`", &code.literal, "`"]),
            NodeValue::SoftBreak | NodeValue::LineBreak => text.push('\n'),
            NodeValue::Link(_) | NodeValue::Image(_) | NodeValue::Strikethrough(_)
                if !text.ends_with(' ') =>
            {
                text.push(' ');
            }
            _ => {}
        }
    }
    text
}

fn count_tags(html: &str, open_tags: &mut usize) {
    for tag in QUOTING_TAG.captures_iter(html) {
        match tag.get(1).map(|slash| slash.is_empty()) {
            Some(true) => *open_tags += 1,
            Some(false) => *open_tags = open_tags.saturating_sub(1),
            None => {}
        }
    }
}
