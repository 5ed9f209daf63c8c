//! Reads what people have asked of the bot in their comments.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use super::Run;
use super::break_glass::break_glass;
use super::open::{OpenedMergeRequest, OpenedTarget};
use super::roles::Roles;
use crate::config::ReviewWhen;
use crate::decide::answer::{AnswerContent, CommentAnswer};
use crate::decide::reconcile::ReviewHistory;
use crate::domain::{BreakGlass, Note, Role, Thread};
use crate::sanitize::{BreakGlassWords, Mention, break_glass_words, mention_of};

/// With `review.when = "requested"`, this label has every push reviewed.
const REVIEW_LABEL: &str = "tribunal";
/// Per run. Any others wait for the next one.
const MOST_REQUESTS: usize = 10;

#[derive(Default)]
pub struct CommentRequests {
    pub break_glass: Option<BreakGlass>,
    /// A member has asked for a review, which no rule may then skip.
    pub review: bool,
    /// That review is to read everything again.
    pub review_all: bool,
    /// Why new code is not reviewed unless somebody asks, as a clause.
    pub on_hold: Option<String>,
    /// What we owe people, whatever becomes of the review.
    pub answers: Vec<CommentAnswer>,
    pub questions: Vec<Question>,
}

pub struct Question {
    pub note: u64,
    /// It names the bot. Otherwise it is a reply to the summary, which may need no answer.
    pub addressed: bool,
}

pub async fn read_comments(run: &Run, opened: &OpenedTarget) -> CommentRequests {
    let Some(merge_request) = opened.merge_request() else {
        return CommentRequests::default();
    };
    let mut roles = Roles::new(run, merge_request);
    let (break_glass, answers) = break_glass(run, opened, merge_request, &mut roles).await;
    let mut requests = CommentRequests {
        break_glass,
        answers,
        ..CommentRequests::default()
    };
    // On a person's machine the token's user is that person, and running the command is the request.
    if merge_request.target.casts_votes(&run.env) {
        let paused = read_mentions(&opened.history, merge_request, &mut roles, &mut requests).await;
        requests.on_hold = hold_reason(opened, merge_request, paused);
    }
    if merge_request.target.post {
        let slow = requests.answers.iter().filter(|answer| {
            matches!(
                answer.content,
                AnswerContent::Reviewed | AnswerContent::Resumed
            )
        });
        let notes = slow
            .map(|answer| answer.to)
            .chain(requests.questions.iter().map(|each| each.note));
        join_all(notes.map(|note| merge_request.host().acknowledge(note))).await;
    }
    requests
}

/// Returns whether reviews are paused.
async fn read_mentions(
    history: &ReviewHistory,
    merge_request: &OpenedMergeRequest,
    roles: &mut Roles<'_>,
    requests: &mut CommentRequests,
) -> bool {
    let mut handled: BTreeSet<u64> = history.answered();
    handled.extend(requests.answers.iter().map(|answer| answer.to));
    let mut paused = false;
    for (thread, note, mention) in said_to_the_bot(history, merge_request) {
        let is_question = matches!(mention, None | Some(Mention::Question));
        let has_room = requests.answers.len() + requests.questions.len() < MOST_REQUESTS;
        let is_new = has_room
            && !handled.contains(&note.id)
            && !(is_question && history.has_dealt_with(note, mention.is_some()));
        let switches = matches!(mention, Some(Mention::Pause | Mention::Resume));
        if !is_new && !switches {
            continue;
        }
        // Only members may spend money.
        let Some(role) = roles.of_member(note).await else {
            continue;
        };
        let content = match mention {
            None | Some(Mention::Question) => {
                requests.questions.push(Question {
                    note: note.id,
                    addressed: mention.is_some(),
                });
                continue;
            }
            _ if switches && role < Role::Developer => AnswerContent::PauseNotAllowed,
            Some(Mention::Pause) => AnswerContent::Paused,
            Some(Mention::Resume) => AnswerContent::Resumed,
            Some(Mention::Help) => AnswerContent::Help,
            Some(Mention::Review | Mention::ReviewAll) => AnswerContent::Reviewed,
        };
        paused = content == AnswerContent::Paused || (paused && content != AnswerContent::Resumed);
        requests.review |= content == AnswerContent::Reviewed;
        requests.review_all |= mention == Some(Mention::ReviewAll);
        requests.answers.extend(is_new.then(|| CommentAnswer {
            to: note.id,
            thread: Some(thread.id.clone()),
            content,
        }));
    }
    paused
}

/// The comments that name the bot and, with `None`, the other replies to the summary. Oldest first.
fn said_to_the_bot<'a>(
    history: &'a ReviewHistory,
    merge_request: &OpenedMergeRequest,
) -> Vec<(&'a Thread, &'a Note, Option<Mention>)> {
    let (me, summary) = (
        &merge_request.account.user,
        history.summary_thread().map(|thread| &thread.id),
    );
    let mut said: Vec<_> = history
        .notes()
        .filter(|(_, note)| history.is_public_comment(note) && note.author.id != me.id)
        .map(|(thread, note)| (thread, note, mention_of(&me.username, &note.body)))
        .filter(|(thread, note, mention)| {
            let is_override = || {
                matches!(
                    break_glass_words(&note.body),
                    Some(BreakGlassWords::Command(_))
                )
            };
            mention.is_some() || (Some(&thread.id) == summary && !is_override())
        })
        .collect();
    said.sort_by_key(|(_, note, _)| note.id);
    said
}

/// A commit that has been reviewed is never on hold, so that replies to its findings are still judged.
fn hold_reason(
    opened: &OpenedTarget,
    merge_request: &OpenedMergeRequest,
    paused: bool,
) -> Option<String> {
    let (snapshot, bot) = (
        &merge_request.snapshot,
        &merge_request.account.user.username,
    );
    let (coverage, now) = (&opened.history.state.coverage, &snapshot.merge_request);
    let is_reviewed = coverage.target_branch == now.target_branch
        && coverage
            .latest
            .as_ref()
            .is_some_and(|latest| latest.revision.head == snapshot.refs.head);
    let has_label = now
        .labels
        .iter()
        .any(|label| label.eq_ignore_ascii_case(REVIEW_LABEL));
    if is_reviewed {
        None
    } else if paused {
        Some(format!(
            "reviews of this merge request are paused until a Developer comments `@{bot} resume`"
        ))
    } else {
        (opened.settings.when == ReviewWhen::Requested && !has_label).then(|| {
            format!("this project is reviewed only on request: with the comment `@{bot} review`, or the label `{REVIEW_LABEL}`")
        })
    }
}
