//! Divides candidates and threads into what one coordinator can judge.

use crate::decide::reconcile::EarlierFinding;
use crate::domain::{Finding, Severity, Side};

#[derive(Default)]
pub struct Batch {
    pub candidates: Vec<Finding>,
    pub previous_findings: Vec<EarlierFinding>,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.candidates.len() + self.previous_findings.len()
    }

    pub fn can_block(&self) -> bool {
        self.findings()
            .any(|finding| finding.severity == Severity::Critical)
    }

    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        let earlier = self
            .previous_findings
            .iter()
            .map(|previous| &previous.published.finding);
        self.candidates.iter().chain(earlier)
    }
}

enum Item {
    Candidate(Finding),
    Thread(EarlierFinding),
}

impl Item {
    fn finding(&self) -> &Finding {
        match self {
            Self::Candidate(finding) => finding,
            Self::Thread(previous) => &previous.published.finding,
        }
    }
}

/// Duplicates can be merged only within a batch, so a file stays whole if it can, and else what shares lines does.
pub fn batches(
    candidates: Vec<Finding>,
    previous_findings: Vec<EarlierFinding>,
    size: usize,
) -> Vec<Batch> {
    let threads = previous_findings.into_iter().map(Item::Thread);
    let mut items: Vec<Item> = threads
        .chain(candidates.into_iter().map(Item::Candidate))
        .collect();
    items.sort_by_cached_key(|item| {
        let finding = item.finding();
        (
            finding.path.clone(),
            finding.side == Side::Old,
            finding.line,
            finding.reviewer.clone(),
        )
    });
    let mut groups = Vec::new();
    for file in items.chunk_by(|a, b| a.finding().path == b.finding().path) {
        if file.len() <= size {
            groups.push(file.len());
        } else {
            let neighbours = file.chunk_by(|a, b| a.finding().overlaps(b.finding()));
            groups.extend(
                neighbours
                    .flat_map(|group| group.chunks(size))
                    .map(<[Item]>::len),
            );
        }
    }
    let (mut full, mut batch, mut items) = (Vec::new(), Batch::default(), items.into_iter());
    for count in groups {
        if batch.len() + count > size {
            full.push(std::mem::take(&mut batch));
        }
        for item in items.by_ref().take(count) {
            match item {
                Item::Candidate(finding) => batch.candidates.push(finding),
                Item::Thread(previous) => batch.previous_findings.push(previous),
            }
        }
    }
    full.push(batch);
    full
}
