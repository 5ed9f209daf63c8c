//! Groups, projects, members, issues, approval rules and commit statuses.

use serde_json::{Value, json};

use super::{
    Context, Outcome, Refusal, created, invalid, merge_requests, merged, not_found, ok, params,
    refuse, user_json,
};
use crate::rig::gitlab::{Edition, ProjectState, Role, State, Status, User};

/// A group exists for every prefix of a project's path.
pub(super) fn group(context: &Context, state: &State, name: &str, path: &[&str]) -> Outcome {
    let mut groups: Vec<&str> = Vec::new();
    for project in &state.projects {
        for (at, _) in project.path.match_indices('/') {
            if !groups.contains(&&project.path[..at]) {
                groups.push(&project.path[..at]);
            }
        }
    }
    let found = (21..)
        .zip(groups)
        .find(|(id, group)| *group == name || id.to_string() == name);
    let (id, group) = found.ok_or_else(|| refuse(404, "404 Group Not Found"))?;
    let prefix = format!("{group}/");
    let projects = state.projects.iter().filter(|project| {
        project.path.starts_with(&prefix) && project.allows(context.user, Role::Guest)
    });
    match path {
        [] => {
            let web_url = format!("{}/groups/{group}", context.url);
            ok(
                json!({"id": id, "name": group.rsplit('/').next(), "full_path": group, "web_url": web_url}),
            )
        }
        ["projects"] => {
            let nested = params::flag(&context.params["include_subgroups"]);
            let chosen =
                projects.filter(|project| nested || !project.path[prefix.len()..].contains('/'));
            context.page(chosen.map(|project| project_json(context, project)))
        }
        ["merge_requests"] => merge_requests::list(context, projects),
        _ => Err(Refusal::NoRoute),
    }
}

pub(super) fn route(context: &Context, project: &mut ProjectState, path: &[&str]) -> Outcome {
    let member = |(user, role): (&User, &Role)| {
        merged(user_json(*user), json!({"access_level": *role as u8}))
    };
    match (context.method, path) {
        ("GET", []) => ok(project_json(context, project)),
        ("GET", ["members", "all"]) => context.page(project.members.iter().map(member)),
        ("GET", ["members", "all", id]) => {
            let found = project
                .members
                .iter()
                .find(|(user, _)| user.id.to_string() == *id);
            ok(member(found.ok_or_else(not_found)?))
        }
        ("GET", ["issues", number]) => {
            ok(issue_json(context, project, number).ok_or_else(not_found)?)
        }
        ("GET", ["approvals" | "approval_rules"]) if context.edition != Edition::Premium => {
            Err(not_found())
        }
        ("GET", ["approvals"]) => ok(project.approval_settings.clone()),
        ("GET", ["approval_rules"]) => context.page(project.approval_rules.clone()),
        ("GET", ["pipelines"]) => {
            let sha = context.text("sha");
            let all = project.pipelines.iter().rev();
            context.page(
                all.filter(|each| sha.is_none_or(|sha| sha == each.sha))
                    .map(|each| json!(each)),
            )
        }
        ("POST", ["statuses", sha]) => post_status(context, project, sha),
        _ => super::automation::route(context, project, path),
    }
}

fn project_json(context: &Context, project: &ProjectState) -> Value {
    let url = format!("{}/{}", context.url, project.path);
    let (namespace, name) = project.path.rsplit_once('/').unwrap();
    let access = json!({"access_level": project.members[&context.user] as u8});
    let fixed = json!({
        "id": project.id, "name": name, "path": name, "path_with_namespace": project.path,
        "namespace": {"full_path": namespace, "kind": "group"}, "default_branch": "main",
        "web_url": url, "http_url_to_repo": format!("{url}.git"),
        "permissions": {"project_access": access, "group_access": null},
    });
    merged(fixed, project.settings.clone())
}

pub(super) fn issue_json(context: &Context, project: &ProjectState, number: &str) -> Option<Value> {
    let iid: usize = number.parse().ok()?;
    let issue = project.issues.get(iid.checked_sub(1)?)?;
    Some(json!({
        "id": 8000 + iid, "iid": iid, "project_id": project.id, "state": "opened",
        "title": issue.title, "description": issue.description, "confidential": issue.confidential,
        "web_url": format!("{}/{}/-/issues/{iid}", context.url, project.path),
    }))
}

/// Without `pipeline_id` a status joins a pipeline of its commit and ref, or makes a new one,
/// which then stands in for the merge request's real pipeline.
fn post_status(context: &Context, project: &mut ProjectState, sha: &str) -> Outcome {
    context.needs(Role::Developer)?;
    let state = context.required("state")?;
    if ![
        "pending", "running", "success", "failed", "canceled", "skipped",
    ]
    .contains(&state)
    {
        return Err(invalid("state does not have a valid value"));
    }
    let too_long = |name| {
        context
            .text(name)
            .is_some_and(|text| text.chars().count() > 255)
    };
    if too_long("description") || too_long("target_url") {
        return Err(refuse(400, "is too long (maximum is 255 characters)"));
    }
    let sha = project
        .repo
        .resolve(sha)
        .ok_or_else(|| refuse(404, "404 Commit Not Found"))?;
    let pipeline_id = match params::number(&context.params["pipeline_id"]) {
        Some(id)
            if project
                .pipelines
                .iter()
                .any(|each| each.id == id && each.sha == sha) =>
        {
            id
        }
        Some(_) => {
            return Err(refuse(
                404,
                "404 Pipeline for pipeline_id, sha and ref Not Found",
            ));
        }
        None => pipeline_for(context, project, &sha)?,
    };
    let name = context
        .text("name")
        .or(context.text("context"))
        .unwrap_or("default");
    let last = project
        .statuses
        .iter()
        .rfind(|each| each.pipeline_id == pipeline_id && each.name == name);
    if let Some(last) = last
        && matches!(
            (last.status.as_str(), state),
            ("running", "running" | "pending") | ("pending", "pending")
        )
    {
        let event = if state == "running" { "run" } else { "enqueue" };
        return Err(refuse(
            400,
            &format!(
                "Cannot transition status via :{event} from :{}",
                last.status
            ),
        ));
    }
    project.statuses.push(Status {
        id: project.statuses.len() as u64 + 1,
        sha,
        name: name.to_owned(),
        status: state.to_owned(),
        description: context.text("description").map(str::to_owned),
        target_url: context.text("target_url").map(str::to_owned),
        pipeline_id,
    });
    created(json!(project.statuses.last()))
}

fn pipeline_for(context: &Context, project: &mut ProjectState, sha: &str) -> Outcome<u64> {
    let branches = project
        .repo
        .git(&["branch", "--format=%(refname:short)", "--contains", sha]);
    // The head of a fork's merge request is on no branch of the target project.
    let name = context.text("ref").or(branches.lines().next());
    let name = name.ok_or_else(|| refuse(404, "404 References for commit Not Found"))?;
    if let Some(known) = project
        .pipelines
        .iter()
        .rfind(|each| each.sha == sha && each.name == name)
    {
        return Ok(known.id);
    }
    let id = project.add_pipeline(sha, name, "external");
    for mr in project
        .merge_requests
        .iter_mut()
        .filter(|mr| mr.refs().head_sha == sha)
    {
        mr.head_pipeline = Some(id);
    }
    Ok(id)
}
