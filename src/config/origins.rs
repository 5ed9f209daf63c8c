//! Each effective value with the layer that set it, fit to be shown.

use serde::Serialize;
use serde_json::Value;

use super::source::public_url;
use super::store::{Setting, SettingStore, dotted};
use super::{Environment, endpoints, known_models};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct SettingSource {
    pub key: String,
    /// As JSON: text has its quotes.
    pub value: String,
    pub origin: String,
}

/// Presets that this run would never call are left out.
pub(super) fn list(
    mut store: SettingStore,
    declared: &[String],
    env: &Environment,
) -> Vec<SettingSource> {
    let models = known_models::in_use(&store, declared);
    let providers: Vec<String> = store
        .children(&["providers"])
        .filter(|(name, provider)| {
            !provider.is_preset()
                || models
                    .iter()
                    .any(|id| known_models::provider_of(id) == *name)
        })
        .map(|(name, _)| name.to_owned())
        .collect();
    let file = store.settings();
    for name in &providers {
        if let Some((variable, url)) = endpoints::replaced_base_url(&file.providers[name], env) {
            let replaced = Setting::new(url, variable);
            store.set(&["providers", name, "base_url"], replaced);
        }
    }
    let mut shown: Vec<_> = store.0.into_iter().collect();
    shown.retain(|(path, setting)| match path[0].as_str() {
        _ if path.len() == 2 && setting.value.is_object() => false,
        "models" => models.contains(&path[1]),
        "providers" => providers.contains(&path[1]),
        _ => true,
    });
    shown.sort_by_key(|(path, _)| (path[0] == "models", path[0] == "providers"));
    let origin = |(path, setting): (Vec<String>, Setting)| SettingSource {
        key: dotted(&path),
        value: public(setting.value).to_string(),
        origin: setting.origin,
    };
    shown.into_iter().map(origin).collect()
}

fn public(value: Value) -> Value {
    match value {
        Value::String(text) if is_url(&text) => public_url(&text).into(),
        Value::Array(items) => items.into_iter().map(public).collect(),
        other => other,
    }
}

/// Prose that merely holds a link is shown whole.
fn is_url(text: &str) -> bool {
    let scheme = text.split_once("://").map(|(scheme, _)| scheme);
    scheme.is_some_and(|scheme| !scheme.contains(char::is_whitespace))
}
