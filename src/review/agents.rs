//! The part of a run that costs money: starts OpenCode and the gateway, holds the hearing, and stops them again.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use tokio::task::JoinSet;

use super::survey::{Survey, context};
use super::{EffectiveConfig, Run};
use crate::agent::gateway::{Attribution, Budget, GatewaySettings};
use crate::agent::opencode;
use crate::agent::runner::{ReadyRuntime, Runner, RunnerSettings, SystemPrompts};
use crate::agent::tools::RepositoryTools;
use crate::config::{CoordinatorUse, Isolation, Limits, Routes};
use crate::decide::reconcile::{ReconcileInput, findings_to_recheck};
use crate::domain::{
    COORDINATOR, Coverage, FailureKind, GENERAL, ModelClass, Report, ReviewRulings, RunEvent,
    SetupError, StoredState, Usage, counted,
};
use crate::report;
use crate::review::panel::{self, Coordination, FindingValidator, Panel, PanelResult};
use crate::sanitize::{Redactor, secrets_in};
use crate::view::prompt;
use crate::view::render;

/// What the coordinator is expected to read, when money is kept back for it.
const COORDINATOR_INPUT_TOKENS: u64 = 20_000;
const MOST_HELD_BACK: f64 = 1.0 / 3.0;

/// OpenCode, starting in the background. Dropping this ends it.
pub struct StartingRuntime(JoinSet<Result<ReadyRuntime>>);

impl StartingRuntime {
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
            ReadyRuntime::start(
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
    pub fn early(run: &Run, policy: &EffectiveConfig) -> Option<Self> {
        let config = &policy.config;
        let callable = config.routes.check(GENERAL, ModelClass::Standard).is_ok();
        callable.then(|| Self::start(run, config.review.isolation == Isolation::Shared))
    }

    pub async fn ready(mut self) -> Result<ReadyRuntime> {
        self.0.join_next().await.expect("the set holds one task")?
    }
}

/// What the agents leave behind.
pub struct Heard {
    pub rulings: ReviewRulings,
    pub coverage: Coverage,
}

/// Ours, and those that the change holds.
pub fn redactor_for(run: &Run, survey: &Survey) -> Redactor {
    let files = survey.input.change.files.iter();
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
    earlier: &StoredState,
    routes: &Routes,
    keep_back_for: Option<ModelClass>,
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
        earlier: &StoredState,
        previous_findings: bool,
        redactor: &Redactor,
        report: &mut Report,
    ) -> Result<Option<Vec<crate::domain::Finding>>> {
        let judged = if run.full {
            &BTreeSet::new()
        } else {
            &earlier.coverage.leads
        };
        let leads =
            panel::new_leads(&self.validator(redactor), &self.contributions.leads, judged).await;
        if self.plan.assignments.is_empty() && leads.is_empty() && !previous_findings {
            return Ok(None);
        }
        let Self {
            plugins,
            policy,
            input,
            contributions,
            ..
        } = self;
        plugins
            .post_configure(context(run, policy, input), contributions)
            .await;
        self.pass_on_warnings(run, report);
        let routes = self.contributions.routes.borrow().clone();
        for each in &self.plan.assignments {
            routes.check(&each.reviewer.name, each.reviewer.class)?;
        }
        routes.check(COORDINATOR, self.coordinator_class())?;
        Ok(Some(leads))
    }

    fn validator(&self, redactor: &Redactor) -> FindingValidator {
        FindingValidator {
            repository: self.input.repository.clone(),
            change: self.input.change.clone(),
            rules: self.contributions.rules.clone().into(),
            redactor: redactor.clone(),
        }
    }

    async fn start_runner(
        &self,
        run: &Run,
        runtime: Option<StartingRuntime>,
        earlier: &StoredState,
        redactor: &Redactor,
        report: &Report,
    ) -> Result<Runner> {
        let config = &self.policy.config;
        let (limits, specialists) = (&config.limits, !self.plan.assignments.is_empty());
        let serve = specialists && config.review.isolation == Isolation::Shared;
        let warm = runtime
            .unwrap_or_else(|| StartingRuntime::start(run, serve))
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
                project: report
                    .merge_request
                    .as_ref()
                    .map_or(String::new(), |each| each.project.clone()),
                author: self.input.details.author.clone(),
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
    pub fn unheard(&self, earlier: &StoredState) -> Heard {
        self.heard(earlier, PanelResult::default())
    }

    fn heard(&self, earlier: &StoredState, result: PanelResult) -> Heard {
        let mut coverage = self.workload().record(&self.plan, &result.readings);
        coverage.leads = earlier
            .coverage
            .leads
            .union(&result.judged_leads)
            .cloned()
            .collect();
        Heard {
            rulings: result.rulings,
            coverage,
        }
    }

    pub async fn hear(
        &self,
        run: &Run,
        runtime: Option<StartingRuntime>,
        leads: Vec<crate::domain::Finding>,
        input: &ReconcileInput<'_>,
        redactor: &Redactor,
        report: &mut Report,
    ) -> Result<Heard> {
        run.events.emit(RunEvent::Step("Reviewing"));
        let (config, earlier) = (&self.policy.config, &input.history.state);
        let names: Vec<&str> = self
            .plan
            .assignments
            .iter()
            .map(|each| each.reviewer.name.as_str())
            .collect();
        run.events.info(match names.is_empty() {
            true => format!(
                "The code has been read; the coordinator rules on {}",
                counted(
                    findings_to_recheck(input, false).len() + leads.len(),
                    "finding"
                )
            ),
            false => format!(
                "Tier {} ({}): {}",
                self.plan.tier.name(),
                self.plan.reason,
                names.join(", ")
            ),
        });
        let runner = self
            .start_runner(run, runtime, earlier, redactor, report)
            .await?;
        let mut planner = self.layout(report);
        planner.shared_context.redact(&run.redactor);
        let sessions = planner.sessions(&self.plan.assignments).await;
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
            reader: RepositoryTools::new(self.input.repository.clone(), self.input.change.clone()),
            validator: self.validator(redactor),
            planner,
            assignments: self.plan.assignments.clone(),
            reviewers: self.contributions.reviewers.clone(),
            memory: self.contributions.memory.clone(),
            previous_summary: earlier.overview.clone(),
            earlier: findings_to_recheck(input, true),
            coordinator: match config.review.coordinator {
                _ if self.naive => Coordination::Never,
                CoordinatorUse::AsNeeded => Coordination::AsNeeded(self.coordinator_class()),
                CoordinatorUse::Always => Coordination::Always(self.coordinator_class()),
            },
            limits: config.limits.clone(),
            deadline: run.started + config.limits.total_timeout,
            record: Mutex::default(),
        });
        let mut result = panel.hear(sessions, leads, input).await;
        runner.stop().await;

        report.spend = runner.spend();
        report.agents = std::mem::take(&mut result.agents);
        report.briefs = std::mem::take(&mut result.briefs);
        report.candidates = std::mem::take(&mut result.candidates);
        report.missing.extend(
            result
                .missing
                .iter()
                .map(|missing| redactor.redact(missing).into_owned()),
        );
        for file in &mut report.files {
            if let Some(reviewers) = result.unread.get(&file.path) {
                file.left_out = Some(format!(
                    "not read by {}",
                    reviewers.iter().cloned().collect::<Vec<_>>().join(", ")
                ));
            }
        }
        let mut failures = report
            .agents
            .iter()
            .filter_map(|agent| agent.failure.as_ref());
        if let Some(failure) = failures.find(|failure| failure.kind == FailureKind::Setup) {
            let error = SetupError(failure.reason.clone()).into();
            report.fail(&error);
        }
        Ok(self.heard(earlier, result))
    }
}
