//! SARIF 2.1.0: <https://docs.oasis-open.org/sarif/sarif/v2.1.0/sarif-v2.1.0.html>

use std::collections::HashMap;

use serde_json::Value;

use super::{decoded, file_url_path, lines, list, text, word, wording};
use crate::domain::{ExternalFinding, Severity};

/// Bases may name each other in a circle.
const MAX_BASES: usize = 8;
/// Where CVSS begins to call a score critical, and high.
const CRITICAL_SCORE: f64 = 9.0;
const HIGH_SCORE: f64 = 7.0;

pub fn leads(run: &Value) -> Vec<ExternalFinding> {
    let driver = &run["tool"]["driver"];
    let tool = text(&driver["name"]).unwrap_or("SARIF");
    let components = list(&run["tool"]["extensions"]).iter().chain([driver]);
    let rules: HashMap<&str, &Value> = components
        .flat_map(|component| list(&component["rules"]))
        .filter_map(|rule| Some((text(&rule["id"])?, rule)))
        .collect();
    let lead = |result: &Value| {
        let id = text(&result["ruleId"]).or(text(&result["rule"]["id"]));
        let rule = id
            .and_then(|id| rules.get(id).copied())
            .unwrap_or_else(|| at(&driver["rules"], &result["ruleIndex"]));
        let (id, summary) = (
            id.or(text(&rule["id"])),
            text(&rule["shortDescription"]["text"]),
        );
        let message = message(&result["message"], rule).or(summary.or(id).map(str::to_owned))?;
        let (title, body) = wording(tool, id, &message, &[summary]);
        let (path, lines) = list(&result["locations"]).iter().find_map(|location| {
            let place = &location["physicalLocation"];
            let lines = lines(&place["region"]["startLine"], &place["region"]["endLine"])?;
            Some((path(run, &place["artifactLocation"])?, lines))
        })?;
        Some(ExternalFinding {
            tool: tool.to_owned(),
            path,
            lines,
            severity: severity(result, rule),
            title,
            body,
        })
    };
    list(&run["results"])
        .iter()
        .filter(|result| stands(result))
        .filter_map(lead)
        .collect()
}

fn at<'a>(items: &'a Value, index: &Value) -> &'a Value {
    &items[index.as_u64().map_or(usize::MAX, |index| index as usize)]
}

fn stands(result: &Value) -> bool {
    let holds =
        |suppression: &Value| matches!(word(&suppression["status"]).as_str(), "" | "accepted");
    !matches!(
        word(&result["kind"]).as_str(),
        "pass" | "notapplicable" | "informational"
    ) && word(&result["baselineState"]) != "absent"
        && !list(&result["suppressions"]).iter().any(holds)
}

fn message(message: &Value, rule: &Value) -> Option<String> {
    let by_id = || text(&rule["messageStrings"][text(&message["id"])?]["text"]);
    let template = text(&message["text"])
        .or_else(by_id)
        .or(text(&message["markdown"]))?;
    let arguments = list(&message["arguments"]);
    let mut pieces = template.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let placeholder = piece.split_once('}').and_then(|(number, rest)| {
            Some([
                arguments.get(number.parse::<usize>().ok()?)?.as_str()?,
                rest,
            ])
        });
        filled.extend(placeholder.unwrap_or(["{", piece]));
    }
    Some(filled)
}

/// Linters call nearly everything a warning, so their levels count one lower than ours.
fn severity(result: &Value, rule: &Value) -> Severity {
    let score = [result, rule].into_iter().find_map(|holder| {
        let score = &holder["properties"]["security-severity"];
        score.as_f64().or_else(|| text(score)?.parse().ok())
    });
    let level = text(&result["level"]).or(text(&rule["defaultConfiguration"]["level"]));
    match score {
        Some(score) if score >= CRITICAL_SCORE => Severity::Critical,
        Some(score) if score >= HIGH_SCORE => Severity::Warning,
        _ if level.is_some_and(|level| level.eq_ignore_ascii_case("error")) => Severity::Warning,
        _ => Severity::Suggestion,
    }
}

/// A base that the report does not define is taken for the repository's root.
fn path(run: &Value, location: &Value) -> Option<String> {
    let mut location = match text(&location["uri"]) {
        Some(_) => location,
        None => &at(&run["artifacts"], &location["index"])["location"],
    };
    let mut uri = text(&location["uri"])?.to_owned();
    for _ in 0..MAX_BASES {
        let is_absolute = uri.starts_with('/') || file_url_path(&uri).is_some();
        let Some(base) = text(&location["uriBaseId"]).filter(|_| !is_absolute) else {
            break;
        };
        location = &run["originalUriBaseIds"][base];
        if let Some(base) = text(&location["uri"]) {
            uri = format!("{}/{uri}", base.strip_suffix('/').unwrap_or(base));
        }
    }
    Some(decoded(file_url_path(&uri).unwrap_or(&uri)))
}
