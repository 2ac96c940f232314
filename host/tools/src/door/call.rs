//! One call in flight: what a tool is given to work with.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use remit_protocol::{Code, Content, Decision, FileDiff, Permission, Rule, Stage, ToolCall, ToolError, ToolOutcome};
use remit_sandbox::workspace::{Target, Zone};
use remit_sandbox::{Limit, Workspace};
use serde::de::DeserializeOwned;

use super::{Caller, PathLock, Tool, Tools};

/// What a tool wants leave for.
#[derive(Clone, Debug, Default)]
pub struct Ask {
    /// All of these must be inside the grant, and each allowed or approved.
    pub needs: Vec<Permission>,
    /// What "allow for this session" grants the agent. Empty takes that answer off the card.
    pub remember: Vec<Permission>,
    /// The exact command or diff, for the user.
    pub detail: String,
    /// The changes that `detail` spells out, if it is a diff.
    pub diffs: Vec<FileDiff>,
    /// Set if this is about the changes of a command that has begun.
    pub stage: Option<Stage>,
}

impl Ask {
    /// One need, which "allow for this session" remembers as it is.
    pub fn one(need: Permission, detail: impl Into<String>) -> Self {
        Self { needs: vec![need.clone()], remember: vec![need], detail: detail.into(), ..Self::default() }
    }

    /// Shows the user these changes.
    #[must_use]
    pub fn showing(self, diffs: Vec<FileDiff>) -> Self {
        Self { detail: FileDiff::unified(&diffs), diffs, ..self }
    }
}

/// One call in flight. Cheap to clone.
#[derive(Clone)]
pub struct Call(Arc<Inner>);

struct Inner {
    tools: Arc<Tools>,
    caller: Caller,
    tool: Arc<dyn Tool>,
    id: String,
    arguments: String,
    decision: Mutex<Decision>,
    /// Who has approved it before it began.
    approval: Mutex<Option<Rule>>,
    touched: Mutex<Vec<String>>,
    /// The workspace paths that it looked at or changed.
    visited: Mutex<Vec<PathBuf>>,
}

impl Call {
    pub(super) fn new(tools: Arc<Tools>, caller: Caller, tool: Arc<dyn Tool>, request: &ToolCall) -> Self {
        let (id, arguments) = (request.id.clone(), request.arguments.clone());
        Self(Arc::new(Inner {
            tools,
            caller,
            tool,
            id,
            arguments,
            decision: Mutex::default(),
            approval: Mutex::default(),
            touched: Mutex::default(),
            visited: Mutex::default(),
        }))
    }

    /// The call's id.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// The name of the tool that was called.
    pub fn tool_name(&self) -> &str {
        self.0.tool.name()
    }

    /// The arguments as JSON text, after any hook has changed them.
    pub(super) fn arguments(&self) -> &str {
        &self.0.arguments
    }

    pub(crate) fn tool(&self) -> &dyn Tool {
        &*self.0.tool
    }

    /// Who calls.
    pub fn caller(&self) -> &Caller {
        &self.0.caller
    }

    /// The door that the call came through.
    pub fn tools(&self) -> &Arc<Tools> {
        &self.0.tools
    }

    /// The session's workspace, as the caller's draft shows it if it has one.
    pub fn workspace(&self) -> &Arc<Workspace> {
        self.caller().draft().map_or(self.0.tools.workspace(), |draft| draft.workspace())
    }

    /// The arguments, or an error that shows the model the schema.
    pub fn args<T: DeserializeOwned>(&self) -> Result<T, ToolError> {
        let text = if self.0.arguments.trim().is_empty() { "{}" } else { &self.0.arguments };
        serde_json::from_str(text).map_err(|error| {
            let schema = self.0.tool.spec_under(self.caller(), self.0.tools.consent()).schema;
            // Serde would list every spelling that is accepted.
            let error = error.to_string();
            let error = error.split_once(", expected one of `").map_or(&*error, |(fault, _)| fault);
            let message = format!("Bad arguments for {}: {error}. Send one JSON object: {schema}", self.tool_name());
            ToolError::new(Code::InvalidArguments, message)
        })
    }

    /// The caller, narrowed by `limit`, for the calls that a plugin makes on its behalf during this one. It has state of
    /// its own, so what a plugin has read does not count as seen by the model.
    pub fn nested(&self, limit: Limit) -> Caller {
        self.caller().for_plugin(self.id()).narrowed(limit)
    }

    /// Runs blocking work off the async threads.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let call = self.clone();
        let finished = tokio::task::spawn_blocking(move || work(&call)).await;
        finished.unwrap_or_else(|error| Err(ToolError::new(Code::Failed, format!("The tool crashed: {error}"))))
    }

    /// Whether `need` is inside the grant and needs no asking.
    pub fn is_allowed(&self, need: &Permission) -> bool {
        self.caller().grant().permits(need) && self.0.tools.consent().rule_for(self.caller().name(), need).is_some()
    }

    /// Checks the needs against the grant, then asks the user for those that are not yet allowed.
    pub async fn authorize(&self, mut ask: Ask) -> Result<(), ToolError> {
        for need in &ask.needs {
            self.caller().grant().check(need)?;
            self.workspace().denies().check(need)?;
        }
        if let Some(rule) = self.0.approval.lock().clone() {
            // Whoever has judged a command by its text has not thereby let it out of its sandbox.
            ask.needs.retain(|need| self.tool_name() == "Bash" && !matches!(need, Permission::Bash(_)));
            self.0.decision.lock().rule = rule;
        }
        if let Some(rule) = self.0.tools.consent().obtain(self, ask).await? {
            self.0.decision.lock().rule = rule;
        }
        Ok(())
    }

    /// Whether a hook, or the user at a hook's request, has approved it before it began.
    pub(crate) fn is_approved(&self) -> bool {
        self.0.approval.lock().is_some()
    }

    /// Records why it was let through without a question.
    pub(crate) fn allowed_by(&self, rule: Rule) {
        self.0.decision.lock().rule = rule;
    }

    pub(super) fn approve(&self, rule: Rule) {
        *self.0.approval.lock() = Some(rule);
    }

    /// Waits for earlier changes to `target`, and holds back later ones while the lock lives.
    pub async fn lock(&self, target: &Target) -> PathLock {
        self.0.tools.locks.lock(target.absolute()).await
    }

    /// Notes that this call changed `target`.
    pub fn touched(&self, target: &Target) {
        self.visited(target);
        if target.zone() != Zone::Scratch {
            self.0.touched.lock().push(target.to_string());
            self.caller().activity().touched.insert(target.to_string());
        }
    }

    pub(super) fn visited(&self, target: &Target) {
        if target.zone() == Zone::Workspace {
            self.0.visited.lock().push(target.relative().into());
        }
    }

    /// Adds what the host recorded during the call to what the tool returned.
    pub(super) async fn conclude(&self, result: Result<ToolOutcome, ToolError>) -> ToolOutcome {
        let mut outcome = result.unwrap_or_else(ToolOutcome::from);
        if outcome.decision.allowed {
            outcome.decision = self.0.decision.lock().clone();
        }
        outcome.details.touched.append(&mut self.0.touched.lock());
        let news = self.caller().state().shells.take_news();
        match outcome.content.first_mut() {
            Some(Content::Text { text }) => text.extend(news.iter().map(|news| format!("\n[{news}]"))),
            _ => outcome.content.extend(news.iter().map(|news| Content::text(format!("[{news}]")))),
        }
        if let Some(guide) = self.caller().guide() {
            let visited = std::mem::take(&mut *self.0.visited.lock());
            for (source, text) in guide.new_instructions(visited).await {
                outcome.add_instructions(source, text);
            }
        }
        outcome
    }
}
