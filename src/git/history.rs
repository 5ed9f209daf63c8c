//! Reads the past of a repository on this machine: its commits, and which of them wrote a line.

use std::path::Path;

use anyhow::{Result, bail};

use super::Repository;
use super::checkout::Checkout;
use super::store::ObjectStore;
use super::tree::path_text;
use crate::config::Environment;
use crate::domain::{SetupError, Sha};

/// A commit with one parent.
pub struct PastCommit {
    pub id: Sha,
    pub parent: Sha,
    /// When it was committed, in seconds since 1970.
    pub time: i64,
    pub subject: String,
    pub body: String,
}

/// The commit that last wrote a line, and where the line stood in that commit.
pub struct LineOrigin {
    pub commit: Sha,
    pub path: String,
    pub line: u32,
}

impl Repository {
    /// The bare repository at `directory` or the checkout around it, and the commit of its `HEAD`.
    pub async fn for_history(
        directory: &Path,
        scratch: &Path,
        env: &Environment,
    ) -> Result<(Self, Sha)> {
        let name = directory.display();
        let Some(checkout) = Checkout::bare(directory).or_else(|| Checkout::around(directory))
        else {
            bail!(SetupError(format!(
                "{name} is not in a git repository. Give --history the directory of a clone."
            )));
        };
        let git = checkout.git(env);
        let head = git.text(&["rev-parse", "--revs-only", "HEAD"]).await?;
        let Some(head) = Sha::parse(&head) else {
            bail!(SetupError(format!(
                "The HEAD of {name} names no commit. Check out a branch that has a history."
            )));
        };
        let store = ObjectStore::create(scratch, None, env)?;
        store.borrow(&checkout.objects())?;
        store.use_hash_of(&head)?;
        if let Some(ends) = checkout.shallow_ends() {
            store.write("shallow", ends)?;
        }
        Ok((Self::new(store, None), head))
    }

    /// Up to `most` commits, each before its ancestors. Merges and first commits are left out.
    pub async fn past_commits(&self, head: &Sha, most: usize) -> Result<Vec<PastCommit>> {
        let arguments = [
            "log",
            "-z",
            "--date-order",
            "--no-merges",
            "--encoding=UTF-8",
            "--format=%H%n%P%n%ct%n%s%n%b",
            &format!("--max-count={most}"),
            head.as_str(),
            "--",
        ];
        let log = self.git().run(&arguments, b"").await?;
        let parse = |record: &str| {
            let mut fields = record.splitn(5, '\n');
            Some(PastCommit {
                id: Sha::parse(fields.next()?)?,
                parent: Sha::parse(fields.next()?)?,
                time: fields.next()?.parse().ok()?,
                subject: fields.next()?.to_owned(),
                body: fields.next()?.trim().to_owned(),
            })
        };
        Ok(String::from_utf8_lossy(&log)
            .split('\0')
            .filter_map(parse)
            .collect())
    }

    /// Where those lines of a file come from, ignoring changes of white space.
    ///
    /// A line that is older than `since`, or as old as the clone's first commit, is left out.
    pub async fn line_origins(
        &self,
        commit: &Sha,
        path: &str,
        lines: &[u32],
        since: i64,
    ) -> Result<Vec<LineOrigin>> {
        if lines.is_empty() {
            return Ok(Vec::new());
        }
        let max_age = format!("--max-age={}", since.max(0));
        let ranges: Vec<String> = lines
            .iter()
            .map(|line| format!("-L{line},{line}"))
            .collect();
        let mut arguments = vec!["blame", "--line-porcelain", "-w", &max_age];
        arguments.extend(ranges.iter().map(String::as_str));
        arguments.extend([commit.as_str(), "--", path]);
        let git = self.git().clone().setting("core.quotePath", "false");
        let output = git.run(&arguments, b"").await?;
        // Each record opens with `commit old-line new-line`, and ends with the line itself after a tab.
        let (mut origins, mut current) = (Vec::new(), None::<LineOrigin>);
        for row in output.split(|byte| *byte == b'\n') {
            let row = path_text(row);
            let (key, value) = row.split_once(' ').unwrap_or((&row, ""));
            match (key, &mut current) {
                _ if row.starts_with('\t') => origins.extend(current.take()),
                ("boundary", _) => current = None,
                ("filename", Some(origin)) => value.clone_into(&mut origin.path),
                (_, None) => {
                    let line = value.split(' ').next().and_then(|line| line.parse().ok());
                    current = Sha::parse(key).zip(line).map(|(commit, line)| LineOrigin {
                        commit,
                        path: String::new(),
                        line,
                    });
                }
                _ => {}
            }
        }
        Ok(origins)
    }
}
