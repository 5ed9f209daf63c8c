//! Which specialists have work in a change.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::domain::names::{PathName, is_noise_by_name};
use crate::domain::{AGENTS_MD, ChangedFile, Globs, LineKind, Reviewer, STANDARDS, Tier};

/// So many files leaving a top-level directory, with none changed or added there, count as its move or removal.
const DIRECTORY_FILES: usize = 2;

/// `all_files` includes those that the filter left out.
pub fn panel<'a>(
    tier: Tier,
    reviewers: &'a [Reviewer],
    all_files: &[Arc<ChangedFile>],
    rules_apply: bool,
) -> Vec<&'a Reviewer> {
    let joins = |reviewer: &&Reviewer| {
        reviewer.tiers.contains(&tier) && work_for(reviewer, all_files, rules_apply).is_ok()
    };
    reviewers.iter().filter(joins).collect()
}

/// What in the change calls for this reviewer, or why nothing does. `None` means that every change does.
pub(super) fn work_for(
    reviewer: &Reviewer,
    files: &[Arc<ChangedFile>],
    rules_apply: bool,
) -> Result<Option<String>, &'static str> {
    let covered = covered_path(reviewer, files);
    match reviewer.name.as_str() {
        STANDARDS if !rules_apply => Err("no rule applies to the changed files"),
        STANDARDS => covered.map(|_| Some("a rule applies to a changed file".to_owned())),
        AGENTS_MD if covered.is_err() && changes_how_to_work(files) => Ok(Some(
            "the tooling, layout or required variables change".to_owned(),
        )),
        _ => covered.map(|path| path.map(|path| format!("{path} matches its paths"))),
    }
}

fn covered_path<'a>(
    reviewer: &Reviewer,
    files: &'a [Arc<ChangedFile>],
) -> Result<Option<&'a str>, &'static str> {
    // Patterns are checked when a reviewer is loaded. Should a bad one get here, too much review is the safe side.
    let globs = Globs::new(&reviewer.paths).ok();
    let Some(globs) = globs.filter(|_| !reviewer.paths.is_empty()) else {
        return Ok(None);
    };
    // The manifests and Dockerfiles of somebody else's code say nothing about this project.
    let own = |file: &&Arc<ChangedFile>| {
        !(PathName::of(&file.path).is_vendored() && is_noise_by_name(file))
    };
    let mut paths = files.iter().filter(own).flat_map(|file| file.paths());
    let path = paths.find(|path| globs.matches(path));
    path.map(Some).ok_or("no changed file matches its paths")
}

fn changes_how_to_work(files: &[Arc<ChangedFile>]) -> bool {
    files
        .iter()
        .any(|file| swaps_lock_file(file) || adds_variable(file))
        || empties_directory(files)
}

fn swaps_lock_file(file: &ChangedFile) -> bool {
    let comes_or_goes = file.old.is_none() || file.new.is_none() || file.old_path != file.path;
    let mut names = file.paths().map(PathName::of);
    comes_or_goes && names.any(|name| name.is_lock_file() && !name.is_vendored())
}

/// A variable that is commented out is optional, and one whose value changes is not new.
fn adds_variable(file: &ChangedFile) -> bool {
    let names = |kind: LineKind| -> HashSet<&str> {
        let lines = file.lines().filter(|line| line.kind == kind);
        lines
            .filter_map(|line| Some(line.text.split_once('=')?.0.trim()))
            .filter(|name| !name.starts_with('#'))
            .collect()
    };
    PathName::of(&file.path).is_environment_example()
        && !names(LineKind::Added).is_subset(&names(LineKind::Removed))
}

fn empties_directory(files: &[Arc<ChangedFile>]) -> bool {
    fn top(path: &str) -> Option<&str> {
        path.split_once('/').map(|(top, _)| top)
    }
    let present = files.iter().filter(|file| file.new.is_some());
    let still_there: HashSet<_> = present.filter_map(|file| top(&file.path)).collect();
    let mut departures: HashMap<&str, usize> = HashMap::new();
    for directory in files.iter().filter_map(|file| top(&file.old_path)) {
        if !still_there.contains(directory) {
            *departures.entry(directory).or_default() += 1;
        }
    }
    departures.values().any(|&count| count >= DIRECTORY_FILES)
}
