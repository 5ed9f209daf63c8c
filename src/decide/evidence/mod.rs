//! Ties findings to the code: where a quote stands, and where that code has gone since. Pure.

mod fingerprint;
mod quote;

pub use fingerprint::{CodeMatch, find_again, fingerprint, holds_code};
pub use quote::{fit_suggestion, locate};

/// A file's lines as git counts them, without their line ends or a byte order mark.
pub fn lines_of(text: &str) -> Vec<&str> {
    text.trim_start_matches('\u{feff}').lines().collect()
}
