//! One policy for many projects, and trying a change to `.tribunal/` before it is merged.

use std::fs;

use crate::knowledge::{assert_holds, assert_lacks, rfc};
use crate::rig::gitlab::{DEVELOPER, MAINTAINER};
use crate::rig::model::*;
use crate::rig::sample::{self, PATH, Size, traversal};

const POLICY: &str = "gitlab:platform/policy@main:ops/tribunal.toml";
const STORAGE: &str =
    "+++\ntiers = [\"trivial\"]\npaths = [\"src/**\"]\n+++\nYou review storage.\n";
const SECTIONS: &str = r#"
[review]
mode = "advisory"

[[projects]]
paths = ["studio/**"]
review = { mode = "blocking", break_glass = "maintainer" }

[[projects]]
paths = ["other/**"]
review = { break_glass = "developer" }
"#;

#[test]
fn the_policy_and_its_reviewers_come_from_another_project() {
    let mut world = crate::world();
    world.settings = format!(
        "[instructions]\nurl = \"../notes.md\"\n[reviewers.storge]\nenabled = false\n{}",
        SECTIONS.replace(
            "[review]\n",
            "[review]\nreviewer_sources = [\"reviewers\"]\n"
        )
    );
    let policy = world.gitlab.add_project("platform/policy");
    policy.commit([
        ("ops/tribunal.toml", world.config().as_str()),
        ("notes.md", "Every service logs JSON."),
    ]);
    let mr = sample::open(&world.project, Size::Trivial);
    let plan = |config| world.tribunal(&["plan", &mr.url, "--config", config]).run();
    assert_holds(
        &plan("gitlab:platform/policy:absent.toml").exits(2).stderr,
        &["gitlab:platform/policy:absent.toml cannot be read"],
    );
    assert_holds(
        &plan("gitlab:platform/policy").exits(2).stderr,
        &["names no file"],
    );
    assert_holds(
        &plan(POLICY).exits(2).stderr,
        &["The reviewers at gitlab:platform/policy@main:ops/reviewers"],
    );

    policy.commit([
        ("ops/reviewers/storage.md", STORAGE),
        ("ops/reviewers/README.md", "Our reviewers."),
    ]);
    world.model.script("storage", [submit([traversal()])]);
    let run = world.ci(&mr).env("TRIBUNAL_CONFIG", POLICY).run().exits(1);
    assert_eq!(run.report()["findings"][0]["category"], "storage");
    assert_holds(
        &run.seen_by("storage"),
        &["You review storage.", "Every service logs JSON."],
    );
    assert_holds(
        &run.stderr,
        &["`reviewers.storge`", "Did you mean `storage`?"],
    );
}

#[test]
fn a_sections_break_glass_holds_while_the_repositorys_file_is_broken() {
    let mut world = crate::world();
    world.settings = SECTIONS.to_owned();
    let mr = sample::open(&world.project, Size::Trivial);
    let broken = "[review]\nbreak_glass = \"developer\"\nmdoe = 1\n";
    world.project.commit([(".tribunal/config.toml", broken)]);
    mr.comment(DEVELOPER, "break glass");
    world.ci(&mr).run().exits(2);
    assert!(!mr.approved());
    mr.comment(MAINTAINER, "break glass");
    let run = world.ci(&mr).run().exits(0);
    assert!(run.report()["verdict"] == "break_glass" && mr.approved());
}

#[test]
fn config_show_names_the_section_and_the_version_that_it_shows() {
    let mut world = crate::world();
    world.settings = SECTIONS.to_owned();
    world.project.commit(sample::base());
    let clone = world.clone_project();
    let show = world.tribunal(&["config", "show"]).in_folder(&clone);
    let mode = |stdout: &str| {
        let line = stdout.lines().find(|line| line.starts_with("review.mode"));
        line.unwrap().to_owned()
    };
    let run = show.clone().run().exits(0);
    assert_holds(
        &mode(&run.stdout),
        &["blocking", "[[projects]] 1 (studio/**)"],
    );
    assert_lacks(&run.stderr, &[".tribunal/"]);

    fs::create_dir_all(clone.join(".tribunal/reviewers")).unwrap();
    fs::write(clone.join(".tribunal/reviewers/storage.md"), STORAGE).unwrap();
    let own =
        "review.mode = 'blocking'\nreviewers = { storage.enabled = true, sql.enabled = false }";
    fs::write(clone.join(".tribunal/config.toml"), own).unwrap();
    let run = show.clone().run().exits(0);
    assert_holds(
        &run.stderr,
        &["the version on origin/main", "`reviewers.sql`"],
    );
    assert_lacks(&run.stderr, &["`reviewers.storage`"]);

    let other = show.args(&["--project", "other/app"]).run().exits(0);
    assert_holds(&mode(&other.stdout), &["advisory"]);
    let nowhere = world.tribunal(&["config", "show"]).run().exits(0);
    assert_holds(&nowhere.stderr, &["No [[projects]] section"]);
}

#[test]
fn a_branchs_own_rules_apply_only_when_asked_for_and_never_in_a_run_that_posts() {
    let world = crate::world();
    let mr = sample::open(&world.project, Size::Trivial);
    let rule = rfc("paths", "enforced", "Join paths safely.").to_string();
    let files = [
        (".tribunal/standards/paths.json", rule.as_str()),
        (
            ".tribunal/config.toml",
            "reviewers.documentation.enabled = false\n",
        ),
    ];
    mr.push(files);
    let clone = world.clone_project();
    fs::create_dir_all(clone.join(".tribunal/standards")).unwrap();
    for (path, text) in files {
        fs::write(clone.join(path), text).unwrap();
    }
    fs::write(clone.join(PATH), sample::faulty()).unwrap();

    for plan in [
        world.tribunal(&["plan", &mr.url]),
        world.tribunal(&["plan"]).in_folder(&clone),
    ] {
        let usual = plan.clone().run().exits(0);
        assert_holds(&usual.stderr, &["main applies", "--branch-config"]);
        assert_holds(
            &usual.stdout,
            &[
                "standards does not join, because no rule applies",
                "documentation joins",
            ],
        );
        let own = plan.arg("--branch-config").run().exits(0);
        assert_holds(&own.stderr, &["the branch's own .tribunal/"]);
        assert_holds(
            &own.stdout,
            &[
                "paths/rule (MUST, blocks): Join paths safely.",
                "standards joins, because a rule applies",
                "documentation does not join, because reviewers.documentation.enabled is false",
            ],
        );
    }
    for posting in [
        world.ci(&mr),
        world.tribunal(&["review", &mr.url, "--post"]),
    ] {
        let run = posting.arg("--branch-config").run().exits(2);
        assert_holds(&run.stderr, &["cannot be used in a run that posts"]);
        assert!(run.calls.is_empty() && run.writes().is_empty());
    }
}
