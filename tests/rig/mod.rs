//! The world around Tribunal, for stories that run the real binary and the real OpenCode: a GitLab
//! that remembers, a model that follows a script, and jobs that start from a clean environment.
//!
//! Servers run on a background runtime, so a story is a plain synchronous function.

// The tests, the demo and the benchmark each use a part of the rig.
#![allow(dead_code)]

pub mod gitlab;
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

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning, so that a failed assertion is reported once and not again by every server.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    use sha2::Digest;
    let digest = sha2::Sha256::digest(bytes);
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}
