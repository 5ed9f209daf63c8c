//! The world around Tribunal, for stories that run the real binary and the real OpenCode: a GitLab
//! that remembers, a model that follows a script, and jobs that start from a clean environment.
//!
//! Servers run on a background runtime, so a story is a plain synchronous function.

// The tests, the demo and the benchmark each use a part of the rig.
#![allow(dead_code)]

pub mod gitlab;
mod helpers;
pub mod job;
pub mod model;
pub mod opencode;
mod processes;
pub mod repo;
pub mod run;
pub mod sample;
pub mod server;
mod shared_opencode;
pub mod world;

use helpers::{lock, sha256};
