//! `tribunal doctor`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::says;
use crate::rig::gitlab::{BOT, Edition, Fault, Role, TOKEN, User};
use crate::rig::model::{http_error, say, use_tool};
use crate::rig::run::Run;
use crate::rig::sample::{self, Size};
use crate::rig::server::{Reply, Stub};
use crate::rig::world::World;

fn world() -> World {
    let world = crate::world();
    let answer = use_tool("submit_findings", json!({"findings": []}));
    world.model.script("doctor", [answer]);
    world
}

#[test]
fn a_sound_set_up_passes_and_doubts_are_only_warnings() {
    let world = world();
    let mr = sample::open(&world.project, Size::Trivial);
    let pipeline =
        "unit: {script: make}\nreview: {script: tribunal review, only: [merge_requests]}\n";
    world.project.commit([(".gitlab-ci.yml", pipeline)]);
    let rule = json!({"name": "All", "rule_type": "any_approver", "approvals_required": 1});
    world
        .project
        .edit(|project| project.approval_rules.push(rule));
    let soon = chrono::Utc::now().date_naive() + chrono::Days::new(5);
    world
        .gitlab
        .edit(|state| state.tokens.get_mut(TOKEN).unwrap().expires_at = Some(soon.to_string()));
    world
        .gitlab
        .inject(Fault::on("GET .*/approvals$").status(403));
    world.model.interrupt("light-1", 1, say("OK"));
    world.model.interrupt("top-1", 1, http_error(529, "busy"));

    let run = world
        .pipeline(&mr, &mr.head(), 1)
        .arg("doctor")
        .run()
        .exits(0);
    says(
        &run,
        &[
            "starts, from",
            "git fetches main of studio/web/album",
            "stop gating the merge: unit",
            "approval alone satisfies \"All\"",
            &format!("expires on {soon}"),
            "Could not check that a token may approve",
            "rig/light-1 answered, but did not call the tool",
            "0 problems, 5 warnings, 1 not checked",
        ],
    );
    assert_eq!(run.calls.len(), 6, "each model and each failback, once");
    assert!(run.writes().is_empty());
}

#[test]
fn a_routed_model_that_only_talks_is_a_problem() {
    let world = world();
    world.model.interrupt("top-2", 1, say("OK"));
    let run = world.tribunal(&["doctor"]).run().exits(2);
    says(
        &run,
        &["rig/top-2 answered, but did not call", "1 problem,"],
    );
}

#[test]
fn every_problem_is_reported_at_once() {
    let mut world = world();
    world.project.commit([
        (".tribunal/config.toml", "[review]\nmdoe = 1\n"),
        (".tribunal/standards/a.json", "{"),
    ]);
    let control_plane = Stub::start(Reply::json(200, json!({"top": "rig/none"})));
    world.routing = format!("url = \"{}\"", control_plane.url);
    world
        .project
        .set("only_allow_merge_if_pipeline_succeeds", false);
    world
        .project
        .edit(|project| project.members.insert(BOT, Role::Reporter));
    world.gitlab.edit(|state| {
        state.edition = Edition::Community;
        state.tokens.get_mut(TOKEN).unwrap().scopes = vec!["read_api", "read_repository"];
    });
    let doctor = world.tribunal(&["doctor", &world.project.url]);
    let doctor = doctor.env("TRIBUNAL_OPENCODE", "missing/opencode");
    let run = doctor.clone().env("RIG_KEY", "revoked-key").run().exits(2);
    says(
        &run,
        &[
            "TRIBUNAL_OPENCODE names",
            "lacks the `api` scope",
            "Give that user the Developer role",
            "mdoe",
            "standards/a.json",
            "would not stop a merge",
            "rig/none",
            "check RIG_KEY",
        ],
    );

    let run = doctor
        .clone()
        .env("GITLAB_TOKEN", "glpat-old")
        .unset("RIG_KEY");
    let expected = ["refused the token in GITLAB_TOKEN", "RIG_KEY is not set"];
    says(&run.run().exits(2), &expected);
    let run = doctor.env("SSL_CERT_FILE", "missing.pem").run().exits(2);
    says(&run, &["SSL_CERT_FILE names", "TRIBUNAL_OPENCODE names"]);
}

#[test]
fn the_trusted_project_must_forbid_pipeline_variables() {
    const ROLE: &str = "ci_pipeline_variables_minimum_override_role";
    let mut world = world();
    world.settings = "[central]\nallow = [\"other/**\"]".into();
    let mr = sample::open(&world.project, Size::Trivial);
    let trusted = world.gitlab.add_project("studio/tribunal");
    let job = world.runner(&trusted, "web", &world.new_folder("trusted"));
    let job = job
        .args(&["doctor", &mr.url])
        .env("TRIBUNAL_OPENCODE", "missing/opencode");
    let expected = [
        "studio/tribunal forbids pipeline",
        "is not in central.allow",
    ];
    says(&job.clone().run(), &expected);

    trusted.set(ROLE, serde_json::Value::Null);
    says(&job.run(), &["Could not check that the trusted project"]);
    trusted.set(ROLE, "developer");
    let job = world.tribunal(&["doctor", "--central", &trusted.url]);
    let run = job.env("TRIBUNAL_OPENCODE", "missing/opencode").run();
    says(
        &run,
        &["PROBLEM  central mode   studio/tribunal allows pipeline"],
    );
}

/// All that `doctor` says of the project, without starting OpenCode.
fn said_of_the_project(world: &World) -> Run {
    let job = world.tribunal(&["doctor", &world.project.url]);
    job.env("TRIBUNAL_OPENCODE", "missing/opencode").run()
}

#[test]
fn a_project_that_will_never_be_reviewed_does_not_pass() {
    let world = world();
    let shared = world.gitlab.add_project("studio/ci");
    shared.commit([
        (
            "all.yml",
            "include: [local: /review.yml]\nstages: [build, check]\n",
        ),
        (
            "review.yml",
            "include: {component: $CI_SERVER_FQDN/tools/tribunal/review@1}\n",
        ),
    ]);
    let include = "include: {project: studio/ci, file: [all.yml]}\n";
    for (path, text, expected) in [
        (
            "README.md",
            "",
            "PROBLEM  pipeline       There is no .gitlab-ci.yml",
        ),
        (
            ".gitlab-ci.yml",
            "unit: {script: make}",
            "PROBLEM  pipeline       No job in",
        ),
        (
            ".gitlab-ci.yml",
            "include: ci/review.yml",
            "ci/review.yml, which does not exist",
        ),
        (
            ".gitlab-ci.yml",
            "include: {project: a/b, file: c.yml}",
            "not read: c.yml of a/b",
        ),
        (
            ".gitlab-ci.yml",
            include,
            "PROBLEM  pipeline       The job tribunal is in the stage \"test\"",
        ),
        (
            ".gitlab-ci.yml",
            &format!("{include}tribunal: {{stage: check}}"),
            "ok       pipeline       The job tribunal runs",
        ),
        (
            ".tribunal/reviewer/sql.md",
            "Review SQL.",
            "PROBLEM  configuration  .tribunal/reviewer/sql.md is not read",
        ),
    ] {
        world.project.commit([(path, text)]);
        says(&said_of_the_project(&world), &[expected]);
    }
}

#[test]
fn the_limits_of_an_instance_are_named() {
    let mut world = world();
    let mr = sample::open(&world.project, Size::Trivial);
    let ghost = User {
        id: 1,
        name: "ghost",
    };
    mr.comment(ghost, "Reviewed.\n\n<!-- tribunal:summary v1 AAAA -->");
    world.gitlab.add_project("tools/tribunal");
    let pipeline = "include: [component: gitlab.test/tools/tribunal/review@1]\n";
    world.project.commit([(".gitlab-ci.yml", pipeline)]);
    let closed = Reply::bytes(404, "<html>Not Found</html>");
    world
        .gitlab
        .inject(Fault::on("GET /api/graphql").reply(closed));
    let expected = [
        "a deleted user",
        "tools/tribunal, which is private",
        "GraphQL API does not answer",
    ];
    says(&said_of_the_project(&world), &expected);

    world.gitlab.edit(|state| state.version = (17, 5));
    says(
        &said_of_the_project(&world),
        &["cannot withdraw a request for changes"],
    );
    let central = world.tribunal(&["doctor", "--central", &world.project.url]);
    says(
        &central.env("TRIBUNAL_OPENCODE", "missing/opencode").run(),
        &["refuses the webhook"],
    );

    world
        .gitlab
        .inject(Fault::on("GET .*/info/refs").always().status(403));
    world.gitlab.edit(|state| state.version = (16, 11));
    world.settings = "[review]\nmode = \"advisory\"".into();
    world
        .project
        .set("only_allow_merge_if_all_discussions_are_resolved", true);
    let expected = [
        "older than 17.0",
        "advice goes in the summary",
        "its image cannot be pulled",
        "only SSH is allowed",
    ];
    says(&said_of_the_project(&world), &expected);
}

#[test]
fn a_missing_or_old_git_is_named_by_every_command() {
    let world = world();
    let mr = sample::open(&world.project, Size::Trivial);
    let clone = world.clone_project();
    let script = "#!/bin/sh\n[ \"$1\" = version ] && echo git version 2.20.1\n";
    let old = world.write("git", script);
    fs::set_permissions(&old, fs::Permissions::from_mode(0o755)).unwrap();
    for (path, message) in [
        (old.parent().unwrap(), "git 2.20.1 is too old"),
        (&world.new_folder("empty"), "git was not found"),
    ] {
        for call in [&["plan"][..], &["review", &mr.url], &["doctor"]] {
            let job = world.tribunal(call).in_folder(&clone).env("PATH", path);
            let run = job.env("TRIBUNAL_OPENCODE", "missing/opencode").run();
            says(&run.exits(2), &[message]);
        }
    }
}
