//! Routes a tool call to its agent by the ticket that the gateway stamped on it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use super::lock;
use crate::agent::gateway::{Seat, TICKET_ARGUMENT};
use crate::agent::opencode::Event;
use crate::agent::tools::{SPAWN_REVIEWERS, ToolHandler, ToolReply, Toolset};
use crate::domain::{Events, RunEvent, ToolCall};
use crate::sanitize::{Redactor, clip};

const MAX_SHOWN_CHARS: usize = 300;
const NO_LINE: &str =
    "This call was not accepted. Send it again, with one JSON object as its arguments.";

#[derive(Default)]
pub(super) struct Switchboard(Mutex<HashMap<String, Arc<Line>>>);

/// One agent's end of the switchboard.
pub(super) struct Line {
    pub label: String,
    pub toolset: Toolset,
    pub seat: Seat,
    pub handler: Arc<dyn ToolHandler>,
    pub events: Events,
    pub redactor: Redactor,
    pub state: LineState,
}

#[derive(Default)]
pub(super) struct LineState {
    submission: SetOnce<Event>,
    hung_up: CancellationToken,
    /// Of two submissions in one turn, the second must see that the first was accepted.
    submitting: tokio::sync::Mutex<()>,
    /// Each call in progress holds a clone.
    calls: Arc<()>,
    heard: AtomicBool,
}

/// Dropping it disconnects the line, and drops its calls in progress.
pub(super) struct Connection<'a> {
    switchboard: &'a Switchboard,
    ticket: String,
    line: Arc<Line>,
}

impl Switchboard {
    pub fn connect(&self, line: Line) -> Connection<'_> {
        let (ticket, line) = (line.seat.ticket().to_owned(), Arc::new(line));
        lock(&self.0).insert(ticket.clone(), line.clone());
        Connection {
            switchboard: self,
            ticket,
            line,
        }
    }
}

impl Connection<'_> {
    pub async fn submitted(&self) -> Event {
        self.line.state.submission.wait().await.clone()
    }

    /// The call that was accepted, if one was.
    pub fn submission(&self) -> Option<Event> {
        self.line.state.submission.get().cloned()
    }

    /// Whether a call is in progress, or was made since this was last asked.
    pub fn was_busy(&self) -> bool {
        let state = &self.line.state;
        state.heard.swap(false, Ordering::Relaxed) || Arc::strong_count(&state.calls) > 1
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        lock(&self.switchboard.0).remove(&self.ticket);
        self.line.state.hung_up.cancel();
    }
}

#[async_trait]
impl ToolHandler for Switchboard {
    async fn call(&self, tool: &str, mut arguments: Value) -> ToolReply {
        let fields = arguments.as_object_mut();
        let ticket = fields.and_then(|fields| fields.shift_remove(TICKET_ARGUMENT));
        let ticket = ticket.as_ref().and_then(Value::as_str).unwrap_or_default();
        let Some(line) = lock(&self.0).get(ticket).cloned() else {
            return ToolReply::error(NO_LINE);
        };
        line.state.heard.store(true, Ordering::Relaxed);
        let _in_progress = line.state.calls.clone();
        // The answer comes first, because an accepted submission is what makes the agent hang up.
        tokio::select! {
            biased;
            reply = line.answer(tool, arguments) => reply,
            () = line.state.hung_up.cancelled() => ToolReply::error("The review has ended."),
        }
    }
}

impl Line {
    async fn answer(&self, tool: &str, arguments: Value) -> ToolReply {
        let _alone = match tool == self.toolset.submit_name() {
            true => Some(self.state.submitting.lock().await),
            false => None,
        };
        if self.state.submission.initialized() {
            return ToolReply::answer("Your submission was accepted. There is nothing more to do.");
        }
        if !self.toolset.offers(tool) {
            return ToolReply::error("You have no such tool.");
        }
        let shown = self.shown(&arguments.to_string());
        let (started, clock) = (SystemTime::now(), Instant::now());
        let paused = (tool == SPAWN_REVIEWERS).then(|| self.seat.pause_clock());
        let reply = self.handler.call(tool, arguments.clone()).await;
        drop(paused);
        self.events.emit(RunEvent::ToolCall(ToolCall {
            agent: self.label.clone(),
            tool: tool.to_owned(),
            arguments: shown,
            started,
            duration: clock.elapsed(),
            error: reply.failed.then(|| self.shown(&reply.text)),
        }));
        if reply.finishes {
            // Before OpenCode has the reply, or its next request would reach the provider.
            self.seat.submitted();
            let call = Event::tool_used(self.toolset.submit_tool(), arguments, &reply.text);
            // It is set already only if another tool has finished the agent too.
            let _ = self.state.submission.set(call);
        }
        reply
    }

    fn shown(&self, text: &str) -> String {
        clip(&self.redactor.redact(text), MAX_SHOWN_CHARS).into_owned()
    }
}
