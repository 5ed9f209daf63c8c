//! In central mode, the commit status that stands in for the job's exit code.
//!
//! Trouble with it is only ever a warning: the review is posted all the same, and the next event tries again.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};

use super::Run;
use crate::config::Mode;
use crate::domain::{Report, Sha, digest};
use crate::forge::gitlab::{CommitStatus, MergeRequestApi, Placement, StatusPlace, StatusState};
use crate::view::render;

/// GitLab makes a push's pipeline within seconds, and a triggered job takes longer than that to start.
const PIPELINE_WAITS: [Duration; 3] = [
    Duration::from_secs(1),
    Duration::from_secs(2),
    Duration::from_secs(3),
];

pub struct CommitCheck<'a> {
    run: &'a Run,
    api: MergeRequestApi,
    /// `None` when the run ended before it knew.
    head: Option<Sha>,
    url: String,
    /// Where a status is running, which must be ended there.
    announced: Option<StatusPlace>,
}

fn state_of(passes: bool) -> StatusState {
    if passes {
        StatusState::Success
    } else {
        StatusState::Failed
    }
}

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

fn unset(error: &anyhow::Error) -> String {
    format!("The commit status was not set, so it does not gate this merge: {error:#}")
}

impl<'a> CommitCheck<'a> {
    pub fn new(run: &'a Run, api: MergeRequestApi, head: Option<Sha>, url: String) -> Self {
        Self {
            run,
            api,
            head,
            url,
            announced: None,
        }
    }

    /// `None` when a later push has its own review coming.
    async fn place(&self, passes: bool) -> Result<Option<StatusPlace>> {
        let mut waits = PIPELINE_WAITS.into_iter();
        loop {
            let alone = match self.api.place_status(self.head.as_ref()).await? {
                Placement::At(place) => return Ok(Some(place)),
                Placement::Overtaken => return Ok(None),
                Placement::AwaitsPipeline(alone) => alone,
            };
            match waits.next().filter(|_| !self.run.cancel.is_cancelled()) {
                Some(wait) => tokio::time::sleep(wait).await,
                None if !passes && alone.is_some() => return Ok(alone),
                None => bail!(
                    "this commit has no pipeline, and a status alone would pass for its tests. Run a pipeline, then add any comment."
                ),
            }
        }
    }

    async fn post(&self, place: &StatusPlace, status: &CommitStatus) -> Result<()> {
        let result = self.api.set_status(place, status, &self.url).await;
        result.map_err(|error| {
            anyhow!(
                "{error}. For a fork, run the pipeline in the target project; for a protected source branch, let the token's user merge to it. Then add any comment."
            )
        })
    }

    /// Holds the merge while the review runs.
    pub async fn announce(&mut self) {
        let Ok(Placement::At(place)) = self.api.place_status(self.head.as_ref()).await else {
            return;
        };
        let running = CommitStatus::new(StatusState::Running, "Reviewing");
        // A refusal comes again with the result, and is told then.
        if place.pipeline.is_some() && self.post(&place, &running).await.is_ok() {
            self.announced = Some(place);
        }
    }

    /// Ends a running status that no result will follow.
    pub async fn abandon(&mut self) {
        let Some(place) = self.announced.take() else {
            return;
        };
        let replaced = CommitStatus::new(StatusState::Canceled, "See the newer pipeline");
        if let Err(error) = self.post(&place, &replaced).await {
            self.run.events.warn(unset(&error));
        }
    }

    /// Posts the result unless it is there already. `posted` is what the last call returned.
    pub async fn close(&mut self, report: &mut Report, posted: &str) -> String {
        let (verdict, sentence) = render::headline(report);
        let state = state_of(report.exit_code() == 0 || report.advisory);
        let status = CommitStatus::new(state, &format!("{verdict}: {sentence}"));
        let result = self.conclude(&status, posted).await;
        self.abandon().await;
        result.unwrap_or_else(|error| {
            self.run.events.warn(unset(&error));
            report.warnings.push(unset(&error));
            String::new()
        })
    }

    async fn conclude(&mut self, status: &CommitStatus, posted: &str) -> Result<String> {
        let Some(place) = self.place(status.state == StatusState::Success).await? else {
            return Ok(String::new());
        };
        let running = self.announced.take_if(|earlier| *earlier == place);
        // A pipeline that our own status made is no news.
        let pipeline = place.pipeline.filter(|_| place.has_jobs);
        let key = status_key(&place.sha, pipeline, status);
        let standing = running.is_none()
            && match self.api.status_at(&place).await {
                Ok(last) => last.as_ref() == Some(status),
                Err(_) => key == posted,
            };
        if !standing {
            self.post(&place, status).await?;
        }
        Ok(key)
    }

    /// For a run that has learnt nothing: a result that the pipeline already has stays.
    pub async fn fill_in(&mut self, passes: bool, description: &str) {
        let result = async {
            let Some(place) = self.place(passes).await? else {
                return Ok(());
            };
            self.announced.take_if(|earlier| *earlier == place);
            let last = self.api.status_at(&place).await.ok().flatten();
            match last.map(|last| last.state) {
                Some(StatusState::Success | StatusState::Failed) => Ok(()),
                _ => {
                    let status = CommitStatus::new(state_of(passes), description);
                    self.post(&place, &status).await
                }
            }
        };
        if let Err(error) = result.await {
            self.run.events.warn(unset(&error));
        }
        self.abandon().await;
    }
}

/// After an error that left nothing published, so that passing tests alone do not let an unread push merge.
pub async fn hold(run: &Run, api: MergeRequestApi, report: &Report) {
    // Set only once the project has passed the allow-list.
    let Some(merge_request) = &report.merge_request else {
        return;
    };
    let operator = run.policy(None).map(|policy| policy.config.review.mode);
    let advisory = report.advisory || operator.is_ok_and(|mode| mode == Mode::Advisory);
    CommitCheck::new(run, api, None, merge_request.url.clone())
        .fill_in(
            advisory,
            "Not reviewed: the run failed. Add any comment to try again.",
        )
        .await;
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
