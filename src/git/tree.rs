//! Finds paths in a commit by walking its trees here, so that no path is ever syntax to git.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};

use super::{Repository, lock};
use crate::config::is_tribunal_name;
use crate::domain::{BlobKind, Sha};

/// Longer than any path that a file system takes.
pub(super) const MAX_PATH_BYTES: usize = 16 * 1024;

#[derive(Clone)]
pub(super) struct TreeEntry {
    pub id: Sha,
    /// None for a directory.
    pub kind: Option<BlobKind>,
}

type Directory = HashMap<String, TreeEntry>;

#[derive(Default)]
pub(super) struct Cache {
    roots: Mutex<HashMap<Sha, Sha>>,
    directories: Mutex<HashMap<Sha, Arc<Directory>>>,
}

impl Repository {
    /// The full paths of all files below `directory`; `""` is the root.
    pub async fn list(&self, commit: &Sha, directory: &str) -> Result<Vec<String>> {
        let Some(TreeEntry { id, kind: None }) = self.entry(commit, directory).await? else {
            return Ok(Vec::new());
        };
        let prefix: String = components(directory).flat_map(|name| [name, "/"]).collect();
        let mut process = self
            .git()
            .spawn(&["ls-tree", "-r", "-z", "--name-only", id.as_str()])?;
        let (mut paths, mut name) = (Vec::new(), Vec::new());
        while process.stdout.field(0, MAX_PATH_BYTES, &mut name).await? {
            paths.push([prefix.as_str(), &path_text(&name)].concat());
        }
        process.finish().await?;
        Ok(paths)
    }

    /// The files that are named after Tribunal at the root, or lie below a directory that is. They are sorted.
    pub async fn tribunal_paths(&self, commit: &Sha) -> Result<Vec<String>> {
        let root = self.directory(&self.root(commit).await?).await?;
        let mut paths = Vec::new();
        for (name, entry) in root.iter().filter(|(name, _)| is_tribunal_name(name)) {
            match entry.kind {
                Some(_) => paths.push(name.clone()),
                None => paths.extend(self.list(commit, name).await?),
            }
        }
        paths.sort_unstable();
        Ok(paths)
    }

    /// The submodules, and the links that look like directories, behind which `list` misses files of `directory`.
    pub async fn detours(&self, commit: &Sha, directory: &str) -> Result<Vec<String>> {
        let ends = directory.match_indices('/').map(|(slash, _)| slash);
        let above = ends.chain([directory.len()]);
        let above = above.map(|end| directory[..end].to_owned());
        let mut detours = Vec::new();
        for path in above.chain(self.list(commit, directory).await?) {
            let has_extension = std::path::Path::new(&path).extension().is_some();
            match self
                .entry(commit, &path)
                .await?
                .and_then(|entry| entry.kind)
            {
                Some(BlobKind::Submodule) => detours.push(path),
                Some(BlobKind::Symlink) if !has_extension => detours.push(path),
                _ => {}
            }
        }
        Ok(detours)
    }

    /// The names of the files directly in `directory`, sorted.
    pub async fn file_names(&self, commit: &Sha, directory: &str) -> Result<Vec<String>> {
        let Some(TreeEntry { id, kind: None }) = self.entry(commit, directory).await? else {
            return Ok(Vec::new());
        };
        let directory = self.directory(&id).await?;
        let files = directory.iter().filter(|(_, entry)| entry.kind.is_some());
        let mut names: Vec<String> = files.map(|(name, _)| name.clone()).collect();
        names.sort_unstable();
        Ok(names)
    }

    pub(super) async fn entry(&self, commit: &Sha, path: &str) -> Result<Option<TreeEntry>> {
        let mut entry = TreeEntry {
            id: self.root(commit).await?,
            kind: None,
        };
        for name in components(path) {
            if entry.kind.is_some() {
                return Ok(None);
            }
            match self.directory(&entry.id).await?.get(name) {
                Some(found) => entry = found.clone(),
                None => return Ok(None),
            }
        }
        Ok(Some(entry))
    }

    async fn root(&self, commit: &Sha) -> Result<Sha> {
        if let Some(root) = lock(&self.0.trees.roots).get(commit) {
            return Ok(root.clone());
        }
        let first_line = "tree ".len() + commit.as_str().len();
        let line = self.contents(&[commit], first_line).await?.concat();
        let root = String::from_utf8_lossy(&line)
            .strip_prefix("tree ")
            .and_then(Sha::parse);
        let root = root.with_context(|| format!("{commit} is not a commit"))?;
        lock(&self.0.trees.roots).insert(commit.clone(), root.clone());
        Ok(root)
    }

    async fn directory(&self, id: &Sha) -> Result<Arc<Directory>> {
        if let Some(directory) = lock(&self.0.trees.directories).get(id) {
            return Ok(Arc::clone(directory));
        }
        let parsed = parse_tree(&self.content(id).await?, id.as_str().len() / 2);
        let directory = Arc::new(parsed.with_context(|| format!("git tree {id} is damaged"))?);
        lock(&self.0.trees.directories).insert(id.clone(), Arc::clone(&directory));
        Ok(directory)
    }
}

pub(super) fn components(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split('/').filter(|name| !matches!(*name, "" | "."))
}

/// Each entry is an octal mode, a space, a name, a NUL and the raw bytes of an id.
fn parse_tree(mut bytes: &[u8], id_bytes: usize) -> Option<Directory> {
    let mut directory = Directory::new();
    while !bytes.is_empty() {
        let (mode, rest) = bytes.split_at(memchr::memchr(b' ', bytes)?);
        let (name, rest) = rest[1..].split_at(memchr::memchr(0, &rest[1..])?);
        let (id, rest) = rest[1..].split_at_checked(id_bytes)?;
        let digits = id.iter().flat_map(|byte| [byte >> 4, byte & 15]);
        let hex: String = digits
            .filter_map(|digit| char::from_digit(digit.into(), 16))
            .collect();
        let entry = TreeEntry {
            id: Sha::parse(&hex)?,
            kind: blob_kind(str::from_utf8(mode).ok()?),
        };
        directory.insert(path_text(name), entry);
        bytes = rest;
    }
    Some(directory)
}

/// None for a directory, and for the zeros of a side that does not exist.
pub(super) fn blob_kind(mode: &str) -> Option<BlobKind> {
    let mode = u32::from_str_radix(mode, 8).ok()?;
    match mode & 0o170_000 {
        0o100_000 if mode & 0o100 != 0 => Some(BlobKind::Executable),
        0o100_000 => Some(BlobKind::File),
        0o120_000 => Some(BlobKind::Symlink),
        0o160_000 => Some(BlobKind::Submodule),
        _ => None,
    }
}

/// A path as we spell it everywhere: a byte that is not UTF-8 becomes `\xe9`.
pub(super) fn path_text(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}
