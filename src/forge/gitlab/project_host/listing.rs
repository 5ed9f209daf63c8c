//! Lists a group's projects, and the files of a project that are named after Tribunal.

use ::gitlab::api::common::path_escaped;
use anyhow::{Result, bail};
use http::StatusCode;

use crate::config::is_tribunal_name;
use crate::domain::{SetupError, Sha};
use crate::forge::gitlab::endpoint::Custom;
use crate::forge::gitlab::projects::WireProject;
use crate::forge::gitlab::{GitLab, Project, ProjectRef};

const MAX_PROJECTS: usize = 10_000;

pub async fn group_projects(gitlab: &GitLab, group: &str) -> Result<Option<Vec<Project>>> {
    // In the order of their ids, a project that is created meanwhile moves no other to a later page.
    let endpoint = Custom::get(format!(
        "groups/{}/projects?include_subgroups=true&with_shared=false&archived=false&order_by=id&sort=asc",
        path_escaped(group)
    ));
    match gitlab.has_more_than(&endpoint, MAX_PROJECTS).await {
        Err(failure) if failure.is(StatusCode::NOT_FOUND) => return Ok(None),
        Err(failure) => return Err(failure.into()),
        Ok(true) => bail!(SetupError(format!(
            "{group} has more than {MAX_PROJECTS} projects, which is the limit. Name a subgroup."
        ))),
        Ok(false) => {}
    }
    let found: Vec<WireProject> = gitlab.list(&endpoint, None).await?;
    let mut projects: Vec<Project> = found
        .into_iter()
        .map(|each| gitlab.project_from(each))
        .collect();
    projects.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(Some(projects))
}

pub async fn tribunal_paths(gitlab: &GitLab, project: u64, commit: &Sha) -> Result<Vec<String>> {
    let (project, commit) = (ProjectRef::Id(project), Some(commit.as_str()));
    let mut entries = Vec::new();
    for entry in gitlab.tree(&project, commit, "", false).await? {
        match entry.kind.as_str() {
            _ if !is_tribunal_name(&entry.path) => {}
            "tree" => entries.extend(gitlab.tree(&project, commit, &entry.path, true).await?),
            _ => entries.push(entry),
        }
    }
    let files = entries.into_iter().filter(|entry| entry.kind != "tree");
    Ok(files.map(|entry| entry.path).collect())
}
