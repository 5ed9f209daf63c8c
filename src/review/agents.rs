//! The stage that costs money: starts OpenCode and the gateway, runs the panel, and stops them again.

use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::budget::budget;
use super::context::load_remote_overrides;
use super::earlier::LocatedHistory;
use super::open::OpenedTarget;
use super::panel::{self, Coordination, Panel, PanelResult, SpecialistTask};
use super::planning::PlannedReview;
use super::plugins::Plugins;
use super::runtime::StartingRuntime;
use super::{Run, StageResult, publish, spend};
use crate::agent::gateway::{Attribution, Budget, GatewaySettings};
use crate::agent::runner::{Runner, RunnerSettings};
use crate::agent::tools::RepositoryTools;
use crate::config::{CoordinatorUse, Isolation};
use crate::decide::reconcile::findings_to_recheck;
use crate::domain::{COORDINATOR, FailureKind, RunEvent, SetupError, Spend, counted};
use crate::report;

/// Starts nothing when no model has to be asked.
pub async fn run_panel(
    run: &Run,
    opened: &OpenedTarget,
    planned: &PlannedReview,
    earlier: &LocatedHistory,
    mut plugins: Plugins,
    runtime: Option<StartingRuntime>,
) -> Result<PanelResult> {
    let (input, config) = (earlier.input(opened, planned), &planned.config.config);
    let scanned = panel::scanner_intake(
        &planned.validator(),
        &planned.context.external_findings,
        &opened.coverage(run).judged_scanner_results,
    )
    .await?;
    if let Some(warning) = scanned.warning {
        run.warn(warning);
    }
    let to_judge = scanned.candidates.len() + findings_to_recheck(&input, false).len();
    let initial = PanelResult::with_fates(scanned.settled, scanned.still_reported);
    let specialists = !planned.plan.assignments.is_empty();
    if !specialists && to_judge == 0 {
        return Ok(initial);
    }

    let shared_context = load_remote_overrides(run, planned, &mut plugins).await;
    check_routes(planned)?;
    publish::announce(run, opened, specialists).await;
    log_start(run, planned, to_judge);

    let serve = specialists && config.review.isolation == Isolation::Shared;
    let runtime = runtime.unwrap_or_else(|| StartingRuntime::start(run, serve));
    let keep_back_for = (specialists && !planned.naive).then(|| planned.coordinator_class());
    let budget = budget(
        &config.limits,
        &opened.history.state,
        &planned.context.routes.borrow(),
        keep_back_for,
    );
    let runner = start_runner(run, opened, planned, budget, runtime).await?;
    let mut planner = planned.shard_planner();
    planner.shared_context = shared_context;
    planner.shared_context.redact(&run.redactor);
    let tasks = planner.sessions(&planned.plan.assignments).await;
    save_context(run, planned, &tasks);
    let panel = Arc::new(Panel {
        runner: runner.clone(),
        reader: RepositoryTools::new(
            planned.input.repository.clone(),
            planned.input.change.clone(),
        ),
        validator: planned.validator(),
        planner,
        assignments: planned.plan.assignments.clone(),
        reviewers: planned.context.reviewers.clone(),
        memory: planned.context.memory.clone(),
        previous_summary: opened.history.state.overview.clone(),
        earlier: findings_to_recheck(&input, true),
        coordinator: match config.review.coordinator {
            _ if planned.naive => Coordination::Never,
            CoordinatorUse::AsNeeded if !config.review.walkthrough => Coordination::AsNeeded,
            _ => Coordination::Always,
        },
        coordinator_class: planned.coordinator_class(),
        walkthrough: config.review.walkthrough,
        limits: config.limits.clone(),
        deadline: run.started + config.limits.total_timeout,
        record: Mutex::new(initial),
    });
    let result = spend::track(
        run,
        opened,
        &runner,
        panel.run(tasks, scanned.candidates, &input),
    )
    .await;
    runner.stop().await;
    record(run, planned, &result, runner.spend());
    Ok(result)
}

/// A model that cannot be called must fail the run before anything is spent.
fn check_routes(planned: &PlannedReview) -> Result<(), SetupError> {
    let routes = planned.context.routes.borrow().clone();
    for each in &planned.plan.assignments {
        routes.check(&each.reviewer.name, each.reviewer.class)?;
    }
    routes.check(COORDINATOR, planned.coordinator_class())
}

fn log_start(run: &Run, planned: &PlannedReview, to_judge: usize) {
    let plan = &planned.plan;
    let names: Vec<&str> = plan
        .assignments
        .iter()
        .map(|each| each.reviewer.name.as_str())
        .collect();
    run.events.emit(RunEvent::Step("Reviewing"));
    run.events.info(match names.is_empty() {
        true => format!(
            "The code has been read; the coordinator is judging {}",
            counted(to_judge, "finding")
        ),
        false => format!(
            "Tier {} ({}): {}",
            plan.tier.name(),
            plan.reason,
            names.join(", ")
        ),
    });
}

pub async fn start_runner(
    run: &Run,
    opened: &OpenedTarget,
    planned: &PlannedReview,
    budget: Budget,
    runtime: StartingRuntime,
) -> Result<Runner> {
    let (config, ready) = (&planned.config.config, runtime.ready().await?);
    let (limits, routes) = (&config.limits, planned.context.routes.subscribe());
    let gateway = GatewaySettings {
        routes,
        http: run.http.clone(),
        budget,
        stall_timeout: limits.stall_timeout,
        heartbeat: limits.heartbeat,
        deadline: run.started + limits.total_timeout,
        attribution: Attribution {
            project: opened
                .merge_request()
                .map_or(String::new(), |each| each.project.path.clone()),
            author: planned.input.details.author.clone(),
        },
        events: run.events.clone(),
    };
    let settings = RunnerSettings {
        gateway,
        isolation: config.review.isolation,
        concurrency: limits.concurrency,
        max_turns: limits.max_turns,
        events_dir: run.out.as_ref().map(|out| out.join("events")),
        redactor: planned.redactor.clone(),
        cancel: run.cancel.clone(),
    };
    Runner::start(ready, settings).await
}

fn save_context(run: &Run, planned: &PlannedReview, tasks: &[SpecialistTask]) {
    let Some(out) = &run.out else { return };
    let blocks = tasks.iter().map(|task| &*task.shared);
    if let Err(error) =
        report::save_context(out, blocks, &planned.files.reviewable, &planned.redactor)
    {
        run.events.warn(format!("{error:#}"));
    }
}

fn record(run: &Run, planned: &PlannedReview, result: &PanelResult, spend: Spend) {
    run.log.record(StageResult::AgentsRan {
        agents: result.agents.clone(),
        assigned_files: result.assigned_files.clone(),
        spend,
        unread: result.unread.clone(),
    });
    let missing = result
        .missing
        .iter()
        .map(|each| planned.redactor.redact(each).into_owned());
    run.log.record(StageResult::Missing(missing.collect()));
    let mut failures = result
        .agents
        .iter()
        .filter_map(|agent| agent.failure.as_ref());
    if let Some(failure) = failures.find(|failure| failure.kind == FailureKind::Setup) {
        run.log.fail(&SetupError(failure.reason.clone()).into());
    }
}
