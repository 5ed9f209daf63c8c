//! OpenCode's side. Whatever the real model, it is configured to speak Anthropic's Messages protocol.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::transcript::{ToolDefinition, ToolResult, Transcript};
use super::wire::ToolUse;
use crate::domain::Usage;

/// Added to the arguments of every tool call. All sessions share one connection to the tool server,
/// and nothing else in a call says whose it is. No model ever sees it.
pub const TICKET_ARGUMENT: &str = "ticket";

/// The parts of OpenCode's request that the gateway uses.
#[derive(Deserialize)]
pub struct SessionRequest {
    #[serde(default)]
    system: Content,
    #[serde(default)]
    tools: Vec<OfferedTool>,
    messages: Vec<Message>,
}

#[derive(Deserialize)]
struct OfferedTool {
    name: String,
    #[serde(default)]
    description: String,
    input_schema: Value,
}

#[derive(Deserialize)]
struct Message {
    content: Content,
}

/// A string, or a list of blocks.
#[derive(Default, Deserialize)]
struct Content(Value);

impl Content {
    fn blocks(self) -> Vec<Value> {
        match self.0 {
            Value::Array(blocks) => blocks.into_iter().filter(Value::is_object).collect(),
            Value::String(text) => vec![json!({"text": text})],
            _ => Vec::new(),
        }
    }

    fn texts(self) -> Vec<String> {
        let texts = self
            .blocks()
            .into_iter()
            .filter_map(|mut block| match block["text"].take() {
                Value::String(text) => Some(text),
                _ => None,
            });
        texts.collect()
    }
}

impl SessionRequest {
    /// A session's first message has two parts. A `run` child's has one, joined by the separator.
    pub fn into_opening(self, separator: &str) -> Transcript {
        let first = self.messages.into_iter().next();
        let parts = first
            .map(|message| message.content.texts())
            .unwrap_or_default();
        let parts: Vec<&str> = parts
            .iter()
            .flat_map(|part| part.split(separator.trim()))
            .map(str::trim)
            .collect();
        let (shared, role) = match parts.as_slice() {
            [shared, role @ ..] if !role.is_empty() => (*shared, role),
            only => ("", only),
        };
        let tools = self.tools.into_iter().map(|tool| ToolDefinition {
            name: tool.name,
            description: tool.description,
            schema: tool.input_schema,
        });
        Transcript {
            system: without_surroundings(&self.system.texts().join("\n")),
            tools: tools.collect(),
            shared: shared.to_owned(),
            role: role.join("\n\n"),
            entries: Vec::new(),
        }
    }

    /// By the id that the call had in our reply.
    pub fn into_results(self) -> HashMap<String, ToolResult> {
        let blocks = self
            .messages
            .into_iter()
            .flat_map(|message| message.content.blocks());
        let results = blocks.filter_map(|mut block| {
            let id = block["tool_use_id"].as_str()?.to_owned();
            let text = Content(block["content"].take()).texts().join("\n");
            Some((
                id,
                ToolResult {
                    text,
                    failed: block["is_error"] == true,
                },
            ))
        });
        results.collect()
    }
}

/// OpenCode appends a made-up model name and its own empty directory. They would mislead the model,
/// and keep one run from reading another's cache. Only the date is of use.
fn without_surroundings(system: &str) -> String {
    let Some((ours, appended)) = system.rsplit_once("You are powered by the model named") else {
        return system.to_owned();
    };
    let mut lines = appended.lines().map(str::trim);
    let date = lines.find(|line| line.starts_with("Today's date:"));
    format!("{ours}{}", date.unwrap_or_default())
}

/// What OpenCode is told of an answer. With no call in it, it ends the session's work.
#[derive(Debug, Clone, Default)]
pub struct SessionReply {
    pub id: u32,
    pub text: String,
    pub calls: Vec<ToolUse>,
    pub usage: Usage,
}

impl SessionReply {
    /// Ours, since some providers use the same ids in every answer.
    pub fn call_id(&self, position: usize) -> String {
        format!("call_{}_{position}", self.id)
    }

    pub fn events(&self, ticket: &str) -> String {
        let mut blocks = Vec::new();
        if !self.text.trim().is_empty() {
            blocks.push((
                json!({"type": "text", "text": ""}),
                json!({"type": "text_delta", "text": self.text}),
            ));
        }
        for (position, call) in self.calls.iter().enumerate() {
            // OpenCode tells the model what is wrong with arguments that do not parse.
            let arguments = call.input().map_or_else(
                || call.arguments.clone(),
                |mut input| {
                    input.insert(TICKET_ARGUMENT.to_owned(), json!(ticket));
                    Value::Object(input).to_string()
                },
            );
            blocks.push((
                json!({"type": "tool_use", "id": self.call_id(position), "name": call.name, "input": {}}),
                json!({"type": "input_json_delta", "partial_json": arguments}),
            ));
        }
        let usage = json!({
            "input_tokens": self.usage.input,
            "output_tokens": self.usage.output,
            "cache_read_input_tokens": self.usage.cache_read,
            "cache_creation_input_tokens": self.usage.cache_write,
        });
        let message = json!({"id": format!("msg_{}", self.id), "type": "message", "role": "assistant", "content": [], "usage": usage});
        let mut events = vec![json!({"type": "message_start", "message": message})];
        for (index, (start, delta)) in blocks.into_iter().enumerate() {
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": start}),
            );
            events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        let stop_reason = if self.calls.is_empty() {
            "end_turn"
        } else {
            "tool_use"
        };
        events.push(
            json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
        );
        events.push(json!({"type": "message_stop"}));
        let frames = events.iter().map(|event| {
            format!(
                "event: {}\ndata: {event}\n\n",
                event["type"].as_str().unwrap_or_default()
            )
        });
        frames.collect()
    }
}
