//! Careless models in random histories, against the real code that takes their submissions and rulings.
//!
//! Several faults share each line. The specialist misquotes and forgets, and the coordinator merges at random.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::forge::{DEVELOPER, Files, Forge, bad};
use super::reviewer::{JOB, Job, history};
use crate::decide::intake::{FindingChecker, Rulings, Submission, SubmissionAnswer, SubmittedList};
use crate::decide::reconcile::{FileTexts, ReconcileInput, findings_to_recheck, reconcile};
use crate::domain::{
    Candidate, CandidateOutcome, Finding, FindingStatus, Handling, ReviewRulings, RuledBy,
    Severity, Side, Verdict,
};
use crate::sanitize::Redactor;

const HISTORIES: u64 = 150;
const RUNS: usize = 5;
const LINES: usize = 2;
const PATH: &str = "a.js";

/// What one run's models said, and what became of it.
#[derive(Debug, Default)]
struct Said {
    /// By title, the grade that the specialist meant.
    proposed: BTreeMap<String, Severity>,
    /// By title, the coordinator's ruling on that very candidate.
    ruled: BTreeMap<String, Value>,
    fates: Vec<Candidate>,
}

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

fn submit(
    rng: &mut Rng,
    checker: &FindingChecker,
    texts: &FileTexts,
    said: &mut Said,
) -> Vec<Finding> {
    for _ in 0..rng.usize(1..5) {
        said.proposed.insert(
            format!("Fault {}", rng.usize(..3 * LINES)),
            pick(rng, &Severity::WORST_FIRST),
        );
    }
    let mut submission = Submission::default();
    for call in 0.. {
        let mut findings = Vec::new();
        for (title, severity) in &said.proposed {
            let line = title[6..].parse::<usize>().unwrap() % LINES;
            let other_scale = ["low", "medium", "high"][*severity as usize];
            let finding = json!({
                "path": pick(rng, &[PATH, "b/a.js"]), "line": line + 1, "title": title, "body": format!("{title} does harm."),
                "quote": pick(rng, &[bad(line), format!("+{}", bad(line)), "invented();".to_owned()]),
                "severity": pick(rng, &[severity.name(), other_scale]),
            });
            findings.extend((call == 0 || rng.bool()).then_some(finding));
        }
        let list = SubmittedList::read(&json!({"findings": findings}));
        if let SubmissionAnswer::Accepted(_) = submission.take(checker, "security", &list, texts) {
            break;
        }
    }
    let finished = submission.finish();
    said.fates = finished.rejected;
    finished.candidates
}

fn run_models(
    rng: &mut Rng,
    forge: &Forge,
    input: &ReconcileInput,
    said: &mut Said,
) -> ReviewRulings {
    let checker = FindingChecker {
        change: input.change,
        rules: &[],
        redactor: &Redactor::default(),
    };
    let texts = [((Side::New, PATH.to_owned()), forge.files()[PATH].join("\n"))].into();
    let candidates = submit(rng, &checker, &texts, said);
    let earlier = findings_to_recheck(input, true);
    let threads: Vec<&Finding> = earlier.iter().map(|each| &each.published.finding).collect();
    for (at, candidate) in candidates.iter().enumerate() {
        let ruling = json!({
            "id": format!("c{}", at + 1),
            "ruling": pick(rng, &["keep", "keep", "duplicate", "duplicate", "duplicate", "small", "preexisting", "drop"]),
            "of": format!("{}{}", pick(rng, &["c", "t"]), rng.usize(1..4)),
            "severity": pick(rng, &[None, None, None, None, Some("critical"), Some("suggestion")]),
        });
        said.ruled.insert(candidate.title.clone(), ruling);
    }
    let mut rulings = Rulings::default();
    rulings.take(
        &json!({"candidates": Vec::from_iter(said.ruled.values())}),
        &candidates,
        threads.len(),
    );
    let settled = rulings.settle(&candidates, &threads, &[], &checker);
    said.fates.extend(settled.fates);
    let rulings = ReviewRulings {
        confirmed: settled.confirmed,
        ..ReviewRulings::default()
    };
    reconcile(input, &rulings).complete_fates(&mut said.fates);
    rulings
}

fn check(forge: &Forge, said: &Said, story: &str) {
    let findings = history(forge).stored.unwrap().findings;
    let open = findings.iter().filter(|each| each.is_open());
    let verdict = Verdict::of(open.map(|each| &each.finding));
    let summary = &forge.summary().unwrap().notes[0].body;
    for (title, proposed) in &said.proposed {
        let story = format!("{title} in {story}\n{findings:#?}");
        let candidate = said
            .fates
            .iter()
            .find(|each| each.title == *title)
            .expect(&story);
        let ruling = said.ruled.get(title).unwrap_or(&Value::Null);
        let grade = ruling["severity"]
            .as_str()
            .and_then(Severity::parse)
            .unwrap_or(*proposed);
        let Some(published) = findings
            .iter()
            .find(|each| Some(&each.finding.id) == candidate.finding.as_ref())
        else {
            let dropped = matches!(candidate.fate, CandidateOutcome::Dropped(_))
                && candidate.ruled_by == RuledBy::Coordinator;
            assert!(
                grade == Severity::Suggestion || (dropped && (ruling["ruling"] != "keep")),
                "it vanished: {story}"
            );
            continue;
        };
        let finding = &published.finding;
        assert!(finding.severity >= grade, "its grade was lowered: {story}");
        if !published.is_open() {
            assert!(
                matches!(published.status, FindingStatus::Dismissed { .. }),
                "nobody closed it: {story}"
            );
            // Either of the two may have been ruled the other's duplicate.
            let theirs = said.ruled.get(&finding.title).unwrap_or(&Value::Null);
            let merged = ruling["ruling"] == "duplicate"
                || (theirs["ruling"] == "duplicate" && candidate.ruled_by == RuledBy::Coordinator);
            assert!(
                merged || finding.title == *title,
                "another fault's dismissal covers it: {story}"
            );
            continue;
        }
        assert!(summary.contains(&finding.title), "it is not named: {story}");
        match &finding.handling {
            Handling::Ordinary if grade == Severity::Critical => {
                assert_eq!(verdict, Verdict::SignificantConcerns, "{story}")
            }
            Handling::Unusable(_) => {
                assert!(!verdict.approves() && published.thread.is_none(), "{story}")
            }
            Handling::Small => assert!(
                finding.severity < Severity::Critical,
                "a critical is small: {story}"
            ),
            Handling::Preexisting => assert!(
                ruling["ruling"] != "keep" || candidate.unusable.is_some(),
                "it was kept: {story}"
            ),
            Handling::Ordinary => {}
        }
    }
}

#[test]
fn no_serious_finding_vanishes_and_no_merge_lowers_a_grade() {
    for seed in 0..HISTORIES {
        let (mut rng, mut forge) = (Rng::with_seed(seed), Forge::default());
        let mut lines: Vec<String> = (0..LINES).map(bad).collect();
        for run in 0..RUNS {
            lines.push(format!("more({run});"));
            forge.push(Files::from([(PATH.to_owned(), lines.clone())]));
            let (mut said, before) = (Said::default(), history(&forge).state.findings);
            let job = Job {
                max_comments: rng.usize(..3),
                ..JOB
            };
            job.run_with(&mut forge, |forge, input| {
                run_models(&mut rng, forge, input, &mut said)
            });
            check(&forge, &said, &format!("seed {seed}, run {run}: {said:#?}"));

            // A plain retry, in which no model speaks, changes nothing. No earlier finding is lost or lowered.
            let after = history(&forge).state.findings;
            job.run_with(&mut forge, |_, _| ReviewRulings::default());
            assert_eq!(
                history(&forge).state.findings,
                after,
                "seed {seed}, run {run}"
            );
            for (then, now) in before
                .iter()
                .enumerate()
                .map(|(at, then)| (&then.finding, &after[at].finding))
            {
                assert!(
                    now.id == then.id && now.severity >= then.severity,
                    "seed {seed}, run {run}"
                );
            }
            if let Some(thread) = after
                .get(rng.usize(..6))
                .and_then(|each| each.thread.as_ref())
            {
                forge.resolve(thread, Some(DEVELOPER));
            }
        }
    }
}
