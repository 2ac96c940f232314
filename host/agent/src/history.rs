//! An agent's conversation. Live and reloaded alike, it is built by applying events, so the two cannot differ.

use std::collections::HashSet;

use remit_protocol::text::one_line;
use remit_protocol::{Attribution, Code, Content, EventKind, Message, Part, Stop, ToolCall, ToolOutcome, Workaround};

use crate::names::{LOAD_TOOLS, TASK, is_submission};
use crate::{on_demand, prompts};

/// About what vendors charge for a picture, in the bytes of text that would cost the same.
const IMAGE_BYTES: usize = 6_000;
const MESSAGE_OVERHEAD_BYTES: usize = 24;

#[derive(Clone, Default)]
pub(crate) struct History {
    messages: Vec<Message>,
    /// The newest reply's calls, until all have results. They may end in any order.
    open_calls: Vec<OpenCall>,
    call_ids: HashSet<String>,
    /// The background delegates whose reports it lacks.
    unreported: Vec<String>,
    /// What is to be said of those that a crash left so.
    missed_reports: Vec<EventKind>,
    /// What compaction must carry over word for word: the user's messages, and the latest plan or goal.
    user_words: Vec<String>,
    proposal: Option<String>,
    /// The skills and nested instructions that results have brought, each after its source.
    instructions: Vec<(String, String)>,
    /// The tools whose schemas the model has asked for.
    loaded_tools: HashSet<String>,
    bytes: usize,
    /// The provider's last count of the whole context, and how many bytes the messages had then.
    counted: Option<(u64, usize)>,
    /// The changes that every request to a model needs, each with that model's id.
    workarounds: Vec<(String, Workaround)>,
    /// The path by which the model knows the workspace, if that has moved since the last prompt.
    former_workspace: Option<String>,
}

#[derive(Clone)]
struct OpenCall {
    id: String,
    tool: String,
    arguments: String,
    started: bool,
    /// The delegate that it had started when the host died.
    delegate: Option<String>,
    result: Option<Message>,
}

impl History {
    pub(crate) fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub(crate) fn user_words(&self) -> &[String] {
        &self.user_words
    }

    pub(crate) fn proposal(&self) -> Option<&str> {
        self.proposal.as_deref()
    }

    pub(crate) fn instruction_sources(&self) -> impl Iterator<Item = String> {
        self.instructions.iter().map(|(source, _)| source.clone())
    }

    pub(crate) fn instructions(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.instructions.iter().map(|(_, text)| text.as_str())
    }

    pub(crate) fn loaded_tools(&self) -> &HashSet<String> {
        &self.loaded_tools
    }

    pub(crate) fn former_workspace(&self) -> Option<&str> {
        self.former_workspace.as_deref()
    }

    /// Takes from an event that a rewind left behind what holds on every branch.
    pub(crate) fn pass_over(&mut self, event: EventKind) {
        match event {
            EventKind::Assistant { parts, .. } => self.call_ids.extend(Part::calls(&parts).map(|call| call.id.clone())),
            EventKind::Moved { .. } => self.apply(event),
            _ => {}
        }
    }

    pub(crate) fn apply(&mut self, event: EventKind) {
        use EventKind::{Assistant, Reminder, Report, User, UserCommand};
        if matches!(event, User { .. } | UserCommand { .. } | Reminder { .. } | Report { .. } | Assistant { .. }) {
            // Only a log that was mended by hand goes on while a call is open.
            self.open_calls.iter_mut().for_each(|call| call.started = true);
            self.repairs().into_iter().for_each(|repair| self.apply(repair));
        }
        match event {
            EventKind::User { content } => {
                // Later pieces are attachments, which can be read again.
                self.user_words.push(Content::joined(content.get(..1).unwrap_or_default()));
                self.push(Message::User(content));
                self.former_workspace = None;
            }
            EventKind::UserCommand { command, output, exit_code } => {
                self.push(Message::User(vec![Content::text(prompts::user_command(&command, &output, exit_code))]));
            }
            EventKind::Moved { from, .. } if !self.messages.is_empty() => {
                self.former_workspace.get_or_insert(from);
            }
            EventKind::Reminder { text } => self.push(Message::User(vec![Content::text(text)])),
            EventKind::Report { id, text } => {
                self.note_reported(&id);
                self.push(Message::User(vec![Content::text(text)]));
            }
            EventKind::Assistant { model, parts, stop, usage } if stop != Stop::Error && !parts.is_empty() => {
                self.open(&parts);
                self.push(Message::Assistant { origin: model, parts });
                self.counted = (usage.tokens.total() > 0).then_some((usage.tokens.total(), self.bytes));
            }
            EventKind::ToolStart { call_id, within: None, .. } => {
                self.open_calls.iter_mut().filter(|call| call.id == call_id).for_each(|call| call.started = true);
            }
            EventKind::ToolEnd { call_id, outcome, .. } => self.add_result(&call_id, outcome),
            EventKind::Compacted { summary, kept, clip, .. } => self.replace(summary, kept, clip),
            EventKind::ResultsDropped { kept } => self.drop_results(kept),
            EventKind::ImagesRemoved { reason } => self.remove_images(&reason),
            EventKind::Workaround { model, change: Workaround::WithoutReasoning, .. } => self.remove_reasoning(&model),
            EventKind::Workaround { model, change, .. } => self.workarounds.push((model, change)),
            _ => {}
        }
    }

    pub(crate) fn workarounds<'a>(&'a self, model: &'a str) -> impl Iterator<Item = &'a Workaround> {
        self.workarounds.iter().filter(move |(needs_it, _)| needs_it == model).map(|(_, change)| change)
    }

    /// Whether `model` would be sent any reasoning or signature of its own.
    pub(crate) fn has_reasoning(&self, model: &str) -> bool {
        let is_private = |part: &Part| match part {
            Part::Reasoning { .. } => true,
            Part::Text { opaque, .. } | Part::ToolCall(ToolCall { opaque, .. }) => opaque.is_some(),
        };
        self.messages.iter().any(|message| {
            matches!(message, Message::Assistant { origin, parts } if origin == model && parts.iter().any(is_private))
        })
    }

    fn remove_reasoning(&mut self, model: &str) {
        for message in &mut self.messages {
            if let Message::Assistant { origin, parts } = message
                && origin == model
            {
                parts.retain_mut(|part| match part {
                    Part::Reasoning { .. } => false,
                    Part::Text { opaque, .. } | Part::ToolCall(ToolCall { opaque, .. }) => {
                        *opaque = None;
                        true
                    }
                });
            }
        }
        self.weigh_again();
    }

    fn weigh_again(&mut self) {
        (self.bytes, self.counted) = (self.messages.iter().map(size).sum(), None);
    }

    pub(crate) fn has_images(&self) -> bool {
        self.messages.iter().any(|message| match message {
            Message::User(content) | Message::ToolResult { content, .. } => content.iter().any(is_image),
            Message::Assistant { .. } => false,
        })
    }

    fn remove_images(&mut self, reason: &str) {
        let note =
            Content::text(format!("[An image was removed, because the provider said: {}]", one_line(reason, 200)));
        for message in &mut self.messages {
            if let Message::User(content) | Message::ToolResult { content, .. } = message {
                content.iter_mut().filter(|piece| is_image(piece)).for_each(|image| *image = note.clone());
            }
        }
        self.weigh_again();
    }

    fn push(&mut self, message: Message) {
        self.bytes += size(&message);
        self.messages.push(message);
    }

    fn open(&mut self, parts: &[Part]) {
        if let Some(call) = Part::calls(parts).filter(|call| is_submission(&call.name)).last() {
            self.proposal = Some(call.arguments.clone());
        }
        self.call_ids.extend(Part::calls(parts).map(|call| call.id.clone()));
        let open = Part::calls(parts).map(|call| OpenCall {
            id: call.id.clone(),
            tool: call.name.clone(),
            arguments: call.arguments.clone(),
            started: false,
            delegate: None,
            result: None,
        });
        self.open_calls = open.collect();
    }

    pub(crate) fn add_result(&mut self, call_id: &str, outcome: ToolOutcome) {
        let Some(call) = self.open_calls.iter_mut().find(|call| call.id == call_id) else { return };
        let (call_id, name, is_error) = (call.id.clone(), call.tool.clone(), !outcome.is_ok());
        if call.tool.eq_ignore_ascii_case(LOAD_TOOLS) && !is_error {
            self.loaded_tools.extend(on_demand::names_in(&call.arguments));
        }
        let sources = &outcome.details.instructions;
        let texts = outcome.content.iter().skip(outcome.content.len().saturating_sub(sources.len()));
        for (source, text) in sources.iter().zip(texts) {
            self.instructions.retain(|(known, _)| known != source);
            self.instructions.push((source.clone(), Content::joined(std::slice::from_ref(text))));
        }
        call.result = Some(Message::ToolResult { call_id, name, content: outcome.content, is_error });
        self.unreported.extend(outcome.details.background);
        outcome.details.delegates.iter().for_each(|result| self.note_reported(&result.id));
        if self.open_calls.iter().all(|call| call.result.is_some()) {
            for result in std::mem::take(&mut self.open_calls).into_iter().filter_map(|call| call.result) {
                self.push(result);
            }
        }
    }

    /// A delegate that was resumed can owe more than one report.
    fn note_reported(&mut self, id: &str) {
        if let Some(index) = self.unreported.iter().position(|owing| owing == id) {
            self.unreported.remove(index);
        }
    }

    /// Has `recall` say what became of each background delegate whose report a crash kept from this conversation.
    pub(crate) fn recall_reports(&mut self, recall: impl Fn(&str) -> EventKind) {
        self.missed_reports = self.unreported.iter().map(|id| recall(id)).collect();
    }

    pub(crate) fn take_missed_reports(&mut self) -> Vec<EventKind> {
        std::mem::take(&mut self.missed_reports)
    }

    /// Replaces what can be fetched again by a note, in all but the newest `kept` messages.
    pub(crate) fn drop_results(&mut self, kept: usize) {
        /// A smaller result is worth more than the room that it takes.
        const MIN_BYTES: usize = 500;
        let older = self.messages.len().saturating_sub(kept);
        for message in self.messages[..older].iter_mut().filter(|message| size(message) >= MIN_BYTES) {
            if let Message::ToolResult { name, content, is_error: false, .. } = message
                && ["Read", "Glob", "Grep"].iter().any(|tool| tool.eq_ignore_ascii_case(name))
            {
                let is_instruction = |piece: &Content| matches!(piece, Content::Text { text } if self.instructions.iter().any(|(_, known)| known == text));
                content.retain(is_instruction);
                content.insert(0, Content::text(prompts::DROPPED));
            }
        }
        self.weigh_again();
    }

    /// What the messages weigh, in bytes of text.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    fn replace(&mut self, summary: String, kept: usize, clip: Option<usize>) {
        let tail = self.messages.split_off(self.messages.len().saturating_sub(kept));
        (self.messages, self.bytes, self.counted) = (vec![], 0, None);
        self.push(Message::User(vec![Content::text(summary)]));
        for mut message in tail {
            if let (Message::ToolResult { content, .. }, Some(limit)) = (&mut message, clip) {
                *content = vec![Content::text(clipped(&Content::joined(content), limit))];
            }
            self.push(message);
        }
    }

    /// Renames calls whose ids were used before, as some servers number each reply's calls from zero.
    pub(crate) fn make_ids_unique(&self, parts: &mut [Part]) {
        let mut fresh = HashSet::new();
        for part in parts {
            let Part::ToolCall(call) = part else { continue };
            let mut number = self.call_ids.len() + fresh.len();
            while call.id.is_empty() || self.call_ids.contains(&call.id) || !fresh.insert(call.id.clone()) {
                number += 1;
                call.id = format!("call_{number}");
            }
        }
    }

    pub(crate) fn has_open_task(&self) -> bool {
        self.open_calls.iter().any(|call| call.result.is_none() && call.tool.eq_ignore_ascii_case(TASK))
    }

    /// Lets the repair of an open call name the delegate that it started, whose work would otherwise be lost.
    pub(crate) fn note_delegate(&mut self, started: Attribution) {
        if let Some(call) = self.open_calls.iter_mut().find(|call| call.id == started.parent_tool_call_id) {
            call.delegate = Some(started.agent_id);
        }
    }

    /// The events that give a result to each call that a crash left without one. No call is ever run again.
    pub(crate) fn repairs(&self) -> Vec<EventKind> {
        let mut events = vec![];
        for call in self.open_calls.iter().filter(|call| call.result.is_none()) {
            let (call_id, tool) = (call.id.clone(), call.tool.clone());
            let outcome = if call.started {
                let text = "The host stopped during this call, so its effect is unknown. Check before repeating it.";
                let way_on = call.delegate.as_ref().map(|id| format!(" To let its delegate go on, `resume` {id}."));
                ToolOutcome::new(Code::UnknownEffect, text.to_owned() + &way_on.unwrap_or_default())
            } else {
                let (call_id, tool, arguments) = (call_id.clone(), tool.clone(), call.arguments.clone());
                events.push(EventKind::ToolStart { call_id, tool, arguments, within: None });
                ToolOutcome::new(Code::Aborted, "The host stopped before this call began. It had no effect.")
            };
            events.push(EventKind::ToolEnd { call_id, tool, outcome });
        }
        events
    }

    /// How many tokens the next request will hold, given the size of its system prompt and tools.
    pub(crate) fn tokens(&self, fixed_bytes: usize) -> u64 {
        let by_size = tokens_in(self.bytes + fixed_bytes);
        // Fresh tool output is denser than prose.
        let by_count = self.counted.map(|(tokens, bytes)| tokens.saturating_add((self.bytes - bytes) as u64 / 3));
        by_count.unwrap_or_default().max(by_size)
    }
}

pub(crate) fn is_image(piece: &Content) -> bool {
    matches!(piece, Content::Image { .. })
}

pub(crate) const BYTES_PER_TOKEN: usize = 4;

pub(crate) fn tokens_in(bytes: usize) -> u64 {
    (bytes / BYTES_PER_TOKEN) as u64
}

/// The head and tail of `text`, in about `limit` bytes. Bytes, because that is how the context is weighed.
pub(crate) fn clipped(text: &str, limit: usize) -> String {
    const MARKER_BYTES: usize = 48;
    if text.len() <= limit.max(MARKER_BYTES) {
        return text.into();
    }
    let kept = limit.saturating_sub(MARKER_BYTES);
    let (head, tail) = (text.floor_char_boundary(kept - kept / 3), text.ceil_char_boundary(text.len() - kept / 3));
    format!("{}\n[{} bytes cut to fit the context]\n{}", &text[..head], tail - head, &text[tail..])
}

/// What a message weighs in the context, in bytes of text.
pub(crate) fn size(message: &Message) -> usize {
    let of_content = |piece: &Content| match piece {
        Content::Text { text } => text.len(),
        Content::Image { .. } => IMAGE_BYTES,
    };
    let of_part = |part: &Part| match part {
        Part::Text { text, .. } | Part::Reasoning { text, .. } => text.len(),
        Part::ToolCall(call) => MESSAGE_OVERHEAD_BYTES + call.name.len() + call.arguments.len(),
    };
    let body: usize = match message {
        Message::User(content) | Message::ToolResult { content, .. } => content.iter().map(of_content).sum(),
        Message::Assistant { parts, .. } => parts.iter().map(of_part).sum(),
    };
    MESSAGE_OVERHEAD_BYTES + body
}
