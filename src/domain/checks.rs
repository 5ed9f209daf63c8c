//! What `doctor` found out about a set-up.

use std::fmt::Display;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CheckLevel {
    Fine,
    /// Neither passed nor failed.
    Unchecked,
    Warning,
    /// Reviews will fail, or a safeguard is certainly missing.
    Problem,
}

#[derive(PartialEq)]
pub struct Check {
    pub level: CheckLevel,
    pub subject: &'static str,
    pub text: String,
}

#[derive(Default)]
pub struct Checks(Vec<Check>);

impl Checks {
    /// One cause, such as a refused key, often fails several checks in the same words.
    fn add(&mut self, level: CheckLevel, subject: &'static str, text: impl Display) {
        let text = format!("{text:#}");
        if self.0.iter().all(|earlier| earlier.text != text) {
            self.0.push(Check {
                level,
                subject,
                text,
            });
        }
    }

    pub fn fine(&mut self, subject: &'static str, text: impl Display) {
        self.add(CheckLevel::Fine, subject, text);
    }

    pub fn unchecked(&mut self, subject: &'static str, what: &str, why: impl Display) {
        let text = format!("Could not check {what}: {why:#}");
        self.add(CheckLevel::Unchecked, subject, text);
    }

    pub fn warning(&mut self, subject: &'static str, text: impl Display) {
        self.add(CheckLevel::Warning, subject, text);
    }

    pub fn problem(&mut self, subject: &'static str, text: impl Display) {
        self.add(CheckLevel::Problem, subject, text);
    }

    /// The value, or else its error becomes a problem.
    pub fn require<T>(
        &mut self,
        subject: &'static str,
        result: Result<T, impl Display>,
    ) -> Option<T> {
        result.map_err(|error| self.problem(subject, error)).ok()
    }

    pub fn extend(&mut self, more: Self) {
        for check in more.0 {
            self.add(check.level, check.subject, check.text);
        }
    }

    pub fn count(&self, level: CheckLevel) -> usize {
        self.0.iter().filter(|check| check.level == level).count()
    }

    pub fn has_problem(&self) -> bool {
        self.count(CheckLevel::Problem) > 0
    }

    pub fn iter(&self) -> impl Iterator<Item = &Check> {
        self.0.iter()
    }
}
