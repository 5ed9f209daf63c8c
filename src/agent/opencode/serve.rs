//! An `opencode serve` child, and the sessions in it.

use std::collections::HashMap;
use std::io;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::TryStreamExt;
use reqwest::{Client, Method, RequestBuilder, Response};
use serde_json::{Value, json};
use tokio::io::BufReader;
use tokio::process::ChildStdout;
use tokio::sync::mpsc;
use tokio_util::io::StreamReader;
use tokio_util::sync::CancellationToken;

use super::config::AGENT;
use super::launcher::Launched;
use super::lines::Lines;
use super::{Launcher, OpenCodeEvent, Profile};
use crate::io::{lock, net};

const MAX_ANSWER_BYTES: usize = 1 << 20;

type Stdout = Lines<BufReader<ChildStdout>>;

/// Nothing here has a time limit: the caller decides when a silent server is hung. Dropping it kills it.
pub struct Server {
    api: Arc<Api>,
    stop: CancellationToken,
}

struct Api {
    client: Client,
    url: String,
    password: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    listeners: HashMap<String, mpsc::UnboundedSender<OpenCodeEvent>>,
    /// Sessions that have stopped and still take up the server's memory.
    spent: Vec<String>,
    /// How the server ended, once it has.
    ending: Option<String>,
}

impl Server {
    /// Returns when the server has connected to its tools and can be prompted.
    pub async fn start(launcher: &Launcher, profile: &Profile<'_>, password: &str) -> Result<Self> {
        let (launched, stdout) = launcher.launch(profile, |command| {
            command
                .args(["serve", "--hostname", "127.0.0.1", "--port", "0"])
                .env("OPENCODE_SERVER_PASSWORD", password)
                .stdin(Stdio::null());
        })?;
        let mut stdout = Lines::new(BufReader::new(stdout));
        let (api, events) = match connect(&mut stdout, password, profile.tools_name).await {
            Ok(connected) => connected,
            Err(error) => bail!("{error:#} ({})", launched.end().await),
        };
        let stop = CancellationToken::new();
        let supervision = supervise(api.clone(), events, launched, stdout);
        tokio::spawn(stop.clone().run_until_cancelled_owned(supervision));
        Ok(Self { api, stop })
    }

    /// Kills the server. Its sessions end, and give `reason` as the cause.
    pub fn end(&self, reason: &str) {
        self.api.ended(reason);
        self.stop.cancel();
    }

    pub async fn open(&self) -> Result<ServerSession> {
        self.delete_spent_sessions();
        let request = self.api.request(Method::POST, "/session");
        let session = answer(request.json(&json!({"title": AGENT}))).await?;
        let id = session["id"].as_str().context("a session has no id")?;
        let (listener, events) = mpsc::unbounded_channel();
        let mut state = self.api.state();
        if let Some(ending) = &state.ending {
            bail!("{ending}");
        }
        state.listeners.insert(id.to_owned(), listener);
        Ok(ServerSession {
            api: self.api.clone(),
            id: id.to_owned(),
            events,
        })
    }

    /// Done when the next session opens, so that a single panel never spends time on it.
    fn delete_spent_sessions(&self) {
        for id in std::mem::take(&mut self.api.state().spent) {
            let request = self.api.request(Method::DELETE, &format!("/session/{id}"));
            tokio::spawn(send(request));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.end("it was stopped");
    }
}

/// Dropping it aborts it.
pub struct ServerSession {
    api: Arc<Api>,
    id: String,
    events: mpsc::UnboundedReceiver<OpenCodeEvent>,
}

impl ServerSession {
    /// What its model requests carry as `x-opencode-session-id`.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Each block becomes a block of one user message.
    pub async fn prompt(&self, blocks: &[Arc<str>]) -> Result<()> {
        let part = |text: &Arc<str>| json!({"type": "text", "text": &**text});
        let path = format!("/session/{}/prompt_async", self.id);
        let request = self.api.request(Method::POST, &path).json(&json!({
            "agent": AGENT,
            "parts": blocks.iter().map(part).collect::<Vec<_>>(),
        }));
        send(request).await.map(drop)
    }

    /// `None` when the server has died. Cancel-safe.
    pub async fn next(&mut self) -> Option<OpenCodeEvent> {
        self.events.recv().await
    }

    /// The server's exit status and last lines of stderr, if it has died.
    pub fn exit_description(&self) -> Option<String> {
        self.api.state().ending.clone()
    }
}

impl Drop for ServerSession {
    fn drop(&mut self) {
        let (api, id) = (self.api.clone(), std::mem::take(&mut self.id));
        api.state().listeners.remove(&id);
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move {
                let abort = api.request(Method::POST, &format!("/session/{id}/abort"));
                if send(abort).await.is_ok() {
                    api.state().spent.push(id);
                }
            });
        }
    }
}

impl Api {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client
            .request(method, format!("{}{path}", self.url))
            .basic_auth("opencode", Some(&self.password))
    }

    fn ended(&self, how: &str) {
        let mut state = self.state();
        state.ending.get_or_insert_with(|| how.to_owned());
        state.listeners.clear();
    }

    fn deliver(&self, event: OpenCodeEvent) {
        let state = self.state();
        if let Some(listener) = event.session().and_then(|id| state.listeners.get(id)) {
            // A session stops listening only after it has left the table.
            let _ = listener.send(event);
        }
    }
}

async fn connect(stdout: &mut Stdout, password: &str, tools: &str) -> Result<(Arc<Api>, Response)> {
    let client = Client::builder()
        .no_proxy()
        // Loopback needs no authorities, and loading the system's takes time.
        .tls_certs_only([])
        // The server closes idle connections, and a prompt must not be sent twice.
        .pool_max_idle_per_host(0)
        .build()?;
    let port = loop {
        let line = stdout.next().await.context("it never listened")?;
        if let Some(port) = announced_port(&String::from_utf8_lossy(&line)) {
            break port;
        }
    };
    let api = Arc::new(Api {
        client,
        url: format!("http://127.0.0.1:{port}"),
        password: password.to_owned(),
        state: Mutex::default(),
    });
    let events = send(api.request(Method::GET, "/event")).await?;
    // OpenCode would go on in silence without a tool server that it cannot reach.
    let servers = answer(api.request(Method::GET, "/mcp")).await?;
    let status = &servers[tools];
    ensure!(
        status["status"] == "connected",
        "it did not connect to its tools: {status}"
    );
    Ok((api, events))
}

fn announced_port(line: &str) -> Option<u16> {
    let (_, port) = line.split_once("listening on http://127.0.0.1:")?;
    port.trim().trim_end_matches('/').parse().ok()
}

/// Owns the child, and hands each event to its session until the stream ends.
async fn supervise(api: Arc<Api>, events: Response, launched: Launched, mut stdout: Stdout) {
    let bytes = events.bytes_stream().map_err(io::Error::other);
    let mut lines = Lines::new(StreamReader::new(bytes));
    let delivering = async {
        while let Some(line) = lines.next().await {
            if let Some(event) = OpenCodeEvent::from_serve(&line) {
                api.deliver(event);
            }
        }
    };
    // A full pipe would block the server.
    let draining = async { while stdout.next().await.is_some() {} };
    tokio::select! {
        () = delivering => {}
        () = draining => {}
    }
    api.ended(&launched.end().await.to_string());
}

async fn send(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await;
    let response = response.map_err(|error| anyhow!(net::describe(error)))?;
    let status = response.status();
    ensure!(status.is_success(), "it answered {status}");
    Ok(response)
}

async fn answer(request: RequestBuilder) -> Result<Value> {
    let body = net::bounded_body(send(request).await?, MAX_ANSWER_BYTES).await?;
    serde_json::from_slice(&body).context("its answer is not JSON")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_loopback_address_is_believed() {
        let port = |address| announced_port(&format!("opencode server listening on {address}"));
        assert_eq!(port("http://127.0.0.1:4096\r"), Some(4096));
        assert_eq!(port("http://0.0.0.0:4096"), None);
        assert_eq!(port("http://127.0.0.1:1@example.com"), None);
    }
}
