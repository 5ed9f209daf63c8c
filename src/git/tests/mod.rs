//! Tests against the real git, and the project that they build.

mod change;
mod fetch;
mod positions;
mod since;
mod work_tree;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::{Remote, Repository};
use crate::config::Environment;
use crate::domain::{Change, Sha};

pub fn environment(more: &[(&str, &str)]) -> Environment {
    let path = std::env::var("PATH").unwrap();
    [("PATH", path.as_str())]
        .iter()
        .chain(more)
        .copied()
        .collect()
}

fn git_command(directory: &Path) -> Command {
    let mut command = Command::new("git");
    command
        .current_dir(directory)
        .env_clear()
        .envs(environment(&[("GIT_CONFIG_NOSYSTEM", "1")]).iter())
        .args(["-c", "user.name=Dev", "-c", "user.email=dev@example.com"]);
    command
}

fn feed(command: &mut Command, input: &[u8]) -> Vec<u8> {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

/// Runs git with arguments that hold no space.
fn git(directory: &Path, arguments: &str) -> String {
    let output = feed(git_command(directory).args(arguments.split(' ')), b"");
    String::from_utf8_lossy(&output).trim_end().to_owned()
}

/// Commands of `git fast-import`. A path may be written in git's quotes.
pub type Edit = Vec<u8>;

fn with_mode(mode: &str, path: &str, content: impl AsRef<[u8]>) -> Edit {
    let content = content.as_ref();
    [
        format!("M {mode} inline {path}\ndata {}\n", content.len()).as_bytes(),
        content,
        b"\n",
    ]
    .concat()
}

pub fn put(path: &str, content: impl AsRef<[u8]>) -> Edit {
    with_mode("100644", path, content)
}

pub fn link(path: &str, target: &str) -> Edit {
    with_mode("120000", path, target)
}

pub fn delete(path: &str) -> Edit {
    format!("D {path}\n").into_bytes()
}

/// That many distinct lines.
pub fn source(name: &str, lines: usize) -> String {
    (1..=lines)
        .map(|line| format!("{name} {line};\n"))
        .collect()
}

pub struct Project(TempDir);

impl Project {
    pub fn new() -> Self {
        Self::hashing_with("sha1")
    }

    fn hashing_with(hash: &str) -> Self {
        let project = Self(TempDir::new().unwrap());
        git(
            project.0.path(),
            &format!("init -q --bare -b main --object-format={hash} origin.git"),
        );
        project.git("config uploadpack.allowFilter true");
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn url(&self) -> String {
        format!("file://{}", self.path("origin.git").display())
    }

    fn git(&self, arguments: &str) -> String {
        git(&self.path("origin.git"), arguments)
    }

    /// Moves `main` to a new commit.
    pub fn commit(&self, parent: Option<&Sha>, edits: &[Edit]) -> Sha {
        let from = parent.map_or(String::new(), |parent| format!("from {parent}\n"));
        let header = format!(
            "commit refs/heads/main\ncommitter Dev <dev@example.com> 1 +0000\ndata 4\nWork\n{from}"
        );
        let script = [header.into_bytes(), edits.concat()].concat();
        feed(
            git_command(&self.path("origin.git")).args(["fast-import", "--force"]),
            &script,
        );
        Sha::parse(&self.git("rev-parse main")).unwrap()
    }

    fn clone_with(&self, options: &str) -> PathBuf {
        git(
            self.0.path(),
            &format!("clone {options} {} clone", self.url()),
        );
        self.path("clone")
    }

    async fn open(&self, checkout: Option<&Path>, cache: Option<&Path>) -> Repository {
        let remote = Remote {
            url: self.url(),
            logins: Vec::new(),
        };
        Repository::for_remote(
            remote,
            checkout,
            cache,
            &self.path("scratch"),
            &environment(&[]),
        )
        .await
        .unwrap()
    }

    async fn fetched(&self, commits: &[&Sha]) -> Repository {
        let repository = self.open(None, None).await;
        repository.fetch(commits, &[]).await.unwrap();
        repository
    }

    pub async fn change(&self, before: &[Edit], after: &[Edit]) -> (Repository, Change) {
        let base = self.commit(None, before);
        let head = self.commit(Some(&base), after);
        let repository = self.fetched(&[&base, &head]).await;
        let change = repository.change(&base, &head).await.unwrap();
        (repository, change)
    }
}

fn shown(files: &[std::sync::Arc<crate::domain::ChangedFile>]) -> String {
    files
        .iter()
        .map(|file| crate::domain::diff::numbered(file))
        .collect()
}

fn paths(change: &Change) -> Vec<&str> {
    change.files.iter().map(|file| file.path.as_str()).collect()
}
