//! Carries out the planned writes, and records only what the forge has confirmed.

use std::time::Duration;

use anyhow::Result;

use super::approval::{check_not_set, unapprove};
use super::plan::{CheckUpdate, Write};
use super::summary::SummaryExtras;
use crate::config::ReviewSettings;
use crate::decide::reconcile::ReviewHistory;
use crate::domain::{RunEvent, Vote};
use crate::forge::merge_request::{CheckStatus, WriteError};
use crate::review::open::OpenedMergeRequest;
use crate::review::result::Reconciled;
use crate::review::{Run, StageResult};
use crate::sanitize::{Redactor, Sanitizer};
use crate::view::render;

pub(super) const ATTEMPTS: usize = 3;
/// After an unclear answer the forge may still be at work, so reading waits a little.
pub(super) const READ_BACK_DELAY: Duration = Duration::from_millis(500);
const WRITE_SUMMARY: &str = "write the summary";

pub struct Publisher<'a> {
    pub run: &'a Run,
    pub settings: &'a ReviewSettings,
    pub opened: &'a OpenedMergeRequest,
    /// `None` when the code was not examined.
    pub reconciled: Option<&'a Reconciled>,
    pub text: Sanitizer,
}

impl<'a> Publisher<'a> {
    pub fn new(
        run: &'a Run,
        settings: &'a ReviewSettings,
        opened: &'a OpenedMergeRequest,
        reconciled: Option<&'a Reconciled>,
        redactor: &Redactor,
    ) -> Self {
        let standards = reconciled
            .iter()
            .flat_map(|each| &each.rules)
            .filter_map(|rule| rule.url.clone());
        let links = standards
            .chain([opened.project.forge_url.clone()])
            .collect();
        Self {
            run,
            settings,
            opened,
            reconciled,
            text: Sanitizer::new(redactor.clone(), links),
        }
    }

    /// A dry run.
    pub fn list(&self, writes: &[Write], history: &ReviewHistory) {
        for write in writes {
            match write {
                Write::Vote(vote) => self.wrote(render::describe_vote(vote)),
                Write::Answers(answers) => answers
                    .iter()
                    .for_each(|each| self.wrote(render::describe_answer(each))),
                Write::Threads(actions) => actions
                    .iter()
                    .for_each(|each| self.wrote(render::describe_action(each))),
                Write::Summary if self.summary_is_due(history, &SummaryExtras::of(history)) => {
                    self.wrote(WRITE_SUMMARY)
                }
                Write::Summary | Write::Spend | Write::Check(_) => {}
            }
        }
    }

    pub async fn apply(&self, writes: &[Write], history: ReviewHistory) -> Result<()> {
        if writes
            .iter()
            .any(|write| !matches!(write, Write::Check(_) | Write::Spend))
        {
            self.run.events.emit(RunEvent::Step("Publishing"));
            self.run.log.record(StageResult::Posting);
        }
        let applied = self.apply_in_order(writes, history).await;
        // A passing check may be there already, and must not outlive this failure.
        if let Err(error) = &applied
            && writes.contains(&Write::Check(CheckUpdate::ThisResult))
        {
            self.run.log.fail(error);
            self.set_check(CheckUpdate::ThisResult, "").await;
        }
        applied
    }

    async fn apply_in_order(&self, writes: &[Write], mut history: ReviewHistory) -> Result<()> {
        let approves = writes
            .iter()
            .any(|write| matches!(write, Write::Vote(Vote::Approve(_))));
        let mut extras = SummaryExtras::of(&history);
        let mut read_back = None;
        for write in writes {
            match write {
                // If it fails the run fails, and the findings are posted all the more.
                Write::Vote(Vote::Unapprove) => {
                    if let Err(error) = unapprove(self.run, self.opened.host()).await {
                        self.run.log.fail(&error);
                    }
                }
                Write::Answers(answers) => history = self.post_answers(answers, history).await?,
                Write::Threads(actions) => history = self.post_threads(actions, history).await?,
                Write::Vote(vote @ Vote::WithdrawChangeRequest(note)) => {
                    match self.cast(vote).await? {
                        None => extras.last_withdrawn_block = *note,
                        // An approval lifts it too.
                        Some(_) if approves => {}
                        Some(refusal) => extras.refused_votes.push(self.warn_of(&refusal)),
                    }
                }
                Write::Check(update) => {
                    extras.check_digest = self.set_check(*update, &extras.check_digest).await
                }
                Write::Summary => {
                    if self.summary_is_due(&history, &extras) {
                        self.write_summary(
                            &history,
                            &extras,
                            history.own_summary().map(|note| note.id),
                        )
                        .await?;
                        self.wrote(WRITE_SUMMARY);
                        self.drop_private_note().await;
                        // Only a look for another job's notes: a block must not wait for it.
                        read_back = self.opened.read_history().await.ok();
                    }
                    self.remove_duplicates(read_back.as_ref().unwrap_or(&history))
                        .await?;
                }
                Write::Spend => {
                    if self.update_stored_state(&history, &[]).await? {
                        self.drop_private_note().await;
                    }
                }
                Write::Vote(Vote::Approve(_))
                    if read_back
                        .as_ref()
                        .is_some_and(|now| self.another_job_objects(&history, now)) =>
                {
                    let summary = read_back
                        .as_ref()
                        .and_then(|now| Some(now.own_summary()?.id));
                    self.write_summary(&history, &extras, summary).await?;
                }
                Write::Vote(vote) => {
                    let Some(refusal) = self.cast(vote).await? else {
                        continue;
                    };
                    extras.refused_votes.push(self.warn_of(&refusal));
                    if writes.contains(&Write::Summary) {
                        let summary = self
                            .opened
                            .read_history()
                            .await?
                            .own_summary()
                            .map(|note| note.id);
                        self.write_summary(&history, &extras, summary).await?;
                    }
                }
            }
        }
        Ok(())
    }

    /// If it stays, a vote may publish it, and the next run deletes it.
    async fn drop_private_note(&self) {
        self.opened.host().set_private_note(None).await.ok();
    }

    pub(super) fn wrote(&self, action: impl Into<String>) {
        self.run.log.record(StageResult::Wrote(action.into()));
    }

    /// The review stands without a write that the forge refuses, and says so.
    pub(super) fn warn_of(&self, refusal: &WriteError) -> String {
        self.run.warn(refusal.to_string());
        refusal.to_string()
    }

    /// Returns the forge's refusal, if there was one.
    async fn cast(&self, vote: &Vote) -> Result<Option<WriteError>> {
        let mut attempt = 1;
        loop {
            match self.opened.host().vote(vote).await {
                Ok(()) => break,
                Err(error) if error.is_refusal() => return Ok(Some(error)),
                Err(WriteError::Unclear(_))
                    if *vote == Vote::RequestChanges && attempt < ATTEMPTS =>
                {
                    attempt += 1
                }
                Err(error) => return Err(error.fatal()),
            }
            tokio::time::sleep(READ_BACK_DELAY).await;
            if self.opened.read_history().await?.standing_block().is_some() {
                break;
            }
        }
        self.wrote(render::describe_vote(vote));
        Ok(None)
    }

    /// Trouble with it is only a warning: the review is posted all the same, and the next event tries again.
    async fn set_check(&self, update: CheckUpdate, last_digest: &str) -> String {
        let report = self.run.log.report();
        let (verdict, sentence) = render::headline(&report);
        let status = match update {
            CheckUpdate::Abandoned => CheckStatus::Abandoned,
            CheckUpdate::ThisResult => CheckStatus::Result {
                passes: report.exit_code() == 0 || report.advisory,
                description: format!("{verdict}: {sentence}"),
                last_digest: last_digest.to_owned(),
            },
            CheckUpdate::EarlierResult => CheckStatus::Fallback {
                passes: !report.blocks(),
                description: "The earlier review of this commit stands.".to_owned(),
            },
        };
        let set = self
            .opened
            .host()
            .set_check(Some(&self.opened.snapshot.refs.head), status)
            .await;
        set.unwrap_or_else(|error| {
            self.run.warn(check_not_set(&error));
            String::new()
        })
    }
}
