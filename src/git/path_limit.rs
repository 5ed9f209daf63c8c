//! Limits a local change to the paths that a person named.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::process::Git;
use super::tree::path_text;
use crate::domain::{SetupError, Sha};

const COMPARE: [&str; 4] = ["diff-tree", "-r", "-z", "--no-renames"];

/// A base that differs from `head` only within `paths`, as a tree, and the changed files that this hides.
///
/// The base is altered and not the head, so that reviewers read the other files as they are now.
/// `git` must have an index that may be overwritten.
pub(super) async fn limit_to_paths(
    git: &Git,
    (base, head): (&Sha, &Sha),
    directory: &Path,
    paths: &[String],
) -> Result<(Sha, Vec<String>)> {
    let (base, head) = (base.as_str(), head.as_str());
    let in_directory = git.clone().within(directory);
    for path in paths {
        let exists = !path.is_empty() && directory.join(path).symlink_metadata().is_ok();
        let changes = differences(&in_directory, [base, head], std::slice::from_ref(path));
        // A file that the change deletes is no longer there.
        if !exists && changes.await.unwrap_or_default().is_empty() {
            bail!(SetupError(format!(
                "\"{path}\" is not a file or folder here. Give a path, a range of commits such as main..HEAD, \
                 or the URL of a merge request, such as https://gitlab.example.com/group/project/-/merge_requests/1."
            )));
        }
    }
    let listed = differences(&in_directory, [base, head], paths)
        .await
        .context(SetupError::new(
            "Each path must be inside this repository. Git said",
        ))?;

    // Each difference is ":OLD_MODE NEW_MODE OLD_ID NEW_ID STATUS" and a path. Mode 0 removes an entry.
    let mut old_entries = Vec::new();
    let fields: Vec<&[u8]> = listed.split(|byte| *byte == 0).collect();
    for [difference, path] in fields.as_chunks::<2>().0 {
        let words: Vec<&str> = str::from_utf8(difference)?.split([':', ' ']).collect();
        let ["", mode, _, id, ..] = words[..] else {
            bail!("git described a difference as {words:?}");
        };
        old_entries.extend([format!("{mode} {id}\t").as_bytes(), path, b"\0"].concat());
    }
    git.text(&["read-tree", head]).await?;
    git.run(&["update-index", "-z", "--index-info"], &old_entries)
        .await?;
    let tree = git.text(&["write-tree", "--missing-ok"]).await?;

    let hidden = [&COMPARE[..], &["--name-only", base, &tree]].concat();
    let hidden = git.run(&hidden, b"").await?;
    let hidden = hidden
        .split(|byte| *byte == 0)
        .filter(|path| !path.is_empty());
    let tree = Sha::parse(&tree).context("git did not name the limited tree")?;
    Ok((tree, hidden.map(path_text).collect()))
}

async fn differences(git: &Git, commits: [&str; 2], paths: &[String]) -> Result<Vec<u8>> {
    let mut arguments = [&COMPARE[..], &commits, &["--"]].concat();
    arguments.extend(paths.iter().map(String::as_str));
    git.run(&arguments, b"").await
}
