//! From the one event stream to `session/update`. A loaded session passes through the same code as a live one.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use agent_client_protocol::Client;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::*;
use remit_protocol::{Content, Event, EventKind, Mode, Part, Spend};

use super::cards;

pub(super) struct Updates {
    pub editor: ConnectionTo<Client>,
    /// Unset while the session is being opened, when nothing is sent.
    pub session: Option<SessionId>,
    /// As the editor names it.
    pub workspace: PathBuf,
    shows_notices: bool,
    is_replay: bool,
    mode: Mode,
    context_window: Option<u64>,
    spent: Spend,
    /// The titles of the calls that have not ended, by their cards' ids.
    open_calls: HashMap<String, String>,
    /// The card of each request in the permission queue.
    askers: HashMap<u64, String>,
    /// The ids of the delegates that work in drafts.
    drafting: HashSet<String>,
}

impl Updates {
    pub(super) fn new(editor: ConnectionTo<Client>, workspace: PathBuf, shows_notices: bool) -> Self {
        let (session, is_replay, mode, context_window, spent, open_calls, askers, drafting) = Default::default();
        Self {
            editor,
            session,
            workspace,
            shows_notices,
            is_replay,
            mode,
            context_window,
            spent,
            open_calls,
            askers,
            drafting,
        }
    }

    /// Starts sending, first of all what happened in the `past`.
    pub(super) fn begin(&mut self, session: SessionId, mode: Mode, past: &[Event]) {
        (self.session, self.mode, self.is_replay) = (Some(session), mode, true);
        past.iter().for_each(|event| self.show(event));
        self.is_replay = false;
        self.askers.clear();
        for id in std::mem::take(&mut self.open_calls).into_keys() {
            let content = vec!["Remit stopped during this call, so its effect is unknown.".into()];
            self.update_card(id, ToolCallUpdateFields::new().status(ToolCallStatus::Failed).content(content));
        }
    }

    pub(super) fn show(&mut self, event: &Event) {
        let card_of = |call: &str| match &event.delegate {
            Some(delegate) => format!("{}/{call}", delegate.agent_id),
            None => call.to_owned(),
        };
        let is_in_draft = event.delegate.as_ref().is_some_and(|delegate| self.drafting.contains(&delegate.agent_id));
        match &event.kind {
            EventKind::DelegateQueued { draft: true, .. } => {
                self.drafting.extend(event.delegate.iter().map(|delegate| delegate.agent_id.clone()));
            }
            EventKind::ToolStart { call_id, tool, arguments, .. } => {
                let delegate = event.delegate.as_ref().map(|delegate| delegate.agent_name.as_str());
                let mut card = cards::started(card_of(call_id), delegate, tool, arguments, &self.workspace);
                if is_in_draft {
                    card.title += " (in a draft)";
                    card.locations.clear();
                }
                self.open_calls.insert(card_of(call_id), card.title.clone());
                self.send(SessionUpdate::ToolCall(card));
            }
            // The card of a background delegate's `Task` call stays open until the delegate ends.
            EventKind::ToolEnd { outcome, .. } if outcome.details.background.is_some() => {}
            EventKind::DelegateEnded { result } => {
                let card = event.delegate.as_ref().map(cards::of_task).unwrap_or_default();
                if self.open_calls.remove(&card).is_some() {
                    self.update_card(card, cards::delegate_ended(result));
                }
            }
            EventKind::ToolEnd { call_id, tool, outcome } if self.open_calls.remove(&card_of(call_id)).is_some() => {
                let ended = if is_in_draft { cards::ended_in_draft } else { cards::ended };
                self.update_card(card_of(call_id), ended(tool, outcome, &self.workspace));
            }
            EventKind::PermissionRequested { request } => {
                drop(self.askers.insert(request.id, card_of(&request.call_id)))
            }
            EventKind::PermissionResolved { request_id, .. } => {
                if let Some(id) = self.askers.remove(request_id) {
                    self.update_card(id, ToolCallUpdateFields::new().status(ToolCallStatus::InProgress));
                }
            }
            EventKind::Notice { text } => self.notice(text),
            EventKind::Assistant { usage, .. }
            | EventKind::Compacted { usage, .. }
            | EventKind::Retry { usage: Some(usage), .. } => self.spent += *usage,
            _ => {}
        }
        // A delegate's own words reach the user through its report.
        if event.delegate.is_none() {
            self.show_main_agent(&event.kind);
        }
    }

    fn show_main_agent(&mut self, event: &EventKind) {
        match event {
            EventKind::Settings { mode, context_window, .. } => {
                self.context_window = *context_window;
                if !self.is_replay {
                    self.show_mode(*mode);
                }
            }
            EventKind::User { content } if self.is_replay => {
                // Later text is attached files.
                let said = content.iter().enumerate().filter_map(|(index, piece)| match piece {
                    Content::Text { text } => (index == 0).then(|| text.into()),
                    Content::Image { media_type, data } => {
                        Some(ContentBlock::Image(ImageContent::new(data, media_type)))
                    }
                });
                said.for_each(|block| self.send(SessionUpdate::UserMessageChunk(ContentChunk::new(block))));
            }
            EventKind::TextDelta { text } => self.say(SessionUpdate::AgentMessageChunk, text),
            EventKind::ReasoningDelta { text } => self.say(SessionUpdate::AgentThoughtChunk, text),
            EventKind::Assistant { parts, usage, .. } => {
                for part in parts.iter().filter(|_| self.is_replay) {
                    match part {
                        Part::Text { text, .. } => self.say(SessionUpdate::AgentMessageChunk, text),
                        Part::Reasoning { text, .. } => self.say(SessionUpdate::AgentThoughtChunk, text),
                        Part::ToolCall(_) => {}
                    }
                }
                if let Some(window) = self.context_window {
                    let cost = self.spent.cost_usd.map(|amount| Cost::new(amount, "USD"));
                    self.send(SessionUpdate::UsageUpdate(UsageUpdate::new(usage.tokens.total(), window).cost(cost)));
                }
            }
            EventKind::Retry { delay_ms, reason, .. } => {
                self.notice(&format!("The request failed and starts over in {} s: {reason}", delay_ms.div_ceil(1000)));
            }
            EventKind::Compacted { .. } => self.notice("The conversation was compacted."),
            _ => {}
        }
    }

    pub(super) fn show_mode(&mut self, mode: Mode) {
        if std::mem::replace(&mut self.mode, mode) != mode {
            self.send(SessionUpdate::CurrentModeUpdate(CurrentModeUpdate::new(mode.as_str())));
        }
    }

    /// Tells the user something that no model said. Notices are no part of the history, so they are not replayed.
    pub(super) fn notice(&self, text: &str) {
        match (self.is_replay, self.shows_notices) {
            (true, _) => {}
            (_, true) => self.send(SessionUpdate::Notice(Notice::new(NoticeSeverity::Info, text))),
            (_, false) => self.say(SessionUpdate::AgentMessageChunk, &format!("\n\n{}\n\n", cards::fenced(text))),
        }
    }

    /// The id and the title of the card whose call made this permission request.
    pub(super) fn asker(&self, request: u64) -> Option<(String, String)> {
        let id = self.askers.get(&request)?;
        Some((id.clone(), self.open_calls.get(id)?.clone()))
    }

    fn say(&self, kind: fn(ContentChunk) -> SessionUpdate, text: &str) {
        if !text.is_empty() {
            self.send(kind(ContentChunk::new(text.into())));
        }
    }

    fn update_card(&self, id: String, fields: ToolCallUpdateFields) {
        self.send(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id, fields)));
    }

    pub(super) fn send(&self, update: SessionUpdate) {
        if let Some(session) = &self.session {
            // This fails only if the editor has gone, which closes the session.
            let _ = self.editor.send_notification(SessionNotification::new(session.clone(), update));
        }
    }
}
