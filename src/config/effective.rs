//! Turns the merged layers into the settings that the rest of the program reads.

use std::collections::BTreeSet;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::store::SettingStore;
use super::{
    BackstageSettings, Config, Environment, InstructionSettings, Limits, PathInstructions,
    ReviewSettings, ReviewerSettings, Routes, SkipSettings, endpoints, secrets,
};
use crate::domain::SetupError;

pub fn config(
    store: &SettingStore,
    offered: &BTreeSet<String>,
    env: &Environment,
) -> Result<Config, SetupError> {
    let text = |table, key| store.text(&[table, key]).map(str::to_owned);
    let skip = |key| defaulted(store, "skip", key);
    let bot_users: Vec<String> = defaulted(store, "gitlab", "bot_users");
    let for_paths: Vec<Value> = defaulted(store, "instructions", "paths");
    Ok(Config {
        routes: routes(store, offered, env)?,
        routing_url: text("routing", "url"),
        review: review(store),
        limits: limits(store),
        skip: SkipSettings {
            authors: skip("authors"),
            labels: skip("labels"),
            titles: skip("titles"),
            source_branches: skip("source_branches"),
            target_branches: skip("target_branches"),
        },
        reviewers: store
            .within(&["reviewers"])
            .map(|(path, _)| (path[1].clone(), reviewer(store, &path[1])))
            .collect(),
        bot_users: bot_users
            .iter()
            .map(|user| user.trim_start_matches('@').to_owned())
            .collect(),
        allowed_projects: defaulted(store, "central", "allow"),
        standards_sources: places(store, "standards", "sources"),
        instructions: InstructionSettings {
            url: places(store, "instructions", "url").pop(),
            paths: for_paths.iter().filter_map(path_instructions).collect(),
        },
        backstage: BackstageSettings {
            url: text("backstage", "url"),
            token_env: text("backstage", "token_env"),
        },
        telemetry_url: text("telemetry", "url"),
        telemetry_token_env: text("telemetry", "token_env"),
        secret_variables: secrets::provider_variables(store),
        locked: Vec::new(),
    })
}

fn defaulted<Type: DeserializeOwned>(store: &SettingStore, table: &str, key: &str) -> Type {
    store
        .get(&[table, key])
        .expect("the key has a default, and every layer was checked")
}

/// A relative path starts at the file that gives it. In a job, the working directory is the change under review.
fn places(store: &SettingStore, table: &str, key: &str) -> Vec<String> {
    let Some(setting) = store.setting(&[table, key]) else {
        return Vec::new();
    };
    let resolve = |place: &str| match url::Url::parse(&setting.origin) {
        _ if place.starts_with('/') || place.starts_with("gitlab:") || place.contains("://") => {
            place.to_owned()
        }
        Ok(file) if file.has_host() => file.join(place).map_or(place.to_owned(), String::from),
        _ => Path::new(&setting.origin)
            .with_file_name(place)
            .to_string_lossy()
            .into_owned(),
    };
    let written = setting
        .value
        .as_array()
        .map_or(std::slice::from_ref(&setting.value), Vec::as_slice);
    written
        .iter()
        .filter_map(Value::as_str)
        .map(resolve)
        .collect()
}

fn routes(
    store: &SettingStore,
    offered: &BTreeSet<String>,
    env: &Environment,
) -> Result<Routes, SetupError> {
    let failback = |id: &String| {
        let next = store.text(&["models", id, "failback"])?;
        Some((id.clone(), next.to_owned()))
    };
    Ok(Routes {
        models: endpoints::models(store, offered, env)?,
        top: store.get(&["routing", "top"]),
        standard: store.get(&["routing", "standard"]),
        light: store.get(&["routing", "light"]),
        reviewers: store
            .children(&["routing", "reviewers"])
            .map(|(name, route)| (name.to_owned(), route.text().to_owned()))
            .collect(),
        failback: offered.iter().filter_map(failback).collect(),
        ..Routes::default()
    })
}

fn review(store: &SettingStore) -> ReviewSettings {
    ReviewSettings {
        ignore: defaulted(store, "review", "ignore"),
        sensitive: defaulted(store, "review", "sensitive"),
        isolation: defaulted(store, "review", "isolation"),
        coordinator: defaulted(store, "review", "coordinator"),
        mode: defaulted(store, "review", "mode"),
        drafts: defaulted(store, "review", "drafts"),
        approve: defaulted(store, "review", "approve"),
        max_comments: defaulted(store, "review", "max_comments"),
        dismiss_critical: defaulted(store, "review", "dismiss_critical"),
        break_glass: defaulted(store, "review", "break_glass"),
        language: store.get(&["review", "language"]),
    }
}

fn limits(store: &SettingStore) -> Limits {
    let duration = |key| {
        humantime::parse_duration(&defaulted::<String>(store, "limits", key))
            .expect("every layer was checked")
    };
    Limits {
        run_usd: defaulted(store, "limits", "run_usd"),
        merge_request_usd: defaulted(store, "limits", "merge_request_usd"),
        run_tokens: defaulted(store, "limits", "run_tokens"),
        merge_request_tokens: defaulted(store, "limits", "merge_request_tokens"),
        agent_timeout: duration("agent_timeout"),
        stall_timeout: duration("stall_timeout"),
        total_timeout: duration("total_timeout"),
        heartbeat: duration("heartbeat"),
        max_turns: defaulted(store, "limits", "max_turns"),
        concurrency: defaulted(store, "limits", "concurrency"),
    }
}

fn reviewer(store: &SettingStore, name: &str) -> ReviewerSettings {
    let instructions = store.text(&["reviewers", name, "instructions"]);
    ReviewerSettings {
        enabled: store.get(&["reviewers", name, "enabled"]).unwrap_or(true),
        instructions: instructions.map(str::to_owned),
    }
}

fn path_instructions(entry: &Value) -> Option<PathInstructions> {
    Some(PathInstructions {
        paths: serde_json::from_value(entry["paths"].clone()).ok()?,
        text: entry["text"].as_str()?.to_owned(),
    })
}
