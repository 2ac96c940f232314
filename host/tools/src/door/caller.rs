//! Who makes a call.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::MutexGuard;
use remit_protocol::EventKind;
use remit_sandbox::{Grant, Limit};
use tokio_util::sync::CancellationToken;

use super::Tool;
use crate::draft::Draft;
use crate::state::{Activity, AgentState};

/// The id and the name of the agent that the user talks to.
pub const MAIN_AGENT: &str = "main";

/// Where one agent's events go.
pub trait EventSink: Send + Sync {
    /// Records an event. When this returns `Ok`, the event survives the process being killed.
    fn emit(&self, kind: EventKind) -> Result<(), LogError>;
}

impl<F: Fn(EventKind) + Send + Sync> EventSink for F {
    fn emit(&self, kind: EventKind) -> Result<(), LogError> {
        self(kind);
        Ok(())
    }
}

/// Knows which instructions hold in which folder of the workspace, and which of them one agent has had.
#[async_trait]
pub trait Guide: Send + Sync {
    /// The source and the text of those that hold for `paths`, and that it has not given before.
    async fn new_instructions(&self, paths: Vec<PathBuf>) -> Vec<(String, String)>;
}

/// The session log could not be written.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the session log cannot be written ({0}); free some space or fix its folder, then resume the session")]
pub struct LogError(pub String);

/// An agent, as the tools know it. Clones share the agent's state.
///
/// No method replaces the grant, so every caller that is made from this one can do at most what this one can.
#[derive(Clone)]
pub struct Caller {
    id: Arc<str>,
    name: Arc<str>,
    grant: Grant,
    cancel: CancellationToken,
    events: Arc<dyn EventSink>,
    /// The call of a plugin on whose behalf this caller acts.
    within: Option<String>,
    /// See [`Self::with_own`].
    own_tools: Vec<Arc<dyn Tool>>,
    guide: Option<Arc<dyn Guide>>,
    draft: Option<Arc<Draft>>,
    state: Arc<AgentState>,
}

impl Caller {
    /// A main agent that has done nothing yet and whose events go nowhere.
    pub fn new(grant: Grant) -> Self {
        Self {
            id: MAIN_AGENT.into(),
            name: MAIN_AGENT.into(),
            grant,
            cancel: CancellationToken::new(),
            events: Arc::new(|_| {}),
            within: None,
            own_tools: vec![],
            guide: None,
            draft: None,
            state: Arc::default(),
        }
    }

    /// Another agent, under this one: it has this one's grant, stops when this one does, and has done nothing yet.
    #[must_use]
    pub fn delegate(&self, id: &str, name: &str) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            cancel: self.cancel.child_token(),
            events: self.events.clone(),
            draft: self.draft.clone(),
            state: Arc::new(self.state.for_delegate()),
            ..Self::new(self.grant.clone())
        }
    }

    /// This agent, for the calls that a plugin makes during the call `within`.
    pub(super) fn for_plugin(&self, within: &str) -> Self {
        let state = Arc::new(self.state.for_plugin());
        Self { within: Some(within.into()), own_tools: vec![], guide: None, state, ..self.clone() }
    }

    /// The same agent, less what `limit` forbids.
    #[must_use]
    pub fn narrowed(&self, limit: Limit) -> Self {
        Self { grant: self.grant.narrow(limit), ..self.clone() }
    }

    /// The same agent, which stops when `cancel` fires.
    #[must_use]
    pub fn cancelled_by(self, cancel: CancellationToken) -> Self {
        Self { cancel, ..self }
    }

    /// The same agent, whose events go to `events`.
    #[must_use]
    pub fn logging_to(self, events: Arc<dyn EventSink>) -> Self {
        Self { events, ..self }
    }

    /// The same agent, for which `tool` stands in for the registered tool of its name. This is for a tool whose offer
    /// differs from one agent or prompt to the next, as `Task`'s does. The grant must still hold the name.
    #[must_use]
    pub fn with_own(mut self, tool: Arc<dyn Tool>) -> Self {
        self.own_tools.retain(|earlier| earlier.name() != tool.name());
        self.own_tools.push(tool);
        self
    }

    /// The same agent, whose results bring the instructions for the folders that its calls touch.
    #[must_use]
    pub fn guided_by(self, guide: Arc<dyn Guide>) -> Self {
        Self { guide: Some(guide), ..self }
    }

    /// The same agent, which sees the workspace as `draft` shows it and changes only that. So do its delegates. It must
    /// not have made a call yet.
    #[must_use]
    pub fn in_draft(self, draft: Arc<Draft>) -> Self {
        Self { draft: Some(draft), ..self }
    }

    /// The draft that it works in, if any.
    pub fn draft(&self) -> Option<&Arc<Draft>> {
        self.draft.as_ref()
    }

    pub(super) fn guide(&self) -> Option<&dyn Guide> {
        self.guide.as_deref()
    }

    /// `registered`, or what stands in for it.
    pub(super) fn instance_of(&self, registered: &Arc<dyn Tool>) -> Arc<dyn Tool> {
        self.own_tools.iter().find(|own| own.name() == registered.name()).unwrap_or(registered).clone()
    }

    /// Unique in the session: a delegate's id, or [`MAIN_AGENT`].
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Its definition's name, or [`MAIN_AGENT`].
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its ceiling.
    pub fn grant(&self) -> &Grant {
        &self.grant
    }

    /// Fires when it must stop.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.cancel
    }

    /// Whether it must stop.
    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }

    /// Records an event of this agent.
    pub fn emit(&self, kind: EventKind) -> Result<(), LogError> {
        self.events.emit(kind)
    }

    /// What it has done.
    pub fn activity(&self) -> MutexGuard<'_, Activity> {
        self.state.activity.lock()
    }

    pub(super) fn within(&self) -> Option<&str> {
        self.within.as_deref()
    }

    pub(crate) fn state(&self) -> &AgentState {
        &self.state
    }
}
