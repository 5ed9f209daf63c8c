//! `report.html`: why a review said what it said, and why it missed what it missed.
//!
//! Every list and every text has a bound, so the page stays small whatever the run. `report.json` has the rest.

mod agents;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use serde_json::{Value, json};

use crate::domain::{
    Candidate, CandidateOutcome, FileOutcome, FindingStatus, Handling, PublishedFinding,
    RecordedEvent, Report, RunEvent, Severity, Side, Verdict, counted,
};
use crate::sanitize::{Redactor, clip, terminal};
use crate::view::page::{self, Tone};
use crate::view::render;

const MAX_FINDINGS: usize = 150;
const MAX_FILES: usize = 300;
const MAX_NOTES: usize = 40;
const LINE_CHARS: usize = 300;
const PROSE_CHARS: usize = 2000;

/// Cleans, redacts and shortens untrusted text for the page.
struct Text<'a>(&'a Redactor);

impl Text<'_> {
    /// In this order: a hidden character or a cut would keep a secret from being recognised.
    fn within(&self, text: &str, chars: usize) -> String {
        clip(&self.0.redact(&terminal(text)), chars).into_owned()
    }

    fn line(&self, text: &str) -> String {
        self.within(text, LINE_CHARS)
    }

    fn prose(&self, text: &str) -> String {
        self.within(text, PROSE_CHARS)
    }

    fn place(&self, path: &str, side: Side, line: u32) -> String {
        let removed = if side == Side::Old { " (removed)" } else { "" };
        format!("{}:{line}{removed}", self.line(path))
    }
}

/// The first few items, and how many more there are.
fn first<T>(items: impl IntoIterator<Item = T>, max: usize, show: impl Fn(T) -> Value) -> Value {
    let mut items = items.into_iter();
    let shown: Vec<Value> = items.by_ref().take(max).map(show).collect();
    json!({"shown": shown, "more": items.count()})
}

pub fn html(report: &Report, history: &[RecordedEvent], redactor: &Redactor) -> Result<String> {
    let text = Text(redactor);
    let title = match &report.merge_request {
        Some(each) => format!("Review of {}!{}", text.line(&each.project), each.iid),
        None => "Review".to_owned(),
    };
    let notes = |notes: Vec<&String>| first(notes, MAX_NOTES, |note| text.prose(note).into());
    let error = report.error.iter().map(|error| &error.message);
    let problems = error.chain(&report.missing).chain(&report.broken_settings);
    let logged = history.iter().filter_map(|each| match &each.event {
        RunEvent::Warning(warning) => Some(warning),
        _ => None,
    });
    let mut seen = BTreeSet::new();
    let warnings = report
        .warnings
        .iter()
        .chain(logged)
        .filter(|each| seen.insert(*each));
    let closed = report.findings.iter().filter(|each| !each.is_open());
    let open = [
        report.open_findings(),
        report.unusable_findings(),
        report.preexisting_findings(),
        report.small_findings(),
    ];
    let findings = open.into_iter().flatten().chain(closed);
    let mut candidates: Vec<&Candidate> = report.candidates.iter().collect();
    candidates.sort_by_key(|each| std::cmp::Reverse(each.severity));
    let data = json!({
        "merge_request": report.merge_request.as_ref().map(|each| {
            json!({"url": text.prose(&each.url), "author": text.line(&each.author)})
        }),
        "head": report.head.as_ref().map(|head| head.short()),
        "verdict": verdict(report, &text),
        "figures": figures(report, &text),
        "problems": notes(problems.collect()),
        "warnings": notes(warnings.collect()),
        "actions": notes(report.actions.iter().collect()),
        "posted": report.posted,
        "findings": first(findings, MAX_FINDINGS, |each| finding(each, report, &text)),
        "candidates": first(candidates, MAX_FINDINGS, |each| candidate(each, &text)),
        "work": agents::work(report, history, &text),
        "files": files(report, &text),
    });
    page::render(&title, include_str!("page.html"), &data)
}

fn verdict(report: &Report, text: &Text) -> Value {
    let (word, sentence) = render::headline(report);
    let tone = match report.verdict() {
        Some(Verdict::Approved | Verdict::ApprovedWithComments) => Tone::Good,
        Some(Verdict::SignificantConcerns) => Tone::Bad,
        None if report.exit_code() == 0 => Tone::Muted,
        Some(Verdict::MinorIssues | Verdict::BreakGlass) | None => Tone::Warn,
    };
    let skipped = report
        .skipped
        .iter()
        .map(|why| format!("Skipped because {why}."));
    let glass = report.break_glass.iter().map(|glass| {
        let at = glass.at.format("%Y-%m-%d %H:%M UTC");
        format!("Break glass by {}, {at}. {}", glass.by, glass.reason)
    });
    let advisory = report
        .advisory
        .then(|| "Advisory mode: Tribunal does not vote.".to_owned());
    let remarks = skipped
        .chain(glass)
        .chain(advisory)
        .chain([report.overview.clone()]);
    let remarks = remarks.filter(|each| !each.is_empty());
    let remarks: Vec<String> = remarks.map(|each| text.prose(&each)).collect();
    json!({"word": word, "sentence": sentence, "tone": tone, "remarks": remarks})
}

/// A label, a value and a note for each.
fn figures(report: &Report, text: &Text) -> Value {
    let (tier, why) = match &report.tier {
        Some((tier, why)) => (tier.name(), text.line(why)),
        None => ("none", String::new()),
    };
    let left_out = report.files.iter().filter(|file| file.left_out.is_some());
    let kept = report
        .candidates
        .iter()
        .filter(|each| each.fate == CandidateOutcome::Kept);
    let failed = report.agents.iter().filter(|each| each.failure.is_some());
    let usage = report.spend.usage;
    let tokens = format!(
        "{} tokens, {} from cache",
        render::tokens(usage.total()),
        render::tokens(usage.cache_read)
    );
    json!([
        ["Tier", tier, why],
        [
            "Files",
            report.files.len(),
            format!("{} left out", left_out.count())
        ],
        [
            "Agents",
            report.agents.len(),
            format!("{} failed", failed.count())
        ],
        [
            "Candidates",
            report.candidates.len(),
            format!("{} kept", kept.count())
        ],
        ["Cost", render::dollars(report.spend.cost_usd()), tokens],
        [
            "Time",
            render::seconds(report.duration),
            format!("exit code {}", report.exit_code())
        ],
    ])
}

fn finding(published: &PublishedFinding, report: &Report, text: &Text) -> Value {
    let finding = &published.finding;
    let earlier = report.follows_a_review && !report.changed.contains(&finding.id);
    let (tag, tone, why) = match &published.status {
        FindingStatus::Open if finding.is_unusable() => (
            "unusable",
            Tone::Warn,
            "It could not be matched to the code, so Tribunal does not approve.".to_owned(),
        ),
        FindingStatus::Open if finding.handling == Handling::Small => (
            "small",
            Tone::Muted,
            "It does not affect the verdict.".to_owned(),
        ),
        FindingStatus::Open if finding.handling == Handling::Preexisting => (
            "preexisting",
            Tone::Muted,
            "It was there before this change.".to_owned(),
        ),
        FindingStatus::Open => {
            let tone = match finding.severity {
                Severity::Critical => Tone::Bad,
                Severity::Warning => Tone::Warn,
                Severity::Suggestion => Tone::Accent,
            };
            let why = if earlier {
                "Still open from an earlier run."
            } else {
                ""
            };
            (finding.severity.name(), tone, why.to_owned())
        }
        FindingStatus::Fixed { commit, .. } => {
            ("fixed", Tone::Good, format!("Fixed as of {commit}."))
        }
        FindingStatus::Dismissed { by, reason, .. } => (
            "dismissed",
            Tone::Muted,
            format!("Dismissed by {by}. {reason}"),
        ),
        FindingStatus::Withdrawn { reason } => ("withdrawn", Tone::Muted, reason.clone()),
    };
    let rule = finding.rule_id().map(|rule| format!(", under {rule}"));
    json!({
        "tag": tag, "tone": tone, "why": text.prose(&why), "unfolded": published.is_open(),
        "title": text.line(&finding.title), "body": text.prose(&finding.body),
        "place": text.place(&finding.path, finding.side, finding.line),
        "source": text.line(&format!("from {}{}", finding.reviewer, rule.unwrap_or_default())),
    })
}

fn candidate(candidate: &Candidate, text: &Text) -> Value {
    let (tag, tone, why) = match &candidate.fate {
        CandidateOutcome::Kept => (
            "kept",
            Tone::Good,
            "The coordinator confirmed it.".to_owned(),
        ),
        CandidateOutcome::Dropped(why) => (
            "dropped",
            Tone::Muted,
            format!("The coordinator dropped it. {why}"),
        ),
        CandidateOutcome::Duplicate(of) => ("duplicate", Tone::Accent, format!("It repeats: {of}")),
        CandidateOutcome::Rejected(why) => (
            "rejected",
            Tone::Bad,
            format!("It failed the evidence check: {why}"),
        ),
        CandidateOutcome::Stale => (
            "stale",
            Tone::Muted,
            "It is on code that was reviewed before and has not changed.".to_owned(),
        ),
        CandidateOutcome::OverLimit => (
            "over the limit",
            Tone::Muted,
            "The scanners reported too many findings to check in one run.".to_owned(),
        ),
        CandidateOutcome::Unverified => (
            "unverified",
            Tone::Warn,
            "The coordinator did not judge it.".to_owned(),
        ),
    };
    let severity = candidate.severity.map_or("ungraded", Severity::name);
    json!({
        "tag": tag, "tone": tone, "why": text.prose(&why), "unfolded": false,
        "title": text.line(&candidate.title), "body": text.prose(&candidate.body),
        "place": text.place(&candidate.path, candidate.side, candidate.line),
        "source": text.line(&format!("{severity}, from {}", candidate.reviewer)),
    })
}

fn files(report: &Report, text: &Text) -> Value {
    let mut readers: HashMap<&str, BTreeSet<&str>> = HashMap::new();
    for agent in report.agents.iter().filter(|each| each.failure.is_none()) {
        for path in report
            .assigned_files
            .get(&agent.label)
            .iter()
            .flat_map(|assigned| &assigned.paths)
        {
            readers.entry(path).or_default().insert(&agent.name);
        }
    }
    let row = |file: &FileOutcome| {
        let said = match (&file.left_out, readers.get(file.path.as_str())) {
            (Some(why), _) => why.clone(),
            (None, Some(names)) => Vec::from_iter(names.iter().copied()).join(", "),
            (None, None) => "nobody in this run".to_owned(),
        };
        json!([
            text.line(&file.path),
            text.line(&said),
            format!("+{} −{}", file.added, file.removed)
        ])
    };
    let (mut left_out, reviewed): (Vec<&FileOutcome>, Vec<_>) = report
        .files
        .iter()
        .partition(|file| file.left_out.is_some());
    // Rare reasons come first, so that a vendored tree cannot push them off the page.
    let mut alike: HashMap<&Option<String>, usize> = HashMap::new();
    for file in &left_out {
        *alike.entry(&file.left_out).or_default() += 1;
    }
    left_out.sort_by_key(|file| alike[&file.left_out]);
    let group = |heading: &str, column: &str, files: Vec<&FileOutcome>| {
        let heading = format!("{} {heading}", counted(files.len(), "file"));
        json!([heading, column, first(files, MAX_FILES, row)])
    };
    json!([
        group("left out", "Why", left_out),
        group("under review", "Read by", reviewed)
    ])
}
