//! How much review a change gets.

use std::sync::Arc;

use crate::domain::names::PathName;
use crate::domain::{ChangedFile, Globs, Tier, counted};

const TRIVIAL_LINES: usize = 10;
const LITE_LINES: usize = 100;
const LITE_FILES: usize = 20;

/// The tier of the files that passed the filter, and the reason for it.
pub fn tier(files: &[Arc<ChangedFile>], sensitive: &Globs) -> (Tier, String) {
    if let Some(path) = files
        .iter()
        .find_map(|file| sensitive_path(file, sensitive))
    {
        return (Tier::Full, format!("{path} is a sensitive path"));
    }
    let lines: usize = files.iter().map(|file| file.changed_lines()).sum();
    let tier = if files.len() > LITE_FILES || lines > LITE_LINES {
        Tier::Full
    } else if lines > TRIVIAL_LINES {
        Tier::Lite
    } else {
        Tier::Trivial
    };
    let (lines, files) = (counted(lines, "changed line"), counted(files.len(), "file"));
    (tier, format!("{lines} in {files}"))
}

pub(super) fn sensitive_path<'a>(file: &'a ChangedFile, sensitive: &Globs) -> Option<&'a str> {
    file.paths()
        .find(|path| PathName::of(path).is_sensitive() || sensitive.matches(path))
}
