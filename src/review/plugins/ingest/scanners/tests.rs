use serde_json::{Value, json};

use super::parse;
use crate::domain::{ExternalFinding, Severity};

fn leads(report: &Value) -> Vec<ExternalFinding> {
    parse("report.json", &report.to_string()).unwrap()
}

fn result(artifact: Value, more: Value) -> Value {
    let mut result = json!({
        "ruleId": "R1", "message": {"text": "Unclosed file"},
        "locations": [{"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": 3}}}],
    });
    result
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    result
}

fn sarif(results: Vec<Value>) -> Vec<ExternalFinding> {
    leads(&json!({"version": "2.1.0", "runs": [{
        "tool": {"driver": {"name": "lint", "rules": [
            {"id": "R1", "defaultConfiguration": {"level": "error"}},
            {"id": "R2", "properties": {"security-severity": "9.8"}, "messageStrings": {"m": {"text": "{1} reaches {0} in {x}"}}},
        ]}},
        "originalUriBaseIds": {
            "ROOT": {"uri": "file:///builds/my%20app/"}, "SRC": {"uri": "src/", "uriBaseId": "ROOT"}, "LOOP": {"uriBaseId": "LOOP"},
        },
        "artifacts": [{"location": {"uri": "listed.py"}}],
        "results": results,
    }]}))
}

#[test]
fn sarif_paths_are_resolved_and_decoded() {
    for (artifact, path) in [
        (json!({"uri": "caf%C3%A9/a%20b.py"}), "café/a b.py"),
        (
            json!({"uri": "a.py", "uriBaseId": "SRC"}),
            "//builds/my app/src/a.py",
        ),
        (
            json!({"uri": "file:/x/a.py", "uriBaseId": "SRC"}),
            "/x/a.py",
        ),
        (json!({"uri": "a.py", "uriBaseId": "%SRCROOT%"}), "a.py"),
        (json!({"uri": "a.py", "uriBaseId": "LOOP"}), "a.py"),
        (json!({"index": 0}), "listed.py"),
    ] {
        assert_eq!(sarif(vec![result(artifact, json!({}))])[0].path, path);
    }
}

#[test]
fn sarif_results_that_do_not_stand_are_skipped() {
    for (more, stands) in [
        (json!({"kind": "pass"}), false),
        (json!({"kind": "notApplicable"}), false),
        (json!({"baselineState": "absent"}), false),
        (json!({"suppressions": [{"kind": "inSource"}]}), false),
        (json!({"locations": []}), false),
        (
            json!({"suppressions": [{"kind": "external", "status": "rejected"}]}),
            true,
        ),
        (json!({"suppressions": [], "kind": "fail"}), true),
    ] {
        let found = sarif(vec![result(json!({"uri": "a.py"}), more.clone())]);
        assert_eq!(!found.is_empty(), stands, "{more}");
    }
}

#[test]
fn a_sarif_rule_gives_the_level_and_the_message() {
    let by_index = json!({"ruleId": null, "ruleIndex": 1, "message": {"id": "m", "arguments": ["eval", "input"]}});
    let found = sarif(
        [json!({}), json!({"level": "note"}), by_index]
            .map(|more| result(json!({"uri": "a.py"}), more))
            .into(),
    );
    let severities: Vec<_> = found.iter().map(|lead| lead.severity).collect();
    assert_eq!(
        severities,
        [Severity::Warning, Severity::Suggestion, Severity::Critical]
    );
    assert_eq!(
        found[2].body,
        "input reaches eval in {x}\n\nReported by lint (R2)."
    );
}

#[test]
fn code_quality_has_lines_or_positions() {
    let found = leads(&json!([
        {"description": "Too deep", "severity": "MAJOR", "location": {"path": "100%25.py", "lines": {"begin": "4", "end": 6}}},
        {"description": "Unused", "location": {"path": "file:///a%20b.py", "positions": {"begin": {"line": 2}}}},
        {"description": "Nowhere", "location": {"path": "a.py"}},
    ]));
    let places: Vec<_> = found
        .iter()
        .map(|lead| (lead.path.as_str(), lead.lines.clone(), lead.severity))
        .collect();
    assert_eq!(
        places,
        [
            ("100%25.py", 4..=6, Severity::Warning),
            ("//a b.py", 2..=2, Severity::Suggestion)
        ]
    );
}

#[test]
fn sast_skips_likely_false_positives() {
    let found = json!({"name": "SQL injection", "solution": "Bind it.", "severity": "Critical", "location": {"file": "a.py", "start_line": 7}});
    let mut doubted = found.clone();
    doubted["flags"] = json!([{"type": "flagged-as-likely-false-positive"}]);
    let found = leads(
        &json!({"scan": {"scanner": {"name": "Semgrep"}}, "vulnerabilities": [found, doubted]}),
    );
    assert_eq!((found.len(), found[0].severity), (1, Severity::Critical));
    assert_eq!(
        found[0].body,
        "SQL injection\n\nBind it.\n\nReported by Semgrep."
    );
}

#[test]
fn an_empty_report_is_clean_and_a_broken_one_is_named() {
    assert_eq!(parse("r.json", " \n"), Ok(Vec::new()));
    assert_eq!(parse("r.json", "[]"), Ok(Vec::new()));
    assert!(
        parse("r.json", "[\n{,")
            .unwrap_err()
            .starts_with("r.json:2: ")
    );
    for other in ["{}", "7", r#"[{"filePath": "a.js", "messages": []}]"#] {
        assert!(parse("r.json", other).unwrap_err().contains("not a SARIF"));
    }
}
