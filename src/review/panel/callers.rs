//! Searches the head for the code that uses what a change alters.

use std::collections::BTreeMap;

use crate::decide::callers::{SymbolUses, UseCollector, changed_symbols, may_have_callers};
use crate::decide::triage::Assignment;
use crate::domain::Change;
use crate::git::Repository;

/// More files hold more names than one search looks for.
const MAX_FILES: usize = 200;

/// Agents can search for themselves, so a search that fails or runs out of time only shortens the list.
pub async fn find(
    repository: &Repository,
    change: &Change,
    assignments: &[Assignment],
) -> Vec<SymbolUses> {
    let files = assignments.iter().flat_map(|assignment| &assignment.files);
    let files: BTreeMap<_, _> = files.map(|file| (&file.path, file)).collect();
    let mut symbols = Vec::new();
    for file in files
        .into_values()
        .filter(|file| may_have_callers(file))
        .take(MAX_FILES)
    {
        let text = repository
            .text(&change.head, &file.path)
            .await
            .ok()
            .flatten();
        symbols.extend(changed_symbols(file, &text.unwrap_or_default()));
    }
    let mut collector = UseCollector::new(change, symbols);
    let search = repository.search_words(&change.head, collector.words(), |found| {
        collector.add(&found.path, found.line, &found.text)
    });
    if let Err(error) = search.await {
        tracing::debug!("the search for callers failed: {error:#}");
    }
    collector.finish()
}
