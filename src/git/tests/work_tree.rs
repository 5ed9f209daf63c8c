use std::fs;

use super::*;
use crate::domain::SetupError;
use crate::git::{LocalChange, LocalContent, WorkTree};

async fn open(
    project: &Project,
    directory: &Path,
    base: Option<&str>,
) -> anyhow::Result<(WorkTree, Change)> {
    let change = LocalChange {
        directory: directory.to_owned(),
        base: base.map(str::to_owned),
        ..LocalChange::default()
    };
    open_change(project, &change).await
}

async fn open_change(
    project: &Project,
    change: &LocalChange,
) -> anyhow::Result<(WorkTree, Change)> {
    let (scratch, cache) = (project.path("scratch"), project.path("cache"));
    let (repository, tree) =
        Repository::for_local_change(change, Some(&cache), &scratch, &environment(&[])).await?;
    let change = repository.change(&tree.base, &tree.head).await?;
    Ok((tree, change))
}

#[tokio::test]
async fn all_uncommitted_work_is_read_and_the_repository_is_left_alone() {
    let project = Project::new();
    project.commit(
        None,
        &[
            put(".gitignore", "*.log\n"),
            put("sub/edited", "1\n"),
            put("gone", "g\n"),
        ],
    );
    let clone = project.clone_with("-q");
    git(&clone, "switch -qc feature");
    for name in [
        "committed",
        "staged",
        "untracked",
        "ignored.log",
        "sub/edited",
    ] {
        fs::write(clone.join(name), name).unwrap();
    }
    fs::remove_file(clone.join("gone")).unwrap();
    for command in [
        "add committed",
        "commit -qm Subject",
        "add staged",
        "init -q nested",
        "config diff.external false",
        "config diff.context 0",
    ] {
        git(&clone, command);
    }
    let state = || {
        (
            fs::read(clone.join(".git/index")).unwrap(),
            git(&clone, "count-objects -v"),
        )
    };
    let before = state();
    let (tree, change) = open(&project, &clone.join("sub"), None).await.unwrap();
    assert_eq!(
        paths(&change),
        ["committed", "gone", "staged", "sub/edited", "untracked"]
    );
    assert_eq!(
        [tree.target_name, tree.branch, tree.title],
        ["origin/main", "feature", "Subject"]
    );
    assert_eq!(state(), before);
}

#[tokio::test]
async fn a_linked_work_tree_of_a_partial_clone_works() {
    let project = Project::new();
    let first = project.commit(None, &[put("a", "old\n")]);
    project.commit(Some(&first), &[put("a", "new\n")]);
    git(
        &project.clone_with("--filter=blob:none"),
        "worktree add -q ../linked",
    );
    let (_, change) = open(&project, &project.path("linked"), Some("main~"))
        .await
        .unwrap();
    assert_eq!(
        shown(&change.files),
        "=== modified a\n@@\n1 - old\n1 + new\n"
    );
}

#[tokio::test]
async fn wrong_calls_name_the_cure() {
    let project = Project::new();
    project.commit(None, &[]);
    let clone = project.clone_with("-q");
    git(project.0.path(), "init -q unborn");
    let calls = [
        (project.path("nowhere"), None, "not in a git repository"),
        (project.path("unborn"), None, "first commit"),
        (clone.clone(), Some("mian"), "--base"),
        (clone, Some("--all"), "--base"),
    ];
    for (directory, base, cure) in calls {
        let error = open(&project, &directory, base).await.unwrap_err();
        assert!(
            SetupError::caused(&error) && error.to_string().contains(cure),
            "{error:#}"
        );
    }
}

#[tokio::test]
async fn a_missing_git_is_a_setup_error() {
    assert!(
        crate::git::version(&environment(&[]))
            .await
            .unwrap()
            .contains('.')
    );
    let error = crate::git::version(&environment(&[("PATH", "/nonexistent")]))
        .await
        .unwrap_err();
    assert!(SetupError::caused(&error), "{error:#}");
}

#[tokio::test]
async fn work_in_a_fork_is_compared_with_the_branch_that_it_left_last() {
    let project = Project::new();
    project.commit(None, &[put("a", "1\n")]);
    let clone = project.clone_with("-q");
    let run = |commands: &str| {
        commands
            .split("; ")
            .for_each(|command| drop(git(&clone, command)))
    };
    let base = async || match open(&project, &clone, None).await {
        Ok((tree, _)) => tree.target_name,
        Err(error) => error.to_string(),
    };
    run(
        "switch -qc work; commit -q --allow-empty -m Theirs; tag theirs; commit -q --allow-empty -m Mine",
    );

    // A pushed copy of the work is no base, whatever it is called.
    run("update-ref refs/remotes/origin/pushed HEAD; branch -qu origin/pushed");
    assert_eq!(base().await, "origin/main");

    run("remote add other nowhere; update-ref refs/remotes/other/main theirs");
    assert!(
        base()
            .await
            .contains("origin/main or for other/main. Name the branch")
    );
    run("branch -qu other/main");
    assert_eq!(base().await, "other/main");

    run("branch --unset-upstream; remote rename other upstream");
    assert_eq!(base().await, "upstream/main");

    // The fork has moved on from the project that it came from.
    run("update-ref refs/remotes/upstream/main main; update-ref refs/remotes/origin/main theirs");
    assert_eq!(base().await, "origin/main");

    // The work holds commits of both, and neither holds the other's.
    run(
        "switch -q main; commit -q --allow-empty -m Apart; update-ref refs/remotes/upstream/main HEAD; switch -q work; merge -q --no-edit main",
    );
    assert!(base().await.contains("origin/main or for upstream/main"));
}

#[tokio::test]
async fn untracked_secrets_never_reach_the_store() {
    let project = Project::new();
    project.commit(None, &[put("tracked.env", "A=1\n")]);
    let clone = project.clone_with("-q");
    let token = format!("x = 'ghp_{}'\n", "a1B2".repeat(9));
    let far_down = "filler\n".repeat((1 << 20) / 7 - 1) + &token;
    let utf16: Vec<u8> = format!("\u{feff}{token}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let files: [(&str, &[u8]); 11] = [
        ("sub/.ENV.local", b"A=1"),
        ("*.pem", b"A"),
        (".aws/config", b"A"),
        ("notes.py", token.as_bytes()),
        ("big.txt", far_down.as_bytes()),
        ("wide.txt", &utf16),
        (".env.example", b"PASSWORD=changeme"),
        ("id_rsa.pub", b"A"),
        ("sub/secrets.py", b"import os"),
        ("staged.pem", b"A"),
        ("tracked.env", b"A=2"),
    ];
    for (name, content) in files {
        fs::create_dir_all(clone.join(name).parent().unwrap()).unwrap();
        fs::write(clone.join(name), content).unwrap();
    }
    git(&clone, "add staged.pem");
    let (tree, change) = open(&project, &clone, None).await.unwrap();
    assert_eq!(
        tree.secrets,
        [
            "*.pem",
            ".aws/config",
            "big.txt",
            "notes.py",
            "sub/.ENV.local",
            "wide.txt"
        ]
    );
    assert_eq!(
        paths(&change),
        [
            ".env.example",
            "id_rsa.pub",
            "staged.pem",
            "sub/secrets.py",
            "tracked.env"
        ]
    );
}

#[tokio::test]
async fn paths_limit_the_change_and_leave_the_head_whole() {
    let project = Project::new();
    project.commit(
        None,
        &[
            put("a", "1\n"),
            put("sub/gone", "g\n"),
            put("sub/kept", "1\n"),
        ],
    );
    let clone = project.clone_with("-q");
    for name in ["a", "sub/[new]", "sub/kept"] {
        fs::write(clone.join(name), name).unwrap();
    }
    fs::remove_file(clone.join("sub/gone")).unwrap();
    let limited = async |paths: &[&str]| {
        let change = LocalChange {
            directory: clone.join("sub"),
            paths: paths.iter().map(|path| path.to_string()).collect(),
            ..LocalChange::default()
        };
        open_change(&project, &change).await
    };
    let (whole, _) = limited(&[]).await.unwrap();
    let (tree, change) = limited(&["gone", "[new]", "../a"]).await.unwrap();
    assert_eq!(paths(&change), ["a", "sub/[new]", "sub/gone"]);
    assert_eq!(
        (&tree.outside_paths[..], &tree.head),
        (&["sub/kept".to_owned()][..], &whole.head)
    );
    assert_ne!(tree.state_folder, whole.state_folder);
    assert_eq!(limited(&["."]).await.unwrap().0.outside_paths, ["a"]);
    for (wrong, cure) in [
        ("a", "not a file or folder"),
        ("", "not a file or folder"),
        ("../..", "inside this repository"),
    ] {
        let error = limited(&[wrong]).await.unwrap_err();
        assert!(
            SetupError::caused(&error) && error.to_string().contains(cure),
            "{error:#}"
        );
    }
}

#[tokio::test]
async fn a_first_commit_can_be_reviewed_while_it_is_staged() {
    let project = Project::new();
    git(project.0.path(), "init -q unborn");
    let directory = project.path("unborn");
    for name in ["staged", "untracked"] {
        fs::write(directory.join(name), name).unwrap();
    }
    git(&directory, "add staged");
    let staged = LocalChange {
        directory,
        content: LocalContent::Staged,
        ..LocalChange::default()
    };
    assert_eq!(
        paths(&open_change(&project, &staged).await.unwrap().1),
        ["staged"]
    );
}
