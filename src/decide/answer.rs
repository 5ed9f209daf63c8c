//! What we say to a person whose comment is not about one of our findings.

use crate::config::BreakGlassPolicy;
use crate::domain::{BreakGlass, Sha};

#[derive(Debug, Clone, PartialEq)]
pub struct CommentAnswer {
    /// The id of the person's comment.
    pub to: u64,
    /// `None` for a note of its own, which notifies everyone who follows the merge request.
    pub thread: Option<String>,
    pub content: AnswerContent,
}

#[derive(Debug, Clone, PartialEq)]
pub enum AnswerContent {
    /// The record of an override, and the commit that it was first applied to.
    Overridden(BreakGlass, Sha),
    BreakGlassWrongForm,
    BreakGlassNotAllowed(BreakGlassPolicy),
    /// The code has changed since the comment was written.
    BreakGlassOutdated,
    Help,
    Paused,
    Resumed,
    PauseNotAllowed,
    /// The review that the comment asked for has ended.
    Reviewed,
    /// A model's answer to a question.
    Text(String),
    /// Why a question got no answer.
    Unanswered(String),
}
