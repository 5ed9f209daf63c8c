//! How agents run in OpenCode: as sessions and as processes, and when OpenCode or the model misbehaves.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::resilience::{FOR_EVER, read, trail};
use crate::rig::gitlab::Mr;
use crate::rig::job::{Job, Signal};
use crate::rig::model::*;
use crate::rig::opencode::{VERSION, write_script};
use crate::rig::run::Run;
use crate::rig::sample::{self, Size};
use crate::rig::world::World;

/// The subcommand of every OpenCode that a job starts. `Run::children` can miss a brief one.
struct Starts(PathBuf);

impl Starts {
    /// `preamble` is shell code that runs before each start.
    fn record<'w>(world: &'w World, mr: &Mr, preamble: &str) -> (Job<'w>, Self) {
        let folder = world.new_folder("wrapper");
        let (log, opencode) = (folder.join("starts"), world.opencode());
        let script = format!(
            "[[ $1 == --version ]] && exec echo {VERSION}\necho $1 >> {log:?}\n{preamble}\nexec {opencode:?} \"$@\""
        );
        let wrapper = write_script(&folder, &script);
        (world.ci(mr).env("TRIBUNAL_OPENCODE", wrapper), Self(log))
    }

    fn all(&self) -> Vec<String> {
        let log = fs::read_to_string(&self.0).unwrap_or_default();
        log.lines().map(str::to_owned).collect()
    }
}

fn reported(run: &Run, label: &str) -> Value {
    let report = run.report();
    let mut agents = report["agents"].as_array().unwrap().iter();
    let agent = agents.find(|agent| agent["label"] == label);
    agent.unwrap_or_else(|| panic!("no {label}")).clone()
}

fn events(run: &Run, label: &str) -> Vec<Value> {
    let text = run.artifact(&format!("events/{label}.jsonl"));
    let events = text.lines().map(|line| serde_json::from_str(line).unwrap());
    events.collect()
}

/// The panel of a lite review. The first two share a model.
const PANEL: [&str; 3] = ["security", "code-quality", "documentation"];

fn agents_read_are_reminded_and_submit(world: &World, expected_starts: &[&str]) {
    let mr = sample::open(&world.project, Size::Lite);
    mr.edit(|state| state.description = "OpenCode must not expand {env:HOME}.".into());
    let files = [("security", sample::PATH), ("code-quality", "README.md")];
    for (name, path) in files {
        let read = think("Look.").and(use_tool("read_file", json!({"path": path})));
        world.model.script(name, [read, say("Fine."), submit([])]);
    }
    let (job, starts) = Starts::record(world, &mr, "");
    let run = job.run().exits(0);

    assert_eq!(run.report()["warnings"], json!([]));
    for (name, content) in [("security", "PAGE_SIZE"), ("code-quality", "Serves photo")] {
        let (calls, agent) = (run.calls_by(name), reported(&run, name));
        assert_eq!((calls.len(), &agent["turns"]), (3, &json!(3)));
        assert_eq!(calls[0].tools().len(), 5);
        let shared_prompt = include_str!("../../prompts/shared.md");
        assert!(calls[0].system_text().contains(shared_prompt.trim()));
        assert!(calls[0].conversation().contains("not expand {env:HOME}."));
        assert!(calls[2].tool_results()[0].contains(content));
        let conversation = calls[2].conversation();
        assert!(conversation.contains("Nothing has been submitted"));
        assert!(!calls[2].text().contains("tribunal-rig-"), "a path leaked");
        assert!(!calls[2].body.to_string().contains("ticket\\\":"));
        assert!(!calls[2].body.to_string().contains("ticket\":"));
        let billed: u64 = calls.iter().map(|call| call.usage.output).sum();
        assert_eq!(agent["tokens"]["output"], billed);

        let events = events(&run, name);
        let last_call = events.iter().rfind(|event| event["type"] == "tool_use");
        let submission = &last_call.unwrap()["part"];
        assert_eq!(submission["state"]["input"], json!({"findings": []}));
        assert!(!json!(events).to_string().contains("ticket"));
    }
    let read_the_cache = |name: &&&str| run.calls_by(name)[0].usage.cache_read > 0;
    assert_eq!(PANEL[..2].iter().filter(read_the_cache).count(), 1);
    assert_eq!(starts.all(), expected_starts);
    assert_eq!(fs::read_dir(&run.temporary).unwrap().count(), 0);
}

#[test]
fn sessions_work_in_every_protocol() {
    for protocol in Protocol::ALL {
        let mut world = crate::world();
        world.protocol = protocol;
        agents_read_are_reminded_and_submit(&world, &["serve"]);
    }
}

#[test]
fn processes_work_as_sessions_do() {
    let mut world = crate::world_with_own_opencode();
    world.settings = "[review]\nisolation = 'process'\n[limits]\nconcurrency = 1".into();
    agents_read_are_reminded_and_submit(&world, &["run"; 3]);
}

#[test]
fn a_wayward_model_gets_errors_and_whole_answers_and_no_shell() {
    let world = crate::world_with_own_opencode();
    let long_file = sample::filler("old", 500);
    world.project.commit([("src/long.js", long_file)]);
    let mr = sample::open(&world.project, Size::Lite);
    let marker = world.new_folder("shell").join("marker");
    let turns = [
        use_tool("bash", json!({"command": format!("touch {marker:?}")})),
        use_tool_raw("read_file", r#"{"path": "#),
        read().and(read()).and(read()).and(read()),
        use_tool("read_file", json!({"path": "src/long.js"})),
        submit([]).and(submit([])),
    ];
    world.model.script("security", turns);
    world.model.script("documentation", [say("No.")]);
    let (job, starts) = Starts::record(&world, &mr, "");
    let run = job.run().exits(3);

    assert_eq!(reported(&run, "security")["status"], "done");
    let silent = reported(&run, "documentation");
    assert_eq!(silent["failure"]["kind"], "no_submission");
    let results = run.calls_by("security")[4].tool_results();
    assert!(results[0].contains("unavailable tool") && !marker.exists());
    assert!(results[1].contains("JSON"));
    assert!(results[5].contains("PAGE_SIZE"));
    assert!(results[6].contains("old500"));
    assert_eq!(starts.all(), ["serve"]);
}

#[test]
fn only_one_of_two_submissions_in_one_answer_counts() {
    let world = crate::world();
    let mr = sample::open(&world.project, Size::Trivial);
    let other = Finding {
        severity: "warning",
        ..sample::traversal()
    };
    let twice = submit([sample::skipped_page()]).and(submit([other]));
    world.model.script("general", [twice]);
    let run = world.ci(&mr).run().exits(0);
    assert_eq!(run.report()["candidates"].as_array().unwrap().len(), 1);
}

#[test]
fn a_prepared_coordinator_spawns_a_specialist_within_one_slot() {
    let mut world = crate::world_with_own_opencode();
    world.settings = "[limits]\nconcurrency = 1".into();
    let mr = sample::open(&world.project, Size::Lite);
    let model = &world.model;
    model.script("security", [submit([sample::traversal()])]);
    model.script("code-quality", [submit([sample::skipped_page()])]);
    let ask = json!({"reviewers": [{"name": "security", "question": "Can a name hold a slash?"}]});
    let turns = [use_tool("spawn_reviewers", ask), judge().answer()];
    model.script("coordinator", turns);
    let (job, starts) = Starts::record(&world, &mr, "");
    let run = job.run().exits(1);

    assert_eq!(reported(&run, "security-2")["status"], "done");
    let prompt = include_str!("../../prompts/coordinator.md");
    let last = run.calls_by("coordinator")[1];
    assert!(last.system_text().contains(prompt.trim()));
    let events = events(&run, "coordinator");
    let kinds: Vec<_> = events.iter().map(|event| &event["type"]).collect();
    // The job waits only briefly for the events around a submission, so they may be missing.
    assert_eq!(kinds[..3], ["step_start", "tool_use", "step_finish"]);
    let mut calls = events
        .iter()
        .filter_map(|event| event["part"]["tool"].as_str());
    assert_eq!(calls.nth(1), Some("tribunal_submit_review"));
    assert_eq!(starts.all(), ["serve", "run"]);
    assert!(!run.opencode_environments.is_empty());
}

#[test]
fn failback_to_another_protocol_starts_again_in_the_same_server() {
    let mut world = crate::world();
    world.settings = crate::resilience::spare_provider(&world.model);
    let config = world.config().replace(
        "failback = \"rig/standard-1\"",
        "failback = \"spare/other\"",
    );
    let mr = sample::open(&world.project, Size::Trivial);
    world.model.script("general", [read(), submit([])]);
    world.model.intercept(|call| {
        let overloaded = call.model == "standard-2" && call.turn() == 1;
        overloaded.then(|| http_error(429, "Slow down").retry_after(3600))
    });
    let (job, starts) = Starts::record(&world, &mr, "");
    let job = job.env("TRIBUNAL_CONFIG", world.write("operator.toml", config));
    let run = job.run().exits(0);

    assert_eq!(reported(&run, "general")["model"], "spare/other");
    assert_eq!(trail(&run, "general")[2..], ["other:0", "other:1"]);
    assert_eq!(starts.all(), ["serve"]);
}

#[test]
fn agents_outlive_a_killed_server() {
    let world = crate::world_with_own_opencode();
    let mr = sample::open(&world.project, Size::Lite);
    let (remote, killed) = (world.remote.clone(), AtomicBool::new(false));
    world.model.intercept(move |_| {
        if !killed.swap(true, Ordering::Relaxed) {
            remote.crash_opencode("serve");
        }
        None
    });
    let (job, starts) = Starts::record(&world, &mr, "");
    let run = job.run().exits(0);

    assert_eq!(starts.all(), ["serve", "run", "run", "run"]);
    assert_eq!(run.stderr.matches("OpenCode's server").count(), 1);
}

#[test]
fn an_opencode_that_cannot_start_is_quoted_and_given_up() {
    let world = crate::world();
    let mr = sample::open(&world.project, Size::Trivial);
    let (job, starts) = Starts::record(&world, &mr, "echo 'libc is missing' >&2; exit 127");
    let run = job.run().exits(3);

    let reason = "OpenCode ended (exit status: 127; it said: libc is missing)";
    assert_eq!(
        reported(&run, "general")["failure"],
        json!({"kind": "runtime", "reason": reason})
    );
    assert_eq!(starts.all(), ["serve", "run", "run"]);
}

#[test]
fn a_refused_key_fails_the_queue_without_a_request() {
    let mut world = crate::world();
    world.settings = "[limits]\nconcurrency = 1".into();
    let mr = sample::open(&world.project, Size::Lite);
    world.model.intercept(|_| Some(http_error(401, "Bad key")));
    let run = world.ci(&mr).run().exits(2);

    let failures = PANEL.map(|name| reported(&run, name)["failure"].clone());
    assert_eq!(failures[0]["kind"], "setup");
    assert!(failures.iter().all(|failure| *failure == failures[0]));
    assert_eq!(run.calls.len(), 1);
}

/// The rig checks that no process is left behind.
#[test]
fn cancelling_ends_the_running_the_queued_and_the_prepared() {
    let mut world = crate::world_with_own_opencode();
    world.settings = "[limits]\nconcurrency = 1".into();
    let mr = sample::open(&world.project, Size::Lite);
    let answered = AtomicBool::new(false);
    world.model.intercept(move |_| {
        Some(match answered.swap(true, Ordering::Relaxed) {
            false => submit([sample::traversal()]),
            true => submit([]).with(Mishap::Stall(FOR_EVER)),
        })
    });
    let (job, starts) = Starts::record(&world, &mr, "");
    let job = job.spawn();
    job.wait_until(|| world.model.call_count() == 2 && starts.all().len() == 2);
    job.signal(Signal::TERM);
    let run = job.wait().exits(3);

    let cancelled = |name: &&&str| reported(&run, name)["failure"]["kind"] == "cancelled";
    assert_eq!(PANEL.iter().filter(cancelled).count(), 2);
    assert_eq!(starts.all(), ["serve", "run"]);
}
