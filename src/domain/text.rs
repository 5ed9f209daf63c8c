//! Decoding text as people save it, and small helpers for matching and wording text.

use std::borrow::Cow;

use encoding_rs::UTF_8;
use regex::Regex;

/// The cure for a file that cannot be decoded.
pub const SAVE_AS_UTF_8: &str = "Save the file as UTF-8.";

/// The text of a file in UTF-8, or in UTF-16 with a byte order mark.
pub struct DecodedText<'a> {
    /// Without the mark. A byte that is not valid has become U+FFFD.
    pub text: Cow<'a, str>,
    has_invalid_bytes: bool,
}

impl<'a> DecodedText<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        let (text, _, has_invalid_bytes) = UTF_8.decode(bytes);
        Self {
            text,
            has_invalid_bytes,
        }
    }

    /// The first line that was not read as it was meant. UTF-16 without a mark passes for UTF-8 with NUL bytes.
    pub fn damaged_line(&self) -> Option<usize> {
        let invalid = self
            .has_invalid_bytes
            .then_some(char::REPLACEMENT_CHARACTER);
        let at = self.text.find(invalid.unwrap_or('\0'))?;
        Some(self.text[..at].matches('\n').count() + 1)
    }

    /// Says so, if the file of this name was not read as it was meant.
    pub fn problem(&self, name: &str) -> Option<String> {
        let line = self.damaged_line()?;
        Some(format!(
            "{name}:{line}: this line is not UTF-8 text, so some of its characters cannot be read. {SAVE_AS_UTF_8}"
        ))
    }

    /// With Unix line ends, and without a mark that was written twice.
    pub fn clean(&self) -> String {
        // Each copy counts, since a scanner's report may have many megabytes.
        let text = self
            .text
            .trim_start_matches('\u{feff}')
            .replace("\r\n", "\n");
        if text.contains('\r') {
            text.replace('\r', "\n")
        } else {
            text
        }
    }
}

/// For text that a program wrote, or whose [`DecodedText::problem`] is reported elsewhere.
pub fn clean_text(bytes: &[u8]) -> String {
    DecodedText::new(bytes).clean()
}

/// A size for a message, rounded up: `17 KiB`, `1.6 MiB`.
pub fn size_text(bytes: u64) -> String {
    match (bytes * 10).div_ceil(1 << 20) {
        tenths @ 10.. if tenths % 10 == 0 => format!("{} MiB", tenths / 10),
        tenths @ 10.. => format!("{}.{} MiB", tenths / 10, tenths % 10),
        _ => format!("{} KiB", bytes.div_ceil(1 << 10)),
    }
}

/// `1 file`, `2 files`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Whether `word` is in a list that is separated by spaces.
pub fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|each| each == word)
}

/// Compiles a regular expression that is written in our own source.
pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is a constant that the tests compile")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_as_it_was_meant_or_its_first_damaged_line_is_known() {
        let cases: [(&[u8], &str, Option<usize>); 7] = [
            (b"\xef\xbb\xbfa\r\n\xc3\xbc\r", "a\nü\n", None),
            (b"\xff\xfea\0\n\0\xfc\0", "a\nü", None),
            (b"\xfe\xff\0a\0\n\0\xfc", "a\nü", None),
            (b"a\n\xef\xbf\xbd", "a\n\u{fffd}", None),
            (b"a\r\nb\xfcro", "a\nb\u{fffd}ro", Some(2)),
            (b"\xff\xfea\0\n\0b", "a\n\u{fffd}", Some(2)),
            (b"a\0\n\0", "a\0\n\0", Some(1)),
        ];
        for (bytes, text, line) in cases {
            let decoded = DecodedText::new(bytes);
            assert_eq!((&*decoded.clean(), decoded.damaged_line()), (text, line));
        }
    }

    #[test]
    fn a_size_past_a_limit_never_reads_as_the_limit() {
        let sizes = [1, 17 << 10, 2 << 20, (2 << 20) + 1].map(size_text);
        assert_eq!(sizes, ["1 KiB", "17 KiB", "2 MiB", "2.1 MiB"]);
    }
}
