//! Names the functions, types, fields and values that a file's changed lines belong to.

use super::declaration::{Declaration, Enclosure, SymbolKind, declaration};
use crate::domain::{ChangedFile, LineKind, source};

/// Code calls these by the name of their type.
const CONSTRUCTORS: [&str; 4] = ["__init__", "constructor", "initialize", "__construct"];
const MIN_NAME_BYTES: usize = 2;

/// The order is that of the risk to callers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SymbolChange {
    /// The line that declares it was changed or removed.
    Declaration,
    Body,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ChangedSymbol {
    pub name: String,
    pub kind: SymbolKind,
    /// The type of a method or a field.
    pub owner: Option<String>,
    pub path: String,
    pub change: SymbolChange,
}

/// Only the change itself can use what a new file declares, and nothing calls a test.
pub fn may_have_callers(file: &ChangedFile) -> bool {
    file.old.is_some() && !file.hunks().is_empty() && source::is_product_code(&file.path)
}

/// What existed before the change and is altered or removed by it. `head_text` is empty for a deleted file.
pub fn changed_symbols(file: &ChangedFile, head_text: &str) -> Vec<ChangedSymbol> {
    let lines = whole_diff(file, head_text);
    let mut symbols = Vec::new();
    for changed in [LineKind::Removed, LineKind::Added] {
        let mut outline = Outline::default();
        for &(kind, text) in &lines {
            if kind == changed || kind == LineKind::Unchanged {
                outline.read(text, kind);
            }
            if kind == changed && source::is_statement(text) {
                outline.note_change(text, kind, &file.path, &mut symbols);
            }
        }
    }
    symbols.sort_by(|a, b| (&a.name, &a.owner, a.change).cmp(&(&b.name, &b.owner, b.change)));
    symbols.dedup_by(|a, b| (&a.name, &a.owner) == (&b.name, &b.owner));
    symbols
}

/// The lines of both versions, from the top of the file to the end of its last hunk.
fn whole_diff<'a>(file: &'a ChangedFile, head_text: &'a str) -> Vec<(LineKind, &'a str)> {
    let mut head = head_text.trim_start_matches('\u{feff}').lines();
    let (mut lines, mut next) = (Vec::new(), 1);
    for hunk in file.hunks() {
        let start = hunk.lines.iter().find_map(|line| line.at.new);
        let between = start.unwrap_or(next).saturating_sub(next) as usize;
        lines.extend((head.by_ref().take(between)).map(|text| (LineKind::Unchanged, text)));
        for line in &hunk.lines {
            lines.push((line.kind, line.text.trim_start_matches('\u{feff}')));
            if let Some(number) = line.at.new {
                head.next();
                next = number + 1;
            }
        }
    }
    lines
}

struct Block<'a> {
    depth: usize,
    declared: Option<Declaration<'a>>,
    /// Of the line that opens it.
    kind: LineKind,
}

/// The blocks that enclose the line read last, the outermost first. Nothing inside a function is kept.
#[derive(Default)]
struct Outline<'a> {
    blocks: Vec<Block<'a>>,
    /// The line read last opened the last block.
    just_opened: bool,
}

impl<'a> Outline<'a> {
    fn read(&mut self, text: &'a str, kind: LineKind) {
        self.just_opened = false;
        if stands_at_any_depth(text) {
            return;
        }
        let depth = depth(text);
        while self.blocks.pop_if(|block| block.depth >= depth).is_some() {}
        let within = match self.blocks.last().map(|block| block.declared) {
            None => Enclosure::File,
            Some(None) => Enclosure::Other,
            Some(Some(parent)) if parent.kind == SymbolKind::Type => Enclosure::Type,
            Some(Some(_)) => return,
        };
        self.just_opened = true;
        self.blocks.push(Block {
            depth,
            declared: declaration(text, within),
            kind,
        });
    }

    /// Adds what the changed line that was read last belongs to.
    fn note_change(
        &self,
        text: &str,
        kind: LineKind,
        path: &str,
        symbols: &mut Vec<ChangedSymbol>,
    ) {
        let Some(block) = self.blocks.last() else {
            return;
        };
        let Some(declared) = block.declared else {
            return;
        };
        // An annotation belongs to the declaration below it, not to the one read last.
        if !self.just_opened
            && depth(text) <= block.depth
            && text.trim_start().starts_with(['@', '#'])
        {
            return;
        }
        let parent = self.blocks.iter().rev().nth(1);
        let parent = parent.and_then(|block| Some((block.declared?.name, block.kind)));
        let owner = declared.owner.or(parent.map(|(name, _)| name));
        let mut add = |name: &str, kind, owner: Option<&str>, change| {
            let symbol = ChangedSymbol {
                name: name.to_owned(),
                kind,
                owner: owner.map(str::to_owned),
                path: path.to_owned(),
                change,
            };
            if name.len() >= MIN_NAME_BYTES && name != "main" && symbols.last() != Some(&symbol) {
                symbols.push(symbol);
            }
        };
        let change = match self.just_opened {
            true => SymbolChange::Declaration,
            false => SymbolChange::Body,
        };
        let constructs = CONSTRUCTORS.contains(&declared.name) || owner == Some(declared.name);
        // A field that comes or goes concerns all code that builds its type.
        if let Some((name, opened)) = parent
            && opened != LineKind::Added
            && (constructs || declared.kind == SymbolKind::Field)
        {
            add(name, SymbolKind::Type, None, change);
        }
        if constructs {
            if let Some(name) = assigned_field(text).filter(|_| kind == LineKind::Removed) {
                add(name, SymbolKind::Field, owner, SymbolChange::Declaration);
            }
        } else if block.kind != LineKind::Added {
            add(declared.name, declared.kind, owner, change);
        }
    }
}

fn depth(text: &str) -> usize {
    let indentation = &text[..text.len() - text.trim_start().len()];
    indentation.len() + 3 * indentation.matches('\t').count()
}

/// Blank lines, comments, labels, annotations and the rest of a signature say nothing of what encloses them.
fn stands_at_any_depth(text: &str) -> bool {
    let text = text.trim();
    let is_label = text
        .strip_suffix(':')
        .is_some_and(|word| word.chars().all(|c| c.is_alphanumeric() || c == '_'));
    let is_directive = ["#[", "#if", "#el", "#endif"]
        .iter()
        .any(|start| text.starts_with(start));
    matches!(text, "" | "where")
        || text.starts_with([')', ']', '{', '}', '>', '@'])
        || is_label
        || is_directive
        || source::is_comment(text)
}

/// The `name` of `self.name = …`, which declares a field where a constructor does it.
fn assigned_field(text: &str) -> Option<&str> {
    let text = text.trim_start();
    let rest = text.strip_prefix("self.").or(text.strip_prefix("this."))?;
    let (name, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?);
    after.trim_start().starts_with(['=', ':']).then_some(name)
}
