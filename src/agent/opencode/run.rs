//! An `opencode run --format json` child: a prompt on its input, and events on its output.

use std::process::Stdio;
use std::sync::Arc;

use anyhow::Result;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::process::ChildStdout;

use super::config::AGENT;
use super::launcher::Launched;
use super::lines::Lines;
use super::{Launcher, OpenCodeEvent, Profile};

/// Dropping it kills it.
pub struct RunChild {
    launched: Launched,
    stdout: Lines<BufReader<ChildStdout>>,
}

impl RunChild {
    /// It does most of its start-up before it needs the prompt, so start it early.
    pub fn start(launcher: &Launcher, profile: &Profile) -> Result<Self> {
        let (launched, stdout) = launcher.launch(profile, |command| {
            command
                .args(["run", "--format", "json", "--agent", AGENT])
                .args(["--title", AGENT])
                .stdin(Stdio::piped());
        })?;
        Ok(Self {
            launched,
            stdout: Lines::new(BufReader::new(stdout)),
        })
    }

    /// Sends the pieces as one text, in the background, and closes the input.
    pub fn prompt(&mut self, pieces: Vec<Arc<str>>) {
        let Some(mut stdin) = self.launched.process.take_stdin() else {
            return;
        };
        tokio::spawn(async move {
            for piece in pieces {
                // A child that died shows as the end of its events.
                if stdin.write_all(piece.as_bytes()).await.is_err() {
                    break;
                }
            }
        });
    }

    /// `None` when the child has ended. Cancel-safe.
    pub async fn next(&mut self) -> Option<OpenCodeEvent> {
        loop {
            if let Some(event) = OpenCodeEvent::from_run(&self.stdout.next().await?) {
                return Some(event);
            }
        }
    }

    /// Ends the child, and gives its exit status and last lines of stderr.
    pub async fn exit_description(self) -> String {
        self.launched.end().await.to_string()
    }
}
