//! Has git compare texts that are not blobs, any number of them in one process.

use std::fs;

use anyhow::Result;
use tempfile::TempDir;

use super::Repository;
use super::change::{DIFF_OPTIONS, MAX_LINE_BYTES};
use super::process::GitError;
use crate::domain::Hunk;
use crate::domain::diff::HunkParser;

pub(super) struct Comparison<'a> {
    repository: &'a Repository,
    directory: TempDir,
    pairs: usize,
}

impl<'a> Comparison<'a> {
    pub fn new(repository: &'a Repository) -> Result<Self> {
        let directory = repository.0.store.temporary_directory()?;
        for side in ["old", "new"] {
            fs::create_dir(directory.path().join(side))?;
        }
        Ok(Self {
            repository,
            directory,
            pairs: 0,
        })
    }

    pub fn add(&mut self, old: &str, new: &str) -> Result<()> {
        if old != new {
            let path = |side: &str| self.directory.path().join(format!("{side}/{}", self.pairs));
            fs::write(path("old"), old)?;
            fs::write(path("new"), new)?;
        }
        self.pairs += 1;
        Ok(())
    }

    /// The hunks of each pair, in the order of adding.
    pub async fn hunks(self) -> Result<Vec<Vec<Hunk>>> {
        if self.pairs == 0 {
            return Ok(Vec::new());
        }
        let git = self.repository.git().clone().within(self.directory.path());
        let command = ["diff", "--no-index", "--no-renames", "--text"];
        let mut process = git.spawn(&[&command[..], &DIFF_OPTIONS, &["old", "new"]].concat())?;
        let mut parsers: Vec<_> = (0..self.pairs).map(|_| HunkParser::default()).collect();
        let (mut current, mut line) = (0, Vec::new());
        while process
            .stdout
            .field(b'\n', MAX_LINE_BYTES, &mut line)
            .await?
        {
            if line.starts_with(b"diff --git ") {
                let header = String::from_utf8_lossy(&line);
                current = header.rsplit('/').next().unwrap_or_default().parse()?;
            } else if let Some(parser) = parsers.get_mut(current) {
                parser.feed(&line);
            }
        }
        // Exit 1 without a message only says that there are differences.
        let differs = |failed: &GitError| failed.code == Some(1) && failed.stderr.is_empty();
        match process.finish().await {
            Err(error) if !error.downcast_ref().is_some_and(differs) => Err(error),
            _ => Ok(parsers.into_iter().map(HunkParser::finish).collect()),
        }
    }
}
