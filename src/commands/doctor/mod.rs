//! Tries what a review needs, the way a review would, and goes on after a failure. It writes nothing to GitLab.

mod group;
mod history;
mod models;
mod programs;
mod repository;
mod view;

use anyhow::Result;

pub use programs::programs;
pub use view::text;

use self::group::{GroupCheck, ProjectRow};
use self::history::RecentReviews;
use crate::config::Config;
use crate::domain::{Checks, Role, User};
use crate::forge;
use crate::forge::project::{HostAccess, JobSearch, Project, ProjectHost, ProjectRef, SetupScope};
use crate::review::{Run, check_allowed};

pub struct DoctorRequest {
    pub url: Option<String>,
    pub central: bool,
    /// Beside those of the configuration.
    pub bot_users: Vec<String>,
}

#[derive(Default)]
pub struct Diagnosis {
    pub checks: Checks,
    /// One row per project, if a group was named.
    pub projects: Option<Vec<ProjectRow>>,
}

impl Diagnosis {
    pub fn has_problem(&self) -> bool {
        let mut rows = self.projects.iter().flatten();
        self.checks.has_problem() || rows.any(|row| row.checks.has_problem())
    }
}

/// The configuration, GitLab, the control plane and the models.
pub async fn services(run: Result<Run>, request: DoctorRequest) -> Diagnosis {
    let mut diagnosis = Diagnosis::default();
    let checks = &mut diagnosis.checks;
    let Some(run) = checks.require("network", run) else {
        let why = "no request can be made until that is fixed.";
        checks.unchecked("network", "the configuration, GitLab or the models", why);
        return diagnosis;
    };
    let operator = checks.require("configuration", run.config(None));
    if let Some(effective) = &operator {
        checks.fine("configuration", "The operator's settings load.");
        for warning in effective.layers.warnings() {
            checks.warning("configuration", warning);
        }
    }
    let operator = operator.map(|effective| effective.config);
    let has_list = operator
        .as_ref()
        .is_some_and(|config| !config.allowed_projects.is_empty());
    let scope = forge::setup_scope(&run.env, request.url.as_deref(), request.central, has_list);
    let forge = ForgeCheck {
        run: &run,
        scope: checks.require("project", scope).unwrap_or_default(),
        operator: operator.as_ref(),
        bot_users: &request.bot_users,
    };
    let in_project = forge.check(&mut diagnosis).await;
    let checks = &mut diagnosis.checks;
    match in_project.or(operator) {
        Some(config) => models::check(&run.http, &config, checks).await,
        None => checks.unchecked("models", "the models", "the configuration does not load."),
    }
    diagnosis
}

struct ForgeCheck<'a> {
    run: &'a Run,
    scope: SetupScope,
    operator: Option<&'a Config>,
    bot_users: &'a [String],
}

impl ForgeCheck<'_> {
    /// Returns the settings that hold in the reviewed project, if they could be read.
    async fn check(&self, diagnosis: &mut Diagnosis) -> Option<Config> {
        let (run, scope, checks) = (self.run, &self.scope, &mut diagnosis.checks);
        let (access, host) = self.sign_in(checks).await?;
        if scope.central {
            if self
                .operator
                .is_some_and(|config| config.allowed_projects.is_empty())
            {
                checks.warning("central mode", "central.allow is empty, so whoever holds the trigger token can have any project reviewed that the bot can see. List your groups there.");
            }
            host.check_trusted_project(scope.trusted.as_ref(), &access, checks)
                .await;
        }
        let Some(reviewed) = &scope.reviewed else {
            let why = "give the URL of a merge request, a project or a group.";
            checks.unchecked("project", "a project to review", why);
            return None;
        };
        let project = host.project(reviewed).await;
        if let (Err(_), ProjectRef::Path(path), None) = (&project, reviewed, scope.iid)
            && let Some(projects) = checks.require("project", host.group_projects(path).await)?
        {
            let group = GroupCheck {
                run,
                host: &*host,
                me: &access.user,
                bot_users: self.bot_users,
            };
            diagnosis.projects = Some(group.rows(&projects).await);
            return None;
        }
        let project = checks.require("project", project)?;
        self.project(&*host, &access, &project, checks).await
    }

    async fn sign_in(&self, checks: &mut Checks) -> Option<(HostAccess, Box<dyn ProjectHost>)> {
        let Run { env, http, .. } = self.run;
        let has_token = checks.require("GitLab", forge::has_token(env))?;
        if !has_token && !self.scope.central && self.scope.reviewed.is_none() {
            let why = "GITLAB_TOKEN is not set. Only a review of the work tree works without it.";
            checks.unchecked("token", "GitLab", why);
            return None;
        }
        let signed_in = match checks.require("token", forge::connect(env, http)) {
            Some(host) => host.check_access(checks).await.zip(Some(host)),
            None => None,
        };
        if signed_in.is_none() {
            checks.unchecked("project", "the project", "the first call to GitLab failed.");
        }
        signed_in
    }

    async fn project(
        &self,
        host: &dyn ProjectHost,
        access: &HostAccess,
        project: &Project,
        checks: &mut Checks,
    ) -> Option<Config> {
        let scope = &self.scope;
        let run = &self.run.for_project(&project.path);
        if scope.central && self.operator.is_some() {
            checks.require(
                "central mode",
                check_allowed(run, project.id, &project.path),
            );
        }
        role(host, project, &access.user, checks).await;
        let (search, config) = repository::check(run, host, project, scope, checks).await;
        let settings = config
            .as_ref()
            .or(self.operator)
            .cloned()
            .unwrap_or_default();

        let bot_users = [&settings.bot_users, self.bot_users].concat();
        let recent = RecentReviews::read(host, project, &access.user, &bot_users, &settings).await;
        match &recent {
            Ok(recent) => recent.report(checks),
            Err(error) => checks.unchecked(history::SUBJECT, "the last review", error),
        }
        // A merge request of a project with no CI at all can still be reviewed by its URL.
        let by_hand = scope.iid.is_some() && matches!(search, JobSearch::NoFile(_));
        recent
            .unwrap_or_default()
            .report_absent_job(&search, !by_hand, checks);

        let job = match &search {
            JobSearch::Found(job) => Some(job),
            _ => None,
        };
        if !scope.central {
            host.check_listener(project, checks).await;
        }
        host.check_merging(project, access, &settings.review, job, checks)
            .await;
        config
    }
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
