//! Chooses the forge for an address or a job. It is the only file outside an adapter's folder that names one.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

pub use super::gitlab::ci_file::warning as pipeline_warning;
use super::gitlab::merge_request_host::GitLabMergeRequest;
pub use super::gitlab::project_host::{has_token, project_of_checkout, setup_scope};
pub use super::gitlab::setup::manual as manual_setup;
use super::gitlab::{GitLab, Instance, Job};
pub use super::gitlab::{merged_result, parse_event};
use super::merge_request::{MergeRequestHost, Trigger, WebhookEvent};
use super::project::{ProjectHost, ProjectRef};
use crate::config::Environment;
use crate::domain::{JobIds, SetupError};

/// The host that the environment names, with the token that it holds. Makes no request.
pub fn connect(
    env: &Environment,
    http: &reqwest::Client,
) -> Result<Box<dyn ProjectHost>, SetupError> {
    let instance = Instance::from_env(env)?;
    Ok(Box::new(GitLab::new(instance, env, http.clone())?))
}

/// A merge request that has been named, and not yet read.
pub struct MergeRequestAddress {
    project: ProjectRef,
    pub iid: u64,
    pub trigger: Trigger,
}

impl MergeRequestAddress {
    pub fn of_url(env: &Environment, url: &str) -> Result<Self, SetupError> {
        let (project, iid) = Instance::from_env(env)?.merge_request_url(url)?;
        Ok(Self {
            project,
            iid,
            trigger: Trigger::Url,
        })
    }

    pub fn of_event(event: &WebhookEvent) -> Self {
        Self {
            project: ProjectRef::Id(event.project),
            iid: event.iid,
            trigger: Trigger::Event { actor: event.actor },
        }
    }

    /// `None` outside a merge request's pipeline.
    pub fn of_job(env: &Environment) -> Result<Option<Self>, SetupError> {
        Ok(Job::from_env(env)?.map(|job| Self {
            project: job.project,
            iid: job.iid,
            trigger: Trigger::Pipeline {
                head: job.head,
                checkout: job.checkout,
                job_url: Job::url(env),
            },
        }))
    }

    /// The project's path where that is known without a request, and otherwise its id.
    pub fn project_name(&self, env: &Environment) -> String {
        Job::project_name(env, &self.project)
    }

    /// Makes no request.
    pub fn connect(
        &self,
        env: &Environment,
        http: &reqwest::Client,
        cancel: &CancellationToken,
    ) -> Result<Arc<dyn MergeRequestHost>, SetupError> {
        let client = GitLab::new(Instance::from_env(env)?, env, http.clone())?;
        Ok(Arc::new(GitLabMergeRequest::new(
            client,
            self.project.clone(),
            self.iid,
            cancel.clone(),
        )))
    }
}

/// The CI job that this process runs in, if any.
pub fn job_ids(env: &Environment) -> JobIds {
    Job::ids(env)
}
