//! Calling a session's tools with no model in the loop.

use std::sync::atomic::{AtomicU64, Ordering};

use remit_protocol::{Code, ToolCall, ToolError, ToolOutcome, ToolSpec};
use remit_tools::Caller;
use tokio_util::sync::CancellationToken;

use super::{Session, SessionError, outlasting};
use crate::agent::cancelled_by;
use crate::delegation::{Parent, delegate_caller, owned_paths};

/// Direct calls through `tools.execute` as one agent. They are checked, asked about, logged and journalled like a
/// model's. Calls may run concurrently.
pub struct ToolHandle {
    session: Session,
    caller: Caller,
    /// Keeps ids apart from those of earlier handles on the same log.
    tag: u32,
    calls: AtomicU64,
}

impl Session {
    /// The main agent's tools, in the current mode. `Task` is among them if the session has a model.
    pub async fn tool_handle(&self) -> Result<ToolHandle, SessionError> {
        self.prepare().await;
        let (mode, model) = (self.mode(), self.0.controls.lock().model.clone());
        let roster = self.roster(mode).await?;
        let mut caller = self.main_in(mode, &roster, model.is_some());
        if let Some(model) = model {
            caller = Parent { roster, model, budget: self.0.budget.clone(), delegates: None }.empower(caller);
        }
        Ok(ToolHandle::new(self, caller))
    }

    /// The tools of the delegate `agent` as the main agent would start it, owning `ownership`.
    pub async fn tool_handle_as(&self, agent: &str, ownership: &[String]) -> Result<ToolHandle, SessionError> {
        self.prepare().await;
        let mode = self.mode();
        let roster = self.roster(mode).await?;
        let definition = roster.catalog.get(agent).ok_or_else(|| {
            let names: Vec<_> = roster.catalog.definitions.iter().map(|definition| definition.name.as_str()).collect();
            ToolError::new(Code::NotFound, format!("no agent is named {agent}; the agents are: {}", names.join(", ")))
        })?;
        roster.admit(definition)?;
        let owned = owned_paths(self.tools().workspace(), ownership)?;
        let main = self.main_in(mode, &roster, false);
        let caller = delegate_caller(self.tools(), &main, &definition.name, definition, &owned, false);
        Ok(ToolHandle::new(self, caller))
    }
}

impl ToolHandle {
    fn new(session: &Session, caller: Caller) -> Self {
        session.tools().journal().begin_prompt("direct tool calls");
        Self { session: session.clone(), caller, tag: fastrand::u32(..), calls: AtomicU64::new(0) }
    }

    /// Who calls, with the grant that is enforced.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// The tools on offer.
    pub fn specs(&self) -> Vec<ToolSpec> {
        self.session.tools().specs(&self.caller)
    }

    /// Calls a tool. `arguments` is JSON text or a `serde_json::Value`.
    pub async fn call(&self, tool: &str, arguments: impl ToString) -> ToolOutcome {
        self.execute(&self.request(tool, arguments), &CancellationToken::new()).await
    }

    /// A call with a fresh id, by which its events can be recognised, for [`Self::execute`].
    pub fn request(&self, tool: &str, arguments: impl ToString) -> ToolCall {
        let number = self.calls.fetch_add(1, Ordering::Relaxed) + 1;
        ToolCall::new(format!("direct_{:08x}_{number}", self.tag), tool, arguments)
    }

    /// Runs a call, which winds down when `cancel` fires or this future is dropped.
    pub async fn execute(&self, call: &ToolCall, cancel: &CancellationToken) -> ToolOutcome {
        let caller = self.caller.clone().cancelled_by(self.session.0.shared.recorder.alive.child_token());
        let (tools, call, cancel) = (self.session.tools().clone(), call.clone(), cancel.clone());
        let own = caller.cancellation().clone();
        let work =
            async move { cancelled_by(cancel.cancelled(), caller.cancellation(), tools.execute(&caller, &call)).await };
        outlasting(own, work).await
    }

    /// Ends this agent's background commands, and closes its changes as one step for undo.
    pub async fn finish(&self) {
        self.session.tools().release(&self.caller).await;
        self.session.end_changes().await;
    }
}
