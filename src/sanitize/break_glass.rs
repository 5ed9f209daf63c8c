//! Finds the words "break glass" where a person says them, not where they quote or show them.

use std::sync::LazyLock;

use regex::Regex;

use super::pattern;
use super::plain::{join_lines, visible};
use super::unquoted::{BlockKind, comment_blocks};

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
    LazyLock::new(|| pattern(r#"(?:[.!?]+|[。！？])["')’”]*(?:\s|$)|\?\W|？"#));

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum BreakGlassWords {
    /// With the reason, which may be empty: the rest of that paragraph, as plain text that is still untrusted.
    Command(String),
    /// The words are there outside quotes, but not in the form that counts.
    NearMiss,
}

pub fn break_glass_words(comment: &str) -> Option<BreakGlassWords> {
    if !visible(comment).to_lowercase().contains("glas") {
        return None;
    }
    let mut near_miss = false;
    for (kind, text) in comment_blocks(comment) {
        if let Some(reason) = reason_in(&text).filter(|_| kind == BlockKind::Paragraph) {
            return Some(BreakGlassWords::Command(reason));
        }
        near_miss |= kind != BlockKind::Quoted && ATTEMPT.is_match(&text);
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
