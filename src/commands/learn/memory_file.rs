//! Edits the memory file in place, so that people's wording, order and comments stay. Pure.

use std::collections::BTreeSet;

use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, RawString, Table, value};

use super::Lesson;
use crate::config::{MEMORY_FILE, MEMORY_VERSION, SettingsFile, parse_memory};
use crate::domain::{DecodedText, Globs, MemoryEntry, MemoryOutcome, SetupError};

const NO_REASON: &str = "No reason was given.";
const HEADING: &str = "# Findings that were dismissed or withdrawn. `tribunal learn` adds to this file; edit or delete any entry.\n";
const ABOUT_LEARNED: &str =
    "# What has been learned already, so that a deleted entry stays deleted.\n";
const KEYS_A_LINE: usize = 8;
const MAX_LINKS: usize = 10;
/// A model words the same finding differently each time.
const ALIKE: f64 = 0.8;

pub struct MemoryFile {
    document: DocumentMut,
    /// Each entry as a review reads it, with its table.
    entries: Vec<(MemoryEntry, Table)>,
    windows_line_ends: bool,
}

/// Entries are named by their titles.
#[derive(Debug, Default)]
pub struct Revised {
    /// `None` when nothing changed.
    pub text: Option<String>,
    pub added: Vec<String>,
    pub repeated: Vec<String>,
    pub dropped: Vec<String>,
}

impl MemoryFile {
    pub fn open(bytes: &[u8]) -> Result<Self, SetupError> {
        let decoded = DecodedText::new(bytes);
        // Writing the file again would lose those characters for good.
        if let Some(problem) = decoded.problem(MEMORY_FILE) {
            return Err(SetupError(problem));
        }
        let text = decoded.clean();
        let entries = parse_memory(&SettingsFile::new(MEMORY_FILE, &text))?;
        let mut document: DocumentMut = text
            .parse()
            .map_err(|error| SetupError(format!("{MEMORY_FILE}: {error}")))?;
        let tables: Vec<Table> = match document.remove("entry").map(Item::into_array_of_tables) {
            Some(Ok(tables)) => tables.into_iter().collect(),
            Some(Err(lone)) => lone.into_table().into_iter().collect(),
            None => Vec::new(),
        };
        if tables.len() != entries.len() {
            return Err(SetupError(format!(
                "{MEMORY_FILE} cannot be edited. Begin each entry with [[entry]]."
            )));
        }
        Ok(Self {
            document,
            entries: entries.into_iter().zip(tables).collect(),
            windows_line_ends: memchr::memmem::find(bytes, b"\r\n").is_some(),
        })
    }

    /// `files` are all that the repository holds.
    pub fn revise(mut self, lessons: &[Lesson], files: &BTreeSet<String>) -> Revised {
        let mut revised = Revised {
            dropped: self.drop_gone(files),
            ..Revised::default()
        };
        let mut learned: BTreeSet<String> = strings(self.document.get("learned")).collect();
        for lesson in lessons {
            if !files.contains(&lesson.path) || !learned.insert(lesson.key.clone()) {
                continue;
            }
            match self
                .entries
                .iter_mut()
                .find(|(entry, _)| repeats(lesson, entry))
            {
                Some((entry, table)) => {
                    merge(lesson, entry, table);
                    revised.repeated.push(entry.title.clone());
                }
                None => {
                    self.entries.push(new_entry(lesson));
                    revised.added.push(lesson.title.clone());
                }
            }
        }
        let changed = [&revised.added, &revised.repeated, &revised.dropped]
            .iter()
            .any(|list| !list.is_empty());
        revised.text = changed.then(|| self.text(&learned));
        revised
    }

    fn drop_gone(&mut self, files: &BTreeSet<String>) -> Vec<String> {
        let (mut dropped, mut loose_comments) = (Vec::new(), String::new());
        self.entries.retain_mut(|(entry, table)| {
            let above = raw(table.decor().prefix());
            if !is_gone(entry, files) {
                if !loose_comments.is_empty() {
                    table
                        .decor_mut()
                        .set_prefix(std::mem::take(&mut loose_comments) + &above);
                }
                return true;
            }
            // A comment that a blank line parts from the entry is about more than that entry.
            loose_comments += above.rfind("\n\n").map_or("", |end| &above[..=end]);
            dropped.push(entry.title.clone());
            false
        });
        let trailing = loose_comments + &raw(Some(self.document.trailing()));
        self.document.set_trailing(trailing);
        dropped
    }

    fn text(mut self, learned: &BTreeSet<String>) -> String {
        let mut keys = Array::from_iter(learned);
        for (index, key) in keys.iter_mut().enumerate() {
            key.decor_mut().set_prefix(if index % KEYS_A_LINE == 0 {
                "\n  "
            } else {
                " "
            });
        }
        keys.set_trailing_comma(true);
        keys.set_trailing("\n");
        let root = self.document.as_table_mut();
        if !root.contains_key("version") {
            set_with_comment(
                root,
                "version",
                value(MEMORY_VERSION.cast_signed()),
                HEADING,
            );
        }
        set_with_comment(root, "learned", value(keys), ABOUT_LEARNED);
        let tables: ArrayOfTables = self.entries.into_iter().map(|(_, table)| table).collect();
        root.insert("entry", Item::ArrayOfTables(tables));
        let text = self.document.to_string();
        if self.windows_line_ends {
            text.replace('\n', "\r\n")
        } else {
            text
        }
    }
}

fn raw(text: Option<&RawString>) -> String {
    text.and_then(RawString::as_str)
        .unwrap_or_default()
        .to_owned()
}

fn strings(item: Option<&Item>) -> impl Iterator<Item = String> {
    let items = item.and_then(Item::as_array).into_iter().flatten();
    items.filter_map(|each| each.as_str().map(str::to_owned))
}

/// The comment is written only above a new key.
fn set_with_comment(table: &mut Table, key: &str, item: Item, comment: &str) {
    let is_new = !table.contains_key(key);
    table[key] = item;
    if let Some(mut key) = table.key_mut(key).filter(|_| is_new) {
        key.leaf_decor_mut().set_prefix(comment);
    }
}

fn push(table: &mut Table, key: &str, text: &str) {
    let item = table.entry(key).or_insert(value(Array::new()));
    if let Some(lone) = item.as_str() {
        *item = value(Array::from_iter([lone]));
    }
    if let Some(items) = item.as_array_mut() {
        items.push(text);
    }
}

/// The pattern that matches this path and no other.
fn exact_pattern(path: &str) -> String {
    let mut pattern = String::new();
    // Without a slash, a pattern matches at any depth; the others have a meaning only at its start.
    if !path.contains('/') || path.starts_with(['!', '#', ' ']) {
        pattern.push('/');
    }
    for letter in path.chars() {
        pattern.extend(r"\*?[]{},".contains(letter).then_some('\\'));
        pattern.push(letter);
    }
    pattern
}

fn covers(entry: &MemoryEntry, path: &str) -> bool {
    entry.paths.is_empty() || Globs::new(&entry.paths).is_ok_and(|globs| globs.matches(path))
}

fn is_gone(entry: &MemoryEntry, files: &BTreeSet<String>) -> bool {
    let named = entry
        .paths
        .iter()
        .any(|path| files.contains(path.trim_start_matches('/')));
    let unmatched = |globs: Globs| !files.iter().any(|file| globs.matches(file));
    !entry.paths.is_empty() && !named && Globs::new(&entry.paths).is_ok_and(unmatched)
}

fn alike(one: &str, other: &str) -> bool {
    strsim::sorensen_dice(&one.to_lowercase(), &other.to_lowercase()) >= ALIKE
}

fn reason(lesson: &Lesson) -> &str {
    if lesson.reason.is_empty() {
        NO_REASON
    } else {
        &lesson.reason
    }
}

/// In another file the reasons must be alike too, or one file's reason would be recorded for the other.
fn repeats(lesson: &Lesson, entry: &MemoryEntry) -> bool {
    entry.id == lesson.id
        || (entry.rule == lesson.rule
            && alike(&entry.title, &lesson.title)
            && (covers(entry, &lesson.path) || alike(&entry.reason, reason(lesson))))
}

fn merge(lesson: &Lesson, entry: &mut MemoryEntry, table: &mut Table) {
    // With the same id, it is a person who has taken the path out.
    if entry.id != lesson.id && !covers(entry, &lesson.path) {
        entry.paths.push(exact_pattern(&lesson.path));
        push(table, "paths", &exact_pattern(&lesson.path));
    }
    if entry.links.len() < MAX_LINKS && !entry.links.contains(&lesson.link) {
        entry.links.push(lesson.link.clone());
        push(table, "links", &lesson.link);
    }
    if entry.reason == NO_REASON && !lesson.reason.is_empty() {
        entry.reason.clone_from(&lesson.reason);
        table["reason"] = value(&lesson.reason);
    }
}

fn new_entry(lesson: &Lesson) -> (MemoryEntry, Table) {
    let entry = MemoryEntry {
        id: lesson.id.clone(),
        title: lesson.title.clone(),
        category: Some(lesson.category.clone()),
        paths: vec![exact_pattern(&lesson.path)],
        outcome: lesson.outcome,
        reason: reason(lesson).to_owned(),
        links: vec![lesson.link.clone()],
        rule: lesson.rule.clone(),
    };
    let mut table = Table::new();
    table["id"] = value(&entry.id);
    table["title"] = value(&entry.title);
    table["category"] = value(&lesson.category);
    if let Some(rule) = &entry.rule {
        table["rule"] = value(rule);
    }
    table["paths"] = value(Array::from_iter(&entry.paths));
    table["outcome"] = value(match entry.outcome {
        MemoryOutcome::Dismissed => "dismissed",
        MemoryOutcome::Withdrawn => "withdrawn",
    });
    table["reason"] = value(&entry.reason);
    table["links"] = value(Array::from_iter(&entry.links));
    (entry, table)
}
