//! What a pipeline's variables say about the job.

use std::path::PathBuf;

use super::ProjectRef;
use crate::config::Environment;
use crate::domain::{JobIds, SetupError, Sha};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Job {
    /// The target project, which is not the job's own in a fork.
    pub project: ProjectRef,
    pub iid: u64,
    /// The source commit that this pipeline is for, when it can be known.
    pub head: Option<Sha>,
    pub checkout: Option<PathBuf>,
}

impl Job {
    /// `None` outside a merge request pipeline and the pipeline of a branch that has an open merge request.
    pub fn from_env(env: &Environment) -> Result<Option<Self>, SetupError> {
        let found = match number(env, "CI_MERGE_REQUEST_IID")? {
            Some(iid) => Some((project(env)?, iid)),
            None => merge_request_of_branch(env)?,
        };
        Ok(found.map(|(project, iid)| Self {
            project,
            iid,
            head: head(env),
            checkout: env.get("CI_PROJECT_DIR").map(PathBuf::from),
        }))
    }

    /// The project that any job runs in.
    pub fn own_project(env: &Environment) -> Result<Option<ProjectRef>, SetupError> {
        Ok(number(env, "CI_PROJECT_ID")?.map(ProjectRef::Id))
    }

    pub fn url(env: &Environment) -> Option<String> {
        env.get("CI_JOB_URL").map(str::to_owned)
    }

    pub fn ids(env: &Environment) -> JobIds {
        let id = |variable| number(env, variable).ok().flatten();
        JobIds {
            pipeline: id("CI_PIPELINE_ID"),
            job: id("CI_JOB_ID"),
        }
    }

    /// A pipeline names its project by id, but knows the path too.
    pub fn project_name(env: &Environment, project: &ProjectRef) -> String {
        let named = project.to_string();
        let is_own = env.get("CI_MERGE_REQUEST_PROJECT_ID") == Some(&named);
        env.get("CI_MERGE_REQUEST_PROJECT_PATH")
            .filter(|_| is_own)
            .map_or(named, str::to_owned)
    }

    pub fn is_triggered(env: &Environment) -> bool {
        env.get("CI_PIPELINE_SOURCE") == Some("trigger")
    }
}

fn project(env: &Environment) -> Result<ProjectRef, SetupError> {
    if let Some(id) = number(env, "CI_MERGE_REQUEST_PROJECT_ID")? {
        return Ok(ProjectRef::Id(id));
    }
    if let Some(path) = env.get("CI_MERGE_REQUEST_PROJECT_PATH") {
        return Ok(ProjectRef::Path(path.to_owned()));
    }
    number(env, "CI_PROJECT_ID")?.map(ProjectRef::Id).ok_or_else(|| {
        SetupError::new(
            "CI_MERGE_REQUEST_IID is set, but CI_MERGE_REQUEST_PROJECT_ID is not. Set both, or give the merge request's URL.",
        )
    })
}

/// A webhook or a schedule runs on a branch for reasons of its own, which its merge request is not.
fn merge_request_of_branch(env: &Environment) -> Result<Option<(ProjectRef, u64)>, SetupError> {
    let is_for_the_code = !matches!(env.get("CI_PIPELINE_SOURCE"), Some("trigger" | "schedule"));
    let Some(open) = env
        .get("CI_OPEN_MERGE_REQUESTS")
        .filter(|_| is_for_the_code)
    else {
        return Ok(None);
    };
    let only = open.rsplit_once('!').filter(|_| !open.contains(','));
    let Some((path, Ok(iid))) = only.map(|(path, iid)| (path, iid.parse())) else {
        return Err(SetupError(format!(
            "This branch pipeline does not belong to exactly one merge request ({open}). Run the job in a merge request pipeline, or give the merge request's URL."
        )));
    };
    let own = Job::own_project(env)?.filter(|_| env.get("CI_PROJECT_PATH") == Some(path));
    Ok(Some((
        own.unwrap_or(ProjectRef::Path(path.to_owned())),
        iid,
    )))
}

/// In merged-results pipelines and merge trains, `CI_COMMIT_SHA` is a merge commit that nobody pushed.
fn runs_on_a_merge(env: &Environment) -> bool {
    env.get("CI_MERGE_REQUEST_EVENT_TYPE")
        .is_some_and(|kind| kind != "detached")
}

fn head(env: &Environment) -> Option<Sha> {
    env.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA")
        .or_else(|| env.get("CI_COMMIT_SHA").filter(|_| !runs_on_a_merge(env)))
        .and_then(Sha::parse)
}

/// The merge commit that this pipeline's jobs have checked out, if they run on one.
pub fn merged_result(env: &Environment) -> Option<Sha> {
    Sha::parse(env.get("CI_COMMIT_SHA").filter(|_| runs_on_a_merge(env))?)
}

fn number(env: &Environment, variable: &str) -> Result<Option<u64>, SetupError> {
    let wrong = |_| {
        SetupError(format!(
            "{variable} is not a number. GitLab sets it: remove the variable that overrides it."
        ))
    };
    env.get(variable)
        .map(|value| value.parse().map_err(wrong))
        .transpose()
}
