//! Gets the commits of a change, and its diff.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::open::{ChangeSource, OpenedMergeRequest, OpenedTarget};
use super::{ReviewInput, Run, StageResult};
use crate::domain::{FileOutcome, RunEvent};
use crate::forge::merge_request::{MergeRequestSnapshot, Trigger};
use crate::git::{self, LocalChange, Remote, Repository, WorkTree};
use crate::view::prompt::ChangeDescription;

pub async fn fetch(run: &Run, opened: &OpenedTarget) -> Result<ReviewInput> {
    let input = match &opened.source {
        ChangeSource::Local { input, .. } => (**input).clone(),
        ChangeSource::MergeRequest(source) => {
            run.events.emit(RunEvent::Step("Fetching the change"));
            git::or_too_old(
                &run.env,
                merge_request(run, source, &opened.settings.ignore),
            )
            .await?
        }
    };
    run.events.emit(RunEvent::Step("Classifying the change"));
    Ok(input)
}

pub async fn repository(run: &Run, opened: &OpenedMergeRequest) -> Result<Repository> {
    let remote = Remote {
        url: opened.snapshot.clone_url.clone(),
        logins: opened.snapshot.git_logins.clone(),
    };
    let (checkout, cache) = match &opened.target.trigger {
        Trigger::Pipeline { checkout, .. } => (checkout.as_deref(), None),
        Trigger::Event { .. } | Trigger::Url => (None, run.env.cache_dir()),
    };
    Repository::for_remote(remote, checkout, cache.as_deref(), &run.scratch, &run.env).await
}

pub async fn merge_request(
    run: &Run,
    opened: &OpenedMergeRequest,
    ignore: &[String],
) -> Result<ReviewInput> {
    let MergeRequestSnapshot {
        merge_request,
        refs,
        target,
        fetch_hints,
        ..
    } = &opened.snapshot;
    let repository = repository(run, opened).await?.leaving_out(target, ignore)?;
    repository
        .fetch(&[&refs.base, &refs.head, target], fetch_hints)
        .await?;
    Ok(ReviewInput {
        change: Arc::new(repository.change(&refs.base, &refs.head).await?),
        repository,
        target: if run.branch_config {
            &refs.head
        } else {
            target
        }
        .clone(),
        details: ChangeDescription {
            title: merge_request.title.clone(),
            description: merge_request.description.clone(),
            author: merge_request.author.username.clone(),
            source_branch: merge_request.source_branch.clone(),
            target_branch: merge_request.target_branch.clone(),
        },
    })
}

/// With the folder in which its review can be remembered.
pub async fn local(run: &Run, change: &LocalChange) -> Result<(ReviewInput, Option<PathBuf>)> {
    run.events.emit(RunEvent::Step("Reading the work tree"));
    let read = async {
        let cache = run.env.cache_dir();
        let (repository, tree) =
            Repository::for_local_change(change, cache.as_deref(), &run.scratch, &run.env).await?;
        let config = run.config_at(&repository, &tree.target).await?.config;
        let repository = repository.leaving_out(&tree.target, &config.review.ignore)?;
        warn_of_secrets(run, &tree);
        run.log.record(StageResult::Filtered(left_out(&tree)));
        let input = ReviewInput {
            change: Arc::new(repository.change(&tree.base, &tree.head).await?),
            repository,
            target: if run.branch_config {
                tree.head
            } else {
                tree.target
            },
            details: ChangeDescription {
                title: tree.title,
                description: tree.description,
                author: String::new(),
                source_branch: tree.branch,
                target_branch: tree.target_name,
            },
        };
        Ok((input, tree.state_folder))
    };
    git::or_too_old(&run.env, read).await
}

pub fn warn_of_secrets(run: &Run, tree: &WorkTree) {
    const NAMED: usize = 20;
    let (named, rest) = tree.secrets.split_at(tree.secrets.len().min(NAMED));
    let more = match rest.len() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    if !named.is_empty() {
        run.warn(format!(
            "Untracked files that look like secrets are not shown to any model: {}{more}. \
             If one of them is ordinary code, stage it with git add.",
            named.join(", ")
        ));
    }
}

/// The files that are no part of the change, although a person might think so.
fn left_out(tree: &WorkTree) -> Vec<FileOutcome> {
    let secrets = tree
        .secrets
        .iter()
        .map(|path| (path, "untracked, and looks like a secret"));
    let outside = tree
        .outside_paths
        .iter()
        .map(|path| (path, "outside the given paths"));
    let outcome = |(path, reason): (&String, &str)| FileOutcome {
        path: path.clone(),
        added: 0,
        removed: 0,
        left_out: Some(reason.to_owned()),
    };
    secrets.chain(outside).map(outcome).collect()
}
