//! Gives each result of a scanner a fate, or makes it a candidate.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::check::FindingChecker;
use crate::decide::reconcile::FileTexts;
use crate::domain::{
    Candidate, CandidateOutcome, ExternalFinding, Finding, Fingerprint, Severity, Side, digest,
};

/// The coordinator reads the code of each. A critical result is judged even beyond this number.
const MAX_JUDGED: usize = 50;

#[derive(Debug, Default)]
pub struct ScannerIntake {
    /// For the coordinator.
    pub candidates: Vec<Finding>,
    /// The results whose fate needs no ruling.
    pub settled: Vec<Candidate>,
    /// The keys of judged results that are still reported. Others are forgotten, so that a fault which returns is judged again.
    pub still_reported: BTreeSet<String>,
    pub warning: Option<String>,
}

/// Tells a scanner's result from those that were judged in an earlier run.
pub fn scanner_key(finding: &Finding) -> String {
    let Fingerprint { code, before, .. } = &finding.code;
    digest([
        finding.path.as_str(),
        code,
        before,
        &finding.title,
        finding.severity.name(),
        &finding.body,
    ])
}

impl ScannerIntake {
    /// `texts` holds the results' files, and `judged` the keys of the results that earlier runs ruled on.
    pub fn of(
        checker: &FindingChecker,
        results: &[ExternalFinding],
        texts: &FileTexts,
        judged: &BTreeSet<String>,
    ) -> Self {
        let check = |result: &ExternalFinding| {
            let text = texts.get(&(Side::New, result.path.clone()));
            checker.check_scanner_result(result, text.map_or("", String::as_str))
        };
        let mut findings: Vec<Finding> = results.iter().map(check).collect();
        let mut seen = BTreeSet::new();
        findings.retain(|finding| seen.insert(finding.candidate_id()));
        findings.sort_by_key(|finding| Reverse(finding.severity));

        let (mut intake, total, mut over_limit) = (Self::default(), findings.len(), 0);
        for (at, finding) in findings.into_iter().enumerate() {
            if at >= MAX_JUDGED && finding.severity < Severity::Critical {
                over_limit += 1;
                intake
                    .settled
                    .push(Candidate::of(&finding, CandidateOutcome::OverLimit));
            } else if judged.contains(&scanner_key(&finding)) {
                intake.still_reported.insert(scanner_key(&finding));
                intake
                    .settled
                    .push(Candidate::of(&finding, CandidateOutcome::Stale));
            } else if finding.needs_ruling() {
                intake.candidates.push(finding);
            } else {
                intake.settled.push(Candidate::standing(&finding));
            }
        }
        intake.warning = (over_limit > 0).then(|| {
            format!(
                "Other tools report {total} findings on changed lines. Only the {} most severe are verified; report.json lists the rest, and none of those is critical.",
                total - over_limit
            )
        });
        intake
    }
}
