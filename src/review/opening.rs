//! Reads what GitLab knows of a merge request, and fetches its commits.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::try_join_all;

use super::{EffectiveConfig, REPOSITORY_CONFIG, ReviewInput, Run};
use crate::decide::reconcile::ReviewHistory;
use crate::domain::{
    DiffRefs, Globs, MergeRequest, MergeRequestRef, MergeRequestState, Report, Role, RunEvent,
    SetupError, Sha, Version, clean_text,
};
use crate::forge::gitlab::{self, Account, GitLab, MergeRequestApi, Project, ProjectRef};
use crate::git::{self, Remote, Repository};
use crate::view::prompt::ChangeDescription;

/// GitLab prepares a diff in the background; these waits add up to about a minute.
const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const POLLS: usize = 16;
/// Of those, how many to spend on a job whose commit is neither in a diff nor the tip of its branch.
const POLLS_FOR_JOB: usize = 5;
const MAX_CONFIG_BYTES: usize = 1 << 20;

pub struct ReviewRequest {
    pub gitlab: GitLab,
    pub project: ProjectRef,
    pub iid: u64,
    pub origin: Trigger,
    pub post: bool,
}

impl ReviewRequest {
    /// The merge request, if a commit status is its gate.
    pub(super) fn gated(&self) -> Option<MergeRequestApi> {
        match (&self.origin, &self.project) {
            (Trigger::Event { .. }, ProjectRef::Id(project)) if self.post => {
                Some(self.gitlab.on(*project, self.iid))
            }
            _ => None,
        }
    }
}

/// How the run came about, which decides what it may do.
pub enum Trigger {
    /// The merge request's own pipeline.
    Pipeline {
        head: Option<Sha>,
        checkout: Option<PathBuf>,
    },
    /// A webhook, in a trusted project.
    Event {
        actor: Option<u64>,
    },
    Url,
}

/// A merge request as it stood when the run began.
pub struct Opened {
    pub request: ReviewRequest,
    pub api: MergeRequestApi,
    pub account: Account,
    pub project: Project,
    pub merge_request: MergeRequest,
    pub refs: DiffRefs,
    pub versions: Vec<Version>,
    pub target: Sha,
    pub bot_users: Vec<String>,
    pub history: ReviewHistory,
}

fn skipped<T>(report: &mut Report, reason: &str) -> Result<Option<T>> {
    report.skipped = Some(reason.to_owned());
    Ok(None)
}

pub fn check_allowed(run: &Run, project: &Project) -> Result<(), SetupError> {
    // A broken file may have held an allow-list, so here alone it stands in the way of break glass.
    let allowed = run.operator.clone()?.config()?.allowed_projects;
    let anchored = |pattern: &String| {
        let (not, path) = pattern.split_at(usize::from(pattern.starts_with('!')));
        format!("{not}/{}", path.to_lowercase().trim_start_matches('/'))
    };
    let lower: Vec<String> = allowed.iter().map(anchored).collect();
    let listed = Globs::new(&lower)
        .map_err(SetupError)?
        .matches(&project.path.to_lowercase());
    match allowed.is_empty() || listed || allowed.contains(&project.id.to_string()) {
        true => Ok(()),
        false => Err(SetupError(format!(
            "The project {} is not in central.allow. Add it there, or remove its webhook.",
            project.path
        ))),
    }
}

/// `None` when the token cannot see it, as in a private fork.
async fn source_tip(gitlab: &GitLab, merge_request: &MergeRequest) -> Option<Sha> {
    let (project, branch) = (
        merge_request.source_project_id?,
        &merge_request.source_branch,
    );
    gitlab.branch_tip(project, branch).await.ok()?
}

/// Waits until the diff is of the newest push. `None` when this job is for a commit that a later push has replaced.
async fn settled(
    gitlab: &GitLab,
    api: &MergeRequestApi,
    mut merge_request: MergeRequest,
    job: Option<&Sha>,
) -> Result<Option<(MergeRequest, DiffRefs)>> {
    let mut wait = FIRST_WAIT;
    for poll in 0..POLLS {
        let current = merge_request.refs.clone().filter(|refs| {
            merge_request
                .tip
                .as_ref()
                .is_none_or(|tip| *tip == refs.head)
        });
        if let Some(refs) = current {
            if job.is_none_or(|job| *job == refs.head) {
                return Ok(Some((merge_request, refs)));
            }
            // While the job's commit is the branch's tip or the newest version, the diff is only late.
            let versions = api.versions().await?;
            let is_jobs = |version: &Version| Some(&version.refs.head) == job;
            let is_late = versions.last().is_some_and(is_jobs)
                || source_tip(gitlab, &merge_request).await.as_ref() == job;
            if !is_late && versions.iter().any(is_jobs) {
                return Ok(None);
            } else if !is_late && poll >= POLLS_FOR_JOB {
                return Ok(Some((merge_request, refs)));
            }
        }
        tokio::time::sleep(wait).await;
        wait = (wait * 2).min(LONGEST_WAIT);
        merge_request = api.get().await?;
    }
    bail!(
        "GitLab has not prepared the merge request's diff after a minute. Check that it has commits, and run the job again."
    )
}

/// `None` when there is nothing to do, with the reason in `outcome`. The policy may be broken: break glass comes first.
pub async fn open(
    run: &Run,
    request: ReviewRequest,
    report: &mut Report,
) -> Result<Option<(Opened, Result<EffectiveConfig, SetupError>)>> {
    run.events.emit(RunEvent::Step("Reading the merge request"));
    let gitlab = request.gitlab.clone();
    let (account, project, merge_request) = tokio::join!(
        gitlab.account(),
        gitlab.project(&request.project),
        gitlab.merge_request(&request.project, request.iid),
    );
    let account = account?;
    if matches!(request.origin, Trigger::Event { actor } if actor == Some(account.user.id)) {
        return skipped(report, "the event is one of our own");
    }
    let project = project?;
    if let Trigger::Event { .. } = request.origin {
        check_allowed(run, &project)?;
    }
    let merge_request = merge_request?;
    report.merge_request = Some(MergeRequestRef {
        project: project.path.clone(),
        iid: merge_request.iid,
        url: merge_request.web_url.clone(),
        author: merge_request.author.username.clone(),
    });
    match (merge_request.state, &request.origin) {
        (MergeRequestState::Open, _) => {}
        (_, Trigger::Event { .. }) => {
            return skipped(report, "the merge request is no longer open");
        }
        (state, _) => {
            let state = if state == MergeRequestState::Merged {
                "merged"
            } else {
                "closed"
            };
            bail!(SetupError(format!(
                "Merge request !{} is {state}. Reopen it, or check out its branch and run `tribunal review` there.",
                merge_request.iid
            )));
        }
    }

    let api = gitlab.on(project.id, request.iid);
    let job_head = match &request.origin {
        Trigger::Pipeline { head, .. } => head.as_ref(),
        Trigger::Event { .. } | Trigger::Url => None,
    };
    let Some((merge_request, refs)) = settled(&gitlab, &api, merge_request, job_head).await? else {
        return skipped(report, "a later push has replaced this job's commit");
    };
    report.head = Some(refs.head.clone());

    let settings = async {
        let tip = gitlab
            .branch_tip(project.id, &merge_request.target_branch)
            .await?;
        let target = tip.unwrap_or_else(|| refs.start.clone());
        let file = gitlab.file_at(project.id, &target, REPOSITORY_CONFIG).await;
        anyhow::Ok((
            target,
            file.with_context(|| format!("cannot read {REPOSITORY_CONFIG}"))?,
        ))
    };
    let scope = async {
        if request.post {
            gitlab.can_write().await?;
        }
        Ok(())
    };
    let (threads, versions, (target, file), ()) =
        tokio::try_join!(api.threads(), api.versions(), settings, scope)?;
    let policy = match file {
        Some(bytes) if bytes.len() > MAX_CONFIG_BYTES => Err(SetupError(format!(
            "{REPOSITORY_CONFIG} is larger than the limit of 1 MiB. Shorten it."
        ))),
        file => run.policy(file.map(|bytes| clean_text(&bytes))),
    };
    let bot_users = match &policy {
        Ok(policy) => policy.config.bot_users.clone(),
        Err(_) => run
            .policy(None)
            .map(|policy| policy.config.bot_users)
            .unwrap_or_default(),
    };
    let history = ReviewHistory::read(threads, &account.user, &bot_users);
    let opened = Opened {
        request,
        api,
        account,
        project,
        merge_request,
        refs,
        versions,
        target,
        bot_users,
        history,
    };
    Ok(Some((opened, policy)))
}

impl Opened {
    pub async fn repository(&self, run: &Run) -> Result<Repository> {
        let remote = Remote {
            url: self.project.clone_url.clone(),
            token: Some(self.request.gitlab.token()),
        };
        let (checkout, cache) = match &self.request.origin {
            Trigger::Pipeline { checkout, .. } => (checkout.as_deref(), None),
            Trigger::Event { .. } | Trigger::Url => (None, run.env.cache_dir()),
        };
        Repository::for_remote(remote, checkout, cache.as_deref(), &run.scratch, &run.env).await
    }

    pub async fn fetch(&self, run: &Run) -> Result<ReviewInput> {
        run.events.emit(RunEvent::Step("Fetching the change"));
        git::or_too_old(&run.env, self.input(run)).await
    }

    async fn input(&self, run: &Run) -> Result<ReviewInput> {
        let Self {
            merge_request,
            refs,
            target,
            ..
        } = self;
        let repository = self.repository(run).await?;
        let hints = [
            gitlab::head_ref(merge_request.iid),
            format!("refs/heads/{}", merge_request.target_branch),
        ];
        repository
            .fetch(&[&refs.base, &refs.head, target], &hints)
            .await?;
        let change = Arc::new(repository.change(&refs.base, &refs.head).await?);
        let details = ChangeDescription {
            title: merge_request.title.clone(),
            description: merge_request.description.clone(),
            author: merge_request.author.username.clone(),
            source_branch: merge_request.source_branch.clone(),
            target_branch: merge_request.target_branch.clone(),
        };
        Ok(ReviewInput {
            repository,
            change,
            target: target.clone(),
            details,
        })
    }

    pub async fn roles(&self, users: impl IntoIterator<Item = u64>) -> Result<BTreeMap<u64, Role>> {
        let role =
            async |user| anyhow::Ok((user, self.request.gitlab.role(self.project.id, user).await?));
        Ok(try_join_all(users.into_iter().map(role))
            .await?
            .into_iter()
            .collect())
    }
}
