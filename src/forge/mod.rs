//! The service that hosts merge requests.

mod gitlab;
pub mod merge_request;
pub mod project;
mod select;
pub mod setup;
pub mod sources;

pub use select::*;

#[cfg(test)]
mod tests;
