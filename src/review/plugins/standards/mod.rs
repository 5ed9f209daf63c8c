//! Contributes the rules of the operator's sources and of the target branch. Without any one, a review is incomplete.

pub mod sources;

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use futures_util::future::join_all;

use self::sources::{REPOSITORY_STANDARDS, StandardSet};
use super::{Contribution, OnFailure, Plugin, PluginContext};
use crate::config::{SettingsFile, is_settings_file};

#[derive(Default)]
pub struct Standards {
    /// The operator's sources, and then the repository's, which cannot replace an operator's rule.
    layers: [Vec<Result<Vec<SettingsFile>>>; 2],
}

async fn on_target(context: PluginContext<'_>) -> Vec<Result<Vec<SettingsFile>>> {
    let unread = |place: &str| format!("The standards at {place} cannot be read");
    let (paths, detours) = match tokio::try_join!(
        context
            .repository
            .list(context.target, REPOSITORY_STANDARDS),
        context
            .repository
            .detours(context.target, REPOSITORY_STANDARDS)
    ) {
        Ok(found) => found,
        Err(error) => return vec![Err(error.context(unread(REPOSITORY_STANDARDS)))],
    };
    let behind = |path: &String| {
        let why = "it is a submodule or a link to a directory. Commit the files, or have the operator name them in standards.sources";
        Err(anyhow!(why).context(unread(path)))
    };
    let mut files: Vec<Result<Vec<SettingsFile>>> = detours.iter().map(behind).collect();
    for path in paths.iter().filter(|path| is_settings_file(path)) {
        let text = context.repository.settings_file(context.target, path).await;
        let text = text.and_then(|text| text.context("it leads to no file in the repository"));
        files.push(
            text.map(|text| vec![SettingsFile::new(path, text)])
                .with_context(|| unread(path)),
        );
    }
    files
}

#[async_trait]
impl Plugin for Standards {
    fn name(&self) -> &'static str {
        "standards"
    }

    fn on_failure(&self) -> OnFailure {
        OnFailure::Incomplete
    }

    async fn bootstrap(&mut self, context: PluginContext<'_>) -> Result<()> {
        let places = context.config.standards_sources.iter();
        let (operator, repository) = tokio::join!(
            join_all(places.map(|place| sources::read(place, context.http, context.env))),
            on_target(context)
        );
        self.layers = [operator, repository];
        Ok(())
    }

    fn configure(&mut self, _: PluginContext<'_>) -> Contribution {
        let (mut standards, mut failures) = (StandardSet::default(), Vec::new());
        for layer in std::mem::take(&mut self.layers) {
            let mut files = Vec::new();
            for source in layer {
                match source {
                    Ok(found) => files.extend(found),
                    Err(error) => failures.push(error),
                }
            }
            standards.add(&files);
        }
        let broken = standards.broken.iter();
        failures
            .extend(broken.map(|error| anyhow!("A standard cannot be read: {}", error.brief())));
        failures.extend(standards.past_limit.map(anyhow::Error::msg));
        let clashes = standards.clashes.iter().map(ToString::to_string);
        Contribution {
            warnings: clashes.chain(standards.warnings).collect(),
            rules: standards.rules,
            failures,
            ..Contribution::default()
        }
    }
}
