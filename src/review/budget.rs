//! How much a run may spend.

use crate::agent::gateway::Budget;
use crate::config::{Limits, Routes};
use crate::domain::{COORDINATOR, ModelClass, StoredState, Usage};
use crate::view::render;

/// What the coordinator is expected to read, when money is kept back for it.
const COORDINATOR_INPUT_TOKENS: u64 = 20_000;
const MOST_HELD_BACK: f64 = 1.0 / 3.0;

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
