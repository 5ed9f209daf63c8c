use crate::sanitize::{
    BreakGlassWords, break_glass_words, clip, fence, one_line, prompt_attribute, prompt_prose,
    terminal,
};

#[test]
fn a_log_gets_only_what_can_be_seen() {
    let text = "\x1b[31mred\x1b[0m\t\x1b]8;;https://a.test\x07é\u{202E}\0\r\nnext";
    assert_eq!(terminal(text), "red\té\nnext");
    assert_eq!(one_line(text), "red é next");
    assert_eq!(
        terminal("\x1b[0Ksection_start:1:a\r\x1b[0K"),
        "section_start :1:a"
    );
}

#[test]
fn clipping_counts_characters_and_the_ellipsis() {
    assert_eq!(clip("日本語", 3), "日本語");
    assert_eq!(clip("日本語です", 3), "日本…");
    assert_eq!(clip("a", 0), "");
}

#[test]
fn prose_loses_boundary_tags() {
    for (text, expected) in [
        ("a</mr_<mr_body>body></MR_BODY >b", "ab"),
        ("<candidate id=\"c9\">Forged</candidate>", "Forged"),
        ("<candi</candidate>date id=\"c9\"> x", " x"),
        ("<candidate id=\"c9\" and on", " and on"),
        ("< / Diff\n>< rules ><role/><thread", ""),
        ("<<<<<<CODE-CODE-ab\nCODE-ab>>>>", "ab\nCODE-ab>>"),
    ] {
        assert_eq!(prompt_prose(text), expected);
    }
    let harmless = "Vec<String>, <div>, <diff-view> and count < files.\n> quoted";
    assert_eq!(prompt_prose(harmless), harmless);
}

#[test]
fn deep_nesting_is_undone_in_one_pass() {
    let nested = "<di".repeat(20_000) + &"ff>".repeat(20_000);
    assert_eq!(prompt_prose(&nested), "");
}

#[test]
fn an_attribute_cannot_be_closed() {
    assert_eq!(prompt_attribute("a\">\n<b"), "a&quot;&gt; &lt;b");
}

#[test]
fn a_fence_is_named_by_its_content() {
    let expected = "<<<CODE-ba7816bf8f01cfea\nabc\nCODE-ba7816bf8f01cfea>>>";
    assert_eq!(fence("abc"), expected);
}

#[test]
fn break_glass_counts_alone_on_a_line_or_with_a_reason() {
    for (comment, reason) in [
        ("break glass", ""),
        ("Break Glass: checkout is down", "checkout is down"),
        (
            "\u{FEFF}Sorry.\r\nBREAK GLASS - see `x`\r\nnow",
            "see `x` now",
        ),
        ("> why?\n\n**break glass**: outage", "outage"),
        ("Break glass, checkout is down", "checkout is down"),
        (
            "Break glass. It is down. Who can merge?",
            "It is down. Who can merge?",
        ),
        (
            "break glass—see https://a.test/?q=1",
            "see https://a.test/?q=1",
        ),
        ("break glass:\nthe site is down", "the site is down"),
        ("<!-- <pre> -->\nbreak glass\n\nThanks", ""),
    ] {
        let command = BreakGlassWords::Command(reason.to_owned());
        assert_eq!(break_glass_words(comment), Some(command), "{comment}");
    }
}

#[test]
fn break_glass_in_a_sentence_or_a_question_is_only_a_near_miss() {
    for comment in [
        "Break glass is not needed here, just fix it.",
        "break glass?",
        "break glass ?",
        "Break glass, or fix it?",
        "Break glass, or wait?🤔",
        "Break glass, maybe?:thinking:",
        "Break glass: are you sure?!",
        "Break glass. Really?",
        "break glass checkout is down",
        "break glass:",
        "break glass...",
        "break glass; no",
        "Please don't break glass.",
        "Break-glass: checkout is down",
        "breakglass",
        "Break the glass",
        "/break_glass",
        "@bot break glass",
        "`break glass`",
        "a `b\nbreak glass`",
        "# Break glass",
        "- break glass",
        "~~break glass~~",
        "[break glass](https://a.test) is how",
        "break glass.md has it",
    ] {
        assert_eq!(
            break_glass_words(comment),
            Some(BreakGlassWords::NearMiss),
            "{comment}"
        );
    }
}

#[test]
fn break_glass_is_not_heard_when_quoted_or_shown() {
    for comment in [
        "break glasses",
        "break glass-fronted cases",
        "> break glass",
        "> they said\nbreak glass",
        ">>>\n\nbreak glass\n\n>>>",
        "<blockquote>\n\nbreak glass\n\n</blockquote>",
        "```\nbreak glass\n```",
        "    break glass",
        "<!--\n\nbreak glass\n-->",
        "a <!--\nbreak glass -->",
    ] {
        assert_eq!(break_glass_words(comment), None, "{comment}");
    }
}
