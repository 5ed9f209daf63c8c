//! Fetches over HTTP, answered by `git http-backend` once the credentials are checked.

use std::sync::Mutex;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{JOB_TOKEN, Role, State};
use crate::rig::server::{Reply, Request};
use crate::rig::{lock, repo};

pub(super) fn answer(state: &Mutex<State>, request: &Request) -> Reply {
    let Some((path, rest)) = request.path[1..].split_once(".git/") else {
        return Reply::bytes(404, "<html>Not Found</html>");
    };
    let password = password(request).unwrap_or_default();
    let folder = {
        let state = lock(state);
        let user = state.tokens.get(&password).map(|token| token.user);
        if user.is_none() && password != JOB_TOKEN {
            let refusal = Reply::bytes(401, "HTTP Basic: Access denied\n");
            return refusal.with_header("www-authenticate", "Basic realm=\"GitLab\"");
        }
        if state.ssh_only && user.is_some() {
            return Reply::bytes(403, "Git access over HTTP is not allowed\n");
        }
        match state.find_project(path) {
            Some(project) if user.is_none_or(|user| project.allows(user, Role::Reporter)) => {
                project.repo.path.clone()
            }
            _ => return Reply::bytes(404, "The project could not be found\n"),
        }
    };

    let mut backend = repo::command(&folder);
    backend.args([
        "-c",
        "uploadpack.allowAnySHA1InWant=true",
        "-c",
        "uploadpack.allowFilter=true",
    ]);
    backend
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", &folder)
        .envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("PATH_INFO", &format!("/{rest}")),
            ("REQUEST_METHOD", &request.method),
            ("QUERY_STRING", &request.query),
            ("CONTENT_TYPE", request.header("content-type")),
            ("HTTP_CONTENT_ENCODING", request.header("content-encoding")),
            ("GIT_PROTOCOL", request.header("git-protocol")),
        ]);
    // Asking for a missing object fails, and the client should still read git's own explanation.
    match repo::exchange(&mut backend, &request.body) {
        Ok(output) => from_cgi(&output.stdout),
        Err(error) => Reply::bytes(500, error),
    }
}

/// Git accepts basic authentication alone, with any user name but an empty one. A job token has a fixed name.
fn password(request: &Request) -> Option<String> {
    let (scheme, encoded) = request.header("authorization").split_once(' ')?;
    let decoded = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    let (user, password) = decoded.split_once(':')?;
    let fits = !user.is_empty() && (password != JOB_TOKEN || user == "gitlab-ci-token");
    (scheme.eq_ignore_ascii_case("basic") && fits).then(|| password.to_owned())
}

fn from_cgi(output: &[u8]) -> Reply {
    let Some(end) = memchr::memmem::find(output, b"\r\n\r\n") else {
        return Reply::bytes(500, "git http-backend gave no answer");
    };
    let mut reply = Reply::bytes(200, &output[end + 4..]);
    for line in String::from_utf8_lossy(&output[..end]).lines() {
        match line.split_once(": ").unwrap() {
            ("Status", status) => reply.status = status[..3].parse().unwrap(),
            (name, value) => reply = reply.with_header(name, value),
        }
    }
    reply
}
