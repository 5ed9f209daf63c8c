//! What is remembered about a merge request between runs.
//!
//! These types are a stored format (`docs/markers.md`): a field may be added with a default, never renamed or removed.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Depth, Finding, Severity, Sha, Tier, Time, Usage, Verdict};

/// How the hidden line that ends each of our notes begins.
pub const MARKER_OPENING: &str = "<!-- tribunal:";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredState {
    pub findings: Vec<PublishedFinding>,
    pub coverage: Coverage,
    pub overview: String,
    /// A digest of what the summary says beyond this state, so that an unchanged one is not written again.
    #[serde(rename = "shown")]
    pub text_digest: String,
    /// The commit that the verdict is about.
    pub head: Option<Sha>,
    pub verdict: Option<Verdict>,
    /// The verdict was only advice. That holds while the settings cannot be read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub advisory: bool,
    /// Why the last run gave no whole review.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<RunFailure>,
    /// Totals over all runs.
    pub spent_usd: f64,
    pub unpriced_tokens: u64,
    /// The newest runs' parts of those totals, so that each is counted once wherever it is read from.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub recent_spend: Vec<SpendRecord>,
    pub runs: Vec<RunRecord>,
    /// How many runs came before those, and are left only in the totals.
    pub forgotten_runs: usize,
    /// By finding id, when it was first published.
    pub raised: BTreeMap<String, Time>,
    pub overrides: Vec<BreakGlass>,
    /// The last of our requests for changes that was withdrawn: the forge keeps no record of that.
    #[serde(rename = "lifted")]
    pub last_withdrawn_block: u64,
    /// A digest of the last commit status that was posted.
    #[serde(rename = "gate")]
    pub check_digest: String,
    /// Replies to the summary that were read, and needed no answer.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub passed_over: BTreeSet<u64>,
}

/// What one run had spent when it last wrote.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SpendRecord {
    /// When the run began, to the nanosecond, which also tells it from other runs.
    pub run: Time,
    pub usd: f64,
    pub unpriced_tokens: u64,
}

impl StoredState {
    const RECENT_RUNS: usize = 50;

    /// Adds to the totals whatever part of the record they do not have yet.
    pub fn count_spend(&mut self, record: &SpendRecord) {
        let recent = &mut self.recent_spend;
        let at = match recent.binary_search_by_key(&record.run, |each| each.run) {
            Ok(at) => at,
            // So old a run was counted long ago.
            Err(0) if recent.len() >= Self::RECENT_RUNS => return,
            Err(at) => {
                recent.insert(
                    at,
                    SpendRecord {
                        run: record.run,
                        usd: 0.0,
                        unpriced_tokens: 0,
                    },
                );
                at
            }
        };
        let known = &mut recent[at];
        self.spent_usd += (record.usd - known.usd).max(0.0);
        self.unpriced_tokens += record.unpriced_tokens.saturating_sub(known.unpriced_tokens);
        known.usd = known.usd.max(record.usd);
        known.unpriced_tokens = known.unpriced_tokens.max(record.unpriced_tokens);
        recent.drain(..recent.len().saturating_sub(Self::RECENT_RUNS));
    }
}

/// One state of the merge request's code.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    pub base: Sha,
    pub head: Sha,
    /// A digest of the patch, which a clean rebase leaves alone.
    pub patch: String,
}

/// All of a revision was read, except the files whose paths fall in these inclusive ranges.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Covered {
    pub revision: Revision,
    #[serde(default)]
    pub gaps: Vec<(String, String)>,
}

impl Covered {
    pub fn misses(&self, path: &str) -> bool {
        let next = self.gaps.partition_point(|(_, last)| last.as_str() < path);
        self.gaps
            .get(next)
            .is_some_and(|(first, _)| first.as_str() <= path)
    }
}

/// Who has read what, and under which policy.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Coverage {
    pub target_branch: String,
    /// The least depth at which any of it was read.
    #[serde(skip_serializing_if = "Depth::is_standard")]
    pub depth: Depth,
    /// The last complete review at the whole change's tier.
    #[serde(rename = "anchor")]
    pub last_whole_review: Option<(Covered, Tier)>,
    /// The last complete review at any tier.
    pub latest: Option<Covered>,
    /// Reviewers that have read on from there.
    pub reviewers: BTreeMap<String, Covered>,
    /// A digest of each reviewer's definition.
    pub policies: BTreeMap<String, String>,
    /// Digests of the standards that were applied.
    pub rules: BTreeSet<String>,
    /// Digests of other tools' findings that have been judged.
    #[serde(rename = "leads")]
    pub judged_scanner_results: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub enum FindingStatus {
    Open,
    Fixed {
        commit: Sha,
        /// The quoted code was gone, so its return brings the finding back.
        code_gone: bool,
    },
    Dismissed {
        by: String,
        /// The words of the reply; empty when the thread was only resolved.
        reason: String,
        /// The quoted code had changed by then: most likely a fix that a person closed.
        code_gone: bool,
    },
    Withdrawn {
        reason: String,
    },
}

impl FindingStatus {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Fixed { .. } => "fixed",
            Self::Dismissed { .. } => "dismissed",
            Self::Withdrawn { .. } => "withdrawn",
        }
    }

    /// It was closed with its code gone, so the return of that code brings it back.
    pub fn code_was_gone(&self) -> bool {
        match self {
            Self::Fixed { code_gone, .. } | Self::Dismissed { code_gone, .. } => *code_gone,
            Self::Open | Self::Withdrawn { .. } => false,
        }
    }

    /// It was closed because the code changed, by us or by a person.
    pub fn is_mended(&self) -> bool {
        matches!(self, Self::Fixed { .. }) || self.code_was_gone()
    }
}

/// A finding that has been published.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PublishedFinding {
    pub finding: Finding,
    pub status: FindingStatus,
    /// `None` when it stands in the summary.
    pub thread: Option<String>,
    /// The digest of the patch against which its status was last confirmed.
    #[serde(rename = "judged")]
    pub checked_patch: String,
    /// The newest of people's replies that has been dealt with.
    #[serde(rename = "heard")]
    pub last_read_note: u64,
    /// The newest of our own replies that this record takes into account.
    pub replied: u64,
}

impl PublishedFinding {
    pub fn is_open(&self) -> bool {
        self.status == FindingStatus::Open
    }
}

/// What one of our replies settled. It is kept in that reply too, in case the run ends before the summary is written.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ReplyRecord {
    pub id: String,
    pub status: FindingStatus,
    pub severity: Severity,
    #[serde(rename = "judged")]
    pub checked_patch: String,
    #[serde(rename = "heard")]
    pub last_read_note: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunRecord {
    pub at: Time,
    /// The tier at which specialists ran, if any did.
    pub tier: Option<Tier>,
    pub complete: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<RunFailure>,
    /// `None` when a model had no price.
    pub cost_usd: Option<f64>,
    pub seconds: f64,
    pub usage: Usage,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BreakGlass {
    pub note: u64,
    pub by: String,
    pub at: Time,
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunFailure {
    /// A missing or refused key, or a broken configuration. Trying again does not help.
    Setup,
    Unfinished,
}

/// Stored in our answer to a person's comment, so that each comment is answered once.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AnswerRecord {
    /// The id of that comment.
    pub to: u64,
}
