//! How a review has ended, and the stage that joins the panel's rulings to the earlier findings.

use anyhow::Result;

use super::earlier::{LocatedHistory, locate_earlier, quoted};
use super::latest::Latest;
use super::open::OpenedTarget;
use super::panel::PanelResult;
use super::planning::PlannedReview;
use super::{Run, StageResult};
use crate::decide::reconcile::{ThreadAction, join_concurrent_findings, reconcile};
use crate::domain::{BreakGlass, Coverage, Rule};
use crate::sanitize::Redactor;

pub enum ReviewResult {
    Overridden(BreakGlass),
    /// By a rule, which is given as a clause.
    Skipped(String),
    Failed(anyhow::Error),
    Reviewed(Box<Reconciled>),
    /// The findings are in the report, but the merge request could not be read again, so none may be posted.
    Unposted(anyhow::Error),
}

pub struct Reconciled {
    pub actions: Vec<ThreadAction>,
    pub coverage: Coverage,
    /// `None` when it was not read again.
    pub latest: Option<Latest>,
    /// Knows the secrets that the change holds.
    pub redactor: Redactor,
    pub rules: Vec<Rule>,
}

pub async fn reconcile_with_latest(
    run: &Run,
    opened: &OpenedTarget,
    planned: &PlannedReview,
    earlier: LocatedHistory,
    mut panel: PanelResult,
) -> ReviewResult {
    let (latest, located) = match reread(opened, planned, &panel).await {
        Ok(Some((latest, located))) => (Ok(Some(latest)), located),
        Ok(None) => (Ok(None), earlier),
        Err(error) => (Err(error), earlier),
    };
    join_concurrent_findings(&mut panel.rulings, &opened.history, &located.history);
    let reconciliation = reconcile(&located.input(opened, planned), &panel.rulings);
    reconciliation.complete_fates(&mut panel.candidates);
    let coverage = coverage_after(run, opened, planned, &panel);
    run.log.record(StageResult::Reconciled {
        candidates: panel.candidates,
        changed: reconciliation.changed,
        quoted: quoted(&planned.input, &reconciliation.findings, &planned.redactor).await,
    });
    run.log
        .record(StageResult::Findings(reconciliation.findings));
    if let Some(overview) = panel.rulings.overview {
        run.log.record(StageResult::Overview(overview));
    }
    match latest {
        Err(error) => ReviewResult::Unposted(error),
        Ok(latest) => ReviewResult::Reviewed(Box::new(Reconciled {
            actions: reconciliation.actions,
            coverage,
            latest,
            redactor: planned.redactor.clone(),
            rules: planned.context.rules.clone(),
        })),
    }
}

/// `None` when nothing will be posted, or when no agent has taken any time.
async fn reread(
    opened: &OpenedTarget,
    planned: &PlannedReview,
    panel: &PanelResult,
) -> Result<Option<(Latest, LocatedHistory)>> {
    let Some(merge_request) = opened
        .merge_request()
        .filter(|each| each.target.post && !panel.agents.is_empty())
    else {
        return Ok(None);
    };
    let latest = Latest::read(merge_request, &opened.history).await?;
    let history = if latest.superseded {
        &opened.history
    } else {
        &latest.history
    };
    let located = locate_earlier(opened, planned, history.clone()).await?;
    Ok(Some((latest, located)))
}

fn coverage_after(
    run: &Run,
    opened: &OpenedTarget,
    planned: &PlannedReview,
    panel: &PanelResult,
) -> Coverage {
    let before = &opened.history.state.coverage;
    let mut coverage = match planned.has_nothing_to_read() {
        true => before.clone(),
        false => planned
            .triage_input()
            .record(&planned.plan, &panel.readings),
    };
    // A run without reports cannot tell which results have gone.
    let kept = before
        .judged_scanner_results
        .iter()
        .filter(|_| run.reports.is_empty());
    coverage.judged_scanner_results = kept.chain(&panel.judged_scanner_results).cloned().collect();
    coverage
}
