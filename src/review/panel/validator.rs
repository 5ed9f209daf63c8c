//! Reads the files against which proposed findings are checked.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::decide::intake::{FindingChecker, ScannerIntake};
use crate::decide::reconcile::FileTexts;
use crate::domain::{Change, ExternalFinding, Rule, Side};
use crate::git::Repository;
use crate::sanitize::Redactor;

#[derive(Clone)]
pub struct FindingValidator {
    pub repository: Repository,
    pub change: Arc<Change>,
    pub rules: Arc<[Rule]>,
    pub redactor: Redactor,
}

impl FindingValidator {
    pub fn checker(&self) -> FindingChecker<'_> {
        FindingChecker {
            change: &self.change,
            rules: &self.rules,
            redactor: &self.redactor,
        }
    }

    /// The file as that side has it. `path` may be either name of a renamed file.
    pub async fn text(&self, side: Side, path: &str) -> Result<Option<String>> {
        let path = match (self.change.file(path), side) {
            (Some(file), Side::New) => file.path.as_str(),
            (Some(file), Side::Old) => file.old_path.as_str(),
            (None, _) => path,
        };
        let text = self.repository.text(self.change.commit(side), path).await;
        text.with_context(|| format!("could not read {path}"))
    }

    /// A file that the change leaves alone counts as being on the new side only.
    pub async fn texts(&self, paths: BTreeSet<String>) -> Result<FileTexts> {
        let mut texts = FileTexts::new();
        for path in paths {
            let old = self.change.file(&path).map(|_| Side::Old);
            for side in [Some(Side::New), old].into_iter().flatten() {
                if let Some(text) = self.text(side, &path).await? {
                    texts.insert((side, path.clone()), text);
                }
            }
        }
        Ok(texts)
    }
}

/// Sorts the scanners' results into those that the coordinator must judge, and the rest.
pub async fn scanner_intake(
    validator: &FindingValidator,
    results: &[ExternalFinding],
    judged: &BTreeSet<String>,
) -> Result<ScannerIntake> {
    let paths = results.iter().map(|result| result.path.clone()).collect();
    let texts = validator.texts(paths).await?;
    Ok(ScannerIntake::of(
        &validator.checker(),
        results,
        &texts,
        judged,
    ))
}
