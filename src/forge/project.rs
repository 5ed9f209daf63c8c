//! What the commands other than `review` need from the service that hosts a project or a group.

use std::fmt;

use anyhow::Result;
use async_trait::async_trait;

use super::setup::{SetupPlan, SetupRequest};
use crate::config::{Environment, Mode, ReviewSettings};
use crate::domain::{
    Checks, GitLogin, MergeRequest, MergeRequestState, NoteFormat, Role, SetupError, Sha, Thread,
    Time, User, Version, joined_path,
};

/// All the projects that one token can see. A `project` number is a [`Project::id`].
#[async_trait]
pub trait ProjectHost: Send + Sync {
    // Names and links. These make no request.

    /// The path of the project or group that a URL is in.
    fn path_in(&self, url: &str) -> Result<String, SetupError>;
    /// The project and the number of the merge request at that URL.
    fn merge_request_in(&self, url: &str) -> Result<(ProjectRef, u64), SetupError>;
    fn project_path_of(&self, merge_request: &MergeRequest) -> Option<String>;
    fn note_url(&self, merge_request: &MergeRequest, note: u64) -> String;
    /// The git ref that holds a merge request's tip in the target project.
    fn head_ref(&self, merge_request: &MergeRequest) -> String;
    fn note_format(&self) -> NoteFormat;
    /// What git sends to a [`Project::clone_url`], in the order in which to try them.
    fn git_logins(&self) -> Vec<GitLogin>;
    fn looks_like_bot(&self, user: &User) -> bool;
    fn first_text(&self, merge_request: &MergeRequest, threads: &[Thread]) -> FirstText;

    // Reading.

    /// The token's user.
    async fn me(&self) -> Result<User>;
    async fn role(&self, project: u64, user: u64) -> Result<Role>;
    async fn project(&self, project: &ProjectRef) -> Result<Project>;
    /// With those of its subgroups, without archived ones, sorted by path. `None` when there is no such group.
    async fn group_projects(&self, group: &str) -> Result<Option<Vec<Project>>>;
    /// Last created first. Without a limit of its own, a query for more than the host's stated limit is refused.
    async fn merge_requests(&self, query: MergeRequestQuery<'_>) -> Result<Vec<MergeRequest>>;
    async fn merge_request(&self, project: u64, iid: u64) -> Result<MergeRequest>;
    async fn threads(&self, merge_request: &MergeRequest) -> Result<Vec<Thread>>;
    /// One per push, oldest first.
    async fn versions(&self, merge_request: &MergeRequest) -> Result<Vec<Version>>;
    /// `None` when there is no such branch.
    async fn branch_tip(&self, project: u64, branch: &str) -> Result<Option<Sha>>;
    /// `None` when that commit has no such file.
    async fn file_at(&self, project: u64, commit: &Sha, path: &str) -> Result<Option<Vec<u8>>>;
    /// The files that are named after Tribunal at the root, or lie below a directory that is.
    async fn tribunal_paths(&self, project: u64, commit: &Sha) -> Result<Vec<String>>;
    /// The one file that the source names, or the files at any depth of its directory, if they have that extension.
    /// They are sorted by their path from the repository's root.
    async fn files(
        &self,
        source: &ProjectSource,
        extension: &str,
    ) -> Result<Vec<(String, Vec<u8>)>>;

    // Proposing a file.

    /// Fails if the token is known to be for reading only.
    async fn can_write(&self) -> Result<(), SetupError>;
    /// From the project's own branch of that name, and never a fork's: the open one, or else the newest.
    async fn last_merge_request_from(
        &self,
        project: u64,
        branch: &str,
    ) -> Result<Option<MergeRequest>>;
    async fn commit_file(&self, project: u64, commit: &FileCommit<'_>) -> Result<()>;
    /// `branches` are the source and the target.
    async fn open_merge_request(
        &self,
        project: u64,
        branches: (&str, &str),
        title: &str,
        description: &str,
    ) -> Result<MergeRequest>;

    // Setting a project up.

    /// Only the steps of the plan write to the host.
    async fn plan_setup(&self, env: &Environment, request: SetupRequest) -> Result<SetupPlan>;

    // Checking the set-up. Each adds its results to `checks`, and writes nothing to the host.

    /// The token and the host itself. `None` when the host does not accept the token.
    async fn check_access(&self, checks: &mut Checks) -> Option<HostAccess>;
    /// The project whose pipelines run the reviews in central mode.
    async fn check_trusted_project(
        &self,
        project: Option<&ProjectRef>,
        access: &HostAccess,
        checks: &mut Checks,
    );
    /// What the pipeline at that commit does for a merge request. The caller judges what it means to have no job.
    async fn check_pipeline(
        &self,
        project: &Project,
        commit: &Sha,
        checks: &mut Checks,
    ) -> JobSearch;
    /// Whether a comment starts the review job, and no other.
    async fn check_listener(&self, project: &Project, checks: &mut Checks);
    /// What a verdict would do to a merge.
    async fn check_merging(
        &self,
        project: &Project,
        access: &HostAccess,
        review: &ReviewSettings,
        job: Option<&ReviewJob>,
        checks: &mut Checks,
    );
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ProjectRef {
    Id(u64),
    Path(String),
}

impl fmt::Display for ProjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => write!(f, "{id}"),
            Self::Path(path) => f.write_str(path),
        }
    }
}

/// A setting is `None` when the host does not show it to the token.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Project {
    pub id: u64,
    pub path: String,
    pub web_url: String,
    /// Built from the instance: git sends the token there, so it is never a host that the API names.
    pub clone_url: String,
    pub default_branch: Option<String>,
    pub is_private: Option<bool>,
    pub resolves_outdated_threads: Option<bool>,
    pub pipeline_must_succeed: Option<bool>,
    pub threads_must_be_resolved: Option<bool>,
    pub skipped_pipelines_pass: Option<bool>,
    /// The pipeline's file in this repository. `None` when it is kept elsewhere.
    pub ci_file: Option<String>,
    /// It is shown to Maintainers only.
    pub forbids_pipeline_variables: Option<bool>,
}

#[derive(Clone, Copy, Default)]
pub struct MergeRequestQuery<'a> {
    /// The path of a project, or of a group, which includes its subgroups.
    pub scope: &'a str,
    pub state: Option<MergeRequestState>,
    pub updated_after: Option<Time>,
    /// Only so many, last created first.
    pub limit: Option<usize>,
}

/// What a merge request said when it was opened.
pub struct FirstText {
    pub title: String,
    /// `None` when it was edited, and the host keeps no earlier one.
    pub description: Option<String>,
}

pub struct FileCommit<'a> {
    pub branch: &'a str,
    /// The branch is made anew from this commit, whatever it held.
    pub restart_at: Option<&'a Sha>,
    pub path: &'a str,
    pub is_new: bool,
    pub text: &'a str,
    pub message: &'a str,
}

/// A file or a directory in a project, written `gitlab:group/project[@ref][:path]`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProjectSource {
    pub project: String,
    /// Without one, the default branch is read.
    pub reference: Option<String>,
    /// From the repository's root, which is `""`.
    pub path: String,
}

impl ProjectSource {
    /// `None` for a source of another kind, such as a local file or a URL.
    pub fn parse(text: &str) -> Option<Result<Self, SetupError>> {
        let address = text.strip_prefix("gitlab:")?;
        // Neither a project's path nor a ref can hold a colon.
        let (repository, path) = address.split_once(':').unwrap_or((address, ""));
        let (project, reference) = repository.split_once('@').unwrap_or((repository, ""));
        let project = project.trim().trim_matches('/');
        let source = (project.contains('/') || project.parse::<u64>().is_ok()).then(|| Self {
            project: project.to_owned(),
            reference: (!reference.is_empty()).then(|| reference.to_owned()),
            path: joined_path(path, ""),
        });
        Some(source.ok_or_else(|| SetupError::new("write it as gitlab:group/project[@ref][:path]")))
    }
}

/// The projects whose set-up is to be checked.
#[derive(Default)]
pub struct SetupScope {
    pub reviewed: Option<ProjectRef>,
    /// A merge request of the reviewed project.
    pub iid: Option<u64>,
    pub central: bool,
    /// The project whose pipelines run the reviews in central mode.
    pub trusted: Option<ProjectRef>,
}

/// What checking the token told, which later checks build on.
pub struct HostAccess {
    pub user: User,
    /// Whether the host's edition can have paid features, if it says.
    pub enterprise: Option<bool>,
    /// The host's major and minor version, if it says.
    pub version: Option<(u32, u32)>,
}

/// What the search for a review job in a project's pipeline found.
#[derive(Debug, PartialEq, Eq)]
pub enum JobSearch {
    Found(ReviewJob),
    /// The pipeline or the job cannot run, and a problem says why.
    Broken,
    /// These two hold the path of the pipeline's file.
    NoFile(String),
    NoJob(String),
    Unknown,
}

#[derive(Debug, PartialEq, Eq)]
pub struct ReviewJob {
    /// The mode that the job sets, which overrides the configuration.
    pub mode: Option<Mode>,
    pub dry_run: bool,
    /// The pipeline passes however the job ends.
    pub may_fail: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_has_an_optional_ref_and_path() {
        for (text, expected) in [
            ("gitlab:a/b", ("a/b", None, "")),
            ("gitlab:a/b:./rfcs/@new/", ("a/b", None, "rfcs/@new")),
            (
                "gitlab:a/b/c@release/2:x.toml",
                ("a/b/c", Some("release/2"), "x.toml"),
            ),
        ] {
            let source = ProjectSource::parse(text).unwrap().unwrap();
            assert_eq!(
                (&*source.project, source.reference.as_deref(), &*source.path),
                expected
            );
        }
        assert!(ProjectSource::parse("gitlab:alone").unwrap().is_err());
        assert!(ProjectSource::parse("standards/gitlab:a/b").is_none());
    }
}
