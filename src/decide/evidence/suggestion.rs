//! A suggestion is one click from a commit. Each step here mends what is certain, or gives the suggestion up.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::without_blank_ends;
use crate::domain::pattern;

const PROSE_ENDINGS: [&str; 6] = [".md", ".mdx", ".markdown", ".txt", ".rst", ".adoc"];

/// Advice in words, such as "Use a bound parameter." or "Replace with: x".
static SENTENCE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[A-Z][a-z]+:? (?:`|[a-z]+[.:]?$|[a-z]+[:,]? +[^=\s].*[^;{},]$)"));
/// A whole line of plain words, such as "none needed" or "see above".
static REMARK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(?:n/a\b.*|todo|tbd|(?:no|none|see|remove|replace|consider)(?: [a-z]+)+|(?:not|use|delete)(?: [a-z]+){2,}|not (?:needed|applicable))\.?$",
    )
});
/// Stands for code that the model did not write out.
static OMISSION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(?:\.\.\.|…)$|^(?://|#|/\*|<!--|--)\s*(?:\.\.\.|…|\(?(?:rest of|existing code|unchanged|same as before))",
    )
});
static STRING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`"#));

/// The lines that a suggestion is to replace, in their file.
struct Target<'a> {
    before: &'a [&'a str],
    original: &'a [&'a str],
    after: &'a [&'a str],
    is_prose: bool,
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

fn same_code(a: &[impl AsRef<str>], b: &[&str]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.as_ref().trim() == b.trim())
}

fn is_fence(line: &str) -> bool {
    ["```", "~~~"]
        .iter()
        .any(|fence| line.trim().starts_with(fence))
}

/// How many more brackets the lines open than they close.
fn open_brackets(lines: &[impl AsRef<str>]) -> isize {
    let weight = |c: char| isize::from("([{".contains(c)) - isize::from(")]}".contains(c));
    let of_line = |line: &str| {
        STRING
            .replace_all(line, "")
            .chars()
            .map(weight)
            .sum::<isize>()
    };
    lines.iter().map(|line| of_line(line.as_ref())).sum()
}

/// The suggestion as it can be committed in place of the `quoted` lines of the file at `path`.
///
/// `None` when it changes nothing, is not code, or cannot be mended for certain.
pub fn fit_suggestion(
    path: &str,
    lines: &[&str],
    quoted: Range<usize>,
    quote: &str,
    suggestion: &str,
) -> Option<String> {
    let target = Target {
        before: &lines[..quoted.start],
        after: &lines[quoted.end..],
        original: &lines[quoted],
        is_prose: PROSE_ENDINGS
            .iter()
            .any(|end| path.to_lowercase().ends_with(end)),
    };
    let quote = without_blank_ends(quote);
    let proposed = target.unwrapped(without_blank_ends(suggestion))?;
    let proposed = target.without_diff_signs(proposed)?;
    if proposed.is_empty() || !target.is_code(&proposed) {
        return None;
    }
    if same_code(&proposed, target.original) {
        // Only the indentation differs. That is the fix if the model has shown that it copies indentation.
        return (quote == target.original && proposed != target.original)
            .then(|| proposed.join("\n"));
    }
    let repeated = target.repeated_before(&proposed);
    let indented = target.indented(&proposed, repeated, &quote)?;
    let fitted = target.without_repeated_after(&indented[repeated..])?;
    let balanced = target.is_prose || open_brackets(fitted) == open_brackets(target.original);
    (balanced && fitted != target.original).then(|| fitted.join("\n"))
}

impl Target<'_> {
    fn has(&self, test: impl Fn(&str) -> bool) -> bool {
        self.original.iter().any(|line| test(line.trim()))
    }

    /// Without a code fence or backticks around it.
    fn unwrapped<'s>(&self, lines: Vec<&'s str>) -> Option<Vec<&'s str>> {
        match lines[..] {
            _ if self.has(is_fence) => Some(lines),
            [first, ref inner @ .., last] if is_fence(first) && is_fence(last) => {
                // In a document, the fence may be the very thing that is suggested.
                let language = first.trim().trim_start_matches(['`', '~']);
                let wraps = ["suggestion", "markdown", "md", "diff"]
                    .iter()
                    .any(|name| language.starts_with(name));
                let certain = (wraps || !self.is_prose) && !inner.iter().any(|line| is_fence(line));
                certain.then(|| inner.to_vec())
            }
            _ if self.is_prose => Some(lines),
            _ if lines.iter().any(|line| is_fence(line)) => None,
            [only] if !self.has(|line| line.starts_with('`')) => {
                let inner = only
                    .trim()
                    .strip_prefix('`')
                    .and_then(|rest| rest.strip_suffix('`'));
                Some(vec![inner.unwrap_or(only)])
            }
            _ => Some(lines),
        }
    }

    /// If it is a diff, the lines that the diff leaves.
    fn without_diff_signs<'s>(&self, lines: Vec<&'s str>) -> Option<Vec<&'s str>> {
        let removes = |line: &&str| {
            let removed = line.trim_start().strip_prefix('-');
            removed.is_some_and(|removed| {
                !removed.trim().is_empty() && self.has(|old| old == removed.trim())
            })
        };
        let adds = |line: &&str| line.starts_with('+') && !self.has(|old| old.starts_with('+'));
        let is_header = |line: &&str| {
            ["@@ ", "--- ", "+++ ", "diff --git "]
                .iter()
                .any(|mark| line.starts_with(mark))
        };
        if !lines.iter().any(adds) && !lines.iter().any(removes) {
            return Some(lines);
        }
        let (mut old, mut new) = (Vec::new(), Vec::new());
        let only_adds = lines.iter().all(|line| line.starts_with('+'));
        for line in lines.into_iter().filter(|line| !is_header(line)) {
            let (sign, code) = line.split_at_checked(1).unwrap_or((line, ""));
            if !["+", "-", " ", ""].contains(&sign) {
                return None;
            }
            old.extend((sign != "+").then_some(code));
            new.extend((sign != "-").then_some(code));
        }
        if !only_adds {
            // The diff must be about the quoted lines, with nothing but their true neighbours as context.
            let lead = old
                .windows(self.original.len())
                .position(|each| same_code(each, self.original))?;
            let tail = old.len() - lead - self.original.len();
            let kept = new.len().checked_sub(tail).filter(|kept| *kept >= lead)?;
            if old[..lead] != new[..lead] || old[old.len() - tail..] != new[kept..] {
                return None;
            }
            new = new[lead..kept].to_vec();
        }
        // Our own diff has a space after the sign.
        let spaced =
            new.first()?.strip_prefix(' ').map(indentation) == Some(indentation(self.original[0]));
        let code = |line: &'s str| line.strip_prefix(' ').filter(|_| spaced).unwrap_or(line);
        Some(new.into_iter().map(code).collect())
    }

    fn is_code(&self, proposed: &[&str]) -> bool {
        let brings = |test: &dyn Fn(&str) -> bool| {
            proposed.iter().any(|line| test(line.trim())) && !self.has(test)
        };
        let number = (self.before.len() + 1).to_string();
        let numbered = |line: &str| {
            line.strip_prefix(&number)
                .is_some_and(|rest| rest.starts_with([' ', ':', '|', '\t']))
        };
        let escaped = |line: &str| STRING.replace_all(line, "").contains("\\n");
        let advice =
            SENTENCE.is_match(proposed[0].trim()) && !self.has(|line| SENTENCE.is_match(line));
        let remark = proposed.len() == 1 && brings(&|line| REMARK.is_match(line));
        let not_code = advice || remark || brings(&|line| OMISSION.is_match(line));
        !brings(&numbered) && !brings(&escaped) && (self.is_prose || !not_code)
    }

    /// How many of its first lines repeat the lines above the quoted ones.
    fn repeated_before(&self, proposed: &[&str]) -> usize {
        let repeats = |count: &usize| {
            let (start, above) = (
                &proposed[..*count],
                &self.before[self.before.len() - count..],
            );
            let margin = indentation(start[0]);
            same_code(start, above)
                && (margin.is_empty() || margin.len() == indentation(above[0]).len())
                && !self
                    .original
                    .get(..*count)
                    .is_some_and(|own| same_code(start, own))
        };
        (1..=proposed.len().min(self.before.len()))
            .rev()
            .find(repeats)
            .unwrap_or(0)
    }

    /// With the file's margin, in the file's tabs or spaces.
    fn indented(&self, proposed: &[&str], repeated: usize, quote: &[&str]) -> Option<Vec<String>> {
        let first_replaced = self
            .before
            .get(self.before.len() - repeated)
            .unwrap_or(&self.original[0]);
        let (margin, own) = (indentation(first_replaced), indentation(proposed[0]));
        let reindent = |indent: &dyn Fn(&str) -> Option<String>| -> Option<Vec<String>> {
            let line = |line: &&str| match line.trim_start() {
                "" => Some(String::new()),
                code => Some(indent(indentation(line))? + code),
            };
            proposed.iter().map(line).collect()
        };
        let is_all = |text: &str, kind: char| !text.is_empty() && text.chars().all(|c| c == kind);
        let lines = if own == margin {
            proposed.iter().map(|line| (*line).to_owned()).collect()
        } else if own.is_empty() {
            // Either every line lost the margin, or only the first did. A quote of several lines shows which.
            let shifted = |(quoted, original): (&&str, &&str)| {
                quoted.trim().is_empty()
                    || format!("{margin}{}", indentation(quoted)) == indentation(original)
            };
            let quote_shifted = quote.len() > 1 && quote.iter().zip(self.original).all(shifted);
            let mut later = proposed[1..].iter().filter(|line| !line.trim().is_empty());
            if !quote_shifted && later.any(|line| line.starts_with(margin)) {
                return None;
            }
            reindent(&|indent| Some(format!("{margin}{indent}")))?
        } else if (is_all(own, ' ') && is_all(margin, '\t'))
            || (is_all(own, '\t') && is_all(margin, ' '))
        {
            reindent(&|indent| {
                let width = indent.len() * margin.len();
                let exact = width.is_multiple_of(own.len()) && !indent.contains(&margin[..1]);
                exact.then(|| margin[..1].repeat(width / own.len()))
            })?
        } else {
            return None;
        };
        lines
            .iter()
            .all(|line| self.is_usual(indentation(line)))
            .then_some(lines)
    }

    /// Whether the file indents with those characters anywhere, if it indents at all.
    fn is_usual(&self, indent: &str) -> bool {
        let file = || self.before.iter().chain(self.original).chain(self.after);
        let kinds = |indent: &str| (indent.contains('\t'), indent.contains(' '));
        let mut used = file()
            .map(|line| indentation(line))
            .filter(|each| !each.is_empty())
            .peekable();
        indent.is_empty() || used.peek().is_none() || used.any(|each| kinds(each) == kinds(indent))
    }

    /// Without its last lines, where those repeat the lines below the quoted ones.
    fn without_repeated_after<'s>(&self, proposed: &'s [String]) -> Option<&'s [String]> {
        let repeats = |count: &usize| {
            let (kept, end) = proposed.split_at(proposed.len() - count);
            // A closing bracket that the suggestion needs is its own, whatever stands below.
            let needed = open_brackets(kept) != open_brackets(self.original);
            end == &self.after[..*count]
                && !self.original.ends_with(&self.after[..*count])
                && !needed
        };
        let repeated = (1..=proposed.len().min(self.after.len()))
            .rev()
            .find(repeats);
        Some(&proposed[..proposed.len() - repeated.unwrap_or(0)]).filter(|kept| !kept.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PYTHON: [&str; 4] = [
        "def total(items):",
        "    for item in items:",
        "        sum += item.price",
        "    return sum",
    ];
    const GO: [&str; 3] = ["func run() {", "\tgo send()", "}"];
    const FIX: &str = "        sum += item.cost";

    fn python(suggestion: &str) -> Option<String> {
        fit_suggestion("a.py", &PYTHON, 2..3, PYTHON[2], suggestion)
    }

    fn go(suggestion: &str) -> Option<String> {
        fit_suggestion("a.go", &GO, 1..2, "go send()", suggestion)
    }

    #[test]
    fn a_sound_suggestion_is_offered_as_it_is() {
        for code in [
            FIX,
            "        if item:\n            sum += item.price",
            "    sum += item.price",
            "        log(\"a\\n(\")",
        ] {
            assert_eq!(python(code).as_deref(), Some(code));
        }
        let guarded = "\tif ready {\n\t\tgo send()\n\t}";
        assert_eq!(go(guarded).as_deref(), Some(guarded));
        let sentence = "Run the tests first.";
        let in_docs = fit_suggestion("README.md", &["Run tests."], 0..1, "Run tests.", sentence);
        assert_eq!(in_docs.as_deref(), Some(sentence));
    }

    #[test]
    fn what_is_certain_is_mended() {
        for suggestion in [
            "sum += item.cost",
            "`sum += item.cost`",
            "\t\tsum += item.cost\r\n",
            "```python\n        sum += item.cost\n```",
            "+        sum += item.cost",
            "+         sum += item.cost",
            "-        sum += item.price\n+        sum += item.cost",
            "```diff\n@@ -2,3 +2,3 @@\n     for item in items:\n-        sum += item.price\n+        sum += item.cost\n     return sum\n```",
            "    for item in items:\n        sum += item.cost\n    return sum",
            "        sum += item.cost\n    return sum",
        ] {
            assert_eq!(python(suggestion).as_deref(), Some(FIX), "{suggestion}");
        }
        assert_eq!(
            go("    if ok {\n        send()\n    }").as_deref(),
            Some("\tif ok {\n\t\tsend()\n\t}")
        );
        assert_eq!(go("func run() {\n\tsend()\n}").as_deref(), Some("\tsend()"));
        let loop_ = fit_suggestion(
            "a.py",
            &PYTHON,
            1..3,
            "for item in items:\n    sum += item.price",
            "for it in items:\n    sum += it.cost",
        );
        assert_eq!(
            loop_.as_deref(),
            Some("    for it in items:\n        sum += it.cost")
        );
    }

    #[test]
    fn what_is_not_certain_is_withheld() {
        for suggestion in [
            PYTHON[2],
            "Multiply by the quantity.",
            "Use `item.cost` here",
            "none needed",
            "see above",
            "N/A - needs redesign",
            "Try this:\n```\nsum += item.cost\n```",
            "      sum += item.cost",
            "if item:\n            sum += item.cost",
            "3 +         sum += item.cost",
            "        check(item)\\n        sum += item.cost",
            "        check(item)\n        # ... rest of the loop",
            "        sum += cost(item",
            "-        sum += item.other\n+        sum += item.cost",
            "    return sum",
            "```\n```",
        ] {
            assert_eq!(python(suggestion), None, "{suggestion}");
        }
        assert_eq!(go("if ok {\n    send()\n}"), None);
    }
}
