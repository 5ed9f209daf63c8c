//! Made-up records in AACR-Bench's format, about local repositories.

use serde_json::json;

use super::{eval, rates, results};
use crate::rig::model::*;
use crate::rig::repo::{Files, Repo};
use crate::rig::sample::{self, PATH};
use crate::rig::server::{Reply, Stub};

#[test]
fn repositories_are_fetched_without_the_token_and_gone_commits_are_counted() {
    let world = crate::world();
    let repo = Repo::create(world.new_folder("mirror").join("studio/album"));
    let fork = repo.commit("main", None, "Start", &sample::base());
    let head = repo.commit(
        "topic",
        Some(&fork),
        "Simplify",
        &Files::from([(PATH, sample::faulty())]),
    );
    // The data names the target's tip, which here is further from the merge base than one deepening reaches.
    let tip = (0..25).fold(fork, |parent, count| {
        repo.commit(
            "main",
            Some(&parent),
            "Go on",
            &Files::from([("unrelated.txt", count.to_string())]),
        )
    });
    let removed = Stub::start(Reply::bytes(404, "Not Found"));
    let comment = |line: u64| json!({"note": "Made up", "path": PATH, "side": "right", "from_line": line, "to_line": line + 1, "is_ai_comment": true});
    let record = |url: String, head: &str| {
        json!({
            "githubPrUrl": url, "source_commit": tip, "target_commit": head, "project_main_language": "JavaScript",
            "change_line_count": 4, "comments": [comment(8), comment(21)],
        })
    };
    let local = format!("file://{}", repo.path.display());
    let records = json!([
        record(format!("{local}/pull/1"), &head),
        record(format!("{local}/pull/2"), &"1".repeat(40)),
        record(format!("{}/studio/removed/pull/3", removed.url), &head),
    ]);
    let file = world.write("positive_samples.json", format!("\u{feff}{records}"));
    world
        .model
        .script("general", [submit([sample::traversal()])]);
    // Even where the data names GitLab's own host.
    let job = eval(&world, &world.new_folder("out"))
        .env("GITLAB_HOST", &removed.url)
        .arg("--aacr")
        .arg(file);

    let run = job.clone().run().exits(0);
    let score = &results(&run)["configurations"][0];
    assert_eq!(
        (&score["reviews"]["reviewed"], &score["reviews"]["gone"]),
        (&json!(1), &json!(2))
    );
    assert_eq!(
        rates(score),
        [Some(1.0), Some(0.5), Some(2.0 / 3.0), None, None]
    );
    assert_eq!(score["trials"][0]["case"], "studio/album#1");
    assert!(!run.seen_by("general").contains("unrelated.txt"));
    assert!(
        run.stdout.contains("2 whose commits no longer exist") && run.stdout.contains("Apache-2.0")
    );
    assert!(run.artifact("eval.html").contains("Apache-2.0"));
    let requests = removed.requests();
    assert!(
        !requests.is_empty()
            && requests
                .iter()
                .all(|request| request.header("authorization").is_empty())
    );

    assert!(
        job.args(&["--min-f1", "0.1"])
            .run()
            .exits(3)
            .calls
            .is_empty()
    );
}
