//! Applies suggestions to the files of a work tree. It runs no git command, so it cannot stage or commit.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::splice::{Suggestion, splice};
use super::{Handoff, OpenFinding};
use crate::domain::{SetupError, Version};
use crate::forge::project::ProjectHost;
use crate::git::MAX_FILE_BYTES;
use crate::io::atomic::{self, Existing};
use crate::io::net;
use crate::sanitize::one_line;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FixOutcome {
    Applied {
        line: usize,
    },
    AlreadyApplied,
    /// With the reason, which completes "not applied, because".
    NotApplied(String),
}

/// The findings whose ids start with `ids`. With `all`, every one that has a suggestion and an unresolved thread.
pub fn choose<'a>(
    handoff: &'a Handoff,
    ids: &[String],
    all: bool,
) -> Result<Vec<&'a OpenFinding>, SetupError> {
    let offered = handoff
        .findings
        .iter()
        .filter(|open| open.finding.suggestion.is_some());
    if all {
        return Ok(offered.filter(|open| !open.is_resolved).collect());
    }
    let wrong = |cause: String| {
        let line = |open: &OpenFinding| {
            let finding = &open.finding;
            format!(
                "\n  {}  {}",
                finding.id,
                one_line(&format!(
                    "{}:{}  {}",
                    finding.path, finding.line, finding.title
                ))
            )
        };
        SetupError(match offered.clone().map(line).collect::<String>() {
            list if list.is_empty() => format!("{cause} No open finding has a suggestion."),
            list => format!("{cause} Pass --all, or the IDs of some of these:{list}"),
        })
    };
    if ids.is_empty() {
        return Err(wrong("No suggestion was chosen.".to_owned()));
    }
    let is_named = |open: &OpenFinding, id: &str| {
        !id.is_empty() && open.finding.id.starts_with(&id.to_lowercase())
    };
    for id in ids {
        match offered.clone().filter(|open| is_named(open, id)).count() {
            1 => {}
            0 => {
                return Err(wrong(format!(
                    "No open finding with a suggestion has the ID \"{id}\"."
                )));
            }
            _ => {
                return Err(wrong(format!(
                    "The IDs of several findings start with \"{id}\"."
                )));
            }
        }
    }
    Ok(offered
        .filter(|open| ids.iter().any(|id| is_named(open, id)))
        .collect())
}

/// All that is needed from the host is read before the first file is written.
pub async fn apply<'a>(
    host: &dyn ProjectHost,
    handoff: &Handoff,
    chosen: &[&'a OpenFinding],
    root: &Path,
) -> Result<Vec<(&'a OpenFinding, FixOutcome)>> {
    let merge_request = &handoff.merge_request;
    let versions = host.versions(merge_request).await?;
    let mut by_file: BTreeMap<&str, (Vec<&OpenFinding>, Vec<Suggestion>)> = BTreeMap::new();
    for &open in chosen {
        let finding = &open.finding;
        let came_before = |version: &&Version| version.created_at <= open.posted_at;
        let reviewed = match versions.iter().rfind(came_before).or(versions.first()) {
            Some(version) if is_inside(&finding.path) => {
                host.file_at(merge_request.project_id, &version.refs.head, &finding.path)
                    .await?
            }
            _ => None,
        };
        let (findings, suggestions) = by_file.entry(&finding.path).or_default();
        findings.push(open);
        suggestions.push(Suggestion {
            finding,
            reviewed: reviewed.unwrap_or_default(),
        });
    }
    let mut results = Vec::new();
    for (path, (findings, suggestions)) in by_file {
        let outcomes = edit(root, path, &suggestions)
            .unwrap_or_else(|why| vec![FixOutcome::NotApplied(why); findings.len()]);
        results.extend(findings.into_iter().zip(outcomes));
    }
    Ok(results)
}

fn edit(root: &Path, path: &str, suggestions: &[Suggestion]) -> Result<Vec<FixOutcome>, String> {
    let file = plain_file(root, path)?;
    let before = net::read_file(&file, MAX_FILE_BYTES as usize)
        .map_err(|error| format!("the file cannot be read: {error}"))?;
    let (after, outcomes) = splice(&before, suggestions)?;
    if after != before {
        atomic::write(&file, after, Existing::Replace)
            .map_err(|error| error.0.trim_end_matches('.').to_owned())?;
    }
    Ok(outcomes)
}

fn is_inside(path: &str) -> bool {
    path.split('/')
        .all(|name| !matches!(name, "" | "." | "..") && !name.eq_ignore_ascii_case(".git"))
}

/// The file at that path of the work tree, if no step of the way is a link.
fn plain_file(root: &Path, path: &str) -> Result<PathBuf, String> {
    if !is_inside(path) {
        return Err("its path leads out of the work tree".to_owned());
    }
    let mut file = root.to_owned();
    for name in path.split('/') {
        file.push(name);
        if file.is_symlink() {
            return Err(format!("{name} is a symbolic link"));
        }
    }
    match file.is_file() {
        true => Ok(file),
        false => {
            Err("this work tree has no such file. Check out the merge request's branch".to_owned())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_a_plain_file_inside_the_work_tree_may_be_written() {
        let folder = tempfile::tempdir().unwrap();
        let (root, outside) = (
            folder.path().join("tree"),
            folder.path().join("outside.txt"),
        );
        fs::create_dir_all(root.join(".git")).unwrap();
        for file in [&outside, &root.join(".git/config"), &root.join("a.txt")] {
            fs::write(file, "text").unwrap();
        }
        symlink(&outside, root.join("link.txt")).unwrap();
        symlink(folder.path(), root.join("up")).unwrap();
        assert_eq!(plain_file(&root, "a.txt"), Ok(root.join("a.txt")));
        for path in [
            "../outside.txt",
            outside.to_str().unwrap(),
            ".git/config",
            "link.txt",
            "up/outside.txt",
            "gone.txt",
            "",
        ] {
            assert!(plain_file(&root, path).is_err(), "{path}");
        }
    }
}
