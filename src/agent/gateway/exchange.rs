//! One request to a provider, read to its end. The whole answer is kept until then, so that a cut or
//! stalled stream can be tried again without OpenCode having seen any of it.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::{CONTROLS, utf8_percent_encode};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder, Response};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Attribution;
use super::classify::wait_in_headers;
use super::fault::{ErrorCause, ProviderError, conceal};
use super::sse::EventSplitter;
use super::tokens;
use super::wire::{self, ModelAnswer, ModelRequest, StopReason, StreamProgress, StreamReader};
use crate::config::{Protocol, Provider, key_header_value};
use crate::io::net;

const ANTHROPIC_VERSION: &str = "2023-06-01";
/// Its cache belongs to one instance, which `x-session-affinity` selects.
const PROVIDER_WITH_AFFINITY: &str = "workers-ai";
const MAX_ERROR_BYTES: usize = 64 << 10;
/// A stream may wrap every token in an event of its own.
const ANSWER_BYTES_PER_TOKEN: usize = 512;
const ANSWER_BYTES_BESIDES: usize = 4 << 20;
/// How long to wait for the end of a finished stream, which lets the connection be used again.
const LINGER: Duration = Duration::from_millis(50);
/// How long to wait for the reason, once a stream has said that it failed.
const WAIT_FOR_REASON: Duration = Duration::from_secs(2);

pub struct Exchange {
    http: Client,
    provider: Arc<Provider>,
    request: RequestBuilder,
    max_bytes: usize,
}

impl Exchange {
    pub fn new(
        http: &Client,
        request: &ModelRequest,
        agent: &str,
        attribution: &Attribution,
    ) -> Result<Self, ProviderError> {
        let mut body = request.body().to_string();
        body.shrink_to_fit();
        Ok(Self {
            http: http.clone(),
            provider: request.model.provider.clone(),
            request: http
                .post(wire::url(request.model))
                .headers(headers(request, agent, attribution)?)
                .body(body),
            max_bytes: (request.max_output as usize)
                .saturating_mul(ANSWER_BYTES_PER_TOKEN)
                .saturating_add(ANSWER_BYTES_BESIDES),
        })
    }

    /// `observe` hears of every change in the answer's progress, however it ends.
    /// A token that is refused is renewed once.
    pub async fn run(
        self,
        stall: Duration,
        observe: &mut (dyn FnMut(&StreamProgress) + Send),
    ) -> Result<ModelAnswer, ProviderError> {
        let Some(sign_in) = &self.provider.sign_in else {
            return self.send(HeaderMap::new(), stall, observe).await;
        };
        let mut refused = None;
        loop {
            observe(&StreamProgress::unbilled());
            let token = tokens::current(&self.http, &sign_in.source, refused.as_ref()).await?;
            let mut header = HeaderMap::new();
            let value = key_header_value(&sign_in.header, token.expose_secret());
            set_header(&mut header, &sign_in.header, &value, true)?;
            observe(&StreamProgress::default());
            // The run's redactor cannot know this token, so nothing that the provider sends may carry it on.
            let hide = |text: &mut String| conceal(text, token.expose_secret());
            match self.send(header, stall, observe).await {
                Err(fault) if fault.cause == ErrorCause::KeyRefused && refused.is_none() => {}
                Err(mut fault) => {
                    hide(&mut fault.detail);
                    return Err(fault);
                }
                Ok(mut answer) => {
                    hide(&mut answer.text);
                    answer
                        .calls
                        .iter_mut()
                        .for_each(|call| hide(&mut call.arguments));
                    return Ok(answer);
                }
            }
            refused = Some(token);
        }
    }

    async fn send(
        &self,
        more_headers: HeaderMap,
        stall: Duration,
        observe: &mut (dyn FnMut(&StreamProgress) + Send),
    ) -> Result<ModelAnswer, ProviderError> {
        let unbilled = StreamProgress::unbilled();
        let Some(request) = self.request.try_clone() else {
            observe(&unbilled);
            return Err(ProviderError::new(
                ErrorCause::Unreachable,
                "its address is not a valid URL",
            ));
        };
        let response = match timeout(stall, request.headers(more_headers).send()).await {
            Err(_) => return Err(stalled(stall)),
            Ok(Err(error)) if error.is_connect() || error.is_builder() => {
                observe(&unbilled);
                return Err(ProviderError::new(
                    ErrorCause::Unreachable,
                    net::describe(error),
                ));
            }
            Ok(Err(error)) => {
                return Err(ProviderError::new(ErrorCause::Cut, net::describe(error)));
            }
            Ok(Ok(response)) => response,
        };
        if !response.status().is_success() {
            observe(&unbilled);
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            let body = timeout(stall, net::bounded_body(response, MAX_ERROR_BYTES)).await;
            return Err(ProviderError::of_response(
                status,
                &headers,
                &body.ok().and_then(Result::ok).unwrap_or_default(),
            ));
        }
        let mut response_reader = ResponseReader {
            reader: wire::reader(self.provider.protocol),
            body: ResponseBody::Unknown,
            progress: StreamProgress::default(),
            observe,
        };
        let stated_wait = wait_in_headers(response.headers());
        let received = response_reader
            .receive(response, stall, self.max_bytes)
            .await;
        let received = match received {
            Err(fault) if !matches!(fault.cause, ErrorCause::Cut | ErrorCause::Stalled) => {
                Err(fault)
            }
            _ if response_reader.progress.failed => Err(ProviderError::new(
                ErrorCause::ServerError,
                "the answer ended in an error",
            )),
            other => other,
        };
        received.map_err(|fault| ProviderError {
            retry_after: stated_wait.or(fault.retry_after),
            ..fault
        })?;
        match response_reader.progress.ending {
            Some(StopReason::Refused) => Err(ProviderError::new(ErrorCause::Refusal, "")),
            Some(StopReason::ContextFull) => Err(ProviderError::new(ErrorCause::Overflow, "")),
            ending => Ok(response_reader
                .reader
                .answer(ending == Some(StopReason::OutputLimit))),
        }
    }
}

fn headers(
    request: &ModelRequest,
    agent: &str,
    attribution: &Attribution,
) -> Result<HeaderMap, ProviderError> {
    let provider = &request.model.provider;
    let mut headers = HeaderMap::new();
    let mut set =
        |name: &str, value: &str, is_secret| set_header(&mut headers, name, value, is_secret);
    set("content-type", "application/json", false)?;
    set(
        "x-tribunal-agent",
        &utf8_percent_encode(agent, CONTROLS).to_string(),
        false,
    )?;
    if matches!(
        provider.protocol,
        Protocol::Anthropic | Protocol::AnthropicVertex
    ) {
        set("anthropic-version", ANTHROPIC_VERSION, false)?;
    }
    if let Some(key) = request
        .cache_key
        .filter(|_| provider.name == PROVIDER_WITH_AFFINITY)
    {
        set("x-session-affinity", key, false)?;
    }
    if let Some(name) = &provider.attribution_header {
        let who =
            json!({"project": attribution.project, "author": attribution.author, "agent": agent});
        set(name, &ascii_json(&who), false)?;
    }
    for (name, value) in &provider.headers {
        set(name, value, false)?;
    }
    for credential in &provider.credentials {
        set(&credential.header, credential.value.expose_secret(), true)?;
    }
    Ok(headers)
}

fn set_header(
    headers: &mut HeaderMap,
    name: &str,
    value: &str,
    is_secret: bool,
) -> Result<(), ProviderError> {
    let unfit = || {
        let detail = format!("the header {name} has a character that HTTP does not allow");
        ProviderError::new(ErrorCause::KeyRefused, detail)
    };
    let mut value = HeaderValue::from_str(value).map_err(|_| unfit())?;
    value.set_sensitive(is_secret);
    headers.insert(HeaderName::try_from(name).map_err(|_| unfit())?, value);
    Ok(())
}

fn ascii_json(value: &Value) -> String {
    let mut text = String::new();
    for unit in value.to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') => text.push(char::from(byte)),
            _ => _ = write!(text, "\\u{unit:04x}"),
        }
    }
    text
}

fn stalled(stall: Duration) -> ProviderError {
    ProviderError::new(
        ErrorCause::Stalled,
        format!(
            "nothing was received for {}",
            humantime::format_duration(stall)
        ),
    )
}

struct ResponseReader<'a> {
    reader: Box<dyn StreamReader>,
    body: ResponseBody,
    progress: StreamProgress,
    observe: &'a mut (dyn FnMut(&StreamProgress) + Send),
}

/// Told from the first byte, since servers mislabel their content.
enum ResponseBody {
    Unknown,
    Events(EventSplitter),
    Whole(Vec<u8>),
}

impl ResponseReader<'_> {
    async fn receive(
        &mut self,
        mut response: Response,
        stall: Duration,
        max_bytes: usize,
    ) -> Result<(), ProviderError> {
        let mut received = 0;
        while !self.progress.closed {
            let limit = match self.progress.failed {
                true => stall.min(WAIT_FOR_REASON),
                false => stall,
            };
            let chunk = match timeout(limit, response.chunk()).await {
                Ok(Ok(Some(chunk))) => chunk,
                Ok(Ok(None)) => return self.end(),
                // Only the usage or the last event is missing.
                _ if self.progress.ending.is_some() => return Ok(()),
                Ok(Err(error)) => {
                    return Err(ProviderError::new(ErrorCause::Cut, net::describe(error)));
                }
                Err(_) => return Err(stalled(stall)),
            };
            received += chunk.len();
            if received > max_bytes {
                return Err(ProviderError::new(
                    ErrorCause::Malformed,
                    format!("it is larger than the limit of {max_bytes} bytes"),
                ));
            }
            self.take(&chunk)?;
        }
        _ = timeout(LINGER, response.chunk()).await;
        Ok(())
    }

    fn take(&mut self, chunk: &[u8]) -> Result<(), ProviderError> {
        if let (ResponseBody::Unknown, Some(first)) = (&self.body, chunk.trim_ascii_start().first())
        {
            self.body = match first {
                b'{' | b'[' | b'<' => ResponseBody::Whole(Vec::new()),
                _ => ResponseBody::Events(EventSplitter::default()),
            };
        }
        match &mut self.body {
            ResponseBody::Unknown => {}
            ResponseBody::Whole(bytes) => bytes.extend_from_slice(chunk),
            ResponseBody::Events(splitter) => {
                for data in splitter.feed(chunk) {
                    self.event(&data)?;
                }
            }
        }
        Ok(())
    }

    fn event(&mut self, data: &[u8]) -> Result<(), ProviderError> {
        if data == b"[DONE]" {
            return self.read(|_, progress| {
                progress.closed = progress.begun;
                Ok(())
            });
        }
        match serde_json::from_slice(data) {
            Ok(event) => self.read(|reader, progress| reader.event(&event, progress)),
            // Skipping it could lose part of a tool call and leave the rest looking whole.
            Err(_) if data.starts_with(b"{") => Err(ProviderError::new(
                ErrorCause::Malformed,
                "an event is not JSON",
            )),
            Err(_) => Ok(()),
        }
    }

    fn end(&mut self) -> Result<(), ProviderError> {
        let mut unfinished = ProviderError::new(ErrorCause::Cut, "the answer ended early");
        match std::mem::replace(&mut self.body, ResponseBody::Unknown) {
            ResponseBody::Unknown => {}
            ResponseBody::Events(mut splitter) => {
                for data in splitter.finish() {
                    match self.event(&data) {
                        Err(fault) if fault.cause == ErrorCause::Malformed => {}
                        outcome => outcome?,
                    }
                }
            }
            ResponseBody::Whole(bytes) => match serde_json::from_slice(&bytes) {
                Err(error) if error.is_eof() => {}
                body => {
                    unfinished = ProviderError::new(
                        ErrorCause::Malformed,
                        "check the provider's protocol and base_url",
                    );
                    self.read(|reader, progress| {
                        reader.whole(&body.unwrap_or_default(), progress)
                    })?;
                }
            },
        }
        if self.progress.closed || self.progress.ending.is_some() {
            Ok(())
        } else {
            Err(unfinished)
        }
    }

    fn read(
        &mut self,
        step: impl FnOnce(&mut dyn StreamReader, &mut StreamProgress) -> Result<(), ProviderError>,
    ) -> Result<(), ProviderError> {
        let before = self.progress;
        let outcome = step(self.reader.as_mut(), &mut self.progress);
        self.progress.failed |= outcome.is_err();
        // An error in place of an answer is an HTTP error in all but its status.
        self.progress.unbilled =
            self.progress.failed && !self.progress.begun && self.progress.prompt.is_none();
        if self.progress != before {
            (self.observe)(&self.progress);
        }
        outcome
    }
}
