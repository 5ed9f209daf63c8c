//! What an evaluation has done and spent so far, a line at a time, so that a later one can go on from there.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::matching::Pairs;
use super::review::{CaseReview, Cost};
use crate::domain::SetupError;
use crate::io::lock;
use crate::report;

const NAME: &str = "journal.jsonl";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JournalEntry {
    /// Written for each model call, so that a review which is killed still counts against the budget.
    Spent(String, Cost),
    Reviewed(String, CaseReview),
    Judged(String, Pairs),
}

/// Everything in it is filed under a key.
#[derive(Clone)]
pub struct Journal(Arc<Mutex<JournalState>>);

struct JournalState {
    file: File,
    spent: HashMap<String, Cost>,
    reviews: HashMap<String, CaseReview>,
    judgements: HashMap<String, Pairs>,
    failure: Option<String>,
}

/// A child process that is being started shares the open file, and would keep the lock for a moment.
impl Drop for JournalState {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

impl JournalState {
    fn apply(&mut self, entry: JournalEntry) {
        match entry {
            JournalEntry::Spent(key, cost) => {
                let total = self.spent.entry(key).or_default();
                *total = *total + cost;
            }
            JournalEntry::Reviewed(key, review) => drop(self.reviews.insert(key, review)),
            JournalEntry::Judged(key, pairs) => drop(self.judgements.insert(key, pairs)),
        }
    }
}

impl Journal {
    pub fn open(directory: &Path, fresh: bool) -> Result<Self, SetupError> {
        let path = directory.join(NAME);
        let refuse = |error: std::io::Error| {
            SetupError(format!(
                "{} cannot be written ({error}). Choose another directory with --out.",
                path.display()
            ))
        };
        fs::create_dir_all(directory).map_err(refuse)?;
        report::claim(directory);
        let mut options = File::options();
        options.read(true).append(true).create(true);
        options.custom_flags(rustix::fs::OFlags::NOFOLLOW.bits().cast_signed());
        let mut file = options.open(&path).map_err(refuse)?;
        // Where the file system has no locks, we do without.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(SetupError(format!(
                "Another evaluation is using {}. Wait for it, or choose another directory with --out.",
                directory.display()
            )));
        }
        let mut bytes = Vec::new();
        if !fresh {
            file.read_to_end(&mut bytes).map_err(refuse)?;
        }
        // A kill can leave half a line, which the next one must not be joined to.
        let whole = memchr::memrchr(b'\n', &bytes).map_or(0, |end| end + 1);
        file.set_len(whole as u64).map_err(refuse)?;
        let mut state = JournalState {
            file,
            spent: HashMap::new(),
            reviews: HashMap::new(),
            judgements: HashMap::new(),
            failure: None,
        };
        let lines = bytes[..whole].split(|byte| *byte == b'\n');
        lines
            .filter_map(|line| serde_json::from_slice(line).ok())
            .for_each(|entry| state.apply(entry));
        Ok(Self(Arc::new(Mutex::new(state))))
    }

    fn state(&self) -> MutexGuard<'_, JournalState> {
        lock(&self.0)
    }

    /// A failure is kept for `check`, since a listener for events cannot report one.
    pub(super) fn write(&self, entry: JournalEntry) {
        let mut line = serde_json::to_vec(&entry).expect("an entry has only text keys");
        line.push(b'\n');
        let mut state = self.state();
        if let Err(error) = state.file.write_all(&line) {
            state.failure = Some(error.to_string());
        }
        state.apply(entry);
    }

    pub(super) fn check(&self) -> Result<()> {
        match &self.state().failure {
            Some(failure) => {
                bail!("{NAME} cannot be written ({failure}), so further work would be lost.")
            }
            None => Ok(()),
        }
    }

    pub(super) fn spent(&self, key: &str) -> Cost {
        self.state().spent.get(key).copied().unwrap_or_default()
    }

    pub(super) fn review(&self, key: &str) -> Option<CaseReview> {
        self.state().reviews.get(key).cloned()
    }

    pub(super) fn judgement(&self, key: &str) -> Option<Pairs> {
        self.state().judgements.get(key).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::eval::review::CaseStatus;

    #[test]
    fn a_journal_cut_at_any_byte_keeps_its_whole_lines_and_takes_more() {
        let directory = tempfile::tempdir().unwrap();
        let (path, open) = (directory.path().join(NAME), || {
            Journal::open(directory.path(), false).unwrap()
        });
        let spent = |usd| {
            JournalEntry::Spent(
                "a".to_owned(),
                Cost {
                    usd,
                    unpriced_tokens: 0,
                },
            )
        };
        let review = CaseReview::ended(CaseStatus::Failed("zu früh".to_owned()));
        open().write(spent(1.0));
        let first = fs::read(&path).unwrap().len();
        open().write(JournalEntry::Reviewed("a".to_owned(), review.clone()));
        let bytes = fs::read(&path).unwrap();
        for length in first..=bytes.len() {
            fs::write(&path, &bytes[..length]).unwrap();
            open().write(spent(0.5));
            let journal = open();
            assert_eq!(journal.spent("a").usd, 1.5);
            assert_eq!(
                journal.review("a"),
                (length == bytes.len()).then(|| review.clone())
            );
        }
        assert_eq!(
            Journal::open(directory.path(), true)
                .unwrap()
                .spent("a")
                .usd,
            0.0
        );
    }

    #[test]
    fn two_evaluations_cannot_share_a_journal() {
        let directory = tempfile::tempdir().unwrap();
        let _first = Journal::open(directory.path(), false).unwrap();
        let refusal = Journal::open(directory.path(), true).err().unwrap();
        assert!(refusal.0.contains("Another evaluation"));
    }
}
