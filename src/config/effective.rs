//! Turns the merged layers into the settings that the rest of the program reads.

use std::collections::BTreeSet;

use super::store::{Setting, SettingStore};
use super::{Config, Environment, InstructionSettings, ReviewSettings, Routes, endpoints, secrets};
use crate::domain::SetupError;

pub fn config(
    store: &SettingStore,
    offered: &BTreeSet<String>,
    env: &Environment,
) -> Result<Config, SetupError> {
    let file = store.settings();
    let failback = |id: &String| Some((id.clone(), file.models.get(id)?.failback.clone()?));
    let without_at = |user: &String| user.trim_start_matches('@').to_owned();
    let places = |path: &[&str]| store.setting(path).map(Setting::places).unwrap_or_default();
    Ok(Config {
        routes: Routes {
            models: endpoints::models(store, &file, offered, env)?,
            failback: offered.iter().filter_map(failback).collect(),
            top: file.routing.top,
            standard: file.routing.standard,
            light: file.routing.light,
            reviewers: file.routing.reviewers,
            effort: file.routing.effort,
            ..Routes::default()
        },
        routing_url: file.routing.url,
        review: ReviewSettings {
            reviewer_sources: places(&["review", "reviewer_sources"]),
            ..file.review
        },
        limits: file.limits,
        skip: file.skip,
        reviewers: file.reviewers,
        bot_users: file.gitlab.bot_users.iter().map(without_at).collect(),
        allowed_projects: file.central.allow,
        standards_sources: places(&["standards", "sources"]),
        instructions: InstructionSettings {
            url: places(&["instructions", "url"]).pop(),
            ..file.instructions
        },
        backstage: file.backstage,
        telemetry_url: file.telemetry.url,
        telemetry_token_env: file.telemetry.token_env,
        secret_variables: secrets::provider_variables(store),
        section_texts: Vec::new(),
        locked: file.locked.iter().map(|lock| lock.to_lowercase()).collect(),
    })
}
