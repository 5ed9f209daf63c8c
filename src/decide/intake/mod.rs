//! Reads what models and scanners submit, and gives every proposed finding a fate. Pure.
//!
//! What a model clearly means is taken as it is. Only what is unclear goes back for a repair, and what is
//! still unclear after the repairs is never lost: see [`Submission::finish`] and [`Rulings::settle`].

mod check;
mod fields;
mod proposal;
mod rulings;
mod scanners;
mod settle;
mod submission;
#[cfg(test)]
mod tests;

pub use check::FindingChecker;
pub use fields::Fields;
pub use rulings::Rulings;
pub use scanners::{ScannerIntake, scanner_key};
pub use submission::{Submission, SubmittedList};

/// How often an agent may mend its submission.
const REPAIRS: usize = 2;
/// Of the lines in one list of an answer.
const MAX_LISTED: usize = 20;

/// What a model is told after it submitted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SubmissionAnswer {
    /// Its work is over.
    Accepted(String),
    /// The text says what to mend.
    Repair(String),
}

fn bullets(lines: &[String]) -> String {
    let listed = lines.iter().take(MAX_LISTED);
    let mut text: String = listed.map(|line| format!("- {line}\n")).collect();
    if lines.len() > MAX_LISTED {
        text += &format!("- and {} more\n", lines.len() - MAX_LISTED);
    }
    text
}
