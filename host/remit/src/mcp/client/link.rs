//! One session's connection to one server. Every wait on it is bounded, and one that is lost is made again.

use std::sync::Arc;
use std::time::Duration;

use remit_protocol::{Code, Permission, ToolError};
use remit_sandbox::Workspace;
use rmcp::model::{CallToolRequestParams, CallToolResult, Tool};
use rmcp::service::ServiceError;
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::config::Server;
use super::connection::Connection;

/// What servers answer, with HTTP 400 or 404, when they have restarted and forgotten the session.
const SESSION_UNKNOWN: [i32; 2] = [-32000, -32001];
const TIME_TO_FINISH: Duration = Duration::from_secs(2);

pub(super) struct Link {
    pub server: Arc<Server>,
    /// The server's grant, with canonical paths.
    pub held: Vec<Permission>,
    /// Where it was opened, so that it can be closed from a thread that has no runtime.
    pub runtime: Handle,
    workspace: Arc<Workspace>,
    /// Calls hold it too, so that letting go of it here does not cut them off.
    current: Mutex<Option<Arc<Connection>>>,
}

impl Link {
    /// Connects, and lists the tools. Errors complete the sentence "The MCP server NAME …".
    pub(super) async fn open(server: Arc<Server>, workspace: Arc<Workspace>) -> Result<(Arc<Self>, Vec<Tool>), String> {
        let held = workspace.resolve(server.config.allow.clone());
        let held = held.map_err(|error| format!("cannot be given its `allow`: {error}"))?;
        let link = Arc::new(Self { server, held, runtime: Handle::current(), workspace, current: Mutex::default() });
        let list = async {
            let connection = link.connection().await?;
            let listed = connection.service.list_all_tools().await;
            listed.map_err(|error| format!("did not list its tools ({})", link.server.cause(&error)))
        };
        link.starting(list).await.map(|tools| (link.clone(), tools))
    }

    /// A call is never sent twice. If this is dropped, the server is told to cancel it.
    pub(super) async fn call(&self, request: CallToolRequestParams) -> Result<CallToolResult, ToolError> {
        let server = &self.server;
        let fail = |code, what: String| ToolError::new(code, format!("The MCP server {} {what}.", server.name));
        let connection = self.starting(self.connection()).await.map_err(|what| fail(Code::Unavailable, what))?;
        let late = |_| {
            let seconds = server.call_timeout.as_secs_f64();
            fail(Code::TimedOut, format!("did not answer in {seconds} s, so the call's effect is unknown"))
        };
        let error =
            match timeout(server.call_timeout, connection.service.peer().call_tool(request)).await.map_err(late)? {
                Ok(result) => return Ok(result),
                Err(error) => error,
            };
        if server.wants_login(&error) {
            // The next call looks for a login anew.
            self.current.lock().await.take_if(|current| Arc::ptr_eq(current, &connection));
            return Err(fail(Code::Unavailable, server.login_advice()));
        }
        let is_lost = match &error {
            ServiceError::McpError(refusal) => server.config.url.is_some() && SESSION_UNKNOWN.contains(&refusal.code.0),
            error => matches!(error, ServiceError::TransportClosed | ServiceError::TransportSend(_)),
        };
        if !is_lost {
            return Err(fail(Code::Failed, format!("failed the call ({})", server.cause(&error))));
        }
        self.current.lock().await.take_if(|current| Arc::ptr_eq(current, &connection));
        let cause = connection.last_words().await.unwrap_or_else(|| server.cause(&error));
        Err(fail(
            Code::Unavailable,
            format!("was lost ({cause}), so the call's effect is unknown. The next call connects anew"),
        ))
    }

    /// Ends the connection as the protocol asks: a program has time to finish its work.
    pub(super) async fn close(&self) {
        self.end(Some(TIME_TO_FINISH)).await;
    }

    /// Like [`Self::close`], but a program is killed at once.
    pub(super) async fn kill(&self) {
        self.end(None).await;
    }

    async fn end(&self, patience: Option<Duration>) {
        let last = self.current.lock().await.take().and_then(Arc::into_inner);
        if let Some(connection) = last {
            connection.close(patience).await;
        }
    }

    async fn starting<T>(&self, work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
        let limit = self.server.start_timeout;
        let late =
            |_| format!("did not start in {} s; if it is only slow, raise its `start-timeout`", limit.as_secs_f64());
        timeout(limit, work).await.map_err(late)?
    }

    async fn connection(&self) -> Result<Arc<Connection>, String> {
        let mut current = self.current.lock().await;
        current.take_if(|current| current.service.is_transport_closed());
        Ok(match &mut *current {
            Some(connection) => connection.clone(),
            none => none.insert(Arc::new(Connection::open(&self.server, &self.workspace, &self.held).await?)).clone(),
        })
    }
}
