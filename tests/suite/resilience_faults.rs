//! Seeded runs in which providers, OpenCode and GitLab all fail at once. The rig itself checks that no
//! process is left behind.
//!
//! `TRIBUNAL_TEST_SEEDS=0..50` chooses the seeds. Each fixes the faults, but not the order of concurrent requests.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use fastrand::Rng;

use crate::resilience::{FOR_EVER, read};
use crate::rig::gitlab::{Fault, Mr};
use crate::rig::job::Signal;
use crate::rig::model::*;
use crate::rig::run::Run;
use crate::rig::sample::{self, Size};
use crate::rig::world::World;

const PANEL: [&str; 3] = ["code-quality", "documentation", "security"];

/// The agents to which the provider has given a whole submission, in any run.
type Submitted = Arc<Mutex<BTreeSet<String>>>;

#[test]
fn no_mix_of_faults_approves_an_incomplete_review_or_breaks_a_budget() {
    let seeds = std::env::var("TRIBUNAL_TEST_SEEDS").unwrap_or("0..3".into());
    let (first, end) = seeds
        .split_once("..")
        .expect("TRIBUNAL_TEST_SEEDS is a range such as 0..50");
    (first.parse().unwrap()..end.parse().unwrap()).for_each(story);
}

/// A run among faults, and then one in calm.
fn story(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let mut world = crate::world();
    let run_usd = [0.25, 0.6, 2.0][random.usize(..3)];
    let merge_request_usd = run_usd * 1.5;
    world.protocol = Protocol::ALL[random.usize(..3)];
    world.settings = format!(
        "[limits]\nrun_usd = {run_usd:?}\nmerge_request_usd = {merge_request_usd:?}\nstall_timeout = '2s'"
    );
    let mr = sample::open(&world.project, Size::Lite);
    let is_critical = random.bool();
    let submitted = Submitted::default();

    let mut spent = 0.0;
    for fault_rate in [0.4, 0.0] {
        world.model.reset();
        world.gitlab.clear_faults();
        direct_agents(&world, random.u64(..), fault_rate, is_critical, &submitted);
        if fault_rate > 0.0 {
            disturb_gitlab(&world, &mut random);
        }
        let run = world.ci(&mr).run();
        spent += run.dollars();
        eprintln!(
            "seed {seed}, fault rate {fault_rate}: exit {}, ${:.2} of ${run_usd}",
            run.exit,
            run.dollars()
        );
        assert!(
            run.dollars() <= run_usd && spent <= merge_request_usd,
            "seed {seed}: ${spent} in all"
        );
        check_vote(seed, &run, &mr, is_critical, &submitted);
        if fault_rate == 0.0 && !mr.page().contains("budget") {
            assert_eq!(
                (run.exit, mr.threads().len()),
                (i32::from(is_critical), 1),
                "seed {seed} did not recover"
            );
            assert_eq!(
                (mr.blocked(), mr.approved()),
                (is_critical, !is_critical),
                "seed {seed}"
            );
        }
    }
}

fn check_vote(seed: u64, run: &Run, mr: &Mr, is_critical: bool, submitted: &Submitted) {
    let submitted = submitted.lock().unwrap();
    let all_spoke = PANEL
        .iter()
        .chain(&["coordinator"])
        .all(|agent| submitted.contains(*agent));
    if mr.approved() || run.exit == 0 {
        assert!(
            all_spoke && !is_critical,
            "seed {seed} passed with only {submitted:?}"
        );
        assert_eq!(run.report()["status"], "complete", "seed {seed}");
    }
    assert!(
        mr.threads().len() <= 1,
        "seed {seed} posted a finding twice"
    );
}

/// Each agent reads once at great length and then submits, unless a fault strikes.
fn direct_agents(
    world: &World,
    seed: u64,
    fault_rate: f64,
    is_critical: bool,
    submitted: &Submitted,
) {
    let (remote, submitted) = (world.remote.clone(), submitted.clone());
    let streams: Mutex<HashMap<String, Rng>> = Mutex::default();
    world.model.intercept(move |call| {
        let own_seed = call
            .agent
            .bytes()
            .map(u64::from)
            .fold(seed, u64::wrapping_add);
        let mut random = (streams.lock().unwrap().entry(call.agent.clone()))
            .or_insert_with(|| Rng::with_seed(own_seed))
            .fork();
        let wordy = read().output_tokens(random.u64(1..=call.max_output().unwrap().min(6000)));
        if random.f64() < fault_rate {
            return Some(match random.u8(..25) {
                0..=2 => http_error(529, "Overloaded"),
                3..=4 => http_error(429, "Slow down").retry_after([1, 3600][random.usize(..2)]),
                5 => http_error(400, "prompt is too long"),
                6..=7 => refusal(),
                8..=9 => wordy.with(Mishap::Cut),
                10..=11 => wordy.with(Mishap::EndsEarly),
                12..=13 => read().with(Mishap::ErrorEvent),
                14..=15 => wordy.with(Mishap::Stall(FOR_EVER)),
                16..=17 => wordy.without_usage(),
                18..=19 => say("So far").truncated(),
                20..=23 => {
                    remote.crash_opencode(if call.agent == "coordinator" {
                        "run"
                    } else {
                        "serve"
                    });
                    wordy
                }
                _ => {
                    remote.signal(Signal::TERM);
                    wordy
                }
            });
        }
        if call.turn() == 0 {
            return Some(wordy);
        }
        submitted.lock().unwrap().insert(call.agent.clone());
        Some(match call.agent.as_str() {
            "coordinator" => judge().answer(),
            "security" if is_critical => submit([sample::traversal()]),
            "security" => submit([sample::skipped_page()]),
            _ => submit([]),
        })
    });
}

fn disturb_gitlab(world: &World, random: &mut Rng) {
    for _ in 0..random.u8(1..=3) {
        let fault = match random.bool() {
            true => Fault::on("^GET /projects").skip(random.usize(..12)),
            false => Fault::on_write().skip(random.usize(..6)),
        };
        world.gitlab.inject(match random.u8(..5) {
            0 => fault.status(500).times(random.usize(1..=6)),
            1 => fault.after_commit().status(502),
            2 => fault.after_commit().cut(),
            3 => fault.throttle(1),
            _ => fault.status(503),
        });
    }
}
