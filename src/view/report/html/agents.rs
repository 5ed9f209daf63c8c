//! What each agent was given and what it did, as a timeline and as a list.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::{Text, first};
use crate::domain::{AgentOutcome, RecordedEvent, Report, RunEvent, counted};
use crate::view::page::{self, Lane, Mark, MarkShape, Tone};
use crate::view::render;

const MAX_AGENTS: usize = 60;
/// These two are shared out among the agents that are shown.
const MAX_ACTIONS: usize = 1200;
const MAX_PATHS: usize = 900;

/// A model call, a tool call or a failback.
struct Action {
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
    actions: Vec<Action>,
}

fn action(RecordedEvent { at, event }: &RecordedEvent) -> Option<Action> {
    Some(match event {
        RunEvent::ModelCall(call) => {
            let usage = call.spend.usage;
            let totals = format!(
                "{} tokens in ({} cached), {} out, {}",
                render::tokens(usage.prompt()),
                render::tokens(usage.cache_read),
                render::tokens(usage.output),
                render::dollars(call.spend.cost_usd())
            );
            Action {
                from: call.started,
                to: call.started + call.duration,
                shape: MarkShape::Block,
                tone: call.error.map_or(Tone::Accent, |_| Tone::Bad),
                name: call.model.clone(),
                detail: if usage.total() > 0 {
                    totals
                } else {
                    String::new()
                },
                error: call.error.map(str::to_owned),
            }
        }
        RunEvent::ToolCall(call) => Action {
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
        } => Action {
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
            _ => trace.actions.extend(action(recorded)),
        }
    }
    traces
}

/// Drops the unimportant items first, and keeps the order. Returns how many were dropped.
fn keep_at_most<T>(items: &mut Vec<T>, max: usize, is_important: impl Fn(&T) -> bool) -> usize {
    let before = items.len();
    let mut important = items
        .iter()
        .filter(|item| is_important(item))
        .count()
        .min(max);
    let mut others = max - important;
    items.retain(|item| {
        let room = if is_important(item) {
            &mut important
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
    let more = keep_at_most(&mut traces, MAX_AGENTS, |trace| {
        trace.failure().is_some() || !report.assigned_files.contains_key(trace.label)
    });
    let agent_count = traces.len().max(1);
    let mut lanes = vec![view.steps(history)];
    let mut shown = Vec::new();
    for mut trace in traces {
        trace.actions.sort_by_key(|action| action.from);
        let went_wrong = |action: &Action| matches!(action.tone, Tone::Bad | Tone::Warn);
        let more_actions = keep_at_most(&mut trace.actions, MAX_ACTIONS / agent_count, went_wrong);
        lanes.push(view.lane(&trace));
        shown.push(view.agent(&trace, more_actions, MAX_PATHS / agent_count));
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
        let mark = |action: &Action| {
            self.mark(
                (action.from, action.to),
                action.shape,
                action.tone,
                &action.name,
            )
        };
        Lane {
            label: self.text.line(trace.label),
            marks: std::iter::once(whole)
                .chain(trace.actions.iter().map(mark))
                .collect(),
        }
    }

    fn agent(&self, trace: &AgentTrace, more_actions: usize, max_paths: usize) -> Value {
        let text = self.text;
        let totals = trace.finished.map(|(_, agent)| {
            format!(
                ", {}, {}, {}",
                counted(agent.turns as usize, "turn"),
                render::dollars(agent.spend.cost_usd()),
                render::seconds(agent.duration)
            )
        });
        let assigned = self.report.assigned_files.get(trace.label).map(|assigned| {
            json!({
                "count": counted(assigned.paths.len(), "file"),
                "since_review": assigned.since_review,
                "paths": first(&assigned.paths, max_paths, |path| text.line(path).into()),
            })
        });
        let action = |action: &Action| {
            json!({
                "at": render::seconds(self.offset(action.from)), "tone": action.tone, "tool": action.shape == MarkShape::Dot,
                "name": text.line(&action.name), "detail": text.line(&action.detail),
                "error": action.error.as_ref().map(|error| text.line(error)),
            })
        };
        json!({
            "label": text.line(trace.label),
            "totals": text.line(trace.model) + &totals.unwrap_or_default(),
            "failure": trace.failure().map(|reason| text.prose(reason)),
            "assigned": assigned,
            "actions": {"shown": trace.actions.iter().map(action).collect::<Value>(), "more": more_actions},
        })
    }
}
