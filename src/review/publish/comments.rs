//! Posts threads, replies and answers, and believes only what it then reads back.

use anyhow::{Result, bail};

use super::apply::{ATTEMPTS, Publisher};
use crate::decide::answer::CommentAnswer;
use crate::decide::marker;
use crate::decide::reconcile::{ReviewHistory, ThreadAction};
use crate::domain::{PublishedFinding, Rule, Thread};
use crate::forge::merge_request::{CommentPlace, Delivery, NewComment, WriteError};
use crate::review::StageResult;
use crate::view::render;

struct Post {
    comment: NewComment,
    /// For the report, once the comment has arrived.
    action: String,
    /// What to send instead if a firewall refuses the text.
    shorter: Option<String>,
}

impl Publisher<'_> {
    /// Returns the history as it stands afterwards. A finding whose thread is refused stands in the summary.
    pub(super) async fn post_threads(
        &self,
        actions: &[ThreadAction],
        before: ReviewHistory,
    ) -> Result<ReviewHistory> {
        self.opened.host().discard_unsent().await?;
        let posts = actions
            .iter()
            .filter_map(|action| self.post_for(action, &before))
            .collect();
        let now = self.send(posts, before, true).await?;
        for action in actions {
            match action {
                ThreadAction::Reply {
                    thread, resolve, ..
                } => drop(self.set_resolved(&now, thread, *resolve).await?),
                ThreadAction::SetResolved { thread, resolved } => {
                    if self.set_resolved(&now, thread, *resolved).await? {
                        self.wrote(render::describe_action(action));
                    }
                }
                ThreadAction::OpenThread { .. } => {}
            }
        }
        let mut findings = self.run.log.report().findings;
        now.note_publication(&mut findings);
        self.run.log.record(StageResult::Findings(findings));
        Ok(now)
    }

    /// One by one, because a batch would reopen or resolve the threads that they are in.
    pub(super) async fn post_answers(
        &self,
        answers: &[CommentAnswer],
        before: ReviewHistory,
    ) -> Result<ReviewHistory> {
        let report = self.run.log.report();
        let post = |answer: &CommentAnswer| {
            let place = answer.thread.clone().map_or(CommentPlace::Note, |thread| {
                let resolved = is_resolved(&before, &thread);
                CommentPlace::Reply {
                    thread,
                    was_resolved: resolved,
                    resolve: resolved,
                }
            });
            Post {
                comment: NewComment {
                    body: render::answer_note(
                        answer,
                        &report,
                        &self.opened.account.user.username,
                        &self.text,
                    ),
                    place,
                },
                action: render::describe_answer(answer),
                shorter: None,
            }
        };
        let posts = answers.iter().map(post).collect();
        // A reply turns a plain comment into a thread, and our answer must not be what stops a merge.
        let is_answered = |thread: &&Thread| {
            answers
                .iter()
                .any(|each| each.thread.as_ref() == Some(&thread.id))
        };
        let plain = before
            .threads
            .iter()
            .filter(|thread| !thread.resolvable && self.opened.project.threads_block_merge);
        let to_resolve: Vec<String> = plain
            .filter(is_answered)
            .map(|thread| thread.id.clone())
            .collect();
        let now = self.send(posts, before, false).await?;
        for thread in to_resolve {
            self.set_resolved(&now, &thread, true).await?;
        }
        Ok(now)
    }

    fn rule_broken_by(&self, published: &PublishedFinding) -> Option<&Rule> {
        let id = published.finding.rule_id()?;
        self.reconciled?.rules.iter().find(|rule| rule.id == id)
    }

    fn post_for(&self, action: &ThreadAction, history: &ReviewHistory) -> Option<Post> {
        let format = self.opened.project.note_format;
        let (body, place, shorter) = match action {
            ThreadAction::OpenThread {
                published,
                position,
            } => (
                render::finding_note(
                    published,
                    self.rule_broken_by(published),
                    format,
                    &self.text,
                ),
                CommentPlace::NewThread(position.clone()),
                Some(render::finding_note(
                    &title_only(published),
                    None,
                    format,
                    &self.text,
                )),
            ),
            ThreadAction::Reply {
                thread,
                messages,
                resolve,
            } => (
                render::reply_note(messages, &self.text),
                CommentPlace::Reply {
                    thread: thread.clone(),
                    was_resolved: is_resolved(history, thread),
                    resolve: *resolve,
                },
                None,
            ),
            ThreadAction::SetResolved { .. } => return None,
        };
        Some(Post {
            comment: NewComment { body, place },
            action: render::describe_action(action),
            shorter,
        })
    }

    async fn send(
        &self,
        mut pending: Vec<Post>,
        before: ReviewHistory,
        batch: bool,
    ) -> Result<ReviewHistory> {
        let notes = before.threads.iter().flat_map(|thread| &thread.notes);
        let last_note = notes.map(|note| note.id).max();
        let mut now = before;
        // Until the summary is written, these notes are the only record of what has been spent.
        let spend = self.opened.spend_records(self.run.log.report().spend);
        for post in pending.iter_mut().filter(|_| !spend.is_empty()) {
            post.comment.body = marker::add(&post.comment.body, &spend);
        }
        for attempt in 1..=ATTEMPTS {
            if pending.is_empty() {
                break;
            }
            let comments: Vec<&NewComment> = pending.iter().map(|post| &post.comment).collect();
            let deliveries = self
                .opened
                .host()
                .send_comments(&comments, batch && attempt < ATTEMPTS)
                .await?;
            let sent = pending.into_iter().zip(deliveries);
            pending = sent
                .filter_map(|(post, delivery)| {
                    self.still_pending(post, delivery, attempt < ATTEMPTS)
                })
                .collect();

            now = self.opened.read_history().await?;
            let notes = now.threads.iter().flat_map(|thread| &thread.notes);
            let new = notes.filter(|note| Some(note.id) > last_note && now.is_ours(note));
            let arrived: Vec<_> = new.map(|note| marker::line_of(&note.body)).collect();
            let has_arrived =
                |post: &mut Post| arrived.contains(&marker::line_of(&post.comment.body));
            pending
                .extract_if(.., has_arrived)
                .for_each(|post| self.wrote(post.action));
        }
        if !pending.is_empty() {
            bail!(
                "GitLab did not accept {} of the comments. Run the job again.",
                pending.len()
            );
        }
        Ok(now)
    }

    /// What is left to look for, or to send again.
    fn still_pending(&self, mut post: Post, delivery: Delivery, may_retry: bool) -> Option<Post> {
        match (delivery, post.shorter.take()) {
            (Delivery::Sent, shorter) => post.shorter = shorter,
            (Delivery::Refused(WriteError::Filtered(_)), Some(shorter)) if may_retry => {
                post.comment.body = shorter
            }
            (Delivery::Refused(refusal), _) => {
                self.warn_of(&refusal);
                return None;
            }
        }
        Some(post)
    }

    /// Whether this changed the thread.
    async fn set_resolved(
        &self,
        now: &ReviewHistory,
        thread: &str,
        resolved: bool,
    ) -> Result<bool> {
        let differs = |each: &Thread| each.id == thread && each.resolved.is_some() != resolved;
        if !now.threads.iter().any(differs) {
            return Ok(false);
        }
        match self.opened.host().set_resolved(thread, resolved).await {
            Ok(()) => Ok(true),
            Err(refusal) if refusal.is_refusal() => {
                self.warn_of(&refusal);
                Ok(false)
            }
            Err(error) => Err(error.fatal()),
        }
    }
}

fn is_resolved(history: &ReviewHistory, thread: &str) -> bool {
    history
        .threads
        .iter()
        .any(|each| each.id == thread && each.resolved.is_some())
}

fn title_only(published: &PublishedFinding) -> PublishedFinding {
    let mut short = published.clone();
    "A firewall refused the text of this finding. The job's report has all of it."
        .clone_into(&mut short.finding.body);
    short.finding.suggestion = None;
    short
}
