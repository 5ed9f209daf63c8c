//! Tells a thread that a push resolved from one that a person resolved.
//!
//! GitLab can resolve an outdated thread in the pusher's name, and its API does not say that it did.

use chrono::TimeDelta;

use crate::domain::{Note, NoteKind, Resolution, Thread, Time};

/// A push resolves a thread and notes the changed line in one go; these bound the time between the two.
const RESOLVED_BEFORE_NOTE: TimeDelta = TimeDelta::seconds(10);
const RESOLVED_AFTER_NOTE: TimeDelta = TimeDelta::seconds(1);

/// The less it knows, the more resolutions it puts down to a push, so that a doubt never dismisses a finding.
#[derive(Default)]
pub struct Pushes {
    /// The project's setting. `None` when GitLab does not show it to the token.
    pub resolve_outdated_threads: Option<bool>,
    pub times: Vec<Time>,
}

impl Pushes {
    pub fn mark_resolutions(&self, threads: &mut [Thread]) {
        for thread in threads {
            if let Some(resolution) = &mut thread.resolved {
                resolution.by_push = self.made(resolution, &thread.notes);
            }
        }
    }

    fn made(&self, resolution: &Resolution, notes: &[Note]) -> bool {
        let resolver = resolution.by.as_ref().map(|user| user.id);
        let outdated =
            |note: &&Note| note.kind == NoteKind::LineChanged && Some(note.author.id) == resolver;
        self.resolve_outdated_threads != Some(false)
            && notes.iter().filter(outdated).any(|note| {
                let pushed = self.times.iter().filter(|at| **at <= note.created_at).max();
                let in_one_go =
                    note.created_at - RESOLVED_BEFORE_NOTE..=note.created_at + RESOLVED_AFTER_NOTE;
                resolution.at.is_none_or(|at| {
                    pushed.is_none_or(|pushed| *pushed <= at) && in_one_go.contains(&at)
                })
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::User;

    #[test]
    fn only_the_pushers_resolution_at_the_moment_of_the_push_is_the_pushs() {
        let time = |seconds| Time::from_timestamp(seconds, 0).unwrap();
        let user = |id| User {
            id,
            username: String::new(),
        };
        let line_changed = [Note {
            id: 1,
            kind: NoteKind::LineChanged,
            author: user(1),
            body: String::new(),
            created_at: time(100),
            internal: false,
        }];
        for (setting, pushed, resolver, resolved, expected) in [
            (Some(true), Some(95), 1, Some(99), true),
            (None, None, 1, Some(90), true),
            (None, None, 1, None, true),
            (Some(false), Some(95), 1, Some(99), false),
            (Some(true), Some(95), 2, Some(99), false),
            (Some(true), Some(95), 1, Some(94), false),
            (Some(true), None, 1, Some(89), false),
            (Some(true), Some(95), 1, Some(102), false),
        ] {
            let pushes = Pushes {
                resolve_outdated_threads: setting,
                times: pushed.map(time).into_iter().collect(),
            };
            let resolution = Resolution {
                by: Some(user(resolver)),
                at: resolved.map(time),
                by_push: false,
            };
            assert_eq!(
                pushes.made(&resolution, &line_changed),
                expected,
                "{setting:?} {pushed:?} {resolver} {resolved:?}"
            );
        }
    }
}
