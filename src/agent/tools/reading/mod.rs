//! The tools with which agents read the repository. Answers come from git objects, and are bounded.

mod arguments;
mod files;
mod paths;
mod search;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde_json::Value;

use crate::domain::Change;
use crate::git::Repository;
use arguments::ToolArguments;

/// What the model is told, either way.
type Answer = Result<String, String>;

#[derive(Clone)]
pub struct RepositoryTools {
    repository: Repository,
    change: Arc<Change>,
}

impl RepositoryTools {
    pub fn new(repository: Repository, change: Arc<Change>) -> Self {
        Self { repository, change }
    }

    /// None if `tool` is not one of the four reading tools.
    pub async fn call(&self, tool: &str, arguments: &Value) -> Option<Result<String, String>> {
        let arguments = ToolArguments(arguments);
        Some(match tool {
            "read_file" => self.read_file(arguments).await,
            "search" => self.search(arguments).await,
            "list_files" => self.list_files(arguments).await,
            "read_diff" => self.read_diff(arguments),
            _ => return None,
        })
    }
}

fn failure(error: anyhow::Error) -> String {
    format!("The repository could not be read: {error:#}")
}
