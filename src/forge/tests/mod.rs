//! The tests that every [`MergeRequestHost`] must pass. A new forge adds a [`Fixture`] and one `test_contract!` line.

mod contract;
mod gitlab;
mod memory;

use std::sync::Arc;

use super::merge_request::MergeRequestHost;

const PATH: &str = "a.js";
const LINES: [&str; 3] = ["first();", "second();", "third();"];

/// A merge request that adds [`LINES`] at [`PATH`], and what its author can do to it. The author is a Developer.
trait Fixture {
    /// Signed in as a bot.
    fn host(&self) -> Arc<dyn MergeRequestHost>;
    fn comment(&self, body: &str);
    fn resolve(&self, thread: &str);
    /// Replaces the second line, in a project where a push resolves the threads that it outdates.
    fn push(&self);
}

macro_rules! test_contract {
    ($fixture:expr) => {
        test_contract!($fixture;
            the_snapshot_is_of_the_newest_push,
            a_note_is_edited_in_place_and_holds_up_no_merge,
            note_ids_grow_with_time_across_all_threads,
            a_thread_hangs_on_its_line_and_replies_resolve_and_reopen_it,
            a_thread_on_no_line_is_refused_and_the_rest_arrive,
            a_private_note_is_never_shown,
            a_resolution_says_whether_a_push_made_it,
            an_approval_can_be_withdrawn_any_number_of_times,
            a_replaced_commit_cannot_be_approved,
            votes_are_recorded_as_our_notes
        );
    };
    ($fixture:expr; $($name:ident),*) => {$(
        #[test]
        fn $name() {
            // A fixture may run a runtime of its own, so it is made outside this one.
            let fixture = $fixture;
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(super::contract::$name(&fixture)).unwrap();
        }
    )*};
}
use test_contract;
