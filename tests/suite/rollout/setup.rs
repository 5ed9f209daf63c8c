//! `tribunal init URL`.

use serde_json::Value;

use super::says;
use crate::rig::gitlab::{Fault, MAINTAINER, TOKEN};
use crate::rig::job::Job;
use crate::rig::model::API_KEY;
use crate::rig::sample;
use crate::rig::world::World;

fn init(world: &World) -> Job<'_> {
    let job = world.tribunal(&["init", &world.project.url]);
    job.env("GITLAB_TOKEN", world.gitlab.token_for(MAINTAINER))
        .env("OPENAI_API_KEY", API_KEY)
}

fn publish(world: &World, visibility: &str) -> u64 {
    let publisher = world.gitlab.add_project("tools/tribunal");
    publisher.set("visibility", visibility);
    publisher.edit(|project| {
        project
            .automation
            .package_files
            .push(("tribunal-linux-x64".into(), Vec::new()))
    });
    publisher.id
}

fn ci_file(world: &World, branch: &str) -> Value {
    let text = world.project.repo.read(branch, ".gitlab-ci.yml").unwrap();
    serde_saphyr::from_str(str::from_utf8(&text).unwrap()).unwrap()
}

#[test]
fn init_says_what_it_will_change_and_changes_it_once() {
    let world = crate::world();
    let jobs = "stages: [check]\ndefault: {tags: [ours]}\nunit: {stage: check, script: make}\n";
    let main = world
        .project
        .commit(sample::base().write(".gitlab-ci.yml", jobs));
    let publisher = publish(&world, "internal");

    let as_bot = world.tribunal(&["init", &world.project.url, "--yes"]);
    says(&as_bot.run().exits(2), &["Only a Maintainer"]);
    let run = init(&world).run().exits(0);
    says(
        &run,
        &[
            "1. Create the project access token",
            "change .gitlab-ci.yml",
            "Nothing was changed",
        ],
    );
    assert!(run.writes().is_empty());

    world
        .gitlab
        .inject(Fault::on("POST .*/protected_branches$").status(400));
    says(
        &init(&world).arg("--yes").run().exits(3),
        &["merge_requests/1", "Step 4 failed"],
    );
    says(
        &init(&world).arg("--yes").run().exits(0),
        &["1. Protect", "Step 3 is done"],
    );
    let run = init(&world).arg("--yes").run().exits(0);
    assert!(run.stdout.contains("nothing to change") && run.writes().is_empty());

    let (proposed, listener) = (
        ci_file(&world, "tribunal-setup"),
        ci_file(&world, "tribunal-listener"),
    );
    let (component, inputs) = (
        &proposed["include"][0]["component"],
        &proposed["include"][0]["inputs"],
    );
    assert!(
        component
            .as_str()
            .unwrap()
            .starts_with("$CI_SERVER_FQDN/tools/tribunal/review@")
    );
    assert!(inputs["project"] == publisher.to_string().as_str() && inputs["stage"] == "check");
    assert!(inputs["sha256"].as_str().unwrap().starts_with("e3b0c442"));
    assert!(proposed["workflow"].is_object() && proposed["unit"].is_object());
    assert!(listener["default"]["tags"][0] == "ours" && listener["unit"].is_null());
    assert_eq!(world.project.repo.sha("main"), main);
    let (variables, tokens) = world.project.edit(|project| {
        (
            project.automation.variables.clone(),
            project.automation.access_tokens.clone(),
        )
    });
    assert!(
        variables
            .iter()
            .all(|each| each["masked"] == true && each["protected"] == false)
    );
    let values: Vec<&Value> = variables.iter().map(|each| &each["value"]).collect();
    assert_eq!(values, [TOKEN, API_KEY]);
    assert!(matches!(&tokens[..], [token] if token["access_level"] == 30));
}

#[test]
fn a_private_publisher_and_branch_pipelines_get_a_copy_of_the_job_that_fits() {
    let world = crate::world();
    world
        .project
        .commit([(".gitlab-ci.yml", "unit: {script: make, only: [branches]}\n")]);
    publish(&world, "private");
    let url = "https://files.example.com/tribunal";
    let job = init(&world).args(&[
        "--yes",
        "--no-variables",
        "--no-listener",
        "--download-url",
        url,
    ]);
    let run = job.run().exits(0);
    let proposed = ci_file(&world, "tribunal-setup");
    let include = &proposed["include"][0];
    assert!(
        world
            .project
            .repo
            .read("tribunal-setup", include["local"].as_str().unwrap())
            .is_some()
    );
    assert!(include["inputs"]["pipeline"] == "branch" && include["inputs"]["download-url"] == url);
    assert!(proposed["workflow"].is_null());
    let writes = run.writes();
    let writes: Vec<&str> = writes
        .iter()
        .filter_map(|write| write.rsplit('/').next())
        .collect();
    assert_eq!(writes, ["commits", "merge_requests", "pipeline"]);
}

#[test]
fn doctor_finds_what_is_wrong_with_the_listener_and_init_mends_it() {
    let world = crate::world();
    let main = world
        .project
        .commit(sample::base().write(".gitlab-ci.yml", "deploy: {script: make}\n"));
    publish(&world, "public");
    // Without OpenCode it reports one more problem, and is much quicker.
    let doctor = world
        .tribunal(&["doctor", &world.project.url])
        .env("TRIBUNAL_OPENCODE", "missing/opencode");
    let as_maintainer = doctor
        .clone()
        .env("GITLAB_TOKEN", world.gitlab.token_for(MAINTAINER));
    says(&doctor.clone().run(), &["There is no listener"]);

    world
        .project
        .repo
        .git(&["branch", "tribunal-listener", &main]);
    says(
        &as_maintainer.clone().run(),
        &["is not protected", "hold no other job", "No webhook"],
    );
    init(&world).arg("--yes").run().exits(0);
    let run = as_maintainer.clone().run();
    says(&run, &["A comment starts the listener"]);
    assert!(!run.stdout.contains("branch tribunal-listener"));
    says(&doctor.run(), &["only to a Maintainer"]);

    world
        .project
        .edit(|project| project.automation.hooks[0]["alert_status"] = "disabled".into());
    says(
        &as_maintainer.run(),
        &["has disabled the listener's webhook"],
    );
}
