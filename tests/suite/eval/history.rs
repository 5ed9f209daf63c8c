//! A made-up git history, in which later commits fix earlier ones.

use std::path::Path;

use serde_json::{Value, json};

use super::{eval, rates, results};
use crate::rig::model::*;
use crate::rig::repo::{Files, Repo, git};
use crate::rig::sample::{self, PATH, SOUND};
use crate::rig::world::World;

fn listed(world: &World, directory: &Path) -> Vec<Value> {
    let job = world.tribunal(&["eval", "--list", "--format", "json", "--history"]);
    let run = job.arg(directory).run().exits(0);
    assert!(run.calls.is_empty());
    let listing: Value = serde_json::from_str(&run.stdout).unwrap();
    listing["cases"].as_array().unwrap().clone()
}

#[test]
fn a_later_fix_labels_the_change_that_wrote_its_lines() {
    let world = crate::world();
    let repo = Repo::create(world.new_folder("mirror").join("album"));
    repo.commit("main", None, "Start", &sample::base());
    let commit = |message: &str, files: Files| repo.commit("main", Some("main"), message, &files);
    let faulty = commit("Simplify", Files::from([(PATH, sample::faulty())]));
    // The label must name the file and the line as they were before this.
    let moved = |text: &str| format!("// Albums\n\n{text}");
    commit(
        "Move",
        Files::from([("lib/moved.js", moved(&sample::faulty()))]).delete(PATH),
    );
    let fault = sample::traversal();
    let sound_line = SOUND.lines().nth(fault.line as usize - 1).unwrap();
    let mended = moved(&sample::faulty().replace(fault.quote.trim(), sound_line.trim()));
    commit(
        "Fix names that leave the album",
        Files::from([("lib/moved.js", mended)]),
    );
    commit("Greet", Files::from([("greet.js", "say('helo');\n")]));
    commit("Fix a typo", Files::from([("greet.js", "say('hello');\n")]));

    let cases = listed(&world, &repo.path);
    let label = &cases[0]["labels"][0];
    assert_eq!((cases.len(), &cases[0]["commit"]), (1, &json!(faulty)));
    assert_eq!(
        (&label["path"], &label["line"]),
        (&json!(PATH), &json!(fault.line))
    );

    world.model.script("general", [submit([fault])]);
    let job = eval(&world, &world.new_folder("out"))
        .arg("--history")
        .arg(&repo.path);
    let run = job.run().exits(0);
    assert_eq!(
        rates(&results(&run)["configurations"][0])[..2],
        [Some(1.0), Some(1.0)]
    );
    assert!(!run.seen_by("general").contains("leave the album"));
    assert!(run.stdout.contains("nobody has checked them"));

    let (folder, url) = (
        world.new_folder("clones"),
        format!("file://{}", repo.path.display()),
    );
    git(&folder, &["clone", "-q", "-b", "main", &url, "whole"]);
    git(
        &folder,
        &["clone", "-q", "-b", "main", "--depth=4", &url, "shallow"],
    );
    assert_eq!(listed(&world, &folder.join("whole/lib")), cases);
    for (directory, cure) in [
        ("shallow", "git fetch --unshallow"),
        ("absent", "not in a git repository"),
    ] {
        let job = world
            .tribunal(&["eval", "--list", "--history"])
            .arg(folder.join(directory));
        assert!(job.run().exits(2).stderr.contains(cure));
    }
}

#[test]
fn an_old_change_that_no_fix_touched_counts_as_clean() {
    let world = crate::world();
    let folder = world.new_folder("clone");
    git(&folder, &["init", "-q"]);
    let commit = |day: u32, message: &str, path: &str, text: &str| {
        std::fs::write(folder.join(path), text).unwrap();
        git(&folder, &["add", "."]);
        let mut command = crate::rig::repo::command(&folder);
        command.env(
            "GIT_COMMITTER_DATE",
            format!("{} +0000", 1_700_000_000 + day * 86_400),
        );
        assert!(
            command
                .args(["commit", "-qm", message])
                .status()
                .unwrap()
                .success()
        );
    };
    let steps = |name: &str| {
        (0..30)
            .map(|step| format!("{name}({step})\n"))
            .collect::<String>()
    };
    commit(0, "Start", "README", "Steps\n");
    for name in ["sound", "misspelt", "a", "b", "c"] {
        commit(1, name, &format!("{name}.py"), &steps(name));
    }
    commit(
        2,
        "Fix a typo",
        "misspelt.py",
        &steps("misspelt").replace("(3)", "(33)"),
    );
    for name in ["a", "b", "c"] {
        let guarded = steps(name).replace(&format!("{name}(7)"), &format!("check()\n{name}(7)"));
        commit(100, "Fix a missing check", &format!("{name}.py"), &guarded);
    }
    let cases = listed(&world, &folder);
    let found: Vec<_> = cases
        .iter()
        .map(|case| json!([case["title"], case["clean"]]))
        .collect();
    assert_eq!(
        json!(found),
        json!([["c", false], ["b", false], ["a", false], ["sound", true]])
    );
    let label = &cases[0]["labels"][0];
    assert_eq!((&label["line"], &label["end_line"]), (&json!(7), &json!(8)));
}
