//! The merge request in memory as a host that is not GitLab, and that can go down after any write.

use std::sync::{Mutex, MutexGuard};

use anyhow::{Result, bail};
use async_trait::async_trait;

use super::forge::{AUTHOR, BOT, Forge, roles, user};
use super::reviewer::Job;
use crate::config::Environment;
use crate::domain::{
    Account, Events, Issue, MergeRequest, MergeRequestState, NoteFormat, NoteKind, Role, Sha,
    Thread, Time, Vote,
};
use crate::forge::merge_request::{
    CheckStatus, CommentPlace, Delivery, JobRestart, LinkTarget, MergeRequestHost,
    MergeRequestSnapshot, NewComment, TargetProject, WriteError,
};
use crate::io::lock;

pub struct MemoryHost {
    job: Job,
    /// With the number of writes so far.
    state: Mutex<(Forge, usize)>,
}

impl MemoryHost {
    pub fn new(job: Job, forge: Forge) -> Self {
        Self {
            job,
            state: Mutex::new((forge, 0)),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, (Forge, usize)> {
        lock(&self.state)
    }

    fn write(&self, change: impl FnOnce(&mut Forge)) -> Result<(), WriteError> {
        let (forge, writes) = &mut *self.state();
        if *writes == self.job.writes {
            return Err(WriteError::Unsent("The host is down.".to_owned()));
        }
        *writes += 1;
        change(forge);
        Ok(())
    }

    fn refuses(&self, comment: &NewComment) -> bool {
        let CommentPlace::NewThread(position) = &comment.place else {
            return false;
        };
        let forge = &self.state().0;
        let lines = forge.files().get(&position.new_path).map_or(0, Vec::len);
        self.job.refused || position.at.new.is_none_or(|line| line as usize > lines)
    }
}

fn resolve_for(forge: &mut Forge, comment: &NewComment) {
    if let CommentPlace::Reply {
        thread, resolve, ..
    } = &comment.place
    {
        forge.resolve(thread, resolve.then_some(BOT));
    }
}

fn post(forge: &mut Forge, NewComment { body, place }: &NewComment) {
    match place {
        CommentPlace::Note => forge.start(BOT, body, None),
        CommentPlace::NewThread(position) => forge.start(BOT, body, Some(position.clone())),
        CommentPlace::Reply { thread, .. } => forge.reply(thread, BOT, body),
    }
}

#[async_trait]
impl MergeRequestHost for MemoryHost {
    async fn account(&self) -> Result<Account> {
        Ok(Account {
            user: user(BOT),
            is_bot: true,
        })
    }

    async fn project(&self) -> Result<TargetProject> {
        Ok(TargetProject {
            id: 1,
            path: "shop".to_owned(),
            forge_url: "https://forge.test".to_owned(),
            threads_block_merge: false,
            note_format: NoteFormat {
                max_bytes: 950_000,
                suggestion_fence: |_| None,
            },
        })
    }

    async fn merge_request(&self) -> Result<MergeRequest> {
        Ok(MergeRequest {
            project_id: 1,
            source_project_id: Some(1),
            iid: 1,
            title: "A change".to_owned(),
            description: String::new(),
            author: user(AUTHOR),
            state: MergeRequestState::Open,
            draft: false,
            labels: Vec::new(),
            source_branch: "change".to_owned(),
            target_branch: "main".to_owned(),
            web_url: "https://forge.test/shop/1".to_owned(),
            tip: None,
            refs: Some(self.state().0.refs()),
            created_at: Time::UNIX_EPOCH,
        })
    }

    async fn snapshot(
        &self,
        merge_request: MergeRequest,
        _: Option<&Sha>,
    ) -> Result<Option<MergeRequestSnapshot>> {
        let forge = &self.state().0;
        Ok(Some(MergeRequestSnapshot {
            merge_request,
            refs: forge.refs(),
            versions: Vec::new(),
            threads: forge.threads.clone(),
            target: forge.refs().start,
            config_file: None,
            clone_url: String::new(),
            git_logins: Vec::new(),
            fetch_hints: Vec::new(),
        }))
    }

    async fn check_write_access(&self) -> Result<()> {
        Ok(())
    }

    async fn threads(&self) -> Result<Vec<Thread>> {
        Ok(self.state().0.threads.clone())
    }

    async fn role(&self, user: u64) -> Result<Role> {
        Ok(roles()[&user])
    }

    async fn linked_issues(&self) -> Result<Vec<Issue>> {
        Ok(Vec::new())
    }

    async fn has_our_approval(&self) -> Result<bool> {
        Ok(self.state().0.approved)
    }

    async fn unsent(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn set_private_note(&self, _: Option<&str>) -> Result<(), WriteError> {
        Ok(())
    }

    async fn discard_unsent(&self) -> Result<()> {
        Ok(())
    }

    async fn send_comments(&self, comments: &[&NewComment], batch: bool) -> Result<Vec<Delivery>> {
        let taken: Vec<_> = comments
            .iter()
            .filter(|comment| !self.refuses(comment))
            .collect();
        if batch && !self.job.one_by_one {
            self.write(|forge| {
                for comment in taken {
                    resolve_for(forge, comment);
                    post(forge, comment);
                }
            })?;
        } else {
            for comment in taken {
                if matches!(comment.place, CommentPlace::Reply { .. }) {
                    self.write(|forge| resolve_for(forge, comment))?;
                }
                self.write(|forge| post(forge, comment))?;
            }
        }
        let delivery = |comment: &&NewComment| match self.refuses(comment) {
            true => Delivery::Refused(WriteError::Refused("There is no such line.".to_owned())),
            false => Delivery::Sent,
        };
        Ok(comments.iter().map(delivery).collect())
    }

    async fn set_resolved(&self, thread: &str, resolved: bool) -> Result<(), WriteError> {
        self.write(|forge| forge.resolve(thread, resolved.then_some(BOT)))
    }

    async fn write_note(&self, existing: Option<u64>, body: &str) -> Result<(), WriteError> {
        self.write(|forge| match existing {
            Some(note) => {
                body.clone_into(&mut forge.thread(&format!("thread-{note}")).notes[0].body)
            }
            None => forge.start(BOT, body, None),
        })
    }

    async fn delete_note(&self, note: u64) -> Result<(), WriteError> {
        self.write(|forge| forge.delete_first_note(&format!("thread-{note}")))
    }

    async fn acknowledge(&self, _: u64) {}

    async fn vote(&self, vote: &Vote) -> Result<(), WriteError> {
        if matches!(vote, Vote::Approve(commit) if *commit != self.state().0.refs().head) {
            return Err(WriteError::Refused("That is an old commit.".to_owned()));
        }
        self.write(|forge| match vote {
            Vote::Unapprove => forge.approved = false,
            Vote::WithdrawChangeRequest(_) => forge.blocked = false,
            Vote::RequestChanges => {
                forge.blocked = true;
                forge.system_note(NoteKind::ChangesRequested);
            }
            Vote::Approve(_) => {
                (forge.approved, forge.blocked) = (true, false);
                forge.system_note(NoteKind::Approved);
            }
        })
    }

    async fn set_check(&self, _: Option<&Sha>, _: CheckStatus) -> Result<String> {
        bail!("A job in the merge request's own pipeline sets no check.")
    }

    async fn restart_job(&self, _: &str, _: &Environment, _: &Events) -> Result<JobRestart> {
        Ok(JobRestart::Impossible("This host runs no jobs.".to_owned()))
    }

    fn link(&self, merge_request: &MergeRequest, _: LinkTarget<'_>) -> String {
        merge_request.web_url.clone()
    }
}
