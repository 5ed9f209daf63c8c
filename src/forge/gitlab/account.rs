//! Who the token is, and what people may do.

use ::gitlab::api::projects::members::AllProjectMember;
use ::gitlab::api::users::CurrentUser;
use anyhow::Result;
use http::StatusCode;
use serde::Deserialize;

use super::endpoint::built;
use super::settings::AccessToken;
use super::{GitLab, wire};
use crate::domain::{Account, Role, SetupError, User};

#[derive(Deserialize)]
struct Whoami {
    #[serde(flatten)]
    user: wire::UserJson,
    #[serde(default)]
    bot: bool,
}

#[derive(Deserialize)]
struct Member {
    access_level: Option<u32>,
    state: Option<String>,
    membership_state: Option<String>,
}

impl GitLab {
    pub async fn me(&self) -> Result<User> {
        Ok(self.account().await?.user)
    }

    pub async fn account(&self) -> Result<Account> {
        match self.fetch::<Whoami>(&built(CurrentUser::builder().build())).await {
            Err(failure) if failure.is(StatusCode::NOT_FOUND) => Err(SetupError(format!(
                "{} has no GitLab API. Set GITLAB_HOST to GitLab's address, with its sub-path if it has one.",
                self.instance().web_url()
            ))
            .into()),
            result => {
                let Whoami { user, bot } = result?;
                Ok(Account { user: user.into(), is_bot: bot })
            }
        }
    }

    /// The highest role, inherited ones included. A blocked or still unconfirmed member has none.
    pub async fn role(&self, project: u64, user: u64) -> Result<Role> {
        let endpoint = built(
            AllProjectMember::builder()
                .project(project)
                .user(user)
                .build(),
        );
        let active = |state: &Option<String>| matches!(state.as_deref(), None | Some("active"));
        let member = self.find::<Member>(&endpoint).await?;
        let level = member
            .filter(|member| active(&member.state) && active(&member.membership_state))
            .and_then(|member| member.access_level);
        Ok(match level {
            None | Some(0) => Role::Outsider,
            Some(1..30) => Role::Guest,
            Some(30..40) => Role::Developer,
            Some(40..) => Role::Maintainer,
        })
    }

    /// Fails only when the token's scopes are known and lack `api`: not every kind of token can ask for its own.
    pub async fn can_write(&self) -> Result<(), SetupError> {
        match self.access_token().await {
            // A fine-grained token has permissions in place of scopes.
            Ok(AccessToken { scopes, .. })
                if !scopes.is_empty()
                    && !scopes
                        .iter()
                        .any(|scope| scope == "api" || scope == "granular") =>
            {
                Err(self.token.lacks_scope())
            }
            _ => Ok(()),
        }
    }
}
