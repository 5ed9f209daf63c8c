//! The runner with the real OpenCode and the real gateway. Only the provider is scripted.

mod bench;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};

use self::bench::{Bench, Echo, LONG};
use super::{AgentTask, Runner};
use crate::agent::tools::{ToolHandler, ToolReply};
use crate::config::{Isolation, Protocol};
use crate::domain::{AgentOutcome, FailureKind, RunEvent};
use crate::rig::model::{Answer, computed, http_error, say, submit, think, use_tool, use_tool_raw};

fn read() -> Answer {
    use_tool("read_file", json!({"path": "a.py"}))
}

async fn panel(bench: &Bench, runner: &Runner, names: &[&str]) -> Vec<AgentOutcome> {
    join_all(names.iter().map(|name| runner.run(bench.task(name)))).await
}

#[track_caller]
fn assert_done(outcomes: &[AgentOutcome]) {
    for outcome in outcomes {
        assert_eq!(outcome.failure, None, "{}", outcome.label);
    }
}

fn failure_kinds(outcomes: &[AgentOutcome]) -> Vec<FailureKind> {
    let kind = |outcome: &AgentOutcome| outcome.failure.as_ref().unwrap().kind;
    outcomes.iter().map(kind).collect()
}

async fn two_agents_read_are_reminded_and_submit(protocol: Protocol, isolation: Isolation) {
    let mut bench = Bench::new().await;
    (bench.protocols, bench.isolation) = (vec![protocol], isolation);
    let names = ["security", "performance"];
    for name in names {
        let turns = [think("Look.").and(read()), say("Fine."), submit([])];
        bench.model.script(name, turns);
    }
    let runner = bench.start().await;
    let outcomes = panel(&bench, &runner, &names).await;
    runner.stop().await;

    assert_done(&outcomes);
    assert_eq!(bench.warnings(), [""; 0]);
    for outcome in &outcomes {
        let (name, calls) = (&outcome.name, bench.calls_of(&outcome.name));
        assert_eq!((calls.len(), outcome.turns), (3, 3));
        assert_eq!(calls[0].tools().len(), 5);
        assert!(calls[0].system_text().contains("You review {env:HOME}."));
        let asked = calls[0].conversation();
        assert!(asked.contains(&*bench.shared) && asked.contains(&format!("You are {name}.")));
        let results = calls[2].tool_results();
        assert!(results[0].contains(&format!(r#"{name} got read_file {{"path":"a.py"}}"#)));
        assert!(
            calls[2]
                .conversation()
                .contains("Nothing has been submitted")
        );
        assert!(!calls[2].text().contains("scratch"));
        assert!(!calls[2].body.to_string().contains("ticket"));
        let billed: u64 = calls.iter().map(|call| call.usage.output).sum();
        assert_eq!(outcome.spend.usage.output, billed);

        let journal = bench.journal(name);
        let last_call = journal.iter().rfind(|event| event["type"] == "tool_use");
        let submission = &last_call.unwrap()["part"];
        assert_eq!(submission["state"]["input"], json!({"findings": []}));
        assert!(!json!(journal).to_string().contains("ticket"));
    }
    let read_the_cache = |name: &&&str| bench.calls_of(name)[0].usage.cache_read > 4000;
    assert_eq!(names.iter().filter(read_the_cache).count(), 1);
    let expected: &[&str] = match isolation {
        Isolation::Shared => &["serve"],
        Isolation::Process => &["run", "run"],
    };
    assert_eq!(bench.children().commands(), expected);
    bench.children().gone().await;
    drop(runner);
    let scratch = bench.path("scratch").read_dir().unwrap();
    assert_eq!(scratch.count(), 0);
}

#[tokio::test]
async fn sessions_work_in_every_protocol() {
    use Protocol::*;
    for protocol in [Anthropic, OpenaiChat, OpenaiResponses] {
        two_agents_read_are_reminded_and_submit(protocol, Isolation::Shared).await;
    }
}

#[tokio::test]
async fn processes_work_as_sessions_do() {
    two_agents_read_are_reminded_and_submit(Protocol::Anthropic, Isolation::Process).await;
}

#[tokio::test]
async fn a_wayward_model_gets_errors_and_whole_answers_and_no_shell() {
    let bench = Bench::new().await;
    let marker = bench.path("marker");
    let turns = [
        use_tool("bash", json!({"command": format!("touch {marker:?}")})),
        use_tool_raw("read_file", r#"{"path": "#),
        read().and(read()).and(read()).and(read()),
        use_tool("list_files", json!({})),
        submit([]).and(submit([])),
    ];
    bench.model.script("security", turns);
    bench.model.script("silent", [say("No.")]);
    let runner = bench.start().await;
    let outcomes = panel(&bench, &runner, &["security", "silent"]).await;

    assert_done(&outcomes[..1]);
    assert_eq!(failure_kinds(&outcomes[1..]), [FailureKind::NoSubmission]);
    let results = bench.calls_of("security")[4].tool_results();
    assert!(results[0].contains("unavailable tool") && !marker.exists());
    assert!(results[1].contains("JSON"));
    assert!(results[5].contains("security got read_file"));
    assert!(results[6].contains("the end"));
    let submitted = |event: &&RunEvent| matches!(event, RunEvent::ToolCall(call) if call.tool == "submit_findings");
    assert_eq!(bench.events().iter().filter(submitted).count(), 1);
    assert_eq!(bench.children().commands(), ["serve"]);
}

/// Runs one specialist for `spawn_reviewers`.
struct Spawner(Runner, std::sync::Mutex<Option<AgentTask>>);

#[async_trait]
impl ToolHandler for Spawner {
    async fn call(&self, tool: &str, arguments: Value) -> ToolReply {
        let Some(task) = self.1.lock().unwrap().take() else {
            return Echo("coordinator".into()).call(tool, arguments).await;
        };
        ToolReply::answer(self.0.run(task).await.label)
    }
}

#[tokio::test]
async fn a_prepared_coordinator_spawns_a_specialist_within_one_slot() {
    let mut bench = Bench::new().await;
    bench.concurrency = 1;
    let turns = [
        use_tool("spawn_reviewers", json!({"reviewers": []})),
        use_tool("submit_review", json!({})),
    ];
    bench.model.script("coordinator", turns);
    let runner = bench.start().await;
    assert_done(&panel(&bench, &runner, &["security"]).await);
    runner.prepare_coordinator();
    runner.prepare_coordinator();
    let spawner = Spawner(runner.clone(), Some(bench.task("security")).into());
    let task = AgentTask {
        handler: Arc::new(spawner),
        ..bench.task("coordinator")
    };
    assert_done(&[runner.run(task).await]);
    runner.stop().await;

    let last = &bench.calls_of("coordinator")[1];
    assert!(last.tool_results()[0].contains("security-2"));
    assert!(last.system_text().contains("You coordinate."));
    let journal = bench.journal("coordinator");
    let kinds: Vec<_> = journal.iter().map(|event| &event["type"]).collect();
    assert_eq!(kinds, ["step_start", "tool_use", "step_finish"].repeat(2));
    assert_eq!(bench.children().commands(), ["serve", "run"]);
}

#[tokio::test]
async fn failback_to_another_protocol_starts_again() {
    let mut bench = Bench::new().await;
    bench.protocols = vec![Protocol::Anthropic, Protocol::OpenaiChat];
    bench.model.intercept(|call| {
        (call.model == "first" && call.turn() == 1).then(|| http_error(529, "Overloaded"))
    });
    bench.model.script("security", [read(), submit([])]);
    let runner = bench.start().await;
    let outcomes = panel(&bench, &runner, &["security"]).await;

    assert_done(&outcomes);
    assert_eq!(outcomes[0].model, "second/model");
    let calls = bench.model.calls();
    let second = calls.iter().filter(|call| call.model == "second");
    assert_eq!(second.map(|call| call.turn()).collect::<Vec<_>>(), [0, 1]);
    assert_eq!(bench.children().commands(), ["serve"]);
}

#[tokio::test]
async fn agents_outlive_a_killed_server() {
    let bench = Bench::new().await;
    let (children, killed) = (bench.children(), AtomicBool::new(false));
    bench.model.intercept(move |_| {
        if !killed.swap(true, Ordering::Relaxed) {
            children.signal_first(Signal::KILL);
        }
        None
    });
    let runner = bench.start().await;
    assert_done(&panel(&bench, &runner, &["security", "performance"]).await);

    assert_eq!(bench.children().commands(), ["serve", "run", "run"]);
    let warnings = bench.warnings();
    assert!(
        warnings.len() == 1 && warnings[0].contains("server"),
        "{warnings:?}"
    );
}

#[tokio::test]
async fn an_opencode_that_cannot_start_is_quoted_and_given_up() {
    let mut bench = Bench::new().await;
    bench.preamble = "echo 'libc is missing' >&2; exit 127";
    let runner = bench.start().await;
    let failure = runner.run(bench.task("security")).await.failure.unwrap();

    assert_eq!(failure.kind, FailureKind::Runtime);
    assert_eq!(
        failure.reason,
        "OpenCode ended (exit status: 127; it said: libc is missing)"
    );
    assert_eq!(bench.children().commands(), ["serve", "run", "run"]);
}

#[tokio::test(start_paused = true)]
async fn an_opencode_that_hangs_is_given_up() {
    let mut bench = Bench::new().await;
    bench.preamble = "exec sleep 600";
    let runner = bench.start().await;
    let failure = runner.run(bench.task("security")).await.failure.unwrap();

    assert_eq!(failure.reason, "OpenCode did nothing for 120s");
    assert!(bench.warnings()[0].contains("server did nothing"));
}

#[tokio::test]
async fn a_refused_key_fails_the_queue_without_a_request() {
    let mut bench = Bench::new().await;
    bench.concurrency = 1;
    bench.model.intercept(|_| Some(http_error(401, "Bad key")));
    let runner = bench.start().await;
    let outcomes = panel(&bench, &runner, &["security", "performance"]).await;

    assert_eq!(failure_kinds(&outcomes), [FailureKind::Setup; 2]);
    assert_eq!(outcomes[0].failure, outcomes[1].failure);
    assert_eq!(bench.model.call_count(), 1);
}

#[tokio::test]
async fn cancelling_ends_every_agent_and_process() {
    let mut bench = Bench::new().await;
    bench.concurrency = 1;
    let cancel = bench.cancel.clone();
    let cancelling = computed(move |_| {
        cancel.cancel();
        submit([]).after(LONG)
    });
    bench.model.script("security", [cancelling]);
    let runner = bench.start().await;
    runner.prepare_coordinator();
    let outcomes = panel(&bench, &runner, &["security", "performance"]).await;
    runner.stop().await;

    assert_eq!(failure_kinds(&outcomes), [FailureKind::Cancelled; 2]);
    assert_eq!(bench.children().commands().len(), 2);
    bench.children().gone().await;
}
