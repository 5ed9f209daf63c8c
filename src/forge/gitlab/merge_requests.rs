//! Reading merge requests and their versions.

use std::collections::HashSet;

use ::gitlab::api::common::path_escaped;
use ::gitlab::api::projects::merge_requests as api;
use anyhow::{Result, bail};
use chrono::SecondsFormat;
use http::StatusCode;
use serde::Deserialize;
use serde::de::IgnoredAny;
use url::form_urlencoded;

use super::endpoint::{Custom, built};
use super::failure::ApiError;
use super::{GitLab, ProjectRef, wire};
use crate::domain::{MergeRequest, MergeRequestState, SetupError, Time, Version};

/// Each takes a request for its threads, so this many take half an hour at the rate limit of GitLab.com.
const MAX_LISTED: usize = 50_000;

/// The calls on one merge request.
#[derive(Clone)]
pub struct MergeRequestApi {
    pub(super) gitlab: GitLab,
    pub(super) project: u64,
    pub(super) iid: u64,
}

#[derive(Deserialize)]
pub(super) struct WireMergeRequest {
    project_id: u64,
    source_project_id: Option<u64>,
    iid: u64,
    title: Option<String>,
    description: Option<String>,
    author: Option<wire::UserJson>,
    state: String,
    draft: Option<bool>,
    work_in_progress: Option<bool>,
    labels: Option<Vec<String>>,
    source_branch: String,
    target_branch: String,
    web_url: String,
    sha: Option<String>,
    diff_refs: Option<wire::Refs>,
    created_at: Option<Time>,
}

#[derive(Deserialize)]
struct WireVersion {
    id: u64,
    #[serde(flatten)]
    refs: wire::Refs,
    created_at: Time,
    patch_id_sha: Option<String>,
}

impl From<WireMergeRequest> for MergeRequest {
    fn from(found: WireMergeRequest) -> Self {
        Self {
            project_id: found.project_id,
            source_project_id: found.source_project_id,
            iid: found.iid,
            title: found.title.unwrap_or_default(),
            description: found.description.unwrap_or_default(),
            author: found.author.unwrap_or_default().into(),
            state: match found.state.as_str() {
                "closed" => MergeRequestState::Closed,
                // GitLab locks a merge request while it merges it.
                "merged" | "locked" => MergeRequestState::Merged,
                _ => MergeRequestState::Open,
            },
            draft: found.draft.or(found.work_in_progress).unwrap_or(false),
            labels: found.labels.unwrap_or_default(),
            source_branch: found.source_branch,
            target_branch: found.target_branch,
            web_url: found.web_url,
            tip: wire::sha(&found.sha),
            refs: found.diff_refs.and_then(|refs| refs.complete()),
            created_at: found.created_at.unwrap_or_default(),
        }
    }
}

impl GitLab {
    pub fn on(&self, project: u64, iid: u64) -> MergeRequestApi {
        MergeRequestApi {
            gitlab: self.clone(),
            project,
            iid,
        }
    }

    /// The merge request as it stands, which may be before GitLab has prepared its diff.
    pub async fn merge_request(&self, project: &ProjectRef, iid: u64) -> Result<MergeRequest> {
        let endpoint = built(
            api::MergeRequest::builder()
                .project(project)
                .merge_request(iid)
                .build(),
        );
        let found: WireMergeRequest = self.fetch(&endpoint).await.map_err(|failure| {
            self.or_unseen(
                failure,
                &format!("Merge request !{iid} of project {project}"),
            )
        })?;
        Ok(found.into())
    }

    /// The merge requests of the project at that path or else of the group and its subgroups, last created first.
    pub async fn merge_requests(
        &self,
        scope: &str,
        state: Option<MergeRequestState>,
        updated_after: Option<Time>,
        limit: Option<usize>,
    ) -> Result<Vec<MergeRequest>> {
        let query = list_query(state, updated_after);
        let under = |kind: &str| {
            Custom::get(format!(
                "{kind}/{}/merge_requests?{query}",
                path_escaped(scope)
            ))
        };
        let list = |endpoint: Custom| async move {
            if limit.is_none() && self.has_more_than(&endpoint, MAX_LISTED).await? {
                return Ok(None);
            }
            self.list::<WireMergeRequest>(&endpoint, limit)
                .await
                .map(Some)
        };
        let found = match list(under("projects")).await {
            Err(failure) if failure.is(StatusCode::NOT_FOUND) => list(under("groups"))
                .await
                .map_err(|failure| self.or_unseen(failure, &format!("Project or group {scope}")))?,
            result => result?,
        };
        let Some(found) = found else {
            bail!(SetupError(format!(
                "{scope} has more than {MAX_LISTED} merge requests in this period, which is the limit. Shorten the period with --since, or name a smaller group."
            )));
        };
        // One opened during the scan pushes another onto the next page, where it is seen again.
        let mut seen = HashSet::new();
        let distinct = found
            .into_iter()
            .filter(|each| seen.insert((each.project_id, each.iid)));
        Ok(distinct.map(MergeRequest::from).collect())
    }

    /// Takes one request. GitLab gives no total for a list of more than 10,000 items.
    pub(super) async fn has_more_than(
        &self,
        list: &Custom,
        count: usize,
    ) -> Result<bool, ApiError> {
        let beyond: Vec<IgnoredAny> = self.fetch(&list.item(count + 1)).await?;
        Ok(!beyond.is_empty())
    }
}

fn list_query(state: Option<MergeRequestState>, updated_after: Option<Time>) -> String {
    let state = match state {
        None => "all",
        Some(MergeRequestState::Open) => "opened",
        Some(MergeRequestState::Closed) => "closed",
        Some(MergeRequestState::Merged) => "merged",
    };
    let since = updated_after.map(|time| {
        (
            "updated_after",
            time.to_rfc3339_opts(SecondsFormat::Secs, true),
        )
    });
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs([
            ("state", state),
            ("scope", "all"),
            ("order_by", "created_at"),
            ("sort", "desc"),
        ])
        .extend_pairs(since)
        .finish()
}

impl MergeRequestApi {
    pub async fn get(&self) -> Result<MergeRequest> {
        self.gitlab
            .merge_request(&ProjectRef::Id(self.project), self.iid)
            .await
    }

    /// Oldest first. A version without a diff, as when the branches share no history, is left out.
    pub async fn versions(&self) -> Result<Vec<Version>> {
        let mut found: Vec<WireVersion> = self
            .gitlab
            .list(&Custom::get(self.path("/versions")), None)
            .await?;
        found.sort_by_key(|version| version.id);
        let versions = found.into_iter().filter_map(|version| {
            Some(Version {
                refs: version.refs.complete()?,
                created_at: version.created_at,
                patch_id: version.patch_id_sha.filter(|id| !id.is_empty()),
            })
        });
        Ok(versions.collect())
    }

    pub(super) fn path(&self, below: &str) -> String {
        format!(
            "projects/{}/merge_requests/{}{below}",
            self.project, self.iid
        )
    }
}
