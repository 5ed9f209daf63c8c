//! Reads the coordinator's calls of `submit_review`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::fields::{Fields, is_filler};
use super::{REPAIRS, SubmissionAnswer, bullets};
use crate::domain::{Finding, Handling, Severity, ThreadVerdict, is_among, pattern};

const RULING: &str = "ruling verdict decision action status";
const THREAD_VERDICTS: [(ThreadVerdict, &str); 5] = [
    (ThreadVerdict::Open, "open keep still unchanged unresolved"),
    (ThreadVerdict::Fixed, "fixed"),
    (ThreadVerdict::Dismissed, "dismissed dismiss declined"),
    (ThreadVerdict::Withdrawn, "withdrawn withdraw retracted"),
    (ThreadVerdict::Worsened, "worsened worse reopen reopened"),
];

static ID: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\b(?:(c|t)(?:andidate|hread)?[\s#_-]*)?([0-9]+)\b"));

/// By index, which is the number in an id less one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ItemId {
    Candidate(usize),
    Thread(usize),
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Decision {
    Keep(Handling),
    Drop,
    DuplicateOf(ItemId),
}

/// What the coordinator said about one candidate.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct CandidateRuling {
    pub decision: Decision,
    /// With the `path:line` that was given for it.
    pub reason: String,
    pub severity: Option<Severity>,
    pub category: Option<String>,
    pub title: Option<String>,
    pub body: Option<String>,
    pub rank: Option<u32>,
    pub strikes_suggestion: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ThreadAnswer {
    pub verdict: ThreadVerdict,
    pub reply: Option<String>,
    pub by: Option<String>,
}

/// By index. Later calls add to and amend earlier ones.
#[derive(Debug, Default)]
pub struct Rulings {
    pub summary: Option<String>,
    pub walkthrough: Option<String>,
    pub(super) candidates: BTreeMap<usize, CandidateRuling>,
    pub threads: BTreeMap<usize, ThreadAnswer>,
    calls: usize,
}

/// How many of each there are to rule on.
#[derive(Clone, Copy)]
struct Counts {
    candidates: usize,
    threads: usize,
}

impl Counts {
    /// A bare number is an id only where `bare` says of which kind.
    fn id(self, text: &str, bare: Option<&str>) -> Option<ItemId> {
        let found = ID.captures(text)?;
        let at = found[2].parse::<usize>().ok()?.checked_sub(1)?;
        let kind = found.get(1).map(|kind| kind.as_str()).or(bare)?;
        match kind.eq_ignore_ascii_case("c") {
            true => (at < self.candidates).then_some(ItemId::Candidate(at)),
            false => (at < self.threads).then_some(ItemId::Thread(at)),
        }
    }
}

/// Each ruling with its id. They come as a list, or as an object whose keys are the ids.
fn entries(arguments: &Fields, names: &str) -> Vec<(String, Fields)> {
    let mut entries = Vec::new();
    for item in arguments.list(names).unwrap_or_default() {
        let fields = Fields::of(&item);
        match (
            fields.text("id candidate_id thread_id candidate thread"),
            item,
        ) {
            (Some(id), _) => entries.push((id, fields)),
            (None, Value::Object(by_id)) => {
                entries.extend(by_id.into_iter().map(|(id, ruling)| {
                    let ruling = if ruling.is_object() {
                        ruling
                    } else {
                        json!({"ruling": ruling})
                    };
                    (id, Fields::of(&ruling))
                }))
            }
            (None, _) => {}
        }
    }
    entries
}

impl CandidateRuling {
    fn read(fields: &Fields, decision: Decision) -> Self {
        let written = |names| fields.text(names).filter(|text| !is_filler(text));
        let reason = fields
            .text("reason rationale explanation")
            .unwrap_or_default();
        Self {
            decision,
            reason: match fields
                .text("evidence")
                .filter(|place| !reason.contains(place))
            {
                Some(place) => format!("{reason} See {place}.").trim().to_owned(),
                None => reason,
            },
            severity: fields.severity(),
            category: fields
                .text("category")
                .map(|name| name.trim().to_lowercase().replace([' ', '_'], "-")),
            title: written("title"),
            body: written("body"),
            rank: fields.number("rank"),
            strikes_suggestion: fields.is_set("strike_suggestion"),
        }
    }
}

impl Rulings {
    /// Whether the candidate with this index has a ruling.
    pub fn has_ruled_on(&self, candidate: usize) -> bool {
        self.candidates.contains_key(&candidate)
    }

    pub fn count(&self) -> usize {
        self.candidates.len() + self.threads.len()
    }

    pub fn take(
        &mut self,
        arguments: &Value,
        candidates: &[Finding],
        threads: usize,
    ) -> SubmissionAnswer {
        self.calls += 1;
        let arguments = Fields::of(arguments).flattened("arguments input parameters review");
        let counts = Counts {
            candidates: candidates.len(),
            threads,
        };
        let mut problems = Vec::new();
        match arguments.text("summary") {
            Some(summary) if is_filler(&summary) => problems.push(
                "`summary` is a placeholder: check each item, then submit your real rulings"
                    .to_owned(),
            ),
            Some(summary) => self.summary = Some(summary),
            None => {}
        }
        self.walkthrough = arguments.text("walkthrough").or(self.walkthrough.take());
        let lists = [("candidates rulings findings", "c"), ("threads", "t")];
        // The rulings of a placeholder are not meant either.
        let is_placeholder = !problems.is_empty();
        for (names, kind) in lists.into_iter().filter(|_| !is_placeholder) {
            for (id, fields) in entries(&arguments, names) {
                match counts.id(&id, Some(kind)) {
                    Some(ItemId::Candidate(at)) => {
                        problems.extend(self.take_candidate(at, &fields, counts))
                    }
                    Some(ItemId::Thread(at)) => self.take_thread(at, &fields),
                    // A ruling on an id that does not exist can do no harm, so it costs no turn.
                    None => {}
                }
            }
        }
        let unruled = (0..counts.candidates).filter(|at| !self.has_ruled_on(*at));
        problems.extend(unruled.map(|at| {
            format!(
                "c{} needs a ruling: keep, small, preexisting, drop or duplicate",
                at + 1
            )
        }));
        let unruled = (0..threads).filter(|at| !self.threads.contains_key(at));
        problems.extend(unruled.map(|at| {
            format!(
                "t{} needs a ruling: open, fixed, dismissed, withdrawn or worsened",
                at + 1
            )
        }));
        problems.extend(self.doubts(candidates));
        if problems.is_empty() || self.calls > REPAIRS {
            return SubmissionAnswer::Accepted("Received.".to_owned());
        }
        SubmissionAnswer::Repair(format!(
            "Your other rulings are kept. Not accepted yet:\n{}",
            bullets(&problems)
        ))
    }

    /// Returns what is wrong with the ruling.
    fn take_candidate(&mut self, at: usize, fields: &Fields, counts: Counts) -> Option<String> {
        let word = fields.word(RULING)?;
        let is = |words| is_among(&word, words);
        let mut problem = None;
        let decision = if is("keep kept accept accepted confirm confirmed valid") {
            Decision::Keep(if fields.is_set("small") {
                Handling::Small
            } else {
                Handling::Ordinary
            })
        } else if is("small") {
            Decision::Keep(Handling::Small)
        } else if is("preexisting pre existing") {
            Decision::Keep(Handling::Preexisting)
        } else if is("drop dropped reject rejected discard discarded refute refuted invalid") {
            // "drop_suggestion" may be about the suggested code alone.
            if fields.text(RULING)?.to_lowercase().contains("suggestion") {
                return None;
            }
            Decision::Drop
        } else if is("duplicate duplicates dup merge merged") {
            let named = fields
                .text("of duplicate_of into")
                .or_else(|| fields.text(RULING));
            let original = counts.id(&named?, (counts.threads == 0).then_some("c"));
            match original.filter(|id| *id != ItemId::Candidate(at)) {
                Some(id) => Decision::DuplicateOf(id),
                None => {
                    problem = Some(format!(
                        "c{}: `of` must be the id of another candidate or of a thread",
                        at + 1
                    ));
                    Decision::Keep(Handling::Ordinary)
                }
            }
        } else {
            return None;
        };
        self.candidates
            .insert(at, CandidateRuling::read(fields, decision));
        problem
    }

    fn take_thread(&mut self, at: usize, fields: &Fields) {
        let word = fields.word(RULING).unwrap_or_default();
        if let Some((verdict, _)) = THREAD_VERDICTS
            .iter()
            .find(|(_, words)| is_among(&word, words))
        {
            let (reply, by) = (fields.text("reply"), fields.text("by"));
            self.threads.insert(
                at,
                ThreadAnswer {
                    verdict: *verdict,
                    reply,
                    by,
                },
            );
        }
    }
}
