//! The stored format of `.tribunal/memory.toml`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::formats::{Glob, NonEmpty};
use super::node::Node;
use super::source::{ConfigError, FileError, SettingsFile};
use super::validate;
use crate::domain::{MemoryEntry, MemoryOutcome, digest};

pub const MEMORY_FILE: &str = ".tribunal/memory.toml";
pub const MEMORY_VERSION: u64 = 1;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[allow(dead_code, reason = "`version` and `learned` are only checked here")]
struct StoredMemory {
    #[schemars(range(min = 1, max = MEMORY_VERSION))]
    version: u64,
    /// The findings that `tribunal learn` has seen, and will not add again.
    #[schemars(with = "Vec<NonEmpty>")]
    learned: Vec<String>,
    entry: Vec<StoredEntry>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StoredEntry {
    id: Option<String>,
    /// It says what was found.
    #[schemars(with = "NonEmpty")]
    title: String,
    category: Option<String>,
    #[schemars(with = "Option<Vec<Glob>>")]
    paths: Option<Vec<String>>,
    outcome: Option<MemoryOutcome>,
    /// It says why the finding did not stand.
    reason: String,
    #[schemars(with = "Option<Vec<NonEmpty>>")]
    links: Option<Vec<String>>,
    rule: Option<String>,
}

pub fn parse_memory(file: &SettingsFile) -> Result<Vec<MemoryEntry>, FileError> {
    let file = file.cleaned();
    entries(&file.text).map_err(|fault| file.error(fault))
}

fn entries(text: &str) -> Result<Vec<MemoryEntry>, ConfigError> {
    let mut root = Node::of_toml(text)?;
    // First, since a newer format's keys would be taken for typos.
    if let Some(version) = root.child("version")
        && let Some(newer) = version.value().as_u64().filter(|v| *v > MEMORY_VERSION)
    {
        return Err(version.fault(format!(
            "This memory has version {newer}, and this Tribunal reads up to version {MEMORY_VERSION}. Upgrade Tribunal."
        )));
    }
    let memory: StoredMemory = validate::read(&mut root, "The file")?;
    Ok(memory.entry.into_iter().map(entry).collect())
}

fn entry(stored: StoredEntry) -> MemoryEntry {
    let given = |text: Option<String>| text.filter(|text| !text.is_empty());
    let (title, paths) = (stored.title, stored.paths.unwrap_or_default());
    MemoryEntry {
        id: given(stored.id).unwrap_or_else(|| digest([&title].into_iter().chain(&paths))),
        category: given(stored.category),
        outcome: stored.outcome.unwrap_or(MemoryOutcome::Dismissed),
        reason: stored.reason,
        links: stored.links.unwrap_or_default(),
        rule: given(stored.rule),
        title,
        paths,
    }
}
