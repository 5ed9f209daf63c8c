//! The open findings in other tools' formats: GitLab Code Quality and SARIF.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::domain::{Completion, Finding, Report, Severity, Side};

const URI_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

fn check(finding: &Finding) -> &str {
    finding.rule_id().unwrap_or(&finding.category)
}

fn open(report: &Report) -> impl Iterator<Item = &Finding> {
    report
        .open_findings()
        .into_iter()
        .map(|published| &published.finding)
}

pub fn code_quality(report: &Report) -> Value {
    let issue = |finding: &Finding| {
        json!({
            "description": finding.title,
            "check_name": format!("tribunal/{}", check(finding)),
            "fingerprint": finding.id,
            "severity": match finding.severity {
                Severity::Critical => "critical",
                Severity::Warning => "major",
                Severity::Suggestion => "minor",
            },
            "location": {"path": finding.path, "lines": {"begin": finding.line}},
        })
    };
    open(report).map(issue).collect()
}

pub fn sarif(report: &Report) -> Value {
    let result = |finding: &Finding| {
        let removed = if finding.side == Side::Old {
            " (on lines that the change removes)"
        } else {
            ""
        };
        json!({
            "ruleId": check(finding),
            "level": match finding.severity {
                Severity::Critical => "error",
                Severity::Warning => "warning",
                Severity::Suggestion => "note",
            },
            "message": {"text": format!("{}{removed}\n\n{}", finding.title, finding.body)},
            "locations": [{"physicalLocation": {
                "artifactLocation": {"uri": utf8_percent_encode(&finding.path, URI_PATH).to_string()},
                "region": {"startLine": finding.line, "endLine": finding.lines().end()},
            }}],
            "partialFingerprints": {"tribunal/v1": finding.id},
        })
    };
    let rules: BTreeSet<&str> = open(report).map(check).collect();
    let problems = report
        .missing
        .iter()
        .chain(report.error.iter().map(|error| &error.message));
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "Tribunal",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": rules.into_iter().map(|id| json!({"id": id})).collect::<Value>(),
            }},
            "invocations": [{
                "executionSuccessful": report.completion() != Completion::Incomplete,
                "toolExecutionNotifications": problems.map(|text| json!({"level": "error", "message": {"text": text}})).collect::<Value>(),
            }],
            "results": open(report).map(result).collect::<Value>(),
        }],
    })
}
