//! The part of a run that costs money: starts OpenCode and the gateway, holds the hearing, and stops them again.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use tokio::task::JoinSet;

use super::survey::{Survey, site};
use super::{Policy, Run};
use crate::agent::gateway::{Attribution, Budget, GatewaySettings};
use crate::agent::opencode;
use crate::agent::runner::{Runner, RunnerSettings, SystemPrompts, Warm};
use crate::agent::tools::Reader;
use crate::config::{CoordinatorUse, Isolation, Limits, Routes};
use crate::decide::reconcile::{Facts, docket};
use crate::domain::{
    COORDINATOR, Class, Coverage, FailureKind, GENERAL, Judgement, Outcome, RunEvent, SetupError,
    State, Usage, counted,
};
use crate::report;
use crate::review::panel::{self, Coordination, Examiner, Hearing, Panel};
use crate::sanitize::{Redactor, secrets_in};
use crate::view::prompt;
use crate::view::render;

/// What the coordinator is expected to read, when money is kept back for it.
const COORDINATOR_INPUT_TOKENS: u64 = 20_000;
const MOST_HELD_BACK: f64 = 1.0 / 3.0;

/// OpenCode, starting in the background. Dropping this ends it.
pub struct Warming(JoinSet<Result<Warm>>);

impl Warming {
    pub fn start(run: &Run, serve: bool) -> Self {
        let Run {
            env,
            events,
            scratch,
            ..
        } = run.clone();
        let mut task = JoinSet::new();
        task.spawn(async move {
            let prompts = SystemPrompts {
                specialist: prompt::SPECIALIST.to_owned(),
                coordinator: prompt::COORDINATOR.to_owned(),
                drafter: prompt::DRAFTER.to_owned(),
            };
            Warm::start(
                opencode::locate(&env, &events).await?,
                &env,
                &scratch,
                prompts,
                serve,
            )
            .await
        });
        Self(task)
    }

    /// Ahead of the fetch, for a change that nobody has read yet and that a model can be asked about.
    pub fn early(run: &Run, policy: &Policy) -> Option<Self> {
        let config = &policy.config;
        let callable = config.routes.check(GENERAL, Class::Standard).is_ok();
        callable.then(|| Self::start(run, config.review.isolation == Isolation::Shared))
    }

    pub async fn ready(mut self) -> Result<Warm> {
        self.0.join_next().await.expect("the set holds one task")?
    }
}

/// What the agents leave behind.
pub struct Heard {
    pub judgement: Judgement,
    pub coverage: Coverage,
}

/// Ours, and those that the change holds.
pub fn redactor_for(run: &Run, survey: &Survey) -> Redactor {
    let files = survey.subject.change.files.iter();
    let texts = files.map(|file| {
        file.lines()
            .map(|line| line.text.as_str())
            .collect::<Vec<_>>()
            .join("\n")
    });
    run.redactor.with(texts.flat_map(|text| secrets_in(&text)))
}

/// The tighter of the run's budget and what is left of the merge request's.
pub fn budget(
    limits: &Limits,
    earlier: &State,
    routes: &Routes,
    keep_back_for: Option<Class>,
) -> Budget {
    let usd_left = (limits.merge_request_usd - earlier.spent_usd).max(0.0);
    let (usd, usd_name) = match usd_left < limits.run_usd {
        true => (
            usd_left,
            format!(
                "the merge request's budget of {} (limits.merge_request_usd)",
                render::dollars(Some(limits.merge_request_usd))
            ),
        ),
        false => (
            limits.run_usd,
            format!(
                "the run's budget of {} (limits.run_usd)",
                render::dollars(Some(limits.run_usd))
            ),
        ),
    };
    let tokens_left = limits
        .merge_request_tokens
        .saturating_sub(earlier.unpriced_tokens);
    let (tokens, tokens_name) = match tokens_left < limits.run_tokens {
        true => (
            tokens_left,
            format!(
                "the merge request's budget of {} tokens (limits.merge_request_tokens)",
                limits.merge_request_tokens
            ),
        ),
        false => (
            limits.run_tokens,
            format!(
                "the run's budget of {} tokens (limits.run_tokens)",
                limits.run_tokens
            ),
        ),
    };
    let coordinator =
        keep_back_for.and_then(|class| routes.chain(COORDINATOR, class).into_iter().next());
    let (held_usd, held_tokens) = coordinator.map_or((0.0, 0), |model| {
        let usage = Usage {
            cache_write: COORDINATOR_INPUT_TOKENS,
            output: model.max_output,
            ..Usage::default()
        };
        model
            .price
            .map_or((0.0, usage.total()), |price| (price.of(&usage), 0))
    });
    Budget {
        held_back_usd: held_usd.min(usd * MOST_HELD_BACK),
        held_back_tokens: held_tokens.min((tokens as f64 * MOST_HELD_BACK) as u64),
        usd,
        usd_name,
        tokens,
        tokens_name,
    }
}

impl Survey {
    /// Whether any model has to be asked. If so, fetches the remote overrides and checks that each can be called.
    pub async fn prepare(
        &mut self,
        run: &Run,
        earlier: &State,
        matters: bool,
        redactor: &Redactor,
        outcome: &mut Outcome,
    ) -> Result<Option<Vec<crate::domain::Finding>>> {
        let judged = if run.full {
            &BTreeSet::new()
        } else {
            &earlier.coverage.leads
        };
        let leads =
            panel::new_leads(&self.examiner(redactor), &self.contributions.leads, judged).await;
        if self.plan.assignments.is_empty() && leads.is_empty() && !matters {
            return Ok(None);
        }
        let Self {
            plugins,
            policy,
            subject,
            contributions,
            ..
        } = self;
        plugins
            .post_configure(site(run, policy, subject), contributions)
            .await;
        self.pass_on_warnings(run, outcome);
        let routes = self.contributions.routes.borrow().clone();
        for each in &self.plan.assignments {
            routes.check(&each.reviewer.name, each.reviewer.class)?;
        }
        routes.check(COORDINATOR, self.coordinator_class())?;
        Ok(Some(leads))
    }

    fn examiner(&self, redactor: &Redactor) -> Examiner {
        Examiner {
            repository: self.subject.repository.clone(),
            change: self.subject.change.clone(),
            rules: self.contributions.rules.clone().into(),
            redactor: redactor.clone(),
        }
    }

    async fn start_runner(
        &self,
        run: &Run,
        warming: Option<Warming>,
        earlier: &State,
        redactor: &Redactor,
        outcome: &Outcome,
    ) -> Result<Runner> {
        let config = &self.policy.config;
        let (limits, specialists) = (&config.limits, !self.plan.assignments.is_empty());
        let serve = specialists && config.review.isolation == Isolation::Shared;
        let warm = warming
            .unwrap_or_else(|| Warming::start(run, serve))
            .ready()
            .await?;
        let routes = self.contributions.routes.subscribe();
        let budget = budget(
            limits,
            earlier,
            &routes.borrow(),
            (specialists && !self.naive).then(|| self.coordinator_class()),
        );
        let gateway = GatewaySettings {
            routes,
            http: run.http.clone(),
            budget,
            stall_timeout: limits.stall_timeout,
            heartbeat: limits.heartbeat,
            deadline: run.started + limits.total_timeout,
            attribution: Attribution {
                project: outcome
                    .merge_request
                    .as_ref()
                    .map_or(String::new(), |each| each.project.clone()),
                author: self.subject.details.author.clone(),
            },
            events: run.events.clone(),
        };
        let settings = RunnerSettings {
            gateway,
            isolation: config.review.isolation,
            concurrency: limits.concurrency,
            max_turns: limits.max_turns,
            events_dir: run.out.as_ref().map(|out| out.join("events")),
            redactor: redactor.clone(),
            cancel: run.cancel.clone(),
        };
        Runner::start(warm, settings).await
    }

    /// For a run that has nothing to ask.
    pub fn unheard(&self, earlier: &State) -> Heard {
        self.heard(earlier, Hearing::default())
    }

    fn heard(&self, earlier: &State, hearing: Hearing) -> Heard {
        let mut coverage = self.workload().record(&self.plan, &hearing.readings);
        coverage.leads = earlier
            .coverage
            .leads
            .union(&hearing.judged_leads)
            .cloned()
            .collect();
        Heard {
            judgement: hearing.judgement,
            coverage,
        }
    }

    pub async fn hear(
        &self,
        run: &Run,
        warming: Option<Warming>,
        leads: Vec<crate::domain::Finding>,
        facts: &Facts<'_>,
        redactor: &Redactor,
        outcome: &mut Outcome,
    ) -> Result<Heard> {
        run.events.emit(RunEvent::Step("Reviewing"));
        let (config, earlier) = (&self.policy.config, &facts.conversation.state);
        let names: Vec<&str> = self
            .plan
            .assignments
            .iter()
            .map(|each| each.reviewer.name.as_str())
            .collect();
        run.events.info(match names.is_empty() {
            true => format!(
                "The code has been read; the coordinator rules on {}",
                counted(docket(facts, false).len() + leads.len(), "finding")
            ),
            false => format!(
                "Tier {} ({}): {}",
                self.plan.tier.name(),
                self.plan.reason,
                names.join(", ")
            ),
        });
        let runner = self
            .start_runner(run, warming, earlier, redactor, outcome)
            .await?;
        let mut layout = self.layout(outcome);
        layout.background.redact(&run.redactor);
        let sessions = layout.sessions(&self.plan.assignments).await;
        if let Some(out) = &run.out {
            let blocks = sessions.iter().map(|session| &*session.shared);
            if let Err(error) =
                report::save_context(out, blocks, self.workload().reviewable, redactor)
            {
                run.events.warn(format!("{error:#}"));
            }
        }
        let panel = Arc::new(Panel {
            runner: runner.clone(),
            reader: Reader::new(self.subject.repository.clone(), self.subject.change.clone()),
            examiner: self.examiner(redactor),
            layout,
            assignments: self.plan.assignments.clone(),
            reviewers: self.contributions.reviewers.clone(),
            memory: self.contributions.memory.clone(),
            previous_summary: earlier.overview.clone(),
            earlier: docket(facts, true),
            coordinator: match config.review.coordinator {
                _ if self.naive => Coordination::Never,
                CoordinatorUse::AsNeeded => Coordination::AsNeeded(self.coordinator_class()),
                CoordinatorUse::Always => Coordination::Always(self.coordinator_class()),
            },
            limits: config.limits.clone(),
            deadline: run.started + config.limits.total_timeout,
            record: Mutex::default(),
        });
        let mut hearing = panel.hear(sessions, leads, facts).await;
        runner.stop().await;

        outcome.spend = runner.spend();
        outcome.agents = std::mem::take(&mut hearing.agents);
        outcome.briefs = std::mem::take(&mut hearing.briefs);
        outcome.candidates = std::mem::take(&mut hearing.candidates);
        outcome.missing.extend(
            hearing
                .missing
                .iter()
                .map(|missing| redactor.redact(missing).into_owned()),
        );
        for file in &mut outcome.files {
            if let Some(reviewers) = hearing.unread.get(&file.path) {
                file.left_out = Some(format!(
                    "not read by {}",
                    reviewers.iter().cloned().collect::<Vec<_>>().join(", ")
                ));
            }
        }
        let mut failures = outcome
            .agents
            .iter()
            .filter_map(|agent| agent.failure.as_ref());
        if let Some(failure) = failures.find(|failure| failure.kind == FailureKind::Setup) {
            let error = SetupError(failure.reason.clone()).into();
            outcome.fail(&error);
        }
        Ok(self.heard(earlier, hearing))
    }
}
