//! The cases and their labels, for `--list`. Pure.

use std::fmt::Write;

use serde_json::{Value, json};

use super::case::{Case, Code, Suite};
use crate::domain::counted;
use crate::sanitize::{clip, one_line};

const LABEL_CHARS: usize = 160;

impl Suite {
    pub fn listing_text(&self) -> String {
        let mut text = format!(
            "{} of {}\n\n",
            counted(self.cases.len(), "change"),
            one_line(&self.name)
        );
        for case in &self.cases {
            let _ = writeln!(
                text,
                "{}  {}",
                one_line(&case.name),
                one_line(&case.details.title)
            );
            if case.clean {
                text += "    no known fault\n";
            }
            for label in &case.labels {
                let first_line = one_line(label.description.lines().next().unwrap_or_default());
                let (path, words) = (one_line(&label.path), clip(&first_line, LABEL_CHARS));
                let _ = writeln!(text, "    {path}:{}  {words}", label.line);
            }
        }
        for note in &self.notes {
            let _ = writeln!(text, "\n{}", one_line(note));
        }
        text
    }

    pub fn listing_json(&self) -> Value {
        let case = |case: &Case| {
            let commit = match &case.code {
                Code::Commits { head, .. } => Some(head),
                Code::Files { .. } | Code::Gone(_) => None,
            };
            json!({
                "name": case.name,
                "title": case.details.title,
                "commit": commit,
                "clean": case.clean,
                "kinds": case.kinds,
                "labels": case.labels,
            })
        };
        let cases: Vec<Value> = self.cases.iter().map(case).collect();
        json!({"source": self.name, "notes": self.notes, "cases": cases})
    }
}
