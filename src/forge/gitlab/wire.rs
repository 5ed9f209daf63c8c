//! The JSON shapes that several endpoints share. Fields vary with GitLab's version and tier, so most are optional.

use serde::Deserialize;

use crate::domain::{self, DiffRefs, Sha};

/// The default stands for a deleted account.
#[derive(Default, Deserialize)]
pub(super) struct UserJson {
    id: u64,
    username: Option<String>,
}

impl From<UserJson> for domain::User {
    fn from(user: UserJson) -> Self {
        Self {
            id: user.id,
            username: user.username.unwrap_or_default(),
        }
    }
}

/// A diff's three commits, which are null while GitLab prepares it.
#[derive(Deserialize)]
pub(super) struct Refs {
    #[serde(alias = "base_commit_sha")]
    base_sha: Option<String>,
    #[serde(alias = "start_commit_sha")]
    start_sha: Option<String>,
    #[serde(alias = "head_commit_sha")]
    head_sha: Option<String>,
}

impl Refs {
    pub fn complete(&self) -> Option<DiffRefs> {
        Some(DiffRefs {
            base: sha(&self.base_sha)?,
            start: sha(&self.start_sha)?,
            head: sha(&self.head_sha)?,
        })
    }
}

pub(super) fn sha(text: &Option<String>) -> Option<Sha> {
    Sha::parse(text.as_deref()?)
}
