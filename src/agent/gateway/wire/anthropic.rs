//! Anthropic's Messages protocol.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    ModelAnswer, ModelRequest, StopReason, StreamProgress, StreamReader, ToolUse, arguments_text,
    call_id, count, extend, list, mark, text,
};
use crate::agent::gateway::fault::ProviderError;
use crate::agent::gateway::transcript::TranscriptEntry;

pub fn write(request: &ModelRequest, body: &mut Value) {
    let conversation = request.conversation;
    body["max_tokens"] = json!(request.max_output);
    if !conversation.system.is_empty() {
        body["system"] = json!([{"type": "text", "text": conversation.system}]);
    }
    if !conversation.tools.is_empty() {
        let tools = conversation.tools.iter();
        body["tools"] = tools
            .map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema}))
            .collect();
    }
    let mut messages = vec![("user", request.opening("text"))];
    for (index, entry) in conversation.entries.iter().enumerate() {
        let mut block = match entry {
            TranscriptEntry::Answer { said, .. } => {
                let kept = said
                    .iter()
                    .filter(|block| index >= request.reasoning_from || !is_thinking(block));
                messages.push(("assistant", kept.cloned().collect()));
                continue;
            }
            TranscriptEntry::ToolResult { id, result } => {
                json!({"type": "tool_result", "tool_use_id": id, "content": result.text, "is_error": result.failed})
            }
            TranscriptEntry::Note(note) => json!({"type": "text", "text": note}),
        };
        if request.marks_entry(index) {
            mark(&mut block);
        }
        match messages.last_mut() {
            Some(("user", blocks)) => blocks.push(block),
            _ => messages.push(("user", vec![block])),
        }
    }
    body["messages"] = messages
        .into_iter()
        .map(|(role, content)| json!({"role": role, "content": content}))
        .collect();
}

fn is_thinking(block: &Value) -> bool {
    matches!(text(&block["type"]), "thinking" | "redacted_thinking")
}

/// Content blocks by index, each with the tool input streamed for it.
#[derive(Default)]
pub struct ContentBlocks(BTreeMap<u64, (Value, String)>);

impl ContentBlocks {
    fn start(&mut self, index: u64, block: &Value) {
        if block.is_object() {
            self.0.insert(index, (block.clone(), String::new()));
        }
    }

    fn delta(&mut self, index: u64, delta: &Value) {
        let Some((block, input)) = self.0.get_mut(&index) else {
            return;
        };
        input.push_str(text(&delta["partial_json"]));
        for field in ["text", "thinking", "signature"] {
            if let Some(fragment) = delta[field].as_str() {
                extend(block, field, fragment);
            }
        }
    }
}

impl StreamReader for ContentBlocks {
    fn event(&mut self, event: &Value, progress: &mut StreamProgress) -> Result<(), ProviderError> {
        let index = event["index"].as_u64().unwrap_or(0);
        match text(&event["type"]) {
            "message_start" => {
                progress.begun = true;
                count_prompt(&event["message"]["usage"], progress);
            }
            "content_block_start" => self.start(index, &event["content_block"]),
            "content_block_delta" => {
                progress.add_output(&event["delta"]);
                self.delta(index, &event["delta"]);
            }
            "message_delta" => end(&event["delta"]["stop_reason"], &event["usage"], progress),
            "message_stop" => progress.closed = true,
            _ if !event["error"].is_null() => return Err(ProviderError::of_event(&event["error"])),
            _ => {}
        }
        Ok(())
    }

    fn whole(&mut self, body: &Value, progress: &mut StreamProgress) -> Result<(), ProviderError> {
        if !body["content"].is_array() {
            return self.event(body, progress);
        }
        for (index, block) in (0..).zip(list(&body["content"])) {
            self.start(index, block);
        }
        end(&body["stop_reason"], &body["usage"], progress);
        (progress.begun, progress.closed) = (true, true);
        Ok(())
    }

    fn answer(self: Box<Self>, cut: bool) -> ModelAnswer {
        let mut answer = ModelAnswer {
            cut,
            ..ModelAnswer::default()
        };
        for (mut block, streamed) in self.0.into_values() {
            match text(&block["type"]) {
                "text" if text(&block["text"]).trim().is_empty() => continue,
                "text" => answer.text.push_str(text(&block["text"])),
                "tool_use" => {
                    let given_at_once = streamed.is_empty() && block["input"] != json!({});
                    let call = ToolUse {
                        id: call_id(&block["id"]),
                        name: text(&block["name"]).to_owned(),
                        arguments: if given_at_once {
                            arguments_text(&block["input"])
                        } else {
                            streamed
                        },
                    };
                    if cut && call.is_half_written() {
                        break;
                    }
                    block["id"] = json!(call.id);
                    block["input"] = Value::Object(call.input().unwrap_or_default());
                    answer.calls.push(call);
                }
                _ => {}
            }
            answer.said.push(block);
        }
        // A message may not end in thinking.
        while answer.said.pop_if(|block| is_thinking(block)).is_some() {}
        answer
    }
}

fn end(stop_reason: &Value, usage: &Value, progress: &mut StreamProgress) {
    count_prompt(usage, progress);
    progress.count_cost(usage);
    progress.ending = match text(stop_reason) {
        "" => progress.ending,
        "max_tokens" => Some(StopReason::OutputLimit),
        "refusal" => Some(StopReason::Refused),
        "model_context_window_exceeded" => Some(StopReason::ContextFull),
        _ => Some(StopReason::Finished),
    };
    progress.output = count(&usage["output_tokens"]).or(progress.output);
}

/// Later counts are totals, and may repeat, null or leave out the earlier ones.
fn count_prompt(usage: &Value, progress: &mut StreamProgress) {
    let mut prompt = progress.prompt.unwrap_or_default();
    for (field, tokens) in [
        ("input_tokens", &mut prompt.input),
        ("cache_read_input_tokens", &mut prompt.cache_read),
        ("cache_creation_input_tokens", &mut prompt.cache_write),
    ] {
        *tokens = count(&usage[field]).unwrap_or(*tokens);
    }
    if prompt.prompt() > 0 {
        progress.prompt = Some(prompt);
    }
}
