//! Contributes other tools' findings on the lines that the change wrote.

mod paths;
mod scanners;
mod selection;

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Error, Result};
use async_trait::async_trait;

use self::paths::FileIndex;
use self::scanners::ScannerReport;
use self::selection::{AddedLines, Selected, Selection};
use super::{Contribution, OnFailure, Plugin, PluginContext};
use crate::config::SettingsFile;
use crate::decide::triage;
use crate::domain::diff::LineMap;
use crate::domain::{Globs, LineKind, SetupError};
use crate::forge::merged_result;
use crate::git::root_around;
use crate::io::net;

const MAX_REPORT_BYTES: usize = 32 << 20;
const REPORT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Ingest(Selected);

async fn read(context: PluginContext<'_>, place: &str, name: &str) -> Result<SettingsFile, String> {
    let bytes = net::read_place(context.http, place, REPORT_TIMEOUT, MAX_REPORT_BYTES).await;
    let bytes = bytes.map_err(|error| {
        format!("{name}: {error:#}. Check --ingest, and that the job which writes it ran first.")
    })?;
    Ok(SettingsFile::decode(name, &bytes))
}

/// Where the report lies, from the root of its checkout.
fn directory_in_checkout(report: &Path) -> Option<String> {
    let report = report.canonicalize().ok()?;
    let directory = report.parent()?;
    let inside = directory.strip_prefix(root_around(directory)?).ok()?;
    Some(inside.to_string_lossy().into_owned())
}

async fn added_lines(context: PluginContext<'_>) -> Result<HashMap<&str, AddedLines>> {
    let ignore = Globs::new(&context.config.review.ignore).map_err(SetupError)?;
    let generated = context
        .repository
        .generated(context.target, context.change)
        .await?;
    let files = context.change.files.iter().map(|file| {
        let lines = file.lines().filter(|line| line.kind == LineKind::Added);
        let exclusion = triage::exclusion(file, &ignore, generated.get(&file.path).copied());
        let added = AddedLines {
            numbers: lines.filter_map(|line| line.at.new).collect(),
            is_reviewed: exclusion.is_none(),
            trace: None,
        };
        (file.path.as_str(), added)
    });
    Ok(files.collect())
}

/// In a merged-results pipeline the tools ran on a merge commit, whose lines are not the head's.
async fn trace_to_head(context: PluginContext<'_>, path: &str) -> Option<LineMap> {
    let merge = merged_result(context.env)?;
    let (repository, head) = (context.repository, &context.change.head);
    let linted = repository.text(&merge, path).await.ok()??;
    let reviewed = repository.text(head, path).await.ok()??;
    Some(LineMap::new(&linted, &reviewed))
}

async fn select(context: PluginContext<'_>) -> Result<Selected> {
    let index = FileIndex::new(context.repository.list(&context.change.head, "").await?);
    let mut added = added_lines(context).await?;
    let (mut selection, mut warnings) = (Selection::default(), Vec::new());
    for file in context.reports {
        let place = file.to_string_lossy();
        let name = net::without_secrets(&place);
        let decoded = read(context, &place, &name).await;
        warnings.extend(
            decoded
                .iter()
                .filter_map(|file| file.encoding_problem.clone()),
        );
        let text = decoded
            .as_ref()
            .map(|file| file.text.as_str())
            .map_err(String::clone);
        let report = match text.and_then(|text| ScannerReport::parse(&name, text)) {
            Ok(report) => report,
            Err(problem) => {
                warnings.push(format!("A report was left out: {problem}"));
                continue;
            }
        };
        if report.is_unfinished() {
            warnings.push(format!("The tool that wrote {name} says that it failed, so results may be missing. See the log of its job."));
        }
        let paths = index.resolve(
            (report.results().flatten())
                .flat_map(|result| result.locations)
                .map(|location| location.path),
            context.env.get("CI_PROJECT_DIR"),
            &directory_in_checkout(file).unwrap_or_default(),
        );
        for files in paths.values() {
            for path in files {
                if let Some(lines) = added.get_mut(*path).filter(|lines| lines.trace.is_none()) {
                    lines.trace = trace_to_head(context, path).await;
                }
            }
        }
        selection.add_report(&name, report.results(), &paths, &added);
    }
    let mut selected = selection.finish();
    selected.warnings.splice(..0, warnings);
    Ok(selected)
}

#[async_trait]
impl Plugin for Ingest {
    fn name(&self) -> &'static str {
        "results of other tools"
    }

    /// A report that is absent or broken is only a warning, since the job that writes it has failed already.
    fn on_failure(&self) -> OnFailure {
        OnFailure::Incomplete
    }

    async fn bootstrap(&mut self, context: PluginContext<'_>) -> Result<()> {
        if !context.reports.is_empty() {
            self.0 = select(context).await?;
        }
        Ok(())
    }

    fn configure(&mut self, context: PluginContext<'_>) -> Contribution {
        let selected = std::mem::take(&mut self.0);
        for note in selected.notes {
            context.events.info(note);
        }
        Contribution {
            external_findings: selected.findings,
            warnings: selected.warnings,
            failures: selected.missing.into_iter().map(Error::msg).collect(),
            ..Contribution::default()
        }
    }
}
