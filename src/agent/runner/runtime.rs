//! The OpenCode children of a run: the shared server, the coordinator in waiting, and `run` children.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::tool_router::ToolRouter;
use super::{SystemPrompts, lock};
use crate::agent::gateway::{Endpoint, random_token};
use crate::agent::opencode::{Launcher, Profile, RunChild, Server};
use crate::agent::tools::{SERVER_NAME, ToolServer, Toolset};
use crate::config::Environment;

/// Dropping it ends every child.
pub(super) struct Runtime {
    pub tool_router: Arc<ToolRouter>,
    launch_settings: Arc<LaunchSettings>,
    server_key: String,
    server: watch::Sender<ServerState>,
    prepared: Mutex<Option<KeyedChild>>,
}

/// What it takes to start a child.
struct LaunchSettings {
    launcher: Launcher,
    tools: ToolServer,
    prompts: SystemPrompts,
    gateway_url: String,
}

/// It only moves down this list: a server that failed is not tried again.
#[derive(Clone)]
enum ServerState {
    NotStarted,
    Starting,
    Up(Arc<Server>),
    /// With the reason, until someone has told the user.
    Failed(String),
    Retired,
}

/// A `run` child, and the key by which the gateway will know its requests.
pub(super) struct KeyedChild {
    pub child: RunChild,
    pub api_key: String,
}

impl Runtime {
    pub async fn start(
        binary: PathBuf,
        env: &Environment,
        scratch: &Path,
        prompts: SystemPrompts,
        endpoint: &Endpoint,
    ) -> Result<Self> {
        let tool_router = Arc::new(ToolRouter::default());
        let launch_settings = LaunchSettings {
            launcher: Launcher::new(binary, env, scratch)?,
            tools: ToolServer::start(tool_router.clone(), &random_token()).await?,
            prompts,
            gateway_url: endpoint.base_url(),
        };
        Ok(Self {
            tool_router,
            launch_settings: Arc::new(launch_settings),
            server_key: endpoint.token().to_owned(),
            server: watch::Sender::new(ServerState::NotStarted),
            prepared: Mutex::default(),
        })
    }

    pub fn start_server(&self) {
        let first = self.server.send_if_modified(|state| {
            let first = matches!(state, ServerState::NotStarted);
            if first {
                *state = ServerState::Starting;
            }
            first
        });
        if first {
            let (launch_settings, key) = (self.launch_settings.clone(), self.server_key.clone());
            tokio::spawn(bring_up(launch_settings, key, self.server.clone()));
        }
    }

    /// Waits for the server, and starts it if nobody has. `Err` holds why it would not start, for
    /// the one caller who should say so.
    pub async fn server(&self) -> Result<Arc<Server>, Option<String>> {
        self.start_server();
        left_starting(&self.server).await;
        let state = self.server.borrow().clone();
        match state {
            ServerState::Up(server) => Ok(server),
            ServerState::Failed(reason) => Err(self.retire_server(&reason).then_some(reason)),
            _ => Err(None),
        }
    }

    pub fn has_server(&self) -> bool {
        !matches!(*self.server.borrow(), ServerState::Retired)
    }

    /// Ends the server for good. True for the first caller.
    pub fn retire_server(&self, reason: &str) -> bool {
        let was = self.server.send_replace(ServerState::Retired);
        if let ServerState::Up(server) = &was {
            server.end(reason);
        }
        !matches!(was, ServerState::Retired)
    }

    pub fn prepare_coordinator(&self) {
        let mut prepared = lock(&self.prepared);
        if prepared.is_none() {
            // A failure comes again when the coordinator runs, and is reported then.
            *prepared = self.spawn(Toolset::Coordinator).ok();
        }
    }

    /// The prepared child if it suits, or else a new one.
    pub fn child(&self, toolset: Toolset) -> Result<KeyedChild> {
        let prepared = lock(&self.prepared).take_if(|_| toolset == Toolset::Coordinator);
        prepared.map_or_else(|| self.spawn(toolset), Ok)
    }

    fn spawn(&self, toolset: Toolset) -> Result<KeyedChild> {
        // The key opens nothing until an agent binds it.
        let api_key = random_token();
        let profile = self.launch_settings.profile(toolset, &api_key);
        let child = RunChild::start(&self.launch_settings.launcher, &profile)?;
        Ok(KeyedChild { child, api_key })
    }

    /// So that a cancelled run's children die at once, whatever the rest of the run is doing.
    pub fn close_when(&self, halt: CancellationToken) {
        let launch_settings = Arc::downgrade(&self.launch_settings);
        tokio::spawn(async move {
            halt.cancelled().await;
            if let Some(launch_settings) = launch_settings.upgrade() {
                launch_settings.launcher.close();
            }
        });
    }

    pub fn close(&self) {
        self.launch_settings.launcher.close();
        self.retire_server("the run is over");
        lock(&self.prepared).take();
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.close();
    }
}

impl LaunchSettings {
    fn profile<'a>(&'a self, toolset: Toolset, api_key: &'a str) -> Profile<'a> {
        Profile {
            system_prompt: match toolset {
                Toolset::Specialist => &self.prompts.specialist,
                Toolset::Coordinator => &self.prompts.coordinator,
                Toolset::Drafter => &self.prompts.drafter,
                Toolset::RuleDrafter => &self.prompts.rule_drafter,
                Toolset::Answerer => &self.prompts.answerer,
            },
            gateway_url: &self.gateway_url,
            api_key,
            tools_name: SERVER_NAME,
            tools_url: self.tools.url(toolset),
            tools_authorization: self.tools.authorization(),
        }
    }
}

async fn bring_up(
    launch_settings: Arc<LaunchSettings>,
    api_key: String,
    state: watch::Sender<ServerState>,
) {
    let profile = launch_settings.profile(Toolset::Specialist, &api_key);
    let password = random_token();
    let started = tokio::select! {
        biased;
        () = left_starting(&state) => return,
        started = Server::start(&launch_settings.launcher, &profile, &password) => started,
    };
    state.send_modify(|state| {
        if matches!(state, ServerState::Starting) {
            *state = match started {
                Ok(server) => ServerState::Up(Arc::new(server)),
                Err(error) => ServerState::Failed(format!("{error:#}")),
            };
        }
    });
}

async fn left_starting(state: &watch::Sender<ServerState>) {
    let mut changes = state.subscribe();
    // It fails only without a sender, and we hold one.
    let _ = changes
        .wait_for(|state| !matches!(state, ServerState::Starting))
        .await;
}
