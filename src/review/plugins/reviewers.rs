//! Contributes the specialists: the built-in ones and a team's own, as the configuration adjusts them.

use anyhow::Result;
use async_trait::async_trait;

use super::{Contributions, Plugin, PluginContext};
use crate::config::{SettingsFile, builtin_reviewers, parse_reviewer};
use crate::domain::SetupError;

const DIRECTORY: &str = ".tribunal/reviewers";

pub struct Reviewers;

#[async_trait]
impl Plugin for Reviewers {
    async fn configure(
        &mut self,
        context: PluginContext<'_>,
        into: &mut Contributions,
    ) -> Result<()> {
        let mut reviewers = builtin_reviewers();
        for path in context
            .repository
            .detours(context.target, DIRECTORY)
            .await?
        {
            into.warnings.push(format!(
                "{path} is a submodule or a link to a directory, so no reviewer is read from it. Commit the files."
            ));
        }
        for path in context.repository.list(context.target, DIRECTORY).await? {
            let file_name = path[DIRECTORY.len() + 1..].to_lowercase();
            let Some(name) = file_name
                .strip_suffix(".md")
                .filter(|name| !name.contains('/') && *name != "readme")
            else {
                continue;
            };
            if context.config.locks_reviewer(name) {
                into.warnings.push(format!(
                    "{path} is ignored, because the operator has locked that reviewer"
                ));
                continue;
            }
            let text = context
                .repository
                .settings_file(context.target, &path)
                .await?
                .unwrap_or_default();
            if text.trim().is_empty() {
                into.warnings
                    .push(format!("{path} is empty, so it adds no reviewer"));
                continue;
            }
            let reviewer =
                parse_reviewer(name, &SettingsFile::new(&path, text)).map_err(SetupError::from)?;
            reviewers.retain(|earlier| earlier.name != reviewer.name);
            reviewers.push(reviewer);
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
        into.reviewers = reviewers;
        Ok(())
    }
}
