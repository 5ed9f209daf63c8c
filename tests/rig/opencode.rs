//! The real OpenCode: where it is, how many jobs may run it at once, and a bare run of it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Condvar, LazyLock, Mutex};

use serde_json::{Value, json};

use super::lock;
use super::model::{API_KEY, Protocol};
use super::world::World;

pub const VERSION: &str = "1.19.5";

/// `TRIBUNAL_TEST_OPENCODE`, or else a copy under `target/` that npm installs on first use.
pub fn binary() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
        let given = std::env::var_os("TRIBUNAL_TEST_OPENCODE").filter(|path| !path.is_empty());
        given.map_or_else(install, |path| std::path::absolute(path).unwrap())
    });
    &BINARY
}

fn install() -> PathBuf {
    let system = if cfg!(target_os = "macos") {
        "darwin"
    } else {
        "linux"
    };
    let processor = if cfg!(target_arch = "aarch64") {
        "arm64"
    } else {
        "x64"
    };
    let package = format!("opencode-{system}-{processor}");
    // Tests, examples and benchmarks are all built into `target/<profile>/<kind>/`.
    let target = std::env::current_exe()
        .unwrap()
        .ancestors()
        .nth(3)
        .unwrap()
        .to_owned();
    let folder = target.join(format!("opencode-{VERSION}"));
    fs::create_dir_all(&folder).unwrap();
    let turn = File::create(folder.join("lock")).unwrap();
    turn.lock().unwrap();

    let installed = folder.join("installed");
    if !installed.exists() {
        eprintln!("Installing OpenCode {VERSION} into {}", folder.display());
        let cure = "install npm, or set TRIBUNAL_TEST_OPENCODE to an OpenCode binary";
        let output = Command::new("npm")
            .args([
                "install",
                "--no-audit",
                "--no-fund",
                "--ignore-scripts",
                "--prefix",
            ])
            .arg(&folder)
            .arg(format!("{package}@{VERSION}"))
            .output()
            .unwrap_or_else(|error| panic!("cannot run npm ({error}): {cure}"));
        assert!(
            output.status.success(),
            "{}\n{cure}",
            String::from_utf8_lossy(&output.stderr)
        );
        File::create(installed).unwrap();
    }
    folder
        .join("node_modules")
        .join(package)
        .join("bin/opencode")
}

static FREE_SLOTS: LazyLock<Mutex<usize>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Mutex::new(cores.div_ceil(2))
});
static SLOT_FREED: Condvar = Condvar::new();

/// The right to run jobs that start an OpenCode of their own. Such a job runs a server and a
/// coordinator at once, so there is one slot for every two cores.
pub struct Slot(());

impl Slot {
    pub(super) fn take() -> Self {
        *SLOT_FREED
            .wait_while(lock(&FREE_SLOTS), |free| *free == 0)
            .unwrap() -= 1;
        Self(())
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        *lock(&FREE_SLOTS) += 1;
        SLOT_FREED.notify_one();
    }
}

/// One `opencode run --format json` as the agent `bare`, straight against the scripted provider,
/// with all that slows its start switched off. Returns its events.
pub fn bare_run(world: &World) -> String {
    let client = Client {
        folder: world.new_folder("empty"),
        config: json!({}),
        files: &[],
        arguments: &[],
        prompt: "Are you there?",
    };
    client.run(world)
}

/// The same as a person would run it, with settings of their own.
pub struct Client<'a> {
    pub folder: PathBuf,
    /// Replaces top-level keys of the configuration.
    pub config: Value,
    /// Paths under OpenCode's own configuration directory, with their texts.
    pub files: &'a [(&'a str, &'a str)],
    pub arguments: &'a [&'a str],
    pub prompt: &'a str,
}

impl Client<'_> {
    pub fn run(self, world: &World) -> String {
        let home = world.new_folder("bare");
        let package = match world.protocol {
            Protocol::Anthropic => "@ai-sdk/anthropic",
            Protocol::Chat => "@ai-sdk/openai-compatible",
            Protocol::Responses => "@ai-sdk/openai",
        };
        let base_url = format!("{}/v1", world.model.url);
        let options = json!({"baseURL": base_url, "apiKey": API_KEY, "headers": {"x-tribunal-agent": "bare"}});
        let mut config = json!({
            "provider": {"rig": {"npm": package, "options": options, "models": {"standard-2": {}}}},
            "model": "rig/standard-2",
            "agent": {"bare": {"mode": "primary", "prompt": "Reply briefly."}, "title": {"disable": true}},
            "permission": {"*": "deny", "todowrite": "allow"},
            "formatter": false, "lsp": false, "snapshot": false,
        });
        for (key, value) in self.config.as_object().unwrap() {
            config[key] = value.clone();
        }
        fs::write(home.join("prompt"), self.prompt).unwrap();
        for (path, text) in self.files {
            let file = home.join(".config/opencode").join(path);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, text).unwrap();
        }

        let mut command = Command::new(binary());
        seal(&mut command, &home);
        command
            .args(["run", "--format", "json", "--agent", "bare"])
            .args(self.arguments)
            .env("OPENCODE_CONFIG_CONTENT", config.to_string())
            .current_dir(self.folder)
            .stdin(File::open(home.join("prompt")).unwrap());
        let _slot = world.slot();
        let output = command.output().unwrap();
        let events = String::from_utf8_lossy(&output.stdout).into_owned();
        assert!(
            output.status.success(),
            "{events}\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
        events
    }
}

/// Gives OpenCode this home and nothing of ours, and switches off all that slows its start.
pub(super) fn seal(command: &mut Command, home: &Path) {
    // OpenCode installs its plugin package unless the lock file says that it is there.
    let settings = home.join(".config/opencode");
    fs::create_dir_all(settings.join("node_modules")).unwrap();
    let packages = json!({"packages": {"": {"dependencies": {"@opencode-ai/plugin": VERSION}}}});
    fs::write(settings.join("package-lock.json"), packages.to_string()).unwrap();
    fs::write(home.join("catalogue.json"), "{}").unwrap();

    command.env_clear();
    for feature in [
        "AUTOUPDATE",
        "CLAUDE_CODE",
        "DEFAULT_PLUGINS",
        "EXTERNAL_SKILLS",
        "FFF",
        "LSP_DOWNLOAD",
        "MODELS_FETCH",
        "PROJECT_CONFIG",
    ] {
        command.env(format!("OPENCODE_DISABLE_{feature}"), "1");
    }
    command
        .envs([
            ("OPENCODE_PURE", "1"),
            ("OPENCODE_EXPERIMENTAL_DISABLE_FILEWATCHER", "1"),
        ])
        .env("OPENCODE_DB", ":memory:")
        .env("OPENCODE_MODELS_PATH", home.join("catalogue.json"))
        .env("PATH", std::env::var_os("PATH").unwrap())
        .envs([("HOME", home), ("TMPDIR", home)]);
}

/// Writes Bash code into `folder` as the executable `opencode`. Another process writes it, because
/// a file that a forking process has open for writing cannot be executed.
pub fn write_script(folder: &Path, code: &str) -> PathBuf {
    let path = folder.join("opencode");
    let written = Command::new("sh")
        .args([
            "-c",
            r#"printf '#!/bin/bash\n%s\n' "$1" > "$0" && chmod +x "$0""#,
        ])
        .args([path.as_os_str(), code.as_ref()])
        .status();
    assert!(written.unwrap().success());
    path
}
