//! Projects, their branches and their files.

use ::gitlab::api::common::NameOrId;
use ::gitlab::api::projects;
use ::gitlab::api::projects::repository::{Tree, branches::Branch, files::FileRaw};
use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, stream};
use serde::Deserialize;

use super::GitLab;
use super::endpoint::built;
use super::failure::ApiError;
use crate::domain::Sha;
pub use crate::forge::project::{Project, ProjectRef};

const MAX_FILES: usize = 1000;
const MAX_TOTAL_BYTES: usize = 32 << 20;
const READS_AT_ONCE: usize = 8;
const SYMLINK_MODE: &str = "120000";

impl<'a> From<&'a ProjectRef> for NameOrId<'a> {
    fn from(project: &'a ProjectRef) -> Self {
        match project {
            ProjectRef::Id(id) => (*id).into(),
            ProjectRef::Path(path) => path.into(),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct WireProject {
    id: u64,
    path_with_namespace: String,
    default_branch: Option<String>,
    visibility: Option<String>,
    resolve_outdated_diff_discussions: Option<bool>,
    only_allow_merge_if_pipeline_succeeds: Option<bool>,
    only_allow_merge_if_all_discussions_are_resolved: Option<bool>,
    allow_merge_on_skipped_pipeline: Option<bool>,
    ci_config_path: Option<String>,
    ci_pipeline_variables_minimum_override_role: Option<String>,
    restrict_user_defined_variables: Option<bool>,
}

#[derive(Deserialize)]
struct WireBranch {
    commit: WireCommit,
}

#[derive(Deserialize)]
struct WireCommit {
    id: Sha,
}

#[derive(Deserialize)]
pub(super) struct TreeItem {
    pub path: String,
    #[serde(rename = "type")]
    pub kind: String,
    mode: Option<String>,
}

impl GitLab {
    pub async fn project(&self, project: &ProjectRef) -> Result<Project> {
        let endpoint = built(projects::Project::builder().project(project).build());
        let found: WireProject = self
            .fetch(&endpoint)
            .await
            .map_err(|failure| self.or_unseen(failure, &format!("Project {project}")))?;
        Ok(self.project_from(found))
    }

    pub(super) fn project_from(&self, found: WireProject) -> Project {
        let web_url = format!(
            "{}/{}",
            self.instance().web_url(),
            found.path_with_namespace
        );
        Project {
            id: found.id,
            clone_url: self.instance().git_url(&found.path_with_namespace),
            path: found.path_with_namespace,
            web_url,
            default_branch: found.default_branch,
            is_private: found.visibility.map(|level| level == "private"),
            resolves_outdated_threads: found.resolve_outdated_diff_discussions,
            pipeline_must_succeed: found.only_allow_merge_if_pipeline_succeeds,
            threads_must_be_resolved: found.only_allow_merge_if_all_discussions_are_resolved,
            skipped_pipelines_pass: found.allow_merge_on_skipped_pipeline,
            ci_file: match found.ci_config_path.filter(|path| !path.is_empty()) {
                None => Some(".gitlab-ci.yml".to_owned()),
                Some(path) => (!path.contains('@') && !path.contains("://")).then_some(path),
            },
            // Before 17.7 the role had no effect without the switch.
            forbids_pipeline_variables: match found.restrict_user_defined_variables {
                Some(false) => Some(false),
                _ => found
                    .ci_pipeline_variables_minimum_override_role
                    .map(|role| role == "no_one_allowed"),
            },
        }
    }

    /// `None` when there is no such branch.
    pub async fn branch_tip(&self, project: u64, branch: &str) -> Result<Option<Sha>> {
        let endpoint = built(Branch::builder().project(project).branch(branch).build());
        let found = self.find::<WireBranch>(&endpoint).await?;
        Ok(found.map(|branch| branch.commit.id))
    }

    /// The files with that extension, at any depth, sorted by their path from the repository's root.
    /// In place of a directory, one such file may be named.
    /// Without a `reference`, the default branch is read.
    pub async fn files_under(
        &self,
        project: &ProjectRef,
        reference: Option<&str>,
        directory: &str,
        extension: &str,
    ) -> Result<Vec<(String, Vec<u8>)>> {
        let directory = directory.trim_start_matches("./").trim_matches('/');
        let place = format!("{project}/{directory}");
        let suffix = format!(".{}", extension.trim_start_matches('.').to_lowercase());
        if directory.to_lowercase().ends_with(&suffix) {
            match self.file(project, reference, directory).await {
                // A directory can have such a name too.
                Err(failure) if failure.is(http::StatusCode::NOT_FOUND) => {}
                content => return Ok(vec![(directory.to_owned(), content?)]),
            }
        }
        let entries = self
            .tree(project, reference, directory, true)
            .await
            .map_err(|failure| self.or_unseen(failure, &format!("The path {place}")))?;
        let mut paths: Vec<String> = entries
            .into_iter()
            .filter(|entry| entry.kind == "blob" && entry.mode.as_deref() != Some(SYMLINK_MODE))
            .map(|entry| entry.path)
            .filter(|path| path.to_lowercase().ends_with(&suffix))
            .collect();
        paths.sort();
        ensure!(
            paths.len() <= MAX_FILES,
            "{place} holds more than {MAX_FILES} {suffix} files; name a narrower directory"
        );

        let (mut files, mut bytes) = (Vec::new(), 0);
        let read = |path: String| async move { (self.file(project, reference, &path).await, path) };
        let mut reads = stream::iter(paths).map(read).buffered(READS_AT_ONCE);
        while let Some((content, path)) = reads.next().await {
            let content = content.map_err(anyhow::Error::from);
            let content = content.with_context(|| format!("cannot read {path} in {project}"))?;
            bytes += content.len();
            ensure!(
                bytes <= MAX_TOTAL_BYTES,
                "the {suffix} files in {place} exceed {} MiB; name a narrower directory",
                MAX_TOTAL_BYTES >> 20
            );
            files.push((path, content));
        }
        Ok(files)
    }

    pub(super) async fn tree(
        &self,
        project: &ProjectRef,
        reference: Option<&str>,
        directory: &str,
        recursive: bool,
    ) -> Result<Vec<TreeItem>, ApiError> {
        let mut tree = Tree::builder();
        tree.project(project).recursive(recursive);
        if !matches!(directory, "" | ".") {
            tree.path(directory);
        }
        if let Some(reference) = reference {
            tree.ref_(reference);
        }
        self.list(&built(tree.build()), None).await
    }

    /// `None` when that commit has no such file.
    pub async fn file_at(&self, project: u64, commit: &Sha, path: &str) -> Result<Option<Vec<u8>>> {
        let mut file = FileRaw::builder();
        file.project(project).file_path(path).ref_(commit.as_str());
        match self.send(&built(file.build())).await {
            Err(failure) if failure.is(http::StatusCode::NOT_FOUND) => Ok(None),
            Err(failure) if failure.is_slash_lost() => {
                self.file_by_tree(project, commit, path).await
            }
            answer => Ok(Some(answer?.body)),
        }
    }

    pub(super) async fn file(
        &self,
        project: &ProjectRef,
        reference: Option<&str>,
        path: &str,
    ) -> Result<Vec<u8>, ApiError> {
        let mut file = FileRaw::builder();
        file.project(project).file_path(path);
        if let Some(reference) = reference {
            file.ref_(reference);
        }
        Ok(self.send(&built(file.build())).await?.body)
    }
}
