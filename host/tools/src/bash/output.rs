//! What a command printed, and what the model is told of it.

use std::collections::VecDeque;

use remit_protocol::{Code, Decision, FileDiff, Rule, ToolError, ToolOutcome};
use remit_sandbox::shell::{Cause, End};

use super::digest;
use crate::Call;

/// What is kept of the end of more output than can be saved.
const TAIL_BYTES: usize = 20_000;
/// What is saved for the model to read back.
pub(super) const MAX_SAVED_BYTES: usize = 8 << 20;
/// A command that prints more is taken to print for ever.
const MAX_PRINTED_BYTES: usize = 1 << 30;

/// The beginning and the end of a command's output.
#[derive(Default)]
pub(super) struct Output {
    start: Vec<u8>,
    end: VecDeque<u8>,
    length: usize,
}

impl Output {
    /// Returns whether there is room for more.
    pub fn add(&mut self, bytes: &[u8]) -> bool {
        self.start.extend(&bytes[..bytes.len().min(MAX_SAVED_BYTES - self.start.len())]);
        self.end.extend(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]);
        self.end.drain(..self.end.len().saturating_sub(TAIL_BYTES));
        self.length += bytes.len();
        self.length < MAX_PRINTED_BYTES
    }

    /// All of it, or what matters most with the whole saved in scratch. This blocks.
    pub fn into_text(mut self, call: &Call, command: &str, has_passed: bool) -> String {
        let mut text = digest::plain(&self.start);
        let (saved, unsaved) = (text.len(), self.length - self.start.len());
        let end = self.end.make_contiguous();
        if unsaved > end.len() {
            text += &format!("\n[{} bytes were not kept]\n", unsaved - end.len());
        }
        text += &digest::plain(&end[end.len().saturating_sub(unsaved)..]);
        let save = || call.workspace().scratch()?.save(&file_name("output")?, &text.as_bytes()[..saved]);
        let whereabouts = || match save() {
            Ok(path) if unsaved == 0 => format!("All of it is in {}", path.display()),
            Ok(path) => format!("The first {} MiB are in {}", MAX_SAVED_BYTES >> 20, path.display()),
            Err(error) => format!("It could not be saved: {error}"),
        };
        digest::shortened(&text, command, has_passed, whereabouts).unwrap_or(text)
    }
}

pub(super) fn file_name(kind: &str) -> std::io::Result<String> {
    Ok(format!("{kind}-{:08x}.log", getrandom::u32().map_err(std::io::Error::other)?))
}

/// A call's result in the making: the command's output, then the host's notes in brackets.
pub(super) struct Report {
    pub output: String,
    pub diffs: Vec<FileDiff>,
    notes: Vec<String>,
    code: Code,
    rule: Option<Rule>,
    exit_code: Option<i32>,
}

impl Report {
    pub fn new() -> Self {
        Self { output: String::new(), diffs: vec![], notes: vec![], code: Code::Ok, rule: None, exit_code: None }
    }

    /// Adds what became of the writes of background commands. That is no failure of this call's.
    pub fn add_earlier(&mut self, earlier: Self) {
        self.diffs.extend(earlier.diffs);
        earlier.notes.into_iter().for_each(|note| self.note(format!("Of an earlier or background command: {note}")));
    }

    pub fn is_ok(&self) -> bool {
        self.code == Code::Ok
    }

    pub fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Notes a failure. The first that says more than "it failed" gives the result its code.
    pub fn fail(&mut self, error: ToolError) {
        if matches!(self.code, Code::Ok | Code::Failed) {
            (self.code, self.rule) = (error.code, error.rule);
        }
        self.note(error.message);
    }

    pub fn ended(&mut self, end: &End, seconds: u64) {
        match *end {
            End::Exited { code, had_leftovers } => {
                self.exit_code = Some(code);
                if code != 0 {
                    self.fail(ToolError::new(Code::Failed, format!("Exit code {code}")));
                }
                if had_leftovers {
                    self.note("It left processes running, which were stopped. Use background: true to keep one.");
                }
            }
            End::Stopped(ref cause) => self.fail(stopped(cause, seconds)),
        }
    }
}

pub(super) fn stopped(cause: &Cause, seconds: u64) -> ToolError {
    let by_sandbox = |code, why: &str| ToolError::new(code, format!("Stopped by the sandbox: {why}"));
    match cause {
        Cause::Asked => ToolError::new(Code::Aborted, "Interrupted. All of its processes were stopped."),
        Cause::Time => ToolError::new(
            Code::TimedOut,
            format!(
                "Timed out after {seconds} s, and all of its processes were stopped. Raise timeout, or use background: true."
            ),
        ),
        Cause::Output => by_sandbox(Code::TooLarge, &format!("it printed {} GiB.", MAX_PRINTED_BYTES >> 30)),
        Cause::Processes => by_sandbox(Code::TooLarge, "too many processes. The user can raise shell.max-processes."),
        Cause::Memory(most) => by_sandbox(
            Code::TooLarge,
            &format!(
                "this agent's commands held more than {most} MiB of memory. The user can raise shell.max-memory-mib."
            ),
        ),
        Cause::Space => by_sandbox(
            Code::TooLarge,
            "its temporary files grew too large. Delete some; the user can raise shell.max-scratch-mib.",
        ),
        Cause::Unguarded(path) => by_sandbox(
            Code::Conflict,
            &format!("the protected {} was replaced meanwhile. Run it again.", path.display()),
        ),
        Cause::Unsupervised => by_sandbox(
            Code::Failed,
            "it killed its supervisor, so this agent's other commands and private files are gone too. Kill by process id.",
        ),
    }
}

impl From<Report> for ToolOutcome {
    fn from(report: Report) -> Self {
        let mut text = report.output;
        for note in &report.notes {
            text += &format!("{}[{note}]", if text.is_empty() || text.ends_with('\n') { "" } else { "\n" });
        }
        let mut outcome = Self::new(report.code, if text.is_empty() { "[No output]".into() } else { text });
        (outcome.details.exit_code, outcome.details.diffs) = (report.exit_code, report.diffs);
        outcome.decision = report.rule.map_or_else(Decision::default, |rule| Decision { allowed: false, rule });
        outcome
    }
}
