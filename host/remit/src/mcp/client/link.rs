//! One session's connection to one server. Every wait on it is bounded, and one that is lost is made again.

use std::sync::Arc;
use std::time::Duration;

use remit_protocol::text::one_line;
use remit_protocol::{Code, ToolError};
use remit_sandbox::Workspace;
use rmcp::model::{CallToolRequestParams, CallToolResult, ClientCapabilities, ClientConfig, Tool};
use rmcp::service::{RunningService, ServiceError};
use rmcp::transport::IntoTransport;
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransport, StreamableHttpClientTransportConfig};
use rmcp::{Peer, RoleClient, ServiceExt};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::config::{Address, Server, header};

/// How long a server gets to hear that the session is over.
const FAREWELL: Duration = Duration::from_secs(1);
const MAX_CAUSE_CHARS: usize = 1_000;

type Service = RunningService<RoleClient, ClientConfig>;

pub(super) struct Link {
    pub server: Arc<Server>,
    workspace: Arc<Workspace>,
    live: Mutex<Option<Live>>,
}

struct Live {
    service: Service,
}

impl Link {
    pub(super) fn new(server: Arc<Server>, workspace: Arc<Workspace>) -> Self {
        Self { server, workspace, live: Mutex::default() }
    }

    /// Errors complete the sentence "The MCP server NAME …".
    pub(super) async fn list_tools(&self) -> Result<Vec<Tool>, String> {
        self.starting(async {
            let listed = self.peer().await?.list_all_tools().await;
            listed.map_err(|error| format!("did not list its tools ({})", self.cause(&error)))
        })
        .await
    }

    /// A call is never sent twice. If this is dropped, the server is told to cancel it.
    pub(super) async fn call(&self, request: CallToolRequestParams) -> Result<CallToolResult, ToolError> {
        let Server { name, call_timeout, .. } = &*self.server;
        let fail = |code, what: String| ToolError::new(code, format!("The MCP server {name} {what}."));
        let peer = self.starting(self.peer()).await.map_err(|what| fail(Code::Unavailable, what))?;
        match timeout(*call_timeout, peer.call_tool(request)).await {
            Ok(Ok(result)) => Ok(result),
            Ok(Err(ServiceError::McpError(error))) => {
                Err(fail(Code::Failed, format!("refused the call: {}", one_line(&error.message, MAX_CAUSE_CHARS))))
            }
            Ok(Err(error @ (ServiceError::TransportClosed | ServiceError::TransportSend(_)))) => {
                let cause = self.cause(&error);
                let what = format!("was lost ({cause}), so the call's effect is unknown. The next call connects anew");
                Err(fail(Code::Unavailable, what))
            }
            Ok(Err(error)) => Err(fail(Code::Failed, format!("gave no usable answer ({})", self.cause(&error)))),
            Err(_) => {
                let what =
                    format!("did not answer in {} s, so the call's effect is unknown", call_timeout.as_secs_f64());
                Err(fail(Code::TimedOut, what))
            }
        }
    }

    pub(super) async fn close(&self) {
        if let Some(Live { service }) = self.live.lock().await.take() {
            let _ = timeout(FAREWELL, service.cancel()).await;
        }
    }

    async fn starting<T>(&self, work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
        let limit = self.server.start_timeout;
        let late =
            |_| format!("did not start in {} s; if it is only slow, raise its `start-timeout`", limit.as_secs_f64());
        timeout(limit, work).await.map_err(late)?
    }

    async fn peer(&self) -> Result<Peer<RoleClient>, String> {
        let mut live = self.live.lock().await;
        live.take_if(|live| live.service.is_transport_closed());
        let Live { service, .. } = match &mut *live {
            Some(live) => live,
            none => none.insert(self.connect().await?),
        };
        Ok(service.peer().clone())
    }

    async fn connect(&self) -> Result<Live, String> {
        let Server { client, config, address, .. } = &*self.server;
        match address {
            Address::Program(program) => Err(format!(
                "cannot run {} in {} without the shell sandbox",
                program.display(),
                self.workspace.root().display()
            )),
            Address::Web { url, headers } => {
                let mut headers = headers.clone();
                if let Some(name) = &config.api_key_env {
                    headers.extend([header("authorization", &format!("Bearer {}", self.server.variable(name)?))?]);
                }
                let http = client.runtime.http_client(url, &*client.env).await;
                let http = http.map_err(|error| format!("cannot be reached ({error})"))?;
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
                Ok(Live { service: self.greet(StreamableHttpClientTransport::with_client(http, config)).await? })
            }
        }
    }

    /// Declares no capability, so a server cannot ask for roots, the model or the user.
    async fn greet<E: std::error::Error + Send + Sync + 'static, A>(
        &self,
        transport: impl IntoTransport<RoleClient, E, A>,
    ) -> Result<Service, String> {
        let greeted =
            ClientConfig::new(ClientCapabilities::default(), crate::mcp::implementation()).serve(transport).await;
        greeted.map_err(|error| format!("did not start ({})", self.cause(&error)))
    }

    /// The root of `error`, without the address, which may hold a key.
    fn cause(&self, error: &(dyn std::error::Error + 'static)) -> String {
        let root = std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string();
        let root = match &self.server.address {
            Address::Web { url, .. } => root.replace(url.as_str(), &url.origin().ascii_serialization()),
            Address::Program(_) => root,
        };
        one_line(&root, MAX_CAUSE_CHARS)
    }
}
