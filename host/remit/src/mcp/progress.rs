//! What a call that is being served is doing, in words for its client.

use std::collections::HashMap;

use parking_lot::Mutex;
use remit_protocol::text::one_line;
use remit_protocol::{Event, EventKind};
use tokio::sync::watch;

/// Routes the events of delegates to the call that they work for.
#[derive(Default)]
pub(super) struct Watchers(Mutex<HashMap<String, Watched>>);

struct Watched {
    news: watch::Sender<String>,
    /// The delegates that the call started itself, by which theirs are recognised.
    delegates: Vec<String>,
}

impl Watchers {
    /// The latest news of the call `id`, until [`Self::forget`].
    pub(super) fn watch(&self, id: &str, first: String) -> watch::Receiver<String> {
        let (news, receiver) = watch::channel(first);
        self.0.lock().insert(id.into(), Watched { news, delegates: vec![] });
        receiver
    }

    pub(super) fn forget(&self, id: &str) {
        self.0.lock().remove(id);
    }

    pub(super) fn observe(&self, event: &Event) {
        let Some(delegate) = &event.delegate else { return };
        let doing = match &event.kind {
            EventKind::DelegateQueued { .. } => "waits for a lane".into(),
            EventKind::DelegateStarted => "started".into(),
            EventKind::ToolStart { tool, .. } => format!("calls {tool}"),
            EventKind::Retry { .. } => "retries a request".into(),
            _ => return,
        };
        let mut calls = self.0.lock();
        let call = match &delegate.parent_agent_id {
            Some(parent) => calls.values_mut().find(|call| call.delegates.contains(parent)),
            None => calls.get_mut(&delegate.parent_tool_call_id),
        };
        if let Some(call) = call {
            if matches!(event.kind, EventKind::DelegateQueued { .. }) {
                call.delegates.push(delegate.agent_id.clone());
            }
            call.news.send_replace(one_line(&format!("{} {doing}", delegate.agent_name), 200));
        }
    }
}
