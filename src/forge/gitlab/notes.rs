//! Threads, notes and draft notes.

use ::gitlab::api::common::path_escaped;
use ::gitlab::api::projects::merge_requests::discussions::MergeRequestDiscussions;
use ::gitlab::api::projects::merge_requests::notes::{
    CreateMergeRequestNote, EditMergeRequestNote,
};
use anyhow::Result;
use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::endpoint::{Custom, built};
use super::failure::ApiError;
use super::pushes::Pushes;
use super::response::ApiResponse;
use super::{MergeRequestApi, WriteError, wire};
use crate::domain::{LinePair, Note, NoteKind, Position, Resolution, Thread, Time};

/// A note that only its author sees until it is published.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DraftNote {
    pub id: u64,
    pub body: String,
    /// GitLab accepts a draft whose position matches no line, and drops it in silence when publishing.
    pub placed: bool,
}

#[derive(Deserialize)]
struct WireThread {
    id: String,
    notes: Option<Vec<WireNote>>,
}

#[derive(Deserialize)]
struct WireNote {
    id: u64,
    body: Option<String>,
    author: Option<wire::UserJson>,
    created_at: Time,
    system: Option<bool>,
    internal: Option<bool>,
    confidential: Option<bool>,
    resolvable: Option<bool>,
    resolved: Option<bool>,
    resolved_by: Option<wire::UserJson>,
    resolved_at: Option<Time>,
    position: Option<WirePosition>,
}

#[derive(Deserialize)]
struct WirePosition {
    #[serde(flatten)]
    refs: wire::Refs,
    old_path: Option<String>,
    new_path: Option<String>,
    old_line: Option<u32>,
    new_line: Option<u32>,
}

#[derive(Deserialize)]
struct WireDraft {
    id: u64,
    note: Option<String>,
    line_code: Option<String>,
    discussion_id: Option<String>,
    /// A draft that was given no position has one with every field null.
    position: Option<WirePosition>,
}

#[derive(Deserialize)]
struct Created {
    id: u64,
}

impl WireThread {
    fn into_thread(self) -> Option<Thread> {
        let mut notes = self.notes?;
        notes.sort_by_key(|note| note.id);
        let position = notes
            .first_mut()?
            .position
            .take()
            .and_then(WirePosition::into_position);
        let resolvable: Vec<&mut WireNote> = notes
            .iter_mut()
            .filter(|note| note.resolvable == Some(true))
            .collect();
        let is_resolvable = !resolvable.is_empty();
        let all_resolved = resolvable.iter().all(|note| note.resolved == Some(true));
        let resolved = resolvable
            .into_iter()
            .max_by_key(|note| note.resolved_at)
            .filter(|_| all_resolved)
            .map(|note| Resolution {
                by: note.resolved_by.take().map(Into::into),
                at: note.resolved_at,
                by_push: false,
            });
        Some(Thread {
            id: self.id,
            notes: notes.into_iter().map(Note::from).collect(),
            resolvable: is_resolvable,
            resolved,
            position,
        })
    }
}

impl From<WireNote> for Note {
    fn from(note: WireNote) -> Self {
        let body = note.body.unwrap_or_default();
        Self {
            id: note.id,
            kind: if note.system == Some(true) {
                system_kind(&body)
            } else {
                NoteKind::Comment
            },
            author: note.author.unwrap_or_default().into(),
            body,
            created_at: note.created_at,
            internal: note.internal == Some(true) || note.confidential == Some(true),
        }
    }
}

/// REST gives a system note no type, but stores its text in English whatever the reader's language.
fn system_kind(body: &str) -> NoteKind {
    [
        ("changed this line in", NoteKind::LineChanged),
        ("changed this file in", NoteKind::LineChanged),
        ("approved this merge request", NoteKind::Approved),
        ("requested changes", NoteKind::ChangesRequested),
    ]
    .into_iter()
    .find(|(start, _)| body.starts_with(start))
    .map_or(NoteKind::OtherSystem, |(_, kind)| kind)
}

impl WirePosition {
    fn into_position(self) -> Option<Position> {
        let new_path = self.new_path.or_else(|| self.old_path.clone())?;
        Some(Position {
            refs: self.refs.complete()?,
            old_path: self.old_path.unwrap_or_else(|| new_path.clone()),
            new_path,
            at: LinePair {
                old: self.old_line,
                new: self.new_line,
            },
        })
    }
}

fn position_json(position: &Position) -> Value {
    let mut json = json!({
        "position_type": "text",
        "base_sha": position.refs.base,
        "start_sha": position.refs.start,
        "head_sha": position.refs.head,
        "old_path": position.old_path,
        "new_path": position.new_path,
    });
    for (name, line) in [("old_line", position.at.old), ("new_line", position.at.new)] {
        if let Some(line) = line {
            json[name] = line.into();
        }
    }
    json
}

impl WireDraft {
    fn into_draft(self, sent_position: bool) -> DraftNote {
        DraftNote {
            id: self.id,
            body: self.note.unwrap_or_default(),
            placed: !sent_position || self.line_code.is_some(),
        }
    }

    fn starts_on_a_line(&self) -> bool {
        let on_a_line = |position: &WirePosition| position.old_line.or(position.new_line).is_some();
        self.discussion_id.is_none() && self.position.as_ref().is_some_and(on_a_line)
    }
}

/// GitLab stops people's comments at 5,000, but it goes on adding its own notes about pushes.
const MAX_NOTES: usize = 20_000;

impl MergeRequestApi {
    pub async fn threads(&self) -> Result<Vec<Thread>> {
        let endpoint = built(
            MergeRequestDiscussions::builder()
                .project(self.project)
                .merge_request(self.iid)
                .build(),
        );
        let found: Vec<WireThread> = self.gitlab.list(&endpoint, Some(MAX_NOTES + 1)).await?;
        let listed = found.len();
        let mut threads: Vec<Thread> = found
            .into_iter()
            .filter_map(WireThread::into_thread)
            .collect();
        let notes: usize = threads.iter().map(|thread| thread.notes.len()).sum();
        anyhow::ensure!(
            notes.max(listed) <= MAX_NOTES,
            "Merge request !{} has more than {MAX_NOTES} notes, which is the limit. Open a new merge request from its branch.",
            self.iid
        );
        // Pages shift when someone comments between two of them.
        let mut seen = std::collections::HashSet::new();
        threads.retain(|thread| seen.insert(thread.id.clone()));
        Pushes::default().mark_resolutions(&mut threads);
        Ok(threads)
    }

    /// The token's own drafts. A server without draft notes has none.
    pub async fn drafts(&self) -> Result<Vec<DraftNote>> {
        let found: Vec<WireDraft> = match self
            .gitlab
            .list(&Custom::get(self.path("/draft_notes")), None)
            .await
        {
            Err(failure)
                if failure.is(StatusCode::NOT_FOUND) || failure.is(StatusCode::FORBIDDEN) =>
            {
                Vec::new()
            }
            result => result?,
        };
        let drafts = found.into_iter().map(|draft| {
            let sent_position = draft.starts_on_a_line();
            draft.into_draft(sent_position)
        });
        Ok(drafts.collect())
    }

    pub async fn draft_thread(
        &self,
        body: &str,
        position: &Position,
    ) -> Result<DraftNote, WriteError> {
        let draft = json!({"note": body, "position": position_json(position)});
        Ok(self.draft(draft).await?.into_draft(true))
    }

    /// Publishing the reply resolves the thread if `resolve` is set, and otherwise reopens it.
    pub async fn draft_reply(
        &self,
        thread: &str,
        body: &str,
        resolve: bool,
    ) -> Result<DraftNote, WriteError> {
        let draft = json!({"note": body, "in_reply_to_discussion_id": thread, "resolve_discussion": resolve});
        Ok(self.draft(draft).await?.into_draft(false))
    }

    pub async fn draft_note(&self, body: &str) -> Result<DraftNote, WriteError> {
        Ok(self.draft(json!({"note": body})).await?.into_draft(false))
    }

    pub async fn award_emoji(&self, note: u64, name: &str) -> Result<(), WriteError> {
        let path = self.path(&format!("/notes/{note}/award_emoji"));
        self.gitlab
            .send(&Custom::post(path).json(json!({"name": name})))
            .await?;
        Ok(())
    }

    async fn draft(&self, draft: Value) -> Result<WireDraft, WriteError> {
        let endpoint = Custom::post(self.path("/draft_notes")).json(draft);
        self.gitlab
            .fetch(&endpoint)
            .await
            .map_err(|failure| failure.about("write this draft"))
    }

    /// A draft that is already gone is fine.
    pub async fn delete_draft(&self, id: u64) -> Result<(), WriteError> {
        self.delete(&format!("/draft_notes/{id}")).await
    }

    pub(super) async fn delete(&self, below: &str) -> Result<(), WriteError> {
        match self
            .gitlab
            .send(&Custom::new(Method::DELETE, self.path(below)))
            .await
        {
            Err(failure) if !failure.is(StatusCode::NOT_FOUND) => {
                Err(failure.about("delete this note"))
            }
            _ => Ok(()),
        }
    }

    /// Publishes every draft of the token's user, whichever run wrote it.
    pub async fn publish_drafts(&self) -> Result<(), WriteError> {
        self.gitlab
            .send(&Custom::post(self.path("/draft_notes/bulk_publish")))
            .await?;
        Ok(())
    }

    pub async fn start_thread(&self, body: &str, position: &Position) -> Result<(), WriteError> {
        let thread = json!({"body": body, "position": position_json(position)});
        self.gitlab
            .send(&Custom::post(self.path("/discussions")).json(thread))
            .await
            .map(drop)
            .map_err(WriteError::from)
    }

    /// Leaves a resolved thread resolved.
    pub async fn reply(&self, thread: &str, body: &str) -> Result<(), WriteError> {
        let path = self.path(&format!("/discussions/{}/notes", path_escaped(thread)));
        let sent = self
            .gitlab
            .send(&Custom::post(path).json(json!({"body": body})))
            .await;
        sent.map(drop)
            .map_err(|failure| failure.about("reply in this thread"))
    }

    pub async fn set_resolved(&self, thread: &str, resolved: bool) -> Result<(), WriteError> {
        let path = self.path(&format!("/discussions/{}", path_escaped(thread)));
        let sent = self
            .gitlab
            .send(&Custom::new(Method::PUT, path).json(json!({"resolved": resolved})))
            .await;
        sent.map(drop)
            .map_err(|failure| failure.about("resolve or reopen this thread"))
    }

    /// Posts a plain note, which cannot block a merge, and returns its id.
    pub async fn post_note(&self, body: &str) -> Result<u64, WriteError> {
        Ok(self.send_note(body).await?.json::<Created>()?.id)
    }

    pub(super) async fn send_note(&self, body: &str) -> Result<ApiResponse, ApiError> {
        let endpoint = built(
            CreateMergeRequestNote::builder()
                .project(self.project)
                .merge_request(self.iid)
                .body(body)
                .build(),
        );
        self.gitlab.send(&endpoint).await
    }

    /// `Refused` when the note is gone or belongs to another user.
    pub async fn edit_note(&self, id: u64, body: &str) -> Result<(), WriteError> {
        let endpoint = built(
            EditMergeRequestNote::builder()
                .project(self.project)
                .merge_request(self.iid)
                .note(id)
                .body(body)
                .build(),
        );
        let sent = self.gitlab.send(&endpoint).await;
        sent.map(drop)
            .map_err(|failure| failure.about("edit this note"))
    }
}
