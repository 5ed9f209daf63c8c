//! The secrets that this process holds, so that none reaches a comment, log or artifact.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;
use secrecy::SecretString;

use super::store::{BUILT_IN, SettingStore};
use super::{Config, Environment, sign_in};

/// Anything shorter is a placeholder such as `none`, and hiding it would mangle ordinary text.
const SHORTEST: usize = 6;

const TOKEN_VARIABLES: [&str; 12] = [
    "GITLAB_TOKEN",
    "TRIBUNAL_GITLAB_TOKEN",
    "CI_JOB_TOKEN",
    "CI_BUILD_TOKEN",
    "CI_JOB_JWT",
    "CI_JOB_JWT_V1",
    "CI_JOB_JWT_V2",
    "CI_REGISTRY_PASSWORD",
    "CI_DEPLOY_PASSWORD",
    "CI_DEPENDENCY_PROXY_PASSWORD",
    "NPM_TOKEN",
    "NODE_AUTH_TOKEN",
];

/// Longest first, so that a secret which holds another is hidden whole.
pub fn secrets(config: &Config, env: &Environment) -> Vec<String> {
    let presets = provider_variables(&BUILT_IN);
    let configured = presets
        .iter()
        .chain(&config.secret_variables)
        .chain(&config.telemetry_token_env)
        .chain(&config.backstage.token_env);
    let variables = configured
        .map(String::as_str)
        .chain(TOKEN_VARIABLES)
        .chain(sign_in::SECRET_VARIABLES);
    let mut found: Vec<String> = variables
        .filter_map(|name| env.get(name).map(str::to_owned))
        .collect();

    for model in config.routes.models.values() {
        let credentials = model.provider.credentials.iter();
        found.extend(
            credentials
                .flat_map(|credential| credential.secrets())
                .map(str::to_owned),
        );
        found.extend(in_url(&model.provider.base_url));
    }
    let urls = (config.standards_sources.iter())
        .chain(&config.review.reviewer_sources)
        .chain(&config.section_texts)
        .chain(&config.routing_url)
        .chain(&config.telemetry_url)
        .chain(&config.instructions.url)
        .chain(&config.backstage.url);
    found.extend(urls.flat_map(|url| in_url(url)));
    for (name, value) in env.iter() {
        let name = name.to_uppercase();
        if name.starts_with("OTEL_") && name.ends_with("_HEADERS") {
            let values = value.split(',').filter_map(|pair| pair.split_once('='));
            found.extend(values.flat_map(|(_, value)| both_spellings(value.trim())));
        } else if name.ends_with("_PROXY") && !value.contains("://") {
            found.extend(in_url(&format!("http://{value}")));
        } else if is_our_url(&name) {
            found.extend(in_url(value));
        }
    }

    let distinct: BTreeSet<&str> = found.iter().map(|value| without_scheme(value)).collect();
    let mut secrets: Vec<String> = distinct.into_iter().map(str::to_owned).collect();
    secrets.retain(|secret| secret.len() >= SHORTEST);
    secrets.sort_by_key(|secret| Reverse(secret.len()));
    secrets
}

/// The environment for a command of the operator's. Some variables, such as `CI_REPOSITORY_URL`, hold a token inside.
pub(super) fn without_gitlab_tokens(env: &Environment) -> Vec<(String, SecretString)> {
    let tokens = TOKEN_VARIABLES.iter().filter_map(|name| env.get(name));
    let tokens: Vec<&str> = tokens.filter(|token| token.len() >= SHORTEST).collect();
    env.iter()
        .filter(|(name, value)| {
            !TOKEN_VARIABLES.contains(name) && !tokens.iter().any(|token| value.contains(token))
        })
        .map(|(name, value)| (name.to_owned(), value.into()))
        .collect()
}

/// A job's other URLs, such as a test database's with the password `postgres`, are not ours to hide.
fn is_our_url(variable: &str) -> bool {
    let starts = ["CI_", "GITLAB_", "TRIBUNAL_", "OTEL_", "NPM_CONFIG_"];
    let ends = ["_PROXY", "_BASE_URL"];
    starts.iter().any(|start| variable.starts_with(start))
        || ends.iter().any(|end| variable.ends_with(end))
}

/// The variables that hold a credential of any provider, called in this run or not.
pub(super) fn provider_variables(store: &SettingStore) -> Vec<String> {
    let keys = ["api_key_env", "header_env", "optional_header_env"];
    store
        .within(&["providers"])
        .filter(|(path, _)| path.get(2).is_some_and(|key| keys.contains(&key.as_str())))
        .map(|(_, variable)| variable.text().to_owned())
        .collect()
}

fn in_url(text: &str) -> Vec<String> {
    let Ok(url) = url::Url::parse(text) else {
        return Vec::new();
    };
    let is_secret = |name: &str| {
        let words = ["token", "key", "secret", "sig", "password", "auth"];
        words.iter().any(|word| name.to_lowercase().contains(word))
    };
    let pairs = url.query().unwrap_or_default().split('&');
    let in_query = pairs
        .filter_map(|pair| pair.split_once('='))
        .filter_map(|(name, value)| is_secret(name).then_some(value));
    in_query
        .chain(url.password())
        .flat_map(both_spellings)
        .collect()
}

fn both_spellings(encoded: &str) -> [String; 2] {
    let decoded = percent_decode_str(encoded).decode_utf8_lossy();
    [encoded.to_owned(), decoded.into_owned()]
}

fn without_scheme(value: &str) -> &str {
    match value.split_once(' ') {
        Some((scheme, token)) if matches!(&*scheme.to_lowercase(), "bearer" | "basic") => {
            token.trim()
        }
        _ => value,
    }
}
