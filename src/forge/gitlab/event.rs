//! Reads the payload of a GitLab webhook.

use regex::Regex;
use serde_json::Value;

use crate::domain::{MARKER_OPENING, SetupError, clean_text};
use crate::forge::merge_request::WebhookEvent;

const CHANGES_THAT_MATTER: [&str; 6] = [
    "draft",
    "work_in_progress",
    "labels",
    "title",
    "target_branch",
    "blocking_discussions_resolved",
];

/// `None` when the event is not about a merge request.
pub fn parse_event(payload: &[u8]) -> Result<Option<WebhookEvent>, SetupError> {
    let text = clean_text(payload);
    from_json(&text).or_else(|error| from_damaged(&text).map(Some).ok_or(error))
}

/// The runner expands variables in the payload, so a lone `${` in someone's text eats all up to the next `}`.
/// People's quotation marks are escaped in JSON, so their text cannot match these patterns.
fn from_damaged(text: &str) -> Option<WebhookEvent> {
    let find = |pattern: &str| {
        let found = Regex::new(pattern)
            .expect("the pattern is a constant")
            .captures(text)?;
        found[1].parse::<u64>().ok()
    };
    text.starts_with('{').then_some(())?;
    Some(WebhookEvent {
        project: find(r#""target_project_id":(\d+)"#).or(find(r#""project":\{"id":(\d+)"#))?,
        iid: find(r#""url":"[^"]*/-/merge_requests/(\d+)\b"#)?,
        note: find(r#""url":"[^"]*/-/merge_requests/\d+#note_(\d+)""#),
        actor: None,
        needs_nothing: None,
    })
}

fn from_json(text: &str) -> Result<Option<WebhookEvent>, SetupError> {
    let payload: Value = serde_json::from_str(text).map_err(|error| {
            let mut error = wrong(&format!("is not JSON ({error})"));
            error.0 += " If a runner has damaged it by expanding a `${` in someone's text, give the webhook a custom template that holds only numbers.";
            error
        })?;
    let kind = payload["object_kind"]
        .as_str()
        .or(payload["event_type"].as_str())
        .or(payload["event_name"].as_str())
        .ok_or_else(|| wrong("has no `object_kind`"))?;
    let attributes = &payload["object_attributes"];
    let on_merge_request = match attributes["noteable_type"].as_str() {
        Some(noteable) => noteable == "MergeRequest",
        None => payload["merge_request"].is_object(),
    };
    let (subject, idle) = match kind {
        "merge_request" => (attributes, idle_change(attributes, &payload["changes"])),
        "note" | "confidential_note" if on_merge_request => {
            (&payload["merge_request"], idle_note(attributes))
        }
        _ => return Ok(None),
    };
    let project = number(&subject["target_project_id"])
        .or_else(|| number(&payload["project"]["id"]))
        .or_else(|| number(&payload["project_id"]));
    Ok(Some(WebhookEvent {
        project: project.ok_or_else(|| wrong("names no project"))?,
        iid: number(&subject["iid"]).ok_or_else(|| wrong("names no merge request"))?,
        note: number(&attributes["id"]).filter(|_| kind != "merge_request"),
        actor: number(&payload["user"]["id"]).filter(|_| !brings_code(attributes)),
        needs_nothing: idle.or(match subject["state"].as_str() {
            Some("closed") => Some("the merge request is closed"),
            Some("merged") => Some("the merge request is merged"),
            _ => None,
        }),
    }))
}

fn wrong(problem: &str) -> SetupError {
    SetupError(format!(
        "The event {problem}. Give --event the file with a GitLab webhook's payload: in a triggered job, \"$TRIGGER_PAYLOAD\"."
    ))
}

/// A webhook's custom template may quote its numbers.
fn number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

fn is_push(attributes: &Value) -> bool {
    attributes["oldrev"]
        .as_str()
        .is_some_and(|sha| !sha.is_empty())
}

fn brings_code(attributes: &Value) -> bool {
    matches!(attributes["action"].as_str(), Some("open" | "reopen")) || is_push(attributes)
}

fn idle_change(attributes: &Value, changes: &Value) -> Option<&'static str> {
    match attributes["action"].as_str()? {
        "close" => Some("the merge request is closed"),
        "merge" => Some("the merge request is merged"),
        "approved" | "unapproved" | "approval" | "unapproval" => Some("only an approval changed"),
        "update" if !is_push(attributes) => {
            // An update that lists no change may be the last thread being resolved, so it gets a look.
            let changes = changes.as_object().filter(|changes| !changes.is_empty())?;
            let matters = CHANGES_THAT_MATTER
                .iter()
                .any(|name| changes.contains_key(*name));
            (!matters).then_some("the update changes nothing that a review depends on")
        }
        _ => None,
    }
}

fn idle_note(attributes: &Value) -> Option<&'static str> {
    if attributes["system"] == true {
        return Some("the note is a system note");
    }
    ends_with_marker(attributes["note"].as_str()?).then_some("the note is one of Tribunal's own")
}

/// A person who quotes one of our notes has the marker in a block quote, or writes on after it.
fn ends_with_marker(body: &str) -> bool {
    let Some((before, marker)) = body.rsplit_once(MARKER_OPENING) else {
        return false;
    };
    let line = before.rsplit('\n').next().unwrap_or_default();
    !line.trim_start().starts_with('>')
        && marker
            .split_once("-->")
            .is_some_and(|(_, after)| after.trim().is_empty())
}
