//! The service that hosts merge requests.

pub mod gitlab;
