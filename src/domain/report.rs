//! The result of a run, from which the summary, the report and the exit code are all made.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    AgentOutcome, AssignedFiles, BreakGlass, Candidate, CandidateOutcome, Depth, Finding, Handling,
    PublishedFinding, SetupError, Severity, Sha, Spend, Tier,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approved,
    ApprovedWithComments,
    MinorIssues,
    SignificantConcerns,
    BreakGlass,
}

impl Verdict {
    const WARNINGS_THAT_HOLD_APPROVAL: usize = 3;

    pub fn of<'a>(open: impl IntoIterator<Item = &'a Finding>) -> Self {
        let open: Vec<&Finding> = open.into_iter().collect();
        let counted = open.iter().filter(|each| each.handling.is_ordinary());
        let severities: Vec<Severity> = counted.map(|finding| finding.severity).collect();
        let unusable = open.iter().any(|each| each.is_unusable());
        let warnings = severities
            .iter()
            .filter(|each| **each == Severity::Warning)
            .count();
        if severities.contains(&Severity::Critical) {
            Self::SignificantConcerns
        } else if unusable || warnings >= Self::WARNINGS_THAT_HOLD_APPROVAL {
            Self::MinorIssues
        } else if severities.is_empty() {
            Self::Approved
        } else {
            Self::ApprovedWithComments
        }
    }

    pub fn approves(self) -> bool {
        matches!(
            self,
            Self::Approved | Self::ApprovedWithComments | Self::BreakGlass
        )
    }

    /// What people read, in every place.
    pub fn title(self) -> &'static str {
        match self {
            Self::Approved => "Approved",
            Self::ApprovedWithComments => "Approved with comments",
            Self::MinorIssues => "Needs a human review",
            Self::SignificantConcerns => "Changes required",
            Self::BreakGlass => "Overridden",
        }
    }

    /// What programs read.
    pub fn name(self) -> &'static str {
        match self {
            Self::Approved => "approved",
            Self::ApprovedWithComments => "approved_with_comments",
            Self::MinorIssues => "minor_issues",
            Self::SignificantConcerns => "significant_concerns",
            Self::BreakGlass => "break_glass",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Completion {
    Complete,
    Incomplete,
    Skipped,
}

impl Completion {
    pub fn name(self) -> &'static str {
        match self {
            Self::Complete => "complete",
            Self::Incomplete => "incomplete",
            Self::Skipped => "skipped",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileOutcome {
    pub path: String,
    pub added: usize,
    pub removed: usize,
    /// Why it was not reviewed.
    pub left_out: Option<String>,
}

/// The merge request that a run is about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct MergeRequestRef {
    pub project: String,
    pub iid: u64,
    pub url: String,
    pub author: String,
}

/// All that a run has found and done. It is folded from the results of the stages.
#[derive(Debug, Clone, Default)]
pub struct Report {
    pub merge_request: Option<MergeRequestRef>,
    pub head: Option<Sha>,
    /// The tier of what this run had to read, or else of the whole change; and why.
    pub tier: Option<(Tier, String)>,
    pub files: Vec<FileOutcome>,
    pub agents: Vec<AgentOutcome>,
    /// By the agent's label.
    pub assigned_files: BTreeMap<String, AssignedFiles>,
    pub spend: Spend,
    pub candidates: Vec<Candidate>,
    /// Open and closed, this run's and earlier ones.
    pub findings: Vec<PublishedFinding>,
    /// The ids of the findings whose status this run set or changed.
    pub changed: BTreeSet<String>,
    /// By finding id, the lines that it quotes. Only the terminal shows them.
    pub quoted: BTreeMap<String, String>,
    pub overview: String,
    /// There was a review before this one.
    pub follows_a_review: bool,
    pub skipped: Option<String>,
    pub break_glass: Option<BreakGlass>,
    /// What should have been done and was not. Any entry makes the review incomplete.
    pub missing: Vec<String>,
    /// Files under `.tribunal/` that the change breaks.
    pub broken_settings: Vec<String>,
    pub warnings: Vec<String>,
    pub advisory: bool,
    /// What was written to the merge request, or in a dry run would be.
    pub actions: Vec<String>,
    pub posted: bool,
    pub error: Option<RunError>,
    pub duration: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunError {
    pub message: String,
    pub setup: bool,
}

impl RunError {
    pub fn of(error: &anyhow::Error) -> Self {
        Self {
            message: format!("{error:#}"),
            setup: SetupError::caused(error),
        }
    }
}

impl Report {
    /// The ordinary ones, which the verdict counts by their grade.
    pub fn open_findings(&self) -> Vec<&PublishedFinding> {
        self.open_with(Handling::is_ordinary)
    }

    pub fn unusable_findings(&self) -> Vec<&PublishedFinding> {
        self.open_with(|handling| matches!(handling, Handling::Unusable(_)))
    }

    pub fn small_findings(&self) -> Vec<&PublishedFinding> {
        self.open_with(|handling| *handling == Handling::Small)
    }

    pub fn preexisting_findings(&self) -> Vec<&PublishedFinding> {
        self.open_with(|handling| *handling == Handling::Preexisting)
    }

    /// By priority, then by place.
    fn open_with(&self, wanted: fn(&Handling) -> bool) -> Vec<&PublishedFinding> {
        let open = self.findings.iter().filter(|each| each.is_open());
        let mut open: Vec<_> = open.filter(|each| wanted(&each.finding.handling)).collect();
        open.sort_by_key(|each| {
            let finding = &each.finding;
            (finding.priority(), &finding.path, finding.line)
        });
        open
    }

    pub fn unverified(&self) -> impl Iterator<Item = &Candidate> {
        self.candidates
            .iter()
            .filter(|each| each.fate == CandidateOutcome::Unverified)
    }

    pub fn completion(&self) -> Completion {
        if self.error.is_some() || !self.missing.is_empty() {
            Completion::Incomplete
        } else if self.skipped.is_some() {
            Completion::Skipped
        } else {
            Completion::Complete
        }
    }

    /// An open critical finding blocks whatever else happened; only a complete review earns a milder verdict.
    pub fn verdict(&self) -> Option<Verdict> {
        if self.break_glass.is_some() && self.error.is_none() {
            return Some(Verdict::BreakGlass);
        }
        let open = self.findings.iter().filter(|each| each.is_open());
        match Verdict::of(open.map(|each| &each.finding)) {
            Verdict::SignificantConcerns => Some(Verdict::SignificantConcerns),
            _ if self.completion() != Completion::Complete => None,
            _ if !self.broken_settings.is_empty() => Some(Verdict::MinorIssues),
            verdict => Some(verdict),
        }
    }

    pub fn blocks(&self) -> bool {
        self.verdict() == Some(Verdict::SignificantConcerns) && !self.advisory
    }

    /// The process's exit code, chosen here and nowhere else.
    pub fn exit_code(&self) -> u8 {
        if self.blocks() {
            1
        } else if self.error.as_ref().is_some_and(|error| error.setup) {
            2
        } else if self.completion() == Completion::Incomplete {
            3
        } else {
            0
        }
    }
}

/// What a review would take, as `tribunal plan` shows it.
#[derive(Debug, Clone, Default, Serialize)]
pub struct ReviewEstimate {
    pub depth: Depth,
    /// What the same review would cost at each depth.
    pub cost_by_depth: BTreeMap<Depth, Option<f64>>,
    pub panel: Vec<AgentEstimate>,
    /// The paths in each shard of the reviewer that needs the most.
    pub shards: Vec<Vec<String>>,
    /// `None` when a model is not set up or has no price.
    pub cost_usd: Option<f64>,
    pub reviewers: Vec<ReviewerChoice>,
    pub rules: Vec<AppliedRule>,
}

/// Whether a reviewer takes part in a review.
#[derive(Debug, Clone, Serialize)]
pub struct ReviewerChoice {
    pub name: String,
    pub joins: bool,
    /// A clause that can follow "because".
    pub reason: String,
}

/// A rule that covers a changed file.
#[derive(Debug, Clone, Serialize)]
pub struct AppliedRule {
    pub id: String,
    pub level: &'static str,
    pub blocks: bool,
    pub text: String,
}

#[derive(Debug, Clone, Serialize)]
pub struct AgentEstimate {
    pub name: String,
    pub model: Option<String>,
    pub shards: usize,
    pub input_tokens: u64,
}
