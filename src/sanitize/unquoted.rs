//! What a comment says in its author's own voice, as opposed to what it quotes or shows as code.

use std::sync::LazyLock;

use comrak::nodes::NodeValue;
use comrak::{Arena, Node, Options, parse_document};
use regex::Regex;

use super::pattern;
use super::plain::visible;

/// A tag that opens or closes quoted text or code, or a comment that may hide one.
static QUOTING_TAG: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?s)<!--.*?-->|<(/?)(?i-u:blockquote|q|pre|code)[\s>]"));

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum BlockKind {
    Paragraph,
    /// A heading or a list.
    OtherText,
    Quoted,
}

pub(super) fn comment_blocks(comment: &str) -> Vec<(BlockKind, String)> {
    let mut options = Options::default();
    options.extension.multiline_block_quotes = true;
    options.extension.alerts = true;
    options.extension.strikethrough = true;
    let (arena, mut open_tags) = (Arena::new(), 0);
    let read = |block: Node<'_>| {
        let kind = match &block.data().value {
            NodeValue::Paragraph => BlockKind::Paragraph,
            // A paragraph with a rule straight under it is a heading too.
            NodeValue::Heading(heading) if heading.setext => BlockKind::Paragraph,
            NodeValue::Heading(_) | NodeValue::List(_) => BlockKind::OtherText,
            _ => BlockKind::Quoted,
        };
        (kind, unquoted_text(block, &mut open_tags))
    };
    parse_document(&arena, &visible(comment), &options)
        .children()
        .map(read)
        .collect()
}

fn is_quote(node: Node<'_>) -> bool {
    matches!(
        node.data().value,
        NodeValue::BlockQuote | NodeValue::MultilineBlockQuote(_)
    )
}

/// A block's text by line, where code, links and struck text keep a mark in front of them.
fn unquoted_text(block: Node<'_>, open_tags: &mut usize) -> String {
    let mut text = String::new();
    for node in block.descendants() {
        match &node.data().value {
            NodeValue::HtmlBlock(html) => count_tags(&html.literal, open_tags),
            NodeValue::HtmlInline(html) => count_tags(html, open_tags),
            _ if *open_tags > 0 || node.ancestors().any(is_quote) => {}
            NodeValue::Paragraph if !text.is_empty() => text.push('\n'),
            NodeValue::Text(words) => text.push_str(words),
            NodeValue::Code(code) => text.extend(["`", &code.literal, "`"]),
            NodeValue::SoftBreak | NodeValue::LineBreak => text.push('\n'),
            NodeValue::Link(_) | NodeValue::Image(_) | NodeValue::Strikethrough(_)
                if !text.ends_with(' ') =>
            {
                text.push(' ');
            }
            _ => {}
        }
    }
    text
}

fn count_tags(html: &str, open_tags: &mut usize) {
    for tag in QUOTING_TAG.captures_iter(html) {
        match tag.get(1).map(|slash| slash.is_empty()) {
            Some(true) => *open_tags += 1,
            Some(false) => *open_tags = open_tags.saturating_sub(1),
            None => {}
        }
    }
}
