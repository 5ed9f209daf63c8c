//! Looks at a project's newest merge requests, to see whether reviews happen.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::commands::scan::untrusted_author;
use crate::config::{Config, ReviewWhen};
use crate::decide::reconcile::ReviewHistory;
use crate::decide::skip::skip_reason;
use crate::domain::{Checks, RunFailure, Time, User};
use crate::forge::project::{JobSearch, MergeRequestQuery, Project, ProjectHost};

pub const SUBJECT: &str = "last review";
const NEWEST: usize = 5;

#[derive(Default)]
pub struct RecentReviews {
    /// Of the newest merge request that has one.
    pub last: Option<LastReview>,
    /// How many newer merge requests should have had a review.
    unreviewed: usize,
    /// The users whose markers were met, and do not count.
    untrusted: BTreeSet<String>,
}

pub struct LastReview {
    pub at: Time,
    pub url: String,
    pub failure: Option<RunFailure>,
}

impl RecentReviews {
    pub async fn read(
        host: &dyn ProjectHost,
        project: &Project,
        me: &User,
        bot_users: &[String],
        config: &Config,
    ) -> Result<Self> {
        let query = MergeRequestQuery {
            scope: &project.path,
            limit: Some(NEWEST),
            ..MergeRequestQuery::default()
        };
        let mut recent = Self::default();
        for merge_request in host.merge_requests(query).await? {
            let history = ReviewHistory::read(host.threads(&merge_request).await?, me, bot_users);
            recent
                .untrusted
                .extend(untrusted_author(&history).map(str::to_owned));
            if let Some(run) = history.state.runs.last() {
                recent.last = Some(LastReview {
                    at: run.at,
                    url: merge_request.web_url,
                    failure: history.state.failure,
                });
                break;
            }
            let is_due = config.review.when != ReviewWhen::Requested
                && skip_reason(&merge_request, config).is_none();
            recent.unreviewed += usize::from(is_due);
        }
        Ok(recent)
    }

    /// A job that cannot start or cannot sign in leaves no word on any merge request.
    pub fn have_stopped(&self) -> bool {
        self.unreviewed == NEWEST
    }

    pub fn report(&self, checks: &mut Checks) {
        for user in &self.untrusted {
            checks.warning(SUBJECT, match user.as_str() {
                // GitLab hands the notes of every deleted user to this one.
                "ghost" => "Earlier reviews belong to a deleted user, so their findings would be posted again. GitLab deletes the user of an expired or revoked access token: rotate the token in time, or use a service account.".to_owned(),
                _ => format!("Reviews by {user} are not counted as ours. If that is your review bot, add it to gitlab.bot_users, or pass --bot-user {user}."),
            });
        }
        let Some(LastReview { at, url, failure }) = &self.last else {
            return match self.unreviewed {
                NEWEST => checks.warning(SUBJECT, format!(
                    "None of the {NEWEST} newest merge requests has a review. If the set-up is not new, read the log of a review job."
                )),
                _ => checks.fine(SUBJECT, "There is none yet."),
            };
        };
        let day = at.date_naive();
        match failure {
            None => checks.fine(SUBJECT, format!("It was on {day}: {url}")),
            Some(RunFailure::Setup) => checks.warning(SUBJECT, format!(
                "The review of {url} failed on {day}, because of a key or a setting. Its summary says who can fix that."
            )),
            Some(RunFailure::Unfinished) => checks.warning(SUBJECT, format!(
                "The review of {url} did not finish on {day}. Its summary says why."
            )),
        }
    }

    /// Says what it means if the search found no job. `is_fatal` is false where a review by hand may be all that is wanted.
    pub fn report_absent_job(&self, search: &JobSearch, is_fatal: bool, checks: &mut Checks) {
        let absence = match search {
            JobSearch::NoFile(path) => format!("There is no {path}, and so no review job"),
            JobSearch::NoJob(path) => format!("No job in {path} runs `tribunal review`"),
            JobSearch::Found(_) | JobSearch::Broken | JobSearch::Unknown => return,
        };
        let cure = "`tribunal init` adds the job. If central mode reviews this project, run `tribunal doctor --central URL` in a job of the trusted project.";
        match &self.last {
            Some(_) if is_fatal && self.unreviewed > 0 => checks.problem(
                "pipeline",
                format!("{absence}, and the newest merge request has no review. {cure}"),
            ),
            Some(_) => checks.warning(
                "pipeline",
                format!("{absence}, so its reviews come from elsewhere or have stopped. {cure}"),
            ),
            None if is_fatal => checks.problem(
                "pipeline",
                format!("{absence}, so merge requests are not reviewed. {cure}"),
            ),
            None => checks.warning(
                "pipeline",
                format!("{absence}, so no pipeline starts a review. {cure}"),
            ),
        }
    }
}
