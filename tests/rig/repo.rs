//! Real bare git repositories. Commits are written without a work tree, so any name and mode fits,
//! and with a counter for a clock, so the same story gives the same SHAs.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

/// What a commit writes and deletes. `[("path", "text")]` converts into it.
#[derive(Clone, Debug, Default)]
pub struct Files(Vec<(Vec<u8>, Entry)>);

#[derive(Clone, Debug)]
enum Entry {
    Blob {
        mode: &'static str,
        content: Vec<u8>,
    },
    Submodule(String),
    Deleted,
}

impl Files {
    pub fn write(self, path: impl AsRef<[u8]>, content: impl AsRef<[u8]>) -> Self {
        self.blob("100644", path, content)
    }

    pub fn executable(self, path: impl AsRef<[u8]>, content: impl AsRef<[u8]>) -> Self {
        self.blob("100755", path, content)
    }

    pub fn symlink(self, path: impl AsRef<[u8]>, target: impl AsRef<[u8]>) -> Self {
        self.blob("120000", path, target)
    }

    pub fn submodule(self, path: impl AsRef<[u8]>, sha: &str) -> Self {
        self.with(path, Entry::Submodule(sha.to_owned()))
    }

    pub fn delete(self, path: impl AsRef<[u8]>) -> Self {
        self.with(path, Entry::Deleted)
    }

    fn blob(self, mode: &'static str, path: impl AsRef<[u8]>, content: impl AsRef<[u8]>) -> Self {
        let content = content.as_ref().to_vec();
        self.with(path, Entry::Blob { mode, content })
    }

    fn with(mut self, path: impl AsRef<[u8]>, entry: Entry) -> Self {
        self.0.push((path.as_ref().to_vec(), entry));
        self
    }
}

impl<P: AsRef<[u8]>, C: AsRef<[u8]>> FromIterator<(P, C)> for Files {
    fn from_iter<I: IntoIterator<Item = (P, C)>>(pairs: I) -> Self {
        pairs
            .into_iter()
            .fold(Self::default(), |files, (path, text)| {
                files.write(path, text)
            })
    }
}

impl<P: AsRef<[u8]>, C: AsRef<[u8]>, const N: usize> From<[(P, C); N]> for Files {
    fn from(pairs: [(P, C); N]) -> Self {
        pairs.into_iter().collect()
    }
}

/// A changed file. An added or deleted file has its one path on both sides, as in GitLab.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub old_path: String,
    pub new_path: String,
}

/// A line of an unfolded diff, with its number on each side that has it.
#[derive(Clone, Debug)]
pub struct Line {
    pub old: Option<u64>,
    pub new: Option<u64>,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Repo {
    pub path: PathBuf,
    clock: Arc<AtomicU64>,
}

impl Repo {
    pub fn create(path: PathBuf) -> Self {
        std::fs::create_dir_all(&path).unwrap();
        git(
            &path,
            &[
                "init",
                "--quiet",
                "--bare",
                "--template=",
                "--initial-branch=main",
            ],
        );
        Self {
            path,
            clock: Arc::new(AtomicU64::new(1_767_225_600)),
        }
    }

    pub fn git(&self, args: &[&str]) -> String {
        git(&self.path, args)
    }

    pub fn resolve(&self, name: &str) -> Option<String> {
        let commit = format!("{name}^{{commit}}");
        let found = self.query(&["rev-parse", "--verify", "--end-of-options", &commit])?;
        Some(String::from_utf8_lossy(&found).trim().to_owned())
    }

    pub fn sha(&self, name: &str) -> String {
        self.resolve(name)
            .unwrap_or_else(|| panic!("no commit is called {name}"))
    }

    pub fn read(&self, commit: &str, path: &str) -> Option<Vec<u8>> {
        self.query(&["cat-file", "blob", &format!("{commit}:{path}")])
    }

    /// Points `branch` at a new commit on top of `parent`.
    pub fn commit(
        &self,
        branch: &str,
        parent: Option<&str>,
        message: &str,
        files: &Files,
    ) -> String {
        fn data(stream: &mut Vec<u8>, content: &[u8]) {
            writeln!(stream, "data {}", content.len()).unwrap();
            stream.extend(content);
            stream.push(b'\n');
        }
        let mut stream = Vec::new();
        writeln!(stream, "commit refs/heads/{branch}\nmark :1").unwrap();
        writeln!(
            stream,
            "committer Author <author@example.com> {}",
            self.tick()
        )
        .unwrap();
        data(&mut stream, message.as_bytes());
        if let Some(parent) = parent {
            writeln!(stream, "from {}", self.sha(parent)).unwrap();
        }
        for (path, entry) in &files.0 {
            let path: String = path.iter().map(|byte| format!("\\{byte:03o}")).collect();
            match entry {
                Entry::Deleted => writeln!(stream, "D \"{path}\"").unwrap(),
                Entry::Submodule(sha) => writeln!(stream, "M 160000 {sha} \"{path}\"").unwrap(),
                Entry::Blob { mode, content } => {
                    writeln!(stream, "M {mode} inline \"{path}\"").unwrap();
                    data(&mut stream, content);
                }
            }
        }
        stream.extend(b"\nget-mark :1\n");
        let import = ["fast-import", "--quiet", "--force"];
        text(feed(command(&self.path).args(import), &stream))
    }

    /// A commit with the merged tree of `target` and `head`, and the given parents.
    pub fn merged(&self, target: &str, head: &str, parents: &[&str]) -> String {
        let tree = self.git(&["merge-tree", "--write-tree", target, head]);
        let (mut commit, date) = (command(&self.path), self.tick());
        commit.args(["commit-tree", "-m", "Combine the branches", &tree]);
        commit.args(parents.iter().flat_map(|parent| ["-p", parent]));
        commit
            .env("GIT_AUTHOR_DATE", &date)
            .env("GIT_COMMITTER_DATE", &date);
        text(feed(&mut commit, b""))
    }

    pub fn changes(&self, base: &str, head: &str) -> Vec<Change> {
        let listing = self.git(&["diff", "--name-status", "-z", "-M", base, head]);
        let mut fields = listing.split('\0');
        let mut changes = Vec::new();
        while let (Some(status), Some(old)) = (fields.next(), fields.next()) {
            let new = if status.starts_with('R') {
                fields.next().unwrap()
            } else {
                old
            };
            changes.push(Change {
                old_path: old.to_owned(),
                new_path: new.to_owned(),
            });
        }
        changes
    }

    /// Every line of both sides. Empty for a binary file or a change without a hunk.
    pub fn lines(&self, base: &str, head: &str, change: &Change) -> Vec<Line> {
        let Change { old_path, new_path } = change;
        let patch = self.git(&[
            "diff",
            "-M",
            "-U9999999",
            base,
            head,
            "--",
            old_path,
            new_path,
        ]);
        let (mut old, mut new) = (1.., 1..);
        let body = patch
            .split('\n')
            .skip_while(|line| !line.starts_with("@@ "));
        body.filter(|line| line.starts_with([' ', '+', '-']))
            .map(|line| Line {
                old: if line.starts_with('+') {
                    None
                } else {
                    old.next()
                },
                new: if line.starts_with('-') {
                    None
                } else {
                    new.next()
                },
                text: line[1..].to_owned(),
            })
            .collect()
    }

    /// Where a line of `from` is in `to`, unless it was changed on the way.
    pub fn follow(&self, from: &str, to: &str, path: &str, line: u64) -> Option<(String, u64)> {
        let changes = self.changes(from, to);
        let Some(change) = changes.into_iter().find(|change| change.old_path == path) else {
            return Some((path.to_owned(), line));
        };
        let lines = self.lines(from, to, &change);
        let same = lines.iter().find(|each| each.old == Some(line));
        Some((change.new_path, same.map_or(Some(line), |same| same.new)?))
    }

    pub fn patch_id(&self, base: &str, head: &str) -> Option<String> {
        let patch = self.query(&["diff", "--full-index", base, head])?;
        let id = text(feed(
            command(&self.path).args(["patch-id", "--stable"]),
            &patch,
        ));
        id.split_whitespace().next().map(str::to_owned)
    }

    pub(super) fn query(&self, args: &[&str]) -> Option<Vec<u8>> {
        feed(command(&self.path).args(args), b"").ok()
    }

    fn tick(&self) -> String {
        format!("{} +0000", self.clock.fetch_add(60, Ordering::Relaxed))
    }
}

/// Runs git in `folder`, free of the user's configuration. A failure ends the story.
pub fn git(folder: &Path, args: &[&str]) -> String {
    text(feed(command(folder).args(args), b""))
}

pub fn command(folder: &Path) -> Command {
    // With a bare name and a new environment, `Command` would copy this large process for each call.
    static GIT: LazyLock<PathBuf> = LazyLock::new(|| {
        let path = std::env::var_os("PATH").unwrap();
        let mut candidates = std::env::split_paths(&path).map(|folder| folder.join("git"));
        candidates
            .find(|git| git.is_file())
            .expect("git is on PATH")
    });
    let mut git = Command::new(&*GIT);
    git.current_dir(folder)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap());
    git.envs([
        ("GIT_CONFIG_GLOBAL", "/dev/null"),
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("GIT_LITERAL_PATHSPECS", "1"),
        ("GIT_TERMINAL_PROMPT", "0"),
        ("GIT_AUTHOR_NAME", "Author"),
        ("GIT_AUTHOR_EMAIL", "author@example.com"),
        ("GIT_COMMITTER_NAME", "Author"),
        ("GIT_COMMITTER_EMAIL", "author@example.com"),
    ]);
    // Background maintenance would outlive the story and its folder.
    git.args(["-c", "maintenance.auto=false", "-c", "gc.auto=0"]);
    git
}

pub(super) fn exchange(command: &mut Command, input: &[u8]) -> Result<Output, String> {
    let piped = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = piped
        .spawn()
        .map_err(|error| format!("cannot start git: {error}"))?;
    let mut stdin = child.stdin.take().unwrap();
    Ok(std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    }))
}

fn feed(command: &mut Command, input: &[u8]) -> Result<Vec<u8>, String> {
    let output = exchange(command, input)?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let args: Vec<_> = command.get_args().collect();
    Err(format!(
        "git {args:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    ))
}

fn text(output: Result<Vec<u8>, String>) -> String {
    let output = output.unwrap_or_else(|error| panic!("{error}"));
    String::from_utf8_lossy(&output)
        .trim_end_matches('\n')
        .to_owned()
}
