//! The loopback server that OpenCode takes for its provider.

use std::convert::Infallible;
use std::future::IntoFuture;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde_json::json;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::time::timeout;

use super::handle::{AgentHandle, Caller};
use super::session::SessionRequest;
use super::{GatewayState, random_token};
use crate::domain::{AgentFailure, FailureKind};

/// About four times the text that the largest context holds.
const MAX_REQUEST_BYTES: usize = 16 << 20;
/// OpenCode repeats a request that stays silent.
const KEEP_ALIVE: Duration = Duration::from_secs(5);
const KEEP_ALIVE_COMMENT: &str = ": waiting\n\n";

/// Bound before the settings are known, so that OpenCode can start while the change is fetched.
pub struct Endpoint {
    listener: TcpListener,
    address: SocketAddr,
    token: String,
}

#[derive(Clone)]
struct EndpointState {
    shared: Arc<GatewayState>,
    token: Arc<str>,
}

impl Endpoint {
    pub async fn bind() -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .await
            .context("cannot listen on 127.0.0.1 for the model gateway")?;
        Ok(Self {
            address: listener.local_addr()?,
            listener,
            token: random_token(),
        })
    }

    /// For a provider that speaks Anthropic's Messages protocol.
    pub fn base_url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// The key of `opencode serve`, whose sessions are told apart by their ids.
    pub fn token(&self) -> &str {
        &self.token
    }

    pub(super) fn serve(self, shared: Arc<GatewayState>) {
        let closed = shared.closed.clone().cancelled_owned();
        let state = EndpointState {
            shared,
            token: self.token.into(),
        };
        let router = Router::new()
            .route("/v1/messages", post(messages))
            .with_state(state);
        let listener = self.listener.tap_io(|stream| _ = stream.set_nodelay(true));
        tokio::spawn(
            axum::serve(listener, router)
                .with_graceful_shutdown(closed)
                .into_future(),
        );
    }
}

impl EndpointState {
    fn agent_of(&self, headers: &HeaderMap) -> Option<AgentHandle> {
        let header = |name: &str| headers.get(name)?.to_str().ok();
        let key = header("x-api-key")?;
        let session = header("x-opencode-session-id").filter(|_| same_secret(key, &self.token));
        self.shared.registry.find(|caller| match caller {
            Caller::Session(id) => session == Some(id),
            Caller::Child(own_key) => same_secret(key, own_key),
        })
    }
}

/// Takes the same time wherever the two differ.
fn same_secret(given: &str, secret: &str) -> bool {
    given.as_bytes().ct_eq(secret.as_bytes()).into()
}

async fn messages(State(state): State<EndpointState>, request: Request) -> Response {
    let Some(handle) = state.agent_of(request.headers()) else {
        return refusal(StatusCode::UNAUTHORIZED);
    };
    let prompt = match read_prompt(request.into_body()).await {
        Ok(Some(prompt)) => prompt,
        Ok(None) => return refusal(StatusCode::BAD_REQUEST),
        Err(failure) => {
            handle.fail(failure);
            return refusal(StatusCode::BAD_REQUEST);
        }
    };
    // The stream owns the work, so a caller that hangs up takes its provider request with it.
    let work = Box::pin(async move { handle.reply_to(prompt).await.events(handle.ticket()) });
    let rest = stream::unfold(Some(work), |work| async move {
        let mut work = work?;
        Some(match timeout(KEEP_ALIVE, &mut work).await {
            Ok(events) => (events, None),
            Err(_) => (KEEP_ALIVE_COMMENT.to_owned(), Some(work)),
        })
    });
    let chunks = stream::iter([KEEP_ALIVE_COMMENT.to_owned()]).chain(rest);
    let body = Body::from_stream(chunks.map(Ok::<_, Infallible>));
    ([(header::CONTENT_TYPE, "text/event-stream")], body).into_response()
}

/// `None` when the caller hung up, which is not the agent's failure: the runner may start it again.
async fn read_prompt(body: Body) -> Result<Option<SessionRequest>, AgentFailure> {
    if axum::body::HttpBody::size_hint(&body).lower() > MAX_REQUEST_BYTES as u64 {
        let reason = format!(
            "its request is larger than the limit of {} MiB",
            MAX_REQUEST_BYTES >> 20
        );
        return Err(AgentFailure::new(FailureKind::ContextOverflow, reason));
    }
    let Ok(bytes) = to_bytes(body, MAX_REQUEST_BYTES).await else {
        return Ok(None);
    };
    serde_json::from_slice(&bytes).map(Some).map_err(|error| {
        AgentFailure::new(
            FailureKind::Runtime,
            format!("OpenCode sent a request that cannot be read ({error})"),
        )
    })
}

/// In neutral words: OpenCode retries an error whose text looks transient.
fn refusal(status: StatusCode) -> Response {
    let error = json!({"type": "invalid_request_error", "message": "The gateway does not take this request."});
    (status, Json(json!({"type": "error", "error": error}))).into_response()
}
