//! Brings the bot's approval and its request for changes in line with the verdict.

use crate::domain::{Report, Verdict, Vote};

/// The bot's votes as they stand, and whether it may approve.
#[derive(Debug, Clone, Copy)]
pub struct CurrentVotes {
    /// `None` when the forge did not say. Casting a vote twice does no harm.
    pub approved: Option<bool>,
    pub standing_block: Option<u64>,
    /// The standing block may have been withdrawn without a trace.
    pub block_in_doubt: bool,
    /// Off by configuration, or because the reviewed commit is no longer the head.
    pub may_approve: bool,
}

/// In the order in which they must be cast. Only a run that has checked the open findings may lift a block.
pub fn votes_to_cast(report: &Report, now: CurrentVotes, findings_checked: bool) -> Vec<Vote> {
    let verdict = report.verdict();
    let approve = now.may_approve && !report.advisory && verdict.is_some_and(Verdict::approves);
    let mut votes = Vec::new();
    if now.approved != Some(false) && !approve {
        votes.push(Vote::Unapprove);
    }
    if report.blocks() {
        let needed = now.standing_block.is_none() || now.block_in_doubt;
        votes.extend(needed.then_some(Vote::RequestChanges));
    } else if findings_checked && report.error.is_none() {
        // An approval would lift it too, but the forge may refuse the approval.
        votes.extend(now.standing_block.map(Vote::WithdrawChangeRequest));
    }
    if approve && now.approved != Some(true) {
        votes.extend(report.head.clone().map(Vote::Approve));
    }
    votes
}
