//! The service that hosts merge requests.

mod gitlab;
pub mod merge_request;
pub mod project;
pub mod setup;
pub mod sources;

#[cfg(test)]
mod tests;
