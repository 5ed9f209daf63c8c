use super::{SECRET, sanitizer};
use crate::sanitize::seal;

#[track_caller]
fn assert_prose(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(sanitizer().prose(text).as_ref(), *expected);
        assert_eq!(sanitizer().prose(expected).as_ref(), *expected);
    }
}

#[test]
fn harmless_prose_is_unchanged() {
    for text in [
        "If a < b && b > c, `Vec<String>` is *empty* and **snake_case_name** stays.",
        "- one\n  - two\n- [ ] three\n\n1. first\n2. second\n\n> quoted",
        "## Why\n\n| a | b |\n|---|---|\n| `x` | y |",
        "items[0], vec![1], list[int]: fine, x != 1, $5, 50%, C# and R&D &amp; co.",
        "日本語、العربية، می‌خواهم 👩‍💻 ❤️ 🏴󠁧󠁢󠁳󠁣󠁴󠁿",
        "Run:\n\n```python\n@cache\n// <b> #1 https://else.test\n```\n\nDone.",
        "1. Do:\n   ```rust\n   let a: Vec<u8> = b!(\"@x\");\n   ```\n2. Stop",
        "Like so:\n\n    @Override\n\n    List<T> all();\n\nDone.",
        "``a ` b`` and `@all` and `a || b` and C:\\temp",
        "See [the rule](https://wiki.test/rfc/errors#a) or https://gitlab.test/g/p.",
        "",
    ] {
        assert_prose(&[(text, text)]);
    }
}

#[test]
fn nobody_is_notified() {
    assert_prose(&[
        ("Ask @all, @g/team.", "Ask `@all`, `@g/team`."),
        ("#1 !2 &3 group/p#3", "`#1` `!2` `&3` `group/p#3`"),
        ("_@all_ \\@all", "_`@all`_ `@all`"),
        ("`a`@all", "`a` `@all`"),
        ("&#64;all &commat;all", "`&#64;`all \\&commat;all"),
        ("me@else.test", "`me@else.test`"),
        ("`open @all", "\\`open `@all`"),
        ("$a `b$ @all`", "\\$a `b$ @all`"),
        ("|h|\n|-|\n|`a|@all`|", "|h|\n|-|\n|`a\\|@all`|"),
    ]);
}

#[test]
fn html_images_and_foreign_links_become_text() {
    assert_prose(&[
        ("a Vec<String>", "a Vec\\<String>"),
        ("<details>\nrest", "\\<details>\nrest"),
        (
            "![x](https://else.test/a)",
            "!\\[x]\\(`https://else.test/a`)",
        ),
        ("[x](//else.test)", "[x]\\(//else.test)"),
        ("[x]: /a\n\n[x]", "\\[x]: /a\n\n[x]"),
        ("[[page]]", "\\[\\[page]]"),
        ("(www.else.test).", "(`www.else.test`)."),
        ("https://wiki.test/rfc-x", "`https://wiki.test/rfc-x`"),
    ]);
}

#[test]
fn commands_markers_and_secrets_are_defused_even_in_code() {
    assert_prose(&[
        ("a\n/approve\n\r/close", "a\n\\/approve\n\\/close"),
        ("```\n/label ~x\n```", "```\n /label ~x\n```"),
        ("<!-- tribunal:summary -->", "<\\!-- tribunal:summary -->"),
        ("`<!--\u{200B} tribunal:x`", "`<\\!-- tribunal:x`"),
        ("`held-by\u{202E}-us-42`", "`[REDACTED]`"),
    ]);
}

#[test]
fn fences_are_plain_and_closed() {
    assert_prose(&[
        ("```suggestion:-1+0\nx\n```", "```text\nx\n```"),
        ("> ~~~ Mermaid\n> x\n> ~~~", "> ~~~text\n> x\n> ~~~"),
        ("````rust\nx\n```", "````rust\nx\n```\n````"),
        ("- ```\n  x\n@all", "- ```\n  x\n  ```\n`@all`"),
        (": a", "\\: a"),
        (">>>\nx", "\\>>>\nx"),
        ("---\na: b\n---", "\\---\na: b\n---"),
    ]);
}

#[test]
fn what_escaping_misses_is_shown_as_code() {
    assert_prose(&[("@\\_a", "```text\n@\\_a\n```")]);
}

#[test]
fn inline_text_cannot_leave_its_place() {
    for (text, expected) in [
        (
            "Use *one* `Vec<T>` in a_b[0]",
            "Use *one* `Vec<T>` in a_b[0]",
        ),
        ("one\r\n\n  two", "one two"),
        ("a | `b || c`", "a \\| `b `\\|\\|` c`"),
        ("a** b", "a\\*\\* b"),
        ("a] b\\", "a\\] b\\\\"),
        ("# big", "\\# big"),
        ("1. first", "1\\. first"),
        ("/close", "\\/close"),
        ("", ""),
    ] {
        assert_eq!(sanitizer().inline(text).as_ref(), expected);
    }
}

#[test]
fn code_cannot_close_its_delimiters() {
    let s = sanitizer();
    assert_eq!(s.code_span("`a`\n@b").as_ref(), "`` `a` @b ``");
    assert_eq!(s.code_span("").as_ref(), "");
    assert_eq!(s.code_block("```\n", "md").as_ref(), "````md\n```\n````");
    assert_eq!(s.code_block("x", "math").as_ref(), "```text\nx\n```");
}

#[test]
fn a_suggestion_is_exact_or_absent() {
    let suggest = |code: &str| {
        sanitizer()
            .suggestion(code, "suggestion:-1+0")
            .map(|s| s.to_string())
    };
    let block = suggest("// why\r\n\t@a <b>\n").unwrap();
    assert_eq!(block, "```suggestion:-1+0\n// why\n\t@a <b>\n```");
    assert_eq!(seal(&block), block);
    assert_eq!(suggest("").unwrap(), "```suggestion:-1+0\n```");
    assert_eq!(suggest("```").unwrap(), "````suggestion:-1+0\n```\n````");
    let long = "x\n".repeat(101);
    for code in [SECRET, "a\n/close", "<!-- tribunal:x", "a\u{202E}", &long] {
        assert_eq!(suggest(code), None, "{code}");
    }
    assert_eq!(
        sanitizer().suggestion(&"x\n".repeat(101), "suggestion"),
        None
    );
}

#[test]
fn links_stay_below_their_bases() {
    let link = |url: &str| sanitizer().link("rule", url).to_string();
    assert_eq!(
        link("https://wiki.test/rfc"),
        "[rule](https://wiki.test/rfc)"
    );
    assert_eq!(
        link("https://GitLab.test/a (b)|c#L1"),
        "[rule](https://gitlab.test/a%20%28b%29%7Cc#L1)"
    );
    for url in [
        "https://wiki.test/rfcs",
        "https://wiki.test/rfc/%2e%2e/admin",
        "https://wiki.test/rfc/..%2Fadmin",
        "https://gitlab.test.else.test/",
        "https://gitlab.test@else.test/",
        "https://gitlab.test:8443/",
        "http://gitlab.test/",
        "https://gitlab.test/?k=held-by-us-42",
        "javascript:alert(1)",
    ] {
        assert_eq!(link(url), "rule", "{url}");
    }
}

#[test]
fn sealing_leaves_no_command_and_spares_comments() {
    let sealed = seal(" /close\r\n```\n\r/Approve\n// a\n/* b */\n```\n");
    assert_eq!(sealed, " \\/close\n```\n\\/Approve\n// a\n/* b */\n```\n");
    assert_eq!(seal(&sealed), sealed);
}
