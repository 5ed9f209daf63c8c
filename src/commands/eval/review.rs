//! One review of one case, and the record that it leaves.

use std::iter::Sum;
use std::ops::Add;

use serde::{Deserialize, Serialize};

use crate::domain::{
    Candidate, CandidateOutcome, Completion, Report, Severity, Side, Spend, Verdict,
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// Of the tokens that have a price.
    pub usd: f64,
    pub unpriced_tokens: u64,
}

impl Cost {
    /// Unknown is never zero.
    pub fn known_usd(self) -> Option<f64> {
        (self.unpriced_tokens == 0).then_some(self.usd)
    }

    /// What is left after `other`, and never less than nothing.
    pub fn less(self, other: Self) -> Self {
        Self {
            usd: (self.usd - other.usd).max(0.0),
            unpriced_tokens: self.unpriced_tokens.saturating_sub(other.unpriced_tokens),
        }
    }

    pub fn covers(self, other: Self) -> bool {
        self.usd >= other.usd && self.unpriced_tokens >= other.unpriced_tokens
    }
}

impl From<Spend> for Cost {
    fn from(spend: Spend) -> Self {
        Self {
            usd: spend.usd,
            unpriced_tokens: spend.unpriced_tokens,
        }
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            usd: self.usd + other.usd,
            unpriced_tokens: self.unpriced_tokens.saturating_add(other.unpriced_tokens),
        }
    }
}

impl Sum for Cost {
    fn sum<Costs: Iterator<Item = Self>>(costs: Costs) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "status", content = "reason", rename_all = "snake_case")]
pub enum CaseStatus {
    Reviewed,
    /// The filter or the configuration left nothing to review.
    Skipped(String),
    Failed(String),
    Gone(String),
    /// The evaluation stopped first.
    #[default]
    NotRun,
}

/// How far a proposed finding got.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// By the evidence check.
    Rejected,
    /// By the coordinator.
    Dropped,
    /// Into another finding.
    Merged,
    Reported,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ReportedFinding {
    pub stage: Stage,
    pub reviewer: String,
    pub path: String,
    pub side: Side,
    pub line: u32,
    pub end_line: u32,
    pub severity: Option<Severity>,
    pub title: String,
    pub body: String,
}

impl ReportedFinding {
    fn of(candidate: Candidate, stage: Stage) -> Self {
        Self {
            stage,
            reviewer: candidate.reviewer,
            path: candidate.path,
            side: candidate.side,
            line: candidate.line,
            end_line: candidate.end_line,
            severity: candidate.severity,
            title: candidate.title,
            body: candidate.body,
        }
    }
}

/// What one agent took.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AgentWork {
    pub agent: String,
    pub model: String,
    pub cost: Cost,
    pub seconds: f64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CaseReview {
    #[serde(flatten)]
    pub status: CaseStatus,
    /// Every proposed finding, at the stage that it reached.
    pub remarks: Vec<ReportedFinding>,
    /// The verdict would block, whether or not the mode lets it.
    pub blocks: bool,
    pub work: Vec<AgentWork>,
    pub cost: Cost,
    pub seconds: f64,
}

impl CaseReview {
    pub fn ended(status: CaseStatus) -> Self {
        Self {
            status,
            ..Self::default()
        }
    }

    pub fn of(report: &Report) -> Self {
        let status = match report.completion() {
            Completion::Complete => CaseStatus::Reviewed,
            Completion::Skipped => CaseStatus::Skipped(report.skipped.clone().unwrap_or_default()),
            Completion::Incomplete => CaseStatus::Failed(match &report.error {
                Some(error) => error.message.clone(),
                None => report.missing.join("; "),
            }),
        };
        // A kept candidate is taken from the findings, which have the coordinator's grade.
        let reported = report.open_findings().into_iter();
        let reported = reported.map(|each| {
            ReportedFinding::of(
                Candidate::of(&each.finding, CandidateOutcome::Kept),
                Stage::Reported,
            )
        });
        let removed = report.candidates.iter().filter_map(|candidate| {
            let stage = match candidate.fate {
                CandidateOutcome::Rejected(_)
                | CandidateOutcome::Stale
                | CandidateOutcome::OverLimit => Stage::Rejected,
                CandidateOutcome::Dropped(_) => Stage::Dropped,
                CandidateOutcome::Duplicate(_) => Stage::Merged,
                CandidateOutcome::Unverified | CandidateOutcome::Kept => return None,
            };
            Some(ReportedFinding::of(candidate.clone(), stage))
        });
        let work = report.agents.iter().map(|agent| AgentWork {
            agent: agent.name.clone(),
            model: agent.model.clone(),
            cost: agent.spend.into(),
            seconds: agent.duration.as_secs_f64(),
        });
        Self {
            status,
            remarks: reported.chain(removed).collect(),
            blocks: report.verdict() == Some(Verdict::SignificantConcerns),
            work: work.collect(),
            cost: report.spend.into(),
            seconds: report.duration.as_secs_f64(),
        }
    }

    /// It was paid for, whatever came of it.
    pub fn ran(&self) -> bool {
        !matches!(self.status, CaseStatus::Gone(_) | CaseStatus::NotRun)
    }
}
