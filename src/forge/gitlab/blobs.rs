//! Reads a file without naming its path in the URL's path, for proxies that decode or refuse `%2F`.

use ::gitlab::api::projects::repository::Tree;
use anyhow::Result;
use http::StatusCode;
use serde::Deserialize;

use super::GitLab;
use super::endpoint::{Custom, built};
use crate::domain::Sha;

#[derive(Deserialize)]
struct Entry {
    id: Sha,
    path: String,
    #[serde(rename = "type")]
    kind: String,
}

impl GitLab {
    /// `None` when that commit has no such file.
    pub(super) async fn file_by_tree(
        &self,
        project: u64,
        commit: &Sha,
        path: &str,
    ) -> Result<Option<Vec<u8>>> {
        let mut tree = Tree::builder();
        tree.project(project).ref_(commit.as_str());
        if let Some((directory, _)) = path.rsplit_once('/') {
            tree.path(directory);
        }
        let entries: Vec<Entry> = match self.list(&built(tree.build()), None).await {
            Err(failure) if failure.is(StatusCode::NOT_FOUND) => return Ok(None),
            listed => listed?,
        };
        let is_wanted = |entry: &&Entry| entry.path == path && entry.kind == "blob";
        let Some(Entry { id, .. }) = entries.iter().find(is_wanted) else {
            return Ok(None);
        };
        let blob = Custom::get(format!("projects/{project}/repository/blobs/{id}/raw"));
        Ok(Some(self.send(&blob).await?.body))
    }
}
