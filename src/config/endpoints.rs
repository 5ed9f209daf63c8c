//! Joins the settings of providers and models with the environment's addresses and keys.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::file::ConfigFile;
use super::formats::{is_base_url, is_slug, is_variable};
use super::known_models::provider_of;
use super::providers::{ModelSettings, ProviderSettings};
use super::sign_in::{self, SignInReader, TokenService};
use super::store::SettingStore;
use super::{
    Caching, Credential, Environment, Model, Price, Protocol, Provider, SignIn, TokenCommand,
    TokenSource, key_header_value,
};
use crate::domain::SetupError;

const VERTEX_HOST: &str = "aiplatform.googleapis.com";

pub fn models(
    store: &SettingStore,
    file: &ConfigFile,
    ids: &BTreeSet<String>,
    env: &Environment,
) -> Result<BTreeMap<String, Arc<Model>>, SetupError> {
    let names: BTreeSet<&str> = ids.iter().map(|id| provider_of(id)).collect();
    let mut models = BTreeMap::new();
    for name in names {
        let provider = Arc::new(provider(store, name, &file.providers[name], env)?);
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
        Protocol::Anthropic | Protocol::AnthropicVertex => Caching::Anthropic,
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
    store: &SettingStore,
    name: &str,
    settings: &ProviderSettings,
    env: &Environment,
) -> Result<Provider, SetupError> {
    let protocol = settings.protocol.expect("the providers were checked");
    let mut missing = Vec::new();
    let is_preset = |key| {
        let setting = store.setting(&["providers", name, key]);
        setting.is_none_or(|setting| setting.is_preset())
    };
    let base_url = base_url(name, settings, is_preset("base_url"), env, &mut missing)?;
    let key_header = settings
        .api_key_header
        .as_deref()
        .unwrap_or(match protocol {
            Protocol::Anthropic => "x-api-key",
            _ => "authorization",
        });
    let key_variable = settings.api_key_env.as_deref();
    let key = key_variable.and_then(|variable| Some((variable, env.get(variable)?)));
    // Whoever names a key of their own, or none, wants no credential of that preset.
    let service = settings
        .sign_in
        .filter(|_| !is_preset("sign_in") || is_preset("api_key_env"));

    let (mut credentials, mut headers) = (Vec::new(), settings.headers.clone());
    let mut sign_in = command_sign_in(name, settings, key_header, env);
    match (&sign_in, key, service) {
        (Some(_), ..) => {}
        (_, Some((variable, key)), _) => {
            credentials.push(credential(
                key_header,
                variable,
                &key_header_value(key_header, key),
            )?);
        }
        (_, _, Some(service)) => {
            let mut reader = SignInReader {
                env,
                missing: &mut missing,
            };
            sign_in = reader.read(service, &base_url, key_header)?;
            if sign_in.is_none() {
                missing.push(service.first_variable(key_variable));
            } else if service == TokenService::Anthropic {
                let betas = headers
                    .get("anthropic-beta")
                    .map_or(String::new(), |betas| format!("{betas},"));
                headers.insert("anthropic-beta".to_owned(), betas + "oauth-2025-04-20");
            }
        }
        _ => missing.extend(key_variable.map(str::to_owned)),
    }
    for (table, is_needed) in [
        (&settings.header_env, true),
        (&settings.optional_header_env, false),
    ] {
        for (header, variable) in table {
            match env.get(variable) {
                Some(value) => credentials.push(credential(header, variable, value)?),
                None if is_needed => missing.push(variable.clone()),
                None => {}
            }
        }
    }
    let mut seen = BTreeSet::new();
    missing.retain(|variable| seen.insert(variable.clone()));
    Ok(Provider {
        name: name.to_owned(),
        protocol,
        base_url,
        credentials,
        sign_in,
        headers,
        missing,
        attribution_header: settings.attribution_header.clone(),
    })
}

fn command_sign_in(
    name: &str,
    settings: &ProviderSettings,
    header: &str,
    env: &Environment,
) -> Option<SignIn> {
    let region = sign_in::variable(env, "AWS_REGION")
        .filter(|_| settings.sign_in == Some(TokenService::Aws));
    Some(SignIn {
        source: TokenSource::Command(TokenCommand {
            aws_region: region.map(str::to_owned),
            ..TokenCommand::new(&settings.token_command, env)?
        }),
        header: header.to_owned(),
        settings: format!("token_command under [providers.{name}]"),
    })
}

fn credential(header: &str, variable: &str, value: &str) -> Result<Credential, SetupError> {
    if !value.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return Err(SetupError(format!(
            "{variable} holds a line break or another character that a header cannot carry. Set it again, to the value alone."
        )));
    }
    Ok(Credential {
        header: header.to_owned(),
        value: value.into(),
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
    is_preset: bool,
    env: &Environment,
    missing: &mut Vec<String>,
) -> Result<String, SetupError> {
    // A cloud's variables have other spellings, but the operator's own template means the one that it names.
    let value = |name: &str| match is_preset {
        true => sign_in::variable(env, name),
        false => env.get(name),
    };
    let (source, url) = match (replaced_base_url(settings, env), &settings.base_url) {
        (Some((variable, url)), _) => (variable.to_owned(), url),
        (None, Some(template)) => (
            format!("providers.{name}.base_url, with its variables filled in,"),
            with_vertex_host(expand(template, value, missing)),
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

/// Vertex AI serves each location but `global` from a host of its own.
fn with_vertex_host(url: String) -> String {
    let path = url
        .strip_prefix(&format!("https://{VERTEX_HOST}/"))
        .unwrap_or_default();
    let location = path
        .split('/')
        .skip_while(|part| *part != "locations")
        .nth(1);
    match location {
        Some(area @ ("us" | "eu")) => {
            format!("https://aiplatform.{area}.rep.googleapis.com/{path}")
        }
        Some(region) if region != "global" && is_slug(region, "-") => {
            format!("https://{region}-{VERTEX_HOST}/{path}")
        }
        _ => url,
    }
}

/// Fills in each `${VARIABLE}`. One that is not set stays as it is.
fn expand<'v>(
    template: &str,
    value: impl Fn(&str) -> Option<&'v str>,
    missing: &mut Vec<String>,
) -> String {
    let mut pieces = template.split("${");
    let mut url = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let named = piece.split_once('}').filter(|(name, _)| is_variable(name));
        match named.map(|(name, rest)| (name, value(name), rest)) {
            Some((_, Some(value), rest)) => url.extend([value, rest]),
            unset => {
                missing.extend(unset.map(|(name, ..)| name.to_owned()));
                url.extend(["${", piece]);
            }
        }
    }
    url
}
