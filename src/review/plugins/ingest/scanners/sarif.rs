//! SARIF 2.1.0: <https://docs.oasis-open.org/sarif/sarif/v2.1.0/sarif-v2.1.0.html>

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    OrDefault, ResultLocation, ResultText, Scalar, ScannerResult, decoded, file_url_path, lines,
};
use crate::domain::Severity;

/// Bases may name each other in a circle.
const MAX_BASES: usize = 8;
/// Where CVSS begins to call a score critical, and high.
const CRITICAL_SCORE: f64 = 9.0;
const HIGH_SCORE: f64 = 7.0;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SarifRun<'a> {
    tool: OrDefault<Tool>,
    original_uri_base_ids: OrDefault<BTreeMap<String, OrDefault<ArtifactLocation>>>,
    artifacts: OrDefault<Vec<Artifact>>,
    invocations: OrDefault<Vec<Invocation>>,
    #[serde(borrow)]
    results: OrDefault<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tool {
    driver: OrDefault<Component>,
    /// CodeQL keeps its rules here, one component for each query pack.
    extensions: OrDefault<Vec<Component>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Component {
    name: Scalar,
    rules: OrDefault<Vec<Rule>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    id: Scalar,
    short_description: OrDefault<Description>,
    message_strings: OrDefault<BTreeMap<String, Description>>,
    default_configuration: OrDefault<Configuration>,
    properties: OrDefault<Properties>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Description {
    text: Scalar,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Configuration {
    level: Scalar,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Properties {
    security_severity: Scalar,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Artifact {
    location: OrDefault<ArtifactLocation>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ArtifactLocation {
    uri: Scalar,
    uri_base_id: Scalar,
    index: Scalar,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Invocation {
    execution_successful: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SarifResult {
    rule_id: Scalar,
    rule_index: Scalar,
    rule: OrDefault<RuleReference>,
    kind: Scalar,
    level: Scalar,
    baseline_state: Scalar,
    message: OrDefault<Message>,
    locations: OrDefault<Vec<Location>>,
    suppressions: OrDefault<Vec<Suppression>>,
    properties: OrDefault<Properties>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RuleReference {
    id: Scalar,
    index: Scalar,
    tool_component: OrDefault<ComponentReference>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ComponentReference {
    index: Scalar,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    text: Scalar,
    markdown: Scalar,
    id: Scalar,
    arguments: OrDefault<Vec<Scalar>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Location {
    physical_location: OrDefault<PhysicalLocation>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PhysicalLocation {
    artifact_location: OrDefault<ArtifactLocation>,
    region: OrDefault<Region>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Region {
    start_line: Scalar,
    end_line: Scalar,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Suppression {
    status: Scalar,
}

impl SarifRun<'_> {
    pub fn has_failed(&self) -> bool {
        (self.invocations.iter()).any(|each| each.execution_successful == Some(false))
    }

    pub fn results(&self) -> impl Iterator<Item = Option<ScannerResult>> {
        let components = self.tool.extensions.iter().chain([&*self.tool.driver]);
        let rules: HashMap<&str, &Rule> = components
            .flat_map(|component| component.rules.iter())
            .filter_map(|rule| Some((rule.id.text()?, rule)))
            .collect();
        let unknown = Rule::default();
        self.results.iter().map(move |raw| {
            let result: SarifResult = serde_json::from_str(raw.get()).ok()?;
            let id = result.rule_id.text().or(result.rule.id.text());
            let rule = id
                .and_then(|id| rules.get(id).copied())
                .or_else(|| self.rule_by_index(&result));
            Some(self.convert(&result, id, rule.unwrap_or(&unknown)))
        })
    }

    fn rule_by_index(&self, result: &SarifResult) -> Option<&Rule> {
        let component = match result.rule.tool_component.index.number::<usize>() {
            Some(index) => self.tool.extensions.get(index)?,
            None => &*self.tool.driver,
        };
        let index: usize = result.rule_index.number().or(result.rule.index.number())?;
        component.rules.get(index)
    }

    fn convert(&self, result: &SarifResult, id: Option<&str>, rule: &Rule) -> ScannerResult {
        let message = &result.message;
        let template = message
            .id
            .text()
            .and_then(|id| rule.message_strings.get(id)?.text.text());
        // SpotBugs gives both: a general text, and a template that names the variable or method.
        let mut texts = [message.text.text().or(message.markdown.text()), template]
            .into_iter()
            .flatten()
            .map(|text| filled(text, &message.arguments));
        let location = |location: &Location| {
            let place = &location.physical_location;
            Some(ResultLocation {
                path: self.path(&place.artifact_location)?,
                lines: lines(&place.region.start_line, &place.region.end_line),
            })
        };
        let holds = |suppression: &Suppression| suppression.status.is_any(&["", "accepted"]);
        ScannerResult {
            locations: result.locations.iter().filter_map(location).collect(),
            severity: severity(result, rule),
            is_suppressed: result
                .kind
                .is_any(&["pass", "notApplicable", "informational"])
                || result.baseline_state.is_any(&["absent"])
                || result.suppressions.iter().any(holds),
            text: ResultText {
                tool: self.tool.driver.name.text().unwrap_or("SARIF").to_owned(),
                rule: id.or(rule.id.text()).map(str::to_owned),
                message: texts.next(),
                rule_summary: rule.short_description.text.owned(),
                details: texts.collect(),
            },
        }
    }

    /// A base that the report does not define, such as `%SRCROOT%`, adds nothing.
    fn path(&self, location: &ArtifactLocation) -> Option<String> {
        let mut location = match location.uri.text() {
            Some(_) => location,
            None => {
                &*self
                    .artifacts
                    .get(location.index.number::<usize>()?)?
                    .location
            }
        };
        let mut uri = location.uri.owned()?;
        for _ in 0..MAX_BASES {
            let is_absolute = uri.starts_with('/') || file_url_path(&uri).is_some();
            let id = location.uri_base_id.text().filter(|_| !is_absolute);
            let Some(base) = id.and_then(|id| self.original_uri_base_ids.get(id)) else {
                break;
            };
            location = base;
            if let Some(base) = location.uri.text() {
                uri = format!("{}/{uri}", base.strip_suffix('/').unwrap_or(base));
            }
        }
        Some(decoded(file_url_path(&uri).unwrap_or(&uri)))
    }
}

/// The template with `{0}`, `{1}` and so on replaced by the arguments.
fn filled(template: &str, arguments: &[Scalar]) -> String {
    let mut pieces = template.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let placeholder = piece.split_once('}').and_then(|(number, rest)| {
            Some([&*arguments.get(number.parse::<usize>().ok()?)?.0, rest])
        });
        filled.extend(placeholder.unwrap_or(["{", piece]));
    }
    filled
}

/// Linters call nearly everything a warning, so their levels count one lower than ours.
fn severity(result: &SarifResult, rule: &Rule) -> Severity {
    let score = [&result.properties, &rule.properties]
        .into_iter()
        .find_map(|properties| {
            // Semgrep passes on what a rule's author wrote, which is often a word.
            match &properties.security_severity {
                word if word.is_any(&["critical"]) => Some(CRITICAL_SCORE),
                word if word.is_any(&["high"]) => Some(HIGH_SCORE),
                score => score.number(),
            }
        });
    let level = result
        .level
        .text()
        .or(rule.default_configuration.level.text());
    match score {
        Some(score) if score >= CRITICAL_SCORE => Severity::Critical,
        Some(score) if score >= HIGH_SCORE => Severity::Warning,
        _ if level.is_some_and(|level| level.eq_ignore_ascii_case("error")) => Severity::Warning,
        _ => Severity::Suggestion,
    }
}
