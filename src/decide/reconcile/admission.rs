//! Joins a confirmed finding to the earlier one that it repeats, or adds it.

use super::identity::{outgrows, repeats, same_finding, same_title};
use super::places::last_pushes;
use super::plan::Entry;
use super::salvage::is_salvaged;
use super::{Facts, Matter, Message};
use crate::domain::{Confirmed, Finding, Severity, Status, Tracked, digest};

pub fn admit(facts: &Facts, entries: &mut Vec<Entry>, confirmed: &Confirmed) {
    let finding = &confirmed.finding;
    let named = |entry: &Entry| {
        let earlier = &entry.matter.tracked.finding;
        // An enforced rule must not vanish into a thread that could be dismissed.
        confirmed.repeats.as_ref() == Some(&earlier.id)
            && (!finding.is_enforced() || earlier.is_enforced() || is_salvaged(earlier))
    };
    let pushed = last_pushes(facts.conversation, facts.since).unwrap_or_default();
    // A finding that stands on these very lines comes before one that once stood on lines like them.
    let here = |entry: &Entry| {
        let matter = &entry.matter;
        let in_place = entry.raised || !(matter.code_gone || matter.tracked.status.is_mended());
        let outgrown = !entry.raised && outgrows(finding, &matter.tracked.finding, pushed);
        in_place && !outgrown && same_finding(finding, &matter.tracked.finding)
    };
    let once = |entry: &Entry| !entry.raised && repeats(finding, &entry.matter);
    let at = (entries.iter().position(named))
        .or_else(|| entries.iter().position(here))
        .or_else(|| entries.iter().position(once));
    match at {
        Some(at) => join(facts, &mut entries[at], confirmed),
        None => entries.push(new_entry(facts, entries, finding)),
    }
}

fn counts_again(matter: &Matter, finding: &Finding) -> bool {
    let Tracked {
        status,
        finding: known,
        ..
    } = &matter.tracked;
    let is_back = status.code_was_gone() && finding.code.code == known.code.code;
    // Whoever closed a lesser finding has not accepted a critical one.
    let turned_critical =
        finding.severity == Severity::Critical && known.severity < Severity::Critical;
    matches!(status, Status::Fixed { .. }) || is_back || turned_critical
}

fn join(facts: &Facts, entry: &mut Entry, Confirmed { finding, repeats }: &Confirmed) {
    let matter = &mut entry.matter;
    let displaced = matter.code_gone || matter.tracked.status.is_mended();
    if !matter.tracked.is_open() && counts_again(matter, finding) {
        matter.tracked.status = Status::Open;
        // This very run may have ruled it closed; then there is nothing to announce.
        if entry.message == Some(Message::Settled(None)) {
            entry.message = None;
        }
    }
    let tracked = &mut matter.tracked;
    let known = &mut tracked.finding;
    if is_salvaged(known) {
        *known = Finding {
            id: known.id.clone(),
            severity: known.severity.max(finding.severity),
            ..finding.clone()
        };
    } else if !entry.raised && displaced {
        known.path.clone_from(&finding.path);
        (known.side, known.line, known.code) = (finding.side, finding.line, finding.code.clone());
    }
    matter.code_gone = false;
    if let Status::Dismissed { code_gone, .. } = &mut tracked.status {
        *code_gone = false;
    }
    if entry.earlier.is_none() && repeats.is_none() && !same_title(known, finding) {
        // Two faults of one kind on one line share a thread, and neither is lost.
        known.body += &format!("\n\nAlso: {}\n\n{}", finding.title, finding.body);
        known.suggestion = None;
    }
    if tracked.status == Status::Open {
        if known.rule.is_none() && finding.severity > known.severity {
            known.severity = finding.severity;
            let grade = known.severity.name();
            let words = format!("This is now graded {grade}. {}", finding.body);
            entry.message = Some(Message::Answer(words));
        }
        tracked.judged.clone_from(&facts.revision.patch);
    }
    entry.raised = true;
}

fn new_entry<'a>(facts: &Facts, entries: &[Entry], finding: &Finding) -> Entry<'a> {
    let mut finding = finding.clone();
    // The same code can stand in the same surroundings twice.
    while entries
        .iter()
        .any(|entry| entry.matter.tracked.finding.id == finding.id)
    {
        finding.id = digest([&finding.id]);
    }
    let mut tracked = Tracked {
        finding,
        status: Status::Open,
        thread: None,
        judged: facts.revision.patch.clone(),
        heard: facts.conversation.last_under_summary(),
        replied: 0,
    };
    facts.conversation.remind(&mut tracked);
    let matter = Matter {
        tracked,
        code_changed: false,
        code_gone: false,
        replies: Vec::new(),
        awaiting_answer: false,
        resolved_in_vain: false,
    };
    Entry {
        matter,
        earlier: None,
        message: None,
        raised: true,
    }
}
