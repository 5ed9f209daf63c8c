//! Chooses the branch that local work is compared with, when nobody names one.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use super::process::Git;
use super::work_tree::sha;
use crate::domain::SetupError;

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

/// A branch that the work may be meant for.
#[derive(Clone)]
pub(super) struct BaseBranch {
    pub reference: String,
    pub name: String,
    /// Of a remote that may as well be a colleague's fork or a deployment.
    is_doubtful: bool,
}

/// The branch that the work left last. A fork's own default branch is often behind the one that the work began on.
pub(super) async fn default_base(git: &Git, branch: &str) -> Result<BaseBranch> {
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
