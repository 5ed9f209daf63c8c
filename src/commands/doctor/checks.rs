//! The results of the checks, and how they are shown.

use std::fmt::Display;

use crate::domain::counted;
use crate::sanitize::{Redactor, terminal};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Level {
    Fine,
    /// Neither passed nor failed.
    Unchecked,
    Warning,
    /// Reviews will fail, or a safeguard is certainly missing.
    Problem,
}

#[derive(PartialEq)]
struct Check {
    level: Level,
    input: &'static str,
    text: String,
}

#[derive(Default)]
pub struct Checks(Vec<Check>);

impl Checks {
    /// One cause, such as a refused key, often fails several checks in the same words.
    fn add(&mut self, level: Level, input: &'static str, text: impl Display) {
        let text = format!("{text:#}");
        if self.0.iter().all(|earlier| earlier.text != text) {
            self.0.push(Check { level, input, text });
        }
    }

    pub(super) fn fine(&mut self, input: &'static str, text: impl Display) {
        self.add(Level::Fine, input, text);
    }

    pub(super) fn unchecked(&mut self, input: &'static str, what: &str, why: impl Display) {
        let text = format!("Could not check {what}: {why:#}");
        self.add(Level::Unchecked, input, text);
    }

    pub(super) fn warning(&mut self, input: &'static str, text: impl Display) {
        self.add(Level::Warning, input, text);
    }

    pub(super) fn problem(&mut self, input: &'static str, text: impl Display) {
        self.add(Level::Problem, input, text);
    }

    /// The value, or else its error becomes a problem.
    pub(super) fn require<T>(
        &mut self,
        input: &'static str,
        result: Result<T, impl Display>,
    ) -> Option<T> {
        result.map_err(|error| self.problem(input, error)).ok()
    }

    pub fn extend(&mut self, more: Self) {
        for check in more.0 {
            self.add(check.level, check.input, check.text);
        }
    }

    fn count(&self, level: Level) -> usize {
        self.0.iter().filter(|check| check.level == level).count()
    }

    pub fn has_problem(&self) -> bool {
        self.count(Level::Problem) > 0
    }

    pub fn text(&self, redactor: &Redactor) -> String {
        let lines = self.0.iter().map(|check| {
            let word = match check.level {
                Level::Fine => "ok",
                Level::Unchecked => "unknown",
                Level::Warning => "warning",
                Level::Problem => "PROBLEM",
            };
            let text = terminal(&redactor.redact(&check.text));
            let text = text.trim_end().replace('\n', &format!("\n{:24}", ""));
            format!("{word:9}{:15}{text}\n", check.input)
        });
        format!(
            "{}\n{}, {}, {} not checked.\n",
            lines.collect::<String>(),
            counted(self.count(Level::Problem), "problem"),
            counted(self.count(Level::Warning), "warning"),
            self.count(Level::Unchecked),
        )
    }
}
