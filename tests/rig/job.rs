//! One run of the binary, from an environment built up from nothing.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

pub use rustix::process::Signal;

use super::gitlab::TOKEN;
use super::lock;
use super::model::API_KEY;
use super::opencode::Slot;
use super::processes::{self, Watch};
use super::run::Run;
use super::world::World;

/// A job that has not started. Clone it to run it again, as a retry does.
#[derive(Clone)]
#[must_use = "a job does nothing until it is run"]
pub struct Job<'w> {
    world: &'w World,
    program: PathBuf,
    args: Vec<OsString>,
    /// Laid over the defaults. `None` removes one.
    env: BTreeMap<String, Option<OsString>>,
    folder: Option<PathBuf>,
    limit: Duration,
}

impl<'w> Job<'w> {
    pub(super) fn new(world: &'w World) -> Self {
        let (program, limit) = (world.binary.clone(), Duration::from_secs(240));
        Self {
            world,
            program,
            args: Vec::new(),
            env: BTreeMap::new(),
            folder: None,
            limit,
        }
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.args.push(arg.as_ref().to_owned());
        self
    }

    pub fn args(self, args: &[&str]) -> Self {
        args.iter().fold(self, Self::arg)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env
            .insert(name.to_owned(), Some(value.as_ref().to_owned()));
        self
    }

    pub fn unset(mut self, name: &str) -> Self {
        self.env.insert(name.to_owned(), None);
        self
    }

    pub fn in_folder(self, folder: &Path) -> Self {
        Self {
            folder: Some(folder.to_owned()),
            ..self
        }
    }

    /// Runs another program in the binary's place, such as a shell that calls it.
    pub fn program(self, program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            ..self
        }
    }

    /// After this long the job counts as hung.
    pub fn limit(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }

    /// What was set on top of the defaults.
    pub fn variables(&self) -> BTreeMap<String, String> {
        let set = self
            .env
            .iter()
            .filter_map(|(name, value)| Some((name, value.as_ref()?)));
        set.map(|(name, value)| (name.clone(), value.to_string_lossy().into_owned()))
            .collect()
    }

    /// Runs to the end, then checks what must hold after any run.
    #[track_caller]
    pub fn run(self) -> Run {
        self.spawn().wait()
    }

    pub fn spawn(self) -> Running<'w> {
        let world = self.world;
        let scratch = world.new_folder("job");
        for name in ["home", "tmp", "cwd"] {
            fs::create_dir(scratch.join(name)).unwrap();
        }
        fs::write(scratch.join("operator.toml"), world.config()).unwrap();
        let folder = self.folder.unwrap_or_else(|| scratch.join("cwd"));

        let mut command = Command::new(&self.program);
        command
            .args(&self.args)
            .current_dir(&folder)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("PWD", &folder)
            .env("HOME", scratch.join("home"))
            .env("TMPDIR", scratch.join("tmp"))
            .env("TRIBUNAL_CONFIG", scratch.join("operator.toml"))
            .env("TRIBUNAL_OUT", scratch.join("out"))
            .env("TRIBUNAL_OPENCODE", world.opencode())
            .envs([
                ("GITLAB_HOST", world.gitlab.url.as_str()),
                ("GITLAB_TOKEN", TOKEN),
                ("RIG_KEY", API_KEY),
            ])
            // A preset's real address must never be reached: the scripted provider refuses to tunnel.
            .env("HTTPS_PROXY", &world.model.url)
            .stdin(Stdio::null())
            .stdout(File::create(scratch.join("stdout")).unwrap())
            .stderr(File::create(scratch.join("stderr")).unwrap())
            .process_group(0);
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let out = match self.env.get("TRIBUNAL_OUT") {
            Some(given) => folder.join(given.as_deref().unwrap_or("tribunal-report".as_ref())),
            None => scratch.join("out"),
        };

        let slot = (!world.shares_opencode).then(|| world.slot());
        let earlier = (world.model.call_count(), world.gitlab.calls().len());
        let started = Instant::now();
        let child = command
            .spawn()
            .unwrap_or_else(|error| panic!("{:?}: {error}", self.program));
        let pid = child.id();
        lock(&world.remote.0).push(pid);
        let remote = world.remote.clone();
        let watcher = Some(thread::spawn(move || {
            watch(child, started, self.limit, &remote)
        }));
        Running {
            world,
            pid,
            scratch,
            folder,
            out,
            earlier,
            watcher,
            _slot: slot,
        }
    }
}

struct Ending {
    status: ExitStatus,
    elapsed: Duration,
    hung: bool,
    watch: Watch,
}

fn watch(mut child: Child, started: Instant, limit: Duration, remote: &Remote) -> Ending {
    let (mut watch, mut next_sample) = (Watch::default(), started);
    loop {
        // Collected under the lock, so that nobody signals an id that is no longer ours.
        let mut running = lock(&remote.0);
        let elapsed = started.elapsed();
        if let Some(status) = child.try_wait().unwrap() {
            running.retain(|pid| *pid != child.id());
            return Ending {
                status,
                elapsed,
                hung: elapsed > limit,
                watch,
            };
        }
        drop(running);
        if Instant::now() >= next_sample {
            watch.sample(child.id());
            next_sample = Instant::now() + Duration::from_millis(50);
        }
        if elapsed > limit {
            child.kill().unwrap();
        }
        thread::sleep(Duration::from_millis(5));
    }
}

/// Reaches the running jobs of one world from any thread.
#[derive(Clone, Default)]
pub struct Remote(Arc<Mutex<Vec<u32>>>);

impl Remote {
    pub fn signal(&self, signal: Signal) {
        lock(&self.0)
            .iter()
            .for_each(|pid| processes::signal(*pid, signal));
    }

    /// A hook for `Fault::then` that kills the job.
    pub fn killer(&self) -> impl Fn() + Send + Sync + 'static {
        let remote = self.clone();
        move || remote.signal(Signal::KILL)
    }

    /// Kills the job's `opencode serve` or `opencode run` children, and says how many there were.
    pub fn crash_opencode(&self, subcommand: &str) -> usize {
        let jobs = lock(&self.0);
        let children = jobs
            .iter()
            .flat_map(|pid| processes::opencode_below(*pid, subcommand));
        children
            .inspect(|pid| processes::signal(*pid, Signal::KILL))
            .count()
    }
}

/// A job in progress. Dropping it kills it.
pub struct Running<'w> {
    world: &'w World,
    pid: u32,
    scratch: PathBuf,
    folder: PathBuf,
    out: PathBuf,
    /// How many model calls and GitLab calls came before this job.
    earlier: (usize, usize),
    watcher: Option<JoinHandle<Ending>>,
    _slot: Option<Arc<Slot>>,
}

impl Running<'_> {
    pub fn signal(&self, signal: Signal) {
        if lock(&self.world.remote.0).contains(&self.pid) {
            processes::signal(self.pid, signal);
        }
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    pub fn has_ended(&self) -> bool {
        self.watcher.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Waits for something to happen, which it must before the job ends.
    #[track_caller]
    pub fn wait_until(&self, happened: impl Fn() -> bool) {
        loop {
            let ended = self.has_ended();
            if happened() {
                return;
            }
            assert!(!ended, "the job ended first:\n{}", self.stderr());
            thread::sleep(Duration::from_millis(10));
        }
    }

    #[track_caller]
    pub fn wait(mut self) -> Run {
        let Ending {
            status,
            elapsed,
            hung,
            watch,
        } = self.watcher.take().unwrap().join().unwrap();
        // A job that was killed had no chance to end its children.
        let killed = status.signal() == Some(Signal::KILL.as_raw());
        let survivors = watch.end_survivors(
            &self.scratch,
            Duration::from_secs(if killed { 0 } else { 3 }),
        );
        let run = Run {
            exit: status
                .code()
                .unwrap_or_else(|| 128 + status.signal().unwrap()),
            stdout: self.read("stdout"),
            stderr: self.read("stderr"),
            folder: self.folder.clone(),
            out: self.out.clone(),
            temporary: self.scratch.join("tmp"),
            elapsed,
            calls: self.world.model.calls().split_off(self.earlier.0),
            gitlab_calls: self.world.gitlab.calls().split_off(self.earlier.1),
            children: watch.commands,
            opencode_environments: watch.opencode_environments,
            own_peak_mb: watch.own_peak_kb as f64 / 1024.0,
            tree_peak_mb: watch.tree_peak_kb as f64 / 1024.0,
        };
        // The test harness shows this only if the story fails.
        if thread::current().name() != Some("main") {
            eprintln!("--- a job ended with {} ---\n{}", run.exit, run.stderr);
        }
        assert!(!hung, "the job hung for {elapsed:?}:\n{}", run.stderr);
        assert!(
            killed || survivors.is_empty(),
            "processes were left behind: {survivors:?}"
        );
        run.check_invariants(self.world);
        run
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.scratch.join(name)).unwrap()).into_owned()
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if let Some(watcher) = self.watcher.take() {
            self.signal(Signal::KILL);
            if let Ok(ending) = watcher.join() {
                ending.watch.end_survivors(&self.scratch, Duration::ZERO);
            }
        }
    }
}
