//! Joins the settings of providers and models with the environment's addresses and keys.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::catalogue::provider_of;
use super::shape::{Shape, is_base_url, is_variable};
use super::store::SettingStore;
use super::{Caching, Credential, Environment, Model, Price, Protocol, Provider};
use crate::domain::SetupError;

/// For a model whose limits nobody gave.
const CAUTIOUS_CONTEXT: u64 = 64_000;
const CAUTIOUS_OUTPUT: u64 = 8_000;
const USUAL_MIN_CACHE_TOKENS: u64 = 1024;

const BEARER_HEADERS: [&str; 2] = ["authorization", "cf-aig-authorization"];

pub fn models(
    store: &SettingStore,
    ids: &BTreeSet<String>,
    env: &Environment,
) -> Result<BTreeMap<String, Arc<Model>>, SetupError> {
    let names: BTreeSet<&str> = ids.iter().map(|id| provider_of(id)).collect();
    let mut models = BTreeMap::new();
    for name in names {
        let provider = Arc::new(provider(store, name, env)?);
        for id in ids.iter().filter(|id| provider_of(id) == name) {
            models.insert(id.clone(), Arc::new(model(store, id, provider.clone())));
        }
    }
    Ok(models)
}

fn model(store: &SettingStore, id: &str, provider: Arc<Provider>) -> Model {
    let count = |key| store.get::<u64>(&["models", id, key]);
    let rate = |key| store.get::<f64>(&["models", id, "price", key]);
    let price = rate("input").zip(rate("output"));
    let price = price.map(|(input, output)| Price {
        input,
        output,
        cache_read: rate("cache_read").unwrap_or(input),
        cache_write: rate("cache_write").unwrap_or(input),
    });
    let is_free = store.get(&["providers", &provider.name, "free"]) == Some(true);
    let context = count("context").unwrap_or(CAUTIOUS_CONTEXT);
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
    let request = store.children(&["models", id, "request"]);
    let field = store.get(&["models", id, "max_tokens_field"]);
    Model {
        id: id.to_owned(),
        name: id.split_once('/').map_or(id, |(_, name)| name).to_owned(),
        context,
        max_output: most_output.min(count("max_output").unwrap_or(CAUTIOUS_OUTPUT)),
        price: is_free.then(Price::default).or(price),
        request: request
            .map(|(field, setting)| (field.to_owned(), setting.value.clone()))
            .collect(),
        max_tokens_field: field.unwrap_or_else(|| "max_tokens".to_owned()),
        cache: store.get(&["models", id, "cache"]).unwrap_or(usual_cache),
        min_cache_tokens: count("min_cache_tokens").unwrap_or(USUAL_MIN_CACHE_TOKENS),
        provider,
    }
}

fn provider(store: &SettingStore, name: &str, env: &Environment) -> Result<Provider, SetupError> {
    let text = |key| store.text(&["providers", name, key]);
    let protocol = store
        .get(&["providers", name, "protocol"])
        .expect("the catalogue was checked");
    let mut missing = Vec::new();
    let base_url = base_url(store, name, env, &mut missing)?;

    let key_header = text("api_key_header").unwrap_or(match protocol {
        Protocol::Anthropic => "x-api-key",
        Protocol::OpenaiChat | Protocol::OpenaiResponses => "authorization",
    });
    let mut credentials = Vec::new();
    let mut add = |header: &str, variable: &str, is_bearer: bool, is_needed: bool| {
        match env.get(variable) {
            Some(value) => credentials.push(credential(header, variable, value, is_bearer)?),
            None if is_needed && !variable.is_empty() => missing.push(variable.to_owned()),
            None => {}
        }
        Ok::<_, SetupError>(())
    };
    if let Some(variable) = text("api_key_env") {
        add(
            key_header,
            variable,
            BEARER_HEADERS.contains(&key_header),
            true,
        )?;
    }
    for (table, is_needed) in [("header_env", true), ("optional_header_env", false)] {
        for (header, variable) in store.children(&["providers", name, table]) {
            add(header, variable.text(), false, is_needed)?;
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
        attribution_header: text("attribution_header").map(str::to_owned),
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
    store: &'a SettingStore,
    name: &str,
    env: &Environment,
) -> Option<(&'a str, String)> {
    let variable = store.text(&["providers", name, "base_url_env"])?;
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
    store: &SettingStore,
    name: &str,
    env: &Environment,
    missing: &mut Vec<String>,
) -> Result<String, SetupError> {
    let text = |key| store.text(&["providers", name, key]);
    let (source, url) = match (replaced_base_url(store, name, env), text("base_url")) {
        (Some((variable, url)), _) => (variable.to_owned(), url),
        (None, Some(template)) => (
            format!("providers.{name}.base_url, with its variables filled in,"),
            expand(template, env, missing),
        ),
        (None, None) => {
            missing.extend(text("base_url_env").map(str::to_owned));
            return Ok(String::new());
        }
    };
    if missing.is_empty() && (!is_base_url(&url) || url.contains("${")) {
        let expected = Shape::BaseUrl.expectation();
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
