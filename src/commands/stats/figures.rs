//! The figures, as `--format json` gives them. Programs read it, so a field may be added but never renamed or removed.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::domain::{FindingStatus, PublishedFinding, RunRecord, Severity, Time, Usage};

#[derive(Debug, Serialize)]
pub struct Stats {
    pub schema: u32,
    pub scope: String,
    pub since: Option<Time>,
    pub generated_at: Time,
    /// Those with a run, a finding or a break glass in the period.
    pub merge_requests: usize,
    pub merge_requests_scanned: usize,
    pub merge_requests_unreadable: usize,
    pub merge_requests_damaged: usize,
    pub merge_requests_newer_format: usize,
    pub merge_requests_untrusted: usize,
    /// Those that got no verdict although nothing failed: a rule skipped them, or they held nothing to review.
    pub merge_requests_skipped: usize,
    /// Those with no trace of a review at any time.
    pub merge_requests_unreviewed: usize,
    #[serde(flatten)]
    pub bill: Bill,
    pub incomplete_runs: usize,
    /// Runs that gave no whole review.
    pub failed_runs: usize,
    /// Those of them that failed for a missing or refused key, or a broken configuration.
    pub setup_failures: usize,
    pub tokens: Usage,
    /// The part of the prompt tokens that was read from a cache.
    pub cache_share: Option<f64>,
    pub break_glass: usize,
    /// The last verdict of each merge request.
    pub verdicts: BTreeMap<&'static str, usize>,
    pub findings: Findings,
    pub tiers: Vec<Row<TierRuns>>,
    pub periods: Vec<Row<Bill>>,
    pub period: &'static str,
    pub projects: Vec<Row<ProjectTotals>>,
    pub reviewers: Vec<Row<Findings>>,
    pub severities: Vec<Row<Findings>>,
    pub rules: Vec<Row<Findings>>,
    pub overrides: Vec<Override>,
    /// The merge requests whose last verdict is a block, and those whose last run failed.
    pub blocked: Vec<ListedMergeRequest>,
    pub failed: Vec<ListedMergeRequest>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Row<T> {
    pub name: String,
    #[serde(flatten)]
    pub figures: T,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Bill {
    pub runs: usize,
    /// `None` when a model had no price: unknown is never zero.
    pub cost_usd: Option<f64>,
    /// What is known to have been spent, whatever else was.
    pub priced_cost_usd: f64,
    pub unpriced_runs: usize,
}

impl Default for Bill {
    fn default() -> Self {
        Self {
            runs: 0,
            cost_usd: Some(0.0),
            priced_cost_usd: 0.0,
            unpriced_runs: 0,
        }
    }
}

impl Bill {
    pub fn of<'a>(runs: impl IntoIterator<Item = &'a RunRecord>) -> Self {
        let mut bill = Self::default();
        for run in runs {
            bill.add(Self {
                runs: 1,
                cost_usd: run.cost_usd,
                priced_cost_usd: run.cost_usd.unwrap_or(0.0),
                unpriced_runs: usize::from(run.cost_usd.is_none()),
            });
        }
        bill
    }

    pub fn add(&mut self, other: Self) {
        self.runs = self.runs.saturating_add(other.runs);
        self.unpriced_runs += other.unpriced_runs;
        // Rounding keeps the noise of binary fractions out of the output.
        self.priced_cost_usd = ((self.priced_cost_usd + other.priced_cost_usd) * 1e9).round() / 1e9;
        self.cost_usd = self
            .cost_usd
            .and(other.cost_usd)
            .map(|_| self.priced_cost_usd);
    }
}

#[derive(Debug, Default, Serialize)]
pub struct ProjectTotals {
    pub merge_requests: usize,
    #[serde(flatten)]
    pub bill: Bill,
    pub findings: usize,
    pub break_glass: usize,
    pub failed_runs: usize,
    /// The token could not read some or all of its merge requests, so these figures may be too low.
    pub unreadable: bool,
}

#[derive(Debug, Serialize)]
pub struct TierRuns {
    #[serde(flatten)]
    pub bill: Bill,
    /// Over the runs that have a price.
    pub run_cost_usd: Option<Percentiles>,
    pub seconds: Option<Percentiles>,
    pub cache_share: Option<f64>,
}

impl TierRuns {
    pub fn of(runs: &[&RunRecord]) -> Self {
        Self {
            bill: Bill::of(runs.iter().copied()),
            run_cost_usd: Percentiles::of(runs.iter().filter_map(|run| run.cost_usd)),
            seconds: Percentiles::of(runs.iter().map(|run| run.seconds)),
            cache_share: cache_share(tokens(runs.iter().copied())),
        }
    }
}

pub fn tokens<'a>(runs: impl IntoIterator<Item = &'a RunRecord>) -> Usage {
    let mut total = Usage::default();
    runs.into_iter().for_each(|run| total += run.usage);
    total
}

pub fn cache_share(usage: Usage) -> Option<f64> {
    (usage.prompt() > 0).then(|| usage.cache_read as f64 / usage.prompt() as f64)
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p90: f64,
    pub p95: f64,
    pub p99: f64,
}

impl Percentiles {
    /// By nearest rank, so each is a value that occurred.
    fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<f64> = values.collect();
        values.sort_by(f64::total_cmp);
        let at = |percent: usize| values[(values.len() * percent).div_ceil(100) - 1];
        (!values.is_empty()).then(|| Self {
            p50: at(50),
            p90: at(90),
            p95: at(95),
            p99: at(99),
        })
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Findings {
    pub total: usize,
    pub critical: usize,
    pub warning: usize,
    pub suggestion: usize,
    pub open: usize,
    pub fixed: usize,
    pub dismissed: usize,
    pub withdrawn: usize,
}

impl Findings {
    pub fn count(&mut self, published: &PublishedFinding) {
        self.total += 1;
        *match published.finding.severity {
            Severity::Critical => &mut self.critical,
            Severity::Warning => &mut self.warning,
            Severity::Suggestion => &mut self.suggestion,
        } += 1;
        *match published.status {
            FindingStatus::Open => &mut self.open,
            // Someone changed the code and then closed the thread.
            FindingStatus::Fixed { .. }
            | FindingStatus::Dismissed {
                code_gone: true, ..
            } => &mut self.fixed,
            FindingStatus::Dismissed { .. } => &mut self.dismissed,
            FindingStatus::Withdrawn { .. } => &mut self.withdrawn,
        } += 1;
    }
}

#[derive(Debug, Serialize)]
pub struct ListedMergeRequest {
    /// As `group/project!7`.
    pub name: String,
    pub url: String,
    /// `open`, `merged` or `closed`.
    pub state: &'static str,
    /// Of its last run.
    pub at: Time,
    pub reason: String,
}

/// One break glass.
#[derive(Debug, Serialize)]
pub struct Override {
    /// The merge request, as `group/project!7`.
    pub name: String,
    /// Of the comment.
    pub url: String,
    pub by: String,
    pub at: Time,
    pub reason: String,
}
