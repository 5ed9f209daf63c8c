//! GitLab as the host of one merge request.

mod check;
mod comments;
mod snapshot;

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use async_trait::async_trait;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::pushes::Pushes;
use super::status::StatusPlace;
use super::votes::Approval;
use super::{GitLab, MergeRequestApi, Project, ProjectRef, links};
use crate::config::Environment;
use crate::domain::{
    Account, Events, Issue, MergeRequest, NoteFormat, Role, SetupError, Sha, Thread, Vote,
};
use crate::forge::merge_request::{
    CheckStatus, Delivery, JobRestart, LinkTarget, MergeRequestHost, MergeRequestSnapshot,
    NewComment, TargetProject, WriteError,
};
use crate::io::lock;

pub const NOTE_FORMAT: NoteFormat = NoteFormat {
    // GitLab takes 1,000,000 characters and a little more in bytes.
    max_bytes: 950_000,
    // It replaces at most 100 lines below the commented one.
    suggestion_fence: |lines| {
        (lines <= 101).then(|| format!("suggestion:-0+{}", lines.saturating_sub(1)))
    },
};

pub struct GitLabMergeRequest {
    gitlab: GitLab,
    named: ProjectRef,
    iid: u64,
    cancel: CancellationToken,
    account: OnceCell<Account>,
    project: OnceCell<Project>,
    /// As the snapshot found them.
    pushes: Mutex<Pushes>,
    /// The token's user has no draft that is not ours, so publishing all drafts is safe.
    may_draft: AtomicBool,
    /// The id of the draft that is this run's private note.
    private_note: Mutex<Option<u64>>,
    /// Where a status is running, which must be ended there.
    running_status: Mutex<Option<StatusPlace>>,
}

impl GitLabMergeRequest {
    pub fn new(gitlab: GitLab, named: ProjectRef, iid: u64, cancel: CancellationToken) -> Self {
        Self {
            gitlab,
            named,
            iid,
            cancel,
            account: OnceCell::new(),
            project: OnceCell::new(),
            pushes: Mutex::default(),
            may_draft: AtomicBool::new(false),
            private_note: Mutex::default(),
            running_status: Mutex::default(),
        }
    }

    async fn whole_project(&self) -> Result<&Project> {
        self.project
            .get_or_try_init(|| self.gitlab.project(&self.named))
            .await
    }

    /// With an id at hand it makes no request, so that an approval can be withdrawn when little else works.
    async fn api(&self) -> Result<MergeRequestApi> {
        let project = match self.named {
            ProjectRef::Id(id) => id,
            ProjectRef::Path(_) => self.whole_project().await?.id,
        };
        Ok(self.gitlab.on(project, self.iid))
    }

    async fn writer(&self) -> Result<MergeRequestApi, WriteError> {
        self.api().await.map_err(unsent)
    }

    async fn approve(&self, head: &Sha) -> Result<(), WriteError> {
        let me = self.account().await.map_err(unsent)?.user;
        match self.writer().await?.approve(&me, head).await? {
            Approval::Given => Ok(()),
            Approval::HeadMoved => Err(WriteError::Refused(
                "GitLab refused the approval, because a push has replaced the reviewed commit"
                    .to_owned(),
            )),
            Approval::NotAllowed(why) => Err(WriteError::Refused(why)),
        }
    }
}

/// A read that a write depends on has failed.
fn unsent(error: anyhow::Error) -> WriteError {
    let message = format!("{error:#}");
    match SetupError::caused(&error) {
        true => WriteError::Unauthorized(SetupError(message)),
        false => WriteError::Unsent(message),
    }
}

#[async_trait]
impl MergeRequestHost for GitLabMergeRequest {
    async fn account(&self) -> Result<Account> {
        self.account
            .get_or_try_init(|| self.gitlab.account())
            .await
            .cloned()
    }

    async fn project(&self) -> Result<TargetProject> {
        let project = self.whole_project().await?;
        Ok(TargetProject {
            id: project.id,
            path: project.path.clone(),
            forge_url: self.gitlab.instance().web_url().to_owned(),
            note_format: NOTE_FORMAT,
            threads_block_merge: project.threads_must_be_resolved == Some(true),
        })
    }

    async fn merge_request(&self) -> Result<MergeRequest> {
        match self.project.get() {
            Some(project) => self.gitlab.on(project.id, self.iid).get().await,
            None => self.gitlab.merge_request(&self.named, self.iid).await,
        }
    }

    async fn snapshot(
        &self,
        merge_request: MergeRequest,
        job_commit: Option<&Sha>,
    ) -> Result<Option<MergeRequestSnapshot>> {
        self.read_snapshot(merge_request, job_commit).await
    }

    async fn check_write_access(&self) -> Result<()> {
        Ok(self.gitlab.can_write().await?)
    }

    async fn threads(&self) -> Result<Vec<Thread>> {
        let mut threads = self.api().await?.threads().await?;
        lock(&self.pushes).mark_resolutions(&mut threads);
        Ok(threads)
    }

    async fn role(&self, user: u64) -> Result<Role> {
        self.gitlab.role(self.api().await?.project, user).await
    }

    async fn linked_issues(&self) -> Result<Vec<Issue>> {
        self.api().await?.linked_issues().await
    }

    async fn has_our_approval(&self) -> Result<bool> {
        let (me, approvers) = (
            self.account().await?.user,
            self.api().await?.approvers().await?,
        );
        Ok(approvers.iter().any(|user| user.id == me.id))
    }

    async fn unsent(&self) -> Result<Vec<String>> {
        let drafts = self.api().await?.drafts().await?;
        Ok(drafts.into_iter().map(|draft| draft.body).collect())
    }

    async fn set_private_note(&self, body: Option<&str>) -> Result<(), WriteError> {
        self.replace_private_draft(&self.writer().await?, body)
            .await
    }

    async fn delete_note(&self, note: u64) -> Result<(), WriteError> {
        self.writer().await?.delete(&format!("/notes/{note}")).await
    }

    async fn acknowledge(&self, note: u64) {
        if let Ok(api) = self.api().await {
            api.award_emoji(note, "eyes").await.ok();
        }
    }

    async fn discard_unsent(&self) -> Result<()> {
        self.clear_drafts().await
    }

    async fn send_comments(&self, comments: &[&NewComment], batch: bool) -> Result<Vec<Delivery>> {
        self.send_all(comments, batch).await
    }

    async fn set_resolved(&self, thread: &str, resolved: bool) -> Result<(), WriteError> {
        self.writer().await?.set_resolved(thread, resolved).await
    }

    async fn write_note(&self, existing: Option<u64>, body: &str) -> Result<(), WriteError> {
        let api = self.writer().await?;
        match existing {
            Some(note) => api.edit_note(note, body).await,
            None => api.post_note(body).await.map(drop),
        }
    }

    async fn vote(&self, vote: &Vote) -> Result<(), WriteError> {
        let api = self.writer().await?;
        let project = async || self.whole_project().await.map_err(unsent);
        match vote {
            Vote::Unapprove => api.unapprove().await,
            Vote::WithdrawChangeRequest(_) => {
                api.withdraw_change_request(&project().await?.path).await
            }
            Vote::RequestChanges => api.request_changes(&project().await?.path).await,
            Vote::Approve(head) => self.approve(head).await,
        }
    }

    async fn set_check(&self, head: Option<&Sha>, status: CheckStatus) -> Result<String> {
        self.set_status(head, status).await
    }

    async fn restart_job(
        &self,
        name: &str,
        env: &Environment,
        events: &Events,
    ) -> Result<JobRestart> {
        self.api().await?.restart_job(name, env, events).await
    }

    fn link(&self, merge_request: &MergeRequest, to: LinkTarget<'_>) -> String {
        match to {
            LinkTarget::Note(note) => links::note_url(&merge_request.web_url, note),
            LinkTarget::Line { commit, path, line } => {
                let project = self.project.get().map_or("", |project| &project.web_url);
                links::blob_url(project, commit, path, line)
            }
        }
    }
}
