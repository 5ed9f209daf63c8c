//! Reviews a change that is on no forge: nothing is remembered, and nothing is posted.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::agents::{Warming, redactor_for};
use super::survey::Survey;
use super::{Run, Subject, places};
use crate::config::Mode;
use crate::decide::reconcile::{Conversation, reconcile};
use crate::domain::{Coverage, Outcome, RunEvent};
use crate::git::{self, Repository};
use crate::view::prompt::Details;

async fn open(run: &Run, directory: &Path, base: Option<&str>) -> Result<Subject> {
    run.events.emit(RunEvent::Step("Reading the work tree"));
    git::or_too_old(&run.env, read(run, directory, base)).await
}

async fn read(run: &Run, directory: &Path, base: Option<&str>) -> Result<Subject> {
    let (repository, tree) =
        Repository::for_work_tree(directory, base, &run.scratch, &run.env).await?;
    let change = Arc::new(repository.change(&tree.base, &tree.head).await?);
    let details = Details {
        title: tree.title,
        description: tree.description,
        author: String::new(),
        source_branch: tree.branch,
        target_branch: tree.target_name,
    };
    Ok(Subject {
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
    outcome: &mut Outcome,
) -> Result<Survey> {
    let subject = open(run, directory, base).await?;
    Survey::take(
        run,
        run.policy_at(&subject.repository, &subject.target).await?,
        subject,
        None,
        &Coverage::default(),
        outcome,
    )
    .await
}

pub async fn review(
    run: &Run,
    directory: &Path,
    base: Option<&str>,
    outcome: &mut Outcome,
) -> Result<()> {
    review_subject(run, open(run, directory, base).await?, None, outcome).await
}

/// How an evaluation's review differs from an ordinary one.
#[derive(Debug, Clone, Copy)]
pub struct Variation {
    /// These lower the run's budgets.
    pub most_usd: f64,
    pub most_tokens: u64,
    /// One prompt, no panel and no coordinator.
    pub naive: bool,
}

pub async fn review_subject(
    run: &Run,
    subject: Subject,
    variation: Option<Variation>,
    outcome: &mut Outcome,
) -> Result<()> {
    let mut policy = run.policy_at(&subject.repository, &subject.target).await?;
    if let Some(variation) = variation {
        let limits = &mut policy.config.limits;
        limits.run_usd = limits.run_usd.min(variation.most_usd);
        limits.run_tokens = limits.run_tokens.min(variation.most_tokens);
    }
    outcome.advisory = policy.config.review.mode == Mode::Advisory;
    let warming = if subject.change.files.is_empty() {
        None
    } else {
        Warming::early(run, &policy)
    };
    let mut survey =
        Survey::take(run, policy, subject, None, &Coverage::default(), outcome).await?;
    if variation.is_some_and(|variation| variation.naive) {
        survey.make_naive();
    }
    let (conversation, redactor) = (Conversation::default(), redactor_for(run, &survey));
    let Some(leads) = survey
        .prepare(run, &conversation.state, false, &redactor, outcome)
        .await?
    else {
        return Ok(());
    };
    let (places, roles) = (BTreeMap::new(), BTreeMap::new());
    let facts = survey.facts(&conversation, &places, &roles);
    let heard = survey
        .hear(run, warming, leads, &facts, &redactor, outcome)
        .await?;
    outcome.findings = reconcile(&facts, &heard.judgement).findings;
    outcome.overview = heard.judgement.overview.unwrap_or_default();
    outcome.quoted = places::quoted(&survey.subject, &outcome.findings, &redactor).await;
    Ok(())
}
