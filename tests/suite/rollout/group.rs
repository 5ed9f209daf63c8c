//! `tribunal doctor` and `tribunal stats` on a group of 300 projects.

use serde_json::json;

use super::says;
use crate::rig::gitlab::{BOT, Fault, Role};
use crate::rig::model::{submit, use_tool};
use crate::rig::sample::{self, Size};
use crate::rig::server::Reply;

const PROJECTS: usize = 300;
const JOB: (&str, &str) = (
    ".gitlab-ci.yml",
    "include: [component: $CI_SERVER_FQDN/tools/tribunal/review@1]\n",
);

#[test]
fn every_project_of_a_large_group_gets_a_row() {
    let world = crate::world();
    world.model.script(
        "doctor",
        [use_tool("submit_findings", json!({"findings": []}))],
    );
    world
        .model
        .script("general", [submit([sample::traversal()])]);
    world.project.commit([JOB]);
    let blocked = sample::open(&world.project, Size::Trivial);
    world.ci(&blocked).run().exits(1);
    let keyless = world.gitlab.add_project("studio/keyless");
    keyless.commit([JOB]);
    let failed = sample::open(&keyless, Size::Trivial);
    world.ci(&failed).unset("RIG_KEY").run().exits(2);
    let stray = world.gitlab.add_project("studio/stray");
    stray.commit([JOB, (".tribunal.toml", "")]);
    let jobless = world.gitlab.add_project("studio/jobless");
    jobless.commit([(".gitlab-ci.yml", "unit: {script: make}\n")]);

    // Most are empty or forbidden, and the rest share one repository, which keeps the story quick.
    let (sound, empty) = (
        world.gitlab.add_project("studio/teams/sound"),
        world.gitlab.add_project("studio/teams/empty"),
    );
    sound.commit([
        JOB,
        (".tribunal/config.toml", "review.mode = \"advisory\"\n"),
    ]);
    for number in 6..PROJECTS {
        let like = if number % 10 == 0 { &sound } else { &empty };
        let project = world
            .gitlab
            .add_project_with(&format!("studio/teams/p{number}"), like.repo.clone());
        if number % 2 == 1 {
            project.edit(|project| project.members.insert(BOT, Role::Guest));
        }
    }
    let group = format!("{}/studio", world.gitlab.url);
    let throttle = |calls: &str| {
        world
            .gitlab
            .inject(Fault::on(calls).skip(50).times(8).throttle(1))
    };

    throttle("GET .*/repository/");
    let run = world.tribunal(&["doctor", &group]).run().exits(2);
    says(
        &run,
        &[
            "Read 200 of 300",
            "rate limit is reached",
            "300 projects, 150 with a problem",
        ],
    );
    assert!(run.writes().is_empty());
    let rows: Vec<String> = run
        .stdout
        .lines()
        .filter(|line| line.starts_with("studio/"))
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(rows.len(), PROJECTS);
    for (start, end) in [
        ("studio/web/album yes blocking 20", ""),
        (
            "studio/keyless yes blocking 20",
            &format!(
                "(failed) The last review failed because of a key or a setting: {}.",
                failed.url
            )[..],
        ),
        ("studio/stray yes blocking -", ".tribunal.toml is not read."),
        ("studio/jobless no - - No job", "are not reviewed."),
        ("studio/teams/p10 yes advisory", "-"),
        ("studio/teams/p11 no access - -", ""),
        ("studio/teams/p12 empty -", "-"),
    ] {
        let found = rows
            .iter()
            .any(|row| row.starts_with(start) && row.ends_with(end));
        assert!(found, "no row {start} … {end} in:\n{}", run.stdout);
    }

    throttle("GET /projects/.*/merge_requests$");
    let run = world
        .tribunal(&["stats", &group, "--format", "json"])
        .run()
        .exits(0);
    says(
        &run,
        &[
            "Read 200 of 298",
            "rate limit is reached",
            "147 projects could not be listed",
        ],
    );
    let all = run.json();
    let rows = all["projects"].as_array().unwrap();
    let unreadable = rows.iter().filter(|row| row["unreadable"] == true).count();
    assert_eq!((rows.len(), unreadable), (PROJECTS, 147));
    assert_eq!(
        (&all["failed_runs"], &all["setup_failures"]),
        (&json!(1), &json!(1))
    );
    assert_eq!(
        (&all["blocked"][0]["url"], &all["failed"][0]["url"]),
        (&json!(blocked.url), &json!(failed.url))
    );
}

#[test]
fn too_many_merge_requests_are_refused_after_one_request() {
    let world = crate::world();
    world.project.commit(sample::base());
    let one_beyond = Reply::json(200, json!([{"iid": 1}]));
    world.gitlab.inject(
        Fault::on("GET .*/merge_requests$")
            .always()
            .reply(one_beyond),
    );
    for command in ["stats", "learn"] {
        let job = world.tribunal(&[command, &world.project.url]);
        let run = job.in_folder(&world.clone_project()).run().exits(2);
        says(&run, &["more than 50000 merge requests", "--since"]);
        let lists = run
            .gitlab_calls
            .iter()
            .filter(|call| call.path.ends_with("/merge_requests"));
        assert_eq!(
            lists.map(|call| &call.params["page"]).collect::<Vec<_>>(),
            ["50001"]
        );
    }
}
