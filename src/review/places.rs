//! Reads the files in which findings' code is looked for.

use std::collections::{BTreeMap, HashSet};

use super::Subject;
use crate::decide::evidence::lines_of;
use crate::decide::reconcile::{Conversation, Place, Texts, files_to_search, follow};
use crate::decide::triage::Since;
use crate::domain::{Side, Tracked};
use crate::sanitize::Redactor;

async fn text(subject: &Subject, side: Side, path: &str) -> anyhow::Result<Option<String>> {
    let file = subject.change.file(path).filter(|_| side == Side::Old);
    subject
        .repository
        .text(
            subject.change.commit(side),
            file.map_or(path, |file| &file.old_path),
        )
        .await
}

pub async fn places(
    subject: &Subject,
    conversation: &Conversation,
    since: &Since,
) -> anyhow::Result<BTreeMap<String, Place>> {
    let wanted = conversation
        .state
        .findings
        .iter()
        .flat_map(|Tracked { finding, .. }| {
            files_to_search(&subject.change, finding).map(|path| (finding.side, path.to_owned()))
        });
    let mut texts = Texts::new();
    for (side, path) in wanted.collect::<HashSet<_>>() {
        if let Some(text) = text(subject, side, &path).await? {
            texts.insert((side, path), text);
        }
    }
    Ok(follow(&subject.change, conversation, &texts, since))
}

/// The lines that each open finding quotes, for the terminal.
pub async fn quoted(
    subject: &Subject,
    findings: &[Tracked],
    redactor: &Redactor,
) -> BTreeMap<String, String> {
    let mut quoted = BTreeMap::new();
    for Tracked { finding, .. } in findings.iter().filter(|tracked| tracked.is_open()) {
        let Ok(Some(text)) = text(subject, finding.side, &finding.path).await else {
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
