//! Runs a `token_command`: with no shell and no input, outside the checkout, and for a limited time.

use std::process::Stdio;
use std::time::Duration;

use secrecy::ExposeSecret;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio::time::timeout;

use super::{ASSUMED_LIFE, IssuedToken, aws, failed};
use crate::agent::gateway::fault::{ProviderError, conceal};
use crate::config::TokenCommand;
use crate::domain::clean_text;
use crate::io::ProcessGroup;

const TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: usize = 64 << 10;

pub async fn run(command: &TokenCommand) -> Result<IssuedToken, ProviderError> {
    let printed = timeout(TIME_LIMIT, output(command)).await;
    let printed =
        printed.unwrap_or_else(|_| Err(format!("did not finish in {} s", TIME_LIMIT.as_secs())));
    let printed = printed.map_err(|problem| failed(format!("`{}` {problem}", command.program)))?;
    match &command.aws_region {
        Some(region) if printed.starts_with('{') => aws::from_process_output(&printed, region),
        _ => Ok(IssuedToken {
            value: printed.into(),
            life: ASSUMED_LIFE,
        }),
    }
}

/// The error never holds what the command wrote to stdout.
async fn output(command: &TokenCommand) -> Result<String, String> {
    let variables = command.environment.iter();
    let mut process = Command::new(&command.program);
    process
        .args(&command.arguments)
        .current_dir("/")
        .env_clear()
        .envs(variables.map(|(name, value)| (name, value.expose_secret())))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut group = ProcessGroup::spawn(&mut process).map_err(|error| {
        format!("cannot be started: {error}. It must be on PATH, or have an absolute path")
    })?;
    let (stdout, stderr) = (group.leader.stdout.take(), group.leader.stderr.take());
    let (printed, mut complaint) = tokio::try_join!(read(stdout), read(stderr))?;
    let status = group
        .leader
        .wait()
        .await
        .map_err(|error| error.to_string())?;
    if status.success() {
        return Ok(printed);
    }
    printed
        .lines()
        .for_each(|line| conceal(&mut complaint, line.trim()));
    Err(format!("ended with {status}: {complaint}"))
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> Result<String, String> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        let mut limited = pipe.take(MAX_OUTPUT_BYTES as u64 + 1);
        limited
            .read_to_end(&mut bytes)
            .await
            .map_err(|error| error.to_string())?;
    }
    if bytes.len() > MAX_OUTPUT_BYTES {
        return Err(format!("printed more than {MAX_OUTPUT_BYTES} bytes"));
    }
    Ok(clean_text(&bytes).trim().to_owned())
}
