//! A child in a process group of its own, which ends on every path: drop, panic or a general stop.

use std::collections::HashMap;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::io::{ProcessGroup, lock};

const STDERR_TAIL_BYTES: usize = 2048;
const QUOTED_LINES: usize = 4;
/// A grandchild that left the group could hold a pipe open for ever.
const EXIT_WAIT: Duration = Duration::from_millis(500);

/// The process groups that are running, so that all of them can be killed at once.
#[derive(Clone, Default)]
pub(super) struct Groups(Arc<Mutex<GroupsState>>);

#[derive(Default)]
struct GroupsState {
    /// By the id of their leader.
    live: HashMap<u32, ProcessGroup>,
    closed: bool,
}

impl Groups {
    fn lock(&self) -> MutexGuard<'_, GroupsState> {
        lock(&self.0)
    }

    /// Starts the command with its output piped. Its standard input is the caller's to set.
    pub fn spawn(&self, command: &mut Command) -> io::Result<(OpenCodeProcess, ChildStdout)> {
        let mut state = self.lock();
        if state.closed {
            return Err(io::Error::other("the run is stopping"));
        }
        let mut group = ProcessGroup::spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()))?;
        let child = &mut group.leader;
        let id = child.id().expect("it was not waited for");
        let stdout = child.stdout.take().expect("it was piped");
        let stderr = child.stderr.take().expect("it was piped");
        let process = OpenCodeProcess {
            id: Some(id),
            groups: self.clone(),
            stdin: child.stdin.take(),
            stderr: tokio::spawn(tail(stderr)),
        };
        state.live.insert(id, group);
        Ok((process, stdout))
    }

    /// Kills every group, and refuses new ones.
    pub fn close(&self) {
        let mut state = self.lock();
        state.closed = true;
        state.live.values().for_each(ProcessGroup::kill);
    }
}

pub(super) struct OpenCodeProcess {
    /// `None` once its group has been taken, after which another child may get the same id.
    id: Option<u32>,
    groups: Groups,
    stdin: Option<ChildStdin>,
    stderr: JoinHandle<Vec<u8>>,
}

impl OpenCodeProcess {
    pub fn take_stdin(&mut self) -> Option<ChildStdin> {
        self.stdin.take()
    }

    /// Kills what is left of the group, and tells how the child ended.
    pub async fn end(mut self) -> ProcessExit {
        let mut group = self.take_group().expect("it is taken once");
        group.kill();
        let status = timeout(EXIT_WAIT, group.leader.wait()).await;
        let stderr = timeout(EXIT_WAIT, &mut self.stderr).await;
        let stderr = stderr.ok().and_then(Result::ok).unwrap_or_default();
        ProcessExit {
            status: status.ok().and_then(Result::ok),
            stderr: String::from_utf8_lossy(&stderr).into_owned(),
        }
    }

    fn take_group(&mut self) -> Option<ProcessGroup> {
        self.groups.lock().live.remove(&self.id.take()?)
    }
}

impl Drop for OpenCodeProcess {
    fn drop(&mut self) {
        drop(self.take_group());
        self.stderr.abort();
    }
}

pub(super) struct ProcessExit {
    status: Option<ExitStatus>,
    stderr: String,
}

impl std::fmt::Display for ProcessExit {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.status {
            Some(status) => write!(out, "{status}")?,
            None => write!(out, "no exit status")?,
        }
        let stderr = crate::sanitize::terminal(&self.stderr);
        let lines = stderr.lines().map(str::trim);
        let lines: Vec<&str> = lines.filter(|line| !line.is_empty()).collect();
        match &lines[lines.len().saturating_sub(QUOTED_LINES)..] {
            [] => Ok(()),
            last => write!(out, "; it said: {}", last.join(" ")),
        }
    }
}

async fn tail(mut stream: impl AsyncRead + Unpin) -> Vec<u8> {
    let mut kept = Vec::new();
    let mut chunk = [0; 4096];
    while let Ok(count @ 1..) = stream.read(&mut chunk).await {
        kept.extend_from_slice(&chunk[..count]);
        kept.drain(..kept.len().saturating_sub(STDERR_TAIL_BYTES));
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(groups: &Groups, script: &str) -> io::Result<(OpenCodeProcess, ChildStdout)> {
        groups.spawn(Command::new("sh").args(["-c", script]).stdin(Stdio::null()))
    }

    /// Returns once a grandchild holds the pipe, which then ends only if the whole group dies.
    async fn family(groups: &Groups) -> (OpenCodeProcess, ChildStdout) {
        let (process, mut stdout) = shell(groups, "sleep 600 & printf x; wait").unwrap();
        stdout.read_u8().await.unwrap();
        (process, stdout)
    }

    #[tokio::test]
    async fn dropping_a_process_ends_its_children_too() {
        let (process, stdout) = family(&Groups::default()).await;
        drop(process);
        assert_eq!(tail(stdout).await, b"");
    }

    #[tokio::test]
    async fn closing_ends_every_group_and_refuses_more() {
        let groups = Groups::default();
        let (_process, stdout) = family(&groups).await;
        groups.close();
        assert_eq!(tail(stdout).await, b"");
        assert!(shell(&groups, "true").is_err());
    }

    #[tokio::test]
    async fn an_ending_quotes_the_status_and_the_last_of_stderr() {
        let (process, stdout) = shell(&Groups::default(), "seq 50000 >&2; exit 7").unwrap();
        tail(stdout).await;
        assert_eq!(
            process.end().await.to_string(),
            "exit status: 7; it said: 49997 49998 49999 50000"
        );
    }
}
