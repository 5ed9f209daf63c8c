//! Our answers to people's comments.

use super::note;
use crate::config::BreakGlassPolicy;
use crate::decide::answer::{AnswerContent, CommentAnswer};
use crate::decide::marker;
use crate::domain::{AnswerRecord, BreakGlass};
use crate::sanitize::Sanitizer;

const BREAK_GLASS_FORM: &str = "`break glass: the reason`, as plain text at the start of a line";

pub(super) fn who_may_break_glass(policy: BreakGlassPolicy) -> Option<&'static str> {
    match policy {
        BreakGlassPolicy::Developer => Some("a Developer"),
        BreakGlassPolicy::AnotherMember => Some("a Developer other than the author"),
        BreakGlassPolicy::Maintainer => Some("a Maintainer"),
        BreakGlassPolicy::Nobody => None,
    }
}

/// Who overrode the review, when and why.
pub(super) fn break_glass_record(glass: &BreakGlass, text: &Sanitizer) -> String {
    let reason = match glass.reason.trim() {
        "" => "No reason was given.".to_owned(),
        reason => format!("Reason: {}", text.inline(reason)),
    };
    let (who, when) = (
        text.code_span(&glass.by),
        glass.at.format("%Y-%m-%d at %H:%M UTC"),
    );
    format!("{who} overrode the review with `break glass` on {when}. {reason}")
}

pub fn answer_note(answer: &CommentAnswer, text: &Sanitizer) -> String {
    let paragraphs = match &answer.content {
        AnswerContent::Overridden(glass, commit) => vec![
            format!("**Overridden:** {}", break_glass_record(glass, text)),
            format!("This covers commit `{}`. A push that changes the code is reviewed as usual.", commit.short()),
        ],
        AnswerContent::BreakGlassWrongForm => vec![format!(
            "This comment overrides nothing. If you meant to override the review, comment {BREAK_GLASS_FORM}."
        )],
        AnswerContent::BreakGlassNotAllowed(policy) => vec![match who_may_break_glass(*policy) {
            Some(who) => format!("This comment overrides nothing: in this project, {who} must comment {BREAK_GLASS_FORM}."),
            None => "This comment overrides nothing: `break glass` is switched off in this project (`review.break_glass`).".to_owned(),
        }],
        AnswerContent::BreakGlassOutdated => vec![format!(
            "This comment does not cover the code that was pushed after it. To override the review, comment again: {BREAK_GLASS_FORM}."
        )],
    };
    note(&paragraphs, &marker::write(&AnswerRecord { to: answer.to }))
}

/// For a dry run's list and the report.
pub fn describe_answer(answer: &CommentAnswer) -> String {
    match answer.content {
        AnswerContent::Overridden(..) => "record the break glass in a note".to_owned(),
        _ => format!("answer comment {}", answer.to),
    }
}
