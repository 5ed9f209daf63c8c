//! Starts git with an environment built up from empty, and ends it when its handle is dropped.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;

use crate::config::Environment;
use crate::domain::SetupError;
use crate::io::ProcessGroup;

/// The first with `git add --sparse`; configuration by environment came a little earlier.
const OLDEST_VERSION: (u32, u32) = (2, 34);
const MAX_STDERR_BYTES: u64 = 8 * 1024;
const READ_BUFFER_BYTES: usize = 64 * 1024;

/// The version of the git on `PATH`, such as `2.47.3`.
pub async fn version(env: &Environment) -> Result<String> {
    let text = Git::new(env, Path::new("/")).text(&["version"]).await?;
    let version = text.split_whitespace().nth(2).unwrap_or_default();
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    let (major, minor) = OLDEST_VERSION;
    if (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) < OLDEST_VERSION {
        bail!(SetupError(format!(
            "git {version} is too old. Install git {major}.{minor} or newer."
        )));
    }
    Ok(version.to_owned())
}

/// An old git fails in many ways, so its version is asked for only once `work` has gone wrong.
pub async fn or_too_old<T>(env: &Environment, work: impl Future<Output = Result<T>>) -> Result<T> {
    let result = work.await;
    if result.is_err()
        && let Err(cause) = version(env).await
        && SetupError::caused(&cause)
    {
        return Err(cause);
    }
    result
}

/// Git ended with an error, which this holds.
#[derive(Debug, thiserror::Error)]
#[error("git {command} failed: {stderr}")]
pub(super) struct GitError {
    command: String,
    pub code: Option<i32>,
    pub stderr: String,
}

/// A way to call git. It may hold a credential, so it cannot be printed.
#[derive(Clone)]
pub(super) struct Git {
    directory: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    settings: Vec<(String, OsString)>,
}

impl Git {
    pub fn new(env: &Environment, directory: &Path) -> Self {
        let git = Self {
            directory: directory.to_owned(),
            variables: Vec::new(),
            settings: Vec::new(),
        };
        git.inherit(env, &["PATH", "GIT_EXEC_PATH", "TMPDIR"])
            .variable("LC_ALL", "C")
            .variable("GIT_TERMINAL_PROMPT", "0")
            .variable("GIT_OPTIONAL_LOCKS", "0")
            .variable("GIT_NO_REPLACE_OBJECTS", "1")
            .variable("GIT_NO_LAZY_FETCH", "1")
            .setting("core.hooksPath", "/dev/null")
            .setting("core.fsmonitor", "")
            .setting("gc.auto", "0")
            .setting("maintenance.auto", "false")
    }

    pub fn inherit(mut self, env: &Environment, names: &[&'static str]) -> Self {
        let set = names
            .iter()
            .filter_map(|&name| Some((name, env.get(name)?.into())));
        self.variables.extend(set);
        self
    }

    pub fn variable(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name, value.as_ref().to_owned()));
        self
    }

    /// Settings travel by environment, where other users cannot read them.
    pub fn setting(mut self, key: &str, value: impl AsRef<OsStr>) -> Self {
        self.settings
            .push((key.to_owned(), value.as_ref().to_owned()));
        self
    }

    pub fn within(mut self, directory: &Path) -> Self {
        directory.clone_into(&mut self.directory);
        self
    }

    pub fn spawn(&self, arguments: &[&str]) -> Result<GitProcess> {
        let mut command = Command::new("git");
        command
            .args(arguments)
            .current_dir(&self.directory)
            .env_clear()
            .envs(self.variables.iter().cloned())
            .env("GIT_CONFIG_COUNT", self.settings.len().to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        for (index, (key, value)) in self.settings.iter().enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{index}"), key);
            command.env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        // A fetch has children of its own.
        let mut group = match ProcessGroup::spawn(&mut command) {
            Err(error) if error.kind() == ErrorKind::NotFound && self.directory.is_dir() => {
                bail!(SetupError::new(
                    "git was not found. Install it, or add it to PATH."
                ))
            }
            started => started.context("cannot start git")?,
        };
        let child = &mut group.leader;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(stdin), Some(stdout), Some(mut stderr)) = pipes else {
            bail!("git started without its pipes");
        };
        let stderr = tokio::spawn(async move {
            let mut kept = Vec::new();
            // A failed read only shortens a message.
            let _ = (&mut stderr)
                .take(MAX_STDERR_BYTES)
                .read_to_end(&mut kept)
                .await;
            let _ = tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await;
            String::from_utf8_lossy(&kept).trim().to_owned()
        });
        Ok(GitProcess {
            stdin,
            stdout: Output(BufReader::with_capacity(READ_BUFFER_BYTES, stdout)),
            group,
            stderr,
            command: arguments.first().copied().unwrap_or_default().to_owned(),
        })
    }

    pub async fn run(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.spawn(arguments)?.complete(input).await
    }

    /// The output, trimmed.
    pub async fn text(&self, arguments: &[&str]) -> Result<String> {
        let output = self.run(arguments, b"").await?;
        Ok(String::from_utf8_lossy(&output).trim().to_owned())
    }
}

pub(super) struct GitProcess {
    pub stdin: ChildStdin,
    pub stdout: Output,
    group: ProcessGroup,
    stderr: JoinHandle<String>,
    command: String,
}

impl GitProcess {
    /// Waits for the end. The error is a [`GitError`] if git reported one.
    pub async fn finish(self) -> Result<()> {
        self.complete(b"").await.map(drop)
    }

    async fn complete(mut self, input: &[u8]) -> Result<Vec<u8>> {
        let (mut stdin, mut output) = (self.stdin, Vec::new());
        // If git stops reading, its exit status tells why.
        let write = async move { stdin.write_all(input).await.ok() };
        let (_, read) = tokio::join!(write, self.stdout.0.read_to_end(&mut output));
        read?;
        let status = self.group.leader.wait().await?;
        if !status.success() {
            let stderr = self.stderr.await.unwrap_or_default();
            bail!(GitError {
                command: self.command,
                code: status.code(),
                stderr
            });
        }
        Ok(output)
    }
}

pub(super) struct Output(pub BufReader<ChildStdout>);

impl Output {
    /// Reads up to `end`, keeping at most `limit` bytes in `field`. False when nothing is left.
    pub async fn field(&mut self, end: u8, limit: usize, field: &mut Vec<u8>) -> Result<bool> {
        field.clear();
        loop {
            if self.0.buffer().is_empty() && self.0.fill_buf().await?.is_empty() {
                return Ok(!field.is_empty());
            }
            let buffer = self.0.buffer();
            let found = memchr::memchr(end, buffer);
            let length = found.unwrap_or(buffer.len());
            field.extend_from_slice(&buffer[..length.min(limit - field.len())]);
            self.0.consume(length + usize::from(found.is_some()));
            if found.is_some() {
                return Ok(true);
            }
        }
    }

    /// Reads `length` bytes, keeping the first `limit`.
    pub async fn bytes(&mut self, mut length: usize, limit: usize) -> Result<Vec<u8>> {
        let mut kept = Vec::with_capacity(length.min(limit));
        while length > 0 {
            let buffer = self.0.fill_buf().await?;
            let taken = buffer.len().min(length);
            if taken == 0 {
                bail!("git stopped in the middle of an object");
            }
            kept.extend_from_slice(&buffer[..taken.min(limit - kept.len())]);
            self.0.consume(taken);
            length -= taken;
        }
        Ok(kept)
    }
}
