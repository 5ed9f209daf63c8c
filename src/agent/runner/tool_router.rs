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
use crate::agent::gateway::{AgentHandle, TICKET_ARGUMENT};
use crate::agent::opencode::OpenCodeEvent;
use crate::agent::tools::{SPAWN_REVIEWERS, ToolHandler, ToolReply, Toolset};
use crate::domain::{Events, RunEvent, ToolCall};
use crate::sanitize::{Redactor, clip};

const MAX_SHOWN_CHARS: usize = 300;
const UNKNOWN_TICKET: &str =
    "This call was not accepted. Send it again, with one JSON object as its arguments.";

#[derive(Default)]
pub(super) struct ToolRouter(Mutex<HashMap<String, Arc<ToolRoute>>>);

/// What it takes to answer one agent's tool calls.
pub(super) struct ToolRoute {
    pub label: String,
    pub toolset: Toolset,
    pub handle: AgentHandle,
    pub handler: Arc<dyn ToolHandler>,
    pub events: Events,
    pub redactor: Redactor,
    pub state: RouteState,
}

#[derive(Default)]
pub(super) struct RouteState {
    submission: SetOnce<OpenCodeEvent>,
    disconnected: CancellationToken,
    /// Of two submissions in one turn, the second must see that the first was accepted.
    submitting: tokio::sync::Mutex<()>,
    /// Each call in progress holds a clone.
    calls: Arc<()>,
    heard: AtomicBool,
}

/// Dropping it removes the route, and drops its calls in progress.
pub(super) struct Connection<'a> {
    tool_router: &'a ToolRouter,
    route: Arc<ToolRoute>,
}

impl ToolRouter {
    pub fn connect(&self, route: ToolRoute) -> Connection<'_> {
        let route = Arc::new(route);
        lock(&self.0).insert(route.handle.ticket().to_owned(), route.clone());
        Connection {
            tool_router: self,
            route,
        }
    }
}

impl Connection<'_> {
    pub async fn submitted(&self) -> OpenCodeEvent {
        self.route.state.submission.wait().await.clone()
    }

    /// The call that was accepted, if one was.
    pub fn submission(&self) -> Option<OpenCodeEvent> {
        self.route.state.submission.get().cloned()
    }

    /// Whether a call is in progress, or was made since this was last asked.
    pub fn was_busy(&self) -> bool {
        let state = &self.route.state;
        state.heard.swap(false, Ordering::Relaxed) || Arc::strong_count(&state.calls) > 1
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        lock(&self.tool_router.0).remove(self.route.handle.ticket());
        self.route.state.disconnected.cancel();
    }
}

#[async_trait]
impl ToolHandler for ToolRouter {
    async fn call(&self, tool: &str, mut arguments: Value) -> ToolReply {
        let fields = arguments.as_object_mut();
        let ticket = fields.and_then(|fields| fields.shift_remove(TICKET_ARGUMENT));
        let ticket = ticket.as_ref().and_then(Value::as_str).unwrap_or_default();
        let Some(route) = lock(&self.0).get(ticket).cloned() else {
            return ToolReply::error(UNKNOWN_TICKET);
        };
        route.state.heard.store(true, Ordering::Relaxed);
        let _in_progress = route.state.calls.clone();
        // The answer comes first, because an accepted submission is what makes the agent disconnect.
        tokio::select! {
            biased;
            reply = route.answer(tool, arguments) => reply,
            () = route.state.disconnected.cancelled() => ToolReply::error("The review has ended."),
        }
    }
}

impl ToolRoute {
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
        let paused = (tool == SPAWN_REVIEWERS).then(|| self.handle.pause_clock());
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
            self.handle.submitted();
            let call = OpenCodeEvent::tool_used(self.toolset.submit_tool(), arguments, &reply.text);
            // It is set already only if another tool has finished the agent too.
            let _ = self.state.submission.set(call);
        }
        reply
    }

    fn shown(&self, text: &str) -> String {
        clip(&self.redactor.redact(text), MAX_SHOWN_CHARS).into_owned()
    }
}
