//! Carries out a plan in GitLab, so that it can be killed after any write and run again.
//!
//! An approval is withdrawn first. Then come the threads, the lifting of a block, the summary, and a new vote.
//! The summary records coverage, so nothing counts as reviewed before its findings are posted.

mod threads;

use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::decide::marker;
use crate::decide::reconcile::{ReviewHistory, Vote};
use crate::domain::{Events, Sha, User};
use crate::forge::gitlab::{Approval, MergeRequestApi, WriteError};
use crate::sanitize::Sanitizer;

const ATTEMPTS: usize = 3;
/// After an unclear answer GitLab may still be at work, so reading waits a little.
const SETTLE: Duration = Duration::from_millis(500);

pub struct Publisher<'a> {
    pub api: &'a MergeRequestApi,
    pub project_path: &'a str,
    pub me: &'a User,
    /// The token is no person's, so every pending draft is a leftover of ours.
    pub is_bot: bool,
    pub bot_users: &'a [String],
    pub text: &'a Sanitizer,
    pub events: &'a Events,
}

pub fn fatal(error: WriteError) -> anyhow::Error {
    match error {
        WriteError::Unauthorized(setup) => setup.into(),
        other => anyhow!("{other}"),
    }
}

impl Publisher<'_> {
    pub async fn history(&self) -> Result<ReviewHistory> {
        Ok(ReviewHistory::read(
            self.api.threads().await?,
            self.me,
            self.bot_users,
        ))
    }

    /// A write that GitLab refuses costs a warning: the review stands without it.
    fn tolerate(&self, result: Result<(), WriteError>) -> Result<bool> {
        match result {
            Ok(()) => Ok(true),
            Err(WriteError::Refused(why)) => {
                self.events.warn(why);
                Ok(false)
            }
            Err(other) => Err(fatal(other)),
        }
    }

    /// Edits our summary in place, or posts the first.
    pub async fn summary(&self, body: &str, history: &ReviewHistory) -> Result<()> {
        let mut existing = history.own_summary().map(|note| note.id);
        let mut attempt = 0;
        loop {
            let result = match existing {
                Some(note) => self.api.edit_note(note, body).await,
                None => self.api.post_note(body).await.map(drop),
            };
            attempt += 1;
            match result {
                Ok(()) => return Ok(()),
                Err(error @ (WriteError::Unauthorized(_) | WriteError::Unsent(_))) => {
                    return Err(fatal(error));
                }
                Err(error) if attempt == ATTEMPTS => return Err(fatal(error)),
                Err(_) => tokio::time::sleep(SETTLE).await,
            }
            let now = self.history().await?;
            if now
                .own_summary()
                .is_some_and(|note| marker::line_of(&note.body) == marker::line_of(body))
            {
                return Ok(());
            }
            existing = now.own_summary().map(|note| note.id);
        }
    }

    /// Whether the vote was cast.
    pub async fn vote(&self, vote: Vote, head: &Sha) -> Result<bool> {
        match vote {
            // An approval that stays on code we do not vouch for is no mere warning.
            Vote::Unapprove => self.api.unapprove().await.map(|()| true).map_err(fatal),
            Vote::WithdrawChangeRequest(_) => {
                self.tolerate(self.api.withdraw_change_request(self.project_path).await)
            }
            Vote::RequestChanges => self.request_changes().await,
            Vote::Approve => match self.api.approve(self.me, head).await.map_err(fatal)? {
                Approval::Given => Ok(true),
                Approval::HeadMoved => Ok(false),
                Approval::NotAllowed(why) => self.tolerate(Err(WriteError::Refused(why))),
            },
        }
    }

    async fn request_changes(&self) -> Result<bool> {
        for _ in 1..ATTEMPTS {
            match self.api.request_changes(self.project_path).await {
                Err(WriteError::Unclear(_)) => tokio::time::sleep(SETTLE).await,
                other => return self.tolerate(other),
            }
            if self.history().await?.standing_block().is_some() {
                return Ok(true);
            }
        }
        self.tolerate(self.api.request_changes(self.project_path).await)
    }
}
