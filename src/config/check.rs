//! Checks a file under `.tribunal/` as the next review would read it.

use super::{FileError, Layers, SettingsFile, parse_memory, parse_reviewer, parse_standard};

enum Kind {
    Config,
    Memory,
    Standard,
    Reviewer(String),
}

fn kind(path: &str) -> Option<Kind> {
    let inner = path.strip_prefix(".tribunal/")?;
    match inner.split_once('/') {
        None if inner == "config.toml" => Some(Kind::Config),
        None if inner == "memory.toml" => Some(Kind::Memory),
        Some(("standards", name)) if is_standard_name(name) => Some(Kind::Standard),
        Some(("reviewers", name)) if !name.contains('/') && !name.starts_with('.') => {
            let name = name.to_lowercase();
            let name = name.strip_suffix(".md").filter(|name| *name != "readme")?;
            Some(Kind::Reviewer(name.to_owned()))
        }
        _ => None,
    }
}

/// Whether the file at this path, from a library's directory, is read. Hidden ones belong to other tools.
pub fn is_standard_name(path: &str) -> bool {
    path.to_lowercase().ends_with(".json") && !path.split('/').any(|name| name.starts_with('.'))
}

/// Whether Tribunal reads the file at this path from the repository's root.
pub fn is_settings_file(path: &str) -> bool {
    kind(path).is_some()
}

/// The reviewer that the file at this path from the repository's root defines.
pub fn reviewer_name(path: &str) -> Option<String> {
    match kind(path)? {
        Kind::Reviewer(name) => Some(name),
        _ => None,
    }
}

/// `path` is from the repository's root. A file that Tribunal does not read has no error.
pub fn check_file(path: &str, text: &str, layers: &Layers) -> Option<FileError> {
    let file = SettingsFile::new(path, text);
    match kind(path)? {
        Kind::Config => layers.read_repository(&file).err(),
        Kind::Memory => parse_memory(&file).err(),
        Kind::Standard => parse_standard(&file).err(),
        Kind::Reviewer(_) if text.trim().is_empty() => None,
        Kind::Reviewer(name) => parse_reviewer(&name, &file).err(),
    }
}
