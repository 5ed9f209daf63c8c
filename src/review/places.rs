//! Reads the files in which findings' code is looked for.

use std::collections::{BTreeMap, HashSet};

use super::ReviewInput;
use crate::decide::evidence::lines_of;
use crate::decide::reconcile::{
    FileTexts, FindingLocation, ReviewHistory, files_to_search, follow,
};
use crate::decide::triage::ChangesSinceReview;
use crate::domain::{PublishedFinding, Side};
use crate::sanitize::Redactor;

async fn text(input: &ReviewInput, side: Side, path: &str) -> anyhow::Result<Option<String>> {
    let file = input.change.file(path).filter(|_| side == Side::Old);
    input
        .repository
        .text(
            input.change.commit(side),
            file.map_or(path, |file| &file.old_path),
        )
        .await
}

pub async fn places(
    input: &ReviewInput,
    history: &ReviewHistory,
    since: &ChangesSinceReview,
) -> anyhow::Result<BTreeMap<String, FindingLocation>> {
    let wanted = history
        .state
        .findings
        .iter()
        .flat_map(|PublishedFinding { finding, .. }| {
            files_to_search(&input.change, finding).map(|path| (finding.side, path.to_owned()))
        });
    let mut texts = FileTexts::new();
    for (side, path) in wanted.collect::<HashSet<_>>() {
        if let Some(text) = text(input, side, &path).await? {
            texts.insert((side, path), text);
        }
    }
    Ok(follow(&input.change, history, &texts, since))
}

/// The lines that each open finding quotes, for the terminal.
pub async fn quoted(
    input: &ReviewInput,
    findings: &[PublishedFinding],
    redactor: &Redactor,
) -> BTreeMap<String, String> {
    let mut quoted = BTreeMap::new();
    for PublishedFinding { finding, .. } in findings.iter().filter(|published| published.is_open())
    {
        let Ok(Some(text)) = text(input, finding.side, &finding.path).await else {
            continue;
        };
        let lines = lines_of(&text);
        let start = (finding.line as usize).saturating_sub(1);
        let here = lines.get(start..start + finding.code.lines as usize);
        let intact = here.filter(|here| {
            crate::decide::evidence::fingerprint(here, 0, here.len()).code == finding.code.code
        });
        quoted.extend(intact.map(|lines| {
            (
                finding.id.clone(),
                redactor.redact(&lines.join("\n")).into_owned(),
            )
        }));
    }
    quoted
}
