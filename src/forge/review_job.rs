//! Running a merge request's own review job again, so that its result is still the one that gates the merge.

use anyhow::Result;

use super::gitlab::{GitLab, Instance};
use crate::config::Environment;
use crate::domain::Events;

#[derive(Debug, PartialEq)]
pub enum JobRestart {
    /// With a link to the new job.
    Started(String),
    /// Why nothing was started, as a clause.
    Needless(&'static str),
    /// Why nothing can be started, and what to do, in sentences.
    Impossible(String),
}

/// Makes sure that the job called `name` runs after the comment that started this process. It waits for a job that is running.
pub async fn restart(
    env: &Environment,
    http: &reqwest::Client,
    (project, iid): (u64, u64),
    name: &str,
    events: &Events,
) -> Result<JobRestart> {
    let gitlab = GitLab::new(Instance::from_env(env)?, env, http.clone())?;
    gitlab.on(project, iid).restart_job(name, env, events).await
}
