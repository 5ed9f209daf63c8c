//! Which files are left out of a review, and why. Nothing that a change writes into a file counts here.

use crate::domain::names::{PathName, always_reviewed};
use crate::domain::{ChangedFile, DiffContent, Generated, Globs};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exclusion {
    LockFile,
    Vendored,
    Minified,
    SourceMap,
    Binary,
    Ignored,
    GeneratedName,
    Generated(Generated),
    /// Not noise: the review is incomplete without it.
    TooLarge,
}

impl Exclusion {
    pub fn reason(self) -> &'static str {
        match self {
            Self::LockFile => "lock file",
            Self::Vendored => "vendored",
            Self::Minified => "minified",
            Self::SourceMap => "source map",
            Self::Binary => "binary",
            Self::Ignored => "ignored by configuration",
            Self::GeneratedName => "generated, by its name",
            Self::Generated(Generated::Attribute) => "generated, by .gitattributes",
            Self::Generated(Generated::VendoredAttribute) => "vendored, by .gitattributes",
            Self::Generated(Generated::Marker) => "generated, by its marker",
            Self::TooLarge => "too large to read",
        }
    }

    /// Whether the target branch or the operator decided it, and so may decide otherwise later.
    pub fn by_policy(self) -> bool {
        matches!(self, Self::Ignored | Self::Generated(_))
    }
}

/// A renamed file is left out only if both of its names are.
pub fn exclusion(
    file: &ChangedFile,
    ignore: &Globs,
    generated: Option<Generated>,
) -> Option<Exclusion> {
    let of_path = |path: &str| {
        by_name(&PathName::of(path))
            .or_else(|| ignore.matches(path).then_some(Exclusion::Ignored))
            .or(generated.map(Exclusion::Generated))
    };
    let noise =
        of_path(&file.path).filter(|_| of_path(&file.old_path).is_some() && !always_reviewed(file));
    match file.content {
        DiffContent::Text(_) => noise,
        DiffContent::Binary => noise
            .filter(|noise| !noise.by_policy())
            .or(Some(Exclusion::Binary)),
        DiffContent::TooLarge => noise.or(Some(Exclusion::TooLarge)),
    }
}

fn by_name(name: &PathName) -> Option<Exclusion> {
    if name.is_lock_file() {
        Some(Exclusion::LockFile)
    } else if name.is_vendored() {
        Some(Exclusion::Vendored)
    } else if name.is_minified() {
        Some(Exclusion::Minified)
    } else if name.is_source_map() {
        Some(Exclusion::SourceMap)
    } else {
        name.is_generated().then_some(Exclusion::GeneratedName)
    }
}
