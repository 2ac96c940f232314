//! What a session has besides when a program opened it, and the requests that only such a session takes.

use std::path::Path;
use std::sync::Arc;

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{ContentBlock, PromptResponse, SessionId};
use agent_client_protocol::{Client, Error, Result};
use remit_protocol::{Code, Content, ToolOutcome};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{OnceCell, RwLock};
use tokio_util::sync::CancellationToken;

use super::callbacks::Callbacks;
use super::drafts::{self, Named};
use super::feed::Feed;
use super::undo::Undo;
use super::{Options, Sdk, meta, parse, tool_result};
use crate::acp::thread::stop_reason;
use crate::acp::{failed, prompt, refused};
use crate::{OutputSchema, Prompt, Session, SessionBuilder, ToolHandle, log};

pub(in crate::acp) struct Program {
    callbacks: Arc<Callbacks>,
    output_schema: Option<Value>,
    handle: OnceCell<ToolHandle>,
    /// Shared by prompts and direct calls, and held alone to close a step for undo or to roll one back.
    work: RwLock<()>,
    /// Held for the whole of a prompt.
    prompting: tokio::sync::Mutex<()>,
}

impl Program {
    pub(in crate::acp) fn describe(
        sdk: &Sdk,
        options: Value,
        workspace: &Path,
        client: ConnectionTo<Client>,
    ) -> Result<(Self, SessionBuilder)> {
        let mut options = Options::parse(options)?;
        let output_schema = options.output_schema.take();
        output_schema.clone().map(OutputSchema::new).transpose().map_err(refused)?;
        let callbacks = Arc::new(Callbacks { feed: Feed::new(client) });
        let observer = callbacks.clone();
        let builder = options.builder(sdk, workspace, &callbacks)?.on_event(move |event| observer.feed.send(event));
        let (handle, work, prompting) = Default::default();
        Ok((Self { callbacks, output_schema, handle, work, prompting }, builder))
    }

    /// Starts sending events.
    pub(in crate::acp) fn begin(&self, session: SessionId) {
        let _ = self.callbacks.feed.session.set(session);
    }

    pub(in crate::acp) fn note_read(&self, events: u64) {
        self.callbacks.feed.note_read(events);
    }

    /// However the prompt ends, the answer holds its result.
    pub(in crate::acp) async fn prompt(
        &self,
        session: &Session,
        content: Vec<Content>,
        cancel: CancellationToken,
    ) -> Result<PromptResponse> {
        let mut prompt = Prompt::new(content).cancelled_by(cancel);
        if let Some(schema) = self.output_schema.clone() {
            prompt = OutputSchema::new(schema).map_err(refused)?.constrain(prompt);
        }
        let (_prompting, _working) = (self.prompting.lock().await, self.work.read().await);
        let result = session.prompt(prompt).await;
        Ok(PromptResponse::new(stop_reason(result.status)).meta(meta(json!(result))))
    }

    /// Answers the request `_remit/NAME`.
    pub(in crate::acp) async fn answer(
        &self,
        session: &Session,
        name: &str,
        params: Value,
        cancel: CancellationToken,
    ) -> Result<Value> {
        match name {
            "steer" => steer(session, parse(params)?).await,
            "history" => blocking(session, history).await,
            "tools" => self.tools(session).await,
            "call" => self.call(session, parse(params)?, &cancel).await,
            "undo" => self.undo(session, parse(params)?).await,
            "drafts" => blocking(session, drafts::list).await,
            "patch" => blocking(session, |session| drafts::patch(session, &parse::<Named>(params)?.draft)).await,
            "apply" => self.apply(session, parse(params)?, &cancel).await,
            _ => Err(Error::method_not_found()),
        }
    }

    async fn handle(&self, session: &Session) -> Result<&ToolHandle> {
        self.handle.get_or_try_init(|| session.tool_handle()).await.map_err(failed)
    }

    async fn tools(&self, session: &Session) -> Result<Value> {
        let specs = self.handle(session).await?.specs().into_iter().map(|spec| {
            let schema: Value = serde_json::from_str(&spec.schema).unwrap_or_default();
            json!({"name": spec.name, "description": spec.description, "schema": schema})
        });
        Ok(json!({"tools": Vec::from_iter(specs)}))
    }

    async fn call(&self, session: &Session, call: DirectCall, cancel: &CancellationToken) -> Result<Value> {
        self.directly(session, async {
            let handle = self.handle(session).await?;
            Ok(handle.execute(&handle.request(&call.tool, call.arguments), cancel).await)
        })
        .await
    }

    async fn apply(&self, session: &Session, Named { draft }: Named, cancel: &CancellationToken) -> Result<Value> {
        let cut_off = || ToolOutcome::new(Code::Aborted, "Interrupted. If it had begun to land, all of it does.");
        let applying = cancel.run_until_cancelled(session.apply_draft(&draft));
        self.directly(session, async { Ok(applying.await.unwrap_or_else(cut_off)) }).await
    }

    /// Makes a call of the client's own. Each, or each group that overlapped, is one step for undo.
    async fn directly(&self, session: &Session, call: impl Future<Output = Result<ToolOutcome>>) -> Result<Value> {
        let working = self.work.read().await;
        let outcome = self.callbacks.feed.direct_calls.track_future(call).await?;
        drop(working);
        if let Ok(_alone) = self.work.try_write() {
            blocking(session, |session| Ok(session.tools().journal().end_prompt(session.tools().workspace()))).await?;
        }
        Ok(tool_result(&outcome))
    }

    async fn undo(&self, session: &Session, undo: Undo) -> Result<Value> {
        let busy = |_| refused("a prompt of this session is still running; undo once it has ended");
        let _no_prompt = self.prompting.try_lock().map_err(busy)?;
        let _alone = self.work.write().await;
        blocking(session, |session| undo.run(session.tools())).await
    }
}

#[derive(Deserialize)]
struct DirectCall {
    tool: String,
    /// JSON text, as a model would give it.
    arguments: String,
}

#[derive(Deserialize)]
struct Steering {
    prompt: Vec<ContentBlock>,
}

async fn steer(session: &Session, steering: Steering) -> Result<Value> {
    session.steer(prompt::content(session, steering.prompt).await?);
    Ok(json!({}))
}

fn history(session: &Session) -> Result<Value> {
    match log::transcript(&**session.store(), session.id()) {
        // A new session has written nothing yet.
        Err(log::StoreError::NotFound(_)) => Ok(json!({"events": []})),
        events => Ok(json!({"events": events.map_err(failed)?})),
    }
}

async fn blocking<T: Send + 'static>(
    session: &Session,
    work: impl FnOnce(&Session) -> Result<T> + Send + 'static,
) -> Result<T> {
    let session = session.clone();
    tokio::task::spawn_blocking(move || work(&session)).await.map_err(failed)?
}
