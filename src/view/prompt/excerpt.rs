//! Chosen lines of a file, numbered and marked as the diff is.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use crate::decide::evidence::lines_of;
use crate::domain::{ChangedFile, DiffLine, LineKind, Side};
use crate::sanitize::clip;

const LINE_CHARS: usize = 400;
/// Of a long run of lines that only the other side has.
const MAX_OPPOSITE_LINES: usize = 14;

/// `text` is the whole file on that side, and `chosen` the numbers of the lines to show.
pub fn excerpt(
    side: Side,
    chosen: &BTreeSet<u32>,
    text: &str,
    file: Option<&ChangedFile>,
) -> String {
    let (own, own_sign, opposite_sign) = match side {
        Side::New => (LineKind::Added, '+', '-'),
        Side::Old => (LineKind::Removed, '-', '+'),
    };
    let number = |line: &DiffLine| line.at.on(side);
    let mut changed = BTreeSet::new();
    // By the number of the line that they follow.
    let mut opposite: BTreeMap<u32, Vec<&DiffLine>> = BTreeMap::new();
    for hunk in file.map_or(&[][..], ChangedFile::hunks) {
        let mut last = hunk
            .lines
            .iter()
            .find_map(number)
            .map_or(0, |first| first - 1);
        for line in &hunk.lines {
            match number(line) {
                Some(at) => {
                    last = at;
                    changed.extend((line.kind == own).then_some(at));
                }
                None => opposite.entry(last).or_default().push(line),
            }
        }
    }

    let lines = lines_of(text);
    let mut shown = String::new();
    for &at in chosen.range(..=lines.len() as u32) {
        if !shown.is_empty() && !chosen.contains(&(at - 1)) {
            shown += "...\n";
        }
        if at > 0 {
            let sign = if changed.contains(&at) { own_sign } else { ' ' };
            let _ = writeln!(
                shown,
                "{at} {sign} {}",
                clip(lines[at as usize - 1], LINE_CHARS)
            );
        }
        for line in opposite
            .get(&at)
            .into_iter()
            .flatten()
            .take(MAX_OPPOSITE_LINES)
        {
            let at = line.at.old.or(line.at.new).unwrap_or_default();
            let _ = writeln!(
                shown,
                "{at} {opposite_sign} {}",
                clip(line.text.trim_end(), LINE_CHARS)
            );
        }
    }
    shown
}
