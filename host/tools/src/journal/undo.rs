//! Going back: choosing what to reverse, checking each path, and writing the old state as a step of its own.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rayon::prelude::*;
use remit_protocol::text::head_and_tail;
use remit_protocol::{FileDiff, Omission};
use remit_sandbox::Workspace;
use remit_sandbox::workspace::Target;
use remit_sandbox::workspace::walk::{Kind, Stamp, open_in};

use super::history::{self, Logged, Span};
use super::plan::{Action, Item, Plan, Status};
use super::state::{Seen, State};
use super::store::{Cause, Record, Store};
use super::write::{Entry, Known, WriteError, logged_replace, logged_target};
use super::{Active, Journal, MAX_STEP_BYTES, recover};
use crate::MAIN_AGENT;
use crate::files::{New, diff, text};

const MAX_DIFF_BYTES: usize = 1 << 20;
/// The file in which undos wait for the model to be told of them.
const NEWS: &str = "news";
const MAX_NEWS_CHARACTERS: usize = 2000;

/// What to roll back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    /// The latest prompt that changed something and is not undone.
    Last,
    /// The prompt with this [`Prompt::number`], or what an earlier undo left of it.
    Prompt(u64),
    /// All that the agent with this id did.
    Agent(String),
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
        recover(workspace, &store)?;
        let prompt = |step: &Logged| Prompt {
            number: step.number,
            title: step.title.clone(),
            time: SystemTime::UNIX_EPOCH + Duration::from_secs(step.time.min(u32::MAX.into())),
            paths: history::spans(&[step], None).len(),
            agents: agents_in([step]),
        };
        Ok(history::steps(&store)?.iter().filter(|step| step.is_standing_prompt()).map(prompt).collect())
    }

    /// What rolling back `selection` would do. The workspace is not changed.
    pub fn preview(&self, workspace: &Workspace, selection: &Selection) -> Result<Plan, UndoError> {
        let steps = match self.existing()? {
            Some(store) => idle(workspace, &store).and_then(|()| Ok(history::steps(&store)?))?,
            None => vec![],
        };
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
            Selection::Redo => {
                let mut undos =
                    steps.iter().rev().filter(|step| !step.is_reversed && matches!(step.cause, Cause::Undo { .. }));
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
        for item in &plan.items {
            let seen = Seen::at(&item.target)?;
            let sides = (text_of(&item.goal, || kept(&store, item)), text_of(&seen.state, || seen.bytes));
            let diff = match sides {
                _ if matches!(item.status, Status::Failed(_)) => continue,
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

    /// Carries out `plan`, and returns it with what became of each path. A path that has changed since it was made
    /// is a conflict. The undo is itself recorded, for [`Selection::Redo`].
    pub fn undo(&self, workspace: &Workspace, mut plan: Plan, unconfirmed: Unconfirmed) -> Result<Plan, UndoError> {
        let store = self.store()?;
        idle(workspace, &store)?;
        for item in plan.items.iter_mut().filter(|item| item.status == Status::Unconfirmed) {
            item.status = if unconfirmed == Unconfirmed::Include { Status::Ready } else { Status::Kept };
        }
        let is_due = |item: &&mut Item| item.status == Status::Ready;
        // First what makes room, from the inside out; then the rest, from the outside in.
        let (clearing, building): (Vec<_>, Vec<_>) = plan.items.iter_mut().filter(is_due).partition(|item| {
            item.goal == State::Absent
                || (!item.goal.is_folder() && item.found.is_some_and(|now| now.kind() == Kind::Folder))
        });
        if clearing.is_empty() && building.is_empty() {
            return Ok(plan);
        }
        let mut active = Active::begin(store, plan.cause, plan.subject.clone())?;
        for item in clearing.into_iter().rev().chain(building) {
            item.status = restore(workspace, &mut active, item);
        }
        let done = plan.items.iter().filter(|item| item.status == Status::Done);
        let paths = Vec::from_iter(done.map(|item| &*item.path)).join(", ");
        let news = shortened(&format!("The user rolled back {}, in: {paths}", plan.subject));
        if !paths.is_empty() {
            writeln!(active.store.appendable(NEWS)?, "{news}")?;
        }
        // The user may yet want those rolled back too, so the next undo must choose the same step.
        if !plan.items.iter().any(|item| item.status == Status::Kept) {
            active.step.append(&[Record::End])?;
        }
        Ok(plan)
    }

    /// What the model should be told about the undos since this was last asked, if there were any.
    pub fn take_news(&self) -> Option<String> {
        let store = self.store().ok()?;
        let news = store.0.read_to_string(NEWS).ok()?;
        store.0.remove_file(NEWS).ok()?;
        Some(format!("{}Read these files again before you rely on them.", shortened(&news)))
    }

    /// When a prompt's changes or an undo were last recorded. `None` if none is.
    pub fn last_written(&self) -> Option<SystemTime> {
        self.store().ok().filter(|store| store.numbers().is_ok_and(|steps| !steps.is_empty()))?.last_written().ok()
    }

    fn store(&self) -> io::Result<Store> {
        Store::open(self.folder.as_deref().ok_or(io::ErrorKind::NotFound)?)
    }

    /// The store, if anything was ever recorded.
    fn existing(&self) -> io::Result<Option<Store>> {
        match self.store() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            store => store.map(Some),
        }
    }
}

/// Ends a prompt that was cut short. What a running one has changed is not yet known, so no plan could be right.
fn idle(workspace: &Workspace, store: &Store) -> Result<(), UndoError> {
    if recover(workspace, store)? { Ok(()) } else { Err(UndoError::Busy) }
}

fn shortened(news: &str) -> String {
    head_and_tail(news, MAX_NEWS_CHARACTERS, |_| " … ".into()).into()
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
    // What an undo replaces must fit in the store too, or the undo could not be undone.
    let mut room = MAX_STEP_BYTES;
    for item in items.iter_mut().filter(|item| matches!(item.status, Status::Ready | Status::Unconfirmed)) {
        match room.checked_sub(item.found.filter(|now| now.kind() == Kind::File).map_or(0, |now| now.size)) {
            Some(left) => room = left,
            None => item.status = Status::NotUndoable,
        }
    }
    let mut records = steps.iter().flat_map(|step| &step.records);
    let misses_commands = agent.is_none() && records.any(|record| matches!(record, Record::NoBaseline));
    (!items.is_empty() || misses_commands).then_some(Plan { subject, items, misses_commands, cause })
}

fn item(workspace: &Workspace, path: &Path, span: Span, is_for_one_agent: bool) -> Option<Item> {
    let target = logged_target(workspace, path).ok()?;
    let looked = workspace.to_write(&target).map_err(io::Error::other).and_then(|_| Seen::at(&target));
    let (found, state) = looked.as_ref().map_or((None, &State::Absent), |seen| (seen.stamp, &seen.state));
    let is_lost = |state: &State| matches!(state, State::Unread { .. });
    let status = match &looked {
        Err(error) => Status::Failed(error.to_string()),
        Ok(_) if *state == span.origin => return None,
        Ok(_) if !span.states.contains(state) || (span.is_mixed && is_for_one_agent) => Status::Conflict,
        Ok(_) if is_lost(state) || is_lost(&span.origin) => Status::NotUndoable,
        Ok(_) if matches!(span.origin, State::File { .. }) && span.kept.is_none() => Status::NotUndoable,
        Ok(_) if span.is_mixed => Status::Unconfirmed,
        Ok(_) => Status::Ready,
    };
    let (action, subject) = match (&span.origin, state) {
        (State::Absent, _) => (Action::Delete, state),
        (origin, State::Absent) => (Action::Recreate, origin),
        (origin, _) => (Action::Restore, origin),
    };
    let path = text::shown(path) + if subject.is_folder() { "/" } else { "" };
    Some(Item { path, action, status, target, found, goal: span.origin, kept: span.kept })
}

/// The content that `item` goes back to, if the store has it unharmed.
fn kept(store: &Store, item: &Item) -> Option<Vec<u8>> {
    let (State::File { hash, .. }, Some((step, extent))) = (&item.goal, item.kept) else { return None };
    extent.read(&store.pack(step).ok()?, hash)
}

/// One side of a diff: `Some(None)` where there is no file, and `None` where its content is not to be had.
fn text_of(state: &State, content: impl FnOnce() -> Option<Vec<u8>>) -> Option<Option<Vec<u8>>> {
    match state {
        State::Absent | State::Folder { .. } => Some(None),
        State::Link { to } => Some(Some(format!("link to {}\n", text::shown(&to.0)).into_bytes())),
        State::File { .. } | State::Unread { .. } => content().map(Some),
    }
}

fn restore(workspace: &Workspace, active: &mut Active, item: &Item) -> Status {
    let new = match (&item.goal, kept(&active.store, item)) {
        (State::Absent, _) => New::Absent,
        (State::Folder { mode }, _) => New::Folder { mode: *mode },
        (State::Link { to }, _) => New::Link(to.0.clone()),
        (State::File { mode, .. }, Some(bytes)) => New::BytesAndMode(bytes, *mode),
        (State::File { .. } | State::Unread { .. }, _) => return Status::Failed("the store's copy is damaged".into()),
    };
    // A folder's stamp moves with its entries, which this undo changes too.
    let is_folder = |stamp: Option<_>| stamp.as_ref().map(Stamp::kind) == Some(Kind::Folder);
    // Likewise a file's change time, when another link to it is deleted.
    let undated = |stamp: Option<Stamp>| stamp.map(|stamp| Stamp { changed: 0, ..stamp });
    let is_expected = |found| undated(found) == undated(item.found) || (is_folder(found) && is_folder(item.found));
    let log = |entries: Vec<Entry>| active.log(MAIN_AGENT, entries);
    match in_writable_folder(&item.target, || {
        logged_replace(workspace, &item.target, new, Known::default(), is_expected, log)
    }) {
        Ok(()) => Status::Done,
        Err(WriteError::Conflict) => Status::Conflict,
        Err(WriteError::Io(error)) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {
            if item.goal == State::Absent { Status::InUse } else { Status::Conflict }
        }
        Err(WriteError::Io(error)) => Status::Failed(error.to_string()),
    }
}

/// Runs `work` while the folder that holds `target` is writable, since commands make and remove read-only ones too.
fn in_writable_folder(target: &Target, work: impl FnOnce() -> Result<(), WriteError>) -> Result<(), WriteError> {
    let unlocked = target.parent().and_then(|(folder, _)| {
        let folder = open_in(&*folder, ".".as_ref())?;
        let mode = Stamp::of(&folder)?.permissions();
        (mode & 0o200 == 0)
            .then(|| folder.set_permissions(Permissions::from_mode(mode | 0o200)).map(|()| (folder, mode)))
            .transpose()
    });
    let result = work();
    if let Ok(Some((folder, mode))) = unlocked {
        folder.set_permissions(Permissions::from_mode(mode))?;
    }
    result
}
