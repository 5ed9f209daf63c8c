//! Rates, their intervals, and the test for a difference. Pure and seeded.
//!
//! The unit is the group: a case with its twin and all their repeats. Repeats make a group's counts
//! steadier, but they are no new evidence about other changes.

use std::iter::Sum;
use std::ops::Add;

use serde::Serialize;

const SEED: u64 = 1;
const RESAMPLES: usize = 2000;
/// Up to so many differing groups, every way to swap them is tried. Beyond that, as many at random.
const EXACT_GROUPS: usize = 14;
const Z_95: f64 = 1.959_964;
pub const SIGNIFICANCE: f64 = 0.05;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct MatchCounts {
    pub findings: usize,
    pub right_findings: usize,
    pub labels: usize,
    pub found_labels: usize,
    /// Finished reviews of clean changes, and those of them with a finding and with a block.
    pub clean_reviews: usize,
    pub false_alarms: usize,
    pub wrong_blocks: usize,
}

impl Add for MatchCounts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            findings: self.findings + other.findings,
            right_findings: self.right_findings + other.right_findings,
            labels: self.labels + other.labels,
            found_labels: self.found_labels + other.found_labels,
            clean_reviews: self.clean_reviews + other.clean_reviews,
            false_alarms: self.false_alarms + other.false_alarms,
            wrong_blocks: self.wrong_blocks + other.wrong_blocks,
        }
    }
}

impl Sum for MatchCounts {
    fn sum<All: Iterator<Item = Self>>(all: All) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

/// `None` when there is nothing to divide by.
pub type Measure = fn(MatchCounts) -> Option<f64>;

fn share(part: usize, whole: usize) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

impl MatchCounts {
    pub fn precision(self) -> Option<f64> {
        share(self.right_findings, self.findings)
    }

    pub fn recall(self) -> Option<f64> {
        share(self.found_labels, self.labels)
    }

    /// Silence scores 0. One division of whole numbers, so that a score of exactly 0.6 meets a gate of 0.6.
    pub fn f1(self) -> Option<f64> {
        let both = self.right_findings * self.found_labels;
        let either = self.right_findings * self.labels + self.found_labels * self.findings;
        (self.labels > 0).then(|| share(2 * both, either).unwrap_or(0.0))
    }

    pub fn false_alarm_rate(self) -> Option<f64> {
        share(self.false_alarms, self.clean_reviews)
    }

    pub fn wrong_block_rate(self) -> Option<f64> {
        share(self.wrong_blocks, self.clean_reviews)
    }
}

/// With its 95% interval.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

/// A bootstrap over groups, widened to Wilson's interval for that many groups. Alone, a bootstrap of a
/// few perfect cases would claim certainty.
pub fn estimate(groups: &[MatchCounts], measure: Measure) -> Option<Estimate> {
    let value = measure(groups.iter().copied().sum())?;
    let mut random = fastrand::Rng::with_seed(SEED);
    let mut resample = || {
        groups
            .iter()
            .map(|_| groups[random.u32(..groups.len() as u32) as usize])
            .sum()
    };
    let mut values: Vec<f64> = (0..RESAMPLES).filter_map(|_| measure(resample())).collect();
    values.sort_by(f64::total_cmp);
    let tail = values.len() / 40;
    let measurable = groups
        .iter()
        .filter(|group| measure(**group).is_some())
        .count();
    let (low, high) = wilson(value, measurable as f64);
    Some(Estimate {
        value,
        low: low.min(*values.get(tail)?).clamp(0.0, value),
        high: high.max(values[values.len() - 1 - tail]).clamp(value, 1.0),
    })
}

fn wilson(rate: f64, count: f64) -> (f64, f64) {
    let weight = Z_95 * Z_95 / count;
    let centre = rate + weight / 2.0;
    let reach = Z_95 * ((rate * (1.0 - rate) + weight / 4.0) / count).sqrt();
    (
        (centre - reach) / (1.0 + weight),
        (centre + reach) / (1.0 + weight),
    )
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Difference {
    /// The second less the first.
    pub value: f64,
    /// The chance of a difference this large, either way, between equal reviewers.
    pub p: f64,
    pub more_than_noise: bool,
}

/// A paired permutation test: between equal reviewers, swapping their results on any group changes nothing.
pub fn difference(groups: &[(MatchCounts, MatchCounts)], measure: Measure) -> Option<Difference> {
    let (same, differing): (Vec<_>, Vec<_>) =
        groups.iter().partition(|(first, second)| first == second);
    let common: MatchCounts = same
        .into_iter()
        .map(|(first, _): (MatchCounts, MatchCounts)| first)
        .sum();
    let gap = |swapped: &mut dyn FnMut(usize) -> bool| {
        let (mut firsts, mut seconds) = (common, common);
        for (index, &(first, second)) in differing.iter().enumerate() {
            let (first, second) = if swapped(index) {
                (second, first)
            } else {
                (first, second)
            };
            (firsts, seconds) = (firsts + first, seconds + second);
        }
        Some(measure(seconds)? - measure(firsts)?)
    };
    let value = gap(&mut |_| false)?;
    let exact = differing.len() <= EXACT_GROUPS;
    let rounds = 1_usize << differing.len().min(EXACT_GROUPS);
    let mut random = fastrand::Rng::with_seed(SEED);
    // Round 0 is what was seen, so p is never 0. A swap that leaves the measure undefined counts against a claim.
    let as_large = (0..rounds).filter(|round| {
        let gap = gap(&mut |index| {
            if exact {
                round >> index & 1 == 1
            } else {
                *round > 0 && random.bool()
            }
        });
        gap.is_none_or(|gap| gap.abs() >= value.abs() - 1e-12)
    });
    let p = as_large.count() as f64 / rounds as f64;
    Some(Difference {
        value,
        p,
        more_than_noise: p < SIGNIFICANCE,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(found: usize, labels: usize) -> MatchCounts {
        MatchCounts {
            findings: found,
            right_findings: found,
            found_labels: found,
            labels,
            ..MatchCounts::default()
        }
    }

    #[test]
    fn a_small_perfect_sample_claims_no_certainty() {
        let Estimate { value, low, high } =
            estimate(&[found(1, 1); 10], MatchCounts::recall).unwrap();
        // Wilson's lower bound for 10 of 10 is 10 / (10 + 1.96²).
        assert!(
            value == 1.0 && high == 1.0 && (low - 0.7225).abs() < 1e-4,
            "{low}"
        );
        let silent = estimate(&[found(0, 1); 10], MatchCounts::f1).unwrap();
        assert!(silent.value == 0.0 && (silent.high - 0.2775).abs() < 1e-4);
        assert_eq!(estimate(&[found(0, 1); 10], MatchCounts::precision), None);
        assert_eq!(estimate(&[], MatchCounts::f1), None);
    }

    #[test]
    fn repeating_the_same_cases_does_not_narrow_an_interval() {
        let repeated = |times| [[found(times, times); 6], [found(0, times); 6]].concat();
        assert_eq!(
            estimate(&repeated(1), MatchCounts::f1),
            estimate(&repeated(20), MatchCounts::f1)
        );
    }

    #[test]
    fn one_case_that_holds_most_labels_widens_the_interval() {
        let groups = [vec![found(100, 100)], vec![found(0, 1); 19]].concat();
        assert_eq!(estimate(&groups, MatchCounts::recall).unwrap().low, 0.0);
    }

    #[test]
    fn intervals_cover_the_truth_when_repeats_agree_with_each_other() {
        let mut random = fastrand::Rng::with_seed(2);
        let covers = |_: &u32| {
            let groups: Vec<_> = (0..12)
                .map(|_| found(if random.f64() < 0.8 { 5 } else { 0 }, 5))
                .collect();
            let Estimate { low, high, .. } = estimate(&groups, MatchCounts::recall).unwrap();
            (low..=high).contains(&0.8)
        };
        assert!((0..200).filter(covers).count() >= 188);
    }

    #[test]
    fn with_one_label_a_case_the_test_is_the_exact_sign_test() {
        let p = |wins: usize, losses: usize| {
            let (hit, miss) = (found(1, 1), found(0, 1));
            let groups = [
                vec![(miss, hit); wins],
                vec![(hit, miss); losses],
                vec![(hit, hit); 7],
            ]
            .concat();
            difference(&groups, MatchCounts::recall).unwrap().p
        };
        assert_eq!(
            [p(0, 0), p(5, 0), p(6, 0), p(0, 6)],
            [1.0, 2.0 / 32.0, 2.0 / 64.0, 2.0 / 64.0]
        );
        assert_eq!(p(8, 2), 2.0 * (1.0 + 10.0 + 45.0) / 1024.0);
        // Sampled: the exact value for 15 against 5 is 0.0414.
        assert!((p(15, 5) - 0.0414).abs() < 0.005);
        assert!(p(40, 0) > 0.0);
    }

    #[test]
    fn many_repeats_of_a_few_cases_prove_no_difference() {
        let seen = difference(&[(found(0, 50), found(50, 50)); 3], MatchCounts::f1).unwrap();
        assert_eq!(
            seen,
            Difference {
                value: 1.0,
                p: 0.25,
                more_than_noise: false
            }
        );
    }
}
