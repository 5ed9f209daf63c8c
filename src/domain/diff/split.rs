//! Cuts a file's diff into parts that each fit a prompt.

use std::mem::take;

use super::show::{header, heading_len, line_len, numbered_len};
use crate::domain::{ChangedFile, DiffContent, Hunk};

/// Parts whose `numbered` text is at most `max_bytes`, cut between hunks where that is enough.
/// A line that cannot fit is a part of its own.
pub fn split(file: &ChangedFile, max_bytes: usize) -> Vec<ChangedFile> {
    if file.hunks().is_empty() || numbered_len(file) <= max_bytes {
        return vec![file.clone()];
    }
    let room = max_bytes.saturating_sub(header(file).len());
    let mut parts = Vec::new();
    let (mut part, mut used) = (Vec::new(), 0);
    for (piece, size) in file.hunks().iter().flat_map(|hunk| pieces(hunk, room)) {
        if used + size > room && !part.is_empty() {
            parts.push(take(&mut part));
            used = 0;
        }
        part.push(piece);
        used += size;
    }
    parts.push(part);
    let as_file = |hunks| file.with_content(DiffContent::Text(hunks));
    parts.into_iter().map(as_file).collect()
}

/// The hunk in pieces of at most `room` bytes, each with its size.
fn pieces(hunk: &Hunk, room: usize) -> Vec<(Hunk, usize)> {
    let mut pieces: Vec<(Hunk, usize)> = Vec::new();
    for line in &hunk.lines {
        let length = line_len(line);
        match pieces.last_mut() {
            Some((piece, size)) if *size + length <= room => {
                piece.lines.push(line.clone());
                *size += length;
            }
            _ => {
                let piece = Hunk {
                    heading: hunk.heading.clone(),
                    lines: vec![line.clone()],
                };
                pieces.push((piece, heading_len(hunk) + length));
            }
        }
    }
    pieces
}
