//! The events of `run` and of `serve`, as one type in the form that `run` prints.

use serde_json::{Value, json};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum EventKind {
    /// The tool's name has its prefix.
    ToolEnded(String),
    StepFinished,
    Error(String),
    /// The session has nothing more to do. A `run` child exits instead.
    Idle,
    /// Worth keeping, but it decides nothing.
    Other,
}

#[derive(Debug, Clone)]
pub struct OpenCodeEvent {
    pub kind: EventKind,
    /// `type`, `timestamp`, `sessionID`, and `part` or `error`.
    pub(super) record: Value,
}

impl OpenCodeEvent {
    /// `None` for a line that is cut or is no event.
    pub(super) fn from_run(line: &[u8]) -> Option<Self> {
        Self::from_record(serde_json::from_slice(line).ok()?)
    }

    /// Reads one line of the server's event stream. `None` for all that `run` would not print:
    /// token deltas, parts that are not complete, the prompt's echo and the server's own affairs.
    pub(super) fn from_serve(line: &[u8]) -> Option<Self> {
        let mut event: Value = serde_json::from_slice(line.strip_prefix(b"data:")?).ok()?;
        let mut properties = event.get_mut("properties")?.take();
        let (name, payload) = match event["type"].as_str()? {
            "message.part.updated" => (name_if_complete(&properties["part"])?, Some("part")),
            "session.error" => ("error", Some("error")),
            "session.idle" => ("idle", None),
            _ => return None,
        };
        let mut record = json!({
            "type": name,
            "timestamp": chrono::Utc::now().timestamp_millis(),
            "sessionID": properties["sessionID"].as_str()?,
        });
        if let Some(key) = payload {
            record[key] = properties.get_mut(key).map(Value::take).unwrap_or_default();
        }
        Self::from_record(record)
    }

    /// A successful call as the tool server saw it, for when OpenCode's own account is not awaited.
    pub fn tool_used(tool: String, input: Value, output: &str) -> Self {
        let state = json!({"status": "completed", "input": input, "output": output});
        Self {
            record: json!({
                "type": "tool_use",
                "timestamp": chrono::Utc::now().timestamp_millis(),
                "part": {"type": "tool", "tool": tool, "state": state},
            }),
            kind: EventKind::ToolEnded(tool),
        }
    }

    pub(super) fn session(&self) -> Option<&str> {
        self.record["sessionID"].as_str()
    }

    fn from_record(record: Value) -> Option<Self> {
        let kind = match record["type"].as_str()? {
            "tool_use" => {
                EventKind::ToolEnded(record["part"]["tool"].as_str().unwrap_or_default().into())
            }
            "step_finish" => EventKind::StepFinished,
            "error" => {
                let error = &record["error"];
                let message = error["data"]["message"].as_str().or(error["name"].as_str());
                EventKind::Error(message.unwrap_or("an unnamed error").into())
            }
            "idle" => EventKind::Idle,
            _ => EventKind::Other,
        };
        Some(Self { kind, record })
    }
}

fn name_if_complete(part: &Value) -> Option<&'static str> {
    let ended = !part["time"]["end"].is_null();
    match (part["type"].as_str()?, part["state"]["status"].as_str()) {
        ("step-start", _) => Some("step_start"),
        ("step-finish", _) => Some("step_finish"),
        ("tool", Some("completed" | "error")) => Some("tool_use"),
        ("text", _) if ended => Some("text"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn served(name: &str, properties: Value) -> Option<OpenCodeEvent> {
        let event = json!({"type": name, "properties": properties});
        OpenCodeEvent::from_serve(format!("data: {event}").as_bytes())
    }

    fn served_part(part: Value) -> Option<OpenCodeEvent> {
        served(
            "message.part.updated",
            json!({"sessionID": "s", "part": part}),
        )
    }

    #[test]
    fn both_streams_give_the_same_event() {
        let part = json!({"type": "tool", "tool": "t_search", "state": {"status": "completed"}});
        let printed = json!({"type": "tool_use", "timestamp": 0, "sessionID": "s", "part": part});
        let from_run = OpenCodeEvent::from_run(printed.to_string().as_bytes()).unwrap();
        let mut from_serve = served_part(part).unwrap();
        from_serve.record["timestamp"] = 0.into();
        assert_eq!(from_serve.record, from_run.record);
        assert_eq!(from_serve.kind, EventKind::ToolEnded("t_search".into()));
        assert_eq!(from_serve.session(), Some("s"));
    }

    #[test]
    fn deltas_unfinished_parts_and_the_prompt_are_left_out() {
        let delta = json!({"sessionID": "s", "delta": "x"});
        assert!(served("message.part.delta", delta).is_none());
        assert!(served_part(json!({"type": "tool", "state": {"status": "running"}})).is_none());
        assert!(served_part(json!({"type": "text", "text": "the prompt"})).is_none());
        assert!(served_part(json!({"type": "text", "time": {"start": 1, "end": 2}})).is_some());
    }

    #[test]
    fn an_error_carries_its_message_or_else_its_name() {
        let kind = |error| {
            let properties = json!({"sessionID": "s", "error": error});
            served("session.error", properties).unwrap().kind
        };
        let detailed = json!({"name": "APIError", "data": {"message": "no"}});
        assert_eq!(kind(detailed), EventKind::Error("no".into()));
        assert_eq!(kind(json!({"name": "Odd"})), EventKind::Error("Odd".into()));
    }

    #[test]
    fn rubbish_is_skipped_and_an_unknown_event_is_kept() {
        for line in [r#"{"type":"text","par"#, "", "[1]", "7", r#"{"type":3}"#] {
            assert!(OpenCodeEvent::from_run(line.as_bytes()).is_none());
            assert!(OpenCodeEvent::from_serve(format!("data: {line}").as_bytes()).is_none());
        }
        assert!(served("session.error", json!("not an object")).is_none());
        let unknown = OpenCodeEvent::from_run(br#"{"type":"novel"}"#).unwrap();
        assert_eq!(unknown.kind, EventKind::Other);
    }
}
