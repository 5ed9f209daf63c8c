//! The `[providers]` and `[models]` tables as a file gives them. `endpoints` turns them into what can be called.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use smart_default::SmartDefault;

use super::formats::{BaseUrl, Header, Name, NonEmpty, Slug, Variable};
use super::sign_in::TokenService;
use super::{Caching, Protocol};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderSettings {
    /// The API that the provider speaks.
    pub protocol: Option<Protocol>,
    /// The URL to which the protocol's route is appended. It may hold `${VARIABLE}`.
    #[schemars(with = "BaseUrl")]
    pub base_url: Option<String>,
    /// An environment variable that replaces `base_url` when it is set.
    #[schemars(with = "Variable")]
    pub base_url_env: Option<String>,
    /// The environment variable that holds the key. Empty text means that no key is needed.
    #[schemars(with = "Variable")]
    pub api_key_env: Option<String>,
    /// A program and its arguments. What it prints is the key, in place of `api_key_env`. It is run again
    /// after five minutes, and when the key is refused.
    #[schemars(with = "Vec<NonEmpty>")]
    pub token_command: Vec<String>,
    /// The service whose usual variables give a token when the key's variable is not set.
    pub sign_in: Option<TokenService>,
    /// The header that carries the key, if it is not the protocol's usual one.
    #[schemars(with = "Header")]
    pub api_key_header: Option<String>,
    /// Further headers whose values are no secret.
    #[schemars(extend("propertyNames" = Header::schema()))]
    pub headers: BTreeMap<String, String>,
    /// Further headers, each with the environment variable that holds its value.
    #[schemars(with = "BTreeMap<String, Variable>", extend("propertyNames" = Header::schema()))]
    pub header_env: BTreeMap<String, String>,
    /// Like `header_env`, but a header is sent only when its variable is set.
    #[schemars(with = "BTreeMap<String, Variable>", extend("propertyNames" = Header::schema()))]
    pub optional_header_env: BTreeMap<String, String>,
    /// A header that receives the project, the author and the agent as JSON.
    #[schemars(with = "Header")]
    pub attribution_header: Option<String>,
    /// Another provider whose models this one serves too.
    #[schemars(with = "Name")]
    pub models_from: Option<String>,
    /// The models to use when `[routing]` names none.
    pub defaults: DefaultModels,
    /// Whether all of the provider's models cost nothing.
    pub free: bool,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DefaultModels {
    /// The default model of the top class, without the provider's name.
    #[schemars(with = "NonEmpty")]
    top: Option<String>,
    /// The default model of the standard class.
    #[schemars(with = "NonEmpty")]
    standard: Option<String>,
    /// The default model of the light class.
    #[schemars(with = "NonEmpty")]
    light: Option<String>,
}

#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSettings {
    /// The size of the model's context window, in tokens. Without it, a model takes the limits of its family.
    #[default(64_000)]
    #[schemars(range(min = 1, max = 100_000_000))]
    pub context: u64,
    /// The most output tokens that one request asks for.
    #[default(8_000)]
    #[schemars(range(min = 1, max = 100_000_000))]
    pub max_output: u64,
    /// What the model costs.
    pub price: PriceSettings,
    /// The model that takes over when this one is down. Empty text means none.
    pub failback: Option<String>,
    /// Fields that are merged into the body of each request.
    #[schemars(extend("propertyNames" = NonEmpty::schema()))]
    pub request: Map<String, Value>,
    /// The name of the output limit in a Chat Completions request.
    #[default("max_tokens")]
    #[schemars(with = "Slug")]
    pub max_tokens_field: String,
    /// How the model is told what to cache. The default depends on the protocol.
    pub cache: Option<Caching>,
    /// The shortest prefix that the provider caches, in tokens.
    #[default(1024)]
    #[schemars(range(max = 100_000_000))]
    pub min_cache_tokens: u64,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PriceSettings {
    /// Dollars per million input tokens.
    #[schemars(range(min = 0, max = 100_000))]
    pub input: Option<f64>,
    /// Dollars per million output tokens.
    #[schemars(range(min = 0, max = 100_000))]
    pub output: Option<f64>,
    /// Dollars per million tokens read from the cache. The default is the input price.
    #[schemars(range(min = 0, max = 100_000))]
    pub cache_read: Option<f64>,
    /// Dollars per million tokens written to the cache. The default is the input price.
    #[schemars(range(min = 0, max = 100_000))]
    pub cache_write: Option<f64>,
    /// Prices for long prompts. Each has `above`, a number of prompt tokens, and its own `input`, `output`,
    /// `cache_read` and `cache_write`, which then apply to the whole request.
    pub tiers: Vec<PriceTier>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PriceTier {
    /// The tier applies to a prompt of more than this many tokens.
    #[schemars(range(max = 100_000_000))]
    pub above: u64,
    /// Dollars per million input tokens.
    #[schemars(range(min = 0, max = 100_000))]
    pub input: f64,
    /// Dollars per million output tokens.
    #[schemars(range(min = 0, max = 100_000))]
    pub output: f64,
    /// Dollars per million tokens read from the cache. The default is the tier's input price.
    #[schemars(range(min = 0, max = 100_000))]
    pub cache_read: Option<f64>,
    /// Dollars per million tokens written to the cache. The default is the tier's input price.
    #[schemars(range(min = 0, max = 100_000))]
    pub cache_write: Option<f64>,
}
