//! Fetches the target branch with git, and reads there what a review would read.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::Checks;
use crate::config::{Config, check_file, misplaced_files};
use crate::domain::{Events, Sha};
use crate::forge::project::{JobSearch, Project, ProjectHost, SetupScope};
use crate::git::{Remote, Repository};
use crate::review::{self, REPOSITORY_CONFIG, ReviewInput, Run};
use crate::view::prompt::ChangeDescription;

pub const SUBJECT: &str = "configuration";
const SETTINGS: &str = "the repository's settings";

/// Returns the review job of that branch, and the settings that hold there if they load.
pub async fn check(
    run: &Run,
    host: &dyn ProjectHost,
    project: &Project,
    scope: &SetupScope,
    checks: &mut Checks,
) -> (JobSearch, Option<Config>) {
    let Some((branch, tip)) = checks.require("repository", target(host, project, scope.iid).await)
    else {
        checks.unchecked(SUBJECT, SETTINGS, "the target branch was not found.");
        return (JobSearch::Unknown, None);
    };
    let search = match scope.central {
        true => JobSearch::Unknown,
        false => host.check_pipeline(project, &tip, checks).await,
    };
    if let Some(paths) = checks.require(SUBJECT, host.tribunal_paths(project.id, &tip).await) {
        misplaced(&paths, checks);
    }
    let fetches = format!("git fetches {branch} of {}.", project.path);
    match fetch(run, host, project, branch, tip).await {
        Ok(input) => {
            checks.fine("repository", fetches);
            let config = settings(run, input, checks).await;
            return (search, checks.require(SUBJECT, config).flatten());
        }
        // The API has just shown the code to this token, so it is the protocol that is refused.
        Err(error) if !run.env.in_ci() && format!("{error:#}").contains("error: 403") => checks.warning(
            "repository",
            "GitLab refuses git over HTTP, as it does where only SSH is allowed. A CI job can still fetch with its job token, so run `tribunal doctor` in one. In central mode, the trusted project must be on this project's job token allowlist.",
        ),
        Err(error) => checks.problem("repository", error),
    }
    checks.unchecked(SUBJECT, SETTINGS, "the target branch was not fetched.");
    (search, None)
}

pub fn misplaced(paths: &[String], checks: &mut Checks) {
    for file in misplaced_files(paths) {
        match file.looks_like_settings {
            true => checks.problem(SUBJECT, file),
            false => checks.warning(SUBJECT, file),
        }
    }
}

/// The name and the tip of the merge request's target, or else of the default branch.
async fn target(
    host: &dyn ProjectHost,
    project: &Project,
    iid: Option<u64>,
) -> Result<(String, Sha)> {
    let branch = match iid {
        Some(iid) => host.merge_request(project.id, iid).await?.target_branch,
        None => project.default_branch.clone().unwrap_or("main".to_owned()),
    };
    let tip = host.branch_tip(project.id, &branch).await?;
    let tip: Sha = tip.with_context(|| {
        format!("The branch {branch} was not found. Push it, and check that the token may read the code.")
    })?;
    Ok((branch, tip))
}

/// An empty change at that tip.
async fn fetch(
    run: &Run,
    host: &dyn ProjectHost,
    project: &Project,
    branch: String,
    tip: Sha,
) -> Result<ReviewInput> {
    let remote = Remote {
        url: project.clone_url.clone(),
        logins: host.git_logins(),
    };
    // With no checkout and no cache, git has to reach the server.
    let repository = Repository::for_remote(remote, None, None, &run.scratch, &run.env).await?;
    let hint = format!("refs/heads/{branch}");
    repository.fetch(&[&tip], &[hint]).await?;
    Ok(ReviewInput {
        change: Arc::new(repository.change(&tip, &tip).await?),
        repository,
        target: tip,
        details: ChangeDescription {
            target_branch: branch,
            ..ChangeDescription::default()
        },
    })
}

async fn settings(run: &Run, input: ReviewInput, checks: &mut Checks) -> Result<Option<Config>> {
    let Ok(operator) = &run.operator else {
        checks.unchecked(SUBJECT, SETTINGS, "the operator's settings do not load.");
        return Ok(None);
    };
    let (repository, tip) = (&input.repository, &input.target);
    let mut sound = true;
    for path in repository.list(tip, ".tribunal").await? {
        let text = checks.require(SUBJECT, repository.settings_file(tip, &path).await);
        if let Some(error) = text
            .flatten()
            .and_then(|text| check_file(&path, &text, operator))
        {
            checks.problem(SUBJECT, error);
            sound = false;
        }
    }
    let Ok(effective) = run.config(repository.settings_file(tip, REPOSITORY_CONFIG).await?) else {
        return Ok(None);
    };
    let config = effective.config.clone();
    if sound {
        // Its warnings belong in our list, and not in the log as well.
        let quiet = Run {
            events: Events::new(drop),
            ..run.clone()
        };
        let checked = review::check_context(&quiet, effective, input).await;
        if let Some(outcome) = checks.require(SUBJECT, checked) {
            if outcome.missing.is_empty() {
                checks.fine(
                    SUBJECT,
                    "The repository's settings, reviewers and standards load.",
                );
            }
            for missing in outcome.missing {
                checks.problem(SUBJECT, missing);
            }
            for warning in outcome.warnings {
                checks.warning(SUBJECT, warning);
            }
        }
    }
    Ok(Some(config))
}
