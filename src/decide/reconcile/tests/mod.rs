//! Tests of reconciling as a whole, against a merge request that is kept in memory.

mod coverage;
mod fates;
mod forge;
mod histories;
mod host;
mod markers;
mod reviewer;
mod rules;

use crate::domain::Sha;

fn sha(number: usize) -> Sha {
    Sha::parse(&format!("{number:08x}").repeat(5)).unwrap()
}
