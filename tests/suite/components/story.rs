//! One project, from nothing to a green gate, through the CI files that `tribunal init` commits.

use serde_json::Value;

use super::{Pipeline, outcome, shown};
use crate::rig::gitlab::{AUTHOR, BOT, DEVELOPER, MAINTAINER, Mr};
use crate::rig::model::{Finding, judge, submit};
use crate::rig::repo::git;
use crate::rig::run::Run;
use crate::rig::sample;
use crate::rig::world::World;
use crate::world;

const DEPLOYMENT: &str = "deploy:\n  script: echo Deployed.\n";

fn jobs(world: &World) -> Vec<Value> {
    world
        .project
        .edit(|project| project.automation.jobs.clone())
}

/// Runs the review job of the merge request's pipeline, and records its result as GitLab would.
fn review_job(world: &World, mr: &Mr) -> String {
    let config = world.write("operator.toml", world.config());
    let pipeline = Pipeline::of_checkout(world, &world.ci(mr))
        .with("TRIBUNAL_CONFIG", config.to_str().unwrap());
    let outcome = outcome(&shown(pipeline.runner().arg("tribunal")), "tribunal").to_owned();
    let (head, status) = (
        mr.state().head_pipeline.unwrap(),
        if outcome == "PASS" {
            "success"
        } else {
            "failed"
        },
    );
    world
        .project
        .edit(|project| project.automation.add_job(head, "tribunal", status));
    outcome
}

/// Delivers the newest note as the webhook would: its template is filled in, and the branch in its URL runs all of its jobs.
fn deliver(world: &World, mr: &Mr) -> Run {
    let hook = world
        .project
        .edit(|project| project.automation.hooks[0].clone());
    let notes = mr
        .state()
        .threads
        .into_iter()
        .flat_map(|thread| thread.notes);
    let note = notes
        .filter(|note| !note.system)
        .map(|note| note.id)
        .max()
        .unwrap();
    let payload = hook["custom_webhook_template"]
        .as_str()
        .unwrap()
        .replace("{{project.id}}", &world.project.id.to_string())
        .replace("{{merge_request.iid}}", &mr.iid.to_string())
        .replace("{{object_attributes.id}}", &note.to_string())
        .replace("{{object_attributes.noteable_type}}", "MergeRequest");
    let branch = hook["url"].as_str().unwrap().rsplit('/').nth(2).unwrap();
    let checkout = world.clone_project();
    git(&checkout, &["checkout", "--quiet", branch]);
    let pipeline =
        Pipeline::of_checkout(world, &world.runner(&world.project, "trigger", &checkout));
    let run = shown(
        pipeline
            .with(
                "TRIGGER_PAYLOAD",
                world.write("payload", payload).to_str().unwrap(),
            )
            .runner(),
    );
    assert_eq!(
        (outcome(&run, "tribunal-listener"), outcome(&run, "deploy")),
        ("PASS", "not run")
    );
    run
}

#[test]
#[ignore = "needs gitlab-ci-local and rsync"]
fn a_block_a_reply_a_fix_and_a_green_gate() {
    let world = world();
    world
        .project
        .commit(sample::base().write(".gitlab-ci.yml", DEPLOYMENT));
    let init = world.tribunal(&["init", &world.project.url, "--yes"]);
    init.env("GITLAB_TOKEN", world.gitlab.token_for(MAINTAINER))
        .run()
        .exits(0);
    let setup = world.project.merge_request(1);
    assert_eq!(review_job(&world, &setup), "PASS");
    assert!(setup.approved());
    setup.merge();

    let mr = world
        .project
        .open([(sample::PATH, sample::only_traversal())]);
    let fault = Finding {
        suggestion: sample::SOUND.lines().nth(8).map(str::to_owned),
        ..sample::traversal()
    };
    world.model.script("general", [submit([fault.clone()])]);
    assert_eq!(review_job(&world, &mr), "FAIL");
    let before = jobs(&world).len();
    assert!(deliver(&world, &mr).writes().is_empty(), "our own note");
    mr.comment(DEVELOPER, "I will look at this tomorrow.");
    assert!(deliver(&world, &mr).writes().is_empty(), "chatter");

    mr.reply(
        &mr.thread(&fault.title),
        AUTHOR,
        "The router only passes plain names.",
    );
    deliver(&world, &mr);
    let started = jobs(&world).split_off(before);
    assert!(
        matches!(&started[..], [job] if job["name"] == "tribunal" && job["status"] == "pending")
    );
    let answer = "The router passes the rest of the URL as it is.";
    world.model.script(
        "coordinator",
        [judge().reply(&fault.title, answer).answer()],
    );
    assert_eq!(review_job(&world, &mr), "FAIL");
    let last = mr.thread(&fault.title).notes.pop().unwrap();
    assert!(last.author == BOT && last.body.contains(answer));

    let clone = world.clone_project();
    git(&clone, &["checkout", "--quiet", &mr.state().source_branch]);
    let fix = world.tribunal(&["fix", &mr.url, "--all", "--bot-user", BOT.name]);
    fix.in_folder(&clone).run().exits(0);
    let fixed = std::fs::read_to_string(clone.join(sample::PATH)).unwrap();
    assert_eq!(fixed, sample::SOUND);
    mr.push([(sample::PATH, fixed + "// Names stay inside the album.\n")]);
    world.model.script("general", [submit([])]);
    world.model.script(
        "coordinator",
        [judge().thread(&fault.title, "fixed").answer()],
    );
    assert_eq!(review_job(&world, &mr), "PASS");
    assert!(mr.approved() && !mr.blocked());
}
