//! What one run is given, and the configuration that it works under.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{RunLog, StageResult};
use crate::config::{Config, Environment, Layers, SettingsFile};
use crate::domain::{Events, REPOSITORY_CONFIG, SetupError, Sha};
use crate::forge::project_of_checkout;
use crate::git::Repository;
use crate::sanitize::Redactor;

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
    pub log: RunLog,
    pub cancel: CancellationToken,
    pub started: Instant,
    /// Read everything again.
    pub full: bool,
    /// Read the repository's settings from the change itself. Never set in a run that posts.
    pub branch_config: bool,
    /// Other tools' reports.
    pub reports: Vec<PathBuf>,
}

/// The operator's settings and the target branch's, together.
pub struct EffectiveConfig {
    pub layers: Layers,
    pub config: Config,
}

impl Run {
    /// The same run with the operator's `[[projects]]` sections for this project's path.
    pub fn for_project(&self, project: &str) -> Self {
        let operator = self.operator.clone();
        Self {
            operator: operator.map(|layers| layers.for_project(project)),
            ..self.clone()
        }
    }

    /// The same for the project of the checkout around `directory`.
    pub async fn for_checkout(&self, directory: &Path) -> Self {
        if !self
            .operator
            .as_ref()
            .is_ok_and(Layers::has_project_sections)
        {
            return self.clone();
        }
        let Some(project) = self.project_at(directory).await else {
            self.events.warn("No [[projects]] section is applied, because there is no remote `origin` here to name the project.");
            return self.clone();
        };
        self.for_project(&project)
    }

    /// The path of the project that the checkout around `directory` belongs to.
    pub async fn project_at(&self, directory: &Path) -> Option<String> {
        let remote = Repository::origin_url(directory, &self.env).await;
        project_of_checkout(&self.env, remote.as_deref())
    }

    /// With the repository's file as that commit has it.
    pub async fn config_at(
        &self,
        repository: &Repository,
        commit: &Sha,
    ) -> Result<EffectiveConfig> {
        Ok(self.config(repository.settings_file(commit, REPOSITORY_CONFIG).await?)?)
    }

    pub fn config(&self, repository_file: Option<String>) -> Result<EffectiveConfig, SetupError> {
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

    /// Shows a warning now, and keeps it for the summary and the report.
    pub fn warn(&self, warning: impl Into<String>) {
        let warning = warning.into();
        self.events.warn(&warning);
        self.log.record(StageResult::Warning(warning));
    }

    /// Gives up at a signal, which leaves time to withdraw an old approval.
    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let finished = self.cancel.run_until_cancelled(work).await;
        finished.unwrap_or_else(|| Err(anyhow!("The run was cancelled.")))
    }
}
