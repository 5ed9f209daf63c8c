//! OpenAI's Chat Completions protocol, as compatible servers speak it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    ModelAnswer, ModelRequest, StopReason, StreamProgress, StreamReader, ToolUse, arguments_text,
    call_id, count, extend, list, mark, text,
};
use crate::agent::gateway::fault::{ErrorCause, ProviderError};
use crate::agent::gateway::transcript::TranscriptEntry;

/// Servers that send reasoning need it back between tool calls, in the field that it came in.
const REASONING_TEXTS: [&str; 2] = ["reasoning_content", "reasoning"];
const REASONING_LISTS: [&str; 2] = ["reasoning_details", "thinking_blocks"];
/// Gemini refuses a tool call with no signature. It takes this in place of one that it cannot check.
const NO_THOUGHT_SIGNATURE: &str = "skip_thought_signature_validator";

pub fn write(request: &ModelRequest, body: &mut Value) {
    let conversation = request.conversation;
    body[request.model.max_tokens_field.as_str()] = json!(request.max_output);
    if body.get("stream_options").is_none() {
        body["stream_options"] = json!({"include_usage": true});
    }
    if !conversation.tools.is_empty() {
        let functions = conversation.tools.iter().map(|tool| json!({"name": tool.name, "description": tool.description, "parameters": tool.schema}));
        body["tools"] = functions
            .map(|function| json!({"type": "function", "function": function}))
            .collect();
    }
    let mut messages = Vec::new();
    if !conversation.system.is_empty() {
        messages.push(json!({"role": "system", "content": conversation.system}));
    }
    // Every server takes a string, and not every one a list of parts.
    let opening = match conversation.shared.as_str() {
        "" => json!(conversation.role),
        _ => Value::Array(request.opening("text")),
    };
    messages.push(json!({"role": "user", "content": opening}));
    for (index, entry) in conversation.entries.iter().enumerate() {
        let content = |words: &str| {
            if !request.marks_entry(index) {
                return json!(words);
            }
            let mut part = json!({"type": "text", "text": words});
            mark(&mut part);
            json!([part])
        };
        match entry {
            TranscriptEntry::Answer { said, .. } if index < request.reasoning_from => {
                messages.extend(said.iter().map(without_reasoning))
            }
            TranscriptEntry::Answer { said, .. } => messages.extend_from_slice(said),
            TranscriptEntry::ToolResult { id, result } => {
                messages.push(
                    json!({"role": "tool", "tool_call_id": id, "content": content(&result.text)}),
                );
            }
            // Mistral refuses a user's message straight after a tool's.
            TranscriptEntry::Note(note) => match messages.last_mut() {
                Some(last) if last["role"] == "tool" => {
                    append(&mut last["content"], content(&format!("\n\n{note}")));
                }
                _ => messages.push(json!({"role": "user", "content": content(note)})),
            },
        }
    }
    body["messages"] = Value::Array(messages);
}

/// Each content is a string or a list of parts.
fn append(content: &mut Value, more: Value) {
    let parts = |content: Value| match content {
        Value::Array(parts) => parts,
        text => vec![json!({"type": "text", "text": text})],
    };
    *content = match (content.take(), more) {
        (Value::String(text), Value::String(more)) => Value::String(text + &more),
        (first, more) => Value::Array([parts(first), parts(more)].concat()),
    };
}

fn without_reasoning(message: &Value) -> Value {
    let mut message = message.clone();
    if let Some(fields) = message.as_object_mut() {
        for name in REASONING_TEXTS.into_iter().chain(REASONING_LISTS) {
            fields.shift_remove(name);
        }
    }
    let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut);
    for call in calls.into_iter().flatten() {
        if let Some(signature) = call.pointer_mut("/extra_content/google/thought_signature") {
            *signature = json!(NO_THOUGHT_SIGNATURE);
        }
    }
    message
}

#[derive(Default)]
pub struct ChatMessage {
    text: String,
    reasoning_texts: BTreeMap<&'static str, String>,
    reasoning_lists: BTreeMap<&'static str, Vec<Value>>,
    calls: Vec<PartialToolCall>,
    refused: bool,
}

#[derive(Default)]
struct PartialToolCall {
    index: Option<u64>,
    id: Value,
    name: String,
    arguments: String,
    /// Where some servers sign the reasoning behind a call.
    extra_content: Value,
}

impl ChatMessage {
    fn add(&mut self, delta: &Value) {
        self.text.push_str(text(&delta["content"]));
        self.text.extend(
            list(&delta["content"])
                .iter()
                .map(|part| text(&part["text"])),
        );
        self.refused |= !text(&delta["refusal"]).is_empty();
        for field in REASONING_TEXTS {
            // DeepSeek wants even an empty one back.
            if let Some(piece) = delta[field].as_str() {
                self.reasoning_texts
                    .entry(field)
                    .or_default()
                    .push_str(piece);
            }
        }
        for field in REASONING_LISTS {
            for piece in list(&delta[field]) {
                join_block(self.reasoning_lists.entry(field).or_default(), piece);
            }
        }
        list(&delta["tool_calls"])
            .iter()
            .for_each(|call| self.add_call(call));
    }

    /// Some servers give no index, or the same one for every call, so a new id also starts a call.
    fn add_call(&mut self, fragment: &Value) {
        let (index, id, function) = (
            fragment["index"].as_u64(),
            &fragment["id"],
            &fragment["function"],
        );
        let name = text(&function["name"]);
        let known = self.calls.iter().rposition(|call| match (text(id), index) {
            ("", None) => name.is_empty(),
            ("", _) => call.index == index,
            _ => call.index == index && (call.id == *id || name.is_empty()),
        });
        let position = known.unwrap_or_else(|| {
            self.calls.push(PartialToolCall {
                index,
                id: id.clone(),
                ..PartialToolCall::default()
            });
            self.calls.len() - 1
        });
        let call = &mut self.calls[position];
        if call.name.is_empty() {
            name.clone_into(&mut call.name);
        }
        call.arguments
            .push_str(&arguments_text(&function["arguments"]));
        if let Some(extra) = fragment.get("extra_content") {
            call.extra_content = extra.clone();
        }
    }
}

/// A piece continues the last block of reasoning until a signature or encrypted data ends that.
fn join_block(blocks: &mut Vec<Value>, piece: &Value) {
    let Some(fields) = piece.as_object() else {
        return;
    };
    let continued = blocks.last_mut().filter(|last| {
        let is_sealed = !text(&last["signature"]).is_empty() || !last["data"].is_null();
        !is_sealed && last["type"] == piece["type"] && last["index"] == piece["index"]
    });
    let Some(last) = continued else {
        return blocks.push(piece.clone());
    };
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        match name.as_str() {
            "text" | "summary" | "thinking" => extend(last, name, text(value)),
            _ => last[name] = value.clone(),
        }
    }
}

impl StreamReader for ChatMessage {
    fn event(&mut self, event: &Value, progress: &mut StreamProgress) -> Result<(), ProviderError> {
        // Gemini wraps an error in a list.
        let event = event.get(0).unwrap_or(event);
        let choice = &event["choices"][0];
        if let Some(error) = [&event["error"], &event["errors"][0], &choice["error"]]
            .into_iter()
            .find(|error| !error.is_null())
        {
            return Err(ProviderError::of_event(error));
        }
        progress.begun |= choice.is_object();
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        progress.add_output(delta);
        self.add(delta);
        progress.ending = match text(&choice["finish_reason"]) {
            "" => progress.ending,
            "error" => {
                return Err(ProviderError::new(
                    ErrorCause::ServerError,
                    "the answer ended in an error",
                ));
            }
            reason if reason.to_lowercase().contains("malformed_function_call") => {
                return Err(ProviderError::new(ErrorCause::BadToolCall, reason));
            }
            // Gemini adds the cause, as in "content_filter: PROHIBITED_CONTENT".
            reason if reason.starts_with("content_filter") || reason == "refusal" => {
                Some(StopReason::Refused)
            }
            _ if self.refused => Some(StopReason::Refused),
            "length" => Some(StopReason::OutputLimit),
            _ => Some(StopReason::Finished),
        };
        let usage = event
            .get("usage")
            .filter(|usage| usage.is_object())
            .unwrap_or(&choice["usage"]);
        progress.count_inclusive(
            usage,
            [
                "prompt_tokens",
                "prompt_tokens_details",
                "completion_tokens",
            ],
        );
        // Some providers bill reasoning as output, and count it only in the total.
        if let (Some(output), Some(total), Some(prompt)) = (
            &mut progress.output,
            count(&usage["total_tokens"]),
            count(&usage["prompt_tokens"]),
        ) {
            *output = total.saturating_sub(prompt).max(*output);
        }
        Ok(())
    }

    fn whole(&mut self, body: &Value, progress: &mut StreamProgress) -> Result<(), ProviderError> {
        self.event(body, progress)?;
        progress.closed = progress.begun;
        Ok(())
    }

    fn answer(self: Box<Self>, cut: bool) -> ModelAnswer {
        let mut answer = ModelAnswer {
            text: self.text,
            cut,
            ..ModelAnswer::default()
        };
        let mut calls_said = Vec::new();
        for PartialToolCall {
            id,
            name,
            arguments,
            extra_content,
            ..
        } in self.calls
        {
            let call = ToolUse {
                id: call_id(&id),
                name,
                arguments,
            };
            if cut && call.is_half_written() {
                break;
            }
            // Servers parse the arguments in the history, and refuse what is not JSON.
            let arguments = if call.is_half_written() {
                "{}"
            } else {
                &call.arguments
            };
            let mut said = json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}});
            if !extra_content.is_null() {
                said["extra_content"] = extra_content;
            }
            calls_said.push(said);
            answer.calls.push(call);
        }
        if answer.text.trim().is_empty() && calls_said.is_empty() {
            return answer;
        }
        let mut message = json!({"role": "assistant", "content": answer.text});
        for (field, reasoning) in self.reasoning_texts {
            message[field] = Value::String(reasoning);
        }
        for (field, values) in self
            .reasoning_lists
            .into_iter()
            .chain([("tool_calls", calls_said)])
        {
            if !values.is_empty() {
                message[field] = Value::Array(values);
            }
        }
        answer.said.push(message);
        answer
    }
}
