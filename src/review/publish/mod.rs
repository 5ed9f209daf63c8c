//! The last stage: writes a run's result to its merge request, so that it can be killed after any write and run again.
//!
//! [`plan_writes`] decides what is written and in which order. [`Publisher`] carries that out.

mod apply;
mod approval;
mod comments;
mod duplicates;
mod plan;
mod summary;

use anyhow::Result;

pub use self::approval::{abort, announce, withdraw_own_approval, withdraw_stale_approval};

use self::apply::Publisher;
use self::plan::{PublishInput, plan_writes};
use super::latest::Latest;
use super::open::{ChangeSource, OpenedMergeRequest, OpenedTarget, recall};
use super::result::ReviewResult;
use super::{Run, StageResult};
use crate::decide::answer::CommentAnswer;
use crate::report;
use crate::sanitize::Redactor;

/// An error means that the merge request may not show what happened.
pub async fn publish(
    run: &Run,
    opened: &OpenedTarget,
    mut result: ReviewResult,
    answers: Vec<CommentAnswer>,
) -> Result<()> {
    match &result {
        ReviewResult::Overridden(glass) => run.log.record(StageResult::Overridden(glass.clone())),
        ReviewResult::Skipped(reason) => run.log.record(StageResult::Skipped(reason.clone())),
        ReviewResult::Failed(error) | ReviewResult::Unposted(error) => run.log.fail(error),
        ReviewResult::Reviewed(reconciled) => {
            if let ChangeSource::Local {
                state_file: Some(file),
                ..
            } = &opened.source
            {
                file.write(run, &reconciled.coverage);
            }
        }
    }
    let Some(merge_request) = opened.merge_request() else {
        return Ok(());
    };
    let (host, target) = (merge_request.host(), &merge_request.target);
    let latest = match &mut result {
        ReviewResult::Reviewed(reconciled) => reconciled.latest.take(),
        // What failed may have taken minutes, in which another job can have written.
        ReviewResult::Failed(_) if target.post => {
            let latest = Latest::read(merge_request, &opened.history).await?;
            recall(run, &latest.history);
            Some(latest)
        }
        _ => None,
    };
    let latest = latest.unwrap_or_else(|| Latest::as_opened(merge_request, &opened.history));
    explain(run, &result, &latest);
    if target.post && !matches!(result, ReviewResult::Overridden(_)) {
        save_artifacts(run);
    }

    let casts_votes = target.casts_votes(&run.env);
    let writes = plan_writes(&PublishInput {
        report: &run.log.report(),
        result: &result,
        latest: &latest,
        answers: &answers,
        approved: match casts_votes {
            true => host.has_our_approval().await.ok(),
            false => None,
        },
        casts_votes,
        may_approve: opened.settings.approve,
        sets_check: target.sets_check(),
    });
    let reconciled = match &result {
        ReviewResult::Reviewed(reconciled) => Some(&**reconciled),
        _ => None,
    };
    let redactor = reconciled.map_or(&run.redactor, |each| &each.redactor);
    let publisher = Publisher::new(run, &opened.settings, merge_request, reconciled, redactor);
    match target.post {
        true => publisher.apply(&writes, latest.history).await,
        false => {
            publisher.list(&writes, &latest.history);
            Ok(())
        }
    }
}

/// After the review. `passed_over` are the comments that were read and need no answer.
pub async fn publish_answers(
    run: &Run,
    opened: &OpenedTarget,
    merge_request: &OpenedMergeRequest,
    redactor: &Redactor,
    mut answers: Vec<CommentAnswer>,
    passed_over: &[u64],
) -> Result<()> {
    let publisher = Publisher::new(run, &opened.settings, merge_request, None, redactor);
    let history = merge_request.read_history().await?;
    let answered = history.answered();
    answers.retain(|answer| !answered.contains(&answer.to));
    run.log.record(StageResult::Posting);
    let history = publisher.post_answers(&answers, history).await?;
    publisher.update_stored_state(&history, passed_over).await?;
    merge_request
        .host()
        .set_private_note(None)
        .await
        .map_err(|error| error.fatal())
}

/// Says why less is written than a reader would expect.
fn explain(run: &Run, result: &ReviewResult, latest: &Latest) {
    if latest.superseded {
        let reason = "a review of a later push was posted while this one ran";
        run.log.record(StageResult::Skipped(reason.to_owned()));
        run.log.record(StageResult::Findings(Vec::new()));
    } else if matches!(result, ReviewResult::Unposted(_)) {
        run.log.fail(&anyhow::anyhow!(
            "Nothing was posted. The findings are in the report; run the job again."
        ));
    } else if latest.overtaken {
        run.warn(
            "The commits or the target branch changed during this review, so it approves nothing. The next run reads what is new.",
        );
    }
}

/// They are written again at the end. This first time shows a full disk before anything is approved.
fn save_artifacts(run: &Run) {
    let Some(out) = &run.out else { return };
    if let Err(error) = report::save(out, &run.log.report(), &[], &run.redactor) {
        run.log.fail(&error);
    }
}
