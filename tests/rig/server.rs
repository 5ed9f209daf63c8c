//! Loopback HTTP for synchronous code: servers whose handlers may block, and a client.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use axum::body::Body;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use super::lock;

pub(super) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(2).enable_all().build().unwrap()
});

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// Still percent-encoded.
    pub path: String,
    pub query: String,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    /// Empty if the header is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

/// One step in sending a response body.
#[derive(Clone, Debug)]
pub enum Piece {
    Bytes(Vec<u8>),
    Pause(Duration),
    /// Drops the connection without ending the body.
    Cut,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub pieces: Vec<Piece>,
}

impl Reply {
    pub fn stream(status: u16, pieces: Vec<Piece>) -> Self {
        Self {
            status,
            headers: BTreeMap::new(),
            pieces,
        }
    }

    pub fn bytes(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self::stream(status, vec![Piece::Bytes(body.into())])
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::bytes(status, body.to_string()).with_header("content-type", "application/json")
    }

    pub fn with_header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.insert(name.to_lowercase(), value.to_string());
        self
    }

    pub fn text(&self) -> String {
        let bytes = self.pieces.iter().flat_map(|piece| match piece {
            Piece::Bytes(bytes) => bytes.as_slice(),
            _ => &[],
        });
        String::from_utf8_lossy(&bytes.copied().collect::<Vec<_>>()).into_owned()
    }

    pub fn value(&self) -> Value {
        serde_json::from_str(&self.text()).unwrap_or_default()
    }

    pub fn was_cut(&self) -> bool {
        matches!(self.pieces.last(), Some(Piece::Cut))
    }

    fn into_response(self) -> http::Response<Body> {
        let mut response = http::Response::builder().status(self.status);
        for (name, value) in &self.headers {
            response = response.header(name, value);
        }
        let body = match <[Piece; 1]>::try_from(self.pieces) {
            Ok([Piece::Bytes(bytes)]) => Body::from(bytes),
            Ok(one) => play(one.into()),
            Err(many) => play(many),
        };
        response.body(body).unwrap()
    }
}

fn play(pieces: Vec<Piece>) -> Body {
    Body::from_stream(futures_util::stream::unfold(
        pieces.into_iter(),
        |mut rest| async move {
            loop {
                match rest.next()? {
                    Piece::Bytes(bytes) => return Some((Ok(bytes), rest)),
                    Piece::Pause(time) => tokio::time::sleep(time).await,
                    Piece::Cut => {
                        // An error discards what hyper has buffered, so let it flush first.
                        tokio::time::sleep(Duration::from_millis(30)).await;
                        return Some((Err(io::Error::other("scripted cut")), rest));
                    }
                }
            }
        },
    ))
}

/// Listens on a free port of 127.0.0.1 until it is dropped.
pub struct Server {
    pub url: String,
    task: tokio::task::JoinHandle<()>,
}

impl Server {
    pub fn start(handler: impl Fn(Request) -> Reply + Send + Sync + 'static) -> Self {
        let handler = Arc::new(handler);
        let app = axum::Router::new().fallback(move |request: axum::extract::Request| async move {
            let (head, body) = request.into_parts();
            let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else {
                return Reply::bytes(400, "incomplete request").into_response();
            };
            let request = Request {
                method: head.method.to_string(),
                path: head.uri.path().to_owned(),
                query: head.uri.query().unwrap_or_default().to_owned(),
                headers: plain(&head.headers),
                body: body.into(),
            };
            let reply = tokio::task::spawn_blocking(move || handler(request)).await;
            reply
                .unwrap_or_else(|_| Reply::bytes(500, "the rig panicked"))
                .into_response()
        });
        let listener = RUNTIME
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let listener = axum::serve::ListenerExt::tap_io(listener, |socket| {
            // Small events would otherwise wait for the peer's delayed acknowledgement.
            socket.set_nodelay(true).ok();
        });
        let task = RUNTIME.spawn(async move { axum::serve(listener, app).await.unwrap() });
        Self { url, task }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A server that gives one answer and keeps what it is sent: a control plane or a collector.
pub struct Stub {
    pub url: String,
    state: Arc<Mutex<(Reply, Vec<Request>)>>,
    _server: Server,
}

impl Stub {
    pub fn start(reply: Reply) -> Self {
        let state = Arc::new(Mutex::new((reply, Vec::new())));
        let shared = state.clone();
        let server = Server::start(move |request| {
            let (reply, requests) = &mut *lock(&shared);
            requests.push(request);
            reply.clone()
        });
        Self {
            url: server.url.clone(),
            state,
            _server: server,
        }
    }

    pub fn answer(&self, reply: Reply) {
        lock(&self.state).0 = reply;
    }

    pub fn requests(&self) -> Vec<Request> {
        lock(&self.state).1.clone()
    }
}

/// Sends one request. A body that breaks off ends in [`Piece::Cut`].
pub fn send(method: &str, url: &str, headers: &[(&str, &str)], body: Vec<u8>) -> Reply {
    RUNTIME.block_on(async {
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()
            .unwrap();
        let mut request = client.request(method.parse().unwrap(), url).body(body);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let mut response = request.send().await.unwrap();
        let mut reply = Reply::stream(response.status().as_u16(), Vec::new());
        reply.headers = plain(response.headers());
        while !reply.was_cut() {
            reply.pieces.push(match response.chunk().await {
                Ok(Some(bytes)) => Piece::Bytes(bytes.into()),
                Ok(None) => break,
                Err(_) => Piece::Cut,
            });
        }
        reply
    })
}

fn plain(headers: &http::HeaderMap) -> BTreeMap<String, String> {
    let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    headers
        .iter()
        .map(|(name, value)| (name.to_string(), text(value)))
        .collect()
}
