//! The models that the operator's layer knows: inheritance between providers, sound references, and which are on offer.

use std::collections::BTreeSet;

use super::Environment;
use super::file::CLASSES;
use super::source::{FileError, quoted, suggestion};
use super::store::{Setting, SettingStore};

/// Their keys alone are a whole set-up, tried in this order.
const ONE_KEY_PRESETS: [&str; 3] = ["anthropic", "openai", "openrouter"];
/// Their keys are often set for other work, so a preset that the operator changed comes first.
const ONE_KEY_CLOUDS: [&str; 3] = ["gemini", "bedrock", "foundry"];
/// Operators also give these names to proxies of their own.
const CLOUDS: [&str; 5] = ["bedrock", "vertex", "vertex-gemini", "gemini", "foundry"];

/// A model's own name may hold slashes too.
pub fn provider_of(id: &str) -> &str {
    id.split_once('/').map_or(id, |(provider, _)| provider)
}

/// The settings that name the model of a class or of a reviewer.
pub fn routes(store: &SettingStore) -> impl Iterator<Item = (&Vec<String>, &Setting)> {
    store
        .within(&["routing"])
        .filter(|(path, _)| is_route(path))
}

pub fn is_route(path: &[String]) -> bool {
    path[0] == "routing" && (path[1] == "reviewers" || CLASSES.contains(&path[1].as_str()))
}

/// The routed models, these others, and the failbacks of both.
pub fn in_use(store: &SettingStore, others: &[String]) -> BTreeSet<String> {
    let routed = routes(store).map(|(_, route)| route.text());
    let mut models = BTreeSet::new();
    for first in routed.chain(others.iter().map(String::as_str)) {
        let mut next = Some(first);
        while let Some(id) = next.filter(|id| models.insert((*id).to_owned())) {
            next = store.text(&["models", id, "failback"]);
        }
    }
    models
}

/// A provider with its own protocol and address takes nothing from a cloud's preset of the same name.
pub fn drop_replaced_clouds(presets: &mut SettingStore, file: &SettingStore) {
    for name in CLOUDS {
        let has = |key| file.text(&["providers", name, key]).is_some();
        if has("protocol") && (has("base_url") || has("base_url_env")) {
            presets.0.retain(|path, _| {
                !matches!(path[0].as_str(), "providers" | "models") || provider_of(&path[1]) != name
            });
        }
    }
}

/// Gives each provider with `models_from` the models of that one, under the keys that it sets itself.
pub fn inherit_models(store: &mut SettingStore) -> Result<(), FileError> {
    let declared = store.clone();
    let providers = declared.names(&["providers"]);
    for &inheritor in &providers {
        let mut visited = vec![inheritor];
        let mut current = inheritor;
        while let Some(from) = declared.setting(&["providers", current, "models_from"]) {
            current = from.text();
            if !providers.contains(&current) {
                return Err(from.error(unknown_provider(current, &providers)));
            }
            if visited.contains(&current) {
                let message =
                    "`models_from` forms a cycle. Name a provider with models of its own.";
                return Err(from.error(message.to_owned()));
            }
            visited.push(current);
            let renamed = |id: &str| {
                let (provider, name) = id.split_once('/')?;
                (provider == current).then(|| format!("{inheritor}/{name}"))
            };
            for (path, setting) in declared.within(&["models"]) {
                let Some(id) = renamed(&path[1]) else {
                    continue;
                };
                let (mut path, mut setting) = (path.clone(), setting.clone());
                if path[2..] == ["failback"] {
                    // Traffic that was sent through a gateway must not fail back around it.
                    setting.value = renamed(setting.text()).unwrap_or_default().into();
                }
                path[1] = id;
                store.0.entry(path).or_insert(setting);
            }
        }
    }
    Ok(())
}

/// What only the merged layers can show: a provider or price left incomplete, or a name that means nothing.
pub fn check(store: &SettingStore) -> Result<(), FileError> {
    for (name, provider) in store.children(&["providers"]) {
        let has = |key| store.text(&["providers", name, key]).is_some();
        let lacks = |what| Err(provider.error(format!("The provider `{name}` needs {what}.")));
        if !has("protocol") {
            return lacks(r#"a `protocol`: "anthropic", "openai-chat" or "openai-responses""#);
        }
        if !has("base_url") && !has("base_url_env") {
            return lacks(r#"a `base_url`, such as "https://llm.example.com/v1""#);
        }
        for (_, default) in store.children(&["providers", name, "defaults"]) {
            check_reference(store, &format!("{name}/{}", default.text()), default)?;
        }
    }
    for (id, model) in store.children(&["models"]) {
        check_id(store, id).map_err(|message| model.error(message))?;
        check_model(store, id)?;
    }
    check_routes(store, store)
}

/// That each route of `layer` names a model that `store` knows.
pub fn check_routes(store: &SettingStore, layer: &SettingStore) -> Result<(), FileError> {
    routes(layer).try_for_each(|(_, route)| check_reference(store, route.text(), route))
}

fn check_model(store: &SettingStore, id: &str) -> Result<(), FileError> {
    let setting = |key| store.setting(&["models", id, key]);
    if let Some(failback) = setting("failback").filter(|failback| !failback.text().is_empty()) {
        check_reference(store, failback.text(), failback)?;
    }
    if let Some((_, rate)) = store.children(&["models", id, "price"]).next() {
        let rates = store.names(&["models", id, "price"]);
        if !rates.contains(&"input") || !rates.contains(&"output") {
            let message =
                "A `price` needs both `input` and `output`, in dollars per million tokens.";
            return Err(rate.error(message.to_owned()));
        }
    }
    if let (Some(output), Some(context)) = (setting("max_output"), setting("context"))
        && !output.is_preset()
        && output.value.as_u64() > context.value.as_u64()
    {
        let context = &context.value;
        let message = format!("`max_output` must not exceed the model's `context` of {context}.");
        return Err(output.error(message));
    }
    Ok(())
}

/// The model itself may be unknown: see `families`.
fn check_reference(store: &SettingStore, id: &str, at: &Setting) -> Result<(), FileError> {
    check_id(store, id).map_err(|message| at.error(message))
}

/// That it has the form `provider/name`, with a known provider.
pub fn check_id(store: &SettingStore, id: &str) -> Result<(), String> {
    let is_spaced = id.contains(|letter: char| letter.is_whitespace() || letter.is_control());
    match id.split_once('/') {
        Some((provider, _)) if store.setting(&["providers", provider]).is_none() => {
            Err(unknown_provider(provider, &store.names(&["providers"])))
        }
        Some((_, name)) if !name.is_empty() && !is_spaced => Ok(()),
        _ => {
            let models = store.names(&["models"]);
            let same_name = models
                .iter()
                .find(|known| known.split_once('/').is_some_and(|(_, name)| name == id));
            let example = same_name.unwrap_or(&"ollama/qwen3-coder");
            Err(format!(
                "{} is not a model's id. Write provider/name, such as `{example}`.",
                quoted(id)
            ))
        }
    }
}

/// The operator's own price for a model holds for long prompts too, so the preset's tiers go.
pub(super) fn drop_replaced_tiers(store: &mut SettingStore) {
    let own_prices = store.within(&["models"]);
    let repriced: Vec<String> = own_prices
        .filter(|(path, rate)| {
            path.len() == 4 && path[2..] == ["price", "input"] && !rate.is_preset()
        })
        .map(|(path, _)| path[1].clone())
        .collect();
    store.0.retain(|path, setting| {
        let is_tier = path.len() >= 4 && path[0] == "models" && path[2..4] == ["price", "tiers"];
        !(is_tier && setting.is_preset() && repriced.contains(&path[1]))
    });
}

fn unknown_provider(name: &str, providers: &[&str]) -> String {
    format!(
        "Unknown provider {}. {} To add a provider, declare it as [providers.NAME].",
        quoted(name),
        suggestion(name, providers)
    )
}

/// With no class routed, takes a provider's defaults: those that the operator wrote, else those of the
/// first preset whose key is set, else those of a preset that the operator changed, else those of a cloud whose key is set.
pub fn route_by_default(store: &mut SettingStore, env: &Environment) {
    if is_routed(store) {
        return;
    }
    let known = store.clone();
    let defaults = |name: &str| known.children(&["providers", name, "defaults"]);
    let named = || {
        let providers = known.children(&["providers"]);
        providers.filter(|(name, named)| !named.is_preset() && defaults(name).next().is_some())
    };
    let written = named().find(|(name, _)| defaults(name).any(|(_, model)| !model.is_preset()));
    let by_file = |(name, _): (&str, _)| (name.to_owned(), format!("defaults of {name}"));
    let by_key = |name: &str| {
        let variable = known.text(&["providers", name, "api_key_env"])?;
        env.get(variable)?;
        Some((name.to_owned(), format!("preset, as {variable} is set")))
    };
    let chosen = (written.map(by_file))
        .or_else(|| ONE_KEY_PRESETS.into_iter().find_map(by_key))
        .or_else(|| named().next().map(by_file))
        .or_else(|| ONE_KEY_CLOUDS.into_iter().find_map(by_key));
    if let Some((name, origin)) = chosen {
        route_to_defaults(store, &name, &origin);
    }
}

/// Routes the classes to the provider's default models, if it has any.
pub fn route_to_defaults(store: &mut SettingStore, provider: &str, origin: &str) -> bool {
    let defaults = store.children(&["providers", provider, "defaults"]);
    let defaults: Vec<_> = defaults
        .map(|(class, model)| (class.to_owned(), format!("{provider}/{}", model.text())))
        .collect();
    store
        .0
        .retain(|path, _| defaults.is_empty() || !is_route(path) || path[1] == "reviewers");
    for (class, id) in &defaults {
        store.set(&["routing", class], Setting::new(id.as_str(), origin));
    }
    !defaults.is_empty()
}

pub fn is_routed(store: &SettingStore) -> bool {
    CLASSES
        .iter()
        .any(|class| store.setting(&["routing", class]).is_some())
}

/// A class with no model takes that of the nearest class, and of two the more capable.
pub fn route_remaining_classes(store: &mut SettingStore) {
    let routed = CLASSES.map(|class| store.text(&["routing", class]).map(str::to_owned));
    for (rank, class) in CLASSES.into_iter().enumerate() {
        let nearest = (0..CLASSES.len())
            .filter_map(|other| Some((other, routed[other].as_deref()?)))
            .min_by_key(|(other, _)| other.abs_diff(rank));
        if let Some((other, id)) = nearest.filter(|(other, _)| *other != rank) {
            let origin = format!("routing.{}", CLASSES[other]);
            store.set(&["routing", class], Setting::new(id, origin));
        }
    }
}

/// The declared models, the routed ones, the presets of the routed ones' providers, and all their failbacks.
/// Code goes to no other provider, even if its key happens to be set.
pub fn on_offer(store: &SettingStore, declared: &[String]) -> BTreeSet<String> {
    let routed: Vec<&str> = routes(store).map(|(_, route)| route.text()).collect();
    let is_of_routed_provider =
        |id: &&str| (routed.iter()).any(|used| provider_of(used) == provider_of(id));
    let presets = store.names(&["models"]).into_iter();
    let presets = presets.filter(is_of_routed_provider).map(str::to_owned);
    in_use(store, &presets.chain(declared.to_vec()).collect::<Vec<_>>())
}
