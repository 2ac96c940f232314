//! Describing a session. Nothing is granted, read from the environment or written to disk unless it is asked for.

mod open;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use remit_protocol::{Event, Mode, Permission, Provider, ThinkingLevel};
use remit_sandbox::shell::ShellConfig;
use remit_sandbox::workspace::{Deny, Policy};
use remit_tools::{Approval, Approver, Hook, Tool};
use tokio::sync::mpsc;

use super::past::Opening;
use super::selection::Selection;
use super::sources::{Deferred, ToolSource};
use crate::budget::Limits;
use crate::catalog::Sources;
use crate::log::{Observer, Store};
use crate::models::Models;

/// Describes a [`Session`](super::Session). By default it has no tools, no model and no permissions, and logs to memory.
#[derive(Default)]
#[must_use]
pub struct SessionBuilder {
    workspace: PathBuf,
    policy: Option<Policy>,
    /// Every folder of definitions that was ever named, which no tool may change.
    definition_folders: Vec<PathBuf>,
    shell: ShellConfig,
    all_tools: bool,
    granted_tools: Vec<String>,
    own_tools: Vec<Arc<dyn Tool>>,
    allowed: Vec<Permission>,
    askable: Vec<Permission>,
    denied: Vec<Deny>,
    hooks: Vec<Arc<dyn Hook>>,
    approver: Option<Arc<dyn Approver>>,
    approval_expiry: Option<Duration>,
    approval: Approval,
    project_answers: Option<PathBuf>,
    models: Models,
    model: Option<String>,
    default_model: Option<String>,
    thinking: Option<ThinkingLevel>,
    mode: Option<Mode>,
    system_prompt: Option<String>,
    instructions: Option<String>,
    sources: Sources,
    lanes: Option<usize>,
    explore_while_planning: bool,
    in_draft: bool,
    limits: Limits,
    caps: Vec<Limits>,
    refusal: Option<String>,
    max_turns: Option<u32>,
    store: Option<Arc<dyn Store>>,
    undo_baselines: Option<PathBuf>,
    opening: Opening,
    observers: Vec<Observer>,
    deferred: Deferred,
}

/// Defines methods that set one field each.
macro_rules! setters {
    ($($(#[$doc:meta])* $field:ident: $type:ty => $wrap:expr;)*) => {$(
        $(#[$doc])*
        pub fn $field(mut self, $field: $type) -> Self {
            self.$field = $wrap;
            self
        }
    )*};
}

impl SessionBuilder {
    pub(super) fn new(workspace: PathBuf) -> Self {
        Self { workspace, ..Self::default() }
    }

    setters! {
        /// What commands find in their sandbox: `PATH`, toolchains and limits.
        shell: ShellConfig => shell;
        /// Who answers for what is askable and not allowed. With nobody, that is denied at once.
        approver: Arc<dyn Approver> => Some(approver);
        /// What the approver is asked about: by default each command, before it runs.
        approval: Approval => approval;
        /// A private folder in which the answer "always in this project" is kept.
        project_answers: PathBuf => Some(project_answers);
        /// How long a request may wait before it is denied. By default, for ever.
        approval_expiry: Duration => Some(approval_expiry);
        /// The main agent's model: `PROVIDER/MODEL`, an alias, or a bare name that matches one model.
        model: impl Into<String> => Some(model.into());
        /// The model to use if none is set and no resumed session names one.
        default_model: impl Into<String> => Some(default_model.into());
        /// How hard models think, unless a definition says otherwise.
        thinking: ThinkingLevel => Some(thinking);
        /// The mode to start in. By default Agent, or that of the resumed session.
        mode: Mode => Some(mode);
        /// Replaces what the main agent is told of its role and of how to work. It still gets its mode, the facts about
        /// the workspace and the project's instructions.
        system_prompt: impl Into<String> => Some(system_prompt.into());
        /// Text to add at the end of the main agent's system prompt.
        instructions: impl Into<String> => Some(instructions.into());
        /// How many delegates run at once. By default four.
        lanes: usize => Some(lanes);
        /// Whether Plan and Goal mode offer read-only delegates.
        explore_while_planning: bool => explore_while_planning;
        /// Whether the whole session works in [a draft](super::Session::draft), so that the workspace does not change. Changing
        /// its files must be allowed or askable, but nobody is asked until it is [applied](super::Session::apply_draft).
        in_draft: bool => in_draft;
        /// The most that the whole tree may spend while the session is open.
        limits: Limits => limits;
        /// How many turns the main agent gets for each prompt. It then gets one more, without tools, to report.
        max_turns: u32 => Some(max_turns);
        /// Where the log is kept.
        store: Arc<dyn Store> => Some(store);
        /// A private folder in which sessions share the file contents that undo needs.
        undo_baselines: PathBuf => Some(undo_baselines);
    }

    /// Continues the stored session with this id. It must have worked in this workspace, or in a folder that is gone.
    pub fn resume(mut self, id: impl Into<String>) -> Self {
        self.opening = Opening::Resume(id.into());
        self
    }

    /// Continues the stored session with this id, wherever it worked before, or else begins one with that id.
    pub fn session_id(mut self, id: impl Into<String>) -> Self {
        self.opening = Opening::Anywhere(id.into());
        self
    }

    /// The hard denies and the list of secret files. A later call adds to an earlier one, such as the host's.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.policy = Some(match self.policy {
            Some(earlier) => earlier.and(policy),
            None => policy,
        });
        self
    }

    /// Where definitions and skills are read from, beyond the builtins. This adds to earlier calls, and to
    /// [`Self::definition`]. The folders `user`, `claude` and `trust` replace earlier ones only if they are set.
    pub fn sources(mut self, sources: Sources) -> Self {
        let Sources { user, claude, folders, inline, trust, disabled, tools } = sources;
        self.definition_folders.extend(user.iter().chain(&claude).chain(&folders).cloned());
        self.sources.user = user.or(self.sources.user);
        self.sources.claude = claude.or(self.sources.claude);
        self.sources.tools.extend(tools);
        self.sources.trust = trust.or(self.sources.trust);
        self.sources.folders.extend(folders);
        self.sources.inline.extend(inline);
        self.sources.disabled.extend(disabled);
        self
    }

    /// Grants built-in tools by name: `Read`, `Glob`, `Grep`, `Edit`, `Write`, `BrowserPreview`, `Bash`, `Task`, `Skill`
    /// and, with an approver that [takes choices](Approver::takes_choices), `Ask`.
    pub fn tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.granted_tools.extend(names.into_iter().map(Into::into));
        self
    }

    /// Grants every built-in tool. Changing files and running commands still need [`Self::allow`] or approval.
    pub fn all_tools(mut self) -> Self {
        self.all_tools = true;
        self
    }

    /// Takes every tool but these from the session, and so from its delegates. It grants none. Case does not matter, and
    /// `mcp__SERVER` stands for all the tools of that server.
    pub fn only_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.deferred.selection = Selection::of(names.into_iter().map(Into::into).collect());
        self
    }

    /// Adds and grants a tool of your own. A delegate gets it if its definition names it, or has `tools: inherit`.
    pub fn tool(mut self, tool: Arc<dyn Tool>) -> Self {
        self.granted_tools.push(tool.name().into());
        self.sources.tools.push(tool.name().into());
        self.own_tools.push(tool);
        self
    }

    /// Adds and grants the tools that `source` turns out to have. It is asked when the session first needs its tools.
    pub fn tool_source(mut self, source: Arc<dyn ToolSource>) -> Self {
        self.deferred.sources.push(source);
        self
    }

    /// Tells the user `text`, as a `notice` event, when the session is first used.
    pub fn notice(mut self, text: impl Into<String>) -> Self {
        self.deferred.notices.push(text.into());
        self
    }

    /// Grants `permissions` with no asking. Relative paths start at the workspace.
    pub fn allow(mut self, permissions: impl IntoIterator<Item = Permission>) -> Self {
        self.allowed.extend(permissions);
        self
    }

    /// Grants `permissions` subject to the [approver](Self::approver)'s answer. What is neither allowed nor askable
    /// is denied without a question.
    pub fn askable(mut self, permissions: impl IntoIterator<Item = Permission>) -> Self {
        self.askable.extend(permissions);
        self
    }

    /// Forbids `permissions`, whatever is allowed or approved. Relative paths start at the workspace, and can be patterns.
    /// `tool=NAME` takes any tool away. A command's prefix only limits what is typed.
    pub fn deny(self, permissions: impl IntoIterator<Item = Permission>) -> Self {
        self.deny_as("the session's settings", permissions)
    }

    /// Like [`Self::deny`], naming `source`, such as a flag or a file, in each refusal.
    pub fn deny_as(mut self, source: &str, permissions: impl IntoIterator<Item = Permission>) -> Self {
        self.denied.extend(permissions.into_iter().map(|permission| Deny::new(permission, source)));
        self
    }

    /// Adds a hook, which is told of each prompt, of each tool call of every agent, and when an agent would stop.
    pub fn hook(mut self, hook: Arc<dyn Hook>) -> Self {
        self.hooks.push(hook);
        self
    }

    /// Adds limits that [`Self::limits`] cannot raise.
    pub fn capped_at(mut self, cap: Limits) -> Self {
        self.caps.push(cap);
        self
    }

    /// Has [`Self::build`] fail for `reason`, as when rules that should bind the session cannot be read.
    pub fn refused(mut self, reason: String) -> Self {
        self.refusal = Some(reason);
        self
    }

    /// Makes a provider's models available to the session and to definitions' pins.
    pub fn provider(mut self, provider: Arc<dyn Provider>) -> Self {
        self.models.providers.push(provider);
        self
    }

    /// Lets `name` stand for `model` wherever a model is named.
    pub fn alias(mut self, name: impl Into<String>, model: impl Into<String>) -> Self {
        self.models.aliases.insert(name.into(), model.into());
        self
    }

    /// Models that take over, in order and until the prompt ends, when the one before is down, rate-limited or out of
    /// credit even after its retries.
    pub fn fallback_models(mut self, models: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.models.fallbacks.extend(models.into_iter().map(Into::into));
        self
    }

    /// Adds a delegate from the Markdown of its definition.
    pub fn definition(mut self, name: impl Into<String>, markdown: impl Into<String>) -> Self {
        self.sources.inline.push((name.into(), markdown.into()));
        self
    }

    /// Calls `observer` with every event as it happens. The agent waits for it, so it should be quick.
    pub fn on_event(mut self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.observers.push(Box::new(observer));
        self
    }

    /// The events as a channel, which closes when the last handle to the session is dropped.
    pub fn events(self) -> (Self, mpsc::UnboundedReceiver<Event>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (self.on_event(move |event| drop(sender.send(event.clone()))), receiver)
    }
}
