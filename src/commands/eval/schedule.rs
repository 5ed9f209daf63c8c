//! Has each configuration review each case, within the budget, going on from the journal.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use indicatif::{ProgressBar, ProgressStyle};
use tokio::time::Instant;

use super::case::{Case, Suite};
use super::eval_config::EvalConfig;
use super::journal::{Journal, JournalEntry};
use super::judge::Judge;
use super::matching::{self, Pairs};
use super::review::{CaseReview, CaseStatus, Cost};
use super::score::Trial;
use super::spoiled::{CallObserver, SpoiledReview};
use crate::agent::opencode;
use crate::domain::{Events, FailureKind, Report, RunError, RunEvent, SetupError, counted, digest};
use crate::review::{self, EvalOverrides, Run, RunLog, Target};
use crate::view::render;

/// After a signal, the time in which a review may still end its children and settle its bill.
const GRACE: Duration = Duration::from_millis(2500);
/// So many reviews in a row with no model to be had end the evaluation.
const MAX_OUTAGES_IN_A_ROW: usize = 3;

pub struct Evaluation {
    pub run: Run,
    pub suite: Suite,
    /// The first is the one that gates apply to and the others are compared with.
    pub eval_configs: Vec<EvalConfig>,
    pub judge: Option<Judge>,
    pub journal: Journal,
    pub repeats: u32,
    pub jobs: usize,
    pub budget_usd: f64,
    /// For models with no price.
    pub budget_tokens: u64,
}

pub struct EvalRun<'a> {
    /// By configuration, each in the same order.
    pub trials: Vec<Vec<Trial<'a>>>,
    /// With earlier runs, abandoned reviews and the judge.
    pub spent: Cost,
    pub stopped: Option<anyhow::Error>,
}

struct Slot<'a> {
    key: String,
    eval_config: &'a EvalConfig,
    trial: Trial<'a>,
}

/// What a finished slot means for the others.
enum SlotResult {
    Continue,
    Outage(String),
    Stop(anyhow::Error),
}

impl Evaluation {
    /// Configurations take turns on each case, so that a budget or an outage strikes them alike. Repeats come last,
    /// when the provider's cache no longer makes them look cheap.
    fn slots(&self) -> Vec<Slot<'_>> {
        let keys: Vec<String> = self.suite.cases.iter().map(Case::key).collect();
        let mut slots = Vec::new();
        for repeat in 1..=self.repeats {
            for (case, key) in self.suite.cases.iter().zip(&keys) {
                slots.extend(self.eval_configs.iter().map(|eval_config| Slot {
                    key: digest([&eval_config.key, key, &repeat.to_string()]),
                    eval_config,
                    trial: Trial {
                        case,
                        repeat,
                        review: CaseReview::default(),
                        pairs: Pairs::new(),
                    },
                }));
            }
        }
        slots
    }

    pub async fn execute(&self) -> EvalRun<'_> {
        let mut slots = self.slots();
        let keys: Vec<String> = slots.iter().map(|slot| slot.key.clone()).collect();
        let spent = || keys.iter().map(|key| self.journal.spent(key)).sum::<Cost>();
        let pending: Vec<_> = slots
            .iter_mut()
            .filter_map(|slot| (!self.load_from_journal(slot)).then_some(slot))
            .collect();
        self.run.events.info(format!(
            "{} of {}: {} done before, {} to do, within {}",
            counted(keys.len(), "review"),
            self.suite.name,
            keys.len() - pending.len(),
            pending.len(),
            render::dollars(Some(self.budget_usd)),
        ));
        let stopped = self.run_pending(pending, keys.len(), &spent).await.err();
        let mut trials: Vec<Vec<Trial>> = self.eval_configs.iter().map(|_| Vec::new()).collect();
        for (index, slot) in slots.into_iter().enumerate() {
            trials[index % self.eval_configs.len()].push(slot.trial);
        }
        EvalRun {
            trials,
            spent: spent(),
            stopped,
        }
    }

    /// Fills the slot from the journal, and says whether that leaves nothing to do.
    fn load_from_journal(&self, slot: &mut Slot<'_>) -> bool {
        let Some(review) = self.journal.review(&slot.key) else {
            return false;
        };
        let labels = &slot.trial.case.labels;
        let judge = self
            .judge
            .as_ref()
            .filter(|_| review.status == CaseStatus::Reviewed);
        let pairs = match judge.and_then(|judge| judge.question(&review.remarks, labels, &self.run))
        {
            Some(question) => self.journal.judgement(&question.key),
            None => Some(matching::by_location(&review.remarks, labels)),
        };
        let Some(pairs) = pairs else {
            return false;
        };
        (slot.trial.review, slot.trial.pairs) = (review, pairs);
        true
    }

    async fn run_pending(
        &self,
        pending: Vec<&mut Slot<'_>>,
        total: usize,
        spent: &impl Fn() -> Cost,
    ) -> Result<()> {
        let Run {
            env,
            events,
            cancel,
            ..
        } = &self.run;
        if !pending.is_empty() {
            cancel
                .run_until_cancelled(opencode::locate(env, events))
                .await
                .transpose()?;
        }
        let bar = self.progress_bar(total - pending.len(), total);
        let budget = Cost {
            usd: self.budget_usd,
            unpriced_tokens: self.budget_tokens,
        };
        let (mut pending, mut running) = (pending.into_iter().peekable(), FuturesUnordered::new());
        let (mut reserved, mut outages, mut stop) = (Cost::default(), 0, None);
        loop {
            while running.len() < self.jobs && stop.is_none() && !cancel.is_cancelled() {
                let Some(next) = pending.peek() else { break };
                let judging = self
                    .judge
                    .as_ref()
                    .map_or(Cost::default(), |_| JUDGE_ALLOWANCE);
                let (left, full) = (
                    budget.less(spent()).less(reserved),
                    max_cost(next.eval_config) + judging,
                );
                // What the running reviews do not use comes back, so a lowered budget is the last resort.
                if !left.covers(full) && !running.is_empty() {
                    break;
                }
                let allowance = Cost {
                    usd: left.usd.min(full.usd),
                    unpriced_tokens: left.unpriced_tokens.min(full.unpriced_tokens),
                };
                reserved = reserved + allowance;
                running.extend(pending.next().map(|slot| async move {
                    let slot_result = Box::pin(self.run_slot(slot, allowance)).await;
                    (slot, allowance, slot_result)
                }));
            }
            let Some((slot, allowance, slot_result)) = running.next().await else {
                break;
            };
            reserved = reserved.less(allowance);
            if slot.trial.review.status != CaseStatus::NotRun {
                bar.inc(1);
                bar.set_message(render::dollars(spent().known_usd()));
                let line = format!("[{}/{total}] {}", bar.position(), slot.describe());
                bar.suspend(|| events.info(line));
            }
            outages = if matches!(slot_result, SlotResult::Outage(_)) {
                outages + 1
            } else {
                0
            };
            stop = stop.or(self.journal.check().err()).or(match slot_result {
                SlotResult::Stop(error) => Some(error),
                SlotResult::Outage(reason) if outages >= MAX_OUTAGES_IN_A_ROW => Some(anyhow!(
                    "{MAX_OUTAGES_IN_A_ROW} reviews in a row could not be measured. In the last, {reason}. Run the same command again to continue."
                )),
                _ => None,
            });
        }
        bar.finish_and_clear();
        if cancel.is_cancelled() {
            bail!("The evaluation was interrupted. Run the same command again to continue.");
        }
        stop.map_or(Ok(()), Err)
    }

    fn progress_bar(&self, done: usize, total: usize) -> ProgressBar {
        let bar = match std::io::stderr().is_terminal() && !self.run.env.in_ci() {
            true => ProgressBar::no_length(),
            false => ProgressBar::hidden(),
        };
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} {elapsed} {msg}");
        bar.set_style(style.expect("the template is a constant"));
        bar.set_length(total as u64);
        bar.set_position(done as u64);
        bar.enable_steady_tick(Duration::from_secs(1));
        bar
    }

    fn over_budget(&self) -> SlotResult {
        SlotResult::Stop(anyhow!(
            "The budget of {} (--budget), or of {} tokens with no price (--token-budget), does not cover the next review. \
             Raise it and run the same command again to continue.",
            render::dollars(Some(self.budget_usd)),
            self.budget_tokens
        ))
    }

    async fn run_slot(&self, slot: &mut Slot<'_>, allowance: Cost) -> SlotResult {
        let before = self.journal.spent(&slot.key);
        if self.journal.review(&slot.key).is_none() {
            let (mut outcome, observer) = (Report::default(), CallObserver::default());
            let result = self
                .review(slot, allowance, &mut outcome, observer.clone())
                .await;
            // The gateway also charges for requests that it abandoned.
            let unseen = Cost::from(outcome.spend).less(self.journal.spent(&slot.key).less(before));
            self.journal
                .write(JournalEntry::Spent(slot.key.clone(), unseen));
            match result {
                Ok(None) => {}
                Ok(Some(reason)) => {
                    slot.trial.review = CaseReview::ended(CaseStatus::Gone(reason));
                    return SlotResult::Continue;
                }
                Err(error) => outcome.error = Some(RunError::of(&error)),
            }
            if let Some(slot_result) = self.spoiled(slot, allowance, &outcome, &observer) {
                return slot_result;
            }
            self.journal.write(JournalEntry::Reviewed(
                slot.key.clone(),
                self.record(&outcome),
            ));
        }
        if self.load_from_journal(slot) {
            return SlotResult::Continue;
        }
        self.ask_judge(
            slot,
            allowance.less(self.journal.spent(&slot.key).less(before)),
        )
        .await
    }

    fn record(&self, outcome: &Report) -> CaseReview {
        let mut review = CaseReview::of(outcome);
        if let CaseStatus::Failed(reason) = &mut review.status {
            *reason = self.run.redactor.redact(reason).into_owned();
        }
        review
    }

    /// `None` when the review belongs in the journal.
    fn spoiled(
        &self,
        slot: &mut Slot<'_>,
        allowance: Cost,
        outcome: &Report,
        observer: &CallObserver,
    ) -> Option<SlotResult> {
        let mut review = self.record(outcome);
        if self.run.cancel.is_cancelled() && matches!(review.status, CaseStatus::Failed(_)) {
            return Some(SlotResult::Continue);
        }
        let slot_result =
            match observer.spoiled(outcome, !allowance.covers(max_cost(slot.eval_config)))? {
                SpoiledReview::OverBudget => return Some(self.over_budget()),
                SpoiledReview::Setup(reason) => SlotResult::Stop(SetupError(reason).into()),
                SpoiledReview::Accident => SlotResult::Continue,
                SpoiledReview::Outage(reason) => {
                    let reason = self.run.redactor.redact(&reason).into_owned();
                    review.status = CaseStatus::Failed(reason.clone());
                    SlotResult::Outage(reason)
                }
            };
        slot.trial.review = review;
        Some(slot_result)
    }

    /// `Some` says why the case's commits are gone.
    async fn review(
        &self,
        slot: &Slot<'_>,
        allowance: Cost,
        outcome: &mut Report,
        observer: CallObserver,
    ) -> Result<Option<String>> {
        let scratch =
            tempfile::tempdir_in(&self.run.scratch).context("cannot make a temporary directory")?;
        let (journal, key, log) = (
            self.journal.clone(),
            slot.key.clone(),
            self.run.events.clone(),
        );
        let events = Events::new(move |event| {
            observer.note(&event);
            if let RunEvent::ModelCall(call) = &event {
                journal.write(JournalEntry::Spent(key.clone(), call.spend.into()));
            }
            if tracing::enabled!(tracing::Level::DEBUG) {
                log.emit(event);
            }
        });
        let mut run = Run {
            operator: Ok(slot.eval_config.layers.clone()),
            scratch: scratch.path().to_owned(),
            events,
            log: RunLog::default(),
            ..self.run.clone()
        };
        let overrides = EvalOverrides {
            most_usd: allowance.usd,
            most_tokens: allowance.unpriced_tokens,
            naive: slot.eval_config.naive,
        };
        let work = async {
            let input = match slot.trial.case.open(&run).await? {
                Ok(input) => input,
                Err(reason) => return Ok(Some(reason)),
            };
            run.started = Instant::now();
            review::review(&run, &Target::Change(Box::new(input), overrides)).await;
            Ok(None)
        };
        let given_up = async {
            self.run.cancel.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        let result = tokio::select! {
            result = work => result,
            () = given_up => Err(anyhow::anyhow!("The review was cancelled.")),
        };
        *outcome = Report {
            duration: run.started.elapsed(),
            ..run.log.report()
        };
        result
    }

    async fn ask_judge(&self, slot: &mut Slot<'_>, allowance: Cost) -> SlotResult {
        let (Some(judge), Some(review)) = (&self.judge, self.journal.review(&slot.key)) else {
            return SlotResult::Continue;
        };
        let Some(question) = judge.question(&review.remarks, &slot.trial.case.labels, &self.run)
        else {
            return SlotResult::Continue;
        };
        if !allowance.covers(judge.max_cost(&question)) {
            return self.over_budget();
        }
        let answer = self
            .run
            .cancel
            .run_until_cancelled(judge.ask(&question, &self.run))
            .await;
        let cost = answer
            .as_ref()
            .map_or(judge.max_cost(&question), |(_, cost)| *cost);
        self.journal
            .write(JournalEntry::Spent(slot.key.clone(), cost));
        match answer {
            Some((Ok(pairs), _)) => {
                self.journal
                    .write(JournalEntry::Judged(question.key, pairs));
                self.load_from_journal(slot);
                SlotResult::Continue
            }
            Some((Err(failure), _)) => {
                let reason = format!(
                    "the judge failed: {}",
                    self.run.redactor.redact(&failure.reason)
                );
                slot.trial.review = CaseReview {
                    status: CaseStatus::Failed(reason.clone()),
                    ..review
                };
                match failure.kind {
                    FailureKind::Setup => SlotResult::Stop(SetupError(reason).into()),
                    _ => SlotResult::Outage(reason),
                }
            }
            None => SlotResult::Continue,
        }
    }
}

/// Set aside for one question to the judge, beside the review's own limit.
const JUDGE_ALLOWANCE: Cost = Cost {
    usd: 1.0,
    unpriced_tokens: 200_000,
};

/// The most that one of its reviews may spend.
fn max_cost(eval_config: &EvalConfig) -> Cost {
    let limits = &eval_config.config.limits;
    Cost {
        usd: limits.run_usd,
        unpriced_tokens: limits.run_tokens,
    }
}

impl Slot<'_> {
    fn describe(&self) -> String {
        format!(
            "{}, {}: {}",
            self.trial.case.name,
            self.eval_config.name,
            self.trial.describe()
        )
    }
}
