//! Which changed files the target branch declares generated. What the change itself declares does not count.

use std::collections::{BTreeSet, HashMap};
use std::fs;

use anyhow::Result;

use super::Repository;
use super::content::MAX_FILE_BYTES;
use crate::domain::{Blob, BlobKind, Change, ChangedFile, Generated, Sha, clean_text};

const ATTRIBUTES: [&str; 3] = [
    "linguist-generated",
    "gitlab-generated",
    "linguist-vendored",
];
/// A marker may follow a licence header.
const MARKER_LINES: usize = 30;
const MARKER_BYTES: usize = 2048;
const BLOBS_AT_ONCE: usize = 512;

impl Repository {
    /// By the path in the head. A renamed file needs an attribute on both of its names.
    pub async fn generated(
        &self,
        target: &Sha,
        change: &Change,
    ) -> Result<HashMap<String, Generated>> {
        let files = Vec::from_iter(change.files.iter().map(|file| &**file));
        self.generated_files(target, &files).await
    }

    pub(super) async fn generated_files(
        &self,
        target: &Sha,
        files: &[&ChangedFile],
    ) -> Result<HashMap<String, Generated>> {
        let paths: Vec<&str> = files.iter().flat_map(|file| file.paths()).collect();
        let declared = self.attributes(target, &paths).await?;
        let mut found = HashMap::new();
        let mut copies = Vec::new();
        for file in files {
            match (declared.get(&file.path), declared.get(&file.old_path)) {
                (Some(Some(kind)), Some(Some(_))) => {
                    found.insert(file.path.clone(), *kind);
                }
                (None, _) if file.old_path == file.path => {
                    let entry = self.entry(target, &file.path).await?;
                    let regular =
                        entry.filter(|entry| entry.kind.is_some_and(BlobKind::is_regular));
                    copies.extend(regular.map(|entry| (&file.path, entry.id)));
                }
                _ => {}
            }
        }
        for batch in copies.chunks(BLOBS_AT_ONCE) {
            let ids: Vec<&Sha> = batch.iter().map(|(_, id)| id).collect();
            let marked = self.marked(&ids).await?;
            let paths = batch.iter().filter(|(_, id)| marked.contains(id));
            found.extend(paths.map(|(path, _)| (path.to_string(), Generated::Marker)));
        }
        Ok(found)
    }

    /// Those of the paths that the commit itself declares generated, by an attribute or a marker.
    pub async fn generated_among(&self, commit: &Sha, paths: &[&str]) -> Result<BTreeSet<String>> {
        let declared = self.attributes(commit, paths).await?;
        let mut found = BTreeSet::new();
        for &path in paths {
            let is_generated = match (declared.get(path), self.entry(commit, path).await?) {
                (Some(kind), _) => kind.is_some(),
                (None, Some(entry)) => !self.marked(&[&entry.id]).await?.is_empty(),
                (None, None) => false,
            };
            found.extend(is_generated.then(|| path.to_owned()));
        }
        Ok(found)
    }

    async fn marked<'a>(&self, ids: &[&'a Sha]) -> Result<BTreeSet<&'a Sha>> {
        let (mut small, mut marked) = (Vec::new(), BTreeSet::new());
        for (&id, size) in ids.iter().zip(self.sizes(ids).await?) {
            match size {
                Some(bytes) if bytes > MAX_FILE_BYTES => {
                    let blob = Blob {
                        id: id.clone(),
                        kind: BlobKind::File,
                        bytes,
                    };
                    if has_marker(&self.beginning(&blob, MARKER_BYTES).await?) {
                        marked.insert(id);
                    }
                }
                Some(_) => small.push(id),
                None => {}
            }
        }
        let beginnings = small.iter().zip(self.contents(&small, MARKER_BYTES).await?);
        marked.extend(
            beginnings
                .filter(|(_, bytes)| has_marker(bytes))
                .map(|(id, _)| *id),
        );
        Ok(marked)
    }

    /// The paths of which the target's attributes speak. None says that a file is not generated.
    ///
    /// Git applies the rules itself, in a directory that holds nothing but the target's `.gitattributes`.
    async fn attributes(
        &self,
        target: &Sha,
        paths: &[&str],
    ) -> Result<HashMap<String, Option<Generated>>> {
        let stays_inside =
            |path: &&str| path.split('/').all(|name| !matches!(name, "" | "." | ".."));
        let paths: Vec<&str> = paths.iter().copied().filter(stays_inside).collect();
        let parents = paths
            .iter()
            .flat_map(|path| path.match_indices('/').map(|(at, _)| &path[..=at]));
        let rules = self.0.store.temporary_directory()?;
        let mut relevant = false;
        for directory in parents.chain([""]).collect::<BTreeSet<_>>() {
            let name = format!("{directory}.gitattributes");
            if let Some(text) = self.settings_file(target, &name).await? {
                relevant |= ATTRIBUTES.iter().any(|attribute| text.contains(attribute));
                fs::create_dir_all(rules.path().join(directory))?;
                fs::write(rules.path().join(name), text)?;
            }
        }
        let mut declared = HashMap::new();
        if !relevant {
            return Ok(declared);
        }
        let git = self
            .git()
            .clone()
            .within(rules.path())
            .variable("GIT_WORK_TREE", rules.path());
        let arguments = [&["check-attr", "-z", "--stdin"][..], &ATTRIBUTES].concat();
        let answer = git.run(&arguments, paths.join("\0").as_bytes()).await?;
        let answer = String::from_utf8_lossy(&answer);
        let fields: Vec<&str> = answer.split('\0').collect();
        for &[path, attribute, value] in fields.as_chunks().0 {
            let kind = match (attribute, value) {
                ("linguist-vendored", "set" | "true") => Some(Generated::VendoredAttribute),
                ("linguist-vendored", _) => continue,
                (_, "set" | "true") => Some(Generated::Attribute),
                (_, "unset" | "false") => None,
                _ => continue,
            };
            let slot = declared.entry(path.to_owned()).or_insert(kind);
            *slot = slot.or(kind);
        }
        Ok(declared)
    }
}

/// Only the comments that open a file count: a generator's own source has the same words in a string.
fn has_marker(beginning: &[u8]) -> bool {
    const COMMENT_STARTS: [&str; 12] = [
        "//", "#", "/*", "*", "--", "<!--", "<?", ";", "%", "\"\"\"", "(*", "{-",
    ];
    let text = clean_text(beginning).to_ascii_lowercase();
    if !text.contains("generated") {
        return false;
    }
    let lines = text
        .lines()
        .take(MARKER_LINES)
        .map(str::trim)
        .filter(|line| !line.is_empty());
    let comments: Vec<&str> = lines
        .take_while(|line| COMMENT_STARTS.iter().any(|start| line.starts_with(start)))
        .map(|line| {
            line.trim_start_matches(|c: char| !c.is_alphanumeric() && !matches!(c, '@' | '`'))
        })
        .collect();
    let any = |phrases: &[&str]| {
        comments
            .iter()
            .any(|line| phrases.iter().any(|phrase| line.contains(phrase)))
    };
    let opens = |phrase: &str| comments.iter().any(|line| line.starts_with(phrase));
    opens("@generated")
        || opens("auto-generated>")
        || any(&["is @generated", "automatically @generated"])
        || any(&["generated"]) && any(&["do not edit", "do not modify", "don't edit"])
}
