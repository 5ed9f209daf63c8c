//! Decides which changed files need a review, and finds what has changed since each earlier one.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use super::{EffectiveConfig, ReviewInput, Run, StageResult, file_checks};
use crate::decide::triage::{self, ChangesSinceReview, Exclusion, earlier_revisions};
use crate::domain::{
    ChangedFile, Coverage, FileOutcome, Globs, LineKind, Revision, SetupError, diff, names,
    size_text,
};
use crate::git::MAX_FILE_BYTES;

type Files = Vec<Arc<ChangedFile>>;

pub struct FilteredChange {
    pub revision: Revision,
    /// Every changed file, with the reason if it is left out.
    pub outcomes: Vec<FileOutcome>,
    pub reviewable: Files,
    /// The paths that other settings, or a smaller file, could bring into review.
    pub set_aside: BTreeSet<String>,
    /// One line for each file that needs a review and cannot get one.
    pub missing: Vec<String>,
    pub since: ChangesSinceReview,
    pub sensitive: Globs,
}

pub async fn filter(
    run: &Run,
    config: &EffectiveConfig,
    input: &ReviewInput,
    coverage: &Coverage,
) -> Result<FilteredChange> {
    let (change, settings) = (&input.change, &config.config.review);
    let ignore = Globs::new(&settings.ignore).map_err(SetupError)?;
    let generated = input.repository.generated(&input.target, change).await?;
    let exclusion =
        |file: &ChangedFile| triage::exclusion(file, &ignore, generated.get(&file.path).copied());

    let revision = Revision {
        base: change.base.clone(),
        head: change.head.clone(),
        patch: diff::patch_id(change),
    };
    let mut filtered = FilteredChange {
        since: changes_since_reviews(run, input, &revision, coverage, |file| {
            exclusion(file).is_none()
        })
        .await,
        revision,
        outcomes: Vec::new(),
        reviewable: Vec::new(),
        set_aside: BTreeSet::new(),
        missing: Vec::new(),
        sensitive: Globs::new(&settings.sensitive).map_err(SetupError)?,
    };
    for file in &change.files {
        filtered.add(file, exclusion(file));
    }
    run.log
        .record(StageResult::Filtered(filtered.outcomes.clone()));
    run.log
        .record(StageResult::Missing(filtered.missing.clone()));
    file_checks::warn_of_encodings(run, input, &filtered.reviewable).await;
    let broken = file_checks::broken_settings(config, input).await;
    run.log.record(StageResult::BrokenSettings(broken));
    Ok(filtered)
}

impl FilteredChange {
    fn add(&mut self, file: &Arc<ChangedFile>, excluded: Option<Exclusion>) {
        match excluded {
            None => self.reviewable.push(file.clone()),
            Some(why) if why.by_policy() || why == Exclusion::TooLarge => {
                self.set_aside.insert(file.path.clone());
            }
            Some(_) => {}
        }
        if excluded == Some(Exclusion::TooLarge) {
            let cure = match names::always_reviewed(file) {
                true => "it cannot be ignored, so split it",
                false => "if it needs no review, add it to review.ignore",
            };
            let sizes = file.old.iter().chain(&file.new).map(|blob| blob.bytes);
            let [size, limit] = [sizes.max().unwrap_or(0), MAX_FILE_BYTES].map(size_text);
            self.missing.push(format!(
                "{} is too large to read; {cure}. It has {size}, and the limit is {limit}",
                file.path
            ));
        }
        self.outcomes.push(FileOutcome {
            path: file.path.clone(),
            added: file.count(LineKind::Added),
            removed: file.count(LineKind::Removed),
            left_out: excluded.map(|why| why.reason().to_owned()),
        });
    }
}

async fn changes_since_reviews(
    run: &Run,
    input: &ReviewInput,
    revision: &Revision,
    coverage: &Coverage,
    is_reviewable: impl Fn(&ChangedFile) -> bool,
) -> ChangesSinceReview {
    let mut changes = ChangesSinceReview::new();
    for earlier in earlier_revisions(coverage) {
        let changed = match earlier.patch == revision.patch {
            true => Ok(Vec::new()),
            false => changes_since(input, earlier).await,
        };
        match changed {
            Ok(all) => {
                // The whole change decides what is noise; a file that has left it speaks for itself.
                let is_read = |since: &&Arc<ChangedFile>| {
                    let whole = input.change.file(&since.path).filter(|file| file.path == since.path);
                    is_reviewable(whole.unwrap_or(since))
                };
                let reviewable: Files = all.iter().filter(is_read).cloned().collect();
                changes.insert(earlier.patch.clone(), (all, reviewable));
            }
            Err(error) => run.events.warn(format!(
                "The change cannot be compared with the commit {} of an earlier review, so it is read again: {error:#}",
                earlier.head.short()
            )),
        }
    }
    changes
}

async fn changes_since(input: &ReviewInput, earlier: &Revision) -> Result<Files> {
    let repository = &input.repository;
    repository
        .fetch(&[&earlier.base, &earlier.head], &[])
        .await?;
    repository
        .changes_since((&earlier.base, &earlier.head), &input.change)
        .await
}
