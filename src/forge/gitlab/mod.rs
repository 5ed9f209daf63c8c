//! The GitLab adapter: the only module that knows GitLab's URLs, variables and JSON.
//!
//! `client` sends any `Endpoint` and owns time-outs, retries and paging. Each other file adds the calls of one
//! subject to [`GitLab`] or [`MergeRequestApi`], and turns the answers into `domain` types.

mod account;
mod blobs;
pub mod ci_file;
mod client;
mod endpoint;
mod event;
mod failure;
mod instance;
mod issues;
mod job;
mod links;
pub mod merge_request_host;
mod merge_requests;
mod notes;
pub mod project_host;
mod projects;
mod proposals;
mod pushes;
mod response;
mod review_job;
mod settings;
pub(super) mod setup;
mod status;
mod token;
mod votes;
mod wire;

#[cfg(test)]
mod tests;

use super::merge_request::WriteError;
pub use crate::domain::Account;
pub use client::GitLab;
pub use event::parse_event;
pub use instance::Instance;
pub use job::{Job, merged_result};
pub use merge_requests::MergeRequestApi;
pub use projects::{Project, ProjectRef};
pub use proposals::FileCommit;
