//! A finding's thread: the note that opens it, and our replies.

use super::note;
use super::words::label;
use crate::config::DismissCritical;
use crate::decide::marker;
use crate::decide::reconcile::{ReplyMessage, ThreadAction};
use crate::domain::{Finding, FindingStatus, NoteFormat, PublishedFinding, Rule, Side};
use crate::sanitize::Sanitizer;

/// Who raised it, and under which rule.
pub(super) fn provenance(finding: &Finding, text: &Sanitizer) -> String {
    let category = text.inline(&finding.category);
    let Some(rule) = &finding.rule else {
        return category.to_string();
    };
    let name = match &rule.url {
        Some(url) => text.link(&rule.id, url),
        None => text.code_span(&rule.id),
    };
    format!(
        "{category} · {} {name}",
        if rule.blocks { "enforced rule" } else { "rule" }
    )
}

pub fn finding_note(
    published: &PublishedFinding,
    rule: Option<&Rule>,
    format: NoteFormat,
    text: &Sanitizer,
) -> String {
    let finding = &published.finding;
    let suggestion = finding
        .suggestion
        .as_ref()
        .filter(|_| finding.side == Side::New);
    let suggestion = suggestion
        .and_then(|code| text.suggestion(code, &(format.suggestion_fence)(finding.code.lines)?));
    let paragraphs = [
        format!(
            "**{}:** {}",
            label(finding.severity),
            text.inline(&finding.title)
        ),
        text.prose(&finding.body).to_string(),
        rule.filter(|_| finding.is_enforced())
            .map_or(String::new(), |rule| {
                format!(
                    "This rule is enforced, so the finding cannot be dismissed:\n\n> {}",
                    text.inline(&rule.text)
                )
            }),
        suggestion
            .map(|block| block.to_string())
            .unwrap_or_default(),
        format!("<sub>Tribunal · {}</sub>", provenance(finding, text)),
    ];
    note(&paragraphs, &marker::write(published))
}

pub(super) fn who_may_dismiss(policy: DismissCritical) -> Option<&'static str> {
    match policy {
        DismissCritical::Author => Some("the author or a Developer"),
        DismissCritical::AnotherMember => Some("a Developer other than the author"),
        DismissCritical::Maintainer => Some("a Maintainer other than the author"),
        DismissCritical::Nobody => None,
    }
}

fn say(published: &PublishedFinding, message: &ReplyMessage, text: &Sanitizer) -> Vec<String> {
    let words = |words: &str| text.prose(words).to_string();
    let other_ways = "Fix it, or reply to show that it is wrong. The summary says how to override the review in an emergency.";
    match message {
        ReplyMessage::Answer(answer) => vec![words(answer)],
        ReplyMessage::CodeUnchanged => vec![
            "Nothing has been pushed since this finding was last checked, so it stays open."
                .to_owned(),
        ],
        ReplyMessage::NotDismissed(None) => vec![format!(
            "This breaks an enforced rule, so it cannot be dismissed. {other_ways}"
        )],
        ReplyMessage::NotDismissed(Some(policy)) => vec![match who_may_dismiss(*policy) {
            Some(who) => format!("This finding stays open, because only {who} can dismiss it."),
            None => format!("In this project, nobody may dismiss a critical finding. {other_ways}"),
        }],
        ReplyMessage::Settled(explanation) => {
            let status = match &published.status {
                FindingStatus::Open => "This finding is open again.".to_owned(),
                FindingStatus::Fixed { commit, .. } => format!("Fixed in `{}`.", commit.short()),
                FindingStatus::Dismissed { by, .. } => {
                    format!("Dismissed by {}.", text.code_span(by))
                }
                FindingStatus::Withdrawn { .. } => {
                    "Tribunal has withdrawn this finding.".to_owned()
                }
            };
            vec![status, words(explanation.as_deref().unwrap_or(""))]
        }
    }
}

pub fn reply_note(messages: &[(PublishedFinding, ReplyMessage)], text: &Sanitizer) -> String {
    let mut paragraphs = Vec::new();
    for (published, message) in messages {
        if published.thread.is_none() {
            paragraphs.push(format!("**On:** {}", text.inline(&published.finding.title)));
        }
        paragraphs.extend(say(published, message, text));
    }
    note(
        &paragraphs,
        &marker::write(&ThreadAction::settled(messages)),
    )
}
