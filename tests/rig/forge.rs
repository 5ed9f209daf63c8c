//! The GitLab simulator without the rest of the rig, for the unit tests of the forge's contract.

#![allow(dead_code)]

pub mod gitlab;
mod helpers;
mod repo;
mod server;

use helpers::{lock, sha256};
