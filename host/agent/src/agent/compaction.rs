//! Shortening a conversation that is about to outgrow its model's window.
//!
//! The newest messages stay, the user's words are carried over as they were written, and the model summarises the
//! rest. Every part has a fixed share of the window, and what exceeds its share is cut mechanically.

use std::fmt::Write;

use remit_protocol::{Content, ErrorKind, EventKind, Message, Part, Progress, ProviderError, Spend};

use super::{Agent, Halt};
use crate::history::{BYTES_PER_TOKEN, History, clipped, size, tokens_in};
use crate::prompts;

/// Shares of the window, in percent.
const COMPACT_ABOVE: u64 = 80;
const FUTILE_ABOVE: u64 = 70;
/// Dropping old results breaks the cache, so it is done only if it makes this much room.
const ENOUGH_BELOW: u64 = 55;
const INSTRUCTIONS: u64 = 15;
const TAIL: u64 = 20;
const USER_WORDS: u64 = 15;
const SUMMARY: u64 = 10;
const TRANSCRIPT: u64 = 45;

const MAX_FUTILE_IN_A_ROW: u32 = 3;
/// How much of each tool call and result the summariser is shown.
const EXCERPT_BYTES: usize = 2_000;

pub(crate) struct Compactor {
    window: Option<u64>,
    has_asked_server: bool,
    futile_in_a_row: u32,
}

impl Compactor {
    pub(crate) fn new(window: Option<u64>) -> Self {
        Self { window, has_asked_server: false, futile_in_a_row: 0 }
    }
}

impl Agent<'_> {
    fn context_tokens(&self) -> u64 {
        self.history.tokens(self.fixed_bytes())
    }

    /// A local server's window can be far smaller than its model's.
    async fn learn_window(&mut self) -> Result<(), Halt> {
        let caller = &self.setup.caller;
        let mut tell = |progress: Progress<'_>| {
            if let Progress::Notice(text) = progress {
                // If the log fails, the sink cancels this.
                let _ = caller.emit(EventKind::Notice { text: text.into() });
            }
        };
        let asked = caller.cancellation().run_until_cancelled(self.channel.ask_window(&mut tell)).await;
        self.compactor.window = asked.ok_or(Halt::Cancelled)?.or(self.compactor.window);
        self.compactor.has_asked_server = true;
        Ok(())
    }

    /// Compacts if the next request would come close to the window.
    pub(crate) async fn make_room(&mut self) -> Result<(), Halt> {
        if !self.compactor.has_asked_server {
            self.learn_window().await?;
        }
        let Some(window) = self.compactor.window else { return Ok(()) };
        if self.context_tokens() <= share(window, COMPACT_ABOVE)
            || self.drop_results(window)?
            || !self.compact(window, "").await?
        {
            return Ok(());
        }
        let futile = self.context_tokens() > share(window, FUTILE_ABOVE);
        self.compactor.futile_in_a_row = if futile { self.compactor.futile_in_a_row + 1 } else { 0 };
        if self.compactor.futile_in_a_row >= MAX_FUTILE_IN_A_ROW { Err(Halt::ContextFull) } else { Ok(()) }
    }

    /// Drops the old results that can be fetched again, all at once, if no summary is needed then. Returns whether it did.
    fn drop_results(&mut self, window: u64) -> Result<bool, Halt> {
        let room = (share(window, TAIL) as usize).saturating_mul(BYTES_PER_TOKEN);
        let (kept @ 1.., _) = tail(self.history.messages(), room) else { return Ok(false) };
        let mut trial = self.history.clone();
        trial.drop_results(kept);
        let freed = tokens_in(self.history.bytes().saturating_sub(trial.bytes()));
        if self.context_tokens().saturating_sub(freed) > share(window, ENOUGH_BELOW) {
            return Ok(false);
        }
        self.record(EventKind::ResultsDropped { kept })?;
        Ok(true)
    }

    /// The provider found the request too long, so the window is no larger than that request, whatever was configured.
    pub(crate) async fn recover_from_overflow(&mut self) -> Result<bool, Halt> {
        let window = self.context_tokens().min(self.compactor.window.unwrap_or(u64::MAX));
        self.compactor.window = Some(window);
        self.compact(window, "").await
    }

    /// Compacts at the user's request, as if the window were full. The summary follows their `wishes`.
    pub(crate) async fn compact_now(&mut self, wishes: &str) -> Result<bool, Halt> {
        const SMALLEST_WINDOW: u64 = 8_000;
        self.repair()?;
        let window = self.context_tokens().max(SMALLEST_WINDOW).min(self.compactor.window.unwrap_or(u64::MAX));
        self.compact(window, wishes).await
    }

    /// Returns whether there was anything to compact.
    async fn compact(&mut self, window: u64, wishes: &str) -> Result<bool, Halt> {
        let bytes = |percent| (share(window, percent) as usize).saturating_mul(BYTES_PER_TOKEN);
        let messages = self.history.messages();
        // A summary that the user has described is made even of a conversation that would fit whole.
        let is_wished = !wishes.trim().is_empty();
        let (kept, clip) = match tail(messages, bytes(TAIL)) {
            (kept, _) if is_wished && kept == messages.len() => tail(messages, 0),
            fitting => fitting,
        };
        let (older, newest) = messages.split_at(messages.len() - kept);
        let whole = if clip.is_none() { newest } else { &[] };
        let carried = carried_instructions(self.history, whole, bytes(INSTRUCTIONS))
            + &carried_words(self.history, newest, bytes(USER_WORDS));
        let gains_nothing = match older {
            [] => true,
            [only] => !is_wished && size(only) <= prompts::COMPACTED.len() + carried.len() + bytes(SUMMARY),
            _ => false,
        };
        if gains_nothing && clip.is_none() {
            return Ok(false);
        }
        let transcript = clipped(&transcript(older), bytes(TRANSCRIPT));
        let (summary, usage) = self.summarise(transcript, wishes).await?;
        let summary =
            format!("{}\n\n{carried}## Work so far\n{}", prompts::COMPACTED, clipped(&summary, bytes(SUMMARY)));
        self.record(EventKind::Compacted { summary, kept, clip, usage })?;
        Ok(true)
    }

    /// The model's summary or, if it gives none, the transcript itself for the caller to cut.
    async fn summarise(&mut self, transcript: String, wishes: &str) -> Result<(String, Spend), Halt> {
        let mut question = format!("<transcript>\n{transcript}</transcript>");
        if !wishes.trim().is_empty() {
            question += &format!("\n\nThe user's instructions for this summary: {wishes}");
        }
        let question = Message::User(vec![Content::text(question)]);
        let (answer, usage) = self.ask_aside(prompts::SUMMARISER, question).await;
        let cause = match answer {
            Ok(summary) if !summary.trim().is_empty() => return Ok((summary, usage)),
            // A mechanical cut could lose the very thing that the user asked to keep.
            Ok(_) if !wishes.trim().is_empty() => {
                return Err(ProviderError::new(ErrorKind::Server, "the model gave no summary").into());
            }
            Err(halt) if !wishes.trim().is_empty() => return Err(halt),
            Ok(_) => "it was empty".to_owned(),
            Err(Halt::Provider(error)) if !fails_every_request(error.kind) => error.message,
            Err(halt) => return Err(halt),
        };
        let text = format!("The model gave no summary ({cause}), so older messages were cut instead.");
        self.record(EventKind::Notice { text })?;
        Ok((transcript, usage))
    }
}

/// Whether the next request would fail too, so that cutting the conversation would be for nothing.
fn fails_every_request(kind: ErrorKind) -> bool {
    use ErrorKind::*;
    matches!(kind, Auth | Quota | RateLimit | Overloaded | Network)
}

fn share(window: u64, percent: u64) -> u64 {
    window.saturating_mul(percent) / 100
}

/// How many of the newest messages fit in `room`, never parting a call from its result, and what the results must be
/// cut to if not even the last round fits whole.
fn tail(messages: &[Message], room: usize) -> (usize, Option<usize>) {
    let is_result = |message: &Message| matches!(message, Message::ToolResult { .. });
    let (mut kept, mut bytes) = (0, 0);
    for (count, message) in (1..).zip(messages.iter().rev()) {
        bytes += size(message);
        if bytes > room {
            break;
        }
        if !is_result(message) {
            kept = count;
        }
    }
    let results = messages.iter().rev().take_while(|message| is_result(message)).count();
    match messages.iter().rev().nth(results) {
        _ if kept > 0 => (kept, None),
        // A prompt that has had no answer is never cut.
        Some(Message::User(_)) => (1, None),
        Some(reply) if results > 0 && size(reply) < room / 2 => (results + 1, Some((room - size(reply)) / results)),
        _ => (0, None),
    }
}

/// The user's messages that `kept` does not hold, and the current plan. The newest message is always whole.
fn carried_words(history: &History, kept: &[Message], room: usize) -> String {
    let is_kept = |words: &str| {
        kept.iter().any(|message| matches!(message, Message::User(content) if matches!(content.first(), Some(Content::Text { text }) if text == words)))
    };
    let quoted = |words: &String| if is_kept(words) { String::new() } else { format!("<user>\n{words}\n</user>\n") };
    let Some((newest, earlier)) = history.user_words().split_last() else { return String::new() };
    let earlier = clipped(&earlier.iter().map(quoted).collect::<String>(), room);
    let proposal = history.proposal().map(|text| format!("## Last submitted\n{text}\n\n")).unwrap_or_default();
    format!("## The user's messages\n{earlier}{}\n{proposal}", quoted(newest))
}

/// The skills and nested instructions that `kept` does not hold. If they do not all fit, the oldest are cut.
fn carried_instructions(history: &History, kept: &[Message], mut room: usize) -> String {
    /// Enough for the first line, which names the file.
    const MIN_BYTES: usize = 400;
    let is_kept = |text: &str| {
        let holds = |piece: &Content| matches!(piece, Content::Text { text: held } if held == text);
        kept.iter().any(|message| matches!(message, Message::ToolResult { content, .. } if content.iter().any(holds)))
    };
    let mut carried = String::new();
    for text in history.instructions().rev().filter(|text| !is_kept(text)) {
        let text = clipped(text, room.max(MIN_BYTES));
        room = room.saturating_sub(text.len());
        carried.insert_str(0, &format!("{text}\n\n"));
    }
    if carried.is_empty() { carried } else { format!("## Instructions that still hold\n{carried}") }
}

fn transcript(messages: &[Message]) -> String {
    let mut text = String::new();
    for message in messages {
        let _ = match message {
            Message::User(content) => writeln!(text, "User: {}", Content::joined(content)),
            Message::ToolResult { content, .. } => {
                writeln!(text, "Result: {}", clipped(&Content::joined(content), EXCERPT_BYTES))
            }
            Message::Assistant { parts, .. } => writeln!(text, "Agent: {}", Part::joined(parts)).and_then(|()| {
                Part::calls(parts).try_for_each(|call| {
                    writeln!(text, "Call: {} {}", call.name, clipped(&call.arguments, EXCERPT_BYTES))
                })
            }),
        };
    }
    text
}
