//! Contributes what people have said about the merge request: comments and linked issues.

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::{Contributions, Plugin, Site};
use crate::decide::reconcile::Conversation;
use crate::domain::Issue;
use crate::forge::gitlab::MergeRequestApi;
use crate::view::prompt::Comment;

pub struct ForgeContext {
    api: MergeRequestApi,
    comments: Vec<Comment>,
    issues: Vec<Issue>,
}

impl ForgeContext {
    pub fn new(api: MergeRequestApi, conversation: &Conversation) -> Self {
        let comments = conversation
            .comments()
            .into_iter()
            .map(|(thread, note)| Comment {
                author: note.author.username.clone(),
                place: (thread.position.as_ref()).and_then(|position| {
                    Some(format!(
                        "{}:{}",
                        position.new_path,
                        position.at.new.or(position.at.old)?
                    ))
                }),
                text: note.body.clone(),
            });
        Self {
            api,
            comments: comments.collect(),
            issues: Vec::new(),
        }
    }
}

#[async_trait]
impl Plugin for ForgeContext {
    async fn bootstrap(&mut self, _: Site<'_>) -> Result<()> {
        self.issues = self
            .api
            .linked_issues()
            .await
            .context("the linked issues could not be read")?;
        Ok(())
    }

    async fn configure(&mut self, _: Site<'_>, into: &mut Contributions) -> Result<()> {
        into.background.comments.append(&mut self.comments);
        into.background.issues.append(&mut self.issues);
        Ok(())
    }
}
