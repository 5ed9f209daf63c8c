//! Reads a company's discovery document, `/.well-known/opencode`, as an operator's configuration.
//!
//! The document is written for OpenCode, and may also name plugins, commands, files and variables.
//! Only providers and models are read, and the sign-in token is the only value that is filled in.

use serde_json::{Map, Value, json};
use url::{Host, Url};

use super::SettingsFile;
use super::file::CLASSES;
use super::formats::{is_slug, is_variable};
use super::source::quoted;
use super::store::BUILT_IN;
use crate::domain::{SetupError, clean_text};

/// The start of the names under which the document's credentials join the environment.
pub const LOGIN_VARIABLE: &str = "TRIBUNAL_LOGIN_CREDENTIAL_";
/// As in the presets: the budget reserves a request's whole output limit.
const MOST_OUTPUT: u64 = 32_000;

/// The address of a company's sign-in, and the other hosts that may receive its token.
#[derive(Clone)]
pub struct Company {
    /// Without a trailing slash.
    pub url: String,
    pub allowed_hosts: Vec<String>,
}

pub struct Discovery {
    company: Company,
    /// The variable that may hold the token.
    pub variable: String,
    /// The command that prints the token.
    pub command: Vec<String>,
    document: Value,
}

/// Where the rest of the document is, which only those who have signed in may read.
pub struct RemoteConfig {
    pub url: String,
    pub headers: Vec<(String, String)>,
}

pub struct CompanySettings {
    pub file: SettingsFile,
    pub variables: Vec<(String, String)>,
    /// Why each provider that cannot be used was left out.
    pub left_out: Vec<String>,
}

fn secure_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok().filter(|_| !text.contains('{'))?;
    let is_loopback = match url.host()? {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    };
    (url.scheme() == "https" || url.scheme() == "http" && is_loopback).then_some(url)
}

impl Company {
    pub fn new(url: &str, allowed_hosts: Vec<String>) -> Result<Self, SetupError> {
        let is_plain =
            |url: &Url| url.username().is_empty() && url.query().or(url.fragment()).is_none();
        let url = secure_url(url.trim()).filter(is_plain).ok_or_else(|| {
            SetupError::new("The sign-in's address must be a URL that begins with https:// and has no user or query.")
        })?;
        let url = url.as_str().trim_end_matches('/');
        Ok(Self {
            url: url.trim_end_matches("/.well-known/opencode").to_owned(),
            allowed_hosts,
        })
    }

    pub fn document_url(&self) -> String {
        format!("{}/.well-known/opencode", self.url)
    }

    /// That the token may go to this address.
    fn check_address(&self, address: &Value) -> Result<String, String> {
        let text = address.as_str().unwrap_or_default();
        let url = secure_url(text).ok_or("it has no plain https:// address")?;
        let is_own = Url::parse(&self.url).is_ok_and(|own| own.origin() == url.origin());
        let host = url.authority();
        let mut allowed = self.allowed_hosts.iter();
        match is_own || allowed.any(|allowed| allowed.trim().eq_ignore_ascii_case(host)) {
            true => Ok(text.to_owned()),
            false => Err(format!(
                "it is on another host. To trust that host, pass `--allow-host {host}` to `tribunal login`, or add it to TRIBUNAL_LOGIN_HOSTS"
            )),
        }
    }
}

impl Discovery {
    pub fn parse(company: &Company, bytes: &[u8]) -> Result<Self, SetupError> {
        let document: Value = serde_json::from_str(&clean_text(bytes)).unwrap_or_default();
        let auth = &document["auth"];
        let variable = auth["env"].as_str().filter(|name| is_variable(name)).ok_or_else(|| {
            SetupError(format!(
                "{} is not a discovery document, which is JSON with `auth.env` and `config`. Check the address.",
                company.document_url()
            ))
        })?;
        Ok(Self {
            company: company.clone(),
            variable: variable.to_owned(),
            command: serde_json::from_value(auth["command"].clone()).unwrap_or_default(),
            document,
        })
    }

    pub fn remote_config(&self, token: &str) -> Result<Option<RemoteConfig>, SetupError> {
        let remote = &self.document["remote_config"];
        if remote.is_null() {
            return Ok(None);
        }
        let read = || {
            Ok(Some(RemoteConfig {
                url: self.company.check_address(&remote["url"])?,
                headers: self.headers(remote, token)?,
            }))
        };
        read().map_err(|why: String| {
            SetupError(format!(
                "The `remote_config` of {} cannot be used: {why}.",
                self.company.url
            ))
        })
    }

    pub fn add_remote_config(&mut self, remote: Value) {
        let config = remote.get("config").cloned().unwrap_or(remote);
        merge(&mut self.document["config"], config);
    }

    pub fn settings(&self, token: &str) -> Result<CompanySettings, SetupError> {
        let config = &self.document["config"];
        let lists = |key: &str, name: &str| Some(config[key].as_array()?.contains(&json!(name)));
        let mut file = json!({"providers": {}, "models": {}});
        let (mut variables, mut left_out) = (Vec::new(), Vec::new());
        for (name, provider) in entries(&config["provider"]) {
            if lists("enabled_providers", name) == Some(false)
                || lists("disabled_providers", name) == Some(true)
            {
                continue;
            }
            match self.provider(name, provider, token, &mut variables) {
                Ok(settings) => file["providers"][name] = settings,
                Err(why) => {
                    left_out.push(format!("The provider {} is left out: {why}.", quoted(name)));
                    continue;
                }
            }
            for (key, model) in entries(&provider["models"]) {
                let id = format!("{name}/{}", model["id"].as_str().unwrap_or(key));
                file["models"][id] = model_settings(model);
            }
        }
        // Without a route, a key of the developer's own would choose the provider.
        file["routing"] = routing(config, &file).ok_or_else(|| {
            let problem = format!(
                "{} offers no model that Tribunal can call.",
                self.company.url
            );
            SetupError([&[problem], &left_out[..]].concat().join(" "))
        })?;
        let text = toml::to_string(&file).expect("it holds only tables, text and numbers");
        Ok(CompanySettings {
            file: SettingsFile::new(self.company.document_url(), text),
            variables,
            left_out,
        })
    }

    fn provider(
        &self,
        name: &str,
        provider: &Value,
        token: &str,
        variables: &mut Vec<(String, String)>,
    ) -> Result<Value, String> {
        if !is_slug(name, "_-") || name != name.to_lowercase() {
            return Err(
                "its name may hold only lower-case letters, digits, `-` and `_`".to_owned(),
            );
        }
        let protocol = match (provider["npm"].as_str(), name) {
            (Some("@ai-sdk/anthropic"), _) | (None, "anthropic") => "anthropic",
            (Some("@ai-sdk/openai"), _) | (None, "openai") => "openai-responses",
            (
                None,
                "google" | "google-vertex" | "google-vertex-anthropic" | "amazon-bedrock" | "azure",
            ) => "",
            (Some("@ai-sdk/openai-compatible" | "@openrouter/ai-sdk-provider") | None, _) => {
                "openai-chat"
            }
            _ => "",
        };
        if protocol.is_empty() {
            return Err("Tribunal does not support its protocol".to_owned());
        }
        let options = &provider["options"];
        let base_url = self.company.check_address(&options["baseURL"])?;
        // Empty text keeps a preset's variables, and so the developer's own key and address, out of it.
        let mut settings = json!({"protocol": protocol, "base_url": base_url, "base_url_env": "", "api_key_env": ""});
        for (header, _) in BUILT_IN.children(&["providers", name, "optional_header_env"]) {
            settings["optional_header_env"][header] = json!("");
        }
        settings["api_key_header"] = json!(if protocol == "anthropic" {
            "x-api-key"
        } else {
            "authorization"
        });
        let mut as_variable = |value: String| {
            let variable = format!("{LOGIN_VARIABLE}{}", variables.len());
            variables.push((variable.clone(), value));
            json!(variable)
        };
        if let Some(key) = options["apiKey"]
            .as_str()
            .filter(|key| !key.trim().is_empty())
        {
            settings["api_key_env"] = as_variable(self.fill_in(key, token)?);
        }
        for (header, value) in self.headers(options, token)? {
            let mut words = ["key", "token", "secret", "auth"].into_iter();
            match value.contains(token) || words.any(|word| header.contains(word)) {
                true if value.trim().is_empty() => {}
                true => settings["header_env"][header] = as_variable(value),
                false => settings["headers"][header] = json!(value),
            }
        }
        Ok(settings)
    }

    fn headers(&self, holder: &Value, token: &str) -> Result<Vec<(String, String)>, String> {
        let texts =
            entries(&holder["headers"]).filter_map(|(name, value)| Some((name, value.as_str()?)));
        texts
            .map(|(name, value)| Ok((name.to_lowercase(), self.fill_in(value, token)?)))
            .collect()
    }

    fn fill_in(&self, text: &str, token: &str) -> Result<String, String> {
        let placeholder = format!("{{env:{}}}", self.variable);
        let rest = text.replace(&placeholder, "");
        match rest.contains("{env:") || rest.contains("{file:") {
            true => Err(format!(
                "it asks for a file, or for a variable other than {}",
                self.variable
            )),
            false => Ok(text.replace(&placeholder, token)),
        }
    }
}

fn entries(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}

fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over,
    }
}

fn model_settings(model: &Value) -> Value {
    let mut settings = json!({});
    let limit = |name: &str| {
        model["limit"][name]
            .as_u64()
            .filter(|tokens| (1..=100_000_000).contains(tokens))
    };
    if let Some(context) = limit("input").or(limit("context")) {
        settings["context"] = json!(context);
        if let Some(output) = limit("output") {
            settings["max_output"] = json!(output.min(MOST_OUTPUT).min(context.div_ceil(2)));
        }
    }
    let rates = ["input", "output", "cache_read", "cache_write"].into_iter();
    let price: Map<String, Value> = rates
        .filter_map(|rate| Some((rate.to_owned(), json!(model["cost"][rate].as_f64()?))))
        .collect();
    if price.contains_key("input") && price.contains_key("output") {
        settings["price"] = Value::Object(price);
    }
    settings
}

/// The document's own choice, or else the defaults of its first provider that has a preset, or else its first model.
fn routing(config: &Value, file: &Value) -> Option<Value> {
    let chosen = |key: &str| {
        let (provider, model) = config[key].as_str()?.split_once('/')?;
        file["providers"].get(provider)?;
        let name = config["provider"][provider]["models"][model]["id"].as_str();
        Some(format!("{provider}/{}", name.unwrap_or(model)))
    };
    if let Some(model) = chosen("model") {
        let light = chosen("small_model").unwrap_or_else(|| model.clone());
        return Some(json!({"top": model, "standard": model, "light": light}));
    }
    let defaults = entries(&file["providers"]).find_map(|(name, _)| {
        let routes = CLASSES.into_iter().map(|class| {
            let model = BUILT_IN.text(&["providers", name, "defaults", class])?;
            Some((class, format!("{name}/{model}")))
        });
        routes.collect::<Option<Value>>()
    });
    defaults.or_else(|| Some(json!({"top": entries(&file["models"]).next()?.0})))
}
