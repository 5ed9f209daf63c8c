//! Reads the coordinator's `submit_review`, and works out what it means for each candidate. Pure.

use std::collections::BTreeMap;

use serde_json::Value;

use super::proposals::{list_field, text_field};
use crate::domain::{CandidateOutcome, ConfirmedFinding, Finding, Severity, ThreadVerdict};

#[derive(Debug, Clone, PartialEq)]
pub enum Ruling {
    Keep {
        severity: Option<Severity>,
        category: Option<String>,
    },
    Drop(String),
    DuplicateOfCandidate(usize),
    /// With the grade that the coordinator gave it, if it gave one.
    DuplicateOfThread(usize, Option<Severity>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct ThreadAnswer {
    pub verdict: ThreadVerdict,
    pub reply: Option<String>,
    pub by: Option<String>,
}

/// By index, which is the number in an id less one. Later calls add to and amend earlier ones.
#[derive(Debug, Default)]
pub struct Rulings {
    pub summary: Option<String>,
    pub candidates: BTreeMap<usize, Ruling>,
    pub threads: BTreeMap<usize, ThreadAnswer>,
}

fn index(id: &str, letter: char, count: usize) -> Option<usize> {
    let number: usize = id
        .trim()
        .to_lowercase()
        .strip_prefix(letter)?
        .parse()
        .ok()?;
    number.checked_sub(1).filter(|index| *index < count)
}

fn word(fields: &Value, name: &str) -> Option<String> {
    text_field(fields, name).map(|word| word.trim().to_lowercase())
}

impl Ruling {
    /// The breach of a rule that only informs, if a critical fault would be folded into it and so stop blocking.
    fn disarms<'f>(
        &self,
        candidate: &Finding,
        ruled_on: &'f Finding,
        threads: &[&'f Finding],
    ) -> Option<&'f Finding> {
        let (into, grade) = match self {
            Self::Keep { severity, .. } => (ruled_on, severity),
            Self::DuplicateOfThread(thread, severity) => (threads[*thread], severity),
            _ => return None,
        };
        let informs = into.rule.is_some() && !into.is_enforced();
        let critical = grade.unwrap_or(candidate.severity) == Severity::Critical;
        (informs && critical && candidate.rule.is_none()).then_some(into)
    }
}

impl Rulings {
    /// Returns what is still wrong or missing, in words for the model.
    pub fn take(&mut self, arguments: &Value, candidates: usize, threads: usize) -> Vec<String> {
        let mut problems = Vec::new();
        self.summary = text_field(arguments, "summary")
            .map(str::to_owned)
            .or(self.summary.take());
        for fields in list_field(arguments, "candidates").unwrap_or_default() {
            // A ruling on an id that does not exist can do no harm, so it costs no turn.
            let Some(at) = text_field(&fields, "id").and_then(|id| index(id, 'c', candidates))
            else {
                continue;
            };
            let of = text_field(&fields, "of").unwrap_or("");
            let severity = text_field(&fields, "severity").and_then(Severity::parse);
            let keep = Ruling::Keep {
                severity,
                category: word(&fields, "category"),
            };
            let ruling = match (
                word(&fields, "ruling").as_deref(),
                index(of, 'c', candidates),
                index(of, 't', threads),
            ) {
                (Some("keep"), ..) => keep,
                (Some("drop"), ..) => {
                    Ruling::Drop(text_field(&fields, "reason").unwrap_or("").to_owned())
                }
                (Some("duplicate"), Some(other), _) if other != at => {
                    Ruling::DuplicateOfCandidate(other)
                }
                (Some("duplicate"), _, Some(thread)) => Ruling::DuplicateOfThread(thread, severity),
                (Some("duplicate"), ..) => {
                    problems.push(format!(
                        "c{}: `of` must be the id of another candidate or of a thread",
                        at + 1
                    ));
                    keep
                }
                _ => continue,
            };
            self.candidates.insert(at, ruling);
        }
        for fields in list_field(arguments, "threads").unwrap_or_default() {
            let at = text_field(&fields, "id").and_then(|id| index(id, 't', threads));
            let verdict = word(&fields, "ruling")
                .and_then(|word| serde_json::from_value(Value::String(word)).ok());
            if let (Some(at), Some(verdict)) = (at, verdict) {
                let text = |name| text_field(&fields, name).map(str::to_owned);
                self.threads.insert(
                    at,
                    ThreadAnswer {
                        verdict,
                        reply: text("reply"),
                        by: text("by"),
                    },
                );
            }
        }
        let unruled = (0..candidates).filter(|at| !self.candidates.contains_key(at));
        problems.extend(
            unruled.map(|at| format!("c{} needs a ruling: keep, drop or duplicate", at + 1)),
        );
        let unruled = (0..threads).filter(|at| !self.threads.contains_key(at));
        problems.extend(unruled.map(|at| {
            format!(
                "t{} needs a ruling: open, fixed, dismissed, withdrawn or worsened",
                at + 1
            )
        }));
        problems
    }

    /// The candidate at the end of a chain of duplicates. In a ring, the first stands for all.
    fn original(&self, mut at: usize) -> usize {
        let mut seen = Vec::new();
        while let Some(Ruling::DuplicateOfCandidate(next)) = self.candidates.get(&at) {
            if let Some(start) = seen.iter().position(|earlier| *earlier == at) {
                return seen[start..].iter().copied().min().unwrap_or(at);
            }
            seen.push(at);
            at = *next;
        }
        at
    }

    /// Each candidate's fate, and the findings that go on to `reconcile`.
    pub fn settle(
        &self,
        candidates: &[Finding],
        threads: &[&Finding],
        categories: &[&str],
    ) -> (Vec<CandidateOutcome>, Vec<ConfirmedFinding>) {
        let mut confirmed = Vec::new();
        let mut fates = Vec::new();
        let mut stand_ins = BTreeMap::new();
        for (at, candidate) in candidates.iter().enumerate() {
            let original = self.original(at);
            let mut finding = candidate.clone();
            // Folded into a finding of another kind, an enforced rule would lose its force.
            let stands_alone =
                original == at || (candidate.is_enforced() && !candidates[original].is_enforced());
            let ruling = self.candidates.get(&original);
            if let Some(breach) =
                ruling.and_then(|ruling| ruling.disarms(candidate, &candidates[original], threads))
            {
                let first = *stand_ins.entry(&breach.id).or_insert(at);
                if first == at {
                    finding.severity = Severity::Critical;
                    confirmed.push(ConfirmedFinding {
                        finding,
                        repeats: None,
                    });
                    fates.push(CandidateOutcome::Kept);
                } else {
                    fates.push(CandidateOutcome::Duplicate(candidates[first].title.clone()));
                }
                continue;
            }
            let fate = match ruling {
                None => CandidateOutcome::Unverified,
                Some(Ruling::Drop(reason)) if original == at || !stands_alone => {
                    CandidateOutcome::Dropped(reason.clone())
                }
                Some(_) if !stands_alone => {
                    CandidateOutcome::Duplicate(candidates[original].title.clone())
                }
                Some(Ruling::DuplicateOfThread(thread, severity)) => {
                    let earlier = threads[*thread];
                    // Unless it gave a grade, the coordinator vouched for the fault and not for a higher one.
                    if finding.rule.is_none() {
                        finding.severity =
                            severity.unwrap_or(finding.severity.min(earlier.severity));
                    }
                    confirmed.push(ConfirmedFinding {
                        finding,
                        repeats: Some(earlier.id.clone()),
                    });
                    CandidateOutcome::Duplicate(earlier.title.clone())
                }
                Some(ruling) => {
                    if let (Ruling::Keep { severity, category }, None) = (ruling, &finding.rule) {
                        finding.severity = severity.unwrap_or(finding.severity);
                        let known = category
                            .clone()
                            .filter(|name| categories.contains(&name.as_str()));
                        finding.category = known.unwrap_or(finding.category);
                    }
                    confirmed.push(ConfirmedFinding {
                        finding,
                        repeats: None,
                    });
                    CandidateOutcome::Kept
                }
            };
            fates.push(fate);
        }
        (fates, confirmed)
    }
}
