//! Searches the files of a commit with `git grep`, within a time limit.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;

use super::Repository;
use super::content::TEXT_ENDINGS;
use super::process::{Git, GitError};
use super::tree::{MAX_PATH_BYTES, path_text};
use crate::domain::{Sha, source};

const TIME_LIMIT: Duration = Duration::from_secs(15);
/// Every review waits for the search for words, and can do without its end.
const WORDS_TIME_LIMIT: Duration = Duration::from_secs(8);
const MAX_LINE_BYTES: usize = 2000;

pub struct SearchMatch {
    pub path: String,
    pub line: u32,
    pub text: String,
}

#[derive(Default)]
pub struct SearchEnd {
    /// The pattern is no regular expression, and was taken as plain text.
    pub literal: bool,
    pub timed_out: bool,
}

impl Repository {
    /// Gives `each` the matching lines, file by file. `within` is a file or a directory; `""` is the root.
    pub async fn search(
        &self,
        commit: &Sha,
        pattern: &str,
        within: &str,
        each: impl FnMut(SearchMatch) -> ControlFlow<()>,
    ) -> Result<SearchEnd> {
        let pathspecs = [format!(":(top,literal){within}")];
        self.grep(commit, pattern, &pathspecs, TIME_LIMIT, each)
            .await
    }

    /// Gives `each` the lines of source files that hold one of `words`, which have only letters, digits and `_`.
    pub async fn search_words(
        &self,
        commit: &Sha,
        words: BTreeSet<String>,
        mut each: impl FnMut(SearchMatch),
    ) -> Result<SearchEnd> {
        if words.is_empty() {
            return Ok(SearchEnd::default());
        }
        let pattern = format!(r"\b({})\b", Vec::from_iter(words).join("|"));
        let pathspecs: Vec<String> = source::extensions()
            .map(|extension| format!(":(top)*.{extension}"))
            .collect();
        let to_the_end = |found| {
            each(found);
            ControlFlow::Continue(())
        };
        self.grep(commit, &pattern, &pathspecs, WORDS_TIME_LIMIT, to_the_end)
            .await
    }

    async fn grep(
        &self,
        commit: &Sha,
        pattern: &str,
        pathspecs: &[String],
        time_limit: Duration,
        mut each: impl FnMut(SearchMatch) -> ControlFlow<()>,
    ) -> Result<SearchEnd> {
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
        let mut end = SearchEnd::default();
        let mut syntax = "--perl-regexp";
        loop {
            let mut arguments = vec!["grep", "-z", "-n", "-I", syntax, "-e", pattern];
            arguments.extend([commit.as_str(), "--"]);
            arguments.extend(pathspecs.iter().map(String::as_str));
            let search = read_matches(&git, &arguments, commit, &mut each);
            let error = match tokio::time::timeout(time_limit, search).await {
                Ok(Err(error)) => error,
                ended => {
                    end.timed_out = ended.is_err();
                    return Ok(end);
                }
            };
            match error.downcast_ref::<GitError>() {
                Some(failed) if failed.code == Some(1) => return Ok(end),
                Some(failed) if failed.stderr.contains("USE_LIBPCRE") => {
                    syntax = "--extended-regexp"
                }
                Some(failed) if !end.literal && failed.stderr.contains("-e option") => {
                    (syntax, end.literal) = ("--fixed-strings", true);
                }
                _ => return Err(error),
            }
        }
    }
}

/// Each match is `commit:path`, a NUL, a line number, a NUL and the line.
async fn read_matches(
    git: &Git,
    arguments: &[&str],
    commit: &Sha,
    each: &mut impl FnMut(SearchMatch) -> ControlFlow<()>,
) -> Result<()> {
    let mut process = git.spawn(arguments)?;
    let (mut name, mut number, mut text) = (Vec::new(), Vec::new(), Vec::new());
    while process.stdout.field(0, MAX_PATH_BYTES, &mut name).await? {
        process.stdout.field(0, MAX_LINE_BYTES, &mut number).await?;
        process
            .stdout
            .field(b'\n', MAX_LINE_BYTES, &mut text)
            .await?;
        let found = SearchMatch {
            path: path_text(name.get(commit.as_str().len() + 1..).unwrap_or_default()),
            line: String::from_utf8_lossy(&number).parse()?,
            text: String::from_utf8_lossy(&text).into_owned(),
        };
        if each(found).is_break() {
            return Ok(());
        }
    }
    process.finish().await
}
