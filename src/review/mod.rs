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

pub use opening::{Origin, Request, check_allowed};
pub use work_tree::{Variation, review_subject};

use crate::config::{Config, Environment, Layers, Source};
use crate::domain::{Change, Coverage, Estimate, Events, Outcome, SetupError, Sha};
use crate::git::Repository;
use crate::sanitize::Redactor;
use crate::view::prompt::Details;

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
    MergeRequest(Request),
}

/// A change to review, wherever it came from.
#[derive(Clone)]
pub struct Subject {
    pub repository: Repository,
    pub change: Arc<Change>,
    /// The tip of the target branch, which policy is read from.
    pub target: Sha,
    pub details: Details,
}

/// The operator's settings and the target branch's, together.
pub struct Policy {
    pub layers: Layers,
    pub config: Config,
}

impl Run {
    /// With the repository's file as that commit has it.
    pub async fn policy_at(&self, repository: &Repository, commit: &Sha) -> Result<Policy> {
        Ok(self.policy(repository.settings_file(commit, REPOSITORY_CONFIG).await?)?)
    }

    pub fn policy(&self, repository_file: Option<String>) -> Result<Policy, SetupError> {
        let operator = self.operator.clone()?;
        let layers = match repository_file {
            Some(text) => operator.with_repository(&Source::new(REPOSITORY_CONFIG, text))?,
            None => operator,
        };
        Ok(Policy {
            config: layers.config()?,
            layers,
        })
    }
}

/// Fills in `outcome` as it goes, so that a run which is cut short still has something to report.
pub async fn review(run: &Run, target: Target, outcome: &mut Outcome) -> Result<()> {
    match target {
        Target::WorkTree { directory, base } => {
            work_tree::review(run, &directory, base.as_deref(), outcome).await
        }
        Target::MergeRequest(request) => {
            let gated = request.gated();
            let result = merge_request::review(run, request, outcome).await;
            if let (Err(_), Some(api)) = (&result, gated) {
                gate::hold(run, api, outcome).await;
            }
            result
        }
    }
}

/// The same steps up to the tier and the panel, with no model and no write.
pub async fn plan(run: &Run, target: Target, outcome: &mut Outcome) -> Result<Estimate> {
    let survey = match target {
        Target::WorkTree { directory, base } => {
            Some(work_tree::survey(run, &directory, base.as_deref(), outcome).await?)
        }
        Target::MergeRequest(request) => merge_request::survey(run, request, outcome).await?,
    };
    Ok(survey
        .map(|survey| survey.estimate(outcome))
        .unwrap_or_default())
}

/// Loads all that a review would be given. The outcome tells what is missing, and what it would warn of.
pub async fn rehearse(run: &Run, policy: Policy, subject: Subject) -> Result<Outcome> {
    let (mut outcome, nothing) = (Outcome::default(), Coverage::default());
    let survey = survey::Survey::take(run, policy, subject, None, &nothing, &mut outcome).await?;
    outcome.missing = survey.contributions.missing;
    Ok(outcome)
}
