//! What is to be reviewed.

use std::sync::Arc;

use crate::config::Environment;
use crate::domain::{Change, Sha};
use crate::forge::merge_request::{MergeRequestHost, Trigger};
use crate::git::{LocalChange, Repository};
use crate::view::prompt::ChangeDescription;

pub enum Target {
    Local(LocalChange),
    /// One case of an evaluation.
    Change(Box<ReviewInput>, EvalOverrides),
    MergeRequest(MergeRequestTarget),
}

#[derive(Clone)]
pub struct MergeRequestTarget {
    pub host: Arc<dyn MergeRequestHost>,
    pub trigger: Trigger,
    /// False in a dry run.
    pub post: bool,
}

impl MergeRequestTarget {
    /// On a person's machine, a vote would be that person's.
    pub(super) fn casts_votes(&self, env: &Environment) -> bool {
        env.in_ci() || !matches!(self.trigger, Trigger::Url)
    }

    /// The job runs in another project, so a check on the commit stands in for its exit code.
    pub(super) fn sets_check(&self) -> bool {
        self.post && matches!(self.trigger, Trigger::Event { .. })
    }
}

/// A change to review, wherever it came from.
#[derive(Clone)]
pub struct ReviewInput {
    pub repository: Repository,
    pub change: Arc<Change>,
    /// The tip of the target branch, which the repository's settings are read from. With `--branch-config` it is the change's head.
    pub target: Sha,
    pub details: ChangeDescription,
}

/// How an evaluation's review differs from an ordinary one.
#[derive(Debug, Clone, Copy)]
pub struct EvalOverrides {
    /// These lower the run's budgets.
    pub most_usd: f64,
    pub most_tokens: u64,
    /// One prompt, no panel and no coordinator.
    pub naive: bool,
}
