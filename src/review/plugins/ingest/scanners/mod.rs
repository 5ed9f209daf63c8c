//! Reads other tools' reports. Pure.
//!
//! Results stay in the report's text and are read one at a time, so a report costs little more memory than its size.

mod gitlab;
mod sarif;
#[cfg(test)]
mod tests;
mod wording;

use std::ops::{Deref, RangeInclusive};

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

pub use self::wording::ResultText;
use crate::domain::Severity;

/// One thing that a tool found.
#[derive(Debug)]
pub struct ScannerResult {
    pub locations: Vec<ResultLocation>,
    pub severity: Severity,
    /// The tool itself says that it does not count: it passed, or somebody switched it off.
    pub is_suppressed: bool,
    pub text: ResultText,
}

#[derive(Debug)]
pub struct ResultLocation {
    /// As the tool wrote it. It may be absolute, or start at any directory.
    pub path: String,
    /// `None` for the file as a whole.
    pub lines: Option<RangeInclusive<u32>>,
}

pub enum ScannerReport<'a> {
    Sarif(Vec<sarif::SarifRun<'a>>),
    CodeQuality(Vec<&'a RawValue>),
    Sast(gitlab::SastScan, Vec<&'a RawValue>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document<'a> {
    #[serde(borrow)]
    runs: Option<Vec<sarif::SarifRun<'a>>>,
    #[serde(borrow)]
    vulnerabilities: Option<Vec<&'a RawValue>>,
    scan: OrDefault<gitlab::SastScan>,
}

impl<'a> ScannerReport<'a> {
    /// The formats are told apart by their shape. The error names the report.
    pub fn parse(name: &str, text: &'a str) -> Result<Self, String> {
        let unknown = "it is not a SARIF, GitLab Code Quality or GitLab SAST report";
        let broken = |error: serde_json::Error| {
            let problem = if error.is_data() {
                unknown
            } else {
                "it is not JSON"
            };
            format!("{name}:{}: {problem}: {error}", error.line())
        };
        let report = match text.trim_start().chars().next() {
            None => Some(Self::CodeQuality(Vec::new())),
            Some('[') => {
                let issues: Vec<&RawValue> = serde_json::from_str(text).map_err(broken)?;
                let is_issue = |issue: &&RawValue| gitlab::code_quality(issue).is_some();
                (issues.is_empty() || issues.iter().any(is_issue))
                    .then_some(Self::CodeQuality(issues))
            }
            Some(_) => {
                let document: Document = serde_json::from_str(text).map_err(broken)?;
                let sast =
                    (document.vulnerabilities).map(|found| Self::Sast(document.scan.0, found));
                document.runs.map(Self::Sarif).or(sast)
            }
        };
        report
            .ok_or_else(|| format!("{name}: {unknown}. Have the tool write one of those formats."))
    }

    /// `None` stands for a result that cannot be read.
    pub fn results(&self) -> Box<dyn Iterator<Item = Option<ScannerResult>> + '_> {
        match self {
            Self::Sarif(runs) => Box::new(runs.iter().flat_map(sarif::SarifRun::results)),
            Self::CodeQuality(issues) => Box::new(issues.iter().copied().map(gitlab::code_quality)),
            Self::Sast(scan, found) => Box::new(found.iter().map(|each| gitlab::sast(scan, each))),
        }
    }

    /// Whether the tool says that it failed, so that results may be missing.
    pub fn is_unfinished(&self) -> bool {
        match self {
            Self::Sarif(runs) => runs.iter().any(sarif::SarifRun::has_failed),
            Self::CodeQuality(_) => false,
            Self::Sast(scan, _) => scan.has_failed(),
        }
    }
}

/// A list or an object, for which some tools write `null` when it is empty.
#[derive(Default)]
struct OrDefault<T>(T);

impl<'de, T: Default + Deserialize<'de>> Deserialize<'de> for OrDefault<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Option::deserialize(deserializer).map(|value| Self(value.unwrap_or_default()))
    }
}

impl<T> Deref for OrDefault<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A string or a number: tools write either for lines, scores and ids. Anything else counts as absent.
#[derive(Default, Deserialize)]
#[serde(from = "Value")]
struct Scalar(Box<str>);

impl From<Value> for Scalar {
    fn from(value: Value) -> Self {
        match value {
            Value::String(text) => Self(text.into()),
            Value::Number(number) => Self(number.to_string().into()),
            _ => Self::default(),
        }
    }
}

impl Scalar {
    fn text(&self) -> Option<&str> {
        Some(self.0.trim()).filter(|text| !text.is_empty())
    }

    fn owned(&self) -> Option<String> {
        self.text().map(str::to_owned)
    }

    fn number<T: std::str::FromStr>(&self) -> Option<T> {
        self.text()?.parse().ok()
    }

    fn is_any(&self, words: &[&str]) -> bool {
        words
            .iter()
            .any(|word| self.0.trim().eq_ignore_ascii_case(word))
    }
}

fn lines(start: &Scalar, end: &Scalar) -> Option<RangeInclusive<u32>> {
    let start = start.number().filter(|line| *line > 0)?;
    Some(start..=end.number::<u32>().unwrap_or(start).max(start))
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
