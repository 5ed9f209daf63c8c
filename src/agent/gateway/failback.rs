//! Gets one answer for an agent: chooses the model, retries, fails back along its chain, and
//! when no model is left waits for a rate limit to lift.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::call::{self, CallFailure};
use super::dialogue::{Dialogue, NO_REASONING};
use super::fault::ErrorCause;
use super::handle::{AgentSpec, AgentState};
use super::wire::ModelAnswer;
use crate::config::{Model, Routes};
use crate::domain::{AgentFailure, FailureKind, RunEvent, Usage};

/// For one turn on one model. The breaker alone would not stop a request that fails while others succeed.
const MAX_ATTEMPTS: u32 = 3;
const NO_RETRY_WITHIN: Duration = Duration::from_secs(120);
/// How often one turn waits for one model, when the provider states the wait and when we guess it.
const MAX_STATED_WAITS: usize = 8;
const MAX_GUESSED_WAITS: usize = 3;
/// A wait must leave the agent at least this long to answer.
const TIME_TO_ANSWER: Duration = Duration::from_secs(15);

/// A model that this turn has given up, and why.
struct AbandonedModel {
    model: String,
    failure: AgentFailure,
}

pub fn first_choice(routes: &Routes, spec: &AgentSpec) -> Result<Arc<Model>, AgentFailure> {
    let chain = routes.chain(&spec.name, spec.class);
    let callable = chain.iter().find(|model| routes.can_call(model));
    callable.cloned().ok_or_else(|| match chain.first() {
        Some(model) => why_not_callable(routes, model),
        None => AgentFailure::new(
            FailureKind::Setup,
            format!(
                "no model is routed to {}; name one under [routing]",
                spec.name
            ),
        ),
    })
}

fn why_not_callable(routes: &Routes, model: &Model) -> AgentFailure {
    let provider = &model.provider;
    if routes.disabled_providers.contains(&provider.name) || provider.missing.is_empty() {
        AgentFailure::new(
            FailureKind::Unavailable,
            format!("the provider {} is switched off", provider.name),
        )
    } else {
        lacks_variables(model)
    }
}

pub fn lacks_variables(model: &Model) -> AgentFailure {
    let variables = model.provider.missing.join(" and ");
    AgentFailure::new(
        FailureKind::Setup,
        format!("{} needs {variables} to be set", model.id),
    )
}

pub async fn answer(
    agent: &AgentState,
    dialogue: &mut Dialogue,
) -> Result<(Arc<Model>, ModelAnswer, Usage), AgentFailure> {
    let mut abandoned: Vec<AbandonedModel> = Vec::new();
    let mut waited_for: Vec<String> = Vec::new();
    loop {
        let model = match next_model(agent, dialogue, &abandoned) {
            Ok(model) => model,
            Err(failure) => {
                let position = wait_for_one(agent, &abandoned, &waited_for, failure).await?;
                waited_for.push(abandoned.remove(position).model);
                continue;
            }
        };
        if let Some(last) = abandoned.last().filter(|_| waited_for.is_empty()) {
            agent.shared.settings.events.emit(RunEvent::FailedBack {
                agent: agent.spec.label.clone(),
                from: last.model.clone(),
                to: model.id.clone(),
                reason: last.failure.reason.clone(),
            });
        }
        let is_failback =
            !abandoned.is_empty() || model.id != agent.routed && dialogue.model.is_some();
        let outcome = tokio::select! {
            biased;
            failure = switched_off(agent, &model) => Err(AfterFailure::NextModel(failure)),
            outcome = try_model(agent, dialogue, &model, is_failback) => outcome,
        };
        match outcome {
            Ok((answer, usage)) => return Ok((model, answer, usage)),
            Err(AfterFailure::NextModel(failure)) => abandoned.push(AbandonedModel {
                model: model.id.clone(),
                failure,
            }),
            Err(AfterFailure::Stop(failure)) => return Err(failure),
        }
    }
}

/// Waits for the abandoned model whose rate limit lifts first, and returns its position. With none
/// worth waiting for, `failure` stands.
async fn wait_for_one(
    agent: &AgentState,
    abandoned: &[AbandonedModel],
    waited_for: &[String],
    mut failure: AgentFailure,
) -> Result<usize, AgentFailure> {
    let limited = abandoned.iter().enumerate().filter_map(|(position, each)| {
        let limit = agent.shared.breaker.rate_limit(&each.model)?;
        let waits = waited_for.iter().filter(|id| **id == each.model).count();
        let most = match limit.is_stated {
            true => MAX_STATED_WAITS,
            false => MAX_GUESSED_WAITS,
        };
        let is_worth_waiting = each.failure.kind == FailureKind::Unavailable && waits < most;
        is_worth_waiting.then_some((limit.lifts, position))
    });
    let Some((lifts, position)) = limited.min() else {
        return Err(failure);
    };
    let wait = lifts.saturating_duration_since(Instant::now());
    let seconds = wait.as_secs_f64().ceil();
    if Instant::now() + wait + TIME_TO_ANSWER > agent.deadline() {
        failure.reason += &format!("; limits.total_timeout leaves no time to wait {seconds} s");
        return Err(failure);
    }
    if !wait.is_zero() {
        agent.shared.settings.events.info(format!(
            "{}: no other model is left, so it waits {seconds} s for {} to take requests again.",
            agent.spec.label, abandoned[position].model
        ));
    }
    let _waiting = agent.clock.pause();
    sleep_until(lifts).await;
    Ok(position)
}

fn next_model(
    agent: &AgentState,
    dialogue: &Dialogue,
    abandoned: &[AbandonedModel],
) -> Result<Arc<Model>, AgentFailure> {
    let routes = agent.shared.settings.routes.borrow().clone();
    let is_untried = |model: &Arc<Model>| {
        abandoned.iter().all(|earlier| earlier.model != model.id)
            && !dialogue.refused_by.contains(&model.id)
    };
    // Its present model is tried even when switched off, so that leaving it is reported.
    let chain = routes.chain(&agent.spec.name, agent.spec.class);
    let mut candidates = dialogue
        .model
        .iter()
        .chain(chain.iter().filter(|model| routes.can_call(model)));
    if let Some(model) = candidates.find(|model| is_untried(model)) {
        return Ok(model.clone());
    }
    let Some(first) = abandoned.first() else {
        first_choice(&routes, &agent.spec)?;
        return Err(AgentFailure::new(
            FailureKind::Unavailable,
            "it has no other model to try",
        ));
    };
    let mut reasons: Vec<&str> = abandoned
        .iter()
        .map(|each| each.failure.reason.as_str())
        .collect();
    reasons.dedup();
    Err(AgentFailure::new(first.failure.kind, reasons.join("; ")))
}

async fn switched_off(agent: &AgentState, model: &Model) -> AgentFailure {
    let mut routes = agent.shared.settings.routes.clone();
    let found = routes
        .wait_for(|routes| !routes.can_call(model))
        .await
        .map(|routes| why_not_callable(&routes, model))
        .ok();
    match found {
        Some(failure) => failure,
        None => std::future::pending().await,
    }
}

/// What follows when a model gives no answer.
enum AfterFailure {
    NextModel(AgentFailure),
    Stop(AgentFailure),
}

/// Asks one model, and retries for as long as that may help.
async fn try_model(
    agent: &AgentState,
    dialogue: &mut Dialogue,
    model: &Model,
    is_failback: bool,
) -> Result<(ModelAnswer, Usage), AfterFailure> {
    let (mut outages, mut bad_calls, mut squeezed) = (0, 0, false);
    if dialogue
        .model
        .as_ref()
        .is_some_and(|last| last.id != model.id)
    {
        // That one model refuses the field says nothing about the next.
        dialogue.reasoning_from = dialogue
            .reasoning_from
            .min(dialogue.conversation.entries.len());
    }
    loop {
        let fault = match call::make(agent, dialogue, model, squeezed).await {
            Ok(answered) => return Ok(answered),
            Err(CallFailure::Open(reason)) => {
                return Err(AfterFailure::NextModel(AgentFailure::new(
                    FailureKind::Unavailable,
                    reason,
                )));
            }
            Err(CallFailure::Final(failure)) => return Err(AfterFailure::Stop(failure)),
            Err(CallFailure::Fault(fault)) => fault,
        };
        let mut failure = fault.failure(model);
        let entries = dialogue.conversation.entries.len();
        match fault.cause {
            cause if cause.is_outage() => {
                outages += 1;
                let stalled = cause == ErrorCause::Stalled;
                if stalled {
                    // Or else one stall would leave no time for the retry and the failback.
                    agent.clock.refund(agent.shared.settings.stall_timeout);
                }
                if agent.run_time_left() < NO_RETRY_WITHIN {
                    failure.reason +=
                        " (no retry with under two minutes of limits.total_timeout left)";
                    return Err(AfterFailure::NextModel(failure));
                }
                if outages == MAX_ATTEMPTS || stalled && must_move_on(agent, model, outages) {
                    return Err(AfterFailure::NextModel(failure));
                }
            }
            ErrorCause::NoRoomForOutput if !squeezed => squeezed = true,
            ErrorCause::ForeignReasoning if dialogue.reasoning_from < entries => {
                dialogue.reasoning_from = entries;
                dialogue.accounting.cached = None;
            }
            ErrorCause::ReasoningField
                if entries > 0 && dialogue.reasoning_from != NO_REASONING =>
            {
                dialogue.reasoning_from = NO_REASONING;
                dialogue.accounting.cached = None;
            }
            ErrorCause::BadToolCall => {
                bad_calls += 1;
                if bad_calls == MAX_ATTEMPTS {
                    return Err(AfterFailure::NextModel(failure));
                }
            }
            ErrorCause::DailyQuota => return Err(AfterFailure::NextModel(failure)),
            ErrorCause::Refusal => {
                dialogue.refused_by.insert(model.id.clone());
                return Err(AfterFailure::NextModel(failure));
            }
            // A failback that was retired or never deployed is one more model that is down.
            ErrorCause::UnknownModel if is_failback => {
                failure.kind = FailureKind::Unavailable;
                return Err(AfterFailure::NextModel(failure));
            }
            ErrorCause::UnknownModel => return Err(AfterFailure::Stop(agent.halt(failure))),
            _ => return Err(AfterFailure::Stop(failure)),
        }
    }
}

/// Stalls are slow to show. Where there is a failback they get one retry, and none if it could use up the run.
fn must_move_on(agent: &AgentState, model: &Model, outages: u32) -> bool {
    let settings = &agent.shared.settings;
    let after_another = agent.run_time_left().saturating_sub(settings.stall_timeout);
    let routes = settings.routes.borrow();
    let chain = routes.chain(&agent.spec.name, agent.spec.class);
    let mut later = chain.iter().skip_while(|each| each.id != model.id).skip(1);
    (outages > 1 || after_another < NO_RETRY_WITHIN) && later.any(|each| routes.can_call(each))
}
