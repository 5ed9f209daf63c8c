//! Reads GitLab's answers: what a refusal means, how long to wait, and whether another page follows.

use std::time::Duration;

use chrono::{DateTime, Utc};
use http::header::{LINK, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::failure::{ApiError, message_in, one_line};
use super::{GitLab, WriteError};
use crate::domain::SetupError;

const SLASH_LOST: &str = "A proxy in front of GitLab seems to decode or refuse %2F";

pub(super) struct ApiResponse {
    pub call: String,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl ApiResponse {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        serde_json::from_slice(&self.body).map_err(|error| {
            let cause = if self.body.trim_ascii_start().starts_with(b"<") {
                "it is a web page. Check that GITLAB_HOST or CI_SERVER_URL names GitLab, with no sign-in page before its API".to_owned()
            } else {
                one_line(&error.to_string())
            };
            WriteError::Unclear(format!("GitLab's answer to {} cannot be read: {cause}", self.call)).into()
        })
    }

    fn is_json(&self) -> bool {
        serde_json::from_slice::<Value>(&self.body).is_ok_and(|body| body.is_object())
    }

    /// GitLab's API refuses in JSON. A firewall refuses one request for what it holds, so the next may pass.
    fn stopped_by_firewall(&self) -> WriteError {
        let text = format!(
            "A firewall or proxy in front of GitLab refused {} (403). Ask its operator to let this job's calls to /api/ through",
            self.call
        );
        match self.call.starts_with("GET ") {
            true => WriteError::Unauthorized(SetupError(text + ".")),
            false => WriteError::Filtered(text),
        }
    }

    /// For a missing file, branch or project GitLab sends a `message`, and for an unknown route an `error`.
    fn names_what_is_missing(&self) -> bool {
        serde_json::from_slice::<Value>(&self.body).is_ok_and(|body| body["message"].is_string())
    }
}

impl ApiError {
    /// It has no status, so that no caller takes it for "there is no such thing".
    fn slash_lost(answer: &str) -> Self {
        let error = SetupError(format!(
            "{answer}. {SLASH_LOST}: let it pass paths on unchanged (in Apache, `AllowEncodedSlashes NoDecode` and `nocanon`; in nginx, a `proxy_pass` with no path). If there is no proxy, check GitLab's address and its sub-path."
        ));
        Self {
            said: SLASH_LOST.to_owned(),
            ..error.into()
        }
    }

    /// Whether a call with no `%2F` in its path might work instead.
    pub(super) fn is_slash_lost(&self) -> bool {
        self.said == SLASH_LOST
    }
}

impl GitLab {
    pub(super) fn judge(&self, answer: ApiResponse) -> Result<ApiResponse, ApiError> {
        if answer.status.is_success() {
            return Ok(answer);
        }
        let (instance, said) = (self.instance().called_url(), self.said(&answer));
        let error = match answer.status {
            status if status.is_redirection() => {
                return Err(SetupError(format!(
                    "{instance} redirects to another address ({status}), and the token is not sent there. Set GITLAB_HOST (in a job, TRIBUNAL_GITLAB_URL) to GitLab's final address."
                ))
                .into());
            }
            StatusCode::FORBIDDEN if !answer.is_json() => answer.stopped_by_firewall(),
            StatusCode::NOT_FOUND
                if answer.call.contains("%2F") && !answer.names_what_is_missing() =>
            {
                return Err(ApiError::slash_lost(&self.describe(&answer)));
            }
            StatusCode::FORBIDDEN if said.contains("insufficient_scope") => {
                return Err(self.token.lacks_scope().into());
            }
            StatusCode::FORBIDDEN => {
                WriteError::Unauthorized(self.token.forbidden(&self.describe(&answer)))
            }
            StatusCode::UNAUTHORIZED => WriteError::Unauthorized(self.token.refused(instance)),
            _ => WriteError::Refused(self.describe(&answer)),
        };
        Err(ApiError {
            status: Some(answer.status),
            said,
            error,
        })
    }

    /// A proxy's error page may repeat the request's headers.
    fn said(&self, answer: &ApiResponse) -> String {
        one_line(&message_in(&answer.body).replace(self.token.secret.expose_secret(), "[token]"))
    }

    pub(super) fn describe(&self, answer: &ApiResponse) -> String {
        let ApiResponse { call, status, .. } = answer;
        let said = self.said(answer);
        if said.is_empty() || said.eq_ignore_ascii_case(&status.to_string()) {
            format!("GitLab answered {status} to {call}")
        } else {
            format!("GitLab answered {status} to {call}: {said}")
        }
    }
}

/// `Retry-After` holds seconds or a date.
pub(super) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    match value.parse::<u32>() {
        Ok(seconds) => Some(Duration::from_secs(seconds.into())),
        Err(_) => (DateTime::parse_from_rfc2822(value).ok()?.to_utc() - Utc::now())
            .to_std()
            .ok(),
    }
}

/// Only the number is taken from a `Link`, whose host is the server's own idea of its name.
pub(super) fn next_page(headers: &HeaderMap) -> Option<u32> {
    if let Some(next) = headers.get("x-next-page") {
        return next.to_str().ok()?.trim().parse().ok();
    }
    let links = headers.get(LINK)?.to_str().ok()?;
    let link = links
        .split('<')
        .find(|link| link.contains("rel=\"next\""))?;
    let url = Url::parse(link.split_once('>')?.0).ok()?;
    let (_, page) = url.query_pairs().find(|(name, _)| name == "page")?;
    page.parse().ok()
}
