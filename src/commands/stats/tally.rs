//! Adds up merge requests, one at a time.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use chrono::{Datelike, NaiveDate, Weekday};

use super::figures::{
    Bill, Findings, ListedMergeRequest, Override, ProjectTotals, Row, Stats, TierRuns, cache_share,
    tokens,
};
use crate::commands::scan::Scanned;
use crate::decide::reconcile::ReviewHistory;
use crate::domain::{
    MergeRequest, MergeRequestState, PublishedFinding, RunFailure, RunRecord, Severity,
    StoredState, Tier, Time, Verdict, counted,
};
use crate::sanitize::{Redactor, one_line};

const SCHEMA: u32 = 1;
/// The name of the row for runs in which no specialist read code.
pub(super) const NO_TIER: &str = "none";

#[derive(Default)]
pub struct Tally {
    since: Option<Time>,
    redactor: Redactor,
    runs: Vec<RunRecord>,
    /// Merge requests with runs in the period that are known only as a sum.
    shortened: usize,
    verdicts: BTreeMap<&'static str, usize>,
    findings: Findings,
    projects: BTreeMap<String, ProjectTotals>,
    reviewers: BTreeMap<String, Findings>,
    severities: BTreeMap<Severity, Findings>,
    rules: BTreeMap<String, Findings>,
    overrides: Vec<Override>,
    blocked: Vec<ListedMergeRequest>,
    failed: Vec<ListedMergeRequest>,
    skipped: usize,
    unreviewed: usize,
}

impl Tally {
    pub fn new(since: Option<Time>, redactor: Redactor) -> Self {
        Self {
            since,
            redactor,
            ..Self::default()
        }
    }

    fn covers(&self, time: Time) -> bool {
        self.since.is_none_or(|since| time >= since)
    }

    /// All text passes through here, so no format can show a secret or a control character.
    fn clean(&self, text: &str) -> String {
        self.redactor.redact(&one_line(text)).into_owned()
    }

    pub fn add(
        &mut self,
        project: &str,
        request: &MergeRequest,
        history: &ReviewHistory,
        note_url: impl Fn(u64) -> String,
    ) {
        let state = &history.state;
        let runs: Vec<&RunRecord> = state
            .runs
            .iter()
            .filter(|run| self.covers(run.at))
            .collect();
        let in_period = |published: &&PublishedFinding| {
            self.covers(raised_at(published, history).unwrap_or(request.created_at))
        };
        let findings: Vec<&PublishedFinding> = state
            .findings
            .iter()
            .filter(|each| each.finding.handling.is_ordinary())
            .filter(in_period)
            .collect();
        let overrides = state.overrides.iter().filter(|each| self.covers(each.at));
        let overrides: Vec<Override> = overrides
            .map(|each| Override {
                name: self.clean(&format!("{project}!{}", request.iid)),
                url: self.clean(&note_url(each.note)),
                by: self.clean(&each.by),
                at: each.at,
                reason: self.clean(&each.reason),
            })
            .collect();
        if runs.is_empty() && findings.is_empty() && overrides.is_empty() {
            let has_no_trace = history.summary_thread().is_none()
                && state.runs.is_empty()
                && state.findings.is_empty();
            self.unreviewed += usize::from(has_no_trace);
            return;
        }

        let mut bill = Bill::of(runs.iter().copied());
        if runs.len() == state.runs.len() {
            self.shortened += usize::from(state.forgotten_runs > 0);
            if state.forgotten_runs == 0 || self.covers(request.created_at) {
                bill.add(remainder(state, &bill));
            }
        }
        let totals = self.projects.entry(self.clean(project)).or_default();
        totals.merge_requests += 1;
        totals.bill.add(bill);
        totals.findings += findings.len();
        totals.break_glass += overrides.len();
        totals.failed_runs += runs.iter().filter(|run| failure_of(run).is_some()).count();
        self.list(project, request, state);

        let verdict = state.verdict.map_or("none", |verdict| verdict.name());
        *self.verdicts.entry(verdict).or_default() += 1;
        self.runs.extend(runs.into_iter().cloned());
        self.overrides.extend(overrides);
        findings
            .into_iter()
            .for_each(|published| self.count(published));
    }

    /// Notes a merge request that is blocked, failed or skipped, as its last run left it.
    fn list(&mut self, project: &str, request: &MergeRequest, state: &StoredState) {
        let Some(last) = state.runs.last() else {
            return;
        };
        let (name, url) = (
            self.clean(&format!("{project}!{}", request.iid)),
            self.clean(&request.web_url),
        );
        let listed = |reason: &str| ListedMergeRequest {
            name: name.clone(),
            url: url.clone(),
            state: match request.state {
                MergeRequestState::Open => "open",
                MergeRequestState::Merged => "merged",
                MergeRequestState::Closed => "closed",
            },
            at: last.at,
            reason: reason.to_owned(),
        };
        if state.verdict == Some(Verdict::SignificantConcerns) {
            let blocks = |each: &&PublishedFinding| each.is_open() && each.finding.blocks();
            let count = state.findings.iter().filter(blocks).count();
            self.blocked
                .push(listed(&counted(count, "critical finding")));
        }
        match state.failure.or(failure_of(last)) {
            Some(RunFailure::Setup) => self.failed.push(listed("a key or a setting")),
            Some(RunFailure::Unfinished) => self.failed.push(listed("did not finish")),
            None => self.skipped += usize::from(state.verdict.is_none()),
        }
    }

    fn count(&mut self, published: &PublishedFinding) {
        let finding = &published.finding;
        self.findings.count(published);
        let reviewer = self.clean(&finding.reviewer);
        self.reviewers.entry(reviewer).or_default().count(published);
        self.severities
            .entry(finding.severity)
            .or_default()
            .count(published);
        if let Some(rule) = finding.rule_id() {
            self.rules
                .entry(self.clean(rule))
                .or_default()
                .count(published);
        }
    }

    pub fn finish(mut self, scope: &str, scanned: &Scanned, now: Time) -> Stats {
        let mut warnings: Vec<String> = scanned
            .warnings()
            .iter()
            .map(|each| self.clean(each))
            .collect();
        if self.shortened > 0 {
            warnings.push(format!(
                "The oldest runs of {} are kept only as a sum. They are in no tier or period, and in the totals only if the merge request was opened in the period.",
                counted(self.shortened, "merge request")
            ));
        }
        for (path, is_readable) in &scanned.projects {
            self.projects
                .entry(self.clean(path))
                .or_default()
                .unreadable = !is_readable;
        }
        self.blocked.sort_by_key(|each| Reverse(each.at));
        self.failed.sort_by_key(|each| Reverse(each.at));
        let failures = || self.runs.iter().filter_map(failure_of);
        let mut bill = Bill::default();
        self.projects.values().for_each(|each| bill.add(each.bill));
        let mut projects = rows(self.projects);
        let cost = |row: &Row<ProjectTotals>| row.figures.bill.priced_cost_usd;
        projects.sort_by(|one, other| cost(other).total_cmp(&cost(one)));
        let most_first = |counts| {
            let mut rows: Vec<Row<Findings>> = rows(counts);
            rows.sort_by_key(|row| Reverse(row.figures.total));
            rows
        };
        let worst_first = self.severities.into_iter().rev();
        self.overrides.sort_by_key(|each| Reverse(each.at));
        let (period, periods) = periods(&self.runs);
        let tokens = tokens(&self.runs);
        Stats {
            schema: SCHEMA,
            scope: scope.to_owned(),
            since: self.since,
            generated_at: now,
            merge_requests: self.verdicts.values().sum(),
            merge_requests_scanned: scanned.listed,
            merge_requests_unreadable: scanned.unreadable.len(),
            merge_requests_damaged: scanned.damaged.len(),
            merge_requests_newer_format: scanned.newer_format.len(),
            merge_requests_untrusted: scanned.untrusted.values().sum(),
            merge_requests_skipped: self.skipped,
            merge_requests_unreviewed: self.unreviewed,
            bill,
            failed_runs: failures().count(),
            setup_failures: failures()
                .filter(|failure| *failure == RunFailure::Setup)
                .count(),
            incomplete_runs: self.runs.iter().filter(|run| !run.complete).count(),
            tokens,
            cache_share: cache_share(tokens),
            break_glass: self.overrides.len(),
            verdicts: self.verdicts,
            findings: self.findings,
            tiers: tiers(&self.runs),
            periods,
            period,
            projects,
            reviewers: most_first(self.reviewers),
            severities: rows(
                worst_first.map(|(severity, each)| (severity.name().to_owned(), each)),
            ),
            rules: most_first(self.rules),
            overrides: self.overrides,
            blocked: self.blocked,
            failed: self.failed,
            warnings,
        }
    }
}

/// Records from before failures were stored say only that a run was not complete.
fn failure_of(run: &RunRecord) -> Option<RunFailure> {
    run.failure
        .or((!run.complete).then_some(RunFailure::Unfinished))
}

/// A run that ended before its summary left only the thread to tell.
fn raised_at(published: &PublishedFinding, history: &ReviewHistory) -> Option<Time> {
    let recorded = history.state.raised.get(&published.finding.id).copied();
    recorded.or_else(|| Some(history.thread_of(published)?.notes.first()?.created_at))
}

/// What a merge request's totals hold beyond its records: forgotten runs, and the priced part of unpriced ones.
fn remainder(state: &StoredState, recorded: &Bill) -> Bill {
    let usd = (state.spent_usd - recorded.priced_cost_usd).max(0.0);
    Bill {
        runs: state.forgotten_runs,
        cost_usd: (state.unpriced_tokens == 0).then_some(usd),
        priced_cost_usd: usd,
        unpriced_runs: 0,
    }
}

fn rows<T>(named: impl IntoIterator<Item = (String, T)>) -> Vec<Row<T>> {
    let row = |(name, figures)| Row { name, figures };
    named.into_iter().map(row).collect()
}

fn tiers(runs: &[RunRecord]) -> Vec<Row<TierRuns>> {
    let row = |tier: Option<Tier>| {
        let runs: Vec<&RunRecord> = runs.iter().filter(|run| run.tier == tier).collect();
        let name = tier.map_or(NO_TIER, Tier::name).to_owned();
        (!runs.is_empty()).then(|| (name, TierRuns::of(&runs)))
    };
    let all = [
        Some(Tier::Trivial),
        Some(Tier::Lite),
        Some(Tier::Full),
        None,
    ];
    rows(all.into_iter().filter_map(row))
}

/// Days, weeks or months, whichever gives a readable number. Each is named by its first day.
fn periods(runs: &[RunRecord]) -> (&'static str, Vec<Row<Bill>>) {
    let days = runs.iter().map(|run| run.at.date_naive());
    let Some((first, last)) = days.clone().min().zip(days.max()) else {
        return ("day", Vec::new());
    };
    let (period, start): (_, fn(NaiveDate) -> NaiveDate) = match (last - first).num_days() {
        0..=14 => ("day", |day| day),
        15..=120 => ("week", |day| day.week(Weekday::Mon).first_day()),
        _ => ("month", |day| day.with_day(1).unwrap_or(day)),
    };
    let every_day = first.iter_days().take_while(|day| *day <= last);
    let mut bills: BTreeMap<NaiveDate, Bill> =
        every_day.map(|day| (start(day), Bill::default())).collect();
    for run in runs {
        bills
            .entry(start(run.at.date_naive()))
            .or_default()
            .add(Bill::of([run]));
    }
    (
        period,
        rows(bills.into_iter().map(|(day, bill)| (day.to_string(), bill))),
    )
}
