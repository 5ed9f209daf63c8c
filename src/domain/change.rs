//! A change between two commits, as git sees it.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The full hex name of a git object, so safe to pass to git as an argument.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Sha(String);

impl Sha {
    pub fn parse(text: &str) -> Option<Self> {
        let valid = matches!(text.len(), 40 | 64) && text.bytes().all(|b| b.is_ascii_hexdigit());
        valid.then(|| Self(text.to_ascii_lowercase()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn short(&self) -> &str {
        &self.0[..8]
    }
}

impl TryFrom<String> for Sha {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("{text:?} is not a full git object name"))
    }
}

impl fmt::Display for Sha {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Which version of a file a line number counts in: the head's, or the merge base's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    #[default]
    New,
    Old,
}

impl Side {
    pub fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Old => "old",
        }
    }
}

/// The address of a diff line: added has only `new`, removed only `old`, unchanged both.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LinePair {
    pub old: Option<u32>,
    pub new: Option<u32>,
}

impl LinePair {
    pub fn on(self, side: Side) -> Option<u32> {
        match side {
            Side::New => self.new,
            Side::Old => self.old,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LineKind {
    Added,
    Removed,
    Unchanged,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DiffLine {
    pub kind: LineKind,
    /// Numbers in the merge base and the head. A line that only an earlier push held has neither.
    pub at: LinePair,
    /// Without its line feed; a carriage return is kept.
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hunk {
    /// The enclosing function, as git guessed it.
    pub heading: String,
    pub lines: Vec<DiffLine>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BlobKind {
    File,
    Executable,
    Symlink,
    Submodule,
}

impl BlobKind {
    /// The mode that git records.
    pub fn mode(self) -> &'static str {
        match self {
            Self::File => "100644",
            Self::Executable => "100755",
            Self::Symlink => "120000",
            Self::Submodule => "160000",
        }
    }

    pub fn is_regular(self) -> bool {
        matches!(self, Self::File | Self::Executable)
    }
}

/// How the target branch says that nobody writes a file by hand.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Generated {
    Attribute,
    VendoredAttribute,
    Marker,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Blob {
    pub id: Sha,
    pub kind: BlobKind,
    pub bytes: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DiffContent {
    /// No hunk means a pure rename, a mode change or an empty file.
    Text(Vec<Hunk>),
    Binary,
    TooLarge,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ChangedFile {
    /// Both paths are always filled, and differ only for a rename.
    pub old_path: String,
    pub path: String,
    pub old: Option<Blob>,
    pub new: Option<Blob>,
    pub content: DiffContent,
    /// The hunks hold only what changed since an earlier review.
    pub since_review: bool,
}

impl ChangedFile {
    pub fn hunks(&self) -> &[Hunk] {
        match &self.content {
            DiffContent::Text(hunks) => hunks,
            DiffContent::Binary | DiffContent::TooLarge => &[],
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = &DiffLine> {
        self.hunks().iter().flat_map(|hunk| &hunk.lines)
    }

    /// The same file, showing other content.
    pub fn with_content(&self, content: DiffContent) -> Self {
        Self {
            old_path: self.old_path.clone(),
            path: self.path.clone(),
            old: self.old.clone(),
            new: self.new.clone(),
            content,
            since_review: self.since_review,
        }
    }

    /// Its name in the head and, if that differs, in the base.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        let old = (self.old_path != self.path).then_some(self.old_path.as_str());
        std::iter::once(self.path.as_str()).chain(old)
    }

    /// The kinds of its old and new version.
    pub fn kinds(&self) -> [Option<BlobKind>; 2] {
        [&self.old, &self.new].map(|blob| blob.as_ref().map(|blob| blob.kind))
    }

    pub fn count(&self, kind: LineKind) -> usize {
        self.lines().filter(|line| line.kind == kind).count()
    }

    /// Added plus removed lines.
    pub fn changed_lines(&self) -> usize {
        self.lines()
            .filter(|line| line.kind != LineKind::Unchanged)
            .count()
    }
}

#[derive(Debug, Clone)]
pub struct Change {
    pub base: Sha,
    pub head: Sha,
    /// Sorted by `path`.
    pub files: Vec<Arc<ChangedFile>>,
}

impl Change {
    /// The file with that name in the head or, failing that, in the base.
    pub fn file(&self, path: &str) -> Option<&Arc<ChangedFile>> {
        match self
            .files
            .binary_search_by(|file| file.path.as_str().cmp(path))
        {
            Ok(index) => self.files.get(index),
            Err(_) => self.files.iter().find(|file| file.old_path == path),
        }
    }

    pub fn commit(&self, side: Side) -> &Sha {
        match side {
            Side::New => &self.head,
            Side::Old => &self.base,
        }
    }
}
