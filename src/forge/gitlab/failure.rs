//! How a call failed, and whether it may have taken effect.

use http::StatusCode;
use serde_json::Value;

use crate::domain::SetupError;
use crate::forge::merge_request::WriteError;

const MAX_QUOTED_CHARS: usize = 300;

/// A failed call, with enough of the answer for its caller to recognise the harmless cases.
#[derive(Debug)]
pub(super) struct ApiError {
    /// Absent when GitLab gave no verdict on this call in particular.
    pub status: Option<StatusCode>,
    /// GitLab's own words.
    pub said: String,
    pub error: WriteError,
}

impl ApiError {
    pub fn is(&self, status: StatusCode) -> bool {
        self.status == Some(status)
    }

    pub fn is_unclear(&self) -> bool {
        matches!(self.error, WriteError::Unclear(_))
    }

    /// For calls whose 403 is about one object, such as another user's note, and not about the token.
    pub fn about(self, action: &str) -> WriteError {
        if self.is(StatusCode::FORBIDDEN) && !matches!(self.error, WriteError::Filtered(_)) {
            WriteError::Refused(format!(
                "GitLab does not let the token's user {action} (403)"
            ))
        } else {
            self.error
        }
    }
}

impl From<WriteError> for ApiError {
    fn from(error: WriteError) -> Self {
        Self {
            status: None,
            said: String::new(),
            error,
        }
    }
}

impl From<SetupError> for ApiError {
    fn from(error: SetupError) -> Self {
        WriteError::Unauthorized(error).into()
    }
}

impl From<ApiError> for WriteError {
    fn from(failure: ApiError) -> Self {
        failure.error
    }
}

impl From<ApiError> for anyhow::Error {
    fn from(failure: ApiError) -> Self {
        failure.error.fatal()
    }
}

/// The message in an error's body. A proxy's HTML page has none.
pub(super) fn message_in(body: &[u8]) -> String {
    match serde_json::from_slice::<Value>(body) {
        Ok(json) => match json.get("message").or_else(|| json.get("error")) {
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
            None => String::new(),
        },
        Err(_) if body.trim_ascii_start().starts_with(b"<") => String::new(),
        Err(_) => String::from_utf8_lossy(body).into_owned(),
    }
}

/// Someone else's text as one short line of ours.
pub(super) fn one_line(text: &str) -> String {
    let words: Vec<&str> = text
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect();
    words.join(" ").chars().take(MAX_QUOTED_CHARS).collect()
}
