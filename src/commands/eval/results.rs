//! An evaluation's scores, comparisons and gates, in the shape of `eval.json`. Pure.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::case::{Label, Traffic};
use super::review::{CaseStatus, ReportedFinding, Stage};
use super::schedule::{EvalRun, Evaluation};
use super::score::{MeanUsage, Quality, Removed, Trial, by_group};
use super::statistics::{Difference, Estimate, MatchCounts, difference, estimate};

#[derive(Debug, Clone, Copy)]
pub struct Gates {
    pub min_f1: Option<f64>,
    pub max_false_alarms: Option<f64>,
}

#[derive(Serialize)]
pub struct Results {
    schema: u32,
    version: &'static str,
    pub source: String,
    pub notes: Vec<String>,
    pub cases: usize,
    pub repeats: u32,
    pub judge: Option<String>,
    /// Every review has finished, or its commits are gone.
    pub complete: bool,
    pub spent_usd: Option<f64>,
    pub configurations: Vec<Score>,
    pub comparisons: Vec<ConfigComparison>,
    pub gates: Vec<GateResult>,
}

#[derive(Serialize)]
pub struct Score {
    pub name: String,
    pub reviews: CaseCounts,
    #[serde(flatten)]
    pub overall: PartScore,
    /// With a judge, what the score would be without one.
    pub f1_by_location: Option<Estimate>,
    pub reviewers: BTreeMap<String, PartScore>,
    pub kinds: BTreeMap<String, Quality>,
    pub removed: Removals,
    pub monthly: Option<Monthly>,
    pub trials: Vec<Detail>,
}

#[derive(Serialize)]
pub struct PartScore {
    #[serde(flatten)]
    pub quality: Quality,
    #[serde(flatten)]
    pub usage: MeanUsage,
}

#[derive(Default, Serialize)]
pub struct CaseCounts {
    pub reviewed: usize,
    pub skipped: usize,
    pub failed: usize,
    pub gone: usize,
    pub not_run: usize,
}

#[derive(Serialize)]
pub struct Removals {
    pub evidence_check: Removed,
    pub coordinator_dropped: Removed,
    pub coordinator_merged: Removed,
}

#[derive(Serialize)]
pub struct Monthly {
    pub merge_requests: usize,
    pub mean_pushes: f64,
    /// If later pushes cost nothing, and if each costs as much as the first.
    pub low_usd: Option<f64>,
    pub high_usd: Option<f64>,
}

#[derive(Serialize)]
pub struct Detail {
    pub case: String,
    pub repeat: u32,
    #[serde(flatten)]
    pub status: CaseStatus,
    pub blocks: bool,
    pub cost_usd: Option<f64>,
    pub seconds: f64,
    pub missed: Vec<Label>,
    pub findings: Vec<Scored>,
}

#[derive(Serialize)]
pub struct Scored {
    #[serde(flatten)]
    pub reported: ReportedFinding,
    /// The description of the label that it stands for.
    pub label: Option<String>,
}

/// Each difference is `other` less `first`.
#[derive(Serialize)]
pub struct ConfigComparison {
    pub first: String,
    pub other: String,
    /// Cases, counting twins as one, that both reviewed.
    pub paired_cases: usize,
    pub differing_cases: usize,
    pub f1: Option<Difference>,
    pub precision: Option<Difference>,
    pub recall: Option<Difference>,
    pub false_alarms: Option<Difference>,
}

#[derive(Serialize)]
pub struct GateResult {
    pub flag: &'static str,
    pub limit: f64,
    pub value: Option<f64>,
    /// `None` when a review is missing or there is nothing to measure, which is no pass.
    pub passed: Option<bool>,
}

impl Results {
    pub fn new(evaluation: &Evaluation, eval_run: &EvalRun, gates: Gates) -> Self {
        let Evaluation {
            suite,
            eval_configs,
            judge,
            ..
        } = evaluation;
        let named = || {
            eval_configs
                .iter()
                .map(|eval_config| &eval_config.name)
                .zip(&eval_run.trials)
        };
        let scores: Vec<Score> = named()
            .map(|(name, trials)| Score::new(name, trials, judge.is_some(), suite.traffic))
            .collect();
        let compare = |(name, trials): (&String, &Vec<Trial>)| {
            ConfigComparison::new((&eval_configs[0].name, &eval_run.trials[0]), (name, trials))
        };
        let finished = |Score { reviews, .. }: &Score| {
            reviews.failed + reviews.not_run == 0 && reviews.reviewed + reviews.skipped > 0
        };
        Self {
            schema: 1,
            version: env!("CARGO_PKG_VERSION"),
            source: suite.name.clone(),
            notes: suite.notes.clone(),
            cases: suite.cases.len(),
            repeats: evaluation.repeats,
            judge: judge.as_ref().map(|judge| judge.model().to_owned()),
            complete: scores.iter().all(finished),
            spent_usd: eval_run.spent.known_usd(),
            comparisons: named().skip(1).map(compare).collect(),
            gates: gates.apply(&scores[0]),
            configurations: scores,
        }
    }

    pub fn exit_code(&self) -> u8 {
        let any = |passed| self.gates.iter().any(|gate| gate.passed == passed);
        if any(Some(false)) {
            1
        } else if any(None) || !self.complete {
            3
        } else {
            0
        }
    }
}

impl Gates {
    fn apply(self, score: &Score) -> Vec<GateResult> {
        let (counts, reviews) = (score.overall.quality.counts, &score.reviews);
        let all_reviewed = reviews.failed + reviews.gone + reviews.not_run == 0;
        let gate = |flag, limit: Option<f64>, value: Option<f64>, holds: fn(&f64, &f64) -> bool| {
            let limit = limit?;
            let passed = value
                .filter(|_| all_reviewed)
                .map(|value| holds(&value, &limit));
            Some(GateResult {
                flag,
                limit,
                value,
                passed,
            })
        };
        let gates = [
            gate("--min-f1", self.min_f1, counts.f1(), f64::ge),
            gate(
                "--max-false-alarms",
                self.max_false_alarms,
                counts.false_alarm_rate(),
                f64::le,
            ),
        ];
        gates.into_iter().flatten().collect()
    }
}

impl Score {
    fn new(name: &str, trials: &[Trial], judged: bool, traffic: Option<Traffic>) -> Self {
        let mut reviews = CaseCounts::default();
        for trial in trials {
            *match trial.review.status {
                CaseStatus::Reviewed => &mut reviews.reviewed,
                CaseStatus::Skipped(_) => &mut reviews.skipped,
                CaseStatus::Failed(_) => &mut reviews.failed,
                CaseStatus::Gone(_) => &mut reviews.gone,
                CaseStatus::NotRun => &mut reviews.not_run,
            } += 1;
        }
        let agents: BTreeSet<&String> = trials
            .iter()
            .flat_map(|trial| &trial.review.work)
            .map(|work| &work.agent)
            .collect();
        let reviewer = |name: &String| {
            let quality = Quality::of(&by_group(trials, |trial| trial.counts_for(name)));
            let usage = MeanUsage::of(trials, Some(name));
            (name.clone(), PartScore { quality, usage })
        };
        let kinds: BTreeSet<&String> = trials.iter().flat_map(|trial| &trial.case.kinds).collect();
        let kind = |kind: &String| {
            let trials = trials
                .iter()
                .filter(|trial| trial.case.kinds.contains(kind));
            let groups = by_group(trials, |trial| trial.counts());
            (kind.clone(), Quality::of(&groups))
        };
        let usage = MeanUsage::of(trials, None);
        let monthly = traffic.map(|traffic| {
            let merge_requests = traffic.opened_in_30_days;
            let low_usd = usage.mean_cost_usd.map(|mean| mean * merge_requests as f64);
            Monthly {
                merge_requests,
                mean_pushes: traffic.mean_pushes,
                low_usd,
                high_usd: low_usd.map(|low| low * traffic.mean_pushes),
            }
        });
        let by_location = || {
            estimate(
                &by_group(trials, |trial| trial.counts_by_location()),
                MatchCounts::f1,
            )
        };
        Self {
            name: name.to_owned(),
            reviews,
            overall: PartScore {
                quality: Quality::of(&by_group(trials, |trial| trial.counts())),
                usage,
            },
            f1_by_location: judged.then(by_location).flatten(),
            reviewers: agents.into_iter().map(reviewer).collect(),
            kinds: kinds.into_iter().map(kind).collect(),
            removed: Removals {
                evidence_check: Removed::at(Stage::Rejected, trials),
                coordinator_dropped: Removed::at(Stage::Dropped, trials),
                coordinator_merged: Removed::at(Stage::Merged, trials),
            },
            monthly,
            trials: trials.iter().map(Detail::new).collect(),
        }
    }
}

impl Detail {
    fn new(trial: &Trial) -> Self {
        let (Trial { case, review, .. }, matched) = (trial, trial.matched());
        let missed = case
            .labels
            .iter()
            .enumerate()
            .filter(|(index, _)| !matched.contains_key(index));
        let scored = |(index, reported): (usize, &ReportedFinding)| Scored {
            reported: reported.clone(),
            label: matched
                .iter()
                .find(|(_, holder)| **holder == index)
                .map(|(label, _)| case.labels[*label].description.clone()),
        };
        Self {
            case: case.name.clone(),
            repeat: trial.repeat,
            status: review.status.clone(),
            blocks: review.blocks,
            cost_usd: review.cost.known_usd().filter(|_| review.ran()),
            seconds: review.seconds,
            missed: missed.map(|(_, label)| label.clone()).collect(),
            findings: review.remarks.iter().enumerate().map(scored).collect(),
        }
    }
}

impl ConfigComparison {
    /// A failure counts against its configuration. A review that only one of them got to is left out of both.
    fn new((first, firsts): (&str, &[Trial]), (other, others): (&str, &[Trial])) -> Self {
        let both = firsts
            .iter()
            .zip(others)
            .filter(|(first, other)| first.review.ran() && other.review.ran());
        let (firsts, others): (Vec<&Trial>, Vec<&Trial>) = both.unzip();
        let [firsts, others] =
            [firsts, others].map(|trials| by_group(trials, |trial| trial.counts()));
        let groups: Vec<(MatchCounts, MatchCounts)> = firsts.into_iter().zip(others).collect();
        Self {
            first: first.to_owned(),
            other: other.to_owned(),
            paired_cases: groups.len(),
            differing_cases: groups
                .iter()
                .filter(|(first, other)| first != other)
                .count(),
            f1: difference(&groups, MatchCounts::f1),
            precision: difference(&groups, MatchCounts::precision),
            recall: difference(&groups, MatchCounts::recall),
            false_alarms: difference(&groups, MatchCounts::false_alarm_rate),
        }
    }
}
