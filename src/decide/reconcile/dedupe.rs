//! Joins a confirmed finding to the earlier one that it repeats, or adds it.

use super::identity::{repeats, same_finding};
use super::places::last_pushes;
use super::plan::FindingUpdate;
use super::recover::is_recovered;
use super::{EarlierFinding, ReconcileInput, ReplyMessage};
use crate::domain::{
    ConfirmedFinding, Finding, FindingStatus, Handling, PublishedFinding, Severity, Side, diff,
    digest,
};

/// Returns the index of the entry that stands for it.
pub fn join_or_add(
    input: &ReconcileInput,
    entries: &mut Vec<FindingUpdate>,
    confirmed: &ConfirmedFinding,
) -> usize {
    let finding = &confirmed.finding;
    let named = |entry: &FindingUpdate| {
        let known = &entry.previous.published.finding;
        let keeps_its_force = match takes_place_of(finding, known) {
            true => is_recovered(known) || finding.can_stand_for(known),
            false => known.can_stand_for(finding),
        };
        confirmed.repeats.as_ref() == Some(&known.id) && keeps_its_force
    };
    // Without a ruling, what cannot block must not make another finding block.
    let may_join = |entry: &FindingUpdate| {
        let PublishedFinding {
            finding: known,
            status,
            ..
        } = &entry.previous.published;
        finding.handling.is_ordinary()
            || finding.handling == known.handling
            || (finding.is_unusable() && known.is_unusable())
            || (known.handling.is_ordinary()
                && known.severity >= finding.severity
                && !status.is_mended())
    };
    // A finding that stands on these very lines comes before one that once stood on lines like them.
    let here = |entry: &FindingUpdate| {
        let previous = &entry.previous;
        let in_place =
            entry.raised || !(previous.code_gone || previous.published.status.is_mended());
        in_place
            && may_join(entry)
            && same_finding(finding, &previous.published.finding)
            && !reaches_past_closed(input, finding, previous)
    };
    let once = |entry: &FindingUpdate| {
        !entry.raised && may_join(entry) && repeats(finding, &entry.previous)
    };
    let at = (entries.iter().position(named))
        .or_else(|| entries.iter().position(here))
        .or_else(|| entries.iter().position(once));
    match at {
        Some(at) => join(input, &mut entries[at], confirmed),
        None => entries.push(new_entry(input, entries, finding)),
    }
    at.unwrap_or(entries.len() - 1)
}

/// Whoever closed a finding has not accepted a critical fault in code that a later push has put beside it.
fn reaches_past_closed(
    input: &ReconcileInput,
    finding: &Finding,
    previous: &EarlierFinding,
) -> bool {
    let published = &previous.published;
    let applies = finding.severity == Severity::Critical
        && !published.is_open()
        && !published.finding.is_unusable()
        && previous.code_changed;
    let pushed = input
        .since
        .get(&published.checked_patch)
        .map(|(all, _)| &all[..]);
    let pushed = pushed.or(last_pushes(input.history, input.since));
    let is_new = |line: u32| match pushed.filter(|_| finding.side == Side::New) {
        Some(files) => files
            .iter()
            .any(|file| file.path == finding.path && diff::touches(file, Side::New, line..=line)),
        None => true,
    };
    let closed = published.finding.lines();
    applies
        && finding
            .lines()
            .any(|line| !closed.contains(&line) && is_new(line))
}

/// The known finding has lost its evidence or never had any, and the new one has it.
fn takes_place_of(new: &Finding, known: &Finding) -> bool {
    (is_recovered(known) || known.is_unusable()) && !new.is_unusable()
}

fn counts_again(previous: &EarlierFinding, finding: &Finding) -> bool {
    let PublishedFinding {
        status,
        finding: known,
        ..
    } = &previous.published;
    let is_back = status.code_was_gone() && finding.code.code == known.code.code;
    // Whoever closed a lesser finding has not accepted a worse one, nor has one without evidence been refuted for good.
    let is_stronger =
        finding.severity > known.severity || (known.is_unusable() && !finding.is_unusable());
    matches!(status, FindingStatus::Fixed { .. }) || is_back || is_stronger
}

fn join(
    input: &ReconcileInput,
    entry: &mut FindingUpdate,
    ConfirmedFinding {
        finding, repeats, ..
    }: &ConfirmedFinding,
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
    if takes_place_of(finding, known) {
        *known = Finding {
            id: known.id.clone(),
            severity: known.severity.max(finding.severity),
            handling: Handling::Ordinary,
            ..finding.clone()
        };
    } else if !entry.raised && displaced && !finding.is_unusable() {
        known.path.clone_from(&finding.path);
        (known.side, known.line, known.code) = (finding.side, finding.line, finding.code.clone());
    }
    if !finding.is_unusable() {
        previous.code_gone = false;
        if let FindingStatus::Dismissed { code_gone, .. } = &mut published.status {
            *code_gone = false;
        }
    }
    if published.status == FindingStatus::Open {
        let is_worse = finding.severity > known.severity;
        // To keep a candidate in its own right is to say that it counts.
        let counts = !finding.handling.only_informs() && (is_worse || repeats.is_none());
        if known.handling.only_informs() && counts {
            known.handling = Handling::Ordinary;
        }
        if known.rule.is_none() && is_worse {
            known.severity = finding.severity;
            let grade = known.severity.name();
            let words = format!("This is now graded {grade}. {}", finding.body);
            entry.message = Some(ReplyMessage::Answer(words));
        }
        published.checked_patch.clone_from(&input.revision.patch);
    }
    entry.raised |= !finding.is_unusable();
}

fn new_entry<'a>(
    input: &ReconcileInput,
    entries: &[FindingUpdate],
    finding: &Finding,
) -> FindingUpdate<'a> {
    let mut finding = finding.clone();
    // Two faults can share their lines, and the same code can stand in the same surroundings twice.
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
        checked_patch: input.revision.patch.clone(),
        last_read_note: input.history.last_under_summary(),
        replied: 0,
    };
    input.history.restore_from_reply(&mut published);
    let previous = EarlierFinding {
        published,
        code_changed: false,
        code_gone: false,
        replies: Vec::new(),
        awaiting_answer: false,
        resolved_without_permission: false,
    };
    FindingUpdate {
        previous,
        earlier: None,
        message: None,
        raised: true,
    }
}
