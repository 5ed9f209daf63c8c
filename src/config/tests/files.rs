use super::*;
use crate::domain::{MemoryEntry, MemoryOutcome, Rule, Tier};

/// Users' repositories hold files like this one. It must read for ever, so never edit it.
pub const MEMORY_1: &str = include_str!("memory-1.toml");

pub const REVIEWER: &str = "+++\nclass = \"Light\"\ntiers = [\"TRIVIAL\"]\npaths = [\"db/**\"]\ntimeout_factor = 2\n+++\nMind locks.\n";

pub const STANDARD: &str = r#"{
  "rfc": "errors", "title": "Errors", "stage": "Enforced", "url": "https://wiki.example.com/errors", "owner": "platform",
  "statements": [
    {"slug": "no-bare-except", "level": "must_not", "text": "Catch everything.", "paths": ["**/*.py"]},
    {"slug": "context", "level": "Recommended", "text": "Say what failed.", "paths": null}
  ]
}"#;

fn file(text: &str) -> SettingsFile {
    SettingsFile::new("file", text)
}

fn from_windows(text: &str) -> SettingsFile {
    file(&format!("\u{feff}{}", text.replace('\n', "\r\n")))
}

#[test]
fn every_prompt_file_is_a_built_in_reviewer() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/prompts/reviewers");
    let entries = std::fs::read_dir(folder).unwrap();
    let mut files: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    let mut registered: Vec<_> = builtin_reviewers()
        .into_iter()
        .map(|each| each.name + ".md")
        .collect();
    files.sort();
    registered.sort();
    assert_eq!(files, registered);
}

#[test]
fn a_reviewer_is_front_matter_and_a_prompt() {
    let reviewer = parse_reviewer("DB", &from_windows(REVIEWER)).unwrap();
    assert_eq!((&*reviewer.name, &*reviewer.prompt), ("db", "Mind locks."));
    assert_eq!(
        (reviewer.class, reviewer.timeout_factor),
        (ModelClass::Light, 2.0)
    );
    assert_eq!(reviewer.tiers, [Tier::Trivial]);
    assert_eq!(reviewer.paths, ["db/**"]);

    let bare = parse_reviewer("db", &file("Mind locks.\n+++\n")).unwrap();
    assert_eq!(bare.prompt, "Mind locks.\n+++");
    assert_eq!(
        (bare.class, bare.tiers),
        (ModelClass::Standard, vec![Tier::Lite, Tier::Full])
    );
}

#[test]
fn a_broken_reviewer_is_refused_at_its_line() {
    for (name, text, line, cure) in [
        ("db", "\n+++\n\ntier = []\n+++\nGo.", Some(4), "`tiers`"),
        (
            "db",
            "+++\nclass = light\n+++\nGo.",
            Some(2),
            "not valid TOML",
        ),
        ("db", "+++\nclass = 'light'\nGo.", Some(1), "never ends"),
        ("db", "---\nclass: light\n---\nGo.", Some(1), "`+++`"),
        ("db", "+++\n+++\n", None, "no prompt"),
        ("Coordinator", "Go.", None, "Rename"),
        ("../db", "Go.", None, "Rename"),
    ] {
        let error = parse_reviewer(name, &file(text)).unwrap_err();
        assert_eq!(error.line, line, "{error}");
        assert_says(&error.message, &[cure]);
    }
}

#[test]
fn only_an_enforced_must_blocks() {
    let rules = parse_standard(&from_windows(STANDARD)).unwrap();
    let [must, should] = &rules[..] else {
        panic!("{rules:?}")
    };
    assert_eq!(
        (&*must.id, must.level.name()),
        ("errors/no-bare-except", "MUST NOT")
    );
    assert_eq!(
        should.url.as_deref(),
        Some("https://wiki.example.com/errors")
    );
    assert!(must.blocks() && must.covers("a/b.py") && !must.covers("a/b.rs"));
    assert!(!should.blocks() && should.covers("a/b.rs"));

    let at = |stage| STANDARD.replace("Enforced", stage);
    let approved =
        parse_standard(&file(&format!("[{}, {}]", at("approved"), at("draft")))).unwrap();
    assert!(approved.len() == 2 && !approved.iter().any(Rule::blocks));
    assert_ne!(approved[0].digest(), must.digest());
    for text in ["", " \n", "[]", &at("superseded")] {
        assert!(parse_standard(&file(text)).unwrap().is_empty());
    }
}

#[test]
fn a_broken_standard_is_refused_at_its_line() {
    let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    for (from, to, line, cure) in [
        ("\"context\"", "\"No-Bare-Except\"", 5, "given twice"),
        ("Recommended", "shuold", 5, "Did you mean `should`?"),
        ("\"paths\": [", "\"path\": [", 4, "Did you mean `paths`?"),
        ("**/*.py", "[", 4, "path pattern"),
        ("null}", "null},", 6, "not valid JSON"),
        ("\"stage\"", "\"phase\"", 1, "`stage` is missing"),
        ("https:", "javascript:", 2, "https://"),
        ("null", &deep, 5, "nested"),
    ] {
        let error = parse_standard(&file(&STANDARD.replace(from, to))).unwrap_err();
        assert_eq!(error.line, Some(line), "{error}");
        assert_says(&error.message, &[cure]);
    }
}

#[test]
fn memory_of_version_1_reads() {
    let entries = parse_memory(&from_windows(MEMORY_1)).unwrap();
    let learnt = MemoryEntry {
        id: "5f1c0a77d2e94b36".into(),
        title: "The total ignores the quantity".into(),
        category: Some("code-quality".into()),
        paths: vec!["shop/orders.py".into()],
        outcome: MemoryOutcome::Withdrawn,
        reason: "Prices already include the quantity.".into(),
        links: vec!["https://gitlab.example.com/shop/api/-/merge_requests/12#note_40".into()],
        rule: Some("money/line-totals".into()),
    };
    assert_eq!(entries[0], learnt);
    assert_eq!(
        (entries[1].outcome, entries[1].id.len()),
        (MemoryOutcome::Dismissed, 16)
    );
    assert_eq!(parse_memory(&file("")).unwrap(), []);
}

#[test]
fn newer_or_broken_memory_says_what_to_do() {
    let error = |text| parse_memory(&file(text)).unwrap_err();
    assert_says(
        error("novel = 1\nversion = 2"),
        &["file:2:", "Upgrade Tribunal"],
    );
    assert_says(
        error("\n[[entry]]\ntitle = 'a'"),
        &["file:2:", "`reason` is missing"],
    );
}

#[test]
fn a_changed_file_is_checked_by_its_path() {
    let layers = operator(ACME);
    let check = |path: &str, text| check_file(path, text, &layers).map(|error| error.file);
    for name in [
        "config.toml",
        "memory.toml",
        "standards/a/b.JSON",
        "reviewers/db.md",
    ] {
        let path = format!(".tribunal/{name}");
        assert_eq!(check(&path, "+++\n"), Some(path));
    }
    for path in [
        ".tribunal/notes.txt",
        ".tribunal/reviewers/README.md",
        "a/.tribunal/config.toml",
    ] {
        assert_eq!(check(path, "+++\n"), None);
    }
    assert_eq!(
        check(".tribunal/config.toml", "routing.top = 'acme/top-1'"),
        None
    );
    assert!(check(".tribunal/config.toml", "routing.top = 'acme/top-9'").is_some());
}
