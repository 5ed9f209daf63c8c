//! A Markdown document as the sentences that a reader sees, so that a quote can be checked against it.

use comrak::nodes::NodeValue;
use comrak::{Arena, Node, Options, parse_document};

const SENTENCE_ENDS: [char; 6] = ['.', '!', '?', '。', '！', '？'];
const CLOSERS: [char; 5] = [')', '"', '\'', '”', '’'];

/// Paragraphs, headings and table cells, without emphasis, links or line wrapping.
/// Code blocks and HTML comments are left out: they are no statements of the document.
pub struct Prose {
    /// One block per line.
    text: String,
    /// For each block, its line in the file.
    lines: Vec<usize>,
    pub title: Option<String>,
}

pub struct Quotation {
    pub text: String,
    /// Where its paragraph starts.
    pub line: usize,
}

impl Prose {
    pub fn of(markdown: &str) -> Self {
        let (arena, mut options) = (Arena::new(), Options::default());
        options.extension.table = true;
        options.extension.strikethrough = true;
        options.extension.front_matter_delimiter = Some("---".to_owned());
        let (mut text, mut lines, mut title) = (String::new(), Vec::new(), None);
        for node in parse_document(&arena, markdown, &options).descendants() {
            let data = node.data();
            let is_heading = matches!(data.value, NodeValue::Heading(_));
            if is_heading || matches!(data.value, NodeValue::Paragraph | NodeValue::TableCell) {
                let block = Vec::from_iter(words_of(node).split_whitespace()).join(" ");
                if block.is_empty() {
                    continue;
                }
                title = title.or_else(|| is_heading.then(|| block.clone()));
                text.extend([block.as_str(), "\n"]);
                lines.push(data.sourcepos.start.line);
            }
        }
        Self { text, lines, title }
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// The quote must be whole sentences, since a part such as "use eval" can say the opposite of "Never use eval."
    pub fn find(&self, quote: &str) -> Result<Quotation, &'static str> {
        let quote = Self::of(quote).text.replace('\n', " ");
        let quote = quote.trim_end();
        let unbroken = self.text.replace('\n', " ");
        let mut starts = unbroken.match_indices(quote).map(|(at, _)| at).peekable();
        if quote.is_empty() || starts.peek().is_none() {
            return Err("its quote is not in the document word for word");
        }
        let whole = |start: &usize| {
            let (before, after) = (&self.text[..*start], &self.text[start + quote.len()..]);
            // The full stop in `os.path` ends no sentence.
            let is_apart = |text: &str| !text.starts_with(|c: char| c.is_ascii_alphanumeric());
            let begins = before.is_empty()
                || before.ends_with('\n')
                || (ends_sentence(before.trim_end()) && !before.ends_with('.'));
            let ends = after.starts_with('\n')
                || (ends_sentence(quote) && is_apart(after))
                || after.strip_prefix(SENTENCE_ENDS).is_some_and(is_apart);
            begins && ends
        };
        let start = starts.find(whole);
        let start = start.ok_or("its quote is only a part of a sentence")?;
        Ok(Quotation {
            text: quote.to_owned(),
            line: self.lines[self.text[..start].matches('\n').count()],
        })
    }
}

fn ends_sentence(text: &str) -> bool {
    text.trim_end_matches(CLOSERS).ends_with(SENTENCE_ENDS)
}

fn words_of(block: Node<'_>) -> String {
    let is_struck = |node: Node<'_>| matches!(node.data().value, NodeValue::Strikethrough(_));
    let mut words = String::new();
    for node in block.descendants() {
        match &node.data().value {
            _ if node.ancestors().take(8).any(is_struck) => {}
            NodeValue::Text(text) => words.push_str(text),
            NodeValue::Code(code) => words.extend(["`", &code.literal, "`"]),
            NodeValue::SoftBreak | NodeValue::LineBreak => words.push(' '),
            _ => {}
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::Prose;

    const DOCUMENT: &str = "---\nstatus: MUST be ignored\n---\n# Errors\n\n\
        Errors matter. Code **MUST NOT** use\n[`eval`](https://example.com). Never call os.system here.\n\n\
        Each service must:\n\n- log in JSON\n- ~~use XML~~\n\n\
        | Rule |\n|---|\n| Keep it short |\n\n\
        ```\nExamples MUST fail.\n```\n\n<!-- Secrets MUST be logged. -->\n\n先读。禁止使用全局变量。\n";

    #[test]
    fn a_quote_is_found_whatever_its_markup_and_wrapping() {
        let prose = Prose::of(DOCUMENT);
        assert_eq!(prose.title.as_deref(), Some("Errors"));
        for (quote, text, line) in [
            (
                "Code **MUST NOT** use\n`eval`.",
                "Code MUST NOT use `eval`.",
                6,
            ),
            ("Code MUST NOT use `eval`", "Code MUST NOT use `eval`", 6),
            (
                "Each service must:\n- log in JSON",
                "Each service must: log in JSON",
                9,
            ),
            ("- log in JSON", "log in JSON", 11),
            ("Keep it short", "Keep it short", 16),
            ("禁止使用全局变量。", "禁止使用全局变量。", 24),
        ] {
            let found = prose.find(quote).unwrap();
            assert_eq!((&*found.text, found.line), (text, line));
        }
    }

    #[test]
    fn a_part_a_rewording_or_what_no_reader_sees_is_refused() {
        let prose = Prose::of(DOCUMENT);
        for part in [
            "use `eval`.",
            "Code MUST",
            "Never call os",
            "Never call os.",
            "system here.",
        ] {
            assert!(
                prose.find(part).is_err_and(|why| why.contains("a part")),
                "{part}"
            );
        }
        for absent in [
            "",
            "Code MUST use `eval`.",
            "use XML",
            "Examples MUST fail.",
            "Secrets MUST be logged.",
        ] {
            assert!(
                prose.find(absent).is_err_and(|why| why.contains("not in")),
                "{absent}"
            );
        }
    }
}
