//! The figures for people: tables in a terminal, or a page with charts.

use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::figures::{Bill, Findings, ListedMergeRequest, Percentiles, Row, Stats, TierRuns};
use super::tally::NO_TIER;
use crate::domain::{Time, Verdict, counted};
use crate::view::page::{self, Bar, Table, Tone};
use crate::view::render::{dollars, seconds, tokens};

/// Longer lists are shown in full only as tables.
const MOST_BARS: usize = 12;
const UNKNOWN: &str = "-";

fn cost(bill: &Bill) -> String {
    match bill.cost_usd {
        None if bill.priced_cost_usd > 0.0 => format!("at least {}", price(bill.priced_cost_usd)),
        None => "unknown".to_owned(),
        Some(usd) => price(usd),
    }
}

fn price(usd: f64) -> String {
    dollars(Some(usd))
}

fn time_taken(value: f64) -> String {
    seconds(Duration::try_from_secs_f64(value).unwrap_or_default())
}

fn share(part: Option<f64>) -> String {
    part.map_or(UNKNOWN.to_owned(), |part| format!("{:.0}%", part * 100.0))
}

fn minute(time: Time) -> String {
    time.format("%Y-%m-%d %H:%M UTC").to_string()
}

fn period(stats: &Stats) -> String {
    let end = minute(stats.generated_at);
    match stats.since {
        Some(since) => format!("From {} to {end}", minute(since)),
        None => format!("All reviews up to {end}"),
    }
}

fn tier_name(row: &Row<TierRuns>) -> String {
    match row.name.as_str() {
        NO_TIER => "no specialists".to_owned(),
        name => name.to_owned(),
    }
}

/// A label, a value and a note.
fn headlines(stats: &Stats) -> [(&'static str, String, String); 6] {
    let (bill, found) = (&stats.bill, &stats.findings);
    let about_cost = match (bill.cost_usd, stats.merge_requests) {
        (_, 0) => String::new(),
        (Some(usd), count) => format!("{} per merge request", price(usd / count as f64)),
        (None, _) => format!("{} without a price", counted(bill.unpriced_runs, "run")),
    };
    let statuses = format!(
        "{} fixed, {} dismissed, {} withdrawn, {} open",
        found.fixed, found.dismissed, found.withdrawn, found.open
    );
    [
        (
            "Merge requests",
            stats.merge_requests.to_string(),
            format!(
                "of {} scanned; {} blocked, {} failed, {} skipped",
                stats.merge_requests_scanned,
                stats.blocked.len(),
                stats.failed.len(),
                stats.merge_requests_skipped
            ),
        ),
        (
            "Runs",
            bill.runs.to_string(),
            format!(
                "{} failed, {} of them because of a key or a setting",
                stats.failed_runs, stats.setup_failures
            ),
        ),
        ("Cost", cost(bill), about_cost),
        (
            "Cache share",
            share(stats.cache_share),
            format!("of {} prompt tokens", tokens(stats.tokens.prompt())),
        ),
        ("Findings", found.total.to_string(), statuses),
        ("Break glass", stats.break_glass.to_string(), String::new()),
    ]
}

fn percentile_cells(values: Option<Percentiles>, to_text: fn(f64) -> String) -> [String; 3] {
    match values {
        Some(each) => [each.p50, each.p90, each.p99].map(to_text),
        None => [UNKNOWN; 3].map(str::to_owned),
    }
}

fn tier_table(stats: &Stats) -> Table {
    let titles = [
        "Tier", "Runs", "Cost", "Cost p50", "p90", "p99", "Time p50", "p90", "p99", "Cached",
    ];
    let mut table = Table::new(titles).numbers_from(1);
    for row in &stats.tiers {
        let tier = &row.figures;
        let cells = [tier_name(row), tier.bill.runs.to_string(), cost(&tier.bill)].into_iter();
        table.row(
            cells
                .chain(percentile_cells(tier.run_cost_usd, price))
                .chain(percentile_cells(tier.seconds, time_taken))
                .chain([share(tier.cache_share)]),
        );
    }
    table
}

fn findings_table(first_title: &str, rows: &[Row<Findings>], by_severity: bool) -> Table {
    let severities: &[&str] = if by_severity {
        &["Critical", "Warning", "Suggestion"]
    } else {
        &[]
    };
    let titles = [
        &[first_title, "Findings"],
        severities,
        &["Fixed", "Dismissed", "Withdrawn", "Open"],
    ];
    let mut table = Table::new(titles.concat()).numbers_from(1);
    for row in rows {
        let found = &row.figures;
        let graded = [found.critical, found.warning, found.suggestion];
        let statuses = [found.fixed, found.dismissed, found.withdrawn, found.open];
        let counts = [&[found.total], &graded[..severities.len()], &statuses].concat();
        table.row(std::iter::once(row.name.clone()).chain(counts.iter().map(usize::to_string)));
    }
    table
}

fn project_table(stats: &Stats) -> Table {
    let titles = [
        "Project",
        "Merge requests",
        "Runs",
        "Cost",
        "Findings",
        "Break glass",
        "Failed runs",
    ];
    let mut table = Table::new(titles).numbers_from(1);
    for Row { name, figures } in &stats.projects {
        table.row([
            if figures.unreadable {
                format!("{name} (unreadable)")
            } else {
                name.clone()
            },
            figures.merge_requests.to_string(),
            figures.bill.runs.to_string(),
            cost(&figures.bill),
            figures.findings.to_string(),
            figures.break_glass.to_string(),
            figures.failed_runs.to_string(),
        ]);
    }
    table
}

fn merge_request_table(title: &str, listed: &[ListedMergeRequest]) -> Table {
    let mut table = Table::new([title, "When", "State", "Reason", "Link"]);
    for each in listed {
        table.row([
            each.name.clone(),
            minute(each.at),
            each.state.to_owned(),
            each.reason.clone(),
            each.url.clone(),
        ]);
    }
    table
}

pub fn text(stats: &Stats) -> String {
    let mut text = format!("{}\n{}\n\n", stats.scope, period(stats));
    for (label, value, note) in headlines(stats) {
        let note = if note.is_empty() {
            note
        } else {
            format!(" ({note})")
        };
        let _ = writeln!(text, "{label:<16}{value}{note}");
    }
    let mut overrides = Table::new(["Break glass", "When", "By", "Reason", "Link"]);
    for each in &stats.overrides {
        overrides.row([
            each.name.clone(),
            minute(each.at),
            each.by.clone(),
            each.reason.clone(),
            each.url.clone(),
        ]);
    }
    let tables = [
        Some(tier_table(stats)),
        Some(findings_table("Reviewer", &stats.reviewers, true)),
        Some(findings_table("Severity", &stats.severities, false)),
        Some(findings_table("Rule", &stats.rules, false)),
        (stats.projects.len() > 1).then(|| project_table(stats)),
        Some(merge_request_table("Blocked", &stats.blocked)),
        Some(overrides),
        Some(merge_request_table("Failed", &stats.failed)),
    ];
    for table in tables.iter().flatten().filter(|table| !table.is_empty()) {
        let _ = write!(text, "\n{table}");
    }
    text
}

fn bill_bar(name: &str, bill: &Bill) -> Bar {
    Bar {
        label: name.to_owned(),
        parts: vec![(bill.priced_cost_usd, Tone::Accent)],
        note: format!("{}, {}", cost(bill), counted(bill.runs, "run")),
    }
}

fn percentile_bar(
    row: &Row<TierRuns>,
    values: Option<Percentiles>,
    to_text: fn(f64) -> String,
) -> Bar {
    let parts =
        |each: Percentiles| vec![(each.p50, Tone::Accent), (each.p90 - each.p50, Tone::Muted)];
    Bar {
        label: tier_name(row),
        parts: values.map(parts).unwrap_or_default(),
        note: values.map_or("unknown".to_owned(), |each| to_text(each.p50)),
    }
}

fn status_bar(row: &Row<Findings>) -> Bar {
    let found = &row.figures;
    let parts = [
        (found.fixed, Tone::Good),
        (found.dismissed, Tone::Warn),
        (found.withdrawn, Tone::Bad),
        (found.open, Tone::Muted),
    ];
    Bar {
        label: row.name.clone(),
        parts: parts.map(|(count, tone)| (count as f64, tone)).into(),
        note: format!("{} of {} fixed", found.fixed, found.total),
    }
}

fn verdict_bars(stats: &Stats) -> impl Iterator<Item = Bar> {
    let verdicts = [
        (Some(Verdict::Approved), Tone::Good),
        (Some(Verdict::ApprovedWithComments), Tone::Good),
        (Some(Verdict::MinorIssues), Tone::Warn),
        (Some(Verdict::SignificantConcerns), Tone::Bad),
        (Some(Verdict::BreakGlass), Tone::Accent),
        (None, Tone::Muted),
    ];
    verdicts.into_iter().map(|(verdict, tone)| {
        let name = verdict.map_or("none", Verdict::name);
        let count = stats.verdicts.get(name).copied().unwrap_or(0);
        Bar {
            label: verdict
                .map_or("Failed or skipped", Verdict::title)
                .to_owned(),
            parts: vec![(count as f64, tone)],
            note: count.to_string(),
        }
    })
}

pub fn html(stats: &Stats) -> Result<String> {
    let findings = |first_title, rows: &[Row<Findings>], by_severity| {
        json!({
            "bars": page::bars(rows.iter().take(MOST_BARS).map(status_bar)),
            "table": findings_table(first_title, rows, by_severity),
        })
    };
    let (tiers, projects) = (|| stats.tiers.iter(), stats.projects.iter().take(MOST_BARS));
    let overrides = stats.overrides.iter().map(|each| (minute(each.at), each));
    let dated = |listed: &[ListedMergeRequest]| -> Vec<_> {
        listed
            .iter()
            .map(|each| json!([minute(each.at), each]))
            .collect()
    };
    let data = json!({
        "period": period(stats),
        "warnings": stats.warnings,
        "headlines": headlines(stats),
        "empty": stats.merge_requests == 0,
        "unit": stats.period,
        "periods": page::bars(stats.periods.iter().map(|row| bill_bar(&row.name, &row.figures))),
        "verdicts": page::bars(verdict_bars(stats)),
        "tiers": tier_table(stats),
        "tier_costs": page::bars(tiers().map(|row| percentile_bar(row, row.figures.run_cost_usd, price))),
        "tier_times": page::bars(tiers().map(|row| percentile_bar(row, row.figures.seconds, time_taken))),
        "findings": [
            ["Findings by reviewer", findings("Reviewer", &stats.reviewers, true)],
            ["Findings by severity", findings("Severity", &stats.severities, false)],
            ["Violations by rule", findings("Rule", &stats.rules, false)],
        ],
        "project_costs": page::bars(projects.map(|row| bill_bar(&row.name, &row.figures.bill))),
        "projects": project_table(stats),
        "lists": [["Blocked", dated(&stats.blocked)], ["Failed", dated(&stats.failed)]],
        "overrides": overrides.collect::<Vec<_>>(),
    });
    let title = format!("Reviews in {}", stats.scope);
    page::render(&title, include_str!("page.html"), &data)
}
