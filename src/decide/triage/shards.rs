//! Portions a change that no model could read at once.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::tier::sensitive_path;
use crate::domain::diff::{numbered_len, split};
use crate::domain::names::PathName;
use crate::domain::{ChangedFile, Globs, directory_of};

/// The riskiest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Risk {
    Sensitive,
    Migration,
    Code,
    Test,
    Prose,
}

/// Shards whose `numbered` diffs add up to at most `max_bytes`, the riskiest first.
///
/// A directory stays together where it can, and a test follows its code. Only a line that is longer
/// than `max_bytes` makes a shard too large, and it is alone there.
pub fn shards(
    files: &[Arc<ChangedFile>],
    max_bytes: usize,
    sensitive: &Globs,
) -> Vec<Vec<Arc<ChangedFile>>> {
    let mut directories = by_directory(files);
    directories.sort_by_cached_key(|units| {
        units
            .iter()
            .flatten()
            .map(|file| risk(file, sensitive))
            .min()
    });
    let mut packer = Packer {
        shards: Vec::new(),
        room: 0,
        max_bytes,
    };
    for units in directories {
        packer.keep_together(units.iter().flatten().map(|file| numbered_len(file)).sum());
        for unit in units {
            packer.keep_together(unit.iter().map(|file| numbered_len(file)).sum());
            unit.into_iter().for_each(|file| packer.add(file));
        }
    }
    packer.shards
}

/// A file, followed by its tests.
type Unit<'a> = Vec<&'a Arc<ChangedFile>>;

fn by_directory(files: &[Arc<ChangedFile>]) -> Vec<Vec<Unit<'_>>> {
    let (tests, code): (Vec<_>, Vec<_>) = files
        .iter()
        .partition(|file| PathName::of(&file.path).is_test());
    let mut units: Vec<Unit> = code.into_iter().map(|file| vec![file]).collect();
    let mut subjects = HashMap::new();
    for (index, unit) in units.iter().enumerate() {
        for key in subject_keys(&unit[0].path) {
            subjects.entry(key).or_insert(index);
        }
    }
    for test in tests {
        match subject_keys(&test.path)
            .iter()
            .find_map(|key| subjects.get(key))
        {
            Some(&index) => units[index].push(test),
            None => units.push(vec![test]),
        }
    }
    let mut directories: BTreeMap<&str, Vec<Unit>> = BTreeMap::new();
    for unit in units {
        directories
            .entry(directory_of(&unit[0].path))
            .or_default()
            .push(unit);
    }
    directories.into_values().collect()
}

/// Where a test's code may be, the likeliest first: beside it, in a directory of the same name, anywhere.
fn subject_keys(path: &str) -> [String; 3] {
    let (subject, directory) = (PathName::of(path).subject(), directory_of(path));
    let parent = directory.rsplit('/').next().unwrap_or_default();
    [
        format!("/{directory}/{subject}"),
        format!("{parent}/{subject}"),
        subject,
    ]
}

fn risk(file: &ChangedFile, sensitive: &Globs) -> Risk {
    let name = PathName::of(&file.path);
    if sensitive_path(file, sensitive).is_some() {
        Risk::Sensitive
    } else if name.is_migration() {
        Risk::Migration
    } else if name.is_test() {
        Risk::Test
    } else if name.is_prose() {
        Risk::Prose
    } else {
        Risk::Code
    }
}

struct Packer {
    shards: Vec<Vec<Arc<ChangedFile>>>,
    /// What the last shard can still take.
    room: usize,
    max_bytes: usize,
}

impl Packer {
    /// Closes the last shard if the next `bytes` would be cut by its end but fit a new one.
    /// Each shard costs a whole panel, so one that is less than half full stays open.
    fn keep_together(&mut self, bytes: usize) {
        if bytes > self.room && bytes <= self.max_bytes && self.room <= self.max_bytes / 2 {
            self.room = 0;
        }
    }

    fn add(&mut self, file: &Arc<ChangedFile>) {
        let bytes = numbered_len(file);
        if bytes <= self.max_bytes {
            return self.place(Arc::clone(file), bytes);
        }
        for part in split(file, self.max_bytes) {
            let bytes = numbered_len(&part);
            self.place(Arc::new(part), bytes);
        }
    }

    fn place(&mut self, file: Arc<ChangedFile>, bytes: usize) {
        match self.shards.last_mut() {
            Some(shard) if bytes <= self.room => shard.push(file),
            _ => {
                self.shards.push(vec![file]);
                self.room = self.max_bytes;
            }
        }
        self.room = self.room.saturating_sub(bytes);
    }
}
