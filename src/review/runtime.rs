//! Starts OpenCode while other work goes on.

use anyhow::Result;
use tokio::task::JoinSet;

use super::Run;
use super::open::{ChangeSource, OpenedTarget};
use crate::agent::opencode;
use crate::agent::runner::{ReadyRuntime, SystemPrompts};
use crate::config::Isolation;
use crate::domain::{GENERAL, ModelClass};
use crate::view::prompt;

/// OpenCode, starting in the background. Dropping this ends it.
pub struct StartingRuntime(JoinSet<Result<ReadyRuntime>>);

impl StartingRuntime {
    pub fn start(run: &Run, serve: bool) -> Self {
        let Run {
            env,
            events,
            scratch,
            ..
        } = run.clone();
        let mut task = JoinSet::new();
        task.spawn(async move {
            let prompts = SystemPrompts {
                specialist: prompt::SPECIALIST.to_owned(),
                coordinator: prompt::COORDINATOR.to_owned(),
                drafter: prompt::DRAFTER.to_owned(),
                rule_drafter: prompt::RULE_DRAFTER.to_owned(),
                answerer: prompt::ANSWERER.to_owned(),
            };
            ReadyRuntime::start(
                opencode::locate(&env, &events).await?,
                &env,
                &scratch,
                prompts,
                serve,
            )
            .await
        });
        Self(task)
    }

    /// Ahead of the fetch, for a change that nobody has read yet and that a model can be asked about.
    pub(super) fn early(run: &Run, opened: &OpenedTarget) -> Option<Self> {
        let config = &opened.config.as_ref().ok()?.config;
        let is_empty = matches!(&opened.source, ChangeSource::Local { input, .. } if input.change.files.is_empty());
        let unread = (run.full || !opened.history.has_review()) && !is_empty;
        let callable = config.routes.check(GENERAL, ModelClass::Standard).is_ok();
        (unread && callable).then(|| Self::start(run, config.review.isolation == Isolation::Shared))
    }

    pub async fn ready(mut self) -> Result<ReadyRuntime> {
        self.0.join_next().await.expect("the set holds one task")?
    }
}
