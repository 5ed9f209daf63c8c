//! From what a merge request remembers and what this run found, to what must be done. Pure.
//!
//! Carrying out a plan and reconciling again yields an empty plan.

mod actions;
mod concurrent;
mod dedupe;
mod earlier;
mod history;
mod identity;
mod input;
mod places;
mod plan;
mod recover;
mod rulings;
#[cfg(test)]
pub mod tests;
mod vote;

pub use actions::{ReplyMessage, ThreadAction};
pub use concurrent::join_concurrent_findings;
pub use earlier::{EarlierFinding, findings_to_recheck};
pub use history::ReviewHistory;
pub use identity::revives;
pub use input::ReconcileInput;
pub use places::{FileTexts, FindingLocation, files_to_search, follow};
pub use plan::reconcile;
pub use vote::{CurrentVotes, votes_to_cast};
