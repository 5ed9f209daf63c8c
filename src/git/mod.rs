//! Reads commits through the `git` program, in a private store.
//!
//! The store has no work tree, hooks or attributes, and git reads no configuration but ours there, so
//! neither the change nor the user's settings can alter a diff. The user's repository is only read.

mod change;
mod checkout;
mod compare;
mod content;
mod default_base;
mod fetch;
mod generated;
mod history;
mod objects;
mod path_limit;
mod process;
mod search;
mod since;
mod size_limits;
mod snapshots;
mod store;
#[cfg(test)]
pub mod tests;
mod transport;
mod tree;
mod untracked_secrets;
mod work_tree;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

pub use checkout::root_around;
pub use content::{FileContent, MAX_FILE_BYTES, decode};
pub use fetch::MissingCommit;
pub use history::{LineOrigin, PastCommit};
pub use process::{or_too_old, version};
pub use search::SearchMatch;
pub use snapshots::Snapshot;
pub use transport::Remote;
pub use work_tree::{LocalChange, LocalContent, WorkTree};

use crate::domain::Sha;
use crate::io::lock;

/// Cheap to clone. Its processes end, and its scratch files go, with the last clone.
#[derive(Clone)]
pub struct Repository(Arc<Inner>, Option<Arc<size_limits::LeftOutFiles>>);

struct Inner {
    objects: objects::Objects,
    trees: tree::Cache,
    /// Blobs that a diff showed as text although git takes them for binary.
    shown_as_text: Mutex<HashSet<Sha>>,
    origin: Option<fetch::FetchSource>,
    store: store::ObjectStore,
}

impl Repository {
    fn new(store: store::ObjectStore, origin: Option<fetch::FetchSource>) -> Self {
        Self(
            Arc::new(Inner {
                objects: objects::Objects::default(),
                trees: tree::Cache::default(),
                shown_as_text: Mutex::default(),
                origin,
                store,
            }),
            None,
        )
    }

    fn git(&self) -> &process::Git {
        self.0.store.git()
    }
}
