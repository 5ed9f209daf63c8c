//! Turns the findings that were dismissed or withdrawn in merged merge requests into `.tribunal/memory.toml`.

mod lessons;
mod memory_file;
mod proposal;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;

use self::lessons::{ClosedFinding, Lesson};
use self::memory_file::MemoryFile;
pub use self::memory_file::Revised;
pub use self::proposal::MemoryProposal;
use crate::commands::scan::Scan;
use crate::config::MEMORY_FILE;
use crate::domain::{MergeRequestState, SetupError, Time};
use crate::forge::project::{MergeRequestQuery, Project, ProjectHost};
use crate::git::Repository;
use crate::io::atomic::{self, Existing};
use crate::review::{EffectiveConfig, Run};

pub struct Learner<'a> {
    pub run: &'a Run,
    pub host: &'a dyn ProjectHost,
    pub project: &'a Project,
    pub since: Time,
    /// Beside those of the configuration.
    pub bot_users: &'a [String],
}

impl Learner<'_> {
    /// Revises the memory of the checkout at `root`, against the files that it holds.
    pub async fn in_checkout(&self, root: &Path) -> Result<Revised> {
        let Run { scratch, env, .. } = self.run;
        let (repository, tree) = Repository::for_work_tree(root, scratch, env).await?;
        let path = root.join(MEMORY_FILE);
        let open = || match std::fs::read(&path) {
            Ok(bytes) => MemoryFile::open(&bytes),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => MemoryFile::open(b""),
            Err(error) => Err(SetupError(format!(
                "{} cannot be read: {error}.",
                path.display()
            ))),
        };
        // A broken file is named before a long scan, and an edit made during the scan is kept.
        open()?;
        let lessons = self
            .lessons(&self.run.config_at(&repository, &tree.head).await?)
            .await?;
        let files = repository.list(&tree.head, "").await?;
        let revised = open()?.revise(&lessons, &BTreeSet::from_iter(files));
        if let Some(text) = &revised.text {
            atomic::write(&path, text, Existing::Replace)?;
        }
        Ok(revised)
    }

    /// Oldest first.
    async fn lessons(&self, effective: &EffectiveConfig) -> Result<Vec<Lesson>> {
        let Self {
            run, host, project, ..
        } = *self;
        let scan = Scan {
            host,
            query: MergeRequestQuery {
                scope: &project.path,
                state: Some(MergeRequestState::Merged),
                updated_after: Some(self.since),
                limit: None,
            },
            bot_users: &[&effective.config.bot_users, self.bot_users].concat(),
            run,
        };
        let mut closed: Vec<ClosedFinding> = Vec::new();
        let scanned = scan
            .run(|_, merge_request, history| {
                let note_url = |note| host.note_url(&merge_request, note);
                closed.extend(lessons::closed_in(&merge_request, &history, note_url));
            })
            .await?;
        for warning in scanned.warnings() {
            run.events.warn(warning);
        }
        run.events.info(format!(
            "Tribunal reviewed {} of {} merged since {}.",
            scanned.reviewed,
            scanned.listed,
            self.since.date_naive()
        ));
        let mut roles = BTreeMap::new();
        for user in closed
            .iter()
            .flat_map(ClosedFinding::people)
            .collect::<BTreeSet<u64>>()
        {
            roles.insert(user, host.role(project.id, user).await?);
        }
        let who_may = effective.config.review.dismiss_critical;
        Ok(closed
            .into_iter()
            .rev()
            .filter_map(|each| each.lesson(&roles, who_may, &run.redactor))
            .collect())
    }
}
