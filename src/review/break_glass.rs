//! Looks for a member's `break glass` that covers the commits as they are now.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Run;
use super::opening::Opened;
use crate::config::BreakGlassPolicy;
use crate::domain::diff;
use crate::domain::{BreakGlass, DiffRefs, Note, Version};
use crate::sanitize::{break_glass_reason, clip};

const REASON_CHARS: usize = 500;

impl Opened {
    /// The newest, so that the summary gives the latest reason.
    pub async fn break_glass(
        &self,
        run: &Run,
        policy: BreakGlassPolicy,
    ) -> Result<Option<BreakGlass>> {
        let history = &self.history;
        // Outside CI the token may be that of the very person who wrote it, and no vote is cast.
        let someone_else = |note: &Note| !run.env.in_ci() || note.author.id != self.account.user.id;
        let notes = history.threads.iter().flat_map(|thread| &thread.notes);
        let comments = notes.filter(|note| history.is_comment(note) && someone_else(note));
        let mut calls: Vec<(&Note, String)> = comments
            .filter_map(|note| Some((note, break_glass_reason(&note.body)?)))
            .collect();
        calls.sort_by_key(|(note, _)| std::cmp::Reverse(note.id));
        let roles = self
            .roles(
                calls
                    .iter()
                    .map(|(note, _)| note.author.id)
                    .collect::<BTreeSet<_>>(),
            )
            .await?;

        for (note, reason) in calls {
            let seen = self
                .versions
                .iter()
                .rfind(|version| version.created_at <= note.created_at);
            let Some(seen) = seen.filter(|_| {
                policy.allows(
                    roles[&note.author.id],
                    note.author == self.merge_request.author,
                )
            }) else {
                continue;
            };
            if self.is_same_patch(run, seen).await {
                let reason = if note.internal {
                    "given in an internal note"
                } else {
                    &reason
                };
                return Ok(Some(BreakGlass {
                    note: note.id,
                    by: note.author.username.clone(),
                    at: note.created_at,
                    reason: clip(&run.redactor.redact(reason), REASON_CHARS).into_owned(),
                }));
            }
        }
        Ok(None)
    }

    /// GitLab's patch id ignores white space, which can change what code does, so it only rules a patch out.
    async fn is_same_patch(&self, run: &Run, seen: &Version) -> bool {
        if (&seen.refs.base, &seen.refs.head) == (&self.refs.base, &self.refs.head) {
            return true;
        }
        let now = self
            .versions
            .iter()
            .rfind(|version| version.refs == self.refs);
        if seen
            .patch_id
            .as_ref()
            .zip(now.and_then(|now| now.patch_id.as_ref()))
            .is_some_and(|(then, now)| then != now)
        {
            return false;
        }
        let compare = async {
            let repository = self.repository(run).await?;
            repository
                .fetch(
                    &[
                        &seen.refs.base,
                        &seen.refs.head,
                        &self.refs.base,
                        &self.refs.head,
                    ],
                    &[],
                )
                .await?;
            let patch = async |refs: &DiffRefs| {
                anyhow::Ok(diff::patch_id(
                    &repository.change(&refs.base, &refs.head).await?,
                ))
            };
            anyhow::Ok(patch(&seen.refs).await? == patch(&self.refs).await?)
        };
        compare.await.unwrap_or_else(|error| {
            run.events.warn(format!("An earlier break glass cannot be checked against this push; comment it again: {error:#}"));
            false
        })
    }
}
