//! Asks the catalogue's API for what no file in the repository can know: who consumes an API.
//!
//! <https://backstage.io/docs/features/software-catalog/software-catalog-api>

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Catalogue, Entity};
use crate::config::{Environment, ServiceSettings};
use crate::io::net;

/// For all requests together.
const TIMEOUT: Duration = Duration::from_secs(4);
const MAX_ANSWER_BYTES: usize = 4 << 20;
/// An API's `spec.definition` is its whole contract, so only these are asked for.
const FIELDS: [&str; 9] = [
    "kind",
    "metadata.name",
    "metadata.namespace",
    "metadata.description",
    "spec.type",
    "spec.owner",
    "spec.lifecycle",
    "spec.system",
    "relations",
];

#[derive(Deserialize)]
struct Batch {
    /// `null` for an entity that the catalogue does not know.
    items: Vec<Value>,
}

/// The address may be the backend's, or already that of its catalogue.
pub(super) fn endpoint(address: &str) -> Result<url::Url> {
    let mut url = url::Url::parse(address)?;
    let path = url.path().trim_end_matches('/');
    let backend = path
        .strip_suffix("/api/catalog")
        .or(path.strip_suffix("/api"))
        .unwrap_or(path);
    let path = format!("{backend}/api/catalog/entities/by-refs");
    url.set_path(&path);
    Ok(url)
}

impl Catalogue {
    /// Does nothing unless the operator has named a Backstage. What was learned before a failure is kept.
    pub async fn complete(
        &mut self,
        settings: &ServiceSettings,
        http: &reqwest::Client,
        env: &Environment,
    ) -> Result<()> {
        let Some(address) = settings.url.as_ref().filter(|_| !self.entities.is_empty()) else {
            return Ok(());
        };
        let work = async {
            let mut request = http.post(endpoint(address)?);
            if let Some(variable) = &settings.token_env {
                request = request.bearer_auth(
                    env.get(variable)
                        .with_context(|| format!("{variable} is not set"))?,
                );
            }
            let mut asked = BTreeSet::new();
            // The first answer can name APIs that the files do not.
            for _ in 0..2 {
                let known = self
                    .shown()
                    .into_iter()
                    .flat_map(|entity| entity.provides.iter().chain([&entity.reference]));
                let wanted: Vec<String> = known
                    .filter(|each| asked.insert((*each).clone()))
                    .cloned()
                    .collect();
                if !wanted.is_empty() {
                    let request = request.try_clone().context(
                        "its token contains characters that an HTTP header does not allow",
                    )?;
                    by_references(request, &wanted)
                        .await?
                        .into_iter()
                        .for_each(|entity| self.merge(entity));
                }
            }
            Ok(())
        };
        let result = tokio::time::timeout(TIMEOUT, work).await;
        result
            .unwrap_or_else(|_| Err(anyhow!("it did not answer in time")))
            .with_context(|| {
                format!(
                    "The consumers of APIs are unknown, because Backstage at {} cannot be read",
                    net::without_secrets(address)
                )
            })
    }
}

async fn by_references(
    request: reqwest::RequestBuilder,
    references: &[String],
) -> Result<Vec<Entity>> {
    let request = request.json(&json!({ "entityRefs": references, "fields": FIELDS }));
    let body = net::download(request, TIMEOUT, MAX_ANSWER_BYTES).await?;
    let batch: Batch = serde_json::from_slice(&body).map_err(|_| {
        anyhow!("its answer is not the catalogue's. Check that backstage.url names the backend")
    })?;
    Ok(batch
        .items
        .iter()
        .filter_map(|item| Entity::of(item, None))
        .collect())
}
