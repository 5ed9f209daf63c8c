//! Interruptions and the budget.

use std::io::Write;

use serde_json::json;

use super::{album, assert_dollars, eval, results, write_cases};
use crate::rig::job::Signal;
use crate::rig::model::*;
use crate::rig::sample::PATH;

#[test]
fn a_killed_evaluation_goes_on_where_it_was_and_remembers_what_it_spent() {
    let mut world = crate::world();
    let (cases, out) = (
        write_cases(&world, &[("album", &album())]),
        world.new_folder("out"),
    );
    let arguments = ["--jobs", "1", "--cases", cases.to_str().unwrap()];
    let script = |world: &crate::World| {
        world.model.reset();
        world.model.script(
            "general",
            [use_tool("read_file", json!({"path": PATH})), submit([])],
        );
    };
    script(&world);
    let kill = world.remote.killer();
    world.model.intercept(move |call| {
        (call.text().contains("path.parse(name)") && !call.tool_results().is_empty()).then(|| {
            kill();
            http_error(500, "Nobody is listening")
        })
    });
    let killed = eval(&world, &out).args(&arguments).run().exits(137);
    assert_eq!(killed.calls.len(), 4);
    let spent: f64 = killed.calls[..3].iter().map(ModelCall::dollars).sum();
    let mut journal = std::fs::File::options()
        .append(true)
        .open(out.join("journal.jsonl"))
        .unwrap();
    journal.write_all(br#"{"reviewed":["0123"#).unwrap();

    // The budget would pay for another review, if the first sitting had been free.
    script(&world);
    let budget = format!("{}", spent + 0.0001);
    let stopped = eval(&world, &out)
        .args(&arguments)
        .args(&["--budget", &budget, "--min-f1", "0"])
        .run()
        .exits(3);
    assert!(stopped.calls.is_empty() && stopped.stderr.contains("--budget"));
    let report = results(&stopped);
    assert_eq!(
        report["configurations"][0]["reviews"],
        json!({"reviewed": 1, "skipped": 0, "failed": 0, "gone": 0, "not_run": 1})
    );
    assert!(report["gates"][0]["passed"].is_null());
    assert_dollars(&report["spent_usd"], spent);

    let resumed = eval(&world, &out).args(&arguments).run().exits(0);
    assert_eq!(resumed.calls.len(), 2);
    assert_dollars(&results(&resumed)["spent_usd"], spent + resumed.dollars());

    // Another repeat, another text or another prompt is another review.
    let to_do = |world: &crate::World, more: &[&str]| {
        let job = eval(world, &out)
            .args(&arguments)
            .args(&["--budget", "0"])
            .args(more);
        let remote = world.remote.clone();
        let running = job.spawn();
        running.wait_until(|| running.stderr().contains(" to do"));
        remote.signal(Signal::INT);
        running.wait().stderr
    };
    assert!(to_do(&world, &["--repeats", "3"]).contains("2 done before, 4 to do"));
    let mut edited = album();
    edited["clean"][PATH] = json!("export {};\n");
    std::fs::write(cases.join("album.toml"), toml::to_string(&edited).unwrap()).unwrap();
    assert!(to_do(&world, &[]).contains("1 done before, 1 to do"));
    world.settings = "[reviewers.general]\ninstructions = \"Mind the paging.\"".into();
    assert!(to_do(&world, &[]).contains("0 done before, 2 to do"));
}

#[test]
fn a_refused_key_stops_the_built_in_corpus_and_a_model_with_no_price_costs_an_unknown_sum() {
    let mut world = crate::world();
    world.settings = "[models.\"rig/unpriced\"]\ncontext = 200000\nmax_output = 8000".into();
    let out = world.new_folder("out");
    let job = eval(&world, &out).args(&[
        "--model",
        "rig/unpriced",
        "--only",
        "sign-in-lookup",
        "--jobs",
        "1",
    ]);
    world
        .model
        .intercept(|_| Some(http_error(401, "invalid x-api-key")));
    let refused = results(&job.clone().run().exits(2));
    assert_eq!(refused["configurations"][0]["reviews"]["not_run"], 1);

    world.model.reset();
    let run = job.run().exits(0);
    let report = results(&run);
    let score = &report["configurations"][0];
    assert_eq!(score["reviews"]["reviewed"], 2);
    assert!(
        report["spent_usd"].is_null()
            && score["cost_usd"].is_null()
            && score["mean_cost_usd"].is_null()
    );
    assert!(!run.stdout.contains("$0") && run.artifact("eval.html").contains("is not plotted"));
    assert_eq!(score["reviewers"]["performance"]["counts"]["labels"], 1);
    let seen = run.seen_by("performance");
    assert!(seen.contains("6 million accounts"));
    for secret in ["sign-in-lookup", "No index covers", "EXPLAIN QUERY PLAN"] {
        assert!(!seen.contains(secret), "the reviewer was shown {secret}");
    }
}

#[test]
fn a_review_by_a_failback_or_in_a_hurry_is_done_again() {
    let world = crate::world();
    let (cases, out) = (
        write_cases(&world, &[("album", &album())]),
        world.new_folder("out"),
    );
    let job = eval(&world, &out).args(&["--jobs", "1", "--cases", cases.to_str().unwrap()]);
    let reviews = |run| results(&run)["configurations"][0]["reviews"].clone();

    let hurried = job.clone().args(&["--budget", "0.1"]).run().exits(3);
    assert!(!hurried.calls.is_empty() && hurried.stderr.contains("--budget"));
    assert_eq!(reviews(hurried)["not_run"], 2);
    assert!(out.join(".gitignore").exists());

    let down = |call: &ModelCall| {
        (call.model == "standard-2").then(|| http_error(429, "Busy").retry_after(600))
    };
    world.model.intercept(down);
    let stood_in = job.clone().run().exits(3);
    assert!(
        stood_in
            .stdout
            .contains("rig/standard-1 was used instead of rig/standard-2")
    );
    assert_eq!(reviews(stood_in)["failed"], 2);

    // A refusal is the model's own doing, so that review stands.
    world.model.reset();
    world
        .model
        .intercept(|call| (call.model == "standard-2").then(refusal));
    assert_eq!(reviews(job.run().exits(0))["reviewed"], 2);
}
