//! The names that GitLab gives to refs and pages.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::domain::Sha;

/// Stricter than a URL needs, so that no file name can end a Markdown link.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

/// The ref that holds a merge request's tip in the target project, for forks too.
pub fn head_ref(iid: u64) -> String {
    format!("refs/merge-requests/{iid}/head")
}

pub fn note_url(merge_request_url: &str, note: u64) -> String {
    format!("{merge_request_url}#note_{note}")
}

pub fn blob_url(project_url: &str, commit: &Sha, path: &str, line: u32) -> String {
    format!(
        "{project_url}/-/blob/{commit}/{}#L{line}",
        utf8_percent_encode(path, ESCAPED)
    )
}
