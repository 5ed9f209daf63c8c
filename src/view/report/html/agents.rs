//! What each agent was given and what it did, as a timeline and as a list.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::{Text, first};
use crate::domain::{AgentOutcome, RecordedEvent, Report, RunEvent, counted};
use crate::view::page::{self, Lane, Mark, MarkShape, Tone};
use crate::view::render;

const MOST_AGENTS: usize = 60;
/// These two are shared out among the agents that are shown.
const MOST_ACTS: usize = 1200;
const MOST_PATHS: usize = 900;

/// A model call, a tool call or a failback.
struct AgentStep {
    from: SystemTime,
    to: SystemTime,
    shape: MarkShape,
    tone: Tone,
    name: String,
    detail: String,
    error: Option<String>,
}

/// One agent's events. One that was cut off has no outcome.
#[derive(Default)]
struct AgentTrace<'a> {
    label: &'a str,
    model: &'a str,
    started: Option<SystemTime>,
    finished: Option<(SystemTime, &'a AgentOutcome)>,
    acts: Vec<AgentStep>,
}

fn act(RecordedEvent { at, event }: &RecordedEvent) -> Option<AgentStep> {
    Some(match event {
        RunEvent::ModelCall(call) => {
            let usage = call.spend.usage;
            let receipt = format!(
                "{} tokens in ({} cached), {} out, {}",
                render::tokens(usage.prompt()),
                render::tokens(usage.cache_read),
                render::tokens(usage.output),
                render::dollars(call.spend.cost_usd())
            );
            AgentStep {
                from: call.started,
                to: call.started + call.duration,
                shape: MarkShape::Block,
                tone: call.error.map_or(Tone::Accent, |_| Tone::Bad),
                name: call.model.clone(),
                detail: if usage.total() > 0 {
                    receipt
                } else {
                    String::new()
                },
                error: call.error.map(str::to_owned),
            }
        }
        RunEvent::ToolCall(call) => AgentStep {
            from: call.started,
            to: call.started + call.duration,
            shape: MarkShape::Dot,
            tone: call.error.as_ref().map_or(Tone::Good, |_| Tone::Bad),
            name: call.tool.clone(),
            detail: call.arguments.clone(),
            error: call.error.clone(),
        },
        RunEvent::FailedBack {
            from, to, reason, ..
        } => AgentStep {
            from: *at,
            to: *at,
            shape: MarkShape::Line,
            tone: Tone::Warn,
            name: "failback".to_owned(),
            detail: format!("from {from} to {to}: {reason}"),
            error: None,
        },
        _ => return None,
    })
}

/// In the order of each agent's first event.
fn traces<'a>(history: &'a [RecordedEvent], report: &'a Report) -> Vec<AgentTrace<'a>> {
    let mut traces: Vec<AgentTrace> = Vec::new();
    let mut places = HashMap::new();
    for recorded in history {
        let label = match &recorded.event {
            RunEvent::AgentStarted { agent, .. } | RunEvent::FailedBack { agent, .. } => agent,
            RunEvent::ModelCall(call) => &call.agent,
            RunEvent::ToolCall(call) => &call.agent,
            RunEvent::AgentFinished(agent) => &agent.label,
            _ => continue,
        };
        let place = *places.entry(label).or_insert_with(|| {
            traces.push(AgentTrace {
                label,
                ..AgentTrace::default()
            });
            traces.len() - 1
        });
        let trace = &mut traces[place];
        match &recorded.event {
            RunEvent::AgentStarted { model, .. } => {
                (trace.started, trace.model) = (Some(recorded.at), model)
            }
            RunEvent::AgentFinished(agent) => {
                // The panel may still fail an agent whose submission turns out to be useless.
                let judged = report.agents.iter().find(|each| each.label == *label);
                (trace.finished, trace.model) =
                    (Some((recorded.at, judged.unwrap_or(agent))), &agent.model);
            }
            _ => trace.acts.extend(act(recorded)),
        }
    }
    traces
}

/// Keeps the order, and of too many items those that matter most. Returns how many went.
fn keep<T>(items: &mut Vec<T>, most: usize, previous_findings: impl Fn(&T) -> bool) -> usize {
    let before = items.len();
    let mut weighty = items
        .iter()
        .filter(|item| previous_findings(item))
        .count()
        .min(most);
    let mut others = most - weighty;
    items.retain(|item| {
        let room = if previous_findings(item) {
            &mut weighty
        } else {
            &mut others
        };
        room.checked_sub(1).map(|left| *room = left).is_some()
    });
    before - items.len()
}

struct View<'a> {
    report: &'a Report,
    text: &'a Text<'a>,
    origin: SystemTime,
    end: SystemTime,
}

pub fn work(report: &Report, history: &[RecordedEvent], text: &Text) -> Value {
    let origin = history
        .first()
        .map_or(SystemTime::UNIX_EPOCH, |each| each.at);
    let last = history.last().map_or(origin, |each| each.at);
    let end = last.max(origin + report.duration);
    let view = View {
        report,
        text,
        origin,
        end,
    };
    let mut traces = traces(history, report);
    let more = keep(&mut traces, MOST_AGENTS, |trace| {
        trace.failure().is_some() || !report.briefs.contains_key(trace.label)
    });
    let among = traces.len().max(1);
    let mut lanes = vec![view.steps(history)];
    let mut shown = Vec::new();
    for mut trace in traces {
        trace.acts.sort_by_key(|act| act.from);
        let went_wrong = |act: &AgentStep| matches!(act.tone, Tone::Bad | Tone::Warn);
        let more_acts = keep(&mut trace.acts, MOST_ACTS / among, went_wrong);
        lanes.push(view.lane(&trace));
        shown.push(view.agent(&trace, more_acts, MOST_PATHS / among));
    }
    json!({"timeline": page::timeline(lanes), "shown": shown, "more": more})
}

impl AgentTrace<'_> {
    fn failure(&self) -> Option<&str> {
        match self.finished {
            Some((_, agent)) => agent
                .failure
                .as_ref()
                .map(|failure| failure.reason.as_str()),
            None => Some("the run ended before it did"),
        }
    }
}

impl View<'_> {
    fn offset(&self, time: SystemTime) -> Duration {
        time.duration_since(self.origin).unwrap_or_default()
    }

    fn mark(
        &self,
        (from, to): (SystemTime, SystemTime),
        shape: MarkShape,
        tone: Tone,
        name: &str,
    ) -> Mark {
        let (from, to) = (self.offset(from), self.offset(to));
        let taken = render::seconds(to.saturating_sub(from));
        let title = format!("{}, {taken}", self.text.line(name));
        Mark {
            from,
            to,
            shape,
            tone,
            title,
        }
    }

    fn steps(&self, history: &[RecordedEvent]) -> Lane {
        let steps = history.iter().filter_map(|each| match each.event {
            RunEvent::Step(name) => Some((each.at, name)),
            _ => None,
        });
        let ends = steps.clone().skip(1).map(|(at, _)| at).chain([self.end]);
        let mark = |((from, name), to)| self.mark((from, to), MarkShape::Block, Tone::Muted, name);
        Lane {
            label: "steps".to_owned(),
            marks: steps.zip(ends).map(mark).collect(),
        }
    }

    fn lane(&self, trace: &AgentTrace) -> Lane {
        let to = trace.finished.map_or(self.end, |(at, _)| at);
        let tone = trace.failure().map_or(Tone::Muted, |_| Tone::Bad);
        let whole = self.mark(
            (trace.started.unwrap_or(to), to),
            MarkShape::Span,
            tone,
            trace.label,
        );
        let mark = |act: &AgentStep| self.mark((act.from, act.to), act.shape, act.tone, &act.name);
        Lane {
            label: self.text.line(trace.label),
            marks: std::iter::once(whole)
                .chain(trace.acts.iter().map(mark))
                .collect(),
        }
    }

    fn agent(&self, trace: &AgentTrace, more_acts: usize, most_paths: usize) -> Value {
        let text = self.text;
        let receipt = trace.finished.map(|(_, agent)| {
            format!(
                ", {}, {}, {}",
                counted(agent.turns as usize, "turn"),
                render::dollars(agent.spend.cost_usd()),
                render::seconds(agent.duration)
            )
        });
        let brief = self.report.briefs.get(trace.label).map(|brief| {
            json!({
                "count": counted(brief.paths.len(), "file"),
                "since_review": brief.since_review,
                "paths": first(&brief.paths, most_paths, |path| text.line(path).into()),
            })
        });
        let act = |act: &AgentStep| {
            json!({
                "at": render::seconds(self.offset(act.from)), "tone": act.tone, "tool": act.shape == MarkShape::Dot,
                "name": text.line(&act.name), "detail": text.line(&act.detail),
                "error": act.error.as_ref().map(|error| text.line(error)),
            })
        };
        json!({
            "label": text.line(trace.label),
            "receipt": text.line(trace.model) + &receipt.unwrap_or_default(),
            "failure": trace.failure().map(|reason| text.prose(reason)),
            "brief": brief,
            "acts": {"shown": trace.acts.iter().map(act).collect::<Value>(), "more": more_acts},
        })
    }
}
