//! A review from start to end. [`review`] and [`examine`] are the whole pipeline, and each stage has a file.
//!
//! Stages take values and return values. Each also appends what it found to the run's [`RunLog`],
//! so that a run which fails or is cancelled can still report what it knew.

mod agents;
mod break_glass;
pub mod budget;
mod comments;
mod context;
mod earlier;
mod fetch;
mod file_checks;
mod filter;
mod latest;
mod local_state;
mod open;
pub mod panel;
mod planning;
pub mod plugins;
mod publish;
mod questions;
mod result;
mod roles;
mod run;
mod run_log;
pub mod runtime;
mod spend;
mod target;
#[cfg(test)]
pub mod testing;

use anyhow::{Result, bail};

pub use self::fetch::warn_of_secrets;
pub use self::open::check_allowed;
pub use self::publish::{abort, withdraw_own_approval};
pub use self::run::{EffectiveConfig, Run};
pub use self::run_log::{RunLog, StageResult};
pub use self::target::{EvalOverrides, MergeRequestTarget, ReviewInput, Target};
pub use crate::domain::REPOSITORY_CONFIG;

use self::agents::run_panel;
use self::comments::{CommentRequests, read_comments};
use self::context::load_plugins;
use self::earlier::locate_earlier;
use self::fetch::fetch;
use self::filter::filter;
use self::open::{OpenedTarget, Opening, open};
use self::planning::{PlannedReview, triage};
use self::plugins::Plugins;
use self::publish::publish;
use self::questions::answer_questions;
use self::result::{ReviewResult, reconcile_with_latest};
use self::runtime::StartingRuntime;
use crate::domain::{Report, ReviewEstimate};

/// The report, with any error, is in `run.log` afterwards.
pub async fn review(run: &Run, target: &Target) {
    let opened = match run.unless_cancelled(open(run, target)).await {
        Ok(Opening::Ready(opened)) => opened,
        Ok(Opening::Irrelevant) => return,
        Ok(Opening::Replaced) => return publish::withdraw_stale_approval(run, target).await,
        Err(error) => return abort(run, target, &error).await,
    };
    let requests = read_comments(run, &opened).await;
    let run = &Run {
        full: run.full || requests.review_all,
        ..run.clone()
    };
    let result = match early_result(&opened, &requests) {
        Some(result) => result,
        None => examine(run, &opened)
            .await
            .unwrap_or_else(ReviewResult::Failed),
    };
    // Also after a failure: people must be told, and an old approval must go.
    match publish(run, &opened, result, requests.answers).await {
        Ok(()) => answer_questions(run, &opened, &requests.questions).await,
        Err(error) => abort(run, target, &error).await,
    }
}

/// What needs no look at the code. Break glass comes first, so that nothing can stand in its way.
fn early_result(opened: &OpenedTarget, requests: &CommentRequests) -> Option<ReviewResult> {
    let overridden = requests.break_glass.clone().map(ReviewResult::Overridden);
    let skipped = opened
        .skip_reason()
        .or(requests.on_hold.clone())
        .filter(|_| !requests.review);
    overridden.or(skipped.map(ReviewResult::Skipped))
}

async fn examine(run: &Run, opened: &OpenedTarget) -> Result<ReviewResult> {
    opened.history_is_readable()?;
    let runtime = StartingRuntime::early(run, opened);
    let (planned, plugins) = plan_review(run, opened).await?;
    let earlier = locate_earlier(opened, &planned, opened.history.clone()).await?;
    let panel = run_panel(run, opened, &planned, &earlier, plugins, runtime).await?;
    Ok(reconcile_with_latest(run, opened, &planned, earlier, panel).await)
}

/// The stages that call no model and write nothing.
async fn plan_review(run: &Run, opened: &OpenedTarget) -> Result<(PlannedReview, Plugins)> {
    let (config, coverage) = (opened.config.clone()?, opened.coverage(run));
    let stages = async {
        let input = fetch(run, opened).await?;
        let (files, context) = tokio::join!(
            filter(run, &config, &input, &coverage),
            load_plugins(run, &config, &input, opened.forge_context()),
        );
        let ((context, plugins), files) = (context?, files?);
        Ok((
            triage(run, opened, config.clone(), input, files, context),
            plugins,
        ))
    };
    let deadline = run.started + config.config.limits.total_timeout;
    match tokio::time::timeout_at(deadline, run.unless_cancelled(stages)).await {
        Ok(planned) => planned,
        Err(_) => bail!(
            "The run's time (limits.total_timeout) ran out before the change was fetched and classified. Run the job again, or raise that limit."
        ),
    }
}

/// What a review would read and cost. The files and the tier are in `run.log` afterwards.
pub async fn plan(run: &Run, target: &Target) -> Result<ReviewEstimate> {
    let Opening::Ready(opened) = open(run, target).await? else {
        return Ok(ReviewEstimate::default());
    };
    let (planned, _) = plan_review(run, &opened).await?;
    if let Some(reason) = opened.skip_reason() {
        run.log.record(StageResult::Skipped(reason));
    }
    Ok(planned.estimate(&opened.coverage(run)))
}

/// Loads all that a review would be given. The report tells what is missing, and what it would warn of.
pub async fn check_context(
    run: &Run,
    config: EffectiveConfig,
    input: ReviewInput,
) -> Result<Report> {
    let run = Run {
        log: RunLog::default(),
        ..run.clone()
    };
    let (context, _) = load_plugins(&run, &config, &input, None).await?;
    Ok(Report {
        missing: context.missing,
        ..run.log.report()
    })
}
