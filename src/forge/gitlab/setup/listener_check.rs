//! What `tribunal doctor` says about the listener.

use anyhow::Result;
use http::StatusCode;
use serde::Deserialize;

use super::listener::{BRANCH, Hook, trigger_path};
use crate::domain::{Checks, Sha, clean_text};
use crate::forge::gitlab::endpoint::Custom;
use crate::forge::gitlab::{GitLab, Project, ci_file};

const SUBJECT: &str = "comments";

#[derive(Deserialize)]
struct Branch {
    protected: bool,
    commit: Commit,
}

#[derive(Deserialize)]
struct Commit {
    id: Sha,
}

#[derive(Deserialize)]
struct Pipeline {
    #[serde(rename = "ref")]
    branch: String,
    status: String,
}

pub(in crate::forge::gitlab) async fn check(
    gitlab: &GitLab,
    project: &Project,
    checks: &mut Checks,
) {
    if let Err(error) = examine(gitlab, project, checks).await {
        checks.unchecked(SUBJECT, "that a comment starts the review job", error);
    }
}

async fn examine(gitlab: &GitLab, project: &Project, checks: &mut Checks) -> Result<()> {
    let get = |below: &str| Custom::get(format!("projects/{}/{below}", project.id));
    let init = format!("`tribunal init {}`", project.web_url);
    let Some(branch) = gitlab
        .find::<Branch>(&get(&format!("repository/branches/{BRANCH}")))
        .await?
    else {
        checks.fine(SUBJECT, format!(
            "There is no listener, so a reply takes effect when the review job next runs. {init} adds one."
        ));
        return Ok(());
    };
    if !branch.protected {
        checks.problem(SUBJECT, format!(
            "The branch {BRANCH} is not protected, so any Developer can run code as the trigger token's owner. {init} protects it."
        ));
    }
    if let Some(path) = &project.ci_file {
        let file = gitlab.file_at(project.id, &branch.commit.id, path).await?;
        let keys = ci_file::parse(&clean_text(&file.unwrap_or_default())).unwrap_or_default();
        let includes = keys
            .get("include")
            .map(|include| include.as_array().map_or(1, Vec::len));
        if includes != Some(1) || keys.keys().any(|key| ci_file::is_job(key)) {
            checks.problem(SUBJECT, format!(
                "{path} on the branch {BRANCH} must include the listener and hold no other job, because every comment runs it. {init} restores it."
            ));
        }
    }

    let pipelines = get(&format!("pipelines?ref={BRANCH}&source=trigger"));
    let pipelines: Vec<Pipeline> = gitlab.list(&pipelines, Some(1)).await?;
    let last = pipelines.iter().find(|pipeline| pipeline.branch == BRANCH);
    if last.is_some_and(|pipeline| pipeline.status == "failed") {
        checks.warning(SUBJECT, format!(
            "The listener failed for the last comment. Read its log: {}/-/pipelines?ref={BRANCH}",
            project.web_url
        ));
    }
    let hooks: Vec<Hook> = match gitlab.list(&get("hooks"), None).await {
        Err(failure) if failure.is(StatusCode::FORBIDDEN) => {
            let so_far = if last.is_some() {
                "It has started the listener before"
            } else {
                "It has never started the listener"
            };
            checks.unchecked(
                SUBJECT,
                "the listener's webhook",
                format!("GitLab shows it only to a Maintainer. {so_far}."),
            );
            return Ok(());
        }
        hooks => hooks?,
    };
    match hooks.iter().find(|hook| hook.url.contains(&trigger_path(project.id))) {
        None => checks.warning(SUBJECT, format!("No webhook starts the listener. {init} adds one.")),
        Some(hook) if hook.note_events != Some(true) => checks.warning(
            SUBJECT,
            "The listener's webhook does not fire for comments. Turn \"Comments\" on under Settings > Webhooks.",
        ),
        Some(hook) if hook.alert_status.as_deref().is_some_and(|status| status != "executable") => checks.warning(
            SUBJECT,
            "GitLab has disabled the listener's webhook after failed calls. Read its recent events under Settings > Webhooks, and then send a test to enable it.",
        ),
        Some(_) => checks.fine(SUBJECT, "A comment starts the listener, and no other job."),
    }
    Ok(())
}
