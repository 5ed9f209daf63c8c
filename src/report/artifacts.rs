//! The files that a run leaves in its output directory.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::domain::diff;
use crate::domain::{ChangedFile, RecordedEvent, Report, SetupError, digest};
use crate::sanitize::Redactor;
use crate::view::report::{code_quality, html, metrics, report_json};

const REPORT: &str = "report.json";
const CODE_QUALITY: &str = "gl-code-quality-report.json";
const METRICS: &str = "metrics.txt";
const PAGE: &str = "report.html";
const MARK: &str = "# Tribunal's output. Each run replaces it.\n*\n";
const CONTEXT: &str = "shared-mr-context";
const NAME_CHARS: usize = 150;

/// Makes the directory, and clears an earlier run's files out of it. Anything else in it is left alone.
pub fn prepare(out: &Path, in_ci: bool) -> Result<(), SetupError> {
    let refuse = |why: String| {
        SetupError(format!(
            "The output directory {} {why}. Choose another with --out.",
            out.display()
        ))
    };
    // In CI it lies in the checkout, where the change could have put a link to somewhere else.
    let checkout = std::env::current_dir().ok().filter(|_| in_ci);
    let inside = checkout.and_then(|checkout| out.strip_prefix(checkout).ok());
    let plain: PathBuf = inside.unwrap_or(out).components().collect();
    let mut parts = plain.ancestors().take(if in_ci { usize::MAX } else { 1 });
    if plain.is_relative() && parts.any(Path::is_symlink) {
        return Err(refuse(
            "is a symbolic link, or is reached through one".to_owned(),
        ));
    }
    let make = |directory: &Path| {
        fs::create_dir_all(directory).map_err(|error| refuse(format!("cannot be made ({error})")))
    };
    make(out)?;
    let all_ours = claim(out);
    remove(out, |name| {
        [REPORT, CODE_QUALITY, METRICS, PAGE].contains(&name)
            || (name.starts_with(CONTEXT) && name.ends_with(".txt"))
    });
    for (directory, suffix) in [("patches", ".patch"), ("events", ".jsonl")] {
        let path = out.join(directory);
        if path.is_symlink() {
            return Err(refuse(format!("holds a symbolic link named {directory}")));
        }
        make(&path)?;
        // With `--out .`, these may be the project's own patches and events.
        if all_ours || claim(&path) {
            remove(&path, |name| name.ends_with(suffix));
        }
    }
    Ok(())
}

/// Whether the directory holds only our files. An empty one is marked as ours, which also hides it from git.
pub fn claim(directory: &Path) -> bool {
    let mark = directory.join(".gitignore");
    if fs::read_dir(directory).is_ok_and(|mut entries| entries.next().is_none()) {
        return fs::write(mark, MARK).is_ok();
    }
    mark.symlink_metadata()
        .is_ok_and(|entry| entry.is_file() && entry.len() == MARK.len() as u64)
        && fs::read(mark).is_ok_and(|bytes| bytes == MARK.as_bytes())
}

fn remove(directory: &Path, is_ours: impl Fn(&str) -> bool) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if entry.file_name().to_str().is_some_and(&is_ours) {
            fs::remove_file(entry.path()).ok();
        }
    }
}

/// Replaces whatever is there, and follows no link.
pub fn write(path: &Path, text: &str) -> Result<()> {
    fs::remove_file(path).ok();
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

pub fn pretty(value: &Value, redactor: &Redactor) -> String {
    format!("{}\n", redactor.redact(&format!("{value:#}")))
}

pub fn save(
    out: &Path,
    report: &Report,
    history: &[RecordedEvent],
    redactor: &Redactor,
) -> Result<()> {
    write(&out.join(REPORT), &pretty(&report_json(report), redactor))?;
    write(
        &out.join(CODE_QUALITY),
        &pretty(&code_quality(report), redactor),
    )?;
    write(&out.join(METRICS), &metrics(report))?;
    write(&out.join(PAGE), &html(report, history, redactor)?)
}

/// What the specialists were shown: each distinct block, and one patch a path.
pub fn save_context<'a>(
    out: &Path,
    blocks: impl Iterator<Item = &'a str>,
    files: &[Arc<ChangedFile>],
    redactor: &Redactor,
) -> Result<()> {
    let mut seen = HashSet::new();
    for (at, block) in blocks.filter(|block| seen.insert(*block)).enumerate() {
        let number = if at == 0 {
            String::new()
        } else {
            format!("-{}", at + 1)
        };
        write(
            &out.join(format!("{CONTEXT}{number}.txt")),
            &redactor.redact(block),
        )?;
    }
    let mut names = HashSet::new();
    for file in files {
        let safe = |letter: char| {
            if letter.is_ascii_alphanumeric() || ".-".contains(letter) {
                letter
            } else {
                '_'
            }
        };
        let mut name: String = file.path.chars().take(NAME_CHARS).map(safe).collect();
        if !names.insert(name.to_lowercase()) {
            name = format!("{name}-{}", digest([&file.path]));
        }
        write(
            &out.join("patches").join(format!("{name}.patch")),
            &redactor.redact(&diff::unified(file)),
        )?;
    }
    Ok(())
}
