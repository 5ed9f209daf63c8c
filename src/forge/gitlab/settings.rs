//! What GitLab can tell of itself, the token and a project's approvals. Not every edition, token or role may ask.

use ::gitlab::api::personal_access_tokens::PersonalAccessTokenSelf;
use anyhow::Result;
use chrono::NaiveDate;
use serde::Deserialize;

use super::GitLab;
use super::endpoint::{Custom, built};

#[derive(Deserialize)]
pub struct Release {
    pub version: String,
    /// An Enterprise build, which may or may not have a licence.
    pub enterprise: Option<bool>,
}

#[derive(Deserialize)]
pub struct AccessToken {
    pub scopes: Vec<String>,
    pub expires_at: Option<NaiveDate>,
}

#[derive(Deserialize)]
struct ApprovalRule {
    name: String,
    rule_type: Option<String>,
    approvals_required: u32,
    eligible_approvers: Option<Vec<Approver>>,
}

#[derive(Deserialize)]
struct Approver {
    id: u64,
}

#[derive(Deserialize)]
struct ApprovalSettings {
    require_password_to_approve: Option<bool>,
    require_reauthentication_to_approve: Option<bool>,
}

impl GitLab {
    pub async fn release(&self) -> Result<Release> {
        Ok(self.fetch(&Custom::get("version".to_owned())).await?)
    }

    pub async fn access_token(&self) -> Result<AccessToken> {
        let endpoint = built(PersonalAccessTokenSelf::builder().build());
        Ok(self.fetch(&endpoint).await?)
    }

    /// The names of the project's approval rules that this user's approval satisfies by itself.
    pub async fn rules_satisfied_by(&self, project: u64, user: u64) -> Result<Vec<String>> {
        let endpoint = Custom::get(format!("projects/{project}/approval_rules"));
        let rules: Vec<ApprovalRule> = self.list(&endpoint, None).await?;
        let satisfied = rules.into_iter().filter(|rule| {
            let mut named = rule.eligible_approvers.iter().flatten();
            let anyone = rule.rule_type.as_deref() == Some("any_approver");
            rule.approvals_required == 1 && (anyone || named.any(|each| each.id == user))
        });
        Ok(satisfied.map(|rule| rule.name).collect())
    }

    /// Whether an approver must sign in again, which a token cannot.
    pub async fn approval_needs_sign_in(&self, project: u64) -> Result<bool> {
        let endpoint = Custom::get(format!("projects/{project}/approvals"));
        let settings: ApprovalSettings = self.fetch(&endpoint).await?;
        Ok(settings.require_password_to_approve == Some(true)
            || settings.require_reauthentication_to_approve == Some(true))
    }
}
