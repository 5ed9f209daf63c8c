//! Sends requests to GitLab: time-outs, retries, rate limits and paging.
//!
//! A POST that may have arrived is never sent again. The `gitlab` crate supplies the endpoints, but its own client
//! repeats POSTs and stops paging at the first short page, so it is not used.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ::gitlab::api::Endpoint;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use url::Url;

use super::failure::ApiError;
use super::response::{ApiResponse, next_page, retry_after};
use super::token::Token;
use super::{Instance, WriteError};
use crate::config::Environment;
use crate::domain::SetupError;
use crate::io::net;

const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// Publishing a batch of drafts is slow, and giving up on a write leaves its outcome unknown.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
const TIMEOUT_WHEN_DOWN: Duration = Duration::from_secs(10);
const RETRIES: u32 = 5;
const RETRIES_WHEN_DOWN: u32 = 1;
const RETRY_WINDOW: Duration = Duration::from_secs(10);
/// GitLab counts by the minute, and every job that shares the token draws on one allowance.
const RATE_LIMIT_WINDOW: Duration = Duration::from_secs(180);
const RATE_LIMIT_RETRIES: u32 = 10;
const MAX_BODY_BYTES: usize = 64 << 20;
const PAGE_SIZE: usize = 100;
const MAX_PAGES: u32 = 2000;

#[derive(Clone)]
pub struct GitLab {
    instance: Arc<Instance>,
    pub(super) token: Token,
    http: reqwest::Client,
    /// The last call ran out of retries.
    down: Arc<AtomicBool>,
    /// The first wait between tries. Every other wait that we choose is a multiple of it.
    pub(super) pause: Duration,
}

#[derive(Clone)]
struct Request {
    method: Method,
    url: Url,
    body: Option<(&'static str, Vec<u8>)>,
}

impl Request {
    fn name(&self) -> String {
        format!("{} {}", self.method, self.url.path())
    }
}

/// Why one try brought no answer.
enum NoAnswer {
    NotSent(String),
    Lost(String),
    /// Another try would end the same way.
    Final(ApiError),
}

impl GitLab {
    /// Makes no request.
    pub fn new(
        instance: Instance,
        env: &Environment,
        http: reqwest::Client,
    ) -> Result<Self, SetupError> {
        Ok(Self {
            instance: Arc::new(instance),
            token: Token::from_env(env)?,
            http,
            down: Arc::default(),
            pause: Duration::from_millis(250),
        })
    }

    pub fn instance(&self) -> &Instance {
        &self.instance
    }

    /// The answer, if its status is a success.
    pub(super) async fn send(&self, endpoint: &impl Endpoint) -> Result<ApiResponse, ApiError> {
        self.persist(&self.request(endpoint)?).await
    }

    pub(super) async fn fetch<T: DeserializeOwned>(
        &self,
        endpoint: &impl Endpoint,
    ) -> Result<T, ApiError> {
        self.send(endpoint).await?.json()
    }

    /// `None` for a 404.
    pub(super) async fn find<T: DeserializeOwned>(
        &self,
        endpoint: &impl Endpoint,
    ) -> Result<Option<T>, ApiError> {
        match self.fetch(endpoint).await {
            Err(failure) if failure.is(StatusCode::NOT_FOUND) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Every item of a list, or its first `limit`. GitLab hides items after paging, so a short page is not the end.
    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        endpoint: &impl Endpoint,
        limit: Option<usize>,
    ) -> Result<Vec<T>, ApiError> {
        let whole = self.request(endpoint)?;
        let limit = limit.unwrap_or(usize::MAX);
        let (mut items, mut page) = (Vec::new(), 1);
        loop {
            let mut request = whole.clone();
            request
                .url
                .query_pairs_mut()
                .append_pair("per_page", &limit.clamp(1, PAGE_SIZE).to_string())
                .append_pair("page", &page.to_string());
            let answer = self.persist(&request).await?;
            items.extend(answer.json::<Vec<T>>()?);
            match next_page(&answer.headers).filter(|_| items.len() < limit) {
                Some(next) if next > page && next <= MAX_PAGES => page = next,
                Some(_) => {
                    let endless = format!(
                        "GitLab returns too many pages, or repeats a page, for {}",
                        whole.name()
                    );
                    return Err(WriteError::Refused(endless).into());
                }
                None => break,
            }
        }
        items.truncate(limit);
        Ok(items)
    }

    /// The whole answer: GraphQL reports its errors there, with status 200.
    pub(super) async fn graphql(&self, query: &str, variables: Value) -> Result<Value, ApiError> {
        let body = json!({"query": query, "variables": variables}).to_string();
        let request = Request {
            method: Method::POST,
            url: self.instance.graphql.clone(),
            body: Some(("application/json", body.into_bytes())),
        };
        self.persist(&request).await?.json()
    }

    /// Turns a 404 into advice about `what`.
    pub(super) fn or_unseen(&self, failure: ApiError, what: &str) -> anyhow::Error {
        if failure.is(StatusCode::NOT_FOUND) {
            self.token.cannot_see(what, self.instance.web_url()).into()
        } else {
            failure.into()
        }
    }

    fn request(&self, endpoint: &impl Endpoint) -> Result<Request, WriteError> {
        let path = endpoint.endpoint();
        let invalid =
            |cause: String| WriteError::Refused(format!("cannot ask GitLab for {path}: {cause}"));
        let mut url = self
            .instance
            .rest
            .join(&path)
            .map_err(|error| invalid(error.to_string()))?;
        endpoint.parameters().add_to_url(&mut url);
        if url.query() == Some("") {
            url.set_query(None);
        }
        let body = endpoint
            .body()
            .map_err(|error| invalid(error.to_string()))?;
        Ok(Request {
            method: endpoint.method(),
            url,
            body,
        })
    }

    /// Tries for as long as that is safe and worth the wait.
    async fn persist(&self, request: &Request) -> Result<ApiResponse, ApiError> {
        let down = self.down.load(Ordering::Relaxed);
        let (timeout, retries) = match (down, request.method == Method::GET) {
            (true, _) => (TIMEOUT_WHEN_DOWN, RETRIES_WHEN_DOWN),
            (false, true) => (READ_TIMEOUT, RETRIES),
            (false, false) => (WRITE_TIMEOUT, RETRIES),
        };
        let started = Instant::now();
        let (mut failures, mut throttles, mut throttled_for) = (0, 0, Duration::ZERO);
        let mut may_have_arrived = false;
        let problem = loop {
            let (problem, asked) = match self.try_once(request, timeout).await {
                Ok(answer) if answer.status == StatusCode::TOO_MANY_REQUESTS => {
                    let wait =
                        self.backoff(throttles) + retry_after(&answer.headers).unwrap_or_default();
                    throttles += 1;
                    throttled_for += wait;
                    if throttles > RATE_LIMIT_RETRIES || throttled_for > RATE_LIMIT_WINDOW {
                        break format!(
                            "{}. The token's rate limit is used up; try again later",
                            self.describe(&answer)
                        );
                    }
                    tracing::info!(
                        "GitLab's rate limit is reached; waiting {:.0} s",
                        wait.as_secs_f32().ceil()
                    );
                    sleep(wait).await;
                    continue;
                }
                Ok(answer)
                    if answer.status.is_server_error()
                        || answer.status == StatusCode::REQUEST_TIMEOUT =>
                {
                    may_have_arrived = true;
                    (self.describe(&answer), retry_after(&answer.headers))
                }
                Ok(answer) => {
                    self.down.store(false, Ordering::Relaxed);
                    return self.judge(answer);
                }
                Err(NoAnswer::Final(failure)) => return Err(failure),
                Err(NoAnswer::NotSent(cause)) => (
                    format!("cannot reach {}: {cause}", self.instance.called_url()),
                    None,
                ),
                Err(NoAnswer::Lost(cause)) => {
                    may_have_arrived = true;
                    (
                        format!("GitLab gave no answer to {}: {cause}", request.name()),
                        None,
                    )
                }
            };
            if may_have_arrived && request.method == Method::POST {
                break problem;
            }
            let wait = self.backoff(failures) + asked.unwrap_or_default();
            failures += 1;
            if failures > retries || started.elapsed() + wait > RETRY_WINDOW + throttled_for {
                self.down.store(true, Ordering::Relaxed);
                break problem;
            }
            tracing::debug!("{problem}; trying again");
            sleep(wait).await;
        };
        let error = if may_have_arrived {
            WriteError::Unclear
        } else {
            WriteError::Unsent
        };
        Err(error(problem).into())
    }

    fn backoff(&self, earlier_tries: u32) -> Duration {
        (self.pause * (1 << earlier_tries.min(7))).mul_f64(0.5 + fastrand::f64() / 2.0)
    }

    async fn try_once(
        &self,
        request: &Request,
        timeout: Duration,
    ) -> Result<ApiResponse, NoAnswer> {
        let mut builder = self
            .http
            .request(request.method.clone(), request.url.clone())
            .header("PRIVATE-TOKEN", self.token.header.clone())
            .timeout(timeout);
        if let Some((mime, body)) = &request.body {
            builder = builder.header(CONTENT_TYPE, *mime).body(body.clone());
        }
        let is_empty = request
            .body
            .as_ref()
            .is_none_or(|(_, body)| body.is_empty());
        if is_empty && matches!(request.method, Method::POST | Method::PUT) {
            // Some load balancers answer 411 without it.
            builder = builder.header(CONTENT_LENGTH, 0);
        }
        let response = builder
            .send()
            .await
            .map_err(|error| self.unanswered(error))?;
        let (call, status, headers) = (
            request.name(),
            response.status(),
            response.headers().clone(),
        );
        // A followed redirect can turn a write into a GET, whose success would say nothing.
        if request.method != Method::GET && *response.url() != request.url {
            let redirected = WriteError::Unclear(format!("GitLab redirected {call}"));
            return Err(NoAnswer::Final(redirected.into()));
        }
        let body = match net::bounded_body(response, MAX_BODY_BYTES).await {
            Ok(body) => body,
            Err(error) if status.is_success() => return Err(NoAnswer::Lost(error.to_string())),
            Err(_) => Vec::new(),
        };
        Ok(ApiResponse {
            call,
            status,
            headers,
            body,
        })
    }

    fn unanswered(&self, error: reqwest::Error) -> NoAnswer {
        let not_sent = error.is_connect();
        let cause = net::describe(error);
        if cause.to_lowercase().contains("certificate") {
            let instance = self.instance.called_url();
            NoAnswer::Final(
                SetupError(format!(
                    "The certificate of {instance} is not trusted: {cause}."
                ))
                .into(),
            )
        } else if not_sent {
            NoAnswer::NotSent(cause)
        } else {
            NoAnswer::Lost(cause)
        }
    }
}
