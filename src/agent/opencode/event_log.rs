//! One agent's events as a file of JSON lines, with no secret in it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde_json::Value;

use super::OpenCodeEvent;
use crate::sanitize::Redactor;

pub struct EventLog {
    file: File,
    redactor: Redactor,
    /// The argument by which tool calls are attributed. It is not the model's, and is left out.
    private_argument: &'static str,
}

impl EventLog {
    pub fn create(
        directory: &Path,
        label: &str,
        redactor: Redactor,
        private_argument: &'static str,
    ) -> io::Result<Self> {
        fs::create_dir_all(directory)?;
        let name = label.replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "_");
        let path = directory.join(format!("{name}.jsonl"));
        // The directory may lie in the checkout, where a change can leave a link under this name.
        let _ = fs::remove_file(&path);
        Ok(Self {
            file: File::create_new(path)?,
            redactor,
            private_argument,
        })
    }

    /// One write a line, so that the file is valid whenever the run ends.
    pub fn record(&mut self, event: &OpenCodeEvent) -> io::Result<()> {
        let mut record = event.record.clone();
        if let Some(Value::Object(arguments)) = record.pointer_mut("/part/state/input") {
            arguments.shift_remove(self.private_argument);
        }
        let line = format!("{record}\n");
        self.file.write_all(self.redactor.redact(&line).as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_record_loses_secrets_and_the_ticket_and_stays_in_its_directory() {
        let directory = tempfile::tempdir().unwrap();
        let redactor = Redactor::new(["a-provider-key-1234".to_owned()]);
        let mut log = EventLog::create(directory.path(), "../db", redactor, "ticket").unwrap();
        let input = json!({"path": "a.py", "ticket": "t"});
        let state = json!({"input": input, "output": "key = \"a-provider-key-1234\"\n"});
        let line = json!({"type": "tool_use", "part": {"state": state}}).to_string();
        let event = OpenCodeEvent::from_run(line.as_bytes()).unwrap();
        log.record(&event).unwrap();

        let text = fs::read_to_string(directory.path().join(".._db.jsonl")).unwrap();
        let record: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(record["part"]["state"]["input"], json!({"path": "a.py"}));
        assert!(text.contains("key = ") && !text.contains("1234"));
    }
}
