//! GitLab's Code Quality and SAST reports.

use std::ops::RangeInclusive;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{
    OrDefault, ResultLocation, ResultText, Scalar, ScannerResult, decoded, file_url_path, lines,
};
use crate::domain::Severity;

#[derive(Deserialize)]
struct QualityIssue {
    location: QualityLocation,
    #[serde(default)]
    engine_name: Scalar,
    #[serde(default)]
    check_name: Scalar,
    #[serde(default)]
    description: Scalar,
    #[serde(default)]
    severity: Scalar,
    /// An object with a `body`, or the text itself.
    #[serde(default)]
    content: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct QualityLocation {
    path: Scalar,
    lines: OrDefault<Span<Scalar>>,
    positions: OrDefault<Span<OrDefault<Position>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Span<T: Default> {
    begin: T,
    end: T,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Position {
    line: Scalar,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SastScan {
    scanner: OrDefault<Named>,
    status: Scalar,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: Scalar,
    r#type: Scalar,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Vulnerability {
    name: Scalar,
    message: Scalar,
    description: Scalar,
    solution: Scalar,
    severity: Scalar,
    scanner: OrDefault<Named>,
    identifiers: OrDefault<Vec<Named>>,
    flags: OrDefault<Vec<Named>>,
    location: OrDefault<SastLocation>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SastLocation {
    file: Scalar,
    start_line: Scalar,
    end_line: Scalar,
}

impl SastScan {
    pub fn has_failed(&self) -> bool {
        self.status.is_any(&["failure"])
    }
}

fn locations(path: &Scalar, lines: Option<RangeInclusive<u32>>) -> Vec<ResultLocation> {
    let path = (path.text()).map(|path| file_url_path(path).map_or(path.to_owned(), decoded));
    Vec::from_iter(path.map(|path| ResultLocation { path, lines }))
}

fn severity(grade: &Scalar, critical: &[&str], warning: &[&str]) -> Severity {
    if grade.is_any(critical) {
        Severity::Critical
    } else if grade.is_any(warning) {
        Severity::Warning
    } else {
        Severity::Suggestion
    }
}

pub fn code_quality(raw: &RawValue) -> Option<ScannerResult> {
    let issue: QualityIssue = serde_json::from_str(raw.get()).ok()?;
    let (whole, exact) = (&issue.location.lines, &issue.location.positions);
    let lines =
        lines(&whole.begin, &whole.end).or_else(|| lines(&exact.begin.line, &exact.end.line));
    let content = issue.content["body"].as_str().or(issue.content.as_str());
    Some(ScannerResult {
        locations: locations(&issue.location.path, lines),
        severity: severity(&issue.severity, &["blocker"], &["critical", "major"]),
        is_suppressed: false,
        text: ResultText {
            tool: issue
                .engine_name
                .text()
                .unwrap_or("Code Quality")
                .to_owned(),
            rule: issue.check_name.owned(),
            message: issue.description.owned(),
            rule_summary: None,
            details: Vec::from_iter(content.map(str::to_owned)),
        },
    })
}

pub fn sast(scan: &SastScan, raw: &RawValue) -> Option<ScannerResult> {
    let found: Vulnerability = serde_json::from_str(raw.get()).ok()?;
    let location = &found.location;
    let tool = found.scanner.name.text().or(scan.scanner.name.text());
    let is_doubt = |flag: &Named| flag.r#type.is_any(&["flagged-as-likely-false-positive"]);
    Some(ScannerResult {
        locations: locations(
            &location.file,
            lines(&location.start_line, &location.end_line),
        ),
        severity: severity(&found.severity, &["critical"], &["high", "medium"]),
        is_suppressed: found.flags.iter().any(is_doubt),
        text: ResultText {
            tool: tool.unwrap_or("SAST").to_owned(),
            rule: found.identifiers.first().and_then(|rule| rule.name.owned()),
            message: [&found.name, &found.message, &found.description]
                .into_iter()
                .find_map(Scalar::owned),
            rule_summary: None,
            details: [&found.description, &found.solution]
                .into_iter()
                .filter_map(Scalar::owned)
                .collect(),
        },
    })
}
