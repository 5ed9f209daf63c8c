//! Gathers the code that the coordinator needs, so that it can usually rule without a tool call.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde_json::Value;

use super::{FindingValidator, Panel, callers};
use crate::decide::evidence::{cited_lines, definition, lines_of, mentioned_names};
use crate::decide::intake::Fields;
use crate::decide::reconcile::EarlierFinding;
use crate::domain::{Finding, Side};
use crate::view::prompt;

const LINES_AROUND_FINDING: u32 = 14;
const LINES_AROUND_CITATION: u32 = 6;
/// For what supports the candidates beyond their own lines: per candidate, and in all.
const SUPPORT_BYTES: usize = 2500;
const MAX_SUPPORT_BYTES: usize = 12_000;
/// A short answer often proves that something is absent. A long one proves little.
const MAX_SEARCH_BYTES: usize = 1200;
const CALLERS_BYTES: usize = 2500;

/// What one reviewer looked up with its tools.
#[derive(Debug, Clone, Default)]
pub struct Lookups {
    files: BTreeSet<String>,
    /// The arguments and the answer.
    searches: BTreeSet<(String, String)>,
}

impl Lookups {
    pub fn note(&mut self, tool: &str, arguments: &Value, answer: &str) {
        match tool {
            "read_file" => self.files.extend(Fields::of(arguments).text("path")),
            "search" if answer.len() <= MAX_SEARCH_BYTES => {
                self.searches
                    .insert((arguments.to_string(), answer.to_owned()));
            }
            _ => {}
        }
    }

    pub fn extend(&mut self, other: Self) {
        self.files.extend(other.files);
        self.searches.extend(other.searches);
    }
}

/// The lines that are chosen from one side of one file.
struct Selection {
    text: String,
    lines: BTreeSet<u32>,
}

struct Selections<'a> {
    panel: &'a Panel,
    /// By path, and by whether it is the old side.
    files: BTreeMap<(String, bool), Selection>,
    bytes_left: usize,
}

fn widened(lines: RangeInclusive<u32>, by: u32) -> RangeInclusive<u32> {
    lines.start().saturating_sub(by)..=lines.end().saturating_add(by)
}

fn names_in(finding: &Finding) -> Vec<String> {
    mentioned_names(&format!("{}\n{}", finding.title, finding.body))
}

impl Selections<'_> {
    /// A file that cannot be read shows as missing, and the coordinator's own tools tell why.
    async fn file(&mut self, side: Side, path: &str) -> &mut Selection {
        let key = (path.to_owned(), side == Side::Old);
        let text = match self.files.contains_key(&key) {
            true => None,
            false => self.panel.validator.text(side, path).await.ok().flatten(),
        };
        self.files.entry(key).or_insert(Selection {
            text: text.unwrap_or_default(),
            lines: BTreeSet::new(),
        })
    }

    fn afford(&mut self, bytes: usize) -> bool {
        let left = self.bytes_left.checked_sub(bytes);
        self.bytes_left = left.unwrap_or(self.bytes_left);
        left.is_some()
    }

    /// Adds all of the lines if there is room, or else none.
    async fn support(&mut self, path: &str, wanted: RangeInclusive<u32>) {
        let file = self.file(Side::New, path).await;
        let is_new = |(_, at): &(&str, u32)| wanted.contains(at) && !file.lines.contains(at);
        let bytes = file
            .text
            .lines()
            .zip(1..)
            .filter(is_new)
            .map(|(line, _)| line.len() + 8)
            .sum();
        if self.afford(bytes) {
            self.file(Side::New, path).await.lines.extend(wanted);
        }
    }
}

impl Panel {
    /// Each finding's lines in their surroundings. Then, while there is room and for the worst candidates first:
    /// the places that they cite, and what their specialists read about the names that they mention.
    pub(super) async fn evidence(
        &self,
        candidates: &[Finding],
        threads: &[EarlierFinding],
    ) -> String {
        let mut chosen = Selections {
            panel: self,
            files: BTreeMap::new(),
            bytes_left: (candidates.len() * SUPPORT_BYTES).min(MAX_SUPPORT_BYTES),
        };
        let earlier = threads.iter().map(|previous| &previous.published.finding);
        for finding in candidates.iter().chain(earlier) {
            let file = chosen.file(finding.side, &finding.path).await;
            // The file may have become shorter than the line of an earlier finding.
            let first = finding.line.min(file.text.lines().count() as u32);
            let last = first.saturating_add(finding.code.lines.saturating_sub(1));
            file.lines
                .extend(widened(first..=last, LINES_AROUND_FINDING));
        }

        let lookups = self.record(|result| result.lookups.clone());
        let mut worst_first: Vec<&Finding> = candidates.iter().collect();
        worst_first.sort_by_key(|finding| finding.priority());
        let mut searches = BTreeSet::new();
        for finding in worst_first {
            let read = lookups.get(&finding.reviewer);
            let files = || {
                std::iter::once(&finding.path).chain(read.into_iter().flat_map(|read| &read.files))
            };
            for (cited, lines) in cited_lines(&finding.body) {
                let changed = self.validator.change.files.iter().map(|file| &file.path);
                let is_meant = |path: &&String| format!("/{path}").ends_with(&format!("/{cited}"));
                let path = files()
                    .chain(changed)
                    .find(is_meant)
                    .cloned()
                    .unwrap_or(cited);
                chosen
                    .support(&path, widened(lines, LINES_AROUND_CITATION))
                    .await;
            }
            let names = names_in(finding);
            for path in files() {
                let lines = lines_of(&chosen.file(Side::New, path).await.text);
                let found: Vec<_> = names
                    .iter()
                    .filter_map(|name| definition(&lines, name))
                    .collect();
                for lines in found {
                    chosen.support(path, lines).await;
                }
            }
            for search in read.into_iter().flat_map(|read| &read.searches) {
                let (arguments, answer) = search;
                let concerned = names.iter().any(|name| arguments.contains(name));
                if concerned && !searches.contains(search) && chosen.afford(answer.len()) {
                    searches.insert(search);
                }
            }
        }

        let mut text = String::new();
        for ((path, old), Selection { text: file, lines }) in &chosen.files {
            let side = if *old { Side::Old } else { Side::New };
            let changed = self.validator.change.file(path).map(Arc::as_ref);
            if !lines.is_empty() {
                text += &prompt::code(path, side, &prompt::excerpt(side, lines, file, changed));
            }
        }
        text.extend(
            searches
                .into_iter()
                .map(|(arguments, answer)| prompt::search(arguments, answer)),
        );
        text + &self.callers_of_mentioned(candidates).await
    }

    /// Whether a trigger can occur often depends on the callers, which the specialists were shown too.
    async fn callers_of_mentioned(&self, candidates: &[Finding]) -> String {
        let names: BTreeSet<String> = candidates.iter().flat_map(names_in).collect();
        if names.is_empty() {
            return String::new();
        }
        let FindingValidator {
            repository, change, ..
        } = &self.validator;
        let all = callers::find(repository, change, &self.assignments).await;
        let mentioned = all.iter().filter(|uses| names.contains(&uses.symbol.name));
        prompt::callers(&Vec::from_iter(mentioned), CALLERS_BYTES)
    }
}
