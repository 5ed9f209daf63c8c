//! Whether a route can be used, and the control plane's changes to the routes.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Routes;
use super::file::CLASSES;
use super::source::quoted;
use crate::domain::{ModelClass, SetupError, clean_text};

/// Unknown keys are left alone: the control plane may be newer than this program.
#[derive(Deserialize)]
struct Document {
    top: Option<String>,
    standard: Option<String>,
    light: Option<String>,
    reviewers: Option<BTreeMap<String, Option<String>>>,
    failback: Option<BTreeMap<String, Option<String>>>,
    providers: Option<BTreeMap<String, Switch>>,
}

#[derive(Deserialize)]
struct Switch {
    enabled: Option<bool>,
}

impl Routes {
    /// That the agent has a model, and the model its variables.
    pub fn check(&self, agent: &str, class: ModelClass) -> Result<(), SetupError> {
        let chain = self.chain(agent, class);
        let mut switched_on = chain
            .iter()
            .filter(|model| !self.disabled_providers.contains(&model.provider.name));
        let Some(model) = switched_on.next().or(chain.first()) else {
            return Err(SetupError::new(
                "No model is set up. Set one of ANTHROPIC_API_KEY, OPENAI_API_KEY or OPENROUTER_API_KEY, \
                 or pass --model provider/name, or give [routing] in the file that --config names.",
            ));
        };
        let (verb, pronoun) = match model.provider.missing.len() {
            0 => return Ok(()),
            1 => ("is", "it"),
            _ => ("are", "them"),
        };
        Err(SetupError(format!(
            "{} {verb} not set, and the model {} needs {pronoun}. Set {pronoun} in the environment \
             (in GitLab, a protected variable reaches only protected branches), or choose another model with --model.",
            model.provider.missing.join(", "),
            model.id,
        )))
    }

    /// A warning for each class whose effort its model has no place for.
    pub(super) fn unused_efforts(&self) -> Vec<String> {
        let classes = [ModelClass::Top, ModelClass::Standard, ModelClass::Light];
        let warning = |(name, class): (&str, ModelClass)| {
            self.effort.of(class)?;
            let model = self.chain("", class).into_iter().next()?;
            model.effort_field().is_none().then(|| format!(
                "`routing.effort.{name}` does not apply to {}, whose `request` sets no effort. If the model supports one, add it there.",
                model.id
            ))
        };
        CLASSES
            .into_iter()
            .zip(classes)
            .filter_map(warning)
            .collect()
    }

    /// All of the document or none of it. `null` removes a reviewer's route or a failback.
    pub fn with_document(&self, json: &[u8]) -> Result<Self, String> {
        let object: Map<String, Value> = serde_json::from_str(&clean_text(json))
            .map_err(|error| format!("it is not a JSON object ({:?} error)", error.classify()))?;
        let document: Document = serde_path_to_error::deserialize(Value::Object(object))
            .map_err(|error| format!("{} has the wrong type", quoted(&error.path().to_string())))?;
        let declared = |id: String| match self.models.contains_key(&id) {
            true => Ok(id),
            false => Err(format!(
                "it names the model {}, which the operator has not declared",
                quoted(&id)
            )),
        };

        let mut routes = self.clone();
        if !self.pinned {
            let classes = [
                (&mut routes.top, document.top),
                (&mut routes.standard, document.standard),
                (&mut routes.light, document.light),
            ];
            for (route, id) in classes {
                if let Some(id) = id {
                    *route = Some(declared(id)?);
                }
            }
            for (name, id) in document.reviewers.unwrap_or_default() {
                match id {
                    Some(id) => routes.reviewers.insert(name.to_lowercase(), declared(id)?),
                    None => routes.reviewers.remove(&name.to_lowercase()),
                };
            }
        }
        for (id, next) in document.failback.unwrap_or_default() {
            match next {
                Some(next) => routes.failback.insert(declared(id)?, declared(next)?),
                None => routes.failback.remove(&id),
            };
        }
        for (name, switch) in document.providers.unwrap_or_default() {
            match switch.enabled {
                Some(false) => routes.disabled_providers.insert(name.to_lowercase()),
                Some(true) => routes.disabled_providers.remove(&name.to_lowercase()),
                None => continue,
            };
        }
        Ok(routes)
    }
}
