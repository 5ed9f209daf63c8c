//! A changed file as text: for prompts, as a plain patch, and as an identity.

use std::borrow::Cow;
use std::fmt::Write;

use crate::domain::{
    BlobKind, Change, ChangedFile, DiffContent, DiffLine, Hunk, LineKind, Side, digest,
};

/// A header line, then lines such as `12 + added`, `12   context` and `9 - removed`.
pub fn numbered(file: &ChangedFile) -> String {
    let mut text = header(file);
    for hunk in file.hunks() {
        text.push_str("@@");
        push_heading(&mut text, hunk);
        for line in &hunk.lines {
            if let Some(number) = shown_number(line) {
                let _ = write!(text, "{number}");
            }
            text.extend([" ", sign(line), " ", &line.text, "\n"]);
        }
    }
    text
}

/// The length of [`numbered`], without building it.
pub fn numbered_len(file: &ChangedFile) -> usize {
    let headings: usize = file.hunks().iter().map(heading_len).sum();
    header(file).len() + headings + file.lines().map(line_len).sum::<usize>()
}

pub(super) fn heading_len(hunk: &Hunk) -> usize {
    "@@\n".len() + usize::from(!hunk.heading.is_empty()) + hunk.heading.len()
}

pub(super) fn line_len(line: &DiffLine) -> usize {
    let digits = shown_number(line).map_or(0, |number| number.max(1).ilog10() as usize + 1);
    digits + " + \n".len() + line.text.len()
}

fn shown_number(line: &DiffLine) -> Option<u32> {
    line.at.new.or(line.at.old)
}

fn sign(line: &DiffLine) -> &'static str {
    match line.kind {
        LineKind::Added => "+",
        LineKind::Removed => "-",
        LineKind::Unchanged => " ",
    }
}

fn push_heading(text: &mut String, hunk: &Hunk) {
    if !hunk.heading.is_empty() {
        text.extend([" ", &hunk.heading]);
    }
    text.push('\n');
}

pub(super) fn header(file: &ChangedFile) -> String {
    let path = quoted(&file.path);
    let mut text = match file.kinds() {
        [None, _] => format!("=== added {path}"),
        [_, None] => format!("=== deleted {path}"),
        _ if file.old_path != file.path => {
            format!("=== renamed {} -> {path}", quoted(&file.old_path))
        }
        _ => format!("=== modified {path}"),
    };
    match file.kinds() {
        [Some(old), Some(new)] if old != new => {
            text.extend([" (", kind_name(old), " -> ", kind_name(new), ")"]);
        }
        [_, Some(kind)] | [Some(kind), None] if kind != BlobKind::File => {
            text.extend([" (", kind_name(kind), ")"]);
        }
        _ => {}
    }
    text.push_str(match file.content {
        DiffContent::Binary => " (binary)\n",
        DiffContent::TooLarge => " (too large to show)\n",
        DiffContent::Text(_) if file.since_review => " (only what changed since the last review)\n",
        DiffContent::Text(_) => "\n",
    });
    text
}

fn kind_name(kind: BlobKind) -> &'static str {
    match kind {
        BlobKind::File => "plain file",
        BlobKind::Executable => "executable",
        BlobKind::Symlink => "symlink",
        BlobKind::Submodule => "submodule",
    }
}

/// In git's quotes where the name could otherwise pass for more lines of the diff.
fn quoted(path: &str) -> Cow<'_, str> {
    if !path.contains(|c: char| c.is_ascii_control() || c == '"') {
        return path.into();
    }
    let escaped = path.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        '\t' => "\\t".to_owned(),
        _ if c.is_ascii_control() => format!("\\{:03o}", u32::from(c)),
        _ => c.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>()).into()
}

/// The file's patch in git's format. A missing final line feed is not marked.
pub fn unified(file: &ChangedFile) -> String {
    let old_name = quoted(&format!("a/{}", file.old_path)).into_owned();
    let new_name = quoted(&format!("b/{}", file.path)).into_owned();
    let mut text = format!("diff --git {old_name} {new_name}\n");
    match file.kinds().map(|kind| kind.map(BlobKind::mode)) {
        [None, Some(new)] => text.extend(["new file mode ", new, "\n"]),
        [Some(old), None] => text.extend(["deleted file mode ", old, "\n"]),
        [Some(old), Some(new)] if old != new => {
            text.extend(["old mode ", old, "\nnew mode ", new, "\n"]);
        }
        _ => {}
    }
    if file.old_path != file.path {
        let (from, to) = (quoted(&file.old_path), quoted(&file.path));
        let _ = writeln!(text, "rename from {from}\nrename to {to}");
    }
    let old = file.old.as_ref().map_or("/dev/null", |_| &old_name);
    let new = file.new.as_ref().map_or("/dev/null", |_| &new_name);
    let _ = match &file.content {
        DiffContent::Binary => writeln!(text, "Binary files {old} and {new} differ"),
        DiffContent::TooLarge => writeln!(text, "Files {old} and {new} are too large to compare"),
        DiffContent::Text(hunks) if hunks.is_empty() => Ok(()),
        DiffContent::Text(_) => writeln!(text, "--- {old}\n+++ {new}"),
    };
    for hunk in file.hunks() {
        let old = range(hunk, Side::Old, LineKind::Added);
        let new = range(hunk, Side::New, LineKind::Removed);
        let _ = write!(text, "@@ -{old} +{new} @@");
        push_heading(&mut text, hunk);
        for line in &hunk.lines {
            text.extend([sign(line), &line.text, "\n"]);
        }
    }
    text
}

fn range(hunk: &Hunk, side: Side, absent: LineKind) -> String {
    let start = hunk.lines.iter().find_map(|line| line.at.on(side));
    let count = hunk.lines.iter().filter(|line| line.kind != absent).count();
    format!("{},{count}", start.unwrap_or(0))
}

/// Equal for two changes that make the same edits in the same surroundings, as after a clean rebase.
///
/// Markers store it, so its definition must never change.
pub fn patch_id(change: &Change) -> String {
    digest(change.files.iter().map(|file| file_patch_id(file)))
}

fn file_patch_id(file: &ChangedFile) -> String {
    let mut parts = vec![file.old_path.as_str(), &file.path];
    parts.extend(file.kinds().map(|kind| kind.map_or("", BlobKind::mode)));
    for hunk in file.hunks() {
        parts.extend(["@", &hunk.heading]);
        parts.extend(hunk.lines.iter().flat_map(|line| [sign(line), &line.text]));
    }
    // Bytes that are not UTF-8 all read as one character, so the text does not pin them.
    let lossy = |line: &DiffLine| {
        line.kind == LineKind::Added && line.text.contains(char::REPLACEMENT_CHARACTER)
    };
    if !matches!(file.content, DiffContent::Text(_)) || file.lines().any(lossy) {
        let blobs = [&file.old, &file.new];
        parts.extend(blobs.map(|blob| blob.as_ref().map_or("", |blob| blob.id.as_str())));
    }
    digest(parts)
}
