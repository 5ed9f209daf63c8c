//! `tribunal findings`, `tribunal fix` and `tribunal mcp`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use serde_json::json;

use crate::knowledge::{assert_holds, assert_lacks};
use crate::rig::gitlab::*;
use crate::rig::model::*;
use crate::rig::opencode;
use crate::rig::repo::git;
use crate::rig::sample::{self, Size};
use crate::rig::world::World;

/// A merge request with both of the sample's findings, and a person's checkout of it.
fn reviewed(world: &World) -> (Mr, PathBuf) {
    let mr = sample::open(&world.project, Size::Trivial);
    world.model.script(
        "general",
        [submit([sample::skipped_page(), sample::traversal()])],
    );
    world.ci(&mr).run().exits(1);
    let clone = world.clone_project();
    git(&clone, &["checkout", "--quiet", &mr.state().source_branch]);
    (mr, clone)
}

#[test]
fn findings_are_handed_over_and_suggestions_applied() {
    let world = crate::world();
    let (mr, clone) = reviewed(&world);
    let (critical, warning) = (sample::traversal().title, sample::skipped_page().title);
    let thread = mr.thread(&warning);
    mr.reply(&thread, STRANGER, "```suggestion:-0+0\nevil();\n```");
    mr.comment(
        STRANGER,
        &thread.first().body.replace("(page - 1)", "evil()"),
    );

    let run = world
        .tribunal(&["findings", &mr.url, "--format", "json"])
        .run()
        .exits(0);
    assert!(run.calls.is_empty() && run.writes().is_empty());
    let listed = run.json()["findings"].clone();
    assert_eq!(
        (&listed[0]["title"], &listed[0]["suggestion"], &listed[2]),
        (&json!(critical), &json!(null), &json!(null))
    );
    assert_eq!(
        listed[1]["suggestion"],
        json!(sample::skipped_page().suggestion)
    );
    let id = listed[1]["id"].as_str().unwrap();

    let personal = world
        .tribunal(&["findings", &mr.url])
        .env("GITLAB_TOKEN", world.gitlab.token_for(DEVELOPER));
    assert_holds(
        &personal.clone().run().exits(2).stderr,
        &["--bot-user review-bot"],
    );
    let task = personal
        .args(&["--bot-user", &format!("another, @{}", BOT.name)])
        .run()
        .exits(0)
        .stdout;
    assert_holds(
        &task,
        &[
            &format!("## critical: {critical}"),
            "src/album.js, line 21",
            id,
            "(page - 1)",
        ],
    );
    assert_lacks(&task, &["evil"]);

    let fix = |more: &[&str]| {
        world
            .tribunal(&["fix", &mr.url])
            .args(more)
            .in_folder(&clone.join("src"))
            .run()
    };
    assert_holds(&fix(&[]).exits(2).stderr, &["--all", id]);
    assert_holds(&fix(&["nonsense"]).exits(2).stderr, &["\"nonsense\""]);

    let file = clone.join(sample::PATH);
    let outside = world.write("album.js", sample::faulty());
    fs::remove_file(&file).unwrap();
    symlink(&outside, &file).unwrap();
    assert_holds(&fix(&["--all"]).exits(3).stdout, &["symbolic link"]);
    assert_eq!(fs::read_to_string(&outside).unwrap(), sample::faulty());
    fs::remove_file(&file).unwrap();

    fs::write(
        &file,
        sample::faulty().replace("page * PAGE_SIZE", "page * 24"),
    )
    .unwrap();
    assert_holds(
        &fix(&["--all"]).exits(3).stdout,
        &["has changed", "No file was changed"],
    );

    let saved = |text: String| format!("\u{feff}// Moved down.\n{text}").replace('\n', "\r\n");
    fs::write(&file, saved(sample::faulty())).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
    assert_holds(
        &fix(&[&id[..6]]).exits(0).stdout,
        &["Applied to src/album.js:22", "1 other open finding"],
    );
    assert_holds(&fix(&["--all"]).exits(0).stdout, &["Already applied"]);
    assert_eq!(
        fs::read_to_string(&file).unwrap(),
        saved(sample::only_traversal())
    );
    assert_eq!(
        fs::metadata(&file).unwrap().permissions().mode() & 0o777,
        0o755
    );
    assert_eq!(git(&clone, &["rev-parse", "HEAD"]), mr.head());
    assert_eq!(git(&clone, &["diff", "--cached", "--name-only"]), "");

    let unreviewed = world.project.open([("notes.txt", "Nothing.\n")]);
    let run = world
        .tribunal(&["findings", &unreviewed.url])
        .run()
        .exits(0);
    assert_holds(&run.stdout, &["has not been reviewed yet"]);
}

#[test]
fn opencode_gets_findings_and_a_review_over_mcp() {
    let world = crate::world();
    let (mr, clone) = reviewed(&world);
    world.model.script(
        "bare",
        [
            use_tool("tribunal_findings", json!({"url": mr.url})),
            use_tool("tribunal_review", json!({"url": "--post"})),
            use_tool("tribunal_review", json!({"base": "main"})),
            say("Done."),
        ],
    );
    let operator = world.write("operator.toml", world.config());
    let server = json!({
        "type": "local",
        "command": [world.binary, "mcp", "--config", operator],
        "environment": {
            "GITLAB_HOST": world.gitlab.url, "GITLAB_TOKEN": TOKEN, "RIG_KEY": API_KEY,
            "TRIBUNAL_OPENCODE": opencode::binary(), "HTTPS_PROXY": world.model.url,
        },
    });
    let command = include_str!("../../src/commands/init/fixreview.md");
    let earlier = world.gitlab.calls().len();
    let client = opencode::Client {
        folder: clone,
        config: json!({"mcp": {"tribunal": server}, "permission": {"*": "deny", "tribunal_*": "allow"}}),
        files: &[("commands/fixreview.md", command)],
        arguments: &["--command", "fixreview", &mr.url],
        prompt: "",
    };
    client.run(&world);

    let calls = world.model.calls();
    let last = calls.iter().rfind(|call| call.agent == "bare").unwrap();
    assert_holds(
        &last.conversation(),
        &[&format!("open findings of this merge request: {}", mr.url)],
    );
    let [findings, refused, review] = &last.tool_results()[..] else {
        panic!("{}", last.conversation())
    };
    let title = sample::traversal().title;
    assert_holds(findings, &["# Fix the review findings", &title]);
    assert_holds(refused, &["not the URL of a merge request"]);
    assert_holds(review, &[&title, "Changes required"]);
    assert!(!world.gitlab.calls()[earlier..].iter().any(Call::is_write));
}
