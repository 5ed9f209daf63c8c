//! Finds where the code of each earlier finding stands now, and who has spoken about it.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use futures_util::future::try_join_all;

use super::ReviewInput;
use super::open::OpenedTarget;
use super::planning::PlannedReview;
use crate::config::Mode;
use crate::decide::evidence::{fingerprint, lines_of};
use crate::decide::reconcile::{
    FileTexts, FindingLocation, ReconcileInput, ReviewHistory, files_to_search, follow,
};
use crate::decide::triage::ChangesSinceReview;
use crate::domain::{PublishedFinding, Role, Side};
use crate::sanitize::Redactor;

/// A history, with all that has to be looked up before it can be reconciled.
pub struct LocatedHistory {
    pub history: ReviewHistory,
    places: BTreeMap<String, FindingLocation>,
    roles: BTreeMap<u64, Role>,
}

pub async fn locate_earlier(
    opened: &OpenedTarget,
    planned: &PlannedReview,
    history: ReviewHistory,
) -> Result<LocatedHistory> {
    let roles = async {
        let Some(merge_request) = opened.merge_request() else {
            return Ok(Vec::new());
        };
        let role = async |user| anyhow::Ok((user, merge_request.host().role(user).await?));
        try_join_all(history.participants().into_iter().map(role)).await
    };
    let (places, roles) = tokio::try_join!(
        places(&planned.input, &history, &planned.files.since),
        roles
    )?;
    Ok(LocatedHistory {
        history,
        places,
        roles: roles.into_iter().collect(),
    })
}

impl LocatedHistory {
    pub fn input<'a>(
        &'a self,
        opened: &'a OpenedTarget,
        planned: &'a PlannedReview,
    ) -> ReconcileInput<'a> {
        let (forge, context, settings) =
            (opened.merge_request(), &planned.context, &opened.settings);
        // Advice must not stop a merge, so there its findings stand in the summary.
        let with_threads = forge
            .filter(|each| settings.mode == Mode::Blocking || !each.project.threads_block_merge);
        ReconcileInput {
            history: &self.history,
            change: &planned.input.change,
            revision: &planned.files.revision,
            since: &planned.files.since,
            places: &self.places,
            rules: context.missing.is_empty().then_some(&context.rules),
            refs: with_threads.map(|each| &each.snapshot.refs),
            author: forge.map(|each| &each.snapshot.merge_request.author),
            bot: forge.and_then(|each| each.account.is_bot.then_some(&each.account.user)),
            roles: &self.roles,
            dismiss_critical: settings.dismiss_critical,
            max_comments: settings.max_comments,
            min_severity: settings.min_severity,
        }
    }
}

async fn text(input: &ReviewInput, side: Side, path: &str) -> Result<Option<String>> {
    let file = input.change.file(path).filter(|_| side == Side::Old);
    input
        .repository
        .text(
            input.change.commit(side),
            file.map_or(path, |file| &file.old_path),
        )
        .await
}

async fn places(
    input: &ReviewInput,
    history: &ReviewHistory,
    since: &ChangesSinceReview,
) -> Result<BTreeMap<String, FindingLocation>> {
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
        let intact = here.filter(|here| fingerprint(here, 0, here.len()).code == finding.code.code);
        quoted.extend(intact.map(|lines| {
            (
                finding.id.clone(),
                redactor.redact(&lines.join("\n")).into_owned(),
            )
        }));
    }
    quoted
}
