//! The hidden line that ends each of our notes: `<!-- tribunal:KIND vN PAYLOAD -->`.
//!
//! The payload is JSON, compressed with zlib, whose checksum shows damage, and written in base64,
//! which has no character that could end an HTML comment. `docs/markers.md` describes the format.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::domain::{
    AnswerRecord, MARKER_OPENING, PublishedFinding, ReplyRecord, SpendRecord, StoredState,
};

const VERSION: u32 = 1;
const MAX_JSON_BYTES: usize = 32 << 20;

/// What a kind of note stores.
pub trait Payload: Serialize + DeserializeOwned {
    const KIND: &'static str;
}

impl Payload for StoredState {
    const KIND: &'static str = "summary";
}

impl Payload for PublishedFinding {
    const KIND: &'static str = "finding";
}

impl Payload for Vec<ReplyRecord> {
    const KIND: &'static str = "reply";
}

impl Payload for AnswerRecord {
    const KIND: &'static str = "answer";
}

impl Payload for Vec<SpendRecord> {
    const KIND: &'static str = "spend";
}

#[derive(Debug, PartialEq)]
pub enum Marker<T> {
    Whole(T),
    Damaged,
    /// Written by a later release, in this version of the format.
    Newer(u32),
}

pub fn write<T: Payload>(payload: &T) -> String {
    let json = serde_json::to_vec(payload).expect("the stored types have only text keys");
    let packed = miniz_oxide::deflate::compress_to_vec_zlib(&json, 6);
    format!(
        "{MARKER_OPENING}{} v{VERSION} {} -->",
        T::KIND,
        STANDARD.encode(packed)
    )
}

/// Adds a second marker to one of our notes. The note's own stays last.
pub fn add<T: Payload>(body: &str, payload: &T) -> String {
    let (text, own) = body.rsplit_once('\n').unwrap_or(("", body));
    format!("{text}\n{}\n{own}", write(payload))
}

/// `None` when the note has no marker of this kind. Whose note it is, the caller must check.
pub fn read<T: Payload>(body: &str) -> Option<Marker<T>> {
    let rest = marker_lines(body).find_map(|line| line.strip_prefix(T::KIND))?;
    let mut words = rest.split_whitespace();
    let version = words
        .next()
        .and_then(|word| word.strip_prefix('v')?.parse::<u32>().ok());
    Some(match version {
        Some(VERSION) => words
            .next()
            .and_then(unpack)
            .map_or(Marker::Damaged, Marker::Whole),
        Some(version) if version > VERSION => Marker::Newer(version),
        _ => Marker::Damaged,
    })
}

/// Whether the note has a marker of this kind, in whatever state.
pub fn has<T: Payload>(body: &str) -> bool {
    marker_lines(body).any(|line| line.starts_with(T::KIND))
}

pub fn is_marked(body: &str) -> bool {
    marker_lines(body).next().is_some()
}

/// The marker as written, which tells one of our notes from another.
pub fn line_of(body: &str) -> Option<&str> {
    marker_lines(body).next()
}

fn marker_lines(body: &str) -> impl Iterator<Item = &str> {
    body.lines()
        .rev()
        .filter_map(|line| line.trim_end().strip_prefix(MARKER_OPENING))
}

fn unpack<T: DeserializeOwned>(word: &str) -> Option<T> {
    let packed = STANDARD.decode(word).ok()?;
    let json =
        miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(&packed, MAX_JSON_BYTES).ok()?;
    serde_json::from_slice(&json).ok()
}

/// The note as a reader sees it.
pub fn without_marker(body: &str) -> String {
    let visible: Vec<&str> = body
        .lines()
        .filter(|line| !line.starts_with(MARKER_OPENING))
        .collect();
    visible.join("\n").trim_end().to_owned()
}
