//! Checks what the token may do, and who else may steer the job that holds it.

use chrono::Utc;

use crate::domain::Checks;
use crate::forge::gitlab::{Account, GitLab, ProjectRef};

const DAYS_OF_NOTICE: i64 = 30;

pub async fn token(gitlab: &GitLab, checks: &mut Checks) -> Option<Account> {
    let account = checks.require("token", gitlab.account().await)?;
    let (name, instance) = (&account.user.username, gitlab.instance().web_url());
    checks.fine("token", format!("{instance} knows it as {name}."));
    if !account.is_bot {
        checks.warning("token", format!(
            "{name} is not a bot, so reviews and approvals would be that person's. For CI, use an access token of the project or group, or a service account."
        ));
    }
    let token = match gitlab.access_token().await {
        Ok(token) => token,
        Err(error) => {
            checks.unchecked("token", "its scope and expiry", error);
            return Some(account);
        }
    };
    if token.scopes.iter().any(|scope| scope == "api") {
        checks.fine("token", "It has the api scope.");
    } else if checks.require("token", gitlab.can_write().await).is_some() {
        let why = "it has fine-grained permissions in place of scopes.";
        checks.unchecked("token", "that it may post", why);
    }
    match token.expires_at {
        None => checks.fine("token", "It does not expire."),
        Some(date) if (date - Utc::now().date_naive()).num_days() <= DAYS_OF_NOTICE => checks.warning(
            "token",
            format!("It expires on {date}. Rotate it, which keeps its user; after a new token, add {name} to gitlab.bot_users."),
        ),
        Some(date) => checks.fine("token", format!("It is valid until {date}.")),
    }
    Some(account)
}

/// Whether GitLab is an Enterprise build, if it says.
pub async fn release(gitlab: &GitLab, checks: &mut Checks) -> Option<bool> {
    match gitlab.release().await {
        Ok(release) => {
            checks.fine("GitLab", format!("GitLab {}", release.version));
            release.enterprise
        }
        Err(error) => {
            checks.unchecked("GitLab", "its version", error);
            None
        }
    }
}

pub async fn trusted_project(gitlab: &GitLab, project: Option<&ProjectRef>, checks: &mut Checks) {
    const SUBJECT: &str = "central mode";
    const WHAT: &str = "that the trusted project forbids pipeline variables";
    const CURE: &str = "Under Settings > CI/CD > Variables, set the minimum role to use pipeline variables to \"No one allowed\".";
    let Some(project) = project else {
        let why = "run this in its job, or give its URL with --central.";
        return checks.unchecked(SUBJECT, WHAT, why);
    };
    let project = match gitlab.project(project).await {
        Ok(project) => project,
        Err(error) => return checks.unchecked(SUBJECT, WHAT, error),
    };
    let path = &project.path;
    match project.forbids_pipeline_variables {
        Some(true) => checks.fine(SUBJECT, format!("{path} forbids pipeline variables.")),
        Some(false) => checks.problem(SUBJECT, format!(
            "{path} allows pipeline variables, so whoever holds the trigger token can redirect its secrets. {CURE}"
        )),
        None => checks.unchecked(SUBJECT, WHAT, format!(
            "GitLab shows that only to a Maintainer. Run this with a Maintainer's token, or look yourself. {CURE}"
        )),
    }
}
