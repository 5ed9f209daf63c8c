//! The listener: decides whether a comment is meant for Tribunal, and if so has the review job read it.
//!
//! Whoever holds the trigger token can invent a payload, so the comment and its author are read from the forge.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::config::Environment;
use crate::decide::marker;
use crate::domain::{Events, Note, NoteKind, Role, Thread, User};
use crate::forge::MergeRequestAddress;
use crate::forge::merge_request::{JobRestart, WebhookEvent};
use crate::sanitize::{break_glass_words, mention_of};

pub async fn restart_review(
    env: &Environment,
    http: &reqwest::Client,
    event: &WebhookEvent,
    job: &str,
    events: &Events,
) -> Result<JobRestart> {
    let Some(id) = event.note else {
        return Ok(JobRestart::Needless("the event is not a comment"));
    };
    let host =
        MergeRequestAddress::of_event(event).connect(env, http, &CancellationToken::new())?;
    let (bot, threads) = tokio::try_join!(host.account(), host.threads())?;
    let note = match comment_for(&bot.user, &threads, id) {
        Ok(note) => note,
        Err(reason) => return Ok(JobRestart::Needless(reason)),
    };
    if host.role(note.author.id).await? == Role::Outsider {
        return Ok(JobRestart::Needless(
            "the comment's author is not a member of the project",
        ));
    }
    host.restart_job(job, env, events).await
}

/// The note with that id if it speaks to the bot, or else why it does not, as a clause.
fn comment_for<'t>(bot: &User, threads: &'t [Thread], id: u64) -> Result<&'t Note, &'static str> {
    let mut notes = threads
        .iter()
        .flat_map(|thread| thread.notes.iter().map(move |note| (thread, note)));
    let (thread, note) = notes
        .find(|(_, note)| note.id == id)
        .ok_or("the merge request has no such comment")?;
    // The marker also tells the notes of a bot with another token.
    let is_ours = |note: &Note| note.author.id == bot.id || marker::is_marked(&note.body);
    if is_ours(note) || note.kind != NoteKind::Comment {
        return Err("the note is one of Tribunal's own, or a system note");
    }
    let first = &thread.notes[0];
    let is_reply = first.kind == NoteKind::Comment && is_ours(first);
    (is_reply
        || mention_of(&bot.username, &note.body).is_some()
        || break_glass_words(&note.body).is_some())
    .then_some(note)
    .ok_or("the comment is not addressed to Tribunal")
}

#[cfg(test)]
mod tests {
    use super::*;

    const SUMMARY: &str = "Blocked.\n<!-- tribunal:summary v1 x -->";

    /// Whether the last of these notes counts. User 1 is the bot.
    fn counts(notes: &[(u64, &str)]) -> bool {
        let user = |id| User {
            id,
            username: "review_bot".to_owned(),
        };
        let notes = (1..).zip(notes).map(|(id, &(author, body))| Note {
            id,
            kind: NoteKind::Comment,
            author: user(author),
            body: body.to_owned(),
            created_at: Default::default(),
            internal: false,
        });
        let notes: Vec<Note> = notes.collect();
        let last = notes.len() as u64;
        let thread = Thread {
            id: String::new(),
            notes,
            resolvable: true,
            resolved: None,
            position: None,
        };
        comment_for(&user(1), &[thread], last).is_ok()
    }

    #[test]
    fn replies_mentions_and_emergencies_count() {
        assert!(counts(&[(1, SUMMARY), (2, "This is wrong.")]));
        assert!(
            counts(&[(9, SUMMARY), (2, "This is wrong.")]),
            "an earlier token's thread"
        );
        for body in [
            "@review_bot help",
            "- What do you think, **@Review_Bot**?",
            "Ask @review_bot.",
            "> Blocked.\n> <!-- tribunal:summary v1 x -->\n\nbreak glass",
            "Break-glass: checkout is down",
            "We have to break the glass here",
            "/breakglass",
            "`break glass`",
        ] {
            assert!(counts(&[(2, body)]), "{body}");
        }
    }

    #[test]
    fn chatter_and_our_own_notes_do_not() {
        assert!(!counts(&[(2, "Is this right?"), (3, "Yes.")]));
        assert!(!counts(&[(1, SUMMARY), (1, "@review_bot break glass")]));
        assert!(!counts(&[(1, SUMMARY), (9, SUMMARY)]));
        for body in [
            "@review_bot2 and @review_bot.old, look",
            "Write to me@review_bot",
            "> @review_bot help\n\nThat is how.",
            "Type `@review_bot help`",
            "```\nbreak glass\n```",
            "Do not break glasses",
        ] {
            assert!(!counts(&[(2, body)]), "{body}");
        }
    }
}
