//! The decisions of a review, as functions of their inputs. Pure.

pub mod answer;
pub mod callers;
pub mod evidence;
pub mod intake;
pub mod marker;
pub mod reconcile;
pub mod skip;
pub mod triage;
