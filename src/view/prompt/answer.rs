//! What the agent that answers a person's question is told, after the change itself.

use super::{SharedContext, element, prose, section};
use crate::decide::marker::without_marker;
use crate::domain::{Note, PublishedFinding, Thread};

const QUESTION_CHARS: usize = 8000;
const NOTE_CHARS: usize = 2000;
const MAX_NOTES: usize = 12;
const MAX_FINDINGS: usize = 30;

pub fn question(
    context: &SharedContext,
    findings: &[PublishedFinding],
    thread: &Thread,
    asked: &Note,
    addressed: bool,
) -> String {
    let finding = |published: &PublishedFinding| {
        let each = &published.finding;
        let text = format!(
            "{} at {}:{}: {}. {}",
            each.severity.name(),
            each.path,
            each.line,
            each.title,
            each.body
        );
        format!("- {}\n", prose(&text, 600))
    };
    let open = findings
        .iter()
        .filter(|each| each.is_open())
        .take(MAX_FINDINGS);
    let before: Vec<&Note> = thread
        .notes
        .iter()
        .filter(|note| note.id < asked.id && !note.internal)
        .collect();
    let comment = |note: &&Note| {
        element(
            "comment",
            &[("author", &note.author.username)],
            &prose(&without_marker(&note.body), NOTE_CHARS),
        )
    };
    let said: String = before[before.len().saturating_sub(MAX_NOTES)..]
        .iter()
        .map(comment)
        .collect();
    let place = thread.position.as_ref().map_or(String::new(), |position| {
        format!(
            "{}:{}",
            position.new_path,
            position.at.new.or(position.at.old).unwrap_or(1)
        )
    });
    let addressed = addressed.to_string();
    let attributes = [
        ("author", asked.author.username.as_str()),
        ("on", &place),
        ("addressed", &addressed),
    ];
    [
        section("findings", &open.map(finding).collect::<String>()),
        section("thread", &said),
        element("question", &attributes, &prose(&asked.body, QUESTION_CHARS)),
        context.language(),
    ]
    .concat()
}
