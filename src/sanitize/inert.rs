//! Checks a result with the parser that GitLab uses, so that a gap in the escaping costs
//! formatting and not safety.

use comrak::nodes::NodeValue;
use comrak::{Arena, Node, Options, parse_document};

use super::code::is_plain_language;
use super::links::LinkBases;
use super::spans::REFERENCE;

/// The extensions that GitLab turns on.
pub(super) fn gitlab_options() -> Options<'static> {
    let mut options = Options::default();
    let extension = &mut options.extension;
    extension.alerts = true;
    extension.autolink = true;
    extension.description_lists = true;
    extension.footnotes = true;
    extension.math_code = true;
    extension.math_dollars = true;
    extension.multiline_block_quotes = true;
    extension.strikethrough = true;
    extension.table = true;
    extension.tasklist = true;
    extension.wikilinks_title_before_pipe = true;
    options.parse.relaxed_autolinks = true;
    options.parse.leave_footnote_definitions = true;
    options.parse.leave_link_reference_definitions = true;
    options
}

/// Whether the Markdown only shows text, and leaves what follows it alone.
pub(super) fn is_inert(markdown: &str, bases: &LinkBases) -> bool {
    let arena = Arena::new();
    let root = parse_document(&arena, &format!("{markdown}\n\n# end"), &gitlab_options());
    let last = root.last_child();
    last.is_some_and(|last| matches!(last.data().value, NodeValue::Heading(_)))
        && root.descendants().all(|node| is_inert_node(node, bases))
}

/// Whether the line stays wholly inside bold text.
pub(super) fn fits_in_bold(line: &str) -> bool {
    let arena = Arena::new();
    let root = parse_document(&arena, &format!("**{line}**"), &gitlab_options());
    let mut only_children = std::iter::successors(Some(root), |node| {
        node.first_child()
            .filter(|child| child.next_sibling().is_none())
    });
    only_children.any(|node| matches!(node.data().value, NodeValue::Strong(_)))
}

fn is_inert_node(node: Node<'_>, bases: &LinkBases) -> bool {
    match &node.data().value {
        NodeValue::Text(text) => !REFERENCE.is_match(text) || is_link_text(node),
        NodeValue::Link(link) => bases.allowed_url(&link.url).is_some(),
        NodeValue::CodeBlock(block) => is_plain_language(&block.info),
        NodeValue::HtmlBlock(_)
        | NodeValue::HtmlInline(_)
        | NodeValue::Image(_)
        | NodeValue::WikiLink(_)
        | NodeValue::Math(_)
        | NodeValue::MathBlock(_)
        | NodeValue::MultilineBlockQuote(_)
        | NodeValue::LinkReferenceDefinition(_)
        | NodeValue::FootnoteDefinition(_) => false,
        _ => true,
    }
}

fn is_link_text(node: Node<'_>) -> bool {
    node.parent()
        .is_some_and(|parent| matches!(parent.data().value, NodeValue::Link(_)))
}
