//! Notes, discussions and draft notes.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use super::{
    Context, Outcome, Refusal, created, invalid, merged, no_content, not_found, ok, params, refuse,
    time, user_json,
};
use crate::rig::gitlab::{DiffRefs, Draft, MrState, Note, Position, Role, Thread};
use crate::rig::repo::Repo;
use crate::rig::server::Reply;
use crate::rig::sha256;

const WRONG_LINE: &str =
    r#"400 Bad request - Note {:line_code=>["can't be blank", "must be a valid line code"]}"#;

pub(super) fn route(context: &Context, repo: &Repo, mr: &mut MrState, path: &[&str]) -> Outcome {
    match (context.method, path) {
        ("GET", ["discussions"]) => context.page(mr.threads.iter().map(thread_json)),
        ("GET", ["discussions", id]) => ok(thread_json(mr.thread_mut(id).ok_or_else(not_found)?)),
        ("GET", ["notes"]) => {
            let mut notes: Vec<_> = all_notes(mr).collect();
            let by_update = context.text("order_by") == Some("updated_at");
            notes.sort_by_key(|(_, note)| {
                if by_update {
                    note.updated_at
                } else {
                    note.created_at
                }
            });
            if context.text("sort") != Some("asc") {
                notes.reverse();
            }
            context.page(
                notes
                    .into_iter()
                    .map(|(thread, note)| note_json(thread, note)),
            )
        }
        ("GET", ["notes", id] | ["discussions", _, "notes", id]) => {
            let (thread, note) = find_note(mr, id)?;
            ok(note_json(thread, note))
        }
        ("POST", ["notes"] | ["discussions"] | ["discussions", _, "notes"]) => {
            post(context, repo, mr, path)
        }
        ("PUT", ["notes", id] | ["discussions", _, "notes", id]) => {
            let number = own_note(context, mr, id)?;
            let body = mr.run_quick_actions(repo, context.user, body(context, "body")?);
            if body.is_empty() {
                mr.delete_note(number);
                return commands_only();
            }
            mr.edit_note(number, context.user, &body);
            let (thread, note) = find_note(mr, id)?;
            ok(note_json(thread, note))
        }
        ("DELETE", ["notes", id] | ["discussions", _, "notes", id]) => {
            mr.delete_note(own_note(context, mr, id)?);
            no_content()
        }
        ("PUT", ["discussions", id]) => {
            if context.params["resolved"].is_null() {
                return Err(invalid("resolved is missing"));
            }
            if context.user != mr.author {
                context.needs(Role::Developer)?;
            }
            if !mr.thread_mut(id).ok_or_else(not_found)?.resolvable {
                return Err(refuse(403, "403 Forbidden"));
            }
            mr.set_resolved(
                id,
                params::flag(&context.params["resolved"]).then_some(context.user),
            );
            ok(thread_json(mr.thread_mut(id).unwrap()))
        }
        ("POST", ["notes", id, "award_emoji"]) => {
            find_note(mr, id)?;
            created(json!({"name": context.text("name")}))
        }
        (_, ["draft_notes", rest @ ..]) => drafts(context, repo, mr, rest),
        _ => Err(Refusal::NoRoute),
    }
}

fn post(context: &Context, repo: &Repo, mr: &mut MrState, path: &[&str]) -> Outcome {
    let body = body(context, "body")?;
    let position = if path == ["discussions"] {
        position(context)?
    } else {
        None
    };
    if position
        .as_ref()
        .is_some_and(|at| mr.text_at(repo, at).is_none())
    {
        return Err(refuse(400, WRONG_LINE));
    }
    if let ["discussions", id, _] = path
        && mr.thread_mut(id).ok_or_else(not_found)?.first().system
    {
        return Err(refuse(
            400,
            "400 Bad request - Replies to system notes are not allowed",
        ));
    }
    let body = mr.run_quick_actions(repo, context.user, body);
    if body.is_empty() {
        return commands_only();
    }
    mr.emails += 1;
    let thread = match path {
        ["discussions"] => {
            return created(thread_json(mr.discuss(repo, context.user, &body, position)));
        }
        ["discussions", id, _] => mr.reply(id, context.user, &body).unwrap(),
        _ => {
            let thread = mr.comment(context.user, &body);
            thread.internal = params::flag(&context.params["internal"]);
            thread
        }
    };
    created(note_json(thread, thread.notes.last().unwrap()))
}

/// Drafts are counted apart from notes, as in GitLab.
static NEXT_DRAFT: AtomicU64 = AtomicU64::new(1);

fn drafts(context: &Context, repo: &Repo, mr: &mut MrState, path: &[&str]) -> Outcome {
    let mut own = mr
        .drafts
        .iter()
        .filter(|draft| draft.author == context.user);
    match (context.method, path) {
        ("GET", []) => ok(own.map(|draft| draft_json(repo, mr, draft)).collect()),
        ("POST", []) => {
            let reply_to = context.text("in_reply_to_discussion_id").map(str::to_owned);
            if let Some(id) = &reply_to {
                let known = mr
                    .threads
                    .iter()
                    .any(|thread| thread.id == *id && !thread.first().system);
                if !known || own.any(|draft| draft.reply_to == reply_to) {
                    return Err(refuse(400, "400 Bad request - The reply is not valid"));
                }
            }
            let draft = Draft {
                body: body(context, "note")?.to_owned(),
                position: position(context)?,
                id: NEXT_DRAFT.fetch_add(1, Ordering::Relaxed),
                author: context.user,
                reply_to,
                resolves: params::flag(&context.params["resolve_discussion"]),
            };
            mr.drafts.push(draft.clone());
            created(draft_json(repo, mr, &draft))
        }
        ("POST", ["bulk_publish"]) => {
            mr.publish_drafts(repo, context.user, None);
            if context.version >= (19, 2) {
                finish_review(context, repo, mr);
            }
            no_content()
        }
        ("DELETE", [id]) | ("PUT", [id, "publish"]) => {
            let id = own
                .find(|draft| draft.id.to_string() == *id)
                .ok_or_else(not_found)?
                .id;
            match context.method {
                "PUT" => mr.publish_drafts(repo, context.user, Some(id)),
                _ => mr.drafts.retain(|draft| draft.id != id),
            }
            no_content()
        }
        _ => Err(Refusal::NoRoute),
    }
}

/// The parameters of `bulk_publish` that older servers ignore. A failed change of state is silent.
fn finish_review(context: &Context, repo: &Repo, mr: &mut MrState) {
    let note = mr.run_quick_actions(repo, context.user, context.text("note").unwrap_or_default());
    if !note.is_empty() {
        mr.comment(context.user, &note);
    }
    match context.text("reviewer_state") {
        Some("requested_changes") => mr.request_changes(context.user).unwrap_or(()),
        Some("reviewed") => mr.changes_requested_by.retain(|user| *user != context.user),
        _ => {}
    }
}

fn body<'a>(context: &'a Context, name: &str) -> Outcome<&'a str> {
    let body = context.required(name)?;
    if body.len() > 1_048_576 || body.chars().count() > 1_000_000 {
        return Err(refuse(
            400,
            r#"400 Bad request - Note {:note=>["is too long"]}"#,
        ));
    }
    Ok(body)
}

fn position(context: &Context) -> Outcome<Option<Position>> {
    let given = &context.params["position"];
    if given.is_null() {
        return Ok(None);
    }
    let required = |name: &str| {
        let text = given[name].as_str().map(str::to_owned);
        text.ok_or_else(|| invalid(&format!("position[{name}] is missing")))
    };
    let position_type = required("position_type")?;
    if !["text", "image", "file"].contains(&position_type.as_str()) {
        return Err(invalid(
            "position[position_type] does not have a valid value",
        ));
    }
    Ok(Some(Position {
        refs: DiffRefs {
            base_sha: required("base_sha")?,
            start_sha: required("start_sha")?,
            head_sha: required("head_sha")?,
        },
        position_type,
        old_path: given["old_path"].as_str().unwrap_or_default().to_owned(),
        new_path: given["new_path"].as_str().unwrap_or_default().to_owned(),
        old_line: params::number(&given["old_line"]),
        new_line: params::number(&given["new_line"]),
    }))
}

fn commands_only() -> Outcome {
    Ok(Reply::json(
        202,
        json!({"commands_changes": {}, "summary": ["Commands applied."]}),
    ))
}

fn all_notes(mr: &MrState) -> impl Iterator<Item = (&Thread, &Note)> {
    mr.threads
        .iter()
        .flat_map(|thread| thread.notes.iter().map(move |note| (thread, note)))
}

fn find_note<'a>(mr: &'a MrState, id: &str) -> Outcome<(&'a Thread, &'a Note)> {
    all_notes(mr)
        .find(|(_, note)| note.id.to_string() == id)
        .ok_or_else(not_found)
}

/// The id of a note that the caller may change.
fn own_note(context: &Context, mr: &MrState, id: &str) -> Outcome<u64> {
    let (_, note) = find_note(mr, id)?;
    if note.system {
        return Err(refuse(403, "403 Forbidden"));
    }
    if note.author != context.user {
        context.needs(Role::Maintainer)?;
    }
    Ok(note.id)
}

fn thread_json(thread: &Thread) -> Value {
    if thread.hidden {
        return Value::Null;
    }
    let notes: Value = thread
        .notes
        .iter()
        .map(|note| note_json(thread, note))
        .collect();
    json!({"id": thread.id, "individual_note": !thread.resolvable, "notes": notes})
}

/// Fields that do not apply to a note are absent, not null.
fn note_json(thread: &Thread, note: &Note) -> Value {
    if thread.hidden {
        return Value::Null;
    }
    let kind = if thread.position.is_some() {
        "DiffNote"
    } else {
        "DiscussionNote"
    };
    let resolvable = thread.resolvable && !note.system;
    let mut shown = json!({
        "id": note.id, "type": thread.resolvable.then_some(kind), "body": note.body,
        "author": user_json(note.author), "system": note.system, "resolvable": resolvable,
        "created_at": time(note.created_at), "updated_at": time(note.updated_at),
        "internal": thread.internal, "confidential": thread.internal, "noteable_type": "MergeRequest",
    });
    if resolvable {
        let resolution = json!({
            "resolved": thread.resolved.is_some(),
            "resolved_by": thread.resolved_by().map(user_json),
            "resolved_at": thread.resolved.map(|(_, at)| time(at)),
        });
        shown = merged(shown, resolution);
    }
    if let Some(position) = &thread.position {
        shown["position"] = json!(position);
    }
    shown
}

/// A wrong position is accepted, and shows only in a `line_code` of null.
fn draft_json(repo: &Repo, mr: &MrState, draft: &Draft) -> Value {
    let on_a_line = |at: &&Position| at.position_type == "text" && mr.text_at(repo, at).is_some();
    let line_code = draft.position.as_ref().filter(on_a_line).map(|at| {
        let (old, new) = (at.old_line.unwrap_or(0), at.new_line.unwrap_or(0));
        format!("{}_{old}_{new}", &sha256(&at.new_path)[..40])
    });
    json!({
        "id": draft.id, "author_id": draft.author.id, "note": draft.body, "line_code": line_code,
        "position": draft.position, "discussion_id": draft.reply_to, "resolve_discussion": draft.resolves,
    })
}
