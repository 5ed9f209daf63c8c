//! The folded end of the summary: who ran, on what, and what it cost.

use super::details;
use super::words::{dollars, seconds, tokens};
use crate::domain::{AgentOutcome, Report, StoredState};
use crate::sanitize::Sanitizer;

fn row(agent: &AgentOutcome, text: &Sanitizer) -> String {
    let usage = agent.spend.usage;
    format!(
        "| {}{} | {} | {} | {} | {}% | {} | {} |",
        text.inline(&agent.label),
        if agent.failure.is_some() {
            " (failed)"
        } else {
            ""
        },
        text.code_span(&agent.model),
        tokens(usage.prompt()),
        tokens(usage.output),
        (100 * usage.cache_read)
            .checked_div(usage.prompt())
            .unwrap_or(0),
        dollars(agent.spend.cost_usd()),
        seconds(agent.duration),
    )
}

pub fn run_details(
    report: &Report,
    state: &StoredState,
    max_rows: usize,
    text: &Sanitizer,
) -> String {
    let (mut title, mut parts) = (vec!["Tribunal".to_owned()], Vec::new());
    if let Some(head) = &report.head {
        title.push(format!("<code>{}</code>", head.short()));
    }
    if let Some((tier, reason)) = &report.tier {
        title.push(format!("{} tier", tier.name()));
        parts.push(format!("Tier: {}.", text.inline(reason)));
    }
    title.extend([dollars(report.spend.cost_usd()), seconds(report.duration)]);
    if report.agents.is_empty() {
        parts.push("This run called no model.".to_owned());
    } else {
        let head = "| Agent | Model | Tokens in | Out | From cache | Cost | Time |\n|---|---|--:|--:|--:|--:|--:|";
        let mut table = vec![head.to_owned()];
        let shown = report.agents.iter().take(max_rows);
        table.extend(shown.map(|agent| row(agent, text)));
        parts.push(table.join("\n"));
    }
    if state.runs.len() > 1 {
        let total = dollars((state.unpriced_tokens == 0).then_some(state.spent_usd));
        parts.push(format!("This merge request so far: {total}."));
    }
    details(&title.join(" · "), &parts.join("\n\n"))
}
