//! Finds the files that speak for a change: those of a given name at the root and above each changed path.

use std::collections::BTreeSet;

use anyhow::Result;

use super::PluginContext;
use crate::domain::{directory_of, joined_path};

/// For each directory of the target branch that has any, its files with one of `names` in any letter case.
/// The shallowest directory comes first, and its files are in the order of `names`.
pub async fn files_named(context: PluginContext<'_>, names: &[&str]) -> Result<Vec<Vec<String>>> {
    let mut directories = BTreeSet::from([(0, "")]);
    for path in context.change.files.iter().flat_map(|file| file.paths()) {
        let mut directory = directory_of(path);
        while !directory.is_empty() && directories.insert((directory.split('/').count(), directory))
        {
            directory = directory_of(directory);
        }
    }
    let mut found = Vec::new();
    for (_, directory) in directories {
        let present = context
            .repository
            .file_names(context.target, directory)
            .await?;
        let mut paths = Vec::new();
        for name in names {
            let alike = present
                .iter()
                .filter(|file| file.eq_ignore_ascii_case(name));
            paths.extend(alike.map(|file| joined_path(directory, file)));
        }
        found.extend((!paths.is_empty()).then_some(paths));
    }
    Ok(found)
}
