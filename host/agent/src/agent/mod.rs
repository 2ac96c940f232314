//! The one loop. The main agent and every delegate run it, with different grants, prompts and limits.

mod compaction;
mod exchange;
mod hooks;
mod inbox;
mod repeats;
mod request;
mod schema;
mod workaround;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::join_all;
use remit_protocol::{
    Channel, Content, EventKind, Model, Part, ProviderError, Stop, ThinkingLevel, ToolCall, ToolSpec,
};
use remit_tools::{Caller, LogError, Tools};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::budget::Budget;
use crate::history::History;
use crate::names::{LOAD_TOOLS, TASK};
use crate::{on_demand, prompts};
use compaction::Compactor;
pub(crate) use inbox::Inbox;
use repeats::{Repeats, Verdict};

const MAX_EDIT_FAILURES: u32 = 3;
/// How often in a row the model is asked to go on with a reply that its output limit cut short.
const MAX_CONTINUATIONS: u32 = 3;

/// All that tells one agent from another.
pub(crate) struct Setup {
    pub(crate) caller: Caller,
    pub(crate) inbox: Arc<Inbox>,
    pub(crate) model: Arc<dyn Model>,
    /// The models that take over, in order, when the one before cannot be reached.
    pub(crate) fallbacks: VecDeque<Arc<dyn Model>>,
    pub(crate) system: String,
    pub(crate) thinking: Option<ThinkingLevel>,
    pub(crate) budget: Budget,
    pub(crate) max_turns: Option<u32>,
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) cache_key: String,
}

/// The ways in which the loop ends of its own accord.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Finish {
    Answered(Stop),
    OutOfTurns,
    HandedBack,
}

/// The ways in which it is cut short.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Halt {
    #[error("interrupted")]
    Cancelled,
    #[error("the model sent nothing for {} s", .0.as_secs())]
    Idle(Duration),
    #[error("{0}")]
    OverBudget(String),
    #[error(transparent)]
    Provider(#[from] ProviderError),
    #[error(transparent)]
    Log(#[from] LogError),
    #[error("{MAX_EDIT_FAILURES} edits of {0} in a row found no single match; read the file again before editing it")]
    StuckEditing(String),
    #[error("the model repeated a call of {0} {times} times with the same result; give it other directions", times = repeats::STOP_AT)]
    Repeating(String),
    #[error(
        "the conversation does not fit the model's window even after compaction; use a model with a larger window, or a shorter prompt and AGENTS.md"
    )]
    ContextFull,
}

pub(crate) struct Agent<'a> {
    tools: &'a Arc<Tools>,
    pub(crate) setup: Setup,
    pub(crate) history: &'a mut History,
    pub(crate) compactor: Compactor,
    specs: Vec<ToolSpec>,
    channel: Box<dyn Channel>,
    repeats: Repeats,
    /// How many replies in a row were cut short before they made a call.
    continuations: u32,
    /// How often hooks have kept it from stopping.
    held_back: u32,
    pub(crate) turns: u32,
    pub(crate) tool_calls: u32,
    /// The text of the newest reply, and of those that it continues.
    pub(crate) answer: String,
    /// The newest text of the replies before that one.
    pub(crate) earlier_text: String,
}

impl<'a> Agent<'a> {
    pub(crate) fn new(tools: &'a Arc<Tools>, setup: Setup, history: &'a mut History) -> Self {
        let specs = offered(tools, &setup.caller, history);
        Self {
            tools,
            history,
            compactor: Compactor::new(setup.model.info().context_window),
            specs,
            channel: setup.model.open(),
            setup,
            repeats: Repeats::default(),
            continuations: 0,
            held_back: 0,
            turns: 0,
            tool_calls: 0,
            answer: String::new(),
            earlier_text: String::new(),
        }
    }

    /// Alternates requests and tool calls until the model answers. No delegate of its own outlasts this.
    pub(crate) async fn run(&mut self) -> Result<Finish, Halt> {
        let span = tracing::info_span!(
            "invoke_agent",
            gen_ai.operation.name = "invoke_agent",
            gen_ai.agent.name = self.setup.caller.name(),
            gen_ai.agent.id = self.setup.caller.id(),
        );
        let finish = self.rounds().instrument(span).await;
        let background = &self.setup.inbox.background;
        if finish.is_err() {
            background.abort();
        }
        background.until_all_ended().await;
        let read = self.read_reports();
        finish.and_then(|finish| Ok(read.map(|()| finish)?))
    }

    async fn rounds(&mut self) -> Result<Finish, Halt> {
        let inbox = self.setup.inbox.clone();
        loop {
            let out_of_turns = self.setup.max_turns.is_some_and(|cap| self.turns >= cap);
            if out_of_turns {
                inbox.background.until_all_ended().await;
            }
            // Before steering is read, so that an interrupt hands it back to the user.
            if self.setup.caller.is_cancelled() {
                return Err(Halt::Cancelled);
            }
            self.read_reports()?;
            let steering = std::mem::take(&mut *inbox.steering.lock());
            for content in steering {
                if let Some(why) = self.submit(content).await? {
                    self.record(EventKind::Notice { text: format!("While the agent worked, {why}") })?;
                }
                (self.repeats, self.continuations) = Default::default();
            }
            if out_of_turns {
                self.record(EventKind::Reminder { text: prompts::LAST_TURN.into() })?;
            }
            let (calls, stop) = self.take_turn(out_of_turns).await?;
            if out_of_turns {
                return Ok(Finish::OutOfTurns);
            }
            if calls.is_empty() && stop == Stop::Length && self.continuations < MAX_CONTINUATIONS {
                self.continuations += 1;
                self.record(EventKind::Reminder { text: prompts::GO_ON.into() })?;
                continue;
            }
            self.continuations = 0;
            if calls.is_empty() && inbox.background.is_idle() {
                if self.is_held_back().await? {
                    continue;
                }
                return Ok(Finish::Answered(stop));
            }
            if calls.is_empty() {
                // An interrupt ends the delegates, and so this wait.
                tokio::select! {
                    () = inbox.background.until_report() => continue,
                    () = inbox.until_steered() => continue,
                }
            }
            self.execute(&calls).await;
            if inbox.hand_back.swap(false, Ordering::Relaxed) {
                return Ok(Finish::HandedBack);
            }
            if stop == Stop::Length {
                self.record(EventKind::Reminder { text: prompts::CALLS_CUT.into() })?;
            }
            self.check_progress()?;
        }
    }

    /// Gives the model the reports of the background delegates that have ended unawaited.
    fn read_reports(&mut self) -> Result<(), LogError> {
        let reports = self.setup.inbox.background.take_reports(|_| true);
        reports.into_iter().try_for_each(|report| self.record(report.into()))
    }

    /// Warns, and then stops, a model that is getting nowhere.
    fn check_progress(&mut self) -> Result<(), Halt> {
        let is_stuck = |(_, failures): &(&String, &u32)| **failures >= MAX_EDIT_FAILURES;
        if let Some((path, _)) = self.setup.caller.activity().edit_failures.iter().find(is_stuck) {
            return Err(Halt::StuckEditing(path.clone()));
        }
        match self.repeats.end_round() {
            None => Ok(()),
            Some(Verdict::Tell(tool)) => Ok(self.record(EventKind::Reminder { text: prompts::repeating(&tool) })?),
            Some(Verdict::Stop(tool)) => Err(Halt::Repeating(tool)),
        }
    }

    /// Adjacent `Task` calls run side by side. All else runs in order.
    async fn execute(&mut self, calls: &[ToolCall]) {
        self.tool_calls += calls.len() as u32;
        let is_task = |call: &ToolCall| call.name.eq_ignore_ascii_case(TASK);
        for batch in calls.chunk_by(|one, next| is_task(one) && is_task(next)) {
            let outcomes = join_all(batch.iter().map(|call| self.tools.execute(&self.setup.caller, call))).await;
            for (call, outcome) in batch.iter().zip(outcomes) {
                self.repeats.note(call, &outcome);
                self.history.add_result(&call.id, outcome);
            }
        }
        if calls.iter().any(|call| call.name.eq_ignore_ascii_case(LOAD_TOOLS)) {
            self.specs = offered(self.tools, &self.setup.caller, self.history);
        }
    }

    /// Starts a prompt or a brief, after giving a result to any call that a crash left open.
    pub(crate) fn begin(&mut self, content: Vec<Content>) -> Result<(), LogError> {
        self.repair()?;
        self.record(EventKind::User { content })
    }

    pub(crate) fn repair(&mut self) -> Result<(), LogError> {
        let events = [self.history.repairs(), self.history.take_missed_reports()].concat();
        events.into_iter().try_for_each(|event| self.record(event))
    }

    /// Logs an event, then lets it shape the conversation.
    pub(crate) fn record(&mut self, event: EventKind) -> Result<(), LogError> {
        self.setup.caller.emit(event.clone())?;
        self.history.apply(event);
        Ok(())
    }

    fn note_text(&mut self, parts: &[Part]) {
        const KEPT_BYTES: usize = 64 << 10;
        if self.continuations > 0 {
            return self.answer.push_str(&Part::joined(parts));
        }
        let previous = std::mem::replace(&mut self.answer, Part::joined(parts));
        if !previous.trim().is_empty() {
            self.earlier_text += &previous;
            self.earlier_text += "\n\n";
            let excess = self.earlier_text.len().saturating_sub(KEPT_BYTES);
            self.earlier_text.drain(..self.earlier_text.ceil_char_boundary(excess));
        }
    }

    /// The size of the part of each request that compaction cannot shrink.
    pub(crate) fn fixed_bytes(&self) -> usize {
        let tools = self.specs.iter().map(|spec| spec.name.len() + spec.description.len() + spec.schema.len());
        self.setup.system.len() + tools.sum::<usize>()
    }
}

/// The tools that the model is sent.
fn offered(tools: &Tools, caller: &Caller, history: &History) -> Vec<ToolSpec> {
    let mut specs = on_demand::offered(tools.specs(caller), history.loaded_tools());
    for spec in &mut specs {
        if let Some(completed) = schema::completed(&spec.schema) {
            spec.schema = completed;
        }
    }
    specs
}

/// Runs `work` to its end. If `trigger` comes first, `cancel` fires, and `work` is left to wind down.
pub(crate) async fn cancelled_by<T>(
    trigger: impl Future<Output = ()>,
    cancel: &CancellationToken,
    work: impl Future<Output = T>,
) -> T {
    let mut work = Box::pin(work);
    tokio::select! {
        biased;
        () = trigger => cancel.cancel(),
        done = &mut work => return done,
    }
    work.await
}
