//! The issues that a merge request links to, as far as all of its readers may see them.

use std::collections::BTreeMap;

use ::gitlab::api::projects::Project;
use anyhow::Result;
use http::StatusCode;
use serde::Deserialize;

use super::MergeRequestApi;
use super::endpoint::{Custom, built};
use crate::domain::Issue;

/// An external tracker's issue has only an id and a title.
#[derive(Deserialize)]
struct WireIssue {
    iid: Option<u64>,
    project_id: Option<u64>,
    title: Option<String>,
    description: Option<String>,
    confidential: Option<bool>,
}

#[derive(Deserialize)]
struct Visibility {
    visibility: Option<String>,
    issues_access_level: Option<String>,
    merge_requests_access_level: Option<String>,
}

impl Visibility {
    /// A feature's level `private` means members only, which is everyone who can read a private project.
    fn hides_issues_from_some_readers(&self) -> bool {
        let private = |level: &Option<String>| level.as_deref() == Some("private");
        let only_members_read =
            private(&self.visibility) || private(&self.merge_requests_access_level);
        self.issues_access_level.as_deref() == Some("disabled")
            || (private(&self.issues_access_level) && !only_members_read)
    }
}

impl MergeRequestApi {
    /// The issues that it closes, then those it mentions. A review may repeat what it reads, so this is never a
    /// confidential issue, another project's or an external tracker's.
    pub async fn linked_issues(&self) -> Result<Vec<Issue>> {
        let (closing, mut related) = tokio::try_join!(
            self.issues("/closes_issues"),
            self.issues("/related_issues")
        )?;
        related.retain(|iid, _| !closing.contains_key(iid));
        let issues: Vec<Issue> = closing.into_values().chain(related.into_values()).collect();
        if issues.is_empty() {
            return Ok(issues);
        }
        let project = built(Project::builder().project(self.project).build());
        let visibility: Visibility = self.gitlab.fetch(&project).await?;
        Ok(if visibility.hides_issues_from_some_readers() {
            Vec::new()
        } else {
            issues
        })
    }

    async fn issues(&self, route: &str) -> Result<BTreeMap<u64, Issue>> {
        let found: Vec<WireIssue> =
            match self.gitlab.list(&Custom::get(self.path(route)), None).await {
                // Older servers have no `related_issues`.
                Err(failure)
                    if failure.is(StatusCode::NOT_FOUND) || failure.is(StatusCode::FORBIDDEN) =>
                {
                    Vec::new()
                }
                result => result?,
            };
        let open_to_all = found.into_iter().filter(|issue| {
            issue.confidential == Some(false) && issue.project_id == Some(self.project)
        });
        let issues = open_to_all.filter_map(|issue| {
            Some(Issue {
                iid: issue.iid?,
                title: issue.title?,
                description: issue.description.unwrap_or_default(),
            })
        });
        Ok(issues.map(|issue| (issue.iid, issue)).collect())
    }
}
