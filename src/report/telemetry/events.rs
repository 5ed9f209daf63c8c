//! The start and finish events. Programs read them, so a field may be added but never renamed or removed.

use std::time::SystemTime;

use chrono::{SecondsFormat, Utc};
use serde_json::{Map, Value, json};

use crate::domain::{AgentOutcome, JobIds, RecordedEvent, Report, RunEvent, Severity};

const SCHEMA: u32 = 1;

/// What is known of a run before it has read anything.
pub struct Identity {
    pub run_id: String,
    pub started: SystemTime,
    project: Option<String>,
    pub iid: Option<u64>,
    pub pipeline_id: Option<u64>,
    pub job_id: Option<u64>,
}

impl Identity {
    pub fn new(job: JobIds, merge_request: Option<(String, u64)>) -> Self {
        let (project, iid) = merge_request.unzip();
        Self {
            run_id: format!("{:032x}", fastrand::u128(1..)),
            started: SystemTime::now(),
            project,
            iid,
            pipeline_id: job.pipeline,
            job_id: job.job,
        }
    }

    pub fn project<'a>(&'a self, report: &'a Report) -> Option<&'a str> {
        let read = report.merge_request.as_ref().map(|each| &*each.project);
        read.or(self.project.as_deref())
    }
}

pub fn started(identity: &Identity) -> Value {
    envelope("review_started", identity, identity.project.as_deref()).into()
}

pub fn finished(identity: &Identity, report: &Report, history: &[RecordedEvent]) -> Value {
    let open = report.open_findings();
    let findings = Severity::WORST_FIRST.map(|severity| {
        let alike = open.iter().filter(|each| each.finding.severity == severity);
        (severity.name(), alike.count())
    });
    let reviewed = || report.files.iter().filter(|file| file.left_out.is_none());
    let count =
        |is_one: fn(&RunEvent) -> bool| history.iter().filter(|each| is_one(&each.event)).count();
    let fields = [
        ("head", json!(report.head)),
        ("status", json!(report.completion())),
        ("verdict", json!(report.verdict())),
        ("exit_code", json!(report.exit_code())),
        ("error", json!(error_kind(report))),
        ("tier", json!(report.tier.as_ref().map(|(tier, _)| tier))),
        ("rereview", json!(report.follows_a_review)),
        ("posted", json!(report.posted)),
        ("files", json!(reviewed().count())),
        (
            "lines",
            json!(
                reviewed()
                    .map(|file| file.added + file.removed)
                    .sum::<usize>()
            ),
        ),
        ("findings", findings.into_iter().collect()),
        ("agents", report.agents.iter().map(agent).collect()),
        (
            "model_calls",
            json!(count(|event| matches!(event, RunEvent::ModelCall(_)))),
        ),
        (
            "failbacks",
            json!(count(|event| matches!(event, RunEvent::FailedBack { .. }))),
        ),
        ("tokens", json!(report.spend.usage)),
        ("cost_usd", json!(report.spend.cost_usd())),
        ("seconds", json!(report.duration.as_secs_f64())),
    ];
    let mut event = envelope("review_finished", identity, identity.project(report));
    event.extend(fields.map(|(name, value)| (name.to_owned(), value)));
    event.into()
}

/// Never the message, which may quote a path, a setting or a provider.
pub fn error_kind(report: &Report) -> Option<&'static str> {
    let error = report.error.as_ref()?;
    Some(if error.setup { "setup" } else { "runtime" })
}

fn envelope(name: &str, identity: &Identity, project: Option<&str>) -> Map<String, Value> {
    let fields = [
        ("schema", json!(SCHEMA)),
        ("event", json!(name)),
        ("run_id", json!(identity.run_id)),
        (
            "at",
            json!(Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true)),
        ),
        ("version", json!(env!("CARGO_PKG_VERSION"))),
        ("project", json!(project)),
        ("merge_request", json!(identity.iid)),
        ("pipeline_id", json!(identity.pipeline_id)),
        ("job_id", json!(identity.job_id)),
    ];
    Map::from_iter(fields.map(|(name, value)| (name.to_owned(), value)))
}

fn agent(agent: &AgentOutcome) -> Value {
    json!({
        "name": agent.name, "model": agent.model,
        "failure": agent.failure.as_ref().map(|failure| failure.kind),
        "turns": agent.turns, "cost_usd": agent.spend.cost_usd(), "seconds": agent.duration.as_secs_f64(),
    })
}
