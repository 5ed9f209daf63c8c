//! A runner wired to the real OpenCode and the scripted provider.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::{Semaphore, SemaphorePermit, watch};
use tokio_util::sync::CancellationToken;

use crate::agent::gateway::{Attribution, Budget, GatewaySettings};
use crate::agent::runner::{AgentTask, ReadyRuntime, Runner, RunnerSettings, SystemPrompts};
use crate::agent::tools::{ToolHandler, ToolReply, Toolset};
use crate::config::{
    Caching, Credential, Environment, Isolation, Model, Price, Protocol, Provider, Routes,
};
use crate::domain::{Events, ModelClass, RunEvent};
use crate::rig::{self, model::ModelCall};
use crate::sanitize::Redactor;

pub const LONG: Duration = Duration::from_secs(600);

/// OpenCode is heavy.
static TURNS: Semaphore = Semaphore::const_new(2);

pub struct Bench {
    pub model: rig::model::Model,
    /// The protocols of the models `first` and, if there is one, its failback `second`.
    pub protocols: Vec<Protocol>,
    pub isolation: Isolation,
    pub concurrency: usize,
    pub cancel: CancellationToken,
    /// Shell code that runs before each start of OpenCode.
    pub preamble: &'static str,
    pub shared: Arc<str>,
    events: Arc<Mutex<Vec<RunEvent>>>,
    folder: TempDir,
    routes: watch::Sender<Arc<Routes>>,
    _turn: SemaphorePermit<'static>,
}

impl Bench {
    pub async fn new() -> Self {
        Self {
            _turn: TURNS.acquire().await.unwrap(),
            model: tokio::task::spawn_blocking(rig::model::Model::start)
                .await
                .unwrap(),
            protocols: vec![Protocol::Anthropic],
            isolation: Isolation::Shared,
            concurrency: 8,
            cancel: CancellationToken::new(),
            preamble: "",
            shared: "A line of {env:HOME} shared context.\n".repeat(600).into(),
            events: Arc::default(),
            folder: TempDir::new().unwrap(),
            routes: watch::Sender::default(),
        }
    }

    pub async fn start(&self) -> Runner {
        let env = Environment::from_iter([("PATH", "/usr/bin:/bin")]);
        fs::create_dir_all(self.path("scratch")).unwrap();
        let prompts = SystemPrompts {
            specialist: "You review {env:HOME}.".into(),
            coordinator: "You coordinate.".into(),
            drafter: "You draft.".into(),
        };
        let serve = self.isolation == Isolation::Shared;
        let scratch = self.path("scratch");
        let warm = ReadyRuntime::start(self.wrapper(), &env, &scratch, prompts, serve);
        let settings = RunnerSettings {
            gateway: self.gateway_settings(),
            isolation: self.isolation,
            concurrency: self.concurrency,
            max_turns: 20,
            events_dir: Some(self.path("events")),
            redactor: Redactor::new([rig::model::API_KEY.to_owned()]),
            cancel: self.cancel.clone(),
        };
        Runner::start(warm.await.unwrap(), settings).await.unwrap()
    }

    pub fn task(&self, name: &str) -> AgentTask {
        let toolset = match name {
            "coordinator" => Toolset::Coordinator,
            "drafter" => Toolset::Drafter,
            _ => Toolset::Specialist,
        };
        AgentTask {
            name: name.into(),
            class: ModelClass::Standard,
            toolset,
            shared: self.shared.clone(),
            role: format!("You are {name}."),
            shared_with_others: toolset == Toolset::Specialist,
            timeout: LONG,
            leaves_time: Duration::ZERO,
            handler: Arc::new(Echo(name.into())),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn calls_of(&self, agent: &str) -> Vec<ModelCall> {
        let mut calls = self.model.calls();
        calls.retain(|call| call.agent == agent);
        calls
    }

    pub fn events(&self) -> Vec<RunEvent> {
        self.events.lock().unwrap().clone()
    }

    pub fn warnings(&self) -> Vec<String> {
        let warning = |event| match event {
            RunEvent::Warning(text) => Some(text),
            _ => None,
        };
        self.events().into_iter().filter_map(warning).collect()
    }

    pub fn journal(&self, label: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.path(&format!("events/{label}.jsonl"))).unwrap();
        let lines = text.lines();
        lines
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    pub fn children(&self) -> Children {
        Children(self.path("children"))
    }

    /// Notes each child, and then becomes OpenCode. Another process writes it, because a file that
    /// a forking process has open for writing cannot be executed.
    fn wrapper(&self) -> PathBuf {
        let (path, log) = (self.path("opencode"), self.path("children"));
        let (preamble, real) = (self.preamble, rig::opencode::binary());
        let script =
            format!("#!/bin/sh\necho $1 $$ >> {log:?}\n{preamble}\nexec {real:?} \"$@\"\n");
        let written = std::process::Command::new("sh")
            .args(["-c", r#"printf %s "$1" > "$0" && chmod +x "$0""#])
            .args([path.as_os_str(), script.as_ref()])
            .status();
        assert!(written.unwrap().success());
        path
    }

    fn gateway_settings(&self) -> GatewaySettings {
        let mut routes = Routes::default();
        for (name, protocol) in ["first", "second"].into_iter().zip(&self.protocols) {
            let model = self.scripted_model(name, *protocol);
            routes.models.insert(model.id.clone(), Arc::new(model));
        }
        routes.top = Some("first/model".into());
        routes.standard = routes.top.clone();
        routes.failback = [("first/model".into(), "second/model".into())].into();
        self.routes.send_replace(Arc::new(routes));
        let events = self.events.clone();
        GatewaySettings {
            routes: self.routes.subscribe(),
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
            events: Events::new(move |event| events.lock().unwrap().push(event)),
        }
    }

    fn scripted_model(&self, provider: &str, protocol: Protocol) -> Model {
        let credential = Credential {
            header: "x-api-key".into(),
            value: rig::model::API_KEY.into(),
            variable: "RIG_KEY".into(),
        };
        Model {
            id: format!("{provider}/model"),
            name: provider.into(),
            provider: Arc::new(Provider {
                name: provider.into(),
                protocol,
                base_url: format!("{}/v1", self.model.url),
                credentials: vec![credential],
                missing: Vec::new(),
                attribution_header: None,
            }),
            context: 200_000,
            max_output: 16_000,
            price: Some(Price {
                input: 3.0,
                output: 15.0,
                cache_read: 0.3,
                cache_write: 3.75,
            }),
            request: Default::default(),
            max_tokens_field: "max_tokens".into(),
            cache: match protocol {
                Protocol::Anthropic => Caching::Anthropic,
                _ => Caching::Openai,
            },
            min_cache_tokens: 1024,
        }
    }
}

/// The log of every OpenCode that was started.
pub struct Children(PathBuf);

impl Children {
    fn all(&self) -> Vec<(String, i32)> {
        let log = fs::read_to_string(&self.0).unwrap_or_default();
        let entries = log.lines().filter_map(|line| line.split_once(' '));
        entries
            .map(|(command, id)| (command.to_owned(), id.parse().unwrap()))
            .collect()
    }

    pub fn commands(&self) -> Vec<String> {
        self.all().into_iter().map(|(command, _)| command).collect()
    }

    pub fn signal_first(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.all()[0].1).unwrap(), signal).unwrap();
    }

    /// Waits until none is left, not even uncollected.
    pub async fn gone(&self) {
        let exists = |(_, id): &(String, i32)| {
            rustix::process::test_kill_process(Pid::from_raw(*id).unwrap()).is_ok()
        };
        for _ in 0..1000 {
            if !self.all().iter().any(exists) {
                return;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        panic!("an OpenCode was left behind");
    }
}

/// Answers with its agent's name and what it was asked, and accepts any submission.
pub struct Echo(pub String);

#[async_trait]
impl ToolHandler for Echo {
    async fn call(&self, tool: &str, arguments: Value) -> ToolReply {
        match tool {
            "list_files" => ToolReply::answer("a/long/path.py\n".repeat(6000) + "the end"),
            _ if tool.starts_with("submit") => ToolReply::finished("Accepted."),
            _ => ToolReply::answer(format!("{} got {tool} {arguments}", self.0)),
        }
    }
}
