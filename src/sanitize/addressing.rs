//! Tells whether a comment may be meant for the bot, from what its author says outside quotes and code.

use std::sync::LazyLock;

use comrak::nodes::NodeValue;
use comrak::{Arena, Options, parse_document};
use regex::Regex;

use super::pattern;
use super::plain::visible;

static MENTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\B@([\w.-]*[\w-])"));
static EMERGENCY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\b(?:break(?:ing)?|brake)[\s_-]*(?:the\s+)?glass\b"));

pub fn mentions(comment: &str, username: &str) -> bool {
    let words = own_words(comment);
    let mut named = MENTION.captures_iter(&words);
    named.any(|name| name[1].eq_ignore_ascii_case(username))
}

/// Also true for a near miss, which overrides nothing but deserves an answer.
pub fn resembles_break_glass(comment: &str) -> bool {
    EMERGENCY.is_match(&own_words(comment))
}

fn own_words(comment: &str) -> String {
    let mut options = Options::default();
    options.extension.multiline_block_quotes = true;
    let (arena, mut words) = (Arena::new(), String::new());
    let mut pending = vec![parse_document(&arena, &visible(comment), &options)];
    while let Some(node) = pending.pop() {
        match &node.data().value {
            NodeValue::BlockQuote | NodeValue::MultilineBlockQuote(_) => continue,
            NodeValue::Text(text) => words.push_str(text),
            _ => words.push(' '),
        }
        pending.extend(node.reverse_children());
    }
    words
}
