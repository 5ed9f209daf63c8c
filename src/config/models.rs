//! Providers, models, and which agent gets which.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use schemars::JsonSchema;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::SignIn;
use crate::domain::{ModelClass, Usage};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    Anthropic,
    OpenaiChat,
    OpenaiResponses,
    /// Anthropic's protocol as Vertex AI serves it, with the model in the URL.
    AnthropicVertex,
}

/// How a model is told what to cache.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Caching {
    /// `cache_control` breakpoints.
    Anthropic,
    /// A cache key and explicit breakpoints.
    OpenaiExplicit,
    /// A cache key; prefixes are cached unasked.
    Openai,
    /// Nothing is sent.
    None,
}

/// How much a model reasons. Providers differ in which of these they take.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ClassEfforts {
    /// The reasoning effort of the top class. It replaces the effort in a model's `request`.
    pub top: Option<Effort>,
    /// The reasoning effort of the standard class.
    pub standard: Option<Effort>,
    /// The reasoning effort of the light class.
    pub light: Option<Effort>,
}

impl ClassEfforts {
    pub fn of(&self, class: ModelClass) -> Option<Effort> {
        match class {
            ModelClass::Top => self.top,
            ModelClass::Standard => self.standard,
            ModelClass::Light => self.light,
        }
    }
}

/// Dollars per million tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
}

impl Price {
    pub fn of(&self, usage: &Usage) -> f64 {
        (usage.input as f64 * self.input
            + usage.output as f64 * self.output
            + usage.cache_read as f64 * self.cache_read
            + usage.cache_write as f64 * self.cache_write)
            / 1e6
    }
}

/// The value of a header that carries this key or token.
pub fn key_header_value(header: &str, key: &str) -> String {
    let takes_scheme = ["authorization", "cf-aig-authorization"].contains(&header);
    match takes_scheme && !key.to_ascii_lowercase().starts_with("bearer ") {
        true => format!("Bearer {key}"),
        false => key.to_owned(),
    }
}

/// A header whose value comes from a variable.
#[derive(Debug, Clone)]
pub struct Credential {
    pub header: String,
    /// With its `Bearer ` prefix, where the header takes one.
    pub value: SecretString,
    pub variable: String,
}

impl Credential {
    /// The value, and each long part of it, such as the token in `CF_Authorization=TOKEN`.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let value = secrecy::ExposeSecret::expose_secret(&self.value);
        let parts = value.split([' ', '=', ';']).filter(|part| part.len() >= 20);
        std::iter::once(value).chain(parts)
    }
}

#[derive(Debug, Clone)]
pub struct Provider {
    pub name: String,
    pub protocol: Protocol,
    /// Without a trailing slash; the protocol's route is appended.
    pub base_url: String,
    /// The key first, if there is one.
    pub credentials: Vec<Credential>,
    /// How it gets a token that expires, in place of a key.
    pub sign_in: Option<SignIn>,
    /// Further headers that are no secret.
    pub headers: BTreeMap<String, String>,
    /// Variables that it needs and that are not set. Unless empty, it cannot be called.
    pub missing: Vec<String>,
    /// A header that takes the project, author and agent as JSON.
    pub attribution_header: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Model {
    /// `provider/name`.
    pub id: String,
    /// What the provider calls it.
    pub name: String,
    pub provider: Arc<Provider>,
    pub context: u64,
    pub max_output: u64,
    pub price: Option<Price>,
    /// Each price takes the place of `price` for a prompt of more than that many tokens.
    pub price_tiers: BTreeMap<u64, Price>,
    /// Merged into the body of every request: reasoning settings and the like.
    pub request: serde_json::Map<String, serde_json::Value>,
    /// The name of the output limit in Chat Completions.
    pub max_tokens_field: String,
    pub cache: Caching,
    pub min_cache_tokens: u64,
}

impl Model {
    /// The price of a request whose prompt has this many tokens, cached ones included.
    pub fn price_for(&self, prompt_tokens: u64) -> Option<Price> {
        let tier = self.price_tiers.range(..prompt_tokens).next_back();
        self.price
            .map(|base| tier.map_or(base, |(_, price)| *price))
    }

    /// Where `request` gives an effort, as a JSON pointer. A model with none may refuse one.
    pub fn effort_field(&self) -> Option<&'static str> {
        let request = serde_json::Value::Object(self.request.clone());
        let mut fields = [
            "/output_config/effort",
            "/reasoning/effort",
            "/reasoning_effort",
        ]
        .into_iter();
        fields.find(|field| request.pointer(field).is_some())
    }
}

/// Every model that may be called, and the choice among them. The control plane replaces it as a whole.
#[derive(Debug, Clone, Default)]
pub struct Routes {
    pub models: BTreeMap<String, Arc<Model>>,
    pub top: Option<String>,
    pub standard: Option<String>,
    pub light: Option<String>,
    pub reviewers: BTreeMap<String, String>,
    pub failback: BTreeMap<String, String>,
    pub effort: ClassEfforts,
    /// The models that the operator's file declares, routed or not.
    pub declared: Vec<String>,
    pub disabled_providers: BTreeSet<String>,
    /// `--model` chose the model, so the control plane may not choose another.
    pub pinned: bool,
}

impl Routes {
    /// The agent's model and then its failbacks, each once, switched off or not.
    pub fn chain(&self, agent: &str, class: ModelClass) -> Vec<Arc<Model>> {
        let by_class = match class {
            ModelClass::Top => &self.top,
            ModelClass::Standard => &self.standard,
            ModelClass::Light => &self.light,
        };
        let mut next = self.reviewers.get(agent).or(by_class.as_ref());
        let mut chain: Vec<Arc<Model>> = Vec::new();
        while let Some(model) = next.and_then(|id| self.models.get(id)) {
            if chain.iter().any(|earlier| earlier.id == model.id) {
                break;
            }
            chain.push(model.clone());
            next = self.failback.get(&model.id);
        }
        chain
    }

    /// Whether its provider is switched on and has its credentials.
    pub fn can_call(&self, model: &Model) -> bool {
        model.provider.missing.is_empty() && !self.disabled_providers.contains(&model.provider.name)
    }
}
