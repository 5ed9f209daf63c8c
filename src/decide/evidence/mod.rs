//! Ties findings to the code: where a quote stands, and where that code has gone since. Pure.

mod fingerprint;
mod mentions;
mod quote;
mod suggestion;

pub use fingerprint::{CodeMatch, find_again, fingerprint, holds_code};
pub use mentions::{cited_lines, definition, mentioned_names};
pub use quote::{QuoteMatch, describe_place, locate};
pub use suggestion::fit_suggestion;

/// A file's lines as git counts them, without their line ends or a byte order mark.
pub fn lines_of(text: &str) -> Vec<&str> {
    text.trim_start_matches('\u{feff}').lines().collect()
}

/// The runs of letters and digits, in lower case.
pub(super) fn words(text: &str) -> impl Iterator<Item = String> {
    let parts = text.split(|c: char| !c.is_alphanumeric());
    parts.filter(|word| !word.is_empty()).map(str::to_lowercase)
}

/// Whether two texts differ at most in letter case, spacing and punctuation. Empty text equals nothing.
pub fn same_words(a: &str, b: &str) -> bool {
    match words(a).next() {
        Some(_) => words(a).eq(words(b)),
        None => a == b && !a.is_empty(),
    }
}

/// The text's lines, without the blank ones around it.
fn without_blank_ends(text: &str) -> Vec<&str> {
    let lines: Vec<&str> = text.lines().collect();
    let has_text = |line: &&str| !line.trim().is_empty();
    match (
        lines.iter().position(has_text),
        lines.iter().rposition(has_text),
    ) {
        (Some(first), Some(last)) => lines[first..=last].to_vec(),
        _ => Vec::new(),
    }
}
