//! Contributes the rules of the operator's sources and of the target branch. Without any one, a review is incomplete.

pub mod sources;

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use futures_util::future::join_all;

use self::sources::{REPOSITORY_STANDARDS, StandardSet};
use super::{Contributions, Plugin, PluginContext};
use crate::config::{SettingsFile, is_settings_file};

#[derive(Default)]
pub struct Standards {
    library: StandardSet,
    unread: Vec<String>,
}

impl Standards {
    fn add(&mut self, layer: Vec<Result<Vec<SettingsFile>>>) {
        let mut files = Vec::new();
        for source in layer {
            match source {
                Ok(found) => files.extend(found),
                Err(error) => self.unread.push(format!("{error:#}")),
            }
        }
        self.library.add(&files);
    }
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
    async fn bootstrap(&mut self, context: PluginContext<'_>) -> Result<()> {
        let places = context.config.standards_sources.iter();
        let (operator, repository) = tokio::join!(
            join_all(places.map(|place| sources::read(place, context.http, context.env))),
            on_target(context)
        );
        // In this order, so that a repository cannot replace an operator's rule.
        self.add(operator);
        self.add(repository);
        Ok(())
    }

    async fn configure(&mut self, _: PluginContext<'_>, into: &mut Contributions) -> Result<()> {
        let Self { library, unread } = std::mem::take(self);
        into.missing.extend(unread);
        let broken = library.broken.iter();
        into.missing
            .extend(broken.map(|error| format!("A standard cannot be read: {}", error.brief())));
        into.warnings
            .extend(library.clashes.iter().map(ToString::to_string));
        into.rules.extend(library.rules);
        Ok(())
    }
}
