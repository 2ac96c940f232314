//! One delegate, from its `Task` call to its result. However it ends, that end is only a tool result.

use std::path::PathBuf;
use std::sync::Arc;

use remit_protocol::{
    Attribution, Code, Content, DelegateResult, DelegateStatus, Event, EventKind, Stop, ToolError, ToolOutcome,
};
use remit_tools::draft::Draft;
use remit_tools::{Call, Claim};
use tokio_util::sync::CancellationToken;

use super::background::Controls;
use super::lanes::Enrolment;
use super::report::{self, Ending, FinishedRun};
use super::{Arguments, Parent, Report, Shared, delegate_caller, isolated, owned_paths};
use crate::agent::{Agent, Finish, Halt, Inbox, Setup, cancelled_by};
use crate::budget::Limits;
use crate::catalog::Definition;
use crate::history::History;
use crate::instructions::Nested;
use crate::log::{AgentLog, StoreError};

/// A delegate that has been admitted and queued. While this lives, its id and what it owns are taken.
struct Delegate {
    call: Call,
    shared: Arc<Shared>,
    definition: Definition,
    brief: String,
    is_nested: bool,
    is_background: bool,
    /// Its own. One that it shares with its parent is not this.
    draft: Option<Arc<Draft>>,
    setup: Setup,
    history: History,
    log: Arc<AgentLog>,
    /// Fires when its parent stops it.
    dismiss: CancellationToken,
    enrolment: Enrolment,
    claim: Claim,
}

pub(super) async fn delegate(
    call: &Call,
    parent: &Parent,
    definition: &Definition,
    arguments: Arguments,
) -> Result<ToolOutcome, ToolError> {
    let inbox = parent.inbox.as_ref().filter(|_| arguments.background == Some(true));
    let delegate = admit(call, parent, definition, arguments, inbox.is_some()).await?;
    let Some(inbox) = inbox else { return Ok(report::outcome(run(delegate).await)) };

    let caller = &delegate.setup.caller;
    let (id, name) = (caller.id().to_owned(), &definition.name);
    let controls = Controls { abort: caller.cancellation().clone(), dismiss: delegate.dismiss.clone() };
    inbox.background.start(id.clone(), controls, run(delegate));
    let mut outcome = ToolOutcome::ok(format!(
        "[id {id}, agent {name}, running in the background]\nGo on with other work. You get its report when it ends."
    ));
    outcome.details.background = Some(id);
    Ok(outcome)
}

async fn admit(
    call: &Call,
    parent: &Parent,
    definition: &Definition,
    arguments: Arguments,
    is_background: bool,
) -> Result<Delegate, ToolError> {
    let (roster, shared) = (&parent.roster, &parent.roster.shared);
    let model = roster.model(definition, &parent.model)?;
    let budget = parent.budget.within(Limits { max_cost: definition.max_cost, max_tokens: None });
    budget
        .admit(model.info())
        .map_err(|why| ToolError::new(Code::Unavailable, format!("{} was not started: {why}", definition.name)))?;

    let resume = arguments.resume.clone().filter(|id| !id.is_empty());
    let id = resume.clone().unwrap_or_else(|| shared.lanes.new_id(&definition.slug()));
    let busy = || ToolError::new(Code::Conflict, format!("{id} is still running. Wait for its report."));
    let enrolment = shared.lanes.enrol(&id).ok_or_else(busy)?;
    let nested = parent.delegates.is_some();
    let attribution = Attribution {
        agent_id: id.clone(),
        agent_name: definition.name.clone(),
        parent_tool_call_id: call.id().into(),
        parent_agent_id: nested.then(|| call.caller().id().to_string()),
    };
    let StartingPoint { log, history, ownership, had_draft } = match resume {
        Some(_) => reopen(call, parent, attribution).await?,
        None => StartingPoint {
            log: shared.recorder.create(Some(attribution)),
            history: History::default(),
            ownership: vec![],
            had_draft: false,
        },
    };

    // What a reader's commands write is discarded anyway.
    let needs_draft = definition.tools.writes() && (had_draft || definition.is_isolated || arguments.asks_for_draft());
    let draft = if needs_draft { Some(open_draft(call, shared, &id).await?) } else { None };

    // A resumed worker keeps its bounds unless it is given new ones. A reader has nothing to own.
    let wanted = if arguments.ownership.is_empty() { &ownership } else { &arguments.ownership };
    let owned = if definition.tools.writes() { owned_paths(call.workspace(), wanted)? } else { vec![] };
    let claim = call.tools().claim(&id, if needs_draft { &[] } else { &owned })?;
    let ownership = shown(&owned);

    let delegates = !nested && definition.delegates.iter().any(|name| roster.catalog.get(name).is_some());
    let mut caller =
        delegate_caller(call.tools(), call.caller(), &id, definition, &owned, delegates).logging_to(log.clone());
    if let Some(draft) = &draft {
        caller = isolated(&caller, draft.clone());
    }
    let inbox = Arc::<Inbox>::default();
    if delegates {
        let parent = Parent {
            roster: roster.clone(),
            model: model.clone(),
            budget: budget.clone(),
            delegates: Some(definition.delegates.clone()),
            inbox: Some(inbox.clone()),
        };
        caller = parent.empower(caller);
    }
    let mut nested_instructions = None;
    if definition.project_instructions {
        let guide =
            Nested::new(call.tools(), &caller, roster.surroundings.sources().chain(history.instruction_sources()));
        nested_instructions = Some(guide.read(&owned).await);
        caller = caller.guided_by(Arc::new(guide));
    }
    let setup = Setup {
        caller: caller.clone(),
        inbox,
        system: roster.surroundings.delegate_prompt(
            &definition.body,
            &ownership,
            needs_draft,
            nested_instructions.as_deref(),
        ),
        thinking: definition.thinking.or(*shared.thinking.lock()),
        budget,
        max_turns: definition.max_turns,
        idle_timeout: Some(definition.idle_timeout),
        cache_key: format!("{}-{id}", shared.recorder.session),
        model: model.clone(),
        fallbacks: roster.fallbacks(definition),
    };
    let queued = EventKind::DelegateQueued {
        description: arguments.description,
        model: model.info().id(),
        ownership,
        background: is_background,
        draft: needs_draft,
    };
    caller.emit(queued).map_err(|error| ToolError::new(Code::Failed, format!("{id} was not started: {error}")))?;
    Ok(Delegate {
        call: call.clone(),
        shared: shared.clone(),
        definition: definition.clone(),
        brief: arguments.task,
        is_nested: nested,
        is_background,
        draft,
        setup,
        history,
        log,
        dismiss: CancellationToken::new(),
        enrolment,
        claim,
    })
}

async fn run(delegate: Delegate) -> DelegateResult {
    let Delegate { call, shared, definition, setup, mut history, log, dismiss, enrolment, claim, .. } = delegate;
    let (caller, budget) = (setup.caller.clone(), setup.budget.clone());
    let mut agent = Agent::new(call.tools(), setup, &mut history);

    let mut lane = None;
    let mut out_of_time = false;
    let work = async {
        lane = caller.cancellation().run_until_cancelled(shared.lanes.acquire(delegate.is_nested)).await.flatten();
        if lane.is_some() {
            agent.record(EventKind::DelegateStarted)?;
        }
        // Also if it never starts, so that it has its brief when it is resumed.
        agent.begin(vec![Content::text(delegate.brief)])?;
        lane.as_ref().ok_or(Halt::Cancelled)?;
        let deadline = async {
            tokio::time::sleep(definition.max_duration).await;
            out_of_time = true;
        };
        cancelled_by(deadline, caller.cancellation(), agent.run()).await
    };
    let stopped = async {
        dismiss.run_until_cancelled(enrolment.stop.cancelled()).await;
    };
    let finish = cancelled_by(stopped, caller.cancellation(), work).await;
    call.tools().release(&caller).await;
    drop((lane, claim));

    let ending = match finish {
        Err(Halt::Cancelled) if out_of_time => Ending::because(
            DelegateStatus::TimedOut,
            "max_duration",
            format!("it ran for {} s", definition.max_duration.as_secs()),
        ),
        Err(Halt::Cancelled) if enrolment.stop.is_cancelled() => {
            Ending::because(DelegateStatus::Stopped, "stopped", "the user stopped it; do not restart it unasked")
        }
        Err(Halt::Cancelled) if dismiss.is_cancelled() => {
            Ending::because(DelegateStatus::Stopped, "stopped", "you stopped it")
        }
        finish => ending(finish, &agent.answer),
    };
    let activity = std::mem::take(&mut *caller.activity());
    let draft = delegate.draft;
    if draft.is_none() {
        call.caller().activity().touched.extend(activity.touched.iter().cloned());
    }
    let text = match ending.status {
        DelegateStatus::Completed | DelegateStatus::Truncated if !agent.answer.trim().is_empty() => agent.answer,
        _ => agent.earlier_text + &agent.answer,
    };
    let (turns, tool_calls, usage) = (agent.turns, agent.tool_calls, budget.spent());
    let (id, agent) = (caller.id().into(), definition.name.clone());
    let result =
        report::result(&call, FinishedRun { id, agent, ending, text, turns, tool_calls, usage, activity, draft }).await;
    if delegate.is_background {
        // If the log fails, the sink ends the run.
        let _ = caller.emit(EventKind::DelegateEnded { result: Box::new(result.clone()) });
    }
    log.close();
    result
}

fn ending(finish: Result<Finish, Halt>, answer: &str) -> Ending {
    use DelegateStatus::*;
    let halt = match finish {
        Ok(Finish::OutOfTurns) => return Ending::because(Truncated, "max_turns", "it used all its turns"),
        Ok(Finish::Answered(Stop::Refusal)) => return Ending::because(Failed, "refusal", "the model refused"),
        Ok(Finish::Answered(Stop::Length)) => {
            return Ending::because(Truncated, "max_output", "the model's output limit cut it short");
        }
        Ok(_) if answer.trim().is_empty() => {
            return Ending::because(Failed, "empty_report", "its final message was empty");
        }
        Ok(_) => return Ending { status: Completed, cause: None },
        Err(halt) => halt,
    };
    let (status, code) = match halt {
        Halt::Cancelled => (Aborted, "aborted"),
        Halt::Idle(_) => (TimedOut, "idle_timeout"),
        Halt::OverBudget(_) => (OverBudget, "over_budget"),
        Halt::Provider(_) => (Failed, "provider_error"),
        Halt::Log(_) => (Failed, "log_error"),
        Halt::StuckEditing(_) => (Failed, "edit_failures"),
        Halt::Repeating(_) => (Failed, "repeating"),
        Halt::ContextFull => (Failed, "context_full"),
    };
    Ending::because(status, code, halt.to_string())
}

fn shown(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|path| if path.as_os_str().is_empty() { ".".into() } else { path.display().to_string() }).collect()
}

/// What a delegate starts from.
struct StartingPoint {
    log: Arc<AgentLog>,
    history: History,
    ownership: Vec<String>,
    had_draft: bool,
}

async fn open_draft(call: &Call, shared: &Shared, id: &str) -> Result<Arc<Draft>, ToolError> {
    let (drafts, id) = (shared.drafts.clone(), id.to_owned());
    let open = move |_: &Call| drafts.open(&id).map_err(|error| ToolError::io(format!("The draft of {id}"), &error));
    call.blocking(open).await
}

async fn reopen(call: &Call, parent: &Parent, attribution: Attribution) -> Result<StartingPoint, ToolError> {
    let recorder = parent.roster.shared.recorder.clone();
    call.blocking(move |_| {
        let Attribution { agent_id: id, agent_name: name, parent_agent_id, .. } = attribution.clone();
        let unknown = || {
            ToolError::new(
                Code::NotFound,
                format!("You started no {name} with the id {id}. Omit `resume` to start one."),
            )
        };
        let (mut history, mut ownership, mut is_ours, mut had_draft) = (History::default(), vec![], false, false);
        let replay = |Event { kind, delegate, .. }| match kind {
            EventKind::Session { .. } => {
                is_ours = delegate.is_some_and(|was| was.agent_name == name && was.parent_agent_id == parent_agent_id);
            }
            EventKind::DelegateQueued { ownership: owned, draft, .. } => (ownership, had_draft) = (owned, draft),
            kind => history.apply(kind),
        };
        match recorder.reopen(Some(attribution), replay) {
            Ok(log) if is_ours => {
                history.recall_reports(|id| Report::recall(&*recorder.store, &recorder.session, id).into());
                Ok(StartingPoint { log, history, ownership, had_draft })
            }
            Ok(_) | Err(StoreError::NotFound(_) | StoreError::Busy(_)) => Err(unknown()),
            Err(error) => Err(ToolError::new(Code::Failed, format!("{id} cannot be resumed: {error}"))),
        }
    })
    .await
}
