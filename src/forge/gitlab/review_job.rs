//! Retries one job of a merge request's head pipeline. A new pipeline would run every other job again.

use anyhow::{Result, bail};
use chrono::TimeDelta;
use http::StatusCode;
use serde::Deserialize;
use tokio::time::sleep;

use super::MergeRequestApi;
use super::endpoint::Custom;
use crate::config::Environment;
use crate::domain::{Events, SetupError, Time};
use crate::forge::merge_request::JobRestart;

/// In multiples of the client's pause, which makes 10 seconds.
const LONGEST_WAIT: u32 = 40;

#[derive(Deserialize)]
struct WithPipeline {
    state: String,
    head_pipeline: Option<HeadPipeline>,
}

#[derive(Deserialize)]
struct HeadPipeline {
    id: u64,
    project_id: Option<u64>,
}

#[derive(Deserialize)]
struct WireJob {
    id: u64,
    name: String,
    status: String,
    started_at: Option<Time>,
    web_url: String,
}

impl MergeRequestApi {
    pub(super) async fn restart_job(
        &self,
        name: &str,
        env: &Environment,
        events: &Events,
    ) -> Result<JobRestart> {
        // GitLab makes this pipeline after the comment or its edit, and gives the time in whole seconds.
        let heard = env
            .get("CI_PIPELINE_CREATED_AT")
            .and_then(|text| text.parse::<Time>().ok());
        let heard = heard.map(|time| time + TimeDelta::seconds(1));
        let (mut refused, mut waits) = (None, 0);
        loop {
            let job = match self.review_job(name).await? {
                Ok(job) => job,
                Err(nothing) => return Ok(nothing),
            };
            let started_later = job
                .started_at
                .zip(heard)
                .is_some_and(|(started, heard)| started > heard);
            match job.status.as_str() {
                "running" | "success" | "failed" if started_later => {
                    return Ok(JobRestart::Needless(
                        "the review job has started since the comment was written",
                    ));
                }
                // It may have read the comments already, and GitLab retries only a job that has ended.
                "running" | "canceling" => {
                    if waits == 0 {
                        events.info(format!("Waiting for {} to end.", job.web_url));
                    }
                    waits += 1;
                    sleep(self.gitlab.pause * LONGEST_WAIT.min(waits * 4)).await;
                }
                "success" | "failed" | "canceled" => {
                    let retry =
                        Custom::post(format!("projects/{}/jobs/{}/retry", self.project, job.id));
                    match self.gitlab.fetch::<WireJob>(&retry).await {
                        Ok(new) => return Ok(JobRestart::Started(new.web_url)),
                        // Another comment's listener may have been quicker, or our call may have arrived.
                        Err(failure)
                            if (failure.is(StatusCode::FORBIDDEN) || failure.is_unclear())
                                && refused.replace(job.id) != Some(job.id) => {}
                        Err(failure) if failure.is(StatusCode::FORBIDDEN) => {
                            bail!(SetupError(format!(
                                "GitLab does not let the bot retry {}. The bot needs the role Developer, and on a protected source branch the right to merge into that branch.",
                                job.web_url
                            )))
                        }
                        Err(failure) => return Err(failure.into()),
                    }
                }
                "manual" | "skipped" => {
                    let (url, status) = (job.web_url, job.status);
                    return Ok(JobRestart::Impossible(format!(
                        "The review job is {status}, so a person has to start it: {url}"
                    )));
                }
                _ => {
                    return Ok(JobRestart::Needless(
                        "the review job is waiting to start, and will read the comment",
                    ));
                }
            }
        }
    }

    async fn review_job(&self, name: &str) -> Result<Result<WireJob, JobRestart>> {
        let impossible = |text: String| Ok(Err(JobRestart::Impossible(text)));
        let found: WithPipeline = self.gitlab.fetch(&Custom::get(self.path(""))).await?;
        let pipeline = match found.head_pipeline {
            _ if found.state != "opened" => {
                return Ok(Err(JobRestart::Needless("the merge request is not open")));
            }
            None => return impossible("The merge request has no pipeline. Run one.".to_owned()),
            Some(pipeline) if pipeline.project_id.is_some_and(|id| id != self.project) => {
                return impossible(
                    "The merge request's pipeline is in a fork. Run one in this project."
                        .to_owned(),
                );
            }
            Some(pipeline) => pipeline.id,
        };
        let endpoint = Custom::get(format!(
            "projects/{}/pipelines/{pipeline}/jobs",
            self.project
        ));
        let jobs: Vec<WireJob> = self.gitlab.list(&endpoint, None).await?;
        match jobs
            .into_iter()
            .filter(|job| job.name == name)
            .max_by_key(|job| job.id)
        {
            Some(job) => Ok(Ok(job)),
            None => impossible(format!(
                "The merge request's pipeline has no job named {name:?}. Run a new pipeline, or correct the listener's input `review-job`."
            )),
        }
    }
}
