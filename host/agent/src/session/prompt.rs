//! One prompt, from the user's words to its result.

use std::sync::Arc;

use remit_protocol::{Content, ErrorKind, EventKind, Mode, RunResult, RunStatus, Stop};
use remit_tools::{Activity, Caller};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{Session, SessionError, outlasting};
use crate::agent::{Agent, Finish, Halt, Setup, cancelled_by};
use crate::budget::{Budget, Limits};
use crate::delegation::Parent;
use crate::history::History;
use crate::instructions::Nested;
use crate::modes::Stage;
use crate::names::TASK;
use crate::prompts;

const MAX_ANSWER_REPAIRS: u32 = 2;
const MAX_GOAL_REMINDERS: u32 = 5;

type Check = Box<dyn Fn(&str) -> Result<String, String> + Send + Sync>;

/// What the user asks for. Text converts into one.
pub struct Prompt {
    content: Vec<Content>,
    cancel: CancellationToken,
    check: Option<Check>,
}

impl Prompt {
    /// The user's words first, then any attachments.
    pub fn new(content: Vec<Content>) -> Self {
        Self { content, cancel: CancellationToken::new(), check: None }
    }

    /// Interrupts the prompt when `cancel` fires, even if that is before it has begun.
    pub fn cancelled_by(mut self, cancel: CancellationToken) -> Self {
        self.cancel = cancel;
        self
    }

    /// Tells the model `requirement`, and passes its final answer through `check`, which returns the answer to use or
    /// what is wrong with it. The model gets two tries at repair before the prompt fails.
    pub fn checked(
        mut self,
        requirement: &str,
        check: impl Fn(&str) -> Result<String, String> + Send + Sync + 'static,
    ) -> Self {
        match self.content.first_mut() {
            Some(Content::Text { text }) => text.extend(["\n\n", requirement]),
            _ => self.content.insert(0, Content::text(requirement)),
        }
        self.check = Some(Box::new(check));
        self
    }
}

impl<T: Into<String>> From<T> for Prompt {
    fn from(text: T) -> Self {
        Self::new(vec![Content::text(text)])
    }
}

/// Why a prompt has no answer to give.
struct Failure(RunStatus, String);

impl From<Halt> for Failure {
    fn from(halt: Halt) -> Self {
        let status = match halt {
            Halt::Cancelled => RunStatus::Interrupted,
            Halt::OverBudget(_) => RunStatus::OverBudget,
            Halt::Provider(ref error) if error.kind == ErrorKind::Refused => RunStatus::Refused,
            _ => RunStatus::Failed,
        };
        Self(status, halt.to_string())
    }
}

impl From<SessionError> for Failure {
    fn from(error: SessionError) -> Self {
        Self(RunStatus::Failed, error.to_string())
    }
}

impl Session {
    /// Runs one prompt to its end. A second call waits for the first. The result is also the last event.
    /// Dropping the future interrupts the prompt, which then winds down by itself.
    pub async fn prompt(&self, prompt: impl Into<Prompt>) -> RunResult {
        let (session, prompt) = (self.clone(), prompt.into());
        let mut history = self.0.conversation.clone().lock_owned().await;
        let cancel = self.start_running();
        outlasting(cancel.clone(), async move { session.run_prompt(&mut history, prompt, cancel).await }).await
    }

    async fn run_prompt(&self, history: &mut History, prompt: Prompt, cancel: CancellationToken) -> RunResult {
        let budget = self.0.budget.within(Limits::default());
        *self.0.main.activity() = Activity::default();
        self.tools().consent().take_went_unasked();
        self.tools().journal().begin_prompt(&Content::joined(prompt.content.get(..1).unwrap_or_default()));

        let mut text = String::new();
        let span = tracing::info_span!("session", gen_ai.conversation.id = self.id());
        let conversation = self.converse(history, &prompt, &budget, &cancel, &mut text).instrument(span);
        let ended = cancelled_by(prompt.cancel.cancelled(), &cancel, conversation).await;
        self.0.controls.lock().running = None;
        self.0.negotiation.set(Stage::Idle);

        let unseen = self.end_changes().await;
        let mut changed = std::mem::take(&mut self.0.main.activity().touched);
        changed.extend(unseen);
        let Failure(status, error) = match (self.0.shared.recorder.failure(), ended) {
            (Some(failure), _) => Failure(RunStatus::Failed, failure.to_string()),
            (None, Err(failure)) => failure,
            (None, Ok(())) if self.tools().consent().take_went_unasked() => {
                Failure(RunStatus::NeedsApproval, "something was denied because nobody could be asked".into())
            }
            (None, Ok(())) => Failure(RunStatus::Completed, String::new()),
        };
        let (session_id, error) = (self.id().into(), (status != RunStatus::Completed).then_some(error));
        let result = RunResult {
            status,
            text,
            session_id,
            usage: budget.spent(),
            error,
            files_changed: Vec::from_iter(changed),
        };
        let _ = self.0.main.emit(EventKind::Result(result.clone()));
        result
    }

    /// Runs the loop until there is nothing left to ask of the model. `text` always holds its latest answer.
    async fn converse(
        &self,
        history: &mut History,
        prompt: &Prompt,
        budget: &Budget,
        cancel: &CancellationToken,
        text: &mut String,
    ) -> Result<(), Failure> {
        let mut agent = self.main_agent(history, budget, cancel).await?;
        agent.start_session().await;
        let tools = self.tools().clone();
        let undone = tokio::task::spawn_blocking(move || tools.journal().take_news()).await.unwrap_or_default();
        let here = &self.0.shared.recorder.place.workspace;
        let moved = agent.history.former_workspace().filter(|from| from != here).map(|from| prompts::moved(from, here));
        for text in moved.into_iter().chain(undone).chain(self.news_of_drafts().await) {
            agent.repair().and_then(|()| agent.record(EventKind::Reminder { text })).map_err(Halt::from)?;
        }
        if let Some(why) = agent.submit(prompt.content.clone()).await? {
            return Err(Failure(RunStatus::Failed, why));
        }
        let negotiation = &self.0.negotiation;
        let (mut repairs, mut goal_reminders) = (0, 0);
        loop {
            let finish = agent.run().await;
            *text = std::mem::take(&mut agent.answer);
            let reminder = match (finish?, negotiation.stage()) {
                (Finish::HandedBack, Stage::Unapproved(proposal)) => {
                    *text = proposal;
                    return Ok(());
                }
                (Finish::HandedBack, _) => {
                    self.0.controls.lock().mode = Mode::Agent;
                    let turns = agent.turns;
                    agent = self.main_agent(agent.history, budget, cancel).await?;
                    agent.turns = turns;
                    continue;
                }
                (Finish::OutOfTurns, _) => {
                    let why = "the agent used all its turns; continue the session to give it more";
                    return Err(Failure(RunStatus::OutOfTurns, why.into()));
                }
                _ if !self.0.inbox.steering.lock().is_empty() => continue,
                (Finish::Answered(Stop::Length), _) => {
                    let why = "the model's output limit cut its reply short each time; ask for less at once";
                    return Err(Failure(RunStatus::Truncated, why.into()));
                }
                (Finish::Answered(Stop::Refusal), _) => {
                    return Err(Failure(RunStatus::Refused, "the model would not answer".into()));
                }
                _ if let Some(reminder) = negotiation.reminder() => {
                    spend_try(
                        &mut goal_reminders,
                        MAX_GOAL_REMINDERS,
                        "the agent stopped before the goal was verified",
                    )?;
                    reminder
                }
                _ => match prompt.check.as_ref().map(|check| check(text)) {
                    Some(Ok(checked)) => {
                        *text = checked;
                        return Ok(());
                    }
                    Some(Err(fault)) => {
                        spend_try(
                            &mut repairs,
                            MAX_ANSWER_REPAIRS,
                            &format!("the answer is still not valid: {fault}"),
                        )?;
                        format!("Your answer was not accepted: {fault}\nSend the corrected answer and nothing else.")
                    }
                    None => return Ok(remark_on(text, &mut agent)?),
                },
            };
            agent.record(EventKind::Reminder { text: reminder }).map_err(Halt::from)?;
        }
    }

    /// Shortens the conversation now, and returns whether there was anything to shorten.
    pub async fn compact(&self) -> Result<bool, SessionError> {
        self.compact_with("").await
    }

    /// Like [`Self::compact`], with the user's `instructions` for the summary, such as what it must keep.
    pub async fn compact_with(&self, instructions: &str) -> Result<bool, SessionError> {
        let mut history = self.0.conversation.lock().await;
        let cancel = self.start_running();
        let mut agent = self.main_agent(&mut history, &self.0.budget, &cancel).await?;
        agent.compact_now(instructions).await.map_err(|halt| SessionError::Halted(halt.to_string()))
    }

    /// Adds a command that the user ran, and its output, to the conversation. It waits for a running prompt.
    pub async fn add_user_command(
        &self,
        command: &str,
        output: &str,
        exit_code: Option<i32>,
    ) -> Result<(), SessionError> {
        let mut history = self.0.conversation.lock().await;
        let ran = EventKind::UserCommand { command: command.into(), output: output.into(), exit_code };
        for event in history.repairs().into_iter().chain([ran]) {
            self.0.main.emit(event.clone())?;
            history.apply(event);
        }
        Ok(())
    }

    fn start_running(&self) -> CancellationToken {
        self.0.controls.lock().running.insert(self.0.shared.recorder.alive.child_token()).clone()
    }

    /// The main agent, with the mode, model, catalog and instructions as they are now.
    async fn main_agent<'a>(
        &'a self,
        history: &'a mut History,
        budget: &Budget,
        cancel: &CancellationToken,
    ) -> Result<Agent<'a>, SessionError> {
        let (mode, model) = {
            let controls = self.0.controls.lock();
            (controls.mode, controls.model.clone().ok_or(SessionError::NoModel)?)
        };
        model.load();
        cancel.run_until_cancelled(self.prepare()).await;
        let roster = self.roster(mode).await?;
        let caller = self.main_in(mode, &roster, &[]).cancelled_by(cancel.clone());
        let (info, overview) = (model.info(), roster.surroundings.overview.clone());
        let settings = EventKind::Settings { model: info.id(), context_window: info.context_window, mode, overview };
        self.announce(&caller, settings, &roster.warnings);
        let system = roster.surroundings.main_prompt(mode, caller.grant().has_tool(TASK), &self.0.own_words);
        let given = roster.surroundings.sources().chain(history.instruction_sources());
        let caller = caller.clone().guided_by(Arc::new(Nested::new(self.tools(), &caller, given)));
        let inbox = Some(self.0.inbox.clone());
        let parent = Parent { roster, model: model.clone(), budget: budget.clone(), delegates: None, inbox };
        let setup = Setup {
            caller: parent.empower(caller),
            inbox: self.0.inbox.clone(),
            model,
            fallbacks: self.0.shared.models.resolve_fallbacks(&self.0.shared.models.fallbacks),
            system,
            thinking: self.thinking(),
            budget: budget.clone(),
            max_turns: self.0.shared.max_turns,
            idle_timeout: None,
            cache_key: self.id().into(),
        };
        Ok(Agent::new(self.tools(), setup, history))
    }

    fn announce(&self, caller: &Caller, settings: EventKind, warnings: &[String]) {
        let mut controls = self.0.controls.lock();
        let mut events = Vec::from_iter(
            (controls.announced.replace(settings.clone()).as_ref() != Some(&settings)).then_some(settings),
        );
        let fresh = warnings.iter().filter(|warning| controls.warned.insert((*warning).clone()));
        events.extend(fresh.map(|text| EventKind::Notice { text: text.clone() }));
        drop(controls);
        for event in events {
            // If the log fails, so does recording the prompt, which comes next.
            let _ = caller.emit(event);
        }
    }
}

fn spend_try(used: &mut u32, allowed: u32, otherwise: &str) -> Result<(), Failure> {
    *used += 1;
    if *used > allowed { Err(Failure(RunStatus::Failed, otherwise.into())) } else { Ok(()) }
}

fn remark_on(answer: &str, agent: &mut Agent<'_>) -> Result<(), Halt> {
    if answer.trim().is_empty() {
        agent.record(EventKind::Notice { text: "The model ended its turn with no answer.".into() })?;
    }
    Ok(())
}
