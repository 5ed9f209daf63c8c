//! GitLab's Code Quality and SAST reports.

use serde_json::Value;

use super::{decoded, file_url_path, lines, list, text, word, wording};
use crate::domain::{ExternalFinding, Severity};

fn path(value: &Value) -> Option<String> {
    let written = text(value)?;
    Some(file_url_path(written).map_or(written.to_owned(), decoded))
}

pub fn code_quality(issue: &Value) -> Option<ExternalFinding> {
    let location = &issue["location"];
    let (whole, exact) = (&location["lines"], &location["positions"]);
    let tool = text(&issue["engine_name"]).unwrap_or("Code Quality");
    let check = text(&issue["check_name"]);
    let message = text(&issue["description"]).or(check)?;
    let (title, body) = wording(tool, check, message, &[text(&issue["content"]["body"])]);
    Some(ExternalFinding {
        tool: tool.to_owned(),
        path: path(&location["path"])?,
        lines: lines(&whole["begin"], &whole["end"])
            .or_else(|| lines(&exact["begin"]["line"], &exact["end"]["line"]))?,
        severity: match word(&issue["severity"]).as_str() {
            "blocker" => Severity::Critical,
            "critical" | "major" => Severity::Warning,
            _ => Severity::Suggestion,
        },
        title,
        body,
    })
}

pub fn sast(report: &Value) -> Vec<ExternalFinding> {
    let lead = |found: &Value| {
        if list(&found["flags"])
            .iter()
            .any(|flag| flag["type"] == "flagged-as-likely-false-positive")
        {
            return None;
        }
        let location = &found["location"];
        let tool = text(&found["scanner"]["name"])
            .or(text(&report["scan"]["scanner"]["name"]))
            .unwrap_or("SAST");
        let message = ["name", "message", "description"]
            .into_iter()
            .find_map(|key| text(&found[key]))?;
        let more = [text(&found["description"]), text(&found["solution"])];
        let (title, body) = wording(tool, text(&found["identifiers"][0]["name"]), message, &more);
        Some(ExternalFinding {
            tool: tool.to_owned(),
            path: path(&location["file"])?,
            lines: lines(&location["start_line"], &location["end_line"])?,
            severity: match word(&found["severity"]).as_str() {
                "critical" => Severity::Critical,
                "high" | "medium" => Severity::Warning,
                _ => Severity::Suggestion,
            },
            title,
            body,
        })
    };
    list(&report["vulnerabilities"])
        .iter()
        .filter_map(lead)
        .collect()
}
