//! The merge request as it stands when a run is about to write. People and other jobs have had minutes in which to change it.

use anyhow::Result;

use super::open::OpenedMergeRequest;
use crate::decide::reconcile::ReviewHistory;
use crate::domain::MergeRequest;

pub struct Latest {
    pub history: ReviewHistory,
    pub merge_request: MergeRequest,
    /// A push, or a new target branch, has made the reviewed code an old one.
    pub overtaken: bool,
    /// A review of that newer code, or one by a later release, has been posted.
    pub superseded: bool,
}

impl Latest {
    /// For a run that was too quick for anything to change.
    pub fn as_opened(opened: &OpenedMergeRequest, history: &ReviewHistory) -> Self {
        Self::new(
            opened,
            history,
            history.clone(),
            opened.snapshot.merge_request.clone(),
        )
    }

    pub async fn read(opened: &OpenedMergeRequest, before: &ReviewHistory) -> Result<Self> {
        // In this order, a newer review is never seen without the push that it is about.
        let history = opened.read_history().await?;
        Ok(Self::new(
            opened,
            before,
            history,
            opened.host().merge_request().await?,
        ))
    }

    fn new(
        opened: &OpenedMergeRequest,
        before: &ReviewHistory,
        history: ReviewHistory,
        now: MergeRequest,
    ) -> Self {
        let ours = (
            &opened.snapshot.refs.head,
            opened.snapshot.merge_request.target_branch.as_str(),
        );
        let overtaken =
            now.head().is_some_and(|head| head != ours.0) || now.target_branch != ours.1;
        let reviewed = history.reviewed();
        let newer = reviewed != before.reviewed() && reviewed != Some(ours);
        let superseded = (overtaken && newer) || history.newer_format > before.newer_format;
        Self {
            history,
            merge_request: now,
            overtaken,
            superseded,
        }
    }
}
