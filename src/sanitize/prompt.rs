//! Keeps untrusted text inside its own section of a prompt.

use std::sync::LazyLock;

use regex::Regex;
use sha2::{Digest, Sha256};

use super::pattern;
use super::plain::{join_lines, visible};

const BOUNDARY_TAGS: [&str; 28] = [
    "findings",
    "merge_request",
    "mr_body",
    "title",
    "description",
    "comments",
    "comment",
    "linked_issues",
    "issue",
    "instructions",
    "catalogue",
    "files",
    "scope",
    "diff",
    "callers",
    "found",
    "role",
    "rules",
    "question",
    "language",
    "panel",
    "previous_summary",
    "memory",
    "candidate",
    "evidence",
    "walkthrough",
    "thread",
    "reply",
];

const FENCE_OPENING: &str = "<<<CODE-";
/// Enough that nobody can search for code that holds its own hash.
const FENCE_HASH_BYTES: usize = 8;

/// What follows a tag's name: attributes, then perhaps the closing bracket.
static TAG_TAIL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"^(?:\s+[[:word:]:-]+\s*=\s*(?:"[^"<\n]*"|'[^'<\n]*'|[^\s<>]*))*(?:[\s/]*>)?"#)
});

/// Prose without our boundary tags and code fences, including those that a removal brings together.
pub fn prompt_prose(text: &str) -> String {
    let text = visible(text);
    let mut kept = Kept::default();
    let mut rest = text.as_ref();
    loop {
        if let Some(tail) = kept.drop_tag_before(rest) {
            rest = &rest[tail..];
            continue;
        }
        let Some(c) = rest.chars().next() else {
            return kept.text;
        };
        rest = &rest[c.len_utf8()..];
        kept.push(c);
        if ends_with_ignoring_case(&kept.text, FENCE_OPENING) {
            kept.truncate(kept.text.len() - FENCE_OPENING.len());
        }
    }
}

/// The text so far. A removal only ever shortens its end and uncovers the bracket before, so one
/// pass does the work of repeating until nothing is left.
#[derive(Default)]
struct Kept {
    text: String,
    brackets: Vec<Bracket>,
}

struct Bracket {
    start: usize,
    /// Where a name would begin: past the bracket, spaces and slashes.
    name_start: usize,
}

impl Kept {
    fn push(&mut self, c: char) {
        let at = self.text.len();
        if c == '>' && self.is_one_short_of_a_fence_end() {
            return;
        }
        self.text.push(c);
        if c == '<' {
            self.brackets.push(Bracket {
                start: at,
                name_start: at + 1,
            });
        } else if let Some(last) = self.brackets.last_mut()
            && last.name_start == at
            && (c == '/' || c.is_whitespace())
        {
            last.name_start = self.text.len();
        }
    }

    fn truncate(&mut self, length: usize) {
        self.text.truncate(length);
        while self.brackets.pop_if(|last| last.start >= length).is_some() {}
    }

    /// If the text ends in the start of a boundary tag, drops it and says how much of `rest`
    /// belongs to it.
    fn drop_tag_before(&mut self, rest: &str) -> Option<usize> {
        let &Bracket { start, name_start } = self.brackets.last()?;
        let name = &self.text[name_start..];
        if rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-')
            || !BOUNDARY_TAGS.iter().any(|t| t.eq_ignore_ascii_case(name))
        {
            return None;
        }
        let tail = TAG_TAIL.find(rest).map_or(0, |tail| tail.len());
        // As in "count < files", unless a bracket follows that could complete the tag.
        let lead = &self.text[start + 1..name_start];
        let is_comparison =
            tail == 0 && !lead.is_empty() && lead.trim().is_empty() && !next_line_has_bracket(rest);
        if is_comparison {
            return None;
        }
        self.truncate(start);
        Some(tail)
    }

    fn is_one_short_of_a_fence_end(&self) -> bool {
        self.text.strip_suffix(">>").is_some_and(|before| {
            let digits = before.bytes().rev().take(4 * FENCE_HASH_BYTES);
            let hash = digits.take_while(u8::is_ascii_hexdigit).count();
            ends_with_ignoring_case(&before[..before.len() - hash], "CODE-")
        })
    }
}

fn next_line_has_bracket(text: &str) -> bool {
    let mut marks = text.trim_start().matches(['<', '>', '\n']);
    marks.next().is_some_and(|mark| mark != "\n")
}

fn ends_with_ignoring_case(text: &str, end: &str) -> bool {
    let start = text.len().saturating_sub(end.len());
    text.as_bytes()[start..].eq_ignore_ascii_case(end.as_bytes())
}

/// A value for a double-quoted attribute, on one line.
pub fn prompt_attribute(value: &str) -> String {
    join_lines(&visible(value))
        .replace('"', "&quot;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

/// Code, unchanged, between delimiters that it cannot contain.
pub fn fence(code: &str) -> String {
    let digest = Sha256::digest(code.as_bytes());
    let bytes = digest.iter().take(FENCE_HASH_BYTES);
    let hash: String = bytes.map(|byte| format!("{byte:02x}")).collect();
    format!("{FENCE_OPENING}{hash}\n{code}\nCODE-{hash}>>>")
}
