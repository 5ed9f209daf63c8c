//! Offers the revised memory as one merge request, which later runs add to while it is open.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use super::{Learner, MemoryFile, Revised};
use crate::config::MEMORY_FILE;
use crate::domain::{MergeRequestState, SetupError};
use crate::forge::project::FileCommit;
use crate::git::{Remote, Repository};

const BRANCH: &str = "tribunal/memory";
const TITLE: &str = "Update the reviewer's memory";
const DESCRIPTION: &str = "`tribunal learn` gathered the findings that members dismissed, or that Tribunal withdrew, in merged \
merge requests. Once this is merged, a review drops a similar finding when the recorded reason also applies to its code.\n\n\
Check each reason. You can edit or delete entries on this branch: a later run keeps your edits and does not restore deleted entries.";

/// With the merge request's URL.
pub enum MemoryProposal {
    Unneeded,
    Opened(String),
    Updated(String),
    /// A person closed one with the very same file.
    Declined(String),
}

impl Learner<'_> {
    /// Revises the default branch's memory. No checkout is needed, and none is changed.
    pub async fn propose(&self) -> Result<(Revised, MemoryProposal)> {
        let Self {
            run, host, project, ..
        } = *self;
        host.can_write().await?;
        let empty = || {
            SetupError(format!(
                "{} has no default branch that the token can read.",
                project.path
            ))
        };
        let target = project.default_branch.as_deref().ok_or_else(empty)?;
        let tip = host
            .branch_tip(project.id, target)
            .await?
            .ok_or_else(empty)?;
        let remote = Remote {
            url: project.clone_url.clone(),
            logins: host.git_logins(),
        };
        let (checkout, cache) = (std::env::current_dir().ok(), run.env.cache_dir());
        let repository = Repository::for_remote(
            remote,
            checkout.as_deref(),
            cache.as_deref(),
            &run.scratch,
            &run.env,
        )
        .await?;
        repository
            .fetch(&[&tip], &[format!("refs/heads/{target}")])
            .await?;
        let lessons = self
            .lessons(&run.config_at(&repository, &tip).await?)
            .await?;
        let files = BTreeSet::from_iter(repository.list(&tip, "").await?);

        let last = host.last_merge_request_from(project.id, BRANCH).await?;
        let in_state = |state| last.as_ref().filter(|last| last.state == state);
        // An open one is built on, so that what people have done to it stays.
        let open = match in_state(MergeRequestState::Open) {
            Some(open) => host
                .branch_tip(project.id, BRANCH)
                .await?
                .map(|tip| (open, tip)),
            None => None,
        };
        let start = open.as_ref().map_or(&tip, |(_, tip)| tip);
        let before = host.file_at(project.id, start, MEMORY_FILE).await?;
        let revised =
            MemoryFile::open(before.as_deref().unwrap_or_default())?.revise(&lessons, &files);
        let Some(text) = &revised.text else {
            return Ok((revised, MemoryProposal::Unneeded));
        };
        if let Some(closed) = in_state(MergeRequestState::Closed)
            && let Some(its_tip) = &closed.tip
            && host
                .file_at(project.id, its_tip, MEMORY_FILE)
                .await?
                .as_deref()
                == Some(text.as_bytes())
        {
            return Ok((
                Revised::default(),
                MemoryProposal::Declined(closed.web_url.clone()),
            ));
        }

        let commit = FileCommit {
            branch: BRANCH,
            restart_at: open.is_none().then_some(&tip),
            path: MEMORY_FILE,
            is_new: before.is_none(),
            text,
            message: TITLE,
        };
        host.commit_file(project.id, &commit)
            .await
            .with_context(|| format!("The branch {BRANCH} could not be written"))?;
        let proposal = match open {
            Some((open, _)) => MemoryProposal::Updated(open.web_url.clone()),
            None => {
                let opened = host
                    .open_merge_request(project.id, (BRANCH, target), TITLE, DESCRIPTION)
                    .await;
                MemoryProposal::Opened(
                    opened
                        .context("The merge request could not be opened")?
                        .web_url,
                )
            }
        };
        Ok((revised, proposal))
    }
}
