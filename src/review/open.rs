//! The first stage: reads a target's settings and what earlier reviews have left, but none of its code.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::local_state::StateFile;
use super::plugins::ForgeContext;
use super::{
    EffectiveConfig, EvalOverrides, MergeRequestTarget, ReviewInput, Run, StageResult, Target,
    fetch,
};
use crate::config::{MAX_SETTINGS_BYTES, Mode, ReviewSettings, matches_project};
use crate::decide::marker::{self, Marker};
use crate::decide::reconcile::ReviewHistory;
use crate::decide::skip::skip_reason;
use crate::domain::{
    Account, Coverage, MergeRequestRef, MergeRequestState, REPOSITORY_CONFIG, RunEvent, SetupError,
    Spend, SpendRecord, Thread, Time, clean_text,
};
use crate::forge::merge_request::{MergeRequestHost, MergeRequestSnapshot, TargetProject, Trigger};

pub enum Opening {
    Ready(Box<OpenedTarget>),
    /// A later push has replaced this job's commit.
    Replaced,
    /// The event that started the run cannot change a review.
    Irrelevant,
}

pub struct OpenedTarget {
    /// An error waits until the code is examined, because break glass must get past it.
    pub config: Result<Arc<EffectiveConfig>, SetupError>,
    /// From that configuration or, while the repository's file is broken, from the operator's alone.
    pub settings: ReviewSettings,
    pub history: ReviewHistory,
    pub source: ChangeSource,
}

pub enum ChangeSource {
    /// A change that is on no forge, so nothing is posted.
    Local {
        input: Box<ReviewInput>,
        /// One prompt reads it, with no panel and no coordinator. Only an evaluation asks for that.
        naive: bool,
        /// Where its history is kept, if it has one.
        state_file: Option<StateFile>,
    },
    MergeRequest(Box<OpenedMergeRequest>),
}

pub struct OpenedMergeRequest {
    pub target: MergeRequestTarget,
    pub account: Account,
    pub project: TargetProject,
    pub snapshot: MergeRequestSnapshot,
    /// Other users whose markers count as ours.
    pub bot_users: Vec<String>,
    /// It also tells this run's spend from others'.
    pub opened_at: Time,
    /// What killed runs have spent, as their unsent notes say.
    pub unsent_spend: Vec<SpendRecord>,
}

pub async fn open(run: &Run, target: &Target) -> Result<Opening> {
    let opening = match target {
        Target::MergeRequest(target) => open_merge_request(run, target).await?,
        Target::Change(input, overrides) => {
            open_local(run, (**input).clone(), None, Some(*overrides)).await?
        }
        Target::Local(change) => {
            let run = &run.for_checkout(&change.directory).await;
            let (input, state_folder) = fetch::local(run, change).await?;
            // Somebody who tries out settings wants to see their effect each time.
            let state_folder = state_folder.filter(|_| !run.branch_config);
            open_local(run, input, state_folder, None).await?
        }
    };
    if let Opening::Ready(opened) = &opening {
        run.log.record(StageResult::Opened {
            head: opened
                .merge_request()
                .map(|each| each.snapshot.refs.head.clone()),
            advisory: opened.settings.mode == Mode::Advisory,
            follows_a_review: opened.history.has_review(),
        });
        recall(run, &opened.history);
        warn_of_lost_history(run, &opened.history);
    }
    Ok(opening)
}

/// Until this run knows better, the earlier findings stand.
pub fn recall(run: &Run, history: &ReviewHistory) {
    run.log
        .record(StageResult::Findings(history.state.findings.clone()));
    run.log
        .record(StageResult::Overview(history.state.overview.clone()));
}

fn warn_of_lost_history(run: &Run, history: &ReviewHistory) {
    if history.damaged {
        run.warn("The hidden state of the earlier summary was damaged, so the whole change is reviewed again.");
    }
    for author in history
        .untrusted_authors()
        .iter()
        .filter(|_| history.stored.is_none())
    {
        run.events.warn(format!(
            "An earlier review by the user {author} is ignored, so its findings may be posted again. If that user was this bot, add it to gitlab.bot_users. \
             Never add ghost, which represents every deleted user: rotate the bot's token instead of revoking it, or use a service account."
        ));
    }
}

async fn open_local(
    run: &Run,
    input: ReviewInput,
    state_folder: Option<PathBuf>,
    overrides: Option<EvalOverrides>,
) -> Result<Opening> {
    let mut config = run.config_at(&input.repository, &input.target).await?;
    if let Some(overrides) = overrides {
        let limits = &mut config.config.limits;
        limits.run_usd = limits.run_usd.min(overrides.most_usd);
        limits.run_tokens = limits.run_tokens.min(overrides.most_tokens);
    }
    // Work that was stashed or undone needs no model to say that its findings are gone.
    let state_file = (state_folder.filter(|_| !input.change.files.is_empty()))
        .map(|folder| StateFile::in_folder(&folder, &config.config.routes));
    Ok(Opening::Ready(Box::new(OpenedTarget {
        settings: config.config.review.clone(),
        config: Ok(Arc::new(config)),
        history: state_file
            .as_ref()
            .map(|file| file.read(run))
            .unwrap_or_default(),
        source: ChangeSource::Local {
            input: Box::new(input),
            naive: overrides.is_some_and(|overrides| overrides.naive),
            state_file,
        },
    })))
}

async fn open_merge_request(run: &Run, target: &MergeRequestTarget) -> Result<Opening> {
    run.events.emit(RunEvent::Step("Reading the merge request"));
    let skipped = |opening, reason: &str| {
        run.log.record(StageResult::Skipped(reason.to_owned()));
        Ok(opening)
    };
    let (host, is_event) = (
        &target.host,
        matches!(target.trigger, Trigger::Event { .. }),
    );
    let (account, project, merge_request) =
        tokio::join!(host.account(), host.project(), host.merge_request());
    let account = account?;
    if matches!(target.trigger, Trigger::Event { actor } if actor == Some(account.user.id)) {
        return skipped(Opening::Irrelevant, "the event is one of our own");
    }
    let project = project?;
    if is_event {
        check_allowed(run, project.id, &project.path)?;
    }
    let merge_request = merge_request?;
    run.log.record(StageResult::Identified(MergeRequestRef {
        project: project.path.clone(),
        iid: merge_request.iid,
        url: merge_request.web_url.clone(),
        author: merge_request.author.username.clone(),
    }));
    match merge_request.state {
        MergeRequestState::Open => {}
        _ if is_event => {
            return skipped(Opening::Irrelevant, "the merge request is no longer open");
        }
        state => bail!(SetupError(format!(
            "Merge request !{} is {}. Reopen it, or check out its branch and run `tribunal review` there.",
            merge_request.iid,
            if state == MergeRequestState::Merged {
                "merged"
            } else {
                "closed"
            },
        ))),
    }

    let job_commit = match &target.trigger {
        Trigger::Pipeline { head, .. } => head.as_ref(),
        Trigger::Event { .. } | Trigger::Url => None,
    };
    let unsent = async {
        if !target.post {
            return anyhow::Ok(Vec::new());
        }
        let (access, unsent) = tokio::join!(host.check_write_access(), host.unsent());
        // Publishing reads them again, and reports a failure.
        access.map(|()| unsent.unwrap_or_default())
    };
    let (Some(mut snapshot), unsent) =
        tokio::try_join!(host.snapshot(merge_request, job_commit), unsent)?
    else {
        return skipped(
            Opening::Replaced,
            "a later push has replaced this job's commit",
        );
    };

    let threads = std::mem::take(&mut snapshot.threads);
    let run = &run.for_project(&project.path);
    let mut opened = OpenedMergeRequest {
        target: target.clone(),
        account,
        project,
        snapshot,
        bot_users: Vec::new(),
        opened_at: chrono::Utc::now(),
        unsent_spend: unsent.iter().flat_map(|body| spend_in(body)).collect(),
    };
    let config = if run.branch_config {
        let ignore = run.operator.clone()?.review_settings().ignore;
        let input = fetch::merge_request(run, &opened, &ignore).await?;
        Ok(run.config_at(&input.repository, &input.target).await?)
    } else {
        config_with(run, opened.snapshot.config_file.as_deref())
    };
    let (mut settings, bot_users) = match (&config, &run.operator) {
        (Ok(EffectiveConfig { config, .. }), _) => {
            (config.review.clone(), config.bot_users.clone())
        }
        (_, Ok(operator)) => {
            let bot_users = operator.config().unwrap_or_default().bot_users;
            (operator.review_settings(), bot_users)
        }
        _ => Default::default(),
    };
    opened.bot_users = bot_users;
    let history = opened.history_in(threads);
    // A broken file must not turn advice into a block.
    if config.is_err()
        && (history.state.advisory || run.env.get("TRIBUNAL_MODE") == Some("advisory"))
    {
        settings.mode = Mode::Advisory;
    }
    Ok(Opening::Ready(Box::new(OpenedTarget {
        config: config.map(Arc::new),
        settings,
        history,
        source: ChangeSource::MergeRequest(Box::new(opened)),
    })))
}

fn spend_in(body: &str) -> Vec<SpendRecord> {
    match marker::read(body) {
        Some(Marker::Whole(records)) => records,
        _ => Vec::new(),
    }
}

fn config_with(run: &Run, repository_file: Option<&[u8]>) -> Result<EffectiveConfig, SetupError> {
    match repository_file {
        Some(bytes) if bytes.len() > MAX_SETTINGS_BYTES => Err(SetupError(format!(
            "{REPOSITORY_CONFIG} is larger than the limit of 1 MiB. Shorten it."
        ))),
        file => run.config(file.map(clean_text)),
    }
}

/// Whether central mode may review this project.
pub fn check_allowed(run: &Run, id: u64, path: &str) -> Result<(), SetupError> {
    // A broken file may have held an allow-list, so here alone it stands in the way of break glass.
    let allowed = run.operator.clone()?.config()?.allowed_projects;
    let listed = matches_project(&allowed, path);
    match allowed.is_empty() || listed || allowed.contains(&id.to_string()) {
        true => Ok(()),
        false => Err(SetupError(format!(
            "The project {path} is not in central.allow. Add it there, or remove its webhook."
        ))),
    }
}

impl OpenedTarget {
    pub fn merge_request(&self) -> Option<&OpenedMergeRequest> {
        match &self.source {
            ChangeSource::MergeRequest(opened) => Some(opened),
            ChangeSource::Local { .. } => None,
        }
    }

    /// The rule by which it is not reviewed at all, as a clause.
    pub fn skip_reason(&self) -> Option<String> {
        let merge_request = &self.merge_request()?.snapshot.merge_request;
        skip_reason(merge_request, &self.config.as_ref().ok()?.config)
    }

    pub fn history_is_readable(&self) -> Result<(), SetupError> {
        self.history.newer_format.map_or(Ok(()), |version| {
            Err(SetupError(format!(
                "A later release of Tribunal has written to this merge request (marker format v{version}). Upgrade to it."
            )))
        })
    }

    /// What need not be read again.
    pub fn coverage(&self, run: &Run) -> Coverage {
        match run.full {
            true => Coverage::default(),
            false => self.history.state.coverage.clone(),
        }
    }

    pub fn forge_context(&self) -> Option<ForgeContext> {
        let host = self.merge_request()?.target.host.clone();
        Some(ForgeContext::new(host, &self.history))
    }
}

impl OpenedMergeRequest {
    pub fn host(&self) -> &dyn MergeRequestHost {
        &*self.target.host
    }

    pub async fn read_history(&self) -> Result<ReviewHistory> {
        Ok(self.history_in(self.host().threads().await?))
    }

    fn history_in(&self, threads: Vec<Thread>) -> ReviewHistory {
        let mut history = ReviewHistory::read(threads, &self.account.user, &self.bot_users);
        self.unsent_spend
            .iter()
            .for_each(|record| history.state.count_spend(record));
        history
    }

    /// All that the summary may not have yet, given what this run has spent.
    pub fn spend_records(
        &self,
        Spend {
            usd,
            unpriced_tokens,
            ..
        }: Spend,
    ) -> Vec<SpendRecord> {
        let own = SpendRecord {
            run: self.opened_at,
            usd,
            unpriced_tokens,
        };
        let own = (usd > 0.0 || unpriced_tokens > 0).then_some(own);
        self.unsent_spend.iter().cloned().chain(own).collect()
    }
}
