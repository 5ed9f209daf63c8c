//! Path patterns, which follow `.gitignore` rules wherever a user writes one.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use regex::Regex;
use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::pattern;

/// One pattern of a list that is separated by commas or line breaks.
static LISTED: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:\\.|\{[^}]*\}|\[[^\]]*\]|[^,\n])+"));

/// A backslash between two steps of a Windows path. Before most punctuation it is an escape.
static WINDOWS_SEPARATOR: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"([^/\\])\\+([^\s\\\[\]{}?,!#]|$)"));

/// The parts of a pattern that are not plain text. Taking too much for them does no harm.
static WILDCARD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[*?/\s]|\\.?|\{[^{}\[\]\\]*\}|\[\w[\w-]*\]|[\[{].*[\]}]"));

#[derive(Debug, Clone)]
pub struct Globs {
    matcher: Arc<Gitignore>,
    /// The patterns as written, each followed by what else it may mean.
    lines: Arc<[String]>,
}

impl Globs {
    /// The error names the pattern that is wrong.
    pub fn new<Pattern: AsRef<str>>(patterns: &[Pattern]) -> Result<Self, String> {
        let mut builder = GitignoreBuilder::new(".");
        builder.allow_unclosed_class(false);
        let mut lines = Vec::new();
        for pattern in patterns {
            let written = normal_form(pattern.as_ref().trim());
            let literal = without_empty_steps(&written);
            // `docs\` is broken as it is written, and yet its meaning is clear.
            if !literal.ends_with('\\') || literal.ends_with(r"\\") {
                let added = builder.add_line(None, &literal);
                added.map_err(|error| error.to_string())?;
                lines.push(literal.clone());
            }
            for reading in other_readings(&written) {
                if reading != literal && builder.add_line(None, &reading).is_ok() {
                    lines.push(reading);
                }
            }
        }
        Ok(Self {
            matcher: Arc::new(builder.build().map_err(|error| error.to_string())?),
            lines: lines.into(),
        })
    }

    pub fn matches(&self, path: &str) -> bool {
        let path = normal_form(path.trim_start_matches('/'));
        let found = || self.matcher.matched_path_or_any_parents(&*path, false);
        !self.matcher.is_empty() && found().is_ignore()
    }

    /// For each pattern that can select a path, the pieces of text that such a path holds in its [`normal_form`].
    pub(super) fn required_texts(&self) -> impl Iterator<Item = Vec<&str>> {
        let selecting = self.lines.iter().filter(|line| !line.starts_with('!'));
        selecting.map(|line| {
            WILDCARD
                .split(line)
                .filter(|text| !text.is_empty())
                .collect()
        })
    }
}

/// Says so, if one of the patterns cannot match any path. `owner` is what they belong to.
pub fn unmatchable_pattern(owner: &str, patterns: &[String]) -> Option<String> {
    let first = patterns.first()?;
    let why = |pattern: &str| {
        let has_drive = matches!(pattern.get(1..3), Some(":/" | ":\\"));
        if pattern.starts_with('#') {
            Some("it is a comment. Remove it, or write `\\#` for a name that begins with `#`")
        } else if has_drive || pattern.split(['/', '\\']).any(|step| step == "..") {
            Some("it leads out of the repository. Write the path from the repository's root")
        } else if pattern.trim_matches(['.', '/']).is_empty() {
            Some("it names no path. Write `**` for every path")
        } else if pattern.starts_with('^') || pattern.ends_with('$') || pattern.contains(".*\\.") {
            Some("it is a regular expression. Write it as in .gitignore, such as `src/**/*.py`")
        } else if pattern.contains("*;") || (pattern.contains("* ") && !pattern.contains(',')) {
            Some("it holds several patterns. Write each as a separate string")
        } else {
            None
        }
    };
    let (pattern, why) = if patterns.iter().all(|pattern| pattern.starts_with('!')) {
        (
            first,
            "`!` only excludes files that earlier patterns match. Put `**` before it",
        )
    } else {
        patterns
            .iter()
            .find_map(|pattern| Some((pattern, why(pattern.trim())?)))?
    };
    Some(format!(
        "The pattern `{pattern}` of {owner} matches no file, because {why}."
    ))
}

/// macOS writes `ü` as two characters, where other systems write one.
pub(super) fn normal_form(text: &str) -> Cow<'_, str> {
    match text.is_ascii() || is_nfc(text) {
        true => Cow::Borrowed(text),
        false => Cow::Owned(text.nfc().collect()),
    }
}

/// The patterns of a list, with forward slashes.
fn other_readings(written: &str) -> Vec<String> {
    if !written.contains([',', '\n', '\\']) {
        return Vec::new();
    }
    // A list that excludes, or is anchored at the root, must not grow wider by being split.
    let (not, list) = written.split_at(usize::from(written.starts_with('!')));
    let root = if list.starts_with('/') { "/" } else { "" };
    let read = |found: regex::Match<'_>| {
        // Two passes, because one match takes the first letter of the next step with it.
        let once = WINDOWS_SEPARATOR.replace_all(found.as_str().trim(), "$1/$2");
        let twice = WINDOWS_SEPARATOR.replace_all(&once, "$1/$2");
        let (not, pattern) = twice
            .strip_prefix('!')
            .map_or((not, &*twice), |rest| ("!", rest));
        without_empty_steps(&format!("{not}{root}{pattern}"))
    };
    LISTED.find_iter(list).map(read).collect()
}

/// `./docs//*.md` is `/docs/*.md`.
fn without_empty_steps(pattern: &str) -> String {
    let mut pattern = pattern.replace("/./", "/").replace("//", "/");
    if let Some(at) = ["./", "!./"]
        .iter()
        .position(|start| pattern.starts_with(start))
    {
        pattern.remove(at);
    }
    pattern
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_read_as_it_was_meant() {
        for (pattern, path, other) in [
            (r"shop\**", "shop/a/b.py", "shops/b.py"),
            (r".\a\b\c\*.py", "a/b/c/d.py", "x/a/b/c/d.py"),
            (r"shop\", "shop/b.py", "shop"),
            (r"**\*.sql", "db/a.sql", "db/a.py"),
            ("docs/**, *.md", "a/b.md", "a/b.py"),
            ("docs/**,src/*.{js,ts}", "src/a.ts", "ts"),
            ("docs/**\nsrc/**", "src/a", "a"),
            ("**, !docs/**", "a", "docs/a"),
            ("/a, b", "b/x", "x/b"),
            ("a,b.csv", "a,b.csv", "c.csv"),
            (r"a\,b.csv", "a,b.csv", "b.csv"),
            (r"app/\[id\]/\*.js", "app/[id]/*.js", "app/[id]/a.js"),
            ("./docs//a.md", "docs/a.md", "x/docs/a.md"),
            ("bu\u{308}ro/**", "büro/a", "buro/a"),
            ("büro/**", "bu\u{308}ro/a", "buro/a"),
        ] {
            let globs = Globs::new(&[pattern]).unwrap();
            assert!(globs.matches(path) && !globs.matches(other), "{pattern}");
            assert_eq!(unmatchable_pattern("it", &[pattern.to_owned()]), None);
        }
        assert!(Globs::new(&["src/{a,b"]).is_err() && Globs::new(&["a, [b"]).is_err());
    }

    #[test]
    fn a_pattern_that_cannot_match_is_named() {
        for (pattern, cause) in [
            ("!docs/**", "Put `**` before it"),
            ("# the shop", "comment"),
            ("../shop/**", "leads out"),
            (r"C:\work\shop", "leads out"),
            ("./", "names no path"),
            (r"^src/.*\.py$", "regular expression"),
        ] {
            let said = unmatchable_pattern("it", &[pattern.to_owned()]).unwrap();
            assert!(said.contains(pattern) && said.contains(cause), "{said}");
        }
    }
}
