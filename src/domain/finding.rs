//! A fault that a reviewer found, and what the coordinator said about it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::Side;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Suggestion,
    Warning,
    Critical,
}

impl Severity {
    pub const WORST_FIRST: [Self; 3] = [Self::Critical, Self::Warning, Self::Suggestion];

    pub fn name(self) -> &'static str {
        match self {
            Self::Suggestion => "suggestion",
            Self::Warning => "warning",
            Self::Critical => "critical",
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::WORST_FIRST
            .into_iter()
            .find(|severity| severity.name().eq_ignore_ascii_case(text.trim()))
    }
}

/// Finds a piece of code again without storing it, since it may hold a secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// Digests of the quoted lines and of their neighbours, all without indentation.
    pub code: String,
    pub before: String,
    pub after: String,
    pub lines: u32,
    /// How often the file held this code, which tells how far a look-alike must be feared.
    pub copies: u32,
}

impl Fingerprint {
    /// Stands in for one that was lost with its marker. It matches no code.
    pub fn lost() -> Self {
        Self {
            code: String::new(),
            before: String::new(),
            after: String::new(),
            lines: 1,
            copies: 0,
        }
    }

    pub fn is_lost(&self) -> bool {
        self.code.is_empty()
    }
}

/// The standard that a finding breaks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Citation {
    pub id: String,
    pub url: Option<String>,
    /// An enforced MUST or MUST NOT, which nobody can dismiss.
    pub blocks: bool,
}

impl Citation {
    pub fn severity(&self) -> Severity {
        if self.blocks {
            Severity::Critical
        } else {
            Severity::Suggestion
        }
    }
}

/// A finding whose quote was found in the file. Its title and body are a model's text, with secrets removed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub id: String,
    pub path: String,
    pub side: Side,
    pub line: u32,
    pub code: Fingerprint,
    pub severity: Severity,
    pub category: String,
    /// Who raised it, which the category may differ from.
    pub reviewer: String,
    pub title: String,
    pub body: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<Citation>,
    /// Replaces exactly the quoted lines. It is posted once and not stored.
    #[serde(skip)]
    pub suggestion: Option<String>,
}

impl Finding {
    pub fn lines(&self) -> RangeInclusive<u32> {
        self.line..=self.line.saturating_add(self.code.lines.saturating_sub(1))
    }

    pub fn is_enforced(&self) -> bool {
        self.rule.as_ref().is_some_and(|rule| rule.blocks)
    }

    pub fn rule_id(&self) -> Option<&str> {
        self.rule.as_ref().map(|rule| rule.id.as_str())
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.lines(), other.lines());
        (&self.path, self.side) == (&other.path, other.side)
            && ours.start() <= theirs.end()
            && theirs.start() <= ours.end()
    }
}

/// A finding of another tool, not yet tied to the code.
#[derive(Debug, Clone, PartialEq)]
pub struct ExternalFinding {
    pub tool: String,
    pub path: String,
    pub lines: RangeInclusive<u32>,
    pub severity: Severity,
    pub title: String,
    pub body: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "fate", content = "reason", rename_all = "snake_case")]
pub enum CandidateOutcome {
    /// It failed the evidence check.
    Rejected(String),
    /// Less than critical, on code that was reviewed before and has not changed.
    Stale,
    Dropped(String),
    /// With the title of the finding that stands for it.
    Duplicate(String),
    /// The coordinator did not rule on it.
    Unverified,
    Kept,
}

/// What became of one proposed finding.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Candidate {
    pub reviewer: String,
    pub path: String,
    pub side: Side,
    pub line: u32,
    pub end_line: u32,
    pub severity: Option<Severity>,
    pub title: String,
    pub body: String,
    #[serde(flatten)]
    pub fate: CandidateOutcome,
}

impl Candidate {
    pub fn of(finding: &Finding, fate: CandidateOutcome) -> Self {
        Self {
            reviewer: finding.reviewer.clone(),
            path: finding.path.clone(),
            side: finding.side,
            line: finding.line,
            end_line: *finding.lines().end(),
            severity: Some(finding.severity),
            title: finding.title.clone(),
            body: finding.body.clone(),
            fate,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ThreadVerdict {
    Open,
    Fixed,
    Dismissed,
    Withdrawn,
    Worsened,
}

/// The coordinator's proposal for an earlier finding. `reconcile` decides whether it may stand.
#[derive(Debug, Clone, PartialEq)]
pub struct ThreadRuling {
    pub verdict: ThreadVerdict,
    pub reply: Option<String>,
    /// Whose reply declined the finding.
    pub by: Option<String>,
    /// The newest reply that the coordinator was shown.
    pub heard: u64,
}

/// A candidate that the coordinator confirmed.
#[derive(Debug, Clone, PartialEq)]
pub struct ConfirmedFinding {
    pub finding: Finding,
    /// The id of the earlier finding that it repeats, if the coordinator named one.
    pub repeats: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ReviewRulings {
    pub confirmed: Vec<ConfirmedFinding>,
    /// By finding id.
    pub threads: BTreeMap<String, ThreadRuling>,
    /// What the change does, in the coordinator's words.
    pub overview: Option<String>,
}
