//! Sets up the listener: a webhook for comments, aimed at a branch whose pipeline has one job.
//!
//! Aimed at the default branch, the webhook would run the project's own jobs on every comment.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::include::{self, Include, LISTENER};
use super::{CiFile, SetupTarget, listed};
use crate::forge::gitlab::ci_file;
use crate::forge::gitlab::endpoint::Custom;
use crate::forge::setup::SetupPlan;

pub(super) const BRANCH: &str = "tribunal-listener";
const NAME: &str = "Tribunal listener";
const MAINTAINER: u32 = 40;
/// No one's words, which a runner would damage by expanding variables in them. A missing field is
/// empty or `null`, depending on GitLab's version, so each is quoted.
const PAYLOAD: &str = r#"{"object_kind":"note","project":{"id":"{{project.id}}"},"merge_request":{"iid":"{{merge_request.iid}}"},"object_attributes":{"id":"{{object_attributes.id}}","noteable_type":"{{object_attributes.noteable_type}}"}}"#;

#[derive(Deserialize)]
pub(super) struct Hook {
    pub url: String,
    pub note_events: Option<bool>,
    pub alert_status: Option<String>,
}

pub(super) fn trigger_path(project: u64) -> String {
    format!("/api/v4/projects/{project}/ref/{BRANCH}/trigger/pipeline")
}

pub(super) async fn plan(
    target: &SetupTarget,
    ci_file: &CiFile,
    include: &Include,
    plan: &mut SetupPlan,
) -> Result<()> {
    // First, so that nobody else can write to the branch after it has been filled.
    let protection = Custom::get(target.path(&format!("protected_branches/{BRANCH}")));
    if target.gitlab.find::<Value>(&protection).await?.is_none() {
        protect(target.clone(), plan);
    }
    fill_branch(target.clone(), ci_file, include, plan).await?;
    let hooks: Vec<Hook> = target.list("hooks").await?;
    if !hooks
        .iter()
        .any(|hook| hook.url.contains(&trigger_path(target.project.id)))
    {
        add_hook(target.clone(), plan);
    }
    Ok(())
}

fn protect(target: SetupTarget, plan: &mut SetupPlan) {
    plan.add(
        format!("Protect the branch {BRANCH}, so that only Maintainers can change the job that a comment starts."),
        async move {
            let rule = json!({"name": BRANCH, "push_access_level": MAINTAINER, "merge_access_level": MAINTAINER});
            target.post("protected_branches", rule).await.map(|_| None)
        },
    );
}

async fn fill_branch(
    target: SetupTarget,
    ci_file: &CiFile,
    include: &Include,
    plan: &mut SetupPlan,
) -> Result<()> {
    let include = include.with("review-job", ci_file.review_job().as_deref());
    let mut text =
        "# This branch only holds the job that a comment starts. Never merge it.\n".to_owned();
    let pipeline = Value::from(ci_file::parse(&ci_file.expanded).unwrap_or_default());
    if let Some(tags) = pipeline["default"].get("tags") {
        text += &format!("default:\n  tags: {tags}\n");
    }
    text += &include::section(&include.entry(&LISTENER));
    let mut files = vec![(ci_file.path.clone(), text)];
    files.extend(
        include
            .copy_of(&LISTENER)
            .map(|(path, text)| (path.to_owned(), text.to_owned())),
    );

    let tip = target.gitlab.branch_tip(target.project.id, BRANCH).await?;
    let changes = target
        .changes(tip.as_ref().unwrap_or(&target.tip), files)
        .await?;
    if !changes.is_empty() {
        plan.add(
            format!("Commit to the branch {BRANCH} ({}), so that its pipeline has the listener and no other job.", listed(&changes)),
            async move {
                let message = "Run only Tribunal's listener on this branch";
                target.commit(BRANCH, tip.is_none(), message, &changes).await.map(|()| None)
            },
        );
    }
    Ok(())
}

fn add_hook(target: SetupTarget, plan: &mut SetupPlan) {
    if target.project.forbids_pipeline_variables == Some(true) {
        plan.notes.push("The project does not let anyone use pipeline variables. Before version 18.4, GitLab then refuses the webhook's calls: set that role to Maintainer under Settings > CI/CD > Variables.".to_owned());
    }
    plan.add(
        format!("Create a pipeline trigger token in your name, and a webhook that runs the pipeline of {BRANCH} for each comment."),
        async move {
            let trigger = target.post("triggers", json!({"description": NAME})).await?;
            let token = trigger["token"].as_str().context("GitLab sent no token")?;
            let (instance, path) = (target.gitlab.instance().web_url(), trigger_path(target.project.id));
            let hook = json!({
                "name": NAME,
                "url": format!("{instance}{path}?token={{token}}"),
                "url_variables": [{"key": "token", "value": token}],
                "note_events": true,
                "confidential_note_events": true,
                "push_events": false,
                "custom_webhook_template": PAYLOAD,
            });
            target.post("hooks", hook).await.map(|_| None)
        },
    );
}
