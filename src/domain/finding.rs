//! A fault that a reviewer found, and what the coordinator said about it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Side, digest};

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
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
    /// How often the file held this code, which tells whether a match may be a different copy.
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

/// How a finding is shown, and what it does to the verdict. Only an ordinary one gets a thread or blocks.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "is", content = "reason", rename_all = "snake_case")]
pub enum Handling {
    #[default]
    Ordinary,
    /// It failed the evidence check for this reason, so its line is only a claim. It withholds the approval.
    Unusable(String),
    /// True, but not worth the author's time. It is never critical.
    Small,
    /// A serious fault that the code had before this change.
    Preexisting,
}

impl Handling {
    pub fn is_ordinary(&self) -> bool {
        *self == Self::Ordinary
    }

    /// It is listed for whoever is interested, and has no effect on the verdict.
    pub fn only_informs(&self) -> bool {
        matches!(self, Self::Small | Self::Preexisting)
    }
}

/// A fault in the code. Its title and body are a model's or a scanner's text, with secrets removed.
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
    #[serde(default, skip_serializing_if = "Handling::is_ordinary")]
    pub handling: Handling,
    /// Its place in the coordinator's order, where 1 matters most.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// Replaces exactly the quoted lines. It is posted once and not stored.
    #[serde(skip)]
    pub suggestion: Option<String>,
}

/// Begins the reviewer's name of a finding that a scanner reported.
pub const SCANNER_PREFIX: &str = "ingest:";

impl Finding {
    pub fn is_unusable(&self) -> bool {
        matches!(self.handling, Handling::Unusable(_))
    }

    /// An unusable suggestion is not worth a ruling.
    pub fn needs_ruling(&self) -> bool {
        !self.is_unusable() || self.severity > Severity::Suggestion
    }

    pub fn is_from_scanner(&self) -> bool {
        self.reviewer.starts_with(SCANNER_PREFIX)
    }

    /// While it is open, the merge request is blocked.
    pub fn blocks(&self) -> bool {
        self.severity == Severity::Critical && self.handling.is_ordinary()
    }

    /// Sorts the worst first, and those of one grade in the coordinator's order.
    pub fn priority(&self) -> (Reverse<Severity>, u32) {
        (Reverse(self.severity), self.rank.unwrap_or(u32::MAX))
    }

    /// Whether it can stand for `other` without weakening it: the grade of a rule's breach is fixed, and an
    /// enforced rule must not vanish into a finding that could be dismissed.
    pub fn can_stand_for(&self, other: &Self) -> bool {
        (self.rule.is_none() || self.severity >= other.severity)
            && (self.is_enforced() || !other.is_enforced())
    }

    /// Tells this proposal from every other one of the run, also from those on the same lines.
    pub fn candidate_id(&self) -> String {
        let (line, grade) = (self.line.to_string(), self.severity.name());
        let place = [self.id.as_str(), &self.path, &line];
        digest(
            place
                .into_iter()
                .chain([self.reviewer.as_str(), grade, &self.title, &self.body]),
        )
    }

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
    /// On code that was reviewed before and has not changed: less than critical, or a scanner's result that was judged then.
    Stale,
    Dropped(String),
    /// With the title of the finding that stands for it.
    Duplicate(String),
    /// The coordinator did not rule on it.
    Unverified,
    /// A scanner's result below critical, for which the run had no room.
    OverLimit,
    Kept,
}

/// Who decided a candidate's fate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RuledBy {
    Coordinator,
    /// A fixed rule, such as the evidence check.
    Tribunal,
}

/// What became of one proposed finding.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Candidate {
    pub id: String,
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
    pub ruled_by: RuledBy,
    /// Why it failed the evidence check, whatever was ruled afterwards.
    pub unusable: Option<String>,
    /// The id of the published finding that stands for it.
    pub finding: Option<String>,
}

impl Candidate {
    pub fn of(finding: &Finding, fate: CandidateOutcome) -> Self {
        Self {
            id: finding.candidate_id(),
            reviewer: finding.reviewer.clone(),
            path: finding.path.clone(),
            side: finding.side,
            line: finding.line,
            end_line: *finding.lines().end(),
            severity: Some(finding.severity),
            title: finding.title.clone(),
            body: finding.body.clone(),
            fate,
            ruled_by: RuledBy::Tribunal,
            unusable: match &finding.handling {
                Handling::Unusable(reason) => Some(reason.clone()),
                _ => None,
            },
            finding: None,
        }
    }

    /// A finding that goes on as it was proposed.
    pub fn standing(finding: &Finding) -> Self {
        let fate = match &finding.handling {
            Handling::Unusable(reason) => CandidateOutcome::Rejected(reason.clone()),
            _ => CandidateOutcome::Kept,
        };
        Self::of(finding, fate)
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
    pub last_read_note: u64,
}

/// A candidate that the coordinator confirmed.
#[derive(Debug, Clone, PartialEq)]
pub struct ConfirmedFinding {
    pub finding: Finding,
    /// The id of the earlier finding that it repeats, if the coordinator named one.
    pub repeats: Option<String>,
    /// The ids of the candidates that it stands for, its own first.
    pub candidates: Vec<String>,
}

impl From<Finding> for ConfirmedFinding {
    fn from(finding: Finding) -> Self {
        Self {
            candidates: vec![finding.candidate_id()],
            finding,
            repeats: None,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ReviewRulings {
    pub confirmed: Vec<ConfirmedFinding>,
    /// By finding id.
    pub threads: BTreeMap<String, ThreadRuling>,
    /// What the change does, in the coordinator's words.
    pub overview: Option<String>,
}
