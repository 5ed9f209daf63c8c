//! Posts threads and replies as one batch of drafts, and believes only what it then reads back.

use anyhow::{Result, bail};

use super::{ATTEMPTS, Publisher, SETTLE, fatal};
use crate::decide::marker;
use crate::decide::reconcile::{ReviewHistory, ThreadAction};
use crate::domain::Thread;
use crate::forge::gitlab::WriteError;
use crate::view::render;

struct Post<'a> {
    action: &'a ThreadAction,
    body: String,
}

/// How one attempt to post a note ended.
enum Sent {
    Drafted,
    /// It may be there: the next reading will tell.
    Perhaps,
    Refused,
}

impl Publisher<'_> {
    /// Returns the conversation as it stands afterwards. A finding whose position GitLab refuses is left without a thread.
    pub async fn threads<'p>(
        &self,
        actions: &'p [ThreadAction],
        before: ReviewHistory,
    ) -> Result<ReviewHistory> {
        let post = |action: &'p ThreadAction| match action {
            ThreadAction::OpenThread { published, .. } => Some(Post {
                action,
                body: render::finding_note(published, self.text),
            }),
            ThreadAction::Reply { messages, .. } => Some(Post {
                action,
                body: render::reply_note(messages, self.text),
            }),
            ThreadAction::SetResolved { .. } => None,
        };
        let mut pending: Vec<Post> = actions.iter().filter_map(post).collect();
        let last_note = before
            .threads
            .iter()
            .flat_map(|thread| &thread.notes)
            .map(|note| note.id)
            .max();
        let mut now = before;
        let mut may_draft = self.clear_drafts().await?;
        for attempt in 1..=ATTEMPTS {
            if pending.is_empty() {
                break;
            }
            let trouble = self
                .send_all(&mut pending, &now, may_draft && attempt < ATTEMPTS)
                .await?;
            if trouble {
                tokio::time::sleep(SETTLE).await;
                may_draft = self.clear_drafts().await?;
            }
            now = self.history().await?;
            let new_notes = now
                .threads
                .iter()
                .flat_map(|thread| &thread.notes)
                .filter(|note| Some(note.id) > last_note);
            let posted: Vec<_> = new_notes
                .filter(|note| now.is_ours(note))
                .map(|note| marker::line_of(&note.body))
                .collect();
            pending.retain(|post| !posted.contains(&marker::line_of(&post.body)));
        }
        if !pending.is_empty() {
            bail!(
                "GitLab did not take {} of the comments. Run the job again.",
                pending.len()
            );
        }
        self.resolve(actions, &now).await?;
        Ok(now)
    }

    /// Publishing, approving and requesting changes all send out every pending draft, so a crashed run's must go first.
    ///
    /// False when a person who lends their token has drafts of their own, which are not ours to publish.
    async fn clear_drafts(&self) -> Result<bool> {
        let mut none_left = true;
        for draft in self.api.drafts().await? {
            let ours = self.is_bot || marker::is_marked(&draft.body);
            none_left &= ours && self.tolerate(self.api.delete_draft(draft.id).await)?;
        }
        Ok(none_left)
    }

    /// Takes the refused posts out of `pending`. True when drafts may be left over.
    async fn send_all(
        &self,
        pending: &mut Vec<Post<'_>>,
        now: &ReviewHistory,
        as_drafts: bool,
    ) -> Result<bool> {
        let (mut drafted, mut unclear) = (false, false);
        for post in std::mem::take(pending) {
            match self.send(&post, now, as_drafts).await? {
                Sent::Refused => continue,
                Sent::Drafted => drafted = true,
                Sent::Perhaps => unclear = true,
            }
            pending.push(post);
        }
        if as_drafts && (drafted || unclear) {
            match self.api.publish_drafts().await {
                Ok(()) => {}
                Err(error @ (WriteError::Unauthorized(_) | WriteError::Unsent(_))) => {
                    return Err(fatal(error));
                }
                Err(_) => unclear = true,
            }
        }
        Ok(unclear)
    }

    async fn send(
        &self,
        Post { action, body }: &Post<'_>,
        now: &ReviewHistory,
        as_draft: bool,
    ) -> Result<Sent> {
        if as_draft {
            let draft = match action {
                ThreadAction::OpenThread { position, .. } => {
                    self.api.draft_thread(body, position).await
                }
                ThreadAction::Reply {
                    thread, resolve, ..
                } => self.api.draft_reply(thread, body, *resolve).await,
                ThreadAction::SetResolved { .. } => return Ok(Sent::Refused),
            };
            match draft {
                Ok(draft) if draft.placed => return Ok(Sent::Drafted),
                // GitLab accepts a draft on no line, and then drops it in silence.
                Ok(draft) => self.api.delete_draft(draft.id).await.map_err(fatal)?,
                Err(WriteError::Refused(_)) => {}
                Err(WriteError::Unclear(_)) => return Ok(Sent::Perhaps),
                Err(error) => return Err(fatal(error)),
            }
        }
        let direct = match action {
            ThreadAction::OpenThread { position, .. } => {
                self.api.start_thread(body, position).await
            }
            ThreadAction::Reply {
                thread, resolve, ..
            } => {
                // The reply's marker says that the matter is settled, so the thread must be so by then.
                self.set_resolved(now, thread, *resolve).await?;
                self.api.reply(thread, body).await
            }
            ThreadAction::SetResolved { .. } => return Ok(Sent::Refused),
        };
        match direct {
            Err(WriteError::Unclear(_)) => Ok(Sent::Perhaps),
            other => Ok(if self.tolerate(other)? {
                Sent::Perhaps
            } else {
                Sent::Refused
            }),
        }
    }

    async fn resolve(&self, actions: &[ThreadAction], now: &ReviewHistory) -> Result<()> {
        for action in actions {
            let (ThreadAction::Reply {
                thread,
                resolve: resolved,
                ..
            }
            | ThreadAction::SetResolved { thread, resolved }) = action
            else {
                continue;
            };
            self.set_resolved(now, thread, *resolved).await?;
        }
        Ok(())
    }

    async fn set_resolved(&self, now: &ReviewHistory, thread: &str, resolved: bool) -> Result<()> {
        let differs = |each: &Thread| each.id == thread && each.resolved.is_some() != resolved;
        if now.threads.iter().any(differs) {
            self.tolerate(self.api.set_resolved(thread, resolved).await)?;
        }
        Ok(())
    }
}
