//! Our answers to people's comments.

use super::note;
use super::words::headline;
use crate::config::BreakGlassPolicy;
use crate::decide::answer::{AnswerContent, CommentAnswer};
use crate::decide::marker;
use crate::domain::{AnswerRecord, BreakGlass, Report, SpendRecord};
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

/// `bot` is the user name to which commands are addressed.
pub fn answer_note(answer: &CommentAnswer, report: &Report, bot: &str, text: &Sanitizer) -> String {
    let command = |words: &str| text.code_span(&format!("@{bot} {words}"));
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
        AnswerContent::Help => vec![
            "Members of the project can comment:".to_owned(),
            [
                format!("- {} reviews what has changed since the last review.", command("review")),
                format!("- {} reviews the whole change again.", command("review all")),
                format!("- {} stops reviews of new pushes, and {} starts them again. Pausing does not remove a block.", command("pause"), command("resume")),
                format!("- {} gets an answer. Any other text counts as a question.", command("who calls this function?")),
                "- A reply in a finding's thread makes Tribunal check that finding again. Resolving the thread dismisses it.".to_owned(),
                "- `break glass: the reason` overrides the review in an emergency.".to_owned(),
            ]
            .join("\n"),
        ],
        AnswerContent::Paused => vec![format!(
            "New pushes are not reviewed, and so not approved, until a Developer comments {}. Pausing does not remove a block.",
            command("resume")
        )],
        AnswerContent::Resumed => vec!["Reviews of this merge request have resumed.".to_owned()],
        AnswerContent::PauseNotAllowed => vec!["Nothing has changed: only a Developer can pause or resume reviews.".to_owned()],
        AnswerContent::Reviewed => {
            let (verdict, sentence) = headline(report);
            vec![format!("**{verdict}:** {sentence} The summary has the details.")]
        }
        AnswerContent::Text(words) => vec![text.prose(words).to_string(), "<sub>Tribunal · answer</sub>".to_owned()],
        AnswerContent::Unanswered(reason) => vec![
            "Tribunal could not answer this question. Ask it again in a new comment when this problem is fixed:".to_owned(),
            text.code_block(reason, "text").to_string(),
        ],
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

/// A private note, which people should never see.
pub fn spend_note(records: &[SpendRecord]) -> String {
    let words = "Tribunal keeps the cost of a running review here, and deletes this note when the review ends.";
    note(&[words.to_owned()], &marker::write(&records.to_vec()))
}
