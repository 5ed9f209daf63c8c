//! Breaker, budget and cache hold, on a paused clock.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use super::bench::{PRICE, budget};
use crate::agent::gateway::Budget;
use crate::agent::gateway::breaker::Breaker;
use crate::agent::gateway::fault::{ErrorCause, ProviderError};
use crate::agent::gateway::ledger::{Ledger, MaxUsage, spend_of};
use crate::agent::gateway::prefix::PrefixCache;
use crate::domain::{FailureKind, Spend, Usage};

/// $0.375 of input and $0.24 of output.
const CLAIM: MaxUsage = MaxUsage {
    price: Some(PRICE),
    input: 100_000,
    output: 16_000,
    least_output: 2048,
    may_use_held_back: false,
};

fn fault(cause: ErrorCause, wait_seconds: Option<u64>) -> ProviderError {
    ProviderError {
        retry_after: wait_seconds.map(Duration::from_secs),
        ..ProviderError::new(cause, "")
    }
}

#[tokio::test(start_paused = true)]
async fn an_open_circuit_lets_one_probe_through_after_two_minutes() {
    let breaker = Breaker::default();
    for _ in 0..3 {
        breaker
            .pass("m")
            .await
            .unwrap()
            .failed("down", &fault(ErrorCause::ServerError, None));
    }
    for recovers in [false, true] {
        sleep(Duration::from_secs(119)).await;
        assert_eq!(breaker.pass("m").await.err().unwrap(), "down");
        sleep(Duration::from_secs(1)).await;
        let probe = breaker.pass("m").await.unwrap();
        probe.begun();
        assert!(breaker.pass("m").now_or_never().is_none());
        if recovers {
            probe.succeeded()
        } else {
            probe.failed("down", &fault(ErrorCause::ServerError, None))
        }
    }
    assert!(
        join_all([breaker.pass("m"), breaker.pass("m")])
            .await
            .iter()
            .all(Result::is_ok)
    );
}

#[tokio::test(start_paused = true)]
async fn failing_together_counts_once_and_only_a_short_retry_after_is_waited_for() {
    let (breaker, start) = (Breaker::default(), Instant::now());
    for pass in join_all([(); 4].map(|()| breaker.pass("m"))).await {
        pass.unwrap()
            .failed("slow down", &fault(ErrorCause::RateLimited, Some(7)));
    }
    let pass = breaker.pass("m").await.unwrap();
    assert_eq!(start.elapsed().as_secs(), 7);
    pass.failed(
        "come back later",
        &fault(ErrorCause::RateLimited, Some(3600)),
    );
    assert!(breaker.open_because("m").is_some());
}

#[tokio::test(start_paused = true)]
async fn a_follower_leads_when_the_leader_fails() {
    let prefixes = PrefixCache::default();
    let leader = prefixes.lead_or_follow("p").await.unwrap();
    assert!(prefixes.lead_or_follow("p").now_or_never().is_none());
    drop(leader);
    let _second = prefixes.lead_or_follow("p").await.unwrap();
    prefixes.cached("p");
    assert!(matches!(
        prefixes.lead_or_follow("p").now_or_never(),
        Some(None)
    ));
}

#[tokio::test(start_paused = true)]
async fn a_reservation_waits_then_shrinks_then_is_refused_but_not_to_the_coordinator() {
    let ledger = Ledger::new(Budget {
        held_back_usd: 1.0,
        ..budget(2.0)
    });
    let first = ledger.reserve(0, || CLAIM).await.unwrap();
    assert!(ledger.reserve(1, || CLAIM).now_or_never().is_none());
    first.charge(spend_of(CLAIM.price, CLAIM.worst(10_000)));
    drop(first);
    let second = ledger.reserve(1, || CLAIM).await.unwrap();
    assert_eq!(second.worst.output, 6665);
    second.charge(spend_of(CLAIM.price, second.worst));
    drop(second);
    assert_eq!(
        ledger.reserve(1, || CLAIM).await.err().unwrap().kind,
        FailureKind::Budget
    );
    assert!(
        ledger
            .reserve(2, || MaxUsage {
                may_use_held_back: true,
                ..CLAIM
            })
            .await
            .is_ok()
    );
    let unpriced = ledger
        .reserve(3, || MaxUsage {
            price: None,
            ..CLAIM
        })
        .await;
    assert!(unpriced.err().unwrap().reason.starts_with("the tokens"));
}

#[tokio::test(start_paused = true)]
async fn concurrent_requests_never_pass_the_budget() {
    for seed in 0..100 {
        let ledger = &Ledger::new(budget(2.0));
        let agents = (0..8).map(|account| async move {
            let mut random = fastrand::Rng::with_seed(seed * 8 + account as u64);
            let claim = MaxUsage {
                input: random.u64(1..200_000),
                price: random.bool().then_some(PRICE),
                ..CLAIM
            };
            while let Ok(reservation) = ledger.reserve(account, || claim).await {
                reservation.charge(spend_of(claim.price, reservation.worst));
                let spend = ledger.spend(None);
                assert!(
                    spend.usd <= 2.0 && spend.unpriced_tokens <= 50_000,
                    "seed {seed}"
                );
                sleep(Duration::from_millis(random.u64(1..500))).await;
                if random.bool() {
                    reservation.charge(spend_of(
                        claim.price,
                        Usage {
                            cache_read: claim.input,
                            output: random.u64(..=reservation.worst.output),
                            ..Usage::default()
                        },
                    ));
                }
            }
        });
        join_all(agents).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_opens_the_circuit_until_it_should_lift_and_a_daily_quota_for_good() {
    let (breaker, mut waits) = (Breaker::default(), Vec::new());
    for failures in 1..=6 {
        let pass = breaker.pass("m").await.unwrap();
        pass.failed("slow down", &fault(ErrorCause::RateLimited, None));
        if failures >= 3 {
            assert!(breaker.open_because("m").is_some());
            let wait = breaker.rate_limit("m").unwrap().lifts - Instant::now();
            waits.push(wait.as_secs());
            sleep(wait).await;
        }
    }
    assert_eq!(waits, [15, 30, 60, 60]);

    let pass = breaker.pass("m").await.unwrap();
    pass.failed("tomorrow", &fault(ErrorCause::DailyQuota, Some(5)));
    sleep(Duration::from_secs(3600)).await;
    assert!(breaker.rate_limit("m").is_none() && breaker.open_because("m").is_some());
}

#[tokio::test(start_paused = true)]
async fn a_model_with_no_price_but_a_stated_cost_stays_under_both_ceilings() {
    let claim = MaxUsage {
        price: None,
        input: 1000,
        output: 2048,
        ..CLAIM
    };
    for (usd, requests, ceiling) in [(0.75, 2, "the dollars"), (0.01, 16, "the tokens")] {
        let ledger = Ledger::new(budget(2.0));
        for _ in 0..requests {
            let reservation = ledger.reserve(0, || claim).await.unwrap();
            reservation.charge(Spend {
                usage: reservation.worst,
                usd,
                unpriced_tokens: 0,
            });
        }
        let refused = ledger.reserve(0, || claim).await.err().unwrap();
        assert!(refused.reason.starts_with(ceiling), "{}", refused.reason);
    }
}
