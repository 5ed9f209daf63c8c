//! What sets a project's CI up and drives it: variables, tokens, hooks, packages and jobs.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Context, Outcome, Refusal, created, invalid, merged, not_found, ok, refuse};
use crate::rig::gitlab::{JOB_TOKEN, ProjectState, Role, State, TOKEN};
use crate::rig::server::{Reply, Request};

/// Records are kept as GitLab's JSON.
#[derive(Default)]
pub struct Automation {
    pub variables: Vec<Value>,
    pub access_tokens: Vec<Value>,
    pub triggers: Vec<Value>,
    pub hooks: Vec<Value>,
    pub protected_branches: Vec<Value>,
    /// Every job, also those that were retried, oldest first.
    pub jobs: Vec<Value>,
    /// The files of the one generic package, `tribunal`, by name.
    pub package_files: Vec<(String, Vec<u8>)>,
}

const VERSION: &str = env!("CARGO_PKG_VERSION");

impl Automation {
    pub fn add_job(&mut self, pipeline: u64, name: &str, status: &str) -> Value {
        let id = self.jobs.len() + 1;
        let web_url = format!("https://gitlab.test/-/jobs/{id}");
        let job = json!({"id": id, "pipeline": {"id": pipeline}, "name": name, "status": status, "web_url": web_url});
        self.jobs.push(job.clone());
        job
    }

    fn was_retried(&self, job: &Value) -> bool {
        let same =
            |other: &&Value| other["pipeline"] == job["pipeline"] && other["name"] == job["name"];
        self.jobs.iter().rfind(same) != Some(job)
    }
}

/// The one part of the API that takes a job token.
pub(super) fn with_job_token(
    state: &mut State,
    request: &Request,
    path: &[&str],
) -> Option<Outcome> {
    let [
        "projects",
        project,
        "packages",
        "generic",
        "tribunal",
        VERSION,
        file,
    ] = *path
    else {
        return None;
    };
    let id = state
        .find_project(project)
        .filter(|_| request.header("job-token") == JOB_TOKEN)?
        .id;
    Some(package_file(
        &mut state.project_mut(id).automation,
        request,
        file,
    ))
}

fn package_file(automation: &mut Automation, request: &Request, name: &str) -> Outcome {
    if request.method == "PUT" {
        automation
            .package_files
            .push((name.to_owned(), request.body.clone()));
        return created(json!({"message": "201 Created"}));
    }
    let found = automation
        .package_files
        .iter()
        .rfind(|(each, _)| each == name);
    Ok(Reply::bytes(200, found.ok_or_else(not_found)?.1.clone()))
}

pub(super) fn route(context: &Context, project: &mut ProjectState, path: &[&str]) -> Outcome {
    if let ["variables" | "access_tokens" | "triggers" | "hooks", ..] = path {
        context.needs(Role::Maintainer)?;
    }
    let keep = |records: &mut Vec<Value>, required: &str, more: Value| {
        context.needs(Role::Maintainer)?;
        context.required(required)?;
        records.push(merged(context.params.clone(), more));
        created(records[records.len() - 1].clone())
    };
    let automation = &mut project.automation;
    match (context.method, path) {
        ("GET", ["variables"]) => context.page(automation.variables.clone()),
        ("POST", ["variables"]) => keep(
            &mut automation.variables,
            "value",
            json!({"environment_scope": "*"}),
        ),
        ("POST", ["access_tokens"]) => keep(
            &mut automation.access_tokens,
            "expires_at",
            json!({"token": TOKEN}),
        ),
        ("POST", ["triggers"]) => keep(
            &mut automation.triggers,
            "description",
            json!({"token": "glptt-rig"}),
        ),
        ("GET", ["hooks"]) => context.page(automation.hooks.clone()),
        ("POST", ["hooks"]) => keep(
            &mut automation.hooks,
            "url",
            json!({"alert_status": "executable"}),
        ),
        ("POST", ["protected_branches"]) => {
            keep(&mut automation.protected_branches, "name", json!({}))
        }
        ("GET", ["protected_branches", name]) => {
            let found = automation
                .protected_branches
                .iter()
                .find(|each| each["name"] == *name);
            ok(found.ok_or_else(not_found)?.clone())
        }
        // Includes are not resolved here, as on an instance that cannot read one.
        ("GET", ["ci", "lint"]) => ok(json!({"valid": false, "merged_yaml": null})),
        ("GET", ["packages"]) => {
            let package = |_| json!({"id": 1, "name": "tribunal", "version": VERSION});
            context.page(automation.package_files.first().map(package))
        }
        ("GET", ["packages", "1", "package_files"]) => context.page(
            (1..)
                .zip(&automation.package_files)
                .map(|(id, (name, content))| {
                    let sha256: String = Sha256::digest(content)
                        .iter()
                        .map(|byte| format!("{byte:02x}"))
                        .collect();
                    json!({"id": id, "file_name": name, "file_sha256": sha256})
                }),
        ),
        ("PUT", ["packages", "generic", "tribunal", VERSION, file]) => {
            context.needs(Role::Developer)?;
            package_file(automation, context.request, file)
        }
        ("GET", ["pipelines", id, "jobs"]) => {
            let shown = |job: &&Value| {
                job["pipeline"]["id"].as_u64() == id.parse().ok() && !automation.was_retried(job)
            };
            context.page(automation.jobs.iter().filter(shown).cloned())
        }
        ("POST", ["jobs", id, "retry"]) => {
            context.needs(Role::Developer)?;
            let job = automation
                .jobs
                .iter()
                .find(|job| job["id"].as_u64() == id.parse().ok());
            let job = job.ok_or_else(not_found)?.clone();
            if automation.was_retried(&job)
                || !matches!(
                    job["status"].as_str(),
                    Some("success" | "failed" | "canceled")
                )
            {
                return Err(refuse(403, "403 Forbidden - Job is not retryable"));
            }
            created(automation.add_job(
                job["pipeline"]["id"].as_u64().unwrap(),
                job["name"].as_str().unwrap(),
                "pending",
            ))
        }
        ("POST", ["pipeline"]) => {
            let branch = context.required("ref")?;
            let sha = project
                .repo
                .resolve(branch)
                .ok_or_else(|| invalid("Reference not found"))?;
            created(json!({"id": project.add_pipeline(&sha, branch, "api")}))
        }
        _ => Err(Refusal::NoRoute),
    }
}
