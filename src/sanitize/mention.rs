//! Finds what a comment says to the bot. Quoted text and code say nothing.

use std::sync::LazyLock;

use regex::Regex;

use super::pattern;
use super::unquoted::{BlockKind, comment_blocks};

static CODE_SPAN: LazyLock<Regex> = LazyLock::new(|| pattern(r"`[^`]*`"));
/// A user name may hold a full stop, but cannot end in one.
static MENTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|[^0-9A-Za-z_/@.])@([0-9A-Za-z_.-]*[0-9A-Za-z_-])"));

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mention {
    Review,
    ReviewAll,
    Pause,
    Resume,
    Help,
    /// Anything that is not a command.
    Question,
}

/// A command is a sentence of its own, to the end of its line. The first one counts.
pub fn mention_of(username: &str, comment: &str) -> Option<Mention> {
    if !comment.contains('@') {
        return None;
    }
    let blocks = comment_blocks(comment)
        .into_iter()
        .filter(|(kind, _)| *kind != BlockKind::Quoted);
    let text: Vec<String> = blocks
        .map(|(_, text)| CODE_SPAN.replace_all(&text, "`").into_owned())
        .collect();
    let lines: Vec<&str> = text
        .iter()
        .flat_map(|block| block.lines())
        .filter(|line| !line.trim().is_empty())
        .collect();
    let mut found = None;
    for line in &lines {
        let names = MENTION.captures_iter(line).filter_map(|each| each.get(1));
        for name in names.filter(|name| name.as_str().eq_ignore_ascii_case(username)) {
            let (before, after) = (&line[..name.start() - 1], &line[name.end()..]);
            let is_whole_comment = lines.len() == 1 && before.trim().is_empty();
            let begins_sentence =
                !before.trim_end().ends_with(char::is_alphanumeric) || words(before).is_empty();
            match words(after).as_str() {
                "" if is_whole_comment => return Some(Mention::Help),
                _ if !begins_sentence => {}
                "review" => return Some(Mention::Review),
                "review all" => return Some(Mention::ReviewAll),
                "pause" => return Some(Mention::Pause),
                "resume" => return Some(Mention::Resume),
                "help" => return Some(Mention::Help),
                _ => {}
            }
            found = Some(Mention::Question);
        }
    }
    found
}

/// In lower case, without punctuation and without "please".
fn words(text: &str) -> String {
    let lower = text.to_lowercase();
    let words = lower.split(|letter: char| letter.is_whitespace() || ":,.!".contains(letter));
    words
        .filter(|word| !["", "please"].contains(word))
        .collect::<Vec<_>>()
        .join(" ")
}

#[cfg(test)]
mod tests {
    use super::Mention::*;
    use super::mention_of;

    #[test]
    fn a_command_is_a_sentence_of_its_own_outside_quotes_and_code() {
        for (comment, expected) in [
            ("@group_7_bot review", Some(Review)),
            (
                "\u{FEFF}@Group_7_Bot: Review ALL, please.\r\nThanks",
                Some(ReviewAll),
            ),
            ("Fixed it. @group_7_bot review", Some(Review)),
            ("please @group_7_bot pause", Some(Pause)),
            (
                "> @group_7_bot pause\n\n**@group_7_bot resume**",
                Some(Resume),
            ),
            ("- done\n- @group_7_bot help", Some(Help)),
            ("@group_7_bot", Some(Help)),
            ("@group_7_bot\nwho calls this?", Some(Question)),
            ("Why is that, @group_7_bot.", Some(Question)),
            ("@group_7_bot review the locking in `put`", Some(Question)),
            ("@group_7_bot pause?", Some(Question)),
            ("Never write @group_7_bot pause", Some(Question)),
            ("Write `@group_7_bot pause`", None),
            ("```\n@group_7_bot pause\n```", None),
            ("> @group_7_bot pause", None),
            ("- > @group_7_bot pause", None),
            (
                "@group_7_bot2 pause, @group_7_bot.x pause, me@group_7_bot",
                None,
            ),
        ] {
            assert_eq!(mention_of("group_7_bot", comment), expected, "{comment}");
        }
    }
}
