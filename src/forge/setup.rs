//! Setting a project up for reviews: first a plan that a person can read, and then its steps.

use anyhow::Result;
use futures_util::future::BoxFuture;

/// Where jobs get their definition and the binary.
#[derive(Clone)]
pub struct JobSource {
    /// The path of the instance's copy of Tribunal.
    pub publisher: String,
    /// A directory of binaries, to use instead of the publisher's packages.
    pub download_url: Option<String>,
    /// Copy the job's definition into the project.
    pub self_contained: bool,
}

pub struct SetupRequest {
    pub url: String,
    pub source: JobSource,
    /// Paths and texts to propose beside the job, unless the project has them.
    pub files: Vec<(&'static str, &'static str)>,
    pub add_variables: bool,
    pub add_listener: bool,
}

/// Making it changes nothing. A plan that is made after some steps have run has only the others.
#[derive(Default)]
pub struct SetupPlan {
    pub steps: Vec<SetupStep>,
    /// What a person should know, or has to do.
    pub notes: Vec<String>,
}

pub struct SetupStep {
    /// A sentence in the imperative.
    pub description: String,
    /// Gives a link to what it made, if that is worth a look.
    pub action: BoxFuture<'static, Result<Option<String>>>,
}

impl SetupPlan {
    pub(super) fn add(
        &mut self,
        description: String,
        action: impl Future<Output = Result<Option<String>>> + Send + 'static,
    ) {
        let action = Box::pin(action);
        self.steps.push(SetupStep {
            description,
            action,
        });
    }
}

/// What to add to a checkout by hand.
pub struct ManualSetup {
    /// A file that `snippet` refers to: its path and its text.
    pub file: Option<(&'static str, &'static str)>,
    pub snippet: String,
}
