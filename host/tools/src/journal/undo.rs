//! Going back: choosing what to reverse, and checking each path.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use rayon::prelude::*;
use remit_protocol::{FileDiff, Omission, Rule};
use remit_sandbox::Workspace;
use remit_sandbox::workspace::walk::Kind;

use super::history::{self, Logged, Span};
use super::plan::{Action, Item, Plan, Status};
use super::restore::spare_last_copies;
use super::state::{Observed, State};
use super::store::{Cause, Record, Store};
use super::{Journal, MAX_STEP_BYTES, end_abandoned_step};
use crate::files::{diff, text};

const MAX_DIFF_BYTES: usize = 1 << 20;
const CANNOT_BE_KEPT: &str = "what it holds now is too large or unreadable to keep; move that away, and undo again";

/// What to roll back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    /// The latest prompt that changed something and is not undone.
    Last,
    /// The prompt with this [`Prompt::number`], or what an earlier undo left of it.
    Prompt(u64),
    /// All that the agent with this id did.
    Agent(String),
    /// Every prompt that made its first change at this time or later, as one step.
    Since(SystemTime),
    /// The latest undo.
    Redo,
}

/// What to do about changes that may be the user's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unconfirmed {
    /// The user agreed to roll them back.
    Include,
    /// Leave them as they are.
    Leave,
}

/// A prompt that changed something and is not undone.
#[derive(Clone, Debug)]
pub struct Prompt {
    /// Its number in the store. Undos take numbers too.
    pub number: u64,
    /// The start of its text, safe for a terminal.
    pub title: String,
    /// When its first change was made.
    pub time: SystemTime,
    /// How many paths it changed.
    pub paths: usize,
    /// The ids of the agents that changed them.
    pub agents: BTreeSet<String>,
}

/// An undo that could not be planned or begun.
#[derive(Debug, thiserror::Error)]
pub enum UndoError {
    /// The selection covers no change.
    #[error("{0}")]
    Nothing(String),
    /// A prompt is still at work.
    #[error("a prompt of this session is still running; undo once it has ended")]
    Busy,
    /// The store cannot be read or written.
    #[error("the undo store cannot be used: {0}")]
    Store(#[from] io::Error),
}

impl Journal {
    /// The prompts that can be undone, oldest first. This blocks, as do the methods below.
    pub fn prompts(&self, workspace: &Workspace) -> Result<Vec<Prompt>, UndoError> {
        let Some(store) = self.existing()? else { return Ok(vec![]) };
        end_abandoned_step(workspace, &store)?;
        let prompt = |step: &Logged| Prompt {
            number: step.number,
            title: step.title.clone(),
            time: step.time,
            paths: history::spans(&[step], None).len(),
            agents: agents_in([step]),
        };
        Ok(history::steps(&store)?.iter().filter(|step| step.is_standing_prompt()).map(prompt).collect())
    }

    /// What rolling back `selection` would do. The workspace is not changed.
    pub fn preview(&self, workspace: &Workspace, selection: &Selection) -> Result<Plan, UndoError> {
        let steps = self.idle_store(workspace)?.map_or(Ok(vec![]), |store| history::steps(&store))?;
        let prompts = || steps.iter().filter(|step| step.is_standing_prompt());
        let of_prompt =
            |step: &Logged| plan(workspace, &[step], None, step.subject(), Cause::Undo { of: Some(step.number) });
        let of_undo = |step: &Logged| plan(workspace, &[step], None, step.subject(), Cause::Redo { of: step.number });
        let (plan, otherwise) = match selection {
            Selection::Last => (prompts().rev().find_map(of_prompt), "nothing to undo in this session".into()),
            Selection::Prompt(number) => {
                let chosen = steps.iter().find(|step| step.number == *number && step.cause == Cause::Prompt);
                (chosen.and_then(of_prompt), format!("nothing to undo in prompt {number}"))
            }
            Selection::Agent(id) => {
                let (steps, subject) = (Vec::from_iter(prompts()), format!("the work of {id}"));
                let known = Vec::from_iter(agents_in(prompts())).join(", ");
                let known = if known.is_empty() { "no agent" } else { &known };
                let otherwise = format!("nothing to undo for {id}; changes are recorded for {known}");
                (plan(workspace, &steps, Some(id), subject, Cause::Undo { of: None }), otherwise)
            }
            Selection::Since(time) => {
                let steps = Vec::from_iter(prompts().skip_while(|step| step.time < *time));
                let from = steps.first().map(|step| step.number);
                let since = |from| {
                    plan(workspace, &steps, None, format!("the changes from prompt {from} on"), Cause::Rewind { from })
                };
                (from.and_then(since), "nothing has changed since".into())
            }
            Selection::Redo => {
                let mut undos = steps.iter().rev().filter(|step| {
                    !step.is_reversed && matches!(step.cause, Cause::Undo { .. } | Cause::Rewind { .. })
                });
                (undos.find_map(of_undo), "nothing to redo in this session".into())
            }
        };
        plan.ok_or(UndoError::Nothing(otherwise))
    }

    /// The changes that `plan` would roll back, as a unified diff from the old content to the present. It is cut at
    /// 1 MiB, and holds the files' own text, so pass it through [`visible`](remit_protocol::text::visible).
    pub fn diff(&self, plan: &Plan) -> Result<String, UndoError> {
        Ok(FileDiff::unified(&self.diffs(plan)?))
    }

    /// Like [`Self::diff`], file by file.
    pub fn diffs(&self, plan: &Plan) -> Result<Vec<FileDiff>, UndoError> {
        let store = self.store()?;
        let (mut diffs, mut room) = (Vec::new(), MAX_DIFF_BYTES);
        for item in plan.items.iter().filter(|item| !item.is_secret && !matches!(item.status, Status::Failed(_))) {
            let now = Observed::at(&item.target)?;
            let sides = (text_of(&item.goal, || item.kept_content(&store)), text_of(&now.state, || now.bytes));
            let diff = match sides {
                (Some(None), Some(None)) => continue,
                (Some(old), Some(new)) if old == new => FileDiff::omitted(&item.path, Omission::OnlyMode),
                (Some(old), Some(new)) => diff::between(&item.path, old.as_deref(), new.as_deref(), room),
                _ => FileDiff::omitted(&item.path, Omission::TooLarge),
            };
            room = room.saturating_sub(diff.size());
            let is_last = diff.omission == Some(Omission::Cut);
            diffs.push(diff);
            if is_last {
                break;
            }
        }
        Ok(diffs)
    }

    /// When a prompt's changes or an undo were last recorded. `None` if none is.
    pub fn last_written(&self) -> Option<SystemTime> {
        self.store().ok().filter(|store| store.numbers().is_ok_and(|steps| !steps.is_empty()))?.last_written().ok()
    }

    pub(super) fn store(&self) -> io::Result<Store> {
        Store::open_ambient(self.folder.as_deref().ok_or(io::ErrorKind::NotFound)?)
    }

    /// The store, once a prompt that was cut short is ended. What a running one has changed is not yet known, so no plan
    /// could be right.
    pub(super) fn idle_store(&self, workspace: &Workspace) -> Result<Option<Store>, UndoError> {
        let Some(store) = self.existing()? else { return Ok(None) };
        // Nothing can be judged while a transaction is half made.
        self.pending(workspace)?.recover(workspace)?;
        if end_abandoned_step(workspace, &store)? { Ok(Some(store)) } else { Err(UndoError::Busy) }
    }

    /// The store, if anything was ever recorded.
    fn existing(&self) -> io::Result<Option<Store>> {
        match self.store() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            store => store.map(Some),
        }
    }
}

fn agents_in<'a>(steps: impl IntoIterator<Item = &'a Logged>) -> BTreeSet<String> {
    let agent = |record: &Record| match record {
        Record::Change(change) | Record::Found(change) => Some(change.agent.clone()),
        _ => None,
    };
    steps.into_iter().flat_map(|step| &step.records).filter_map(agent).collect()
}

/// `None` if every path already holds what it held before.
fn plan(workspace: &Workspace, steps: &[&Logged], agent: Option<&str>, subject: String, cause: Cause) -> Option<Plan> {
    let spans = history::spans(steps, agent).into_par_iter();
    let mut items: Vec<_> = spans.filter_map(|(path, span)| item(workspace, &path, span, agent.is_some())).collect();
    items.sort_by(|one, other| one.target.absolute().cmp(other.target.absolute()));
    // What an undo replaces must fit in the store too, or the undo could not be undone.
    let mut room = MAX_STEP_BYTES;
    for item in items.iter_mut().filter(|item| matches!(item.status, Status::Ready | Status::Unconfirmed)) {
        match room.checked_sub(item.found.filter(|now| now.kind() == Kind::File).map_or(0, |now| now.size)) {
            Some(left) => room = left,
            None => item.status = Status::NotUndoable,
        }
    }
    spare_last_copies(&mut items);
    let mut records = steps.iter().flat_map(|step| &step.records);
    let misses_commands = agent.is_none() && records.any(|record| matches!(record, Record::NoBaseline));
    (!items.is_empty() || misses_commands).then_some(Plan { subject, items, misses_commands, cause })
}

fn item(workspace: &Workspace, path: &Path, span: Span, is_for_one_agent: bool) -> Option<Item> {
    let target = workspace.unchecked(path);
    let denial = workspace.to_write(&target).err();
    let is_secret = denial.as_ref().is_some_and(|denial| denial.rule == Some(Rule::SecretFile));
    // The store holds the content only of files that an agent was allowed to change.
    let is_barred = denial.is_some() && !(is_secret && span.states.iter().any(|state| state.hash().is_some()));
    let looked = if is_barred { target.stamp().map(Observed::unread) } else { Observed::at(&target) };
    let (found, state) = looked.as_ref().map_or((None, State::Absent), |now| (now.stamp, now.state.clone()));
    let is_unread = |state: &State| matches!(state, State::Unread { .. });
    // The user has been told to move away what could not be kept for a redo.
    let is_as_left = span.states.contains(&state) || (state == State::Absent && span.states.iter().any(is_unread));
    let status = match &looked {
        Err(error) => Status::Failed(error.to_string()),
        Ok(_) if state == span.origin || (span.origin == State::ELSEWHERE && state == State::Absent) => return None,
        Ok(_) if is_barred || is_unread(&span.origin) => Status::NotUndoable,
        Ok(_) if !is_as_left || (span.is_mixed && is_for_one_agent) => Status::Conflict,
        Ok(_) if span.origin.hash().is_some() && span.kept.is_none() => Status::NotUndoable,
        Ok(_) if is_unread(&state) && span.origin == State::Absent => Status::NotUndoable,
        Ok(_) if is_unread(&state) => Status::Failed(CANNOT_BE_KEPT.into()),
        Ok(_) if span.is_mixed => Status::Unconfirmed,
        Ok(_) => Status::Ready,
    };
    let (action, subject) = match (&span.origin, &state) {
        (State::Absent, _) => (Action::Delete, &state),
        (origin, State::Absent) => (Action::Recreate, origin),
        (origin, _) => (Action::Restore, origin),
    };
    let path = text::shown(path) + if subject.is_folder() { "/" } else { "" };
    let Span { origin: goal, kept, is_by_command, .. } = span;
    Some(Item { path, action, status, target, found, state, goal, kept, is_by_command, is_secret })
}

/// One side of a diff: `Some(None)` where there is no file, and `None` where its content is not to be had.
fn text_of(state: &State, content: impl FnOnce() -> Option<Vec<u8>>) -> Option<Option<Vec<u8>>> {
    match state {
        State::Absent | State::Folder { .. } => Some(None),
        State::Link { to } => Some(Some(format!("link to {}\n", text::shown(&to.0)).into_bytes())),
        State::File { .. } | State::Unread { .. } => content().map(Some),
    }
}
