//! Reads all that a review starts from, once GitLab has prepared the diff.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::GitLabMergeRequest;
use crate::domain::{DiffRefs, MergeRequest, REPOSITORY_CONFIG, Sha, Version};
use crate::forge::gitlab::pushes::Pushes;
use crate::forge::gitlab::{GitLab, MergeRequestApi, links};
use crate::forge::merge_request::MergeRequestSnapshot;
use crate::io::lock;

/// GitLab prepares a diff in the background; these waits add up to about a minute.
const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const POLLS: usize = 16;
/// Of those, how many to spend on a job whose commit is neither in a diff nor the tip of its branch.
const POLLS_FOR_JOB: usize = 5;

impl GitLabMergeRequest {
    pub(super) async fn read_snapshot(
        &self,
        merge_request: MergeRequest,
        job_commit: Option<&Sha>,
    ) -> Result<Option<MergeRequestSnapshot>> {
        let (gitlab, api, project) = (&self.gitlab, self.api().await?, self.whole_project().await?);
        let Some((merge_request, refs)) =
            wait_for_diff(gitlab, &api, merge_request, job_commit).await?
        else {
            return Ok(None);
        };
        let config = async {
            let tip = gitlab
                .branch_tip(project.id, &merge_request.target_branch)
                .await?;
            let target = tip.unwrap_or_else(|| refs.start.clone());
            let file = gitlab.file_at(project.id, &target, REPOSITORY_CONFIG).await;
            anyhow::Ok((
                target,
                file.with_context(|| format!("cannot read {REPOSITORY_CONFIG}"))?,
            ))
        };
        let (mut threads, versions, (target, config_file)) =
            tokio::try_join!(api.threads(), api.versions(), config)?;
        let pushes = Pushes {
            resolve_outdated_threads: project.resolves_outdated_threads,
            times: versions.iter().map(|version| version.created_at).collect(),
        };
        pushes.mark_resolutions(&mut threads);
        *lock(&self.pushes) = pushes;
        Ok(Some(MergeRequestSnapshot {
            fetch_hints: vec![
                links::head_ref(self.iid),
                format!("refs/heads/{}", merge_request.target_branch),
            ],
            clone_url: project.clone_url.clone(),
            git_logins: gitlab.token.git_logins(),
            merge_request,
            refs,
            versions,
            threads,
            target,
            config_file,
        }))
    }
}

/// `None` when the token cannot see it, as in a private fork.
async fn source_tip(gitlab: &GitLab, merge_request: &MergeRequest) -> Option<Sha> {
    let (project, branch) = (
        merge_request.source_project_id?,
        &merge_request.source_branch,
    );
    gitlab.branch_tip(project, branch).await.ok()?
}

/// Waits until the diff is of the newest push. `None` when this job is for a commit that a later push has replaced.
async fn wait_for_diff(
    gitlab: &GitLab,
    api: &MergeRequestApi,
    mut merge_request: MergeRequest,
    job: Option<&Sha>,
) -> Result<Option<(MergeRequest, DiffRefs)>> {
    let mut wait = FIRST_WAIT;
    for poll in 0..POLLS {
        let current = merge_request.refs.clone().filter(|refs| {
            merge_request
                .tip
                .as_ref()
                .is_none_or(|tip| *tip == refs.head)
        });
        if let Some(refs) = current {
            if job.is_none_or(|job| *job == refs.head) {
                return Ok(Some((merge_request, refs)));
            }
            // While the job's commit is the branch's tip or the newest version, the diff is only late.
            let versions = api.versions().await?;
            let is_jobs = |version: &Version| Some(&version.refs.head) == job;
            let is_late = versions.last().is_some_and(is_jobs)
                || source_tip(gitlab, &merge_request).await.as_ref() == job;
            if !is_late && versions.iter().any(is_jobs) {
                return Ok(None);
            } else if !is_late && poll >= POLLS_FOR_JOB {
                return Ok(Some((merge_request, refs)));
            }
        }
        tokio::time::sleep(wait).await;
        wait = (wait * 2).min(LONGEST_WAIT);
        merge_request = api.get().await?;
    }
    bail!(
        "GitLab has not prepared the merge request's diff after a minute. Check that it has commits, and run the job again."
    )
}
