//! Looks for a `break glass` comment that covers the commits as they are now, and explains those that do not.

use super::open::{OpenedMergeRequest, OpenedTarget};
use super::roles::Roles;
use super::{Run, fetch};
use crate::decide::answer::{AnswerContent, CommentAnswer};
use crate::domain::{BreakGlass, DiffRefs, Note, Thread, Version, diff};
use crate::sanitize::{BreakGlassWords, break_glass_words, clip};

const REASON_CHARS: usize = 500;
/// Of the comments that override nothing, only so many of the newest get an answer.
const MOST_ANSWERS: usize = 5;

/// The newest override, so that the summary gives the latest reason, and the notes that follow from the search.
pub async fn break_glass(
    run: &Run,
    opened: &OpenedTarget,
    merge_request: &OpenedMergeRequest,
    roles: &mut Roles<'_>,
) -> (Option<BreakGlass>, Vec<CommentAnswer>) {
    let (history, policy, snapshot) = (
        &opened.history,
        opened.settings.break_glass,
        &merge_request.snapshot,
    );
    let answered = history.answered();
    let was_used = |note: &Note| {
        history
            .state
            .overrides
            .iter()
            .any(|each| each.note == note.id)
    };
    let mut answers = Vec::new();

    for (nth, (thread, note, words)) in attempts(run, opened, merge_request).into_iter().enumerate()
    {
        let awaits_answer = nth < MOST_ANSWERS && !answered.contains(&note.id);
        if words == BreakGlassWords::NearMiss && !awaits_answer {
            continue;
        }
        let Some(role) = roles.of_member(note).await else {
            continue;
        };
        let content = match words {
            _ if !policy.allows(role, note.author.id == snapshot.merge_request.author.id) => {
                AnswerContent::BreakGlassNotAllowed(policy)
            }
            BreakGlassWords::NearMiss => AnswerContent::BreakGlassWrongForm,
            BreakGlassWords::Command(reason)
                if covers_this_patch(run, merge_request, note).await =>
            {
                let reason = if note.internal {
                    "given in an internal note"
                } else {
                    &reason
                };
                let glass = BreakGlass {
                    note: note.id,
                    by: note.author.username.clone(),
                    at: note.created_at,
                    reason: clip(&run.redactor.redact(reason), REASON_CHARS).into_owned(),
                };
                let record = CommentAnswer {
                    to: note.id,
                    thread: None,
                    content: AnswerContent::Overridden(glass.clone(), snapshot.refs.head.clone()),
                };
                let is_new = !was_used(note) && !history.recorded_overrides().contains(&note.id);
                return (Some(glass), Vec::from_iter(is_new.then_some(record)));
            }
            BreakGlassWords::Command(_) if was_used(note) => continue,
            BreakGlassWords::Command(_) => AnswerContent::BreakGlassOutdated,
        };
        answers.extend(awaits_answer.then(|| CommentAnswer {
            to: note.id,
            thread: Some(thread.id.clone()),
            content,
        }));
    }
    answers.reverse();
    (None, answers)
}

/// The comments that have the words, newest first.
fn attempts<'a>(
    run: &Run,
    opened: &'a OpenedTarget,
    merge_request: &OpenedMergeRequest,
) -> Vec<(&'a Thread, &'a Note, BreakGlassWords)> {
    let history = &opened.history;
    // Outside CI the token may be that of the very person who wrote it, and no vote is cast.
    let someone_else =
        |note: &Note| !run.env.in_ci() || note.author.id != merge_request.account.user.id;
    let mut attempts: Vec<_> = history
        .notes()
        .filter(|(_, note)| history.is_comment(note) && someone_else(note))
        .filter_map(|(thread, note)| Some((thread, note, break_glass_words(&note.body)?)))
        .collect();
    attempts.sort_by_key(|(_, note, _)| std::cmp::Reverse(note.id));
    attempts
}

async fn covers_this_patch(run: &Run, merge_request: &OpenedMergeRequest, note: &Note) -> bool {
    let (versions, refs) = (
        &merge_request.snapshot.versions,
        &merge_request.snapshot.refs,
    );
    let Some(seen) = versions
        .iter()
        .rfind(|version| version.created_at <= note.created_at)
    else {
        return false;
    };
    if (&seen.refs.base, &seen.refs.head) == (&refs.base, &refs.head) {
        return true;
    }
    // The forge's patch id ignores white space, which can change what code does, so it only rules a patch out.
    let now = versions.iter().rfind(|version| version.refs == *refs);
    let ids = seen
        .patch_id
        .as_ref()
        .zip(now.and_then(|now| now.patch_id.as_ref()));
    if ids.is_some_and(|(then, now)| then != now) {
        return false;
    }
    is_same_patch(run, merge_request, seen).await.unwrap_or_else(|error| {
        run.events.warn(format!("An earlier break glass cannot be checked against this push; comment it again: {error:#}"));
        false
    })
}

async fn is_same_patch(
    run: &Run,
    merge_request: &OpenedMergeRequest,
    seen: &Version,
) -> anyhow::Result<bool> {
    let (then, now) = (&seen.refs, &merge_request.snapshot.refs);
    let repository = fetch::repository(run, merge_request).await?;
    repository
        .fetch(&[&then.base, &then.head, &now.base, &now.head], &[])
        .await?;
    let patch = async |refs: &DiffRefs| {
        anyhow::Ok(diff::patch_id(
            &repository.change(&refs.base, &refs.head).await?,
        ))
    };
    Ok(patch(then).await? == patch(now).await?)
}
