use std::collections::BTreeSet;

use super::{Lesson, MemoryFile, Revised};
use crate::config::{SettingsFile, parse_memory};
use crate::domain::{Globs, MemoryEntry, MemoryOutcome};

fn lesson(key: &str, path: &str, title: &str, reason: &str) -> Lesson {
    Lesson {
        id: format!("id-{key}"),
        key: key.to_owned(),
        title: title.to_owned(),
        category: "performance".to_owned(),
        path: path.to_owned(),
        rule: None,
        outcome: MemoryOutcome::Dismissed,
        reason: reason.to_owned(),
        link: format!("http://127.0.0.1/{key}"),
    }
}

fn revise(text: &str, lessons: &[Lesson], files: &[&str]) -> Revised {
    let files: BTreeSet<String> = files.iter().map(|file| (*file).to_owned()).collect();
    MemoryFile::open(text.as_bytes())
        .unwrap()
        .revise(lessons, &files)
}

fn entries(text: &str) -> Vec<MemoryEntry> {
    parse_memory(&SettingsFile::new("memory.toml", text)).unwrap()
}

#[test]
fn repeats_merge_and_a_reason_stays_with_its_file() {
    let lessons = [
        lesson("1", "db/a.py", "The query has no limit", ""),
        lesson(
            "2",
            "db/a.py",
            "This query has no limit",
            "The table has ten rows.",
        ),
        lesson(
            "3",
            "db/b.py",
            "The query has no limit",
            "The table has ten rows",
        ),
        lesson(
            "4",
            "db/c.py",
            "The query has no limit",
            "The caller pages.",
        ),
        lesson("5", "db/gone.py", "Slow loop", "It runs once."),
    ];
    let files = ["db/a.py", "db/b.py", "db/c.py"];
    let text = revise("", &lessons, &files).text.unwrap();
    let [merged, apart] = &entries(&text)[..] else {
        panic!("{text}")
    };
    assert_eq!(merged.paths, ["db/a.py", "db/b.py"]);
    assert_eq!(
        (&*merged.reason, merged.links.len()),
        ("The table has ten rows.", 3)
    );
    assert_eq!(apart.reason, "The caller pages.");
    assert_eq!(revise(&text, &lessons, &files).text, None);
}

#[test]
fn edits_and_deletions_stay() {
    let first = [
        lesson("1", "a.py", "Slow loop", "It runs once."),
        lesson("2", "a.py", "Magic number", "Known."),
    ];
    let text = revise("", &first, &["a.py"]).text.unwrap();
    let (kept, _deleted) = text.rsplit_once("[[entry]]").unwrap();
    let edited = kept
        .replace("\"It runs once.\"", "'Start-up only.'  # Asked the team.")
        .replace("Slow loop", "Loops at start-up");
    let again = Lesson {
        id: "id-1".to_owned(),
        ..lesson("3", "a.py", "Slow loop", "Still once.")
    };
    let text = revise(&edited, &[&first[..], &[again]].concat(), &["a.py"])
        .text
        .unwrap();
    assert!(
        text.contains("reason = 'Start-up only.'  # Asked the team.\n"),
        "{text}"
    );
    let [entry] = &entries(&text)[..] else {
        panic!("{text}")
    };
    assert_eq!((&*entry.title, entry.links.len()), ("Loops at start-up", 2));
}

#[test]
fn only_an_entry_with_no_path_left_is_dropped() {
    let entry = |title: &str, paths: &str| {
        format!("[[entry]]\ntitle = '{title}'\nreason = 'r'\npaths = [{paths}]\n\n")
    };
    let text = format!(
        "# Ours.\n\n# About the first.\n{}{}{}{}# The end.\n",
        entry("gone", "'old/**'"),
        entry("half", "'old.py', 'src/'"),
        entry("anywhere", ""),
        entry("glob", "'*.py'")
    );
    let revised = revise(
        &text,
        &[lesson("1", "src/a.py", "New", "Why.")],
        &["src/a.py"],
    );
    assert_eq!(revised.dropped, ["gone"]);
    let text = revised.text.unwrap();
    let titles: Vec<_> = entries(&text)
        .into_iter()
        .map(|entry| entry.title)
        .collect();
    assert_eq!(titles, ["half", "anywhere", "glob", "New"]);
    assert!(
        text.contains("# Ours.")
            && text.contains("# The end.")
            && !text.contains("About the first"),
        "{text}"
    );
}

#[test]
fn any_path_and_any_words_survive_the_file() {
    let words = "\"\"\" ''' \\ [[entry]] # é";
    for path in [
        "Makefile",
        "app/[id]/{a,b}*.ts",
        "!odd/#name?.py",
        "a\\b/c.py",
    ] {
        let text = revise("", &[lesson("1", path, words, words)], &[path])
            .text
            .unwrap();
        let entry = &entries(&text)[0];
        assert_eq!((&*entry.title, &*entry.reason), (words, words));
        let globs = Globs::new(&entry.paths).unwrap();
        assert!(
            globs.matches(path) && !globs.matches("sub/Makefile") && !globs.matches("app/i/a.ts"),
            "{text}"
        );
        assert_eq!(revise(&text, &[], &[path]).text, None);
    }
}

#[test]
fn a_file_is_edited_however_it_was_saved() {
    let new = [lesson("1", "a.py", "New", "Why.")];
    for (saved, count) in [
        ("\u{feff}[[entry]]\r\ntitle = 't'\r\nreason = 'r'\r\n", 2),
        ("entry = [{ title = 't', reason = 'r' }]", 2),
        ("entry = []\n", 1),
        ("# Nothing yet.", 1),
    ] {
        let text = revise(saved, &new, &["a.py"]).text.unwrap();
        assert_eq!(entries(&text).len(), count, "{text}");
        assert_eq!(text.contains("\r\n"), saved.contains("\r\n"));
    }
    let error = MemoryFile::open(b"version = 1\n[[entry]\n").err().unwrap();
    assert!(error.0.contains("memory.toml:2"), "{error}");
}

#[test]
fn a_memory_that_is_not_utf_8_is_never_rewritten() {
    let bytes = b"[[entry]]\ntitle = \"Gr\xf6\xdfe\"\nreason = \"\"\n";
    let error = MemoryFile::open(bytes).err().unwrap().to_string();
    assert!(
        error.contains("memory.toml:2: ") && error.contains("UTF-8"),
        "{error}"
    );
}
