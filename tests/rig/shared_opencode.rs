//! One real OpenCode server for many jobs. Starting OpenCode takes about 2 s of processor time, and
//! opening one more project in a running server about 0.25 s.
//!
//! A job starts [`launcher`] in OpenCode's place. That script hands the job's OpenCode configuration
//! to this module, which opens it as a project of the shared server and relays what follows. The
//! project is closed when the script is killed. Stories about OpenCode's process itself (its
//! environment, its command line and its end) use a process of their own instead.

use std::fs;
use std::io::BufRead;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::TryStreamExt;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::tcp::OwnedWriteHalf;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::io::StreamReader;

use super::server::RUNTIME;
use super::{lock, opencode};

/// A server keeps a few megabytes of each closed project, so it is replaced after this many.
const PROJECTS_PER_SERVER: u32 = 200;

/// Keeps other users of this machine away from the relay and the server.
static SECRET: LazyLock<String> = LazyLock::new(|| format!("{:x}", getrandom::u64().unwrap()));

/// Writes a script into the new `folder` that stands for the OpenCode binary, and returns its path.
pub fn launcher(folder: &Path) -> PathBuf {
    static PORT: LazyLock<u16> = LazyLock::new(listen);
    let (real, port, secret) = (opencode::binary(), *PORT, &*SECRET);
    let version = opencode::VERSION;
    fs::DirBuilder::new().mode(0o700).create(folder).unwrap();
    opencode::write_script(
        folder,
        &format!(
            r#"[[ $1 == --version ]] && exec echo {version}
[[ $1 == serve || $1 == run ]] || exec {real:?} "$@"
exec 3<>/dev/tcp/127.0.0.1/{port}
printf '%s\n' {secret} "$1" "$OPENCODE_CONFIG" "$OPENCODE_SERVER_PASSWORD" >&3
[[ $1 == serve ]] || {{ cat; printf '\0'; }} >&3
while IFS= read -r line <&3; do printf '%s\n' "$line"; done"#
        ),
    )
}

fn listen() -> u16 {
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let port = listener.local_addr().unwrap().port();
    RUNTIME.spawn(async move {
        loop {
            let (script, _) = listener.accept().await.unwrap();
            tokio::spawn(async move {
                let (input, mut output) = script.into_split();
                if let Err(error) = attend(BufReader::new(input), &mut output).await {
                    eprintln!("The shared OpenCode failed: {error:#}");
                }
            });
        }
    });
    port
}

/// Does what one start of OpenCode would do, until that is done or the script has been killed.
async fn attend(
    input: impl tokio::io::AsyncBufRead + Unpin,
    output: &mut OwnedWriteHalf,
) -> Result<()> {
    let mut lines = input.lines();
    let mut fields = <[String; 4]>::default();
    for field in &mut fields {
        *field = lines.next_line().await?.unwrap_or_default();
    }
    let [secret, subcommand, config, password] = fields;
    let (mut input, mut prompt) = (lines.into_inner(), Vec::new());
    if subcommand == "run" {
        input.read_until(0, &mut prompt).await?;
    }
    // A job may kill the script, and remove its files, at any moment.
    if secret != *SECRET || (subcommand == "run" && prompt.pop() != Some(0)) {
        return Ok(());
    }
    let Ok(config) = fs::read(config) else {
        return Ok(());
    };

    let project = Arc::new(tokio::task::spawn_blocking(|| OpenProject::new(config)).await??);
    let work = async {
        match subcommand.as_str() {
            "serve" => serve(&project, &password, output).await,
            _ => run(&project, &String::from_utf8(prompt)?, output).await,
        }
    };
    let result = tokio::select! {
        result = work => result,
        _killed = input.fill_buf() => Ok(()),
    };
    project.post("/instance/dispose", json!({})).await?;
    result
}

/// As `opencode serve`: announces a port, and passes its requests on to the project.
async fn serve(
    project: &Arc<OpenProject>,
    password: &str,
    output: &mut OwnedWriteHalf,
) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let announcement = format!("opencode server listening on http://{address}\n");
    output.write_all(announcement.as_bytes()).await?;
    let mut relays = JoinSet::new();
    loop {
        let (client, _) = listener.accept().await?;
        relays.spawn(relay(
            client,
            project.clone(),
            basic_authorization(password),
        ));
    }
}

/// Tribunal opens a connection for each request, so only the first head needs rewriting.
async fn relay(client: TcpStream, project: Arc<OpenProject>, authorization: String) -> Result<()> {
    client.set_nodelay(true)?;
    let (mut client, mut head) = (BufReader::new(client), String::new());
    while !head.ends_with("\r\n\r\n") {
        ensure!(client.read_line(&mut head).await? > 0, "the request is cut");
    }
    // Any other password goes on unchanged, and the server refuses it.
    let ours = format!(
        "{}\r\nx-opencode-directory: {}",
        basic_authorization(&SECRET),
        project.folder.path().display()
    );
    let head = head.replacen(&authorization, &ours, 1);
    let mut server = TcpStream::connect(&project.server.address).await?;
    server.set_nodelay(true)?;
    server.write_all(head.as_bytes()).await?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}

/// As `opencode run --format json`: prompts one session, and prints its events until it is idle.
async fn run(project: &OpenProject, prompt: &str, output: &mut OwnedWriteHalf) -> Result<()> {
    let events = project.request(http::Method::GET, "/event").send().await?;
    let events = events.bytes_stream().map_err(std::io::Error::other);
    let session = project.post("/session", json!({"title": "run"})).await?;
    let session: Value = session.json().await?;
    let id = session["id"].as_str().context("the session has no id")?;
    let message = json!({"parts": [{"type": "text", "text": prompt}]});
    let path = format!("/session/{id}/prompt_async");
    project.post(&path, message).await?;

    let mut lines = StreamReader::new(events).lines();
    while let Some(line) = lines.next_line().await? {
        let Some(data) = line.strip_prefix("data:") else {
            continue;
        };
        let event: Value = serde_json::from_str(data)?;
        let (properties, part) = (&event["properties"], &event["properties"]["part"]);
        let has_ended = part["time"]["end"].is_number()
            || matches!(
                part["state"]["status"].as_str(),
                Some("completed" | "error")
            );
        let (name, key) = match (event["type"].as_str(), part["type"].as_str()) {
            (Some("session.idle"), _) => break,
            (Some("session.error"), _) => ("error", "error"),
            (_, Some("step-start")) => ("step_start", "part"),
            (_, Some("step-finish")) => ("step_finish", "part"),
            (_, Some("tool")) if has_ended => ("tool_use", "part"),
            (_, Some("text")) if has_ended => ("text", "part"),
            _ => continue,
        };
        let timestamp = chrono::Utc::now().timestamp_millis();
        let printed =
            json!({"type": name, "timestamp": timestamp, "sessionID": id, key: properties[key]});
        output.write_all(format!("{printed}\n").as_bytes()).await?;
    }
    Ok(())
}

fn basic_authorization(password: &str) -> String {
    let credentials = BASE64_STANDARD.encode(format!("opencode:{password}"));
    format!("Basic {credentials}")
}

/// A folder that holds one configuration. The server keeps providers, tools and sessions per folder.
struct OpenProject {
    folder: TempDir,
    server: Arc<ServerProcess>,
}

impl OpenProject {
    fn new(config: Vec<u8>) -> Result<Self> {
        static CURRENT: Mutex<Option<(Arc<ServerProcess>, u32)>> = Mutex::new(None);
        let mut current = lock(&CURRENT);
        let (server, projects) = match current.take() {
            Some((server, projects)) if projects < PROJECTS_PER_SERVER => (server, projects),
            _ => (Arc::new(ServerProcess::start()?), 0),
        };
        *current = Some((server.clone(), projects + 1));
        let folder = TempDir::with_prefix_in("project-", &server.home)?;
        fs::write(folder.path().join("opencode.json"), config)?;
        Ok(Self { folder, server })
    }

    fn request(&self, method: http::Method, path: &str) -> reqwest::RequestBuilder {
        let url = format!("http://{}{path}", self.server.address);
        (self.server.client.request(method, url))
            .header("authorization", basic_authorization(&SECRET))
            .header("x-opencode-directory", self.folder.path().to_str().unwrap())
    }

    async fn post(&self, path: &str, body: Value) -> Result<reqwest::Response> {
        let request = self.request(http::Method::POST, path).json(&body);
        Ok(request.send().await?.error_for_status()?)
    }
}

struct ServerProcess {
    address: String,
    home: PathBuf,
    client: reqwest::Client,
    /// A shell that ends the server and removes its home once its input closes. That also happens
    /// when the tests exit or are killed, where no destructor of a static value runs.
    supervisor: Child,
}

impl ServerProcess {
    fn start() -> Result<Self> {
        let home = TempDir::with_prefix("tribunal-rig-opencode-")?.keep();
        let script = r#""$0" serve --hostname 127.0.0.1 --port 0 </dev/null &
            exec >&- 2>&-; read _; kill -9 $!; wait; rm -rf "$1""#;
        let mut command = Command::new("sh");
        opencode::seal(&mut command, &home);
        let mut supervisor = command
            .args(["-c", script])
            .args([opencode::binary(), &home])
            .env_remove("OPENCODE_DISABLE_PROJECT_CONFIG")
            .env("OPENCODE_SERVER_PASSWORD", &*SECRET)
            .env("DO_NOT_TRACK", "1")
            // The last of the optimising compilers costs more than it wins back.
            .env("BUN_JSC_useFTLJIT", "0")
            .current_dir(&home)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let output = std::io::BufReader::new(supervisor.stdout.take().unwrap());
        let mut lines = output.lines().map_while(Result::ok);
        let address = lines
            .find_map(|line| Some(line.split_once("listening on http://")?.1.to_owned()))
            .context("the server never listened")?;
        std::thread::spawn(move || lines.for_each(drop));
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .pool_max_idle_per_host(0)
            .build()?;
        Ok(Self {
            address,
            home,
            client,
            supervisor,
        })
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        // Waiting closes its input first.
        self.supervisor.wait().ok();
    }
}
