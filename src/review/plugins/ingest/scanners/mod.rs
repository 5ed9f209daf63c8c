//! Reads other tools' reports. Pure. A lead's path is as the tool wrote it, and may be absolute.

mod gitlab;
mod sarif;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::domain::ExternalFinding;

/// SARIF, GitLab Code Quality or GitLab SAST, told apart by their shape. The error names the report.
pub fn parse(name: &str, text: &str) -> Result<Vec<ExternalFinding>, String> {
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let report: Value = serde_json::from_str(text)
        .map_err(|error| format!("{name}:{}: it is not JSON: {error}", error.line()))?;
    let is_code_quality = |issues: &[Value]| {
        issues.is_empty() || issues.iter().any(|issue| issue["location"].is_object())
    };
    match &report {
        Value::Array(issues) if is_code_quality(issues) => {
            Ok(issues.iter().filter_map(gitlab::code_quality).collect())
        }
        _ if report["runs"].is_array() => Ok(list(&report["runs"])
            .iter()
            .flat_map(sarif::leads)
            .collect()),
        _ if report["vulnerabilities"].is_array() => Ok(gitlab::sast(&report)),
        _ => Err(format!(
            "{name}: it is not a SARIF, GitLab Code Quality or GitLab SAST report"
        )),
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> Option<&str> {
    value
        .as_str()
        .map(str::trim)
        .filter(|text| !text.is_empty())
}

fn word(value: &Value) -> String {
    text(value).unwrap_or_default().to_lowercase()
}

/// `None` for a finding on no line, which cannot touch a changed one.
fn lines(start: &Value, end: &Value) -> Option<RangeInclusive<u32>> {
    let number =
        |value: &Value| u32::try_from(value.as_u64().or_else(|| text(value)?.parse().ok())?).ok();
    let start = number(start).filter(|line| *line > 0)?;
    Some(start..=number(end).unwrap_or(start).max(start))
}

fn decoded(uri: &str) -> String {
    percent_decode_str(uri).decode_utf8_lossy().into_owned()
}

/// The path in a `file:` URL, still encoded.
fn file_url_path(uri: &str) -> Option<&str> {
    let (_, rest) = uri
        .split_once(':')
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file"))?;
    Some(
        rest.strip_prefix('/')
            .filter(|rest| rest.starts_with('/'))
            .unwrap_or(rest),
    )
}

/// The first line for a title, and all of it with its source for a body.
fn wording(
    tool: &str,
    rule: Option<&str>,
    message: &str,
    more: &[Option<&str>],
) -> (String, String) {
    let rule = rule.map(|rule| format!(" ({rule})")).unwrap_or_default();
    let source = format!("Reported by {tool}{rule}.");
    let mut paragraphs = vec![message];
    for paragraph in more.iter().flatten() {
        paragraphs.extend((!paragraphs.contains(paragraph)).then_some(paragraph));
    }
    paragraphs.push(&source);
    (
        message.lines().next().unwrap_or_default().to_owned(),
        paragraphs.join("\n\n"),
    )
}
