//! What a session looks like, derived from its events alone. The terminal, headless progress, `remit show` and the
//! review page all render this one model, so a reloaded session cannot differ from the live one.

mod apply;
mod call;
pub mod diff;
pub mod highlight;
pub mod text;
pub mod words;

use std::collections::HashMap;

use pulldown_cmark::Options;
use remit::protocol::{DelegateResult, DelegateStatus, Event, FileDiff, ProposalKind, RunResult, Spend};

pub use call::{Call, USERS_OWN, subject};

/// The Markdown that models write.
pub const MARKDOWN: Options =
    Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);

pub const TASK: &str = "Task";

/// An index into [`View::agents`].
pub type AgentIndex = usize;

/// The main agent; or, in a delegate's file read alone, that delegate.
pub const ROOT: AgentIndex = 0;

pub struct View {
    pub session_id: String,
    pub workspace: String,
    /// The root, then one for each `Task` call. A resumed delegate appears once for each call.
    pub agents: Vec<Agent>,
    /// How many tokens the root's last request and reply held.
    pub context_tokens: u64,
    /// What the whole tree spent.
    pub spent: Spend,
    /// What commands did to the real files, for each prompt in which they did something.
    pub command_changes: Vec<Vec<FileDiff>>,
    /// The background delegates whose reports have yet to arrive, each after its parent. They get a card then.
    background: Vec<(AgentIndex, AgentIndex)>,
    prompt_began: Option<u64>,
    /// How many of the root's rows belong to prompts that are over.
    past_rows: usize,
    /// The latest run of each delegate.
    runs: HashMap<String, AgentIndex>,
    open_calls: HashMap<(AgentIndex, String), Place>,
    open_requests: HashMap<u64, Place>,
}

/// Where a call is kept.
#[derive(Clone, Copy)]
enum Place {
    Row(AgentIndex, usize),
    Task(AgentIndex),
}

/// One run of one agent. Times are in microseconds since the Unix epoch.
#[derive(Default)]
pub struct Agent {
    /// Such as `explorer-2`. For a `Task` call that started nobody, the name that it asked for.
    pub id: String,
    pub description: String,
    pub brief: String,
    pub model: String,
    pub ownership: Vec<String>,
    /// The `Task` call behind a delegate.
    pub task: Call,
    pub is_background: bool,
    /// Whether it works in a draft.
    pub is_drafting: bool,
    /// Whether what it left there has been applied.
    pub is_applied: bool,
    result: Option<Box<DelegateResult>>,
    pub depth: usize,
    pub children: Vec<AgentIndex>,
    pub rows: Vec<Row>,
    /// The reply that is streaming.
    pub draft: Reply,
    pub state: State,
    /// When it got a lane.
    pub started: Option<u64>,
    pub last_active: u64,
    pub turns: usize,
    pub tool_calls: usize,
    /// Without what its own delegates spent.
    pub spent: Spend,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum State {
    #[default]
    Queued,
    Running,
    Ended(DelegateStatus),
    /// The log ends before it does.
    Unfinished,
}

pub enum Row {
    Prompt(Prompt),
    Reply(Reply),
    Call(Box<Call>),
    /// The delegates of consecutive `Task` calls.
    Card(Vec<AgentIndex>),
    Proposal(ProposalKind, String),
    Note(Note),
    End(Box<End>),
}

pub struct Prompt {
    pub at: u64,
    pub text: String,
    /// Whether it came while the agent was at work.
    pub steers: bool,
    /// The files that `@` brought in.
    pub attached: Vec<String>,
}

#[derive(Default)]
pub struct Reply {
    pub reasoning: String,
    pub text: String,
    /// Whether it is whole and calls no tool.
    pub is_answer: bool,
}

/// The host's own words.
pub struct Note {
    pub tone: Tone,
    pub text: String,
    /// Shown only when the row is opened.
    pub detail: String,
}

/// How a prompt ended.
pub struct End {
    pub result: RunResult,
    pub elapsed: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Quiet,
    Good,
    Warning,
    Bad,
    Busy,
}

/// A card's header.
pub struct Tally {
    pub agents: usize,
    pub settled: usize,
    pub elapsed: u64,
    pub status: String,
    pub tone: Tone,
}

impl Default for View {
    fn default() -> Self {
        Self {
            session_id: String::new(),
            workspace: String::new(),
            agents: vec![Agent { id: remit::tools::MAIN_AGENT.into(), state: State::Running, ..Agent::default() }],
            context_tokens: 0,
            spent: Spend::default(),
            command_changes: vec![],
            background: vec![],
            prompt_began: None,
            past_rows: 0,
            runs: HashMap::new(),
            open_calls: HashMap::new(),
            open_requests: HashMap::new(),
        }
    }
}

impl View {
    /// A stored session. What its log leaves running is unfinished.
    pub fn stored(events: impl IntoIterator<Item = Event>) -> Self {
        let mut view = Self::default();
        events.into_iter().for_each(|event| view.apply(event));
        view.end_prompt();
        view
    }

    pub fn title(&self) -> String {
        match &*self.root().id {
            remit::tools::MAIN_AGENT => format!("Session {}", self.session_id),
            delegate => format!("Delegate {delegate} of session {}", self.session_id),
        }
    }

    pub fn root(&self) -> &Agent {
        &self.agents[ROOT]
    }

    pub fn delegates(&self) -> &[Agent] {
        &self.agents[ROOT + 1..]
    }

    /// Whether no later event can change the root's row at `index`.
    pub fn is_final(&self, index: usize) -> bool {
        let Agent { rows, draft, .. } = self.root();
        match &rows[index] {
            _ if index < self.past_rows => true,
            Row::Call(call) => call.outcome.is_some(),
            Row::Card(members) => {
                let is_followed = index + 1 < rows.len() || !draft.text.trim().is_empty();
                is_followed && !members.iter().any(|member| self.agents[*member].state.is_active())
            }
            _ => true,
        }
    }

    /// `now` is the present, if the session is live.
    pub fn tally(&self, card: &[AgentIndex], now: Option<u64>) -> Tally {
        let members = || card.iter().map(|member| &self.agents[*member]);
        let first = members().map(|agent| agent.task.started).min().unwrap_or_default();
        let last = members().map(|agent| agent.end(now)).max().unwrap_or_default();
        let worst = members().map(|agent| agent.state).max_by_key(|state| (state.tone(), *state == State::Running));
        let worst = worst.unwrap_or_default();
        let alike = members().filter(|agent| agent.state == worst).count();
        let status = match worst.is_active() || alike == card.len() {
            true => worst.word(),
            false => format!("{alike} {}", worst.word()),
        };
        let settled = members().filter(|agent| matches!(agent.state, State::Ended(_))).count();
        Tally { agents: card.len(), settled, elapsed: last.saturating_sub(first), status, tone: worst.tone() }
    }

    /// The delegates that `parent` has left in the background, and has had no report from.
    pub fn in_background(&self, parent: AgentIndex) -> Vec<AgentIndex> {
        self.background.iter().filter(|(of, _)| *of == parent).map(|(_, member)| *member).collect()
    }

    /// Who waits for an answer to the permission request with this id.
    pub fn asker(&self, request: u64) -> Option<&Agent> {
        let Place::Row(agent, _) = self.open_requests.get(&request)? else { return None };
        Some(&self.agents[*agent])
    }

    /// `agent` and all below it, each after its parent.
    pub fn tree(&self, agent: AgentIndex) -> Vec<AgentIndex> {
        let below = self.agents[agent].children.iter().flat_map(|child| self.tree(*child));
        [agent].into_iter().chain(below).collect()
    }
}

impl Agent {
    pub fn result(&self) -> Option<&DelegateResult> {
        self.result.as_deref()
    }

    /// The report, unless the delegate's own rows already hold it.
    pub fn unseen_report(&self) -> Option<&str> {
        let has_spoken = self.rows.iter().any(|row| matches!(row, Row::Reply(reply) if !reply.text.is_empty()));
        self.result().map(|result| result.report.as_str()).filter(|report| !has_spoken && !report.is_empty())
    }

    /// Why it did not complete.
    pub fn trouble(&self) -> Option<String> {
        match self.result() {
            Some(result) if matches!(result.status, DelegateStatus::Stopped | DelegateStatus::Aborted) => None,
            Some(result) => result.error.clone(),
            None => self.task.outcome.as_ref().filter(|outcome| !outcome.is_ok()).map(|outcome| outcome.text()),
        }
    }

    /// When it ended; or else `now`, if the session is live.
    pub fn end(&self, now: Option<u64>) -> u64 {
        now.filter(|_| self.state.is_active()).unwrap_or(self.last_active)
    }

    /// How long it has had its lane.
    pub fn elapsed(&self, now: Option<u64>) -> u64 {
        self.started.map_or(0, |started| self.end(now).saturating_sub(started))
    }

    /// How it runs, where that is not the usual way.
    pub fn manner(&self) -> impl Iterator<Item = &'static str> {
        let draft = self.is_drafting.then_some(if self.is_applied { "draft applied" } else { "draft" });
        [self.is_background.then_some("background"), draft].into_iter().flatten()
    }

    /// The files that it changed, in words, once it has ended.
    pub fn changes(&self) -> Option<String> {
        let files = self.result().map(|result| &result.files_touched).filter(|files| !files.is_empty())?;
        Some(if self.is_drafting { format!("drafted {}", words::some_of(files)) } else { words::changed(files) })
    }

    /// What its draft held when it ended.
    pub fn drafted(&self) -> Option<&[FileDiff]> {
        Some(&self.result()?.draft.as_ref()?.diffs[..]).filter(|diffs| !diffs.is_empty())
    }

    pub fn counters(&self) -> String {
        let mut facts = vec![words::counted(self.turns, "turn"), words::tokens(&self.spent), self.model.clone()];
        facts.extend((!self.ownership.is_empty()).then(|| format!("owns {}", self.ownership.join(", "))));
        facts.retain(|fact| !fact.is_empty());
        facts.join(" · ")
    }

    pub fn calls(&self) -> impl DoubleEndedIterator<Item = &Call> {
        self.rows.iter().filter_map(|row| if let Row::Call(call) = row { Some(&**call) } else { None })
    }

    /// Whether it waits for the user's answer.
    pub fn is_waiting(&self) -> bool {
        self.calls().next_back().is_some_and(Call::is_waiting)
    }

    /// What it is doing now.
    pub fn activity(&self, view: &View) -> String {
        let is_active = |member: &AgentIndex| view.agents[*member].state.is_active();
        match self.rows.last() {
            _ if self.state == State::Queued => "waiting for a lane".into(),
            Some(Row::Call(call)) if call.is_waiting() => format!("waiting for approval: {}", call.title()),
            Some(Row::Call(call)) if call.outcome.is_none() => match call.latest.lines().next_back() {
                Some(line) => format!("{} · {}", call.title(), line.trim()),
                None => call.title(),
            },
            Some(Row::Card(members)) if members.iter().any(is_active) => "waiting for its delegates".into(),
            _ if !self.draft.text.is_empty() => "writing".into(),
            Some(Row::Note(note)) if note.tone == Tone::Warning => note.text.clone(),
            _ => "thinking".into(),
        }
    }
}

impl State {
    pub fn is_active(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }

    pub fn word(self) -> String {
        match self {
            Self::Queued => "queued".into(),
            Self::Running => "running".into(),
            Self::Ended(status) => status.as_str().replace('_', " "),
            Self::Unfinished => "unfinished".into(),
        }
    }

    pub fn tone(self) -> Tone {
        use DelegateStatus::*;
        match self {
            Self::Queued | Self::Running => Tone::Busy,
            Self::Ended(Completed) => Tone::Good,
            Self::Ended(Truncated | Stopped | Aborted) | Self::Unfinished => Tone::Warning,
            Self::Ended(Failed | TimedOut | OverBudget) => Tone::Bad,
        }
    }
}

impl Tone {
    /// Tells the tones apart where there is no colour.
    pub fn mark(self) -> &'static str {
        match self {
            Self::Quiet => "·",
            Self::Good => "✓",
            Self::Warning => "!",
            Self::Bad => "✗",
            Self::Busy => "○",
        }
    }
}

impl Tally {
    pub fn title(&self) -> String {
        words::counted(self.agents, "agent")
    }

    pub fn progress(&self) -> String {
        format!("{}/{} settled · {}", self.settled, self.agents, words::duration(self.elapsed))
    }
}
