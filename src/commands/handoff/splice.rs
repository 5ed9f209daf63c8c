//! Puts suggestions into a file's bytes, and changes no byte outside the quoted lines. Pure.

use std::ops::Range;

use encoding_rs::{Encoding, UTF_8, UTF_16BE};

use super::FixOutcome;
use crate::decide::evidence::{find_again, lines_of};
use crate::domain::Finding;
use crate::git;

const CHANGED: &str = "the quoted code has changed since the review";

pub struct Suggestion<'a> {
    pub finding: &'a Finding,
    /// The file as it was reviewed. A fingerprint ignores indentation, and a suggestion does not.
    pub reviewed: Vec<u8>,
}

/// The new content, and what became of each suggestion. The error completes "not applied, because".
pub fn splice(
    content: &[u8],
    suggestions: &[Suggestion],
) -> Result<(Vec<u8>, Vec<FixOutcome>), String> {
    let (encoding, mark) = Encoding::for_bom(content).unwrap_or((UTF_8, 0));
    let (mark, rest) = content.split_at(mark);
    // An 8-bit encoding cannot be known, so its bytes pass through as they are.
    let bytes = match encoding == UTF_8 {
        true => rest.to_vec(),
        false => {
            let text = encoding.decode_without_bom_handling_and_without_replacement(rest);
            text.ok_or("the file is not valid UTF-16")?
                .as_bytes()
                .to_vec()
        }
    };
    let is_unicode = str::from_utf8(&bytes).is_ok();
    let mut raw: Vec<Vec<u8>> = bytes
        .split_inclusive(|byte| *byte == b'\n')
        .map(<[u8]>::to_vec)
        .collect();
    let text = git::decode(content);
    let lines = lines_of(&text);
    if lines.len() != raw.len() {
        return Err("the file cannot be split into lines in its encoding".to_owned());
    }

    // All are located first, because one replacement changes the surroundings of the next.
    let mut edits: Vec<(Range<usize>, &str)> = Vec::new();
    let mut outcomes = Vec::new();
    for suggestion in suggestions {
        let code = suggestion.finding.suggestion.as_deref().unwrap_or_default();
        let overlaps = |place: &Range<usize>| {
            edits
                .iter()
                .any(|(other, _)| other.start < place.end && place.start < other.end)
        };
        let refused = |why: &str| FixOutcome::NotApplied(why.to_owned());
        outcomes.push(match locate(&lines, suggestion, code) {
            Err(outcome) => outcome,
            Ok(_) if !is_unicode && !code.is_ascii() => {
                refused("the file is not UTF-8, and the suggestion has non-ASCII characters")
            }
            Ok(place) if overlaps(&place) => refused("another suggestion changes the same lines"),
            Ok(place) => {
                edits.push((place.clone(), code));
                FixOutcome::Applied {
                    line: place.start + 1,
                }
            }
        });
    }
    edits.sort_by_key(|(place, _)| place.start);
    for (place, code) in edits.into_iter().rev() {
        // The last line of a file may have no line end to copy.
        let mut nearby = raw[..=place.start].iter().rev().map(|line| ending(line));
        let between = nearby.find(|ending| !ending.is_empty()).unwrap_or("\n");
        let replacement = code.replace('\n', between) + ending(&raw[place.end - 1]);
        raw.splice(place, [replacement.into_bytes()]);
    }

    let mut bytes = raw.concat();
    if encoding != UTF_8 {
        // `encoding_rs` reads UTF-16 but does not write it.
        let unit = if encoding == UTF_16BE {
            u16::to_be_bytes
        } else {
            u16::to_le_bytes
        };
        bytes = String::from_utf8_lossy(&bytes)
            .encode_utf16()
            .flat_map(unit)
            .collect();
    }
    Ok(([mark, &bytes].concat(), outcomes))
}

fn ending(line: &[u8]) -> &'static str {
    let found = ["\r\n", "\n"]
        .into_iter()
        .find(|ending| line.ends_with(ending.as_bytes()));
    found.unwrap_or_default()
}

/// The indexes of the lines to replace, or why there are none.
fn locate(lines: &[&str], suggestion: &Suggestion, code: &str) -> Result<Range<usize>, FixOutcome> {
    let known = &suggestion.finding.code;
    let find = |lines: &[&str]| {
        let found = find_again(lines, known, suggestion.finding.line, None)?;
        // Where the code has look-alikes, only its whole surroundings tell which one is meant.
        let is_sure =
            found.code.copies == known.copies && (known.copies == 1 || found.familiar_sides == 2);
        let start = found.line as usize - 1;
        is_sure.then(|| start..start + found.code.lines as usize)
    };
    let place = find(lines);
    // A suggestion may keep the quoted lines and add others, so they are still there once it is applied.
    let proposed: Vec<&str> = code.split('\n').collect();
    let mut windows = lines.windows(proposed.len()).enumerate();
    let covers = |start: usize| {
        place
            .as_ref()
            .is_none_or(|place| start <= place.start && place.end <= start + proposed.len())
    };
    let reviewed = git::decode(&suggestion.reviewed);
    let reviewed = lines_of(&reviewed);
    let copies = |lines: &[&str]| {
        lines
            .windows(proposed.len())
            .filter(|window| *window == proposed)
            .count()
    };
    if copies(lines) > copies(&reviewed)
        && windows.any(|(start, window)| window == proposed && covers(start))
    {
        return Err(FixOutcome::AlreadyApplied);
    }
    let refused = |why: &str| FixOutcome::NotApplied(why.to_owned());
    let place = place.ok_or_else(|| refused(CHANGED))?;
    let then = find(&reviewed)
        .ok_or_else(|| refused("the code that was reviewed cannot be read to compare it"))?;
    let same = lines[place.clone()]
        .iter()
        .zip(&reviewed[then])
        .all(|(now, then)| now.trim_end() == then.trim_end());
    if same {
        Ok(place)
    } else {
        Err(refused(CHANGED))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::decide::evidence::fingerprint;

    const REVIEWED: &str = "one\n  two\nthree\n";

    fn finding(reviewed: &str, line: usize, code: &str) -> Finding {
        let stored = json!({
            "id": "a", "path": "a", "side": "new", "line": line, "severity": "warning", "category": "", "reviewer": "",
            "title": "", "body": "", "code": fingerprint(&lines_of(reviewed), line - 1, 1),
        });
        Finding {
            suggestion: Some(code.to_owned()),
            ..serde_json::from_value(stored).unwrap()
        }
    }

    fn spliced(reviewed: &str, now: &[u8], edits: &[(usize, &str)]) -> (Vec<u8>, Vec<FixOutcome>) {
        let findings: Vec<Finding> = edits
            .iter()
            .map(|(line, code)| finding(reviewed, *line, code))
            .collect();
        let suggestions = findings.iter().map(|finding| Suggestion {
            finding,
            reviewed: reviewed.into(),
        });
        splice(now, &suggestions.collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn line_ends_marks_and_encodings_stay() {
        let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| {
            text.encode_utf16().flat_map(unit).collect::<Vec<u8>>()
        };
        let (before, after) = (
            "\u{feff}one\r\n  two\r\nthree\r\n",
            "\u{feff}1\r\n  two\r\n3\r\n4\r\n",
        );
        for (now, expected) in [
            (before.into(), after.into()),
            (
                b"one\n  two\r\nthree".to_vec(),
                b"1\n  two\r\n3\r\n4".to_vec(),
            ),
            (
                b"# Gr\xf6\xdfe\none\n  two\nthree\n".to_vec(),
                b"# Gr\xf6\xdfe\n1\n  two\n3\n4\n".to_vec(),
            ),
            (
                utf16(before, u16::to_le_bytes),
                utf16(after, u16::to_le_bytes),
            ),
            (
                utf16(before, u16::to_be_bytes),
                utf16(after, u16::to_be_bytes),
            ),
        ] {
            assert_eq!(
                spliced(REVIEWED, &now, &[(1, "1"), (3, "3\n4")]).0,
                expected
            );
        }
    }

    #[test]
    fn applying_twice_changes_nothing_more() {
        for code in ["  2", "  check()\n  two", "  if safe:\n    two", "    two"] {
            let (once, first) = spliced(REVIEWED, REVIEWED.as_bytes(), &[(2, code)]);
            assert_eq!(first, [FixOutcome::Applied { line: 2 }]);
            assert_eq!(
                spliced(REVIEWED, &once, &[(2, code)]),
                (once, vec![FixOutcome::AlreadyApplied])
            );
        }
    }

    #[test]
    fn code_that_may_not_be_the_quoted_code_is_left_alone() {
        let twins = "a\nb\nrun\nc\nd\na\nb\nrun\nc\nd\n";
        for (reviewed, line, now, code) in [
            (REVIEWED, 2, &b"one\n  TWO\nthree\n"[..], "  2"),
            (REVIEWED, 2, b"one\n      two\nthree\n", "  2"),
            (REVIEWED, 2, b"  two\nx\n  two\n", "  2"),
            (REVIEWED, 2, b"\xf6\none\n  two\nthree\n", "  zw\u{f6}"),
            (twins, 3, b"a\nb\nfixed\nc\nd\na\nb\nrun\nc\nd\n", "safe"),
        ] {
            let (after, outcomes) = spliced(reviewed, now, &[(line, code)]);
            assert!(
                after == now && matches!(outcomes[..], [FixOutcome::NotApplied(_)]),
                "{outcomes:?}"
            );
        }
        let (after, outcomes) = spliced(REVIEWED, REVIEWED.as_bytes(), &[(2, "x"), (2, "y")]);
        assert!(after == b"one\nx\nthree\n" && matches!(outcomes[1], FixOutcome::NotApplied(_)));
    }
}
