//! Single histories that the random ones do not reach, or do not judge strictly enough.

use super::forge::{AUTHOR, DEVELOPER, Files, Forge, bad, tag};
use super::reviewer::{DECLINE, JOB, Job, Work, finding, finding_at, history};
use crate::decide::reconcile::{CurrentVotes, votes_to_cast};
use crate::domain::{
    ConfirmedFinding, Finding, FindingStatus, PublishedFinding, Report, ReviewRulings, Severity,
    ThreadRuling, ThreadVerdict, Vote,
};

const CRITICAL: usize = 0;
const WARNING: usize = 1;

fn lines(fault: usize) -> Vec<String> {
    vec!["first".to_owned(), bad(fault), "last".to_owned()]
}

/// A merge request with one fault, and the thread about it.
fn reviewed(fault: usize) -> (Forge, String) {
    let mut forge = Forge::default();
    forge.push(Files::from([("a.js".to_owned(), lines(fault))]));
    JOB.run(&mut forge);
    let thread = forge.threads_about(fault)[0].id.clone();
    (forge, thread)
}

fn only(forge: &Forge) -> PublishedFinding {
    let [published] = history(forge).state.findings.try_into().unwrap();
    published
}

fn judge(forge: &mut Forge, rulings: ReviewRulings) -> Work {
    JOB.run_with(forge, |_, _| rulings)
}

fn raising(findings: impl IntoIterator<Item = Finding>) -> ReviewRulings {
    ReviewRulings {
        confirmed: findings.into_iter().map(ConfirmedFinding::from).collect(),
        ..ReviewRulings::default()
    }
}

/// Rules on the first finding, having heard every reply.
fn rule(forge: &mut Forge, verdict: ThreadVerdict, by: Option<&str>) {
    let notes = forge.threads.iter().flat_map(|thread| &thread.notes);
    let ruling = ThreadRuling {
        verdict,
        reply: None,
        by: by.map(str::to_owned),
        last_read_note: notes.map(|note| note.id).max().unwrap(),
    };
    let id = history(forge).state.findings[0].finding.id.clone();
    let rulings = ReviewRulings {
        threads: [(id, ruling)].into(),
        ..ReviewRulings::default()
    };
    judge(forge, rulings);
}

#[test]
fn a_fix_that_the_author_resolved_counts_again_once_it_is_undone() {
    let (mut forge, thread) = reviewed(WARNING);
    forge.replace(&bad(WARNING), &["good"]);
    forge.resolve(&thread, Some(AUTHOR));
    JOB.run(&mut forge);
    assert!(!only(&forge).is_open());
    forge.replace("good", &[&bad(WARNING)]);
    judge(&mut forge, ReviewRulings::default());
    assert!(only(&forge).is_open() && forge.thread(&thread).resolved.is_none());
}

#[test]
fn fixing_one_of_two_identical_faults_closes_that_one() {
    let mut forge = Forge::default();
    let twins = ["a.js", "b.js"];
    forge.push(twins.map(|path| (path.to_owned(), lines(CRITICAL))).into());
    let both = twins.map(|path| finding_at(&forge, path, 1, CRITICAL));
    judge(&mut forge, raising(both.clone()));
    forge.replace(&bad(CRITICAL), &["good"]);
    rule(&mut forge, ThreadVerdict::Fixed, None);
    assert_eq!(judge(&mut forge, raising([both[1].clone()])).writes, 1);
    let findings = history(&forge).state.findings;
    let standing = findings
        .iter()
        .map(|each| (&*each.finding.path, each.is_open()));
    assert_eq!(Vec::from_iter(standing), [("a.js", false), ("b.js", true)]);
}

#[test]
fn a_dismissed_warning_that_turns_critical_counts_again_and_says_so_once() {
    let (mut forge, thread) = reviewed(WARNING);
    forge.resolve(&thread, Some(AUTHOR));
    forge.replace("last", &["last", "expose();"]);
    let worse = Finding {
        severity: Severity::Critical,
        ..finding(&forge, WARNING).unwrap()
    };
    // It withdraws its approval, and replies.
    let killed = Job { writes: 2, ..JOB };
    killed.run_with(&mut forge, |_, _| raising([worse.clone()]));
    judge(&mut forge, raising([worse]));
    let (published, thread) = (only(&forge), forge.thread(&thread));
    assert!(published.is_open() && published.finding.severity == Severity::Critical);
    assert_eq!((thread.notes.len(), &thread.resolved), (2, &None));
}

#[test]
fn resolving_does_not_excuse_what_the_next_push_makes_worse() {
    let (mut forge, thread) = reviewed(CRITICAL);
    forge.resolve(&thread, Some(DEVELOPER));
    forge.replace("last", &["last", "expose();"]);
    rule(&mut forge, ThreadVerdict::Worsened, None);
    assert!(only(&forge).is_open() && forge.thread(&thread).resolved.is_none());
}

#[test]
fn the_author_cannot_restore_a_dismissal_that_was_taken_back() {
    let (mut forge, thread) = reviewed(CRITICAL);
    forge.resolve(&thread, Some(DEVELOPER));
    JOB.run(&mut forge);
    forge.resolve(&thread, None);
    forge.resolve(&thread, Some(AUTHOR));
    JOB.run(&mut forge);
    assert!(only(&forge).is_open() && forge.thread(&thread).resolved.is_none());
}

#[test]
fn a_members_remark_lends_no_weight_to_the_authors_refusal() {
    let (mut forge, thread) = reviewed(CRITICAL);
    forge.reply(&thread, AUTHOR, &format!("{DECLINE} {}", tag(CRITICAL)));
    JOB.run(&mut forge);
    forge.reply(&thread, DEVELOPER, "Are you sure?");
    rule(&mut forge, ThreadVerdict::Dismissed, Some("author"));
    assert!(only(&forge).is_open());
}

#[test]
fn a_reply_can_show_that_a_fix_was_missed_or_that_it_was_none() {
    let (mut forge, thread) = reviewed(CRITICAL);
    forge.replace(&bad(CRITICAL), &["good"]);
    rule(&mut forge, ThreadVerdict::Open, None);
    forge.reply(&thread, AUTHOR, "My last push fixed this.");
    rule(&mut forge, ThreadVerdict::Fixed, None);
    assert!(matches!(only(&forge).status, FindingStatus::Fixed { .. }));
    forge.reply(&thread, DEVELOPER, "It did not.");
    rule(&mut forge, ThreadVerdict::Worsened, None);
    assert!(only(&forge).is_open() && forge.thread(&thread).resolved.is_none());
}

#[test]
fn a_finding_outlives_both_of_its_markers_and_the_specialists_silence() {
    let (mut forge, thread) = reviewed(CRITICAL);
    let (before, summary) = (only(&forge).finding, forge.summary().unwrap().id.clone());
    forge.damage(&thread);
    forge.damage(&summary);
    rule(&mut forge, ThreadVerdict::Fixed, None);
    let PublishedFinding {
        finding, status, ..
    } = only(&forge);
    assert_eq!(
        (status, finding.severity),
        (FindingStatus::Open, before.severity)
    );
    assert_eq!((finding.title, finding.body), (before.title, before.body));
    assert_eq!(finding.code, before.code);
}

#[test]
fn a_block_is_lifted_by_its_own_vote_and_renewed_when_in_doubt() {
    let blocked = Report {
        findings: vec![only(&reviewed(CRITICAL).0)],
        ..Report::default()
    };
    let skipped = Report {
        skipped: Some("it is a draft".to_owned()),
        ..Report::default()
    };
    let votes = |outcome: &Report, approved, block_in_doubt| {
        let now = CurrentVotes {
            approved: Some(approved),
            standing_block: Some(7),
            block_in_doubt,
            may_approve: true,
        };
        votes_to_cast(outcome, now, outcome.skipped.is_none())
    };
    let clean = Report {
        head: Some(super::sha(1)),
        ..Report::default()
    };
    assert_eq!(
        votes(&clean, false, false),
        [Vote::WithdrawChangeRequest(7), Vote::Approve(super::sha(1))]
    );
    assert_eq!(votes(&blocked, false, false), []);
    assert_eq!(votes(&blocked, false, true), [Vote::RequestChanges]);
    assert_eq!(votes(&skipped, true, false), [Vote::Unapprove]);
}

#[test]
fn a_summary_too_large_for_a_note_loses_prose_and_no_finding() {
    let mut forge = Forge::default();
    forge.push(Files::from([(
        "a.js".to_owned(),
        (0..150).map(bad).collect(),
    )]));
    let mut rng = fastrand::Rng::with_seed(1);
    let wordy = |fault| Finding {
        body: (0..4000)
            .map(|_| rng.char('\u{4e00}'..='\u{5fff}'))
            .collect(),
        ..finding(&forge, fault).unwrap()
    };
    let rulings = raising((0..150).map(wordy).collect::<Vec<_>>());
    let without_threads = Job {
        refused: true,
        ..JOB
    };
    without_threads.run_with(&mut forge, |_, _| rulings);
    let summary = &forge.summary().unwrap().notes[0].body;
    assert!(summary.len() < 1_000_000);
    assert!((0..150).all(|fault| summary.contains(&tag(fault))));
    assert_eq!(history(&forge).state.findings.len(), 150);
    assert_eq!(judge(&mut forge, ReviewRulings::default()), Work::default());
}

#[test]
fn faults_of_two_categories_on_one_line_are_two_findings_whoever_raised_them() {
    let mut forge = Forge::default();
    forge.push(Files::from([("a.js".to_owned(), lines(WARNING))]));
    let moved_to = |category: &str| Finding {
        category: category.to_owned(),
        reviewer: crate::domain::GENERAL.to_owned(),
        title: format!("A {category} fault in {}", tag(WARNING)),
        ..finding(&forge, WARNING).unwrap()
    };
    let both = raising(["security", "performance"].map(moved_to));
    judge(&mut forge, both);
    assert_eq!(history(&forge).state.findings.len(), 2);
}

#[test]
fn a_dismissal_does_not_cover_a_critical_that_reaches_into_new_code() {
    let (mut forge, thread) = reviewed(CRITICAL);
    forge.resolve(&thread, Some(DEVELOPER));
    JOB.run(&mut forge);
    forge.replace("last", &["expose();", "last"]);
    let mut wider = finding(&forge, CRITICAL).unwrap();
    wider.code.lines = 2;
    judge(&mut forge, raising([wider]));
    let findings = history(&forge).state.findings;
    assert_eq!(findings.iter().filter(|each| each.is_open()).count(), 1);
}
