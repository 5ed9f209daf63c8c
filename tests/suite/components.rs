//! The CI components, run by gitlab-ci-local, which also checks them against GitLab's schema.
//!
//! `.ci/run` installs what the ignored tests need, and runs them.

mod download;
mod story;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::rig::gitlab::{AUTHOR, BOT, Mr, TOKEN};
use crate::rig::job::Job;
use crate::rig::model::{API_KEY, submit};
use crate::rig::repo::git;
use crate::rig::run::Run;
use crate::rig::sample::{self, Size};
use crate::rig::world::World;
use crate::{BINARY, world};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Logs its arguments and settings. It exits with `$STAND_IN_EXIT`, and `dispatch` prints its payload.
const STAND_IN: &str = r#"#!/bin/sh
if [ "$1" = dispatch ]; then exec cat "$3"; fi
echo "called: $(printf '<%s>' "$@") mode=$TRIBUNAL_MODE model=$TRIBUNAL_MODEL config=$TRIBUNAL_CONFIG."
if [ "$2" = --event ]; then cat "$3"; fi
exit "${STAND_IN_EXIT:-0}"
"#;

fn stand_in(world: &World) -> PathBuf {
    let script = world.write("tribunal", STAND_IN);
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    script
}

/// A pipeline in a project that includes one component.
struct Pipeline<'w> {
    world: &'w World,
    folder: PathBuf,
    /// Predefined variables and the project's own.
    variables: Value,
}

impl<'w> Pipeline<'w> {
    /// The pipeline of the CI file in `job`'s checkout. `job` also supplies the predefined variables.
    fn of_checkout(world: &'w World, job: &Job) -> Self {
        let mut variables = json!(job.variables());
        let folder = PathBuf::from(job.variables()["CI_PROJECT_DIR"].clone());
        variables.as_object_mut().unwrap().remove("CI_PROJECT_DIR");
        variables["GITLAB_TOKEN"] = TOKEN.into();
        variables["RIG_KEY"] = API_KEY.into();
        Self {
            world,
            folder,
            variables,
        }
    }

    /// With an image of the operator's, which has `tribunal` on its PATH.
    fn new(world: &'w World, job: &Job, component: &str, mut inputs: Value) -> Self {
        inputs["image"] = "registry.example.com/tribunal:1".into();
        Self::including(world, job, component, &inputs)
    }

    fn including(world: &'w World, job: &Job, component: &str, inputs: &Value) -> Self {
        let pipeline = Self::of_checkout(world, job);
        let folder = &pipeline.folder;
        let template = Path::new(ROOT).join(format!("templates/{component}.yml"));
        fs::copy(template, folder.join("component.yml")).unwrap();
        let including = json!({
            "include": [{"local": "component.yml", "inputs": inputs}],
            "default": {"before_script": ["exit 9"]},
        });
        fs::write(folder.join(".gitlab-ci.yml"), including.to_string()).unwrap();
        fs::write(folder.join("operator.toml"), world.config()).unwrap();
        // gitlab-ci-local sees only the files that git tracks.
        git(folder, &["init", "--quiet"]);
        git(folder, &["add", "."]);
        pipeline
    }

    fn review(world: &'w World, mr: &Mr, inputs: Value) -> Self {
        Self::new(world, &world.ci(mr), "review", inputs)
    }

    fn central(world: &'w World, payload: &str, inputs: Value) -> Self {
        let job = world.triggered("review", &Value::Null);
        Self::new(world, &job, "central", inputs).with(
            "TRIGGER_PAYLOAD",
            world.write("payload", payload).to_str().unwrap(),
        )
    }

    fn with(mut self, name: &str, value: &str) -> Self {
        self.variables[name] = value.into();
        self
    }

    fn run(&self, tribunal: &Path) -> Run {
        let path = std::env::var("PATH").unwrap();
        let path = format!("{}:{path}", tribunal.parent().unwrap().display());
        shown(self.runner().env("PATH", path))
    }

    /// gitlab-ci-local, on a machine that has no `tribunal`.
    fn runner(&self) -> Job<'w> {
        let variables = self
            .world
            .write("variables.yml", self.variables.to_string());
        let variables = variables
            .strip_prefix(self.folder.parent().unwrap())
            .unwrap();
        let path = std::env::var_os("PATH").unwrap();
        let path = std::env::split_paths(&path).filter(|folder| !folder.join("tribunal").exists());
        self.world
            .tribunal(&["--force-shell-executor", "--no-color", "--variables-file"])
            .arg(Path::new("..").join(variables))
            .program("gitlab-ci-local")
            .in_folder(&self.folder)
            .env("PATH", std::env::join_paths(path).unwrap())
            .unset("TRIBUNAL_CONFIG")
            .unset("TRIBUNAL_OUT")
            .unset("GITLAB_HOST")
    }
}

/// The test harness shows the jobs' logs if the test fails.
fn shown(runner: Job) -> Run {
    let run = runner.run();
    eprintln!("{}", run.stdout);
    run
}

/// `PASS`, `WARN` or `FAIL`, from the closing report. The exit code of gitlab-ci-local is no guide:
/// it takes `allow_failure:exit_codes` as leave to fail with any code.
fn outcome<'r>(run: &'r Run, job: &str) -> &'r str {
    let mut lines = run.stdout.lines().rev().map(str::trim);
    let line = lines.find(|line| {
        ["PASS", "WARN", "FAIL"]
            .iter()
            .any(|word| line.starts_with(word))
            && line.split_whitespace().any(|word| word == job)
    });
    line.map_or("not run", |line| &line[..4])
}

/// A shell job works in the project's folder, and gitlab-ci-local keeps its artifacts apart.
fn artifact(run: &Run, job: &str, path: &str) -> String {
    fs::read_to_string(
        run.folder
            .join(".gitlab-ci-local/artifacts")
            .join(job)
            .join(path),
    )
    .unwrap()
}

#[test]
fn the_components_and_their_copies_hold_the_script_of_this_version() {
    let read = |folder: &str| {
        let entries = fs::read_dir(Path::new(ROOT).join(folder))
            .unwrap()
            .map(Result::unwrap);
        let files =
            entries.map(|entry| (entry.file_name(), fs::read_to_string(entry.path()).unwrap()));
        files.collect::<std::collections::BTreeMap<_, _>>()
    };
    assert!(
        read("templates") == read("ci-component/templates"),
        "run ci-component/sync"
    );
    let script = fs::read_to_string(Path::new(ROOT).join("ci-component/get-tribunal.sh")).unwrap();
    let version = env!("CARGO_PKG_VERSION");
    assert!(script.contains(&format!("version={version}\n")));
    for (name, text) in read("templates") {
        let (script, copy) = (script.lines().skip(1), text.lines());
        let copy = copy
            .skip_while(|line| !line.contains("# Start of get-tribunal.sh"))
            .skip(1);
        let copy = copy.take_while(|line| !line.contains("# End of get-tribunal.sh"));
        assert!(
            copy.map(str::trim).eq(script.map(str::trim)),
            "{name:?}: run ci-component/sync"
        );
        assert!(
            text.contains(&format!("key: tribunal-{version}")),
            "{name:?}"
        );
    }
}

#[test]
fn the_image_pins_the_opencode_that_is_tested() {
    let dockerfile = fs::read_to_string(Path::new(ROOT).join("ci-component/Dockerfile")).unwrap();
    assert!(dockerfile.contains(&format!(
        "OPENCODE_VERSION={}\n",
        crate::rig::opencode::VERSION
    )));
}

#[test]
#[ignore = "needs gitlab-ci-local and rsync"]
fn review_inputs_reach_the_binary_as_text() {
    let world = world();
    let mr = sample::open(&world.project, Size::Trivial);
    let inputs = json!({"dry-run": true, "ingest": "lint.json *.md", "mode": "advisory", "model": "a/b; it's"});
    let run = Pipeline::review(&world, &mr, inputs)
        .with("STAND_IN_EXIT", "1")
        .run(&stand_in(&world))
        .exits(0);
    let expected = "called: <review><--dry-run><--ingest><lint.json><--ingest><AGENTS.md><--ingest><README.md> \
                    mode=advisory model=a/b; it's config=.";
    assert!(run.stdout.contains(expected));
    assert_eq!(outcome(&run, "tribunal"), "PASS", "a dry run never blocks");
}

#[test]
#[ignore = "needs gitlab-ci-local and rsync"]
fn only_a_block_fails_the_pipeline_unless_errors_should() {
    let world = world();
    let mr = sample::open(&world.project, Size::Trivial);
    for (exit, block_on_error, expected) in [
        ("1", false, "FAIL"),
        ("3", false, "WARN"),
        ("2", true, "FAIL"),
    ] {
        let review = Pipeline::review(&world, &mr, json!({"block-on-error": block_on_error}));
        let run = review.with("STAND_IN_EXIT", exit).run(&stand_in(&world));
        assert_eq!(outcome(&run, "tribunal"), expected, "exit {exit}");
        assert!(
            run.stdout
                .contains("called: <review> mode= model= config=.")
        );
    }
}

#[test]
#[ignore = "needs gitlab-ci-local and rsync"]
fn advice_survives_any_failure_and_the_job_joins_only_its_kind_of_pipeline() {
    let world = world();
    let mr = sample::open(&world.project, Size::Trivial);
    // A runner fails a job that it cannot start without one of our exit codes, for which 125 stands here.
    let advice = Pipeline::review(&world, &mr, json!({"mode": "advisory"}));
    let run = advice.with("STAND_IN_EXIT", "125").run(&stand_in(&world));
    assert_eq!(outcome(&run, "tribunal"), "WARN");

    for (pipeline, expected) in [("branch", "PASS"), ("merge-request", "not run")] {
        let job = world.runner(&world.project, "push", &world.new_folder("project"));
        let push = Pipeline::new(&world, &job, "review", json!({"pipeline": pipeline}));
        let push = push
            .with("CI_COMMIT_BRANCH", "topic")
            .with("CI_OPEN_MERGE_REQUESTS", "a/b!1");
        assert_eq!(outcome(&push.run(&stand_in(&world)), "tribunal"), expected);
    }
}

#[test]
#[ignore = "needs gitlab-ci-local and rsync"]
fn the_default_branch_can_upload_a_report_for_the_widget_to_compare_with() {
    let world = world();
    let job = world.runner(&world.project, "push", &world.new_folder("project"));
    let push = Pipeline::new(
        &world,
        &job,
        "review",
        json!({"code-quality-baseline": true}),
    );
    let run = push.with("CI_COMMIT_BRANCH", "main").run(&stand_in(&world));
    assert_eq!(outcome(&run, "tribunal-baseline"), "PASS");
    assert_eq!(
        fs::read_to_string(run.folder.join("gl-code-quality-report.json")).unwrap(),
        "[]\n"
    );
}

#[test]
#[ignore = "needs gitlab-ci-local and rsync"]
fn central_hands_two_numbers_to_a_child_pipeline() {
    let world = world();
    let decision = "TRIBUNAL_PROJECT_ID=12\nTRIBUNAL_MERGE_REQUEST_IID=34\nother: text\n";
    let inputs = json!({"dry-run": true, "model": "it's: a/b", "config": "operator.toml", "review-tag": "large"});
    let run = Pipeline::central(&world, decision, inputs)
        .run(&stand_in(&world))
        .exits(0);
    let expected = "called: <review><--event><tribunal-event.json><--dry-run> mode= model=it's: a/b config=operator.toml.";
    assert!(run.stdout.contains(expected));
    assert!(
        run.stdout
            .contains(r#""project":{"id":12},"object_attributes":{"iid":34,"action":"open"}"#)
    );
    let child = artifact(&run, "tribunal-dispatch", "tribunal-pipeline.yml");
    assert!(
        child.contains("resource_group: tribunal-12-34\n") && child.contains("tags: ['large']\n")
    );
    assert!(!child.contains("other: text") && child.contains("on_new_commit: none"));
    assert_eq!(outcome(&run, "review-12-34"), "PASS");
}

#[test]
#[ignore = "needs gitlab-ci-local and rsync"]
fn central_starts_nothing_without_two_numbers() {
    let world = world();
    let decision = "TRIBUNAL_PROJECT_ID=12\nTRIBUNAL_MERGE_REQUEST_IID=34 and more\n";
    let run = Pipeline::central(&world, decision, json!({}))
        .run(&stand_in(&world))
        .exits(0);
    assert!(!run.stdout.contains("called:"));
    assert!(
        artifact(&run, "tribunal-dispatch", "tribunal-pipeline.yml")
            .starts_with("nothing-to-review")
    );
}

#[test]
#[ignore = "needs gitlab-ci-local and rsync"]
fn learn_proposes_on_a_schedule() {
    let world = world();
    let job = world.runner(&world.project, "schedule", &world.new_folder("project"));
    let run = Pipeline::new(&world, &job, "learn", json!({}))
        .run(&stand_in(&world))
        .exits(0);
    assert!(run.stdout.contains(&format!(
        "called: <learn><{}><--propose>",
        world.project.url
    )));
}

#[test]
#[ignore = "needs gitlab-ci-local and rsync"]
fn our_own_pipeline_fits_the_schema() {
    let world = world();
    let file = world.write(
        ".gitlab-ci.yml",
        fs::read(Path::new(ROOT).join(".gitlab-ci.yml")).unwrap(),
    );
    let list = world
        .tribunal(&["--list-all"])
        .program("gitlab-ci-local")
        .in_folder(file.parent().unwrap());
    assert!(list.run().exits(0).stdout.contains("release"));
}

#[test]
#[ignore = "needs gitlab-ci-local and rsync"]
fn the_review_component_posts_a_review_and_blocks() {
    let world = world();
    let mr = sample::open(&world.project, Size::Trivial);
    world
        .model
        .script("general", [submit([sample::traversal()])]);
    let run =
        Pipeline::review(&world, &mr, json!({"config": "operator.toml"})).run(Path::new(BINARY));
    assert_eq!(outcome(&run, "tribunal"), "FAIL");
    assert_eq!(
        mr.thread(&sample::traversal().title).lines(),
        (None, Some(9))
    );
    assert!(mr.blocked());
    let quality = artifact(
        &run,
        "tribunal",
        "tribunal-report/gl-code-quality-report.json",
    );
    assert!(quality.contains(sample::PATH));
}

#[test]
#[ignore = "needs gitlab-ci-local and rsync"]
fn the_central_component_reviews_another_project_and_ignores_its_own_notes() {
    let world = world();
    let mr = sample::open(&world.project, Size::Trivial);
    world
        .model
        .script("general", [submit([sample::traversal()])]);
    let deliver = |event: Value| {
        let central = Pipeline::central(
            &world,
            &event.to_string(),
            json!({"config": "operator.toml"}),
        );
        central.run(Path::new(BINARY)).exits(0)
    };
    let run = deliver(mr.event(AUTHOR, "open"));
    assert_eq!(
        outcome(&run, &format!("review-{}-1", world.project.id)),
        "WARN"
    );
    assert_eq!(
        mr.thread(&sample::traversal().title).lines(),
        (None, Some(9))
    );
    let gate = world.project.statuses().pop().unwrap();
    assert_eq!((gate.sha, gate.status.as_str()), (mr.head(), "failed"));

    let run = deliver(mr.note_event(BOT, &mr.summary().body));
    assert!(run.calls.is_empty() && run.writes().is_empty());
    assert!(
        artifact(&run, "tribunal-dispatch", "tribunal-pipeline.yml")
            .starts_with("nothing-to-review")
    );
}
