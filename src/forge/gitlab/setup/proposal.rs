//! The merge request that adds the review job. Its own pipeline is the project's first review.

use anyhow::Result;
use serde_json::json;

use super::include::{self, Include, REVIEW, WORKFLOW};
use super::{CiFile, SetupTarget, listed};
use crate::domain::MergeRequestState;
use crate::forge::gitlab::ci_file;
use crate::forge::setup::SetupPlan;

const BRANCH: &str = "tribunal-setup";
const TITLE: &str = "Review merge requests with Tribunal";
const DESCRIPTION: &str = "This adds a job that reviews each merge request, starting with this one. `tribunal init` wrote it.";

/// How the review job fits in with the project's other jobs.
#[derive(Debug, PartialEq)]
enum Fit {
    AsItIs,
    WithWorkflowRules,
    /// Other jobs would stop gating the merge, or merge request pipelines are forbidden.
    InBranchPipelines,
}

impl Fit {
    fn of(pipeline: &str) -> Self {
        let suffers = |text: &str| matches!(ci_file::warning(text), Ok(Some(_)));
        let has_workflow = ci_file::parse(pipeline).is_ok_and(|file| file.contains_key("workflow"));
        match suffers(pipeline) {
            false => Self::AsItIs,
            true if has_workflow || suffers(&format!("{pipeline}\n{WORKFLOW}")) => {
                Self::InBranchPipelines
            }
            true => Self::WithWorkflowRules,
        }
    }
}

impl CiFile {
    /// The name of the job that the review component has added, if it has.
    pub(super) fn review_job(&self) -> Option<String> {
        let mut jobs = ci_file::parse(&self.expanded).ok()?.into_iter();
        let found = jobs.find(|(_, job)| job["variables"].get("TRIBUNAL_OUT").is_some());
        found.map(|(name, _)| name)
    }
}

pub(super) async fn plan(
    target: &SetupTarget,
    ci_file: &CiFile,
    include: &Include,
    wanted: &[(&str, &str)],
    plan: &mut SetupPlan,
) -> Result<()> {
    if let Some(job) = ci_file.review_job() {
        plan.notes.push(format!(
            "The project already has the review job {job:?}, which stays as it is."
        ));
        return Ok(());
    }
    let last = target
        .gitlab
        .last_merge_request_from(target.project.id, BRANCH)
        .await?;
    if let Some(open) = last.filter(|each| each.state == MergeRequestState::Open) {
        plan.notes.push(format!(
            "The review job is waiting to be merged in {}.",
            open.web_url
        ));
        return Ok(());
    }

    let fit = Fit::of(&ci_file.expanded);
    let in_branches = fit == Fit::InBranchPipelines;
    let include = include
        .staged_for(&ci_file.expanded)
        .with("pipeline", in_branches.then_some("branch"));
    let (entry, rules) = (
        include.entry(&REVIEW),
        if fit == Fit::WithWorkflowRules {
            WORKFLOW
        } else {
            ""
        },
    );
    let before = str::from_utf8(ci_file.content.as_deref().unwrap_or_default());
    let mut files = Vec::new();
    match before.ok().and_then(|before| include::add_to(before, &entry, rules)) {
        Some(text) => files.push((ci_file.path.clone(), text)),
        None => plan.notes.push(format!(
            "{} cannot be edited safely, so no review will run until you add this to it on the branch {BRANCH}:\n{}{rules}",
            ci_file.path,
            include::section(&entry)
        )),
    }
    files.extend(
        include
            .copy_of(&REVIEW)
            .map(|(path, text)| (path.to_owned(), text.to_owned())),
    );
    for &(path, text) in wanted {
        if target.file(&target.tip, path).await?.is_none() {
            files.push((path.to_owned(), text.to_owned()));
        }
    }
    let changes = target.changes(&target.tip, files).await?;
    if changes.is_empty() {
        return Ok(());
    }

    plan.notes.extend(match fit {
        Fit::AsItIs => ci_file.content.is_none().then_some("A CI file turns Auto DevOps off, if the project uses it."),
        Fit::WithWorkflowRules => Some("The merge request also adds workflow rules, so that your other jobs run in merge request pipelines and still gate the merge."),
        Fit::InBranchPipelines => Some("Your jobs rely on branch pipelines, so the review runs there too. A push that is made before its merge request is opened gets no review until another pipeline runs."),
    }.map(str::to_owned));
    let earlier = target.gitlab.branch_tip(target.project.id, BRANCH).await?;
    let verb = if earlier.is_some() {
        "Replace"
    } else {
        "Create"
    };
    let target = target.clone();
    plan.add(
        format!("{verb} the branch {BRANCH} ({}), and open a merge request from it. Its pipeline is the first review.", listed(&changes)),
        async move {
            target.commit(BRANCH, true, TITLE, &changes).await?;
            let branches = (BRANCH, target.default_branch.as_str());
            let opened = target.gitlab.open_merge_request(target.project.id, branches, TITLE, DESCRIPTION).await?;
            if in_branches {
                // The pipeline of the push was made before there was a merge request.
                target.post("pipeline", json!({"ref": BRANCH})).await?;
            }
            Ok(Some(opened.web_url))
        },
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_other_jobs_go_on_gating_the_merge() {
        for (pipeline, fit) in [
            ("", Fit::AsItIs),
            ("unit: {only: [merge_requests]}", Fit::AsItIs),
            ("---\nunit: {script: make}\n", Fit::WithWorkflowRules),
            ("unit: {only: [branches]}", Fit::InBranchPipelines),
            (
                "workflow: {rules: [if: $CI_COMMIT_BRANCH]}",
                Fit::InBranchPipelines,
            ),
            (
                "workflow: {name: Ours}\nunit: {script: make}",
                Fit::InBranchPipelines,
            ),
        ] {
            assert_eq!(Fit::of(pipeline), fit, "{pipeline}");
        }
    }
}
