//! One request of an agent: past the cache leader, the budget and the breaker, then sent and metered.

use std::convert::Infallible;
use std::time::SystemTime;

use tokio::time::{Instant, sleep};

use super::dialogue::{Dialogue, PromptAccounting};
use super::exchange::Exchange;
use super::fault::{ErrorCause, ProviderError};
use super::handle::AgentState;
use super::ledger::{MaxUsage, Reservation, bill};
use super::transcript::TokenEstimate;
use super::truncation;
use super::wire::{CacheBreakpoints, ModelAnswer, ModelRequest, StreamProgress};
use crate::config::Model;
use crate::domain::{AgentFailure, ModelCall, RunEvent, Spend, Usage};

/// Enough for a short submission.
const LEAST_OUTPUT: u64 = 2048;
/// The output limit when the prompt nearly fills the context.
const SQUEEZED_OUTPUT: u64 = 4096;

pub enum CallFailure {
    Fault(ProviderError),
    /// The breaker is open, for this reason.
    Open(String),
    Final(AgentFailure),
}

/// `squeezed` asks for little output, after the provider has found no room for more.
pub async fn make(
    agent: &AgentState,
    dialogue: &mut Dialogue,
    model: &Model,
    squeezed: bool,
) -> Result<(ModelAnswer, Usage), CallFailure> {
    let shared = &agent.shared;
    if let Some(reason) = shared.breaker.open_because(&model.id) {
        return Err(CallFailure::Open(reason));
    }
    dialogue.move_to(model);
    let effort = shared.settings.routes.borrow().effort.of(agent.spec.class);
    // A provider's cache does not hold across a change of effort.
    let prefix = format!("{} {effort:?} {}", model.id, dialogue.prefix_key);
    let waiting = agent.clock.pause();
    // Real tokens are often shorter than four bytes.
    let is_cacheable = dialogue.prefix_size.likely * 2 >= model.min_cache_tokens;
    let shares =
        is_cacheable && (agent.shares_prefix(&model.id) || shared.prefixes.is_cached(&prefix));
    let _lead = if shares {
        shared.prefixes.lead_or_follow(&prefix).await
    } else {
        None
    };

    let size = prompt_size(agent, dialogue, &prefix);
    let fills_context = size.likely + 2 * model.max_output.min(model.context / 8) > model.context;
    let is_tight = shared.ledger.is_tight(&claim(agent, model, size, squeezed));
    if dialogue.is_late(agent) || fills_context || is_tight {
        dialogue.tell_to_submit(agent);
    }
    let current_claim = || {
        claim(
            agent,
            model,
            prompt_size(agent, dialogue, &prefix),
            squeezed,
        )
    };
    let reservation = shared
        .ledger
        .reserve(agent.number, current_claim)
        .await
        .map_err(CallFailure::Final)?;
    let pinched = is_tight || reservation.worst.output < current_claim().output;
    let permit = shared
        .breaker
        .pass(&model.id)
        .await
        .map_err(CallFailure::Open)?;
    if let Some(failure) = shared.halt.borrow().clone() {
        return Err(CallFailure::Final(failure));
    }
    drop(waiting);

    let entries = dialogue.conversation.entries.len();
    // A first turn may well be the only one, and one that was told to submit should be the last.
    let marks = CacheBreakpoints {
        shared: shares,
        earlier: dialogue.accounting.cached,
        tail: entries > 0 && !dialogue.told_to_submit,
    };
    let request = ModelRequest {
        model,
        conversation: &dialogue.conversation,
        max_output: reservation.worst.output,
        effort,
        marks,
        cache_key: Some(&dialogue.prefix_key),
        reasoning_from: dialogue.reasoning_from,
    };
    let exchange = Exchange::new(
        &shared.settings.http,
        &request,
        &agent.spec.name,
        &shared.settings.attribution,
    );
    let exchange =
        exchange.map_err(|fault| CallFailure::Final(agent.halt(fault.failure(model))))?;
    let mut meter = Meter {
        agent,
        model,
        reservation,
        likely_prompt: size.likely,
        started: (SystemTime::now(), Instant::now()),
        spend: Spend::default(),
        error: Some("abandoned"),
        pinched,
    };
    let mut latest = StreamProgress::default();
    meter.charge(&latest);
    let mut observe = |progress: &StreamProgress| {
        if let Some(prompt) = progress.prompt.filter(|_| progress.prompt != latest.prompt) {
            shared.prefixes.counted(&prefix, prompt.prompt());
        }
        meter.charge(progress);
        if progress.begun && !latest.begun {
            permit.begun();
            if shares {
                shared.prefixes.cached(&prefix);
            }
        }
        latest = *progress;
    };
    let outcome = tokio::select! {
        outcome = exchange.run(shared.settings.stall_timeout, &mut observe) => outcome,
        never = heartbeat(agent) => match never {},
    };
    let outcome = outcome.and_then(|answer| {
        if let Some(counted) = latest.prompt {
            let earlier = dialogue.accounting.counted.map(|(_, tokens)| tokens);
            truncation::check(
                &dialogue.conversation,
                model.context,
                counted.prompt(),
                earlier,
            )?;
        }
        Ok(answer)
    });
    meter.error = outcome.as_ref().err().map(|fault| fault.cause.label());

    // The verdict is in before the lead is dropped, so that no follower repeats a hopeless request.
    match outcome {
        Ok(answer) => {
            permit.succeeded();
            dialogue.accounting = PromptAccounting {
                counted: latest.prompt.map(|prompt| (entries, prompt.prompt())),
                cached: marks.tail.then_some(entries).or(marks.earlier),
            };
            Ok((answer, meter.spend.usage))
        }
        Err(fault) if fault.cause.is_setup() => {
            Err(CallFailure::Final(agent.halt(fault.failure(model))))
        }
        Err(fault) => {
            if fault.cause.is_outage() || fault.cause == ErrorCause::DailyQuota {
                permit.failed(&fault.failure(model).reason, &fault);
            }
            Err(CallFailure::Fault(fault))
        }
    }
}

/// The provider's own count as far as there is one, and an estimate of the rest.
fn prompt_size(agent: &AgentState, dialogue: &Dialogue, prefix: &str) -> TokenEstimate {
    let conversation = &dialogue.conversation;
    if let Some((entries, tokens)) = dialogue.accounting.counted {
        return TokenEstimate::exactly(tokens) + conversation.size_from(entries);
    }
    let counted = agent.shared.prefixes.most_tokens(prefix);
    let counted = counted.filter(|&tokens| tokens < dialogue.prefix_size.most);
    counted.map_or(dialogue.prefix_size, TokenEstimate::exactly) + conversation.own_size()
}

fn claim(agent: &AgentState, model: &Model, prompt: TokenEstimate, squeezed: bool) -> MaxUsage {
    // A fixed thinking budget must stay below the output limit.
    let thinking = model
        .request
        .get("thinking")
        .and_then(|thinking| thinking["budget_tokens"].as_u64())
        .unwrap_or(0);
    // Whether the prompt itself fits is for the provider to say.
    let room = if squeezed {
        0
    } else {
        model.context.saturating_sub(prompt.likely)
    };
    let output = room.max(SQUEEZED_OUTPUT + thinking).min(model.max_output);
    MaxUsage {
        price: model.price_for(prompt.most),
        input: prompt.most,
        output,
        least_output: output.min(LEAST_OUTPUT + thinking),
        may_use_held_back: agent.spec.may_use_held_back,
    }
}

async fn heartbeat(agent: &AgentState) -> Infallible {
    let settings = &agent.shared.settings;
    if settings.heartbeat.is_zero() {
        return std::future::pending().await;
    }
    let since = Instant::now();
    loop {
        sleep(settings.heartbeat).await;
        settings.events.emit(RunEvent::Thinking {
            agent: agent.spec.label.clone(),
            silent: since.elapsed(),
        });
    }
}

/// Charges and reports a request when it is dropped, which is also how one is abandoned.
struct Meter<'a> {
    agent: &'a AgentState,
    model: &'a Model,
    reservation: Reservation<'a>,
    likely_prompt: u64,
    started: (SystemTime, Instant),
    spend: Spend,
    error: Option<&'static str>,
    pinched: bool,
}

impl Meter<'_> {
    fn charge(&mut self, progress: &StreamProgress) {
        let worst = self.reservation.worst;
        self.spend = bill(self.model, progress, worst, self.likely_prompt);
        self.reservation.charge(self.spend);
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        let events = &self.agent.shared.settings.events;
        events.emit(RunEvent::ModelCall(ModelCall {
            agent: self.agent.spec.label.clone(),
            model: self.model.id.clone(),
            started: self.started.0,
            duration: self.started.1.elapsed(),
            spend: self.spend,
            error: self.error,
            pinched: self.pinched,
        }));
    }
}
