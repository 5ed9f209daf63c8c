//! Escapes one line of Markdown. Syntax gets a backslash; what GitLab finds in rendered text
//! (mentions, references, addresses) becomes code, which it leaves alone.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::code::{self, is_command};
use super::links::{LinkBases, is_url_char};
use super::pattern;

/// Text that GitLab turns into a link or a notification.
pub(super) static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x)
          (?: [A-Za-z][[:alnum:]+.-]* )? ://
            (?: [^\s<>`|\[\]"]* [^\s<>`|\[\]".,;:!?*_~')] )?                    # address
        | www\. [^\s<>`|\[\]"]* [^\s<>`|\[\]".,;:!?*_~')]
        | (?: [[:alnum:]][[:word:].+/-]* )? @
            (?: [_.-]* [[:alnum:]] (?: [[:word:]./-]* [[:alnum:]] )? | _+ )     # mention, e-mail
        | &\# [xX]? [[:xdigit:]]+ ;                                             # any character
        | (?: [[:alnum:]][[:word:]./-]* )? [\#!&] [0-9][[:alnum:]]*             # issue, MR, epic
        | (?-u:\b) GL-[0-9]+
        | \[ (?:issue|epic|work_item|vulnerability) : [[:word:]./-]+ \]"#,
    )
});

/// The marks of the quotes, list items and definitions that a line is in.
static CONTAINERS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:[ \t>]|(?:[-+*:~]|[0-9]{1,9}[.)])[ \t])*"));

/// What makes a line more than a paragraph. The group is the character to escape.
static BLOCK_START: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) ^(?: ([-+*:~])(?:\x20|$) | (\#)\#*(?:\x20|$) | (>) | (~)~~ | (\+)\+\+ | (;);;
                  | ([-=_*:])[-=_*:\x20]*$ | (-)-- | (\[)[\x20xX~]\] | [0-9]+([.)])(?:\x20|$) )",
    )
});

const HARMLESS_ENTITIES: [&str; 7] = ["lt", "gt", "amp", "quot", "nbsp", "ndash", "mdash"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TextPosition {
    Paragraph,
    TableRow,
    /// Part of a line that someone else assembles.
    Fragment,
}

#[derive(Clone, Copy)]
pub(super) struct Escaper<'a> {
    pub bases: &'a LinkBases,
    /// Also escape the characters that are usually harmless.
    pub strict: bool,
}

impl Escaper<'_> {
    pub fn line(self, line: &str, place: TextPosition) -> String {
        let (start, rest) = split_start(line, place);
        let mut writer = Writer {
            escaper: self,
            place,
            line: rest,
            escapes_brackets: self.strict
                || (place == TextPosition::Fragment && !is_balanced(rest)),
            has_link: rest.contains("]("),
            out: start,
        };
        let mut done = 0;
        for span in code_spans(rest) {
            writer.text(done..span.start);
            done = span.end;
            writer.existing_span(&rest[span]);
        }
        writer.text(done..rest.len());
        writer.out
    }
}

/// Splits off the start of the line, with whatever it would begin escaped.
fn split_start(line: &str, place: TextPosition) -> (String, &str) {
    let (containers, escape_at) = if place == TextPosition::Fragment {
        let found = BLOCK_START.captures(line);
        let mark = found.and_then(|found| found.iter().skip(1).flatten().next());
        (0, mark.map(|mark| mark.start()))
    } else {
        let containers = CONTAINERS.find(line).map_or("", |found| found.as_str());
        (containers.len(), containers.find(">>>"))
    };
    let content = &line[containers..];
    let is_live =
        (is_command(content) && line[..containers].trim().is_empty()) || may_define_a_link(content);
    match escape_at.or(is_live.then_some(containers)) {
        Some(at) => (
            format!("{}\\{}", &line[..at], &line[at..=at]),
            &line[at + 1..],
        ),
        None => (line[..containers].to_owned(), content),
    }
}

fn may_define_a_link(content: &str) -> bool {
    content.starts_with('[')
        && content
            .split_once(']')
            .is_none_or(|(_, after)| after.starts_with(':'))
}

fn is_balanced(line: &str) -> bool {
    let depth = line.chars().try_fold(0_usize, |depth, c| match c {
        '[' => Some(depth + 1),
        ']' => depth.checked_sub(1),
        _ => Some(depth),
    });
    depth == Some(0)
}

/// The code spans that open and close on this line, delimiters included.
fn code_spans(line: &str) -> Vec<Range<usize>> {
    let bytes = line.as_bytes();
    let run_at = |at: usize| bytes[at..].iter().take_while(|&&b| b == b'`').count();
    let closing_end = |mut at: usize, length: usize| loop {
        at += line[at..].find('`')?;
        let run = run_at(at);
        at += run;
        if run == length {
            return Some(at);
        }
    };
    let mut spans = Vec::new();
    let mut never_closed = HashSet::new();
    let mut at = 0;
    while at < bytes.len() {
        let length = run_at(at);
        if length == 0 {
            at += if bytes[at] == b'\\' { 2 } else { 1 };
        } else if !never_closed.contains(&length)
            && let Some(end) = closing_end(at + length, length)
        {
            spans.push(at..end);
            at = end;
        } else {
            never_closed.insert(length);
            at += length;
        }
    }
    spans
}

struct Writer<'a> {
    escaper: Escaper<'a>,
    place: TextPosition,
    line: &'a str,
    escapes_brackets: bool,
    has_link: bool,
    out: String,
}

impl Writer<'_> {
    fn existing_span(&mut self, span: &str) {
        if self.place == TextPosition::Paragraph || !span.contains('|') {
            self.span(span);
        } else if self.place == TextPosition::TableRow {
            self.span(&span.replace("\\|", "|").replace('|', "\\|"));
        } else {
            self.span(&code::span(span.trim_matches('`')));
        }
    }

    fn span(&mut self, span: &str) {
        // Touching delimiters would read as one longer run.
        if self.out.ends_with('`') {
            self.out.push(' ');
        }
        self.out.push_str(span);
    }

    fn text(&mut self, range: Range<usize>) {
        let text = &self.line[..range.end];
        let mut at = range.start;
        let mut next = REFERENCE.find_at(text, at);
        while let Some(c) = text[at..].chars().next() {
            if next.is_some_and(|found| found.start() < at) {
                next = REFERENCE.find_at(text, at);
            }
            at += match next {
                Some(found) if found.start() == at => self.reference(found.range()),
                Some(found) if found.start() == at + 1 && c == '\\' => {
                    // Left alone, it would escape the backtick that is about to follow.
                    if !found.as_str().starts_with(is_escapable) {
                        self.out.push_str("\\\\");
                    }
                    1
                }
                _ => self.character(c, &self.line[at + c.len_utf8()..]),
            };
        }
    }

    /// Writes a reference and returns its length.
    fn reference(&mut self, range: Range<usize>) -> usize {
        let found = &self.line[range.clone()];
        // An autolink runs on to the next space, whatever the characters on the way.
        let after = self.line[range.end..].trim_start_matches(|c| ".,;:!?*_~')".contains(c));
        let ends_here = after.is_empty() || after.starts_with([' ', '\t']);
        if ends_here && !self.escaper.strict && self.may_link_to(found) {
            self.out.push_str(found);
        } else {
            self.span(&code::span(found));
        }
        range.len()
    }

    fn may_link_to(&self, address: &str) -> bool {
        address.chars().all(is_url_char) && self.escaper.bases.allowed_url(address).is_some()
    }

    /// Writes `c`, perhaps with some of what comes after it, and returns the length consumed.
    fn character(&mut self, c: char, after: &str) -> usize {
        let kept = match c {
            '\\' if after.starts_with(is_escapable) => 1,
            ']' => self.allowed_destination(after).map_or(0, str::len),
            _ => 0,
        };
        if kept == 0 && self.needs_escape(c, after) {
            self.out.push('\\');
        }
        self.out.push(c);
        self.out.push_str(&after[..kept]);
        c.len_utf8() + kept
    }

    /// The `(url)` at the start of `text`, if the link may stay.
    fn allowed_destination<'t>(&self, text: &'t str) -> Option<&'t str> {
        if self.escaper.strict || self.place == TextPosition::Fragment {
            return None;
        }
        let inside = text.strip_prefix('(')?;
        let length = inside.find(|c| !is_url_char(c))?;
        let stays = inside[length..].starts_with(')') && self.may_link_to(&inside[..length]);
        stays.then(|| &text[..length + 2])
    }

    fn needs_escape(&self, c: char, after: &str) -> bool {
        let strict = self.escaper.strict;
        let is_fragment = self.place == TextPosition::Fragment;
        match c {
            '`' => true,
            '<' => {
                strict || after.starts_with(|c: char| c.is_ascii_alphabetic() || "/!?".contains(c))
            }
            '(' => self.out.ends_with(']'),
            '[' => self.escapes_brackets || after.starts_with('[') || self.opens_an_embed(),
            ']' => self.escapes_brackets,
            '&' => is_risky_entity(after),
            // Mathematics binds tighter than code, and could end inside a neighbour's span.
            '$' => strict || is_fragment,
            '|' => is_fragment,
            '\\' => is_fragment && after.is_empty(),
            '*' | '_' | '~' => strict && is_fragment,
            _ => false,
        }
    }

    /// Whether a bracket here would begin an image or a wiki link. `vec![1]` does neither.
    fn opens_an_embed(&self) -> bool {
        match self.out.strip_suffix('!') {
            Some(before) => self.has_link || !before.ends_with(char::is_alphanumeric),
            None => self.out.ends_with('['),
        }
    }
}

fn is_escapable(c: char) -> bool {
    c.is_ascii_punctuation()
}

/// Whether an ampersand before this text spells a character such as `@` or a direction override.
fn is_risky_entity(after: &str) -> bool {
    let rest = after.trim_start_matches(|c: char| c.is_ascii_alphanumeric());
    let name = &after[..after.len() - rest.len()];
    !name.is_empty() && rest.starts_with(';') && !HARMLESS_ENTITIES.contains(&name)
}
