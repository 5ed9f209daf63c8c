//! What needs a paused clock. `tests/suite/agents.rs` tests the runner with the real OpenCode.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::watch;

use super::*;
use crate::agent::gateway::{Attribution, Budget};
use crate::agent::tools::ToolReply;
use crate::config::{Caching, Model, Protocol, Provider};
use crate::domain::RunEvent;

const LONG: Duration = Duration::from_secs(600);

#[tokio::test(start_paused = true)]
async fn an_opencode_that_hangs_is_given_up() {
    let folder = tempfile::tempdir().unwrap();
    // Another process writes it: a file that a forking process has open for writing cannot be executed.
    let written = std::process::Command::new("sh")
        .arg("-c")
        .arg(r"printf '#!/bin/sh\nexec sleep 600\n' > opencode && chmod +x opencode")
        .current_dir(&folder)
        .status();
    assert!(written.unwrap().success());
    let env = Environment::from_iter([("PATH", "/usr/bin:/bin")]);
    let prompts = SystemPrompts {
        specialist: "You review.".into(),
        coordinator: "You coordinate.".into(),
        drafter: "You draft.".into(),
        rule_drafter: "You draft rules.".into(),
        answerer: "You answer.".into(),
    };
    let binary = folder.path().join("opencode");
    let runtime = ReadyRuntime::start(binary, &env, folder.path(), prompts, true).await;
    let warnings = Arc::new(Mutex::new(Vec::new()));
    let recorded = warnings.clone();
    let events = Events::new(move |event| {
        if let RunEvent::Warning(text) = event {
            lock(&recorded).push(text);
        }
    });
    let routes = watch::Sender::new(Arc::new(routes()));
    let settings = RunnerSettings {
        gateway: gateway_settings(routes.subscribe(), events),
        isolation: Isolation::Shared,
        concurrency: 1,
        max_turns: 20,
        events_dir: None,
        redactor: Redactor::new([]),
        cancel: CancellationToken::new(),
    };
    let runner = Runner::start(runtime.unwrap(), settings).await.unwrap();

    let outcome = runner.run(AgentTask {
        name: "security".into(),
        class: ModelClass::Standard,
        toolset: Toolset::Specialist,
        shared: "The change.".into(),
        role: "The role.".into(),
        shared_with_others: false,
        timeout: LONG,
        leaves_time: Duration::ZERO,
        handler: Arc::new(NoTools),
    });

    let failure = outcome.await.failure.unwrap();
    assert_eq!(failure.reason, "OpenCode did nothing for 120s");
    assert!(lock(&warnings)[0].contains("server did nothing"));
}

struct NoTools;

#[async_trait]
impl ToolHandler for NoTools {
    async fn call(&self, tool: &str, _: Value) -> ToolReply {
        panic!("{tool} was called")
    }
}

fn gateway_settings(routes: watch::Receiver<Arc<Routes>>, events: Events) -> GatewaySettings {
    GatewaySettings {
        routes,
        http: crate::io::net::client(&Environment::default()).unwrap(),
        budget: Budget {
            usd: 1000.0,
            tokens: u64::MAX / 2,
            held_back_usd: 0.0,
            held_back_tokens: 0,
            usd_name: "the budget".into(),
            tokens_name: "the token budget".into(),
        },
        stall_timeout: Duration::from_secs(180),
        heartbeat: LONG,
        deadline: tokio::time::Instant::now() + LONG,
        attribution: Attribution {
            project: "shop".into(),
            author: "author".into(),
        },
        events,
    }
}

/// One model, which is never asked.
fn routes() -> Routes {
    let model = Model {
        id: "local/model".into(),
        name: "model".into(),
        provider: Arc::new(Provider {
            name: "local".into(),
            protocol: Protocol::Anthropic,
            base_url: "http://127.0.0.1:1/v1".into(),
            credentials: Vec::new(),
            sign_in: None,
            headers: Default::default(),
            missing: Vec::new(),
            attribution_header: None,
        }),
        context: 200_000,
        max_output: 16_000,
        price: None,
        price_tiers: Default::default(),
        request: Default::default(),
        max_tokens_field: "max_tokens".into(),
        cache: Caching::Anthropic,
        min_cache_tokens: 1024,
    };
    Routes {
        standard: Some(model.id.clone()),
        models: [(model.id.clone(), Arc::new(model))].into(),
        ..Routes::default()
    }
}
