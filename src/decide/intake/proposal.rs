//! One finding as a specialist submitted it, before it is tied to the code.

use std::sync::LazyLock;

use regex::Regex;

use super::fields::{Fields, is_filler};
use crate::domain::{Change, Severity, Side, is_among, joined_path, pattern};

/// More files than this with one name leave the meaning unclear.
const MAX_NAMESAKES: usize = 8;

static LINE_SUFFIX: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?::|#L)([0-9]+)(?:[-:]L?[0-9]+)?$"));

#[derive(Debug, Clone)]
pub struct ProposedFinding {
    pub path: String,
    pub side: Side,
    pub line: u32,
    pub quote: String,
    pub severity: Option<Severity>,
    pub title: String,
    pub body: String,
    pub suggestion: Option<String>,
    pub rule: Option<String>,
}

impl ProposedFinding {
    /// `None` when it does not say what is wrong.
    pub fn read(fields: Fields) -> Option<Self> {
        let fields = fields.flattened("finding").flattened("location");
        let body = fields.text("body description message explanation details comment");
        let first_sentence = || {
            let first_line = body.as_ref()?.trim().lines().next()?;
            first_line.split(". ").next().map(str::to_owned)
        };
        let title = fields
            .text("title summary headline issue")
            .or_else(first_sentence)?;
        let path = fields
            .text("path file file_path filename")
            .unwrap_or_default();
        let path = path.trim().trim_matches(['`', '"', '\'']);
        let line_in_path = LINE_SUFFIX
            .captures(path)
            .and_then(|found| found[1].parse().ok());
        let is_old = |side: String| is_among(&side, "old left before base removed deleted");
        Some(Self {
            path: path.to_owned(),
            side: if fields.word("side").is_some_and(is_old) {
                Side::Old
            } else {
                Side::New
            },
            line: fields
                .number("line start_line line_number line_start lines")
                .or(line_in_path)
                .unwrap_or(1)
                .max(1),
            quote: fields
                .code("quote code snippet code_snippet evidence")
                .unwrap_or_default(),
            severity: fields.severity(),
            body: body.unwrap_or_default(),
            title,
            suggestion: fields.text("suggestion suggested_code replacement"),
            rule: fields.text("rule rule_id"),
        })
    }

    /// It says nothing at all.
    pub fn is_placeholder(&self) -> bool {
        is_filler(&self.title) && is_filler(&self.body)
    }

    /// Its title is still to be written. A numbered one, such as "Finding 2", is poor but meant.
    pub fn lacks_title(&self) -> bool {
        is_filler(&self.title) && !self.title.contains(|c: char| c.is_ascii_digit())
    }

    /// The files that it may mean, the most literal reading first. A renamed file has its new name.
    pub fn paths(&self, change: &Change) -> Vec<String> {
        let plain = joined_path("", &LINE_SUFFIX.replace(&self.path, "").replace('\\', "/"));
        let unprefixed = ["a/", "b/"]
            .iter()
            .find_map(|prefix| plain.strip_prefix(prefix));
        let short = unprefixed.unwrap_or(&plain).to_lowercase();
        // A model leaves out leading folders, or puts those of a checkout before the path.
        let ends_with =
            |long: &str, short: &str| format!("/{long}").ends_with(&format!("/{short}"));
        let namesakes: Vec<&str> = (change.files.iter().map(|file| file.path.as_str()))
            .filter(|path| {
                let path = path.to_lowercase();
                short.is_empty() || ends_with(&path, &short) || ends_with(&short, &path)
            })
            .collect();
        let namesakes = namesakes
            .iter()
            .copied()
            .filter(|_| namesakes.len() <= MAX_NAMESAKES);
        let mut paths: Vec<String> = Vec::new();
        let literal = change.file(&self.path).map(|file| file.path.as_str());
        for path in literal
            .into_iter()
            .chain([plain.as_str()])
            .chain(unprefixed)
            .chain(namesakes)
        {
            let path = change.file(path).map_or(path, |file| &file.path);
            if !path.is_empty() && !paths.iter().any(|known| known == path) {
                paths.push(path.to_owned());
            }
        }
        paths
    }
}
