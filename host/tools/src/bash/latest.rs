//! Showing the user how far a running command has got.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use remit_protocol::EventKind;

use super::digest;
use crate::Call;

const KEPT_BYTES: usize = 4_000;
const SHOWN_LINES: usize = 5;
/// A command that ends sooner is shown only by its result.
const INTERVAL: Duration = Duration::from_millis(250);

/// The end of a command's output so far. Clones share it.
#[derive(Clone, Default)]
pub struct LatestOutput(Arc<Mutex<Vec<u8>>>);

impl LatestOutput {
    /// Takes note of what the command printed next.
    pub fn add(&self, bytes: &[u8]) {
        let mut kept = self.0.lock();
        kept.extend(&bytes[bytes.len().saturating_sub(KEPT_BYTES)..]);
        let excess = kept.len().saturating_sub(KEPT_BYTES);
        kept.drain(..excess);
    }

    /// The last few lines, as a terminal would leave them.
    pub fn lines(&self) -> String {
        let text = digest::plain(&self.0.lock());
        let lines = Vec::from_iter(text.trim_end().lines());
        lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n")
    }

    /// Emits those lines now and then, if they have changed, until this future is dropped.
    pub(super) async fn report(&self, call: &Call) -> Infallible {
        let mut reported = String::new();
        loop {
            tokio::time::sleep(INTERVAL).await;
            let text = self.lines();
            if text != reported {
                reported.clone_from(&text);
                // An event that is not logged cannot fail.
                let _ = call.caller().emit(EventKind::ToolOutput { call_id: call.id().into(), text });
            }
        }
    }
}
