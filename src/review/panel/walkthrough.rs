//! The optional walkthrough, which is stored and shown as the end of the overview.

use super::Panel;
use crate::domain::{COORDINATOR, ModelClass};
use crate::view::prompt;

const HEADING: &str = "\n\n**Walkthrough**\n\n";
const MAX_DIFF_BYTES: usize = 32_000;

impl Panel {
    /// The last run's summary and walkthrough.
    pub(super) fn previous_overview(&self) -> (&str, Option<&str>) {
        match self.previous_summary.split_once(HEADING) {
            Some((summary, walkthrough)) => (summary, Some(walkthrough)),
            None => (&self.previous_summary, None),
        }
    }

    /// Nothing unless it is wanted and there is new code.
    pub(super) fn walkthrough_request(&self, class: ModelClass) -> String {
        if !self.walkthrough || self.assignments.is_empty() {
            return String::new();
        }
        let reviewed = self
            .planner
            .files
            .iter()
            .filter(|file| file.left_out.is_none());
        let files = reviewed.filter_map(|file| self.planner.change.file(&file.path));
        let room = self.planner.room(COORDINATOR, class) / 4;
        prompt::walkthrough(
            &Vec::from_iter(files.map(|file| &**file)),
            room.min(MAX_DIFF_BYTES),
        )
    }

    /// A part that this run did not write stays as it was. `None` when it wrote neither.
    pub(super) fn overview(
        &self,
        summary: Option<String>,
        walkthrough: Option<String>,
    ) -> Option<String> {
        summary.as_ref().or(walkthrough.as_ref())?;
        let previous = self.previous_overview();
        let summary = summary.as_deref().unwrap_or(previous.0);
        Some(
            match walkthrough
                .as_deref()
                .or(previous.1)
                .filter(|_| self.walkthrough)
            {
                Some(walkthrough) => format!("{summary}{HEADING}{walkthrough}"),
                None => summary.to_owned(),
            },
        )
    }
}
