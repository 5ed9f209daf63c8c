//! A change with the faults that are known in it, whatever its source.

use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;

use crate::domain::{SetupError, Sha, Side, digest};
use crate::git::{MissingCommit, Repository, Snapshot};
use crate::review::{ReviewInput, Run};
use crate::view::prompt::ChangeDescription;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Label {
    pub path: String,
    pub side: Side,
    pub line: u32,
    pub end_line: u32,
    /// The specialist that should find it.
    pub reviewer: Option<String>,
    pub description: String,
}

pub enum Code {
    Files {
        base: Snapshot,
        head: Snapshot,
    },
    Commits {
        repository: Repository,
        /// The tip of the target branch at the time.
        target: Sha,
        /// `None` when the source does not give the merge base.
        base: Option<Sha>,
        head: Sha,
        /// References that lead to the commits.
        hints: Vec<String>,
        /// It is fetched with no credential, so a refusal means that it is no longer public.
        public: bool,
    },
    Gone(String),
}

pub struct Case {
    pub name: String,
    /// Twins share a group. Only groups are independent of each other.
    pub group: String,
    /// It has no known fault, so any finding is a false alarm.
    pub clean: bool,
    pub labels: Vec<Label>,
    /// What the scores are broken down by.
    pub kinds: Vec<String>,
    pub details: ChangeDescription,
    pub code: Code,
}

/// What a project's monthly bill is projected from.
#[derive(Debug, Clone, Copy)]
pub struct Traffic {
    pub opened_in_30_days: usize,
    pub mean_pushes: f64,
}

pub struct Suite {
    pub name: String,
    /// Whose labels these are, and what a reader must know to read the scores.
    pub notes: Vec<String>,
    pub cases: Vec<Case>,
    pub traffic: Option<Traffic>,
}

impl Suite {
    /// Keeps the cases with these names, and their twins. No name keeps all.
    pub fn keep(&mut self, names: &[String]) -> Result<(), SetupError> {
        let named = |case: &Case, name: &String| case.group.eq_ignore_ascii_case(name.trim());
        for name in names {
            if !self.cases.iter().any(|case| named(case, name)) {
                let likeness = |case: &&Case| strsim::osa_distance(&case.group, name);
                let nearest = self.cases.iter().min_by_key(likeness);
                return Err(SetupError(format!(
                    "No case is named {name:?}. The nearest name for --only is {:?}.",
                    nearest.map_or("", |case| &case.group)
                )));
            }
        }
        self.cases
            .retain(|case| names.is_empty() || names.iter().any(|name| named(case, name)));
        Ok(())
    }
}

impl Case {
    /// A digest of all that a reviewer sees. Labels are left out, so mending one costs no new review.
    ///
    /// Journals store it, so the text that is hashed must not change.
    pub fn key(&self) -> String {
        let code = match &self.code {
            Code::Files { base, head } => format!("{base:?}{head:?}"),
            Code::Commits {
                target, base, head, ..
            } => match base {
                Some(base) => format!("{target}Some(Sha(\"{base}\")){head}"),
                None => format!("{target}None{head}"),
            },
            Code::Gone(_) => String::new(),
        };
        let details = &self.details;
        let details = format!(
            "Details {{ title: {:?}, description: {:?}, author: {:?}, source_branch: {:?}, target_branch: {:?} }}",
            details.title,
            details.description,
            details.author,
            details.source_branch,
            details.target_branch
        );
        digest([&self.name, &details, &code])
    }

    /// The inner error says why the commits are gone.
    pub async fn open(&self, run: &Run) -> Result<Result<ReviewInput, String>> {
        let (repository, change, target) = match &self.code {
            Code::Gone(reason) => return Ok(Err(reason.clone())),
            Code::Files { base, head } => {
                let (repository, change) =
                    Repository::for_snapshots([base, head], &run.scratch, &run.env).await?;
                let target = change.base.clone();
                (repository, change, target)
            }
            Code::Commits {
                repository,
                target,
                base,
                head,
                hints,
                public,
            } => {
                let wanted: Vec<&Sha> = [target, head].into_iter().chain(base).collect();
                match repository.fetch(&wanted, hints).await {
                    Err(error)
                        if *public && error.is::<MissingCommit>() && SetupError::caused(&error) =>
                    {
                        return Ok(Err("the repository is no longer public".to_owned()));
                    }
                    Err(error) if is_gone(&error) => return Ok(Err(format!("{error:#}"))),
                    result => result?,
                }
                let base = match base {
                    Some(base) => base.clone(),
                    None => repository.fetch_merge_base(target, head).await?,
                };
                (
                    repository.clone(),
                    repository.change(&base, head).await?,
                    target.clone(),
                )
            }
        };
        Ok(Ok(ReviewInput {
            repository,
            change: Arc::new(change),
            target,
            details: self.details.clone(),
        }))
    }
}

/// The server answers, and no longer has a commit.
pub fn is_gone(error: &anyhow::Error) -> bool {
    error.is::<MissingCommit>() && !SetupError::caused(error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_the_one_that_journals_hold() {
        let case = Case {
            name: "name".to_owned(),
            group: String::new(),
            clean: false,
            labels: Vec::new(),
            kinds: Vec::new(),
            details: ChangeDescription {
                title: "A title".to_owned(),
                ..ChangeDescription::default()
            },
            code: Code::Files {
                base: Snapshot::new(),
                head: Snapshot::from([("a".to_owned(), "b\n".to_owned())]),
            },
        };
        assert_eq!(case.key(), "d8b87747d2fcd431");
    }
}
