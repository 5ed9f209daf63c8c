//! Requests to token services, and OAuth's form of an answer.

use std::path::Path;
use std::time::Duration;

use reqwest::{Client, RequestBuilder};
use secrecy::ExposeSecret;
use serde_json::Value;

use super::{ASSUMED_LIFE, IssuedToken, failed};
use crate::agent::gateway::classify::{message_in, wait_in_headers};
use crate::agent::gateway::fault::{ErrorCause, ProviderError, conceal};
use crate::config::{Proof, TokenRequest};
use crate::domain::clean_text;
use crate::io::net;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BYTES: usize = 256 << 10;

pub async fn oauth(http: &Client, request: &TokenRequest) -> Result<IssuedToken, ProviderError> {
    access_token(&post_form(http, request).await?)
}

pub async fn anthropic(
    http: &Client,
    request: &TokenRequest,
) -> Result<IssuedToken, ProviderError> {
    let proof = read_proof(request)?;
    let body: Value = fields(request, &proof).collect();
    let post = http.post(&request.url).json(&body);
    let post = post.header(
        "anthropic-beta",
        "oauth-2025-04-20,oidc-federation-2026-04-01",
    );
    access_token(&send(post, &proof).await?)
}

pub async fn post_form(http: &Client, request: &TokenRequest) -> Result<String, ProviderError> {
    let proof = read_proof(request)?;
    let body = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs(fields(request, &proof))
        .finish();
    let post = http.post(&request.url).body(body);
    send(
        post.header("content-type", "application/x-www-form-urlencoded"),
        &proof,
    )
    .await
}

fn fields<'a>(
    request: &'a TokenRequest,
    proof: &'a str,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    let plain = request
        .fields
        .iter()
        .map(|(name, value)| (*name, value.as_str()));
    plain.chain([(request.proof.0, proof)])
}

fn read_proof(request: &TokenRequest) -> Result<String, ProviderError> {
    match &request.proof.1 {
        Proof::Value(value) => Ok(value.expose_secret().to_owned()),
        Proof::File(path) => read_text(path),
    }
}

pub fn read_text(path: &Path) -> Result<String, ProviderError> {
    match net::read_file(path, MAX_BYTES) {
        Ok(bytes) => Ok(clean_text(&bytes).trim().to_owned()),
        // A variable that should name a file often holds the file's content by mistake.
        Err(error) if !path.is_absolute() => {
            Err(failed(format!("its file cannot be read: {error}")))
        }
        Err(error) => Err(failed(format!(
            "{} cannot be read: {error}",
            path.display()
        ))),
    }
}

/// The body of a successful answer. A service that is down is an outage, like a provider that is down.
pub async fn send(request: RequestBuilder, proof: &str) -> Result<String, ProviderError> {
    let unreachable = |why: String| {
        ProviderError::new(ErrorCause::Unreachable, format!("its token service: {why}"))
    };
    let response = request.timeout(TIMEOUT).send().await;
    let response = response.map_err(|error| unreachable(net::describe(error)))?;
    let (status, retry_after) = (
        response.status().as_u16(),
        wait_in_headers(response.headers()),
    );
    let body = net::bounded_body(response, MAX_BYTES).await;
    let body = clean_text(&body.map_err(|error| unreachable(error.to_string()))?);
    let cause = match status {
        200..=299 => return Ok(body),
        429 => ErrorCause::RateLimited,
        408 | 500.. => ErrorCause::ServerError,
        _ => ErrorCause::SignInFailed,
    };
    let mut message = match serde_json::from_str(&body) {
        Ok(json) => message_in(&json),
        Err(_) => xml_text(&body, "Message").unwrap_or_default().to_owned(),
    };
    conceal(&mut message, proof);
    Err(ProviderError {
        cause,
        detail: format!("its token service answered HTTP {status} {message}"),
        retry_after,
    })
}

/// The text of the first element with this name. AWS's answers need no more of XML.
pub fn xml_text<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = xml.split_once(&format!("<{name}>"))?;
    Some(rest.split_once('<')?.0.trim())
}

pub fn no_token() -> ProviderError {
    failed("the answer of its token service holds no token")
}

fn access_token(body: &str) -> Result<IssuedToken, ProviderError> {
    let answer: Value = serde_json::from_str(body).unwrap_or_default();
    let seconds = &answer["expires_in"];
    let seconds = seconds.as_u64().or_else(|| seconds.as_str()?.parse().ok());
    Ok(IssuedToken {
        value: answer["access_token"].as_str().ok_or_else(no_token)?.into(),
        life: seconds.map_or(ASSUMED_LIFE, Duration::from_secs),
    })
}
