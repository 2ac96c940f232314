//! How others reach into a running agent between rounds.

use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use remit_protocol::Content;
use tokio::sync::Notify;

use crate::delegation::Background;

#[derive(Default)]
pub(crate) struct Inbox {
    /// The user's messages, to be read before the next request.
    pub(crate) steering: Mutex<Vec<Vec<Content>>>,
    steered: Notify,
    /// The delegates that the agent left running, and the reports that it has yet to read.
    pub(crate) background: Background,
    /// Whether the hooks have been told that the session has begun.
    pub(super) has_begun: AtomicBool,
    /// What they said then, until a prompt brings it to the model.
    pub(super) context: Mutex<Vec<String>>,
    /// Set by a tool after which the loop must hand back to the session, as when the mode changes.
    pub(crate) hand_back: AtomicBool,
}

impl Inbox {
    pub(crate) fn steer(&self, content: Vec<Content>) {
        self.steering.lock().push(content);
        self.steered.notify_one();
    }

    /// Returns once a message of the user's is waiting.
    pub(crate) async fn until_steered(&self) {
        while self.steering.lock().is_empty() {
            self.steered.notified().await;
        }
    }
}
