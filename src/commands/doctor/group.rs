//! Checks each project of a group through the API alone, which takes about ten requests per project.

use anyhow::Result;
use futures_util::{StreamExt, stream};

use super::history::{LastReview, RecentReviews};
use super::repository::{SUBJECT, misplaced};
use crate::commands::progress::Progress;
use crate::config::Mode;
use crate::domain::{Checks, RunFailure, SetupError, User, clean_text};
use crate::forge::project::{JobSearch, Project, ProjectHost};
use crate::review::{REPOSITORY_CONFIG, Run, check_allowed};

const PROJECTS_AT_ONCE: usize = 8;

pub struct ProjectRow {
    pub path: String,
    pub set_up: &'static str,
    /// `None` when the settings could not be read, or nothing reviews the project.
    pub mode: Option<&'static str>,
    pub last_review: Option<LastReview>,
    pub checks: Checks,
}

pub struct GroupCheck<'a> {
    pub run: &'a Run,
    pub host: &'a dyn ProjectHost,
    pub me: &'a User,
    /// Beside those of the configuration.
    pub bot_users: &'a [String],
}

impl GroupCheck<'_> {
    pub async fn rows(&self, projects: &[Project]) -> Vec<ProjectRow> {
        let mut progress = Progress::start(self.run, projects.len(), "project");
        let checks: Vec<_> = projects.iter().map(|project| self.row(project)).collect();
        let rows = stream::iter(checks).buffered(PROJECTS_AT_ONCE);
        rows.inspect(|_| progress.advance()).collect().await
    }

    async fn row(&self, project: &Project) -> ProjectRow {
        let mut row = ProjectRow {
            path: project.path.clone(),
            set_up: "unknown",
            mode: None,
            last_review: None,
            checks: Checks::default(),
        };
        if let Err(error) = self.fill(project, &mut row).await {
            if SetupError::caused(&error) {
                row.set_up = "no access";
            }
            row.checks.problem("project", error);
        }
        row
    }

    async fn fill(&self, project: &Project, row: &mut ProjectRow) -> Result<()> {
        let (host, checks) = (self.host, &mut row.checks);
        // A token that may not read the code is not told the default branch, and is refused here.
        let branch = project.default_branch.as_deref().unwrap_or("main");
        let Some(tip) = host.branch_tip(project.id, branch).await? else {
            row.set_up = "empty";
            return Ok(());
        };
        let paths = host.tribunal_paths(project.id, &tip).await?;
        misplaced(&paths, checks);
        let file = match paths.iter().any(|path| path == REPOSITORY_CONFIG) {
            true => host.file_at(project.id, &tip, REPOSITORY_CONFIG).await?,
            false => None,
        };
        let run = self.run.for_project(&project.path);
        let effective = run.config(file.as_deref().map(clean_text));
        let config = checks.require(SUBJECT, effective.map(|effective| effective.config));
        let settings = config.clone().unwrap_or_default();
        let bot_users = [&settings.bot_users, self.bot_users].concat();
        let recent = RecentReviews::read(host, project, self.me, &bot_users, &settings).await?;
        let search = host.check_pipeline(project, &tip, checks).await;
        let has_no_job = matches!(search, JobSearch::NoFile(_) | JobSearch::NoJob(_));
        let central = has_no_job
            && !settings.allowed_projects.is_empty()
            && check_allowed(self.run, project.id, &project.path).is_ok();
        if !central {
            recent.report_absent_job(&search, true, checks);
        }
        // A scheduled check of a group must fail when a key has expired.
        if let Some(LastReview {
            url,
            failure: Some(RunFailure::Setup),
            ..
        }) = &recent.last
        {
            checks.problem(
                "reviews",
                format!("The last review failed because of a key or a setting: {url}"),
            );
        } else if recent.have_stopped() && (central || !has_no_job) {
            checks.problem("reviews", "None of the newest merge requests has a review. If the set-up is not new, read the log of a review job.");
        } else {
            recent.report(checks);
        }

        let configured = config.map(|config| config.review.mode);
        (row.set_up, row.mode) = match search {
            JobSearch::Found(job) if job.dry_run => ("yes", Some("dry run")),
            JobSearch::Found(job) => ("yes", job.mode.or(configured).map(Mode::name)),
            JobSearch::Unknown => ("unknown", configured.map(Mode::name)),
            JobSearch::NoFile(_) | JobSearch::NoJob(_) if central || recent.last.is_some() => {
                ("elsewhere", configured.map(Mode::name))
            }
            JobSearch::NoFile(_) | JobSearch::NoJob(_) | JobSearch::Broken => ("no", None),
        };
        row.last_review = recent.last;
        Ok(())
    }
}
