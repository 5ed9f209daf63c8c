//! Searches the files of a commit with `git grep`, within bounds of time and size.

use std::time::Duration;

use anyhow::Result;

use super::Repository;
use super::content::TEXT_ENDINGS;
use super::process::{Git, GitError};
use super::tree::{MAX_PATH_BYTES, path_text};
use crate::domain::Sha;

const TIME_LIMIT: Duration = Duration::from_secs(15);
const MAX_LINE_BYTES: usize = 2000;

pub struct Match {
    pub path: String,
    pub line: u32,
    pub text: String,
}

#[derive(Default)]
pub struct Found {
    pub matches: Vec<Match>,
    /// The pattern is no regular expression, and was taken as plain text.
    pub literal: bool,
    pub timed_out: bool,
}

impl Repository {
    /// At most `limit` matching lines. `within` is a file, a directory or a pattern with `*`.
    pub async fn search(
        &self,
        commit: &Sha,
        pattern: &str,
        within: &str,
        limit: usize,
    ) -> Result<Found> {
        let attributes = self.0.store.path("text-attributes");
        if !attributes.exists() {
            // Binary files are passed over, which must not include source with a NUL byte.
            let rules = TEXT_ENDINGS
                .split(' ')
                .flat_map(|ending| ["*.", ending, " diff\n"]);
            self.0
                .store
                .write("text-attributes", rules.collect::<String>())?;
        }
        let git = self
            .git()
            .clone()
            .setting("core.attributesFile", attributes);
        // In git's patterns one star already crosses directories.
        let pathspec = format!(":(top){}", within.replace("**/", "*"));
        let mut found = Found::default();
        let mut syntax = "--perl-regexp";
        loop {
            let arguments = [
                "grep",
                "-z",
                "-n",
                "-I",
                syntax,
                "-e",
                pattern,
                commit.as_str(),
                "--",
                &pathspec,
            ];
            let search = grep(&git, &arguments, commit, limit, &mut found.matches);
            let error = match tokio::time::timeout(TIME_LIMIT, search).await {
                Ok(Err(error)) => error,
                ended => {
                    return Ok(Found {
                        timed_out: ended.is_err(),
                        ..found
                    });
                }
            };
            match error.downcast_ref::<GitError>() {
                Some(failed) if failed.code == Some(1) => return Ok(found),
                Some(failed) if failed.stderr.contains("USE_LIBPCRE") => {
                    syntax = "--extended-regexp"
                }
                Some(failed) if !found.literal && failed.stderr.contains("-e option") => {
                    (syntax, found.literal) = ("--fixed-strings", true);
                }
                _ => return Err(error),
            }
        }
    }
}

/// Each match is `commit:path`, a NUL, a line number, a NUL and the line.
async fn grep(
    git: &Git,
    arguments: &[&str],
    commit: &Sha,
    limit: usize,
    matches: &mut Vec<Match>,
) -> Result<()> {
    let mut process = git.spawn(arguments)?;
    let (mut name, mut number, mut text) = (Vec::new(), Vec::new(), Vec::new());
    while process.stdout.field(0, MAX_PATH_BYTES, &mut name).await? {
        process.stdout.field(0, MAX_LINE_BYTES, &mut number).await?;
        process
            .stdout
            .field(b'\n', MAX_LINE_BYTES, &mut text)
            .await?;
        matches.push(Match {
            path: path_text(name.get(commit.as_str().len() + 1..).unwrap_or_default()),
            line: String::from_utf8_lossy(&number).parse()?,
            text: String::from_utf8_lossy(&text).into_owned(),
        });
        if matches.len() >= limit {
            return Ok(());
        }
    }
    process.finish().await
}
