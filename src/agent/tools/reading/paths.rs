//! `list_files`, the globs that it shares with `search`, and help with a mistyped path.

use std::collections::BTreeMap;

use super::{Answer, RepositoryTools, ToolArguments, failure};
use crate::domain::{Globs, Side, counted};
use crate::sanitize::fence;

const MAX_PATHS: usize = 200;
const MAX_SUGGESTIONS: usize = 3;
pub(super) const NO_FILE_MATCHES: &str =
    "No file matches. A glob is like a line of .gitignore: `*.py`, `src/` or `src/**/test_*`.";

impl RepositoryTools {
    pub(super) async fn list_files(&self, arguments: ToolArguments<'_>) -> Answer {
        let glob = arguments.path("glob")?.unwrap_or_default();
        let paths = self.matching_paths(glob).await?;
        Ok(match paths.len() {
            0 => NO_FILE_MATCHES.into(),
            1..=MAX_PATHS => fence(&paths.join("\n")),
            count => format!(
                "{count} files match, so directories are folded. For more, give a narrower `glob`.\n{}",
                fence(&folded(&paths))
            ),
        })
    }

    /// The files of the head that match. An empty glob matches all.
    pub(super) async fn matching_paths(&self, glob: &str) -> Result<Vec<String>, String> {
        let all = self.repository.list(&self.change.head, "").await;
        let mut paths = all.map_err(failure)?;
        // A name such as `app/[id]` is meant as it stands.
        let below = format!("{glob}/");
        if paths.iter().any(|path| path.starts_with(&below)) {
            paths.retain(|path| path.starts_with(&below));
        } else if !glob.is_empty() {
            let globs = Globs::new(&[glob])
                .map_err(|_| "The glob is not valid. Write it like `src/**/*.py`.")?;
            paths.retain(|path| globs.matches(path));
        }
        Ok(paths)
    }

    pub(super) async fn no_such_path(&self, side: Side, path: &str) -> String {
        let paths = self
            .repository
            .list(self.change.commit(side), "")
            .await
            .unwrap_or_default();
        let near = suggestions(path, paths.iter().map(String::as_str));
        format!(
            "There is no such path. Paths start at the repository's root; list_files shows them.{near}"
        )
    }
}

/// The deepest directory that holds all the paths, with its last slash. The root is empty.
pub(super) fn shared_directory(paths: &[String]) -> &str {
    let first = paths.first().map_or("", String::as_str);
    let mut parents = first.rmatch_indices('/').map(|(at, _)| &first[..=at]);
    parents
        .find(|parent| paths.iter().all(|path| path.starts_with(parent)))
        .unwrap_or_default()
}

/// The entries of the deepest directory that holds all the paths, its subdirectories first.
fn folded(paths: &[String]) -> String {
    let shared = shared_directory(paths).len();
    let (mut directories, mut files) = (BTreeMap::<&str, usize>::new(), Vec::new());
    for path in paths {
        match path[shared..].find('/') {
            Some(at) => *directories.entry(&path[..=shared + at]).or_default() += 1,
            None => files.push(path),
        }
    }
    let left_out = (directories.len() + files.len()).saturating_sub(MAX_PATHS);
    let directories = directories
        .into_iter()
        .map(|(name, count)| format!("{name} ({})", counted(count, "file")));
    let mut lines: Vec<String> = directories
        .chain(files.into_iter().cloned())
        .take(MAX_PATHS)
        .collect();
    if left_out > 0 {
        lines.push(format!("and {left_out} more"));
    }
    lines.join("\n")
}

/// Paths whose file name is the wanted one, or nearly.
pub(super) fn suggestions<'a>(wanted: &str, paths: impl Iterator<Item = &'a str>) -> String {
    const MAX_TYPOS: usize = 2;
    const MAX_COMPARED: usize = 500;
    let name = |path: &str| path.rsplit('/').next().unwrap_or_default().to_lowercase();
    let wanted_name = name(wanted);
    let mut near: Vec<(usize, &str)> = paths
        .filter_map(|path| {
            let name = name(path);
            let comparable = name.len().abs_diff(wanted_name.len()) <= MAX_TYPOS;
            let typos = comparable.then(|| strsim::levenshtein(&name, &wanted_name))?;
            (typos <= MAX_TYPOS).then_some((typos, path))
        })
        .collect();
    near.sort_unstable();
    near.truncate(MAX_COMPARED);
    near.sort_by_cached_key(|&(typos, path)| (typos, strsim::levenshtein(path, wanted)));
    let best: Vec<&str> = near
        .iter()
        .take(MAX_SUGGESTIONS)
        .map(|(_, path)| *path)
        .collect();
    if best.is_empty() {
        String::new()
    } else {
        format!(" Did you mean:\n{}", fence(&best.join("\n")))
    }
}
