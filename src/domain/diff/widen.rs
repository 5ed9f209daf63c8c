//! Widens hunks to the functions around them, which a reviewer would otherwise spend a turn fetching.
//!
//! Indentation is the guide, because it works for any language that people format.

use std::ops::Range;

use crate::domain::{ChangedFile, DiffContent, DiffLine, Hunk, LineKind, LinePair, is_among};

/// How far from a change the ends of its function are looked for.
const REACH_LINES: usize = 150;
/// What a line's number and sign add to it in a prompt.
const LINE_OVERHEAD: usize = 8;

const FUNCTION_WORDS: &str = "def defp fn fun func function sub proc";
const CONTROL_WORDS: &str = "if else elif elsif unless for foreach while until loop do switch match \
    case when try catch except finally with using lock synchronized return await raise throw assert";
const TYPE_WORDS: &str = "class struct enum impl trait interface namespace module mod object";

/// The file with more unchanged lines, of at most `max_extra_bytes`. Hunks that meet are merged.
pub fn widen(file: &ChangedFile, head_text: &str, max_extra_bytes: usize) -> ChangedFile {
    let source: Vec<&str> = head_text.split_terminator('\n').collect();
    let fits = |hunk| span(hunk).filter(|span| span.end <= source.len());
    let spans: Option<Vec<_>> = file.hunks().iter().map(fits).collect();
    let Some(spans) = spans.filter(|spans| !spans.is_empty()) else {
        return file.clone();
    };
    let mut budget = max_extra_bytes;
    let mut widened: Vec<Hunk> = Vec::new();
    let mut shown_to = 0;
    for (index, (hunk, span)) in file.hunks().iter().zip(&spans).enumerate() {
        let next_start = spans.get(index + 1).map_or(source.len(), |next| next.start);
        let wanted = functions_around(hunk, span, &source);
        let mut above = wanted.start.max(shown_to).min(span.start)..span.start;
        let mut below = span.end..wanted.end.min(next_start).max(span.end);
        for extra in [&mut above, &mut below] {
            let lines = source[extra.clone()].iter();
            match budget.checked_sub(lines.map(|line| line.len() + LINE_OVERHEAD).sum()) {
                Some(left) => budget = left,
                None if extra.end == span.start => extra.start = extra.end,
                None => extra.end = extra.start,
            }
        }
        let meets = above.start == shown_to;
        shown_to = below.end;
        // A heading names what starts above the hunk, which is another function once this one is shown.
        let heading = if above.is_empty() { &hunk.heading } else { "" };
        let lines = context(file, &source, above, hunk.lines.first())
            .chain(hunk.lines.iter().cloned())
            .chain(context(file, &source, below, hunk.lines.last()));
        match widened.last_mut() {
            Some(last) if meets => last.lines.extend(lines),
            _ => widened.push(Hunk {
                heading: heading.to_owned(),
                lines: lines.collect(),
            }),
        }
    }
    file.with_content(DiffContent::Text(widened))
}

/// The indices of the head's lines that a hunk shows.
fn span(hunk: &Hunk) -> Option<Range<usize>> {
    let mut numbers = hunk.lines.iter().filter_map(|line| line.at.new);
    let first = numbers.next()?;
    Some(first.checked_sub(1)? as usize..numbers.next_back().unwrap_or(first) as usize)
}

/// Unchanged lines, which have moved as far as the hunk's line at that `edge`.
fn context<'a>(
    file: &ChangedFile,
    source: &'a [&str],
    indices: Range<usize>,
    edge: Option<&DiffLine>,
) -> impl Iterator<Item = DiffLine> + use<'a> {
    let edge = edge.filter(|_| !file.since_review);
    let anchor = edge.and_then(|line| line.at.old.zip(line.at.new));
    indices.map(move |index| {
        let number = index as u32 + 1;
        DiffLine {
            kind: LineKind::Unchanged,
            at: LinePair {
                old: anchor.and_then(|(old, new)| (number + old).checked_sub(new)),
                new: Some(number),
            },
            text: source[index].to_owned(),
        }
    })
}

/// From the start of the function of the hunk's first change to the end of that of its last.
fn functions_around(hunk: &Hunk, span: &Range<usize>, source: &[&str]) -> Range<usize> {
    let mut next = span.start;
    let mut changes = Vec::new();
    for line in &hunk.lines {
        if line.kind != LineKind::Unchanged && !line.text.trim().is_empty() {
            changes.push((next, line));
        }
        next += usize::from(line.at.new.is_some());
    }
    let function = |change: Option<&(usize, &DiffLine)>| {
        let &(index, line) = change?;
        let start = function_start(source, index, line)?;
        Some(start..function_end(source, start, index))
    };
    let start = function(changes.first()).map_or(span.start, |lines| lines.start);
    start..function(changes.last()).map_or(span.end, |lines| lines.end)
}

fn function_start(source: &[&str], index: usize, line: &DiffLine) -> Option<usize> {
    if line.kind == LineKind::Added && declares(&line.text, FUNCTION_WORDS) {
        return Some(index);
    }
    let mut depth = indentation(&line.text);
    let mut likely = None;
    for above in (index.saturating_sub(REACH_LINES)..index).rev() {
        let text = source[above];
        if depth == 0 {
            break;
        }
        if indentation(text) >= depth || says_nothing_of_depth(text) {
            continue;
        }
        depth = indentation(text);
        if declares(text, FUNCTION_WORDS) {
            return Some(above);
        }
        if declares(text, TYPE_WORDS) {
            break;
        }
        // Languages of the C family have no word for a function: take the outermost signature.
        let controls = words(text)
            .next()
            .is_some_and(|word| is_among(word, CONTROL_WORDS));
        if text.contains('(') && !controls {
            likely = Some(above);
        }
    }
    likely
}

fn function_end(source: &[&str], start: usize, change: usize) -> usize {
    let depth = indentation(source[start]);
    let limit = source.len().min(change + REACH_LINES);
    let mut end = start + 1;
    for (index, text) in source.iter().enumerate().take(limit).skip(start + 1) {
        if indentation(text) <= depth && !says_nothing_of_depth(text) {
            let closes = text.trim_start().starts_with('}') || text.trim() == "end";
            return if closes { index + 1 } else { end };
        }
        if !text.trim().is_empty() {
            end = index + 1;
        }
    }
    end
}

/// Blank lines, comments and the rest of a signature may stand at any depth.
fn says_nothing_of_depth(text: &str) -> bool {
    let text = text.trim();
    matches!(text, "" | "where") || text.starts_with([')', '{', '#']) || text.starts_with("//")
}

/// Whether one of the `keywords` comes early in the line, where only modifiers can precede it.
fn declares(text: &str, keywords: &str) -> bool {
    let before_values = text.split(['=', '"', '\'', '.', ':', '#', '/']).next();
    let text = before_values.unwrap_or_default().replace("pub(", "pub ");
    let before_arguments = text.split('(').next().unwrap_or_default();
    words(before_arguments)
        .take(5)
        .any(|word| is_among(word, keywords))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let separates = |c: char| !c.is_alphanumeric() && c != '_';
    text.split(separates).filter(|word| !word.is_empty())
}

fn indentation(text: &str) -> usize {
    let width = |byte| match byte {
        b' ' => Some(1),
        b'\t' => Some(4),
        _ => None,
    };
    text.bytes().map_while(width).sum()
}
