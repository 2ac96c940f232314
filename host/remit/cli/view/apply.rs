//! How each event changes the view.

use remit::protocol::text::one_line;
use remit::protocol::{
    Attribution, Code, Content, DelegateResult, DelegateStatus, Event, EventKind, Part, RunStatus, Spend, Stop,
    ToolOutcome,
};

use super::call::{Asked, TaskArguments};
use super::{Agent, AgentIndex, Call, End, Note, Place, Prompt, ROOT, Reply, Row, State, TASK, Tone, View, words};

/// Deeper than any real session goes. It keeps a forged log from exhausting the stack.
const MAX_DEPTH: usize = 8;

impl View {
    pub fn apply(&mut self, Event { kind, at, delegate }: Event) {
        let Some(who) = self.author(delegate, at) else { return };
        let agent = &mut self.agents[who];
        agent.last_active = at;
        match kind {
            EventKind::Session { session_id, workspace, .. } if who == ROOT => {
                (self.session_id, self.workspace, agent.started) = (session_id, workspace, Some(at));
            }
            EventKind::Session { .. } => {}
            EventKind::Moved { from, to } => {
                agent.note(Tone::Quiet, format!("The workspace has moved from {from} to {to}."), String::new());
                self.workspace = to;
            }
            EventKind::Rewound { to } => {
                let prompt = agent.rows.iter().find_map(|row| match row {
                    Row::Prompt(prompt) if prompt.at == to => Some(format!("before “{}”", one_line(&prompt.text, 60))),
                    _ => None,
                });
                let place = prompt.unwrap_or("the end of an earlier branch".into());
                agent.note(Tone::Good, format!("The conversation went back to {place}."), String::new());
                self.context_tokens = 0;
            }
            EventKind::UserCommand { command, output, exit_code } => {
                agent.rows.push(Row::Call(Box::new(Call::of_user(&command, output, exit_code, at))));
            }
            EventKind::Settings { model, .. } => {
                if !agent.model.is_empty() && agent.model != model {
                    agent.note(Tone::Quiet, format!("The model is now {model}."), String::new());
                }
                agent.model = model;
                // Only an approval changes the settings within a prompt. Otherwise one begins, perhaps after a crash.
                if !matches!(agent.rows[..], [.., Row::Proposal(..), Row::Call(_)]) {
                    self.end_prompt();
                }
            }
            EventKind::User { content } if who == ROOT => {
                agent.rows.push(Row::Prompt(prompt(at, content, self.prompt_began.is_some())));
                self.prompt_began.get_or_insert(at);
            }
            EventKind::User { content } => agent.brief = Content::joined(&content),
            EventKind::Reminder { text } => agent.note(Tone::Quiet, "Remit reminded the model.".into(), text),
            EventKind::TextDelta { text } => agent.draft.text += &text,
            EventKind::ReasoningDelta { text } => agent.draft.reasoning += &text,
            EventKind::Assistant { parts, stop, usage, .. } => {
                agent.reply(parts, stop);
                self.spend(who, usage);
                if who == ROOT && stop != Stop::Error {
                    self.context_tokens = usage.tokens.total();
                }
            }
            EventKind::Retry { delay_ms, reason, usage } => {
                agent.draft = Reply::default();
                agent.note(Tone::Warning, words::retry(delay_ms, &reason), String::new());
                self.spend(who, usage.unwrap_or_default());
            }
            EventKind::ToolStart { call_id, tool, arguments, within } => {
                let place = self.start(who, Call::new(tool, arguments, within.is_some(), at));
                self.open_calls.insert((who, call_id), place);
            }
            EventKind::ToolOutput { call_id, text } => {
                if let Some(&place) = self.open_calls.get(&(who, call_id)) {
                    self.change(place, |call| call.latest = text);
                }
            }
            EventKind::ToolEnd { call_id, tool, outcome } => {
                // After a crash, a call that never began is given a result too.
                let place = self.open_calls.remove(&(who, call_id));
                let place = place.unwrap_or_else(|| self.start(who, Call::new(tool, String::new(), false, at)));
                let reported = outcome.details.delegates.iter().map(|result| result.id.clone()).collect::<Vec<_>>();
                self.finish(place, outcome, at);
                reported.iter().for_each(|id| self.bring_back(who, id));
            }
            EventKind::PermissionRequested { request } => {
                if let Some(&place) = self.open_calls.get(&(who, request.call_id.clone())) {
                    self.open_requests.insert(request.id, place);
                    self.change(place, |call| call.asked.push(Asked { request, verdict: None }));
                }
            }
            EventKind::PermissionResolved { request_id, verdict } => {
                if let Some(place) = self.open_requests.remove(&request_id) {
                    self.change(place, |call| call.resolve(request_id, verdict));
                }
            }
            EventKind::DelegateQueued { description, model, ownership, background, draft } => {
                (agent.description, agent.model, agent.ownership) = (description.unwrap_or_default(), model, ownership);
                (agent.is_background, agent.is_drafting) = (background, draft);
                if background && who != ROOT {
                    self.send_to_background(who);
                }
            }
            EventKind::DelegateEnded { result } if who != ROOT => self.record_end(who, result),
            EventKind::Report { id, .. } => self.bring_back(who, &id),
            EventKind::DelegateStarted if who == ROOT => self.end_prompt(),
            EventKind::DelegateStarted => (agent.state, agent.started) = (State::Running, Some(at)),
            EventKind::Proposal { kind, text, .. } => self.propose(who, Row::Proposal(kind, text)),
            EventKind::Compacted { summary, usage, .. } => {
                agent.note(Tone::Quiet, "The conversation was compacted.".into(), summary);
                self.spend(who, usage);
                if who == ROOT {
                    self.context_tokens = 0;
                }
            }
            EventKind::ResultsDropped { .. } => {
                agent.note(Tone::Quiet, "Old reads and searches were dropped to make room.".into(), String::new());
            }
            // A notice has said so.
            EventKind::ImagesRemoved { .. } | EventKind::Workaround { .. } => {}
            EventKind::CommandChanges { diffs } => self.command_changes.push(diffs),
            EventKind::Notice { text } => agent.note(Tone::Warning, text, String::new()),
            EventKind::Result(result) => {
                agent.draft = Reply::default();
                let elapsed = at.saturating_sub(self.prompt_began.unwrap_or(at));
                agent.rows.push(Row::End(Box::new(End { result, elapsed })));
                self.end_prompt();
            }
            _ => {}
        }
    }

    /// The agent that an event belongs to; `None` if the log has no place for it.
    fn author(&mut self, delegate: Option<Attribution>, at: u64) -> Option<AgentIndex> {
        let Some(Attribution { agent_id, parent_tool_call_id, parent_agent_id, .. }) = delegate else {
            return Some(ROOT);
        };
        let root = &mut self.agents[ROOT];
        if root.last_active == 0 {
            root.id.clone_from(&agent_id);
        }
        if root.id == agent_id {
            return Some(ROOT);
        }
        let parent = parent_agent_id.map_or(Some(ROOT), |id| self.runs.get(&id).copied())?;
        let index = match self.open_calls.get(&(parent, parent_tool_call_id)) {
            Some(Place::Task(index)) => *index,
            Some(Place::Row(..)) => return None,
            None => self.runs.get(&agent_id).copied().or_else(|| self.start_without_task(parent, at))?,
        };
        self.agents[index].id.clone_from(&agent_id);
        self.runs.insert(agent_id, index);
        Some(index)
    }

    /// Gives a card to a delegate whose tools are called directly, as by `remit tool --as`.
    fn start_without_task(&mut self, parent: AgentIndex, at: u64) -> Option<AgentIndex> {
        let arguments = serde_json::json!({"description": "direct tool calls"}).to_string();
        let Place::Task(index) = self.start(parent, Call::new(TASK.into(), arguments, false, at)) else { return None };
        let agent = &mut self.agents[index];
        agent.state = State::Ended(DelegateStatus::Completed);
        agent.started = Some(at);
        Some(index)
    }

    fn spend(&mut self, who: AgentIndex, usage: Spend) {
        self.agents[who].spent += usage;
        self.spent += usage;
    }

    fn start(&mut self, who: AgentIndex, call: Call) -> Place {
        let index = self.agents.len();
        let parent = &mut self.agents[who];
        parent.tool_calls += 1;
        if call.tool != TASK || parent.depth == MAX_DEPTH {
            parent.rows.push(Row::Call(Box::new(call)));
            return Place::Row(who, parent.rows.len() - 1);
        }
        parent.children.push(index);
        parent.add_to_card(index);
        let TaskArguments { agent, task, description } = serde_json::from_str(&call.arguments).unwrap_or_default();
        let delegate = Agent {
            id: agent.unwrap_or_else(|| TASK.into()),
            description: description.unwrap_or_default(),
            brief: task.unwrap_or_default(),
            depth: parent.depth + 1,
            last_active: call.started,
            task: call,
            ..Agent::default()
        };
        self.agents.push(delegate);
        Place::Task(index)
    }

    fn finish(&mut self, place: Place, outcome: ToolOutcome, at: u64) {
        if let (Place::Task(index), None) = (place, &outcome.details.background) {
            let agent = &mut self.agents[index];
            agent.state = match outcome.code {
                Code::UnknownEffect => State::Unfinished,
                Code::Aborted => State::Ended(DelegateStatus::Aborted),
                _ => State::Ended(DelegateStatus::Failed),
            };
            if agent.state != State::Unfinished {
                agent.last_active = at;
            }
            if let Some(result) = outcome.details.delegate.clone() {
                self.record_end(index, result);
            }
        }
        if let (Place::Row(agent, row), true) = (place, outcome.is_ok())
            && let Row::Call(call) = &self.agents[agent].rows[row]
            && call.tool == "Apply"
        {
            let id = call.subject.clone();
            self.agents.iter_mut().filter(|agent| agent.id == id).for_each(|agent| agent.is_applied = true);
        }
        self.change(place, |call| (call.outcome, call.ended) = (Some(outcome), at));
    }

    fn record_end(&mut self, index: AgentIndex, result: Box<DelegateResult>) {
        let agent = &mut self.agents[index];
        agent.state = State::Ended(result.status);
        // Without the delegate's own file, its result is all that is known of it.
        if agent.model.is_empty() {
            (agent.id, agent.started) = (result.id.clone(), Some(agent.task.started));
            (agent.turns, agent.tool_calls) = (result.turns as usize, result.tool_calls as usize);
            self.spend(index, result.usage);
        }
        self.agents[index].result = Some(result);
    }

    /// Takes a delegate off its card, which would otherwise keep all of its parent's later rows from being printed.
    fn send_to_background(&mut self, member: AgentIndex) {
        let Some(parent) = self.agents.iter().rposition(|agent| agent.children.contains(&member)) else { return };
        let Agent { id, description, .. } = &self.agents[member];
        let label = if description.is_empty() { String::new() } else { format!(": {}", one_line(description, 200)) };
        let text = format!("{id} is in the background{label}");
        let note = Row::Note(Note { tone: Tone::Quiet, text, detail: String::new() });
        let rows = &mut self.agents[parent].rows;
        let Some(card) = rows.iter().rposition(|row| matches!(row, Row::Card(it) if it.contains(&member))) else {
            return;
        };
        match &mut rows[card] {
            Row::Card(members) if members.len() > 1 => members.retain(|other| *other != member),
            // Only the notes of its own batch come after it.
            _ => drop(rows.remove(card)),
        }
        rows.push(note);
        self.background.push((parent, member));
    }

    /// Gives a background delegate its card, at the point where its parent has the report.
    fn bring_back(&mut self, parent: AgentIndex, id: &str) {
        let is_it = |(of, member): &(AgentIndex, AgentIndex)| *of == parent && self.agents[*member].id == id;
        if let Some(position) = self.background.iter().position(is_it) {
            let (_, member) = self.background.remove(position);
            self.agents[parent].add_to_card(member);
        }
    }

    /// Gives up on whatever is still open: a crash, or a plugin that was cut off, leaves calls with no end.
    pub(super) fn end_prompt(&mut self) {
        for (parent, member) in std::mem::take(&mut self.background) {
            self.agents[parent].add_to_card(member);
        }
        (self.prompt_began, self.past_rows) = (None, self.root().rows.len());
        for place in self.open_calls.values() {
            if let Place::Task(index) = place {
                self.agents[*index].state = State::Unfinished;
            }
        }
        // So does a delegate that is in the background, or whose `Task` call is missing from the log.
        for agent in self.agents.iter_mut().skip(1).filter(|agent| agent.state.is_active()) {
            agent.state = State::Unfinished;
        }
    }

    /// Puts a plan above the call that submits it, so that it is final, and can be read, while that call waits.
    fn propose(&mut self, who: AgentIndex, proposal: Row) {
        let rows = &mut self.agents[who].rows;
        let is_open = matches!(rows.last(), Some(Row::Call(call)) if call.outcome.is_none());
        let position = rows.len() - usize::from(is_open);
        rows.insert(position, proposal);
        for place in self.open_calls.values_mut() {
            if matches!(*place, Place::Row(agent, row) if (agent, row) == (who, position)) {
                *place = Place::Row(who, position + 1);
            }
        }
    }

    fn change(&mut self, place: Place, change: impl FnOnce(&mut Call)) {
        match place {
            Place::Task(agent) => change(&mut self.agents[agent].task),
            Place::Row(agent, row) => {
                if let Row::Call(call) = &mut self.agents[agent].rows[row] {
                    change(call);
                }
            }
        }
    }
}

impl Agent {
    fn add_to_card(&mut self, member: AgentIndex) {
        match self.rows.last_mut() {
            Some(Row::Card(members)) => members.push(member),
            _ => self.rows.push(Row::Card(vec![member])),
        }
    }

    fn note(&mut self, tone: Tone, text: String, detail: String) {
        self.rows.push(Row::Note(Note { tone, text, detail }));
    }

    fn reply(&mut self, parts: Vec<Part>, stop: Stop) {
        self.turns += 1;
        self.draft = Reply::default();
        let mut reply = Reply { is_answer: stop != Stop::Error, ..Reply::default() };
        for part in parts {
            match part {
                Part::Text { text, .. } => reply.text += &text,
                Part::Reasoning { text, .. } => reply.reasoning += &text,
                Part::ToolCall(_) => reply.is_answer = false,
            }
        }
        for text in [&mut reply.text, &mut reply.reasoning] {
            text.truncate(text.trim_end().len());
        }
        if !reply.text.is_empty() || !reply.reasoning.is_empty() {
            self.rows.push(Row::Reply(reply));
        }
    }
}

fn prompt(at: u64, content: Vec<Content>, steers: bool) -> Prompt {
    let (said, attachments) = content.split_at(content.len().min(1));
    let mentioned = |piece: &Content| match piece {
        Content::Text { text } => Some(text.strip_prefix("[@")?.strip_suffix(']')?.to_owned()),
        Content::Image { .. } => None,
    };
    Prompt { at, text: Content::joined(said), steers, attached: attachments.iter().filter_map(mentioned).collect() }
}

impl End {
    /// The outcome in words, unless the prompt simply completed.
    pub fn trouble(&self) -> Option<(Tone, String)> {
        let cause = self.result.error.as_deref().unwrap_or_default();
        Some(match self.result.status {
            RunStatus::Completed => return None,
            RunStatus::Interrupted => (Tone::Warning, "Interrupted.".into()),
            RunStatus::NeedsApproval => (Tone::Warning, format!("Needs approval: {cause}")),
            RunStatus::OverBudget => (Tone::Bad, format!("Over budget: {cause}")),
            RunStatus::OutOfTurns => (Tone::Warning, format!("Out of turns: {cause}")),
            RunStatus::Truncated => (Tone::Bad, format!("Cut short: {cause}")),
            RunStatus::Refused => (Tone::Bad, format!("Refused: {cause}")),
            RunStatus::Failed => (Tone::Bad, format!("Failed: {cause}")),
        })
    }

    pub fn summary(&self) -> String {
        let (files, usage) = (words::changed(&self.result.files_changed), words::spend(&self.result.usage));
        format!("{files} · {usage} · {}", words::duration(self.elapsed))
    }
}
