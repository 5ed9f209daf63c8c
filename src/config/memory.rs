//! The stored format of `.tribunal/memory.toml`.

use super::node::Node;
use super::shape::Shape::{self, *};
use super::shape::key;
use super::source::{ConfigError, FileError, SettingsFile};
use crate::domain::{MemoryEntry, MemoryOutcome, digest};

pub const MEMORY_FILE: &str = ".tribunal/memory.toml";
pub const MEMORY_VERSION: u64 = 1;

#[rustfmt::skip]
const MEMORY: Shape = Table(&[
    key("version", Count(1, MEMORY_VERSION), "The version of this format."),
    key("learned", List(&Words), "The findings that `tribunal learn` has seen, and will not add again."),
    key("entry", List(&Table(&[
        key("id", Text, "What identifies the entry when repeats are merged."),
        key("title", Words, "It says what was found.").required(),
        key("category", Text, "The finding's category."),
        key("paths", List(&Glob), "Where it applies."),
        key("outcome", Choice(&["dismissed", "withdrawn"]), "How it ended."),
        key("reason", Text, "It says why the finding did not stand.").required(),
        key("links", List(&Words), "The threads in which that was decided."),
        key("rule", Text, "The rule that the finding cited."),
    ])), "The findings that did not stand."),
]);

pub fn parse_memory(file: &SettingsFile) -> Result<Vec<MemoryEntry>, FileError> {
    let file = file.cleaned();
    entries(&file.text).map_err(|fault| file.error(fault))
}

fn entries(text: &str) -> Result<Vec<MemoryEntry>, ConfigError> {
    let mut root = Node::of_toml(text)?;
    // First, since a newer format's keys would be taken for slips.
    if let Some(version) = root.child("version")
        && let Some(newer) = version.value().as_u64().filter(|v| *v > MEMORY_VERSION)
    {
        return Err(version.fault(format!(
            "This memory has version {newer}, and this Tribunal reads up to version {MEMORY_VERSION}. Upgrade Tribunal."
        )));
    }
    MEMORY.check(&mut root, "The file")?;
    Ok(root.items("entry").iter().map(entry).collect())
}

fn entry(node: &Node) -> MemoryEntry {
    let text = |key| node.get::<String>(key).filter(|text| !text.is_empty());
    let title = text("title").unwrap_or_default();
    let paths: Vec<String> = node.get("paths").unwrap_or_default();
    MemoryEntry {
        id: text("id").unwrap_or_else(|| digest([&title].into_iter().chain(&paths))),
        category: text("category"),
        outcome: node.get("outcome").unwrap_or(MemoryOutcome::Dismissed),
        reason: text("reason").unwrap_or_default(),
        links: node.get("links").unwrap_or_default(),
        rule: text("rule"),
        title,
        paths,
    }
}
