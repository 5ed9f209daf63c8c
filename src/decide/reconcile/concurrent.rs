//! Joins this run's findings to those that another job posted while it ran, which the coordinator never saw.

use super::ReviewHistory;
use crate::domain::{Finding, ReviewRulings};

/// Two reviews of one change word the same fault differently. Each of the other job's open findings
/// stands for at most one of ours, of its category and on its very lines. Joining never lowers a grade.
pub fn join_concurrent_findings(
    rulings: &mut ReviewRulings,
    before: &ReviewHistory,
    now: &ReviewHistory,
) {
    let is_known = |id: &str| {
        before
            .state
            .findings
            .iter()
            .any(|each| each.finding.id == id)
    };
    let open = now.state.findings.iter().filter(|each| each.is_open());
    for published in open.filter(|each| !is_known(&each.finding.id)) {
        let theirs = &published.finding;
        let is_alike = |ours: &Finding| {
            (&ours.path, ours.side, ours.line, &ours.code.code)
                == (&theirs.path, theirs.side, theirs.line, &theirs.code.code)
                && (&ours.category, &ours.handling) == (&theirs.category, &theirs.handling)
        };
        let alike = rulings
            .confirmed
            .iter_mut()
            .filter(|ours| ours.repeats.is_none() && is_alike(&ours.finding));
        let closest = alike.min_by_key(|ours| {
            (
                ours.finding.title != theirs.title,
                ours.finding.severity != theirs.severity,
            )
        });
        if let Some(ours) = closest {
            ours.repeats = Some(theirs.id.clone());
        }
    }
}
