//! `tools.execute`, and what it keeps for a session: the registry, the permission queue, locks and ownership.

mod arguments;
mod call;
mod caller;
mod claims;
mod consent;
mod hooks;
mod locks;
mod readable;
mod sight;
mod world;
mod writable;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use parking_lot::RwLock;
use remit_protocol::{Code, EventKind, ToolCall, ToolError, ToolOutcome, ToolSpec};
use remit_sandbox::shell::ShellConfig;
use remit_sandbox::{Grant, Workspace};
use tracing::Instrument;

pub use arguments::plain_arguments;
pub use call::{Ask, Call};
pub use caller::{Caller, EventSink, Guide, LogError, MAIN_AGENT};
pub use claims::Claim;
pub use consent::{Approval, Approver, Consent, Question, Standing};
pub use hooks::{Heard, Hook, Moment, Occasion, Reaction};
pub use locks::PathLock;
pub use readable::Readable;
pub(crate) use sight::{Ignored, Sight};
pub(crate) use world::Purpose;
pub(crate) use writable::Writable;

use crate::journal::Journal;

/// Something that an agent can call.
#[async_trait]
pub trait Tool: Send + Sync {
    /// The name that models call and grants list.
    fn name(&self) -> &str;

    /// What the model of `caller` is told. It must not change from round to round, or prompt caches miss.
    fn spec(&self, caller: &Caller) -> ToolSpec;

    /// [`Self::spec`], for a tool whose description depends on what the session allows.
    fn spec_under(&self, caller: &Caller, _consent: &Consent) -> ToolSpec {
        self.spec(caller)
    }

    /// Does the work. The grant is known to hold this tool; all else is checked through `call`.
    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError>;

    /// Whether [`Self::run`] returns by itself, promptly, once the caller is cancelled. If not, it is dropped.
    fn winds_down(&self) -> bool {
        false
    }

    /// Begins to do, while an agent waits, what would delay its first use of the tool. It must not block. No model made
    /// `call`, which has no arguments.
    fn prepare(&self, _call: &Call) {}

    /// Completes what the tool has under way for an agent that is ending. `call` is as for [`Self::prepare`].
    async fn wind_up(&self, _call: &Call) {}

    /// Frees what the tool holds for an agent that has ended, and returns only when that is gone.
    async fn release(&self, _caller: &Caller) {}

    /// Begins to end all that it has running, for any agent, that could change a file. It must not block.
    fn stop_writers(&self) {}

    /// What Bash's commands find in their sandbox, so that the file tools can show the same.
    #[doc(hidden)]
    fn shell_config(&self) -> Option<&ShellConfig> {
        None
    }

    /// Where it keeps compiled code or keys. A session closes these to every tool.
    fn private_paths(&self) -> Vec<PathBuf> {
        vec![]
    }
}

/// A second tool of the same name, which could otherwise pass for the first.
#[derive(Debug, thiserror::Error)]
#[error("there is already a tool named {0}; rename or disable one of them")]
pub struct DuplicateTool(String);

/// Where a call's work takes its arguments from, which decides whether a hook can change them.
#[derive(Clone, Copy, PartialEq)]
enum Arguments {
    FromCall,
    Fixed,
}

/// One session's tools.
pub struct Tools {
    workspace: Arc<Workspace>,
    consent: Consent,
    journal: Journal,
    registry: RwLock<Vec<Arc<dyn Tool>>>,
    locks: locks::PathLocks,
    claims: claims::Claims,
    hooks: OnceLock<hooks::Hooks>,
}

impl Tools {
    /// A door with no tools behind it yet.
    pub fn new(workspace: Arc<Workspace>, consent: Consent, journal: Journal) -> Arc<Self> {
        let (registry, locks, claims, hooks) = Default::default();
        Arc::new(Self { workspace, consent, journal, registry, locks, claims, hooks })
    }

    /// Adds a tool. Only agents whose grant holds its name can see or call it.
    pub fn register(&self, tool: Arc<dyn Tool>) -> Result<(), DuplicateTool> {
        let mut registry = self.registry.write();
        if registry.iter().any(|known| known.name().eq_ignore_ascii_case(tool.name())) {
            return Err(DuplicateTool(tool.name().into()));
        }
        registry.push(tool);
        Ok(())
    }

    /// The session's workspace.
    pub fn workspace(&self) -> &Arc<Workspace> {
        &self.workspace
    }

    /// What needs no asking, and the queue for the rest.
    pub fn consent(&self) -> &Consent {
        &self.consent
    }

    /// The record of changes.
    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// The names of the tools inside `grant`.
    pub fn names(&self, grant: &Grant) -> Vec<String> {
        self.within(grant).iter().map(|tool| tool.name().to_owned()).collect()
    }

    /// What the model of `caller` is offered.
    pub fn specs(&self, caller: &Caller) -> Vec<ToolSpec> {
        self.within(caller.grant())
            .iter()
            .map(|tool| caller.instance_of(tool).spec_under(caller, &self.consent))
            .collect()
    }

    fn within(&self, grant: &Grant) -> Vec<Arc<dyn Tool>> {
        self.registry.read().iter().filter(|tool| grant.has_tool(tool.name())).cloned().collect()
    }

    /// Runs one call for `caller`, and logs its start and end. Re-entrant: no lock is held while the tool runs.
    pub async fn execute(self: &Arc<Self>, caller: &Caller, request: &ToolCall) -> ToolOutcome {
        self.pass(caller, request, Arguments::FromCall, |call| async move { call.tool().run(&call).await }).await
    }

    async fn pass<F: Future<Output = Result<ToolOutcome, ToolError>>>(
        self: &Arc<Self>,
        caller: &Caller,
        request: &ToolCall,
        arguments: Arguments,
        work: impl FnOnce(Call) -> F,
    ) -> ToolOutcome {
        let tool = self.registry.read().iter().find(|tool| tool.name().eq_ignore_ascii_case(&request.name)).cloned();
        let tool = tool.map(|registered| caller.instance_of(&registered));
        let name = tool.as_ref().map_or(&*request.name, |tool| tool.name());
        let start = EventKind::ToolStart {
            call_id: request.id.clone(),
            tool: name.into(),
            arguments: request.arguments.clone(),
            within: caller.within().map(Into::into),
        };
        if let Err(error) = caller.emit(start) {
            return ToolOutcome::new(Code::Failed, format!("Not run: {error}"));
        }
        let span = tracing::info_span!(
            "execute_tool",
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = name,
            gen_ai.tool.call.id = request.id,
            "error.type" = tracing::field::Empty,
        );
        let outcome = match &tool {
            Some(tool) => {
                let admitted = self.admit(caller, tool, request, arguments, work).instrument(span.clone());
                admitted.await.unwrap_or_else(ToolOutcome::from)
            }
            None => {
                self.offering(caller, ToolError::new(Code::UnknownTool, format!("No tool is named {name}."))).into()
            }
        };
        if !outcome.is_ok() {
            span.record("error.type", tracing::field::debug(outcome.code));
        }
        // A failure here is not lost: the sink has ended the run, and the outcome is still true.
        let _ = caller.emit(EventKind::ToolEnd {
            call_id: request.id.clone(),
            tool: name.into(),
            outcome: outcome.clone(),
        });
        outcome
    }

    /// The grant, then the hooks, then the tool, then the hooks again. An error means that the tool was never reached.
    async fn admit<F: Future<Output = Result<ToolOutcome, ToolError>>>(
        self: &Arc<Self>,
        caller: &Caller,
        tool: &Arc<dyn Tool>,
        request: &ToolCall,
        arguments: Arguments,
        work: impl FnOnce(Call) -> F,
    ) -> Result<ToolOutcome, ToolError> {
        caller.grant().check_tool(tool.name()).map_err(|error| self.offering(caller, error))?;
        let cleared = self.clear(caller, ToolCall::new(&request.id, tool.name(), &request.arguments)).await?;
        if caller.is_cancelled() {
            return Err(ToolError::new(Code::Aborted, "Interrupted before it began."));
        }
        if arguments == Arguments::Fixed && cleared.call.arguments != request.arguments {
            return Err(ToolError::new(
                Code::Denied,
                "Not done: a hook would change this call, which is not a model's.",
            ));
        }
        let call = Call::new(self.clone(), caller.clone(), tool.clone(), &cleared.call);
        cleared.settle(&call).await?;
        let finished = match tool.winds_down() {
            true => Some(work(call.clone()).await),
            false => caller.cancellation().run_until_cancelled(work(call.clone())).await,
        };
        let result = finished.unwrap_or_else(|| Err(ToolError::new(Code::Aborted, "Interrupted while it ran.")));
        let mut outcome = call.conclude(result).await;
        self.review(caller, cleared, &mut outcome).await;
        Ok(outcome)
    }

    fn offering(&self, caller: &Caller, mut error: ToolError) -> ToolError {
        // A plugin passes its errors on to the model, which would take the plugin's tools for its own.
        if caller.within().is_some() {
            return error;
        }
        let names = self.names(caller.grant());
        error.message += &match names.is_empty() {
            true => " You have no tools; answer in text.".to_owned(),
            false => format!(" Your tools are: {}.", names.join(", ")),
        };
        error
    }

    /// Begins to end every running command that could change a file, as when the session leaves Agent mode.
    pub fn stop_writers(&self) {
        self.registry.read().iter().for_each(|tool| tool.stop_writers());
    }

    /// Ends all that the tools keep for `caller`, such as its shell and background commands.
    pub async fn release(self: &Arc<Self>, caller: &Caller) {
        let tools = self.registry.read().clone();
        for tool in tools {
            tool.wind_up(&self.unprompted_call(caller, &tool)).await;
            tool.release(caller).await;
        }
    }

    /// Lets the tools of `caller`, who is waiting, get ready for its first calls.
    pub fn prepare(self: &Arc<Self>, caller: &Caller) {
        self.within(caller.grant()).iter().for_each(|tool| tool.prepare(&self.unprompted_call(caller, tool)));
    }

    fn unprompted_call(self: &Arc<Self>, caller: &Caller, tool: &Arc<dyn Tool>) -> Call {
        Call::new(self.clone(), caller.clone(), tool.clone(), &ToolCall::new("", tool.name(), serde_json::json!({})))
    }
}

/// Like [`Tools::execute`], with `work` in place of the tool's own: for plugins, which need bytes and not a model's
/// view of them. It is no method, so that the public library need not offer a way to log one thing and do another.
pub async fn execute_with<F: Future<Output = Result<ToolOutcome, ToolError>>>(
    tools: &Arc<Tools>,
    caller: &Caller,
    request: &ToolCall,
    work: impl FnOnce(Call) -> F,
) -> ToolOutcome {
    tools.pass(caller, request, Arguments::Fixed, work).await
}
