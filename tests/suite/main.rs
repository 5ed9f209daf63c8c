//! Stories that run the real binary and the real OpenCode against the rig. One test binary links once.

#[path = "../rig/mod.rs"]
mod rig;

mod agents;
mod approval;
mod clouds;
mod components;
mod conversation;
mod conversation_findings;
mod conversation_publishing;
mod depth;
mod eval;
mod handoff;
mod knowledge;
mod knowledge_commands;
mod knowledge_files;
mod knowledge_learn;
mod knowledge_rules;
mod layering;
mod local;
mod pages;
mod policy;
mod resilience;
mod resilience_faults;
mod resilience_fleet;
mod resilience_providers;
mod review;
mod rig_gitlab;
mod rig_jobs;
mod rig_model;
mod rollout;
mod scale;
mod standards_draft;
mod talk;

use rig::world::World;

const BINARY: &str = env!("CARGO_BIN_EXE_tribunal");

/// Its jobs share one OpenCode server, unless `TRIBUNAL_TEST_OWN_OPENCODE` is set.
fn world() -> World {
    world_under("")
}

/// The same with GitLab under a sub-path, such as `/gitlab`.
fn world_under(sub_path: &str) -> World {
    let mut world = World::under(BINARY, sub_path);
    world.shares_opencode = std::env::var_os("TRIBUNAL_TEST_OWN_OPENCODE").is_none();
    world
}

/// For a story about OpenCode's process itself. Each start costs seconds.
fn world_with_own_opencode() -> World {
    World::new(BINARY)
}
