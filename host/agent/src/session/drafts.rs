//! A session's drafts, for the program that embeds it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use remit_protocol::{Code, ToolOutcome};
use remit_tools::draft::Draft;
use remit_tools::{Caller, MAIN_AGENT};

use super::{Session, ToolHandle};
use crate::delegation::left_over;
use crate::names::APPLY;

impl Session {
    /// The draft that the whole session works in, if it was [built so](super::SessionBuilder::in_draft).
    pub fn draft(&self) -> Option<&Arc<Draft>> {
        self.0.main.draft()
    }

    /// The drafts that hold a change: those of delegates, by their ids, and the session's own as `main`. Reads files.
    pub fn drafts(&self) -> io::Result<Vec<Arc<Draft>>> {
        self.0.shared.drafts.unapplied()
    }

    /// For the first prompt after a restart.
    pub(super) async fn news_of_drafts(&self) -> Option<String> {
        if !self.0.may_have_old_drafts.swap(false, Ordering::Relaxed) {
            return None;
        }
        let drafts = self.0.shared.drafts.clone();
        tokio::task::spawn_blocking(move || left_over(&drafts)).await.ok()?
    }

    /// Calls `Apply` for the draft `id`, under the session's grant and approvals and as one step for undo. In a session
    /// that works in a draft, a delegate's goes to that one, and `main` brings that one to the workspace.
    pub async fn apply_draft(&self, id: &str) -> ToolOutcome {
        self.prepare().await;
        let caller = match id {
            MAIN_AGENT if self.0.conversation.try_lock().is_err() => {
                return ToolOutcome::new(Code::Conflict, "The main agent is at work. Wait for it, or interrupt it.");
            }
            MAIN_AGENT => Caller::new(self.0.shared.ceiling.clone()).logging_to(self.0.log.clone()),
            _ => self.0.main.clone(),
        };
        let handle = ToolHandle::new(self, caller, super::handle::new_tag());
        let outcome = handle.call(APPLY, serde_json::json!({"id": id})).await;
        handle.end_step().await;
        outcome
    }
}
