//! Checks the control plane, and has each routed or declared model make one tool call.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::future::join_all;

use super::Checks;
use crate::agent::gateway;
use crate::config::{Config, Provider, Routes};
use crate::domain::{FailureKind, ModelClass};
use crate::io::net;

const SUBJECT: &str = "models";
/// About as long as a review waits for it.
const ROUTING_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_ROUTING_BYTES: usize = 256 << 10;

pub async fn check(http: &reqwest::Client, config: &Config, checks: &mut Checks) {
    let mut routes = config.routes.clone();
    if let Some(url) = &config.routing_url {
        match rerouted(http, url, &routes).await {
            Ok(changed) => {
                routes = changed;
                checks.fine("control plane", "Its routing document applies.");
            }
            Err(error) => checks.problem("control plane", format!(
                "The routing document at {} cannot be used: {error:#}. Fix it, or remove routing.url.",
                net::without_secrets(url)
            )),
        }
    }
    probe(http, &routes, checks).await;
}

async fn rerouted(http: &reqwest::Client, url: &str, routes: &Routes) -> Result<Routes> {
    let document = net::download(http.get(url), ROUTING_TIMEOUT, MAX_ROUTING_BYTES).await?;
    routes.with_document(&document).map_err(|why| anyhow!(why))
}

async fn probe(http: &reqwest::Client, routes: &Routes, checks: &mut Checks) {
    // No reviewer has the empty name, so it stands for all those without a route of their own.
    let classes =
        [ModelClass::Top, ModelClass::Standard, ModelClass::Light].map(|class| ("", class));
    let named = routes.reviewers.keys();
    let named = named.map(|name| (name.as_str(), ModelClass::Standard));
    let (mut models, mut first_choices) = (BTreeMap::new(), BTreeSet::new());
    for (agent, class) in classes.into_iter().chain(named) {
        if checks
            .require(SUBJECT, routes.check(agent, class))
            .is_none()
        {
            continue;
        }
        let mut chain = routes.chain(agent, class);
        let routed = chain[0].id.clone();
        chain.retain(|model| !routes.disabled_providers.contains(&model.provider.name));
        match chain.first() {
            Some(first) => drop(first_choices.insert(first.id.clone())),
            None => checks.problem(SUBJECT, format!(
                "The control plane has switched off {routed} and all its failbacks. Switch a provider on, or route elsewhere."
            )),
        }
        for model in chain {
            let effort = routes.effort.of(class);
            models.entry(model.id.clone()).or_insert((model, effort));
        }
    }
    // A repository or the control plane may route to any of these.
    for model in routes
        .declared
        .iter()
        .filter_map(|id| routes.models.get(id))
    {
        let Provider { name, missing, .. } = &*model.provider;
        if routes.can_call(model) {
            let with_own_effort = (model.clone(), None);
            models.entry(model.id.clone()).or_insert(with_own_effort);
        } else if !missing.is_empty() && !models.contains_key(&model.id) {
            let why = format!("it needs {}.", missing.join(" and "));
            checks.unchecked(SUBJECT, &format!("the models of {name}"), why);
        }
    }

    let mut models: Vec<_> = models.into_values().collect();
    models.sort_by_key(|(model, _)| !first_choices.contains(&model.id));
    let probes = (models.iter()).map(|(model, effort)| gateway::probe(http, model, *effort));
    for ((model, _), answer) in models.iter().zip(join_all(probes).await) {
        let id = &model.id;
        match answer {
            Ok(_) if model.price.is_none() => checks.warning(SUBJECT, format!(
                "{id} calls tools but has no price, so only the token limits restrict its cost. Set its price under [models]."
            )),
            Ok(_) => checks.fine(SUBJECT, format!("{id} calls tools.")),
            Err(failure) => {
                let text = match failure.kind {
                    FailureKind::Setup | FailureKind::ContextOverflow => format!("{}.", failure.reason),
                    FailureKind::NoSubmission | FailureKind::Refusal => format!("{}. Route to another model.", failure.reason),
                    FailureKind::BadRequest => format!(
                        "{}. Check the provider's protocol, the model's `request` and `max_output`, and routing.effort.",
                        failure.reason
                    ),
                    _ => format!(
                        "{}. Check that this machine reaches the base_url of {}, or route to another model.",
                        failure.reason, model.provider.name
                    ),
                };
                if first_choices.contains(id) {
                    checks.problem(SUBJECT, text);
                } else {
                    checks.warning(SUBJECT, text);
                }
            }
        }
    }
}
