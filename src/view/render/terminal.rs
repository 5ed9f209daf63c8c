//! A review or a plan as text for a terminal or a job log.

use std::fmt::Write;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::words::{dollars, headline, label, seconds, tokens};
use crate::domain::{
    AgentEstimate, Depth, Finding, Report, ReviewEstimate, Severity, Side, counted,
};
use crate::sanitize::{one_line, terminal};

const BROKEN_SETTINGS: &str = "Settings that this change breaks";

fn indented(text: &str) -> String {
    terminal(text)
        .lines()
        .map(|line| format!("  {line}").trim_end().to_owned() + "\n")
        .collect()
}

fn annotated(finding: &Finding, code: Option<&String>, colour: bool) -> String {
    let level = match finding.severity {
        Severity::Critical => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Suggestion => Level::NOTE,
    };
    let kind = one_line(finding.rule_id().unwrap_or(&finding.category));
    let title = level
        .with_name(finding.severity.name())
        .primary_title(one_line(&finding.title))
        .id(kind);
    let (path, code) = (one_line(&finding.path), code.map(|code| terminal(code)));
    let renderer = if colour {
        Renderer::styled()
    } else {
        Renderer::plain()
    };
    let mut text = match &code {
        Some(code) => {
            let start = code.len() - code.trim_start().len();
            let mut mark = AnnotationKind::Primary.span(start..code.trim_end().len().max(start));
            if finding.side == Side::Old {
                mark = mark.label("removed");
            }
            let snippet = Snippet::source(code)
                .line_start(finding.line as usize)
                .path(&path)
                .annotation(mark);
            renderer.render(&[title.element(snippet)])
        }
        None => format!(
            "{}\n --> {path}:{}",
            renderer.render(&[Group::with_title(title)]),
            finding.line
        ),
    };
    let _ = write!(text, "\n{}", indented(&finding.body));
    if let Some(suggestion) = &finding.suggestion {
        let _ = write!(text, "  Replace with:\n{}", indented(&indented(suggestion)));
    }
    text
}

fn list(text: &mut String, title: &str, rows: impl IntoIterator<Item = String>) {
    let rows: String = rows
        .into_iter()
        .map(|row| format!("  - {}\n", one_line(&row)))
        .collect();
    if !rows.is_empty() {
        let _ = writeln!(text, "{title}:\n{rows}");
    }
}

fn left_out(text: &mut String, report: &Report) {
    const SHOWN: usize = 30;
    let rows = report
        .files
        .iter()
        .filter_map(|file| Some(format!("{}: {}", file.path, file.left_out.as_ref()?)));
    let mut rows: Vec<String> = rows.collect();
    if rows.len() > SHOWN {
        let more = rows.split_off(SHOWN).len();
        rows.push(format!("and {more} more; --format json lists them all"));
    }
    list(text, "Not reviewed", rows);
}

pub fn review_text(report: &Report, colour: bool) -> String {
    let mut text = String::new();
    for published in report.open_findings() {
        let finding = &published.finding;
        let _ = writeln!(
            text,
            "{}",
            annotated(finding, report.quoted.get(&finding.id), colour)
        );
    }
    let unverified = report.unverified().map(|each| {
        let severity = each.severity.map_or("", label);
        format!("{severity}: {} ({}:{})", each.title, each.path, each.line)
    });
    list(&mut text, "Unverified", unverified);
    for (title, findings) in [
        (
            "Could not be checked against the code",
            report.unusable_findings(),
        ),
        ("Existed before this change", report.preexisting_findings()),
        ("Small", report.small_findings()),
    ] {
        let rows = findings.into_iter().map(|each| &each.finding).map(|each| {
            format!(
                "{}: {} ({}:{})",
                label(each.severity),
                each.title,
                each.path,
                each.line
            )
        });
        list(&mut text, title, rows);
    }
    left_out(&mut text, report);
    list(&mut text, BROKEN_SETTINGS, report.broken_settings.clone());
    list(
        &mut text,
        "What the review did not do",
        report.missing.clone(),
    );
    let done = if report.posted {
        "Done in GitLab"
    } else {
        "Dry run. Posting would"
    };
    list(&mut text, done, report.actions.clone());
    if !report.overview.is_empty() {
        let _ = writeln!(text, "{}\n", terminal(&report.overview));
    }
    let (verdict, sentence) = headline(report);
    let _ = writeln!(text, "{verdict}: {sentence}");
    if let Some(reason) = &report.skipped {
        let _ = writeln!(text, "Skipped because {}.", one_line(reason));
    }
    let tier = report
        .tier
        .as_ref()
        .map_or(String::new(), |(tier, _)| format!("{} tier, ", tier.name()));
    let (agents, cost) = (
        counted(report.agents.len(), "agent"),
        dollars(report.spend.cost_usd()),
    );
    let _ = writeln!(text, "{tier}{agents}, {cost}, {}", seconds(report.duration));
    text
}

pub fn plan_text(report: &Report, estimate: &ReviewEstimate) -> String {
    let mut text = String::new();
    if let Some((tier, reason)) = &report.tier {
        let _ = writeln!(text, "Tier: {} ({})\n", tier.name(), one_line(reason));
    }
    let reviewed = report.files.iter().filter(|file| file.left_out.is_none());
    list(
        &mut text,
        "Files",
        reviewed.map(|file| format!("{} +{} -{}", file.path, file.added, file.removed)),
    );
    left_out(&mut text, report);
    list(&mut text, BROKEN_SETTINGS, report.broken_settings.clone());
    list(
        &mut text,
        "What a review could not do",
        report.missing.clone(),
    );
    let rules = estimate.rules.iter().map(|rule| {
        let effect = if rule.blocks { "blocks" } else { "informs" };
        format!("{} ({}, {effect}): {}", rule.id, rule.level, rule.text)
    });
    list(&mut text, "Rules that apply", rules);
    let choices = estimate.reviewers.iter().map(|choice| {
        let joins = if choice.joins {
            "joins"
        } else {
            "does not join"
        };
        format!("{} {joins}, because {}", choice.name, choice.reason)
    });
    list(&mut text, "Reviewers", choices);
    let agent = |agent: &AgentEstimate| {
        let model = agent.model.as_deref().unwrap_or("no model is set up");
        format!(
            "{}: {model}, {}, about {} tokens in",
            agent.name,
            counted(agent.shards, "shard"),
            tokens(agent.input_tokens)
        )
    };
    list(&mut text, "Panel", estimate.panel.iter().map(agent));
    if estimate.shards.len() > 1 {
        let shard = |(at, paths): (usize, &Vec<String>)| {
            format!(
                "{}: {}, from {}",
                at + 1,
                counted(paths.len(), "file"),
                paths.first().map_or("", String::as_str)
            )
        };
        list(
            &mut text,
            "Shards, riskiest first",
            estimate.shards.iter().enumerate().map(shard),
        );
    }
    let _ = match &report.skipped {
        Some(reason) => writeln!(
            text,
            "A review would be skipped because {}.",
            one_line(reason)
        ),
        None if estimate.panel.is_empty() => {
            writeln!(text, "All of it has been reviewed; --full reads it again.")
        }
        None => writeln!(
            text,
            "Estimate: {}, if each agent takes three turns.",
            dollars(estimate.cost_usd)
        ),
    };
    if report.skipped.is_none() {
        let priced =
            |(depth, cost): (&Depth, &Option<f64>)| format!("{} {}", depth.name(), dollars(*cost));
        let costs: Vec<String> = estimate.cost_by_depth.iter().map(priced).collect();
        let _ = writeln!(text, "At each --depth: {}.", costs.join(", "));
    }
    text
}
