//! The results as tables, for the terminal and for a page. Pure.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::results::{ConfigComparison, GateResult, Monthly, PartScore, Results, Score};
use super::review::{CaseStatus, Stage};
use super::score::Quality;
use super::statistics::{Difference, Estimate, SIGNIFICANCE};
use crate::domain::{COORDINATOR, counted};
use crate::sanitize::{clip, one_line};
use crate::view::page::{self, Axis, Point, Table};
use crate::view::render;

const NOTHING: &str = "-";
const REASON_CHARS: usize = 200;
const LISTED_IN_A_TERMINAL: usize = 10;
const RATES: [&str; 5] = ["Precision", "Recall", "F1", "False alarms", "Wrong blocks"];

#[derive(Serialize)]
struct Section {
    title: String,
    table: Table,
    /// Sentences below the table.
    lines: Vec<String>,
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

fn interval(estimate: Option<Estimate>) -> String {
    estimate.map_or(NOTHING.to_owned(), |Estimate { value, low, high }| {
        format!(
            "{} ({:.0}-{:.0})",
            percent(value),
            low * 100.0,
            high * 100.0
        )
    })
}

fn rates(quality: &Quality) -> [String; 5] {
    [
        quality.precision,
        quality.recall,
        quality.f1,
        quality.false_alarms,
        quality.wrong_blocks,
    ]
    .map(interval)
}

fn parts<'a>(first: &str, parts: impl Iterator<Item = (&'a String, &'a PartScore)>) -> Table {
    let titles = [first]
        .into_iter()
        .chain(RATES)
        .chain(["Mean cost", "Mean time"]);
    let mut table = Table::new(titles).numbers_from(1);
    for (name, PartScore { quality, usage }) in parts {
        let usage = usage.mean_seconds.map(|seconds| {
            [
                render::dollars(usage.mean_cost_usd),
                format!("{seconds:.1} s"),
            ]
        });
        // The coordinator proposes nothing. What it removed has its own table.
        let rates = if name == COORDINATOR {
            [NOTHING; 5].map(str::to_owned)
        } else {
            rates(quality)
        };
        table.row(
            [name.clone()]
                .into_iter()
                .chain(rates)
                .chain(usage.unwrap_or([NOTHING; 2].map(str::to_owned))),
        );
    }
    table
}

fn overview(results: &Results) -> Section {
    let mut lines = Vec::new();
    for score in &results.configurations {
        let (name, tally, counts) = (&score.name, &score.reviews, score.overall.quality.counts);
        let others = [
            (tally.skipped, "skipped"),
            (tally.failed, "failed"),
            (tally.not_run, "not run"),
            (tally.gone, "whose commits no longer exist"),
        ];
        let others: String = others
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!(", {count} {what}"))
            .collect();
        lines.push(format!(
            "{name}: {} reviewed{others}. Found {} of {} with {}, for {}.",
            tally.reviewed,
            counts.found_labels,
            counted(counts.labels, "label"),
            counted(counts.findings, "finding"),
            render::dollars(score.overall.usage.cost_usd),
        ));
        if score.f1_by_location.is_some() {
            lines.push(format!(
                "{name}: F1 by location alone is {}.",
                interval(score.f1_by_location)
            ));
        }
        if let Some(monthly) = &score.monthly {
            lines.push(format!("{name}: {}", bill(monthly)));
        }
    }
    if !results.complete {
        lines.push(
            "Incomplete: the labels of a review that failed or did not run count as missed."
                .to_owned(),
        );
    }
    let method = match &results.judge {
        Some(judge) => format!("meaning, as {judge} judges it"),
        None => "location".to_owned(),
    };
    lines.push(format!(
        "Brackets show 95% intervals. Findings are matched by {method}. Total spent: {}.",
        render::dollars(results.spent_usd),
    ));
    lines.extend(results.notes.iter().cloned());
    Section {
        title: format!(
            "{} of {}, {}",
            counted(results.cases, "change"),
            results.source,
            counted(results.repeats as usize, "repeat")
        ),
        table: parts(
            "Configuration",
            results
                .configurations
                .iter()
                .map(|score| (&score.name, &score.overall)),
        ),
        lines,
    }
}

fn bill(monthly: &Monthly) -> String {
    let Some((low, high)) = monthly.low_usd.zip(monthly.high_usd) else {
        return "the monthly bill is unknown, since no review ran or a model has no price."
            .to_owned();
    };
    format!(
        "about {} to {} a month. This assumes {} a month, as in the last 30 days, each like those replayed, with {:.1} pushes. \
         In the low figure later pushes cost nothing; in the high one each costs as much as the first. Runner time is not included.",
        render::dollars(Some(low)),
        render::dollars(Some(high)),
        counted(monthly.merge_requests, "merge request"),
        monthly.mean_pushes,
    )
}

fn comparison(comparison: &ConfigComparison) -> Section {
    let ConfigComparison {
        first,
        other,
        paired_cases,
        differing_cases,
        ..
    } = comparison;
    let mut table = Table::new(["Measure", "Points", "p"]).numbers_from(1);
    let measures = [
        comparison.precision,
        comparison.recall,
        comparison.f1,
        comparison.false_alarms,
    ];
    for (name, difference) in RATES.into_iter().zip(measures) {
        if let Some(Difference { value, p, .. }) = difference {
            let p = if p < 0.001 {
                "<0.001".to_owned()
            } else {
                format!("{p:.3}")
            };
            table.row([name.to_owned(), format!("{:+.1}", value * 100.0), p]);
        }
    }
    let verdict = match comparison.f1 {
        None => "F1 cannot be compared, since no labelled case was reviewed by both.".to_owned(),
        Some(Difference {
            value,
            more_than_noise: true,
            ..
        }) => {
            format!(
                "{} has the higher F1, by more than noise.",
                if value > 0.0 { other } else { first }
            )
        }
        Some(_) if 2.0 * 0.5_f64.powf(*differing_cases as f64) >= SIGNIFICANCE => {
            "The difference in F1 may be noise: too few cases differ to show a real difference."
                .to_owned()
        }
        Some(_) => {
            "The difference in F1 may be noise. This does not prove that they are equal.".to_owned()
        }
    };
    Section {
        title: format!("{other} against {first}"),
        table,
        lines: vec![
            format!(
                "They differ on {differing_cases} of {}.",
                counted(*paired_cases, "paired case")
            ),
            verdict,
        ],
    }
}

fn breakdown(score: &Score) -> [Section; 3] {
    let mut kinds = Table::new(["Kind"].into_iter().chain(RATES)).numbers_from(1);
    for (kind, quality) in &score.kinds {
        kinds.row([kind.clone()].into_iter().chain(rates(quality)));
    }
    let mut removed = Table::new(["Step", "Rightly", "Wrongly"]).numbers_from(1);
    for (step, each) in [
        ("evidence check", &score.removed.evidence_check),
        ("coordinator, dropped", &score.removed.coordinator_dropped),
        ("coordinator, merged", &score.removed.coordinator_merged),
    ] {
        removed.row([
            step.to_owned(),
            each.rightly.to_string(),
            each.wrongly.to_string(),
        ]);
    }
    [
        ("by reviewer", parts("Reviewer", score.reviewers.iter())),
        ("by kind of case", kinds),
        ("findings removed", removed),
    ]
    .map(|(title, table)| Section {
        title: format!("{}: {title}", score.name),
        table,
        lines: Vec::new(),
    })
}

fn unfinished(score: &Score, most: usize) -> Section {
    let mut table = Table::new(["Case", "Repeat", "Reason"]);
    let mut reasons = score.trials.iter().filter_map(|trial| match &trial.status {
        CaseStatus::Failed(reason) | CaseStatus::Gone(reason) => Some((trial, reason)),
        _ => None,
    });
    for (trial, reason) in reasons.by_ref().take(most) {
        table.row([
            trial.case.clone(),
            trial.repeat.to_string(),
            clip(reason, REASON_CHARS).into_owned(),
        ]);
    }
    let more = reasons.count();
    Section {
        title: format!("{}: failed or no longer available", score.name),
        table,
        lines: Vec::from_iter((more > 0).then(|| format!("eval.html lists {more} more."))),
    }
}

fn mistakes(score: &Score) -> Section {
    let mut table = Table::new(["Case", "Repeat", "Mistake", "Place", "Text"]);
    for trial in score
        .trials
        .iter()
        .filter(|trial| trial.status == CaseStatus::Reviewed)
    {
        let mut row = |mistake: &str, path: &str, line: u32, text: &str| {
            let text = clip(text, REASON_CHARS).into_owned();
            table.row([
                trial.case.clone(),
                trial.repeat.to_string(),
                mistake.to_owned(),
                format!("{path}:{line}"),
                text,
            ]);
        };
        for label in &trial.missed {
            row("missed", &label.path, label.line, &label.description);
        }
        let unmatched = trial
            .findings
            .iter()
            .filter(|each| each.label.is_none())
            .map(|each| &each.reported);
        for reported in unmatched.filter(|reported| reported.stage == Stage::Reported) {
            row(
                "has no label",
                &reported.path,
                reported.line,
                &reported.title,
            );
        }
    }
    Section {
        title: format!("{}: mistakes", score.name),
        table,
        lines: Vec::new(),
    }
}

fn gates(gates: &[GateResult]) -> Section {
    let mut table = Table::new(["Gate", "Limit", "Measured", "Result"]);
    for gate in gates {
        let result = match (gate.passed, gate.value) {
            (Some(true), _) => "passed",
            (Some(false), _) => "FAILED",
            (None, Some(_)) => "NOT PASSED: some cases were not reviewed",
            (None, None) => "NOT PASSED: no reviewed case measures this",
        };
        let [limit, value] = [Some(gate.limit), gate.value].map(|share| {
            share.map_or(NOTHING.to_owned(), |share| format!("{:.1}%", share * 100.0))
        });
        table.row([gate.flag.to_owned(), limit, value, result.to_owned()]);
    }
    Section {
        title: "Gates".to_owned(),
        table,
        lines: Vec::new(),
    }
}

/// The main results. They end the terminal's output and begin the page.
fn answers(results: &Results) -> Vec<Section> {
    let mut sections = vec![overview(results)];
    sections.extend(results.comparisons.iter().map(comparison));
    sections.push(gates(&results.gates));
    sections
}

impl Section {
    fn has_content(&self) -> bool {
        !self.table.is_empty() || !self.lines.is_empty()
    }

    fn text(&self) -> String {
        let lines: String = self
            .lines
            .iter()
            .map(|line| one_line(line) + "\n")
            .collect();
        format!("{}\n{}{lines}", one_line(&self.title), self.table)
    }
}

pub fn text(results: &Results) -> String {
    let details = |score| {
        breakdown(score)
            .into_iter()
            .chain([unfinished(score, LISTED_IN_A_TERMINAL)])
    };
    let sections = results
        .configurations
        .iter()
        .flat_map(details)
        .chain(answers(results));
    sections
        .filter(Section::has_content)
        .map(|section| section.text())
        .collect::<Vec<_>>()
        .join("\n")
}

const PAGE: &str = r"<section><h2>Quality against cost</h2>
{% if plotted %}{{ parts.scatter(chart) }}{% endif %}
{% for name in unplotted %}<p>{{ name }} is not plotted: its cost or its F1 is unknown.</p>{% endfor %}
</section>
{% for section in sections %}<section><h2>{{ section.title }}</h2>
{{ parts.table(section.table) }}
{% for line in section.lines %}<p>{{ line }}</p>{% endfor %}
</section>
{% endfor %}";

pub fn html(results: &Results) -> Result<String> {
    let (mut points, mut unplotted) = (Vec::new(), Vec::new());
    for Score { name, overall, .. } in &results.configurations {
        match overall.usage.mean_cost_usd.zip(overall.quality.f1) {
            Some((x, f1)) => points.push(Point {
                label: name.clone(),
                x,
                y: f1.value,
                x_range: None,
                y_range: Some((f1.low, f1.high)),
            }),
            None => unplotted.push(name),
        }
    }
    let cost = Axis {
        title: "Mean cost of a review".to_owned(),
        label: |usd| render::dollars(Some(usd)),
    };
    let quality = Axis {
        title: "F1, with its 95% interval".to_owned(),
        label: percent,
    };
    let details = |score| {
        breakdown(score)
            .into_iter()
            .chain([unfinished(score, usize::MAX), mistakes(score)])
    };
    let sections = answers(results)
        .into_iter()
        .chain(results.configurations.iter().flat_map(details));
    let data = json!({
        "chart": page::scatter(&points, &cost, &quality),
        "plotted": !points.is_empty(),
        "unplotted": unplotted,
        "sections": sections.filter(Section::has_content).collect::<Vec<_>>(),
    });
    page::render("Tribunal evaluation", PAGE, &data)
}
