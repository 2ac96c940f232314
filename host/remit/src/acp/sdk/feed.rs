//! A session's events on their way to the client, and how far the client is behind.

use std::sync::OnceLock;

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::SessionId;
use agent_client_protocol::{Client, UntypedMessage};
use remit_protocol::Event;
use serde_json::json;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

/// With this many events unread, the session's agents wait before their next tool call.
const MAX_UNREAD: u64 = 1024;

/// All sessions share one pipe, which the client must therefore always drain. So a slow reader is known only by what it
/// says it has read.
pub(super) struct Feed {
    pub client: ConnectionTo<Client>,
    /// Unset while the session is being opened, when nothing is sent.
    pub session: OnceLock<SessionId>,
    unread: watch::Sender<u64>,
    /// The tool calls that the client itself has made, and waits for.
    pub direct_calls: TaskTracker,
}

impl Feed {
    pub(super) fn new(client: ConnectionTo<Client>) -> Self {
        Self { client, session: OnceLock::new(), unread: watch::Sender::new(0), direct_calls: TaskTracker::new() }
    }

    pub(super) fn send(&self, event: &Event) {
        let Some(session) = self.session.get() else { return };
        self.unread.send_modify(|unread| *unread += 1);
        let params = json!({"sessionId": session, "event": event});
        // This fails only if the client has gone, which closes the session.
        let _ = self.client.send_notification(UntypedMessage { method: "_remit/event".into(), params });
    }

    pub(super) fn note_read(&self, events: u64) {
        self.unread.send_modify(|unread| *unread = unread.saturating_sub(events));
    }

    pub(super) async fn caught_up(&self) {
        // A reader that waits for its own call would never catch up.
        if self.direct_calls.is_empty() {
            let _ = self.unread.subscribe().wait_for(|unread| *unread < MAX_UNREAD).await;
        }
    }
}
