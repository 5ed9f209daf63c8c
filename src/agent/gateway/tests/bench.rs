//! A gateway between a scripted provider and a stand-in for OpenCode.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::agent::gateway::*;
use crate::config::{Caching, Credential, Model, Price, Protocol, Provider, Routes};
use crate::domain::{Events, ModelClass, RunEvent};

pub const KEY: &str = "sk-provider-key";
pub const PRICE: Price = Price {
    input: 3.0,
    output: 15.0,
    cache_read: 0.3,
    cache_write: 3.75,
};

pub enum Script {
    Send(u16, String),
    /// Sends this much and then nothing.
    Stall(String),
}

pub struct Bench {
    pub gateway: Gateway,
    pub routes: watch::Sender<Arc<Routes>>,
    pub agent_timeout: Duration,
    pub leaves_time: Duration,
    pub url: String,
    pub http: reqwest::Client,
    seen: Arc<Mutex<Vec<(HeaderMap, Value)>>>,
    events: Arc<Mutex<Vec<RunEvent>>>,
}

pub fn budget(usd: f64) -> Budget {
    Budget {
        usd,
        tokens: 50_000,
        held_back_usd: 0.0,
        held_back_tokens: 0,
        usd_name: "the dollars".into(),
        tokens_name: "the tokens".into(),
    }
}

pub fn sse(events: &[Value]) -> String {
    events
        .iter()
        .map(|event| format!("data: {event}\r\n\r\n"))
        .collect()
}

/// Reasons, then calls `read` or only talks. It uses 100 new tokens, 50 cached ones and 10 of output.
pub fn answer(protocol: Protocol, calls: bool) -> String {
    let arguments = r#"{"path":"a.rs"}"#;
    sse(&match protocol {
        Protocol::Anthropic | Protocol::AnthropicVertex => {
            let (block, delta) = match calls {
                true => (
                    json!({"type": "tool_use", "id": "t1", "name": "read", "input": {}}),
                    json!({"partial_json": arguments}),
                ),
                false => (
                    json!({"type": "text", "text": ""}),
                    json!({"text": "Fine."}),
                ),
            };
            vec![
                json!({"type": "message_start", "message": {"usage": {"input_tokens": 100, "cache_read_input_tokens": 50, "output_tokens": 1}}}),
                json!({"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}}),
                json!({"type": "content_block_delta", "index": 0, "delta": {"signature": "SEALED"}}),
                json!({"type": "content_block_start", "index": 1, "content_block": block}),
                json!({"type": "content_block_delta", "index": 1, "delta": delta}),
                json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"input_tokens": null, "output_tokens": 10}}),
                json!({"type": "message_stop"}),
            ]
        }
        Protocol::OpenaiChat => {
            let call = json!({"index": 0, "id": "t1", "function": {"name": "read", "arguments": arguments}});
            let delta = if calls {
                json!({"tool_calls": [call]})
            } else {
                json!({"content": "Fine."})
            };
            vec![
                json!({"choices": [{"delta": {"reasoning_content": "SEALED"}}]}),
                json!({"choices": [{"delta": delta, "finish_reason": "stop"}]}),
                json!({"choices": [], "usage": {"prompt_tokens": 150, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 50}}}),
            ]
        }
        Protocol::OpenaiResponses => {
            let item = match calls {
                true => {
                    json!({"type": "function_call", "id": "f1", "call_id": "t1", "name": "read", "arguments": arguments})
                }
                false => {
                    json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Fine."}]})
                }
            };
            let usage = json!({"input_tokens": 150, "output_tokens": 10, "input_tokens_details": {"cached_tokens": 50}});
            vec![
                json!({"type": "response.output_item.done", "item": {"type": "reasoning", "id": "r1", "encrypted_content": "SEALED"}}),
                json!({"type": "response.output_item.done", "item": item}),
                json!({"type": "response.completed", "response": {"usage": usage}}),
            ]
        }
    })
}

pub fn reads() -> Script {
    Script::Send(200, answer(Protocol::Anthropic, true))
}

impl Bench {
    /// `a/new` fails back to `a/old`, and that to `b/other`. The script gets a request's number and body.
    pub async fn start(
        protocol: Protocol,
        script: impl Fn(usize, &Value) -> Script + Send + Sync + 'static,
    ) -> Self {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let (log, script) = (seen.clone(), Arc::new(script));
        let provider =
            axum::Router::new().fallback(move |headers: HeaderMap, body: Bytes| async move {
                let body: Value = serde_json::from_slice(&body).unwrap();
                let mut log = log.lock().unwrap();
                log.push((headers, body.clone()));
                match script(log.len() - 1, &body) {
                    Script::Send(status, text) => {
                        (StatusCode::from_u16(status).unwrap(), text).into_response()
                    }
                    Script::Stall(text) => Body::from_stream(
                        stream::iter([Ok::<_, std::io::Error>(text)]).chain(stream::pending()),
                    )
                    .into_response(),
                }
            });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base_url = format!("http://{}/v1", listener.local_addr().unwrap());
        tokio::spawn(async { axum::serve(listener, provider).await });

        let mut routes = Routes {
            standard: Some("a/new".into()),
            ..Routes::default()
        };
        routes.failback.extend([
            ("a/new".into(), "a/old".into()),
            ("a/old".into(), "b/other".into()),
        ]);
        for (provider, name) in [("a", "new"), ("a", "old"), ("b", "other")] {
            let id = format!("{provider}/{name}");
            let provider = Arc::new(Provider {
                name: provider.into(),
                protocol,
                base_url: base_url.clone(),
                credentials: vec![Credential {
                    header: "x-api-key".into(),
                    value: KEY.into(),
                    variable: "A_KEY".into(),
                }],
                sign_in: None,
                headers: Default::default(),
                missing: Vec::new(),
                attribution_header: Some("x-who".into()),
            });
            let model = Model {
                id: id.clone(),
                name: name.into(),
                provider,
                context: 200_000,
                max_output: 16_000,
                price: Some(PRICE),
                price_tiers: Default::default(),
                request: Default::default(),
                max_tokens_field: "max_tokens".into(),
                cache: if protocol == Protocol::Anthropic {
                    Caching::Anthropic
                } else {
                    Caching::None
                },
                min_cache_tokens: 1024,
            };
            routes.models.insert(id, Arc::new(model));
        }
        let routes = watch::Sender::new(Arc::new(routes));
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()
            .unwrap();
        let endpoint = Endpoint::bind().await.unwrap();
        let url = format!("{}/messages", endpoint.base_url());
        let events = Arc::new(Mutex::new(Vec::new()));
        let heard = events.clone();
        let settings = GatewaySettings {
            routes: routes.subscribe(),
            http: http.clone(),
            budget: budget(5.0),
            stall_timeout: Duration::from_secs(4),
            heartbeat: Duration::from_secs(30),
            deadline: tokio::time::Instant::now() + Duration::from_secs(1500),
            attribution: Attribution {
                project: "shop".into(),
                author: "Zoë".into(),
            },
            events: Events::new(move |event| heard.lock().unwrap().push(event)),
        };
        Self {
            gateway: Gateway::start(endpoint, settings),
            routes,
            agent_timeout: Duration::from_secs(300),
            leaves_time: Duration::ZERO,
            url,
            http,
            seen,
            events,
        }
    }

    pub fn agent(&self, shared_key: Option<&str>) -> Client<'_> {
        let spec = AgentSpec {
            name: "security".into(),
            label: "security-2".into(),
            class: ModelClass::Standard,
            submit_tool: "submit".into(),
            max_turns: 5,
            timeout: self.agent_timeout,
            leaves_time: self.leaves_time,
            may_use_held_back: false,
            shared_key: shared_key.map(str::to_owned),
        };
        let (handle, key) = (self.gateway.admit(spec).unwrap(), random_token());
        handle.bind_api_key(&key);
        let opening = format!(
            "{}{}Your role.",
            "Shared context. ".repeat(400),
            handle.separator()
        );
        Client {
            bench: self,
            handle,
            key,
            messages: vec![json!({"role": "user", "content": opening})],
        }
    }

    pub fn change_model(&self, id: &str, change: impl FnOnce(&mut Model)) {
        self.routes.send_modify(|routes| {
            change(Arc::make_mut(
                Arc::make_mut(routes).models.get_mut(id).unwrap(),
            ));
        });
    }

    pub fn seen(&self) -> Vec<(HeaderMap, Value)> {
        self.seen.lock().unwrap().clone()
    }

    pub fn has_logged(&self, text: &str) -> bool {
        format!("{:?}", self.events.lock().unwrap()).contains(text)
    }

    pub fn models_asked(&self) -> Vec<String> {
        self.seen()
            .iter()
            .map(|(_, body)| body["model"].as_str().unwrap().to_owned())
            .collect()
    }
}

pub struct Client<'a> {
    bench: &'a Bench,
    pub handle: AgentHandle,
    key: String,
    pub messages: Vec<Value>,
}

impl Client<'_> {
    /// Sends one request, runs the tool call in its reply, and returns that call's arguments.
    pub async fn turn(&mut self) -> Option<Value> {
        let body = json!({"system": "Review.", "tools": [{"name": "submit", "input_schema": {}}], "messages": self.messages});
        let request = self
            .bench
            .http
            .post(&self.bench.url)
            .header("x-api-key", &self.key)
            .header("x-opencode-session-id", "s");
        let reply = request
            .json(&body)
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap();
        assert!(reply.contains("message_stop"), "{reply}");
        let events: Vec<Value> = reply
            .lines()
            .filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
            .collect();
        let id = events
            .iter()
            .find_map(|event| event["content_block"].get("id"))?;
        self.messages.push(json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": "fn main"}]}));
        serde_json::from_str(
            events
                .iter()
                .find_map(|event| event["delta"]["partial_json"].as_str())?,
        )
        .ok()
    }
}
