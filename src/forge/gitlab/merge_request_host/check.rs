//! In central mode, the commit status that stands in for the job's exit code.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};

use super::GitLabMergeRequest;
use crate::domain::{Sha, digest};
use crate::forge::gitlab::MergeRequestApi;
use crate::forge::gitlab::status::{CommitStatus, Placement, StatusPlace, StatusState};
use crate::forge::merge_request::CheckStatus;
use crate::io::lock;

/// GitLab makes a push's pipeline within seconds, and a triggered job takes longer than that to start.
const PIPELINE_WAITS: [Duration; 3] = [
    Duration::from_secs(1),
    Duration::from_secs(2),
    Duration::from_secs(3),
];

/// Summaries store this digest, so the text that is hashed must not change.
fn status_key(commit: &Sha, pipeline: Option<u64>, status: &CommitStatus) -> String {
    let state = match status.state {
        StatusState::Running => "Running",
        StatusState::Success => "Success",
        StatusState::Failed => "Failed",
        StatusState::Canceled => "Canceled",
    };
    let said = format!(
        "{pipeline:?} CommitStatus {{ state: {state}, description: {:?} }}",
        status.description
    );
    digest([commit.as_str(), &said])
}

fn result(passes: bool, description: &str) -> CommitStatus {
    let state = if passes {
        StatusState::Success
    } else {
        StatusState::Failed
    };
    CommitStatus::new(state, description)
}

impl GitLabMergeRequest {
    pub(super) async fn set_status(
        &self,
        head: Option<&Sha>,
        status: CheckStatus,
    ) -> Result<String> {
        let api = self.api().await?;
        let digest = match status {
            CheckStatus::Running => {
                self.start_status(&api, head).await;
                return Ok(String::new());
            }
            CheckStatus::Abandoned => Ok(String::new()),
            CheckStatus::Result {
                passes,
                description,
                last_digest,
            } => {
                self.post_result(&api, head, &result(passes, &description), &last_digest)
                    .await
            }
            CheckStatus::Fallback {
                passes,
                description,
            } => {
                let status = result(passes, &description);
                self.post_fallback(&api, head, &status)
                    .await
                    .map(|()| String::new())
            }
        };
        // The result may have gone to a newer pipeline than the one that we hold.
        let left_running = lock(&self.running_status).take();
        if let Some(place) = left_running {
            let replaced = CommitStatus::new(StatusState::Canceled, "See the newer pipeline");
            self.post_status(&api, &place, &replaced).await?;
        }
        digest
    }

    /// `None` when a later push has its own review coming.
    async fn wait_for_pipeline(
        &self,
        api: &MergeRequestApi,
        head: Option<&Sha>,
        status: &CommitStatus,
    ) -> Result<Option<StatusPlace>> {
        let mut waits = PIPELINE_WAITS.into_iter();
        loop {
            let alone = match api.place_status(head).await? {
                Placement::At(place) => return Ok(Some(place)),
                Placement::Overtaken => return Ok(None),
                Placement::AwaitsPipeline(alone) => alone,
            };
            match waits.next().filter(|_| !self.cancel.is_cancelled()) {
                Some(wait) => tokio::time::sleep(wait).await,
                None if status.state != StatusState::Success && alone.is_some() => {
                    return Ok(alone);
                }
                None => bail!(
                    "this commit has no pipeline, and a status alone would pass for its tests. Run a pipeline, then add any comment."
                ),
            }
        }
    }

    async fn post_status(
        &self,
        api: &MergeRequestApi,
        place: &StatusPlace,
        status: &CommitStatus,
    ) -> Result<()> {
        let url = format!(
            "{}/-/merge_requests/{}",
            self.whole_project().await?.web_url,
            self.iid
        );
        api.set_status(place, status, &url).await.map_err(|error| {
            anyhow!(
                "{error}. For a fork, run the pipeline in the target project; for a protected source branch, let the token's user merge to it. Then add any comment."
            )
        })
    }

    async fn start_status(&self, api: &MergeRequestApi, head: Option<&Sha>) {
        let Ok(Placement::At(place)) = api.place_status(head).await else {
            return;
        };
        let running = CommitStatus::new(StatusState::Running, "Reviewing");
        // A refusal comes again with the result, and is told then.
        if place.pipeline.is_some() && self.post_status(api, &place, &running).await.is_ok() {
            *lock(&self.running_status) = Some(place);
        }
    }

    /// Whether our running status stands there, which the caller must then replace.
    fn take_running(&self, place: &StatusPlace) -> bool {
        lock(&self.running_status)
            .take_if(|earlier| earlier == place)
            .is_some()
    }

    async fn post_result(
        &self,
        api: &MergeRequestApi,
        head: Option<&Sha>,
        status: &CommitStatus,
        last_digest: &str,
    ) -> Result<String> {
        let Some(place) = self.wait_for_pipeline(api, head, status).await? else {
            return Ok(String::new());
        };
        // A pipeline that our own status made is no news.
        let key = status_key(
            &place.sha,
            place.pipeline.filter(|_| place.has_jobs),
            status,
        );
        let is_there = !self.take_running(&place)
            && match api.status_at(&place).await {
                Ok(last) => last.as_ref() == Some(status),
                Err(_) => key == last_digest,
            };
        if !is_there {
            self.post_status(api, &place, status).await?;
        }
        Ok(key)
    }

    async fn post_fallback(
        &self,
        api: &MergeRequestApi,
        head: Option<&Sha>,
        status: &CommitStatus,
    ) -> Result<()> {
        let Some(place) = self.wait_for_pipeline(api, head, status).await? else {
            return Ok(());
        };
        self.take_running(&place);
        let last = api.status_at(&place).await.ok().flatten();
        match last.map(|last| last.state) {
            Some(StatusState::Success | StatusState::Failed) => Ok(()),
            _ => self.post_status(api, &place, status).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_is_hashed_as_summaries_hold_it() {
        let commit = Sha::parse(&"a".repeat(40)).unwrap();
        let status = CommitStatus::new(StatusState::Success, "Approved");
        assert_eq!(status_key(&commit, Some(7), &status), "74bebee50dffa696");
    }
}
