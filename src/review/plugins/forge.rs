//! Contributes what people have said about the merge request: comments and linked issues.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use super::{Contribution, Plugin, PluginContext};
use crate::decide::reconcile::ReviewHistory;
use crate::domain::Issue;
use crate::forge::merge_request::MergeRequestHost;
use crate::view::prompt::Comment;

pub struct ForgeContext {
    host: Arc<dyn MergeRequestHost>,
    comments: Vec<Comment>,
    issues: Vec<Issue>,
}

impl ForgeContext {
    pub fn new(host: Arc<dyn MergeRequestHost>, history: &ReviewHistory) -> Self {
        let comments = history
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
            host,
            comments: comments.collect(),
            issues: Vec::new(),
        }
    }
}

#[async_trait]
impl Plugin for ForgeContext {
    fn name(&self) -> &'static str {
        "linked issues"
    }

    async fn bootstrap(&mut self, _: PluginContext<'_>) -> Result<()> {
        self.issues = self.host.linked_issues().await?;
        Ok(())
    }

    fn configure(&mut self, _: PluginContext<'_>) -> Contribution {
        Contribution {
            comments: std::mem::take(&mut self.comments),
            issues: std::mem::take(&mut self.issues),
            ..Contribution::default()
        }
    }
}
