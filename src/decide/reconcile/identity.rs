//! Decides whether two findings are the same one.

use std::sync::Arc;

use super::EarlierFinding;
use super::recover::is_recovered;
use crate::domain::diff;
use crate::domain::{ChangedFile, Finding, FindingStatus, GENERAL};

/// `general` covers every field, and the coordinator may have moved either finding to another category.
fn same_kind(new: &Finding, known: &Finding) -> bool {
    let fields = [&new.category, &new.reviewer];
    let same_specialist = known.reviewer != GENERAL && fields.contains(&&known.reviewer);
    let same_field = fields.contains(&&known.category) || same_specialist;
    let general = new.category == GENERAL || known.category == GENERAL;
    let same = same_field || general || same_title(new, known) || new.rule.is_some();
    is_recovered(known) || (new.rule_id() == known.rule_id() && same)
}

pub fn same_title(a: &Finding, b: &Finding) -> bool {
    a.title.to_lowercase() == b.title.to_lowercase()
}

/// Of two findings on the same revision.
pub fn same_finding(new: &Finding, known: &Finding) -> bool {
    let same_code = new.overlaps(known) && (new.line == known.line || same_title(new, known));
    same_code && same_kind(new, known)
}

/// A quote that runs on into newly pushed lines, under another title, is about those lines.
pub fn outgrows(new: &Finding, known: &Finding, pushed: &[Arc<ChangedFile>]) -> bool {
    let further = known.lines().end().saturating_add(1)..=*new.lines().end();
    let is_new = |file: &Arc<ChangedFile>| {
        file.path == new.path && diff::touches(file, new.side, further.clone())
    };
    !same_title(new, known) && !is_recovered(known) && pushed.iter().any(is_new)
}

/// Whether it repeats a finding whose line means nothing in this revision, so that only digests can tell.
pub fn repeats(finding: &Finding, previous: &EarlierFinding) -> bool {
    let (earlier, status) = (&previous.published.finding, &previous.published.status);
    let (now, then) = (&finding.code, &earlier.code);
    let familiar_sides = u8::from(now.before == then.before) + u8::from(now.after == then.after);
    let same_file = (&finding.path, finding.side) == (&earlier.path, earlier.side);
    let back = now.code == then.code
        && (familiar_sides == 2 || (same_file && (familiar_sides == 1 || then.copies == 1)));
    // An edit that leaves the fault in place; a dismissal does not excuse new code.
    let edited = same_file
        && matches!(status, FindingStatus::Open | FindingStatus::Fixed { .. })
        && same_title(finding, earlier)
        && (familiar_sides > 0 || then.is_lost());
    (previous.code_gone || status.is_mended()) && (back || edited) && same_kind(finding, earlier)
}

/// Whether it is a fixed finding that has come back, which a push can cause without touching its lines.
pub fn revives(finding: &Finding, previous: &EarlierFinding) -> bool {
    matches!(previous.published.status, FindingStatus::Fixed { .. }) && repeats(finding, previous)
}
