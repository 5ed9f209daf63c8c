//! Finds the OpenCode to run: the operator's, or else the pinned version.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::fs::{Access, access};
use tokio::io::BufReader;
use tokio::process::Command;

use super::PINNED_VERSION;
use super::build::{Build, has_a_pinned_size};
use super::install::Installation;
use super::lines::Lines;
use super::process::Groups;
use crate::config::Environment;
use crate::domain::{Events, SetupError, digest};

const VERSION_TIMEOUT: Duration = Duration::from_secs(30);

/// An absolute path. It installs OpenCode if it must.
pub async fn locate(env: &Environment, events: &Events) -> Result<PathBuf> {
    let cache = env.cache_dir().map(std::path::absolute).transpose()?;
    if let Some(named) = env.get("TRIBUNAL_OPENCODE") {
        let binary = named_binary(named, env)?;
        refuse_another_major_version(&binary, cache.as_deref()).await?;
        return Ok(binary);
    }
    let installation = |cache| Installation::new(Build::for_this_machine(), cache);
    if let Some(cache) = &cache
        && let Some(binary) = installation(cache).cached(env).await
    {
        return Ok(binary);
    }
    for binary in on_path("opencode", env) {
        if remembered_version(&binary, cache.as_deref())
            .await
            .as_deref()
            == Some(PINNED_VERSION)
        {
            return Ok(binary);
        }
    }
    let cache = cache.as_ref().context(SetupError(format!(
        "There is no cache directory to install OpenCode {PINNED_VERSION} into. Set HOME or TRIBUNAL_CACHE, or set TRIBUNAL_OPENCODE to an installed copy."
    )))?;
    installation(cache).install(env, events).await.map_err(|error| {
        anyhow::Error::new(SetupError(format!(
            "Cannot install OpenCode {PINNED_VERSION} into {}: {error:#}. Set TRIBUNAL_NPM_REGISTRY to a registry of npm packages that this machine can reach, and TRIBUNAL_CACHE to a writable directory. Or set TRIBUNAL_OPENCODE to an installed copy.",
            cache.display()
        )))
    })
}

/// Asks the binary, which takes as long as half a start-up.
pub async fn version(binary: &Path) -> Result<String> {
    // Even this call creates directories in its home.
    let home = tempfile::tempdir().context("cannot create a temporary directory")?;
    let mut command = Command::new(binary);
    command
        .arg("--version")
        .current_dir(home.path())
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .envs([("HOME", home.path()), ("TMPDIR", home.path())])
        .stdin(Stdio::null());
    let name = binary.display();
    let (process, stdout) = Groups::default()
        .spawn(&mut command)
        .with_context(|| format!("cannot start {name}"))?;
    let mut lines = Lines::new(BufReader::new(stdout));
    match tokio::time::timeout(VERSION_TIMEOUT, lines.next()).await {
        Ok(Some(line)) => {
            // OpenCode 2 prints `opencode v2.2.5`.
            let line = String::from_utf8_lossy(&line);
            Ok(line.trim().trim_start_matches("opencode v").to_owned())
        }
        _ => bail!(
            "{name} did not report its version ({})",
            process.end().await
        ),
    }
}

fn named_binary(named: &str, env: &Environment) -> Result<PathBuf, SetupError> {
    let command = (!named.contains('/')).then(|| on_path(named, env).into_iter().next());
    // Children start in another directory.
    let path = command
        .flatten()
        .or_else(|| std::path::absolute(named).ok())
        .unwrap_or_default();
    let problem = match &path {
        path if is_executable(path) => return Ok(path.clone()),
        path if path.is_dir() => "is a directory",
        path if path.exists() => "is not executable",
        _ => "does not exist",
    };
    Err(SetupError(format!(
        "TRIBUNAL_OPENCODE names {named}, which {problem}. Point it at the OpenCode {PINNED_VERSION} binary, or unset it to have that installed."
    )))
}

/// OpenCode 2 is another program under the same name: it starts, and then fails without saying why.
async fn refuse_another_major_version(binary: &Path, cache: Option<&Path>) -> Result<()> {
    if has_a_pinned_size(binary) {
        return Ok(());
    }
    let major = |version: &str| version.split_once('.')?.0.parse::<u32>().ok();
    let found = remembered_version(binary, cache).await.unwrap_or_default();
    // A build from source calls itself 0.0.0, or has no number at all.
    if major(&found).is_some_and(|number| number != 0) && major(&found) != major(PINNED_VERSION) {
        bail!(SetupError(format!(
            "TRIBUNAL_OPENCODE names OpenCode {found}, which Tribunal cannot work with. Point it at OpenCode {PINNED_VERSION}, or unset it to have that installed."
        )));
    }
    Ok(())
}

pub(super) fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

/// Relative entries are skipped: they would find programs in the checkout.
fn on_path(program: &str, env: &Environment) -> Vec<PathBuf> {
    std::env::split_paths(env.get("PATH").unwrap_or_default())
        .map(|directory| directory.join(program))
        .filter(|path| path.is_absolute() && is_executable(path))
        .collect()
}

/// The version from its npm package, or from the last time that this very file was asked.
async fn remembered_version(binary: &Path, cache: Option<&Path>) -> Option<String> {
    let real = binary.canonicalize().ok()?;
    if let Some(version) = packaged_version(&real) {
        return Some(version);
    }
    let file = real.metadata().ok()?;
    // The change time, unlike the modification time, cannot be carried over by an installer.
    let identity = format!(
        "{real:?} {} {}.{}",
        file.len(),
        file.ctime(),
        file.ctime_nsec()
    );
    let notes = cache.map(|cache| cache.join("opencode-versions"));
    let note = notes.as_ref().map(|notes| notes.join(digest([identity])));
    let noted = note.as_ref().and_then(|note| fs::read_to_string(note).ok());
    if let Some(version) = noted.filter(|version| !version.is_empty()) {
        return Some(version);
    }
    let version = version(binary).await.ok()?;
    if let (Some(notes), Some(note)) = (notes, note) {
        // Without the note the next run is only slower.
        let _ = crate::io::cache::create_folder(&notes).and_then(|()| fs::write(note, &version));
    }
    Some(version)
}

fn packaged_version(binary: &Path) -> Option<String> {
    let manifest = fs::read(binary.parent()?.parent()?.join("package.json")).ok()?;
    let manifest: serde_json::Value = serde_json::from_slice(&manifest).ok()?;
    let version = manifest["version"].as_str()?.to_owned();
    let is_opencode = manifest["name"].as_str()?.starts_with("opencode-");
    is_opencode.then_some(version)
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    /// A machine whose PATH holds only the programs that a test gives it.
    struct Machine(TempDir);

    impl Machine {
        fn new() -> Self {
            Self(TempDir::new().unwrap())
        }

        fn path(&self, name: &str) -> PathBuf {
            self.0.path().join(name)
        }

        /// The script counts its calls. Another process writes it, because a file that a forking
        /// process has open for writing cannot be executed.
        fn program(&self, name: &str, body: &str) {
            let calls = self.path("calls");
            let script = format!("#!/bin/sh\nPATH=/usr/bin:/bin\necho >> {calls:?}\n{body}\n");
            let written = std::process::Command::new("sh")
                .args(["-c", r#"printf %s "$1" > "$0" && chmod +x "$0""#])
                .args([self.path(name).as_os_str(), script.as_ref()])
                .status();
            assert!(written.unwrap().success());
        }

        fn calls(&self) -> usize {
            fs::read(self.path("calls")).unwrap_or_default().len()
        }

        async fn locate(&self, named: &str) -> Result<PathBuf> {
            let root = self.0.path().to_str().unwrap();
            let variables = [
                ("PATH", root),
                ("HOME", root),
                ("TRIBUNAL_OPENCODE", named),
                ("TRIBUNAL_NPM_REGISTRY", "no-address"),
            ];
            locate(&Environment::from_iter(variables), &Events::new(drop)).await
        }

        async fn refusal(&self, named: &str) -> String {
            let error = self.locate(named).await.unwrap_err();
            assert!(SetupError::caused(&error));
            error.to_string()
        }
    }

    #[tokio::test]
    async fn the_operators_binary_is_checked_and_asked_once() {
        let machine = Machine::new();
        let path = machine.path("mine");
        let named = path.to_str().unwrap();
        assert!(
            machine
                .refusal(named)
                .await
                .contains("mine, which does not exist")
        );
        fs::write(&path, "").unwrap();
        assert!(machine.refusal(named).await.contains("is not executable"));
        machine.program("mine", "echo 1.20.0");
        assert_eq!(machine.locate(named).await.unwrap(), path);
        assert_eq!(machine.locate("mine").await.unwrap(), path);
        assert_eq!(machine.calls(), 1);
        machine.program("mine", "echo opencode v2.2.5");
        let refusal = machine.refusal(named).await;
        assert!(refusal.contains("OpenCode 2.2.5,") && refusal.contains(PINNED_VERSION));
    }

    #[tokio::test]
    async fn a_binary_on_path_is_asked_once_until_it_changes() {
        let machine = Machine::new();
        machine.program("opencode", &format!("echo {PINNED_VERSION}"));
        for _ in 0..2 {
            assert_eq!(machine.locate("").await.unwrap(), machine.path("opencode"));
        }
        assert_eq!(machine.calls(), 1);
        machine.program("opencode", "echo 0.1");
        assert!(machine.refusal("").await.contains("TRIBUNAL_NPM_REGISTRY"));
    }
}
