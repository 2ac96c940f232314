//! Where the loop waits for hooks: at the session's start, on the user's messages, and before it stops.

use std::sync::atomic::Ordering;

use remit_protocol::{Content, EventKind};
use remit_tools::{LogError, Moment};

use super::{Agent, Halt};

/// How often, for one prompt or brief, hooks can have an agent go on.
const MAX_HELD_BACK: u32 = 8;

impl Agent<'_> {
    /// Tells the hooks, once, that the session has begun. The model hears from them with the first prompt that they let in.
    pub(crate) async fn start_session(&mut self) {
        if self.setup.inbox.has_begun.swap(true, Ordering::Relaxed) {
            return;
        }
        let is_resumed = !self.history.messages().is_empty();
        let heard = self.tools.tell_hooks(&self.setup.caller, Moment::SessionStart { is_resumed }).await;
        self.setup.inbox.context.lock().extend(heard.context);
    }

    /// Adds a message of the user's to the conversation, with the hooks' context. If they block it, returns why.
    pub(crate) async fn submit(&mut self, content: Vec<Content>) -> Result<Option<String>, Halt> {
        let text = Content::joined(content.get(..1).unwrap_or_default());
        let heard = self.tools.tell_hooks(&self.setup.caller, Moment::Prompt { text: &text }).await;
        if !heard.blocks.is_empty() {
            return Ok(Some(format!("the message was not sent. {}", heard.blocks.join("\n"))));
        }
        // The hooks have not all had their say, so a later prompt must not bring it to the model.
        if self.tools.has_hooks() && self.setup.caller.is_cancelled() {
            return Err(Halt::Cancelled);
        }
        self.begin(content)?;
        let earlier = std::mem::take(&mut *self.setup.inbox.context.lock());
        self.remind([earlier, heard.context].concat())?;
        Ok(None)
    }

    /// Whether a hook has the agent go on, although it has answered.
    pub(super) async fn is_held_back(&mut self) -> Result<bool, Halt> {
        let moment = Moment::Stop { answer: &self.answer, is_repeat: self.held_back > 0 };
        let heard = self.tools.tell_hooks(&self.setup.caller, moment).await;
        let feedback = [heard.blocks, heard.context].concat();
        if feedback.is_empty() {
            return Ok(false);
        }
        if self.held_back == MAX_HELD_BACK {
            let text = format!("Hooks have kept the agent from stopping {MAX_HELD_BACK} times, so it stops anyway.");
            self.record(EventKind::Notice { text })?;
            return Ok(false);
        }
        self.held_back += 1;
        self.remind(feedback)?;
        Ok(true)
    }

    fn remind(&mut self, texts: Vec<String>) -> Result<(), LogError> {
        if texts.is_empty() { Ok(()) } else { self.record(EventKind::Reminder { text: texts.join("\n\n") }) }
    }
}
