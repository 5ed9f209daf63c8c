//! The run's bill. A request reserves its worst case before it is sent, so the budget is a ceiling.

use std::collections::BTreeMap;

use tokio::sync::watch;

use super::wire::StreamProgress;
use crate::config::{Model, Price};
use crate::domain::{AgentFailure, FailureKind, Spend, Usage};

#[derive(Debug, Clone)]
pub struct Budget {
    pub usd: f64,
    /// For models with no price.
    pub tokens: u64,
    /// Only the coordinator may use what is held back.
    pub held_back_usd: f64,
    pub held_back_tokens: u64,
    /// Such as "the run's budget of $5.00 (limits.run_usd)".
    pub usd_name: String,
    pub tokens_name: String,
}

/// The most that a request can use.
#[derive(Debug, Clone, Copy)]
pub struct MaxUsage {
    pub price: Option<Price>,
    pub input: u64,
    pub output: u64,
    /// An output limit below this is not worth a request.
    pub least_output: u64,
    pub may_use_held_back: bool,
}

pub struct Ledger {
    budget: Budget,
    state: watch::Sender<LedgerState>,
}

#[derive(Default)]
struct LedgerState {
    settled: BTreeMap<usize, Spend>,
    open: BTreeMap<u64, OpenRequest>,
    requests_opened: u64,
    /// Tokens of models with no price whose provider stated a cost. The token ceiling bounds them too.
    stated_tokens: u64,
    /// The most expensive such request: all that is known of what the next one may cost.
    highest_stated_usd: f64,
}

struct OpenRequest {
    account: usize,
    amount: Spend,
    sent: bool,
}

/// Dropping it settles it: at its last `charge`, or at nothing if there was none.
pub struct Reservation<'a> {
    ledger: &'a Ledger,
    number: u64,
    price: Option<Price>,
    /// `output` is the limit that the request must carry.
    pub worst: Usage,
}

/// What a request has cost so far. The provider's own figure comes before our table.
pub fn bill(model: &Model, progress: &StreamProgress, worst: Usage, likely_prompt: u64) -> Spend {
    let usage = progress.usage(worst, likely_prompt);
    match progress.stated_usd {
        Some(usd) => Spend {
            usage,
            usd,
            unpriced_tokens: 0,
        },
        None => spend_of(model.price_for(usage.prompt()), usage),
    }
}

pub fn spend_of(price: Option<Price>, usage: Usage) -> Spend {
    Spend {
        usage,
        usd: price.map_or(0.0, |price| price.of(&usage)),
        unpriced_tokens: if price.is_none() { usage.total() } else { 0 },
    }
}

impl MaxUsage {
    pub fn worst(&self, output: u64) -> Usage {
        let nothing = Usage {
            output,
            ..Usage::default()
        };
        match self.price {
            Some(price) if price.cache_write > price.input => Usage {
                cache_write: self.input,
                ..nothing
            },
            _ => Usage {
                input: self.input,
                ..nothing
            },
        }
    }

    /// In dollars or in tokens, whichever bounds this claim.
    fn measure(&self, spend: &Spend) -> f64 {
        match self.price {
            Some(_) => spend.usd,
            None => spend.unpriced_tokens as f64,
        }
    }

    fn cost(&self, output: u64) -> f64 {
        self.measure(&spend_of(self.price, self.worst(output)))
    }
}

impl Ledger {
    pub fn new(budget: Budget) -> Self {
        Self {
            budget,
            state: watch::Sender::default(),
        }
    }

    pub fn settled(&self) -> Spend {
        let mut total = Spend::default();
        self.state
            .borrow()
            .settled
            .values()
            .for_each(|amount| total += *amount);
        total
    }

    /// One account's or everyone's, with requests in flight as reserved.
    pub fn spend(&self, account: Option<usize>) -> Spend {
        let state = self.state.borrow();
        let settled = state
            .settled
            .iter()
            .map(|(owner, amount)| (*owner, *amount));
        let in_flight = state
            .open
            .values()
            .filter(|request| request.sent)
            .map(|request| (request.account, request.amount));
        let mut total = Spend::default();
        for (owner, amount) in settled.chain(in_flight) {
            if account.is_none_or(|account| account == owner) {
                total += amount;
            }
        }
        total
    }

    /// Whether the budget might not allow another request after this one.
    pub fn is_tight(&self, claim: &MaxUsage) -> bool {
        self.unspent(&self.state.borrow(), claim)
            < claim.cost(claim.output) + claim.cost(claim.least_output)
    }

    /// Waits for other reservations to settle, and only then lowers the output limit to fit. The claim
    /// is made anew each time, since their answers may have told the prompt's real size.
    pub async fn reserve(
        &self,
        account: usize,
        claim: impl Fn() -> MaxUsage,
    ) -> Result<Reservation<'_>, AgentFailure> {
        let mut changes = self.state.subscribe();
        loop {
            let claim = claim();
            let mut decision = None;
            self.state.send_if_modified(|state| {
                decision = self.decide(state, account, &claim);
                false
            });
            match decision {
                Some(decision) => return decision,
                None => _ = changes.changed().await,
            }
        }
    }

    /// `None` means wait.
    fn decide(
        &self,
        state: &mut LedgerState,
        account: usize,
        claim: &MaxUsage,
    ) -> Option<Result<Reservation<'_>, AgentFailure>> {
        if claim.price.is_none() && state.highest_stated_usd > 0.0 {
            let in_dollars = MaxUsage {
                price: Some(Price::default()),
                ..*claim
            };
            let requests = (state.open.len() + 1) as f64;
            if self.unspent(state, &in_dollars) < requests * state.highest_stated_usd {
                return state
                    .open
                    .is_empty()
                    .then(|| Err(self.exhausted(&in_dollars)));
            }
        }
        let reserved: f64 = state
            .open
            .values()
            .map(|request| claim.measure(&request.amount))
            .sum();
        let room = (self.unspent(state, claim) - reserved).max(0.0);
        let output = if claim.cost(claim.output) <= room {
            claim.output
        } else if reserved > 0.0 {
            return None;
        } else {
            let per_token = claim.price.map_or(1.0, |price| price.output / 1e6);
            // One token less, so that rounding cannot carry it over.
            let fits = (((room - claim.cost(0)) / per_token) as u64).saturating_sub(1);
            if fits < claim.least_output.max(1) {
                return Some(Err(self.exhausted(claim)));
            }
            fits.min(claim.output)
        };
        let worst = claim.worst(output);
        state.requests_opened += 1;
        let number = state.requests_opened;
        state.open.insert(
            number,
            OpenRequest {
                account,
                amount: spend_of(claim.price, worst),
                sent: false,
            },
        );
        Some(Ok(Reservation {
            ledger: self,
            number,
            price: claim.price,
            worst,
        }))
    }

    fn unspent(&self, state: &LedgerState, claim: &MaxUsage) -> f64 {
        let (limit, held_back) = match claim.price {
            Some(_) => (self.budget.usd, self.budget.held_back_usd),
            None => (
                self.budget.tokens.saturating_sub(state.stated_tokens) as f64,
                self.budget.held_back_tokens as f64,
            ),
        };
        let spent: f64 = state
            .settled
            .values()
            .map(|spend| claim.measure(spend))
            .sum();
        (limit
            - spent
            - if claim.may_use_held_back {
                0.0
            } else {
                held_back
            })
        .max(0.0)
    }

    fn exhausted(&self, claim: &MaxUsage) -> AgentFailure {
        let name = match claim.price {
            Some(_) => &self.budget.usd_name,
            None => &self.budget.tokens_name,
        };
        AgentFailure::new(
            FailureKind::Budget,
            format!("{name} has too little left for its next request"),
        )
    }
}

impl Reservation<'_> {
    /// What the request costs if nothing more is heard of it.
    pub fn charge(&self, amount: Spend) {
        self.ledger.state.send_modify(|state| {
            if let Some(request) = state.open.get_mut(&self.number) {
                (request.amount, request.sent) = (amount, true);
            }
        });
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.ledger.state.send_modify(|state| {
            if let Some(request) = state
                .open
                .remove(&self.number)
                .filter(|request| request.sent)
            {
                *state.settled.entry(request.account).or_default() += request.amount;
                if self.price.is_none() && request.amount.unpriced_tokens == 0 {
                    state.stated_tokens += request.amount.usage.total();
                    state.highest_stated_usd = state.highest_stated_usd.max(request.amount.usd);
                }
            }
        });
    }
}
