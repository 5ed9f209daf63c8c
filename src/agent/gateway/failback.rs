//! Gets one answer for an agent: chooses the model, retries, and fails back along its chain.

use std::sync::Arc;
use std::time::Duration;

use super::call::{self, CallFailure};
use super::dialogue::Dialogue;
use super::fault::Cause;
use super::handle::{AgentSpec, AgentState};
use super::wire::ModelAnswer;
use crate::config::{Model, Routes};
use crate::domain::{AgentFailure, FailureKind, RunEvent, Usage};

/// For one turn on one model. The breaker alone would not stop a request that fails while others succeed.
const MAX_ATTEMPTS: u32 = 3;
const NO_RETRY_WITHIN: Duration = Duration::from_secs(120);

/// A model that this turn has given up, and why.
struct AbandonedModel {
    model: String,
    failure: AgentFailure,
}

pub fn first_choice(routes: &Routes, spec: &AgentSpec) -> Result<Arc<Model>, AgentFailure> {
    let chain = routes.chain(&spec.name, spec.class);
    let callable = chain.iter().find(|model| routes.can_call(model));
    callable.cloned().ok_or_else(|| match chain.first() {
        Some(model) => barred(routes, model),
        None => AgentFailure::new(
            FailureKind::Setup,
            format!(
                "no model is routed to {}; name one under [routing]",
                spec.name
            ),
        ),
    })
}

fn barred(routes: &Routes, model: &Model) -> AgentFailure {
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
    let mut left: Vec<AbandonedModel> = Vec::new();
    loop {
        let model = next_model(agent, dialogue, &left)?;
        if let Some(last) = left.last() {
            agent.shared.settings.events.emit(RunEvent::FailedBack {
                agent: agent.spec.label.clone(),
                from: last.model.clone(),
                to: model.id.clone(),
                reason: last.failure.reason.clone(),
            });
        }
        let is_failback = !left.is_empty() || model.id != agent.routed && dialogue.model.is_some();
        let outcome = tokio::select! {
            biased;
            failure = switched_off(agent, &model) => Err(Next::Model(failure)),
            outcome = persist(agent, dialogue, &model, is_failback) => outcome,
        };
        match outcome {
            Ok((answer, usage)) => return Ok((model, answer, usage)),
            Err(Next::Model(failure)) => left.push(AbandonedModel {
                model: model.id.clone(),
                failure,
            }),
            Err(Next::Stop(failure)) => return Err(failure),
        }
    }
}

fn next_model(
    agent: &AgentState,
    dialogue: &Dialogue,
    left: &[AbandonedModel],
) -> Result<Arc<Model>, AgentFailure> {
    let routes = agent.shared.settings.routes.borrow().clone();
    let is_untried = |model: &Arc<Model>| {
        left.iter().all(|earlier| earlier.model != model.id)
            && dialogue.refused_by.as_ref() != Some(&model.id)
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
    let Some(first) = left.first() else {
        first_choice(&routes, &agent.spec)?;
        return Err(AgentFailure::new(
            FailureKind::Unavailable,
            "no model of its chain is left",
        ));
    };
    let mut reasons: Vec<&str> = left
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
        .map(|routes| barred(&routes, model))
        .ok();
    match found {
        Some(failure) => failure,
        None => std::future::pending().await,
    }
}

/// What follows when a model gives no answer.
enum Next {
    Model(AgentFailure),
    Stop(AgentFailure),
}

/// Tries one model for as long as there is hope.
async fn persist(
    agent: &AgentState,
    dialogue: &mut Dialogue,
    model: &Model,
    is_failback: bool,
) -> Result<(ModelAnswer, Usage), Next> {
    let (mut outages, mut squeezed) = (0, false);
    loop {
        let fault = match call::make(agent, dialogue, model, squeezed).await {
            Ok(answered) => return Ok(answered),
            Err(CallFailure::Open(reason)) => {
                return Err(Next::Model(AgentFailure::new(
                    FailureKind::Unavailable,
                    reason,
                )));
            }
            Err(CallFailure::Final(failure)) => return Err(Next::Stop(failure)),
            Err(CallFailure::Fault(fault)) => fault,
        };
        let failure = fault.failure(model);
        let entries = dialogue.conversation.entries.len();
        match fault.cause {
            cause if cause.is_outage() => {
                outages += 1;
                let stalled = cause == Cause::Stalled;
                if stalled {
                    // Or else one stall would leave no time for the retry and the failback.
                    agent.clock.refund(agent.shared.settings.stall_timeout);
                }
                if agent.run_time_left() < NO_RETRY_WITHIN {
                    let reason = format!(
                        "{} (no retry with under two minutes of limits.total_timeout left)",
                        failure.reason
                    );
                    return Err(Next::Model(AgentFailure::new(failure.kind, reason)));
                }
                if outages == MAX_ATTEMPTS || stalled && must_move_on(agent, model, outages) {
                    return Err(Next::Model(failure));
                }
            }
            Cause::NoRoomForOutput if !squeezed => squeezed = true,
            Cause::ForeignReasoning if dialogue.reasoning_from < entries => {
                dialogue.reasoning_from = entries;
                dialogue.accounting.cached = None;
            }
            Cause::Refusal if dialogue.refused_by.is_none() => {
                dialogue.refused_by = Some(model.id.clone());
                return Err(Next::Model(failure));
            }
            // A failback that was retired or never deployed is one more model that is down.
            Cause::UnknownModel if is_failback => {
                return Err(Next::Model(AgentFailure::new(
                    FailureKind::Unavailable,
                    failure.reason,
                )));
            }
            Cause::UnknownModel => return Err(Next::Stop(agent.halt(failure))),
            _ => return Err(Next::Stop(failure)),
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
