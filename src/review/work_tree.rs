//! Reviews a change that is on no forge: nothing is remembered, and nothing is posted.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::agents::{StartingRuntime, redactor_for};
use super::survey::Survey;
use super::{ReviewInput, Run, places};
use crate::config::Mode;
use crate::decide::reconcile::{ReviewHistory, reconcile};
use crate::domain::{Coverage, Report, RunEvent};
use crate::git::{self, Repository};
use crate::view::prompt::ChangeDescription;

async fn open(run: &Run, directory: &Path, base: Option<&str>) -> Result<ReviewInput> {
    run.events.emit(RunEvent::Step("Reading the work tree"));
    git::or_too_old(&run.env, read(run, directory, base)).await
}

async fn read(run: &Run, directory: &Path, base: Option<&str>) -> Result<ReviewInput> {
    let (repository, tree) =
        Repository::for_work_tree(directory, base, &run.scratch, &run.env).await?;
    let change = Arc::new(repository.change(&tree.base, &tree.head).await?);
    let details = ChangeDescription {
        title: tree.title,
        description: tree.description,
        author: String::new(),
        source_branch: tree.branch,
        target_branch: tree.target_name,
    };
    Ok(ReviewInput {
        repository,
        change,
        target: tree.target,
        details,
    })
}

pub async fn survey(
    run: &Run,
    directory: &Path,
    base: Option<&str>,
    report: &mut Report,
) -> Result<Survey> {
    let input = open(run, directory, base).await?;
    Survey::take(
        run,
        run.policy_at(&input.repository, &input.target).await?,
        input,
        None,
        &Coverage::default(),
        report,
    )
    .await
}

pub async fn review(
    run: &Run,
    directory: &Path,
    base: Option<&str>,
    report: &mut Report,
) -> Result<()> {
    review_subject(run, open(run, directory, base).await?, None, report).await
}

/// How an evaluation's review differs from an ordinary one.
#[derive(Debug, Clone, Copy)]
pub struct EvalOverrides {
    /// These lower the run's budgets.
    pub most_usd: f64,
    pub most_tokens: u64,
    /// One prompt, no panel and no coordinator.
    pub naive: bool,
}

pub async fn review_subject(
    run: &Run,
    input: ReviewInput,
    variation: Option<EvalOverrides>,
    report: &mut Report,
) -> Result<()> {
    let mut policy = run.policy_at(&input.repository, &input.target).await?;
    if let Some(variation) = variation {
        let limits = &mut policy.config.limits;
        limits.run_usd = limits.run_usd.min(variation.most_usd);
        limits.run_tokens = limits.run_tokens.min(variation.most_tokens);
    }
    report.advisory = policy.config.review.mode == Mode::Advisory;
    let runtime = if input.change.files.is_empty() {
        None
    } else {
        StartingRuntime::early(run, &policy)
    };
    let mut survey = Survey::take(run, policy, input, None, &Coverage::default(), report).await?;
    if variation.is_some_and(|variation| variation.naive) {
        survey.make_naive();
    }
    let (history, redactor) = (ReviewHistory::default(), redactor_for(run, &survey));
    let Some(leads) = survey
        .prepare(run, &history.state, false, &redactor, report)
        .await?
    else {
        return Ok(());
    };
    let (places, roles) = (BTreeMap::new(), BTreeMap::new());
    let input = survey.input(&history, &places, &roles);
    let heard = survey
        .hear(run, runtime, leads, &input, &redactor, report)
        .await?;
    report.findings = reconcile(&input, &heard.rulings).findings;
    report.overview = heard.rulings.overview.unwrap_or_default();
    report.quoted = places::quoted(&survey.input, &report.findings, &redactor).await;
    Ok(())
}
