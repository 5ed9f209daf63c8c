//! A merge request and its conversation, in no forge's shape.

use chrono::{DateTime, Utc};
use secrecy::SecretString;

use super::{LinePair, Sha};

/// A repository's own configuration, which is read from the target branch.
pub const REPOSITORY_CONFIG: &str = ".tribunal/config.toml";

pub type Time = DateTime<Utc>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct User {
    pub id: u64,
    pub username: String,
}

impl User {
    /// Names as people type them: in any letter case, and with or without `@`.
    pub fn is_among(&self, names: &[String]) -> bool {
        let mut names = names.iter().map(|name| name.trim().trim_start_matches('@'));
        names.any(|name| name.eq_ignore_ascii_case(&self.username))
    }
}

/// What a user may do in the project.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Outsider,
    /// Any member below Developer.
    Guest,
    Developer,
    /// Owners too.
    Maintainer,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MergeRequestState {
    Open,
    Closed,
    Merged,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DiffRefs {
    /// The merge base.
    pub base: Sha,
    /// The target's tip when the diff was made.
    pub start: Sha,
    pub head: Sha,
}

#[derive(Debug, Clone)]
pub struct MergeRequest {
    /// The target project.
    pub project_id: u64,
    /// Absent when the fork has been deleted.
    pub source_project_id: Option<u64>,
    pub iid: u64,
    pub title: String,
    pub description: String,
    pub author: User,
    pub state: MergeRequestState,
    pub draft: bool,
    pub labels: Vec<String>,
    pub source_branch: String,
    pub target_branch: String,
    pub web_url: String,
    /// The source branch's tip, which `refs` can lag behind.
    pub tip: Option<Sha>,
    /// Absent until the forge has prepared the diff, and in lists.
    pub refs: Option<DiffRefs>,
    pub created_at: Time,
}

impl MergeRequest {
    /// The newest commit that the forge knows of.
    pub fn head(&self) -> Option<&Sha> {
        self.tip
            .as_ref()
            .or(self.refs.as_ref().map(|refs| &refs.head))
    }
}

/// The merge request as it stood after one push.
#[derive(Debug, Clone)]
pub struct Version {
    pub refs: DiffRefs,
    pub created_at: Time,
    /// The forge's own digest of the patch, which ignores white space.
    pub patch_id: Option<String>,
}

/// The diff line that a thread hangs on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Position {
    pub refs: DiffRefs,
    pub old_path: String,
    pub new_path: String,
    pub at: LinePair,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NoteKind {
    /// Written by a person or a bot.
    Comment,
    /// The forge's record that a push changed the thread's line.
    LineChanged,
    Approved,
    ChangesRequested,
    OtherSystem,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Note {
    /// Grows with time.
    pub id: u64,
    pub kind: NoteKind,
    pub author: User,
    pub body: String,
    pub created_at: Time,
    /// Hidden from some readers of the merge request.
    pub internal: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Resolution {
    pub by: Option<User>,
    pub at: Option<Time>,
    /// A push did it, or may have done it, so it is nobody's decision.
    pub by_push: bool,
}

/// A discussion. A plain note is a thread of one that is not resolvable.
#[derive(Debug, Clone, PartialEq)]
pub struct Thread {
    pub id: String,
    /// Oldest first; never empty.
    pub notes: Vec<Note>,
    pub resolvable: bool,
    pub resolved: Option<Resolution>,
    pub position: Option<Position>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Issue {
    pub iid: u64,
    pub title: String,
    pub description: String,
}

/// The token's own user.
#[derive(Debug, Clone)]
pub struct Account {
    pub user: User,
    /// An access token's user or a service account, and not a person.
    pub is_bot: bool,
}

/// What git signs in with over HTTP.
#[derive(Clone)]
pub struct GitLogin {
    pub user: &'static str,
    pub token: SecretString,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Vote {
    Unapprove,
    /// Withdraws the request for changes that this system note records.
    WithdrawChangeRequest(u64),
    RequestChanges,
    /// This commit, and no other.
    Approve(Sha),
}

/// The CI job that a run is part of.
#[derive(Debug, Clone, Copy, Default)]
pub struct JobIds {
    pub pipeline: Option<u64>,
    pub job: Option<u64>,
}

/// What a forge's comments can hold.
#[derive(Debug, Clone, Copy)]
pub struct NoteFormat {
    /// The summary stores every finding, and shortens their text to stay below this.
    pub max_bytes: usize,
    /// The words after the code fence of a suggestion that replaces so many lines, from the commented one down.
    /// `None` when the forge cannot offer it.
    pub suggestion_fence: fn(u32) -> Option<String>,
}
