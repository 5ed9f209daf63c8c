//! Recovers a finding from what its thread shows, when no marker tells of it any more.

use crate::decide::marker::without_marker;
use crate::domain::{
    Finding, FindingStatus, Fingerprint, GENERAL, Handling, PublishedFinding, Severity, Side,
    Thread, digest,
};

/// The first line of a finding's note is `**Severity:** title`. A grade that cannot be read is taken as a warning.
pub fn recover(thread: &Thread) -> Option<PublishedFinding> {
    let position = thread.position.as_ref()?;
    let (side, line) = match position.at.new {
        Some(line) => (Side::New, line),
        None => (Side::Old, position.at.old?),
    };
    let text = without_marker(&thread.notes.first()?.body);
    let (heading, rest) = text.split_once('\n').unwrap_or((&text, ""));
    let (grade, title) = heading.split_once(":**").unwrap_or(("", heading));
    let body = rest.rsplit_once("<sub>").map_or(rest, |(body, _)| body);
    let finding = Finding {
        id: digest([&thread.id]),
        path: position.new_path.clone(),
        side,
        line,
        code: Fingerprint::lost(),
        severity: Severity::parse(grade.trim_matches('*')).unwrap_or(Severity::Warning),
        category: GENERAL.to_owned(),
        reviewer: String::new(),
        title: title.trim().replace('\\', ""),
        body: body.trim().to_owned(),
        rule: None,
        handling: Handling::Ordinary,
        rank: None,
        suggestion: None,
    };
    Some(PublishedFinding {
        finding,
        status: FindingStatus::Open,
        thread: Some(thread.id.clone()),
        checked_patch: String::new(),
        last_read_note: 0,
        replied: 0,
    })
}

/// Its category and rule are unknown, so the same claim about the same code takes its place.
pub fn is_recovered(finding: &Finding) -> bool {
    finding.reviewer.is_empty()
}
