//! Counts what reviews got right and wrong. Pure.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::case::{Case, Label};
use super::matching::{self, Pairs, one_to_one};
use super::review::{CaseReview, CaseStatus, Cost, ReportedFinding, Stage};
use super::statistics::{Estimate, MatchCounts, estimate};
use crate::domain::{BASELINE, GENERAL, Severity, counted};
use crate::view::render;

/// One review of one case, set against its labels.
pub struct Trial<'a> {
    pub case: &'a Case,
    pub repeat: u32,
    pub review: CaseReview,
    pub pairs: Pairs,
}

impl Trial<'_> {
    fn reviewed(&self) -> bool {
        self.review.status == CaseStatus::Reviewed
    }

    /// A review that did not finish earns nothing: its labels are missed, and it is no clean review.
    fn counts_of(
        &self,
        pairs: &Pairs,
        counts_finding: impl Fn(&ReportedFinding) -> bool,
        expects_label: impl Fn(&Label) -> bool,
    ) -> MatchCounts {
        let (remarks, labels) = (&self.review.remarks, &self.case.labels);
        if matches!(self.review.status, CaseStatus::Gone(_)) {
            return MatchCounts::default();
        }
        let labels_only = MatchCounts {
            labels: labels.iter().filter(|label| expects_label(label)).count(),
            ..MatchCounts::default()
        };
        if !self.reviewed() {
            return labels_only;
        }
        let findings = || remarks.iter().filter(|reported| counts_finding(reported));
        let critical = findings().any(|reported| reported.severity == Some(Severity::Critical));
        let clean = self.case.clean;
        MatchCounts {
            findings: findings().count(),
            right_findings: one_to_one(pairs, |reported, _| counts_finding(&remarks[reported]))
                .len(),
            found_labels: one_to_one(pairs, |reported, label| {
                counts_finding(&remarks[reported]) && expects_label(&labels[label])
            })
            .len(),
            clean_reviews: usize::from(clean),
            false_alarms: usize::from(clean && findings().next().is_some()),
            wrong_blocks: usize::from(clean && self.review.blocks && critical),
            ..labels_only
        }
    }

    fn reported_counts(&self, pairs: &Pairs) -> MatchCounts {
        self.counts_of(pairs, |finding| finding.stage == Stage::Reported, |_| true)
    }

    pub fn counts(&self) -> MatchCounts {
        self.reported_counts(&self.pairs)
    }

    pub fn counts_by_location(&self) -> MatchCounts {
        let pairs = matching::by_location(&self.review.remarks, &self.case.labels);
        self.reported_counts(&pairs)
    }

    /// A reviewer gets credit for a finding that was merged into another's, and is expected to find the labels of its field.
    pub fn counts_for(&self, reviewer: &str) -> MatchCounts {
        let took_part = self.review.work.iter().any(|work| work.agent == reviewer);
        let counts = self.counts_of(
            &self.pairs,
            |reported| {
                reported.reviewer == reviewer
                    && matches!(reported.stage, Stage::Reported | Stage::Merged)
            },
            |label| match &label.reviewer {
                Some(field) if ![GENERAL, BASELINE].contains(&reviewer) => field == reviewer,
                field => took_part || field.as_deref() == Some(reviewer),
            },
        );
        MatchCounts {
            clean_reviews: if took_part { counts.clean_reviews } else { 0 },
            ..counts
        }
    }

    /// The reported remarks by the label that each stands for.
    pub fn matched(&self) -> BTreeMap<usize, usize> {
        self.matched_with(Stage::Reported)
    }

    fn matched_with(&self, stage: Stage) -> BTreeMap<usize, usize> {
        let stages = [Stage::Reported, stage];
        one_to_one(&self.pairs, |reported, _| {
            self.reviewed() && stages.contains(&self.review.remarks[reported].stage)
        })
    }

    pub fn describe(&self) -> String {
        let MatchCounts {
            findings,
            right_findings,
            labels,
            ..
        } = self.counts();
        let cost = render::dollars(self.review.cost.known_usd());
        match &self.review.status {
            CaseStatus::Reviewed if labels == 0 => {
                format!("{}, {cost}", counted(findings, "finding"))
            }
            CaseStatus::Reviewed => format!(
                "found {right_findings} of {labels} with {}, {cost}",
                counted(findings, "finding")
            ),
            CaseStatus::Skipped(reason) => format!("skipped: {reason}"),
            CaseStatus::Failed(reason) => format!("failed: {reason}"),
            CaseStatus::Gone(reason) => format!("gone: {reason}"),
            CaseStatus::NotRun => "not run".to_owned(),
        }
    }
}

/// The counts of each group that has code to review, in the order of the groups' names.
pub fn by_group<'t, 'c: 't>(
    trials: impl IntoIterator<Item = &'t Trial<'c>>,
    counts: impl Fn(&Trial) -> MatchCounts,
) -> Vec<MatchCounts> {
    let mut groups: BTreeMap<&str, MatchCounts> = BTreeMap::new();
    for trial in trials
        .into_iter()
        .filter(|trial| !matches!(trial.review.status, CaseStatus::Gone(_)))
    {
        let total = groups.entry(&trial.case.group).or_default();
        *total = *total + counts(trial);
    }
    groups.into_values().collect()
}

#[derive(Debug, Serialize)]
pub struct Quality {
    pub precision: Option<Estimate>,
    pub recall: Option<Estimate>,
    pub f1: Option<Estimate>,
    pub false_alarms: Option<Estimate>,
    pub wrong_blocks: Option<Estimate>,
    pub counts: MatchCounts,
}

impl Quality {
    pub fn of(groups: &[MatchCounts]) -> Self {
        Self {
            precision: estimate(groups, MatchCounts::precision),
            recall: estimate(groups, MatchCounts::recall),
            f1: estimate(groups, MatchCounts::f1),
            false_alarms: estimate(groups, MatchCounts::false_alarm_rate),
            wrong_blocks: estimate(groups, MatchCounts::wrong_block_rate),
            counts: groups.iter().copied().sum(),
        }
    }
}

/// A cost is `None` when a model has no price, and so is every mean over no review.
#[derive(Debug, Serialize)]
pub struct MeanUsage {
    pub cost_usd: Option<f64>,
    pub mean_cost_usd: Option<f64>,
    pub mean_seconds: Option<f64>,
    pub models: BTreeSet<String>,
}

impl MeanUsage {
    /// Of whole reviews, or of one agent's part in those that it worked on.
    pub fn of(trials: &[Trial], agent: Option<&str>) -> Self {
        let (mut cost, mut seconds, mut reviews, mut models) =
            (Cost::default(), 0.0, 0, BTreeSet::new());
        for review in trials
            .iter()
            .map(|trial| &trial.review)
            .filter(|review| review.ran())
        {
            let work = || {
                review
                    .work
                    .iter()
                    .filter(|work| agent.is_none_or(|agent| work.agent == agent))
            };
            models.extend(work().map(|work| work.model.clone()));
            let (its_cost, its_seconds) = match agent {
                // One that failed before any agent began would only make the mean look better.
                None if work().count() == 0 && matches!(review.status, CaseStatus::Failed(_)) => {
                    continue;
                }
                None => (review.cost, review.seconds),
                Some(_) if work().count() == 0 => continue,
                Some(_) => (
                    work().map(|work| work.cost).sum(),
                    work().map(|work| work.seconds).sum(),
                ),
            };
            (cost, seconds, reviews) = (cost + its_cost, seconds + its_seconds, reviews + 1);
        }
        let mean = |total: f64| (reviews > 0).then(|| total / f64::from(reviews));
        Self {
            cost_usd: cost.known_usd(),
            mean_cost_usd: cost.known_usd().and_then(mean),
            mean_seconds: mean(seconds),
            models,
        }
    }
}

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Removed {
    pub rightly: usize,
    /// Keeping it would have found a label that the review missed.
    pub wrongly: usize,
}

impl Removed {
    pub fn at(stage: Stage, trials: &[Trial]) -> Self {
        let mut removed = Self::default();
        for trial in trials.iter().filter(|trial| trial.reviewed()) {
            let lost = trial.matched_with(stage).len() - trial.matched().len();
            removed.wrongly += lost;
            let remarks = trial.review.remarks.iter();
            removed.rightly += remarks.filter(|each| each.stage == stage).count() - lost;
        }
        removed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::eval::case::Code;
    use crate::commands::eval::review::AgentWork;
    use crate::domain::Side;

    fn case(lines: &[u32]) -> Case {
        let label = |&line: &u32| Label {
            path: "a.rs".to_owned(),
            side: Side::New,
            line,
            end_line: line,
            reviewer: Some("security".to_owned()),
            description: String::new(),
        };
        Case {
            name: String::new(),
            group: String::new(),
            clean: lines.is_empty(),
            labels: lines.iter().map(label).collect(),
            kinds: Vec::new(),
            details: Default::default(),
            code: Code::Gone(String::new()),
        }
    }

    fn reported(line: u32, stage: Stage, reviewer: &str) -> ReportedFinding {
        ReportedFinding {
            stage,
            reviewer: reviewer.to_owned(),
            path: "a.rs".to_owned(),
            side: Side::New,
            line,
            end_line: line,
            severity: Some(Severity::Warning),
            title: String::new(),
            body: String::new(),
        }
    }

    fn trial(case: &Case, status: CaseStatus, remarks: Vec<ReportedFinding>) -> Trial<'_> {
        let pairs = matching::by_location(&remarks, &case.labels);
        Trial {
            case,
            repeat: 1,
            review: CaseReview {
                remarks,
                ..CaseReview::ended(status)
            },
            pairs,
        }
    }

    #[test]
    fn a_finding_matches_within_two_lines_on_the_same_side_of_the_same_file() {
        let case = case(&[10]);
        let at = |line| reported(line, Stage::Reported, "general");
        let found = |reported| {
            trial(&case, CaseStatus::Reviewed, vec![reported])
                .counts()
                .found_labels
        };
        assert_eq!([7, 8, 12, 13].map(|line| found(at(line))), [0, 1, 1, 0]);
        assert_eq!(
            found(ReportedFinding {
                end_line: 8,
                ..at(3)
            }),
            1
        );
        assert_eq!(
            found(ReportedFinding {
                side: Side::Old,
                ..at(10)
            }),
            0
        );
        assert_eq!(
            found(ReportedFinding {
                path: "b.rs".to_owned(),
                ..at(10)
            }),
            0
        );
        let twice = trial(&case, CaseStatus::Reviewed, vec![at(10), at(11)]).counts();
        assert_eq!((twice.precision(), twice.recall()), (Some(0.5), Some(1.0)));
    }

    #[test]
    fn a_review_that_did_not_finish_misses_its_labels_and_is_not_clean() {
        for status in [
            CaseStatus::Failed(String::new()),
            CaseStatus::Skipped(String::new()),
            CaseStatus::NotRun,
        ] {
            let right = vec![reported(10, Stage::Reported, "general")];
            assert_eq!(
                trial(&case(&[10]), status.clone(), right).counts(),
                MatchCounts {
                    labels: 1,
                    ..MatchCounts::default()
                }
            );
            assert_eq!(
                trial(&case(&[]), status, Vec::new()).counts(),
                MatchCounts::default()
            );
        }
    }

    #[test]
    fn a_removal_is_wrong_only_when_it_loses_a_label() {
        let case = case(&[10, 20]);
        let remarks = vec![
            reported(10, Stage::Reported, "code-quality"),
            reported(10, Stage::Merged, "security"),
            reported(10, Stage::Dropped, "release"),
            reported(20, Stage::Dropped, "release"),
            reported(21, Stage::Dropped, "release"),
            reported(40, Stage::Rejected, "release"),
        ];
        let trials = [trial(&case, CaseStatus::Reviewed, remarks)];
        let removed = [Stage::Merged, Stage::Dropped, Stage::Rejected]
            .map(|stage| Removed::at(stage, &trials));
        assert_eq!(
            removed.map(|each| (each.rightly, each.wrongly)),
            [(1, 0), (2, 1), (1, 0)]
        );
        let [security, quality] =
            ["security", "code-quality"].map(|name| trials[0].counts_for(name));
        assert_eq!(
            (security.precision(), security.recall()),
            (Some(1.0), Some(0.5))
        );
        assert_eq!((quality.precision(), quality.recall()), (Some(1.0), None));
    }

    #[test]
    fn one_model_with_no_price_makes_the_cost_unknown() {
        let case = case(&[]);
        let work = |agent: &str, usd, unpriced_tokens| AgentWork {
            agent: agent.to_owned(),
            model: String::new(),
            cost: Cost {
                usd,
                unpriced_tokens,
            },
            seconds: 1.0,
        };
        let mut mixed = trial(&case, CaseStatus::Reviewed, Vec::new());
        mixed.review.work = vec![work("security", 0.5, 0), work("release", 0.0, 900)];
        mixed.review.cost = mixed.review.work.iter().map(|work| work.cost).sum();
        let trials = [mixed, trial(&case, CaseStatus::NotRun, Vec::new())];
        let means = [None, Some("security"), Some("release")]
            .map(|agent| MeanUsage::of(&trials, agent).mean_cost_usd);
        assert_eq!(means, [None, Some(0.5), None]);
    }
}
