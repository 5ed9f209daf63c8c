//! Pairs findings with labels, one to one.

use std::collections::{BTreeMap, BTreeSet};

use super::case::Label;
use super::review::ReportedFinding;

/// A finding may quote the condition where the label names the statement under it.
const SLACK_LINES: u32 = 2;

/// The index of a remark, and that of a label which it could stand for.
pub type Pairs = BTreeSet<(usize, usize)>;

pub fn by_location(remarks: &[ReportedFinding], labels: &[Label]) -> Pairs {
    let near = |reported: &ReportedFinding, label: &Label| {
        (&reported.path, reported.side) == (&label.path, label.side)
            && reported.line <= label.end_line.saturating_add(SLACK_LINES)
            && label.line <= reported.end_line.saturating_add(SLACK_LINES)
    };
    let all = (0..remarks.len())
        .flat_map(|reported| (0..labels.len()).map(move |label| (reported, label)));
    all.filter(|&(reported, label)| near(&remarks[reported], &labels[label]))
        .collect()
}

/// A largest set of the allowed pairs in which no remark and no label appears twice, as remarks by label.
///
/// Taking the first free label would undercount when a wide finding takes the only label that a narrow one fits.
pub fn one_to_one(pairs: &Pairs, allowed: impl Fn(usize, usize) -> bool) -> BTreeMap<usize, usize> {
    let pairs: Pairs = pairs
        .iter()
        .copied()
        .filter(|&(reported, label)| allowed(reported, label))
        .collect();
    let remarks: BTreeSet<usize> = pairs.iter().map(|&(reported, _)| reported).collect();
    let mut holders = BTreeMap::new();
    for reported in remarks {
        assign(reported, &pairs, &mut holders, &mut BTreeSet::new());
    }
    holders
}

/// Kuhn's augmenting path: takes a free label, or one whose holder can move to another.
fn assign(
    reported: usize,
    pairs: &Pairs,
    holders: &mut BTreeMap<usize, usize>,
    tried: &mut BTreeSet<usize>,
) -> bool {
    for &(_, label) in pairs.range((reported, 0)..=(reported, usize::MAX)) {
        let holder = holders.get(&label).copied();
        if tried.insert(label) && holder.is_none_or(|holder| assign(holder, pairs, holders, tried))
        {
            holders.insert(label, reported);
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn largest(pairs: &[(usize, usize)]) -> usize {
        let Some((&(reported, label), rest)) = pairs.split_first() else {
            return 0;
        };
        let apart: Vec<_> = rest
            .iter()
            .copied()
            .filter(|&(r, l)| r != reported && l != label)
            .collect();
        largest(rest).max(1 + largest(&apart))
    }

    #[test]
    fn the_matching_is_one_to_one_and_as_large_as_any() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..300 {
            let pairs: Pairs = (0..random.usize(..12))
                .map(|_| (random.usize(..5), random.usize(..5)))
                .collect();
            let matched = one_to_one(&pairs, |_, _| true);
            assert!(
                matched
                    .iter()
                    .all(|(&label, &reported)| pairs.contains(&(reported, label)))
            );
            assert_eq!(
                matched.values().collect::<BTreeSet<_>>().len(),
                matched.len()
            );
            assert_eq!(matched.len(), largest(&Vec::from_iter(pairs)));
        }
    }
}
