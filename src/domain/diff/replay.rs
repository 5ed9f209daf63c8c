//! Replays an author's edits on a newer base, as a rebase would.

use crate::domain::{Hunk, LineKind};

/// The lines `start..end` of a base, counted from 0, are replaced by `added`.
struct Edit<'a> {
    start: usize,
    end: usize,
    added: Vec<&'a str>,
}

impl Edit<'_> {
    fn collides_with(&self, upstream: &Self) -> bool {
        let overlaps = self.start < upstream.end && upstream.start < self.end;
        let same_place = (self.start, self.end) == (upstream.start, upstream.end);
        let already_there = !self.added.is_empty()
            && (upstream.added.starts_with(&self.added) || upstream.added.ends_with(&self.added));
        overlaps || same_place || already_there && self.start == self.end
    }
}

/// The lines of `new_base` with the author's edits, each with its number in `new_base` if it is from there.
///
/// Both sets of hunks start from the same older base, and `upstream` leads to `new_base`. Where they
/// collide upstream's lines stand, so that however the author resolved it shows as the author's work.
pub fn replay<'a>(
    author: &'a [Hunk],
    upstream: &[Hunk],
    new_base: &'a str,
) -> Vec<(Option<u32>, &'a str)> {
    let mut base = (1..).map(Some).zip(new_base.split_terminator('\n'));
    let upstream = edits(upstream);
    let (mut passed, mut shift, mut copied) = (0, 0_isize, 0);
    let mut lines = Vec::new();
    for edit in edits(author) {
        let from = upstream.partition_point(|other| other.end < edit.start);
        let mut near = upstream[from..]
            .iter()
            .take_while(|other| other.start <= edit.end);
        if near.any(|other| edit.collides_with(other)) {
            continue;
        }
        while let Some(other) = upstream.get(passed).filter(|other| other.end <= edit.start) {
            shift += other.added.len().cast_signed() - (other.end - other.start).cast_signed();
            passed += 1;
        }
        let start = edit.start.saturating_add_signed(shift);
        lines.extend(base.by_ref().take(start.saturating_sub(copied)));
        base.by_ref().take(edit.end - edit.start).for_each(drop);
        copied = start + edit.end - edit.start;
        lines.extend(edit.added.into_iter().map(|text| (None, text)));
    }
    lines.extend(base);
    lines
}

fn edits(hunks: &[Hunk]) -> Vec<Edit<'_>> {
    let mut edits: Vec<Edit> = Vec::new();
    let (mut passed, mut open) = (0, false);
    for line in hunks.iter().flat_map(|hunk| &hunk.lines) {
        let start = line.at.old.map_or(passed, |number| number as usize - 1);
        passed = line.at.old.map_or(passed, |number| number as usize);
        let changed = line.kind != LineKind::Unchanged;
        if changed && !open {
            edits.push(Edit {
                start,
                end: start,
                added: Vec::new(),
            });
        }
        open = changed;
        match (line.kind, edits.last_mut()) {
            (LineKind::Added, Some(edit)) => edit.added.push(&line.text),
            (LineKind::Removed, Some(edit)) => edit.end = passed,
            _ => {}
        }
    }
    edits
}
