//! Brings the bot's approval and its request for changes in line with the verdict.

use crate::domain::{Report, Verdict};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Vote {
    Unapprove,
    /// Withdraws the request for changes that this system note records.
    WithdrawChangeRequest(u64),
    RequestChanges,
    Approve,
}

/// The bot's votes as they stand, and whether it may approve.
#[derive(Debug, Clone, Copy)]
pub struct CurrentVotes {
    pub approved: bool,
    pub standing_block: Option<u64>,
    /// The standing block may have been withdrawn without a trace.
    pub block_in_doubt: bool,
    /// Off by configuration, or because the reviewed commit is no longer the head.
    pub may_approve: bool,
}

/// In the order in which they must be cast.
pub fn votes_to_cast(outcome: &Report, now: CurrentVotes) -> Vec<Vote> {
    let verdict = outcome.verdict();
    let approve = now.may_approve && !outcome.advisory && verdict.is_some_and(Verdict::approves);
    // A skip says nothing about the code, and neither does a run that failed before it read the findings.
    let uninformed = outcome.skipped.is_some() || outcome.error.is_some();
    let mut votes = Vec::new();
    if now.approved && !approve {
        votes.push(Vote::Unapprove);
    }
    if outcome.blocks() {
        let needed = now.standing_block.is_none() || now.block_in_doubt;
        votes.extend(needed.then_some(Vote::RequestChanges));
    } else if !uninformed {
        // An approval would lift it too, but the forge may refuse the approval.
        votes.extend(now.standing_block.map(Vote::WithdrawChangeRequest));
    }
    if approve && !now.approved {
        votes.push(Vote::Approve);
    }
    votes
}
