//! Tokens that expire. A provider's token is fetched on first use, once for all agents, and renewed
//! before it expires or when it is refused. It leaves this process only in requests to that provider.
//!
//! Each exchange is a single POST, so it is written here. The clouds' credential crates would add minutes
//! to the build, and each brings an HTTP client that ignores our proxies and certificate authorities.

mod aws;
mod command;
mod google;
mod service;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use reqwest::Client;
use secrecy::{ExposeSecret, SecretString};
use tokio::time::Instant;

use super::fault::{ErrorCause, ProviderError};
use crate::config::TokenSource;
use crate::io::lock;

/// A token is renewed this long before its end, or halfway through a shorter life.
const RENEW_BEFORE: Duration = Duration::from_secs(300);
const RETRY_RENEWAL_AFTER: Duration = Duration::from_secs(30);
/// No stated life counts for more.
const LONGEST_LIFE: Duration = Duration::from_secs(12 * 3600);
/// For a token that does not say how long it lasts. It is renewed after five minutes.
const ASSUMED_LIFE: Duration = Duration::from_secs(600);

/// By source, for the whole process: `eval` runs many reviews, and `doctor` asks many models.
static CACHES: LazyLock<Mutex<HashMap<String, Arc<TokenCache>>>> = LazyLock::new(Mutex::default);

struct IssuedToken {
    value: SecretString,
    life: Duration,
}

#[derive(Default)]
struct TokenCache(tokio::sync::Mutex<CacheState>);

#[derive(Default)]
struct CacheState {
    token: Option<HeldToken>,
    last_failure: Option<(Instant, ProviderError)>,
}

struct HeldToken {
    value: SecretString,
    renew_at: Instant,
    expires: Instant,
}

/// A token to send. `refused` is one that the provider has just turned down.
pub async fn current(
    http: &Client,
    source: &TokenSource,
    refused: Option<&SecretString>,
) -> Result<SecretString, ProviderError> {
    let cache = lock(&CACHES)
        .entry(format!("{source:?}"))
        .or_default()
        .clone();
    cache.get(refused, fetch(http, source)).await
}

async fn fetch(http: &Client, source: &TokenSource) -> Result<IssuedToken, ProviderError> {
    let token = match source {
        TokenSource::Command(command) => command::run(command).await,
        TokenSource::AwsKeys { keys, region } => aws::bedrock_key(keys, region, None),
        TokenSource::AwsRole { request, region } => aws::assume_role(http, request, region).await,
        TokenSource::GoogleFile(path) => google::from_file(http, path).await,
        TokenSource::GoogleFederation {
            request,
            impersonation_url,
        } => google::federate(http, request, impersonation_url.as_deref()).await,
        TokenSource::Entra(request) => service::oauth(http, request).await,
        TokenSource::Anthropic(request) => service::anthropic(http, request).await,
    }?;
    let text = token.value.expose_secret();
    if text.is_empty() || !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return Err(failed(
            "the token is empty, or is not a single line of plain text",
        ));
    }
    Ok(token)
}

impl TokenCache {
    async fn get(
        &self,
        refused: Option<&SecretString>,
        fetch: impl Future<Output = Result<IssuedToken, ProviderError>>,
    ) -> Result<SecretString, ProviderError> {
        let asked = Instant::now();
        let mut state = self.0.lock().await;
        let refused = refused.map(ExposeSecret::expose_secret);
        state
            .token
            .take_if(|held| Some(held.value.expose_secret()) == refused);
        let started = Instant::now();
        match (&state.token, &state.last_failure) {
            (Some(held), _) if started < held.renew_at => return Ok(held.value.clone()),
            // It failed while this caller waited.
            (_, Some((when, failure))) if *when > asked => return Err(failure.clone()),
            _ => {}
        }
        match (fetch.await, &mut state.token) {
            (Ok(IssuedToken { value, life }), slot) => {
                let life = life.min(LONGEST_LIFE);
                *slot = Some(HeldToken {
                    value: value.clone(),
                    renew_at: started + life - RENEW_BEFORE.min(life / 2),
                    expires: started + life,
                });
                Ok(value)
            }
            // A job's ID token may expire before the token that it was exchanged for.
            (Err(_), Some(held)) if Instant::now() < held.expires => {
                held.renew_at = held.expires.min(Instant::now() + RETRY_RENEWAL_AFTER);
                Ok(held.value.clone())
            }
            (Err(failure), _) => {
                state.last_failure = Some((Instant::now(), failure.clone()));
                Err(failure)
            }
        }
    }
}

fn failed(detail: impl Into<String>) -> ProviderError {
    ProviderError::new(ErrorCause::SignInFailed, detail)
}

/// The time until an RFC 3339 date.
fn life_until(date: &str) -> Option<Duration> {
    let end = chrono::DateTime::parse_from_rfc3339(date).ok()?;
    (end.to_utc() - chrono::Utc::now()).to_std().ok()
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use futures_util::future::join_all;
    use tokio::time::sleep;

    use super::*;

    /// Issues the tokens "1", "2" and so on, each good for an hour, until the `last`.
    #[derive(Default)]
    struct Issuer {
        cache: TokenCache,
        fetches: AtomicU32,
        last: u32,
    }

    impl Issuer {
        async fn token(&self, refused: Option<&str>) -> Option<String> {
            let fetch = async {
                sleep(Duration::from_secs(1)).await;
                match self.fetches.fetch_add(1, Ordering::SeqCst) + 1 {
                    number if number > self.last => Err(failed("no more")),
                    number => Ok(IssuedToken {
                        value: number.to_string().into(),
                        life: Duration::from_secs(3600),
                    }),
                }
            };
            let refused = refused.map(SecretString::from);
            let token = self.cache.get(refused.as_ref(), fetch).await.ok()?;
            Some(token.expose_secret().to_owned())
        }
    }

    #[tokio::test(start_paused = true)]
    async fn agents_share_each_fetch_and_each_failure() {
        let issuer = Issuer {
            last: 2,
            ..Issuer::default()
        };
        for (refused, expected) in [(None, Some("1")), (Some("1"), Some("2")), (Some("2"), None)] {
            for token in join_all([(); 5].map(|()| issuer.token(refused))).await {
                assert_eq!(token.as_deref(), expected);
            }
        }
        assert_eq!(issuer.fetches.into_inner(), 3);
    }

    #[tokio::test(start_paused = true)]
    async fn a_token_is_renewed_early_and_kept_to_its_end_if_that_fails() {
        let issuer = Issuer {
            last: 2,
            ..Issuer::default()
        };
        for (minutes, expected) in [
            (0, Some("1")),
            (54, Some("1")),
            (2, Some("2")),
            (56, Some("2")),
            (5, None),
        ] {
            sleep(Duration::from_mins(minutes)).await;
            assert_eq!(issuer.token(None).await.as_deref(), expected, "{minutes}");
        }
    }
}
