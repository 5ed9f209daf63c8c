//! Small functions that several parts of the rig use.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning, so that a failed assertion is reported once and not again by every server.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    use sha2::Digest;
    let digest = sha2::Sha256::digest(bytes);
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}
