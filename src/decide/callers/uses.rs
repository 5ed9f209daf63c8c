//! Picks, from all the lines that hold a changed name, those that most likely use the changed thing.
//!
//! A name such as `get` is on thousands of lines that mean something else. For such a name, a line
//! counts only if its file also names the type or the module that the changed one belongs to.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use super::declaration::{MAX_LINE_BYTES, SymbolKind, declares};
use super::symbols::ChangedSymbol;
use crate::domain::names::PathName;
use crate::domain::{Change, LineKind, directory_of, source};

/// The most names that one search looks for.
const MAX_SYMBOLS: usize = 120;
const MAX_SITES: usize = 12;
/// A name on no more lines than this floods nothing, whatever they mean.
const FEW_LINES: usize = 8;
/// With more lines than this in related files, a method's name is that of a library's method too.
const MANY_RELATED_LINES: usize = 30;
/// Up to this many namesakes of a specific name are taken for implementations of one interface.
const MAX_IMPLEMENTATIONS: usize = 12;
const MAX_LINES_PER_FILE: usize = 2000;
/// Files that are imported by the name of their directory.
const INDEX_FILES: [&str; 5] = ["index", "mod", "lib", "main", "__init__"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CallSite {
    pub path: String,
    pub line: u32,
    pub text: String,
    /// The change wrote this line.
    pub touched: bool,
}

#[derive(Debug, Clone)]
pub struct SymbolUses {
    pub symbol: ChangedSymbol,
    /// The most telling first. Those that the change did not touch come before all that it did.
    pub sites: Vec<CallSite>,
    /// Counting those that are not in `sites`.
    pub count: usize,
}

/// What ties a line to a symbol, beside the name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Relation {
    None,
    /// Its file is the symbol's, is in its package, or names its type or module.
    File,
    /// The line itself names the type or module.
    Line,
}

/// The least is shown first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    touched: bool,
    in_test: bool,
    only_named: bool,
    /// A first use in another file tells more than a third in this one.
    repeated: bool,
    relation: Reverse<Relation>,
}

#[derive(Default)]
struct Sites {
    count: usize,
    best: Vec<(Rank, CallSite)>,
}

struct Tally {
    symbol: ChangedSymbol,
    /// The names of its type and its module.
    qualifiers: Vec<String>,
    /// Other files that declare the name.
    namesakes: usize,
    by_relation: [Sites; 3],
}

/// Takes the lines of a search for [`Self::words`], and holds only those of one file at a time.
pub struct UseCollector<'a> {
    change: &'a Change,
    tallies: Vec<Tally>,
    by_name: HashMap<String, Vec<usize>>,
    path: String,
    lines: Vec<(u32, String)>,
}

impl<'a> UseCollector<'a> {
    pub fn new(change: &'a Change, mut symbols: Vec<ChangedSymbol>) -> Self {
        symbols.sort_by_key(|symbol| (symbol.change, symbol.kind));
        symbols.truncate(MAX_SYMBOLS);
        let mut by_name: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, symbol) in symbols.iter().enumerate() {
            by_name.entry(symbol.name.clone()).or_default().push(index);
        }
        Self {
            change,
            tallies: symbols.into_iter().map(Tally::new).collect(),
            by_name,
            path: String::new(),
            lines: Vec::new(),
        }
    }

    /// The whole words to search for.
    pub fn words(&self) -> BTreeSet<String> {
        let qualifiers = self.tallies.iter().flat_map(|tally| &tally.qualifiers);
        self.by_name.keys().chain(qualifiers).cloned().collect()
    }

    /// The lines of one file must come together.
    pub fn add(&mut self, path: &str, line: u32, text: &str) {
        if path != self.path {
            self.close_file();
            path.clone_into(&mut self.path);
        }
        let is_code = text.len() <= MAX_LINE_BYTES && !source::is_comment(text);
        if is_code && self.lines.len() < MAX_LINES_PER_FILE {
            self.lines.push((line, text.to_owned()));
        }
    }

    /// The symbols that have a use, those whose declaration changed first.
    pub fn finish(mut self) -> Vec<SymbolUses> {
        self.close_file();
        let all = self.tallies.into_iter().map(Tally::into_uses);
        all.filter(|uses| uses.count > 0).collect()
    }

    fn close_file(&mut self) {
        let lines = std::mem::take(&mut self.lines);
        let Some(language) = source::language(&self.path) else {
            return;
        };
        let mut file_words = HashSet::new();
        let mut mentions: HashMap<usize, Vec<(u32, &str)>> = HashMap::new();
        for (number, text) in &lines {
            for word in words(text) {
                file_words.insert(word);
                for &index in self.by_name.get(word).into_iter().flatten() {
                    mentions.entry(index).or_default().push((*number, text));
                }
            }
        }
        if mentions.is_empty() {
            return;
        }
        let changed = self.change.file(&self.path).into_iter();
        let added = changed.flat_map(|file| file.lines());
        let added = added.filter(|line| line.kind == LineKind::Added);
        let file = SearchedFile {
            path: &self.path,
            language,
            is_test: PathName::of(&self.path).is_test(),
            words: file_words,
            added: added.filter_map(|line| line.at.new).collect(),
        };
        for (index, mut lines) in mentions {
            lines.dedup();
            self.tallies[index].count(&file, &lines);
        }
    }
}

struct SearchedFile<'a> {
    path: &'a str,
    language: &'static str,
    is_test: bool,
    /// Those of its lines that the search found.
    words: HashSet<&'a str>,
    added: HashSet<u32>,
}

impl Tally {
    fn new(symbol: ChangedSymbol) -> Self {
        let module = module_name(&symbol.path).map(str::to_owned);
        Self {
            qualifiers: symbol.owner.clone().into_iter().chain(module).collect(),
            symbol,
            namesakes: 0,
            by_relation: Default::default(),
        }
    }

    fn count(&mut self, file: &SearchedFile, lines: &[(u32, &str)]) {
        let symbol = &self.symbol;
        let (name, is_own) = (symbol.name.as_str(), file.path == symbol.path);
        let language = source::language(&symbol.path);
        if language != Some(file.language) && language != Some("schema") && !is_specific(name) {
            return;
        }
        // These languages need no import for what the same directory declares.
        let in_package = matches!(file.language, "go" | "java" | "csharp" | "swift")
            && directory_of(file.path) == directory_of(&symbol.path);
        let qualified = |word: &String| word != name && file.words.contains(word.as_str());
        let imports = |(_, text): &(u32, &str)| {
            source::is_import(text) && words(text).filter(|word| *word == name).count() > 1
        };
        let related = is_own
            || in_package
            || self.qualifiers.iter().any(qualified)
            || lines.iter().any(imports);
        let declared: Vec<bool> = lines.iter().map(|(_, text)| declares(text, name)).collect();
        if !is_own && declared.contains(&true) {
            self.namesakes += 1;
            // The file's lines mean its own function, unless that overrides the changed method.
            if !related && symbol.owner.is_none() {
                return;
            }
        }
        let mut shown = 0;
        for (&(line, text), declared) in lines.iter().zip(declared) {
            let Some(usage) = usage(symbol, text).filter(|_| !(declared && is_own)) else {
                continue;
            };
            let lower = text.to_ascii_lowercase();
            let on_line =
                |word: &String| word != name && lower.contains(&word.to_ascii_lowercase());
            let relation = match related {
                true if self.qualifiers.iter().any(on_line) => Relation::Line,
                true => Relation::File,
                false if usage == Usage::OnSomethingElse => continue,
                false => Relation::None,
            };
            let touched = file.added.contains(&line);
            let rank = Rank {
                touched,
                in_test: file.is_test,
                only_named: usage == Usage::Named,
                repeated: shown >= 2,
                relation: Reverse(relation),
            };
            shown += usize::from(usage != Usage::Named);
            let sites = &mut self.by_relation[relation as usize];
            sites.count += 1;
            let place = sites.best.partition_point(|(other, _)| *other <= rank);
            if place < MAX_SITES {
                let site = CallSite {
                    path: file.path.to_owned(),
                    line,
                    text: text.trim().to_owned(),
                    touched,
                };
                sites.best.insert(place, (rank, site));
                sites.best.truncate(MAX_SITES);
            }
        }
    }

    fn into_uses(self) -> SymbolUses {
        let [unrelated, in_file, on_line] = self.by_relation.each_ref().map(|sites| sites.count);
        let is_member = self.symbol.owner.is_some();
        let is_common = match is_specific(&self.symbol.name) {
            true => self.namesakes > MAX_IMPLEMENTATIONS,
            false => is_member || self.namesakes > 0,
        };
        let least = if !is_common || unrelated + in_file + on_line <= FEW_LINES {
            Relation::None
        } else if is_member && in_file > MANY_RELATED_LINES && on_line > 0 {
            Relation::Line
        } else {
            Relation::File
        };
        let kept: Vec<Sites> = self.by_relation.into_iter().skip(least as usize).collect();
        let count = kept.iter().map(|sites| sites.count).sum();
        let mut best: Vec<_> = kept.into_iter().flat_map(|sites| sites.best).collect();
        best.sort_by(|(a, _), (b, _)| a.cmp(b));
        SymbolUses {
            symbol: self.symbol,
            sites: best
                .into_iter()
                .take(MAX_SITES)
                .map(|(_, site)| site)
                .collect(),
            count,
        }
    }
}

/// The least is the most certain.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Usage {
    Used,
    /// `thing.name(…)`, where the symbol is no method. It is a use only if `thing` is its module.
    OnSomethingElse,
    /// Imported, passed on or mentioned.
    Named,
}

/// None if the line holds the name only as an ordinary word, or as a member of another type.
fn usage(symbol: &ChangedSymbol, text: &str) -> Option<Usage> {
    let (name, owner) = (symbol.name.as_str(), symbol.owner.as_deref());
    let is_specific = is_specific(name);
    let at = |(start, _): (usize, &str)| {
        let (before, after) = (&text[..start], &text[start + name.len()..]);
        if before.ends_with(is_word_character) || after.starts_with(is_word_character) {
            return None;
        }
        let receiver = [".", "::", "->"]
            .iter()
            .find_map(|mark| before.strip_suffix(mark));
        let receiver = receiver.filter(|rest| !rest.ends_with('.'));
        let receiver = receiver.and_then(|rest| rest.rsplit(|c| !is_word_character(c)).next());
        let of_other_type = receiver.is_some_and(|word| {
            word.starts_with(char::is_uppercase) && word != "Self" && Some(word) != owner
        });
        let is_used = match symbol.kind {
            _ if source::is_import(text) => false,
            SymbolKind::Function => {
                after.trim_start_matches(['!', '?', ' ']).starts_with('(')
                    || after.starts_with(['<', ':'])
                    || before.ends_with('<')
                    || receiver.is_some()
            }
            SymbolKind::Field => receiver.is_some() || after.starts_with([':', '=']),
            SymbolKind::Type | SymbolKind::Value => !before.ends_with(['"', '\'']),
        };
        match is_used {
            true if is_specific => Some(Usage::Used),
            false if is_specific => Some(Usage::Named),
            true if of_other_type && owner.is_some() => None,
            true if receiver.is_some() && owner.is_none() => Some(Usage::OnSomethingElse),
            true => Some(Usage::Used),
            false => (owner.is_none() && source::is_import(text)).then_some(Usage::Named),
        }
    };
    text.match_indices(name).filter_map(at).min()
}

/// A name of several words, such as `order_total` or `orderTotal`, seldom means anything else.
fn is_specific(name: &str) -> bool {
    let name = name.trim_matches('_');
    let has_hump = |pair: &[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
    name.contains('_') || name.as_bytes().windows(2).any(has_hump)
}

/// The word by which other files import this one: the longest, if its name has several.
fn module_name(path: &str) -> Option<&str> {
    let mut parts = path.rsplit('/');
    let stem = parts.next()?.split('.').next()?;
    let name = match INDEX_FILES.contains(&stem) || path.ends_with(".go") {
        true => parts.find(|part| *part != "src")?,
        false => stem,
    };
    words(name).max_by_key(|word| word.len())
}

fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_word_character(c))
        .filter(|word| !word.is_empty())
}
