//! Contributes the operator's models. Lays the control plane's routing document over them, and follows it while the run lasts.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{Contribution, Plugin, PluginContext};
use crate::config::{Config, Routes};
use crate::domain::Events;
use crate::io::net;

const TIMEOUT: Duration = Duration::from_millis(1800);
/// With two slow readings around it, a change still arrives within ten seconds.
const INTERVAL: Duration = Duration::from_secs(3);
const MAX_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct RoutingPlugin {
    routes: watch::Sender<Arc<Routes>>,
    /// Dropping it ends the polling.
    polling: JoinSet<()>,
}

#[async_trait]
impl Plugin for RoutingPlugin {
    fn name(&self) -> &'static str {
        "routes"
    }

    fn configure(&mut self, context: PluginContext<'_>) -> Contribution {
        let configured = Arc::new(context.config.routes.clone());
        self.routes.send_replace(configured);
        Contribution {
            routes: Some(self.routes.clone()),
            ..Contribution::default()
        }
    }

    async fn post_configure(&mut self, context: PluginContext<'_>) -> Contribution {
        let failure = self
            .follow(context.config, context.http, context.events)
            .await;
        Contribution {
            failures: Vec::from_iter(failure),
            ..Contribution::default()
        }
    }
}

impl RoutingPlugin {
    /// For work that is not a review, and may have no repository.
    pub async fn alone(config: &Config, http: &reqwest::Client, events: &Events) -> Self {
        let mut plugin = Self::default();
        plugin.routes.send_replace(Arc::new(config.routes.clone()));
        if let Some(failure) = plugin.follow(config, http, events).await {
            events.warn(failure.to_string());
        }
        plugin
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Routes>> {
        self.routes.subscribe()
    }

    /// Returns why the first reading failed, if it did.
    async fn follow(
        &mut self,
        config: &Config,
        http: &reqwest::Client,
        events: &Events,
    ) -> Option<anyhow::Error> {
        let mut poller = RoutingPoller {
            http: http.clone(),
            url: config.routing_url.clone()?,
            configured: self.routes.borrow().clone(),
            routes: self.routes.clone(),
            in_force: None,
        };
        let failure = poller.read().await.err();
        self.polling
            .spawn(poller.follow(events.clone(), failure.is_some()));
        failure
    }
}

struct RoutingPoller {
    http: reqwest::Client,
    url: String,
    /// Each document is laid over these, so a key that is taken out of it stops having effect.
    configured: Arc<Routes>,
    routes: watch::Sender<Arc<Routes>>,
    in_force: Option<Vec<u8>>,
}

impl RoutingPoller {
    async fn follow(mut self, events: Events, mut has_warned: bool) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            match self.read().await {
                Ok(true) => events.info("A new routing document is in force"),
                Err(error) if !has_warned => {
                    has_warned = true;
                    events.warn(error.to_string());
                }
                Ok(false) | Err(_) => {}
            }
        }
    }

    /// Whether the document is new.
    async fn read(&mut self) -> Result<bool> {
        let request = self.http.get(&self.url).header("cache-control", "no-cache");
        let document = net::download(request, TIMEOUT, MAX_BYTES).await;
        let document = document.map_err(|error| self.unusable(&error.to_string()))?;
        if self.in_force.as_ref() == Some(&document) {
            return Ok(false);
        }
        let routes = self.configured.with_document(&document);
        let routes = routes.map_err(|problem| self.unusable(&problem))?;
        self.routes.send_replace(Arc::new(routes));
        self.in_force = Some(document);
        Ok(true)
    }

    /// Without the URL, since the warning may reach the merge request.
    fn unusable(&self, problem: &str) -> anyhow::Error {
        let instead = match self.in_force {
            Some(_) => "The last valid document is still used",
            None => "The configured routes are used",
        };
        anyhow!(
            "The control plane's routing document (routing.url) cannot be used: {problem}. {instead}."
        )
    }
}
