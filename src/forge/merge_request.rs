//! What a review needs from the service that hosts one merge request. Only domain types cross this line.
//!
//! A host must keep one promise beyond its signatures: note ids grow with time across all of a merge
//! request's notes, because that is how a new comment is told from one that has been dealt with.

use std::path::PathBuf;

use anyhow::Result;
use async_trait::async_trait;

use crate::config::Environment;
use crate::domain::{
    Account, DiffRefs, Events, GitLogin, Issue, MergeRequest, NoteFormat, Position, Role,
    SetupError, Sha, Thread, Version, Vote,
};

#[async_trait]
pub trait MergeRequestHost: Send + Sync {
    /// The token's own user.
    async fn account(&self) -> Result<Account>;
    async fn project(&self) -> Result<TargetProject>;
    /// As it stands, which may be before its diff is ready.
    async fn merge_request(&self) -> Result<MergeRequest>;
    /// Waits for the diff of the newest push. `None` when a later push has replaced the job's commit.
    async fn snapshot(
        &self,
        merge_request: MergeRequest,
        job_commit: Option<&Sha>,
    ) -> Result<Option<MergeRequestSnapshot>>;
    /// Fails when the token is known to be read-only.
    async fn check_write_access(&self) -> Result<()>;
    async fn threads(&self) -> Result<Vec<Thread>>;
    async fn role(&self, user: u64) -> Result<Role>;
    async fn linked_issues(&self) -> Result<Vec<Issue>>;
    async fn has_our_approval(&self) -> Result<bool>;

    /// The texts of the comments and private notes that other runs have left unsent.
    async fn unsent(&self) -> Result<Vec<String>>;

    /// Replaces or removes this run's private note, which only the token's user can see and which notifies nobody.
    /// Sending a batch removes it too.
    async fn set_private_note(&self, body: Option<&str>) -> Result<(), WriteError>;
    /// Removes what other runs have left unsent, which a later write would send by accident.
    async fn discard_unsent(&self) -> Result<()>;
    /// One attempt, with one answer for each comment. With `batch`, they go out together where the forge allows it.
    async fn send_comments(&self, comments: &[&NewComment], batch: bool) -> Result<Vec<Delivery>>;
    async fn set_resolved(&self, thread: &str, resolved: bool) -> Result<(), WriteError>;
    /// Edits that note, or posts a new one that cannot hold up a merge.
    async fn write_note(&self, existing: Option<u64>, body: &str) -> Result<(), WriteError>;
    async fn delete_note(&self, note: u64) -> Result<(), WriteError>;
    /// Shows with an emoji that a comment has been seen. A failure does not matter.
    async fn acknowledge(&self, note: u64);
    async fn vote(&self, vote: &Vote) -> Result<(), WriteError>;
    /// Sets the check that gates a merge when the review runs in another project. `None` stands for the current head.
    ///
    /// Returns a digest of a result, for [`CheckStatus::Result::last_digest`].
    async fn set_check(&self, head: Option<&Sha>, status: CheckStatus) -> Result<String>;
    /// Makes sure that the merge request's job called `name` runs after the comment that started this process, so that
    /// its result is still the one that gates the merge. It waits for a job that is running.
    async fn restart_job(
        &self,
        name: &str,
        env: &Environment,
        events: &Events,
    ) -> Result<JobRestart>;

    fn link(&self, merge_request: &MergeRequest, to: LinkTarget<'_>) -> String;
}

#[derive(Debug, Clone)]
pub struct TargetProject {
    pub id: u64,
    pub path: String,
    /// Links in comments stay live only at or below this address.
    pub forge_url: String,
    /// An open thread stops the merge.
    pub threads_block_merge: bool,
    pub note_format: NoteFormat,
}

/// A merge request as it stood when the run began.
#[derive(Clone)]
pub struct MergeRequestSnapshot {
    pub merge_request: MergeRequest,
    pub refs: DiffRefs,
    /// One for each push, oldest first.
    pub versions: Vec<Version>,
    pub threads: Vec<Thread>,
    /// The tip of the target branch, and the repository's configuration file there.
    pub target: Sha,
    pub config_file: Option<Vec<u8>>,
    pub clone_url: String,
    pub git_logins: Vec<GitLogin>,
    /// Git references that lead to the commits.
    pub fetch_hints: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct NewComment {
    pub body: String,
    pub place: CommentPlace,
}

#[derive(Debug, Clone, PartialEq)]
pub enum CommentPlace {
    /// A note of its own, which cannot hold up a merge.
    Note,
    NewThread(Position),
    /// The reply leaves the thread resolved or open.
    Reply {
        thread: String,
        was_resolved: bool,
        resolve: bool,
    },
}

#[derive(Debug, Clone)]
pub enum Delivery {
    /// Only reading the threads again shows whether it arrived.
    Sent,
    Refused(WriteError),
}

#[derive(Debug, Clone, PartialEq)]
pub enum CheckStatus {
    /// Holds the merge while the review runs.
    Running,
    /// Ends a running check that no result will follow.
    Abandoned,
    /// It is not posted again if it is there already.
    Result {
        passes: bool,
        description: String,
        last_digest: String,
    },
    /// For a run that has learnt nothing: a result that the commit already has stays.
    Fallback { passes: bool, description: String },
}

#[derive(Debug, PartialEq)]
pub enum JobRestart {
    /// With a link to the new job.
    Started(String),
    /// Why nothing was started, as a clause.
    Needless(&'static str),
    /// Why nothing can be started, and what to do, in sentences.
    Impossible(String),
}

pub enum LinkTarget<'a> {
    Note(u64),
    Line {
        commit: &'a Sha,
        path: &'a str,
        line: u32,
    },
}

/// How a write failed, and whether it may have taken effect.
#[derive(Debug, Clone)]
pub enum WriteError {
    /// Certainly not applied, and it would be refused again.
    Refused(String),
    /// Not applied, because a firewall in front of the forge objects to its text. Other text may pass.
    Filtered(String),
    /// Certainly not applied, because the forge was out of reach or the rate limit was used up. A later run can make it.
    Unsent(String),
    /// May have been applied: read before writing again.
    Unclear(String),
    /// Not applied, and no other write will be until the set-up is mended.
    Unauthorized(SetupError),
}

impl std::fmt::Display for WriteError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Refused(why) | Self::Filtered(why) | Self::Unsent(why) | Self::Unclear(why) => {
                f.write_str(why)
            }
            Self::Unauthorized(setup) => setup.fmt(f),
        }
    }
}

/// Written by hand, so that `?` keeps a set-up error's exit code.
impl From<WriteError> for anyhow::Error {
    fn from(error: WriteError) -> Self {
        error.fatal()
    }
}

impl WriteError {
    /// The review stands without this one write.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Refused(_) | Self::Filtered(_))
    }

    /// As an error that ends the run, with the right exit code.
    pub fn fatal(self) -> anyhow::Error {
        match self {
            Self::Unauthorized(setup) => setup.into(),
            other => anyhow::Error::msg(other.to_string()),
        }
    }
}

/// What a webhook says. It is only a hint of where to look: all that decides a review is read from the forge.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WebhookEvent {
    /// The target project.
    pub project: u64,
    pub iid: u64,
    /// The comment that it announces.
    pub note: Option<u64>,
    /// Who caused it. `None` when it brings code, which needs a review even if the bot wrote it.
    pub actor: Option<u64>,
    /// Why the event cannot change a review, as a clause.
    pub needs_nothing: Option<&'static str>,
}

/// How a run came about, which decides what it may do.
#[derive(Debug, Clone)]
pub enum Trigger {
    /// The merge request's own pipeline.
    Pipeline {
        head: Option<Sha>,
        checkout: Option<PathBuf>,
        job_url: Option<String>,
    },
    /// A webhook, in a trusted project.
    Event {
        actor: Option<u64>,
    },
    Url,
}
