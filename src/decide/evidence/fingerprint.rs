//! A finding's identity: its code in its surroundings, wherever that moves.

use crate::domain::{ChangedFile, Fingerprint, LineKind, digest};

/// Lines with text, on each side, that count as the surroundings.
const NEIGHBOURS: usize = 2;

/// Where a finding's code stands now.
#[derive(Debug, Clone, PartialEq)]
pub struct CodeMatch {
    pub line: u32,
    pub code: Fingerprint,
    /// On how many sides, 0 to 2, its neighbours are what they were.
    pub familiar_sides: u8,
}

fn code_digest(lines: &[&str]) -> String {
    digest(lines.iter().map(|line| line.trim()))
}

fn neighbours<'a>(outward: impl Iterator<Item = &'a &'a str>) -> String {
    let with_text = outward
        .map(|line| line.trim())
        .filter(|line| !line.is_empty());
    digest(with_text.take(NEIGHBOURS))
}

/// Of `count` lines from the index `start`, which must lie within `lines`.
pub fn fingerprint(lines: &[&str], start: usize, count: usize) -> Fingerprint {
    let quoted = &lines[start..start + count];
    let same = |window: &&[&str]| {
        window
            .iter()
            .map(|l| l.trim())
            .eq(quoted.iter().map(|l| l.trim()))
    };
    Fingerprint {
        code: code_digest(quoted),
        before: neighbours(lines[..start].iter().rev()),
        after: neighbours(lines[start + count..].iter()),
        lines: count as u32,
        copies: lines.windows(count).filter(same).count() as u32,
    }
}

/// The same code in the most familiar surroundings, and of those the nearest to `last_line`.
///
/// Code with strange neighbours counts only on the `expected` line, or where it cannot be a look-alike.
pub fn find_again(
    lines: &[&str],
    known: &Fingerprint,
    last_line: u32,
    expected: Option<u32>,
) -> Option<CodeMatch> {
    let count = (known.lines as usize).max(1);
    let places = lines.windows(count).enumerate();
    let (start, familiar_sides) = places
        .filter(|(_, window)| code_digest(window) == known.code)
        .map(|(start, _)| {
            let before = neighbours(lines[..start].iter().rev()) == known.before;
            let after = neighbours(lines[start + count..].iter()) == known.after;
            (start, u8::from(before) + u8::from(after))
        })
        .min_by_key(|(start, sides)| {
            (
                std::cmp::Reverse(*sides),
                (*start as u32 + 1).abs_diff(expected.unwrap_or(last_line)),
            )
        })?;
    let code = fingerprint(lines, start, count);
    let is_it = match familiar_sides {
        _ if expected == Some(start as u32 + 1) => true,
        0 => known.copies == 1,
        // Where a copy has gone, it may have been the one at fault.
        1 => code.copies >= known.copies,
        _ => true,
    };
    is_it.then(|| CodeMatch {
        line: start as u32 + 1,
        code,
        familiar_sides,
    })
}

/// Whether the file's diff shows that code on its new side, which saves reading the files that cannot hold it.
pub fn holds_code(file: &ChangedFile, known: &Fingerprint) -> bool {
    file.hunks().iter().any(|hunk| {
        let kept = hunk
            .lines
            .iter()
            .filter(|line| line.kind != LineKind::Removed);
        let lines: Vec<&str> = kept.map(|line| line.text.as_str()).collect();
        let mut windows = lines.windows((known.lines as usize).max(1));
        windows.any(|window| code_digest(window) == known.code)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWINS: [&str; 7] = [
        "fn a() {", "run(x);", "}", "", "fn b() {", "run(x);", "} // b",
    ];

    #[test]
    fn code_is_followed_through_new_lines_and_indentation() {
        let known = fingerprint(&TWINS, 5, 1);
        let moved = [
            "// new",
            "fn a() {",
            "  run(x);",
            "}",
            "fn b() {",
            "",
            "  run(x);",
            "} // b",
        ];
        let code_match = find_again(&moved, &known, 3, None).unwrap();
        assert_eq!((code_match.line, code_match.familiar_sides), (7, 2));
    }

    #[test]
    fn a_look_alike_is_not_the_code_that_was_fixed() {
        let known = fingerprint(&TWINS, 5, 1);
        let mut fixed = TWINS;
        fixed[5] = "run(checked(x));";
        assert_eq!(find_again(&fixed, &known, 6, None), None);
    }

    #[test]
    fn one_familiar_side_suffices_until_a_copy_goes() {
        let known = fingerprint(&["a", "run(x);", "y", "z", "b", "run(x);", "y", "z"], 5, 1);
        let line =
            |lines: &[&str]| find_again(lines, &known, 6, None).map(|code_match| code_match.line);
        assert_eq!(
            line(&["a", "run(x);", "y", "z", "c", "run(x);", "y", "z"]),
            Some(6)
        );
        assert_eq!(
            line(&["a", "run(x);", "y", "z", "b", "safe(x);", "y", "z"]),
            None
        );
    }

    #[test]
    fn code_that_was_unique_is_recognised_among_new_neighbours() {
        let known = fingerprint(&["a", "run(x);", "b"], 1, 1);
        assert_eq!(
            find_again(&["c", "d", "run(x);", "e"], &known, 2, None)
                .unwrap()
                .line,
            3
        );
    }
}
