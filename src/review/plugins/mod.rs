//! Everything that contributes to a review, behind one lifecycle. A plugin never sees another.

pub mod catalogue;
mod forge;
mod ingest;
mod instructions;
mod memory;
mod nearby;
pub mod reviewers;
mod routing;
pub mod standards;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Error, Result};
use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::sync::watch;

pub use catalogue::read_catalogue;
pub use forge::ForgeContext;
pub use routing::RoutingPlugin;

use crate::config::{Config, Environment, Routes};
use crate::domain::{Change, Events, ExternalFinding, Issue, MemoryEntry, Reviewer, Rule, Sha};
use crate::forge::sources::SourceReader;
use crate::git::Repository;
use crate::view::prompt::{Comment, Instruction, SharedContext};

/// What a plugin may look at. Knowledge comes from `target` or the operator, never from the change.
#[derive(Clone, Copy)]
pub struct PluginContext<'a> {
    pub env: &'a Environment,
    pub http: &'a reqwest::Client,
    pub events: &'a Events,
    pub config: &'a Config,
    pub repository: &'a Repository,
    pub change: &'a Change,
    /// The tip of the target branch.
    pub target: &'a Sha,
    /// Other tools' reports, from `--ingest`.
    pub reports: &'a [PathBuf],
}

impl<'a> PluginContext<'a> {
    fn reader(self) -> SourceReader<'a> {
        SourceReader {
            http: self.http,
            env: self.env,
        }
    }
}

/// What one hook of one plugin gives.
#[derive(Default)]
struct Contribution {
    /// A plugin that keeps a clone can reroute agents while they run.
    routes: Option<watch::Sender<Arc<Routes>>>,
    reviewers: Vec<Reviewer>,
    switched_off: Vec<String>,
    rules: Vec<Rule>,
    memory: Vec<MemoryEntry>,
    external_findings: Vec<ExternalFinding>,
    /// They go before all instructions that were given earlier.
    leading_instructions: Vec<Instruction>,
    instructions: Vec<Instruction>,
    /// It replaces an earlier one.
    catalogue: Option<Vec<String>>,
    comments: Vec<Comment>,
    issues: Vec<Issue>,
    warnings: Vec<String>,
    /// The parts of its source that it could not use. [`Plugin::on_failure`] says what they mean.
    failures: Vec<Error>,
}

/// What all plugins have given.
#[derive(Default)]
pub struct Contributions {
    pub routes: watch::Sender<Arc<Routes>>,
    pub reviewers: Vec<Reviewer>,
    /// The names of the reviewers that the configuration has removed.
    pub switched_off: Vec<String>,
    pub shared_context: SharedContext,
    pub rules: Vec<Rule>,
    pub memory: Vec<MemoryEntry>,
    pub external_findings: Vec<ExternalFinding>,
    /// A required source that could not be read: the review is incomplete.
    pub missing: Vec<String>,
    /// For the summary.
    pub warnings: Vec<String>,
}

impl Contributions {
    /// Returns the failures, for the caller to weigh.
    fn merge(&mut self, given: Contribution) -> Vec<Error> {
        let shared = &mut self.shared_context;
        if let Some(routes) = given.routes {
            self.routes = routes;
        }
        if let Some(catalogue) = given.catalogue {
            shared.catalogue = catalogue;
        }
        shared.instructions.splice(..0, given.leading_instructions);
        shared.instructions.extend(given.instructions);
        shared.comments.extend(given.comments);
        shared.issues.extend(given.issues);
        self.reviewers.extend(given.reviewers);
        self.switched_off.extend(given.switched_off);
        self.rules.extend(given.rules);
        self.memory.extend(given.memory);
        self.external_findings.extend(given.external_findings);
        self.warnings.extend(given.warnings);
        given.failures
    }
}

/// What it means for the review when a plugin cannot use its source.
#[derive(Clone, Copy)]
enum OnFailure {
    Warn,
    /// The review goes on, but it has no verdict.
    Incomplete,
    Fatal,
}

#[async_trait]
trait Plugin: Send {
    /// It completes the sentence "The … could not be read".
    fn name(&self) -> &'static str;

    fn on_failure(&self) -> OnFailure {
        OnFailure::Warn
    }

    /// Reads what every run needs, at the same time as the others. A failure waits for `configure`.
    async fn bootstrap(&mut self, _context: PluginContext<'_>) -> Result<()> {
        Ok(())
    }

    /// Gives what was read, in the order of the list. It is called even if `bootstrap` failed.
    fn configure(&mut self, context: PluginContext<'_>) -> Contribution;

    /// Fetches remote overrides, only when a model is about to be called. A failure is always a warning.
    async fn post_configure(&mut self, _context: PluginContext<'_>) -> Contribution {
        Contribution::default()
    }
}

/// Lives as long as the run, and with it whatever a plugin keeps running.
pub struct Plugins(Vec<Box<dyn Plugin>>);

impl Plugins {
    pub fn new(forge: Option<ForgeContext>) -> Self {
        let mut plugins: Vec<Box<dyn Plugin>> = vec![
            Box::<RoutingPlugin>::default(),
            Box::<reviewers::Reviewers>::default(),
            Box::<standards::Standards>::default(),
            Box::<instructions::InstructionsPlugin>::default(),
            Box::<catalogue::CataloguePlugin>::default(),
            Box::<memory::Memory>::default(),
            Box::<ingest::Ingest>::default(),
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
        for (plugin, started) in self.0.iter_mut().zip(started) {
            let subject = format!("The {} could not be read", plugin.name());
            let unread = started.err().map(|error| error.context(subject));
            let unusable = into.merge(plugin.configure(context));
            for failure in unread.into_iter().chain(unusable) {
                match plugin.on_failure() {
                    OnFailure::Warn => into.warnings.push(format!("{failure:#}")),
                    OnFailure::Incomplete => into.missing.push(format!("{failure:#}")),
                    OnFailure::Fatal => return Err(failure),
                }
            }
        }
        Ok(())
    }

    pub async fn post_configure(&mut self, context: PluginContext<'_>, into: &mut Contributions) {
        let plugins = self.0.iter_mut();
        for given in join_all(plugins.map(|plugin| plugin.post_configure(context))).await {
            for failure in into.merge(given) {
                into.warnings.push(format!("{failure:#}"));
            }
        }
    }
}
