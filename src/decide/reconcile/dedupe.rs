//! Joins a confirmed finding to the earlier one that it repeats, or adds it.

use super::identity::{outgrows, repeats, same_finding, same_title};
use super::places::last_pushes;
use super::plan::FindingUpdate;
use super::recover::is_recovered;
use super::{EarlierFinding, ReconcileInput, ReplyMessage};
use crate::domain::{ConfirmedFinding, Finding, FindingStatus, PublishedFinding, Severity, digest};

pub fn admit(
    input: &ReconcileInput,
    entries: &mut Vec<FindingUpdate>,
    confirmed: &ConfirmedFinding,
) {
    let finding = &confirmed.finding;
    let named = |entry: &FindingUpdate| {
        let earlier = &entry.previous.published.finding;
        // An enforced rule must not vanish into a thread that could be dismissed.
        confirmed.repeats.as_ref() == Some(&earlier.id)
            && (!finding.is_enforced() || earlier.is_enforced() || is_recovered(earlier))
    };
    let pushed = last_pushes(input.history, input.since).unwrap_or_default();
    // A finding that stands on these very lines comes before one that once stood on lines like them.
    let here = |entry: &FindingUpdate| {
        let previous = &entry.previous;
        let in_place =
            entry.raised || !(previous.code_gone || previous.published.status.is_mended());
        let outgrown = !entry.raised && outgrows(finding, &previous.published.finding, pushed);
        in_place && !outgrown && same_finding(finding, &previous.published.finding)
    };
    let once = |entry: &FindingUpdate| !entry.raised && repeats(finding, &entry.previous);
    let at = (entries.iter().position(named))
        .or_else(|| entries.iter().position(here))
        .or_else(|| entries.iter().position(once));
    match at {
        Some(at) => join(input, &mut entries[at], confirmed),
        None => entries.push(new_entry(input, entries, finding)),
    }
}

fn counts_again(previous: &EarlierFinding, finding: &Finding) -> bool {
    let PublishedFinding {
        status,
        finding: known,
        ..
    } = &previous.published;
    let is_back = status.code_was_gone() && finding.code.code == known.code.code;
    // Whoever closed a lesser finding has not accepted a critical one.
    let turned_critical =
        finding.severity == Severity::Critical && known.severity < Severity::Critical;
    matches!(status, FindingStatus::Fixed { .. }) || is_back || turned_critical
}

fn join(
    input: &ReconcileInput,
    entry: &mut FindingUpdate,
    ConfirmedFinding { finding, repeats }: &ConfirmedFinding,
) {
    let previous = &mut entry.previous;
    let displaced = previous.code_gone || previous.published.status.is_mended();
    if !previous.published.is_open() && counts_again(previous, finding) {
        previous.published.status = FindingStatus::Open;
        // This very run may have ruled it closed; then there is nothing to announce.
        if entry.message == Some(ReplyMessage::Settled(None)) {
            entry.message = None;
        }
    }
    let published = &mut previous.published;
    let known = &mut published.finding;
    if is_recovered(known) {
        *known = Finding {
            id: known.id.clone(),
            severity: known.severity.max(finding.severity),
            ..finding.clone()
        };
    } else if !entry.raised && displaced {
        known.path.clone_from(&finding.path);
        (known.side, known.line, known.code) = (finding.side, finding.line, finding.code.clone());
    }
    previous.code_gone = false;
    if let FindingStatus::Dismissed { code_gone, .. } = &mut published.status {
        *code_gone = false;
    }
    if entry.earlier.is_none() && repeats.is_none() && !same_title(known, finding) {
        // Two faults of one kind on one line share a thread, and neither is lost.
        known.body += &format!("\n\nAlso: {}\n\n{}", finding.title, finding.body);
        known.suggestion = None;
    }
    if published.status == FindingStatus::Open {
        if known.rule.is_none() && finding.severity > known.severity {
            known.severity = finding.severity;
            let grade = known.severity.name();
            let words = format!("This is now graded {grade}. {}", finding.body);
            entry.message = Some(ReplyMessage::Answer(words));
        }
        published.judged.clone_from(&input.revision.patch);
    }
    entry.raised = true;
}

fn new_entry<'a>(
    input: &ReconcileInput,
    entries: &[FindingUpdate],
    finding: &Finding,
) -> FindingUpdate<'a> {
    let mut finding = finding.clone();
    // The same code can stand in the same surroundings twice.
    while entries
        .iter()
        .any(|entry| entry.previous.published.finding.id == finding.id)
    {
        finding.id = digest([&finding.id]);
    }
    let mut published = PublishedFinding {
        finding,
        status: FindingStatus::Open,
        thread: None,
        judged: input.revision.patch.clone(),
        heard: input.history.last_under_summary(),
        replied: 0,
    };
    input.history.remind(&mut published);
    let previous = EarlierFinding {
        published,
        code_changed: false,
        code_gone: false,
        replies: Vec::new(),
        awaiting_answer: false,
        resolved_in_vain: false,
    };
    FindingUpdate {
        previous,
        earlier: None,
        message: None,
        raised: true,
    }
}
