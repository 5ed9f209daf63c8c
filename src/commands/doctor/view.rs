//! The results of the checks, as text for a terminal.

use crate::domain::{CheckLevel, Checks, counted};
use crate::sanitize::{Redactor, terminal};

pub fn text(checks: &Checks, redactor: &Redactor) -> String {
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
