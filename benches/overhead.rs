//! What Tribunal adds to a review, in money, time and memory: `cargo bench`.
//!
//! The binary and OpenCode are real. GitLab, the model and its cache are simulated, and the model answers at once.

#[path = "../tests/rig/mod.rs"]
mod rig;

use std::time::{Duration, Instant};

use rig::model::{say, submit, use_tool};
use rig::repo::Files;
use rig::sample::{self, Size};
use rig::world::World;
use serde_json::json;

const ROUNDS: usize = 9;

fn world() -> World {
    World::new(env!("CARGO_BIN_EXE_tribunal"))
}

/// The bill against an unshared panel's, and a one-line push against the first review.
fn bills() -> (f64, f64) {
    let world = world();
    // A provider caches a prefix only once it has begun to answer, which takes time.
    world.model.set_latency(Duration::from_millis(500));
    let mr = sample::open(&world.project, Size::Trivial);
    let sizes = sample::filler("size", 1500);
    mr.push([("src/sizes.js", &sizes)]);
    let read = || use_tool("read_file", json!({"path": sample::PATH}));
    world
        .model
        .script("security", [read(), submit([sample::traversal()])]);
    world.model.script("code-quality", [read(), submit([])]);
    world.model.script("performance", [read(), submit([])]);
    let first = world.ci(&mr).run().exits(1);

    world.model.reset();
    world.model.expire_cache();
    mr.push([(
        "src/sizes.js",
        sizes.replace("width: 5600 ", "width: 5601 "),
    )]);
    let push = world.ci(&mr).run().exits(1);
    assert!(!push.calls.is_empty(), "the push changed nothing");
    (
        first.dollars() / first.unshared_dollars(),
        push.dollars() / first.dollars(),
    )
}

struct Round {
    bare_seconds: f64,
    clean: f64,
    judged: f64,
    retry: f64,
    own_mb: f64,
    tree_mb: f64,
}

/// Each round measures its own unit, so that a machine's drift cancels out.
fn round() -> Round {
    let world = world();
    let mr = sample::open(&world.project, Size::Full);
    world.model.script("bare", [say("Yes.")]);
    let started = Instant::now();
    rig::opencode::bare_run(&world);
    let bare = started.elapsed();
    let clean = world.ci(&mr).arg("--dry-run").run().exits(0);
    world
        .model
        .script("security", [submit([sample::traversal()])]);
    let judged = world.ci(&mr).run().exits(1);
    let retry = world.ci(&mr).run().exits(1);
    Round {
        bare_seconds: bare.as_secs_f64(),
        clean: clean.elapsed.div_duration_f64(bare),
        judged: judged.elapsed.div_duration_f64(bare),
        retry: retry.elapsed.div_duration_f64(bare),
        own_mb: judged.own_peak_mb,
        tree_mb: judged.tree_peak_mb,
    }
}

/// A whole review of this many new files of 25 lines: seconds, model calls and our own memory.
fn large_change(files: usize) -> String {
    let mut world = world();
    world.settings = "[limits]\nrun_usd = 500\nmerge_request_usd = 500".into();
    world.project.commit(sample::base());
    let module = |all: Files, n: usize| {
        all.write(
            format!("pkg{}/m{n}.js", n / 50),
            sample::filler(&format!("m{n}x"), 25),
        )
    };
    let mr = world
        .project
        .open((0..files).fold(Files::default(), module));
    let run = world.ci(&mr).limit(Duration::from_mins(10)).run().exits(0);
    format!(
        "{:.1} s, {} calls, {:.0} MB",
        run.elapsed.as_secs_f64(),
        run.calls.len(),
        run.own_peak_mb
    )
}

/// `tribunal plan` with this many rules and as many new files. Every rule has its own patterns.
fn rules_by_files(count: usize) -> String {
    let world = world();
    let statement = |n: usize| {
        let paths = [format!("services/s{n}/**/*.js"), format!("**/team{n}/**")];
        json!({"slug": format!("s{n}"), "level": "MUST", "text": "Sum money in cents.", "paths": paths})
    };
    let standard = |all: Files, first: usize| {
        let statements = Vec::from_iter((first..first + 100).map(statement));
        let rfc =
            json!({"rfc": format!("r{first}"), "stage": "enforced", "statements": statements});
        all.write(
            format!(".tribunal/standards/r{first}.json"),
            rfc.to_string(),
        )
    };
    world
        .project
        .commit((0..count).step_by(100).fold(sample::base(), standard));
    let module = |all: Files, n: usize| {
        let text = sample::filler(&format!("m{n}x"), 25);
        all.write(format!("team{}/m{n}.js", n / 50), text)
    };
    let mr = world
        .project
        .open((0..count).fold(Files::default(), module));
    let run = world
        .pipeline(&mr, &mr.head(), 20)
        .arg("plan")
        .run()
        .exits(0);
    format!(
        "{:.2} s, {:.0} MB",
        run.elapsed.as_secs_f64(),
        run.own_peak_mb
    )
}

/// A small review beside a SARIF report of this many results, all but one of them on unchanged lines.
fn large_report(results: usize) -> String {
    let world = world();
    let mr = sample::open(&world.project, Size::Trivial);
    mr.push([("src/new.js", "run();\n")]);
    let result = |n: usize| {
        let path = if n == 0 { "src/new.js" } else { "AGENTS.md" };
        let place = json!({"artifactLocation": {"uri": path}, "region": {"startLine": n % 50 + 1}});
        let message = json!({"text": format!("Problem {n}")});
        json!({"ruleId": format!("r{}", n % 40), "level": "warning", "message": message, "locations": [{"physicalLocation": place}]})
    };
    let results = Vec::from_iter((0..results).map(result));
    let run = json!({"tool": {"driver": {"name": "lint"}}, "results": results});
    let report = json!({"version": "2.1.0", "runs": [run]}).to_string();
    let file = world.write("lint.sarif", &report);
    let run = world.ci(&mr).arg("--ingest").arg(file).run().exits(0);
    assert!(run.seen_by("coordinator").contains("Problem 0"));
    format!(
        "{:.1} s, {:.0} MB for a report of {:.1} MB",
        run.elapsed.as_secs_f64(),
        run.own_peak_mb,
        report.len() as f64 / 1e6
    )
}

fn main() {
    // Installs OpenCode if need be, so that no round pays for that.
    rig::opencode::binary();
    let (bill, push) = bills();
    let rounds: Vec<Round> = (0..ROUNDS).map(|_| round()).collect();
    let median = |figure: fn(&Round) -> f64| {
        let mut values: Vec<f64> = rounds.iter().map(figure).collect();
        values.sort_by(f64::total_cmp);
        values[ROUNDS / 2]
    };
    let memory = format!(
        "{:.0} MB, {:.0} MB",
        median(|round| round.own_mb),
        median(|round| round.tree_mb)
    );
    let rows = [
        (
            "Bill, against the same panel with no cache shared between agents",
            format!("{bill:.2}"),
        ),
        (
            "A one-line push to a 1,500-line change, against its first review",
            format!("{push:.2}"),
        ),
        (
            "Full panel, nothing found",
            format!("{:.2}", median(|round| round.clean)),
        ),
        (
            "Full panel and coordinator, published",
            format!("{:.2}", median(|round| round.judged)),
        ),
        (
            "Retry of an unchanged merge request",
            format!("{:.2}", median(|round| round.retry)),
        ),
        ("Memory: ours, and with OpenCode", memory),
        ("300 files of 25 lines", large_change(300)),
        ("3,000 files of 25 lines", large_change(3000)),
        ("Planning 300 files under 300 rules", rules_by_files(300)),
        (
            "Planning 3,000 files under 3,000 rules",
            rules_by_files(3000),
        ),
        ("A SARIF report of 16,000 results", large_report(16_000)),
        ("A SARIF report of 160,000 results", large_report(160_000)),
    ];
    println!("| Figure | Measured |\n|---|---|");
    for (figure, value) in rows {
        println!("| {figure} | {value} |");
    }
    println!(
        "\nThe unit of time is one bare `opencode run`, here {:.2} s. Times and memory are medians of {ROUNDS} rounds.\n\
         The model and its cache are simulated.",
        median(|round| round.bare_seconds)
    );
}
