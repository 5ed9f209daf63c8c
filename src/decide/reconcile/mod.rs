//! From what a merge request remembers and what this run found, to what must be done. Pure.
//!
//! Carrying out a plan and reconciling again yields an empty plan.

mod actions;
mod admission;
mod conversation;
mod facts;
mod identity;
mod places;
mod plan;
mod rulings;
mod salvage;
mod standing;
#[cfg(test)]
mod tests;
mod vote;

pub use actions::{Action, Message};
pub use conversation::Conversation;
pub use facts::Facts;
pub use identity::revives;
pub use places::{Place, Texts, files_to_search, follow};
pub use plan::reconcile;
pub use standing::{Matter, docket};
pub use vote::{Ballot, Vote, ballot};
