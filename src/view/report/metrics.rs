//! `metrics.txt`, in the OpenMetrics text that GitLab's metrics report reads.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::domain::{Report, Severity, Spend};

/// Labels are fixed words or reviewers' names, which are slugs.
fn gauge(text: &mut String, name: &str, samples: impl IntoIterator<Item = (String, f64)>) {
    let _ = writeln!(text, "# TYPE tribunal_{name} gauge");
    for (labels, value) in samples {
        let _ = writeln!(text, "tribunal_{name}{labels} {value}");
    }
}

fn label(name: &str, value: &str) -> String {
    format!("{{{name}=\"{value}\"}}")
}

pub fn metrics(report: &Report) -> String {
    let mut text = String::new();
    let unlabelled = |value: f64| (String::new(), value);
    let flag = |name: &str, value: &str| (label(name, value), 1.0);
    gauge(
        &mut text,
        "status",
        [flag("status", report.completion().name())],
    );
    let verdict = report.verdict().map(|each| flag("verdict", each.name()));
    gauge(&mut text, "verdict", verdict);
    let tier = report.tier.as_ref().map(|(tier, _)| tier.name());
    gauge(&mut text, "tier", tier.map(|name| flag("tier", name)));
    let seconds = report.duration.as_secs_f64();
    gauge(&mut text, "duration_seconds", [unlabelled(seconds)]);
    let cost_usd = report.spend.cost_usd();
    gauge(&mut text, "cost_usd", cost_usd.map(unlabelled));

    let usage = report.spend.usage;
    let kinds = [
        ("input", usage.input),
        ("output", usage.output),
        ("cache_read", usage.cache_read),
        ("cache_write", usage.cache_write),
    ];
    gauge(
        &mut text,
        "tokens",
        kinds.map(|(kind, count)| (label("kind", kind), count as f64)),
    );

    let open = report.open_findings();
    let with = |severity| {
        open.iter()
            .filter(|each| each.finding.severity == severity)
            .count() as f64
    };
    gauge(
        &mut text,
        "findings",
        Severity::WORST_FIRST.map(|severity| (label("severity", severity.name()), with(severity))),
    );

    let left_out = report
        .files
        .iter()
        .filter(|file| file.left_out.is_some())
        .count();
    let files = [("true", report.files.len() - left_out), ("false", left_out)];
    gauge(
        &mut text,
        "files",
        files.map(|(reviewed, count)| (label("reviewed", reviewed), count as f64)),
    );

    let mut by_agent: BTreeMap<&str, Spend> = BTreeMap::new();
    for agent in &report.agents {
        *by_agent.entry(&agent.name).or_default() += agent.spend;
    }
    let cost = |(name, spend): (&&str, &Spend)| Some((label("agent", name), spend.cost_usd()?));
    gauge(
        &mut text,
        "agent_cost_usd",
        by_agent.iter().filter_map(cost),
    );
    let failed = report.agents.iter().filter(|agent| agent.failure.is_some());
    let failed = failed.count() as f64;
    gauge(&mut text, "agents_failed", [unlabelled(failed)]);
    text + "# EOF\n"
}
