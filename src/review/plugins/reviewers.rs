//! Contributes the specialists: the built-in ones, the operator's and a team's own, as the configuration adjusts them.

use anyhow::Result;
use async_trait::async_trait;
use futures_util::future::try_join_all;

use super::{Contribution, OnFailure, Plugin, PluginContext};
use crate::config::{
    Config, SettingsFile, builtin_reviewers, parse_reviewer, reviewer_name, unread_front_matter,
};
use crate::domain::{SetupError, unmatchable_pattern};
use crate::forge::sources::{SourceKind, SourceReader};

pub const REPOSITORY_REVIEWERS: &str = ".tribunal/reviewers";

const REVIEWERS: SourceKind = SourceKind {
    plural: "reviewers",
    extension: "md",
    is_read: |path| name_in_directory(path).is_some(),
};

/// The reviewer that the file at this path from a directory of reviewers defines.
pub fn name_in_directory(path: &str) -> Option<String> {
    reviewer_name(&format!("{REPOSITORY_REVIEWERS}/{path}"))
}

/// The files of `review.reviewer_sources`, each with its reviewer's name.
pub async fn read_operators(
    reader: SourceReader<'_>,
    config: &Config,
) -> Result<Vec<(String, SettingsFile)>, SetupError> {
    let places = config.review.reviewer_sources.iter();
    let sources = try_join_all(places.map(|place| reader.files(&REVIEWERS, place))).await;
    let sources = sources.map_err(|error| {
        let cause = format!("{error:#}");
        SetupError(format!(
            "{}. Check review.reviewer_sources.",
            cause.trim_end_matches('.')
        ))
    })?;
    let named = |file: SettingsFile| {
        let last = file.name.rsplit(['/', ':']).next().unwrap_or_default();
        match name_in_directory(last) {
            Some(name) => Ok((name, file)),
            None => Err(SetupError(format!(
                "{} in review.reviewer_sources names no reviewer. A reviewer's file is called NAME.md.",
                file.name
            ))),
        }
    };
    sources.into_iter().flatten().map(named).collect()
}

#[derive(Default)]
pub struct Reviewers {
    /// The operator's and then the team's own, each with its reviewer's name.
    files: Vec<(String, SettingsFile)>,
    warnings: Vec<String>,
}

#[async_trait]
impl Plugin for Reviewers {
    fn name(&self) -> &'static str {
        "reviewers"
    }

    fn on_failure(&self) -> OnFailure {
        OnFailure::Fatal
    }

    async fn bootstrap(&mut self, context: PluginContext<'_>) -> Result<()> {
        let (repository, target) = (context.repository, context.target);
        self.files = read_operators(context.reader(), context.config).await?;
        for path in repository.detours(target, REPOSITORY_REVIEWERS).await? {
            self.warnings.push(format!(
                "{path} is a submodule or a link to a directory, so no reviewer is read from it. Commit the files."
            ));
        }
        for path in repository.list(target, REPOSITORY_REVIEWERS).await? {
            let Some(name) = reviewer_name(&path) else {
                continue;
            };
            if context.config.locks_reviewer(&name) {
                self.warnings.push(format!(
                    "{path} is ignored, because the operator has locked that reviewer"
                ));
                continue;
            }
            match repository.settings_file(target, &path).await? {
                Some(text) if !text.trim().is_empty() => {
                    self.files.push((name, SettingsFile::new(path, text)));
                }
                _ => self
                    .warnings
                    .push(format!("{path} is empty, so it adds no reviewer")),
            }
        }
        Ok(())
    }

    fn configure(&mut self, context: PluginContext<'_>) -> Contribution {
        let (mut reviewers, mut failures) = (builtin_reviewers(), Vec::new());
        for (name, file) in &self.files {
            self.warnings.extend(file.encoding_problem.clone());
            match parse_reviewer(name, file) {
                Ok(reviewer) => {
                    self.warnings
                        .extend(unmatchable_pattern(&file.name, &reviewer.paths));
                    self.warnings
                        .extend(unread_front_matter(&file.name, &reviewer));
                    reviewers.retain(|earlier| earlier.name != reviewer.name);
                    reviewers.push(reviewer);
                }
                Err(error) => failures.push(SetupError::from(error).into()),
            }
        }
        let mut switched_off = Vec::new();
        for (name, settings) in &context.config.reviewers {
            let Some(at) = reviewers.iter().position(|reviewer| reviewer.name == *name) else {
                continue;
            };
            if !settings.enabled {
                switched_off.push(reviewers.remove(at).name);
            } else if let Some(more) = &settings.instructions {
                reviewers[at].prompt += &format!("\n\n{more}");
            }
        }
        Contribution {
            reviewers,
            switched_off,
            failures,
            warnings: std::mem::take(&mut self.warnings),
            ..Contribution::default()
        }
    }
}
