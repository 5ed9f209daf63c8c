//! `tribunal eval`, its sources of cases, and the corpus.

mod aacr;
mod corpus;
mod history;
mod real_server;
mod replay;
mod resuming;
mod scores;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::rig::job::Job;
use crate::rig::model::Finding;
use crate::rig::sample::{self, PATH, SOUND};
use crate::rig::world::World;

/// The sample's album with two faults, and a twin that has none.
fn album() -> Value {
    let label = |fault: Finding| {
        json!({
            "path": PATH, "start_line": fault.line, "end_line": fault.line, "quote": fault.quote,
            "category": "general", "description": fault.title,
        })
    };
    json!({
        "title": "Simplify the album",
        "language": "javascript",
        "labels": [label(sample::traversal()), label(sample::skipped_page())],
        "base": {PATH: SOUND},
        "faulty": {PATH: sample::faulty()},
        "clean": {PATH: SOUND.replace("path.basename(name)", "path.parse(name).base")},
    })
}

fn write_cases(world: &World, cases: &[(&str, &Value)]) -> PathBuf {
    let folder = world.new_folder("cases");
    for (name, case) in cases {
        std::fs::write(
            folder.join(format!("{name}.toml")),
            toml::to_string(case).unwrap(),
        )
        .unwrap();
    }
    folder
}

/// Jobs that share `out` go on from each other.
fn eval<'w>(world: &'w World, out: &Path) -> Job<'w> {
    world
        .tribunal(&["eval"])
        .env("TRIBUNAL_OUT", out)
        .limit(std::time::Duration::from_secs(900))
}

fn results(run: &crate::rig::run::Run) -> Value {
    serde_json::from_str(&run.artifact("eval.json")).unwrap()
}

/// Precision, recall, F1, false alarms and wrong blocks.
fn rates(score: &Value) -> [Option<f64>; 5] {
    ["precision", "recall", "f1", "false_alarms", "wrong_blocks"]
        .map(|name| score[name]["value"].as_f64())
}

#[track_caller]
fn assert_dollars(reported: &Value, billed: f64) {
    assert!(
        billed > 0.0 && (reported.as_f64().unwrap() - billed).abs() < 1e-9,
        "{reported} for {billed}"
    );
}
