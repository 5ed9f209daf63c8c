//! Tells the operator's services about a run, without delaying it and without any of its text.
//!
//! Only counts, ids, fixed words and the names of the project, agents and models are sent. The queue is
//! three requests at most: a start event, a finish event and one trace. None is retried.

mod events;
mod exporter;
mod otlp;
mod trace;

use std::time::{Duration, SystemTime};

use reqwest::RequestBuilder;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::events::Identity;
use self::exporter::Exporter;
use crate::config::{Config, Environment};
use crate::domain::{Events, JobIds, RecordedEvent, Report};
use crate::io::net;

/// All that a job ever waits for telemetry.
const MAX_WAIT: Duration = Duration::from_millis(1800);
/// After a signal, posting and stopping the children have the rest of five seconds.
const MAX_WAIT_WHEN_CANCELLED: Duration = Duration::from_millis(700);
/// Lets the start event of a short run arrive before its finish event.
const HEAD_START: Duration = Duration::from_millis(200);

const SINK: &str = "telemetry.url";
const COLLECTOR: &str = "The OTLP endpoint";

pub struct Telemetry {
    http: reqwest::Client,
    sink: Option<Sink>,
    exporter: Option<Exporter>,
    identity: Identity,
    log: Events,
    in_flight: JoinSet<Result<(), String>>,
    /// The receiver of each request that has no answer yet.
    awaited: Vec<(tokio::task::Id, &'static str)>,
    /// The first problem of each receiver.
    problems: Vec<(&'static str, String)>,
}

struct Sink {
    url: String,
    token: Option<String>,
}

impl Telemetry {
    /// Sends the start event in the background. `merge_request` is its project, as it was named, and its number.
    pub fn start(
        env: &Environment,
        config: &Config,
        http: reqwest::Client,
        log: Events,
        job: JobIds,
        merge_request: Option<(String, u64)>,
    ) -> Self {
        let sink = config.telemetry_url.clone().map(|url| {
            let token = config.telemetry_token_env.as_ref().and_then(|variable| {
                let token = env.get(variable);
                if token.is_none() {
                    log.warn(format!("{variable} (telemetry.token_env) is not set, so events are sent without a token."));
                }
                token.map(str::to_owned)
            });
            Sink { url, token }
        });
        let exporter = Exporter::from_env(env).unwrap_or_else(|problem| {
            log.warn(format!("No trace is sent: {problem}."));
            None
        });
        let mut telemetry = Self {
            http,
            sink,
            exporter,
            identity: Identity::new(job, merge_request),
            log,
            in_flight: JoinSet::new(),
            awaited: Vec::new(),
            problems: Vec::new(),
        };
        telemetry.send_event(&events::started(&telemetry.identity));
        telemetry
    }

    /// Sends the finish event and the trace. A receiver that fails or is slow costs one warning.
    pub async fn finish(
        mut self,
        report: &Report,
        history: &[RecordedEvent],
        cancel: &CancellationToken,
    ) {
        let delivery = async {
            tokio::time::timeout(HEAD_START, self.wait_for_answers())
                .await
                .ok();
            self.send_event(&events::finished(&self.identity, report, history));
            if let Some(exporter) = &self.exporter {
                let spans = trace::spans(&self.identity, report, history, SystemTime::now());
                self.send(COLLECTOR, exporter.request(&self.http, &spans));
            }
            self.wait_for_answers().await;
        };
        let cancelled = async {
            cancel.cancelled().await;
            sleep(MAX_WAIT_WHEN_CANCELLED).await;
        };
        tokio::select! {
            () = delivery => {}
            () = sleep(MAX_WAIT) => {}
            () = cancelled => {}
        }
        for (_, receiver) in std::mem::take(&mut self.awaited) {
            self.note(receiver, "it did not answer in time".to_owned());
        }
        for (receiver, problem) in &self.problems {
            self.log.warn(format!(
                "{receiver} may have missed this run's telemetry: {problem}."
            ));
        }
    }

    fn send_event(&mut self, event: &serde_json::Value) {
        let Some(Sink { url, token }) = &self.sink else {
            return;
        };
        let request = self.http.post(url).json(event);
        let request = token.iter().fold(request, RequestBuilder::bearer_auth);
        self.send(SINK, request);
    }

    fn send(&mut self, receiver: &'static str, request: RequestBuilder) {
        let task = self.in_flight.spawn(async move {
            match request.send().await.map_err(net::describe)?.status() {
                status if status.is_success() => Ok(()),
                status => Err(format!("it answered {status}")),
            }
        });
        self.awaited.push((task.id(), receiver));
    }

    /// Waits for every answer. Cancel-safe.
    async fn wait_for_answers(&mut self) {
        while let Some(Ok((task, result))) = self.in_flight.join_next_with_id().await {
            let answered = self.awaited.extract_if(.., |(id, _)| *id == task).next();
            if let (Some((_, receiver)), Err(problem)) = (answered, result) {
                self.note(receiver, problem);
            }
        }
    }

    fn note(&mut self, receiver: &'static str, problem: String) {
        if self.problems.iter().all(|(other, _)| *other != receiver) {
            self.problems.push((receiver, problem));
        }
    }
}
