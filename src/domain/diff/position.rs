//! Where a line stands in a diff.

use std::ops::RangeInclusive;

use crate::domain::{BlobKind, ChangedFile, LineKind, LinePair, Side};

/// The pair of numbers by which GitLab knows a line, inside a hunk or not.
///
/// `file` is the whole change's, since hunks cut down to one push do not tell how far lines have moved.
/// The caller has checked that the line exists.
pub fn address(file: &ChangedFile, side: Side, line: u32) -> Option<LinePair> {
    pair(file, side, line).filter(|_| line > 0 && takes_line_comments(file))
}

/// A line's numbers on both sides of the file's hunks.
pub fn pair(file: &ChangedFile, side: Side, line: u32) -> Option<LinePair> {
    // How much further down the new file an unchanged line is.
    let mut shift = 0_i64;
    for each in file.lines() {
        match each.at.on(side) {
            Some(number) if number == line => return Some(each.at),
            Some(number) if number > line => break,
            _ => {}
        }
        shift += i64::from(each.kind == LineKind::Added);
        shift -= i64::from(each.kind == LineKind::Removed);
    }
    if file.old.is_none() || file.new.is_none() {
        return None;
    }
    let moved = |by: i64| u32::try_from(i64::from(line) + by).ok();
    let (old, new) = match side {
        Side::New => (moved(-shift)?, line),
        Side::Old => (line, moved(shift)?),
    };
    Some(LinePair {
        old: Some(old),
        new: Some(new),
    })
}

/// Where a line of the version that the hunks start from stands after them. `None` when they remove it.
///
/// It counts lines, because hunks cut down to one push carry the old numbers of the base.
pub fn carry(file: &ChangedFile, line: u32) -> Option<u32> {
    let (line, mut shift) = (i64::from(line), 0);
    for hunk in file.hunks() {
        let start = hunk.lines.iter().find_map(|each| each.at.new)?;
        let mut earlier = i64::from(start) - shift;
        if line < earlier {
            break;
        }
        for each in &hunk.lines {
            if each.kind != LineKind::Added && earlier == line {
                return each.at.new;
            }
            earlier += i64::from(each.kind != LineKind::Added);
            shift +=
                i64::from(each.kind == LineKind::Added) - i64::from(each.kind == LineKind::Removed);
        }
    }
    u32::try_from(line + shift).ok()
}

fn takes_line_comments(file: &ChangedFile) -> bool {
    let kinds = file.kinds();
    let changes_type =
        matches!(kinds, [Some(old), Some(new)] if old.is_regular() != new.is_regular());
    let binary_to_gitlab = file.lines().any(|line| line.text.contains('\0'));
    !(file.since_review
        || file.hunks().is_empty()
        || kinds.contains(&Some(BlobKind::Submodule))
        || changes_type
        || binary_to_gitlab)
}

/// Whether one of the lines changed, or stands next to a removal that nothing replaces.
pub fn touches(file: &ChangedFile, side: Side, lines: RangeInclusive<u32>) -> bool {
    file.hunks().iter().any(|hunk| {
        let wanted = |index: usize| {
            let number = hunk.lines.get(index).and_then(|line| line.at.on(side));
            number.is_some_and(|number| lines.contains(&number))
        };
        let changed = |kind| kind != LineKind::Unchanged;
        let mut end = 0;
        let mut runs = hunk
            .lines
            .chunk_by(|a, b| changed(a.kind) == changed(b.kind));
        runs.any(|run| {
            let start = end;
            end += run.len();
            let reach = usize::from(run.iter().all(|line| line.kind == LineKind::Removed));
            changed(run[0].kind) && (start.saturating_sub(reach)..end + reach).any(wanted)
        })
    })
}
