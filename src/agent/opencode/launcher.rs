//! Starts OpenCode sealed off: an empty environment, an empty directory and a private home.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::process::{ChildStdout, Command};

use super::config::{self, Profile};
use super::process::{Groups, OpenCodeProcess, ProcessExit};
use crate::config::Environment;
use crate::domain::SetupError;

const FIXED_VARIABLES: [(&str, &str); 16] = [
    ("OPENCODE_DB", ":memory:"),
    ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
    ("OPENCODE_DISABLE_CLAUDE_CODE", "1"),
    ("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1"),
    ("OPENCODE_DISABLE_EXTERNAL_SKILLS", "1"),
    ("OPENCODE_DISABLE_FFF", "1"),
    ("OPENCODE_DISABLE_LSP_DOWNLOAD", "1"),
    ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
    ("OPENCODE_DISABLE_PROJECT_CONFIG", "1"),
    ("OPENCODE_EXPERIMENTAL_DISABLE_FILEWATCHER", "1"),
    ("OPENCODE_PURE", "1"),
    ("NO_COLOR", "1"),
    // Bun would upload a crash report.
    ("DO_NOT_TRACK", "1"),
    // The child dies with us, even if we are killed outright. On Linux it follows the thread that
    // started it, so children are started only from the runtime's lasting threads.
    ("BUN_FEATURE_FLAG_NO_ORPHANS", "1"),
    // The optimising compilers cost more processor time than they win back in a review.
    ("BUN_JSC_useDFGJIT", "0"),
    // Collect garbage after every 32 MiB: less memory at no cost in time.
    ("BUN_JSC_gcMaxHeapSize", "33554432"),
];

/// OpenCode loads plugins from these, in its directory or any above, whatever its switches say.
const PLUGIN_SOURCES: [&str; 6] = [
    ".opencode/plugin",
    ".opencode/plugins",
    ".opencode/opencode.json",
    ".opencode/opencode.jsonc",
    "opencode.json",
    "opencode.jsonc",
];

/// With this lock file and an empty `node_modules`, OpenCode does not download its plugin kit.
const PLUGIN_KIT_LOCK: &str = r#"{"packages":{"":{"dependencies":{"@opencode-ai/plugin":"*"}}}}"#;

/// Dropping it ends every child that it started.
pub struct Launcher {
    binary: PathBuf,
    /// For an OpenCode that is a script with an interpreter to find.
    search_path: Option<String>,
    root: TempDir,
    /// Empty, and the working directory of every child.
    directory: PathBuf,
    groups: Groups,
}

/// A running OpenCode. The process is killed first, and then its home is removed.
pub(super) struct Launched {
    pub process: OpenCodeProcess,
    _home: TempDir,
}

impl Launched {
    pub async fn end(self) -> ProcessExit {
        self.process.end().await
    }
}

impl Launcher {
    pub fn new(binary: PathBuf, env: &Environment, scratch: &Path) -> Result<Self> {
        let cannot_write = || format!("cannot write to {}", scratch.display());
        let scratch = scratch.canonicalize().with_context(cannot_write)?;
        refuse_plugins_above(&scratch)?;
        let root = tempfile::Builder::new()
            .prefix("runtime-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(&scratch)
            .with_context(cannot_write)?;
        let directory = root.path().join("empty");
        fs::create_dir(&directory).with_context(cannot_write)?;
        Ok(Self {
            binary,
            search_path: env.get("PATH").map(str::to_owned),
            root,
            directory,
            groups: Groups::default(),
        })
    }

    /// Kills every child without waiting for it, and refuses to start more.
    pub fn close(&self) {
        self.groups.close();
    }

    /// `customise` adds the arguments, the standard input and any further variable.
    pub(super) fn launch(
        &self,
        profile: &Profile,
        customise: impl FnOnce(&mut Command),
    ) -> Result<(Launched, ChildStdout)> {
        let home = self
            .create_home(profile)
            .with_context(|| format!("cannot write to {}", self.root.path().display()))?;
        let mut command = Command::new(&self.binary);
        command
            .current_dir(&self.directory)
            .env_clear()
            .envs(FIXED_VARIABLES)
            .envs(self.search_path.iter().map(|path| ("PATH", path)))
            .env("HOME", home.path())
            .env("TMPDIR", home.path())
            .env("OPENCODE_CONFIG", home.path().join("config.json"))
            .env("OPENCODE_MODELS_PATH", home.path().join("models.json"));
        customise(&mut command);
        let (process, stdout) = self
            .groups
            .spawn(&mut command)
            .with_context(|| format!("cannot start {}", self.binary.display()))?;
        let launched = Launched {
            process,
            _home: home,
        };
        Ok((launched, stdout))
    }

    fn create_home(&self, profile: &Profile) -> std::io::Result<TempDir> {
        let home = TempDir::with_prefix_in("home-", self.root.path())?;
        let settings = home.path().join(".config/opencode");
        fs::create_dir_all(settings.join("node_modules"))?;
        fs::write(settings.join("package-lock.json"), PLUGIN_KIT_LOCK)?;
        // The bundled catalogue of models would double the start-up time and the memory.
        fs::write(home.path().join("models.json"), "{}")?;
        fs::write(home.path().join("config.json"), config::assemble(profile))?;
        Ok(home)
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        self.close();
    }
}

fn refuse_plugins_above(scratch: &Path) -> Result<(), SetupError> {
    let mut sources = scratch
        .ancestors()
        .flat_map(|directory| PLUGIN_SOURCES.map(|name| directory.join(name)));
    match sources.find(|source| source.exists()) {
        None => Ok(()),
        Some(source) => Err(SetupError(format!(
            "OpenCode could run code from {}, which is in a parent of the temporary directory. Set TMPDIR to a directory elsewhere.",
            source.display()
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_temporary_directory_inside_a_checkout_with_plugins_is_refused() {
        let checkout = TempDir::new().unwrap();
        let scratch = checkout.path().join("tmp/run");
        fs::create_dir_all(&scratch).unwrap();
        let launcher = || Launcher::new("opencode".into(), &Environment::default(), &scratch);
        assert!(launcher().is_ok());

        fs::create_dir_all(checkout.path().join(".opencode/plugins")).unwrap();
        let error = launcher().err().unwrap();
        assert!(SetupError::caused(&error) && error.to_string().contains("TMPDIR"));
    }
}
