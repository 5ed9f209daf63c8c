//! Checks what a verdict would do to a merge in this project.

use http::StatusCode;

use crate::config::{Mode, ReviewSettings};
use crate::domain::{Checks, User};
use crate::forge::gitlab::endpoint::Custom;
use crate::forge::gitlab::{GitLab, Project};
use crate::forge::project::{HostAccess, ReviewJob};

const CURE: &str = "Turn on \"Pipelines must succeed\" under Settings > Merge requests.";

/// `enterprise` is the kind of build. Only an administrator can see the licence.
pub fn blocks(
    project: &Project,
    review: &ReviewSettings,
    job: Option<&ReviewJob>,
    enterprise: Option<bool>,
    checks: &mut Checks,
) {
    const SUBJECT: &str = "blocking";
    let advisory = review.mode == Mode::Advisory;
    if advisory {
        checks.warning(SUBJECT, "The mode is advisory, so no verdict blocks. When the team is ready, set review.mode to \"blocking\".");
    } else if !review.drafts {
        checks.warning(SUBJECT, "Drafts are skipped, and marking one as ready starts no pipeline, so one can merge unreviewed outside central mode. Set review.drafts to true.");
    }
    let threads = project.threads_must_be_resolved == Some(true);
    if job.is_some_and(|job| job.dry_run) {
        checks.warning(
            SUBJECT,
            "The job is a dry run, so nothing is posted and nothing blocks.",
        );
    }
    if advisory && threads {
        checks.fine(SUBJECT, "\"All threads must be resolved\" is on, so advice goes in the summary and opens no thread.");
    }
    match project.pipeline_must_succeed {
        Some(true) if advisory && job.is_some_and(|job| !job.may_fail) => checks.warning(
            SUBJECT,
            "Even in advisory mode, the job stops a merge if its image cannot be pulled or it runs out of time. Set the component's input `mode: advisory`, or `allow_failure: true` on the job.",
        ),
        Some(true) if !advisory && job.is_some_and(|job| job.may_fail && !job.dry_run) => checks.warning(
            SUBJECT,
            "The job has `allow_failure: true`, so a block does not fail the pipeline. Remove that line.",
        ),
        None => checks.unchecked(SUBJECT, "that a block stops a merge", format!(
            "GitLab does not show the project's merge checks to this token. {CURE}"
        )),
        Some(true) if project.skipped_pipelines_pass == Some(true) => checks.warning(
            SUBJECT,
            "A skipped pipeline counts as a success here, so an author can skip the review. Turn off \"Skipped pipelines are considered successful\".",
        ),
        Some(true) => checks.fine(SUBJECT, "Pipelines must succeed, so a failed review stops a merge."),
        Some(false) if enterprise != Some(false) => checks.warning(SUBJECT, format!(
            "A failed pipeline does not stop a merge here. The request for changes does, but only on Premium and Ultimate. {CURE}"
        )),
        Some(false) if threads => checks.warning(SUBJECT, format!(
            "Only open threads stop a merge here, and an author may resolve them. {CURE}"
        )),
        Some(false) => {
            let text = format!("A block would not stop a merge in this project. {CURE}");
            if advisory {
                checks.warning(SUBJECT, text);
            } else {
                checks.problem(SUBJECT, text);
            }
        }
    }
}

/// Whether the bot can take back its request for changes, which needs GraphQL and GitLab 17.8.
pub async fn change_requests(
    gitlab: &GitLab,
    review: &ReviewSettings,
    access: &HostAccess,
    checks: &mut Checks,
) {
    const SUBJECT: &str = "blocking";
    const RESULT: &str = "so a request for changes stays after the fix, until the bot approves or someone who may merge bypasses it";
    if review.mode == Mode::Advisory || access.enterprise == Some(false) {
        return;
    }
    if access
        .version
        .is_some_and(|version| ((17, 2)..(17, 8)).contains(&version))
    {
        return checks.warning(SUBJECT, format!(
            "GitLab 17.2 to 17.7 cannot withdraw a request for changes, {RESULT}. Upgrade to 17.8 or later."
        ));
    }
    let query = format!("{}?query=%7B__typename%7D", gitlab.instance().graphql);
    match gitlab.send(&Custom::get(query)).await {
        // GitLab explains a missing route in JSON, which a proxy does not.
        Err(failure) if !failure.is(StatusCode::NOT_FOUND) || failure.said.is_empty() => checks.warning(SUBJECT, format!(
            "GitLab's GraphQL API does not answer, {RESULT}. Let /api/graphql through any proxy in front of GitLab."
        )),
        _ => {}
    }
}

pub async fn approvals(
    gitlab: &GitLab,
    project: &Project,
    bot: &User,
    review: &ReviewSettings,
    enterprise: Option<bool>,
    checks: &mut Checks,
) {
    const SUBJECT: &str = "approvals";
    if !review.approve {
        return checks.fine(SUBJECT, "The bot does not approve.");
    }
    if enterprise == Some(false) {
        return checks.fine(SUBJECT, "This edition has no approval rules.");
    }
    let (rules, sign_in) = tokio::join!(
        gitlab.rules_satisfied_by(project.id, bot.id),
        gitlab.approval_needs_sign_in(project.id),
    );
    match rules {
        Ok(rules) if rules.is_empty() => checks.fine(
            SUBJECT,
            "The bot's approval alone satisfies none of the project's rules.",
        ),
        Ok(rules) => checks.warning(SUBJECT, format!(
            "The bot's approval alone satisfies \"{}\", so a change could be merged without any person reading it. Require two approvals, name the approvers, or set review.approve to false.",
            rules.join("\", \"")
        )),
        Err(error) => checks.unchecked(SUBJECT, "the approval rules, which need Premium", error),
    }
    match sign_in {
        Ok(true) => checks.warning(SUBJECT, "Approvers must sign in again here, which a token cannot do. Set review.approve to false, or remove that requirement."),
        Ok(false) => {}
        Err(error) => checks.unchecked(SUBJECT, "that a token may approve", error),
    }
}
