//! Everything that contributes to a review, behind one lifecycle. A plugin never sees another.

pub mod catalogue;
mod control_plane;
mod forge;
mod ingest;
mod instructions;
mod memory;
mod nearby;
mod providers;
mod reviewers;
mod settings_check;
pub mod standards;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::sync::watch;

pub use catalogue::read_catalogue;
pub use forge::ForgeContext;

use crate::config::{Config, Environment, Layers, Routes};
use crate::domain::{Change, Events, ExternalFinding, MemoryEntry, Reviewer, Rule, Sha};
use crate::git::Repository;
use crate::view::prompt::SharedContext;

/// What a plugin may look at. Knowledge comes from `target` or the operator, never from the change.
#[derive(Clone, Copy)]
pub struct PluginContext<'a> {
    pub env: &'a Environment,
    pub http: &'a reqwest::Client,
    pub events: &'a Events,
    pub layers: &'a Layers,
    pub config: &'a Config,
    pub repository: &'a Repository,
    pub change: &'a Change,
    /// The tip of the target branch.
    pub target: &'a Sha,
    /// Other tools' reports, from `--ingest`.
    pub reports: &'a [PathBuf],
}

/// What the plugins have added.
#[derive(Default)]
pub struct Contributions {
    /// A plugin that keeps a clone can reroute agents while they run.
    pub routes: watch::Sender<Arc<Routes>>,
    pub reviewers: Vec<Reviewer>,
    pub shared_context: SharedContext,
    pub rules: Vec<Rule>,
    pub memory: Vec<MemoryEntry>,
    pub leads: Vec<ExternalFinding>,
    /// A required source that could not be read: the review is incomplete.
    pub missing: Vec<String>,
    /// Files under `.tribunal/` that the change breaks.
    pub broken_settings: Vec<String>,
    /// For the summary.
    pub warnings: Vec<String>,
}

#[async_trait]
pub trait Plugin: Send {
    /// Fetches what it needs, at the same time as the others. A failure is a warning, in the error's own words.
    async fn bootstrap(&mut self, _site: PluginContext<'_>) -> Result<()> {
        Ok(())
    }

    /// Contributes, in order. A failure ends the run.
    async fn configure(
        &mut self,
        _site: PluginContext<'_>,
        _into: &mut Contributions,
    ) -> Result<()> {
        Ok(())
    }

    /// Fetches remote overrides, only when a model is about to be called. A failure is a warning.
    async fn post_configure(
        &mut self,
        _site: PluginContext<'_>,
        _into: &mut Contributions,
    ) -> Result<()> {
        Ok(())
    }
}

/// Lives as long as the run, and with it whatever a plugin keeps running.
pub struct Plugins(Vec<Box<dyn Plugin>>);

impl Plugins {
    /// Only those that choose the models, for work that is not a review.
    pub fn routing() -> Self {
        Self(vec![
            Box::new(providers::Providers),
            Box::new(control_plane::ControlPlane::default()),
        ])
    }

    pub fn new(forge: Option<ForgeContext>) -> Self {
        let mut plugins: Vec<Box<dyn Plugin>> = vec![
            Box::new(providers::Providers),
            Box::new(control_plane::ControlPlane::default()),
            Box::new(reviewers::Reviewers),
            Box::new(standards::Standards::default()),
            Box::new(instructions::InstructionsPlugin),
            Box::new(catalogue::CataloguePlugin::default()),
            Box::new(memory::Memory::default()),
            Box::new(ingest::Ingest),
            Box::new(settings_check::SettingsCheck),
        ];
        plugins.extend(forge.map(|forge| Box::new(forge) as Box<dyn Plugin>));
        Self(plugins)
    }

    pub async fn configure(
        &mut self,
        context: PluginContext<'_>,
        into: &mut Contributions,
    ) -> Result<()> {
        let started = join_all(self.0.iter_mut().map(|plugin| plugin.bootstrap(context))).await;
        into.warnings.extend(
            started
                .into_iter()
                .filter_map(Result::err)
                .map(|error| format!("{error:#}")),
        );
        for plugin in &mut self.0 {
            plugin.configure(context, into).await?;
        }
        Ok(())
    }

    pub async fn post_configure(&mut self, context: PluginContext<'_>, into: &mut Contributions) {
        for plugin in &mut self.0 {
            if let Err(error) = plugin.post_configure(context, into).await {
                into.warnings.push(format!("{error:#}"));
            }
        }
    }
}
