//! Makes a change out of two sets of files, with no repository behind them.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use anyhow::{Result, bail};

use super::Repository;
use super::store::ObjectStore;
use crate::config::Environment;
use crate::domain::{BlobKind, Change, Sha};

/// Whole contents by path.
pub type Snapshot = BTreeMap<String, String>;

impl Repository {
    /// A file that starts with `#!` is executable.
    pub async fn for_snapshots(
        [base, head]: [&Snapshot; 2],
        scratch: &Path,
        env: &Environment,
    ) -> Result<(Self, Change)> {
        let mut stream = String::new();
        for (mark, files) in [(1, base), (2, head)] {
            stream += "commit refs/heads/change\n";
            writeln!(
                stream,
                "mark :{mark}\ncommitter <> 0 +0000\ndata 0\ndeleteall"
            )?;
            for (path, text) in files {
                let kind = match text.starts_with("#!") {
                    true => BlobKind::Executable,
                    false => BlobKind::File,
                };
                let path = path
                    .replace('\\', r"\\")
                    .replace('"', "\\\"")
                    .replace('\n', r"\n");
                writeln!(stream, "M {} inline \"{path}\"", kind.mode())?;
                writeln!(stream, "data {}\n{text}", text.len())?;
            }
            writeln!(stream, "\nget-mark :{mark}")?;
        }
        let repository = Self::new(ObjectStore::create(scratch, None, env)?, None);
        let output = repository
            .git()
            .run(&["fast-import", "--quiet"], stream.as_bytes())
            .await?;
        let commits: Vec<Sha> = String::from_utf8_lossy(&output)
            .lines()
            .filter_map(Sha::parse)
            .collect();
        let [base, head] = &commits[..] else {
            bail!("git fast-import did not name its two commits");
        };
        let change = repository.change(base, head).await?;
        Ok((repository, change))
    }
}
