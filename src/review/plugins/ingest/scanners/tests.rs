use serde_json::{Value, json};

use super::ScannerReport;
use crate::domain::{ExternalFinding, Severity};

/// The results that stand, each at its first location. Line 0 is the whole file.
fn parse(name: &str, text: &str) -> Result<Vec<ExternalFinding>, String> {
    let report = ScannerReport::parse(name, text)?;
    let results = report.results().map(Option::unwrap);
    let findings = results
        .filter(|result| !result.is_suppressed)
        .filter_map(|result| {
            let location = result.locations.first()?;
            Some(ExternalFinding {
                tool: result.text.tool.clone(),
                path: location.path.clone(),
                lines: location.lines.clone().unwrap_or(0..=0),
                severity: result.severity,
                title: result.text.title(),
                body: result.text.body(),
            })
        });
    Ok(findings.collect())
}

fn findings_of(report: &Value) -> Vec<ExternalFinding> {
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
    findings_of(&json!({"version": "2.1.0", "runs": [{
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
    let found = findings_of(&json!([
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
            ("//a b.py", 2..=2, Severity::Suggestion),
            ("a.py", 0..=0, Severity::Suggestion),
        ]
    );
}

#[test]
fn sast_skips_likely_false_positives() {
    let found = json!({"name": "SQL injection", "solution": "Bind it.", "severity": "Critical", "location": {"file": "a.py", "start_line": 7}});
    let mut doubted = found.clone();
    doubted["flags"] = json!([{"type": "flagged-as-likely-false-positive"}]);
    let found = findings_of(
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

/// One result of a tool, whose one rule is `R1`.
fn written_by(tool: &str, mut rule: Value, message: Value) -> ExternalFinding {
    rule["id"] = json!("R1");
    let result = result(json!({"uri": "a"}), json!({"message": message}));
    let run = json!({"tool": {"driver": {"name": tool, "rules": [rule]}}, "results": [result]});
    findings_of(&json!({"runs": [run]})).remove(0)
}

#[test]
fn a_title_names_the_fault_whichever_tool_wrote_it() {
    for (tool, summary, message, title) in [
        (
            "Trivy",
            "Bucket access",
            "Artifact: a.tf\nType: terraform\nVulnerability R1\nSeverity: HIGH\nMessage: Anyone may write to the bucket.\nLink: [R1](https://example.com)",
            "Anyone may write to the bucket. (R1)",
        ),
        (
            "Trivy",
            "thumbs: overflow in the resizer",
            "Package: thumbs\nInstalled Version: 1.0\nVulnerability R1\nSeverity: HIGH\nFixed Version: 1.1",
            "thumbs: overflow in the resizer (R1 in thumbs)",
        ),
        (
            "Trivy",
            "",
            "Package: thumbs\nVulnerability R1\nSeverity: LOW",
            "R1 in thumbs",
        ),
        (
            "Trivy",
            "Deploy token",
            "Artifact: .env\nType: \nSecret Deploy token\nSeverity: CRITICAL\nMatch: TOKEN=****",
            "Deploy token (R1)",
        ),
        (
            "Semgrep OSS",
            "Semgrep Finding: R1",
            "A request's value, e.g. A name, reaches a shell. An attacker could run any command.",
            "A request's value, e.g. A name, reaches a shell.",
        ),
        (
            "CodeQL",
            "Path built from user input",
            "This path comes from [a request](1).",
            "Path built from user input",
        ),
        (
            "ESLint",
            "Disallow unused variables",
            "'size' is never used.",
            "'size' is never used.",
        ),
        (
            "lint",
            "",
            "Do not call handlers[name](1) here",
            "Do not call handlers[name](1) here",
        ),
        ("lint", "Unclosed file", "", "Unclosed file"),
    ] {
        let found = written_by(
            tool,
            json!({"shortDescription": {"text": summary}}),
            json!({"text": message}),
        );
        assert_eq!(found.title, title);
        assert!(!found.body.contains("Semgrep Finding"));
    }
}

#[test]
fn spotbugs_gives_a_general_text_and_a_template() {
    let found = written_by(
        "SpotBugs",
        json!({"shortDescription": {"text": "Stream left open."}, "messageStrings": {"default": {"text": "{0} leaves {1} open."}}}),
        json!({"id": "default", "text": "Stream left open", "arguments": ["Album.load()", "photos"]}),
    );
    assert_eq!(found.title, "Stream left open");
    assert_eq!(
        found.body,
        "Stream left open\n\nAlbum.load() leaves photos open.\n\nReported by SpotBugs (R1)."
    );
}

#[test]
fn codeql_keeps_its_rules_in_extensions_and_repeats_its_message() {
    let rule = json!({"id": "js/path", "properties": {"security-severity": "9.1"}});
    let more = json!({
        "ruleId": null, "ruleIndex": -1, "rule": {"index": 0, "toolComponent": {"index": 1}}, "suppressions": null,
        "message": {"text": "It comes from [a request](1).\nIt comes from [a request](2)."},
    });
    let found = findings_of(&json!({"runs": [{
        "tool": {"driver": {"name": "CodeQL", "rules": null}, "extensions": [{}, {"rules": [rule]}]},
        "results": [result(json!({"uri": "a.js"}), more)],
    }]}));
    assert_eq!(found[0].severity, Severity::Critical);
    assert_eq!(
        found[0].body,
        "It comes from a request.\n\nReported by CodeQL (js/path)."
    );
}

#[test]
fn a_security_severity_may_be_a_word_or_a_number() {
    for (score, severity) in [
        (json!("CRITICAL"), Severity::Critical),
        (json!(9), Severity::Critical),
        (json!("High"), Severity::Warning),
        (json!("Medium"), Severity::Suggestion),
    ] {
        let rule = json!({"properties": {"security-severity": score}});
        assert_eq!(written_by("Semgrep", rule, json!({})).severity, severity);
    }
}

#[test]
fn one_bad_result_spoils_no_other_and_a_failed_tool_is_noticed() {
    let results = json!([{"locations": 7}, result(json!({"uri": "a.js"}), json!({}))]);
    let text =
        json!({"runs": [{"results": results, "invocations": [{"executionSuccessful": false}]}]})
            .to_string();
    let report = ScannerReport::parse("r.sarif", &text).unwrap();
    let readable: Vec<bool> = report.results().map(|result| result.is_some()).collect();
    assert_eq!(
        (readable, report.is_unfinished()),
        (vec![false, true], true)
    );
}
