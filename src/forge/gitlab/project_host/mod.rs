//! [`ProjectHost`] for GitLab, with the checks of a set-up that only GitLab needs.

mod access;
mod history;
mod includes;
mod listing;
mod merging;
mod pipeline;

use anyhow::Result;
use async_trait::async_trait;

use super::{FileCommit, GitLab, Instance, Job, Project, ProjectRef, links};
use crate::config::{Environment, ReviewSettings};
use crate::domain::{
    Checks, GitLogin, MergeRequest, NoteFormat, Role, SetupError, Sha, Thread, User, Version,
};
use crate::forge::project::{
    FirstText, HostAccess, JobSearch, MergeRequestQuery, ProjectHost, ProjectSource, ReviewJob,
    SetupScope,
};
use crate::forge::setup::{SetupPlan, SetupRequest};

/// Whether a token is set at all. Fails if the host's address is wrong, which no token would mend.
pub fn has_token(env: &Environment) -> Result<bool, SetupError> {
    Instance::from_env(env).map(|_| GitLab::has_token(env))
}

/// The path of the project that a checkout belongs to: the one that its remote names, or else the job's.
pub fn project_of_checkout(env: &Environment, remote: Option<&str>) -> Option<String> {
    let of_remote = |remote: &str| {
        // Git takes `user@host:path` for an SSH address.
        let url = match remote.contains("://") {
            true => remote.to_owned(),
            false => format!("ssh://host/{}", remote.split_once(':')?.1),
        };
        Instance::from_env(env).ok()?.project_of(&url)
    };
    let of_job = || env.get("CI_PROJECT_PATH").map(str::to_owned);
    remote.and_then(of_remote).or_else(of_job)
}

/// From a URL, or else from the job. `has_allow_list` says that the operator has set `central.allow`.
pub fn setup_scope(
    env: &Environment,
    url: Option<&str>,
    central: bool,
    has_allow_list: bool,
) -> Result<SetupScope, SetupError> {
    let (job, own) = (Job::from_env(env)?, Job::own_project(env)?);
    let central =
        central || (own.is_some() && job.is_none() && (has_allow_list || Job::is_triggered(env)));
    let (named, iid) = match (url, job) {
        (Some(url), _) => {
            let instance = Instance::from_env(env)?;
            match instance.merge_request_url(url) {
                Ok((project, iid)) => (Some(project), Some(iid)),
                Err(_) => (Some(ProjectRef::Path(instance.path_url(url)?)), None),
            }
        }
        (None, Some(job)) => (Some(job.project), Some(job.iid)),
        (None, None) => (None, None),
    };
    let (reviewed, trusted) = match (central, own) {
        (false, own) => (named.or(own), None),
        (true, None) if iid.is_none() => (None, named),
        (true, own) => (named, own),
    };
    Ok(SetupScope {
        reviewed,
        iid,
        central,
        trusted,
    })
}

// A call on `self` goes to the method of `GitLab` itself where it has one of the same name.
#[async_trait]
impl ProjectHost for GitLab {
    fn path_in(&self, url: &str) -> Result<String, SetupError> {
        self.instance().path_url(url)
    }

    fn merge_request_in(&self, url: &str) -> Result<(ProjectRef, u64), SetupError> {
        self.instance().merge_request_url(url)
    }

    fn project_path_of(&self, merge_request: &MergeRequest) -> Option<String> {
        self.instance().project_of(&merge_request.web_url)
    }

    fn note_url(&self, merge_request: &MergeRequest, note: u64) -> String {
        links::note_url(&merge_request.web_url, note)
    }

    fn head_ref(&self, merge_request: &MergeRequest) -> String {
        links::head_ref(merge_request.iid)
    }

    fn note_format(&self) -> NoteFormat {
        super::merge_request_host::NOTE_FORMAT
    }

    fn git_logins(&self) -> Vec<GitLogin> {
        self.token.git_logins()
    }

    fn looks_like_bot(&self, user: &User) -> bool {
        history::looks_like_bot(user)
    }

    fn first_text(&self, merge_request: &MergeRequest, threads: &[Thread]) -> FirstText {
        history::first_text(merge_request, threads)
    }

    async fn me(&self) -> Result<User> {
        self.me().await
    }

    async fn role(&self, project: u64, user: u64) -> Result<Role> {
        self.role(project, user).await
    }

    async fn project(&self, project: &ProjectRef) -> Result<Project> {
        self.project(project).await
    }

    async fn group_projects(&self, group: &str) -> Result<Option<Vec<Project>>> {
        listing::group_projects(self, group).await
    }

    async fn merge_requests(&self, query: MergeRequestQuery<'_>) -> Result<Vec<MergeRequest>> {
        self.merge_requests(query.scope, query.state, query.updated_after, query.limit)
            .await
    }

    async fn merge_request(&self, project: u64, iid: u64) -> Result<MergeRequest> {
        self.merge_request(&ProjectRef::Id(project), iid).await
    }

    async fn threads(&self, of: &MergeRequest) -> Result<Vec<Thread>> {
        self.on(of.project_id, of.iid).threads().await
    }

    async fn versions(&self, of: &MergeRequest) -> Result<Vec<Version>> {
        self.on(of.project_id, of.iid).versions().await
    }

    async fn branch_tip(&self, project: u64, branch: &str) -> Result<Option<Sha>> {
        self.branch_tip(project, branch).await
    }

    async fn file_at(&self, project: u64, commit: &Sha, path: &str) -> Result<Option<Vec<u8>>> {
        self.file_at(project, commit, path).await
    }

    async fn tribunal_paths(&self, project: u64, commit: &Sha) -> Result<Vec<String>> {
        listing::tribunal_paths(self, project, commit).await
    }

    async fn files(
        &self,
        source: &ProjectSource,
        extension: &str,
    ) -> Result<Vec<(String, Vec<u8>)>> {
        let by_path = |_| ProjectRef::Path(source.project.clone());
        let project = source.project.parse().map_or_else(by_path, ProjectRef::Id);
        self.files_under(
            &project,
            source.reference.as_deref(),
            &source.path,
            extension,
        )
        .await
    }

    async fn can_write(&self) -> Result<(), SetupError> {
        self.can_write().await
    }

    async fn last_merge_request_from(
        &self,
        project: u64,
        branch: &str,
    ) -> Result<Option<MergeRequest>> {
        self.last_merge_request_from(project, branch).await
    }

    async fn commit_file(&self, project: u64, commit: &FileCommit<'_>) -> Result<()> {
        self.commit_file(project, commit).await
    }

    async fn open_merge_request(
        &self,
        project: u64,
        branches: (&str, &str),
        title: &str,
        description: &str,
    ) -> Result<MergeRequest> {
        self.open_merge_request(project, branches, title, description)
            .await
    }

    async fn plan_setup(&self, env: &Environment, request: SetupRequest) -> Result<SetupPlan> {
        super::setup::plan(self.clone(), env, request).await
    }

    async fn check_access(&self, checks: &mut Checks) -> Option<HostAccess> {
        let user = access::token(self, checks).await?.user;
        let (version, enterprise) = access::release(self, checks).await;
        Some(HostAccess {
            user,
            enterprise,
            version,
        })
    }

    async fn check_trusted_project(
        &self,
        project: Option<&ProjectRef>,
        access: &HostAccess,
        checks: &mut Checks,
    ) {
        access::trusted_project(self, project, access, checks).await;
    }

    async fn check_pipeline(
        &self,
        project: &Project,
        commit: &Sha,
        checks: &mut Checks,
    ) -> JobSearch {
        pipeline::check(self, project, commit, checks).await
    }

    async fn check_listener(&self, project: &Project, checks: &mut Checks) {
        super::setup::listener_check::check(self, project, checks).await;
    }

    async fn check_merging(
        &self,
        project: &Project,
        access: &HostAccess,
        review: &ReviewSettings,
        job: Option<&ReviewJob>,
        checks: &mut Checks,
    ) {
        let mode = job.and_then(|job| job.mode).unwrap_or(review.mode);
        let review = &ReviewSettings {
            mode,
            ..review.clone()
        };
        access::proxy(self, project, checks).await;
        merging::blocks(project, review, job, access.enterprise, checks);
        merging::change_requests(self, review, access, checks).await;
        merging::approvals(
            self,
            project,
            &access.user,
            review,
            access.enterprise,
            checks,
        )
        .await;
    }
}
