//! The coordinator's message: the candidates and threads with their code. Only a walkthrough needs the whole diff.

use super::{SharedContext, element, prose, rules, section};
use crate::decide::marker::without_marker;
use crate::decide::reconcile::EarlierFinding;
use crate::domain::{
    ChangedFile, Finding, FindingStatus, Handling, MemoryEntry, Reviewer, Rule, Side, diff,
};
use crate::sanitize::{Redactor, fence, prompt_prose};

const TEXT_CHARS: usize = 4000;
const REPLY_CHARS: usize = 2000;
const MAX_REPLIES: usize = 12;

/// What the coordinator knows before it sees the items to rule on.
pub struct CoordinatorContext<'a> {
    pub shared_context: &'a SharedContext,
    pub file_list: &'a str,
    /// Every reviewer that can be called in, and whether it has run.
    pub panel: Vec<(&'a Reviewer, bool)>,
    pub previous_summary: &'a str,
    pub memory: Vec<&'a MemoryEntry>,
    pub rules: Vec<&'a Rule>,
}

impl CoordinatorContext<'_> {
    pub fn text(&self) -> String {
        let reviewer = |(reviewer, ran): &(&Reviewer, bool)| match ran {
            true => format!("- {} (has run)\n", reviewer.name),
            false => format!(
                "- {}: {}\n",
                reviewer.name,
                prose(&reviewer.description, 200)
            ),
        };
        let remembered = |entry: &&MemoryEntry| {
            let scope = if entry.paths.is_empty() {
                "anywhere".to_owned()
            } else {
                entry.paths.join(", ")
            };
            let text = format!("{} ({scope}): {}", entry.title, entry.reason);
            format!("- {}\n", prose(&text, 1000))
        };
        [
            self.shared_context.merge_request(),
            self.shared_context.instructions(),
            self.shared_context.catalogue(),
            self.file_list.to_owned(),
            section(
                "panel",
                &self.panel.iter().map(reviewer).collect::<String>(),
            ),
            section("previous_summary", &prompt_prose(self.previous_summary)),
            section(
                "memory",
                &self.memory.iter().map(remembered).collect::<String>(),
            ),
            rules(&self.rules),
            self.shared_context.language(),
        ]
        .concat()
    }
}

/// Asks for a walkthrough, with as many of the files' patches as fit in `max_bytes`.
pub fn walkthrough(files: &[&ChangedFile], max_bytes: usize) -> String {
    let (mut patches, mut left_out) = (String::new(), "");
    for file in files {
        match patches.len() + diff::numbered_len(file) <= max_bytes {
            true => patches += &diff::numbered(file),
            false => {
                left_out =
                    "Some patches are not shown. `tribunal_read_diff` gives any that you need.\n"
            }
        }
    }
    let request = include_str!("../../../prompts/walkthrough.md");
    section("walkthrough", &format!("{request}{left_out}"))
        + &section("diff", &fence(patches.trim_end()))
}

pub fn code(path: &str, side: Side, excerpt: &str) -> String {
    let code = match excerpt.trim_end() {
        "" => "There is no such text file.".to_owned(),
        code => fence(code),
    };
    element("evidence", &[("path", path), ("side", side.name())], &code)
}

/// A specialist's call of `search`. The tool has fenced the code in its answer.
pub fn search(arguments: &str, answer: &str) -> String {
    element(
        "evidence",
        &[],
        &format!("A specialist searched for:\n{}\n{answer}", fence(arguments)),
    )
}

fn finding_text(finding: &Finding) -> String {
    let standing = match &finding.handling {
        Handling::Ordinary => String::new(),
        Handling::Unusable(reason) => format!("UNUSABLE: {reason}.\n"),
        Handling::Small => "It was ruled small.\n".to_owned(),
        Handling::Preexisting => "It was ruled preexisting.\n".to_owned(),
    };
    format!(
        "{}\n{}\n{standing}",
        prose(&finding.title, 300),
        prose(&finding.body, TEXT_CHARS)
    )
}

/// `at` is its index, from which its id is made.
pub fn candidate(at: usize, finding: &Finding) -> String {
    let (id, line) = (format!("c{}", at + 1), finding.line.to_string());
    let attributes = [
        ("id", id.as_str()),
        ("reviewer", &finding.reviewer),
        ("severity", finding.severity.name()),
        ("path", &finding.path),
        ("line", &line),
        ("side", finding.side.name()),
        ("rule", finding.rule_id().unwrap_or("")),
    ];
    let mut body = finding_text(finding);
    if let Some(code) = &finding.suggestion {
        body += &format!(
            "Its suggestion replaces lines {line} to {} with:\n{}",
            finding.lines().end(),
            fence(code)
        );
    }
    element("candidate", &attributes, &body)
}

pub fn thread(at: usize, previous: &EarlierFinding, redactor: &Redactor) -> String {
    let id = format!("t{}", at + 1);
    let finding = &previous.published.finding;
    let (line, changed, awaiting) = (
        finding.line.to_string(),
        previous.code_changed.to_string(),
        previous.awaiting_answer.to_string(),
    );
    let (state, closed_as) = match &previous.published.status {
        FindingStatus::Open => ("open", ""),
        closed => ("closed", closed.name()),
    };
    let attributes = [
        ("id", id.as_str()),
        ("state", state),
        ("closed_as", closed_as),
        ("severity", finding.severity.name()),
        ("path", &finding.path),
        ("line", &line),
        ("rule", finding.rule_id().unwrap_or("")),
        ("code_changed", &changed),
        ("awaiting_answer", &awaiting),
    ];
    let mut body = finding_text(finding);
    if previous.code_gone {
        body += "The lines that it quoted are no longer there as they were.\n";
    }
    for (note, part) in &previous.replies[previous.replies.len().saturating_sub(MAX_REPLIES)..] {
        let words = without_marker(&note.body);
        body += &element(
            "reply",
            &[("author", &note.author.username), ("role", part)],
            &prose(&redactor.redact(&words), REPLY_CHARS),
        );
    }
    element("thread", &attributes, &body)
}
