//! One editor's requests, and the sessions that it has open.

use std::collections::hash_map::{Entry, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::*;
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{Client, Error, Result};
use futures_util::future::join_all;
use parking_lot::Mutex;
use remit_protocol::text::one_line;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::sdk::{self, Sdk};
use super::thread::{Opening, Thread};
use super::{Agent, failed, refused, settings};
use crate::log;

const SESSIONS_A_PAGE: usize = 100;

pub(super) struct Connection {
    agent: Agent,
    threads: Mutex<HashMap<SessionId, Arc<Thread>>>,
    shows_notices: AtomicBool,
    tasks: TaskTracker,
    /// Above every prompt's token.
    alive: CancellationToken,
}

impl Connection {
    pub(super) fn new(agent: Agent) -> Self {
        let (threads, shows_notices, tasks, alive) = Default::default();
        Self { agent, threads, shows_notices, tasks, alive }
    }

    /// Takes up a request without waiting for anything. What must keep its order with later messages, such as a prompt
    /// and its cancellation, happens here; the rest goes to a task.
    pub(super) fn receive(
        self: &Arc<Self>,
        request: ClientRequest,
        responder: Responder,
        editor: ConnectionTo<Client>,
    ) {
        let this = self.clone();
        match request {
            ClientRequest::InitializeRequest(request) => respond(responder, Ok(self.initialize(&request))),
            ClientRequest::NewSessionRequest(NewSessionRequest { cwd, mcp_servers, meta, .. }) => {
                let options = sdk::own_part(meta);
                self.open(Opening { cwd, mcp_servers, options, resume: None, replay: false }, responder, editor);
            }
            ClientRequest::LoadSessionRequest(LoadSessionRequest { cwd, mcp_servers, session_id, meta, .. }) => {
                let (options, resume) = (sdk::own_part(meta), Some(session_id));
                self.open(Opening { cwd, mcp_servers, options, resume, replay: true }, responder, editor);
            }
            ClientRequest::ResumeSessionRequest(ResumeSessionRequest {
                cwd, mcp_servers, session_id, meta, ..
            }) => {
                let (options, resume) = (sdk::own_part(meta), Some(session_id));
                self.open(Opening { cwd, mcp_servers, options, resume, replay: false }, responder, editor);
            }
            ClientRequest::ListSessionsRequest(request) => {
                self.tasks.spawn_blocking(move || respond(responder, this.list(request)));
            }
            ClientRequest::CloseSessionRequest(request) => self.later(responder, async move {
                this.end(&request.session_id).await;
                Ok(json!({}))
            }),
            ClientRequest::PromptRequest(PromptRequest { session_id, prompt, .. }) => {
                self.in_session(
                    &session_id,
                    responder,
                    |thread, cancel| async move { thread.prompt(prompt, cancel).await },
                );
            }
            ClientRequest::SetSessionModeRequest(SetSessionModeRequest { session_id, mode_id, .. }) => {
                let set = self.thread(&session_id).and_then(|thread| thread.set(settings::MODE, &mode_id.to_string()));
                respond(responder, set.map(|_| json!({})));
            }
            ClientRequest::SetSessionConfigOptionRequest(request) => {
                let value = request.value.as_value_id().map(ToString::to_string).unwrap_or_default();
                let thread = self.thread(&request.session_id);
                let set = thread.and_then(|thread| thread.set(&request.config_id.to_string(), &value));
                respond(responder, set.map(SetSessionConfigOptionResponse::new));
            }
            ClientRequest::ExtMethodRequest(request) => match (&self.agent.sdk, request.method.strip_prefix("_remit/"))
            {
                (Some(sdk), Some(name)) => {
                    let params = serde_json::from_str(request.params.get()).unwrap_or_default();
                    self.receive_from_sdk(sdk, name.into(), params, responder);
                }
                _ => respond::<()>(responder, Err(Error::method_not_found())),
            },
            _ => respond::<()>(responder, Err(Error::method_not_found())),
        }
    }

    fn receive_from_sdk(&self, sdk: &Sdk, name: String, params: Value, responder: Responder) {
        match name.as_str() {
            "script" => respond(responder, sdk.start_script(params)),
            "script_requests" => respond(responder, sdk.script_requests(params)),
            _ => {
                let id = SessionId::new(params["sessionId"].as_str().unwrap_or_default());
                self.in_session(&id, responder, |thread, cancel| async move {
                    thread.program()?.answer(&thread.session, &name, params, cancel).await
                });
            }
        }
    }

    /// Answers with what `work` comes to. Its token fires when the session is cancelled, or this one request.
    fn in_session<T: Serialize, Work: Future<Output = Result<T>> + Send + 'static>(
        &self,
        id: &SessionId,
        responder: Responder,
        work: impl FnOnce(Arc<Thread>, CancellationToken) -> Work,
    ) {
        let thread = match self.thread(id) {
            Ok(thread) => thread,
            Err(error) => return respond::<()>(responder, Err(error)),
        };
        let (cancel, withdrawal) = (thread.turn().child_token(), responder.cancellation());
        let mut work = Box::pin(work(thread, cancel.clone()));
        self.later(responder, async move {
            tokio::select! {
                done = &mut work => return done,
                () = withdrawal.cancelled() => cancel.cancel(),
            }
            work.await
        });
    }

    pub(super) fn hear(&self, notification: ClientNotification) {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Read {
            session_id: SessionId,
            events: u64,
        }
        match notification {
            ClientNotification::CancelNotification(cancel) => {
                self.thread(&cancel.session_id).iter().for_each(|thread| thread.cancel());
            }
            ClientNotification::ExtNotification(own) if &*own.method == "_remit/read" => {
                if let Ok(Read { session_id, events }) = serde_json::from_str(own.params.get())
                    && let Ok(thread) = self.thread(&session_id)
                    && let Ok(program) = thread.program()
                {
                    program.note_read(events);
                }
            }
            _ => {}
        }
    }

    pub(super) async fn close(&self) {
        self.alive.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        let threads = std::mem::take(&mut *self.threads.lock());
        join_all(threads.values().map(|thread| thread.session.close())).await;
    }

    fn later<T: Serialize>(&self, responder: Responder, work: impl Future<Output = Result<T>> + Send + 'static) {
        self.tasks.spawn(async move { respond(responder, work.await) });
    }

    fn thread(&self, id: &SessionId) -> Result<Arc<Thread>> {
        let found = self.threads.lock().get(id).cloned();
        found.ok_or_else(|| refused(format!("session {id} is not open; load it, or start a new one")))
    }

    async fn end(&self, id: &SessionId) {
        let thread = self.threads.lock().remove(id);
        if let Some(thread) = thread {
            thread.session.close().await;
        }
    }

    fn initialize(&self, request: &InitializeRequest) -> InitializeResponse {
        let shows_notices = request.client_capabilities.session.as_ref().is_some_and(|can| can.notices.is_some());
        self.shows_notices.store(shows_notices, Ordering::Relaxed);
        let sessions = SessionCapabilities::new()
            .list(SessionListCapabilities::new())
            .resume(SessionResumeCapabilities::new())
            .close(SessionCloseCapabilities::new());
        let capabilities = AgentCapabilities::new()
            .load_session(true)
            .session_capabilities(sessions)
            .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
            .mcp_capabilities(McpCapabilities::new().http(true))
            .meta(self.agent.sdk.as_ref().map(Sdk::capabilities));
        InitializeResponse::new(ProtocolVersion::V1)
            .agent_capabilities(capabilities)
            .agent_info(Implementation::new("remit", env!("CARGO_PKG_VERSION")).title("Remit"))
    }

    fn open(self: &Arc<Self>, opening: Opening, responder: Responder, editor: ConnectionTo<Client>) {
        let this = self.clone();
        self.tasks.spawn(async move {
            // A log has one writer, so an editor that loads a session that is open here opens it anew.
            if let Some(id) = opening.resume.as_ref().filter(|_| opening.options.is_none()) {
                this.end(id).await;
            }
            this.tasks.clone().spawn_blocking(move || {
                let shows_notices = this.shows_notices.load(Ordering::Relaxed);
                let is_new = opening.resume.is_none();
                let opened = Thread::open(&this.agent, opening, editor, shows_notices, this.alive.clone());
                match opened.and_then(|thread| this.admit(thread)) {
                    Ok(thread) => {
                        respond(responder, Ok(thread.opened(is_new)));
                        thread.offer_commands();
                    }
                    Err(error) => respond::<()>(responder, Err(error)),
                }
            });
        });
    }

    /// Messages name a session by its id alone, and two stores may each hold one of that id.
    fn admit(&self, thread: Thread) -> Result<Arc<Thread>> {
        match self.threads.lock().entry(thread.id()) {
            Entry::Occupied(open) => Err(refused(format!("session {} is open already; close it first", open.key()))),
            Entry::Vacant(place) => Ok(place.insert(Arc::new(thread)).clone()),
        }
    }

    #[expect(clippy::disallowed_methods, reason = "the editor's own choice of workspace")]
    fn list(&self, request: ListSessionsRequest) -> Result<ListSessionsResponse> {
        let skipped = request.cursor.map_or(Ok(0), |cursor| cursor.parse::<usize>());
        let skipped = skipped.map_err(|_| refused("the cursor is not one that Remit gave"))?;
        let wanted = request.cwd.map(|cwd| (cwd.canonicalize().unwrap_or_default(), cwd));
        let describe = |summary: log::SessionSummary| {
            let cwd = match (&wanted, PathBuf::from(summary.workspace)) {
                (Some((canonical, cwd)), workspace) => (workspace == *canonical).then(|| cwd.clone())?,
                (None, workspace) => workspace,
            };
            Some(SessionInfo::new(summary.id, cwd).title(one_line(&summary.prompt?, 80)))
        };
        let mut sessions = log::summaries(&*self.agent.store).map_err(failed)?.filter_map(describe).skip(skipped);
        let page = sessions.by_ref().take(SESSIONS_A_PAGE).collect();
        let next = sessions.next().map(|_| (skipped + SESSIONS_A_PAGE).to_string());
        Ok(ListSessionsResponse::new(page).next_cursor(next))
    }
}

fn respond<T: Serialize>(responder: Responder<Value>, result: Result<T>) {
    // This fails only if the editor has gone, and then the connection is ending anyway.
    let _ = responder.respond_with_result(result.and_then(|value| serde_json::to_value(value).map_err(failed)));
}
