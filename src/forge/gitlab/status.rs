//! The commit status that gates a merge when the review runs in another project.
//!
//! GitLab adds a status to a pipeline only if it is posted for that pipeline's own commit, in that pipeline's project.
//! Otherwise it makes a pipeline of the status alone, which "Pipelines must succeed" takes for the tests.

use ::gitlab::api::projects::repository::commits::{CommitStatusState, CreateCommitStatus};
use anyhow::Result;
use backon::Retryable;
use http::StatusCode;
use serde::Deserialize;

use super::endpoint::{Custom, built};
use super::{MergeRequestApi, ProjectRef, WriteError, wire};
use crate::domain::Sha;

const NAME: &str = "tribunal";
/// GitLab's limit on the description and on the URL.
const MAX_CHARS: usize = 255;
const RETRIES: u32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StatusState {
    Running,
    Success,
    Failed,
    Canceled,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CommitStatus {
    pub state: StatusState,
    pub description: String,
}

/// Where a status counts for the merge request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StatusPlace {
    /// A fork, if its pipeline runs there.
    pub project: u64,
    /// In a merged-results pipeline, the merge commit.
    pub sha: Sha,
    pub pipeline: Option<u64>,
    /// The branch of the pipeline that GitLab is to make, when there is none to join.
    pub branch: Option<String>,
    /// GitLab CI runs the pipeline, so it is more than a collection of statuses.
    pub has_jobs: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Placement {
    At(StatusPlace),
    /// The project has CI, and no pipeline for this commit yet. A failure hides no tests, so it may stand there.
    AwaitsPipeline(Option<StatusPlace>),
    /// The commit is no longer the merge request's head.
    Overtaken,
}

#[derive(Deserialize)]
struct WireMergeRequest {
    sha: Option<String>,
    source_project_id: Option<u64>,
    source_branch: String,
    target_branch: String,
    head_pipeline: Option<WirePipeline>,
}

#[derive(Deserialize)]
struct WirePipeline {
    id: u64,
    project_id: Option<u64>,
    sha: Sha,
    #[serde(rename = "ref")]
    reference: Option<String>,
    source: Option<String>,
}

impl WirePipeline {
    fn has_jobs(&self) -> bool {
        self.source.as_deref() != Some("external")
    }
}

#[derive(Deserialize)]
struct WireCommit {
    parent_ids: Vec<Sha>,
}

#[derive(Deserialize)]
struct WireStatus {
    id: u64,
    name: Option<String>,
    status: String,
    description: Option<String>,
    pipeline_id: Option<u64>,
}

impl MergeRequestApi {
    /// Where a status about `reviewed` belongs at this moment. `None` stands for whatever the head is.
    pub async fn place_status(&self, reviewed: Option<&Sha>) -> Result<Placement> {
        let now: WireMergeRequest = self.gitlab.fetch(&Custom::get(self.path(""))).await?;
        let head = wire::sha(&now.sha).or(reviewed.cloned());
        let Some(head) = head.filter(|head| reviewed.is_none_or(|reviewed| reviewed == head))
        else {
            return Ok(Placement::Overtaken);
        };
        if let Some(pipeline) = &now.head_pipeline {
            let project = pipeline.project_id.unwrap_or(self.project);
            if pipeline.sha == head || self.tests_merge_of(project, pipeline, &head).await? {
                let place = StatusPlace {
                    project,
                    sha: pipeline.sha.clone(),
                    pipeline: Some(pipeline.id),
                    branch: None,
                    has_jobs: pipeline.has_jobs(),
                };
                let stands_for_tests = !place.has_jobs
                    && self.configures_ci(&head, &now.target_branch).await?
                    && self.holds_only_ours(&place).await?;
                return Ok(match stands_for_tests {
                    true => Placement::AwaitsPipeline(Some(place)),
                    false => Placement::At(place),
                });
            }
        }
        let had_jobs = now.head_pipeline.iter().any(WirePipeline::has_jobs);
        let has_ci = self.configures_ci(&head, &now.target_branch).await?;
        // A fork's branch names mean something else in the target project.
        let alone = StatusPlace {
            project: now.source_project_id.unwrap_or(self.project),
            sha: head,
            pipeline: None,
            branch: now.source_project_id.map(|_| now.source_branch),
            has_jobs: false,
        };
        Ok(match had_jobs || has_ci {
            // Without a CI file, a later run could not tell that our own pipeline must not turn green.
            true => Placement::AwaitsPipeline(has_ci.then_some(alone)),
            false => Placement::At(alone),
        })
    }

    /// Whether no outside CI system reports to that pipeline.
    async fn holds_only_ours(&self, place: &StatusPlace) -> Result<bool> {
        let all = self.statuses(place, "").await?;
        Ok(all.iter().all(|each| each.name.as_deref() == Some(NAME)))
    }

    async fn statuses(&self, place: &StatusPlace, query: &str) -> Result<Vec<WireStatus>> {
        let path = format!(
            "projects/{}/repository/commits/{}/statuses{query}",
            place.project, place.sha
        );
        let mut all: Vec<WireStatus> = self.gitlab.list(&Custom::get(path), None).await?;
        all.retain(|status| {
            let pipelines = status.pipeline_id.zip(place.pipeline);
            pipelines.is_none_or(|(its, ours)| its == ours)
        });
        Ok(all)
    }

    /// The API does not say which push a merged-results pipeline is for, but its commit's parents do.
    async fn tests_merge_of(
        &self,
        project: u64,
        pipeline: &WirePipeline,
        head: &Sha,
    ) -> Result<bool> {
        let reference = pipeline.reference.as_deref().unwrap_or_default();
        if !reference.starts_with("refs/merge-requests/") || reference.ends_with("/head") {
            return Ok(false);
        }
        let path = format!("projects/{project}/repository/commits/{}", pipeline.sha);
        let commit: Option<WireCommit> = self.gitlab.find(&Custom::get(path)).await?;
        Ok(commit.is_some_and(|commit| commit.parent_ids.contains(head)))
    }

    /// The target counts too, or deleting the file would trade the tests for our status.
    async fn configures_ci(&self, head: &Sha, target_branch: &str) -> Result<bool> {
        let gitlab = &self.gitlab;
        let project = gitlab.project(&ProjectRef::Id(self.project)).await?;
        let Some(file) = &project.ci_file else {
            return Ok(true);
        };
        let target = gitlab.branch_tip(self.project, target_branch).await?;
        for commit in target.iter().chain([head]) {
            if gitlab.file_at(self.project, commit, file).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The status of our name that counts there now.
    pub async fn status_at(&self, place: &StatusPlace) -> Result<Option<CommitStatus>> {
        let here = self.statuses(place, &format!("?name={NAME}")).await?;
        Ok(here
            .into_iter()
            .max_by_key(|status| status.id)
            .map(|last| CommitStatus {
                state: match last.status.as_str() {
                    "success" => StatusState::Success,
                    "failed" => StatusState::Failed,
                    "running" | "pending" => StatusState::Running,
                    _ => StatusState::Canceled,
                },
                description: last.description.unwrap_or_default(),
            }))
    }

    pub async fn set_status(
        &self,
        place: &StatusPlace,
        status: &CommitStatus,
        url: &str,
    ) -> Result<(), WriteError> {
        let (state, unchanged) = match status.state {
            StatusState::Running => (CommitStatusState::Running, "from :running"),
            StatusState::Success => (CommitStatusState::Success, "from :success"),
            StatusState::Failed => (CommitStatusState::Failed, "from :failed"),
            StatusState::Canceled => (CommitStatusState::Canceled, "from :canceled"),
        };
        let mut builder = CreateCommitStatus::builder();
        builder
            .project(place.project)
            .commit(place.sha.as_str())
            .state(state)
            .name(NAME)
            .description(&status.description);
        if url.len() <= MAX_CHARS {
            builder.target_url(url);
        }
        if let Some(pipeline) = place.pipeline {
            builder.pipeline_id(pipeline);
        }
        if let Some(branch) = &place.branch {
            builder.ref_(branch);
        }
        let endpoint = built(builder.build());
        let pause = self.gitlab.pause;
        let sent = (|| self.gitlab.send(&endpoint))
            .retry((1..=RETRIES).map(move |retry| pause * 2 * retry))
            // Only the last status of a name counts, so a second copy does no harm.
            .when(|failure| failure.is(StatusCode::CONFLICT) || failure.is_unclear())
            .await;
        match sent {
            Ok(_) => Ok(()),
            Err(failure)
                if failure.is(StatusCode::BAD_REQUEST) && failure.said.contains(unchanged) =>
            {
                Ok(())
            }
            Err(failure) => Err(failure.about("set a status in this pipeline")),
        }
    }
}

impl CommitStatus {
    pub fn new(state: StatusState, description: &str) -> Self {
        let description = description.chars().take(MAX_CHARS).collect();
        Self { state, description }
    }
}
