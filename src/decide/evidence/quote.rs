//! The evidence check: a finding stands only where its quote does.

use std::ops::Range;

const MAX_QUOTED_LINES: usize = 60;
const SHOWN_CHARS: usize = 200;

/// The quote's lines, without the blank ones around it.
fn quoted_lines(quote: &str) -> Vec<&str> {
    let lines: Vec<&str> = quote.lines().collect();
    let has_text = |line: &&str| !line.trim().is_empty();
    match (
        lines.iter().position(has_text),
        lines.iter().rposition(has_text),
    ) {
        (Some(first), Some(last)) => lines[first..=last].to_vec(),
        _ => Vec::new(),
    }
}

/// The indexes of the lines that match `quote`, ignoring indentation, nearest to the claimed line.
///
/// The error tells a model how to mend the quote.
pub fn locate(lines: &[&str], quote: &str, claimed: u32) -> Result<Range<usize>, String> {
    let quoted = quoted_lines(quote);
    if quoted.is_empty() {
        return Err("`quote` is empty: copy one or more whole lines of the file".to_owned());
    }
    if quoted.len() > MAX_QUOTED_LINES {
        return Err(format!(
            "`quote` has over {MAX_QUOTED_LINES} lines: quote only those that cause the fault"
        ));
    }
    let distance = |start: &usize| (*start as u32 + 1).abs_diff(claimed);
    let matches = |window: &[&str]| {
        window
            .iter()
            .map(|l| l.trim())
            .eq(quoted.iter().map(|l| l.trim()))
    };
    let starts = lines
        .windows(quoted.len())
        .enumerate()
        .filter(|(_, window)| matches(window));
    if let Some(start) = starts.map(|(start, _)| start).min_by_key(distance) {
        return Ok(start..start + quoted.len());
    }

    let first = quoted[0].trim();
    let partly = (0..lines.len())
        .filter(|at| lines[*at].contains(first))
        .min_by_key(distance);
    let shown = partly
        .or((claimed as usize).checked_sub(1))
        .filter(|at| *at < lines.len());
    let hint = match shown {
        Some(at) => format!(
            "line {} is {:?}",
            at + 1,
            crate::sanitize::clip(lines[at].trim(), SHOWN_CHARS)
        ),
        None => format!("the file has {} lines", lines.len()),
    };
    Err(format!(
        "`quote` is not in the file: copy whole, consecutive lines exactly, without numbers or signs ({hint})"
    ))
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

/// The suggestion as it can be committed in place of `original`.
///
/// A model that drops the quote's indentation drops the suggestion's too, so it is put back. `None` when
/// the suggestion changes nothing, or when its indentation cannot be known.
pub fn fit_suggestion(original: &[&str], quote: &str, suggestion: &str) -> Option<String> {
    let proposed = quoted_lines(suggestion);
    let (first, quoted) = (proposed.first()?, quoted_lines(quote));
    let margin = indentation(original.first()?);
    let lost_margin = !margin.is_empty()
        && indentation(quoted.first()?).is_empty()
        && indentation(first).is_empty();
    let fitted: Vec<String> = if lost_margin {
        let shifted = |(quoted, original): (&&str, &&str)| {
            quoted.trim().is_empty()
                || format!("{margin}{}", indentation(quoted)) == indentation(original)
        };
        // With one quoted line, the later lines of a suggestion may or may not have kept their margin.
        let ambiguous = quoted.len() == 1
            && proposed.len() > 1
            && proposed[1..].iter().all(|l| l.starts_with(margin));
        if ambiguous || !quoted.iter().zip(original).all(shifted) {
            return None;
        }
        let indent = |line: &&str| {
            if line.is_empty() {
                String::new()
            } else {
                format!("{margin}{line}")
            }
        };
        proposed.iter().map(indent).collect()
    } else {
        proposed.iter().map(|line| (*line).to_owned()).collect()
    };
    (fitted != original).then(|| fitted.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: [&str; 5] = ["if a:", "    stop()", "if b:", "    stop()", "done()"];

    #[test]
    fn the_match_nearest_the_claimed_line_wins() {
        assert_eq!(locate(&FILE, "stop()", 1), Ok(1..2));
        assert_eq!(locate(&FILE, "\nstop()\r\n", 40), Ok(3..4));
        assert_eq!(locate(&FILE, "stop()\ndone()", 1), Ok(3..5));
    }

    #[test]
    fn part_of_a_line_is_refused_and_the_whole_line_shown() {
        assert!(
            locate(&FILE, "done", 1)
                .unwrap_err()
                .contains(r#"line 5 is "done()""#)
        );
        assert!(
            locate(&FILE, "invented()", 9)
                .unwrap_err()
                .contains("has 5 lines")
        );
    }

    #[test]
    fn a_suggestion_gets_back_the_margin_that_its_quote_lost() {
        let original = ["    if a:", "        stop()"];
        let fitted = fit_suggestion(&original, "if a:\n    stop()", "if b:\n    stop()");
        assert_eq!(fitted.as_deref(), Some("    if b:\n        stop()"));
        assert_eq!(
            fit_suggestion(&original, "if a:\n        stop()", "if b:\n        stop()"),
            None
        );
        assert_eq!(fit_suggestion(&original[..1], "if a:", "if a:"), None);
    }
}
