//! Decides what a run writes to its merge request, and has it written in a safe order.

use anyhow::{Result, bail};
use chrono::Utc;

use super::Run;
use super::gate::CommitCheck;
use super::opening::{Opened, Trigger};
use crate::config::{Mode, ReviewSettings};
use crate::decide::reconcile::{CurrentVotes, ReviewHistory, ThreadAction, Vote, votes_to_cast};
use crate::domain::{
    Completion, Coverage, MergeRequest, MergeRequestState, Report, Rule, RunEvent, RunRecord,
    StoredState, Verdict, digest,
};
use crate::forge::gitlab;
use crate::review::publish::Publisher;
use crate::sanitize::{Redactor, Sanitizer};
use crate::view::render::{self, Links};

/// Older runs stay in the totals.
const MAX_RUN_RECORDS: usize = 200;

pub struct Posting<'a> {
    run: &'a Run,
    opened: &'a Opened,
    settings: ReviewSettings,
    text: Sanitizer,
    /// The newest that this run has read.
    pub history: ReviewHistory,
    merge_request: MergeRequest,
    actions: Vec<ThreadAction>,
    coverage: Option<Coverage>,
    gate: Option<CommitCheck<'a>>,
    /// Post no first summary: there is nothing to tell.
    quiet: bool,
    /// The outcome has findings for which no actions were adopted, and a summary must not record those.
    held: bool,
}

fn sanitizer(opened: &Opened, redactor: &Redactor, rules: &[Rule]) -> Sanitizer {
    let instance = opened.request.gitlab.instance().web_url().to_owned();
    let standards = rules.iter().filter_map(|rule| rule.url.clone());
    Sanitizer::new(
        redactor.clone(),
        std::iter::once(instance).chain(standards).collect(),
    )
}

impl<'a> Posting<'a> {
    pub fn new(run: &'a Run, opened: &'a Opened, settings: ReviewSettings) -> Self {
        let Opened {
            request,
            api,
            refs,
            merge_request,
            ..
        } = opened;
        Self {
            text: sanitizer(opened, &run.redactor, &[]),
            history: opened.history.clone(),
            merge_request: merge_request.clone(),
            actions: Vec::new(),
            coverage: None,
            gate: request.gated().map(|_| {
                CommitCheck::new(
                    run,
                    api.clone(),
                    Some(refs.head.clone()),
                    merge_request.web_url.clone(),
                )
            }),
            quiet: false,
            held: false,
            run,
            opened,
            settings,
        }
    }

    pub fn stay_quiet(&mut self) {
        self.quiet = true;
    }

    /// Once the change and the standards are known: their secrets stay out, and their links may stand.
    pub fn allow(&mut self, redactor: &Redactor, rules: &[Rule]) {
        self.text = sanitizer(self.opened, redactor, rules);
    }

    pub async fn announce(&mut self) {
        if let (Some(gate), Mode::Blocking) = (&mut self.gate, self.settings.mode) {
            gate.announce().await;
        }
    }

    /// Until a plan is adopted, only an approval is withdrawn and nothing else is written.
    pub fn hold(&mut self) {
        self.held = true;
    }

    pub fn is_held(&self) -> bool {
        self.held
    }

    pub fn adopt(&mut self, actions: Vec<ThreadAction>, coverage: Coverage) {
        self.held = false;
        (self.actions, self.coverage) = (actions, Some(coverage));
    }

    /// Reads the merge request again. True when the plan should be made anew from what was read.
    pub async fn refresh(&mut self) -> Result<bool> {
        if !self.opened.request.post {
            return Ok(false);
        }
        // In this order, a newer review is never seen without the push that it is about.
        let history = self.publisher().history().await?;
        let merge_request = self.opened.api.get().await?;
        (self.merge_request, self.history) = (merge_request, history);
        Ok(!self.superseded())
    }

    fn overtaken(&self) -> bool {
        let now = &self.merge_request;
        let head = now
            .tip
            .as_ref()
            .or(now.refs.as_ref().map(|refs| &refs.head));
        head.is_some_and(|head| *head != self.opened.refs.head)
            || now.target_branch != self.opened.merge_request.target_branch
    }

    /// A review of a later push has been posted while this one ran.
    fn superseded(&self) -> bool {
        let input = |history: &ReviewHistory| {
            let state = history.stored.as_ref()?;
            Some((state.head.clone()?, state.coverage.target_branch.clone()))
        };
        let Opened {
            refs,
            merge_request,
            ..
        } = self.opened;
        let ours = Some((refs.head.clone(), merge_request.target_branch.clone()));
        let now = input(&self.history);
        let newer = now != input(&self.opened.history) && now != ours;
        (self.overtaken() && newer) || self.history.newer_format > self.opened.history.newer_format
    }

    fn publisher(&self) -> Publisher<'_> {
        let Opened {
            api,
            project,
            account,
            bot_users,
            ..
        } = self.opened;
        Publisher {
            api,
            project_path: &project.path,
            me: &account.user,
            is_bot: account.is_bot,
            bot_users,
            text: &self.text,
            events: &self.run.events,
        }
    }

    /// A verdict that this very commit has earned outlives a later run's trouble, and a later skip.
    fn keeps_earlier_result(&self, report: &Report) -> bool {
        let state = &self.history.state;
        let judged = state.head.as_ref() == Some(&self.opened.refs.head)
            && state.coverage.target_branch == self.opened.merge_request.target_branch
            && state.verdict.is_some();
        let uninformed = report.error.is_some() || self.quiet;
        judged && uninformed && report.spend.usage.total() == 0
    }

    async fn votes(&self, report: &Report) -> Result<Vec<Vote>> {
        let Opened {
            api,
            account,
            request,
            ..
        } = self.opened;
        // With a person's token, a vote would be that person's.
        if matches!(request.origin, Trigger::Url) && !self.run.env.in_ci() {
            return Ok(Vec::new());
        }
        let open = self.merge_request.state == MergeRequestState::Open;
        let now = CurrentVotes {
            approved: api
                .approvers()
                .await?
                .iter()
                .any(|user| user.id == account.user.id),
            standing_block: self.history.standing_block(),
            block_in_doubt: self.history.block_may_be_lifted(),
            may_approve: self.settings.approve && !self.overtaken(),
        };
        Ok(if open {
            votes_to_cast(report, now)
        } else {
            Vec::new()
        })
    }

    /// The state to store, without this run's own record.
    fn state(&self, report: &Report) -> StoredState {
        let mut state = self.history.state.clone();
        state.findings.clone_from(&report.findings);
        state.overview.clone_from(&report.overview);
        state.coverage = self.coverage.clone().unwrap_or(state.coverage);
        (state.head, state.verdict) = (report.head.clone(), report.verdict());
        let (verdict, sentence) = render::headline(report);
        let error = report.error.iter().map(|error| &error.message);
        let said = report
            .missing
            .iter()
            .chain(&report.broken_settings)
            .chain(&report.skipped)
            .chain(error);
        state.shown = digest(
            [verdict, &sentence]
                .into_iter()
                .chain(said.map(String::as_str)),
        );
        state.overrides.extend(
            report
                .break_glass
                .clone()
                .filter(|glass| state.overrides.iter().all(|each| each.note != glass.note)),
        );
        state
    }

    fn record_run(state: &mut StoredState, report: &Report) {
        let specialists = report
            .agents
            .iter()
            .any(|agent| agent.name != crate::domain::COORDINATOR);
        state.spent_usd += report.spend.usd;
        state.unpriced_tokens += report.spend.unpriced_tokens;
        let now = Utc::now();
        for published in &state.findings {
            state
                .raised
                .entry(published.finding.id.clone())
                .or_insert(now);
        }
        state.runs.push(RunRecord {
            at: now,
            tier: report
                .tier
                .as_ref()
                .map(|(tier, _)| *tier)
                .filter(|_| specialists),
            complete: report.completion() != Completion::Incomplete,
            cost_usd: report.spend.cost_usd(),
            seconds: (report.duration.as_secs_f64() * 10.0).round() / 10.0,
            usage: report.spend.usage,
        });
        let excess = state.runs.len().saturating_sub(MAX_RUN_RECORDS);
        state.runs.drain(..excess);
        state.forgotten_runs += excess;
    }

    fn links(&self, report: &Report) -> Links {
        let Opened {
            merge_request,
            project,
            refs,
            request,
            ..
        } = self.opened;
        let link = |published: &crate::domain::PublishedFinding| {
            let finding = &published.finding;
            let commit = if finding.side == crate::domain::Side::Old {
                &refs.base
            } else {
                &refs.head
            };
            let url = match self
                .history
                .thread_of(published)
                .and_then(|thread| thread.notes.first())
            {
                Some(note) => gitlab::note_url(&merge_request.web_url, note.id),
                None => gitlab::blob_url(&project.web_url, commit, &finding.path, finding.line),
            };
            (finding.id.clone(), url)
        };
        let own_pipeline = matches!(request.origin, Trigger::Pipeline { .. });
        Links {
            findings: report.findings.iter().map(link).collect(),
            job: self
                .run
                .env
                .get("CI_JOB_URL")
                .filter(|_| own_pipeline)
                .map(str::to_owned),
            comments_start_runs: self.gate.is_some(),
            dismiss_critical: self.settings.dismiss_critical,
        }
    }

    fn writes_summary(&self, report: &Report, state: &StoredState) -> bool {
        // A set-up error is the operator's business, unless an old summary would go on speaking for new code.
        let nothing_to_tell = self.quiet
            || (report.error.as_ref().is_some_and(|error| error.setup)
                && report.spend.usage.total() == 0);
        let first = self.history.summary_thread().is_none();
        let changed = self.history.stored.as_ref() != Some(state) || !report.agents.is_empty();
        changed && !(first && nothing_to_tell) && self.history.newer_format.is_none()
    }

    pub async fn publish(mut self, report: &mut Report) -> Result<()> {
        if self.superseded() {
            report.skipped =
                Some("a review of a later push was posted while this one ran".to_owned());
            report.findings.clear();
            if let Some(gate) = &mut self.gate {
                gate.abandon().await;
            }
            return Ok(());
        }
        if self.keeps_earlier_result(report) {
            if let Some(gate) = &mut self.gate {
                gate.fill_in(
                    !report.blocks(),
                    "The earlier review of this commit stands.",
                )
                .await;
            }
            return Ok(());
        }
        if self.overtaken() {
            report.warnings.push("A push overtook this review, so it approves nothing. The next run reads what is new.".to_owned());
        }
        let votes = self.votes(report).await?;
        report.actions = self.actions.iter().map(render::describe_action).collect();
        if !self.opened.request.post {
            let summary = self.writes_summary(report, &self.state(report));
            report
                .actions
                .extend(summary.then(|| "write the summary".to_owned()));
            report.actions.extend(
                votes
                    .iter()
                    .map(|vote| render::describe_vote(*vote).to_owned()),
            );
            return Ok(());
        }

        self.run.events.emit(RunEvent::Step("Publishing"));
        report.posted = true;
        let result = self.write(&votes, report).await;
        if let (Err(error), Some(gate)) = (&result, &mut self.gate) {
            report.fail(error);
            gate.close(report, "").await;
        }
        result
    }

    async fn write(&mut self, votes: &[Vote], report: &mut Report) -> Result<()> {
        let planned = std::mem::take(&mut report.actions);
        if votes.contains(&Vote::Unapprove) {
            self.cast(Vote::Unapprove, report).await?;
        }
        if self.held {
            bail!("Nothing was posted. The findings are in the report; run the job again.");
        }

        self.history = self
            .publisher()
            .threads(&self.actions, self.history.clone())
            .await?;
        self.history.note_publication(&mut report.findings);
        report.actions.extend(planned);

        let mut state = self.state(report);
        for vote in votes {
            if let Vote::WithdrawChangeRequest(note) = *vote
                && self.cast(*vote, report).await?
            {
                state.lifted = note;
            }
        }
        if let Some(gate) = &mut self.gate {
            state.gate = gate.close(report, &state.gate).await;
        }
        if self.writes_summary(report, &state) {
            report.duration = self.run.started.elapsed();
            Self::record_run(&mut state, report);
            let body = render::summary(report, &state, &self.links(report), &self.text);
            self.publisher().summary(&body, &self.history).await?;
            report.actions.push("write the summary".to_owned());
        }
        for vote in [Vote::RequestChanges, Vote::Approve] {
            if votes.contains(&vote) {
                self.cast(vote, report).await?;
            }
        }
        Ok(())
    }

    async fn cast(&self, vote: Vote, report: &mut Report) -> Result<bool> {
        debug_assert!(vote != Vote::Approve || report.verdict().is_some_and(Verdict::approves));
        let cast = self.publisher().vote(vote, &self.opened.refs.head).await?;
        report
            .actions
            .extend(cast.then(|| render::describe_vote(vote).to_owned()));
        Ok(cast)
    }
}
