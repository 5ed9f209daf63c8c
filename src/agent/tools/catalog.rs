//! The definitions of the tools. Every request pays for them, so what the prompts explain is not repeated.

use serde_json::{Map, Value, json};

/// OpenCode shows a tool to the model as `<server>_<tool>`.
pub const SERVER_NAME: &str = "tribunal";
pub const SPAWN_REVIEWERS: &str = "spawn_reviewers";

/// The tools of one kind of agent. Agents share a cached prefix only if their tools are equal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Toolset {
    Specialist,
    Coordinator,
    Drafter,
    RuleDrafter,
    Answerer,
}

pub(super) struct Definition {
    pub name: &'static str,
    pub description: &'static str,
    pub schema: Map<String, Value>,
}

impl Toolset {
    pub(super) const ALL: [Self; 5] = [
        Self::Specialist,
        Self::Coordinator,
        Self::Drafter,
        Self::RuleDrafter,
        Self::Answerer,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Specialist => "specialist",
            Self::Coordinator => "coordinator",
            Self::Drafter => "drafter",
            Self::RuleDrafter => "rule-drafter",
            Self::Answerer => "answerer",
        }
    }

    /// The tool that ends the agent's work.
    pub fn submit_name(self) -> &'static str {
        self.submission().name
    }

    /// The same, as the model knows it.
    pub fn submit_tool(self) -> String {
        format!("{SERVER_NAME}_{}", self.submit_name())
    }

    pub fn offers(self, tool: &str) -> bool {
        self.definitions().iter().any(|each| each.name == tool)
    }

    pub(super) fn definitions(self) -> Vec<Definition> {
        if self == Self::RuleDrafter {
            return vec![self.submission()];
        }
        let mut tools = vec![read_file(), search(), list_files(), read_diff()];
        if self == Self::Coordinator {
            tools.push(spawn_reviewers());
        }
        tools.push(self.submission());
        tools
    }

    fn submission(self) -> Definition {
        match self {
            Self::Specialist => submit_findings(),
            Self::Coordinator => submit_review(),
            Self::Drafter => submit_draft(),
            Self::RuleDrafter => submit_rules(),
            Self::Answerer => submit_answer(),
        }
    }
}

fn read_file() -> Definition {
    let properties = json!({
        "path": described("From the repository root"),
        "side": {"type": "string", "enum": ["new", "old"], "description": "old: before the change. Default new"},
        "start_line": integer(),
        "end_line": integer(),
    });
    Definition {
        name: "read_file",
        description: "Read a file, with line numbers.",
        schema: object(properties, &["path"]),
    }
}

fn search() -> Definition {
    let properties = json!({
        "pattern": described("Regular expression"),
        "path": described("Limit to a file, a directory or a glob such as src/**/*.{ts,tsx}"),
    });
    Definition {
        name: "search",
        description: "Find matching lines in the repository after the change. A few matches come with the lines around them.",
        schema: object(properties, &["pattern"]),
    }
}

fn list_files() -> Definition {
    Definition {
        name: "list_files",
        description: "List the repository's files.",
        schema: object(json!({"glob": described("Such as src/**/*.py")}), &[]),
    }
}

fn read_diff() -> Definition {
    Definition {
        name: "read_diff",
        description: "Read one changed file's patch.",
        schema: object(
            json!({"path": text(), "part": {"type": "integer"}}),
            &["path"],
        ),
    }
}

fn submit_findings() -> Definition {
    let finding = json!({
        "path": text(),
        "side": one_of(&["new", "old"]),
        "line": integer(),
        "quote": described("Exact whole lines, starting at line"),
        "severity": severity(),
        "title": text(),
        "body": text(),
        "suggestion": described("Code that replaces the quoted lines"),
        "rule": text(),
    });
    let required = ["path", "side", "line", "quote", "severity", "title", "body"];
    Definition {
        name: "submit_findings",
        description: "Submit all your findings, or an empty list. Ends your review.",
        schema: object(json!({"findings": list(finding, &required)}), &["findings"]),
    }
}

fn spawn_reviewers() -> Definition {
    let reviewer = json!({"name": text(), "question": text()});
    Definition {
        name: SPAWN_REVIEWERS,
        description: "Run specialists. Answers with their new candidates.",
        schema: object(
            json!({"reviewers": list(reviewer, &["name"])}),
            &["reviewers"],
        ),
    }
}

fn submit_review() -> Definition {
    // `reason` precedes `ruling`, so that a model which fills fields in order argues before it decides.
    let candidate = json!({
        "id": text(),
        "reason": text(),
        "evidence": described("For a drop: the path:line that refutes it"),
        "ruling": one_of(&["keep", "small", "preexisting", "drop", "duplicate"]),
        "of": described("For a duplicate: a candidate or thread id"),
        "severity": severity(),
        "rank": integer(),
        "category": text(),
        "title": text(),
        "body": text(),
        "strike_suggestion": {"type": "boolean"},
    });
    let thread = json!({
        "id": text(),
        "ruling": one_of(&["open", "fixed", "dismissed", "withdrawn", "worsened"]),
        "reply": text(),
        "by": described("For dismissed: the author of the reply that declined"),
    });
    let properties = json!({
        "summary": text(),
        "walkthrough": described("Only if <walkthrough> asks for it"),
        "candidates": list(candidate, &["id", "ruling"]),
        "threads": list(thread, &["id", "ruling"]),
    });
    Definition {
        name: "submit_review",
        description: "Rule on every candidate and thread. Ends the review.",
        schema: object(properties, &["summary", "candidates", "threads"]),
    }
}

fn submit_answer() -> Definition {
    Definition {
        name: "submit_answer",
        description: "Submit your answer. Ends your work.",
        schema: object(json!({"text": text()}), &["text"]),
    }
}

fn submit_draft() -> Definition {
    Definition {
        name: "submit_draft",
        description: "Submit the whole file. Ends your work.",
        schema: object(json!({"markdown": text()}), &["markdown"]),
    }
}

fn submit_rules() -> Definition {
    let rule = json!({
        "quote": described("The whole sentence, word for word"),
        "level": one_of(&["MUST", "MUST NOT", "SHOULD", "SHOULD NOT", "MAY"]),
        "text": text(),
        "slug": text(),
        "paths": {"type": "array", "items": text()},
    });
    let rules = list(rule, &["quote", "level", "text", "slug"]);
    Definition {
        name: "submit_rules",
        description: "Submit all the rules, or an empty list. Ends your work.",
        schema: object(json!({"rules": rules}), &["rules"]),
    }
}

fn object(properties: Value, required: &[&str]) -> Map<String, Value> {
    let mut schema = Map::new();
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), properties);
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
    schema
}

fn list(properties: Value, required: &[&str]) -> Value {
    json!({"type": "array", "items": object(properties, required)})
}

fn text() -> Value {
    json!({"type": "string"})
}

fn described(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

fn integer() -> Value {
    json!({"type": "integer"})
}

fn one_of(words: &[&str]) -> Value {
    json!({"type": "string", "enum": words})
}

fn severity() -> Value {
    one_of(&["critical", "warning", "suggestion"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_coordinator_rules_and_spawns() {
        for tool in ["submit_review", "spawn_reviewers"] {
            let offering = Toolset::ALL.map(|toolset| toolset.offers(tool));
            assert_eq!(offering, [false, true, false, false, false]);
        }
        assert!(!Toolset::Coordinator.offers("submit_findings"));
    }

    #[test]
    fn every_required_argument_is_defined() {
        fn check(schema: &Value) {
            for name in schema["required"].as_array().into_iter().flatten() {
                let name = name.as_str().unwrap();
                assert!(schema["properties"].get(name).is_some(), "{name}");
            }
            let properties = schema["properties"].as_object().into_iter().flatten();
            properties.for_each(|(_, property)| check(&property["items"]));
        }
        for tool in Toolset::ALL.into_iter().flat_map(Toolset::definitions) {
            check(&tool.schema.into());
        }
    }
}
