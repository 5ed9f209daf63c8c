//! Reviews a merge request, with all that its conversation remembers.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use tokio::time::timeout_at;

use super::agents::{Heard, Warming, redactor_for};
use super::opening::{Opened, Request, open};
use super::places::{places, quoted};
use super::posting::Posting;
use super::survey::Survey;
use super::{Policy, Run};
use crate::config::Mode;
use crate::decide::reconcile::{Conversation, Facts, Place, docket, reconcile};
use crate::decide::skip::skip_reason;
use crate::domain::{Outcome, Role, SetupError};
use crate::review::plugins::ForgeContext;

pub async fn review(run: &Run, request: Request, outcome: &mut Outcome) -> Result<()> {
    let Some((opened, policy)) = open(run, request, outcome).await? else {
        return Ok(());
    };
    let settings = policy.as_ref().map(|policy| policy.config.review.clone());
    let settings = settings
        .or_else(|_| run.policy(None).map(|policy| policy.config.review))
        .unwrap_or_default();
    outcome.advisory = settings.mode == Mode::Advisory;
    recall(run, &opened.conversation, outcome);

    let mut posting = Posting::new(run, &opened, settings);
    outcome.break_glass = opened.break_glass(run).await?;
    if outcome.break_glass.is_none() {
        if let Some(version) = opened.conversation.newer_format {
            bail!(SetupError(format!(
                "A later release of Tribunal has written to this merge request (marker format v{version}). Upgrade to it."
            )));
        }
        if let Err(error) = examine(run, &opened, policy, &mut posting, outcome).await {
            outcome.fail(&error);
            // What failed may have taken minutes, in which another job can have written.
            if !posting.is_held() && posting.refresh().await? {
                outcome.findings = posting.conversation.state.findings.clone();
                outcome.overview = posting.conversation.state.overview.clone();
            }
        }
    }
    posting.publish(outcome).await
}

pub async fn survey(run: &Run, request: Request, outcome: &mut Outcome) -> Result<Option<Survey>> {
    let Some((opened, policy)) = open(run, request, outcome).await? else {
        return Ok(None);
    };
    let policy = policy?;
    let skipped = skip_reason(&opened.merge_request, &policy.config);
    let survey = take_survey(run, &opened, policy, outcome).await?;
    outcome.skipped = skipped.or(outcome.skipped.take());
    Ok(Some(survey))
}

/// Until this run knows better, the earlier findings stand.
fn recall(run: &Run, conversation: &Conversation, outcome: &mut Outcome) {
    outcome.findings.clone_from(&conversation.state.findings);
    outcome.overview.clone_from(&conversation.state.overview);
    outcome.follows_a_review = conversation.stored.is_some();
    if conversation.damaged {
        let warning = "The hidden state of the earlier summary was damaged, so the whole change is reviewed again.";
        run.events.warn(warning);
        outcome.warnings.push(warning.to_owned());
    }
}

async fn take_survey(
    run: &Run,
    opened: &Opened,
    policy: Policy,
    outcome: &mut Outcome,
) -> Result<Survey> {
    let deadline = run.started + policy.config.limits.total_timeout;
    let survey = async {
        let subject = opened.fetch(run).await?;
        let forge = ForgeContext::new(opened.api.clone(), &opened.conversation);
        let coverage = &opened.conversation.state.coverage;
        Survey::take(run, policy, subject, Some(forge), coverage, outcome).await
    };
    timeout_at(deadline, survey).await.unwrap_or_else(|_| {
        bail!("The run's time (limits.total_timeout) ran out before the change was fetched and sorted. Run the job again, or raise that limit.")
    })
}

/// What has to be looked up before a conversation can be reconciled.
struct Bearings {
    places: BTreeMap<String, Place>,
    roles: BTreeMap<u64, Role>,
}

impl Bearings {
    async fn take(opened: &Opened, survey: &Survey, conversation: &Conversation) -> Result<Self> {
        let found = places(&survey.subject, conversation, survey.workload().since);
        let (places, roles) = tokio::try_join!(found, opened.roles(conversation.participants()))?;
        Ok(Self { places, roles })
    }

    fn facts<'a>(
        &'a self,
        opened: &'a Opened,
        survey: &'a Survey,
        conversation: &'a Conversation,
    ) -> Facts<'a> {
        Facts {
            refs: Some(&opened.refs),
            versions: &opened.versions,
            resolves_outdated_threads: opened.project.resolves_outdated_threads,
            author: Some(&opened.merge_request.author),
            bot: opened.account.is_bot.then_some(&opened.account.user),
            ..survey.facts(conversation, &self.places, &self.roles)
        }
    }
}

async fn examine(
    run: &Run,
    opened: &Opened,
    policy: Result<Policy, SetupError>,
    posting: &mut Posting<'_>,
    outcome: &mut Outcome,
) -> Result<()> {
    let (policy, conversation) = (policy?, &opened.conversation);
    if let Some(reason) = skip_reason(&opened.merge_request, &policy.config) {
        outcome.skipped = Some(reason);
        posting.stay_quiet();
        return Ok(());
    }
    let unread = run.full || conversation.stored.is_none();
    let warming = if unread {
        Warming::early(run, &policy)
    } else {
        None
    };
    let mut survey = take_survey(run, opened, policy, outcome).await?;
    let redactor = redactor_for(run, &survey);
    posting.allow(&redactor, &survey.contributions.rules);
    if outcome.skipped.is_some() {
        return Ok(());
    }

    let bearings = Bearings::take(opened, &survey, conversation).await?;
    let matters = !docket(&bearings.facts(opened, &survey, conversation), false).is_empty();
    let Heard {
        judgement,
        coverage,
    } = match survey
        .prepare(run, &conversation.state, matters, &redactor, outcome)
        .await?
    {
        None => survey.unheard(&conversation.state),
        Some(leads) => {
            posting.announce().await;
            survey
                .hear(
                    run,
                    warming,
                    leads,
                    &bearings.facts(opened, &survey, conversation),
                    &redactor,
                    outcome,
                )
                .await?
        }
    };
    if let Some(overview) = &judgement.overview {
        outcome.overview.clone_from(overview);
    }

    // The findings are in the report from here on, whatever becomes of GitLab.
    let mut plan = reconcile(&bearings.facts(opened, &survey, conversation), &judgement);
    outcome.findings.clone_from(&plan.findings);
    posting.hold();
    // People and other jobs have had minutes in which to write.
    if !outcome.agents.is_empty() && posting.refresh().await? {
        let bearings = Bearings::take(opened, &survey, &posting.conversation).await?;
        plan = reconcile(
            &bearings.facts(opened, &survey, &posting.conversation),
            &judgement,
        );
    }
    outcome.quoted = quoted(&survey.subject, &plan.findings, &redactor).await;
    (outcome.findings, outcome.changed) = (plan.findings, plan.changed);
    posting.adopt(plan.actions, coverage);
    Ok(())
}
