//! Contributes other tools' findings on the lines that the change wrote.

mod scanners;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::{Contributions, Plugin, PluginContext};
use crate::decide::triage;
use crate::domain::diff::LineMap;
use crate::domain::{
    ChangedFile, ExternalFinding, Globs, LineKind, SetupError, Severity, clean_text, joined_path,
};
use crate::forge::merge_request::merged_result;
use crate::io::net;

const MAX_REPORT_BYTES: usize = 32 << 20;
const REPORT_TIMEOUT: Duration = Duration::from_secs(10);
/// The coordinator reads the code of each.
const MAX_LEADS: usize = 50;

pub struct Ingest;

async fn read(context: PluginContext<'_>, report: &Path) -> Result<Vec<ExternalFinding>, String> {
    let place = report.to_string_lossy();
    let name = net::without_secrets(&place);
    let bytes = net::read_place(context.http, &place, REPORT_TIMEOUT, MAX_REPORT_BYTES).await;
    let bytes = bytes.map_err(|error| {
        format!("{name}: {error:#}. Check --ingest, and that the job which writes it ran first.")
    })?;
    scanners::parse(&name, &clean_text(&bytes))
}

/// The numbers of the added lines, for each file that is reviewed.
async fn added_lines(context: PluginContext<'_>) -> Result<HashMap<&str, BTreeSet<u32>>> {
    let ignore = Globs::new(&context.config.review.ignore).map_err(SetupError)?;
    let generated = context
        .repository
        .generated(context.target, context.change)
        .await?;
    let added = |file: &ChangedFile| {
        let lines = file.lines().filter(|line| line.kind == LineKind::Added);
        lines.filter_map(|line| line.at.new).collect()
    };
    let reviewed = (context.change.files.iter()).filter(|file| {
        triage::exclusion(file, &ignore, generated.get(&file.path).copied()).is_none()
    });
    Ok(reviewed
        .map(|file| (file.path.as_str(), added(file)))
        .collect())
}

/// What a tool's path may be from the repository's root, the likeliest first.
///
/// A tool that ran in a container or on another runner knows the root by another name, so any ending of an
/// absolute path may be the one.
fn readings(written: &str, root: Option<&str>) -> Vec<String> {
    let forward = written.replace('\\', "/");
    let path = joined_path("", &forward);
    if !forward.starts_with('/') && forward.get(1..3) != Some(":/") {
        return vec![path];
    }
    if let Some(inside) =
        root.and_then(|root| path.strip_prefix(&joined_path("", root))?.strip_prefix('/'))
    {
        return vec![inside.to_owned()];
    }
    let endings = path.match_indices('/').map(|(slash, _)| &path[slash + 1..]);
    std::iter::once(path.as_str())
        .chain(endings)
        .map(str::to_owned)
        .collect()
}

/// `None` unless it is a changed file.
async fn changed_path(
    context: PluginContext<'_>,
    written: &str,
    added: &HashMap<&str, BTreeSet<u32>>,
) -> Result<Option<String>> {
    let mut readings = readings(written, context.env.get("CI_PROJECT_DIR"));
    let Some(changed) = readings
        .iter()
        .position(|path| added.contains_key(path.as_str()))
    else {
        return Ok(None);
    };
    for likelier in &readings[..changed] {
        if context
            .repository
            .read(&context.change.head, likelier)
            .await?
            .is_some()
        {
            return Ok(None);
        }
    }
    Ok(Some(readings.swap_remove(changed)))
}

/// In a merged-results pipeline the tools ran on a merge commit, whose lines are not the head's.
async fn trace_to_head(context: PluginContext<'_>, path: &str) -> Option<LineMap> {
    let merge = merged_result(context.env)?;
    let linted = context.repository.text(&merge, path).await.ok()??;
    let reviewed = context
        .repository
        .text(&context.change.head, path)
        .await
        .ok()??;
    Some(LineMap::new(&linted, &reviewed))
}

async fn on_added_lines(
    context: PluginContext<'_>,
    leads: Vec<ExternalFinding>,
) -> Result<Vec<ExternalFinding>> {
    let added = added_lines(context).await?;
    let (mut paths, mut seen, mut kept) = (HashMap::new(), HashSet::new(), Vec::new());
    for lead in leads {
        if !paths.contains_key(&lead.path) {
            let file = match changed_path(context, &lead.path, &added).await? {
                Some(path) => Some((trace_to_head(context, &path).await, path)),
                None => None,
            };
            paths.insert(lead.path.clone(), file);
        }
        let Some((trace, path)) = &paths[&lead.path] else {
            continue;
        };
        let lines = match trace {
            Some(trace) => trace.follow(&lead.lines),
            None => Some(lead.lines.clone()),
        };
        let touches = |lines: &RangeInclusive<u32>| {
            added[path.as_str()].range(lines.clone()).next().is_some()
        };
        if let Some(lines) = lines.filter(touches)
            && seen.insert((path.clone(), lines.clone(), lead.title.clone()))
        {
            let path = path.clone();
            kept.push(ExternalFinding {
                path,
                lines,
                ..lead
            });
        }
    }
    Ok(kept)
}

#[async_trait]
impl Plugin for Ingest {
    async fn configure(
        &mut self,
        context: PluginContext<'_>,
        into: &mut Contributions,
    ) -> Result<()> {
        let mut leads = Vec::new();
        for report in context.reports {
            match read(context, report).await {
                Ok(found) => leads.extend(found),
                Err(problem) => into
                    .warnings
                    .push(format!("A report was left out: {problem}")),
            }
        }
        if leads.is_empty() {
            return Ok(());
        }
        let mut leads = on_added_lines(context, leads).await?;
        leads.sort_by_key(|lead| {
            (
                lead.severity != Severity::Critical,
                lead.severity != Severity::Warning,
            )
        });
        if leads.len() > MAX_LEADS {
            into.warnings.push(format!(
                "Other tools report {} findings on changed lines. Only the {MAX_LEADS} most severe are verified.",
                leads.len()
            ));
        }
        into.leads.extend(leads.into_iter().take(MAX_LEADS));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::readings;

    #[test]
    fn only_an_absolute_path_outside_the_checkout_has_several_readings() {
        let root = Some("/builds/app/");
        assert_eq!(readings("./src//a.py", root), ["src/a.py"]);
        assert_eq!(readings("src\\lib\\..\\a.py", root), ["src/a.py"]);
        assert_eq!(readings("../a.py", root), ["../a.py"]);
        assert_eq!(readings("//builds/app/src/a.py", root), ["src/a.py"]);
        assert_eq!(
            readings("/builds/apple/a.py", root),
            ["builds/apple/a.py", "apple/a.py", "a.py"]
        );
        assert_eq!(
            readings("C:\\src\\a.py", None),
            ["C:/src/a.py", "src/a.py", "a.py"]
        );
    }
}
