//! OpenAI's Responses protocol, with nothing stored at the provider.

use serde_json::{Value, json};

use super::{
    ModelAnswer, ModelRequest, StopReason, StreamProgress, StreamReader, ToolUse, arguments_text,
    call_id, list, text,
};
use crate::agent::gateway::fault::ProviderError;
use crate::agent::gateway::transcript::TranscriptEntry;

pub fn write(request: &ModelRequest, body: &mut Value) {
    let conversation = request.conversation;
    body["max_output_tokens"] = json!(request.max_output);
    if body.get("store").is_none() {
        body["store"] = json!(false);
    }
    if !conversation.tools.is_empty() {
        // Strict is the default here, and would make every optional argument a required one.
        let tools = conversation.tools.iter().map(|tool| {
            json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.schema, "strict": false})
        });
        body["tools"] = tools.collect();
    }
    let mut input = Vec::new();
    if !conversation.system.is_empty() {
        input.push(json!({"role": "system", "content": conversation.system}));
    }
    input.push(json!({"role": "user", "content": request.opening("input_text")}));
    for (index, entry) in conversation.entries.iter().enumerate() {
        match entry {
            TranscriptEntry::Answer { said, .. }
                if index < request.reasoning_from || said.iter().any(is_lost_reasoning) =>
            {
                input.extend(
                    said.iter()
                        .filter(|item| !is_reasoning(item))
                        .map(without_id),
                );
            }
            TranscriptEntry::Answer { said, .. } => input.extend_from_slice(said),
            TranscriptEntry::ToolResult { id, result } => {
                input.push(
                    json!({"type": "function_call_output", "call_id": id, "output": result.text}),
                );
            }
            TranscriptEntry::Note(note) => input
                .push(json!({"role": "user", "content": [{"type": "input_text", "text": note}]})),
        }
    }
    body["input"] = Value::Array(input);
}

fn is_reasoning(item: &Value) -> bool {
    item["type"] == "reasoning"
}

/// Without its encrypted content it refers to something that the provider did not store.
fn is_lost_reasoning(item: &Value) -> bool {
    is_reasoning(item) && text(&item["encrypted_content"]).is_empty()
}

/// An item's id ties it to the reasoning before it.
fn without_id(item: &Value) -> Value {
    let mut item = item.clone();
    if let Some(fields) = item.as_object_mut() {
        fields.shift_remove("id");
    }
    item
}

/// Finished output items. Each repeats all of its deltas, so those are not read.
#[derive(Default)]
pub struct ResponseItems(Vec<Value>);

impl StreamReader for ResponseItems {
    fn event(&mut self, event: &Value, progress: &mut StreamProgress) -> Result<(), ProviderError> {
        match text(&event["type"]) {
            // `response.created` may come before the prompt has been processed.
            "response.output_item.added" => progress.begun = true,
            "response.output_item.done" => self.0.push(event["item"].clone()),
            "response.completed" | "response.incomplete" | "response.failed" => {
                return self.whole(&event["response"], progress);
            }
            _ if !event["error"].is_null() => return Err(ProviderError::of_event(&event["error"])),
            "error" => return Err(ProviderError::of_event(event)),
            _ => progress.add_output(&event["delta"]),
        }
        Ok(())
    }

    fn whole(
        &mut self,
        response: &Value,
        progress: &mut StreamProgress,
    ) -> Result<(), ProviderError> {
        if self.0.is_empty() {
            self.0 = list(&response["output"]).to_vec();
        }
        let mut parts = self.0.iter().flat_map(|item| list(&item["content"]));
        progress.ending = match text(&response["incomplete_details"]["reason"]) {
            "content_filter" => Some(StopReason::Refused),
            _ if parts.any(|part| part["type"] == "refusal") => Some(StopReason::Refused),
            "" if self.0.is_empty()
                && response.get("status").or(response.get("usage")).is_none() =>
            {
                None
            }
            "" => Some(StopReason::Finished),
            _ => Some(StopReason::OutputLimit),
        };
        progress.count_inclusive(
            &response["usage"],
            ["input_tokens", "input_tokens_details", "output_tokens"],
        );
        if !response["error"].is_null() {
            return Err(ProviderError::of_event(&response["error"]));
        }
        if response["status"] == "failed" {
            // Azure gives the reason in an event that follows.
            (progress.failed, progress.ending) = (true, None);
        }
        progress.closed = progress.ending.is_some();
        progress.begun |= progress.closed;
        Ok(())
    }

    fn answer(self: Box<Self>, cut: bool) -> ModelAnswer {
        let mut answer = ModelAnswer {
            cut,
            ..ModelAnswer::default()
        };
        for mut item in self.0 {
            match text(&item["type"]) {
                "message" => {
                    let words: String = list(&item["content"])
                        .iter()
                        .map(|part| text(&part["text"]))
                        .collect();
                    if words.trim().is_empty() {
                        continue;
                    }
                    answer.text.push_str(&words);
                }
                "function_call" => {
                    let call = ToolUse {
                        id: call_id(&item["call_id"]),
                        name: text(&item["name"]).to_owned(),
                        arguments: arguments_text(&item["arguments"]),
                    };
                    if cut && call.is_half_written() {
                        break;
                    }
                    item["call_id"] = json!(call.id);
                    answer.calls.push(call);
                }
                "reasoning" => {}
                _ => continue,
            }
            answer.said.push(item);
        }
        // Reasoning is refused without the item that followed it.
        while answer.said.pop_if(|item| is_reasoning(item)).is_some() {}
        answer
    }
}
