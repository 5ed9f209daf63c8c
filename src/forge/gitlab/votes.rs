//! Approvals and requests for changes.

use ::gitlab::api::projects::merge_requests::{ApproveMergeRequest, UnapproveMergeRequest};
use anyhow::Result;
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::endpoint::{Custom, built};
use super::failure::{ApiError, one_line};
use super::{MergeRequestApi, WriteError, wire};
use crate::domain::{Sha, User};

const SYNC_POLLS: u32 = 20;
const REQUEST_CHANGES_COMMAND: &str = "/submit_review requested_changes";
/// GitLab records the request first, and only then finds that the caller is not among the reviewers.
const NOT_A_REVIEWER: &str = "reviewer not found";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Approval {
    Given,
    HeadMoved,
    NotAllowed(String),
}

#[derive(Deserialize)]
struct Approvals {
    approved_by: Option<Vec<Approver>>,
    user_has_approved: Option<bool>,
}

#[derive(Deserialize)]
struct Approver {
    user: Option<wire::UserJson>,
}

impl Approvals {
    fn users(self) -> Vec<User> {
        let approvers = self.approved_by.into_iter().flatten();
        approvers
            .filter_map(|approver| Some(approver.user?.into()))
            .collect()
    }
}

#[derive(Deserialize)]
struct MergeStatus {
    detailed_merge_status: Option<String>,
}

enum Mutation {
    Done,
    /// This version or edition of GitLab does not have it.
    Missing,
    Failed(String),
}

impl MergeRequestApi {
    pub async fn approvers(&self) -> Result<Vec<User>> {
        match self.approvals().await {
            Err(failure) if failure.is(StatusCode::NOT_FOUND) => Ok(Vec::new()),
            result => Ok(result?.users()),
        }
    }

    async fn approvals(&self) -> Result<Approvals, ApiError> {
        self.gitlab
            .fetch(&Custom::get(self.path("/approvals")))
            .await
    }

    /// Approves `head` and no other commit. An approval that `me` has already given counts.
    pub async fn approve(&self, me: &User, head: &Sha) -> Result<Approval, WriteError> {
        self.wait_for_approvals_to_sync().await;
        let endpoint = built(
            ApproveMergeRequest::builder()
                .project(self.project)
                .merge_request(self.iid)
                .sha(head.as_str())
                .build(),
        );
        let Err(failure) = self.gitlab.send(&endpoint).await else {
            return Ok(Approval::Given);
        };
        let has_mine = |approvals: Approvals| approvals.users().iter().any(|user| user.id == me.id);
        let not_allowed = |why: &str| {
            Ok(Approval::NotAllowed(format!(
                "GitLab does not let {} approve: {why}",
                me.username
            )))
        };
        match failure.status {
            Some(StatusCode::CONFLICT) => Ok(Approval::HeadMoved),
            Some(StatusCode::FORBIDDEN) => not_allowed("it needs the Developer role"),
            Some(StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED) => {
                not_allowed("approvals are not available here")
            }
            // The same 401 stands for "already approved", "not eligible" and a bad token.
            Some(StatusCode::UNAUTHORIZED) => {
                if has_mine(self.approvals().await?) {
                    Ok(Approval::Given)
                } else {
                    not_allowed(
                        "it is not an eligible approver, approving needs a password, or the merge request is no longer open",
                    )
                }
            }
            _ if failure.is_unclear() && self.approvals().await.is_ok_and(has_mine) => {
                Ok(Approval::Given)
            }
            _ => Err(failure.into()),
        }
    }

    /// GitLab resets approvals some seconds after a push, which would take an early one with it.
    async fn wait_for_approvals_to_sync(&self) {
        for _ in 0..SYNC_POLLS {
            let status = self.merge_status().await.ok().flatten();
            if !matches!(status.as_deref(), Some("checking" | "approvals_syncing")) {
                return;
            }
            tokio::time::sleep(self.gitlab.pause * 4).await;
        }
    }

    async fn merge_status(&self) -> Result<Option<String>, ApiError> {
        let found: MergeStatus = self.gitlab.fetch(&Custom::get(self.path(""))).await?;
        Ok(found.detailed_merge_status)
    }

    /// Having no approval is fine.
    pub async fn unapprove(&self) -> Result<(), WriteError> {
        let endpoint = built(
            UnapproveMergeRequest::builder()
                .project(self.project)
                .merge_request(self.iid)
                .build(),
        );
        let Err(failure) = self.gitlab.send(&endpoint).await else {
            return Ok(());
        };
        let gone = |approvals: Approvals| approvals.user_has_approved == Some(false);
        if failure.is(StatusCode::NOT_FOUND)
            || (failure.is_unclear() && self.approvals().await.is_ok_and(gone))
        {
            return Ok(());
        }
        Err(failure.about("withdraw an approval"))
    }

    /// Leaves an approval standing. On a server without the mutation, it also publishes the token's pending drafts.
    pub async fn request_changes(&self, project_path: &str) -> Result<(), WriteError> {
        match self
            .mutate("mergeRequestRequestChanges", project_path)
            .await?
        {
            Mutation::Missing => self.request_changes_by_quick_action().await,
            Mutation::Failed(why) if !mentions(&why, &[NOT_A_REVIEWER]) => Err(
                WriteError::Refused(format!("GitLab refused the request for changes: {why}")),
            ),
            Mutation::Done | Mutation::Failed(_) => Ok(()),
        }
    }

    async fn request_changes_by_quick_action(&self) -> Result<(), WriteError> {
        let answer: Value = match self.send_note(REQUEST_CHANGES_COMMAND).await {
            Ok(answer) => answer.json().unwrap_or_default(),
            Err(failure) if mentions(&failure.said, &[NOT_A_REVIEWER]) => return Ok(()),
            Err(failure) => return Err(failure.about("request changes")),
        };
        // A server that does not know the command posts it as a comment.
        if let Some(id) = answer["id"]
            .as_u64()
            .filter(|_| answer["body"] == REQUEST_CHANGES_COMMAND)
        {
            self.delete(&format!("/notes/{id}")).await?;
            return Err(WriteError::Refused(
                "this GitLab is too old to support a request for changes".to_owned(),
            ));
        }
        Ok(())
    }

    /// Having no request, or no licence under which one blocks, is fine.
    pub async fn withdraw_change_request(&self, project_path: &str) -> Result<(), WriteError> {
        let name = "mergeRequestDestroyRequestedChanges";
        let why = match self.mutate(name, project_path).await? {
            Mutation::Failed(why) => why,
            Mutation::Missing if self.requests_may_block().await => {
                return Err(WriteError::Refused(
                    "Tribunal's earlier request for changes may still stop the merge, because this GitLab gives it no way to withdraw one (that needs version 17.8 and access to GraphQL). Anyone who may merge can choose \"Bypass\" in the merge widget".to_owned(),
                ));
            }
            Mutation::Done | Mutation::Missing => return Ok(()),
        };
        if mentions(&why, &["not requested changes", "licens", NOT_A_REVIEWER]) {
            return Ok(());
        }
        // A missing licence is also reported as "Invalid permissions", and then no request blocks.
        if mentions(&why, &["invalid permissions"])
            && self.merge_status().await?.as_deref() != Some("requested_changes")
        {
            return Ok(());
        }
        Err(WriteError::Refused(format!(
            "GitLab refused to withdraw the request for changes: {why}"
        )))
    }

    /// A request for changes stops a merge only in the Enterprise Edition.
    async fn requests_may_block(&self) -> bool {
        let release = self.gitlab.release().await;
        !release.is_ok_and(|release| release.enterprise == Some(false))
    }

    async fn mutate(&self, name: &str, project_path: &str) -> Result<Mutation, WriteError> {
        let query = format!(
            "mutation($projectPath: ID!, $iid: String!) {{ {name}(input: {{projectPath: $projectPath, iid: $iid}}) {{ errors }} }}"
        );
        let variables = json!({"projectPath": project_path, "iid": self.iid.to_string()});
        let answer = match self.gitlab.graphql(&query, variables).await {
            // A proxy may let only the REST API through.
            Err(failure)
                if failure.is(StatusCode::NOT_FOUND) || failure.is(StatusCode::FORBIDDEN) =>
            {
                return Ok(Mutation::Missing);
            }
            result => result?,
        };
        let outcome = &answer["data"][name];
        let errors: Vec<&str> = [&answer["errors"], &outcome["errors"]]
            .into_iter()
            .filter_map(Value::as_array)
            .flatten()
            .filter_map(|error| error.as_str().or(error["message"].as_str()))
            .collect();
        let why = one_line(&errors.join("; "));
        Ok(if why.is_empty() && outcome.is_object() {
            Mutation::Done
        } else if why.is_empty() || mentions(&why, &["doesn't exist"]) {
            Mutation::Missing
        } else {
            Mutation::Failed(why)
        })
    }
}

fn mentions(message: &str, phrases: &[&str]) -> bool {
    let message = message.to_lowercase();
    phrases.iter().any(|phrase| message.contains(phrase))
}
