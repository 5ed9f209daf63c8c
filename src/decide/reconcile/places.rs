//! Follows earlier findings to where their code stands now.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::ReviewHistory;
use crate::decide::evidence::{CodeMatch, find_again, fingerprint, holds_code, lines_of};
use crate::decide::triage::ChangesSinceReview;
use crate::domain::diff;
use crate::domain::{Change, ChangedFile, Finding, PublishedFinding, Side};

/// Where an earlier finding's code stands in this revision.
#[derive(Debug, Clone, PartialEq)]
pub struct FindingLocation {
    pub path: String,
    pub code_match: CodeMatch,
}

/// The text of the files that [`files_to_search`] names, by side and by their name in the head.
pub type FileTexts = HashMap<(Side, String), String>;

/// The finding's own file, under its name of today, and then any that its code may have moved to.
pub fn files_to_search<'a>(
    change: &'a Change,
    finding: &'a Finding,
) -> impl Iterator<Item = &'a str> {
    let own = change
        .file(&finding.path)
        .map_or(&finding.path, |file| &file.path);
    let others = change.files.iter().filter(move |file| {
        finding.side == Side::New && file.path != *own && holds_code(file, &finding.code)
    });
    std::iter::once(own.as_str()).chain(others.map(|file| file.path.as_str()))
}

/// What has changed since the last complete review, if that is known.
pub(super) fn last_pushes<'a>(
    history: &ReviewHistory,
    since: &'a ChangesSinceReview,
) -> Option<&'a [Arc<ChangedFile>]> {
    let latest = history.state.coverage.latest.as_ref()?;
    Some(&since.get(&latest.revision.patch)?.0)
}

/// Every place that could be the finding's, its own file first.
fn code_matches(
    change: &Change,
    history: &ReviewHistory,
    published: &PublishedFinding,
    texts: &FileTexts,
    since: &ChangesSinceReview,
) -> Vec<(bool, FindingLocation)> {
    let finding = &published.finding;
    let pushed = since.get(&published.checked_patch).map(|(all, _)| &all[..]);
    let pushed = pushed
        .filter(|_| published.is_open())
        .or(last_pushes(history, since));
    let pushed_to = |path: &str| pushed?.iter().find(|file| file.path == path);
    // A file that was deleted or reverted is among those pushed. One that the change added and then renamed is not.
    let renamed = change.file(&finding.path).is_none() && pushed_to(&finding.path).is_none();
    let look_in = |(nth, path): (usize, &str)| {
        let (moved, lines) = (
            nth > 0,
            lines_of(texts.get(&(finding.side, path.to_owned()))?),
        );
        let code_match = match finding.code.is_lost() {
            true => traced(change, history, published, &lines)?,
            false => {
                let expected = match pushed_to(path).filter(|_| finding.side == Side::New) {
                    _ if moved && !renamed => None,
                    Some(file) => diff::carry(file, finding.line),
                    None => (!moved).then_some(finding.line),
                };
                find_again(&lines, &finding.code, finding.line, expected)?
            }
        };
        // The base never changes with a push: a removed line is gone once the change no longer removes it.
        let quoted = code_match.line..=code_match.line + code_match.code.lines - 1;
        let removed = |file: &_| diff::touches(file, Side::Old, quoted.clone());
        // What stood in another file all along is a look-alike, and not code that has moved there.
        let brought =
            |file: &Arc<ChangedFile>| renamed || diff::touches(file, Side::New, quoted.clone());
        let counts = match finding.side {
            Side::New if !moved || code_match.familiar_sides == 2 => true,
            Side::New => {
                code_match.familiar_sides == 1
                    && (pushed.is_none() || pushed_to(path).is_some_and(brought))
            }
            Side::Old => change.file(path).is_some_and(|file| removed(file)),
        };
        let path = path.to_owned();
        counts.then_some((moved, FindingLocation { path, code_match }))
    };
    files_to_search(change, finding)
        .enumerate()
        .filter_map(look_in)
        .collect()
}

/// For a finding whose fingerprint is lost, the line that the forge has carried its thread to.
fn traced(
    change: &Change,
    history: &ReviewHistory,
    published: &PublishedFinding,
    lines: &[&str],
) -> Option<CodeMatch> {
    let position = history.thread_of(published)?.position.as_ref()?;
    let line = position.at.on(published.finding.side)?;
    let start = (line as usize).checked_sub(1)?;
    (position.refs.head == change.head && start < lines.len()).then(|| CodeMatch {
        line,
        code: fingerprint(lines, start, 1),
        familiar_sides: 2,
    })
}

/// By finding id. A finding whose code is gone has no place.
///
/// Where one fault was written twice and one copy is fixed, the other copy stays with its own finding.
pub fn follow(
    change: &Change,
    history: &ReviewHistory,
    texts: &FileTexts,
    since: &ChangesSinceReview,
) -> BTreeMap<String, FindingLocation> {
    let mut claims = Vec::new();
    for published in &history.state.findings {
        let found = code_matches(change, history, published, texts, since);
        claims.extend(
            found
                .into_iter()
                .map(|(moved, place)| (published, moved, place)),
        );
    }
    claims.sort_by_key(|(published, moved, FindingLocation { code_match, .. })| {
        (
            *moved,
            Reverse(code_match.familiar_sides),
            published.status.code_was_gone(),
            code_match.line.abs_diff(published.finding.line),
        )
    });
    let mut places = BTreeMap::new();
    let mut holders = HashMap::new();
    for (PublishedFinding { finding, .. }, _, place) in claims {
        if places.contains_key(&finding.id) {
            continue;
        }
        // Findings that stood on the same lines before still share them.
        let origin = (&finding.path, finding.line);
        let spot = (finding.side, place.path.clone(), place.code_match.line);
        let kind = (&finding.code.code, &finding.category, finding.rule_id());
        if *holders.entry((spot, kind)).or_insert(origin) == origin {
            places.insert(finding.id.clone(), place);
        }
    }
    places
}
