//! Follows lines from one version of a file to another.

use std::ops::RangeInclusive;

use diffy::{DiffOptions, Line};

/// For each line of the first version, its number in the second if it is there.
pub struct LineMap(Vec<Option<u32>>);

impl LineMap {
    pub fn new(from: &str, to: &str) -> Self {
        let count = from.lines().count();
        let patch = DiffOptions::new()
            .set_context_len(count)
            .create_patch(from, to);
        let Some(whole) = patch.hunks().first() else {
            return Self((1..).map(Some).take(count).collect());
        };
        let (mut numbers, mut next) = (Vec::new(), 1..);
        for line in whole.lines() {
            match line {
                Line::Context(_) => numbers.push(next.next()),
                Line::Delete(_) => numbers.push(None),
                Line::Insert(_) => _ = next.next(),
            }
        }
        Self(numbers)
    }

    /// From the first of these lines that is still there to the last.
    pub fn follow(&self, lines: &RangeInclusive<u32>) -> Option<RangeInclusive<u32>> {
        let up_to_end = self.0.iter().take(*lines.end() as usize);
        let mut kept = up_to_end
            .skip(lines.start().saturating_sub(1) as usize)
            .flatten();
        let first = kept.next()?;
        Some(*first..=*kept.last().unwrap_or(first))
    }
}

#[cfg(test)]
mod tests {
    use super::LineMap;

    #[test]
    fn lines_keep_their_identity_and_those_that_are_gone_have_none() {
        let trace = LineMap::new("up\nstream\na\nb\nc", "a\nnew\nb\nc");
        let followed = [1..=2, 2..=3, 3..=4, 5..=90].map(|lines| trace.follow(&lines));
        assert_eq!(followed, [None, Some(1..=1), Some(1..=3), Some(4..=4)]);
        assert_eq!(
            LineMap::new("a\nb\n", "a\nb\n").follow(&(2..=2)),
            Some(2..=2)
        );
    }
}
