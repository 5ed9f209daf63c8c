//! The evidence check: a finding stands only where its quote does.
//!
//! Models copy code with what we showed around it, respace it and cut it short. None of that changes which
//! code is meant, so it is all forgiven. Other words are not: an invented line is never found.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::without_blank_ends;
use crate::domain::{Side, pattern};
use crate::sanitize::clip;

const MAX_QUOTED_LINES: usize = 60;
const SHOWN_CHARS: usize = 200;
/// Part of a line must be this long to count on the claimed line, not counting spaces.
const MIN_PART_BYTES: usize = 6;
/// Elsewhere it must be this long, and occur once.
const MIN_UNIQUE_PART_BYTES: usize = 12;

/// A line number, as our diff and `read_file` show it or as other tools do.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*L?\d+(?:\s*[:|→]|\s|$)"));
/// Stands for code that was left out. Three dots before a name are a spread operator.
static ELLIPSIS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^\s*(?://|#)\s*(?:\.\.\.|…).*$|\[\.\.\.\]|\[…\]|…|\.\.\.\B"));

/// Where a quote stands.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QuoteMatch {
    /// Indexes of lines.
    pub lines: Range<usize>,
    /// The quote is all of those lines, so it is clear what a suggestion replaces.
    pub whole: bool,
}

/// The quote as it came, and then without each kind of wrapping in turn.
fn readings(quote: &str, side: Side) -> Vec<String> {
    let is_fence = |line: &&str| {
        let line = line.trim();
        ["```", "<<<CODE-", "CODE-", "@@"]
            .iter()
            .any(|mark| line.starts_with(mark))
    };
    let unfenced: Vec<&str> = quote.lines().filter(|line| !is_fence(line)).collect();
    let unnumbered: Vec<&str> = (unfenced.iter())
        .map(|line| &line[NUMBER.find(line).map_or(0, |number| number.end())..])
        .collect();
    let (own, opposite) = match side {
        Side::New => ('+', '-'),
        Side::Old => ('-', '+'),
    };
    let unsigned = |lines: &[&str]| {
        let kept = lines.iter().map(|line| line.trim_start());
        let kept = kept.filter(|line| !line.starts_with(opposite));
        let code = kept.map(|line| line.strip_prefix(own).unwrap_or(line));
        code.collect::<Vec<_>>().join("\n")
    };
    // A sign can also stand before the number.
    let signed_first = unsigned(&unfenced);
    let signed_first: Vec<_> = signed_first
        .lines()
        .map(|line| NUMBER.replace(line, ""))
        .collect();
    let unescaped = [
        ("\\n", "\n"),
        ("\\t", "\t"),
        ("\\\"", "\""),
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&quot;", "\""),
        ("&amp;", "&"),
    ]
    .iter()
    .fold(quote.to_owned(), |text, (escaped, plain)| {
        text.replace(escaped, plain)
    });
    let mut readings = Vec::new();
    for reading in [
        quote.to_owned(),
        unfenced.join("\n"),
        unnumbered.join("\n"),
        unsigned(&unfenced),
        unsigned(&unnumbered),
        signed_first.join("\n"),
        quote.trim().trim_matches('`').to_owned(),
        unescaped,
    ] {
        if !reading.trim().is_empty() && !readings.contains(&reading) {
            readings.push(reading);
        }
    }
    readings
}

/// Without spaces, and with one kind of quotation mark.
fn squeeze(text: &str) -> String {
    let kept = text.chars().filter(|c| !c.is_whitespace());
    kept.map(|c| if "'‘’“”".contains(c) { '"' } else { c })
        .collect()
}

/// A file as one squeezed text, in which a quote is found however its lines were broken.
struct SqueezedFile {
    text: String,
    /// Where each line begins, and last where the text ends.
    starts: Vec<usize>,
}

impl SqueezedFile {
    fn new(lines: &[&str]) -> Self {
        let (mut text, mut starts) = (String::new(), vec![0]);
        for line in lines {
            text += &squeeze(line);
            starts.push(text.len());
        }
        Self { text, starts }
    }

    fn line_of(&self, offset: usize) -> usize {
        self.starts.partition_point(|start| *start <= offset) - 1
    }

    /// Every place that holds the pieces in their order, at most one place per line.
    fn places(&self, pieces: &[String]) -> Vec<QuoteMatch> {
        let (mut places, mut from) = (Vec::new(), 0);
        let Some((first, rest)) = pieces.split_first() else {
            return places;
        };
        while let Some(start) = self.text[from..].find(first.as_str()).map(|at| from + at) {
            let line = self.line_of(start);
            from = self.starts[line + 1];
            let limit = self.starts[(line + MAX_QUOTED_LINES).min(self.starts.len() - 1)];
            let end = rest.iter().try_fold(start + first.len(), |end, piece| {
                Some(end + self.text.get(end..limit)?.find(piece.as_str())? + piece.len())
            });
            let Some(end) = end else { continue };
            let last = self.line_of(end - 1);
            let fills_lines = (start, end) == (self.starts[line], self.starts[last + 1]);
            places.push(QuoteMatch {
                lines: line..last + 1,
                whole: fills_lines && rest.is_empty(),
            });
        }
        places
    }
}

/// The lines that `quote` means. Of equally good places, the one nearest to the claimed line wins.
pub fn locate(lines: &[&str], quote: &str, side: Side, claimed: u32) -> Option<QuoteMatch> {
    let readings = readings(quote, side);
    let distance = |place: &QuoteMatch| (place.lines.start as u32 + 1).abs_diff(claimed);
    let exact = |reading: &String| {
        let quoted = without_blank_ends(reading);
        let same = |window: &[&str]| {
            window
                .iter()
                .zip(&quoted)
                .all(|(a, b)| a.trim() == b.trim())
        };
        let windows = lines.windows(quoted.len()).enumerate();
        let places = windows
            .filter(|(_, window)| same(window))
            .map(|(start, _)| QuoteMatch {
                lines: start..start + quoted.len(),
                whole: true,
            });
        places.min_by_key(distance)
    };
    let loose = || {
        let file = SqueezedFile::new(lines);
        let respaced = |reading: &String| {
            let places = file.places(&[squeeze(reading)]).into_iter();
            places.filter(|place| place.whole).min_by_key(distance)
        };
        let in_part = |reading: &String| {
            let pieces = ELLIPSIS.split(reading).map(squeeze);
            let pieces: Vec<String> = pieces.filter(|piece| !piece.is_empty()).collect();
            let bytes: usize = pieces.iter().map(String::len).sum();
            let places = file.places(&pieces);
            let unique = places.len() == 1 && bytes >= MIN_UNIQUE_PART_BYTES;
            let nearest = places.into_iter().min_by_key(distance)?;
            let as_claimed = nearest.lines.contains(&(claimed as usize).wrapping_sub(1));
            (unique || (as_claimed && bytes >= MIN_PART_BYTES)).then_some(QuoteMatch {
                whole: false,
                ..nearest
            })
        };
        (readings.iter().find_map(respaced)).or_else(|| readings.iter().find_map(in_part))
    };
    let QuoteMatch { lines, whole } = readings.iter().find_map(exact).or_else(loose)?;
    Some(QuoteMatch {
        whole: whole && lines.len() <= MAX_QUOTED_LINES,
        lines: lines.start..lines.end.min(lines.start + MAX_QUOTED_LINES),
    })
}

/// What the file has where a quote was not found, to help a model mend it.
pub fn describe_place(lines: &[&str], quote: &str, claimed: u32) -> String {
    let first = without_blank_ends(quote).first().map(|line| line.trim());
    let partly = (0..lines.len())
        .filter(|at| first.is_some_and(|first| lines[*at].contains(first)))
        .min_by_key(|at| (*at as u32 + 1).abs_diff(claimed));
    let shown = partly.or((claimed as usize).checked_sub(1));
    match shown.filter(|at| *at < lines.len()) {
        Some(at) => format!(
            "line {} is {:?}",
            at + 1,
            clip(lines[at].trim(), SHOWN_CHARS)
        ),
        None => format!("the file has {} lines", lines.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: [&str; 9] = [
        "if a:",
        "    stop()",
        "if b:",
        "    stop()",
        "",
        "send(\"all\", to < limit,",
        "     urgent=True)",
        "- item",
        "merge(...parts)",
    ];

    fn found(quote: &str, claimed: u32) -> Option<(Range<usize>, bool)> {
        locate(&FILE, quote, Side::New, claimed).map(|place| (place.lines, place.whole))
    }

    #[test]
    fn the_match_nearest_the_claimed_line_wins() {
        assert_eq!(found("stop()", 1), Some((1..2, true)));
        assert_eq!(found("\nstop()\r\n", 40), Some((3..4, true)));
        assert_eq!(found("if b:\nstop()", 1), Some((2..4, true)));
    }

    #[test]
    fn what_surrounds_or_respaces_the_code_is_forgiven() {
        for quote in [
            "+if b:\n+    stop()",
            "3 + if b:\n4       stop()",
            "3 if b:\n4     stop()",
            "3: if b:\n4:     stop()",
            "+3 | if b:\n+4 |     stop()",
            "@@ -3 +3 @@\n-if c:\n+if b:\n     stop()",
            "```python\nif b:\n    stop()\n```",
            "if b:\\n    stop()",
            "`if b: stop()`",
        ] {
            assert_eq!(found(quote, 3), Some((2..4, true)), "{quote}");
        }
        for quote in [
            "send('all', to<limit, urgent=True)",
            "send(\"all\", to &lt; limit,\nurgent=True)",
        ] {
            assert_eq!(found(quote, 1), Some((5..7, true)), "{quote}");
        }
        assert_eq!(found("- item", 1), Some((7..8, true)));
        assert_eq!(found("8 + - item", 1), Some((7..8, true)));
    }

    #[test]
    fn part_of_a_line_counts_where_it_can_mean_only_one_place() {
        assert_eq!(found("send(\"all\", to < li…", 1), Some((5..6, false)));
        assert_eq!(
            found("send(\"all\", ... urgent=True)", 6),
            Some((5..7, false))
        );
        assert_eq!(found("e(...parts", 9), Some((8..9, false)));
        assert_eq!(found("urgent", 7), Some((6..7, false)));
        assert_eq!(found("urgent", 1), None);
    }

    #[test]
    fn other_words_and_the_other_sides_lines_are_not_found() {
        for quote in [
            "invented()",
            "send(\"none\", to < limit,",
            "-if b:",
            "...",
            "",
            "```",
            "+",
        ] {
            assert_eq!(found(quote, 3), None, "{quote}");
        }
        assert!(describe_place(&FILE, "urg", 1).contains(r#"line 7 is "urgent=True)""#));
        assert!(describe_place(&FILE, "invented()", 19).contains("has 9 lines"));
    }
}
