//! Sends threads and replies as one batch of draft notes, so that people get one e-mail.

use std::sync::atomic::Ordering;

use anyhow::Result;

use super::GitLabMergeRequest;
use crate::domain::MARKER_OPENING;
use crate::forge::gitlab::MergeRequestApi;
use crate::forge::merge_request::{
    CommentPlace, Delivery, MergeRequestHost, NewComment, WriteError,
};
use crate::io::lock;

impl GitLabMergeRequest {
    /// Publishing, approving and requesting changes all send out every pending draft, so a crashed run's must go first.
    ///
    /// A person who lends their token may have drafts of their own, which are not ours to publish.
    pub(super) async fn clear_drafts(&self) -> Result<()> {
        let (api, is_bot) = (self.api().await?, self.account().await?.is_bot);
        let mut none_left = true;
        let private = *lock(&self.private_note);
        for draft in api
            .drafts()
            .await?
            .into_iter()
            .filter(|draft| Some(draft.id) != private)
        {
            let ours = is_bot
                || draft
                    .body
                    .lines()
                    .any(|line| line.starts_with(MARKER_OPENING));
            none_left &= ours
                && match api.delete_draft(draft.id).await {
                    Err(error) if !error.is_refusal() => return Err(error.fatal()),
                    result => result.is_ok(),
                };
        }
        self.may_draft.store(none_left, Ordering::Relaxed);
        Ok(())
    }

    /// The new draft is there before the old one goes, so that a killed job leaves one of them.
    pub(super) async fn replace_private_draft(
        &self,
        api: &MergeRequestApi,
        body: Option<&str>,
    ) -> Result<(), WriteError> {
        let new = match body {
            Some(body) => Some(api.draft_note(body).await?.id),
            None => None,
        };
        let old = std::mem::replace(&mut *lock(&self.private_note), new);
        match old {
            Some(id) => api.delete_draft(id).await,
            None => Ok(()),
        }
    }

    pub(super) async fn send_all(
        &self,
        comments: &[&NewComment],
        batch: bool,
    ) -> Result<Vec<Delivery>> {
        let api = self.api().await?;
        let as_drafts = batch && self.may_draft.load(Ordering::Relaxed);
        let (mut drafted, mut unclear) = (false, false);
        let mut deliveries = Vec::new();
        for comment in comments {
            let draft = if as_drafts {
                draft(&api, comment).await
            } else {
                Ok(false)
            };
            drafted |= matches!(draft, Ok(true) | Err(WriteError::Unclear(_)));
            let result = match draft {
                Ok(false) => post(&api, comment).await,
                other => other.map(drop),
            };
            unclear |= matches!(result, Err(WriteError::Unclear(_)));
            deliveries.push(match result {
                Ok(()) | Err(WriteError::Unclear(_)) => Delivery::Sent,
                Err(error) if error.is_refusal() => Delivery::Refused(error),
                Err(error) => return Err(error.fatal()),
            });
        }
        if drafted {
            // If it stays, it is published with the rest, and is then deleted as a stray note.
            self.replace_private_draft(&api, None).await.ok();
            match api.publish_drafts().await {
                Ok(()) => {}
                Err(error @ (WriteError::Unauthorized(_) | WriteError::Unsent(_))) => {
                    return Err(error.fatal());
                }
                Err(_) => unclear = true,
            }
        }
        if unclear {
            // GitLab may still be at work on what it did not answer.
            tokio::time::sleep(self.gitlab.pause * 2).await;
            self.clear_drafts().await?;
        }
        Ok(deliveries)
    }
}

/// False when GitLab does not take it as a draft.
async fn draft(
    api: &MergeRequestApi,
    NewComment { body, place }: &NewComment,
) -> Result<bool, WriteError> {
    let draft = match place {
        // A published draft is a thread that can be resolved, and so can hold up a merge.
        CommentPlace::Note => return Ok(false),
        CommentPlace::NewThread(position) => api.draft_thread(body, position).await,
        CommentPlace::Reply {
            thread, resolve, ..
        } => api.draft_reply(thread, body, *resolve).await,
    };
    match draft {
        Ok(draft) if draft.placed => Ok(true),
        // GitLab accepts a draft on no line, and then drops it in silence.
        Ok(draft) => api.delete_draft(draft.id).await.map(|()| false),
        Err(WriteError::Refused(_)) => Ok(false),
        Err(error) => Err(error),
    }
}

async fn post(
    api: &MergeRequestApi,
    NewComment { body, place }: &NewComment,
) -> Result<(), WriteError> {
    match place {
        CommentPlace::Note => api.post_note(body).await.map(drop),
        CommentPlace::NewThread(position) => api.start_thread(body, position).await,
        CommentPlace::Reply {
            thread,
            was_resolved,
            resolve,
        } => {
            // The reply's marker says that the finding is settled, so the thread must be so by then.
            if was_resolved != resolve
                && let Err(error) = api.set_resolved(thread, *resolve).await
                && !error.is_refusal()
            {
                return Err(error);
            }
            api.reply(thread, body).await
        }
    }
}
