//! `report.json`. Programs read it, so a field may be added but never renamed or removed.

use serde_json::{Value, json};

use crate::domain::{AgentOutcome, Estimate, Fate, FileOutcome, Outcome, Status, Tracked};

const SCHEMA: u32 = 1;

fn file(file: &FileOutcome) -> Value {
    json!({
        "path": file.path, "reviewed": file.left_out.is_none(), "reason": file.left_out,
        "added": file.added, "removed": file.removed,
    })
}

fn agent(outcome: &Outcome, agent: &AgentOutcome) -> Value {
    json!({
        "name": agent.name, "label": agent.label, "model": agent.model,
        "status": if agent.failure.is_some() { "failed" } else { "done" },
        "failure": agent.failure.as_ref().map(|failure| json!({"kind": failure.kind, "reason": failure.reason})),
        "cost_usd": agent.spend.cost_usd(), "tokens": agent.spend.usage,
        "assigned": outcome.briefs.get(&agent.label).map(|brief| &brief.paths),
        "turns": agent.turns, "seconds": agent.duration.as_secs_f64(),
    })
}

fn finding(outcome: &Outcome, tracked: &Tracked) -> Value {
    let finding = &tracked.finding;
    let (status, by) = match &tracked.status {
        Status::Open => ("open", None),
        Status::Fixed { .. } => ("fixed", None),
        Status::Dismissed { by, .. } => ("dismissed", Some(by)),
        Status::Withdrawn { .. } => ("withdrawn", None),
    };
    json!({
        "id": finding.id, "path": finding.path, "side": finding.side, "line": finding.line, "end_line": finding.lines().end(),
        "severity": finding.severity, "category": finding.category, "reviewer": finding.reviewer,
        "title": finding.title, "body": finding.body, "suggestion": finding.suggestion, "rule": finding.rule_id(),
        "status": status, "dismissed_by": by, "changed": !outcome.follows_a_review || outcome.changed.contains(&finding.id),
    })
}

pub fn report_json(outcome: &Outcome) -> Value {
    let rejected = outcome.candidates.iter().filter_map(|each| match &each.fate {
        Fate::Rejected(reason) => Some(json!({"title": each.title, "reason": reason, "reviewer": each.reviewer, "path": each.path})),
        _ => None,
    });
    let closed = outcome.findings.iter().filter(|tracked| !tracked.is_open());
    json!({
        "schema": SCHEMA,
        "version": env!("CARGO_PKG_VERSION"),
        "status": outcome.completion(),
        "verdict": outcome.verdict(),
        "exit_code": outcome.exit_code(),
        "merge_request": outcome.merge_request,
        "head": outcome.head,
        "tier": outcome.tier.as_ref().map(|(tier, _)| tier),
        "tier_reason": outcome.tier.as_ref().map(|(_, reason)| reason),
        "summary": outcome.overview,
        "skipped": outcome.skipped,
        "error": outcome.error.as_ref().map(|error| &error.message),
        "missing": outcome.missing,
        "broken_settings": outcome.broken_settings,
        "warnings": outcome.warnings,
        "break_glass": outcome.break_glass.as_ref().map(|glass| json!({"by": glass.by, "at": glass.at, "reason": glass.reason})),
        "files": outcome.files.iter().map(file).collect::<Value>(),
        "agents": outcome.agents.iter().map(|each| agent(outcome, each)).collect::<Value>(),
        "findings": outcome.open_findings().into_iter().map(|tracked| finding(outcome, tracked)).collect::<Value>(),
        "closed": closed.map(|tracked| finding(outcome, tracked)).collect::<Value>(),
        "rejected": rejected.collect::<Value>(),
        "candidates": outcome.candidates,
        "posted": outcome.posted,
        "actions": outcome.actions,
        "cost_usd": outcome.spend.cost_usd(),
        "tokens": outcome.spend.usage,
        "seconds": outcome.duration.as_secs_f64(),
    })
}

pub fn plan_json(outcome: &Outcome, estimate: &Estimate) -> Value {
    json!({
        "schema": SCHEMA,
        "tier": outcome.tier.as_ref().map(|(tier, _)| tier),
        "tier_reason": outcome.tier.as_ref().map(|(_, reason)| reason),
        "skipped": outcome.skipped,
        "missing": outcome.missing,
        "warnings": outcome.warnings,
        "files": outcome.files.iter().map(file).collect::<Value>(),
        "panel": estimate.panel,
        "shards": estimate.shards,
        "estimated_cost_usd": estimate.cost_usd,
    })
}
