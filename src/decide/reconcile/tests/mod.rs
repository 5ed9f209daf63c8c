//! Tests of reconciling as a whole, against a merge request that is kept in memory.

mod coverage;
mod fates;
pub mod forge;
mod histories;
pub mod host;
mod markers;
pub mod reviewer;
mod rules;

use crate::domain::Sha;

fn sha(number: usize) -> Sha {
    Sha::parse(&format!("{number:08x}").repeat(5)).unwrap()
}
