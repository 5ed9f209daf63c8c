//! Reviews a merge request, with all that its conversation remembers.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use tokio::time::timeout_at;

use super::agents::{Heard, StartingRuntime, redactor_for};
use super::opening::{Opened, ReviewRequest, open};
use super::places::{places, quoted};
use super::posting::Posting;
use super::survey::Survey;
use super::{EffectiveConfig, Run};
use crate::config::Mode;
use crate::decide::reconcile::{
    FindingLocation, ReconcileInput, ReviewHistory, findings_to_recheck, reconcile,
};
use crate::decide::skip::skip_reason;
use crate::domain::{Report, Role, SetupError};
use crate::review::plugins::ForgeContext;

pub async fn review(run: &Run, request: ReviewRequest, report: &mut Report) -> Result<()> {
    let Some((opened, policy)) = open(run, request, report).await? else {
        return Ok(());
    };
    let settings = policy.as_ref().map(|policy| policy.config.review.clone());
    let settings = settings
        .or_else(|_| run.policy(None).map(|policy| policy.config.review))
        .unwrap_or_default();
    report.advisory = settings.mode == Mode::Advisory;
    recall(run, &opened.history, report);

    report.break_glass = opened.break_glass(run, settings.break_glass).await?;
    let mut posting = Posting::new(run, &opened, settings);
    if report.break_glass.is_none() {
        if let Some(version) = opened.history.newer_format {
            bail!(SetupError(format!(
                "A later release of Tribunal has written to this merge request (marker format v{version}). Upgrade to it."
            )));
        }
        if let Err(error) = examine(run, &opened, policy, &mut posting, report).await {
            report.fail(&error);
            // What failed may have taken minutes, in which another job can have written.
            if !posting.is_held() && posting.refresh().await? {
                report.findings = posting.history.state.findings.clone();
                report.overview = posting.history.state.overview.clone();
            }
        }
    }
    posting.publish(report).await
}

pub async fn survey(
    run: &Run,
    request: ReviewRequest,
    report: &mut Report,
) -> Result<Option<Survey>> {
    let Some((opened, policy)) = open(run, request, report).await? else {
        return Ok(None);
    };
    let policy = policy?;
    let skipped = skip_reason(&opened.merge_request, &policy.config);
    let survey = take_survey(run, &opened, policy, report).await?;
    report.skipped = skipped.or(report.skipped.take());
    Ok(Some(survey))
}

/// Until this run knows better, the earlier findings stand.
fn recall(run: &Run, history: &ReviewHistory, report: &mut Report) {
    report.findings.clone_from(&history.state.findings);
    report.overview.clone_from(&history.state.overview);
    report.follows_a_review = history.stored.is_some();
    if history.damaged {
        let warning = "The hidden state of the earlier summary was damaged, so the whole change is reviewed again.";
        run.events.warn(warning);
        report.warnings.push(warning.to_owned());
    }
}

async fn take_survey(
    run: &Run,
    opened: &Opened,
    policy: EffectiveConfig,
    report: &mut Report,
) -> Result<Survey> {
    let deadline = run.started + policy.config.limits.total_timeout;
    let survey = async {
        let input = opened.fetch(run).await?;
        let forge = ForgeContext::new(opened.api.clone(), &opened.history);
        let coverage = &opened.history.state.coverage;
        Survey::take(run, policy, input, Some(forge), coverage, report).await
    };
    timeout_at(deadline, survey).await.unwrap_or_else(|_| {
        bail!("The run's time (limits.total_timeout) ran out before the change was fetched and sorted. Run the job again, or raise that limit.")
    })
}

/// What has to be looked up before a conversation can be reconciled.
struct Bearings {
    places: BTreeMap<String, FindingLocation>,
    roles: BTreeMap<u64, Role>,
}

impl Bearings {
    async fn take(opened: &Opened, survey: &Survey, history: &ReviewHistory) -> Result<Self> {
        let found = places(&survey.input, history, survey.workload().since);
        let (places, roles) = tokio::try_join!(found, opened.roles(history.participants()))?;
        Ok(Self { places, roles })
    }

    fn input<'a>(
        &'a self,
        opened: &'a Opened,
        survey: &'a Survey,
        history: &'a ReviewHistory,
    ) -> ReconcileInput<'a> {
        ReconcileInput {
            refs: Some(&opened.refs),
            versions: &opened.versions,
            resolves_outdated_threads: opened.project.resolves_outdated_threads,
            author: Some(&opened.merge_request.author),
            bot: opened.account.is_bot.then_some(&opened.account.user),
            ..survey.input(history, &self.places, &self.roles)
        }
    }
}

async fn examine(
    run: &Run,
    opened: &Opened,
    policy: Result<EffectiveConfig, SetupError>,
    posting: &mut Posting<'_>,
    report: &mut Report,
) -> Result<()> {
    let (policy, history) = (policy?, &opened.history);
    if let Some(reason) = skip_reason(&opened.merge_request, &policy.config) {
        report.skipped = Some(reason);
        posting.stay_quiet();
        return Ok(());
    }
    let unread = run.full || history.stored.is_none();
    let runtime = if unread {
        StartingRuntime::early(run, &policy)
    } else {
        None
    };
    let mut survey = take_survey(run, opened, policy, report).await?;
    let redactor = redactor_for(run, &survey);
    posting.allow(&redactor, &survey.contributions.rules);
    if report.skipped.is_some() {
        return Ok(());
    }

    let bearings = Bearings::take(opened, &survey, history).await?;
    let previous_findings =
        !findings_to_recheck(&bearings.input(opened, &survey, history), false).is_empty();
    let Heard { rulings, coverage } = match survey
        .prepare(run, &history.state, previous_findings, &redactor, report)
        .await?
    {
        None => survey.unheard(&history.state),
        Some(leads) => {
            posting.announce().await;
            survey
                .hear(
                    run,
                    runtime,
                    leads,
                    &bearings.input(opened, &survey, history),
                    &redactor,
                    report,
                )
                .await?
        }
    };
    if let Some(overview) = &rulings.overview {
        report.overview.clone_from(overview);
    }

    // The findings are in the report from here on, whatever becomes of GitLab.
    let mut plan = reconcile(&bearings.input(opened, &survey, history), &rulings);
    report.findings.clone_from(&plan.findings);
    posting.hold();
    // People and other jobs have had minutes in which to write.
    if !report.agents.is_empty() && posting.refresh().await? {
        let bearings = Bearings::take(opened, &survey, &posting.history).await?;
        plan = reconcile(&bearings.input(opened, &survey, &posting.history), &rulings);
    }
    report.quoted = quoted(&survey.input, &plan.findings, &redactor).await;
    (report.findings, report.changed) = (plan.findings, plan.changed);
    posting.adopt(plan.actions, coverage);
    Ok(())
}
