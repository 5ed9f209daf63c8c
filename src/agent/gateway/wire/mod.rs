//! The providers' three protocols: how a conversation is written to each, and an answer read back.

mod anthropic;
mod chat;
mod responses;

use serde_json::{Map, Value, json};

use super::fault::ProviderError;
use super::transcript::Transcript;
use crate::config::{Caching, Effort, Model, Protocol};
use crate::domain::Usage;

/// Everything that decides a request's body.
pub struct ModelRequest<'a> {
    pub model: &'a Model,
    pub conversation: &'a Transcript,
    pub max_output: u64,
    /// Replaces the effort in the model's `request`.
    pub effort: Option<Effort>,
    pub marks: CacheBreakpoints,
    pub cache_key: Option<&'a str>,
    /// Leaves the reasoning out of this many entries, after the provider has refused it.
    pub reasoning_from: usize,
}

/// Where the cache is read and written: three breakpoints at most, of the four allowed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CacheBreakpoints {
    pub shared: bool,
    /// After this many entries, where an earlier request wrote.
    pub earlier: Option<usize>,
    pub tail: bool,
}

/// How far an answer has come.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct StreamProgress {
    /// The prompt has been processed, so its prefix is in the cache.
    pub begun: bool,
    pub ending: Option<StopReason>,
    /// The protocol's last event has arrived.
    pub closed: bool,
    /// Without output.
    pub prompt: Option<Usage>,
    /// The provider's count, unless more output has arrived since.
    pub output: Option<u64>,
    /// The bytes of output so far. No token is shorter than a byte.
    pub arrived: u64,
    /// What the provider says that the request cost.
    pub stated_usd: Option<f64>,
    /// The provider has said that the answer ends in an error.
    pub failed: bool,
    /// The provider turned the request away, or never got it.
    pub unbilled: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StopReason {
    Finished,
    OutputLimit,
    Refused,
    ContextFull,
}

#[derive(Debug, Clone, Default)]
pub struct ModelAnswer {
    pub text: String,
    /// Without one that the output limit cut in half.
    pub calls: Vec<ToolUse>,
    /// For the history. Empty when there is neither text nor a call, which providers refuse to get back.
    pub said: Vec<Value>,
    pub cut: bool,
}

#[derive(Debug, Clone)]
pub struct ToolUse {
    pub id: String,
    pub name: String,
    pub arguments: String,
}

pub trait StreamReader: Send {
    fn event(&mut self, event: &Value, progress: &mut StreamProgress) -> Result<(), ProviderError>;
    /// For a server that answers with plain JSON although it was asked to stream.
    fn whole(&mut self, body: &Value, progress: &mut StreamProgress) -> Result<(), ProviderError>;
    fn answer(self: Box<Self>, cut: bool) -> ModelAnswer;
}

pub fn url(model: &Model) -> String {
    let base = &model.provider.base_url;
    match model.provider.protocol {
        Protocol::Anthropic => format!("{base}/messages"),
        Protocol::AnthropicVertex => format!("{base}/{}:streamRawPredict", model.name),
        Protocol::OpenaiChat => format!("{base}/chat/completions"),
        Protocol::OpenaiResponses => format!("{base}/responses"),
    }
}

pub fn reader(protocol: Protocol) -> Box<dyn StreamReader> {
    match protocol {
        Protocol::Anthropic | Protocol::AnthropicVertex => {
            Box::<anthropic::ContentBlocks>::default()
        }
        Protocol::OpenaiChat => Box::<chat::ChatMessage>::default(),
        Protocol::OpenaiResponses => Box::<responses::ResponseItems>::default(),
    }
}

impl ModelRequest<'_> {
    pub fn body(&self) -> Value {
        let mut body = Value::Object(self.model.request.clone());
        if let (Some(effort), Some(field)) = (self.effort, self.model.effort_field())
            && let Some(own_effort) = body.pointer_mut(field)
        {
            *own_effort = json!(effort);
        }
        match self.model.provider.protocol {
            Protocol::AnthropicVertex => body["anthropic_version"] = json!("vertex-2023-10-16"),
            _ => body["model"] = json!(self.model.name),
        }
        body["stream"] = json!(true);
        match self.model.provider.protocol {
            Protocol::Anthropic | Protocol::AnthropicVertex => anthropic::write(self, &mut body),
            Protocol::OpenaiChat => chat::write(self, &mut body),
            Protocol::OpenaiResponses => responses::write(self, &mut body),
        }
        if let (Caching::Openai | Caching::OpenaiExplicit, Some(key)) =
            (self.model.cache, self.cache_key)
        {
            body["prompt_cache_key"] = json!(key);
        }
        // The implicit breakpoint writes the tail, and is also what finds an earlier tail.
        if self.model.cache == Caching::OpenaiExplicit
            && !self.marks.tail
            && self.marks.earlier.is_none()
        {
            body["prompt_cache_options"] = json!({"mode": "explicit"});
        }
        body
    }

    /// The parts of the first message.
    fn opening(&self, text_type: &str) -> Vec<Value> {
        let Transcript { shared, role, .. } = self.conversation;
        let mut first = json!({"type": text_type, "text": shared});
        match self.model.cache {
            Caching::Anthropic if self.marks.shared => mark(&mut first),
            Caching::OpenaiExplicit if self.marks.shared => {
                first["prompt_cache_breakpoint"] = json!({"mode": "explicit"});
            }
            _ => {}
        }
        let parts = [first, json!({"type": text_type, "text": role})];
        parts
            .into_iter()
            .filter(|part| part["text"] != "")
            .collect()
    }

    /// Whether the entry gets a `cache_control` mark.
    fn marks_entry(&self, index: usize) -> bool {
        let is_last = index + 1 == self.conversation.entries.len();
        self.model.cache == Caching::Anthropic
            && (self.marks.earlier == Some(index + 1) || self.marks.tail && is_last)
    }
}

impl StreamProgress {
    pub fn unbilled() -> Self {
        Self {
            unbilled: true,
            ..Self::default()
        }
    }

    /// What is known, and the worst case for the rest. `likely_prompt` is our own estimate.
    pub fn usage(&self, worst: Usage, likely_prompt: u64) -> Usage {
        if self.unbilled {
            return Usage::default();
        }
        if self.failed {
            // A provider that gives up cannot bill output that it never made.
            let estimate = Usage {
                input: worst.prompt().min(likely_prompt * 4 / 3),
                ..Usage::default()
            };
            return Usage {
                output: self.output.unwrap_or(self.arrived.min(worst.output)),
                ..self.prompt.unwrap_or(estimate)
            };
        }
        let is_final = self.ending.is_some() || self.closed;
        Usage {
            output: self.output.filter(|_| is_final).unwrap_or(worst.output),
            ..self.prompt.unwrap_or(worst)
        }
    }

    /// Counts the text in a piece of the answer.
    fn add_output(&mut self, piece: &Value) {
        match piece {
            Value::String(text) if !text.is_empty() => {
                self.arrived += text.len() as u64;
                self.output = None;
            }
            Value::Array(items) => items.iter().for_each(|item| self.add_output(item)),
            Value::Object(fields) => {
                let content = fields
                    .iter()
                    .filter(|(name, _)| !["role", "type"].contains(&name.as_str()));
                content.for_each(|(_, value)| self.add_output(value));
            }
            _ => {}
        }
    }

    /// OpenAI's prompt count includes what was read from the cache and written to it.
    fn count_inclusive(&mut self, usage: &Value, [prompt, details, output]: [&str; 3]) {
        self.count_cost(usage);
        // Some servers send zeros where they have no count.
        let Some(total) = count(&usage[prompt]).filter(|&total| total > 0) else {
            return;
        };
        // Moonshot and DeepSeek have places of their own.
        let cached = [
            &usage[details]["cached_tokens"],
            &usage["cached_tokens"],
            &usage["prompt_cache_hit_tokens"],
        ];
        let cache_read = cached.into_iter().filter_map(count).max().unwrap_or(0);
        // A count that is smaller than its cached part does not include it.
        let uncached = total.checked_sub(cache_read).unwrap_or(total);
        let cache_write = count(&usage[details]["cache_write_tokens"])
            .unwrap_or(0)
            .min(uncached);
        self.prompt = Some(Usage {
            input: uncached - cache_write,
            output: 0,
            cache_read,
            cache_write,
        });
        self.output = count(&usage[output]);
    }

    /// With a key of the customer's own, OpenRouter's `cost` is only its fee.
    fn count_cost(&mut self, usage: &Value) {
        let dollars = |value: &Value| value.as_f64().filter(|usd| *usd >= 0.0);
        let upstream = match usage["is_byok"] == true {
            true => dollars(&usage["cost_details"]["upstream_inference_cost"]),
            false => Some(0.0),
        };
        if let (Some(cost), Some(upstream)) = (dollars(&usage["cost"]), upstream) {
            self.stated_usd = Some(cost + upstream);
        }
    }
}

impl ToolUse {
    /// `None` unless the arguments are a JSON object. No arguments at all are an empty one.
    pub fn input(&self) -> Option<Map<String, Value>> {
        match self.arguments.trim() {
            "" => Some(Map::new()),
            arguments => serde_json::from_str(arguments).ok(),
        }
    }

    fn is_half_written(&self) -> bool {
        self.arguments.trim().is_empty() || self.input().is_none()
    }
}

fn mark(block: &mut Value) {
    block["cache_control"] = json!({"type": "ephemeral"});
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A token count. One beyond any context is no count, and would overflow a sum.
fn count(value: &Value) -> Option<u64> {
    value
        .as_u64()
        .filter(|&tokens| tokens <= u64::from(u32::MAX))
}

/// Adds a streamed fragment to a text field of an object.
fn extend(object: &mut Value, field: &str, fragment: &str) {
    match &mut object[field] {
        Value::String(text) => text.push_str(fragment),
        other => *other = json!(fragment),
    }
}

/// Some servers send arguments as an object, not as its text.
fn arguments_text(arguments: &Value) -> String {
    match arguments {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The provider's id of a call, or one of ours where it gave none.
fn call_id(given: &Value) -> String {
    match text(given) {
        "" => format!("call_{}", super::random_token()),
        id => id.to_owned(),
    }
}
