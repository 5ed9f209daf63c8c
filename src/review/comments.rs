//! Reads what people have asked of the bot in their comments.

use super::Run;
use super::break_glass::break_glass;
use super::open::OpenedTarget;
use crate::decide::answer::CommentAnswer;
use crate::domain::BreakGlass;

#[derive(Default)]
pub struct CommentRequests {
    pub break_glass: Option<BreakGlass>,
    /// What we owe people, whatever becomes of the review.
    pub answers: Vec<CommentAnswer>,
}

pub async fn read_comments(run: &Run, opened: &OpenedTarget) -> CommentRequests {
    let Some(merge_request) = opened.merge_request() else {
        return CommentRequests::default();
    };
    let (break_glass, answers) = break_glass(run, opened, merge_request).await;
    CommentRequests {
        break_glass,
        answers,
    }
}
