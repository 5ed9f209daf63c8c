//! The MCP server: on loopback, behind a random token, with one path for each toolset.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{ToolHandler, Toolset};

/// Serves until it is dropped.
pub struct ToolServer {
    address: SocketAddr,
    authorization: Arc<str>,
    _serving: DropGuard,
}

impl ToolServer {
    /// A call does not say which agent made it, so one handler gets them all.
    pub async fn start(handler: Arc<dyn ToolHandler>, token: &str) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .await
            .context("cannot listen on 127.0.0.1 for the agents' tools")?;
        let address = listener.local_addr()?;
        let authorization: Arc<str> = format!("Bearer {token}").into();
        let stop = CancellationToken::new();

        let mut router = Router::new();
        for toolset in Toolset::ALL {
            let service = ToolsetService {
                toolset,
                handler: handler.clone(),
            };
            router = router.route_service(&path(toolset), service.into_service(&stop));
        }
        let router = router.layer(middleware::from_fn_with_state(
            authorization.clone(),
            authorize,
        ));
        let listener = listener.tap_io(|stream| {
            // Without it an answer in two writes waits 40 ms. Failing to set it costs only that.
            let _ = stream.set_nodelay(true);
        });
        let serving =
            axum::serve(listener, router).with_graceful_shutdown(stop.clone().cancelled_owned());
        tokio::spawn(serving.into_future());
        Ok(Self {
            address,
            authorization,
            _serving: stop.drop_guard(),
        })
    }

    pub fn url(&self, toolset: Toolset) -> String {
        format!("http://{}{}", self.address, path(toolset))
    }

    /// The value of the `Authorization` header that every request must carry.
    pub fn authorization(&self) -> &str {
        &self.authorization
    }
}

fn path(toolset: Toolset) -> String {
    format!("/{}", toolset.name())
}

async fn authorize(State(expected): State<Arc<str>>, request: Request, next: Next) -> Response {
    let given = request.headers().get(header::AUTHORIZATION);
    if given.is_some_and(|given| given.as_bytes().ct_eq(expected.as_bytes()).into()) {
        next.run(request).await
    } else {
        StatusCode::UNAUTHORIZED.into_response()
    }
}

#[derive(Clone)]
struct ToolsetService {
    toolset: Toolset,
    handler: Arc<dyn ToolHandler>,
}

impl ToolsetService {
    fn into_service(
        self,
        stop: &CancellationToken,
    ) -> StreamableHttpService<Self, NeverSessionManager> {
        // `spawn_reviewers` takes minutes. An event stream's pings keep the client from hanging up.
        let answers_are_quick = self.toolset != Toolset::Coordinator;
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(answers_are_quick)
            .with_cancellation_token(stop.child_token());
        StreamableHttpService::new(move || Ok(self.clone()), Arc::default(), config)
    }
}

impl ServerHandler for ToolsetService {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let definitions = self.toolset.definitions().into_iter();
        let tools = definitions.map(|tool| Tool::new(tool.name, tool.description, tool.schema));
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = request.arguments.unwrap_or_default().into();
        let reply = self.handler.call(&request.name, arguments).await;
        let content = vec![ContentBlock::text(reply.text)];
        Ok(CallToolResponse::Complete(if reply.failed {
            CallToolResult::error(content)
        } else {
            CallToolResult::success(content)
        }))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::agent::tools::ToolReply;

    struct Refuser;

    #[async_trait::async_trait]
    impl ToolHandler for Refuser {
        async fn call(&self, tool: &str, arguments: Value) -> ToolReply {
            ToolReply::error(format!("{tool} {arguments}"))
        }
    }

    async fn post(token: &str, method: &str, params: Value) -> reqwest::Response {
        let server = ToolServer::start(Arc::new(Refuser), "right").await.unwrap();
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        client
            .post(server.url(Toolset::Drafter))
            .bearer_auth(token)
            .header("accept", "application/json, text/event-stream")
            .json(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
            .send()
            .await
            .unwrap()
    }

    #[tokio::test]
    async fn another_token_is_refused() {
        assert_eq!(post("wrong", "tools/list", json!({})).await.status(), 401);
    }

    #[tokio::test]
    async fn a_path_lists_its_own_tools() {
        let response = post("right", "tools/list", json!({})).await;
        let answer: Value = response.json().await.unwrap();
        assert_eq!(answer["result"]["tools"][4]["name"], "submit_draft");
    }

    #[tokio::test]
    async fn a_failed_call_reaches_the_model_as_a_tool_error() {
        let call = json!({"name": "search", "arguments": {"pattern": "x"}});
        let response = post("right", "tools/call", call).await;
        let answer: Value = response.json().await.unwrap();
        assert_eq!(answer["result"]["isError"], true);
        assert_eq!(
            answer["result"]["content"][0]["text"],
            r#"search {"pattern":"x"}"#
        );
    }
}
