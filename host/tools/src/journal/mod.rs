//! The record of changes from which undo works.
//!
//! A change that passes through the host is logged before it is made. What commands do to the workspace directly is
//! found afterwards, by comparing it with a baseline.

mod baseline;
mod history;
mod index;
mod plan;
mod settle;
mod shelf;
mod state;
mod store;
mod undo;
mod write;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, io};

use parking_lot::Mutex;
use remit_protocol::ToolError;
use remit_protocol::text::one_line;
use remit_sandbox::Workspace;
use remit_sandbox::workspace::walk::Stamp;
use remit_sandbox::workspace::{Target, Zone};

use crate::Call;
use crate::files::New;
pub use plan::{Action, Item, Plan, Status};
use state::{AnyPath, State};
use store::{Cause, Record, Step, Store, Transition};
pub use undo::{Prompt, Selection, Unconfirmed, UndoError};
use write::{Entry, checked_replace, logged_replace};
pub(crate) use write::{Known, WriteError};

/// The largest file whose content is kept.
pub const MAX_FILE_BYTES: u64 = 64 << 20;
/// The most content that one step keeps, and that all earlier steps keep together.
const MAX_STEP_BYTES: u64 = 512 << 20;
const MAX_STEPS: usize = 100;
const MAX_BASELINE_BYTES: u64 = 1 << 30;
const MAX_BASELINE_ENTRIES: usize = 500_000;
const MAX_TITLE_CHARACTERS: usize = 60;

/// One session's record of changes. The default keeps nothing.
#[derive(Default)]
pub struct Journal {
    folder: Option<PathBuf>,
    shelf: Option<PathBuf>,
    title: Mutex<String>,
    active: Mutex<Option<Active>>,
    has_baseline: AtomicBool,
}

/// The step that is being written.
struct Active {
    store: Store,
    step: Step,
    /// Who last changed each path, and to what. Undo never stops between one agent's successive changes, so only the
    /// first of them keeps content.
    latest: HashMap<PathBuf, (String, State)>,
}

/// Readies undo for a command that works on the workspace directly. Only a prompt's first call costs anything.
pub async fn before_command(call: &Call) -> Result<(), ToolError> {
    let journal = call.tools().journal();
    if journal.folder.is_none() || journal.has_baseline.load(Ordering::Acquire) {
        return Ok(());
    }
    call.blocking(|call| {
        let taken = call.tools().journal().take_baseline(call.workspace(), call.caller().id());
        taken.map_err(|error| ToolError::io("Not run", &error))
    })
    .await
}

impl Journal {
    /// Keeps a session's undo store in the private `folder`. Nothing is read or made until the first change.
    pub fn open(folder: PathBuf) -> Self {
        Self { folder: Some(folder), ..Self::default() }
    }

    /// Keeps the latest baseline in the private `folder`, which sessions share, so that each copies only what changed
    /// since the last. It must be on the store's file system for that. These sessions' stores are also bounded together.
    #[must_use]
    pub fn sharing_baselines(self, folder: PathBuf) -> Self {
        Self { shelf: Some(folder), ..self }
    }

    /// Makes later changes part of a new prompt. The start of its `text` names it to the user.
    pub fn begin_prompt(&self, text: &str) {
        self.close();
        *self.title.lock() = one_line(text, MAX_TITLE_CHARACTERS);
    }

    /// Ends the prompt, and returns the files that its direct commands changed. This blocks.
    pub fn end_prompt(&self, workspace: &Workspace) -> Vec<String> {
        let Some(Active { store, step, .. }) = self.close() else { return vec![] };
        let number = step.number;
        // A step that is left open here is ended by the next change or undo, as after a crash.
        let settled = settle::settle(workspace, &store, step);
        if let Some(Err(error)) = self.shelf.as_ref().map(|shelf| shelf::sweep_stores(shelf, store.kept_by(number))) {
            tracing::warn!(%error, "cannot drop old undo data");
        }
        settled.inspect_err(|error| tracing::warn!(%error, "cannot complete the undo record")).unwrap_or_default()
    }

    fn close(&self) -> Option<Active> {
        let mut active = self.active.lock();
        self.has_baseline.store(false, Ordering::Release);
        active.take()
    }

    /// Runs `work` on the prompt's step, which is begun if need be.
    fn in_step(
        &self,
        workspace: &Workspace,
        work: impl FnOnce(&mut Active, &Path) -> io::Result<()>,
    ) -> io::Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let mut slot = self.active.lock();
        let active = match &mut *slot {
            Some(active) => Ok(active),
            None => Store::create(folder).and_then(|store| {
                recover(workspace, &store)?;
                let active = Active::begin(store, Cause::Prompt, self.title.lock().clone())?;
                self.shelf.iter().try_for_each(|shelf| shelf::enrol(shelf, folder))?;
                Ok(slot.insert(active))
            }),
        };
        active.and_then(|active| work(active, folder)).map_err(|error| {
            let folder = folder.display();
            io::Error::other(format!("the undo store {folder} cannot be written ({error}); the user must see to that"))
        })
    }

    fn take_baseline(&self, workspace: &Workspace, agent: &str) -> io::Result<()> {
        self.in_step(workspace, |Active { store, step, .. }, folder| {
            if !self.has_baseline.load(Ordering::Acquire) {
                let shelf = Store::create(self.shelf.as_deref().unwrap_or(folder))?;
                let taken = baseline::take(workspace, store, step.number, &shelf)?;
                step.append(&[if taken { Record::Baseline { agent: agent.into() } } else { Record::NoBaseline }])?;
                self.has_baseline.store(true, Ordering::Release);
            }
            Ok(())
        })
    }

    /// Logs a change by `agent` and makes it, if `is_expected` accepts what is at `target` at the last moment.
    pub(crate) fn write(
        &self,
        workspace: &Workspace,
        agent: &str,
        target: &Target,
        new: New,
        known: Known,
        is_expected: impl Fn(Option<Stamp>) -> bool,
    ) -> Result<(), WriteError> {
        if self.folder.is_none() || target.zone() == Zone::Scratch {
            return checked_replace(target, new, &is_expected, |_| Ok(()));
        }
        logged_replace(workspace, target, new, known, is_expected, |entries| {
            self.in_step(workspace, |active, _| active.log(agent, entries))
        })
    }
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Journal").field("folder", &self.folder).finish_non_exhaustive()
    }
}

/// Ends the last step if its process did not. False if that process is still at work.
fn recover(workspace: &Workspace, store: &Store) -> io::Result<bool> {
    let Some(last) = store.numbers()?.pop() else { return Ok(true) };
    store.resume(last)?.map_or(Ok(false), |step| settle::settle(workspace, store, step).map(|_| true))
}

impl Active {
    fn begin(store: Store, cause: Cause, title: String) -> io::Result<Self> {
        Ok(Self { step: store.begin(cause, title)?, store, latest: HashMap::new() })
    }

    fn log(&mut self, agent: &str, entries: Vec<Entry>) -> io::Result<()> {
        for Entry { path, before, content, after } in entries {
            let follows_on = self.latest.get(&path).is_some_and(|(last, left)| last == agent && *left == before);
            let kept = content.filter(|_| !follows_on).map_or(Ok(None), |bytes| self.step.keep(&bytes))?;
            let change =
                Transition { agent: agent.into(), path: AnyPath(path.clone()), before, after: after.clone(), kept };
            self.step.append(&[Record::Change(change)])?;
            self.latest.insert(path, (agent.into(), after));
        }
        Ok(())
    }
}
