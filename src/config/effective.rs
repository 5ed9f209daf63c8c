//! Turns the merged layers into the settings that the rest of the program reads.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use super::store::SettingStore;
use super::{Config, Environment, InstructionSettings, Routes, endpoints, secrets};
use crate::domain::SetupError;

pub fn config(
    store: &SettingStore,
    offered: &BTreeSet<String>,
    env: &Environment,
) -> Result<Config, SetupError> {
    let file = store.settings();
    let failback = |id: &String| Some((id.clone(), file.models.get(id)?.failback.clone()?));
    let without_at = |user: &String| user.trim_start_matches('@').to_owned();
    Ok(Config {
        routes: Routes {
            models: endpoints::models(store, &file, offered, env)?,
            failback: offered.iter().filter_map(failback).collect(),
            top: file.routing.top,
            standard: file.routing.standard,
            light: file.routing.light,
            reviewers: file.routing.reviewers,
            ..Routes::default()
        },
        routing_url: file.routing.url,
        review: file.review,
        limits: file.limits,
        skip: file.skip,
        reviewers: file.reviewers,
        bot_users: file.gitlab.bot_users.iter().map(without_at).collect(),
        allowed_projects: file.central.allow,
        standards_sources: places(store, "standards", "sources"),
        instructions: InstructionSettings {
            url: places(store, "instructions", "url").pop(),
            ..file.instructions
        },
        backstage: file.backstage,
        telemetry_url: file.telemetry.url,
        telemetry_token_env: file.telemetry.token_env,
        secret_variables: secrets::provider_variables(store),
        locked: file.locked.iter().map(|lock| lock.to_lowercase()).collect(),
    })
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
