//! What the review relies on, said only through the trait.

use anyhow::Result;

use super::{Fixture, PATH};
use crate::domain::{LinePair, NoteKind, Position, Role, Thread, Vote};
use crate::forge::merge_request::{
    CommentPlace, Delivery, MergeRequestHost, MergeRequestSnapshot, NewComment,
};

/// As a run begins.
async fn open(host: &dyn MergeRequestHost) -> Result<MergeRequestSnapshot> {
    host.discard_unsent().await?;
    let snapshot = host.snapshot(host.merge_request().await?, None).await?;
    Ok(snapshot.unwrap())
}

fn on_line(snapshot: &MergeRequestSnapshot, line: u32, body: &str) -> NewComment {
    NewComment {
        body: body.to_owned(),
        place: CommentPlace::NewThread(Position {
            refs: snapshot.refs.clone(),
            old_path: PATH.to_owned(),
            new_path: PATH.to_owned(),
            at: LinePair {
                old: None,
                new: Some(line),
            },
        }),
    }
}

fn reply(thread: &Thread, body: &str, resolve: bool) -> NewComment {
    NewComment {
        body: body.to_owned(),
        place: CommentPlace::Reply {
            thread: thread.id.clone(),
            was_resolved: thread.resolved.is_some(),
            resolve,
        },
    }
}

/// The threads in which a note has this text.
async fn saying(host: &dyn MergeRequestHost, body: &str) -> Result<Vec<Thread>> {
    let mut threads = host.threads().await?;
    threads.retain(|thread| thread.notes.iter().any(|note| note.body == body));
    Ok(threads)
}

async fn the_one_saying(host: &dyn MergeRequestHost, body: &str) -> Result<Thread> {
    let [thread] = saying(host, body).await?.try_into().unwrap();
    Ok(thread)
}

async fn send(host: &dyn MergeRequestHost, comment: &NewComment, batch: bool) -> Result<Thread> {
    let deliveries = host.send_comments(&[comment], batch).await?;
    assert!(matches!(deliveries[..], [Delivery::Sent]), "{deliveries:?}");
    the_one_saying(host, &comment.body).await
}

pub async fn the_snapshot_is_of_the_newest_push(fixture: &dyn Fixture) -> Result<()> {
    let host = &*fixture.host();
    let before = open(host).await?;
    fixture.comment("Hello.");
    fixture.push();
    let after = open(host).await?;
    assert_ne!(after.refs.head, before.refs.head);
    assert_eq!(after.merge_request.head(), Some(&after.refs.head));
    assert_eq!(after.threads, host.threads().await?);

    let (author, account) = (after.merge_request.author, host.account().await?);
    assert_eq!(after.threads[0].notes[0].author, author);
    assert_eq!(host.role(author.id).await?, Role::Developer);
    assert!(account.is_bot && account.user != author);
    Ok(())
}

pub async fn a_note_is_edited_in_place_and_holds_up_no_merge(fixture: &dyn Fixture) -> Result<()> {
    let host = &*fixture.host();
    host.write_note(None, "Old.").await?;
    let thread = the_one_saying(host, "Old.").await?;
    let note = &thread.notes[0];
    assert!(!thread.resolvable);
    assert_eq!(note.author, host.account().await?.user);

    host.write_note(Some(note.id), "New.").await?;
    assert_eq!(the_one_saying(host, "New.").await?.notes[0].id, note.id);
    assert_eq!(saying(host, "Old.").await?, []);

    host.delete_note(note.id).await?;
    assert_eq!(saying(host, "New.").await?, []);
    Ok(())
}

pub async fn note_ids_grow_with_time_across_all_threads(fixture: &dyn Fixture) -> Result<()> {
    let host = &*fixture.host();
    let snapshot = open(host).await?;
    let thread = send(host, &on_line(&snapshot, 1, "1"), true).await?;
    fixture.comment("2");
    send(host, &reply(&thread, "3", false), true).await?;
    host.write_note(None, "4").await?;

    let threads = host.threads().await?;
    let notes = threads.iter().flat_map(|thread| &thread.notes);
    let mut comments: Vec<_> = notes
        .filter(|note| note.kind == NoteKind::Comment)
        .collect();
    comments.sort_by_key(|note| note.id);
    let bodies: Vec<_> = comments.iter().map(|note| &note.body).collect();
    assert_eq!(bodies, ["1", "2", "3", "4"]);
    Ok(())
}

pub async fn a_thread_hangs_on_its_line_and_replies_resolve_and_reopen_it(
    fixture: &dyn Fixture,
) -> Result<()> {
    let host = &*fixture.host();
    let (snapshot, me) = (open(host).await?, host.account().await?.user);
    for batch in [true, false] {
        let comment = on_line(&snapshot, 2, &format!("A fault, {batch}."));
        let thread = send(host, &comment, batch).await?;
        let place = thread.position.clone().map(CommentPlace::NewThread);
        assert_eq!(place, Some(comment.place));
        assert!(thread.resolvable && thread.resolved.is_none());

        let fixed = reply(&thread, &format!("Fixed, {batch}."), true);
        let resolved = send(host, &fixed, batch).await?;
        assert_eq!(resolved.id, thread.id);
        assert_eq!(resolved.resolved.clone().unwrap().by, Some(me.clone()));

        let back = reply(&resolved, &format!("It is back, {batch}."), false);
        assert_eq!(send(host, &back, batch).await?.resolved, None);

        host.set_resolved(&thread.id, true).await?;
        assert!(the_one_saying(host, &back.body).await?.resolved.is_some());
    }
    Ok(())
}

pub async fn a_thread_on_no_line_is_refused_and_the_rest_arrive(
    fixture: &dyn Fixture,
) -> Result<()> {
    let host = &*fixture.host();
    let snapshot = open(host).await?;
    for batch in [true, false] {
        let lost = on_line(&snapshot, 99, "Nowhere.");
        let placed = on_line(&snapshot, 1, &format!("Here, {batch}."));
        let deliveries = host.send_comments(&[&lost, &placed], batch).await?;
        assert!(
            matches!(&deliveries[..], [Delivery::Refused(why), Delivery::Sent] if why.is_refusal()),
            "{deliveries:?}"
        );
        assert_eq!(saying(host, &lost.body).await?, []);
        the_one_saying(host, &placed.body).await?;
    }
    Ok(())
}

pub async fn a_private_note_is_never_shown(fixture: &dyn Fixture) -> Result<()> {
    let host = &*fixture.host();
    let snapshot = open(host).await?;
    host.set_private_note(Some("Private.")).await?;
    assert_eq!(saying(host, "Private.").await?, []);
    send(host, &on_line(&snapshot, 1, "Public."), true).await?;
    assert_eq!(saying(host, "Private.").await?, []);
    assert!(host.unsent().await?.is_empty());
    Ok(())
}

pub async fn a_resolution_says_whether_a_push_made_it(fixture: &dyn Fixture) -> Result<()> {
    let host = &*fixture.host();
    let snapshot = open(host).await?;
    let kept = send(host, &on_line(&snapshot, 1, "Kept."), true).await?;
    send(host, &on_line(&snapshot, 2, "Replaced."), true).await?;
    fixture.resolve(&kept.id);
    fixture.push();

    let next_run = open(&*fixture.host()).await?;
    for threads in [host.threads().await?, next_run.threads] {
        let resolutions = threads.into_iter().filter_map(|thread| thread.resolved);
        let by_push: Vec<_> = resolutions.map(|resolution| resolution.by_push).collect();
        assert_eq!(by_push, [false, true]);
    }
    Ok(())
}

pub async fn an_approval_can_be_withdrawn_any_number_of_times(fixture: &dyn Fixture) -> Result<()> {
    let host = &*fixture.host();
    let approve = Vote::Approve(open(host).await?.refs.head);
    let unapprove = Vote::Unapprove;
    for vote in [&unapprove, &approve, &approve, &unapprove, &unapprove] {
        host.vote(vote).await?;
        assert_eq!(host.has_our_approval().await?, *vote == approve);
    }
    Ok(())
}

pub async fn a_replaced_commit_cannot_be_approved(fixture: &dyn Fixture) -> Result<()> {
    let host = &*fixture.host();
    let approve = Vote::Approve(open(host).await?.refs.head);
    fixture.push();
    assert!(host.vote(&approve).await.unwrap_err().is_refusal());
    assert!(!host.has_our_approval().await?);
    Ok(())
}

pub async fn votes_are_recorded_as_our_notes(fixture: &dyn Fixture) -> Result<()> {
    let host = &*fixture.host();
    let (snapshot, me) = (open(host).await?, host.account().await?.user);
    host.vote(&Vote::RequestChanges).await?;
    host.vote(&Vote::Approve(snapshot.refs.head)).await?;

    let notes = host
        .threads()
        .await?
        .into_iter()
        .flat_map(|each| each.notes);
    let ours = notes.filter(|note| note.author == me && note.kind != NoteKind::OtherSystem);
    let kinds: Vec<_> = ours.map(|note| note.kind).collect();
    assert_eq!(kinds, [NoteKind::ChangesRequested, NoteKind::Approved]);
    Ok(())
}
