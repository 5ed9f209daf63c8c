//! Checks what the token may do, and who else may steer the job that holds it.

use chrono::Utc;

use crate::domain::Checks;
use crate::forge::gitlab::{Account, GitLab, Project, ProjectRef};
use crate::forge::project::HostAccess;

const DAYS_OF_NOTICE: i64 = 30;
const OLDEST_VERSION: (u32, u32) = (17, 0);
/// From about this version on, a webhook's payload no longer counts as a pipeline variable (GitLab's !204230).
const PAYLOAD_IS_NO_VARIABLE: (u32, u32) = (18, 4);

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
            format!("It expires on {date}. Rotate it before then, which keeps its user. GitLab deletes the user of an expired access token, and every finding is then posted again."),
        ),
        Some(date) => checks.fine("token", format!("It is valid until {date}.")),
    }
    Some(account)
}

/// GitLab's major and minor version, and whether it is an Enterprise build, as far as it says.
pub async fn release(gitlab: &GitLab, checks: &mut Checks) -> (Option<(u32, u32)>, Option<bool>) {
    let release = match gitlab.release().await {
        Ok(release) => release,
        Err(error) => {
            checks.unchecked("GitLab", "its version", error);
            return (None, None);
        }
    };
    let name = &release.version;
    let mut numbers = name.split(['.', '-']).map(|number| number.parse().ok());
    let version = numbers.next().flatten().zip(numbers.next().flatten());
    let (major, minor) = OLDEST_VERSION;
    match version.is_some_and(|version| version < OLDEST_VERSION) {
        true => checks.warning("GitLab", format!(
            "GitLab {name} is older than {major}.{minor}, the lowest version that Tribunal supports. It may refuse the CI component. Upgrade GitLab."
        )),
        false => checks.fine("GitLab", format!("GitLab {name}")),
    }
    (version, release.enterprise)
}

/// A job names its project by id, so only asking for it by path shows a proxy that does not pass `%2F`.
pub async fn proxy(gitlab: &GitLab, project: &Project, checks: &mut Checks) {
    if let Err(error) = gitlab
        .project(&ProjectRef::Path(project.path.clone()))
        .await
    {
        checks.warning("GitLab", error);
    }
}

pub async fn trusted_project(
    gitlab: &GitLab,
    project: Option<&ProjectRef>,
    access: &HostAccess,
    checks: &mut Checks,
) {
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
    let (major, minor) = PAYLOAD_IS_NO_VARIABLE;
    let is_old = access
        .version
        .is_some_and(|version| version < PAYLOAD_IS_NO_VARIABLE);
    match project.forbids_pipeline_variables {
        Some(true) if is_old => checks.warning(SUBJECT, format!(
            "{path} forbids pipeline variables, and before about {major}.{minor} GitLab counts a webhook's payload as one and refuses the webhook. If its \"Recent events\" show that, upgrade GitLab, or allow variables and guard the trigger token like the secrets themselves."
        )),
        _ if is_old => checks.warning(SUBJECT, format!(
            "Before about GitLab {major}.{minor}, a webhook starts a pipeline in {path} only if pipeline variables are allowed there. Whoever holds the trigger token can then redirect its secrets, so protect the token as you protect them."
        )),
        Some(true) => checks.fine(SUBJECT, format!("{path} forbids pipeline variables.")),
        Some(false) => checks.problem(SUBJECT, format!(
            "{path} allows pipeline variables, so whoever holds the trigger token can redirect its secrets. {CURE}"
        )),
        None => checks.unchecked(SUBJECT, WHAT, format!(
            "GitLab shows that only to a Maintainer. Run this with a Maintainer's token, or check the setting in GitLab. {CURE}"
        )),
    }
}
