//! A file's text, and errors that point into it.

use std::fmt;
use std::ops::Range;
use std::sync::LazyLock;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use regex::Regex;

use crate::domain::{DecodedText, SAVE_AS_UTF_8, SetupError, clean_text};

/// The limit for the operator's configuration, and for each file of settings in a repository.
pub const MAX_SETTINGS_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct SettingsFile {
    /// Shown in errors and origins.
    pub name: String,
    pub text: String,
    /// A warning that some of its bytes are not text in an encoding that we read.
    pub encoding_problem: Option<String>,
}

impl SettingsFile {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            text: text.into(),
            encoding_problem: None,
        }
    }

    pub fn decode(name: &str, bytes: &[u8]) -> Self {
        let decoded = DecodedText::new(bytes);
        Self {
            encoding_problem: decoded.problem(name),
            ..Self::new(name, decoded.clean())
        }
    }

    /// With clean text, and a name that is safe to show even if it is a URL with a password.
    pub(super) fn cleaned(&self) -> Self {
        Self::new(public_url(&self.name), clean_text(self.text.as_bytes()))
    }

    /// Only the faulty line is shown: its neighbours could hold secrets.
    pub(super) fn error(&self, mut fault: ConfigError) -> FileError {
        let at = fault.span.start.min(self.text.trim_end().len());
        let at = self.text.floor_char_boundary(at);
        let start = self.text[..at].rfind('\n').map_or(0, |end| end + 1);
        let number = self.text[..start].matches('\n').count() + 1;
        let line = without_secrets(self.text[start..].lines().next().unwrap_or_default());
        if self.text.contains('\0') {
            // Its NUL bytes would also keep the secrets in the line from being recognised.
            let cause = "It holds NUL bytes, as UTF-16 without a byte order mark does.";
            return FileError {
                line: u32::try_from(number).ok(),
                ..FileError::of_whole(self, format!("{cause} {SAVE_AS_UTF_8}"))
            };
        }
        if line.contains(char::REPLACEMENT_CHARACTER) {
            fault.message += &format!(" Some bytes of this line are not UTF-8. {SAVE_AS_UTF_8}");
        }
        let from = line.floor_char_boundary(at - start);
        let to = line.floor_char_boundary(fault.span.end.saturating_sub(start));
        let snippet = Snippet::source(&line)
            .path(&self.name)
            .line_start(number)
            .annotation(AnnotationKind::Primary.span(from..to.max(from)));
        let title = Level::ERROR.no_name().primary_title(&fault.message);
        FileError {
            shown: Renderer::plain().render(&[title.element(snippet)]),
            file: self.name.clone(),
            line: u32::try_from(number).ok(),
            message: fault.message,
        }
    }
}

/// What is wrong, and with which bytes.
#[derive(Debug)]
pub(super) struct ConfigError {
    pub span: Range<usize>,
    pub message: String,
}

/// It displays as the message, then the file's name and the faulty line.
#[derive(Debug, Clone)]
pub struct FileError {
    pub file: String,
    pub line: Option<u32>,
    pub message: String,
    shown: String,
}

impl FileError {
    /// On one line, for a list: `file:line: message`.
    pub fn brief(&self) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line}: {}", self.file, self.message)
    }

    pub(super) fn of_whole(file: &SettingsFile, message: String) -> Self {
        Self {
            shown: format!("{}: {message}", file.name.escape_debug()),
            file: file.name.clone(),
            line: None,
            message,
        }
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.shown)
    }
}

impl std::error::Error for FileError {}

impl From<FileError> for SetupError {
    fn from(error: FileError) -> Self {
        Self(error.shown)
    }
}

/// A URL without its user, password and query. Other text is returned as it is.
pub(super) fn public_url(text: &str) -> String {
    let Some((scheme, rest)) = text.split_once("://") else {
        return text.to_owned();
    };
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let host = authority.rsplit('@').next().unwrap_or_default();
    format!("{scheme}://{host}{path}")
}

/// Stars out what may be a credential, byte for byte, so that positions stay true.
fn without_secrets(line: &str) -> String {
    static SECRETS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [
            r#"://([^ "']+)@"#,
            r#"://[^ "'?]+\?([^ "']+)"#,
            r#"(?i-u:key|token|secret|password|authorization|_env)["']? *= *["']?([^"'{]+)"#,
            r#"header_env *= *\{([^}]+)"#,
        ]
        .map(|pattern| Regex::new(pattern).expect("the patterns are valid"))
    });
    let mut shown = line.to_owned();
    let found = SECRETS.iter().flat_map(|regex| regex.captures_iter(line));
    for secret in found.filter_map(|captures| captures.get(1)) {
        let names_a_variable = secret
            .as_str()
            .chars()
            .all(|letter| matches!(letter, 'A'..='Z' | '_' | ' '));
        if !names_a_variable {
            shown.replace_range(secret.range(), &"*".repeat(secret.len()));
        }
    }
    shown
}

/// Somebody's word, made short and printable for a message.
pub(super) fn quoted(word: &str) -> String {
    let printable = |letter: char| if letter.is_control() { ' ' } else { letter };
    let short: String = word.chars().take(80).map(printable).collect();
    format!("`{short}`")
}

/// The known word that this one is most likely a typo for.
pub(super) fn nearest<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    let word: String = word.to_lowercase().chars().take(200).collect();
    known
        .iter()
        .map(|known| (strsim::normalized_damerau_levenshtein(&word, known), *known))
        .filter(|(likeness, _)| *likeness >= 0.6)
        .max_by(|one, other| one.0.total_cmp(&other.0))
        .map(|(_, known)| known)
}

/// A sentence that offers the nearest known word, or else all of them.
pub(super) fn suggestion(word: &str, known: &[&str]) -> String {
    match nearest(word, known) {
        Some(near) => format!("Did you mean `{near}`?"),
        None if known.is_empty() => "There is nothing to choose from.".to_owned(),
        None => format!("Choose from: {}.", known.join(", ")),
    }
}
