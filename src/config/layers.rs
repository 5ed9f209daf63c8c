//! Lays the operator's file over the presets, a repository's over that within its rights, and flags over all.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::file::{CLASSES, RepositoryRight, SCHEMA, declaration};
use super::formats::{FORMAT, is_slug};
use super::projects::{ProjectSection, matches_project};
use super::source::{FileError, SettingsFile, nearest, quoted, suggestion};
use super::store::{BUILT_IN, Path, Setting, SettingStore, dotted};
use super::validate::fields;
use super::{
    Config, Environment, Mode, ReviewSettings, SettingSource, effective, families, known_models,
    origins,
};
use crate::domain::{BASELINE, COORDINATOR, Depth, SetupError};

const MODEL_FLAG: &str = "--model or TRIBUNAL_MODEL";
const DEPTH_FLAG: &str = "--depth or TRIBUNAL_DEPTH";
const MODE_FLAG: &str = "--mode or TRIBUNAL_MODE";

#[derive(Debug, Clone, Default)]
pub struct Overrides {
    /// The model of every class and reviewer.
    pub model: Option<String>,
    pub mode: Option<Mode>,
    pub depth: Option<Depth>,
}

#[derive(Clone)]
pub struct Layers {
    /// Defaults, presets and the operator's file. The presets are large, so copies share it.
    operator: Arc<SettingStore>,
    /// The operator's `[[projects]]`, until `for_project` has applied them.
    sections: Vec<ProjectSection>,
    /// What the repository set and was allowed to, with lists already joined.
    repository: SettingStore,
    /// The models that the operator's file declares.
    declared: Vec<String>,
    /// What the repository set and was not allowed to.
    ignored: Vec<String>,
    /// Of the operator's file.
    encoding_problem: Option<String>,
    overrides: Overrides,
    env: Environment,
}

impl Layers {
    pub fn new(
        operator: Option<&SettingsFile>,
        mut overrides: Overrides,
        env: &Environment,
    ) -> Result<Self, SetupError> {
        let file = operator.map(SettingStore::of_operator).transpose()?;
        let (file, sections) = file.unwrap_or_default();
        check_locks(&file)?;
        check_coordinator(&file)?;
        let declared = file.names(&["models"]);
        let declared = declared.into_iter().map(str::to_owned).collect();
        let mut store = BUILT_IN.clone();
        known_models::drop_replaced_clouds(&mut store, &file);
        store.extend(file);
        known_models::inherit_models(&mut store)?;
        known_models::drop_replaced_tiers(&mut store);
        known_models::check(&store)?;
        known_models::route_by_default(&mut store, env);
        let mut model = overrides.model.take().filter(|id| !id.trim().is_empty());
        // A provider's name alone stands for its default models.
        model.take_if(|name| known_models::route_to_defaults(&mut store, name.trim(), MODEL_FLAG));
        known_models::route_remaining_classes(&mut store);
        // A fault in any section stops every project, so that it cannot wait unseen for its first review.
        for section in &sections {
            check_coordinator(&section.settings)?;
            known_models::check_routes(&store, &section.settings)?;
        }
        let layers = Self {
            operator: Arc::new(store),
            sections,
            repository: SettingStore::default(),
            declared,
            ignored: Vec::new(),
            encoding_problem: operator.and_then(|file| file.encoding_problem.clone()),
            overrides,
            env: env.clone(),
        };
        match model {
            Some(id) => layers.with_model(&id, MODEL_FLAG),
            None => Ok(layers),
        }
    }

    /// For tests that read the settings thousands of times and call no model.
    #[cfg(test)]
    pub fn without_presets(mut self) -> Self {
        Arc::make_mut(&mut self.operator)
            .0
            .retain(|_, setting| !setting.is_preset());
        self
    }

    /// The same with one model for every agent, which `flag` named.
    pub fn with_model(&self, id: &str, flag: &str) -> Result<Self, SetupError> {
        known_models::check_id(&self.operator, id.trim())
            .map_err(|message| SetupError(format!("{flag}: {message}")))?;
        let mut layers = self.clone();
        layers.overrides.model = Some(id.trim().to_owned());
        Ok(layers)
    }

    /// The operator's layers with the `[[projects]]` sections that cover this project's path, and no repository's file.
    pub fn for_project(&self, project: &str) -> Self {
        let mut layers = Self {
            sections: Vec::new(),
            repository: SettingStore::default(),
            ignored: Vec::new(),
            ..self.clone()
        };
        for section in &self.sections {
            if matches_project(&section.paths, project) {
                Arc::make_mut(&mut layers.operator).extend(section.settings.clone());
            }
        }
        layers
    }

    /// Whether `for_project` could change anything.
    pub fn has_project_sections(&self) -> bool {
        !self.sections.is_empty()
    }

    /// It takes the place of any earlier repository's file.
    pub fn with_repository(&self, file: &SettingsFile) -> Result<Self, SetupError> {
        Ok(self.read_repository(file)?)
    }

    pub(super) fn read_repository(&self, file: &SettingsFile) -> Result<Self, FileError> {
        let file = SettingStore::of_repository(file)?;
        check_coordinator(&file)?;
        let locks = locks(&self.operator);
        let offered = known_models::on_offer(&self.operator, &self.declared);
        let (mut repository, mut ignored) = (SettingStore::default(), Vec::new());
        for (path, setting) in file.0 {
            let Some((key, right)) = declaration(&path).filter(|_| !setting.value.is_object())
            else {
                continue;
            };
            let below = self.operator.0.get(&path);
            let objection = if locks.iter().any(|lock| path.starts_with(lock)) {
                Some("the operator has locked it".to_owned())
            } else if path == ["review", "depth"] && setting.value == json!(Depth::Quick) {
                let locks_a_reviewer = locks.iter().any(|lock| lock[0] == "reviewers");
                locks_a_reviewer.then(|| {
                    "it would leave out a reviewer that the operator has locked".to_owned()
                })
            } else if right == RepositoryRight::Chooses {
                self.objection_to_route(&setting, &offered)?
            } else {
                below
                    .filter(|ceiling| {
                        right == RepositoryRight::Lowers && size(&setting) > size(ceiling)
                    })
                    .map(|ceiling| format!("a repository may only lower it from {}", ceiling.value))
            };
            match objection {
                None => {
                    let joined = join(
                        key,
                        below.filter(|_| right == RepositoryRight::Adds),
                        setting,
                    );
                    repository.0.insert(path, joined);
                }
                Some(_) if below.is_some_and(|below| below.value == setting.value) => {}
                Some(reason) => {
                    let (key, file) = (dotted(&path), &setting.origin);
                    ignored.push(format!("`{key}` in {file} is ignored: {reason}."));
                }
            }
        }
        Ok(Self {
            repository,
            ignored,
            ..self.clone()
        })
    }

    /// A model that is not on offer is an error, unless this run could not tell: somebody who runs `plan`
    /// with no key, or `--model` without the operator's file, is not stopped by the repository's routing.
    fn objection_to_route(
        &self,
        route: &Setting,
        offered: &BTreeSet<String>,
    ) -> Result<Option<String>, FileError> {
        let id = route.text();
        if offered.contains(id) {
            return Ok(None);
        }
        let is_known = self.operator.setting(&["models", id]).is_some();
        if self.overrides.model.is_some() || (is_known && !known_models::is_routed(&self.operator))
        {
            return Ok(Some(format!("{} is not available in this run", quoted(id))));
        }
        let offered: Vec<&str> = offered.iter().map(String::as_str).collect();
        Err(route.error(format!(
            "{} is not among the models that the operator offers. {}",
            quoted(id),
            suggestion(id, &offered)
        )))
    }

    fn merged(&self) -> SettingStore {
        let mut store = SettingStore::clone(&self.operator);
        store.extend(self.repository.clone());
        known_models::route_remaining_classes(&mut store);
        if let Some(id) = &self.overrides.model {
            store.0.retain(|path, _| !known_models::is_route(path));
            for class in CLASSES {
                store.set(&["routing", class], Setting::new(id.as_str(), MODEL_FLAG));
            }
        }
        if let Some(depth) = self.overrides.depth {
            store.set(&["review", "depth"], Setting::new(json!(depth), DEPTH_FLAG));
        }
        if let Some(mode) = self.overrides.mode {
            store.set(&["review", "mode"], Setting::new(json!(mode), MODE_FLAG));
        }
        families::fill_in(&mut store, &self.declared);
        store
    }

    /// The operator's offer stands whatever the repository routes, so that the control plane can rely on it.
    fn offered(&self, merged: &SettingStore) -> BTreeSet<String> {
        let mut offered = known_models::on_offer(&self.operator, &self.declared);
        if self.overrides.model.is_some() {
            offered.extend(known_models::on_offer(merged, &[]));
        }
        offered
    }

    /// A key that is not set is no error here, since some runs need none: see `Routes::check`.
    pub fn config(&self) -> Result<Config, SetupError> {
        let mut store = self.merged();
        let offered = self.offered(&store);
        // The presets list many more models than a run can call.
        store
            .0
            .retain(|path, _| path[0] != "models" || offered.contains(&path[1]));
        let mut config = effective::config(&store, &offered, &self.env)?;
        config.routes.pinned = self.overrides.model.is_some();
        let in_sections = self.sections.iter().flat_map(|it| it.settings.0.values());
        config.section_texts = in_sections
            .flat_map(Setting::texts)
            .map(str::to_owned)
            .collect();
        config.routes.declared.clone_from(&self.declared);
        Ok(config)
    }

    /// The mode and who may break glass. They hold even when `config` fails on a provider's key or address.
    pub fn review_settings(&self) -> ReviewSettings {
        self.merged().settings().review
    }

    /// What the repository set and was not allowed to, and what is assumed or unused about the models.
    pub fn warnings(&self) -> Vec<String> {
        let store = self.merged();
        let mut warnings = self.ignored.clone();
        warnings.extend(self.encoding_problem.clone());
        warnings.extend(families::warnings(&store));
        if !store.names(&["routing", "effort"]).is_empty()
            && let Ok(config) = self.config()
        {
            warnings.extend(config.routes.unused_efforts());
        }
        warnings
    }

    /// A warning for each reviewer that a file configures or routes, and that is not among `known`.
    pub fn unmatched_reviewers(&self, known: &[&str]) -> Vec<String> {
        let store = self.merged();
        let agents = [known, &[COORDINATOR]].concat();
        let mut warnings = BTreeSet::new();
        for (table, known) in [
            (&["reviewers"][..], known),
            (&["routing", "reviewers"], &agents),
        ] {
            for (path, setting) in store.within(table) {
                let name = path[table.len()].as_str();
                if !setting.value.is_object() && !known.contains(&name) && name != BASELINE {
                    warnings.insert(format!(
                        "`{}` in {} matches no reviewer, so it has no effect. {}",
                        dotted(&path[..=table.len()]),
                        setting.origin,
                        suggestion(name, known)
                    ));
                }
            }
        }
        warnings.into_iter().collect()
    }

    /// Every effective value, and none that is secret.
    pub fn origins(&self) -> Vec<SettingSource> {
        origins::list(self.merged(), &self.declared, &self.env)
    }
}

/// Dollars, a count or seconds.
fn size(limit: &Setting) -> Option<f64> {
    let duration = humantime::parse_duration(limit.text()).ok();
    let seconds = duration.map(|duration| duration.as_secs_f64());
    limit.value.as_f64().or(seconds)
}

/// Adds a repository's list or text to the operator's. `key` is the key's schema.
fn join(key: &Value, operator: Option<&Setting>, mut repository: Setting) -> Setting {
    let Some(operator) = operator else {
        return repository;
    };
    match (&operator.value, &repository.value) {
        (Value::Array(theirs), Value::Array(ours)) if !theirs.is_empty() => {
            // Of path patterns the last match wins, so a repository's `!pattern` must not come last.
            let lists = match key["items"][FORMAT].as_str() {
                Some("Glob") => [ours.as_slice(), theirs],
                _ => [theirs.as_slice(), ours],
            };
            repository.value = lists.concat().into();
        }
        (Value::String(theirs), Value::String(ours)) => {
            repository.value = format!("{theirs}\n\n{ours}").trim().into();
        }
        _ => return repository,
    }
    repository.origin = format!("{} and {}", operator.origin, repository.origin);
    repository
}

fn locks(store: &SettingStore) -> Vec<Path> {
    let path = |lock: &String| lock.split('.').map(str::to_lowercase).collect();
    store.settings().locked.iter().map(path).collect()
}

/// A misspelt lock would lock nothing, in silence.
fn check_locks(file: &SettingStore) -> Result<(), FileError> {
    let Some(setting) = file.setting(&["locked"]) else {
        return Ok(());
    };
    let is_key =
        |lock: &Path| lock.iter().all(|part| is_slug(part, "_-")) && declaration(lock).is_some();
    let Some(lock) = locks(file).into_iter().find(|lock| !is_key(lock)) else {
        return Ok(());
    };
    let (lock, mut known) = (lock.join("."), Vec::new());
    for (name, table) in fields(&SCHEMA) {
        known.push(name.to_owned());
        known.extend(fields(table).map(|(key, _)| format!("{name}.{key}")));
    }
    let known: Vec<&str> = known.iter().map(String::as_str).collect();
    let cure = match nearest(&lock, &known) {
        Some(near) => format!("Did you mean `{near}`?"),
        None => r#"Name one such as "review.mode" or "reviewers.security"."#.to_owned(),
    };
    Err(setting.error(format!("{} is not a key or a table. {cure}", quoted(&lock))))
}

fn check_coordinator(file: &SettingStore) -> Result<(), FileError> {
    match file.setting(&["reviewers", COORDINATOR, "enabled"]) {
        Some(enabled) if enabled.value == false => Err(enabled.error(
            "The coordinator cannot be switched off: no finding is posted unverified. Remove this line."
                .to_owned(),
        )),
        _ => Ok(()),
    }
}
