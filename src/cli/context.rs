//! What every command starts from: the environment, the log, signals, and the operator's configuration.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Global, parse_depth, parse_mode};
use crate::commands::login;
use crate::config::{self, Config, Environment, Layers, MAX_SETTINGS_BYTES, Overrides};
use crate::domain::SetupError;
use crate::forge::sources::SourceReader;
use crate::io::atomic::{self, Existing};
use crate::io::{lock, net};
use crate::report::Log;
use crate::review::{Run, RunLog};
use crate::sanitize::Redactor;

const CONFIG_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Context {
    pub env: Environment,
    pub log: Log,
    /// Cancelled by SIGTERM, Ctrl-C or a closed terminal.
    pub cancel: CancellationToken,
    pub started: Instant,
    pub(super) global: Global,
    scratch: OnceLock<TempDir>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// The first failure to write to stdout.
static OUTPUT_ERROR: Mutex<Option<std::io::Error>> = Mutex::new(None);

/// Writes a result to stdout. A failure waits for [`check_output`], which `main` calls for every command.
pub fn print(text: &str) {
    let mut stdout = std::io::stdout();
    note_output(
        stdout
            .write_all(text.as_bytes())
            .and_then(|()| stdout.flush()),
    );
}

/// A reader that has gone away, such as `head`, is no error.
pub fn note_output(written: std::io::Result<()>) {
    if let Some(error) = written
        .err()
        .filter(|error| error.kind() != ErrorKind::BrokenPipe)
    {
        lock(&OUTPUT_ERROR).get_or_insert(error);
    }
}

/// Fails if any output was lost since the last call.
pub fn check_output() -> Result<()> {
    lock(&OUTPUT_ERROR).take().map_or(Ok(()), |error| {
        Err(anyhow!(
            "The output cannot be written to stdout: {error}. Free some disk space, or redirect it elsewhere."
        ))
    })
}

/// A draft has been paid for, so it is printed if it cannot be saved.
pub fn save_draft(path: &Path, text: &str, force: bool) -> Result<(), SetupError> {
    let existing = if force {
        Existing::Replace
    } else {
        Existing::Refuse
    };
    atomic::write(path, text, existing).inspect_err(|_| print(text))
}

/// For commands that read the checkout's files, and not a commit's.
pub fn warn_of_misplaced_files(run: &Run) {
    let Some(root) = checkout_root() else {
        return;
    };
    let mut walk = ignore::WalkBuilder::new(&root);
    walk.standard_filters(false)
        .sort_by_file_path(Path::cmp)
        .filter_entry(|entry| {
            entry.depth() != 1 || config::is_tribunal_name(&entry.file_name().to_string_lossy())
        });
    let files = walk
        .build()
        .flatten()
        .filter(|entry| !entry.path().is_dir());
    let paths =
        files.filter_map(|file| Some(file.path().strip_prefix(&root).ok()?.to_str()?.to_owned()));
    for file in config::misplaced_files(&Vec::from_iter(paths)) {
        run.events.warn(file.to_string());
    }
}

/// The top of the checkout that the command runs in.
pub fn checkout_root() -> Option<PathBuf> {
    crate::git::root_around(Path::new("."))
}

impl Context {
    pub(super) fn new(global: Global) -> Self {
        let env = Environment::of_process();
        let log = Log::start(&env, global.verbose);
        log.conceal(&Redactor::new(config::secrets(&Config::default(), &env)));
        let cancel = CancellationToken::new();
        for kind in [
            SignalKind::terminate(),
            SignalKind::interrupt(),
            SignalKind::hangup(),
        ] {
            let (Ok(mut signals), cancel) = (signal(kind), cancel.clone()) else {
                continue;
            };
            tokio::spawn(async move {
                signals.recv().await;
                cancel.cancel();
            });
        }
        Self {
            env,
            log,
            cancel,
            started: Instant::now(),
            global,
            scratch: OnceLock::new(),
        }
    }

    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.cancel
            .run_until_cancelled(work)
            .await
            .unwrap_or_else(|| Err(anyhow!("The run was cancelled.")))
    }

    /// Private, and removed when the command ends.
    pub fn scratch(&self) -> Result<&Path, SetupError> {
        if let Some(directory) = self.scratch.get() {
            return Ok(directory.path());
        }
        let directory = tempfile::Builder::new()
            .prefix("tribunal-")
            .tempdir()
            .map_err(|error| {
                SetupError(format!(
                    "No temporary directory can be made ({error}). Set TMPDIR to a writable one."
                ))
            })?;
        Ok(self.scratch.get_or_init(|| directory).path())
    }

    /// The operator's layers, from `place`, or else from `--config`, or else from the company's sign-in.
    pub async fn operator(
        &self,
        http: &reqwest::Client,
        place: Option<&str>,
    ) -> Result<Layers, SetupError> {
        let Self { env, global, .. } = self;
        let mode = env.get("TRIBUNAL_MODE").map(parse_mode).transpose();
        let depth = env.get("TRIBUNAL_DEPTH").map(parse_depth).transpose();
        let depth =
            depth.map_err(|problem| SetupError(format!("TRIBUNAL_DEPTH is wrong: {problem}.")))?;
        let overrides = Overrides {
            depth: global.depth.or(depth),
            model: global
                .model
                .clone()
                .or(env.get("TRIBUNAL_MODEL").map(str::to_owned)),
            mode: global.mode.or(
                mode.map_err(|problem| SetupError(format!("TRIBUNAL_MODE is wrong: {problem}.")))?
            ),
        };
        let named_by = place.map_or("--config or TRIBUNAL_CONFIG", |_| "--compare");
        let Some(place) = place
            .or(global.config.as_deref())
            .or(env.get("TRIBUNAL_CONFIG"))
        else {
            return login::layers(http, env, overrides).await;
        };
        let file = SourceReader { http, env }.file(place, CONFIG_TIMEOUT, MAX_SETTINGS_BYTES);
        let file = file.await.map_err(|error| {
            let (name, cause) = (net::without_secrets(place), format!("{error:#}"));
            SetupError(format!(
                "The configuration {name} cannot be read: {}. Check {named_by}.",
                cause.trim_end_matches('.')
            ))
        })?;
        Layers::new(Some(&file), overrides, env)
    }

    /// A run with the operator's configuration and no further options.
    pub async fn run(&self) -> Result<Run> {
        let scratch = self.scratch()?.to_owned();
        Ok(Run {
            scratch,
            ..self.run_without_files().await?
        })
    }

    /// It can talk to the forge, but has no directory to work in.
    pub async fn run_without_files(&self) -> Result<Run> {
        let http = net::client(&self.env)?;
        let operator = self.operator(&http, None).await;
        let config = operator
            .clone()
            .and_then(|layers| layers.config())
            .unwrap_or_default();
        let redactor = Redactor::new(config::secrets(&config, &self.env));
        self.log.conceal(&redactor);
        Ok(Run {
            env: self.env.clone(),
            http,
            operator,
            redactor,
            scratch: PathBuf::new(),
            out: None,
            events: self.log.events(),
            log: RunLog::default(),
            cancel: self.cancel.clone(),
            started: self.started,
            full: false,
            branch_config: false,
            reports: Vec::new(),
        })
    }
}
