//! The HTTP client for everything outside this machine: company authorities, proxies and safe redirects.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::{Client, ClientBuilder, NoProxy, Proxy, Response, redirect};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::tls;
use crate::config::Environment;
use crate::domain::SetupError;

const AUTHORITY_VARIABLES: [&str; 2] = ["CI_SERVER_TLS_CA_FILE", "SSL_CERT_FILE"];
const MAX_REDIRECTS: usize = 5;
const DOWNLOAD_STALL: Duration = Duration::from_secs(60);

/// A client with no overall time-out: each caller sets its own.
pub fn client(env: &Environment) -> Result<Client> {
    let builder = builder(env)?.redirect(same_origin_redirects());
    builder.build().context("cannot set up TLS")
}

/// A client for large files, which registries keep on other hosts. `Authorization` does not follow a
/// redirect there, but any other header would, so put no secret in one.
pub fn download_client(env: &Environment) -> Result<Client> {
    let builder = builder(env)?
        .redirect(redirect::Policy::limited(MAX_REDIRECTS))
        .referer(false)
        .read_timeout(DOWNLOAD_STALL);
    builder.build().context("cannot set up TLS")
}

fn builder(env: &Environment) -> Result<ClientBuilder> {
    let tls = tls::config(extra_authorities(env)?).context("cannot set up TLS")?;
    let builder = Client::builder()
        .user_agent(concat!("tribunal/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(15))
        .tls_backend_preconfigured(tls)
        .no_proxy();
    Ok(proxies(env)?
        .into_iter()
        .fold(builder, ClientBuilder::proxy))
}

/// The PEM text of the authorities that the job trusts beside the system's.
pub fn authority_files(env: &Environment) -> Result<Vec<(&'static str, Vec<u8>)>, SetupError> {
    let named = AUTHORITY_VARIABLES
        .into_iter()
        .filter_map(|variable| Some((variable, env.get(variable)?)));
    named
        .map(|(variable, path)| match std::fs::read(path) {
            Ok(pem) => Ok((variable, pem)),
            Err(error) => Err(SetupError(format!(
                "{variable} names {path}, which cannot be read ({error}). Point it at a PEM file, or unset it."
            ))),
        })
        .collect()
}

fn extra_authorities(env: &Environment) -> Result<Vec<CertificateDer<'static>>, SetupError> {
    let mut all = Vec::new();
    for (variable, pem) in authority_files(env)? {
        let pem = crate::domain::clean_text(&pem);
        match CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>() {
            Ok(found) if !found.is_empty() => all.extend(found),
            _ => {
                return Err(SetupError(format!(
                    "{variable} holds no certificate. Point it at a PEM file, or unset it."
                )));
            }
        }
    }
    Ok(all)
}

/// Keys travel in custom headers, which reqwest would carry to another host.
fn same_origin_redirects() -> redirect::Policy {
    redirect::Policy::custom(|attempt| {
        let earlier = attempt.previous();
        let stays = earlier
            .first()
            .is_some_and(|first| first.origin() == attempt.url().origin());
        if stays && earlier.len() <= MAX_REDIRECTS {
            attempt.follow()
        } else {
            attempt.stop()
        }
    })
}

fn either_case<'a>(env: &'a Environment, name: &str) -> Option<&'a str> {
    env.get(name).or_else(|| env.get(&name.to_lowercase()))
}

/// `NO_PROXY`, and always loopback.
pub fn proxy_exceptions(env: &Environment) -> String {
    let named = either_case(env, "NO_PROXY");
    let loopback = ["localhost", "127.0.0.1", "127.0.0.0/8", "::1"];
    match named {
        Some("*") => "*".to_owned(),
        _ => loopback
            .into_iter()
            .chain(named)
            .collect::<Vec<_>>()
            .join(","),
    }
}

fn proxies(env: &Environment) -> Result<Vec<Proxy>, SetupError> {
    type Make = fn(String) -> reqwest::Result<Proxy>;
    let kinds: [(&str, Make); 3] = [
        ("HTTPS_PROXY", Proxy::https),
        ("HTTP_PROXY", Proxy::http),
        ("ALL_PROXY", Proxy::all),
    ];
    let exceptions = proxy_exceptions(env);
    let mut proxies = Vec::new();
    for (variable, make) in kinds {
        if let Some(url) = either_case(env, variable).filter(|_| exceptions != "*") {
            let proxy = make(url.to_owned()).map_err(|_| {
                SetupError(format!(
                    "{variable} is not a URL such as http://proxy.example.com:3128."
                ))
            })?;
            proxies.push(proxy.no_proxy(NoProxy::from_string(&exceptions)));
        }
    }
    Ok(proxies)
}

/// The whole body, unless it is longer than `limit` bytes.
pub async fn bounded_body(mut response: Response, limit: usize) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response
        .chunk()
        .await
        .map_err(|error| anyhow::anyhow!(describe(error)))?
    {
        if body.len() + chunk.len() > limit {
            bail!("the answer is larger than the limit of {limit} bytes");
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Gets a document from a URL that the operator configured.
pub async fn download(
    request: reqwest::RequestBuilder,
    timeout: Duration,
    limit: usize,
) -> Result<Vec<u8>> {
    let response = request
        .timeout(timeout)
        .send()
        .await
        .map_err(|error| anyhow::anyhow!(describe(error)))?;
    match response.status() {
        status if status.is_success() => bounded_body(response, limit).await,
        status if status.is_redirection() => {
            bail!("it redirects to another host; configure the final URL")
        }
        status => bail!("it answered {status}"),
    }
}

/// Why a request failed, without its URL, which may hold a secret.
pub fn describe(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "it did not answer in time".to_owned();
    }
    let cause = anyhow::Error::from(error.without_url())
        .root_cause()
        .to_string();
    if cause.to_lowercase().contains("certificate") {
        format!(
            "{cause}. For a private certificate authority, set CI_SERVER_TLS_CA_FILE or SSL_CERT_FILE to its PEM file"
        )
    } else {
        cause
    }
}

pub fn is_url(place: &str) -> bool {
    let scheme = place
        .split_once("://")
        .map(|(scheme, _)| scheme.to_lowercase());
    matches!(scheme.as_deref(), Some("http" | "https"))
}

/// A path as it is, or a URL without its user, password and query.
pub fn without_secrets(place: &str) -> String {
    match url::Url::parse(place) {
        Ok(url) if is_url(place) => format!("{}{}", url.origin().ascii_serialization(), url.path()),
        _ => place.to_owned(),
    }
}

/// The content of a file or a URL that the operator named.
pub async fn read_place(
    http: &Client,
    place: &str,
    timeout: Duration,
    limit: usize,
) -> Result<Vec<u8>> {
    if is_url(place) {
        return download(http.get(place), timeout, limit).await;
    }
    read_file(place.as_ref(), limit)
}

/// The whole file, unless it is longer than `limit` bytes.
pub fn read_file(path: &std::path::Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::io::Read::read_to_end(
        &mut std::io::Read::take(std::fs::File::open(path)?, limit as u64 + 1),
        &mut bytes,
    )?;
    if bytes.len() > limit {
        bail!("it is larger than the limit of {limit} bytes");
    }
    Ok(bytes)
}
