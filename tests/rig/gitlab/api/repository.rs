//! Branches, files, trees and commits.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Context, Outcome, Refusal, created, invalid, ok, params, refuse};
use crate::rig::gitlab::{ProjectState, Role};
use crate::rig::repo::{Files, Repo};
use crate::rig::server::Reply;

pub(super) fn route(context: &Context, project: &mut ProjectState, path: &[&str]) -> Outcome {
    context.needs(Role::Reporter)?;
    let repo = &project.repo;
    let find = |name: &str| {
        repo.resolve(name)
            .ok_or_else(|| refuse(404, "404 Commit Not Found"))
    };
    let read = |name: &str, path: &str| {
        repo.read(&find(name)?, path)
            .ok_or_else(|| refuse(404, "404 File Not Found"))
    };
    let at = context.text("ref").unwrap_or("HEAD");
    match (context.method, path) {
        ("GET", ["branches", name]) => {
            let mut branch = branch_json(repo, name)?;
            if project
                .automation
                .protected_branches
                .iter()
                .any(|rule| rule["name"] == *name)
            {
                branch["protected"] = true.into();
            }
            ok(branch)
        }
        ("POST", ["branches"]) => {
            context.needs(Role::Developer)?;
            let name = context.required("branch")?;
            if branch_json(repo, name).is_ok() {
                return Err(refuse(400, "Branch already exists"));
            }
            repo.git(&["branch", name, &find(context.required("ref")?)?]);
            created(branch_json(repo, name)?)
        }
        ("GET", ["files", path, "raw"]) => Ok(Reply::bytes(200, read(at, path)?)),
        ("GET", ["files", path]) => {
            let content = read(context.required("ref")?, path)?;
            ok(json!({
                "file_path": path, "ref": at, "size": content.len(), "commit_id": find(at)?,
                "encoding": "base64", "content": BASE64_STANDARD.encode(content),
            }))
        }
        ("GET", ["tree"]) => tree(context, repo, &find(at)?),
        ("GET", ["commits", name]) => ok(commit_json(repo, &find(name)?)),
        ("GET", ["commits", sha, "statuses"]) => {
            let all = params::flag(&context.params["all"]);
            let statuses = project.statuses.iter().filter(|status| {
                let mut later = project.statuses.iter().filter(|other| other.id > status.id);
                let replaced = later.any(|other| {
                    (other.pipeline_id, &other.name) == (status.pipeline_id, &status.name)
                });
                status.sha == *sha
                    && (all || !replaced)
                    && context.text("name").is_none_or(|name| name == status.name)
            });
            context.page(statuses.map(|status| json!(status)))
        }
        ("POST", ["commits"]) => commit(context, project),
        _ => Err(Refusal::NoRoute),
    }
}

fn branch_json(repo: &Repo, name: &str) -> Outcome<Value> {
    let sha = repo.resolve(&format!("refs/heads/{name}"));
    let commit = commit_json(
        repo,
        &sha.ok_or_else(|| refuse(404, "404 Branch Not Found"))?,
    );
    Ok(
        json!({"name": name, "default": name == "main", "protected": name == "main", "commit": commit}),
    )
}

pub(super) fn commit_json(repo: &Repo, sha: &str) -> Value {
    let shown = repo.git(&["show", "--no-patch", "--format=%P%n%an%n%ae%n%cI%n%B", sha]);
    let fields: Vec<_> = shown.splitn(5, '\n').collect();
    let message = fields.get(4).unwrap_or(&"");
    json!({
        "id": sha, "short_id": sha[..8], "parent_ids": fields[0].split_whitespace().collect::<Value>(),
        "author_name": fields[1], "author_email": fields[2],
        "created_at": fields[3], "authored_date": fields[3], "committed_date": fields[3],
        "title": message.lines().next(), "message": message,
    })
}

fn tree(context: &Context, repo: &Repo, sha: &str) -> Outcome {
    let folder = context.text("path").unwrap_or_default().trim_matches('/');
    let (root, recursive) = (
        format!("{sha}:{folder}"),
        params::flag(&context.params["recursive"]),
    );
    let listing = repo.query(&["ls-tree", if recursive { "-rtz" } else { "-z" }, &root]);
    let listing = listing.ok_or_else(|| refuse(404, "404 Tree Not Found"))?;
    context.page(
        String::from_utf8_lossy(&listing)
            .split_terminator('\0')
            .map(|entry| {
                let (about, below) = entry.split_once('\t').unwrap();
                let (about, path) = (
                    about.split(' ').collect::<Vec<_>>(),
                    format!("{folder}/{below}"),
                );
                json!({
                    "mode": about[0], "type": about[1], "id": about[2],
                    "name": below.rsplit('/').next(), "path": path.trim_start_matches('/'),
                })
            }),
    )
}

fn commit(context: &Context, project: &mut ProjectState) -> Outcome {
    let repo = project.repo.clone();
    let (branch, message) = (
        context.required("branch")?,
        context.required("commit_message")?,
    );
    context.needs(if branch == "main" {
        Role::Maintainer
    } else {
        Role::Developer
    })?;
    let start = context.text("start_sha").or(context.text("start_branch"));
    let parent = match (
        start.filter(|start| *start != branch),
        branch_json(&repo, branch).is_ok(),
    ) {
        (Some(_), true) if !params::flag(&context.params["force"]) => {
            return Err(refuse(
                400,
                &format!("A branch called '{branch}' already exists"),
            ));
        }
        (None, false) => {
            return Err(refuse(
                400,
                "You can only create or edit files when you are on a branch",
            ));
        }
        (start, _) => repo.resolve(start.unwrap_or(branch)),
    };
    let parent = parent.ok_or_else(|| refuse(400, "Cannot find the starting point"))?;

    let mut files = Files::default();
    for action in context.params["actions"]
        .as_array()
        .ok_or_else(|| invalid("actions is missing"))?
    {
        let path = action["file_path"]
            .as_str()
            .ok_or_else(|| invalid("file_path is missing"))?;
        let mut content = action["content"]
            .as_str()
            .unwrap_or_default()
            .as_bytes()
            .to_vec();
        if action["encoding"] == "base64" {
            content = BASE64_STANDARD
                .decode(content)
                .map_err(|_| invalid("content is invalid"))?;
        }
        files = match (
            action["action"].as_str(),
            repo.read(&parent, path).is_some(),
        ) {
            (Some("create"), false) | (Some("update"), true) => files.write(path, content),
            (Some("delete"), true) => files.delete(path),
            (Some("create"), true) => {
                return Err(refuse(400, "A file with this name already exists"));
            }
            (Some("update" | "delete"), false) => {
                return Err(refuse(400, "A file with this name doesn't exist"));
            }
            _ => return Err(invalid("action does not have a valid value")),
        };
    }
    let sha = repo.commit(branch, Some(&parent), message, &files);
    let open = project
        .merge_requests
        .iter()
        .filter(|mr| mr.state == "opened" && mr.source_branch == branch);
    for iid in open.map(|mr| mr.iid).collect::<Vec<_>>() {
        project.receive_push(iid, &sha);
    }
    created(commit_json(&repo, &sha))
}
