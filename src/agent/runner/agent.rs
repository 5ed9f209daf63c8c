//! One agent from its admission to its outcome, over as many starts of OpenCode as it takes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep};

use super::opencode_run::{OpenCodeRun, Record};
use super::tool_router::{Connection, RouteState, ToolRoute};
use super::{AgentTask, Shared, cancelled, lock};
use crate::agent::gateway::{AgentHandle, AgentSpec, TICKET_ARGUMENT};
use crate::agent::opencode::{EventKind, EventLog, OpenCodeEvent};
use crate::agent::tools::Toolset;
use crate::domain::{AgentFailure, AgentOutcome, FailureKind, RunEvent, digest};
use crate::sanitize::{clip, one_line};

/// After a session, an agent may lose this many processes of its own.
const MAX_LOST_PROCESSES: u32 = 2;
/// An OpenCode that was silent twice may be starved rather than hung, so its last start gets this long.
const LAST_SILENCE_TIMEOUT: Duration = Duration::from_secs(120);
const WATCH_INTERVAL: Duration = Duration::from_secs(1);
const MAX_REASON_CHARS: usize = 400;

/// Dropped before its end, it reports itself as cancelled.
pub(super) struct RunningAgent<'a> {
    shared: &'a Shared,
    task: AgentTask,
    label: String,
    handle: Option<AgentHandle>,
    started: Option<Instant>,
    concluded: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum ExecutionMode {
    Session,
    Process,
}

/// How one start of OpenCode ended.
enum AttemptResult {
    Submitted(OpenCodeEvent),
    Failed(AgentFailure),
    /// OpenCode failed. The text continues a sentence that starts with "OpenCode".
    Lost(String),
    /// The shared server failed. The text is `None` if that has been reported already.
    ServerLost(Option<String>),
}

impl<'a> RunningAgent<'a> {
    pub fn new(shared: &'a Shared, task: AgentTask) -> Self {
        Self {
            label: shared.new_label(&task.name),
            shared,
            task,
            handle: None,
            started: None,
            concluded: false,
        }
    }

    pub async fn run(mut self) -> AgentOutcome {
        let failure = match self.admit().await {
            Ok((handle, slot)) => self.work(&handle, slot).await.err(),
            Err(failure) => Some(failure),
        };
        self.conclude(failure)
    }

    /// The gateway admits it before it queues, and so knows who will read a cached prefix.
    async fn admit(&mut self) -> Result<(AgentHandle, Option<OwnedSemaphorePermit>), AgentFailure> {
        let (shared, task) = (self.shared, &self.task);
        let is_coordinator = task.toolset == Toolset::Coordinator;
        let shared_key = || digest([task.toolset.name(), &task.shared]);
        let handle = shared.gateway.admit(AgentSpec {
            name: task.name.clone(),
            label: self.label.clone(),
            class: task.class,
            submit_tool: task.toolset.submit_tool(),
            max_turns: shared.max_turns,
            timeout: task.timeout,
            leaves_time: task.leaves_time,
            may_use_held_back: is_coordinator,
            shared_key: task.shared_with_others.then(shared_key),
        })?;
        self.handle = Some(handle.clone());
        // A coordinator with a slot could wait for ever on the specialists that it spawns.
        let queueing = async {
            match is_coordinator {
                true => None,
                false => shared.slots.clone().acquire_owned().await.ok(),
            }
        };
        let slot = tokio::select! {
            biased;
            failure = shared.halted() => return Err(failure),
            failure = handle.failed() => return Err(failure),
            slot = queueing => slot,
        };
        self.started = Some(Instant::now());
        shared.events.emit(RunEvent::AgentStarted {
            agent: self.label.clone(),
            model: self.routed_model(),
        });
        Ok((handle, slot))
    }

    async fn work(
        &self,
        handle: &AgentHandle,
        slot: Option<OwnedSemaphorePermit>,
    ) -> Result<(), AgentFailure> {
        let runtime = &self.shared.runtime;
        let mut record = self.open_record();
        let mut mode = match self.task.toolset {
            Toolset::Specialist if runtime.has_server() => ExecutionMode::Session,
            _ => ExecutionMode::Process,
        };
        let mut lost_processes = 0;
        loop {
            let mut conversation = None;
            let silence_timeout = match lost_processes + 1 == MAX_LOST_PROCESSES {
                true => LAST_SILENCE_TIMEOUT,
                false => self.shared.silence_timeout,
            };
            match self
                .attempt(
                    handle,
                    mode,
                    silence_timeout,
                    &mut conversation,
                    &mut record,
                )
                .await
            {
                AttemptResult::Submitted(call) => {
                    self.finish_recording(conversation, record, call, slot);
                    return Ok(());
                }
                AttemptResult::Failed(failure) => return Err(failure),
                AttemptResult::ServerLost(how) => {
                    if let Some(how) = how {
                        self.shared.events.warn(format!(
                            "OpenCode's server {}. Each agent continues in its own process.",
                            self.safe_to_show(&how)
                        ));
                    }
                    mode = ExecutionMode::Process;
                }
                AttemptResult::Lost(how) => {
                    let reason = format!("OpenCode {}", self.safe_to_show(&how));
                    lost_processes += u32::from(mode == ExecutionMode::Process);
                    if lost_processes == MAX_LOST_PROCESSES {
                        return Err(AgentFailure::new(FailureKind::Runtime, reason));
                    }
                    let warning = format!("{reason}. Starting {} again.", self.label);
                    self.shared.events.warn(warning);
                    mode = ExecutionMode::Process;
                }
            }
            handle.restart();
        }
    }

    async fn attempt(
        &self,
        handle: &AgentHandle,
        mode: ExecutionMode,
        silence_timeout: Duration,
        place: &mut Option<OpenCodeRun>,
        record: &mut Record,
    ) -> AttemptResult {
        let connection = self.shared.runtime.tool_router.connect(ToolRoute {
            label: self.label.clone(),
            toolset: self.task.toolset,
            handle: handle.clone(),
            handler: self.task.handler.clone(),
            events: self.shared.events.clone(),
            redactor: self.shared.redactor.clone(),
            state: RouteState::default(),
        });
        let heard = AtomicBool::new(false);
        // A failure at the gateway also ends OpenCode, so it is checked first.
        let ending = tokio::select! {
            biased;
            call = connection.submitted() => AttemptResult::Submitted(call),
            failure = self.shared.halted() => AttemptResult::Failed(failure),
            failure = handle.failed() => AttemptResult::Failed(failure),
            ending = self.converse(handle, mode, place, record, &heard) => ending,
            () = silence(handle, &connection, &heard, silence_timeout) => {
                let how = format!("did nothing for {}s", silence_timeout.as_secs());
                match mode {
                    ExecutionMode::Session => self.server_lost(how),
                    ExecutionMode::Process => AttemptResult::Lost(how),
                }
            }
        };
        connection
            .submission()
            .map_or(ending, AttemptResult::Submitted)
    }

    /// Ends only if OpenCode does. The conversation is left in `place`, to outlive this future.
    async fn converse(
        &self,
        handle: &AgentHandle,
        mode: ExecutionMode,
        place: &mut Option<OpenCodeRun>,
        record: &mut Record,
        heard: &AtomicBool,
    ) -> AttemptResult {
        let opened = match mode {
            ExecutionMode::Session => self.open_session(handle).await,
            ExecutionMode::Process => self.start_process(handle),
        };
        let conversation = match opened {
            Ok(conversation) => place.insert(conversation),
            Err(ending) => return ending,
        };
        let mut complaint = String::new();
        while let Some(event) = conversation.next().await {
            heard.store(true, Ordering::Relaxed);
            record.add(&event);
            if let EventKind::Error(message) = event.kind {
                complaint = format!(" with the error \"{message}\"");
            }
        }
        match place.take() {
            Some(OpenCodeRun::Process(child)) => AttemptResult::Lost(format!(
                "ended{complaint} ({})",
                child.exit_description().await
            )),
            Some(OpenCodeRun::Session(session)) if let Some(how) = session.exit_description() => {
                self.server_lost(format!("died ({how})"))
            }
            _ => AttemptResult::Lost(format!("ended the session{complaint}")),
        }
    }

    async fn open_session(&self, handle: &AgentHandle) -> Result<OpenCodeRun, AttemptResult> {
        let server = self.shared.runtime.server().await.map_err(|reason| {
            AttemptResult::ServerLost(reason.map(|reason| format!("would not start: {reason}")))
        })?;
        let opening = async {
            let session = server.open().await?;
            handle.bind_session(session.id());
            session.prompt(&self.blocks()).await?;
            anyhow::Ok(OpenCodeRun::Session(session))
        };
        let failed = |error| self.server_lost(format!("did not accept the prompt: {error:#}"));
        opening.await.map_err(failed)
    }

    fn start_process(&self, handle: &AgentHandle) -> Result<OpenCodeRun, AttemptResult> {
        let mut keyed = self
            .shared
            .runtime
            .child(self.task.toolset)
            .map_err(|error| AttemptResult::Lost(format!("would not start: {error:#}")))?;
        handle.bind_api_key(&keyed.api_key);
        let mut pieces = self.blocks();
        if pieces.len() == 2 {
            pieces.insert(1, handle.separator().into());
        }
        keyed.child.prompt(pieces);
        Ok(OpenCodeRun::Process(Box::new(keyed.child)))
    }

    /// Providers refuse a blank block.
    fn blocks(&self) -> Vec<Arc<str>> {
        let mut blocks = vec![self.task.shared.clone(), self.task.role.as_str().into()];
        blocks.retain(|block| !block.trim().is_empty());
        blocks
    }

    fn server_lost(&self, how: String) -> AttemptResult {
        AttemptResult::ServerLost(self.shared.runtime.retire_server(&how).then_some(how))
    }

    fn open_record(&self) -> Record {
        let shared = self.shared;
        let log = shared.events_dir.as_ref().map(|directory| {
            let redactor = shared.redactor.clone();
            EventLog::create(directory, &self.label, redactor, TICKET_ARGUMENT)
        });
        Record::new(log, &self.label, &shared.events)
    }

    /// In the background, so that the review goes on. The slot stands for OpenCode's memory.
    fn finish_recording(
        &self,
        conversation: Option<OpenCodeRun>,
        mut record: Record,
        submission: OpenCodeEvent,
        slot: Option<OwnedSemaphorePermit>,
    ) {
        let Some(conversation) = conversation.filter(|_| record.is_kept()) else {
            return record.add(&submission);
        };
        let recording =
            conversation.record_last_events(record, submission, self.shared.stopping.clone());
        lock(&self.shared.recordings).spawn(async move {
            recording.await;
            drop(slot);
        });
    }

    /// OpenCode's words may quote anything that it was given.
    fn safe_to_show(&self, text: &str) -> String {
        let text = one_line(&self.shared.redactor.redact(text));
        clip(&text, MAX_REASON_CHARS).into_owned()
    }

    fn routed_model(&self) -> String {
        self.shared.routed_model(&self.task.name, self.task.class)
    }

    fn conclude(&mut self, failure: Option<AgentFailure>) -> AgentOutcome {
        self.concluded = true;
        if let Some(failure) = &failure {
            self.shared.halt_if_setup(failure);
        }
        let mut outcome = AgentOutcome {
            name: self.task.name.clone(),
            label: self.label.clone(),
            model: self.routed_model(),
            failure,
            spend: Default::default(),
            turns: 0,
            duration: self.started.map_or(Duration::ZERO, |at| at.elapsed()),
        };
        if let Some(handle) = &self.handle {
            let totals = handle.finish();
            outcome.model = totals.model;
            outcome.spend = totals.spend;
            outcome.turns = totals.turns;
        }
        let finished = RunEvent::AgentFinished(outcome.clone());
        self.shared.events.emit(finished);
        outcome
    }
}

impl Drop for RunningAgent<'_> {
    fn drop(&mut self) {
        if !self.concluded {
            self.conclude(Some(cancelled()));
        }
    }
}

/// Ends when OpenCode has long been waiting for neither a model nor a tool, and said nothing.
async fn silence(
    handle: &AgentHandle,
    connection: &Connection<'_>,
    heard: &AtomicBool,
    silence_timeout: Duration,
) {
    // Counted in ticks, so that a machine which was suspended does not blame OpenCode.
    let mut silent = Duration::ZERO;
    while silent < silence_timeout {
        sleep(WATCH_INTERVAL).await;
        silent += WATCH_INTERVAL;
        if heard.swap(false, Ordering::Relaxed) || connection.was_busy() || handle.is_busy() {
            silent = Duration::ZERO;
        }
    }
}
