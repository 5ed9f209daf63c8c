//! Turns work in a checkout into commits in the private store, as `git add --all` and `git commit` would.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Repository;
use super::checkout::Checkout;
use super::default_base::default_base;
use super::fetch::open_cache;
use super::path_limit::limit_to_paths;
use super::process::{Git, GitError};
use super::store::ObjectStore;
use super::tree::path_text;
use super::untracked_secrets::untracked_secrets;
use crate::config::Environment;
use crate::domain::{SetupError, Sha, digest};

const MAX_MESSAGES: &str = "--max-count=50";

/// Which work in a checkout is to be read.
#[derive(Debug, Clone, Default)]
pub struct LocalChange {
    pub directory: PathBuf,
    pub content: LocalContent,
    /// The content is compared with its merge base with this revision.
    pub base: Option<String>,
    /// From `directory`. With none, all files count.
    pub paths: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum LocalContent {
    /// Staged, unstaged and untracked files.
    #[default]
    WorkTree,
    Staged,
    /// The end of a range of commits, as it was typed.
    Commit(String),
}

#[derive(Debug, Clone)]
pub struct WorkTree {
    /// The merge base. Outside the paths that were asked for, it has the files of `head`.
    pub base: Sha,
    /// The files as they are now.
    pub head: Sha,
    /// The tip of the branch that the work is compared with.
    pub target: Sha,
    pub target_name: String,
    pub branch: String,
    pub title: String,
    pub description: String,
    /// Untracked files that look like secrets. `head` does not hold them.
    pub secrets: Vec<String>,
    /// Changed files outside the paths that were asked for.
    pub outside_paths: Vec<String>,
    /// Where notes on this work can be kept for as long as its commits are. Another branch, merge
    /// base or choice of content is other work, with another folder.
    pub state_folder: Option<PathBuf>,
}

impl Repository {
    /// The address of the remote `origin` of the checkout around `dir`. It may hold a password.
    pub async fn origin_url(dir: &Path, env: &Environment) -> Option<String> {
        let git = Checkout::around(dir)?.git(env);
        git.text(&["config", "--get", "remote.origin.url"])
            .await
            .ok()
    }

    /// The files as they are now, for a command that compares nothing.
    pub async fn for_work_tree(
        dir: &Path,
        scratch: &Path,
        env: &Environment,
    ) -> Result<(Self, WorkTree)> {
        let change = LocalChange {
            directory: dir.to_owned(),
            base: Some("HEAD".to_owned()),
            ..LocalChange::default()
        };
        Self::for_local_change(&change, None, scratch, env).await
    }

    /// With a `cache`, the commits that are made here outlive the run, so a later one can compare with them.
    pub async fn for_local_change(
        change: &LocalChange,
        cache: Option<&Path>,
        scratch: &Path,
        env: &Environment,
    ) -> Result<(Self, WorkTree)> {
        let checkout = Checkout::around(&change.directory).ok_or_else(|| {
            SetupError(format!(
                "{} is not in a git repository. Run this inside one, or give the URL of a merge request.",
                change.directory.display()
            ))
        })?;
        let kept = cache.and_then(|cache| open_cache(cache, &checkout.root.to_string_lossy()));
        let store = ObjectStore::create(scratch, kept.as_deref(), env)?;
        store.borrow(&checkout.objects())?;
        let git = users_git(&checkout, &store, env).await?;
        let mut history = history(&git, &store, change).await?;
        let state_folder = kept.map(|kept| kept.join("reviews").join(work_id(change, &history)));

        let index = checkout.git_dir.join("index");
        let (head, secrets) = match change.content {
            LocalContent::Commit(_) => (history.tip, Vec::new()),
            LocalContent::Staged => {
                // `git commit --all` and `git commit FILE` give their hooks an index of their own.
                let hooks_index = env.get("GIT_INDEX_FILE");
                copy_index(
                    &hooks_index.map_or(index, |file| checkout.root.join(file)),
                    &store,
                )?;
                let cure = "The index has unresolved conflicts. Resolve them, and run git add.";
                (
                    commit(&store, &explained(write_tree(&git).await, cure.into())?).await?,
                    Vec::new(),
                )
            }
            LocalContent::WorkTree => {
                copy_index(&index, &store)?;
                let secrets = untracked_secrets(&git, &checkout.root).await?;
                add_all_but(&git, &secrets).await?;
                (commit(&store, &write_tree(&git).await?).await?, secrets)
            }
        };
        let mut outside_paths = Vec::new();
        if !change.paths.is_empty() {
            let git = git
                .clone()
                .variable("GIT_INDEX_FILE", store.path("base-index"));
            let (tree, hidden) = limit_to_paths(
                &git,
                (&history.base, &head),
                &change.directory,
                &change.paths,
            )
            .await?;
            (history.base, outside_paths) = (commit(&store, &tree).await?, hidden);
        }
        if checkout.is_partial() && checkout.is_ours() {
            // Makes git fetch the old versions that the clone lacks, into our store.
            let git = git
                .variable("GIT_NO_LAZY_FETCH", "0")
                .inherit(env, &["SSH_AUTH_SOCK", "GIT_SSH_COMMAND"]);
            let count = [
                "diff-tree",
                "-r",
                "--shortstat",
                history.base.as_str(),
                head.as_str(),
            ];
            git.text(&count)
                .await
                .context("this partial clone cannot fetch the files that it lacks")?;
        }
        let subject = history.messages.lines().next();
        let work_tree = WorkTree {
            base: history.base,
            head,
            target: history.target,
            target_name: history.target_name,
            title: subject.unwrap_or(&history.branch).to_owned(),
            branch: history.branch,
            description: history.messages,
            secrets: secrets.iter().map(|path| path_text(path)).collect(),
            outside_paths,
            state_folder,
        };
        Ok((Self::new(store, None), work_tree))
    }
}

/// Git in the user's repository, writing only to our store.
///
/// It reads the user's configuration, which decides what a commit would hold: ignored files, line ends, filters.
async fn users_git(checkout: &Checkout, store: &ObjectStore, env: &Environment) -> Result<Git> {
    let mut git = checkout
        .git(env)
        .inherit(
            env,
            &[
                "HOME",
                "XDG_CONFIG_HOME",
                "GIT_CONFIG_GLOBAL",
                "GIT_CONFIG_NOSYSTEM",
            ],
        )
        .variable("GIT_WORK_TREE", &checkout.root)
        .variable("GIT_INDEX_FILE", store.path("work-index"))
        .variable("GIT_OBJECT_DIRECTORY", &store.objects)
        .setting("core.splitIndex", "false")
        .setting("core.safecrlf", "false")
        .setting("core.looseCompression", "0")
        .setting("advice.addEmbeddedRepo", "false");
    if !checkout.is_ours() {
        // Naming the directory skips git's check of its owner, so no command of that owner may run.
        let filters = git
            .text(&["config", "--name-only", "--get-regexp", r"^filter\."])
            .await;
        for key in filters.unwrap_or_default().lines() {
            git = git.setting(key, "");
        }
    }
    Ok(git)
}

fn work_id(change: &LocalChange, history: &History) -> String {
    let content = match change.content {
        LocalContent::WorkTree => "work tree",
        LocalContent::Staged => "staged",
        LocalContent::Commit(_) => "commits",
    };
    let work = [
        content,
        &history.branch,
        &history.target_name,
        history.base.as_str(),
    ];
    let paths = change
        .paths
        .iter()
        .map(|path| change.directory.join(path).display().to_string());
    digest(work.map(str::to_owned).into_iter().chain(paths))
}

fn copy_index(index: &Path, store: &ObjectStore) -> Result<()> {
    let copy = store.path("work-index");
    if let Ok(modified) = fs::metadata(index).and_then(|metadata| metadata.modified()) {
        fs::write(&copy, fs::read(index)?)?;
        // By the index's time git knows which files may have changed in the second it was written.
        fs::File::options()
            .write(true)
            .open(&copy)?
            .set_modified(modified)?;
    }
    Ok(())
}

/// The excluded files never reach the store, so no prompt and no tool can read them.
async fn add_all_but(git: &Git, excluded: &[Vec<u8>]) -> Result<()> {
    let mut pathspecs = b":/\0".to_vec();
    for path in excluded {
        pathspecs.extend([&b":(exclude,literal)"[..], path, b"\0"].concat());
    }
    let add = [
        "add",
        "--all",
        "--sparse",
        "--ignore-errors",
        "--pathspec-from-file=-",
        "--pathspec-file-nul",
    ];
    if let Err(error) = git.run(&add, &pathspecs).await {
        // A nested repository without a commit has nothing to review. Any other file left out might.
        let only_empty_repositories = |failed: &GitError| {
            let mut errors = failed
                .stderr
                .lines()
                .filter(|line| line.starts_with("error:"));
            failed.code == Some(1) && errors.all(|line| line.contains("/'"))
        };
        if !error.downcast_ref().is_some_and(only_empty_repositories) {
            return Err(error.context("cannot read the work tree"));
        }
    }
    Ok(())
}

async fn write_tree(git: &Git) -> Result<Sha> {
    sha(git, &["write-tree", "--missing-ok"]).await
}

/// The same files always give the same commit.
async fn commit(store: &ObjectStore, tree: &Sha) -> Result<Sha> {
    store.use_hash_of(tree)?;
    let person = "Tribunal <tribunal@localhost> 0 +0000";
    let text = format!("tree {tree}\nauthor {person}\ncommitter {person}\n\nWork tree\n");
    let id = store
        .git()
        .run(
            &["hash-object", "-t", "commit", "-w", "--stdin"],
            text.as_bytes(),
        )
        .await?;
    Sha::parse(String::from_utf8_lossy(&id).trim())
        .context("git did not name the commit of the work tree")
}

struct History {
    base: Sha,
    /// The newest commit of the work.
    tip: Sha,
    target: Sha,
    target_name: String,
    branch: String,
    /// The newest first.
    messages: String,
}

async fn history(git: &Git, store: &ObjectStore, change: &LocalChange) -> Result<History> {
    let is_next_commit = change.content == LocalContent::Staged && change.base.is_none();
    let branch = git.text(&["rev-parse", "--abbrev-ref", "HEAD", "--"]).await;
    if branch.is_err() && is_next_commit {
        return before_first_commit(git, store).await;
    }
    let branch = explained(
        branch,
        "This repository has no commit to compare with. Make a first commit.".into(),
    )?;
    let (tip_name, branch) = match &change.content {
        LocalContent::Commit(name) if name != "HEAD" => (name.as_str(), name.as_str()),
        _ => ("HEAD", branch.lines().next().unwrap_or_default()),
    };
    let (reference, target_name) = match change.base.as_deref().or(is_next_commit.then_some("HEAD"))
    {
        Some(name) => (name.to_owned(), name.to_owned()),
        None => {
            let found = default_base(git, branch).await?;
            (found.reference, found.name)
        }
    };
    let argument = match change.content {
        LocalContent::Commit(_) => "the range",
        _ => "--base",
    };
    let unknown = |name: &str| {
        format!("{name} is not a branch, tag or commit here. Check {argument}, or run git fetch.")
    };
    let target = explained(resolve(git, &reference).await, unknown(&target_name))?;
    let tip = explained(resolve(git, tip_name).await, unknown(tip_name))?;
    store.use_hash_of(&tip)?;
    let base = explained(
        sha(git, &["merge-base", target.as_str(), tip.as_str()]).await,
        format!(
            "{tip_name} shares no history with {target_name}. Check {argument}, or in a shallow clone run git fetch --unshallow."
        ),
    )?;
    let range = format!("{base}..{tip}");
    let log = [
        "log",
        "--no-merges",
        "--no-show-signature",
        "--encoding=UTF-8",
        "--format=%B",
        MAX_MESSAGES,
        &range,
        "--",
    ];
    let messages = git.text(&log).await?;
    Ok(History {
        base,
        tip,
        target,
        target_name,
        branch: branch.to_owned(),
        messages,
    })
}

/// A repository's first commit is compared with nothing, so that a hook lets it through.
async fn before_first_commit(git: &Git, store: &ObjectStore) -> Result<History> {
    let branch = git.text(&["symbolic-ref", "--short", "HEAD"]).await?;
    let nothing = commit(store, &sha(git, &["mktree"]).await?).await?;
    Ok(History {
        base: nothing.clone(),
        tip: nothing.clone(),
        target: nothing,
        target_name: "HEAD".to_owned(),
        branch,
        messages: String::new(),
    })
}

async fn resolve(git: &Git, revision: &str) -> Result<Sha> {
    let commit = format!("{revision}^{{commit}}");
    sha(
        git,
        &[
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &commit,
        ],
    )
    .await
}

pub(super) async fn sha(git: &Git, arguments: &[&str]) -> Result<Sha> {
    let text = git.text(arguments).await?;
    Sha::parse(&text).with_context(|| format!("git answered {text:?} in place of an object's name"))
}

/// Replaces git's own complaint, but not a failure to run it.
fn explained<T>(result: Result<T>, cure: String) -> Result<T> {
    result.map_err(|error| {
        if SetupError::caused(&error) {
            error
        } else {
            SetupError(cure).into()
        }
    })
}
