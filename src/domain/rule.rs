//! One statement of an organisation's standards.

use super::{Citation, Globs, digest};

/// RFC 2119's levels, without their synonyms.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RuleLevel {
    Must,
    MustNot,
    Should,
    ShouldNot,
    May,
}

impl RuleLevel {
    pub fn name(self) -> &'static str {
        match self {
            Self::Must => "MUST",
            Self::MustNot => "MUST NOT",
            Self::Should => "SHOULD",
            Self::ShouldNot => "SHOULD NOT",
            Self::May => "MAY",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Rule {
    /// `rfc/slug`.
    pub id: String,
    pub level: RuleLevel,
    /// Whether the RFC's stage is `enforced`, and not just `approved`.
    pub enforced: bool,
    pub text: String,
    /// Empty means every path.
    pub paths: Vec<String>,
    /// `paths`, compiled.
    pub scope: Globs,
    pub url: Option<String>,
}

impl Rule {
    pub fn covers(&self, path: &str) -> bool {
        self.paths.is_empty() || self.scope.matches(path)
    }

    pub fn blocks(&self) -> bool {
        self.enforced && matches!(self.level, RuleLevel::Must | RuleLevel::MustNot)
    }

    pub fn citation(&self) -> Citation {
        Citation {
            id: self.id.clone(),
            url: self.url.clone(),
            blocks: self.blocks(),
        }
    }

    /// It changes when what the rule demands does, and not with its link.
    pub fn digest(&self) -> String {
        let stage = if self.enforced {
            "enforced"
        } else {
            "approved"
        };
        let parts = [&self.id, self.level.name(), stage, &self.text];
        digest(
            parts
                .into_iter()
                .chain(self.paths.iter().map(String::as_str)),
        )
    }
}
