//! An operator steers running jobs from a control plane, and watches them through telemetry.

use serde_json::{Value, json};

use crate::resilience::{FOR_EVER, read, spare_provider, trail};
use crate::rig::gitlab::{AUTHOR, MAINTAINER};
use crate::rig::model::*;
use crate::rig::sample::{self, Size};
use crate::rig::server::{Piece, Reply, Stub};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";

fn accepting() -> Stub {
    Stub::start(Reply::json(200, json!({})))
}

fn sent_to(stub: &Stub, path: &str) -> Vec<Value> {
    let requests = stub.requests().into_iter();
    requests
        .filter(|each| each.path == path)
        .map(|each| each.json())
        .collect()
}

/// Null if the span or resource lacks it.
fn attribute(owner: &Value, key: &str) -> Value {
    let mut attributes = owner["attributes"].as_array().unwrap().iter();
    let found = attributes.find(|each| each["key"] == key);
    found.map_or(Value::Null, |each| each["value"].clone())
}

#[test]
fn a_provider_is_switched_off_under_a_running_job_and_a_bad_document_changes_nothing() {
    let mut world = crate::world();
    let plane = Stub::start(Reply::json(200, json!({"standard": "rig/standard-1"})));
    world.routing = format!("url = '{}/routing.json'", plane.url);
    world.settings = spare_provider(&world.model);
    let mr = sample::open(&world.project, Size::Trivial);
    world
        .model
        .script("general", [submit([sample::traversal()])]);
    world
        .model
        .interrupt("standard-1", 1, read().with(Mishap::Stall(FOR_EVER)));
    let job = world.ci(&mr).spawn();
    job.wait_until(|| world.model.call_count() == 1);

    let readings = plane.requests().len();
    plane.answer(Reply::json(200, json!({"standard": "rig/undeclared"})));
    job.wait_until(|| plane.requests().len() >= readings + 2);
    assert_eq!(world.model.call_count(), 1);
    let switched = json!({"providers": {"rig": {"enabled": false}}, "failback": {"rig/standard-2": "spare/other"}});
    plane.answer(Reply::json(200, switched));

    let run = job.wait().exits(1);
    assert_eq!(trail(&run, "general"), ["standard-1:0", "other:0"]);
    assert_eq!(trail(&run, "coordinator"), ["other:0"]);
    assert_eq!(
        run.stderr
            .matches("The last valid document is still used")
            .count(),
        1
    );
    assert!(run.stderr.contains("the provider rig is switched off"));
}

#[test]
fn a_slow_control_plane_and_broken_receivers_cost_a_warning_each() {
    let mut world = crate::world();
    let plane = Stub::start(Reply::stream(200, vec![Piece::Pause(FOR_EVER)]));
    let broken = Stub::start(Reply::bytes(503, "Down"));
    // It takes connections and never reads them.
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    world.routing = format!("url = '{}/routing.json?token=reading-token'", plane.url);
    world.settings = format!(
        "[telemetry]\nurl = 'http://{}/events'",
        mute.local_addr().unwrap()
    );
    let mr = sample::open(&world.project, Size::Trivial);
    let run = world
        .ci(&mr)
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &broken.url)
        .run()
        .exits(0);
    assert_eq!(trail(&run, "general"), ["standard-2:0"]);
    for warning in [
        "The configured routes are used",
        "telemetry.url may have missed",
        "OTLP endpoint may have missed",
    ] {
        assert_eq!(run.stderr.matches(warning).count(), 1, "{warning}");
    }
    assert!(mr.approved() && !(mr.page() + &run.stderr).contains("reading-token"));
}

#[test]
fn telemetry_describes_the_run_and_quotes_nothing() {
    let mut world = crate::world();
    let (sink, collector) = (accepting(), accepting());
    world.settings = format!(
        "[telemetry]\nurl = '{}/events'\ntoken_env = 'SINK_TOKEN'",
        sink.url
    );
    let mr = sample::open(&world.project, Size::Lite);
    world
        .model
        .script("security", [read(), submit([sample::traversal()])]);
    world.model.script(
        "documentation",
        [http_error(400, "A complaint in the provider's words")],
    );
    let run = (world.ci(&mr))
        .env("SINK_TOKEN", "events-token")
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)
        .env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=photo%20albums")
        .env("TRACEPARENT", format!("00-{TRACE}-{CALLER}-01"))
        .run()
        .exits(1);

    let [started, finished] = &sent_to(&sink, "/events")[..] else {
        panic!("{:?}", sink.requests())
    };
    assert!(started["event"] == "review_started" && started["run_id"] == finished["run_id"]);
    assert!(started["project"] == "studio/web/album" && started["merge_request"] == mr.iid);
    assert!(finished["verdict"] == "significant_concerns" && finished["status"] == "incomplete");
    assert_eq!(
        finished["findings"],
        json!({"critical": 1, "warning": 0, "suggestion": 0})
    );
    assert_eq!(finished["cost_usd"], run.report()["cost_usd"]);
    assert_eq!(
        sink.requests()[1].header("authorization"),
        "Bearer events-token"
    );
    assert_eq!(collector.requests()[0].header("x-team"), "photo albums");

    let trace = &sent_to(&collector, "/v1/traces")[0]["resourceSpans"][0];
    assert_eq!(
        attribute(&trace["resource"], "service.name"),
        json!({"stringValue": "tribunal"})
    );
    let spans = trace["scopeSpans"][0]["spans"].as_array().unwrap();
    let describe = |span: &Value| {
        let parent = spans
            .iter()
            .find(|each| each["spanId"] == span["parentSpanId"]);
        let parent = parent.map_or(&span["parentSpanId"], |parent| &parent["name"]);
        let failed = if span["status"]["code"] == 2 {
            " failed"
        } else {
            ""
        };
        format!(
            "{} > {}{failed}",
            parent.as_str().unwrap(),
            span["name"].as_str().unwrap()
        )
    };
    let mut tree: Vec<String> = spans.iter().map(describe).collect();
    tree.sort();
    assert_eq!(
        tree,
        [
            &format!("{CALLER} > invoke_workflow review failed"),
            "invoke_agent code-quality > chat standard-2",
            "invoke_agent coordinator > chat top-2",
            "invoke_agent documentation > chat light-2 failed",
            "invoke_agent security > chat standard-2",
            "invoke_agent security > chat standard-2",
            "invoke_workflow review > invoke_agent code-quality",
            "invoke_workflow review > invoke_agent coordinator",
            "invoke_workflow review > invoke_agent documentation failed",
            "invoke_workflow review > invoke_agent security",
        ]
    );
    assert!(spans.iter().all(|span| span["traceId"] == TRACE));
    let ruling = spans
        .iter()
        .find(|span| span["name"] == "chat top-2")
        .unwrap();
    let billed = run.calls_by("coordinator")[0].usage.prompt();
    assert_eq!(
        attribute(ruling, "gen_ai.usage.input_tokens"),
        json!({"intValue": billed.to_string()})
    );

    let everything = format!("{started}{finished}{trace}");
    let (finding, title) = (sample::traversal(), mr.state().title);
    for text in [
        sample::PATH,
        "path.join",
        "etc/passwd",
        "complaint",
        &finding.title,
        &title,
    ] {
        assert!(!everything.contains(text), "{text} is in {everything}");
    }
}

#[test]
fn runs_with_no_model_are_reported_too_but_an_idle_event_is_not() {
    let mut world = crate::world();
    let sink = accepting();
    world.settings = format!("[telemetry]\nurl = '{}/events'", sink.url);
    world.project.commit(sample::base());
    let mr = world.project.open([("package-lock.json", "{}\n")]);
    world
        .triggered("review", &mr.event(AUTHOR, "close"))
        .run()
        .exits(0);
    assert!(sink.requests().is_empty());

    world.ci(&mr).run().exits(0);
    world.ci(&mr).unset("GITLAB_TOKEN").run().exits(2);
    mr.comment(MAINTAINER, "break glass: the site is down");
    world.ci(&mr).run().exits(0);
    let events = sent_to(&sink, "/events");
    let finished = events
        .iter()
        .filter(|event| event["event"] == "review_finished");
    let endings: Value = finished
        .map(|event| json!([event["exit_code"], event["error"], event["verdict"]]))
        .collect();
    assert_eq!(
        endings,
        json!([
            [0, null, null],
            [2, "setup", null],
            [0, null, "break_glass"]
        ])
    );
    assert!(events.len() == 6 && !json!(events).to_string().contains("site is down"));
}
