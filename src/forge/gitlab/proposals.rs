//! Commits a file to a branch and opens a merge request from it.

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;
use url::form_urlencoded;

use super::GitLab;
use super::endpoint::Custom;
use super::merge_requests::WireMergeRequest;
use crate::domain::{MergeRequest, MergeRequestState};
pub use crate::forge::project::FileCommit;

/// Enough to get past forks that use the same name for a branch.
const RECENT_FROM_A_BRANCH: usize = 100;

#[derive(Deserialize)]
struct WithSource {
    source_project_id: Option<u64>,
    #[serde(flatten)]
    merge_request: WireMergeRequest,
}

impl GitLab {
    /// From the project's own branch of that name, and never a fork's: the open one, or else the newest.
    pub async fn last_merge_request_from(
        &self,
        project: u64,
        branch: &str,
    ) -> Result<Option<MergeRequest>> {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([
                ("source_branch", branch),
                ("state", "all"),
                ("order_by", "created_at"),
                ("sort", "desc"),
            ])
            .finish();
        let endpoint = Custom::get(format!("projects/{project}/merge_requests?{query}"));
        let found: Vec<WithSource> = self.list(&endpoint, Some(RECENT_FROM_A_BRANCH)).await?;
        let own = found
            .into_iter()
            .filter(|each| each.source_project_id == Some(project));
        Ok(own
            .map(|each| MergeRequest::from(each.merge_request))
            .filter(|each| each.source_branch == branch)
            .min_by_key(|each| each.state != MergeRequestState::Open))
    }

    pub async fn commit_file(&self, project: u64, commit: &FileCommit<'_>) -> Result<()> {
        let action = if commit.is_new { "create" } else { "update" };
        let mut body = json!({
            "branch": commit.branch,
            "commit_message": commit.message,
            "actions": [{"action": action, "file_path": commit.path, "content": commit.text}],
        });
        if let Some(start) = commit.restart_at {
            body["start_sha"] = start.as_str().into();
            body["force"] = true.into();
        }
        let endpoint = Custom::post(format!("projects/{project}/repository/commits"));
        self.send(&endpoint.json(body)).await?;
        Ok(())
    }

    pub async fn open_merge_request(
        &self,
        project: u64,
        (source, target): (&str, &str),
        title: &str,
        description: &str,
    ) -> Result<MergeRequest> {
        let endpoint = Custom::post(format!("projects/{project}/merge_requests")).json(json!({
            "source_branch": source,
            "target_branch": target,
            "title": title,
            "description": description,
            "remove_source_branch": true,
        }));
        Ok(self.fetch::<WireMergeRequest>(&endpoint).await?.into())
    }
}
