//! Joins the settings of providers and models with the environment's addresses and keys.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::catalogue::provider_of;
use super::file::ConfigFile;
use super::formats::{is_base_url, is_variable};
use super::providers::{ModelSettings, ProviderSettings};
use super::store::SettingStore;
use super::{Caching, Credential, Environment, Model, Price, Protocol, Provider};
use crate::domain::SetupError;

const BEARER_HEADERS: [&str; 2] = ["authorization", "cf-aig-authorization"];

pub fn models(
    store: &SettingStore,
    file: &ConfigFile,
    ids: &BTreeSet<String>,
    env: &Environment,
) -> Result<BTreeMap<String, Arc<Model>>, SetupError> {
    let names: BTreeSet<&str> = ids.iter().map(|id| provider_of(id)).collect();
    let mut models = BTreeMap::new();
    for name in names {
        let provider = Arc::new(provider(name, &file.providers[name], env)?);
        for id in ids.iter().filter(|id| provider_of(id) == name) {
            models.insert(
                id.clone(),
                Arc::new(model(store, file, id, provider.clone())),
            );
        }
    }
    Ok(models)
}

fn model(store: &SettingStore, file: &ConfigFile, id: &str, provider: Arc<Provider>) -> Model {
    let undeclared = ModelSettings::default();
    let settings = file.models.get(id).unwrap_or(&undeclared);
    let (rates, context) = (&settings.price, settings.context);
    let price = |input, output, cache_read: Option<f64>, cache_write: Option<f64>| Price {
        input,
        output,
        cache_read: cache_read.unwrap_or(input),
        cache_write: cache_write.unwrap_or(input),
    };
    let base_price = rates.input.zip(rates.output);
    let base_price =
        base_price.map(|(input, output)| price(input, output, rates.cache_read, rates.cache_write));
    let is_free = file.providers[&provider.name].free;
    let tiers = rates.tiers.iter().filter(|_| !is_free).map(|tier| {
        let price = price(tier.input, tier.output, tier.cache_read, tier.cache_write);
        (tier.above, price)
    });
    let output_is_chosen = store
        .setting(&["models", id, "max_output"])
        .is_some_and(|output| !output.is_preset());
    // An output limit that the operator did not choose must leave room for the prompt.
    let most_output = if output_is_chosen {
        context
    } else {
        context.div_ceil(2)
    };
    let usual_cache = match provider.protocol {
        Protocol::Anthropic => Caching::Anthropic,
        Protocol::OpenaiResponses => Caching::Openai,
        // Some compatible servers refuse a field that they do not know.
        Protocol::OpenaiChat => Caching::None,
    };
    Model {
        id: id.to_owned(),
        name: id.split_once('/').map_or(id, |(_, name)| name).to_owned(),
        context,
        max_output: most_output.min(settings.max_output),
        price: is_free.then(Price::default).or(base_price),
        price_tiers: tiers.collect(),
        request: settings.request.clone(),
        max_tokens_field: settings.max_tokens_field.clone(),
        cache: settings.cache.unwrap_or(usual_cache),
        min_cache_tokens: settings.min_cache_tokens,
        provider,
    }
}

fn provider(
    name: &str,
    settings: &ProviderSettings,
    env: &Environment,
) -> Result<Provider, SetupError> {
    let protocol = settings.protocol.expect("the catalogue was checked");
    let mut missing = Vec::new();
    let base_url = base_url(name, settings, env, &mut missing)?;

    let key_header = settings
        .api_key_header
        .as_deref()
        .unwrap_or(match protocol {
            Protocol::Anthropic => "x-api-key",
            Protocol::OpenaiChat | Protocol::OpenaiResponses => "authorization",
        });
    let mut credentials = Vec::new();
    let mut add = |header: &str, variable: &str, is_bearer: bool, is_needed: bool| {
        match env.get(variable) {
            Some(value) => credentials.push(credential(header, variable, value, is_bearer)?),
            None if is_needed => missing.push(variable.to_owned()),
            None => {}
        }
        Ok::<_, SetupError>(())
    };
    if let Some(variable) = &settings.api_key_env {
        add(
            key_header,
            variable,
            BEARER_HEADERS.contains(&key_header),
            true,
        )?;
    }
    for (table, is_needed) in [
        (&settings.header_env, true),
        (&settings.optional_header_env, false),
    ] {
        for (header, variable) in table {
            add(header, variable, false, is_needed)?;
        }
    }
    let mut seen = BTreeSet::new();
    missing.retain(|variable| seen.insert(variable.clone()));
    Ok(Provider {
        name: name.to_owned(),
        protocol,
        base_url,
        credentials,
        missing,
        attribution_header: settings.attribution_header.clone(),
    })
}

fn credential(
    header: &str,
    variable: &str,
    value: &str,
    is_bearer: bool,
) -> Result<Credential, SetupError> {
    if !value.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return Err(SetupError(format!(
            "{variable} holds a line break or another character that a header cannot carry. Set it again, to the value alone."
        )));
    }
    let needs_scheme = is_bearer && !value.to_ascii_lowercase().starts_with("bearer ");
    let scheme = if needs_scheme { "Bearer " } else { "" };
    Ok(Credential {
        header: header.to_owned(),
        value: format!("{scheme}{value}").into(),
        variable: variable.to_owned(),
    })
}

/// The variable that replaces the provider's `base_url`, and the address that it gives.
pub fn replaced_base_url<'a>(
    settings: &'a ProviderSettings,
    env: &Environment,
) -> Option<(&'a str, String)> {
    let variable = settings.base_url_env.as_deref()?;
    let mut url = env.get(variable)?.trim_end_matches('/').to_owned();
    // These two are commonly set for their makers' own clients, which add the version themselves.
    if ["ANTHROPIC_BASE_URL", "OLLAMA_BASE_URL"].contains(&variable) && !url.ends_with("/v1") {
        url.push_str("/v1");
    }
    if variable == "OLLAMA_BASE_URL" && !url.contains("://") {
        url.insert_str(0, "http://");
    }
    Some((variable, url))
}

fn base_url(
    name: &str,
    settings: &ProviderSettings,
    env: &Environment,
    missing: &mut Vec<String>,
) -> Result<String, SetupError> {
    let (source, url) = match (replaced_base_url(settings, env), &settings.base_url) {
        (Some((variable, url)), _) => (variable.to_owned(), url),
        (None, Some(template)) => (
            format!("providers.{name}.base_url, with its variables filled in,"),
            expand(template, env, missing),
        ),
        (None, None) => {
            missing.extend(settings.base_url_env.clone());
            return Ok(String::new());
        }
    };
    if missing.is_empty() && (!is_base_url(&url) || url.contains("${")) {
        let expected = "a URL that begins with https:// or http:// and has no query";
        return Err(SetupError(format!("{source} must be {expected}.")));
    }
    Ok(url.trim_end_matches('/').to_owned())
}

/// Fills in each `${VARIABLE}`. One that is not set stays as it is.
fn expand(template: &str, env: &Environment, missing: &mut Vec<String>) -> String {
    let mut pieces = template.split("${");
    let mut url = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let named = piece.split_once('}').filter(|(name, _)| is_variable(name));
        match named.map(|(name, rest)| (name, env.get(name), rest)) {
            Some((_, Some(value), rest)) => url.extend([value, rest]),
            unset => {
                missing.extend(unset.map(|(name, ..)| name.to_owned()));
                url.extend(["${", piece]);
            }
        }
    }
    url
}
