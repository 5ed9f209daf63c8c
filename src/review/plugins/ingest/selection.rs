//! Chooses the results that are about the change, and counts all others by the reason. Pure.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::BuildHasher;
use std::ops::RangeInclusive;

use super::scanners::{ResultLocation, ScannerResult};
use crate::domain::diff::LineMap;
use crate::domain::{ExternalFinding, Severity, counted};
use crate::sanitize::clip;

/// Each one stays in memory and is listed in the report. Critical results are never held to it.
const MAX_KEPT: usize = 1000;
const MAX_EXAMPLE_CHARS: usize = 200;

/// What the change wrote in one file.
#[derive(Default)]
pub struct AddedLines {
    pub numbers: BTreeSet<u32>,
    pub is_reviewed: bool,
    /// From the lines that the tools saw to those of the head, where the two differ.
    pub trace: Option<LineMap>,
}

impl AddedLines {
    /// The lines at the head, if the change wrote one of them. A result on a whole file goes to the first such line.
    fn touched(&self, lines: Option<&RangeInclusive<u32>>) -> Option<RangeInclusive<u32>> {
        let lines = match (lines, &self.trace) {
            (None, _) => self.numbers.first().map(|first| *first..=*first)?,
            (Some(lines), Some(trace)) => trace.follow(lines)?,
            (Some(lines), None) => lines.clone(),
        };
        self.numbers.range(lines.clone()).next().map(|_| lines)
    }
}

/// Why a result is left out. Of the reasons for a result's several locations, the first counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Omission {
    AmbiguousPath,
    FileNotReviewed,
    Unchanged,
    UnknownPath,
    NoFile,
    Unreadable,
    Suppressed,
    Repeated,
}

impl Omission {
    fn reason(self) -> &'static str {
        match self {
            Self::AmbiguousPath => {
                "the path matches several files. Have the tool write paths from the repository's root"
            }
            Self::FileNotReviewed => "the file is not reviewed",
            Self::Unchanged => "the change did not write those lines",
            Self::UnknownPath => "the path matches no file of the repository",
            Self::NoFile => "the tool names no file",
            Self::Unreadable => "the format is not valid",
            Self::Suppressed => "the tool marks them as passed or suppressed",
            Self::Repeated => "they repeat other results",
        }
    }
}

#[derive(Default)]
struct Omitted {
    count: usize,
    critical: usize,
    /// The path of one of the most severe.
    example: Option<(Severity, String)>,
}

#[derive(Default)]
pub struct Selection {
    findings: Vec<ExternalFinding>,
    /// How many results of each severity are on added lines, whether or not `findings` holds them.
    placed: BTreeMap<Severity, usize>,
    /// Hashes of those results.
    seen: HashSet<u64>,
    /// By the report's name.
    omitted: BTreeMap<(String, Omission), Omitted>,
}

#[derive(Default)]
pub struct Selected {
    pub findings: Vec<ExternalFinding>,
    /// Omissions that are as it should be, for the job's log.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// Critical results that may be about this change, and could not be verified.
    pub missing: Vec<String>,
}

/// The files that each path of one report may mean.
type ResolvedPaths<'a> = HashMap<String, Vec<&'a str>>;

fn place<'a>(
    location: &ResultLocation,
    paths: &ResolvedPaths<'a>,
    added: &HashMap<&str, AddedLines>,
) -> Result<(&'a str, RangeInclusive<u32>), Omission> {
    let files = paths.get(&location.path).ok_or(Omission::UnknownPath)?;
    let touched =
        |file: &&'a str| Some((*file, added.get(*file)?.touched(location.lines.as_ref())?));
    match files.iter().find_map(touched) {
        None => Err(Omission::Unchanged),
        Some(_) if files.len() > 1 => Err(Omission::AmbiguousPath),
        Some((file, _)) if !added[file].is_reviewed => Err(Omission::FileNotReviewed),
        Some(place) => Ok(place),
    }
}

impl Selection {
    pub fn add_report(
        &mut self,
        name: &str,
        results: impl Iterator<Item = Option<ScannerResult>>,
        paths: &ResolvedPaths<'_>,
        added: &HashMap<&str, AddedLines>,
    ) {
        for result in results {
            let Err(why) = self.add(result.as_ref(), paths, added) else {
                continue;
            };
            let omitted = self.omitted.entry((name.to_owned(), why)).or_default();
            omitted.count += 1;
            let Some(ScannerResult {
                severity,
                locations,
                ..
            }) = result
            else {
                continue;
            };
            omitted.critical += usize::from(severity == Severity::Critical);
            if omitted
                .example
                .as_ref()
                .is_none_or(|(worst, _)| *worst < severity)
            {
                omitted.example = locations
                    .into_iter()
                    .next()
                    .map(|location| (severity, location.path));
            }
        }
    }

    fn add(
        &mut self,
        result: Option<&ScannerResult>,
        paths: &ResolvedPaths<'_>,
        added: &HashMap<&str, AddedLines>,
    ) -> Result<(), Omission> {
        let result = result.ok_or(Omission::Unreadable)?;
        if result.is_suppressed {
            return Err(Omission::Suppressed);
        }
        let places = result
            .locations
            .iter()
            .map(|location| place(location, paths, added));
        let best = places.min_by_key(|place| place.as_ref().err().copied());
        let (path, lines) = best.unwrap_or(Err(Omission::NoFile))?;
        let severity = result.severity;
        let hash = self
            .seen
            .hasher()
            .hash_one((path, &lines, severity, &result.text));
        if !self.seen.insert(hash) {
            return Err(Omission::Repeated);
        }
        let placed = self.placed.entry(severity).or_default();
        *placed += 1;
        if severity == Severity::Critical || *placed <= MAX_KEPT {
            self.findings.push(ExternalFinding {
                tool: result.text.tool.clone(),
                path: path.to_owned(),
                lines,
                severity,
                title: result.text.title(),
                body: result.text.body(),
            });
        }
        Ok(())
    }

    pub fn finish(mut self) -> Selected {
        let mut selected = Selected::default();
        for ((name, why), omitted) in &self.omitted {
            let critical = match omitted.critical {
                0 => String::new(),
                count => format!(" ({count} critical)"),
            };
            let results = counted(omitted.count, "result");
            let text = format!(
                "Left out {results}{critical} of {name}, because {}.",
                why.reason()
            );
            let list = match why {
                Omission::Unchanged | Omission::Suppressed | Omission::Repeated => {
                    selected.notes.push(text);
                    continue;
                }
                Omission::AmbiguousPath if omitted.critical > 0 => &mut selected.missing,
                _ => &mut selected.warnings,
            };
            list.push(match &omitted.example {
                Some((_, path)) => format!("{text} For example: {}", clip(path, MAX_EXAMPLE_CHARS)),
                None => text,
            });
        }

        let placed: usize = self.placed.values().sum();
        let kept = MAX_KEPT.max(*self.placed.entry(Severity::Critical).or_default());
        if placed > kept {
            selected.warnings.push(format!(
                "Left out {} of other tools on changed lines, none of them critical, because the limit is {MAX_KEPT}.",
                counted(placed - kept, "result")
            ));
        }
        self.findings
            .sort_by_key(|finding| Reverse(finding.severity));
        self.findings.truncate(kept);
        number_equal_titles(&mut self.findings);
        selected.findings = self.findings;
        selected
    }
}

/// Results that differ only in their details must not pass for one.
fn number_equal_titles(findings: &mut [ExternalFinding]) {
    let mut counts = HashMap::new();
    for finding in findings {
        let key = (
            finding.tool.clone(),
            finding.path.clone(),
            *finding.lines.start(),
            finding.title.clone(),
        );
        let count = counts.entry(key).or_insert(0);
        *count += 1;
        if *count > 1 {
            finding.title = format!("{} ({count})", finding.title);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::scanners::ResultText;
    use super::*;
    use Severity::{Critical, Suggestion, Warning};

    fn result(path: &str, line: Option<u32>, severity: Severity, rule: &str) -> ScannerResult {
        ScannerResult {
            locations: vec![ResultLocation {
                path: path.to_owned(),
                lines: line.map(|line| line..=line),
            }],
            severity,
            is_suppressed: false,
            text: ResultText {
                tool: "lint".to_owned(),
                rule: Some(rule.to_owned()),
                message: Some("Unsafe call".to_owned()),
                rule_summary: None,
                details: Vec::new(),
            },
        }
    }

    /// The change adds line 5 to `a.py` and to `yarn.lock`.
    fn select(results: impl IntoIterator<Item = Option<ScannerResult>>) -> Selected {
        let line_five = |is_reviewed| AddedLines {
            numbers: [5].into(),
            is_reviewed,
            trace: None,
        };
        let added = HashMap::from([("a.py", line_five(true)), ("yarn.lock", line_five(false))]);
        let paths = [
            ("a.py", vec!["a.py"]),
            ("yarn.lock", vec!["yarn.lock"]),
            ("either.py", vec!["b.py", "a.py"]),
        ];
        let paths = paths
            .map(|(written, files)| (written.to_owned(), files))
            .into();
        let mut selection = Selection::default();
        selection.add_report("r.sarif", results.into_iter(), &paths, &added);
        selection.finish()
    }

    #[test]
    fn results_on_one_line_stay_apart_and_only_an_exact_repeat_goes() {
        let rules = [
            (Suggestion, "A"),
            (Critical, "B"),
            (Critical, "B"),
            (Critical, "A"),
        ];
        let selected =
            select(rules.map(|(severity, rule)| Some(result("a.py", Some(5), severity, rule))));
        let kept: Vec<_> = selected
            .findings
            .iter()
            .map(|each| (each.severity, each.title.as_str()))
            .collect();
        assert_eq!(
            kept,
            [
                (Critical, "Unsafe call"),
                (Critical, "Unsafe call (2)"),
                (Suggestion, "Unsafe call (3)")
            ]
        );
        assert_eq!(
            selected.notes,
            ["Left out 1 result (1 critical) of r.sarif, because they repeat other results."]
        );
    }

    #[test]
    fn any_location_on_an_added_line_places_a_result() {
        let mut twice = result("a.py", Some(1), Warning, "A");
        twice
            .locations
            .extend(result("a.py", Some(5), Warning, "A").locations);
        let selected = select([Some(twice), Some(result("a.py", None, Warning, "B"))]);
        let lines: Vec<_> = selected
            .findings
            .into_iter()
            .map(|each| each.lines)
            .collect();
        assert_eq!(lines, [5..=5, 5..=5]);
    }

    #[test]
    fn every_result_that_is_left_out_is_counted() {
        let mut nowhere = result("", None, Warning, "A");
        nowhere.locations.clear();
        let selected = select([
            None,
            Some(nowhere),
            Some(result("gone.py", Some(5), Suggestion, "A")),
            Some(result("lost.py", Some(5), Critical, "A")),
            Some(result("yarn.lock", Some(5), Warning, "A")),
            Some(result("either.py", Some(5), Critical, "A")),
            Some(result("either.py", Some(1), Warning, "A")),
            Some(ScannerResult {
                is_suppressed: true,
                ..result("a.py", Some(5), Warning, "A")
            }),
        ]);
        assert_eq!(selected.findings, []);
        assert_eq!(
            selected.warnings,
            [
                "Left out 1 result of r.sarif, because the file is not reviewed. For example: yarn.lock",
                "Left out 2 results (1 critical) of r.sarif, because the path matches no file of the repository. For example: lost.py",
                "Left out 1 result of r.sarif, because the tool names no file.",
                "Left out 1 result of r.sarif, because the format is not valid.",
            ]
        );
        assert!(matches!(&selected.missing[..], [only] if only.contains("several files")));
        assert_eq!(selected.notes.len(), 2);
    }

    #[test]
    fn a_critical_result_is_never_past_the_limit() {
        for (critical, kept, left_out) in [
            (1, 1000, "Left out 601 results"),
            (1100, 1100, "Left out 1600 results"),
        ] {
            let severities = [(Suggestion, 500), (Warning, 1100), (Critical, critical)];
            let selected = select(severities.into_iter().flat_map(|(severity, count)| {
                (0..count)
                    .map(move |rule| Some(result("a.py", Some(5), severity, &rule.to_string())))
            }));
            let count = |severity| {
                selected
                    .findings
                    .iter()
                    .filter(|each| each.severity == severity)
                    .count()
            };
            assert_eq!(
                (count(Critical), count(Warning), count(Suggestion)),
                (critical, kept - critical, 0)
            );
            assert!(
                selected.warnings[0].contains(left_out),
                "{:?}",
                selected.warnings
            );
        }
    }
}
