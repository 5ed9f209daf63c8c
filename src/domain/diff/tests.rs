//! Examples. The properties, which need git as their witness, are in `git/tests/positions.rs`.

use std::sync::Arc;

use super::*;
use crate::domain::{Blob, BlobKind, Change, ChangedFile, DiffContent, Sha, Side};

fn sha(digit: &str) -> Sha {
    Sha::parse(&digit.repeat(40)).unwrap()
}

/// A modified file with these hunks.
pub fn file(path: &str, patch: &str) -> ChangedFile {
    let mut parser = HunkParser::default();
    patch.lines().for_each(|line| parser.feed(line.as_bytes()));
    let blob = |digit| {
        Some(Blob {
            id: sha(digit),
            kind: BlobKind::File,
            bytes: 1,
        })
    };
    ChangedFile {
        old_path: path.into(),
        path: path.into(),
        old: blob("1"),
        new: blob("2"),
        content: DiffContent::Text(parser.finish()),
        since_review: false,
    }
}

fn id_of(file: ChangedFile) -> String {
    patch_id(&Change {
        base: sha("a"),
        head: sha("b"),
        files: vec![Arc::new(file)],
    })
}

#[test]
fn the_patch_id_ignores_line_numbers_and_nothing_else() {
    let patch = "@@ -1,2 +1,2 @@ fn a\n x\n-y\n+z";
    let id = id_of(file("a", patch));
    assert_eq!(id, "9a4691bd35a8485d", "markers store this");
    assert_eq!(
        id_of(file("a", &patch.replace("-1,2 +1,2", "-7,2 +9,2"))),
        id
    );
    for (from, to) in [("fn a", "fn b"), (" x", " w"), ("+z", "+ z"), ("-y", "+y")] {
        assert_ne!(id_of(file("a", &patch.replace(from, to))), id, "{to}");
    }
    assert_ne!(id_of(file("b", patch)), id);
    let binary = file("a", "").with_content(DiffContent::Binary);
    assert_ne!(
        id_of(ChangedFile {
            new: binary.old.clone(),
            ..binary.clone()
        }),
        id_of(binary)
    );
}

#[test]
fn changed_lines_and_the_neighbours_of_a_bare_removal_are_touched() {
    let file = file(
        "a",
        "@@ -1,7 +1,6 @@\n 1\n-old\n+new\n 3\n 4\n-gone\n 5\n 6",
    );
    let touched = |side| {
        (1..=8)
            .filter(|&line| touches(&file, side, line..=line))
            .collect::<Vec<_>>()
    };
    assert_eq!(touched(Side::New), [2, 4, 5]);
    assert_eq!(touched(Side::Old), [2, 4, 5, 6]);
}

#[test]
fn some_files_take_no_line_comment() {
    let plain = file("a", "@@ -1 +1 @@\n-a\n+b");
    let of_kind = |kind| ChangedFile {
        new: Some(Blob {
            id: sha("3"),
            kind,
            bytes: 0,
        }),
        ..plain.clone()
    };
    assert!(address(&of_kind(BlobKind::Executable), Side::New, 1).is_some());
    for file in [
        file("a", ""),
        file("a", "@@ -1 +1 @@\n-a\n+\0"),
        of_kind(BlobKind::Submodule),
        of_kind(BlobKind::Symlink),
    ] {
        assert_eq!(address(&file, Side::New, 1), None);
    }
}

/// The first and last line shown when the line that holds `HERE` was added.
fn widened(text: &str, budget: usize) -> (u32, u32) {
    let (line, number) = text
        .lines()
        .zip(1..)
        .find(|(line, _)| line.contains("HERE"))
        .unwrap();
    let wide = widen(
        &file("a", &format!("@@ -{number},0 +{number} @@\n+{line}")),
        text,
        budget,
    );
    let numbers: Vec<_> = wide.lines().filter_map(|line| line.at.new).collect();
    (numbers[0], numbers[numbers.len() - 1])
}

#[test]
fn hunks_widen_to_their_function_within_the_budget() {
    let python = "class A:\n    def f(\n        self,\n    ):\n        if x:\n            HERE\n\n        y\n\n    def g():\n        z\n";
    let java =
        "class A {\n  void f(int a)\n  {\n    if (a) {\n      HERE;\n    }\n  }\n  int b;\n}\n";
    let rust = "impl A {\n    pub(crate) async fn f() {\n        call(|| {\n            HERE\n        });\n    }\n}\n";
    assert_eq!(
        [python, java, rust].map(|text| widened(text, 999)),
        [(2, 8), (2, 7), (2, 6)]
    );
    assert_eq!(widened(python, 0), (6, 6));
    assert_eq!(widened("a = f(1)\nb = f(HERE)\nc = f(3)\n", 999), (2, 2));
}

#[test]
fn a_giant_line_is_a_part_of_its_own() {
    let parts = split(
        &file(
            "a",
            &format!("@@ -0,0 +1,3 @@\n+a\n+{}\n+b", "x".repeat(200)),
        ),
        100,
    );
    assert_eq!(
        parts
            .iter()
            .map(ChangedFile::changed_lines)
            .collect::<Vec<_>>(),
        [1, 1, 1]
    );
}

#[test]
fn lines_are_carried_through_hunks() {
    let patch = "@@ -2,3 +2,4 @@\n b\n-c\n+x\n+y\n d\n@@ -8,2 +9,1 @@\n-h\n i\n";
    let carried = [1, 2, 3, 4, 6, 8, 9, 12].map(|line| super::carry(&file("a", patch), line));
    assert_eq!(
        carried,
        [
            Some(1),
            Some(2),
            None,
            Some(5),
            Some(7),
            None,
            Some(9),
            Some(12)
        ]
    );
}
