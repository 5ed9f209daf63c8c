//! Finds the other code that a finding's text points to.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::Regex;

use crate::domain::pattern;

/// Of one citation or definition.
const MAX_LINES: u32 = 30;

static CITATION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"([\w@.\[][\w@./\[\]-]*\.[A-Za-z]\w*):([0-9]+)(?:[-–]([0-9]+))?"));
/// In backticks, before a bracket, or in a form that no word of prose has.
static CODE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"`[^`\n]*`|\w+\(|\b\w*(?:[a-z][A-Z]|[[:alnum:]]_)\w+"));
static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z_]\w{2,}"));
/// What stands before the name in a definition that has a keyword. Go puts a receiver in between.
static KEYWORD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?:def|fn|fun|func|function|class|struct|enum|interface|trait|type|const|static|model)\s+(?:\([^)]*\)\s*|self\.)?$",
    )
});
/// What stands before the name of a method that has no keyword: at most its modifiers and its type.
static MODIFIERS: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*(?:[\w<>\[\],*&:]+\s+)*\**$"));
static STATEMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\s*(?:if|else|for|while|switch|match|return|await|new|go)\b"));

/// Each `path:line` or `path:first-last` in the text.
pub fn cited_lines(text: &str) -> Vec<(String, RangeInclusive<u32>)> {
    let place = |found: regex::Captures| {
        let first: u32 = found[2].parse().ok()?;
        let last = found
            .get(3)
            .and_then(|last| last.as_str().parse().ok())
            .unwrap_or(first);
        let path = found[1].trim_start_matches("./").to_owned();
        Some((
            path,
            first..=last.clamp(first, first.saturating_add(MAX_LINES)),
        ))
    };
    CITATION.captures_iter(text).filter_map(place).collect()
}

/// The names of code in a piece of prose, in their order and once each.
pub fn mentioned_names(text: &str) -> Vec<String> {
    let (mut names, text) = (Vec::new(), CITATION.replace_all(text, ""));
    for name in CODE
        .find_iter(&text)
        .flat_map(|code| NAME.find_iter(code.as_str()))
    {
        if !names.iter().any(|known| known == name.as_str()) {
            names.push(name.as_str().to_owned());
        }
    }
    names
}

/// The numbers of the lines that seem to define `name`, in any common language. Indentation shows where they end.
pub fn definition(lines: &[&str], name: &str) -> Option<RangeInclusive<u32>> {
    let defines = |line: &&str| {
        line.split_once(name).is_some_and(|(before, after)| {
            let whole_name = !after.starts_with(|c: char| c.is_alphanumeric() || c == '_');
            let opens_body =
                after.starts_with('(') && after.trim_end().ends_with('{') && !after.contains("=>");
            let method = opens_body && MODIFIERS.is_match(before) && !STATEMENT.is_match(before);
            whole_name && (method || KEYWORD.is_match(before))
        })
    };
    let start = lines.iter().position(defines)?;
    let depth = |line: &str| line.len() - line.trim_start().len();
    let is_outside = |line: &&str| {
        let goes_on = line.trim().is_empty() || line.trim_start().starts_with([')', '{']);
        depth(line) <= depth(lines[start]) && !goes_on
    };
    let rest = &lines[start + 1..lines.len().min(start + 1 + MAX_LINES as usize)];
    let body = match rest.iter().position(is_outside) {
        Some(end) => end + usize::from(rest[end].trim_start().starts_with('}')),
        None => rest.len(),
    };
    Some(start as u32 + 1..=(start + 1 + body) as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_and_names_are_picked_from_prose() {
        let body = "At 10:30, checkOwner in `./api/auth.ts:12-14` skips `order.total`, and pay() (see pay_v2.go:7) relies on max_size.";
        assert_eq!(
            cited_lines(body),
            [
                ("api/auth.ts".to_owned(), 12..=14),
                ("pay_v2.go".to_owned(), 7..=7)
            ]
        );
        assert_eq!(
            mentioned_names(body),
            ["checkOwner", "order", "total", "pay", "max_size"]
        );
    }

    #[test]
    fn a_definition_is_told_from_a_call_and_ends_with_its_body() {
        let lines = [
            "if pay(order) {",
            "func payAll() {}",
            "func (s *Shop) pay(order Order) {",
            "\tcharge(order)",
            "}",
            "  private async refund(id: string) {",
            "    undo(id)",
            "  }",
            "}",
        ];
        assert_eq!(definition(&lines, "pay"), Some(3..=5));
        assert_eq!(definition(&lines, "refund"), Some(6..=8));
        assert_eq!(definition(&lines, "charge"), None);
    }
}
