//! Calling a session's tools with no model in the loop.

use std::sync::atomic::{AtomicU64, Ordering};

use remit_protocol::{Attribution, Code, Mode, ToolCall, ToolError, ToolOutcome, ToolSpec};
use remit_tools::bash::Attached;
use remit_tools::{Caller, MAIN_AGENT};
use tokio_util::sync::CancellationToken;

use super::{Session, SessionError, outlasting};
use crate::agent::cancelled_by;
use crate::delegation::{Parent, delegate_caller, isolated, owned_paths};
use crate::log::StoreError;
use crate::modes;
use crate::names::{TASK, TASK_STOP, TASK_WAIT};

/// Direct calls through `tools.execute` as one agent. They are checked, asked about, logged and journalled like a
/// model's. Calls may run concurrently. Those made during a prompt are part of that prompt's step for undo.
///
/// Once the session leaves Agent mode, running calls are interrupted and later ones can change nothing.
pub struct ToolHandle {
    session: Session,
    caller: Caller,
    /// Keeps ids apart from those of earlier handles on the same log.
    tag: String,
    calls: AtomicU64,
}

impl Session {
    /// The main agent's tools, in the current mode. `Task` is among them if the session has a model.
    pub async fn tool_handle(&self) -> Result<ToolHandle, SessionError> {
        self.prepare().await;
        let (mode, model) = (self.mode(), self.0.controls.lock().model.clone());
        let roster = self.roster(mode).await?;
        let mut caller = self.main_in(mode, &roster, if model.is_some() { &[TASK_WAIT, TASK_STOP] } else { &[TASK] });
        if let Some(model) = model {
            caller =
                Parent { roster, model, budget: self.0.budget.clone(), delegates: None, inbox: None }.empower(caller);
        }
        Ok(ToolHandle::new(self, caller, new_tag()))
    }

    /// The tools of the delegate `agent` as the main agent would start it, owning `ownership`. It gets an id
    /// and a log of its own, like any delegate.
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
        let main = self.main_in(mode, &roster, &[TASK]);
        let (id, tag) = (self.0.shared.lanes.new_id(&definition.slug()), new_tag());
        let log = self.0.shared.recorder.create(Some(Attribution {
            agent_id: id.clone(),
            agent_name: definition.name.clone(),
            parent_tool_call_id: tag.clone(),
            parent_agent_id: None,
        }));
        let mut caller = delegate_caller(self.tools(), &main, &id, definition, &owned, false).logging_to(log);
        if definition.is_isolated && definition.tools.writes() {
            caller = isolated(&caller, self.0.shared.drafts.open(&id).map_err(StoreError::from)?);
        }
        Ok(ToolHandle::new(self, caller, tag))
    }
}

pub(super) fn new_tag() -> String {
    format!("direct_{:08x}", fastrand::u32(..))
}

impl ToolHandle {
    pub(super) fn new(session: &Session, caller: Caller, tag: String) -> Self {
        if let Ok(_no_prompt_runs) = session.0.conversation.try_lock() {
            session.tools().journal().begin_prompt("direct tool calls");
        }
        Self { session: session.clone(), caller, tag, calls: AtomicU64::new(0) }
    }

    /// The caller for one call, held to the session's present mode.
    fn caller_now(&self) -> Caller {
        let session = &self.session.0;
        let controls = session.controls.lock();
        if controls.mode == Mode::Agent {
            return self.caller.clone().cancelled_by(controls.agent_mode.child_token());
        }
        let limit = modes::limit(controls.mode, session.explore_while_planning, &session.negotiation);
        self.caller.narrowed(limit).cancelled_by(session.shared.recorder.alive.child_token())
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
        ToolCall::new(format!("{}_{number}", self.tag), tool, arguments)
    }

    /// Runs a call, which winds down when `cancel` fires or this future is dropped.
    pub async fn execute(&self, call: &ToolCall, cancel: &CancellationToken) -> ToolOutcome {
        // A session is found by its main file, even if only a delegate acts. If the log fails, so does the call.
        let _ = self.session.0.log.begin();
        let caller = self.caller_now();
        let (tools, call, cancel) = (self.session.tools().clone(), call.clone(), cancel.clone());
        let own = caller.cancellation().clone();
        let work =
            async move { cancelled_by(cancel.cancelled(), caller.cancellation(), tools.execute(&caller, &call)).await };
        outlasting(own, work).await
    }

    /// Runs `program` in this agent's sandbox, as Bash would run a command. It needs `bash`, and ends when `cancel` fires.
    pub async fn exec(&self, program: Attached, cancel: &CancellationToken) -> ToolOutcome {
        let _ = self.session.0.log.begin();
        let (caller, id) = (self.caller_now(), self.request("Bash", "").id);
        cancelled_by(cancel.cancelled(), caller.cancellation(), program.run(self.session.tools(), &caller, id)).await
    }

    /// Ends this agent's background commands, and closes its changes as one step for undo. While a prompt runs, the
    /// step and the main agent's commands are that prompt's, and are left to it.
    pub async fn finish(&self) {
        let idle = self.session.0.conversation.try_lock();
        if idle.is_ok() || self.caller.id() != MAIN_AGENT {
            self.session.tools().release(&self.caller).await;
        }
        drop(idle);
        self.end_step().await;
    }

    pub(super) async fn end_step(&self) {
        if let Ok(_no_prompt_runs) = self.session.0.conversation.try_lock() {
            self.session.end_changes().await;
        }
    }
}
