//! `report.json`. Programs read it, so a field may be added but never renamed or removed.

use serde_json::{Value, json};

use crate::domain::{
    AgentOutcome, COORDINATOR, FileOutcome, FindingStatus, Handling, PublishedFinding, Report,
    ReviewEstimate,
};

const SCHEMA: u32 = 1;

fn file(file: &FileOutcome) -> Value {
    json!({
        "path": file.path, "reviewed": file.left_out.is_none(), "reason": file.left_out,
        "added": file.added, "removed": file.removed,
    })
}

fn agent(report: &Report, agent: &AgentOutcome) -> Value {
    json!({
        "name": agent.name, "label": agent.label, "model": agent.model,
        "status": if agent.failure.is_some() { "failed" } else { "done" },
        "failure": agent.failure.as_ref().map(|failure| json!({"kind": failure.kind, "reason": failure.reason})),
        "cost_usd": agent.spend.cost_usd(), "tokens": agent.spend.usage,
        "assigned": report.assigned_files.get(&agent.label).map(|assigned| &assigned.paths),
        "turns": agent.turns, "seconds": agent.duration.as_secs_f64(),
    })
}

fn finding(report: &Report, published: &PublishedFinding) -> Value {
    let finding = &published.finding;
    let status = published.status.name();
    let (by, reason) = match &published.status {
        FindingStatus::Open | FindingStatus::Fixed { .. } => (None, None),
        FindingStatus::Dismissed { by, reason, .. } => (Some(by.as_str()), Some(reason)),
        FindingStatus::Withdrawn { reason } => (None, Some(reason)),
    };
    let closed_by = (!published.is_open()).then(|| by.unwrap_or(COORDINATOR));
    let reason = match &finding.handling {
        Handling::Unusable(why) => reason.or(Some(why)),
        _ => reason,
    };
    json!({
        "id": finding.id, "path": finding.path, "side": finding.side, "line": finding.line, "end_line": finding.lines().end(),
        "severity": finding.severity, "category": finding.category, "reviewer": finding.reviewer,
        "title": finding.title, "body": finding.body, "suggestion": finding.suggestion, "rule": finding.rule_id(),
        "status": status, "dismissed_by": by, "closed_by": closed_by, "reason": reason, "rank": finding.rank,
        "changed": !report.follows_a_review || report.changed.contains(&finding.id),
    })
}

pub fn report_json(report: &Report) -> Value {
    let rejected = report.candidates.iter().filter_map(|each| {
        let reason = each.unusable.as_ref()?;
        Some(json!({"title": each.title, "reason": reason, "reviewer": each.reviewer, "path": each.path}))
    });
    let listed = |findings: Vec<&PublishedFinding>| -> Value {
        findings
            .into_iter()
            .map(|each| finding(report, each))
            .collect()
    };
    let closed = report
        .findings
        .iter()
        .filter(|published| !published.is_open());
    json!({
        "schema": SCHEMA,
        "version": env!("CARGO_PKG_VERSION"),
        "status": report.completion(),
        "verdict": report.verdict(),
        "exit_code": report.exit_code(),
        "merge_request": report.merge_request,
        "head": report.head,
        "tier": report.tier.as_ref().map(|(tier, _)| tier),
        "tier_reason": report.tier.as_ref().map(|(_, reason)| reason),
        "summary": report.overview,
        "skipped": report.skipped,
        "error": report.error.as_ref().map(|error| &error.message),
        "missing": report.missing,
        "broken_settings": report.broken_settings,
        "warnings": report.warnings,
        "break_glass": report.break_glass.as_ref().map(|glass| json!({"by": glass.by, "at": glass.at, "reason": glass.reason})),
        "files": report.files.iter().map(file).collect::<Value>(),
        "agents": report.agents.iter().map(|each| agent(report, each)).collect::<Value>(),
        "findings": listed(report.open_findings()),
        "unusable": listed(report.unusable_findings()),
        "small": listed(report.small_findings()),
        "preexisting": listed(report.preexisting_findings()),
        "closed": listed(closed.collect()),
        "rejected": rejected.collect::<Value>(),
        "candidates": report.candidates,
        "posted": report.posted,
        "actions": report.actions,
        "cost_usd": report.spend.cost_usd(),
        "tokens": report.spend.usage,
        "seconds": report.duration.as_secs_f64(),
    })
}

pub fn plan_json(report: &Report, estimate: &ReviewEstimate) -> Value {
    json!({
        "schema": SCHEMA,
        "tier": report.tier.as_ref().map(|(tier, _)| tier),
        "tier_reason": report.tier.as_ref().map(|(_, reason)| reason),
        "skipped": report.skipped,
        "missing": report.missing,
        "warnings": report.warnings,
        "files": report.files.iter().map(file).collect::<Value>(),
        "panel": estimate.panel,
        "reviewers": estimate.reviewers,
        "rules": estimate.rules,
        "shards": estimate.shards,
        "depth": estimate.depth,
        "estimated_cost_usd": estimate.cost_usd,
        "estimated_cost_usd_by_depth": estimate.cost_by_depth,
    })
}
