//! Tries what a review needs, the way a review would, and goes on after a failure. It writes nothing to GitLab.

mod models;
mod programs;
mod repository;
mod view;

use anyhow::Result;

pub use programs::programs;
pub use view::text;

use crate::config::Config;
use crate::domain::{Checks, Role, User};
use crate::forge::project::{self, Project, ProjectHost, SetupScope};
use crate::review::{Run, check_allowed};

pub struct DoctorRequest {
    pub url: Option<String>,
    pub central: bool,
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
    let has_list = operator
        .as_ref()
        .is_some_and(|config| !config.allowed_projects.is_empty());
    let scope = project::setup_scope(
        &run.env,
        question.url.as_deref(),
        question.central,
        has_list,
    );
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
    scope: &SetupScope,
    operator: Option<&Config>,
    checks: &mut Checks,
) -> Option<Config> {
    let has_token = checks.require("GitLab", project::has_token(&run.env))?;
    if !has_token && !scope.central && scope.reviewed.is_none() {
        let why = "GITLAB_TOKEN is not set. Only a review of the work tree can do without it.";
        checks.unchecked("token", "GitLab", why);
        return None;
    }
    let signed_in = match checks.require("token", project::connect(&run.env, &run.http)) {
        Some(host) => host.check_access(checks).await.zip(Some(host)),
        None => None,
    };
    let Some((access, host)) = signed_in else {
        checks.unchecked("project", "the project", "GitLab cannot be asked.");
        return None;
    };
    if scope.central {
        if operator.is_some_and(|config| config.allowed_projects.is_empty()) {
            checks.warning("central mode", "central.allow is empty, so whoever holds the trigger token can have any project reviewed that the bot can see. List your groups there.");
        }
        host.check_trusted_project(scope.trusted.as_ref(), checks)
            .await;
    }
    let Some(reviewed) = &scope.reviewed else {
        let why = "give its URL, or that of a merge request.";
        checks.unchecked("project", "a project to review", why);
        return None;
    };
    let project = checks.require("project", host.project(reviewed).await)?;
    if scope.central && operator.is_some() {
        checks.require(
            "central mode",
            check_allowed(run, project.id, &project.path),
        );
    }
    role(&*host, &project, &access.user, checks).await;
    let config = repository::check(run, &*host, &project, scope, checks).await;
    let review = config.as_ref().or(operator).map(|config| &config.review);
    let review = review.cloned().unwrap_or_default();
    host.check_merging(&project, &access, &review, checks).await;
    config
}

async fn role(host: &dyn ProjectHost, project: &Project, user: &User, checks: &mut Checks) {
    let (name, path) = (&user.username, &project.path);
    match host.role(project.id, user.id).await {
        Ok(Role::Developer) => checks.fine("role", format!("{name} is a Developer in {path}.")),
        Ok(Role::Maintainer) => checks.warning("role", format!(
            "{name} is a Maintainer or Owner in {path}, and so is whoever reads the token in a job. Developer is enough."
        )),
        Ok(Role::Guest | Role::Outsider) => checks.problem("role", format!(
            "{name} cannot approve or resolve threads in {path}. Give that user the Developer role."
        )),
        Err(error) => checks.unchecked("role", "the token's role", error),
    }
}
