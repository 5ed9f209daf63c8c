//! Markers are a stored format. The fixtures are never regenerated: a new version gets files of its own.

use serde_json::Value;

use super::forge::{AUTHOR, BOT, Forge, user};
use crate::decide::evidence::fingerprint;
use crate::decide::marker::{self, Marker, Payload};
use crate::decide::reconcile::ReviewHistory;
use crate::domain::{Fingerprint, PublishedFinding, ReplyRecord, StoredState, digest};

const SUMMARY: &str = include_str!("markers/v1-summary.md");
const FINDING: &str = include_str!("markers/v1-finding.md");
const REPLY: &str = include_str!("markers/v1-reply.md");

/// Fields may have been added since, so `now` may hold more.
fn assert_holds(now: &Value, then: &Value, at: &str) {
    match then {
        Value::Object(fields) => fields.iter().for_each(|(name, then)| {
            let now = now
                .get(name)
                .unwrap_or_else(|| panic!("{at}.{name} is gone"));
            assert_holds(now, then, &format!("{at}.{name}"));
        }),
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{at}");
            (0..items.len()).for_each(|n| assert_holds(&now[n], &items[n], at));
        }
        _ => assert_eq!(now, then, "{at}"),
    }
}

fn assert_reads<T: Payload + PartialEq + std::fmt::Debug>(note: &str, json: &str) {
    let Some(Marker::Whole(payload)) = marker::read::<T>(note) else {
        panic!("the fixture of {} does not read", T::KIND)
    };
    let (now, then) = (serde_json::to_value(&payload), serde_json::from_str(json));
    assert_holds(&now.unwrap(), &then.unwrap(), T::KIND);
    let written = format!("Some words.\r\n\r\n{}\r\n", marker::write(&payload));
    assert_eq!(marker::read(&written), Some(Marker::Whole(payload)));
}

#[test]
fn version_1_is_read_with_every_field() {
    assert_reads::<StoredState>(SUMMARY, include_str!("markers/v1-summary.json"));
    assert_reads::<PublishedFinding>(FINDING, include_str!("markers/v1-finding.json"));
    assert_reads::<Vec<ReplyRecord>>(REPLY, include_str!("markers/v1-reply.json"));
}

#[test]
fn digests_and_fingerprints_keep_their_definition() {
    assert_eq!(digest(["ab", "c"]), "601d5476e2ccfe2c");
    let lines = [
        "x",
        "a",
        "",
        " b",
        "  run(x);",
        "stop();\t",
        "c",
        " ",
        "d",
        "y",
    ];
    let expected = Fingerprint {
        code: "82be58f38a3f3e59".to_owned(),
        before: "99deff970531d72b".to_owned(),
        after: "8ad595f7b1b6b8c2".to_owned(),
        lines: 2,
        copies: 1,
    };
    assert_eq!(fingerprint(&lines, 4, 2), expected);
}

#[test]
fn any_damage_shows() {
    let flipped = SUMMARY.replacen('A', "B", 1);
    let cut = format!("{} -->", &SUMMARY[..SUMMARY.len() / 2]);
    let wrong_kind = REPLY.replace("reply", "summary");
    let versionless = SUMMARY.replace(" v1 ", " ");
    for note in [
        &flipped,
        &cut,
        &wrong_kind,
        &versionless,
        "<!-- tribunal:summary v1 -->",
    ] {
        assert_eq!(
            marker::read::<StoredState>(note),
            Some(Marker::Damaged),
            "{note}"
        );
    }
}

#[test]
fn a_newer_marker_of_any_kind_is_noticed_but_only_in_our_own_notes() {
    for note in [SUMMARY, FINDING, REPLY] {
        for (author, noticed) in [(BOT, Some(2)), (AUTHOR, None)] {
            let mut forge = Forge::default();
            forge.start(author, &note.replace(" v1 ", " v2 "), None);
            let history = ReviewHistory::read(forge.threads, &user(BOT), &[]);
            assert_eq!(history.newer_format, noticed, "{note}");
        }
    }
}
