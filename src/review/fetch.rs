//! Gets the commits of a change, and its diff.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::open::{ChangeSource, OpenedMergeRequest, OpenedTarget};
use super::{ReviewInput, Run};
use crate::domain::RunEvent;
use crate::forge::merge_request::{MergeRequestSnapshot, Trigger};
use crate::git::{self, Remote, Repository};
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
    run.events.emit(RunEvent::Step("Sorting the change"));
    Ok(input)
}

pub async fn repository(run: &Run, opened: &OpenedMergeRequest) -> Result<Repository> {
    let remote = Remote {
        url: opened.snapshot.clone_url.clone(),
        token: Some(opened.snapshot.git_token.clone()),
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

pub async fn work_tree(run: &Run, directory: &Path, base: Option<&str>) -> Result<ReviewInput> {
    run.events.emit(RunEvent::Step("Reading the work tree"));
    let read = async {
        let (repository, tree) =
            Repository::for_work_tree(directory, base, &run.scratch, &run.env).await?;
        let config = run.policy_at(&repository, &tree.target).await?.config;
        let repository = repository.leaving_out(&tree.target, &config.review.ignore)?;
        Ok(ReviewInput {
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
        })
    };
    git::or_too_old(&run.env, read).await
}
