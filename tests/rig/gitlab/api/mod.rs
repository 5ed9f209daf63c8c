//! The REST API: authentication, routing and paging. Each module below serves one group of routes.

pub mod automation;
mod discussions;
mod merge_requests;
pub mod params;
mod projects;
mod repository;
mod verdicts;

use chrono::{DateTime, SecondsFormat, Utc};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{BOT, Call, Edition, OLD_BOT, Role, State, Token, USERS, User};
use crate::rig::server::{Reply, Request};

enum Refusal {
    NoRoute,
    With(Reply),
}

type Outcome<T = Reply> = Result<T, Refusal>;

/// One authenticated call, with what its handler needs to know of the instance.
struct Context<'a> {
    method: &'a str,
    params: &'a Value,
    request: &'a Request,
    user: User,
    /// The caller's role in the project that the path names.
    role: Option<Role>,
    url: String,
    version: (u32, u32),
    edition: Edition,
}

impl Context<'_> {
    fn text(&self, name: &str) -> Option<&str> {
        self.params[name].as_str()
    }

    fn required(&self, name: &str) -> Outcome<&str> {
        let text = self.text(name).filter(|text| !text.trim().is_empty());
        text.ok_or_else(|| invalid(&format!("{name} is missing")))
    }

    fn needs(&self, role: Role) -> Outcome<()> {
        if self.role >= Some(role) {
            Ok(())
        } else {
            Err(refuse(403, "403 Forbidden"))
        }
    }

    /// An item that is `null` takes its place on the page and is then left out, as GitLab does
    /// with notes that the caller may not see.
    fn page(&self, items: impl IntoIterator<Item = Value>) -> Outcome {
        let page = params::number(&self.params["page"]).unwrap_or(1).max(1) as usize;
        let size = params::number(&self.params["per_page"])
            .unwrap_or(20)
            .clamp(1, 100) as usize;
        let mut rest = items.into_iter().skip((page - 1) * size);
        let shown = rest
            .by_ref()
            .take(size)
            .filter(|item| !item.is_null())
            .collect();
        let reply = Reply::json(200, shown)
            .with_header("x-page", page)
            .with_header("x-per-page", size);
        if rest.next().is_none() {
            return Ok(reply.with_header("x-next-page", ""));
        }
        let pairs = self.request.query.split('&');
        let kept = pairs.filter(|pair| !pair.is_empty() && !pair.starts_with("page="));
        let query: String = kept.map(|pair| format!("{pair}&")).collect();
        let link = format!(
            "<{}{}?{query}page={}>; rel=\"next\"",
            self.url,
            self.request.path,
            page + 1
        );
        Ok(reply
            .with_header("x-next-page", page + 1)
            .with_header("link", link))
    }
}

fn ok(body: Value) -> Outcome {
    Ok(Reply::json(200, body))
}

fn created(body: Value) -> Outcome {
    Ok(Reply::json(201, body))
}

fn no_content() -> Outcome {
    Ok(Reply::bytes(204, ""))
}

fn refuse(status: u16, message: &str) -> Refusal {
    Refusal::With(Reply::json(status, json!({"message": message})))
}

/// A parameter failed validation, which has another shape than other errors.
fn invalid(error: &str) -> Refusal {
    Refusal::With(Reply::json(400, json!({"error": error})))
}

fn not_found() -> Refusal {
    refuse(404, "404 Not found")
}

fn time(at: DateTime<Utc>) -> String {
    at.to_rfc3339_opts(SecondsFormat::Millis, true)
}

fn user_json(user: User) -> Value {
    json!({"id": user.id, "username": user.name, "name": user.name, "state": "active"})
}

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    base
}

fn decode(segment: &str) -> String {
    percent_decode_str(segment).decode_utf8_lossy().into_owned()
}

pub(super) fn canonical_path(state: &State, path: &str) -> String {
    let mut segments: Vec<_> = path
        .trim_start_matches("/api/v4")
        .split('/')
        .map(str::to_owned)
        .collect();
    if let [_, kind, name, ..] = &mut segments[..]
        && kind == "projects"
        && let Some(project) = state.find_project(&decode(name))
    {
        *name = project.id.to_string();
    }
    segments.join("/")
}

pub(super) fn answer(state: &mut State, request: &Request, call: &Call) -> Reply {
    match route(state, request, call) {
        Ok(reply) | Err(Refusal::With(reply)) => reply,
        Err(Refusal::NoRoute) => {
            state.unknown_calls.push(call.line());
            Reply::json(404, json!({"error": "404 Not Found"}))
        }
    }
}

fn authenticate(state: &State, request: &Request, call: &Call) -> Outcome<Token> {
    let bearer = request.header("authorization").strip_prefix("Bearer ");
    let token = state
        .tokens
        .get(bearer.unwrap_or(request.header("private-token")));
    let today = Utc::now().date_naive().to_string();
    let token = token.filter(|token| token.expires_at.as_ref().is_none_or(|date| *date > today));
    let token = token.ok_or_else(|| refuse(401, "401 Unauthorized"))?;
    let has = |scope| token.scopes.contains(&scope);
    if has("api") || (has("read_api") && !call.is_write()) || call.path.ends_with("_tokens/self") {
        return Ok(token.clone());
    }
    Err(Refusal::With(Reply::json(
        403,
        json!({"error": "insufficient_scope", "scope": "api"}),
    )))
}

fn route(state: &mut State, request: &Request, call: &Call) -> Outcome {
    let segments: Vec<_> = call.path.split('/').skip(1).map(decode).collect();
    let segments: Vec<_> = segments.iter().map(String::as_str).collect();
    if let Some(outcome) = automation::with_job_token(state, request, &segments) {
        return outcome;
    }
    let token = authenticate(state, request, call)?;
    let mut context = Context {
        method: if call.method == "HEAD" {
            "GET"
        } else {
            &call.method
        },
        params: &call.params,
        request,
        user: token.user,
        role: None,
        url: state.url.clone(),
        version: state.version,
        edition: state.edition,
    };
    match (context.method, &segments[..]) {
        ("GET", ["user"]) => ok(merged(
            user_json(token.user),
            json!({"bot": ([BOT, OLD_BOT].contains(&token.user))}),
        )),
        ("GET", ["users"]) => {
            let named = |user: &User| {
                context
                    .text("username")
                    .is_none_or(|name| name == user.name)
            };
            context.page(
                USERS
                    .iter()
                    .map(|(user, _)| *user)
                    .filter(named)
                    .map(user_json),
            )
        }
        ("GET", ["version" | "metadata"]) => {
            let enterprise = state.edition != Edition::Community;
            let ((major, minor), suffix) = (state.version, if enterprise { "-ee" } else { "" });
            let version = format!("{major}.{minor}.0{suffix}");
            ok(json!({"version": version, "revision": "0000000", "enterprise": enterprise}))
        }
        ("GET", ["personal_access_tokens", "self"]) => ok(json!({
            "id": 1, "name": "tribunal", "active": true, "revoked": false,
            "user_id": token.user.id, "scopes": token.scopes, "expires_at": token.expires_at,
        })),
        ("GET", ["api", "graphql"]) => ok(json!({"data": {"__typename": "Query"}})),
        ("POST", ["api", "graphql"]) => ok(verdicts::graphql(&context, state)),
        ("GET", ["groups", name, rest @ ..]) => projects::group(&context, state, name, rest),
        (_, ["projects", name, rest @ ..]) => {
            let project = state
                .find_project(name)
                .filter(|project| project.allows(token.user, Role::Guest));
            let id = project
                .ok_or_else(|| refuse(404, "404 Project Not Found"))?
                .id;
            let project = state.project_mut(id);
            context.role = project.members.get(&token.user).copied();
            match rest {
                ["repository", rest @ ..] => repository::route(&context, project, rest),
                ["merge_requests", rest @ ..] => merge_requests::route(&context, project, rest),
                _ => projects::route(&context, project, rest),
            }
        }
        _ => Err(Refusal::NoRoute),
    }
}
