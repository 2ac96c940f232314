//! A session: one workspace, one main agent, and the delegates under it.

mod builder;
mod drafts;
mod handle;
mod mentions;
mod past;
mod prompt;
mod selection;
mod slash;
mod sources;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use remit_protocol::{Content, EventKind, Mode, Model, ModelInfo, Spend, ThinkingLevel, ToolError};
use remit_sandbox::workspace::WorkspaceError;
use remit_tools::journal::CommandChanges;
use remit_tools::{Caller, DuplicateTool, LogError, Tools};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use tracing::instrument::WithSubscriber;

pub use builder::SessionBuilder;
pub use handle::ToolHandle;
pub use prompt::Prompt;
pub use sources::{Found, ToolSource};

use crate::agent::Inbox;
use crate::budget::Budget;
use crate::catalog::Catalog;
use crate::delegation::{Roster, Shared};
use crate::history::History;
use crate::log::{AgentLog, Store, StoreError};
use crate::models::ModelError;
use crate::modes::{self, Negotiation};
use crate::names::{APPLY, SKILL, TASK, WITH_TASK};
use crate::prompts::{OwnWords, Surroundings};
use crate::skill::SkillTool;

/// A session that cannot be opened, or cannot do what was asked of it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SessionError {
    /// The workspace could not be opened.
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
    /// The stored session could not be opened.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The model cannot be used.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// Two tools share a name.
    #[error(transparent)]
    DuplicateTool(#[from] DuplicateTool),
    /// A path, an agent or a tool that was named cannot be used.
    #[error(transparent)]
    Tool(#[from] ToolError),
    /// The stored session worked in another folder.
    #[error(
        "session {id} belongs to the workspace {workspace}; resume it there, or move it here with --session-id {id}"
    )]
    OtherWorkspace {
        /// The session's id.
        id: String,
        /// Where it worked.
        workspace: String,
    },
    /// The log could not be written.
    #[error(transparent)]
    Log(#[from] LogError),
    /// The session cannot be rewound to this time.
    #[error("no prompt or branch of this session has the time {0}")]
    NoTurning(u64),
    /// Rules that should bind it cannot be read.
    #[error("{0}")]
    Refused(String),
    /// There is no model.
    #[error("no model is set; name one as PROVIDER/MODEL")]
    NoModel,
    /// A request to the model could not be completed.
    #[error("{0}")]
    Halted(String),
}

/// An agent at work in one workspace. Clones are handles to the same session.
#[derive(Clone)]
pub struct Session(Arc<Inner>);

struct Inner {
    shared: Arc<Shared>,
    log: Arc<AgentLog>,
    /// The main agent, with the ceiling for its grant. Each prompt works with a narrowed clone.
    main: Caller,
    inbox: Arc<Inbox>,
    negotiation: Arc<Negotiation>,
    budget: Budget,
    own_words: OwnWords,
    explore_while_planning: bool,
    /// Until the first prompt, if an earlier process ran delegates.
    may_have_old_drafts: AtomicBool,
    deferred: sources::Deferred,
    /// Held for the whole of a prompt, so prompts run one at a time.
    conversation: Arc<tokio::sync::Mutex<History>>,
    controls: Mutex<Controls>,
}

/// What can be changed from outside while a prompt runs.
struct Controls {
    mode: Mode,
    model: Option<Arc<dyn Model>>,
    /// Fires when the session leaves Agent mode, and is then replaced. It is above the calls of tool handles.
    agent_mode: CancellationToken,
    /// The running prompt's token.
    running: Option<CancellationToken>,
    /// The last `settings` event, and the warnings given, so that neither is repeated.
    announced: Option<EventKind>,
    warned: HashSet<String>,
}

impl Session {
    /// Starts describing a session in the folder `workspace`. It can do nothing until it is granted something.
    pub fn builder(workspace: impl Into<std::path::PathBuf>) -> SessionBuilder {
        SessionBuilder::new(workspace.into())
    }

    /// What [`SessionBuilder::resume`] takes.
    pub fn id(&self) -> &str {
        &self.0.shared.recorder.session
    }

    /// Where its log is kept.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.0.shared.recorder.store
    }

    /// Its tools, with the workspace and the undo journal.
    pub fn tools(&self) -> &Arc<Tools> {
        &self.0.shared.tools
    }

    /// The delegates and skills that the next prompt would be offered. Reads files.
    pub fn catalog(&self) -> Catalog {
        Catalog::load(&self.0.shared.sources, self.tools().workspace().root())
    }

    /// The files of instructions that the next prompt would begin with, the most general first. Reads files.
    pub fn instruction_files(&self) -> Vec<String> {
        Surroundings::read(&self.0.shared, &mut vec![]).sources().collect()
    }

    /// What the whole tree has spent since the session was opened.
    pub fn spent(&self) -> Spend {
        self.0.budget.spent()
    }

    /// The current mode.
    pub fn mode(&self) -> Mode {
        self.0.controls.lock().mode
    }

    /// Sets the mode of the next prompt. No writer outlasts Agent mode: leaving it interrupts a running prompt, and
    /// stops the background commands that could change a file.
    pub fn set_mode(&self, mode: Mode) {
        let mut controls = self.0.controls.lock();
        let was = std::mem::replace(&mut controls.mode, mode);
        if was == Mode::Agent && mode != Mode::Agent {
            let ended = std::mem::replace(&mut controls.agent_mode, self.0.shared.recorder.alive.child_token());
            drop(controls);
            ended.cancel();
            self.interrupt();
            self.tools().stop_writers();
        }
    }

    /// The main agent's model.
    pub fn model(&self) -> Option<ModelInfo> {
        self.0.controls.lock().model.as_ref().map(|model| model.info().clone())
    }

    /// `PROVIDER/MODEL` for every model known to be usable.
    pub fn usable_models(&self) -> Vec<String> {
        self.0.shared.models.usable()
    }

    /// Sets the model of the next prompt. `name` is `PROVIDER/MODEL`, an alias, or a bare name that matches one model.
    pub fn set_model(&self, name: &str) -> Result<ModelInfo, ModelError> {
        let model = self.0.shared.models.resolve(name)?;
        self.0.budget.admit(model.info()).map_err(|cause| ModelError { name: name.into(), cause })?;
        Ok(self.0.controls.lock().model.insert(model).info().clone())
    }

    /// Gets ready for a prompt that the user has begun to type: it connects to the provider, and scans a large workspace.
    /// It returns at once, and must be called within the runtime.
    pub fn anticipate_prompt(&self) {
        self.0.controls.lock().model.iter().for_each(|model| model.prepare());
        self.tools().prepare(&self.0.main);
    }

    /// How hard models think, unless a definition says otherwise. `None` leaves it to each model.
    pub fn thinking(&self) -> Option<ThinkingLevel> {
        *self.0.shared.thinking.lock()
    }

    /// Sets that for the next prompt, and for the delegates that start from now on.
    pub fn set_thinking(&self, level: Option<ThinkingLevel>) {
        *self.0.shared.thinking.lock() = level;
    }

    /// Stops the running prompt and all its delegates. [`Self::prompt`] returns once they are gone.
    pub fn interrupt(&self) {
        let running = self.0.controls.lock().running.clone();
        running.inspect(CancellationToken::cancel);
    }

    /// Stops one running or queued delegate, and returns whether there was one. Its parent goes on.
    pub fn stop_delegate(&self, id: &str) -> bool {
        self.0.shared.lanes.stop(id)
    }

    /// Queues a message that the main agent reads before its next request.
    /// Those that a prompt ended without reading are for [`Self::take_steering`], or else for the next prompt.
    pub fn steer(&self, content: Vec<Content>) {
        self.0.inbox.steer(content);
    }

    /// Takes back the steering messages that have not been read.
    pub fn take_steering(&self) -> Vec<Vec<Content>> {
        std::mem::take(&mut self.0.inbox.steering.lock())
    }

    /// Interrupts, ends background commands, and lets go of the log so that the session can be resumed elsewhere.
    pub async fn close(&self) {
        self.0.shared.recorder.alive.cancel();
        let _idle = self.0.conversation.lock().await;
        self.tools().release(&self.0.main).await;
        self.0.log.close();
    }

    /// Reads the catalog and the project's instructions afresh.
    async fn roster(&self, mode: Mode) -> Result<Arc<Roster>, SessionError> {
        let shared = self.0.shared.clone();
        let loaded = tokio::task::spawn_blocking(move || Roster::load(shared, mode)).await;
        loaded.map(Arc::new).map_err(|error| SessionError::Halted(error.to_string()))
    }

    /// The main agent as it is in `mode`, less the `withheld` tools: its grant is derived from the session's anew.
    fn main_in(&self, mode: Mode, roster: &Roster, withheld: &[&str]) -> Caller {
        let Catalog { definitions, skills, .. } = &roster.catalog;
        let limit = modes::limit(mode, self.0.explore_while_planning, &self.0.negotiation)
            .without_tools(withheld.iter().copied())
            .without_tools(definitions.is_empty().then_some(TASK))
            .without_tools(skills.is_empty().then_some(SKILL));
        let so_far = self.0.main.grant().narrow(limit.clone());
        let limit = limit
            .without_tools(WITH_TASK.into_iter().filter(|_| !so_far.has_tool(TASK)))
            .without_tools((!so_far.has_tool("Edit") && !so_far.has_tool("Write")).then_some(APPLY));
        self.0.main.narrowed(limit).with_own(Arc::new(SkillTool { skills: skills.clone() }))
    }

    /// Closes the journal's record of a prompt. Logs what commands changed unseen, and returns those files.
    async fn end_changes(&self) -> Vec<String> {
        let tools = self.tools().clone();
        let ended = tokio::task::spawn_blocking(move || tools.journal().end_prompt(tools.workspace()));
        let CommandChanges { files, diffs, .. } = ended.await.unwrap_or_default();
        if !diffs.is_empty() {
            // If the log fails, so does recording the prompt's result.
            let _ = self.0.main.emit(EventKind::CommandChanges { diffs });
        }
        files
    }
}

/// Runs `work` as a task of its own. If this future is dropped, `cancel` fires and `work` still runs to its end, so that
/// commands are ended, delegates settled and the log completed.
async fn outlasting<T: Send + 'static>(cancel: CancellationToken, work: impl Future<Output = T> + Send + 'static) -> T {
    let if_dropped = cancel.drop_guard();
    let ended = tokio::spawn(work.in_current_span().with_current_subscriber()).await;
    if_dropped.disarm();
    match ended.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this future too.
        Err(Err(_)) => std::future::pending().await,
    }
}
