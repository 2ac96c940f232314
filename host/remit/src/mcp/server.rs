//! Serving a session's tools. Each call enters `tools.execute` as the main agent's would.

use std::sync::Arc;
use std::time::Duration;

use remit_protocol::{Content, ToolCall, ToolOutcome, ToolSpec};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult, MetaObject,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{RwLock, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::progress::Watchers;
use crate::{Session, SessionBuilder, SessionError, ToolHandle};

/// Clients give up on a call that is silent for long, typically a minute.
const HEARTBEAT: Duration = Duration::from_secs(5);
const LAST_ANSWERS: Duration = Duration::from_secs(5);
const READ_ONLY_TOOLS: [&str; 4] = ["Read", "Glob", "Grep", "Skill"];
/// They end a turn of Remit's own loop, which does not run here.
const UNSERVED_TOOLS: [&str; 2] = ["SubmitPlan", "SubmitGoal"];

/// Why [`serve`] could not serve.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    /// The session could not be opened.
    #[error(transparent)]
    Session(#[from] SessionError),
    /// The client did not begin as the protocol says.
    #[error("the MCP client did not begin with a valid `initialize` request")]
    Handshake(#[source] Box<dyn std::error::Error + Send + Sync>),
}

/// Serves the tools of the session that `builder` describes, until `input` ends or `stop` fires. `Task` is among them
/// if the session has a model. Returns once every call has ended and the session is closed.
pub async fn serve(
    builder: SessionBuilder,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
    stop: CancellationToken,
) -> Result<(), ServeError> {
    let watchers = Arc::new(Watchers::default());
    let observer = watchers.clone();
    let session = builder.on_event(move |event| observer.observe(event)).build()?;
    let Some(handle) = stop.run_until_cancelled(session.tool_handle()).await.transpose()? else { return Ok(()) };
    let specs = handle.specs().into_iter().filter(|spec| !UNSERVED_TOOLS.contains(&spec.name.as_str()));
    let (tools, step, calls) = (specs.map(describe).collect(), Arc::default(), TaskTracker::new());
    let server = Arc::new(Server { session, handle, tools, watchers, step, calls });

    let (streams, relay) = super::framing::frame(input, output);
    let relay = tokio::spawn(relay);
    let served = match server.clone().serve_with_ct(streams, stop.child_token()).await {
        Ok(running) => {
            let _ = running.waiting().await;
            Ok(())
        }
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => Ok(()),
        Err(error) => Err(ServeError::Handshake(error.into())),
    };
    server.calls.close();
    server.calls.wait().await;
    server.handle.finish().await;
    server.session.close().await;
    // The last answers are still on their way, unless the client has stopped reading.
    let _ = tokio::time::timeout(LAST_ANSWERS, AbortOnDropHandle::new(relay)).await;
    served
}

struct Server {
    session: Session,
    handle: ToolHandle,
    tools: Vec<Tool>,
    watchers: Arc<Watchers>,
    /// Shared by the calls of one undo step, and held alone while that step is closed.
    step: Arc<RwLock<()>>,
    calls: TaskTracker,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let workspace = self.session.tools().workspace().root().display();
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(super::implementation())
            .with_instructions(format!(
                "These tools work in {workspace}, inside a sandbox. Relative paths start there."
            ))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if !self.tools.iter().any(|tool| tool.name.eq_ignore_ascii_case(&request.name)) {
            let names: Vec<_> = self.tools.iter().map(|tool| &*tool.name).collect();
            let message = format!("no tool is named {}; the tools are: {}", request.name, names.join(", "));
            return Err(ErrorData::invalid_params(message, None));
        }
        let _counted = self.calls.token();
        let call = self.handle.request(&request.name, Value::Object(request.arguments.unwrap_or_default()));
        let news = self.watchers.watch(&call.id, format!("{} is running", call.name));
        let outcome = tokio::select! {
            biased;
            outcome = self.execute(&call, &context.ct) => outcome,
            never = report_progress(news, &context) => match never {},
        };
        self.watchers.forget(&call.id);
        Ok(CallToolResponse::Complete(result(outcome)))
    }
}

impl Server {
    /// An undo step ends whenever no call is running. If it lasted as long as the connection, what the user changed
    /// between calls would be taken for a command's work.
    async fn execute(&self, call: &ToolCall, cancel: &CancellationToken) -> ToolOutcome {
        let in_step = self.step.read().await;
        let outcome = self.handle.execute(call, cancel).await;
        drop(in_step);
        if let Ok(alone) = self.step.clone().try_write_owned() {
            let tools = self.session.tools().clone();
            self.calls.spawn_blocking(move || (tools.journal().end_prompt(tools.workspace()), drop(alone)));
        }
        outcome
    }
}

/// Sends each piece of news, and the last one again after a silence, if the client asked for progress.
async fn report_progress(
    mut news: watch::Receiver<String>,
    context: &RequestContext<RoleServer>,
) -> std::convert::Infallible {
    if let Some(token) = context.meta.get_progress_token() {
        let mut sent = 0.0;
        while !matches!(tokio::time::timeout(HEARTBEAT, news.changed()).await, Ok(Err(_))) {
            sent += 1.0;
            let message = news.borrow_and_update().clone();
            let progress = ProgressNotificationParam::new(token.clone(), sent).with_message(message);
            // A client that has gone cancels the call.
            let _ = context.peer.notify_progress(progress).await;
        }
    }
    std::future::pending().await
}

fn describe(ToolSpec { name, description, schema }: ToolSpec) -> Tool {
    let hints = ToolAnnotations::new().read_only(READ_ONLY_TOOLS.contains(&name.as_str()));
    let schema: rmcp::model::JsonObject = serde_json::from_str(&schema).unwrap_or_default();
    Tool::new(name, description, schema).with_annotations(hints)
}

fn result(outcome: ToolOutcome) -> CallToolResult {
    let mut meta = MetaObject::default();
    meta.0.insert("remit/code".into(), json!(outcome.code));
    meta.0.insert("remit/touched".into(), json!(outcome.details.touched));
    let wrap = if outcome.is_ok() { CallToolResult::success } else { CallToolResult::error };
    let blocks = outcome.content.into_iter().map(|piece| match piece {
        Content::Text { text } => ContentBlock::text(text),
        Content::Image { media_type, data } => ContentBlock::image(data, media_type),
    });
    wrap(blocks.collect()).with_meta(Some(meta))
}
