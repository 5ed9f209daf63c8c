//! Reviews before the push: staged changes, ranges and paths, hooks, the cache, and untracked secrets.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::knowledge::{assert_holds, assert_lacks};
use crate::rig::job::Job;
use crate::rig::model::*;
use crate::rig::opencode::write_script;
use crate::rig::repo::git;
use crate::rig::sample::{self, PATH};
use crate::rig::world::World;

/// A clone whose work tree has the critical fault.
fn faulty_clone(world: &World) -> PathBuf {
    world.project.commit(sample::base());
    let tree = world.clone_project();
    fs::write(tree.join(PATH), sample::only_traversal()).unwrap();
    world
        .model
        .script("general", [submit([sample::traversal()])]);
    tree
}

fn local<'w>(world: &'w World, tree: &Path, args: &[&str]) -> Job<'w> {
    world.tribunal(args).in_folder(tree).unset("GITLAB_TOKEN")
}

#[test]
fn a_second_run_pays_only_for_what_changed() {
    let world = crate::world();
    let tree = faulty_clone(&world);
    fs::write(tree.join("src/sizes.js"), sample::filler("size", 2)).unwrap();
    // Inside the work tree, where it must not become part of the change.
    let review = local(&world, &tree, &["review"]).env("TRIBUNAL_CACHE", tree.join("cache"));
    let first = review.clone().run().exits(1);
    let again = review.clone().run().exits(1);
    let mut unchanged = first.report()["findings"].clone();
    unchanged[0]["changed"] = json!(false);
    assert!(again.calls.is_empty());
    assert_eq!(again.report()["findings"], unchanged);
    assert_holds(&again.stdout, &["A photo name can leave the album folder"]);

    git(&tree, &["add", "src"]);
    git(&tree, &["stash", "--quiet"]);
    assert!(review.clone().run().exits(0).calls.is_empty());
    git(&tree, &["stash", "pop", "--quiet"]);

    fs::write(tree.join(PATH), format!("{}// Mended.\n", sample::SOUND)).unwrap();
    world.model.script("general", [submit([])]);
    world.model.script(
        "coordinator",
        [judge().thread("A photo name", "fixed").answer()],
    );
    let mended = review.clone().run().exits(0);
    assert_holds(&mended.seen_by("general"), &["// Mended."]);
    assert_lacks(&mended.seen_by("general"), &["size2 ="]);

    for afresh in [&["--full"][..], &["--model", "rig/light-1"]] {
        let run = review.clone().args(afresh).run().exits(0);
        assert_holds(&run.seen_by("general"), &["size2 ="]);
        assert_eq!(run.report()["findings"], json!([]));
    }
}

#[test]
fn a_review_that_failed_is_not_remembered_as_done() {
    let world = crate::world();
    let tree = faulty_clone(&world);
    let review = local(&world, &tree, &["review"]).env("TRIBUNAL_CACHE", world.new_folder("cache"));
    world.model.script("general", [say("Looks fine.")]);
    review.clone().run().exits(3);
    world
        .model
        .script("general", [submit([sample::traversal()])]);
    review.run().exits(1);
}

#[test]
fn staged_changes_ranges_and_paths_choose_the_files() {
    let world = crate::world();
    world.project.commit(sample::base());
    let tree = world.clone_project();
    for name in ["first.js", "second.js", "src/staged.js", "untracked.js"] {
        fs::write(tree.join(name), format!("// {name}\n")).unwrap();
        if name != "untracked.js" {
            git(&tree, &["add", name]);
        }
        if ["first.js", "second.js"].contains(&name) {
            git(&tree, &["commit", "--quiet", "-m", name]);
        }
    }
    let plan = |args: &[&str]| local(&world, &tree, &["plan"]).args(args).run();
    let read = |args: &[&str]| {
        let text = plan(args).exits(0).stdout;
        let files = text
            .lines()
            .filter_map(|line| line.strip_prefix("  - ")?.strip_suffix(" +1 -0"));
        Vec::from_iter(files).join(" ")
    };
    assert_eq!(read(&["--staged"]), "src/staged.js");
    assert_eq!(
        read(&["--staged", "--base", "HEAD~"]),
        "second.js src/staged.js"
    );
    assert_eq!(read(&["origin/main.."]), "first.js second.js");
    assert_eq!(read(&["HEAD~2...HEAD~"]), "first.js");
    assert_eq!(read(&["origin/main..main", "second.js"]), "second.js");
    assert_eq!(read(&["src", "untracked.js"]), "src/staged.js untracked.js");
    assert_holds(
        &plan(&["src"]).stdout,
        &["first.js: outside the given paths"],
    );

    let url = format!("{}/-/merge_requests/1", world.project.url);
    for (wrong, cure) in [
        (&["scr"][..], "not a file or folder"),
        (&["mian..HEAD"], "Check the range"),
        (&["main..HEAD", "--staged"], "only one"),
        (&[url.as_str(), "--staged"], "Give it alone"),
    ] {
        assert_holds(&plan(wrong).exits(2).stderr, &[cure]);
    }
}

#[test]
fn the_shipped_hooks_stop_a_commit_and_a_push() {
    let world = crate::world();
    let tree = faulty_clone(&world);
    fs::write(tree.join("notes.js"), "not_staged();\n").unwrap();
    let hooks: Value =
        serde_saphyr::from_str(include_str!("../../.pre-commit-hooks.yaml")).unwrap();
    let entry = |at: usize| hooks[at]["entry"].as_str().unwrap();
    let hook = write_script(&world.new_folder("hook"), entry(0));
    fs::create_dir_all(tree.join(".git/hooks")).unwrap();
    symlink(hook, tree.join(".git/hooks/pre-commit")).unwrap();
    let programs = world.binary.parent().unwrap().display();
    let path = format!("{programs}:{}", std::env::var("PATH").unwrap());
    let shell = |code: &str| {
        local(&world, &tree, &["-c", code])
            .program("sh")
            .env("PATH", &path)
    };

    // With --all, nothing is staged in the repository's own index.
    let commit = "git -c user.name=Ada -c user.email=ada@example.com commit --all -m Simplify";
    let stopped = shell(commit).run().exits(1);
    assert_holds(
        &stopped.stderr,
        &["A photo name can leave the album folder"],
    );
    assert_lacks(&stopped.seen_by("general"), &["not_staged"]);

    shell(&format!("{commit} --no-verify")).run().exits(0);
    let push = shell(entry(1));
    assert_holds(
        &push.clone().run().exits(0).stdout,
        &["Nothing was reviewed"],
    );
    let push = push
        .env("PRE_COMMIT_FROM_REF", "origin/main")
        .env("PRE_COMMIT_TO_REF", "main");
    assert_holds(
        &push.run().exits(1).stdout,
        &["A photo name can leave the album folder"],
    );
}

#[test]
fn untracked_secrets_are_named_and_stay_out_of_prompts_and_tools() {
    let world = crate::world();
    let tree = faulty_clone(&world);
    fs::write(tree.join(".env.local"), "REGION=tangerine-north\n").unwrap();
    fs::write(
        tree.join("try.js"),
        "const password = \"tangerine-47-velvet-Q9\";\n",
    )
    .unwrap();
    let pry = use_tool("read_file", json!({"path": ".env.local"}))
        .and(use_tool("read_diff", json!({"path": "try.js"})))
        .and(use_tool("search", json!({"pattern": "REGION|password"})));
    world.model.script("general", [pry, submit([])]);
    let run = local(&world, &tree, &["review"]).run().exits(0);

    assert_eq!(run.calls_by("general")[1].tool_results().len(), 3);
    assert_lacks(&run.seen_by("general"), &["tangerine"]);
    assert_holds(&run.stderr, &[".env.local, try.js", "git add"]);
    assert_holds(&run.stdout, &["try.js: untracked, and looks like a secret"]);
}
