//! Has each contender review each case, within the budget, going on from the journal.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use indicatif::{ProgressBar, ProgressStyle};
use tokio::time::Instant;

use super::case::{Case, Suite};
use super::contender::Contender;
use super::journal::{Entry, Journal};
use super::judge::Judge;
use super::matching::{self, Pairs};
use super::review::{Cost, Ending, Review};
use super::score::Trial;
use super::setback::{Setback, Watch};
use crate::agent::opencode;
use crate::domain::{Events, FailureKind, Outcome, RunEvent, SetupError, counted, digest};
use crate::review::{self, Run, Variation};
use crate::view::render;

/// After a signal, the time in which a review may still end its children and settle its bill.
const GRACE: Duration = Duration::from_millis(2500);
/// So many reviews in a row with no model to be had end the evaluation.
const OUTAGE: usize = 3;

pub struct Evaluation {
    pub run: Run,
    pub suite: Suite,
    /// The first is the one that gates apply to and the others are compared with.
    pub contenders: Vec<Contender>,
    pub judge: Option<Judge>,
    pub journal: Journal,
    pub repeats: u32,
    pub jobs: usize,
    pub budget_usd: f64,
    /// For models with no price.
    pub budget_tokens: u64,
}

pub struct Proceedings<'a> {
    /// By contender, each in the same order.
    pub trials: Vec<Vec<Trial<'a>>>,
    /// With earlier sittings, abandoned reviews and the judge.
    pub spent: Cost,
    pub stopped: Option<anyhow::Error>,
}

struct Slot<'a> {
    key: String,
    contender: &'a Contender,
    trial: Trial<'a>,
}

/// What a finished slot means for the others.
enum Sign {
    GoOn,
    Outage(String),
    Stop(anyhow::Error),
}

impl Evaluation {
    /// Contenders take turns on each case, so that a budget or an outage strikes them alike. Repeats come last,
    /// when the provider's cache no longer makes them look cheap.
    fn slots(&self) -> Vec<Slot<'_>> {
        let keys: Vec<String> = self.suite.cases.iter().map(Case::key).collect();
        let mut slots = Vec::new();
        for repeat in 1..=self.repeats {
            for (case, key) in self.suite.cases.iter().zip(&keys) {
                slots.extend(self.contenders.iter().map(|contender| Slot {
                    key: digest([&contender.key, key, &repeat.to_string()]),
                    contender,
                    trial: Trial {
                        case,
                        repeat,
                        review: Review::default(),
                        pairs: Pairs::new(),
                    },
                }));
            }
        }
        slots
    }

    pub async fn hold(&self) -> Proceedings<'_> {
        let mut slots = self.slots();
        let keys: Vec<String> = slots.iter().map(|slot| slot.key.clone()).collect();
        let spent = || keys.iter().map(|key| self.journal.spent(key)).sum::<Cost>();
        let pending: Vec<_> = slots
            .iter_mut()
            .filter_map(|slot| (!self.recall(slot)).then_some(slot))
            .collect();
        self.run.events.info(format!(
            "{} of {}: {} done before, {} to do, within {}",
            counted(keys.len(), "review"),
            self.suite.name,
            keys.len() - pending.len(),
            pending.len(),
            render::dollars(Some(self.budget_usd)),
        ));
        let stopped = self.work_through(pending, keys.len(), &spent).await.err();
        let mut trials: Vec<Vec<Trial>> = self.contenders.iter().map(|_| Vec::new()).collect();
        for (index, slot) in slots.into_iter().enumerate() {
            trials[index % self.contenders.len()].push(slot.trial);
        }
        Proceedings {
            trials,
            spent: spent(),
            stopped,
        }
    }

    /// Fills the slot from the journal, and says whether that leaves nothing to do.
    fn recall(&self, slot: &mut Slot<'_>) -> bool {
        let Some(review) = self.journal.review(&slot.key) else {
            return false;
        };
        let labels = &slot.trial.case.labels;
        let judge = self
            .judge
            .as_ref()
            .filter(|_| review.ending == Ending::Reviewed);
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

    async fn work_through(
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
        let (mut promised, mut outages, mut stop) = (Cost::default(), 0, None);
        loop {
            while running.len() < self.jobs && stop.is_none() && !cancel.is_cancelled() {
                let Some(next) = pending.peek() else { break };
                let judging = self
                    .judge
                    .as_ref()
                    .map_or(Cost::default(), |_| JUDGE_ALLOWANCE);
                let (left, full) = (
                    budget.less(spent()).less(promised),
                    ceiling(next.contender) + judging,
                );
                // What the running reviews do not use comes back, so a lowered budget is the last resort.
                if !left.covers(full) && !running.is_empty() {
                    break;
                }
                let allowance = Cost {
                    usd: left.usd.min(full.usd),
                    unpriced_tokens: left.unpriced_tokens.min(full.unpriced_tokens),
                };
                promised = promised + allowance;
                running.extend(pending.next().map(|slot| async move {
                    let sign = Box::pin(self.fill(slot, allowance)).await;
                    (slot, allowance, sign)
                }));
            }
            let Some((slot, allowance, sign)) = running.next().await else {
                break;
            };
            promised = promised.less(allowance);
            if slot.trial.review.ending != Ending::NotRun {
                bar.inc(1);
                bar.set_message(render::dollars(spent().known_usd()));
                let line = format!("[{}/{total}] {}", bar.position(), slot.describe());
                bar.suspend(|| events.info(line));
            }
            outages = if matches!(sign, Sign::Outage(_)) {
                outages + 1
            } else {
                0
            };
            stop = stop.or(self.journal.check().err()).or(match sign {
                Sign::Stop(error) => Some(error),
                Sign::Outage(reason) if outages >= OUTAGE => Some(anyhow!(
                    "{OUTAGE} reviews in a row could not be measured. In the last, {reason}. Run the same command again to go on."
                )),
                _ => None,
            });
        }
        bar.finish_and_clear();
        if cancel.is_cancelled() {
            bail!("The evaluation was interrupted. Run the same command again to go on.");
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

    fn out_of_money(&self) -> Sign {
        Sign::Stop(anyhow!(
            "The budget of {} (--budget), or of {} tokens with no price (--token-budget), does not cover the next review. \
             Raise it and run the same command again to go on.",
            render::dollars(Some(self.budget_usd)),
            self.budget_tokens
        ))
    }

    async fn fill(&self, slot: &mut Slot<'_>, allowance: Cost) -> Sign {
        let before = self.journal.spent(&slot.key);
        if self.journal.review(&slot.key).is_none() {
            let (mut outcome, watch) = (Outcome::default(), Watch::default());
            let result = self
                .review(slot, allowance, &mut outcome, watch.clone())
                .await;
            // The gateway also charges for requests that it abandoned.
            let unseen = Cost::from(outcome.spend).less(self.journal.spent(&slot.key).less(before));
            self.journal.write(Entry::Spent(slot.key.clone(), unseen));
            match result {
                Ok(None) => {}
                Ok(Some(reason)) => {
                    slot.trial.review = Review::ended(Ending::Gone(reason));
                    return Sign::GoOn;
                }
                Err(error) => outcome.fail(&error),
            }
            if let Some(sign) = self.setback(slot, allowance, &outcome, &watch) {
                return sign;
            }
            self.journal
                .write(Entry::Reviewed(slot.key.clone(), self.record(&outcome)));
        }
        if self.recall(slot) {
            return Sign::GoOn;
        }
        self.consult_judge(
            slot,
            allowance.less(self.journal.spent(&slot.key).less(before)),
        )
        .await
    }

    fn record(&self, outcome: &Outcome) -> Review {
        let mut review = Review::of(outcome);
        if let Ending::Failed(reason) = &mut review.ending {
            *reason = self.run.redactor.redact(reason).into_owned();
        }
        review
    }

    /// `None` when the review belongs in the journal.
    fn setback(
        &self,
        slot: &mut Slot<'_>,
        allowance: Cost,
        outcome: &Outcome,
        watch: &Watch,
    ) -> Option<Sign> {
        let mut review = self.record(outcome);
        if self.run.cancel.is_cancelled() && matches!(review.ending, Ending::Failed(_)) {
            return Some(Sign::GoOn);
        }
        let sign = match watch.setback(outcome, !allowance.covers(ceiling(slot.contender)))? {
            Setback::OutOfMoney => return Some(self.out_of_money()),
            Setback::Setup(reason) => Sign::Stop(SetupError(reason).into()),
            Setback::Accident => Sign::GoOn,
            Setback::Outage(reason) => {
                let reason = self.run.redactor.redact(&reason).into_owned();
                review.ending = Ending::Failed(reason.clone());
                Sign::Outage(reason)
            }
        };
        slot.trial.review = review;
        Some(sign)
    }

    /// `Some` says why the case's commits are gone.
    async fn review(
        &self,
        slot: &Slot<'_>,
        allowance: Cost,
        outcome: &mut Outcome,
        watch: Watch,
    ) -> Result<Option<String>> {
        let scratch =
            tempfile::tempdir_in(&self.run.scratch).context("cannot make a temporary directory")?;
        let (journal, key, log) = (
            self.journal.clone(),
            slot.key.clone(),
            self.run.events.clone(),
        );
        let events = Events::new(move |event| {
            watch.note(&event);
            if let RunEvent::ModelCall(call) = &event {
                journal.write(Entry::Spent(key.clone(), call.spend.into()));
            }
            if tracing::enabled!(tracing::Level::DEBUG) {
                log.emit(event);
            }
        });
        let mut run = Run {
            operator: Ok(slot.contender.layers.clone()),
            scratch: scratch.path().to_owned(),
            events,
            ..self.run.clone()
        };
        let variation = Variation {
            most_usd: allowance.usd,
            most_tokens: allowance.unpriced_tokens,
            naive: slot.contender.naive,
        };
        let work = async {
            let subject = match slot.trial.case.open(&run).await? {
                Ok(subject) => subject,
                Err(reason) => return Ok(Some(reason)),
            };
            run.started = Instant::now();
            let result = review::review_subject(&run, subject, Some(variation), outcome).await;
            outcome.duration = run.started.elapsed();
            result.map(|()| None)
        };
        let given_up = async {
            self.run.cancel.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! {
            result = work => result,
            () = given_up => bail!("The review was cancelled."),
        }
    }

    async fn consult_judge(&self, slot: &mut Slot<'_>, allowance: Cost) -> Sign {
        let (Some(judge), Some(review)) = (&self.judge, self.journal.review(&slot.key)) else {
            return Sign::GoOn;
        };
        let Some(question) = judge.question(&review.remarks, &slot.trial.case.labels, &self.run)
        else {
            return Sign::GoOn;
        };
        if !allowance.covers(judge.ceiling(&question)) {
            return self.out_of_money();
        }
        let answer = self
            .run
            .cancel
            .run_until_cancelled(judge.ask(&question, &self.run))
            .await;
        let cost = answer
            .as_ref()
            .map_or(judge.ceiling(&question), |(_, cost)| *cost);
        self.journal.write(Entry::Spent(slot.key.clone(), cost));
        match answer {
            Some((Ok(pairs), _)) => {
                self.journal.write(Entry::Judged(question.key, pairs));
                self.recall(slot);
                Sign::GoOn
            }
            Some((Err(failure), _)) => {
                let reason = format!(
                    "the judge failed: {}",
                    self.run.redactor.redact(&failure.reason)
                );
                slot.trial.review = Review {
                    ending: Ending::Failed(reason.clone()),
                    ..review
                };
                match failure.kind {
                    FailureKind::Setup => Sign::Stop(SetupError(reason).into()),
                    _ => Sign::Outage(reason),
                }
            }
            None => Sign::GoOn,
        }
    }
}

/// Set aside for one question to the judge, beside the review's own limit.
const JUDGE_ALLOWANCE: Cost = Cost {
    usd: 1.0,
    unpriced_tokens: 200_000,
};

/// The most that one of its reviews may spend.
fn ceiling(contender: &Contender) -> Cost {
    let limits = &contender.config.limits;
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
            self.contender.name,
            self.trial.describe()
        )
    }
}
