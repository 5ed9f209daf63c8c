//! The work of every command other than `review` and `plan`.

pub mod doctor;
pub mod draft;
pub mod eval;
pub mod handoff;
pub mod init;
pub mod learn;
pub mod listen;
pub mod login;
mod progress;
pub mod scan;
pub mod stats;
