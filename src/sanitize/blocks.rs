//! Escapes multi-line Markdown in place: code stays as it is, fences are closed and made plain.

use comrak::nodes::{NodeCodeBlock, NodeValue};
use comrak::{Arena, parse_document};

use super::code::{code_line, plain_language};
use super::inert::gitlab_options;
use super::spans::{Escaper, TextPosition};

#[derive(Clone)]
enum Line {
    Text(TextPosition),
    /// The line that opens a fence, with the fence's character.
    Opening(char),
    Code,
}

pub(super) fn escape_blocks(text: &str, escaper: Escaper<'_>) -> String {
    let lines: Vec<&str> = text.split('\n').collect();
    let (kinds, closings) = classify(text, &lines);
    let mut out = Vec::with_capacity(lines.len());
    for ((line, kind), closing) in lines.iter().zip(kinds).zip(closings) {
        out.push(match kind {
            Line::Text(place) => escaper.line(line, place),
            Line::Opening(mark) => plain_opening(line, mark),
            Line::Code => code_line(line),
        });
        out.extend(closing);
    }
    out.join("\n")
}

/// What each line is, and the fence to add after it where one was left open.
fn classify(text: &str, lines: &[&str]) -> (Vec<Line>, Vec<Option<String>>) {
    // HTML, definitions and fenced quotes are about to be escaped, so they must not shape the
    // blocks that we see.
    let masked = text.replace(['<', '['], "x").replace(">>>", "xxx") + "\n";
    let arena = Arena::new();
    let mut kinds = vec![Line::Text(TextPosition::Paragraph); lines.len()];
    let mut closings = vec![None; lines.len()];
    for node in parse_document(&arena, &masked, &gitlab_options()).descendants() {
        let data = node.data();
        let first = data.sourcepos.start.line.clamp(1, lines.len()) - 1;
        match &data.value {
            NodeValue::TableRow(_) => kinds[first] = Line::Text(TextPosition::TableRow),
            NodeValue::CodeBlock(block) => {
                let fences = usize::from(block.fenced) + usize::from(block.fenced && block.closed);
                let count = block.literal.matches('\n').count() + fences;
                let end = (first + count.max(1)).min(lines.len());
                kinds[first..end].fill(Line::Code);
                if block.fenced {
                    kinds[first] = Line::Opening(block.fence_char.into());
                    closings[end - 1] = (!block.closed).then(|| closing(lines[first], block));
                }
            }
            _ => {}
        }
    }
    (kinds, closings)
}

fn plain_opening(line: &str, mark: char) -> String {
    let fence = &line[line.find(mark).unwrap_or(0)..];
    let info = fence.trim_start_matches(mark);
    let before = &line[..line.len() - info.len()];
    format!("{before}{}", plain_language(info))
}

/// A closing fence inside the same quotes and list items as the opening one.
fn closing(opening: &str, block: &NodeCodeBlock) -> String {
    let mark = char::from(block.fence_char);
    let containers = opening.chars().take_while(|&c| c != mark);
    containers
        .map(|c| if matches!(c, '>' | '\t') { c } else { ' ' })
        .chain(std::iter::repeat_n(mark, block.fence_length))
        .collect()
}
