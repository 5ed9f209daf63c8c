//! The results of the checks, as text for a terminal.

use super::group::ProjectRow;
use super::{Diagnosis, history};
use crate::domain::{Check, CheckLevel, Checks, counted};
use crate::sanitize::{Redactor, clip, terminal};
use crate::view::page::Table;

const CAUSE_CHARS: usize = 200;

pub fn text(diagnosis: &Diagnosis, redactor: &Redactor) -> String {
    let list = list(&diagnosis.checks, redactor);
    match &diagnosis.projects {
        Some(rows) => format!("{list}\n{}", table(rows, redactor)),
        None => list,
    }
}

fn list(checks: &Checks, redactor: &Redactor) -> String {
    let lines = checks.iter().map(|check| {
        let word = match check.level {
            CheckLevel::Fine => "ok",
            CheckLevel::Unchecked => "unknown",
            CheckLevel::Warning => "warning",
            CheckLevel::Problem => "PROBLEM",
        };
        let text = terminal(&redactor.redact(&check.text));
        let text = text.trim_end().replace('\n', &format!("\n{:24}", ""));
        format!("{word:9}{:15}{text}\n", check.subject)
    });
    format!(
        "{}\n{}, {}, {} not checked.\n",
        lines.collect::<String>(),
        counted(checks.count(CheckLevel::Problem), "problem"),
        counted(checks.count(CheckLevel::Warning), "warning"),
        checks.count(CheckLevel::Unchecked),
    )
}

/// A row has only what bears on whether the project is reviewed, and of each message only the cause.
fn table(rows: &[ProjectRow], redactor: &Redactor) -> String {
    let matters = |check: &&Check| match check.level {
        CheckLevel::Fine => false,
        CheckLevel::Warning => check.subject == history::SUBJECT,
        CheckLevel::Unchecked | CheckLevel::Problem => true,
    };
    let cause = |check: &Check| {
        let text = redactor.redact(&check.text);
        let sentence = text.split(". ").next().unwrap_or_default();
        format!("{}.", clip(sentence.trim_end_matches('.'), CAUSE_CHARS))
    };
    let mut table = Table::new(["Project", "Set up", "Mode", "Last review", "Problems"]);
    for row in rows {
        let last_review = row.last_review.as_ref().map(|last| match last.failure {
            Some(_) => format!("{} (failed)", last.at.date_naive()),
            None => last.at.date_naive().to_string(),
        });
        let causes: Vec<String> = row.checks.iter().filter(matters).map(cause).collect();
        table.row([
            row.path.clone(),
            row.set_up.to_owned(),
            row.mode.unwrap_or("-").to_owned(),
            last_review.unwrap_or("-".to_owned()),
            causes.join(" "),
        ]);
    }
    let (all, troubled) = (
        counted(rows.len(), "project"),
        rows.iter().filter(|row| row.checks.has_problem()).count(),
    );
    match troubled {
        0 => format!("{table}\n{all}, none with a problem.\n"),
        _ => format!(
            "{table}\n{all}, {troubled} with a problem. `tribunal doctor PROJECT_URL` says how to fix the problems of one project.\n"
        ),
    }
}
