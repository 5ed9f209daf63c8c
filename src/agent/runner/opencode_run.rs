//! One pass of an agent through OpenCode, as a session or as a process, and the record of its events.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::agent::opencode::{EventKind, EventLog, OpenCodeEvent, RunChild, ServerSession};
use crate::domain::Events;

/// The events of a submission follow it within some tens of milliseconds.
const LAST_EVENTS_WAIT: Duration = Duration::from_millis(500);

/// Dropping it ends it.
pub(super) enum OpenCodeRun {
    Session(ServerSession),
    Process(Box<RunChild>),
}

impl OpenCodeRun {
    /// `None` when OpenCode has no more to say. Cancel-safe.
    pub async fn next(&mut self) -> Option<OpenCodeEvent> {
        let event = match self {
            Self::Session(session) => session.next().await,
            Self::Process(child) => child.next().await,
        };
        event.filter(|event| event.kind != EventKind::Idle)
    }

    /// Records what is still to come of the step that made the accepted submission. A stopping run
    /// waits for a process, but not for the shared server, which may have a backlog. Either way
    /// the record holds the submission.
    pub async fn record_last_events(
        mut self,
        mut record: Record,
        submission: OpenCodeEvent,
        stopping: CancellationToken,
    ) {
        let is_session = matches!(self, Self::Session(_));
        let mut recorded = false;
        let recording = async {
            while let Some(event) = self.next().await {
                record.add(&event);
                recorded |= event.kind == submission.kind;
                if recorded && event.kind == EventKind::StepFinished {
                    break;
                }
            }
        };
        tokio::select! {
            biased;
            () = recording => {}
            () = stopping.cancelled(), if is_session => {}
            () = tokio::time::sleep(LAST_EVENTS_WAIT) => {}
        }
        if !recorded {
            record.add(&submission);
        }
    }
}

/// An agent's event log, if one is kept. Failing to write it costs one warning.
pub(super) struct Record {
    log: Option<EventLog>,
    label: String,
    events: Events,
}

impl Record {
    pub fn new(log: Option<std::io::Result<EventLog>>, label: &str, events: &Events) -> Self {
        let mut record = Self {
            log: None,
            label: label.to_owned(),
            events: events.clone(),
        };
        match log.transpose() {
            Ok(log) => record.log = log,
            Err(error) => record.give_up(&error),
        }
        record
    }

    pub fn is_kept(&self) -> bool {
        self.log.is_some()
    }

    pub fn add(&mut self, event: &OpenCodeEvent) {
        if let Some(Err(error)) = self.log.as_mut().map(|log| log.record(event)) {
            self.give_up(&error);
        }
    }

    fn give_up(&mut self, error: &std::io::Error) {
        self.log = None;
        let label = &self.label;
        self.events
            .warn(format!("Cannot write the events of {label}: {error}"));
    }
}
