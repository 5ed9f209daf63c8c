//! Decides what a run writes to its merge request, and in which order. Pure.

use crate::decide::answer::CommentAnswer;
use crate::decide::reconcile::{CurrentVotes, ThreadAction, votes_to_cast};
use crate::domain::{MergeRequestState, Report, Verdict, Vote};
use crate::review::latest::Latest;
use crate::review::result::ReviewResult;

#[derive(Debug, Clone, PartialEq)]
pub enum Write {
    Vote(Vote),
    Answers(Vec<CommentAnswer>),
    Threads(Vec<ThreadAction>),
    Check(CheckUpdate),
    /// It is rendered when its turn comes, and not written if it would say nothing new.
    Summary,
    /// Adds this run's spend to the hidden state of a summary that is not its own.
    Spend,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CheckUpdate {
    ThisResult,
    EarlierResult,
    Abandoned,
}

pub struct PublishInput<'a> {
    pub report: &'a Report,
    pub result: &'a ReviewResult,
    pub latest: &'a Latest,
    pub answers: &'a [CommentAnswer],
    /// Whether our approval stands. `None` when the forge did not say.
    pub approved: Option<bool>,
    pub casts_votes: bool,
    pub may_approve: bool,
    pub sets_check: bool,
}

/// An approval is withdrawn first and given last. The summary records what has been read,
/// so it follows the threads: nothing counts as reviewed before its findings are posted.
pub fn plan_writes(input: &PublishInput) -> Vec<Write> {
    let history = &input.latest.history;
    let check = |update| input.sets_check.then_some(Write::Check(update));
    if input.latest.superseded {
        return [Write::Spend]
            .into_iter()
            .chain(check(CheckUpdate::Abandoned))
            .collect();
    }
    let votes = input.votes();
    let cast = |wanted: fn(&Vote) -> bool| {
        votes
            .iter()
            .find(|vote| wanted(vote))
            .cloned()
            .map(Write::Vote)
    };
    let unapprove = cast(|vote| *vote == Vote::Unapprove);
    let is_overridden = matches!(input.result, ReviewResult::Overridden(_));
    if matches!(input.result, ReviewResult::Unposted(_))
        || (history.newer_format.is_some() && !is_overridden)
    {
        return [unapprove, check(CheckUpdate::ThisResult)]
            .into_iter()
            .flatten()
            .collect();
    }

    // Another job may have answered meanwhile.
    let answered = history.answered();
    let owed = |answer: &&CommentAnswer| is_overridden || !answered.contains(&answer.to);
    let answers: Vec<_> = input.answers.iter().filter(owed).cloned().collect();
    let answers = (!answers.is_empty()).then_some(Write::Answers(answers));
    let writes = match input.verdict_that_stands() {
        Some(verdict) => vec![
            unapprove.filter(|_| !verdict.approves()),
            answers,
            check(CheckUpdate::EarlierResult),
        ],
        None => vec![
            unapprove,
            Some(Write::Threads(match input.result {
                ReviewResult::Reviewed(reconciled) => reconciled.actions.clone(),
                _ => Vec::new(),
            })),
            answers,
            cast(|vote| matches!(vote, Vote::WithdrawChangeRequest(_))),
            check(CheckUpdate::ThisResult),
            input.has_summary().then_some(Write::Summary),
            cast(|vote| matches!(vote, Vote::RequestChanges | Vote::Approve(_))),
        ],
    };
    writes.into_iter().flatten().collect()
}

impl PublishInput<'_> {
    fn votes(&self) -> Vec<Vote> {
        let Latest {
            history,
            merge_request,
            overtaken,
            ..
        } = self.latest;
        if !self.casts_votes || merge_request.state != MergeRequestState::Open {
            return Vec::new();
        }
        let now = CurrentVotes {
            approved: self.approved,
            standing_block: history.standing_block(),
            block_in_doubt: history.block_may_be_lifted(),
            may_approve: self.may_approve && !overtaken,
        };
        let findings_checked = matches!(
            self.result,
            ReviewResult::Reviewed(_) | ReviewResult::Overridden(_)
        );
        votes_to_cast(self.report, now, findings_checked)
    }

    /// A verdict that this very commit has earned outlives a later run's trouble, and a later skip.
    fn verdict_that_stands(&self) -> Option<Verdict> {
        let learnt_nothing = (self.report.error.is_some()
            || matches!(self.result, ReviewResult::Skipped(_)))
            && self.report.spend.usage.total() == 0;
        self.latest
            .history
            .verdict_on(&self.latest.merge_request)
            .filter(|_| learnt_nothing)
    }

    /// A merge request that a rule skips gets none, unless an old summary would go on speaking for new code.
    fn has_summary(&self) -> bool {
        let history = &self.latest.history;
        let stays_quiet =
            matches!(self.result, ReviewResult::Skipped(_)) && history.summary_thread().is_none();
        !stays_quiet && history.newer_format.is_none()
    }
}
