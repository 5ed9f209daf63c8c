//! Contributes what the Backstage catalogue says about the changed services.

pub mod backstage;

use anyhow::Result;
use async_trait::async_trait;

use self::backstage::DESCRIPTOR_NAMES;
use super::{Contribution, Plugin, PluginContext, nearby};
use crate::domain::Sha;
use crate::git::Repository;

#[derive(Default)]
pub struct CataloguePlugin {
    catalogue: backstage::Catalogue,
    warnings: Vec<String>,
}

/// The entities in those descriptor files, and in the files that they name.
pub async fn read_catalogue(
    repository: &Repository,
    commit: &Sha,
    files: Vec<String>,
    warnings: &mut Vec<String>,
) -> backstage::Catalogue {
    let mut catalogue = backstage::Catalogue::of_files(files);
    while let Some(path) = catalogue.next_file() {
        let result = match repository.decoded_file(commit, &path).await {
            Ok(Some(file)) => {
                warnings.extend(file.encoding_problem);
                catalogue.read(&path, &file.text)
            }
            Ok(None) => Ok(()),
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
    fn name(&self) -> &'static str {
        "catalogue"
    }

    async fn bootstrap(&mut self, context: PluginContext<'_>) -> Result<()> {
        let (repository, target) = (context.repository, context.target);
        let files = nearby::files_named(context, &DESCRIPTOR_NAMES).await?;
        self.catalogue =
            read_catalogue(repository, target, files.concat(), &mut self.warnings).await;
        Ok(())
    }

    fn configure(&mut self, _: PluginContext<'_>) -> Contribution {
        Contribution {
            catalogue: Some(self.catalogue.lines()),
            warnings: std::mem::take(&mut self.warnings),
            ..Contribution::default()
        }
    }

    async fn post_configure(&mut self, context: PluginContext<'_>) -> Contribution {
        let backstage = &context.config.backstage;
        let completed = self
            .catalogue
            .complete(backstage, context.http, context.env)
            .await;
        Contribution {
            catalogue: Some(self.catalogue.lines()),
            failures: Vec::from_iter(completed.err()),
            ..Contribution::default()
        }
    }
}
