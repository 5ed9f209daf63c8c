use std::sync::LazyLock;

use comrak::nodes::NodeValue;
use comrak::{Arena, parse_document};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use regex::Regex;

use super::{SECRET, sanitizer};
use crate::sanitize::inert::gitlab_options;
use crate::sanitize::{Redactor, pattern, prompt_prose, seal};

#[rustfmt::skip]
const HOSTILE: &[&str] = &[
    "\n", "\n", "\n\n", "\r", " ", " ", "    ", "\t", "a", "é", "1", "`", "`", "``", "```", "~~~",
    "\\", "*", "**", "_", "~~", "$", "$$", "|", "\n|-|\n", "|-|-|", "> ", ">>>", "- ", "1. ", ": ",
    "# ", "---", "[", "]", "[[", "]]", "(", ")", "](", "]: ", "![", "[^", "!", "<", ">", "&", ";",
    "@", "@all", "&#64;", "&commat;", "&amp;", "#", "#1", "!2", "g/p#3", "/", "/close", "<img src=x>",
    "<pre>", "<!--", "-->", " tribunal:", "<!-- tribunal:summary v1 -->", "suggestion", "mermaid",
    "https://else.test/a", "www.else.test", "https://gitlab.test/a", "https", "://", "a@else.test",
    SECRET, "\u{202E}", "\u{200B}", "\x1b[0m",
];

#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "word", "snake_case", "a < b", "a > b", "x && y", "`Vec<String>`", "`@all #1`", "*so*",
    "**very**", "items[0]", "f(x),", "a/b.rs:12", "50%", "it's", "\"q\"", "日本語", "שלום", "👩‍💻",
];

#[rustfmt::skip]
const TAG_PARTS: &[&str] = &[
    "<", "<", "</", ">", ">", " ", "\n", "/", "diff", "DI", "ff", "<diff>", "</Role >", "role",
    " id=\"c1\"", "x", "<<<", "CODE-", "\u{200B}",
];

const OURS: &str = "<!-- ours -->";

static LIVE_TEXT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|\W)@[a-z0-9]|[#!][0-9]|https://|www\.else"));
static RAW_DANGER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^/[a-z]|<!-- tribunal:|held-by-us-42|[\r\x1b\u{202E}\u{200B}]"));
static BOUNDARY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)</?(?:diff|role)(?:[\s/<>]|$)|<[\s/]*(?:diff|role)\s*(?:>|\sid=)|<<<CODE-")
});

fn glued(parts: &'static [&'static str], glue: &'static str) -> impl Strategy<Value = String> {
    prop::collection::vec(select(parts), 1..16).prop_map(move |parts| parts.join(glue))
}

/// Asserts that a note does nothing and that our marker after it is still a marker. Returns how
/// many table cells it has.
fn assert_nothing_live(note: &str) -> usize {
    assert!(!RAW_DANGER.is_match(note), "{note:?}");
    let arena = Arena::new();
    let root = parse_document(&arena, &format!("{note}\n\n{OURS}"), &gitlab_options());
    let last = root.last_child().unwrap();
    assert!(
        matches!(last.data().value, NodeValue::HtmlBlock(_)),
        "{note:?}"
    );
    last.detach();
    let mut cells = 0;
    for node in root.descendants() {
        let mut ancestors = node.ancestors();
        let in_link = ancestors.any(|up| matches!(up.data().value, NodeValue::Link(_)));
        let is_live = match &node.data().value {
            NodeValue::Text(text) => !in_link && LIVE_TEXT.is_match(text),
            NodeValue::Link(link) => !link.url.starts_with("https://gitlab.test/"),
            NodeValue::CodeBlock(code) => {
                code.info.starts_with("suggestion") || code.info == "mermaid"
            }
            NodeValue::TableCell => {
                cells += 1;
                false
            }
            NodeValue::HtmlBlock(_)
            | NodeValue::HtmlInline(_)
            | NodeValue::Image(_)
            | NodeValue::WikiLink(_)
            | NodeValue::Math(_)
            | NodeValue::LinkReferenceDefinition(_)
            | NodeValue::FootnoteDefinition(_) => true,
            _ => false,
        };
        assert!(!is_live, "{:?} in {note:?}", node.data().value);
    }
    cells
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn blocks_leave_nothing_live(a in glued(HOSTILE, ""), b in glued(HOSTILE, "")) {
        let s = sanitizer();
        let (first, second, code) = (s.prose(&a), s.prose(&b), s.code_block(&a, &b));
        assert_nothing_live(&format!("- ours\n\n{first}\n\n{second}\n\n{code}"));
    }

    #[test]
    fn fragments_leave_nothing_live(a in glued(HOSTILE, ""), b in glued(HOSTILE, "")) {
        let s = sanitizer();
        let (text, code) = (s.inline(&a), s.code_span(&b));
        let link = s.link(&b, "https://gitlab.test/a");
        assert_nothing_live(&format!("{text} {code}\n\n- **{text}** {link}\n- {text}\n- {link}"));
        // A header with one cell too many is no table at all.
        let table = format!("| {text} | {code} | {link} |\n|-|-|-|");
        prop_assert_eq!(assert_nothing_live(&table), 3, "{}", table);
    }

    #[test]
    fn prose_is_idempotent(text in glued(HOSTILE, "")) {
        let once = sanitizer().prose(&text);
        prop_assert_eq!(sanitizer().prose(once.as_ref()), once);
    }

    #[test]
    fn harmless_text_is_unchanged(a in glued(HARMLESS, " "), b in glued(HARMLESS, " ")) {
        let text = format!("{a}\n{b}\n\n- {a}\n  1. {b}\n\n> {a}\n\n```rust\n// {b}\n```");
        prop_assert_eq!(seal(sanitizer().prose(&text).as_ref()), text);
        prop_assert_eq!(sanitizer().inline(&a).to_string(), a);
    }

    #[test]
    fn a_sealed_note_has_no_command(text in glued(HOSTILE, "")) {
        let sealed = seal(&text);
        prop_assert!(!sealed.contains('\r'));
        prop_assert!(!sealed.trim().lines().any(|line| line.starts_with("/close")));
    }

    #[test]
    fn an_accepted_suggestion_arrives_exactly(code in glued(HOSTILE, "")) {
        if let Some(block) = sanitizer().suggestion(&code, "suggestion:-0+0") {
            let arena = Arena::new();
            let root = parse_document(&arena, &seal(block.as_ref()), &gitlab_options());
            let NodeValue::CodeBlock(parsed) = &root.last_child().unwrap().data().value else {
                panic!("not a code block: {block}");
            };
            prop_assert!(parsed.literal.lines().eq(code.lines()));
        }
    }

    #[test]
    fn redacted_json_is_json(secret in r#"[n"\\:,1]{8}"#, around in r#"[\nn"\\:,1]{0,6}"#) {
        let line = serde_json::json!({ &around: [format!("{around}{secret}"), 11_111_111] });
        let line = line.to_string();
        let redacted = Redactor::new([secret.clone()]).redact(&line);
        let parsed: serde_json::Value = serde_json::from_str(&redacted).unwrap();
        prop_assert!(!parsed[&around][0].as_str().unwrap().contains(&secret));
    }

    #[test]
    fn no_boundary_is_left_in_a_prompt(text in glued(TAG_PARTS, "")) {
        let clean = prompt_prose(&text);
        prop_assert!(!BOUNDARY.is_match(&clean), "{:?}", clean);
    }
}
