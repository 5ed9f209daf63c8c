//! Keeps the state of a local review in the cache, as a merge request keeps it in its summary.
//! The next run reads it as its history, and so pays only for what changed.

use std::fs;
use std::path::{Path, PathBuf};

use super::Run;
use crate::config::Routes;
use crate::decide::marker::{self, Marker};
use crate::decide::reconcile::ReviewHistory;
use crate::domain::{Coverage, StoredState, digest};
use crate::io::atomic::{self, Existing};

pub struct StateFile(PathBuf);

impl StateFile {
    /// Somebody who changes a model expects that model's opinion, so each choice has its own file.
    pub fn in_folder(folder: &Path, routes: &Routes) -> Self {
        let classes = [&routes.top, &routes.standard, &routes.light];
        let classes = classes.map(|model| model.as_deref().unwrap_or_default());
        let reviewers = (routes.reviewers.iter()).flat_map(|(name, model)| [&**name, &**model]);
        Self(folder.join(digest(classes.into_iter().chain(reviewers))))
    }

    /// Nobody can reply to a local finding to dismiss it, so `--full` forgets the findings too.
    pub fn read(&self, run: &Run) -> ReviewHistory {
        let text = fs::read_to_string(&self.0).unwrap_or_default();
        match marker::read(&text) {
            Some(Marker::Whole(state)) if !run.full => {
                run.events.info(
                    "Continuing from the last review of this work. Add --full to start again.",
                );
                ReviewHistory::of_state(state)
            }
            _ => ReviewHistory::default(),
        }
    }

    /// What was spent is not kept: each local run has the budget of one run.
    pub fn write(&self, run: &Run, coverage: &Coverage) {
        let report = run.log.report();
        let state = StoredState {
            findings: report.findings,
            overview: report.overview,
            coverage: coverage.clone(),
            ..StoredState::default()
        };
        if let Err(error) = atomic::write(&self.0, marker::write(&state), Existing::Replace) {
            run.warn(format!(
                "{error} The next run will pay for this review again."
            ));
        }
    }
}
