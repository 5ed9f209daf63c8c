//! Decides whether two findings are the same one. It takes the same claim about the same code: a shared place
//! only suggests a duplicate, and the coordinator's ruling makes one.

use super::EarlierFinding;
use super::recover::is_recovered;
use crate::decide::evidence::same_words;
use crate::domain::{Finding, FindingStatus};

fn same_claim(new: &Finding, known: &Finding) -> bool {
    let same_title = same_words(&new.title, &known.title);
    if is_recovered(known) {
        // Only what its thread shows is known of it.
        same_title
    } else if new.rule.is_some() || known.rule.is_some() {
        new.rule_id() == known.rule_id() && (same_title || new.code.code == known.code.code)
    } else if new.is_from_scanner() && known.is_from_scanner() {
        // A scanner can give several results one title, and it never rewords a result.
        same_title && same_words(&new.body, &known.body)
    } else {
        same_title
    }
}

/// Of two findings on the same revision. The line of an unusable finding is only a claim, so its file must do.
pub fn same_finding(new: &Finding, known: &Finding) -> bool {
    let same_place = match new.is_unusable() || known.is_unusable() {
        true => new.path == known.path,
        false => new.overlaps(known),
    };
    same_place && same_claim(new, known)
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
        && same_words(&finding.title, &earlier.title)
        && (familiar_sides > 0 || then.is_lost());
    (previous.code_gone || status.is_mended()) && (back || edited) && same_claim(finding, earlier)
}

/// Whether it is a fixed finding that has come back, which a push can cause without touching its lines.
pub fn revives(finding: &Finding, previous: &EarlierFinding) -> bool {
    matches!(previous.published.status, FindingStatus::Fixed { .. }) && repeats(finding, previous)
}
