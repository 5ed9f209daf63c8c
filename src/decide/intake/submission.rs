//! Adds up a specialist's calls of `submit_findings`. A later call adds or mends, and never takes away.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::check::{CheckedFinding, FindingChecker, is_ungraded};
use super::fields::{Fields, decoded};
use super::proposal::ProposedFinding;
use super::{REPAIRS, SubmissionAnswer, bullets};
use crate::decide::evidence::same_words;
use crate::decide::reconcile::FileTexts;
use crate::domain::{Candidate, Change, Finding, Severity, counted, pattern};

/// Of one call. A reviewer that lists more has lost its way, and each finding costs the coordinator time.
const MAX_FINDINGS: usize = 200;
const TOO_MANY: &str =
    "it submitted more findings than the limit of 200, and only the most severe were kept";
const LIST: &str = "findings issues results comments";
const NOT_A_LIST: &str = "`findings` must be a list of objects with `path`, `line`, `quote`, `severity`, `title` and `body`, or an empty list if you found nothing";

static NO_FINDINGS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^\W*(?:none|null|nothing|n/a|lgtm|looks good(?: to me)?|no (?:\w+ )?(?:finding|issue|problem|fault|bug|concern)s?(?: \w+){0,4})?\W*$",
    )
});

static SERIOUS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\b(?:critical|blocker|high|major|warning)\b"));

/// The arguments of one call.
pub struct SubmittedList {
    proposals: Vec<ProposedFinding>,
    /// How many parts may tell of a fault, and cannot be read as a finding.
    unreadable: usize,
    /// One of those parts speaks of a serious fault.
    unreadable_is_serious: bool,
    /// It is a list, and every part is a finding.
    well_formed: bool,
    past_limit: bool,
}

impl SubmittedList {
    pub fn read(arguments: &Value) -> Self {
        let fields = Fields::of(arguments).flattened("arguments input parameters");
        let is_one_finding = fields.get("title").is_some() && fields.get("quote").is_some();
        let list = fields
            .list(LIST)
            .or_else(|| is_one_finding.then(|| vec![arguments.clone()]));
        let mut read = Self {
            proposals: Vec::new(),
            unreadable: 0,
            unreadable_is_serious: false,
            well_formed: list.is_some(),
            past_limit: false,
        };
        let Some(mut parts) = list else {
            read.count_unreadable(arguments);
            return read;
        };
        parts.reverse();
        while let Some(part) = parts.pop() {
            if let Value::Array(inner) = decoded(&part) {
                parts.extend(inner.into_iter().rev());
            } else if let Some(proposal) = ProposedFinding::read(Fields::of(&part)) {
                read.proposals.push(proposal);
            } else {
                read.count_unreadable(&part);
                read.well_formed = false;
            }
        }
        read.past_limit = read.proposals.len() > MAX_FINDINGS;
        if read.past_limit {
            let severity = |each: &ProposedFinding| each.severity.unwrap_or(Severity::Warning);
            read.proposals.sort_by_key(|each| Reverse(severity(each)));
            read.proposals.truncate(MAX_FINDINGS);
        }
        read
    }

    fn count_unreadable(&mut self, part: &Value) {
        if says_something(part) {
            self.unreadable += 1;
            self.unreadable_is_serious |= SERIOUS.is_match(&part.to_string());
        }
    }

    /// The files that must be read before [`Submission::take`].
    pub fn paths(&self, change: &Change) -> BTreeSet<String> {
        self.proposals
            .iter()
            .flat_map(|proposal| proposal.paths(change))
            .collect()
    }
}

fn says_something(value: &Value) -> bool {
    match value {
        Value::String(text) => !NO_FINDINGS.is_match(text),
        Value::Array(items) => items.iter().any(says_something),
        Value::Object(fields) => fields.values().any(says_something),
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

/// All that one specialist has submitted so far.
#[derive(Debug, Default)]
pub struct Submission {
    /// Usable or not.
    findings: Vec<Finding>,
    placeholders: Vec<Finding>,
    /// Unreadable parts that no later finding has made up for.
    unreadable: usize,
    /// Then a mere suggestion makes up for none of them.
    unreadable_is_serious: bool,
    /// One call was a review: an empty list, or a real finding.
    reviewed: bool,
    calls: usize,
    past_limit: bool,
}

/// What a specialist leaves behind.
#[derive(Debug)]
pub struct FinishedSubmission {
    /// For the coordinator. Unusable ones are among them, unless they are only suggestions.
    pub candidates: Vec<Finding>,
    pub rejected: Vec<Candidate>,
    /// Why this does not count as a complete review.
    pub failure: Option<&'static str>,
}

/// Whether `new` is `earlier` over again, so that one of them is enough.
fn is_resent(new: &Finding, earlier: &Finding) -> bool {
    let same_place = match new.is_unusable() || earlier.is_unusable() {
        true => (&new.path, new.line) == (&earlier.path, earlier.line),
        false => new.overlaps(earlier),
    };
    same_place && same_words(&new.title, &earlier.title)
}

/// Whether `new` is a repair of the unusable `earlier`. Its place alone does not make it one.
fn repairs(new: &Finding, earlier: &Finding) -> bool {
    let retitled = new.path == earlier.path
        && new.lines().contains(&earlier.line)
        && new.severity >= earlier.severity
        && same_words(&new.body, &earlier.body);
    earlier.is_unusable() && (retitled || same_words(&new.title, &earlier.title))
}

impl Submission {
    pub fn take(
        &mut self,
        checker: &FindingChecker,
        reviewer: &str,
        list: &SubmittedList,
        texts: &FileTexts,
    ) -> SubmissionAnswer {
        self.calls += 1;
        self.past_limit |= list.past_limit;
        self.reviewed |= list.well_formed && list.proposals.is_empty();
        let mut problems = Vec::from_iter((!list.well_formed).then(|| NOT_A_LIST.to_owned()));
        let mut checked = Vec::new();
        for (index, proposal) in list.proposals.iter().enumerate() {
            let repair = if proposal.is_placeholder() {
                let placeholder = checker.unusable(reviewer, proposal, "it is a placeholder");
                if !self.placeholders.contains(&placeholder) {
                    self.placeholders.push(placeholder);
                }
                Some(
                    "it is a placeholder: finish your review, then submit what you found"
                        .to_owned(),
                )
            } else {
                let CheckedFinding { finding, repair } = checker.check(reviewer, proposal, texts);
                self.reviewed |= !(finding.is_unusable() && proposal.lacks_title());
                checked.push(finding);
                repair
            };
            problems.extend(repair.map(|repair| format!("finding {}: {repair}", index + 1)));
        }
        let known = self.findings.len();
        self.add(checked);
        let makes_up =
            |new: &&Finding| !self.unreadable_is_serious || new.severity > Severity::Suggestion;
        let made_up = self.findings[known..].iter().filter(makes_up).count();
        self.unreadable = list.unreadable.max(self.unreadable.saturating_sub(made_up));
        self.unreadable_is_serious |= list.unreadable_is_serious;

        let usable = self
            .findings
            .iter()
            .filter(|finding| !finding.is_unusable());
        let kept: Vec<String> = usable
            .map(|each| format!("{}:{} {}", each.path, each.line, each.title))
            .collect();
        let count = counted(kept.len(), "finding");
        if problems.is_empty() || self.calls > REPAIRS || self.past_limit {
            return SubmissionAnswer::Accepted(format!("Received. Kept {count}."));
        }
        SubmissionAnswer::Repair(format!(
            "Kept {count} so far.\n{}Not accepted yet:\n{}Mend these and submit them again under the same titles. What was kept stays, and need not be sent again.",
            bullets(&kept),
            bullets(&problems)
        ))
    }

    fn add(&mut self, checked: Vec<Finding>) {
        // Each finding of an earlier call is repaired at most once, and only by one that is not merely sent again.
        let mut awaiting: Vec<usize> = (0..self.findings.len()).collect();
        let mut new = Vec::new();
        for finding in checked {
            let resent = awaiting
                .iter()
                .copied()
                .filter(|at| is_resent(&finding, &self.findings[*at]));
            match resent.min_by_key(|at| self.findings[*at].body != finding.body) {
                Some(at) => {
                    awaiting.retain(|each| *each != at);
                    self.replace(at, finding);
                }
                None if new.contains(&finding) || self.findings.contains(&finding) => {}
                None => new.push(finding),
            }
        }
        for finding in new {
            let repaired = awaiting
                .iter()
                .copied()
                .filter(|at| repairs(&finding, &self.findings[*at]));
            match repaired.min_by_key(|at| self.findings[*at].path != finding.path) {
                Some(at) => {
                    awaiting.retain(|each| *each != at);
                    self.replace(at, finding);
                }
                None => self.findings.push(finding),
            }
        }
    }

    /// Takes the later wording, but never a lower grade or weaker evidence. Where that cannot be, both stay.
    fn replace(&mut self, at: usize, new: Finding) {
        let earlier = &mut self.findings[at];
        let ungraded = is_ungraded(earlier);
        if new.is_unusable() && !earlier.is_unusable() {
            if new.severity > earlier.severity && !is_ungraded(&new) {
                self.findings.push(new);
            }
        } else if ungraded && !new.is_unusable() {
            *earlier = new;
        } else if new.can_stand_for(earlier) {
            *earlier = Finding {
                severity: new.severity.max(earlier.severity),
                ..new
            };
        } else if !self.findings.contains(&new) {
            self.findings.push(new);
        }
    }

    pub fn finish(self) -> FinishedSubmission {
        let (candidates, rejected): (Vec<_>, Vec<_>) =
            self.findings.into_iter().partition(Finding::needs_ruling);
        FinishedSubmission {
            candidates,
            rejected: rejected
                .iter()
                .chain(&self.placeholders)
                .map(Candidate::standing)
                .collect(),
            failure: match (self.unreadable, self.reviewed) {
                _ if self.past_limit => Some(TOO_MANY),
                (1.., _) => Some("part of its submission could not be read"),
                (0, false) => Some("it never submitted a list of findings"),
                (0, true) => None,
            },
        }
    }
}
