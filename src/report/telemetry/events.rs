//! The start and finish events. Programs read them, so a field may be added but never renamed or removed.

use std::time::SystemTime;

use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};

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
    envelope("review_started", identity, identity.project.as_deref())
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
    let lines: usize = reviewed().map(|file| file.added + file.removed).sum();
    let mut event = envelope("review_finished", identity, identity.project(report));
    event["head"] = json!(report.head);
    event["status"] = json!(report.completion());
    event["verdict"] = json!(report.verdict());
    event["exit_code"] = json!(report.exit_code());
    event["error"] = json!(error_kind(report));
    event["tier"] = json!(report.tier.as_ref().map(|(tier, _)| tier));
    event["rereview"] = json!(report.follows_a_review);
    event["posted"] = json!(report.posted);
    event["files"] = json!(reviewed().count());
    event["lines"] = json!(lines);
    event["findings"] = findings.into_iter().collect();
    event["agents"] = report.agents.iter().map(agent).collect();
    event["model_calls"] = json!(count(|each| matches!(each, RunEvent::ModelCall(_))));
    event["failbacks"] = json!(count(|each| matches!(each, RunEvent::FailedBack { .. })));
    event["tokens"] = json!(report.spend.usage);
    event["cost_usd"] = json!(report.spend.cost_usd());
    event["seconds"] = json!(report.duration.as_secs_f64());
    event
}

/// Never the message, which may quote a path, a setting or a provider.
pub fn error_kind(report: &Report) -> Option<&'static str> {
    let error = report.error.as_ref()?;
    Some(if error.setup { "setup" } else { "runtime" })
}

fn envelope(name: &str, identity: &Identity, project: Option<&str>) -> Value {
    json!({
        "schema": SCHEMA,
        "event": name,
        "run_id": identity.run_id,
        "at": Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true),
        "version": env!("CARGO_PKG_VERSION"),
        "project": project,
        "merge_request": identity.iid,
        "pipeline_id": identity.pipeline_id,
        "job_id": identity.job_id,
    })
}

fn agent(agent: &AgentOutcome) -> Value {
    json!({
        "name": agent.name, "model": agent.model,
        "failure": agent.failure.as_ref().map(|failure| failure.kind),
        "turns": agent.turns, "cost_usd": agent.spend.cost_usd(), "seconds": agent.duration.as_secs_f64(),
    })
}
