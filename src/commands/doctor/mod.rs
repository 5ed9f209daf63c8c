//! Tries what a review needs, the way a review would, and goes on after a failure. It writes nothing to GitLab.

mod access;
mod checks;
mod merging;
mod models;
mod programs;
mod repository;

use anyhow::Result;

pub use checks::Checks;
pub use programs::programs;

use crate::config::{Config, Environment};
use crate::domain::SetupError;
use crate::forge::gitlab::{GitLab, Instance, Job, ProjectRef};
use crate::review::{Run, check_allowed};

pub struct DoctorRequest {
    pub url: Option<String>,
    pub central: bool,
}

/// The projects that a question is about.
#[derive(Default)]
struct Scope {
    reviewed: Option<ProjectRef>,
    iid: Option<u64>,
    central: bool,
    trusted: Option<ProjectRef>,
}

impl DoctorRequest {
    fn scope(&self, env: &Environment, config: Option<&Config>) -> Result<Scope, SetupError> {
        let (job, own) = (Job::from_env(env)?, Job::own_project(env)?);
        let has_list = config.is_some_and(|config| !config.allowed_projects.is_empty());
        let central = self.central
            || (own.is_some() && job.is_none() && (has_list || Job::is_triggered(env)));
        let (named, iid) = match (&self.url, job) {
            (Some(url), _) => {
                let instance = Instance::from_env(env)?;
                match instance.merge_request_url(url) {
                    Ok((project, iid)) => (Some(project), Some(iid)),
                    Err(_) => (Some(ProjectRef::Path(instance.path_url(url)?)), None),
                }
            }
            (None, Some(job)) => (Some(job.project), Some(job.iid)),
            (None, None) => (None, None),
        };
        let (reviewed, trusted) = match (central, own) {
            (false, own) => (named.or(own), None),
            (true, None) if iid.is_none() => (None, named),
            (true, own) => (named, own),
        };
        Ok(Scope {
            reviewed,
            iid,
            central,
            trusted,
        })
    }
}

/// The configuration, GitLab, the control plane and the models.
pub async fn services(run: Result<Run>, question: DoctorRequest) -> Checks {
    let mut checks = Checks::default();
    let Some(run) = checks.require("network", run) else {
        let why = "no request can be made until that is mended.";
        checks.unchecked("network", "the configuration, GitLab or the models", why);
        return checks;
    };
    let operator = checks.require("configuration", run.policy(None));
    if let Some(policy) = &operator {
        checks.fine("configuration", "The operator's settings load.");
        for warning in policy.layers.warnings() {
            checks.warning("configuration", warning);
        }
    }
    let operator = operator.map(|policy| policy.config);
    let scope = question.scope(&run.env, operator.as_ref());
    let scope = checks.require("project", scope).unwrap_or_default();
    let in_project = forge(&run, &scope, operator.as_ref(), &mut checks).await;
    match in_project.or(operator) {
        Some(config) => models::check(&run.http, &config, &mut checks).await,
        None => checks.unchecked("models", "the models", "the configuration does not load."),
    }
    checks
}

/// Returns the settings that hold in the reviewed project, if they could be read.
async fn forge(
    run: &Run,
    scope: &Scope,
    operator: Option<&Config>,
    checks: &mut Checks,
) -> Option<Config> {
    let instance = checks.require("GitLab", Instance::from_env(&run.env))?;
    let gitlab = GitLab::new(instance, &run.env, run.http.clone());
    let needed = scope.central || scope.reviewed.is_some() || GitLab::has_token(&run.env);
    if !needed {
        let why = "GITLAB_TOKEN is not set. Only a review of the work tree can do without it.";
        checks.unchecked("token", "GitLab", why);
        return None;
    }
    let signed_in = match checks.require("token", gitlab) {
        Some(gitlab) => access::token(&gitlab, checks).await.zip(Some(gitlab)),
        None => None,
    };
    let Some((account, gitlab)) = signed_in else {
        checks.unchecked("project", "the project", "GitLab cannot be asked.");
        return None;
    };
    let enterprise = access::release(&gitlab, checks).await;
    if scope.central {
        access::trusted_project(&gitlab, scope.trusted.as_ref(), operator, checks).await;
    }
    let Some(reviewed) = &scope.reviewed else {
        let why = "give its URL, or that of a merge request.";
        checks.unchecked("project", "a project to review", why);
        return None;
    };
    let project = checks.require("project", gitlab.project(reviewed).await)?;
    if scope.central && operator.is_some() {
        checks.require("central mode", check_allowed(run, &project));
    }
    access::role(&gitlab, &project, &account.user, checks).await;
    let config = repository::check(run, &gitlab, &project, scope, checks).await;
    let review = config.as_ref().or(operator).map(|config| &config.review);
    let review = review.cloned().unwrap_or_default();
    merging::blocks(&project, &review, enterprise, checks);
    merging::approvals(
        &gitlab,
        &project,
        &account.user,
        &review,
        enterprise,
        checks,
    )
    .await;
    config
}
