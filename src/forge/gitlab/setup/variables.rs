//! The two CI/CD variables that a review needs: the bot's token and a provider's key.

use anyhow::{Context, Result};
use chrono::{Days, Utc};
use serde::Deserialize;
use serde_json::json;

use super::SetupTarget;
use crate::config::Environment;
use crate::forge::setup::SetupPlan;

/// The first is the one to add: other jobs may rely on a group's `GITLAB_TOKEN`, which the project's would hide.
const TOKENS: [&str; 2] = ["TRIBUNAL_GITLAB_TOKEN", "GITLAB_TOKEN"];
const KEYS: [&str; 3] = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY"];
const DEVELOPER: u32 = 30;
/// GitLab allows 365 days by default, and its date may differ from ours.
const TOKEN_LIFE: Days = Days::new(360);

#[derive(Deserialize)]
struct Variable {
    key: String,
    protected: bool,
    environment_scope: Option<String>,
}

pub(super) async fn plan(
    target: &SetupTarget,
    env: &Environment,
    plan: &mut SetupPlan,
) -> Result<()> {
    let mut variables: Vec<Variable> = target.list("variables").await?;
    variables.retain(|each| {
        each.environment_scope
            .as_deref()
            .is_none_or(|scope| scope == "*")
    });
    let exists = |name: &str| variables.iter().any(|each| each.key == name);
    let reaches_the_job = |name: &&str| {
        variables
            .iter()
            .any(|each| each.key == *name && !each.protected)
    };
    let unprotect = |name: &str| {
        format!(
            "The CI/CD variable {name} is protected, so merge request pipelines do not get it. Unprotect it."
        )
    };

    match TOKENS[0] {
        _ if TOKENS.iter().any(reaches_the_job) => {}
        name if exists(name) => plan.notes.push(unprotect(name)),
        _ if env.get("TRIBUNAL_CONFIG").is_some_and(|place| place.starts_with("gitlab:")) => plan.notes.push(
            "No token is created, because a project's token cannot read the policy's project. Set GITLAB_TOKEN on the group.".to_owned(),
        ),
        name => add_token(target.clone(), name, plan),
    }
    let at_hand = KEYS
        .into_iter()
        .find_map(|name| Some((name, env.get(name)?.to_owned())));
    match at_hand {
        _ if KEYS.iter().any(reaches_the_job) => {}
        Some((name, _)) if exists(name) => plan.notes.push(unprotect(name)),
        Some((name, key)) => {
            let target = target.clone();
            plan.add(
                format!("Copy {name} from this shell into a masked CI/CD variable. Whoever can push a branch can read it."),
                async move { store(&target, name, &key).await },
            );
        }
        None => plan.notes.push(format!(
            "No key for a model was found. Unless the group provides one, add one of {} as a masked CI/CD variable, or set it in this shell and run this command again.",
            KEYS.join(", ")
        )),
    }
    Ok(())
}

fn add_token(target: SetupTarget, name: &'static str, plan: &mut SetupPlan) {
    let expiry = Utc::now().date_naive() + TOKEN_LIFE;
    plan.add(
        format!("Create the project access token \"Tribunal\" (role Developer, scope api, valid until {expiry}), and store it in the masked CI/CD variable {name}. Whoever can push a branch can read it."),
        async move {
            let wanted = json!({"name": "Tribunal", "scopes": ["api"], "access_level": DEVELOPER, "expires_at": expiry});
            let created = target.post("access_tokens", wanted).await.with_context(|| {
                format!("Not every plan or group allows such a token. Put the token of a separate account with the role Developer in the masked CI/CD variable {name}, and run this command again")
            })?;
            let token = created["token"].as_str().context("GitLab sent no token")?;
            store(&target, name, token).await
        },
    );
}

async fn store(target: &SetupTarget, name: &str, value: &str) -> Result<Option<String>> {
    let variable =
        json!({"key": name, "value": value, "masked": true, "protected": false, "raw": true});
    target.post("variables", variable).await?;
    Ok(None)
}
