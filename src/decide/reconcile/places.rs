//! Follows earlier findings to where their code stands now.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::Conversation;
use crate::decide::evidence::{Sighting, find_again, fingerprint, holds_code, lines_of};
use crate::decide::triage::Since;
use crate::domain::diff;
use crate::domain::{Change, ChangedFile, Finding, Side, Tracked};

/// Where an earlier finding's code stands in this revision.
#[derive(Debug, Clone, PartialEq)]
pub struct Place {
    pub path: String,
    pub sighting: Sighting,
}

/// The text of the files that [`files_to_search`] names, by side and by their name in the head.
pub type Texts = HashMap<(Side, String), String>;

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
    conversation: &Conversation,
    since: &'a Since,
) -> Option<&'a [Arc<ChangedFile>]> {
    let latest = conversation.state.coverage.latest.as_ref()?;
    Some(&since.get(&latest.revision.patch)?.0)
}

/// Every place that could be the finding's, its own file first.
fn sightings(
    change: &Change,
    conversation: &Conversation,
    tracked: &Tracked,
    texts: &Texts,
    since: &Since,
) -> Vec<(bool, Place)> {
    let finding = &tracked.finding;
    let pushed = since.get(&tracked.judged).map(|(all, _)| &all[..]);
    let pushed = pushed
        .filter(|_| tracked.is_open())
        .or(last_pushes(conversation, since));
    let pushed_to = |path: &str| pushed?.iter().find(|file| file.path == path);
    // A file that was deleted or reverted is among those pushed. One that the change added and then renamed is not.
    let renamed = change.file(&finding.path).is_none() && pushed_to(&finding.path).is_none();
    let look_in = |(nth, path): (usize, &str)| {
        let (moved, lines) = (
            nth > 0,
            lines_of(texts.get(&(finding.side, path.to_owned()))?),
        );
        let sighting = match finding.code.is_lost() {
            true => traced(change, conversation, tracked, &lines)?,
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
        let quoted = sighting.line..=sighting.line + sighting.code.lines - 1;
        let removed = |file: &_| diff::touches(file, Side::Old, quoted.clone());
        // What stood in another file all along is a look-alike, and not code that has moved there.
        let brought =
            |file: &Arc<ChangedFile>| renamed || diff::touches(file, Side::New, quoted.clone());
        let counts = match finding.side {
            Side::New if !moved || sighting.familiar_sides == 2 => true,
            Side::New => {
                sighting.familiar_sides == 1
                    && (pushed.is_none() || pushed_to(path).is_some_and(brought))
            }
            Side::Old => change.file(path).is_some_and(|file| removed(file)),
        };
        let path = path.to_owned();
        counts.then_some((moved, Place { path, sighting }))
    };
    files_to_search(change, finding)
        .enumerate()
        .filter_map(look_in)
        .collect()
}

/// For a finding whose fingerprint is lost, the line that the forge has carried its thread to.
fn traced(
    change: &Change,
    conversation: &Conversation,
    tracked: &Tracked,
    lines: &[&str],
) -> Option<Sighting> {
    let position = conversation.thread_of(tracked)?.position.as_ref()?;
    let line = position.at.on(tracked.finding.side)?;
    let start = (line as usize).checked_sub(1)?;
    (position.refs.head == change.head && start < lines.len()).then(|| Sighting {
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
    conversation: &Conversation,
    texts: &Texts,
    since: &Since,
) -> BTreeMap<String, Place> {
    let mut claims = Vec::new();
    for tracked in &conversation.state.findings {
        let found = sightings(change, conversation, tracked, texts, since);
        claims.extend(
            found
                .into_iter()
                .map(|(moved, place)| (tracked, moved, place)),
        );
    }
    claims.sort_by_key(|(tracked, moved, Place { sighting, .. })| {
        (
            *moved,
            Reverse(sighting.familiar_sides),
            tracked.status.code_was_gone(),
            sighting.line.abs_diff(tracked.finding.line),
        )
    });
    let mut places = BTreeMap::new();
    let mut holders = HashMap::new();
    for (Tracked { finding, .. }, _, place) in claims {
        if places.contains_key(&finding.id) {
            continue;
        }
        // Findings that stood on the same lines before still share them.
        let origin = (&finding.path, finding.line);
        let spot = (finding.side, place.path.clone(), place.sighting.line);
        let kind = (&finding.code.code, &finding.category, finding.rule_id());
        if *holders.entry((spot, kind)).or_insert(origin) == origin {
            places.insert(finding.id.clone(), place);
        }
    }
    places
}
