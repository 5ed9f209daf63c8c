//! Submissions and rulings as models write them.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::settle::Settlement;
use super::submission::FinishedSubmission;
use super::*;
use crate::decide::reconcile::FileTexts;
use crate::domain::{
    CandidateOutcome, Change, ExternalFinding, Finding, Handling, Severity, Sha, Side, diff,
};
use crate::sanitize::Redactor;

const PATH: &str = "shop/orders.py";
const CODE: &str = "def find(db, id):\n    return db.query(id)";

fn with_checker<T>(work: impl FnOnce(&FindingChecker, &FileTexts) -> T) -> T {
    let sha = Sha::parse(&"1".repeat(40)).unwrap();
    let patch = format!("@@ -0,0 +1,2 @@\n+{}", CODE.replace('\n', "\n+"));
    let change = Change {
        base: sha.clone(),
        head: sha,
        files: vec![Arc::new(diff::tests::file(PATH, &patch))],
    };
    let checker = FindingChecker {
        change: &change,
        rules: &[],
        redactor: &Redactor::default(),
    };
    work(
        &checker,
        &[((Side::New, PATH.to_owned()), CODE.to_owned())].into(),
    )
}

fn proposed(title: &str, changes: Value) -> Value {
    let mut finding = json!({
        "path": PATH, "line": 2, "quote": "return db.query(id)", "severity": "critical", "title": title, "body": format!("{title} harms users."),
    });
    finding
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    finding
}

/// Each call's `findings`. Returns which calls were accepted.
fn submit(calls: &[Value]) -> (Vec<bool>, FinishedSubmission) {
    with_checker(|checker, texts| {
        let mut submission = Submission::default();
        let take = |findings| {
            let list = SubmittedList::read(&json!({"findings": findings}));
            matches!(
                submission.take(checker, "security", &list, texts),
                SubmissionAnswer::Accepted(_)
            )
        };
        (calls.iter().map(take).collect(), submission.finish())
    })
}

fn candidates(severities: &[&str]) -> Vec<Finding> {
    let nth =
        |(at, severity)| proposed(&format!("Fault {}", at + 1), json!({"severity": severity}));
    submit(&[severities.iter().enumerate().map(nth).collect()])
        .1
        .candidates
}

/// Returns whether the rulings were accepted at once, and what they mean.
fn rule(candidates: &[Finding], rulings: Value) -> (bool, Settlement) {
    let mut taken = Rulings::default();
    let answer = taken.take(&json!({"candidates": rulings}), candidates, 0);
    let settled = with_checker(|checker, _| taken.settle(candidates, &[], &[], checker));
    (matches!(answer, SubmissionAnswer::Accepted(_)), settled)
}

fn standing(settled: &Settlement) -> Vec<(&str, Severity, &Handling)> {
    let findings = settled.confirmed.iter().map(|each| &each.finding);
    findings
        .map(|each| (each.title.as_str(), each.severity, &each.handling))
        .collect()
}

#[test]
fn what_a_model_clearly_means_needs_no_repair() {
    let plain = proposed("Injection", json!({}));
    let mut calls = vec![
        plain.clone(),
        json!([plain.to_string()]),
        json!(json!([plain]).to_string()),
    ];
    calls.extend(
        [
            json!({"severity": "HIGH"}),
            json!({"severity": "P0 (blocker)"}),
            json!({"quote": "2 +     return db.query(id)"}),
            json!({"quote": ["return db.query(id)"], "line": "L40"}),
            json!({"path": "b/shop/orders.py", "side": "RIGHT"}),
            json!({"path": "/builds/app/shop/orders.py:2", "side": "old"}),
            json!({"rule": "CWE-89", "suggestion": "null"}),
            json!({"rule": "None", "suggestion": "N/A"}),
        ]
        .map(|changes| json!([proposed("Injection", changes)])),
    );
    let expected = submit(&calls[..1]).1.candidates;
    assert!(expected[0].blocks() && expected[0].line == 2);
    for call in calls {
        let (accepted, finished) = submit(std::slice::from_ref(&call));
        assert_eq!(
            (accepted, &finished.candidates),
            (vec![true], &expected),
            "{call}"
        );
    }
}

#[test]
fn a_repair_adds_to_what_was_kept() {
    let misquoted = proposed(
        "Wide row",
        json!({"quote": "invented()", "severity": "warning"}),
    );
    let mended = proposed("Wide row", json!({"severity": "warning"}));
    let (accepted, finished) = submit(&[
        json!([proposed("Injection", json!({})), misquoted]),
        json!([mended]),
    ]);
    let kept = finished
        .candidates
        .iter()
        .map(|each| (each.title.as_str(), each.is_unusable()));
    assert_eq!(accepted, [false, true]);
    assert_eq!(
        Vec::from_iter(kept),
        [("Injection", false), ("Wide row", false)]
    );
}

#[test]
fn a_serious_finding_outlasts_two_failed_repairs_and_being_left_out() {
    let invented = json!([proposed("Injection", json!({"quote": "invented()"}))]);
    let (accepted, finished) = submit(&[invented.clone(), invented.clone(), invented.clone()]);
    assert_eq!(accepted, [false, false, true]);
    assert_eq!(
        finished.candidates,
        submit(&[invented, json!([])]).1.candidates
    );
    assert!(matches!(&finished.candidates[..], [only] if only.is_unusable()));
}

#[test]
fn unreadable_findings_and_placeholders_are_no_review() {
    let stub = json!([proposed("placeholder", json!({"body": "TODO"}))]);
    for calls in [
        vec![json!(["Critical: injection"]), json!([])],
        vec![json!("see above")],
        vec![stub.clone(); 3],
    ] {
        assert!(submit(&calls).1.failure.is_some(), "{calls:?}");
    }
    assert_eq!(submit(&[stub, json!([])]).1.failure, None);
}

#[test]
fn an_unknown_id_is_ignored_and_a_missing_ruling_is_asked_for() {
    let (accepted, settled) = rule(
        &candidates(&["warning"; 2]),
        json!([{"id": "c9", "ruling": "drop"}, {"id": "C1", "ruling": "Keep"}]),
    );
    let fates = settled.fates.into_iter().map(|each| each.fate);
    assert!(!accepted);
    assert_eq!(
        Vec::from_iter(fates),
        [CandidateOutcome::Kept, CandidateOutcome::Unverified]
    );
}

#[test]
fn a_ring_of_duplicates_leaves_one_finding_with_the_worst_grade() {
    let ring = json!([{"id": "c1", "ruling": "duplicate", "of": "c2"}, {"id": "c2", "ruling": "duplicate", "of": "c1"}]);
    let (_, settled) = rule(&candidates(&["suggestion", "critical"]), ring);
    assert_eq!(
        standing(&settled),
        [("Fault 1", Severity::Critical, &Handling::Ordinary)]
    );
}

#[test]
fn a_critical_outlives_the_dropped_suggestion_that_it_was_merged_into() {
    let rulings =
        json!([{"id": "c1", "ruling": "drop"}, {"id": "c2", "ruling": "duplicate", "of": "c1"}]);
    let (accepted, settled) = rule(&candidates(&["suggestion", "critical"]), rulings);
    assert!(!accepted);
    assert_eq!(
        standing(&settled),
        [("Fault 2", Severity::Critical, &Handling::Ordinary)]
    );
}

#[test]
fn a_critical_is_small_only_once_it_is_regraded() {
    let (accepted, settled) = rule(
        &candidates(&["critical"]),
        json!([{"id": "c1", "ruling": "small"}]),
    );
    assert!(!accepted && settled.confirmed[0].finding.blocks());
    let (accepted, settled) = rule(
        &candidates(&["critical"]),
        json!([{"id": "c1", "ruling": "small", "severity": "warning"}]),
    );
    assert!(accepted);
    assert_eq!(
        standing(&settled),
        [("Fault 1", Severity::Warning, &Handling::Small)]
    );
}

#[test]
fn the_coordinator_corrects_ranks_strikes_and_refutes() {
    let fix = json!({"suggestion": "return db.get(id)"});
    let found = submit(&[json!([
        proposed("Injection", fix.clone()),
        proposed("Wide row", fix.clone()),
        proposed("Leak", fix)
    ])])
    .1
    .candidates;
    let (_, settled) = rule(
        &found,
        json!([
            {"id": "c1", "ruling": "keep", "title": "The id is not bound", "rank": 2, "strike_suggestion": true},
            {"id": "c2", "ruling": "keep"},
            {"id": "c3", "ruling": "drop", "reason": "It is checked.", "evidence": "auth.py:3"},
        ]),
    );
    let kept = settled.confirmed.iter().map(|each| &each.finding);
    let kept = kept.map(|each| (each.title.as_str(), each.rank, each.suggestion.as_deref()));
    assert_eq!(
        Vec::from_iter(kept),
        [
            ("The id is not bound", Some(2), None),
            ("Wide row", None, Some("    return db.get(id)"))
        ]
    );
    assert_eq!(
        settled.fates[2].fate,
        CandidateOutcome::Dropped("It is checked. See auth.py:3.".to_owned())
    );
}

#[test]
fn every_scanner_result_has_a_fate_and_no_critical_is_past_the_limit() {
    let result = |nth: usize| ExternalFinding {
        tool: "lint".to_owned(),
        path: PATH.to_owned(),
        lines: 2..=2,
        severity: if nth < 5 {
            Severity::Warning
        } else {
            Severity::Critical
        },
        title: "One title".to_owned(),
        body: format!("Rule {nth}"),
    };
    let results: Vec<_> = (0..65).map(result).collect();
    let take = |judged: &BTreeSet<String>| {
        with_checker(|checker, texts| ScannerIntake::of(checker, &results, texts, judged))
    };
    let first = take(&BTreeSet::new());
    assert!(first.candidates.iter().all(Finding::blocks) && first.warning.is_some());
    assert_eq!((first.candidates.len(), first.settled.len()), (60, 5));
    let second = take(&first.candidates.iter().map(scanner_key).collect());
    assert_eq!((second.candidates.len(), second.settled.len()), (0, 65));

    let mut with_one_that_is_gone = second.still_reported.clone();
    with_one_that_is_gone.insert("fixed since".to_owned());
    assert_eq!(take(&with_one_that_is_gone).still_reported.len(), 60);
}

#[test]
fn past_the_limit_the_most_severe_findings_are_kept_and_the_review_is_incomplete() {
    let with = |count: usize| {
        let severity = |at| if at == count { "critical" } else { "warning" };
        let nth = |at| proposed(&format!("Fault {at}"), json!({"severity": severity(at)}));
        submit(&[(1..=count).map(nth).collect()]).1
    };
    assert_eq!(with(200).failure, None);
    let flooded = with(201);
    assert!(flooded.failure.unwrap().contains("limit of 200"));
    assert_eq!(flooded.candidates.len(), 200);
    assert_eq!(flooded.candidates[0].title, "Fault 201");
}

#[test]
fn a_suggestion_does_not_make_up_for_an_unreadable_critical() {
    for (severity, is_complete) in [("suggestion", false), ("critical", true)] {
        let later = json!([proposed("Later", json!({"severity": severity}))]);
        let (_, finished) = submit(&[json!(["Critical: SQL injection in orders.py"]), later]);
        assert_eq!(finished.failure.is_none(), is_complete, "{severity}");
    }
}

#[test]
fn a_placeholder_with_a_body_is_no_review() {
    let stub =
        json!([{"title": "placeholder", "body": "Will fill in later", "severity": "suggestion"}]);
    assert!(
        submit(&[stub.clone(), stub.clone(), stub])
            .1
            .failure
            .is_some()
    );
}

#[test]
fn a_slip_of_the_coordinator_drops_nothing() {
    for arguments in [
        json!({"summary": "placeholder", "candidates": [{"id": "c1", "ruling": "drop"}]}),
        json!({"candidates": [{"id": "c1", "ruling": "drop_suggestion"}]}),
    ] {
        let mut rulings = Rulings::default();
        let answer = rulings.take(&arguments, &candidates(&["critical"]), 0);
        assert!(
            matches!(answer, SubmissionAnswer::Repair(_)) && !rulings.has_ruled_on(0),
            "{arguments}"
        );
    }
}

#[test]
fn an_unusable_finding_stands_unless_it_is_refuted() {
    let lost = json!([proposed(
        "Lost",
        json!({"quote": "invented()", "severity": "warning"})
    )]);
    let unusable = submit(&[lost]).1.candidates;
    for (ruling, stands) in [("keep", 1), ("small", 1), ("preexisting", 1), ("drop", 0)] {
        let (_, settled) = rule(&unusable, json!([{"id": "c1", "ruling": ruling}]));
        let standing = settled
            .confirmed
            .iter()
            .filter(|each| each.finding.is_unusable());
        assert_eq!(standing.count(), stands, "{ruling}");
    }
}
