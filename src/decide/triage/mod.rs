//! What to review, how closely, by whom and in which portions. Pure.

mod coverage;
mod explain;
mod filter;
mod panel;
mod shards;
#[cfg(test)]
mod tests;
mod tier;

pub use coverage::{
    Assignment, ChangesSinceReview, FilesRead, ReviewPlan, TriageInput, earlier_revisions,
};
pub use filter::{Exclusion, exclusion};
pub use panel::panel;
pub use shards::shards;
pub use tier::tier;
