//! Turns a work tree into a commit in the private store, as `git add --all` and `git commit` would.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::Repository;
use super::checkout::Checkout;
use super::process::{Git, GitError};
use super::store::ObjectStore;
use crate::config::Environment;
use crate::domain::{SetupError, Sha};

const DEFAULT_BASES: [&str; 5] = [
    "refs/remotes/origin/HEAD",
    "refs/remotes/origin/main",
    "refs/heads/main",
    "refs/remotes/origin/master",
    "refs/heads/master",
];
const DEFAULT_BRANCHES: [&str; 3] = ["HEAD", "main", "master"];
/// Branches that work is merged into. A followed branch of any other name may be a pushed copy of the work itself.
const SHARED_BRANCHES: [&str; 6] = [
    "main",
    "master",
    "trunk",
    "develop",
    "development",
    "release",
];
const MAX_MESSAGES: &str = "--max-count=50";

#[derive(Debug, Clone)]
pub struct WorkTree {
    /// The merge base.
    pub base: Sha,
    /// The files as they are now.
    pub head: Sha,
    /// The tip of the branch that the work is compared with.
    pub target: Sha,
    pub target_name: String,
    pub branch: String,
    pub title: String,
    pub description: String,
}

impl Repository {
    /// The address of the remote `origin` of the checkout around `dir`. It may hold a password.
    pub async fn origin_url(dir: &Path, env: &Environment) -> Option<String> {
        let checkout = Checkout::around(dir)?;
        let git = Git::new(env, &checkout.root).variable("GIT_DIR", &checkout.git_dir);
        git.text(&["config", "--get", "remote.origin.url"])
            .await
            .ok()
    }

    /// Staged, unstaged and untracked files, against their merge base with `base`.
    pub async fn for_work_tree(
        dir: &Path,
        base: Option<&str>,
        scratch: &Path,
        env: &Environment,
    ) -> Result<(Self, WorkTree)> {
        let checkout = Checkout::around(dir).ok_or_else(|| {
            SetupError(format!(
                "{} is not in a git repository. Run this inside one, or give the URL of a merge request.",
                dir.display()
            ))
        })?;
        let store = ObjectStore::create(scratch, None, env)?;
        store.borrow(&checkout.objects())?;
        let git = users_git(&checkout, &store, env).await?;
        let (history, tree) =
            tokio::try_join!(history(&git, base), snapshot(&git, &checkout, &store))?;
        store.use_hash_of(&tree)?;
        let head = commit(&store, &tree).await?;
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
        };
        Ok((Self::new(store, None), work_tree))
    }
}

/// Git in the user's repository, writing only to our store.
///
/// It reads the user's configuration, which decides what a commit would hold: ignored files, line ends, filters.
async fn users_git(checkout: &Checkout, store: &ObjectStore, env: &Environment) -> Result<Git> {
    let mut git = Git::new(env, &checkout.root)
        .inherit(
            env,
            &[
                "HOME",
                "XDG_CONFIG_HOME",
                "GIT_CONFIG_GLOBAL",
                "GIT_CONFIG_NOSYSTEM",
            ],
        )
        .variable("GIT_DIR", &checkout.git_dir)
        .variable("GIT_WORK_TREE", &checkout.root)
        .variable("GIT_INDEX_FILE", store.path("work-index"))
        .variable("GIT_OBJECT_DIRECTORY", store.path("objects"))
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

async fn snapshot(git: &Git, checkout: &Checkout, store: &ObjectStore) -> Result<Sha> {
    let (index, copy) = (checkout.git_dir.join("index"), store.path("work-index"));
    if let Ok(modified) = fs::metadata(&index).and_then(|metadata| metadata.modified()) {
        fs::write(&copy, fs::read(&index)?)?;
        // By the index's time git knows which files may have changed in the second it was written.
        fs::File::options()
            .write(true)
            .open(&copy)?
            .set_modified(modified)?;
    }
    if let Err(error) = git
        .text(&["add", "--all", "--sparse", "--ignore-errors"])
        .await
    {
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
    sha(git, &["write-tree", "--missing-ok"]).await
}

/// The same files always give the same commit.
async fn commit(store: &ObjectStore, tree: &Sha) -> Result<Sha> {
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
    target: Sha,
    target_name: String,
    branch: String,
    /// The newest first.
    messages: String,
}

async fn history(git: &Git, base: Option<&str>) -> Result<History> {
    let branch = git.text(&["rev-parse", "--abbrev-ref", "HEAD", "--"]).await;
    let branch = explained(
        branch,
        "This repository has no commit to compare with. Make a first commit.".into(),
    )?;
    let branch = branch.lines().next().unwrap_or_default().to_owned();
    let (reference, target_name) = match base {
        Some(name) => (name.to_owned(), name.to_owned()),
        None => {
            let found = default_base(git, &branch).await?;
            (found.reference, found.name)
        }
    };
    let target = sha(
        git,
        &[
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{reference}^{{commit}}"),
        ],
    )
    .await;
    let target = explained(
        target,
        format!(
            "{target_name} is not a branch, tag or commit here. Check --base, or run git fetch."
        ),
    )?;
    let base = explained(
        sha(git, &["merge-base", target.as_str(), "HEAD"]).await,
        format!(
            "HEAD shares no history with {target_name}. Choose another --base, or in a shallow clone run git fetch --unshallow."
        ),
    )?;
    let range = format!("{base}..HEAD");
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
        target,
        target_name,
        branch,
        messages,
    })
}

/// A branch that the work may be meant for.
#[derive(Clone)]
struct BaseBranch {
    reference: String,
    name: String,
    /// Of a remote that may as well be a colleague's fork or a deployment.
    is_doubtful: bool,
}

/// The branch that the work left last. A fork's own default branch is often behind the one that the work began on.
async fn default_base(git: &Git, branch: &str) -> Result<BaseBranch> {
    let candidates = base_candidates(git, branch).await?;
    let Some(usual) = candidates.first() else {
        bail!(SetupError::new(
            "There is no origin/HEAD, main or master to compare with. Name the branch with --base."
        ));
    };
    if candidates.len() == 1 {
        return Ok(usual.clone());
    }
    let mut fork_points = Vec::new();
    for candidate in &candidates {
        if let Ok(point) = sha(git, &["merge-base", &candidate.reference, "HEAD"]).await {
            fork_points.push((candidate, point));
        }
    }
    let Some((first, _)) = fork_points.first() else {
        return Ok(usual.clone());
    };
    let mut arguments = vec!["merge-base", "--independent"];
    arguments.extend(fork_points.iter().map(|(_, point)| point.as_str()));
    let latest = git.text(&arguments).await?;
    let left_at = |commit: &str| {
        fork_points
            .iter()
            .find(|(_, point)| point.as_str() == commit)
    };
    let nearest: Vec<&BaseBranch> = latest
        .lines()
        .filter_map(left_at)
        .map(|(candidate, _)| *candidate)
        .collect();
    match nearest[..] {
        [only] if !only.is_doubtful || only.name == first.name => Ok(only.clone()),
        _ => {
            let names: BTreeSet<&str> = nearest
                .iter()
                .chain([first])
                .map(|each| each.name.as_str())
                .collect();
            bail!(SetupError(format!(
                "This work may be meant for {}. Name the branch to compare with: --base BRANCH.",
                Vec::from_iter(names).join(" or for ")
            )))
        }
    }
}

/// The likeliest first: the shared branch that `branch` follows, the usual base, and each other remote's default branch.
async fn base_candidates(git: &Git, branch: &str) -> Result<Vec<BaseBranch>> {
    let format = "--format=%(refname) %(if)%(symref)%(then)%(symref:short)%(else)%(refname:short)%(end) %(upstream)";
    let listed = git
        .text(&["for-each-ref", format, "refs/heads", "refs/remotes"])
        .await?;
    let references: BTreeMap<&str, (&str, &str)> = (listed.lines())
        .filter_map(|line| {
            let mut fields = line.split(' ');
            Some((
                fields.next()?,
                (fields.next()?, fields.next().unwrap_or_default()),
            ))
        })
        .collect();
    let candidate = |reference: &str, is_doubtful: bool| {
        let name = references.get(reference)?.0.to_owned();
        Some(BaseBranch {
            reference: reference.to_owned(),
            name,
            is_doubtful,
        })
    };
    let followed_by = |local: &str| {
        let (_, upstream) = references.get(format!("refs/heads/{local}").as_str())?;
        remote_and_branch(upstream).map(|(remote, name)| (*upstream, remote, name))
    };
    let followed = followed_by(branch).filter(|(_, _, name)| {
        *name != branch && SHARED_BRANCHES.contains(&name.split('/').next().unwrap_or_default())
    });
    let mut candidates =
        Vec::from_iter(followed.and_then(|(upstream, ..)| candidate(upstream, false)));
    candidates.extend(
        DEFAULT_BASES
            .iter()
            .find_map(|usual| candidate(usual, false)),
    );

    let mut known_remotes = vec!["upstream"];
    known_remotes.extend(
        [branch, "main", "master"]
            .into_iter()
            .filter_map(followed_by)
            .map(|(_, remote, _)| remote),
    );
    let remotes: BTreeSet<&str> = references
        .keys()
        .filter_map(|each| Some(remote_and_branch(each)?.0))
        .collect();
    for remote in remotes.into_iter().filter(|remote| *remote != "origin") {
        let is_doubtful = !known_remotes.contains(&remote);
        let default =
            |name: &&str| candidate(&format!("refs/remotes/{remote}/{name}"), is_doubtful);
        candidates.extend(DEFAULT_BRANCHES.iter().find_map(default));
    }
    candidates.sort_by_key(|candidate| candidate.is_doubtful);
    Ok(candidates)
}

fn remote_and_branch(reference: &str) -> Option<(&str, &str)> {
    reference.strip_prefix("refs/remotes/")?.split_once('/')
}

async fn sha(git: &Git, arguments: &[&str]) -> Result<Sha> {
    let text = git.text(arguments).await?;
    Sha::parse(&text).with_context(|| format!("git answered {text:?} in place of an object's name"))
}

/// Replaces git's own complaint, but not a failure to run it.
fn explained<Value>(result: Result<Value>, cure: String) -> Result<Value> {
    result.map_err(|error| {
        if SetupError::caused(&error) {
            error
        } else {
            SetupError(cure).into()
        }
    })
}
