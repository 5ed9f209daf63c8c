//! Contributes what the Backstage catalogue says about the changed services.

pub mod backstage;

use anyhow::Result;
use async_trait::async_trait;

use self::backstage::DESCRIPTOR_NAMES;
use super::{Contributions, Plugin, PluginContext, nearby};
use crate::domain::Sha;
use crate::git::Repository;

#[derive(Default)]
pub struct CataloguePlugin(backstage::Catalogue);

/// The entities in those descriptor files, and in the files that they name.
pub async fn read_catalogue(
    repository: &Repository,
    commit: &Sha,
    files: Vec<String>,
    warnings: &mut Vec<String>,
) -> backstage::Catalogue {
    let mut catalogue = backstage::Catalogue::of_files(files);
    while let Some(path) = catalogue.next_file() {
        let result = match repository.settings_file(commit, &path).await {
            Ok(text) => catalogue.read(&path, &text.unwrap_or_default()),
            Err(error) => Err(format!("{error:#}")),
        };
        warnings.extend(
            result
                .err()
                .map(|problem| format!("A catalogue file was left out: {problem}")),
        );
    }
    catalogue
}

#[async_trait]
impl Plugin for CataloguePlugin {
    async fn configure(
        &mut self,
        context: PluginContext<'_>,
        into: &mut Contributions,
    ) -> Result<()> {
        let files = nearby::files_named(context, &DESCRIPTOR_NAMES).await?;
        self.0 = read_catalogue(
            context.repository,
            context.target,
            files.concat(),
            &mut into.warnings,
        )
        .await;
        into.shared_context.catalogue = self.0.lines();
        Ok(())
    }

    async fn post_configure(
        &mut self,
        context: PluginContext<'_>,
        into: &mut Contributions,
    ) -> Result<()> {
        let result = self
            .0
            .complete(&context.config.backstage, context.http, context.env)
            .await;
        into.shared_context.catalogue = self.0.lines();
        result
    }
}
