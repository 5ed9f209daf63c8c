//! Plays random histories, and checks after each finished job what must always hold.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::forge::{AUTHOR, BOT, DEVELOPER, Files, Forge, GUEST, bad, tag};
use super::reviewer::{
    CLAIM, DECLINE, FAULTS, JOB, Job, QUESTION, REFUTE, Work, fault_of, history, severity,
};
use crate::domain::{FindingStatus, NoteKind, Severity, Verdict};

const HISTORIES: u64 = 40;
const STEPS: usize = 40;

struct History {
    rng: Rng,
    forge: Forge,
    max_comments: usize,
    /// The faults that someone with the right to do so has declined or refuted.
    excused: BTreeSet<usize>,
    /// What has happened, for the message of a failure.
    story: Vec<String>,
}

fn good(fault: usize) -> String {
    format!("good({fault});")
}

impl History {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut files = Files::new();
        for fault in 0..FAULTS {
            let line = if rng.bool() { bad(fault) } else { good(fault) };
            let lines = files.entry(format!("file{}.js", fault % 2)).or_default();
            lines.extend([format!("open({fault}) {{"), line, "}".to_owned()]);
        }
        let mut forge = Forge::default();
        forge.resolves_outdated_threads = rng.bool();
        forge.push(files);
        Self {
            max_comments: [1, 2, 10][rng.usize(..3)],
            story: vec![format!("seed {seed}")],
            excused: BTreeSet::new(),
            rng,
            forge,
        }
    }

    fn push(&mut self, fault: usize) -> &'static str {
        let forge = &mut self.forge;
        let (mut files, serial) = (forge.files().clone(), forge.pushes.len());
        let path = files.keys().nth(fault % 2).unwrap().clone();
        let what = match self.rng.u8(..8) {
            0 | 1 => {
                forge.replace(&bad(fault), &[&good(fault)]);
                return "fix";
            }
            2 | 3 => {
                forge.replace(&good(fault), &[&bad(fault)]);
                return "break";
            }
            4 => {
                let lines = files.get_mut(&path).unwrap();
                lines.insert(self.rng.usize(..=lines.len()), format!("more({serial});"));
                "insert"
            }
            5 => {
                let lines = files.remove(&path).unwrap();
                files.insert(format!("moved{serial}.js"), lines);
                "rename"
            }
            6 => {
                files = forge.pushes[self.rng.usize(..serial)].clone();
                "revert"
            }
            _ => "rebase",
        };
        forge.push(files);
        what
    }

    fn excuse(&mut self, fault: usize, who: u64) {
        if who == DEVELOPER || (who == AUTHOR && severity(fault) != Severity::Critical) {
            self.excused.insert(fault);
        }
    }

    /// What a person does to a fault's thread or, when it has none, under the summary.
    fn converse(&mut self, fault: usize) -> Option<String> {
        let summary = self.forge.summary().map(|thread| thread.id.clone());
        let own = self.forge.threads_about(fault).pop();
        let own = own.map(|thread| thread.id.clone());
        let who = [AUTHOR, AUTHOR, DEVELOPER, GUEST][self.rng.usize(..4)];
        let what = match self.rng.u8(..12) {
            0..4 => {
                let words = [DECLINE, DECLINE, REFUTE, CLAIM, QUESTION][self.rng.usize(..5)];
                let body = format!("{words} {}", tag(fault));
                self.forge.reply(&own.or(summary)?, who, &body);
                match words {
                    DECLINE => self.excuse(fault, who),
                    REFUTE => self.excuse(fault, DEVELOPER),
                    _ => {}
                }
                words
            }
            4..6 if who != GUEST => {
                self.forge.resolve(&own?, Some(who));
                self.excuse(fault, who);
                "resolves"
            }
            4..8 => {
                self.forge.resolve(&own?, None);
                "reopens"
            }
            8 => {
                self.forge.delete_first_note(&own?);
                "deletes the finding"
            }
            9 => {
                self.forge.delete_first_note(&summary?);
                "deletes the summary"
            }
            10 => {
                self.forge.damage(&summary?);
                "damages the summary"
            }
            _ => {
                self.forge.damage(&own?);
                "damages the finding"
            }
        };
        Some(format!("user {who}: {what}"))
    }

    fn job(&mut self) -> Job {
        Job {
            max_comments: self.max_comments,
            terse: self.rng.bool(),
            one_by_one: self.rng.bool(),
            ..JOB
        }
    }

    fn step(&mut self) {
        let fault = self.rng.usize(..FAULTS);
        let what = match self.rng.u8(..20) {
            0..7 => self.push(fault).to_owned(),
            7..14 => self.converse(fault).unwrap_or_default(),
            14..16 => {
                let writes = self.rng.usize(..4);
                let job = Job {
                    writes,
                    ..self.job()
                };
                if job.run(&mut self.forge).writes > 0 {
                    self.check_approval(&format!(
                        "{}\n{job}, cut after {writes}",
                        self.story.join("\n")
                    ));
                }
                format!("{job}, cut after {writes}")
            }
            _ => return self.review(),
        };
        self.story.push(format!("{what} ({fault})"));
    }

    /// One job runs through; on a copy, the same job is cut short and then run again.
    fn review(&mut self) {
        let job = Job {
            refused: self.rng.u8(..10) == 0,
            ..self.job()
        };
        let mut interrupted = self.forge.clone();
        let writes = self.rng.usize(..=job.run(&mut self.forge).writes);
        self.story.push(format!("{job}, or cut after {writes}"));
        let story = self.story.join("\n");
        self.check(&story);
        let before = history(&self.forge).stored.unwrap().findings;
        let again = job.run(&mut self.forge);
        let after = history(&self.forge).stored.unwrap().findings;
        let moved = Vec::from_iter(before.iter().zip(&after).filter(|(a, b)| a != b));
        assert_eq!(
            again,
            Work::default(),
            "a second run had work: {moved:?}\n{story}"
        );

        Job { writes, ..job }.run(&mut interrupted);
        job.run(&mut interrupted);
        let (cut, whole) = (standing(&interrupted), standing(&self.forge));
        assert_eq!(cut, whole, "an interrupted run ended otherwise:\n{story}");
        let (cut, whole) = (our_notes(&interrupted), our_notes(&self.forge));
        assert!(cut <= whole, "an interrupted run said more:\n{story}");
    }

    /// A job that could write even once leaves no approval on a critical fault that nobody has excused.
    fn check_approval(&self, story: &str) {
        let stands = |fault: &usize| {
            self.forge.find(&bad(*fault)).is_some() && !self.excused.contains(fault)
        };
        let critical = (0..FAULTS)
            .filter(stands)
            .any(|fault| severity(fault) == Severity::Critical);
        assert!(
            !(critical && self.forge.approved),
            "approved by accident:\n{story}"
        );
    }

    fn check(&self, story: &str) {
        self.check_approval(story);
        let state = history(&self.forge).stored.unwrap();
        let verdict = state.verdict.unwrap();
        let votes = (verdict.approves(), verdict == Verdict::SignificantConcerns);
        assert_eq!(
            (self.forge.approved, self.forge.blocked),
            votes,
            "{verdict:?}:\n{story}"
        );
        let summary = &self.forge.summary().unwrap().notes[0].body;
        for fault in 0..FAULTS {
            let threads = self.forge.threads_about(fault);
            let findings = state.findings.iter();
            let records: Vec<_> = findings.filter(|each| fault_of(each) == fault).collect();
            let once = threads.len() <= 1 && records.len() <= 1;
            assert!(once, "fault {fault} is there twice:\n{story}");

            let status = records.first().map(|each| &each.status);
            let place = self.forge.find(&bad(fault));
            let right = match (&place, status) {
                (None, status) => status != Some(&FindingStatus::Open),
                (Some(_), None | Some(FindingStatus::Fixed { .. })) => false,
                (Some(_), Some(FindingStatus::Open)) => true,
                (Some(_), Some(_)) => self.excused.contains(&fault),
            };
            assert!(right, "fault {fault} at {place:?} is {status:?}:\n{story}");
            if let (Some((path, at)), Some(FindingStatus::Open)) = (place, status) {
                let shown = summary.contains(&tag(fault))
                    && summary.contains(&format!("{path}:{}", at + 1))
                    && threads.iter().all(|thread| thread.resolved.is_none());
                assert!(shown, "fault {fault} is hidden:\n{story}\n{summary}");
            }
        }
    }
}

/// For each fault: whether it counts, its threads, and how many of them are resolved.
fn standing(forge: &Forge) -> Vec<(bool, usize, usize)> {
    let findings = history(forge).stored.unwrap().findings;
    let stands = |fault| {
        let mut open = findings.iter().filter(|each| each.is_open());
        let threads = forge.threads_about(fault);
        let resolved = threads.iter().filter(|thread| thread.resolved.is_some());
        let counts = open.any(|each| fault_of(each) == fault);
        (counts, threads.len(), resolved.count())
    };
    (0..FAULTS).map(stands).collect()
}

fn our_notes(forge: &Forge) -> usize {
    let notes = forge.threads.iter().flat_map(|thread| &thread.notes);
    notes
        .filter(|note| note.author.id == BOT && note.kind == NoteKind::Comment)
        .count()
}

#[test]
fn no_history_repeats_a_thread_loses_a_finding_or_leaves_work_for_a_second_run() {
    let fails = |seed: &u64| {
        let played = std::panic::catch_unwind(|| {
            let mut history = History::new(*seed);
            (0..STEPS).for_each(|_| history.step());
            history.review();
        });
        played.is_err()
    };
    let failed: Vec<u64> = (0..HISTORIES).filter(fails).take(8).collect();
    assert!(failed.is_empty(), "see the stories of seeds {failed:?}");
}
