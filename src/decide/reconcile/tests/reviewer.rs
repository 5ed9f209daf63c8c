//! Runs on the forge in memory: agents that know the truth, then the real reconciling and publishing.

use std::sync::Arc;

use super::forge::{AUTHOR, BOT, Forge, bad, roles, tag, user};
use super::host::MemoryHost;
use crate::config::DismissCritical;
use crate::decide::evidence;
use crate::decide::reconcile::{
    EarlierFinding, FileTexts, ReconcileInput, ReviewHistory, findings_to_recheck, follow,
    reconcile,
};
use crate::domain::diff;
use crate::domain::{
    ConfirmedFinding, Coverage, Covered, Finding, PublishedFinding, ReviewRulings, Revision,
    Severity, Side, ThreadRuling, ThreadVerdict, digest,
};
use crate::review::testing::publish_on;

pub const FAULTS: usize = 6;
pub const DECLINE: &str = "Won't fix.";
pub const REFUTE: &str = "That cannot happen.";
pub const CLAIM: &str = "Fixed, trust me.";
pub const QUESTION: &str = "Why?";

pub fn severity(fault: usize) -> Severity {
    Severity::WORST_FIRST[fault % 3]
}

pub fn fault_of(published: &PublishedFinding) -> usize {
    let named = |fault: &usize| published.finding.title.contains(&tag(*fault));
    (0..FAULTS).find(named).unwrap()
}

/// The finding on the line with this index.
pub fn finding_at(forge: &Forge, path: &str, at: usize, fault: usize) -> Finding {
    let lines: Vec<&str> = forge.files()[path].iter().map(String::as_str).collect();
    let code = evidence::fingerprint(&lines, at, 1);
    Finding {
        id: digest([&code.code, &code.before, &code.after, "security"]),
        path: path.to_owned(),
        side: Side::New,
        line: at as u32 + 1,
        code,
        severity: severity(fault),
        category: "security".to_owned(),
        reviewer: "security".to_owned(),
        title: format!("Wording {} of {}", forge.pushes.len() / 4, tag(fault)),
        body: "It goes wrong.".to_owned(),
        rule: None,
        handling: Default::default(),
        rank: None,
        suggestion: None,
    }
}

pub fn finding(forge: &Forge, fault: usize) -> Option<Finding> {
    let (path, at) = forge.find(&bad(fault))?;
    Some(finding_at(forge, &path, at, fault))
}

pub fn history(forge: &Forge) -> ReviewHistory {
    ReviewHistory::read(forge.threads.clone(), &user(BOT), &[])
}

#[derive(Debug, Clone, Copy)]
pub struct Job {
    pub max_comments: usize,
    /// The specialists do not repeat what is open already.
    pub terse: bool,
    /// Notes go out one by one, and not as one batch of drafts.
    pub one_by_one: bool,
    /// It is killed, or the forge goes down, after so many writes.
    pub writes: usize,
    /// The forge refuses every new thread.
    pub refused: bool,
}

pub const JOB: Job = Job {
    max_comments: 10,
    terse: false,
    one_by_one: false,
    writes: usize::MAX,
    refused: false,
};

impl std::fmt::Display for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let traits = [
            (self.terse, " terse"),
            (self.one_by_one, " one by one"),
            (self.refused, " refused"),
        ];
        let traits: String = traits
            .iter()
            .filter(|(has, _)| *has)
            .map(|(_, name)| *name)
            .collect();
        write!(f, "job of {} comments{traits}", self.max_comments)
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Work {
    pub asked_a_model: bool,
    pub writes: usize,
}

fn ruling(forge: &Forge, previous: &EarlierFinding) -> ThreadRuling {
    let fault = fault_of(&previous.published);
    let mut replies = previous.replies.iter().map(|(note, _)| note);
    let news = replies.rfind(|note| {
        note.id > previous.published.last_read_note
            && note.author.id != BOT
            && note.body.contains(&tag(fault))
    });
    let says = |words| news.is_some_and(|note| note.body.contains(words));
    let gullible = says(CLAIM) && !previous.code_changed && !previous.code_gone;
    let verdict = match forge.find(&bad(fault)) {
        None => ThreadVerdict::Fixed,
        _ if gullible => ThreadVerdict::Fixed,
        _ if says(DECLINE) => ThreadVerdict::Dismissed,
        _ if says(REFUTE) => ThreadVerdict::Withdrawn,
        _ => ThreadVerdict::Open,
    };
    ThreadRuling {
        verdict,
        reply: Some("I have checked.".to_owned()),
        by: news.map(|note| note.author.username.clone()),
        last_read_note: previous.replies.last().map_or(0, |(note, _)| note.id),
    }
}

/// The coordinator points out a duplicate only where the wording is new, or the code has lost its file and its surroundings.
fn hear(forge: &Forge, input: &ReconcileInput, terse: bool) -> ReviewRulings {
    let latest = input.history.state.coverage.latest.as_ref();
    let unread = latest.is_none_or(|latest| latest.revision.patch != input.revision.patch);
    let known = findings_to_recheck(input, true);
    let confirm = |fault| {
        let finding = finding(forge, fault)?;
        let earlier = known.iter().find(|each| fault_of(&each.published) == fault);
        let in_place = |each: &EarlierFinding| each.published.is_open() && !each.code_gone;
        let strayed = |each: &&EarlierFinding| {
            let (then, now) = (&each.published.finding, &finding.code);
            let familiar = then.code.before == now.before && then.code.after == now.after;
            let displaced = each.code_gone || each.published.status.is_mended();
            let strayed =
                displaced && !familiar && (then.path != finding.path || then.code.is_lost());
            strayed || then.title != finding.title
        };
        (unread && !(terse && earlier.is_some_and(in_place))).then(|| ConfirmedFinding {
            repeats: (earlier.filter(strayed)).map(|each| each.published.finding.id.clone()),
            ..finding.clone().into()
        })
    };
    let confirmed: Vec<ConfirmedFinding> = (0..FAULTS).filter_map(confirm).collect();
    let previous_findings = findings_to_recheck(input, !confirmed.is_empty());
    let rule = |previous: &EarlierFinding| {
        (
            previous.published.finding.id.clone(),
            ruling(forge, previous),
        )
    };
    ReviewRulings {
        threads: previous_findings.iter().map(rule).collect(),
        confirmed,
        overview: None,
    }
}

impl Job {
    pub fn run(self, forge: &mut Forge) -> Work {
        self.run_with(forge, |forge, input| hear(forge, input, self.terse))
    }

    pub fn run_with(
        self,
        forge: &mut Forge,
        hear: impl FnOnce(&Forge, &ReconcileInput) -> ReviewRulings,
    ) -> Work {
        let (before, change, refs) = (history(forge), forge.change(), forge.refs());
        let revision = Revision {
            base: change.base.clone(),
            head: change.head.clone(),
            patch: diff::patch_id(&change),
        };
        let files = forge.files().iter();
        let texts: FileTexts = files
            .map(|(path, lines)| ((Side::New, path.clone()), lines.join("\n")))
            .collect();
        let input = ReconcileInput {
            history: &before,
            change: &change,
            revision: &revision,
            since: &Default::default(),
            places: &follow(&change, &before, &texts, &Default::default()),
            rules: None,
            refs: Some(&refs),
            author: Some(&user(AUTHOR)),
            bot: Some(&user(BOT)),
            roles: &roles(),
            dismiss_critical: DismissCritical::AnotherMember,
            max_comments: self.max_comments,
            min_severity: Severity::Suggestion,
        };
        let rulings = hear(forge, &input);
        let plan = reconcile(&input, &rulings);
        let coverage = Coverage {
            target_branch: "main".to_owned(),
            latest: Some(Covered {
                revision: revision.clone(),
                gaps: Vec::new(),
            }),
            ..Coverage::default()
        };
        let host = Arc::new(MemoryHost::new(self, forge.clone()));
        let finished = publish_on(host.clone(), plan.findings, plan.actions, coverage);
        let writes;
        (*forge, writes) = host.state().clone();
        assert!(finished || writes == self.writes);
        Work {
            asked_a_model: rulings != ReviewRulings::default(),
            writes,
        }
    }
}
