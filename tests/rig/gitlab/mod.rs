//! A GitLab simulator that keeps state and refuses what GitLab refuses. It follows GitLab's
//! documentation and source, and has not been compared with a running instance.

mod api;
mod fault;
mod handles;
mod notes;
mod smart_http;
mod state;
mod threads;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::Value;

pub use self::{fault::*, handles::*, notes::*, state::*};
use super::lock;
use super::repo::Repo;
use super::server::{Reply, Request, Server, send};

/// The bot's access token: scope `api`, role Developer.
pub const TOKEN: &str = "glpat-rig-bot-token-for-tests";
/// Good for cloning and nothing else.
pub const JOB_TOKEN: &str = "glcbt-rig-job-token-for-tests";

/// A request that the simulator received.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    /// Without the sub-path and `/api/v4`. A project is always named by its id.
    pub path: String,
    /// The query and the body, merged.
    pub params: Value,
    pub status: u16,
}

impl Call {
    pub fn is_write(&self) -> bool {
        let query = self.params["query"].as_str().unwrap_or_default();
        let reads = self.path.ends_with("/git-upload-pack")
            || (self.path == "/api/graphql" && !query.contains("mutation"));
        !reads && !matches!(self.method.as_str(), "GET" | "HEAD")
    }

    /// `METHOD /path`, which is what a [`Fault`] matches.
    pub fn line(&self) -> String {
        format!("{} {}", self.method, self.path)
    }
}

#[derive(Clone)]
pub struct GitLab {
    /// With the sub-path, if there is one.
    pub url: String,
    folder: PathBuf,
    state: Arc<Mutex<State>>,
    _server: Arc<Server>,
}

impl GitLab {
    /// `sub_path` is empty or like `/gitlab`.
    pub fn start(folder: PathBuf, sub_path: &str) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let (shared, root) = (state.clone(), format!("{sub_path}/"));
        let server = Server::start(move |mut request| {
            let Some(path) = request.path.strip_prefix(&root) else {
                return Reply::bytes(404, "<html>Not Found</html>");
            };
            request.path = format!("/{path}");
            answer(&shared, &request)
        });
        let url = format!("{}{sub_path}", server.url);
        lock(&state).url.clone_from(&url);
        Self {
            url,
            folder,
            state,
            _server: Arc::new(server),
        }
    }

    /// An empty project, in which each of [`USERS`] has the role that its name suggests.
    pub fn add_project(&self, path: &str) -> Project {
        self.add_project_with(path, Repo::create(self.folder.join(format!("{path}.git"))))
    }

    /// The same around a repository that exists, which other projects may share.
    pub fn add_project_with(&self, path: &str, repo: Repo) -> Project {
        let id = lock(&self.state).add_project(path, repo.clone());
        let url = format!("{}/{path}", self.url);
        Project {
            id,
            path: path.to_owned(),
            url,
            repo,
            gitlab: self.clone(),
        }
    }

    /// Changes the version, the edition or the tokens.
    pub fn edit<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        change(&mut lock(&self.state))
    }

    /// Issues an access token with the scope `api`.
    pub fn token_for(&self, user: User) -> String {
        let token = format!("glpat-rig-token-of-{}", user.name);
        self.edit(|state| state.tokens.insert(token.clone(), Token::new(user)));
        token
    }

    pub fn inject(&self, fault: Fault) {
        self.edit(|state| state.faults.push(fault));
    }

    pub fn clear_faults(&self) {
        self.edit(|state| state.faults.clear());
    }

    pub fn calls(&self) -> Vec<Call> {
        self.edit(|state| state.calls.clone())
    }

    /// Calls the REST API as the bot. `path` follows `/api/v4`.
    pub fn api(&self, method: &str, path: &str, body: Value) -> Reply {
        let headers = [
            ("private-token", TOKEN),
            ("content-type", "application/json"),
        ];
        send(
            method,
            &format!("{}/api/v4{path}", self.url),
            &headers,
            body.to_string().into(),
        )
    }
}

fn answer(state: &Mutex<State>, request: &Request) -> Reply {
    let is_api = request.path.starts_with("/api/");
    let mut locked = lock(state);
    let call = Call {
        method: request.method.clone(),
        path: api::canonical_path(&locked, &request.path),
        params: api::params::parse(request),
        status: 0,
    };
    let fault = locked
        .faults
        .iter_mut()
        .find_map(|fault| fault.strike(&call));
    // Logged at once, because a fault may kill the caller and so end the run.
    let index = locked.calls.len();
    locked.calls.push(call.clone());
    drop(locked);

    let serve = || match is_api {
        true => api::answer(&mut lock(state), request, &call),
        false => smart_http::answer(state, request),
    };
    let reply = fault.map_or_else(serve, |fault| fault.apply(serve));
    lock(state).calls[index].status = reply.status;
    reply
}
