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
        let files = self.planner.reviewable();
        let room = self.planner.room(COORDINATOR, class) / 4;
        prompt::walkthrough(
            &Vec::from_iter(files.iter().map(|file| &**file)),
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
        let (old_summary, old_walkthrough) = self.previous_overview();
        let summary = summary.as_deref().unwrap_or(old_summary);
        Some(match walkthrough.as_deref().or(old_walkthrough) {
            Some(walkthrough) if self.walkthrough => format!("{summary}{HEADING}{walkthrough}"),
            _ => summary.to_owned(),
        })
    }
}
