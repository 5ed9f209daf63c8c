//! A merge request in memory: new files whose faults are the lines `bad(N)`, and the notes on them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::sha;
use crate::domain::diff;
use crate::domain::{
    Change, ChangedFile, DiffRefs, Note, NoteKind, Position, Resolution, Role, Thread, Time, User,
};

pub const BOT: u64 = 1;
pub const AUTHOR: u64 = 2;
pub const DEVELOPER: u64 = 3;
pub const GUEST: u64 = 4;

/// By path.
pub type Files = BTreeMap<String, Vec<String>>;

pub fn user(id: u64) -> User {
    let username = ["bot", "author", "developer", "guest"][id as usize - 1].to_owned();
    User { id, username }
}

pub fn roles() -> BTreeMap<u64, Role> {
    let developers = [BOT, AUTHOR, DEVELOPER].map(|id| (id, Role::Developer));
    developers
        .into_iter()
        .chain([(GUEST, Role::Guest)])
        .collect()
}

pub fn bad(fault: usize) -> String {
    format!("bad({fault});")
}

/// Every title names its fault, however it is worded.
pub fn tag(fault: usize) -> String {
    format!("fault{fault}x")
}

#[derive(Clone, Default)]
pub struct Forge {
    /// The files after each push.
    pub pushes: Vec<Files>,
    pub threads: Vec<Thread>,
    pub resolves_outdated_threads: bool,
    /// The bot's votes. A push leaves both as they are.
    pub approved: bool,
    pub blocked: bool,
    clock: u64,
}

impl Forge {
    pub fn files(&self) -> &Files {
        self.pushes.last().unwrap()
    }

    pub fn refs(&self) -> DiffRefs {
        DiffRefs {
            base: sha(0),
            start: sha(0),
            head: sha(self.pushes.len()),
        }
    }

    pub fn change(&self) -> Change {
        let added = |(path, lines): (&String, &Vec<String>)| {
            let patch = format!("@@ -0,0 +1,{} @@\n+{}", lines.len(), lines.join("\n+"));
            Arc::new(ChangedFile {
                old: None,
                ..diff::tests::file(path, &patch)
            })
        };
        Change {
            base: sha(0),
            head: self.refs().head,
            files: self.files().iter().map(added).collect(),
        }
    }

    /// The path and the index of a line.
    pub fn find(&self, text: &str) -> Option<(String, usize)> {
        self.files().iter().find_map(|(path, lines)| {
            Some((path.clone(), lines.iter().position(|line| line == text)?))
        })
    }

    /// Carries each thread along with its line, or leaves it behind as outdated.
    pub fn push(&mut self, files: Files) {
        let (refs, before) = (self.refs(), self.pushes.last().cloned().unwrap_or_default());
        self.pushes.push(files);
        for thread in self.threads.clone() {
            let Some(mut position) = thread.position.filter(|at| at.refs == refs) else {
                continue;
            };
            let text = &before[&position.new_path][position.at.new.unwrap() as usize - 1];
            if let Some((path, index)) = self.find(text) {
                (position.refs, position.new_path) = (self.refs(), path);
                position.at.new = Some(index as u32 + 1);
                self.thread(&thread.id).position = Some(position);
                continue;
            }
            let note = Note {
                kind: NoteKind::LineChanged,
                ..self.note(AUTHOR, "changed this line")
            };
            let at = Some(note.created_at);
            let resolves = self.resolves_outdated_threads;
            let thread = self.thread(&thread.id);
            thread.notes.push(note);
            if resolves && thread.resolved.is_none() {
                let by = Some(user(AUTHOR));
                thread.resolved = Some(Resolution {
                    by,
                    at,
                    by_push: true,
                });
            }
        }
    }

    /// Pushes the files with one line replaced by others.
    pub fn replace(&mut self, line: &str, lines: &[&str]) {
        let mut files = self.files().clone();
        if let Some((path, at)) = self.find(line) {
            let lines = lines.iter().map(|line| (*line).to_owned());
            files.get_mut(&path).unwrap().splice(at..=at, lines);
        }
        self.push(files);
    }

    fn tick(&mut self) -> Time {
        self.clock += 1;
        Time::from_timestamp(60 * self.clock as i64, 0).unwrap()
    }

    fn note(&mut self, author: u64, body: &str) -> Note {
        Note {
            created_at: self.tick(),
            id: self.clock,
            kind: NoteKind::Comment,
            author: user(author),
            body: body.to_owned(),
            internal: false,
        }
    }

    pub fn thread(&mut self, id: &str) -> &mut Thread {
        self.threads.iter_mut().find(|each| each.id == id).unwrap()
    }

    pub fn start(&mut self, author: u64, body: &str, position: Option<Position>) {
        let note = self.note(author, body);
        self.threads.push(Thread {
            id: format!("thread-{}", note.id),
            notes: vec![note],
            resolvable: position.is_some(),
            resolved: None,
            position,
        });
    }

    pub fn system_note(&mut self, kind: NoteKind) {
        self.start(BOT, "voted", None);
        self.threads.last_mut().unwrap().notes[0].kind = kind;
    }

    pub fn reply(&mut self, thread: &str, author: u64, body: &str) {
        let note = self.note(author, body);
        self.thread(thread).notes.push(note);
    }

    /// `None` reopens it.
    pub fn resolve(&mut self, thread: &str, by: Option<u64>) {
        let (at, thread) = (Some(self.tick()), self.thread(thread));
        if thread.resolved.is_some() != by.is_some() {
            thread.resolved = by.map(|by| Resolution {
                by: Some(user(by)),
                at,
                by_push: false,
            });
        }
    }

    /// Its replies stay.
    pub fn delete_first_note(&mut self, thread: &str) {
        self.thread(thread).notes.remove(0);
        self.threads.retain(|thread| !thread.notes.is_empty());
    }

    pub fn damage(&mut self, thread: &str) {
        let body = &mut self.thread(thread).notes[0].body;
        *body = body.replace(" v1 ", " v1 A");
    }

    fn starting_with(&self, kind: &str) -> impl Iterator<Item = &Thread> {
        let marker = format!("<!-- tribunal:{kind}");
        let starts = move |thread: &&Thread| thread.notes[0].body.contains(&marker);
        self.threads.iter().filter(starts)
    }

    pub fn summary(&self) -> Option<&Thread> {
        self.starting_with("summary").next()
    }

    pub fn threads_about(&self, fault: usize) -> Vec<&Thread> {
        let about = |thread: &&Thread| thread.notes[0].body.contains(&tag(fault));
        self.starting_with("finding").filter(about).collect()
    }
}
