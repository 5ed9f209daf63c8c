//! Contributes the specialists: the built-in ones and a team's own, as the configuration adjusts them.

use anyhow::Result;
use async_trait::async_trait;

use super::{Contribution, OnFailure, Plugin, PluginContext};
use crate::config::{SettingsFile, builtin_reviewers, parse_reviewer, reviewer_name};
use crate::domain::SetupError;

const DIRECTORY: &str = ".tribunal/reviewers";

#[derive(Default)]
pub struct Reviewers {
    /// The team's own, each with its reviewer's name.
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
        for path in repository.detours(target, DIRECTORY).await? {
            self.warnings.push(format!(
                "{path} is a submodule or a link to a directory, so no reviewer is read from it. Commit the files."
            ));
        }
        for path in repository.list(target, DIRECTORY).await? {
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
            match parse_reviewer(name, file) {
                Ok(reviewer) => {
                    reviewers.retain(|earlier| earlier.name != reviewer.name);
                    reviewers.push(reviewer);
                }
                Err(error) => failures.push(SetupError::from(error).into()),
            }
        }
        for (name, settings) in &context.config.reviewers {
            if let Some(reviewer) = reviewers.iter_mut().find(|reviewer| reviewer.name == *name) {
                reviewer.prompt.extend(
                    settings
                        .instructions
                        .iter()
                        .map(|more| format!("\n\n{more}")),
                );
            }
            reviewers.retain(|reviewer| settings.enabled || reviewer.name != *name);
        }
        Contribution {
            reviewers,
            failures,
            warnings: std::mem::take(&mut self.warnings),
            ..Contribution::default()
        }
    }
}
