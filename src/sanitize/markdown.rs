//! Turns untrusted text into Markdown that GitLab shows and does not act on.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

use super::blocks::escape_blocks;
use super::code::{self, is_command};
use super::inert::{fits_in_bold, is_inert};
use super::links::{LinkBases, destination};
use super::pattern;
use super::plain::{join_lines, visible};
use super::redact::Redactor;
use super::spans::{Escaper, TextPosition};

/// GitLab's limit on each side of a suggestion's range, and ours on its length.
const MAX_SUGGESTION_LINES: usize = 100;

/// Markers are read from a note's source, so code does not make one harmless.
static MARKER: LazyLock<Regex> = LazyLock::new(|| pattern(r"<(!--\s*(?i-u:tribunal):)"));

/// Text that is safe to put in a note. Only a [`Sanitizer`] makes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Markdown(String);

impl fmt::Display for Markdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl AsRef<str> for Markdown {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

/// Makes [`Markdown`]. Clip text before it comes here: cutting the result can reopen it.
#[derive(Clone, Debug)]
pub struct Sanitizer {
    redactor: Redactor,
    bases: LinkBases,
}

impl Sanitizer {
    /// Links stay live only at or below one of `link_bases`.
    pub fn new(redactor: Redactor, link_bases: Vec<String>) -> Self {
        Self {
            redactor,
            bases: LinkBases::new(&link_bases),
        }
    }

    /// Markdown of any length. Put it in column 0, with a blank line before and after it.
    pub fn prose(&self, text: &str) -> Markdown {
        let cleaned = self.clean(text);
        let text = cleaned.trim();
        let guard = if depends_on_what_precedes(text) {
            "\\"
        } else {
            ""
        };
        let guarded = format!("{guard}{text}");
        let escaped = self
            .escapers()
            .map(|escaper| escape_blocks(&guarded, escaper))
            .find(|escaped| is_inert(escaped, &self.bases));
        Markdown(escaped.unwrap_or_else(|| code::block(text, "text")))
    }

    /// One line, for a table cell, bold text, link text or a list item. Code spans are kept.
    pub fn inline(&self, text: &str) -> Markdown {
        let text = self.clean_line(text);
        let escaped = self
            .escapers()
            .map(|escaper| escaper.line(&text, TextPosition::Fragment))
            .find(|escaped| is_inert(escaped, &self.bases) && fits_in_bold(escaped));
        Markdown(escaped.unwrap_or_else(|| code::span(&text)))
    }

    /// One line shown literally, wherever [`Self::inline`] may go.
    pub fn code_span(&self, code: &str) -> Markdown {
        Markdown(code::span(&self.clean_line(code)))
    }

    /// A fenced block, placed like [`Self::prose`]. A language that GitLab acts on becomes `text`.
    pub fn code_block(&self, code: &str, language: &str) -> Markdown {
        let language = self.clean_line(language);
        let language = code::plain_language(&language);
        Markdown(code::block(&self.clean(code), language))
    }

    /// A block of code that the forge offers to commit. `info` is the forge's own word for that.
    /// People apply it with one click, so it is `None` unless the code can be posted unchanged.
    pub fn suggestion(&self, code: &str, info: &str) -> Option<Markdown> {
        let code = code.replace("\r\n", "\n");
        let fits = code.lines().count() <= MAX_SUGGESTION_LINES;
        let is_exact = self.clean(&code) == code && !code.lines().any(is_command);
        (fits && is_exact).then(|| Markdown(code::block(&code, info)))
    }

    /// A link, or only its text if the address is outside the link bases or holds a secret.
    pub fn link(&self, text: &str, url: &str) -> Markdown {
        let label = self.inline(text);
        let is_clean = self.redactor.redact(url) == url;
        let Some(url) = self.bases.allowed_url(url).filter(|_| is_clean) else {
            return label;
        };
        let url = destination(&url);
        // A label can join our own bracket to begin a wiki link, a footnote or an alert.
        let (open, close) = if label.0.starts_with(['[', '^', '!']) {
            ("[ ", " ]")
        } else {
            ("[", "]")
        };
        let link = format!("{open}{label}{close}({url})");
        if is_inert(&link, &self.bases) {
            Markdown(link)
        } else {
            label
        }
    }

    /// The lightest escaping first.
    fn escapers(&self) -> impl Iterator<Item = Escaper<'_>> {
        let bases = &self.bases;
        [false, true]
            .into_iter()
            .map(move |strict| Escaper { bases, strict })
    }

    /// Hidden characters go first, or they could split a secret or a marker.
    fn clean(&self, text: &str) -> String {
        let text = visible(text);
        let text = self.redactor.redact(&text);
        MARKER.replace_all(&text, r"<\${1}").into_owned()
    }

    fn clean_line(&self, text: &str) -> String {
        join_lines(&self.clean(text))
    }
}

/// Front matter at the top of a note, or a definition of the paragraph before it.
fn depends_on_what_precedes(text: &str) -> bool {
    let starts = ["---", "+++", ";;;", ": ", ":\t", "~ ", "~\t"];
    starts.iter().any(|start| text.starts_with(start))
}

/// The last guard on an assembled note: no line is a quick action, whatever surrounds it.
pub fn seal(body: &str) -> String {
    let body = body.replace('\r', "");
    // A server that trims the body would move an indented first line to column 0.
    let content = body.trim_start();
    let mut sealed = body[..body.len() - content.len()].to_owned();
    for line in content.split_inclusive('\n') {
        if is_command(line) {
            sealed.push('\\');
        }
        sealed.push_str(line);
    }
    sealed
}
