//! The one event stream, from which the log and every front end derive.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Content, DelegateResult, Part, PermissionRequest, Spend, Stop, ToolOutcome, Verdict};

/// The version of the session file format.
pub const SESSION_FORMAT: u32 = 1;

/// Something that happened in a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
    /// When, in microseconds since the Unix epoch. Strictly increasing in a session, so it also orders the files.
    pub at: u64,
    /// The delegate that it happened to; `None` for the main agent.
    #[serde(flatten)]
    pub delegate: Option<Attribution>,
}

/// Which delegate a row belongs to. The topology of a session derives from these fields alone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attribution {
    /// The delegate's id, which it keeps when it is resumed.
    pub agent_id: String,
    /// Its definition's name.
    pub agent_name: String,
    /// The `Task` call that started or resumed it.
    pub parent_tool_call_id: String,
    /// The delegate that made that call; `None` for the main agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_agent_id: Option<String>,
}

/// The kinds of [`Event`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// The first row of every file, a delegate's included.
    Session {
        /// The [`SESSION_FORMAT`] that wrote it.
        format: u32,
        /// The session's id.
        session_id: String,
        /// The workspace's canonical path.
        workspace: String,
        /// Tells that folder from every other on its machine, also after it is renamed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        folder_id: Option<String>,
    },
    /// The session was resumed in another folder, which is its workspace from here on.
    Moved {
        /// The canonical path that the workspace had.
        from: String,
        /// The one that it has.
        to: String,
    },
    /// The main agent's model and mode, before the first prompt and whenever either changes.
    Settings {
        /// `PROVIDER/MODEL`.
        model: String,
        /// The model's window in tokens, if known.
        context_window: Option<u64>,
        /// The mode.
        mode: Mode,
        /// What models are told of the workspace as it was when the session began.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        overview: String,
    },
    /// A prompt, a steering message or a delegate's brief entered the conversation.
    User {
        /// What was said.
        content: Vec<Content>,
    },
    /// The user ran a command of their own. The model reads this with the next prompt.
    UserCommand {
        /// What they typed.
        command: String,
        /// What it printed.
        output: String,
        /// `None` if a signal ended it.
        exit_code: Option<i32>,
    },
    /// The conversation is again as it was just before an earlier event. The log keeps all that came between.
    Rewound {
        /// That event's `at`. It is a `user` event, or the `rewound` event that left the branch that is returned to.
        to: u64,
    },
    /// The host itself told the model something, such as that its turns are used up.
    Reminder {
        /// What it was told.
        text: String,
    },
    /// More visible text. Not logged: the `assistant` event that follows holds all of it.
    TextDelta {
        /// The new text.
        text: String,
    },
    /// More reasoning. Not logged, like `text_delta`.
    ReasoningDelta {
        /// The new text.
        text: String,
    },
    /// A model's whole reply. With the stop `error` it holds what text had arrived, and is never sent to a model.
    Assistant {
        /// `PROVIDER/MODEL`.
        model: String,
        /// The reply.
        parts: Vec<Part>,
        /// Why it ended.
        stop: Stop,
        /// What this request spent. Its total is how full the context is.
        usage: Spend,
    },
    /// A request failed and will be sent again. Deltas since the last reply are void.
    Retry {
        /// The back-off.
        delay_ms: u64,
        /// Why it failed.
        reason: String,
        /// What the failed attempt spent, if anything.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        usage: Option<Spend>,
    },
    /// A tool call entered `tools.execute`. It is logged before any effect.
    ToolStart {
        /// Unique among one agent's calls.
        call_id: String,
        /// The tool's name.
        tool: String,
        /// JSON text, possibly malformed.
        arguments: String,
        /// Set when a plugin made this call: the call of that plugin.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        within: Option<String>,
    },
    /// The last lines that a running command has printed, which replace those of the event before. Not logged.
    ToolOutput {
        /// As in `tool_start`.
        call_id: String,
        /// The lines.
        text: String,
    },
    /// A tool call ended.
    ToolEnd {
        /// As in `tool_start`.
        call_id: String,
        /// The tool's name.
        tool: String,
        /// The result.
        #[serde(flatten)]
        outcome: ToolOutcome,
    },
    /// A request joined the permission queue.
    PermissionRequested {
        /// The question.
        request: PermissionRequest,
    },
    /// A request left the permission queue.
    PermissionResolved {
        /// The request's id.
        request_id: u64,
        /// What became of it.
        verdict: Verdict,
    },
    /// This delegate waits for a lane. It settles with its `Task` call's `tool_end`, or else with `delegate_ended`.
    DelegateQueued {
        /// The caller's short label for the job.
        description: Option<String>,
        /// `PROVIDER/MODEL`.
        model: String,
        /// The paths that it owns; empty if it claimed none.
        ownership: Vec<String>,
        /// Whether its `Task` call returns at once.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        background: bool,
        /// Whether it works in a draft, so that its calls do not change the workspace.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        draft: bool,
    },
    /// This delegate has a lane and runs.
    DelegateStarted,
    /// This background delegate has ended.
    DelegateEnded {
        /// How.
        result: Box<DelegateResult>,
    },
    /// The agent was given the report of a background delegate that it had not waited for.
    Report {
        /// The delegate's id.
        id: String,
        /// What the agent was told.
        text: String,
    },
    /// The agent submitted a plan or a goal. Approval is asked through the permission queue.
    Proposal {
        /// Which of the two.
        kind: ProposalKind,
        /// Its Markdown.
        text: String,
        /// Where the store keeps it.
        stored: String,
    },
    /// The conversation was shortened. The log keeps all that came before.
    Compacted {
        /// The message that replaces all but the last `kept` messages.
        summary: String,
        /// How many of the newest messages stay.
        kept: usize,
        /// If set, the text of the kept tool results is cut to this many bytes each.
        clip: Option<usize>,
        /// What summarising spent.
        usage: Spend,
    },
    /// Old results of Read, Glob and Grep were replaced by a note, to put off compaction. The log keeps them.
    ResultsDropped {
        /// How many of the newest messages were spared.
        kept: usize,
    },
    /// The provider refused the conversation's images, so each was replaced by a note. The log keeps them.
    ImagesRemoved {
        /// What the provider said.
        reason: String,
    },
    /// A model's provider refused a request, and accepted it with this change, which later requests to it keep.
    Workaround {
        /// `PROVIDER/MODEL`.
        model: String,
        /// What was changed.
        change: Workaround,
        /// What the provider said.
        reason: String,
    },
    /// What a prompt's commands did to the real files, as found when it ended. It can include the user's own saves.
    CommandChanges {
        /// The first of those changes, as a unified diff.
        #[serde(rename = "diff", with = "crate::diff::as_text")]
        #[schemars(with = "String")]
        diffs: Vec<crate::FileDiff>,
    },
    /// Something that the user should know. No model sees it.
    Notice {
        /// The message.
        text: String,
    },
    /// A prompt is over. Always its last event.
    Result(RunResult),
}

impl EventKind {
    /// Whether the session log leaves this event out.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::TextDelta { .. } | Self::ReasoningDelta { .. } | Self::ToolOutput { .. })
    }
}

/// A change to requests that a provider would otherwise refuse for ever.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Workaround {
    /// The model's reasoning so far is left out, with its signatures. The log keeps it.
    WithoutReasoning,
    /// A short reply stands between tool results and whatever the user says next.
    AlternatingRoles,
    /// These tools' schemas are cut down to what every provider takes.
    PlainSchemas {
        /// Their names.
        tools: Vec<String>,
    },
    /// These tools are not offered.
    WithoutTools {
        /// Their names.
        tools: Vec<String>,
    },
}

/// What the main agent may do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Do the work.
    #[default]
    Agent,
    /// Read only, and propose steps.
    Plan,
    /// Read only, and propose acceptance criteria.
    Goal,
}

impl Mode {
    /// The name that `--mode` takes.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Plan => "plan",
            Self::Goal => "goal",
        }
    }
}

impl std::str::FromStr for Mode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut modes = [Self::Agent, Self::Plan, Self::Goal].into_iter();
        let named = modes.find(|mode| mode.as_str().eq_ignore_ascii_case(text));
        named.ok_or_else(|| format!("`{text}` is not a mode; use agent, plan or goal"))
    }
}

/// What Plan and Goal mode submit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProposalKind {
    /// Steps to take.
    Plan,
    /// Criteria to meet.
    Goal,
}

/// How a prompt ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunResult {
    /// The outcome.
    pub status: RunStatus,
    /// The final answer, or what there was of it.
    pub text: String,
    /// The session's id.
    pub session_id: String,
    /// What the whole tree spent on this prompt.
    pub usage: Spend,
    /// The cause and the remedy, unless the status is `completed`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The workspace files that this prompt changed.
    pub files_changed: Vec<String>,
}

/// The outcomes of a prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    /// The agent answered.
    Completed,
    /// An error ended it.
    Failed,
    /// The agent answered, but something it asked for was denied because nobody could be asked.
    NeedsApproval,
    /// The cost or token limit was reached.
    OverBudget,
    /// It was interrupted.
    Interrupted,
    /// The limit on turns was reached. The text is the agent's account of where it got to.
    OutOfTurns,
    /// The model's output limit cut the answer short, even after it was asked to go on.
    Truncated,
    /// The model, or its provider's policy, refused.
    Refused,
}
