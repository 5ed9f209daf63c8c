//! Keeps an old approval, and a passing pipeline, from speaking for code that nobody has read.
//!
//! These are the writes that happen outside the planned ones: before the agents start, and when a run cannot publish.

use anyhow::Result;

use crate::config::Mode;
use crate::decide::reconcile::ReviewHistory;
use crate::domain::{MergeRequestState, SetupError, Verdict, Vote};
use crate::forge::merge_request::{CheckStatus, MergeRequestHost, Trigger};
use crate::review::open::OpenedTarget;
use crate::review::{MergeRequestTarget, Run, StageResult, Target, check_allowed};
use crate::view::render;

/// Before the agents start. The job may be killed at any moment from here on, with no chance to write.
pub async fn announce(run: &Run, opened: &OpenedTarget, reads_code: bool) {
    let Some(merge_request) = opened.merge_request().filter(|each| each.target.post) else {
        return;
    };
    let (target, snapshot) = (&merge_request.target, &merge_request.snapshot);
    if target.sets_check() && opened.settings.mode == Mode::Blocking {
        // A refusal comes again with the result, and is told then.
        target
            .host
            .set_check(Some(&snapshot.refs.head), CheckStatus::Running)
            .await
            .ok();
    }
    let earned = opened
        .history
        .verdict_on(&snapshot.merge_request)
        .is_some_and(Verdict::approves);
    if reads_code
        && !earned
        && target.casts_votes(&run.env)
        && target.host.has_our_approval().await.unwrap_or(false)
    {
        // If this fails, publishing tries again and reports it.
        unapprove(run, &*target.host).await.ok();
    }
}

/// Ends a run that has failed before it could publish, or while it did.
pub async fn abort(run: &Run, target: &Target, error: &anyhow::Error) {
    run.log.fail(error);
    withdraw_stale_approval(run, target).await;

    let report = run.log.report();
    // The report names a merge request only once its project has passed the allow-list.
    if let Target::MergeRequest(target) = target
        && target.sets_check()
        && let Some(merge_request) = &report.merge_request
    {
        let operator = run.for_project(&merge_request.project).operator;
        let operator = operator.map(|layers| layers.review_settings().mode);
        let status = CheckStatus::Fallback {
            passes: report.advisory || operator.is_ok_and(|mode| mode == Mode::Advisory),
            description: "Not reviewed: the run failed. Add any comment to try again.".to_owned(),
        };
        if let Err(error) = target.host.set_check(None, status).await {
            run.events.warn(check_not_set(&error));
        }
    }
}

pub fn check_not_set(error: &anyhow::Error) -> String {
    format!("The commit status was not set, so it cannot block this merge: {error:#}")
}

/// Our approval stays only where the summary shows that the current commit has earned it.
pub async fn withdraw_stale_approval(run: &Run, target: &Target) {
    let Some(target) = voting(run, target) else {
        return;
    };
    if is_refused(run, target).await {
        return;
    }
    match target.host.has_our_approval().await {
        Ok(false) => return,
        // The token can do nothing, which has been said already.
        Err(error) if SetupError::caused(&error) => return,
        Ok(true) | Err(_) => {}
    }
    if !may_stay(&*target.host).await.unwrap_or(false)
        && let Err(error) = unapprove(run, &*target.host).await
    {
        run.log.fail(&error);
    }
}

/// For a run that fails after publishing, because a failed job must leave no approval of its own.
pub async fn withdraw_own_approval(run: &Run, target: &Target) {
    if let Some(target) = voting(run, target)
        && run.log.report().posted
        && target.host.has_our_approval().await.unwrap_or(true)
        && let Err(error) = unapprove(run, &*target.host).await
    {
        run.log.fail(&error);
    }
}

fn voting<'a>(run: &Run, target: &'a Target) -> Option<&'a MergeRequestTarget> {
    match target {
        Target::MergeRequest(target) if target.post && target.casts_votes(&run.env) => Some(target),
        _ => None,
    }
}

/// Central mode leaves alone a project that its allow-list is known to exclude.
async fn is_refused(run: &Run, target: &MergeRequestTarget) -> bool {
    matches!(target.trigger, Trigger::Event { .. })
        && run.config(None).is_ok()
        && target
            .host
            .project()
            .await
            .is_ok_and(|project| check_allowed(run, project.id, &project.path).is_err())
}

async fn may_stay(host: &dyn MergeRequestHost) -> Result<bool> {
    let history = ReviewHistory::read(host.threads().await?, &host.account().await?.user, &[]);
    let merge_request = host.merge_request().await?;
    Ok(merge_request.state != MergeRequestState::Open
        || history
            .verdict_on(&merge_request)
            .is_some_and(Verdict::approves))
}

pub(super) async fn unapprove(run: &Run, host: &dyn MergeRequestHost) -> Result<()> {
    let withdrawn = host.vote(&Vote::Unapprove).await;
    withdrawn.map_err(|error| {
        error
            .fatal()
            .context("An earlier approval by Tribunal may still be in place")
    })?;
    run.log.record(StageResult::Posting);
    run.log.record(StageResult::Wrote(
        render::describe_vote(&Vote::Unapprove).to_owned(),
    ));
    Ok(())
}
