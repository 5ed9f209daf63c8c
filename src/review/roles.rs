//! Looks up the roles of those who write to the bot, once for each person.

use std::collections::BTreeMap;

use super::Run;
use super::open::OpenedMergeRequest;
use crate::domain::{Note, Role};

pub struct Roles<'a> {
    run: &'a Run,
    merge_request: &'a OpenedMergeRequest,
    known: BTreeMap<u64, Role>,
}

impl<'a> Roles<'a> {
    pub fn new(run: &'a Run, merge_request: &'a OpenedMergeRequest) -> Self {
        Self {
            run,
            merge_request,
            known: BTreeMap::new(),
        }
    }

    /// `None` when the note's author is no member. A failed look-up must stop neither the review nor somebody else's override.
    pub async fn of_member(&mut self, note: &Note) -> Option<Role> {
        let author = &note.author;
        if !self.known.contains_key(&author.id) {
            let role = self.merge_request.host().role(author.id).await.unwrap_or_else(|error| {
                self.run.warn(format!(
                    "The comments by {} were ignored, because that user's role could not be read. Run the job again: {error:#}",
                    author.username
                ));
                Role::Outsider
            });
            self.known.insert(author.id, role);
        }
        Some(self.known[&author.id]).filter(|role| *role > Role::Outsider)
    }
}
