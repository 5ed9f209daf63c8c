//! Installs the pinned OpenCode into the cache. The binary appears there whole and checked, or not at all.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;
use tokio::process::Command;
use tokio::time::{Instant, interval_at, sleep};

use super::locate::is_executable;
use super::process::Groups;
use super::{PINNED_VERSION, version};
use crate::config::Environment;
use crate::domain::Events;

const STAGING_PREFIX: &str = "partial-";
const TIMEOUT: Duration = Duration::from_secs(15 * 60);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);
const LOCK_POLL: Duration = Duration::from_millis(100);

fn directory_in(cache: &Path) -> PathBuf {
    // Machines of several kinds may share one cache.
    cache.join(format!("{}-{PINNED_VERSION}", Platform::here().package()))
}

pub(super) fn binary_in(cache: &Path) -> PathBuf {
    directory_in(cache).join("opencode")
}

pub(super) async fn install(
    npm: &Path,
    cache: &Path,
    env: &Environment,
    events: &Events,
) -> Result<PathBuf> {
    let directory = directory_in(cache);
    events.info(format!(
        "Installing OpenCode {PINNED_VERSION} with npm into {} (once, about 200 MB)",
        directory.display()
    ));
    let started = Instant::now();
    let mut ticks = interval_at(started + PROGRESS_INTERVAL, PROGRESS_INTERVAL);
    let mut installing = std::pin::pin!(install_alone(npm, cache, env));
    while started.elapsed() < TIMEOUT {
        tokio::select! {
            installed = &mut installing => return installed,
            _ = ticks.tick() => {
                let seconds = started.elapsed().as_secs();
                events.info(format!("Still installing OpenCode ({seconds}s)"));
            }
        }
    }
    bail!("it took over {}", humantime::format_duration(TIMEOUT))
}

async fn install_alone(npm: &Path, cache: &Path, env: &Environment) -> Result<PathBuf> {
    let (directory, binary) = (directory_in(cache), binary_in(cache));
    fs::create_dir_all(&directory)?;
    let _lock = lock(&directory.join("lock")).await?;
    if is_executable(&binary) {
        return Ok(binary);
    }
    remove_interrupted_installations(&directory)?;
    let staging = TempDir::with_prefix_in(STAGING_PREFIX, &directory)?;
    let fetched = fetch(npm, staging.path(), env).await?;
    let found = version(&fetched).await?;
    ensure!(found == PINNED_VERSION, "npm delivered version {found}");
    fs::rename(fetched, &binary)?;
    Ok(binary)
}

/// The system releases the lock when its holder dies. Polling keeps the wait cancellable.
async fn lock(path: &Path) -> Result<File> {
    let file = File::create(path)?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => sleep(LOCK_POLL).await,
            Err(TryLockError::Error(error)) => return Err(error).context("cannot lock it"),
        }
    }
}

fn remove_interrupted_installations(directory: &Path) -> Result<()> {
    for entry in fs::read_dir(directory)?.flatten() {
        if entry
            .file_name()
            .to_string_lossy()
            .starts_with(STAGING_PREFIX)
        {
            // What stays only takes up space.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    Ok(())
}

/// npm gets the user's environment, for registries and proxies, but never the checkout's `.npmrc`.
async fn fetch(npm: &Path, staging: &Path, env: &Environment) -> Result<PathBuf> {
    let package = Platform::here().package();
    let mut command = Command::new(npm);
    command
        .args(["install", "--prefix", ".", "--global=false", "--no-save"])
        .args(["--ignore-scripts", "--no-audit", "--no-fund"])
        .args(["--no-update-notifier", "--loglevel=error"])
        .arg(format!("{package}@{PINNED_VERSION}"))
        .current_dir(staging)
        .env_clear()
        .envs(env.iter())
        .envs([("PWD", staging), ("TMPDIR", staging)])
        .stdin(Stdio::null());
    let (process, mut stdout) = Groups::default()
        .spawn(&mut command)
        .context("cannot start npm")?;
    tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await?;
    let ending = process.end().await;
    let binary = staging.join(format!("node_modules/{package}/bin/opencode"));
    ensure!(is_executable(&binary), "npm failed ({ending})");
    Ok(binary)
}

struct Platform {
    os: &'static str,
    arch: &'static str,
    lacks_avx2: bool,
    musl: bool,
}

impl Platform {
    fn here() -> Self {
        #[cfg(target_arch = "x86_64")]
        let lacks_avx2 = !std::is_x86_feature_detected!("avx2");
        #[cfg(not(target_arch = "x86_64"))]
        let lacks_avx2 = false;
        let arch = std::env::consts::ARCH;
        // The system's C library counts, not the one that we were linked with.
        let has = |path: &str| Path::new(path).exists();
        let glibc = has("/lib64/ld-linux-x86-64.so.2") || has("/lib/ld-linux-aarch64.so.1");
        Self {
            os: std::env::consts::OS,
            arch,
            lacks_avx2,
            musl: has("/etc/alpine-release")
                || (!glibc && has(&format!("/lib/ld-musl-{arch}.so.1"))),
        }
    }

    /// The package that holds the binary itself. `opencode-ai` would add a script to run.
    fn package(&self) -> String {
        let os = if self.os == "macos" {
            "darwin"
        } else {
            self.os
        };
        let arch = match self.arch {
            "x86_64" => "x64",
            "aarch64" => "arm64",
            other => other,
        };
        let baseline = if self.lacks_avx2 { "-baseline" } else { "" };
        let musl = if self.musl { "-musl" } else { "" };
        format!("opencode-{os}-{arch}{baseline}{musl}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packages_are_named_as_they_are_published() {
        for (os, arch, lacks_avx2, musl, package) in [
            ("linux", "x86_64", false, false, "linux-x64"),
            ("linux", "x86_64", true, true, "linux-x64-baseline-musl"),
            ("linux", "aarch64", false, true, "linux-arm64-musl"),
            ("macos", "aarch64", false, false, "darwin-arm64"),
        ] {
            let platform = Platform {
                os,
                arch,
                lacks_avx2,
                musl,
            };
            assert_eq!(platform.package(), format!("opencode-{package}"));
        }
    }
}
