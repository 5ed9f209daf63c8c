//! What a finished job did, and what must hold after any job.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use super::gitlab::{BOT, Call, JOB_TOKEN};
use super::model::{API_KEY, ModelCall};
use super::world::World;

pub struct Run {
    /// 128 plus the signal's number, if one ended it.
    pub exit: i32,
    pub stdout: String,
    pub stderr: String,
    /// The working directory.
    pub folder: PathBuf,
    /// Where the artifacts are.
    pub out: PathBuf,
    /// Its `TMPDIR`.
    pub temporary: PathBuf,
    pub elapsed: Duration,
    pub calls: Vec<ModelCall>,
    pub gitlab_calls: Vec<Call>,
    /// Command lines of its descendants. They are sampled, so a brief one can be missed.
    pub children: BTreeSet<String>,
    pub opencode_environments: BTreeSet<String>,
    pub own_peak_mb: f64,
    pub tree_peak_mb: f64,
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.exit, code,
            "the exit code, after:\n{}{}",
            self.stderr, self.stdout
        );
        self
    }

    #[track_caller]
    pub fn artifact(&self, name: &str) -> String {
        let content = fs::read_to_string(self.out.join(name));
        content.unwrap_or_else(|error| panic!("{name}: {error}, after:\n{}", self.stderr))
    }

    #[track_caller]
    pub fn report(&self) -> Value {
        serde_json::from_str(&self.artifact("report.json")).unwrap()
    }

    /// Standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}:\n{}", self.stdout))
    }

    /// Each write to GitLab, as `METHOD /path`.
    pub fn writes(&self) -> Vec<String> {
        self.gitlab_calls
            .iter()
            .filter(|call| call.is_write())
            .map(Call::line)
            .collect()
    }

    /// The agents that called a model, in alphabetical order.
    pub fn agents(&self) -> Vec<&str> {
        let agents: BTreeSet<_> = self.calls.iter().map(|call| call.agent.as_str()).collect();
        agents.into_iter().collect()
    }

    pub fn calls_by(&self, agent: &str) -> Vec<&ModelCall> {
        self.calls
            .iter()
            .filter(|call| call.agent == agent)
            .collect()
    }

    /// All the text that went to the provider for this agent.
    pub fn seen_by(&self, agent: &str) -> String {
        self.calls_by(agent)
            .iter()
            .map(|call| call.text() + "\n")
            .collect()
    }

    /// The provider's bill.
    pub fn dollars(&self) -> f64 {
        self.calls.iter().map(ModelCall::dollars).sum()
    }

    /// The bill if no agent could read what another had cached.
    pub fn unshared_dollars(&self) -> f64 {
        self.calls
            .iter()
            .map(|call| call.unshared_usage.dollars(&call.model))
            .sum()
    }

    #[track_caller]
    pub(super) fn check_invariants(&self, world: &World) {
        assert!(
            !self.stderr.contains("panicked at"),
            "the job panicked:\n{}",
            self.stderr
        );
        let (mut secrets, merge_requests, unknown) = world.gitlab.edit(|state| {
            let merge_requests = state
                .projects
                .iter()
                .flat_map(|project| project.merge_requests.clone());
            let tokens: Vec<_> = state.tokens.keys().cloned().collect();
            (
                tokens,
                merge_requests.collect::<Vec<_>>(),
                std::mem::take(&mut state.unknown_calls),
            )
        });
        assert!(
            unknown.is_empty(),
            "the simulator has no route for {unknown:?}"
        );

        secrets.extend([JOB_TOKEN.to_owned(), API_KEY.to_owned()]);
        // A CI/CD variable is where a secret belongs.
        let writes = self
            .gitlab_calls
            .iter()
            .filter(|call| call.is_write() && !call.path.ends_with("/variables"));
        let places = [
            ("the log", vec![self.stdout.clone(), self.stderr.clone()]),
            ("an artifact", contents(&self.out)),
            (
                "a write to GitLab",
                writes.map(|call| call.params.to_string()).collect(),
            ),
            (
                "a prompt",
                self.calls
                    .iter()
                    .map(|call| call.body.to_string())
                    .collect(),
            ),
            ("a command line", self.children.iter().cloned().collect()),
            (
                "OpenCode's environment",
                self.opencode_environments.iter().cloned().collect(),
            ),
        ];
        for (place, texts) in places {
            let leaked = secrets
                .iter()
                .find(|secret| texts.iter().any(|text| text.contains(*secret)));
            assert_eq!(leaked, None, "a secret appears in {place}");
        }

        for mr in merge_requests {
            // On most versions this is the only way to request changes.
            let stray = mr
                .quick_actions
                .iter()
                .find(|each| *each != "/submit_review requested_changes");
            assert_eq!(stray, None, "a quick action ran");
            let notes = mr.threads.iter().flat_map(|thread| &thread.notes);
            let summaries = notes.filter(|note| note.author == BOT && note.has_marker("summary"));
            assert!(
                summaries.count() <= 1,
                "!{} has more than one summary",
                mr.iid
            );
        }
    }
}

/// The text of every file at or below `path`.
fn contents(path: &Path) -> Vec<String> {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|entry| contents(&entry.unwrap().path()))
            .collect(),
        Err(_) => vec![String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()],
    }
}
