//! The host in memory, on which the random histories of `decide::reconcile` run.

use std::sync::Arc;

use super::{Fixture, LINES, PATH, test_contract};
use crate::decide::reconcile::tests::forge::{AUTHOR, Forge};
use crate::decide::reconcile::tests::host::MemoryHost;
use crate::decide::reconcile::tests::reviewer::JOB;
use crate::forge::merge_request::MergeRequestHost;

test_contract!(in_memory());

fn in_memory() -> Arc<MemoryHost> {
    let mut forge = Forge::default();
    forge.resolves_outdated_threads = true;
    forge.push([(PATH.to_owned(), LINES.map(str::to_owned).into())].into());
    Arc::new(MemoryHost::new(JOB, forge))
}

impl Fixture for Arc<MemoryHost> {
    fn host(&self) -> Arc<dyn MergeRequestHost> {
        self.clone()
    }

    fn comment(&self, body: &str) {
        self.state().0.start(AUTHOR, body, None);
    }

    fn resolve(&self, thread: &str) {
        self.state().0.resolve(thread, Some(AUTHOR));
    }

    fn push(&self) {
        self.state().0.replace(LINES[1], &["other();"]);
    }
}
