//! What a headless run shows on stderr.

use std::io::{self, Write};

use remit::protocol::text::{one_line, visible};
use remit::protocol::{Event, EventKind, RunResult};

const LINE_CHARS: usize = 160;

#[derive(Clone)]
pub struct Progress;

impl Progress {
    pub fn new() -> Self {
        Self
    }

    pub fn show(&self, event: &Event) {
        let line = match &event.kind {
            EventKind::ToolStart { tool, arguments, .. } => format!("{tool} {arguments}"),
            EventKind::ToolEnd { outcome, .. } if !outcome.is_ok() || outcome.details.delegate.is_some() => {
                outcome.text()
            }
            EventKind::Retry { reason, .. } => format!("retrying: {reason}"),
            EventKind::Notice { text } => text.clone(),
            _ => return,
        };
        let who = event.delegate.as_ref().map(|delegate| format!("  {}: ", delegate.agent_id)).unwrap_or_default();
        let _ = io::stderr().write_all(format!("{who}{}\n", one_line(&line, LINE_CHARS)).as_bytes());
    }

    /// Ends the display, after the answer has been printed.
    pub fn finish(&self, result: &RunResult) {
        let error = result.error.as_ref().map(|error| format!("remit: {error}\n")).unwrap_or_default();
        let summary = format!("{error}changed: {}; {}", result.files_changed.join(", "), result.usage);
        let _ = writeln!(io::stderr(), "{}", visible(&summary));
    }
}
