//! Plans what `tribunal init URL` changes in a project. Each part reads what is there, and adds only what is missing.

mod binaries;
mod include;
mod listener;
pub(super) mod listener_check;
mod proposal;
mod variables;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use self::include::{Include, REVIEW};
use super::endpoint::Custom;
use super::{GitLab, Project, ProjectRef};
use crate::config::Environment;
use crate::domain::{Role, SetupError, Sha, clean_text};
use crate::forge::setup::{JobSource, ManualSetup, SetupPlan, SetupRequest};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The project that is being set up.
#[derive(Clone)]
struct SetupTarget {
    gitlab: GitLab,
    project: Project,
    default_branch: String,
    tip: Sha,
}

/// The CI file of the default branch.
struct CiFile {
    path: String,
    content: Option<Vec<u8>>,
    /// With its includes resolved, if GitLab can do that.
    expanded: String,
}

struct FileChange {
    path: String,
    text: String,
    is_new: bool,
}

pub(super) async fn plan(
    gitlab: GitLab,
    env: &Environment,
    request: SetupRequest,
) -> Result<SetupPlan> {
    let target = SetupTarget::open(gitlab, &request.url).await?;
    let mut plan = SetupPlan::default();
    if request.add_variables {
        variables::plan(&target, env, &mut plan).await?;
    }
    let include = binaries::plan(&target, &request.source, &mut plan).await?;
    let Some(ci_file) = target.ci_file().await? else {
        plan.notes.push(format!(
            "The project's CI file is kept outside its repository, so a comment cannot start a review. Add this to that file:\n{}",
            include.snippet("")
        ));
        return Ok(plan);
    };
    proposal::plan(&target, &ci_file, &include, &request.files, &mut plan).await?;
    if request.add_listener {
        listener::plan(&target, &ci_file, &include, &mut plan).await?;
    }
    Ok(plan)
}

/// `pipeline` is the text of the project's CI file.
pub fn manual(source: &JobSource, pipeline: &str) -> ManualSetup {
    let include = Include::new(source);
    ManualSetup {
        file: include.copy_of(&REVIEW),
        snippet: include.snippet(pipeline),
    }
}

impl SetupTarget {
    async fn open(gitlab: GitLab, url: &str) -> Result<Self> {
        let path = gitlab.instance().path_url(url)?;
        let project = gitlab.project(&ProjectRef::Path(path.clone())).await?;
        let me = gitlab.me().await?;
        ensure!(
            gitlab.role(project.id, me.id).await? == Role::Maintainer,
            SetupError(format!(
                "Only a Maintainer can set {path} up, and {} is not one. For this command, set GITLAB_TOKEN to a Maintainer's personal access token with the scope api. That token is not stored.",
                me.username
            ))
        );
        let default_branch = project.default_branch.clone().unwrap_or("main".to_owned());
        let tip = gitlab.branch_tip(project.id, &default_branch).await?;
        let tip = tip.context(SetupError(format!(
            "{path} has no branch {default_branch}. Push a first commit."
        )))?;
        Ok(Self {
            gitlab,
            project,
            default_branch,
            tip,
        })
    }

    fn path(&self, below: &str) -> String {
        format!("projects/{}/{below}", self.project.id)
    }

    async fn list<T: serde::de::DeserializeOwned>(&self, below: &str) -> Result<Vec<T>> {
        Ok(self
            .gitlab
            .list(&Custom::get(self.path(below)), None)
            .await?)
    }

    /// A 403 here is about a project's settings or its licence, so the usual advice about roles would mislead.
    async fn post(&self, below: &str, body: Value) -> Result<Value> {
        let endpoint = Custom::post(self.path(below)).json(body);
        let answer = self.gitlab.fetch(&endpoint).await;
        Ok(answer.map_err(|failure| failure.about("do this"))?)
    }

    async fn file(&self, commit: &Sha, path: &str) -> Result<Option<Vec<u8>>> {
        self.gitlab.file_at(self.project.id, commit, path).await
    }

    /// `None` when it is kept outside the repository.
    async fn ci_file(&self) -> Result<Option<CiFile>> {
        #[derive(Deserialize)]
        struct Lint {
            merged_yaml: Option<String>,
        }
        let Some(path) = self.project.ci_file.clone() else {
            return Ok(None);
        };
        let content = self.file(&self.tip, &path).await?;
        let mut expanded = clean_text(content.as_deref().unwrap_or_default());
        if content.is_some() {
            let lint = Custom::get(self.path("ci/lint"));
            let lint = self.gitlab.find::<Lint>(&lint).await?;
            expanded = lint.and_then(|lint| lint.merged_yaml).unwrap_or(expanded);
        }
        Ok(Some(CiFile {
            path,
            content,
            expanded,
        }))
    }

    /// The files that differ from those of `commit`.
    async fn changes(&self, commit: &Sha, files: Vec<(String, String)>) -> Result<Vec<FileChange>> {
        let mut changes = Vec::new();
        for (path, text) in files {
            let before = self.file(commit, &path).await?;
            if before.as_deref() != Some(text.as_bytes()) {
                let is_new = before.is_none();
                changes.push(FileChange { path, text, is_new });
            }
        }
        Ok(changes)
    }

    /// With `restart`, the branch is made anew from the default branch.
    async fn commit(
        &self,
        branch: &str,
        restart: bool,
        message: &str,
        changes: &[FileChange],
    ) -> Result<()> {
        let actions = changes.iter().map(|change| {
            let action = if change.is_new { "create" } else { "update" };
            json!({"action": action, "file_path": change.path, "content": change.text})
        });
        let actions: Value = actions.collect();
        let mut body = json!({"branch": branch, "commit_message": message, "actions": actions});
        if restart {
            body["start_sha"] = self.tip.as_str().into();
            body["force"] = true.into();
        }
        self.post("repository/commits", body).await.map(drop)
    }
}

/// Such as `add a.toml, change b.yml`.
fn listed(changes: &[FileChange]) -> String {
    let phrases = changes.iter().map(|change| {
        let verb = if change.is_new { "add" } else { "change" };
        format!("{verb} {}", change.path)
    });
    phrases.collect::<Vec<_>>().join(", ")
}
