//! What people read: comments and the terminal. Pure.

mod answer;
mod next_step;
mod run_details;
mod summary;
mod terminal;
mod thread;
mod words;

pub use answer::{answer_note, describe_answer, spend_note};
pub use summary::{Links, summary};
pub use terminal::{plan_text, review_text};
pub use thread::{finding_note, reply_note};
pub use words::{describe_action, describe_vote, dollars, headline, seconds, tokens};

/// Joins a note's paragraphs and its marker, and escapes any line that the forge would run as a command.
fn note(paragraphs: &[String], marker: &str) -> String {
    let said: Vec<&str> = paragraphs
        .iter()
        .map(String::as_str)
        .filter(|each| !each.is_empty())
        .collect();
    crate::sanitize::seal(&format!("{}\n\n{marker}", said.join("\n\n")))
}

fn details(summary: &str, content: &str) -> String {
    format!("<details><summary>{summary}</summary>\n\n{content}\n\n</details>")
}
