//! A review from start to end: fetch, filter, tier, hear, reconcile, publish.

pub mod agents;
mod break_glass;
mod gate;
mod merge_request;
mod opening;
pub mod panel;
mod places;
pub mod plugins;
mod posting;
mod publish;
pub mod survey;
mod work_tree;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use opening::{ReviewRequest, Trigger, check_allowed};
pub use work_tree::{EvalOverrides, review_subject};

use crate::config::{Config, Environment, Layers, SettingsFile};
use crate::domain::{Change, Coverage, Events, Report, ReviewEstimate, SetupError, Sha};
use crate::git::Repository;
use crate::sanitize::Redactor;
use crate::view::prompt::ChangeDescription;

pub const REPOSITORY_CONFIG: &str = ".tribunal/config.toml";

/// What one run is given.
#[derive(Clone)]
pub struct Run {
    pub env: Environment,
    pub http: reqwest::Client,
    /// An error waits until it matters, because break glass must get past it.
    pub operator: Result<Layers, SetupError>,
    /// Knows every secret that we hold.
    pub redactor: Redactor,
    /// A private directory that outlives the run's children.
    pub scratch: PathBuf,
    /// Where artifacts go.
    pub out: Option<PathBuf>,
    pub events: Events,
    pub cancel: CancellationToken,
    pub started: Instant,
    /// Read everything again.
    pub full: bool,
    /// Other tools' reports.
    pub reports: Vec<PathBuf>,
}

pub enum Target {
    WorkTree {
        directory: PathBuf,
        base: Option<String>,
    },
    MergeRequest(ReviewRequest),
}

/// A change to review, wherever it came from.
#[derive(Clone)]
pub struct ReviewInput {
    pub repository: Repository,
    pub change: Arc<Change>,
    /// The tip of the target branch, which policy is read from.
    pub target: Sha,
    pub details: ChangeDescription,
}

/// The operator's settings and the target branch's, together.
pub struct EffectiveConfig {
    pub layers: Layers,
    pub config: Config,
}

impl Run {
    /// With the repository's file as that commit has it.
    pub async fn policy_at(
        &self,
        repository: &Repository,
        commit: &Sha,
    ) -> Result<EffectiveConfig> {
        Ok(self.policy(repository.settings_file(commit, REPOSITORY_CONFIG).await?)?)
    }

    pub fn policy(&self, repository_file: Option<String>) -> Result<EffectiveConfig, SetupError> {
        let operator = self.operator.clone()?;
        let layers = match repository_file {
            Some(text) => operator.with_repository(&SettingsFile::new(REPOSITORY_CONFIG, text))?,
            None => operator,
        };
        Ok(EffectiveConfig {
            config: layers.config()?,
            layers,
        })
    }
}

/// Fills in `outcome` as it goes, so that a run which is cut short still has something to report.
pub async fn review(run: &Run, target: Target, report: &mut Report) -> Result<()> {
    match target {
        Target::WorkTree { directory, base } => {
            work_tree::review(run, &directory, base.as_deref(), report).await
        }
        Target::MergeRequest(request) => {
            let gated = request.gated();
            let result = merge_request::review(run, request, report).await;
            if let (Err(_), Some(api)) = (&result, gated) {
                gate::hold(run, api, report).await;
            }
            result
        }
    }
}

/// The same steps up to the tier and the panel, with no model and no write.
pub async fn plan(run: &Run, target: Target, report: &mut Report) -> Result<ReviewEstimate> {
    let survey = match target {
        Target::WorkTree { directory, base } => {
            Some(work_tree::survey(run, &directory, base.as_deref(), report).await?)
        }
        Target::MergeRequest(request) => merge_request::survey(run, request, report).await?,
    };
    Ok(survey
        .map(|survey| survey.estimate(report))
        .unwrap_or_default())
}

/// Loads all that a review would be given. The outcome tells what is missing, and what it would warn of.
pub async fn check_context(
    run: &Run,
    policy: EffectiveConfig,
    input: ReviewInput,
) -> Result<Report> {
    let (mut report, nothing) = (Report::default(), Coverage::default());
    let survey = survey::Survey::take(run, policy, input, None, &nothing, &mut report).await?;
    report.missing = survey.contributions.missing;
    Ok(report)
}
