//! Agents at the gateway while providers fail.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::bench::*;
use crate::config::Protocol::Anthropic;
use crate::domain::FailureKind;

fn first_event() -> String {
    answer(Anthropic, true)
        .split_inclusive("\r\n\r\n")
        .next()
        .unwrap()
        .to_owned()
}

#[tokio::test]
async fn a_panel_fails_back_without_a_stampede_and_still_shares_its_prefix() {
    let bench = Bench::start(Anthropic, |_, body| {
        if body["model"] == "new" {
            Script::Send(529, String::new())
        } else {
            reads()
        }
    })
    .await;
    let mut panel = [(); 3].map(|()| bench.agent(Some("diff")));
    assert!(
        join_all(panel.iter_mut().map(Client::turn))
            .await
            .iter()
            .all(Option::is_some)
    );
    assert_eq!(
        bench.models_asked(),
        ["new", "new", "new", "old", "old", "old"]
    );
    assert!(
        bench
            .seen()
            .iter()
            .all(|(_, body)| body["messages"][0]["content"][0]["cache_control"].is_object())
    );
    assert_eq!(
        bench.gateway.spend().usage.total(),
        3 * 160,
        "errors cost nothing"
    );
}

#[tokio::test]
async fn a_refused_key_costs_one_request_and_is_named_but_not_shown() {
    let bench = Bench::start(Anthropic, |_, _| {
        Script::Send(401, format!("bad key {KEY}"))
    })
    .await;
    let mut panel = [(); 3].map(|()| bench.agent(Some("diff")));
    join_all(panel.iter_mut().map(Client::turn)).await;
    let failure = panel[2].handle.failed().await;
    assert_eq!((failure.kind, bench.seen().len()), (FailureKind::Setup, 1));
    assert!(failure.reason.contains("A_KEY") && !failure.reason.contains(KEY));
}

#[tokio::test]
async fn cut_and_stalled_streams_are_retried_and_charged() {
    let bench = Bench::start(Anthropic, |n, _| match n {
        0 => Script::Stall(first_event()),
        1 => Script::Send(200, first_event()),
        _ => reads(),
    })
    .await;
    assert!(bench.agent(None).turn().await.is_some());
    assert_eq!(bench.models_asked(), ["new"; 3]);
    assert_eq!(
        bench.gateway.spend().usage.total(),
        3 * 150 + 2 * 16_000 + 10
    );
}

#[tokio::test]
async fn a_refusal_goes_down_the_whole_chain_with_the_work_so_far() {
    let refusal = answer(Anthropic, false).replace("end_turn", "refusal");
    let bench = Bench::start(Anthropic, move |n, _| {
        if n == 0 {
            reads()
        } else {
            Script::Send(200, refusal.clone())
        }
    })
    .await;
    let mut agent = bench.agent(None);
    agent.turn().await.unwrap();
    assert_eq!(agent.turn().await, None);
    assert_eq!(agent.handle.failed().await.kind, FailureKind::Refusal);
    assert_eq!(bench.models_asked(), ["new", "new", "old", "other"]);
    assert_eq!(bench.seen()[1].1["messages"], bench.seen()[2].1["messages"]);
}

#[tokio::test]
async fn switching_a_provider_off_abandons_its_request_and_starts_again_elsewhere() {
    let (arrived, mut arrival) = tokio::sync::mpsc::unbounded_channel();
    let bench = Bench::start(Anthropic, move |n, _| match n {
        1 => arrived
            .send(())
            .map(|()| Script::Stall(first_event()))
            .unwrap(),
        _ => reads(),
    })
    .await;
    let mut agent = bench.agent(None);
    agent.turn().await.unwrap();
    let switch = async {
        arrival.recv().await;
        bench
            .routes
            .send_modify(|routes| _ = Arc::make_mut(routes).disabled_providers.insert("a".into()));
    };
    assert!(tokio::join!(agent.turn(), switch).0.is_some());
    assert_eq!(bench.models_asked(), ["new", "new", "other"]);
    assert_eq!(bench.seen()[2].1["messages"], bench.seen()[0].1["messages"]);
}

#[tokio::test]
async fn refused_reasoning_is_left_out_and_a_repeated_request_is_free() {
    let bench = Bench::start(Anthropic, |n, _| match n {
        1 => Script::Send(400, "Invalid `signature` in `thinking` block".into()),
        _ => reads(),
    })
    .await;
    let mut agent = bench.agent(None);
    agent.turn().await.unwrap();
    agent.messages.pop();
    agent.turn().await.unwrap();
    agent.turn().await.unwrap();
    let sealed: Vec<bool> = bench
        .seen()
        .iter()
        .map(|(_, body)| body.to_string().contains("SEALED"))
        .collect();
    assert_eq!(sealed, [false, true, false]);
}

#[tokio::test]
async fn an_endless_reader_is_told_to_submit_and_writes_no_cache_after_that() {
    let bench = Bench::start(Anthropic, |_, _| reads()).await;
    let mut agent = bench.agent(None);
    while agent.turn().await.is_some() {}
    assert_eq!(agent.handle.failed().await.kind, FailureKind::Turns);
    let counts = |text: &str| {
        bench
            .seen()
            .iter()
            .map(|(_, body)| body.to_string().matches(text).count())
            .collect::<Vec<_>>()
    };
    assert_eq!(counts("submit what you have"), [0, 0, 0, 1, 1]);
    assert_eq!(counts("cache_control"), [0, 1, 2, 1, 1]);
}

#[tokio::test]
async fn a_key_that_no_agent_has_opens_nothing() {
    let bench = Bench::start(Anthropic, |_, _| reads()).await;
    let agent = bench.agent(None);
    agent.handle.bind_session("s");
    let request = bench
        .http
        .post(&bench.url)
        .header("x-api-key", crate::agent::gateway::random_token())
        .header("x-opencode-session-id", "s");
    assert_eq!(request.send().await.unwrap().status(), 401);
}

#[tokio::test]
async fn an_agent_times_out_on_its_own_clock_or_the_runs() {
    let bench = Bench::start(Anthropic, |_, _| reads()).await;
    let (mut working, queued) = (bench.agent(None), bench.agent(None));
    working.turn().await.unwrap();
    tokio::time::pause();
    let pause = working.handle.pause_clock();
    assert!(
        tokio::time::timeout(Duration::from_secs(600), working.handle.failed())
            .await
            .is_err()
    );
    drop(pause);
    assert!(
        working
            .handle
            .failed()
            .await
            .reason
            .contains("limits.agent_timeout")
    );
    assert!(
        queued
            .handle
            .failed()
            .await
            .reason
            .contains("limits.total_timeout")
    );
}

#[tokio::test]
async fn an_agent_leaves_the_end_of_the_run_to_others_even_if_its_clock_never_started() {
    let mut bench = Bench::start(Anthropic, |_, _| reads()).await;
    let coordinator = bench.agent(None).handle.clone();
    bench.leaves_time = Duration::from_secs(300);
    tokio::time::pause();
    let failure = bench.agent(None).handle.failed().await;
    assert!(failure.reason.contains("limits.total_timeout"));
    let ended = tokio::time::timeout(Duration::from_secs(299), coordinator.failed());
    assert!(ended.await.is_err());
}

#[tokio::test]
async fn a_stall_is_retried_and_then_failed_back_and_costs_the_agent_no_time() {
    let script = |n, _: &_| match n {
        0 | 1 => Script::Stall(first_event()),
        _ => reads(),
    };
    let mut bench = Bench::start(Anthropic, script).await;
    // Less than two stalls.
    bench.agent_timeout = Duration::from_secs(7);
    assert!(bench.agent(None).turn().await.is_some());
    assert_eq!(bench.models_asked(), ["new", "new", "old"]);
}

#[tokio::test]
async fn with_under_two_minutes_left_an_outage_is_failed_back_but_not_retried() {
    let bench = Bench::start(Anthropic, |n, _| match n {
        0 => Script::Send(503, String::new()),
        _ => reads(),
    })
    .await;
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(1390)).await;
    tokio::time::resume();
    assert!(bench.agent(None).turn().await.is_some());
    assert_eq!(bench.models_asked(), ["new", "old"]);
}

/// Every model turns the first request away with this 429.
async fn rate_limited_once(message: &'static str) -> Bench {
    Bench::start(Anthropic, move |n, _| match n {
        0..3 => Script::Send(429, message.into()),
        _ => reads(),
    })
    .await
}

#[tokio::test]
async fn a_stated_wait_is_waited_out_once_no_failback_is_left() {
    let mut bench = rate_limited_once("Please retry after 40 seconds.").await;
    bench.agent_timeout = Duration::from_secs(30);
    let mut agent = bench.agent(None);
    let skip_the_wait = async {
        while !bench.has_logged("it waits") {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        assert_eq!(bench.models_asked(), ["new", "old", "other"]);
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(40)).await;
        tokio::time::resume();
    };
    assert!(tokio::join!(agent.turn(), skip_the_wait).0.is_some());
    assert_eq!(bench.models_asked(), ["new", "old", "other", "new"]);
}

#[tokio::test]
async fn neither_a_daily_quota_nor_a_wait_beyond_the_run_is_waited_for() {
    for (message, reason) in [
        ("Limit on tokens per day. Try again in 20s.", "daily quota"),
        ("Try again in 1h.", "no time to wait"),
    ] {
        let bench = rate_limited_once(message).await;
        let mut agent = bench.agent(None);
        assert_eq!(agent.turn().await, None);
        let failure = agent.handle.failed().await;
        assert!(failure.reason.contains(reason), "{}", failure.reason);
        assert_eq!(bench.models_asked(), ["new", "old", "other"]);
    }
}
