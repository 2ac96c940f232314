//! The record of changes from which undo works.
//!
//! A change that passes through the host is logged before it is made. What commands do to the workspace directly is
//! found afterwards, by comparing it with a baseline.

mod apply;
mod baseline;
mod compare;
mod copier;
mod coverage;
mod history;
mod index;
mod plan;
mod restore;
mod shared;
mod state;
mod store;
mod undo;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, io};

use parking_lot::Mutex;
use remit_changes::Pending;
use remit_protocol::ToolError;
use remit_protocol::text::one_line;
use remit_sandbox::Workspace;
use remit_sandbox::workspace::walk::{Kind, Stamp};
use tokio_util::sync::CancellationToken;

use crate::Call;
use apply::Active;
pub(crate) use apply::{Applied, Keep, Request, Rewritten};
use baseline::Baseline;
pub use compare::CommandChanges;
use index::{Content, Entry, Index};
pub use plan::{Action, Item, Plan, Status};
use store::{Cause, Record, Store};
pub use undo::{Prompt, Selection, Unconfirmed, UndoError};

/// The largest file whose content is kept.
pub const MAX_FILE_BYTES: u64 = 64 << 20;
/// The most content that one step keeps, and that all earlier steps keep together.
const MAX_STEP_BYTES: u64 = 512 << 20;
const MAX_STEPS: usize = 100;
const MAX_BASELINE_BYTES: u64 = 1 << 30;
const MAX_BASELINE_ENTRIES: usize = 500_000;
const MAX_TITLE_CHARACTERS: usize = 60;
/// How many of the files that a baseline could not copy are looked at after every command.
const MAX_WATCHED: usize = 1000;

/// One session's record of changes. The default keeps nothing for undo.
#[derive(Default)]
pub struct Journal {
    folder: Option<PathBuf>,
    /// The folder that it shares with other sessions.
    shared: Option<PathBuf>,
    title: Mutex<String>,
    active: Mutex<Option<Active>>,
    /// Whether the prompt's step has been given one.
    has_baseline: AtomicBool,
    /// The step's, or else one that the next step can start from.
    baseline: Mutex<Option<Baseline>>,
    /// What the baseline holds no copy of.
    uncopied: Mutex<Vec<(PathBuf, Stamp)>>,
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
    /// Like [`before_command`], for a program that the host runs for `agent` outside any call. This blocks.
    pub fn before_program(&self, workspace: &Workspace, agent: &str) -> io::Result<()> {
        if self.folder.is_none() { Ok(()) } else { self.take_baseline(workspace, agent) }
    }

    /// Keeps a session's undo store in the private `folder`. Nothing is read or made until the first change.
    pub fn open(folder: PathBuf) -> Self {
        Self { folder: Some(folder), ..Self::default() }
    }

    /// Keeps the latest baseline in the private `folder`, which sessions share, so that each copies only what changed
    /// since the last. It must be on the store's file system for that. These sessions' stores are also bounded together,
    /// and each can [recover](Self::recover) what another left unfinished.
    #[must_use]
    pub fn sharing_baselines(self, folder: PathBuf) -> Self {
        Self { shared: Some(folder), ..self }
    }

    /// Makes later changes part of a new prompt. The start of its `text` names it to the user.
    pub fn begin_prompt(&self, text: &str) {
        self.close();
        *self.title.lock() = one_line(text, MAX_TITLE_CHARACTERS);
    }

    /// Ends the prompt, and returns what its direct commands changed. This blocks.
    pub fn end_prompt(&self, workspace: &Workspace) -> CommandChanges {
        let mut baseline = self.has_baseline.load(Ordering::Acquire).then(|| self.baseline.lock().take()).flatten();
        let Some(Active { store, step, .. }) = self.close() else { return CommandChanges::default() };
        let number = step.number;
        // A step that is left open here is ended by the next change or undo, as after a crash.
        let ended = compare::end_step(workspace, &store, step, baseline.as_mut());
        if let Some(baseline) = baseline.filter(Baseline::is_worth_keeping) {
            self.baseline.lock().get_or_insert(baseline);
        }
        if let Some(Err(error)) = self.shared.as_ref().map(|folder| shared::sweep_stores(folder, store.kept_by(number)))
        {
            tracing::warn!(%error, "cannot drop old undo data");
        }
        ended.inspect_err(|error| tracing::warn!(%error, "cannot complete the undo record")).unwrap_or_default()
    }

    /// Finishes or takes back what a process that was killed left half done in the workspace and its repository.
    /// Returns what the user should be told, which is usually nothing. This blocks.
    pub fn recover(&self, workspace: &Workspace) -> Vec<String> {
        let recover = || {
            let (pending, mut notes) = (self.pending(workspace)?, Vec::new());
            for recovered in pending.recover(workspace)? {
                if recovered.was_rolled_back {
                    notes.push("Remit was stopped while it changed some files. Those changes were taken back.".into());
                }
                notes.extend(recovered.notes);
            }
            notes.extend(crate::git::recover(workspace, &pending)?);
            io::Result::Ok(notes)
        };
        recover().unwrap_or_else(|error| vec![format!("Cannot look for changes that were left unfinished: {error}")])
    }

    /// Where the records of unfinished work in `workspace` are kept.
    pub(crate) fn pending(&self, workspace: &Workspace) -> io::Result<Pending> {
        let folder = self.shared.as_ref().or(self.folder.as_ref()).cloned();
        let folder = folder.map_or_else(|| workspace.lasting_temp_folder(), Ok)?;
        Ok(Pending::at(folder.join("pending").join(shared::key(workspace.root()))))
    }

    /// What direct commands have deleted, replaced or cut short since this was last asked, that undo has no copy of.
    pub(crate) fn deleted_for_good(&self, workspace: &Workspace) -> Vec<PathBuf> {
        let is_lost = |(path, old): &mut (PathBuf, Stamp)| {
            let is_another = |now: Stamp| now.inode != old.inode || (now.kind() == Kind::File && now.size < old.size);
            workspace.unchecked(path).stamp().is_ok_and(|now| now.is_none_or(is_another))
        };
        self.uncopied.lock().extract_if(.., is_lost).map(|(path, _)| path).collect()
    }

    /// The files of the baseline that are gone, and had the size and date of one of `files`.
    pub(crate) fn origins_of(&self, workspace: &Workspace, files: &[Stamp]) -> Vec<PathBuf> {
        let baseline = self.baseline.lock();
        let index = baseline.as_ref().map(|baseline| &baseline.index);
        let files: HashSet<_> = files.iter().map(|file| (file.size, file.modified)).collect();
        let is_origin = |(path, Entry { stamp, .. }): &&(PathBuf, Entry)| {
            files.contains(&(stamp.size, stamp.modified)) && matches!(workspace.unchecked(path).stamp(), Ok(None))
        };
        index.iter().flat_map(|index| index.tree.entries()).filter(is_origin).map(|(path, _)| path.clone()).collect()
    }

    fn close(&self) -> Option<Active> {
        let mut active = self.active.lock();
        self.has_baseline.store(false, Ordering::Release);
        self.uncopied.lock().clear();
        active.take()
    }

    /// Runs `work` on the prompt's step, which is begun if need be.
    fn in_step<T>(&self, workspace: &Workspace, work: impl FnOnce(&mut Active) -> io::Result<T>) -> io::Result<T> {
        let folder = self.folder.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let mut slot = self.active.lock();
        let active = match &mut *slot {
            Some(active) => Ok(active),
            None => Store::create_ambient(folder).and_then(|store| {
                end_abandoned_step(workspace, &store)?;
                let step = store.begin(Cause::Prompt, self.title.lock().clone())?;
                self.shared.iter().try_for_each(|shared| shared::enrol(shared, folder))?;
                Ok(slot.insert(Active::new(store, step)))
            }),
        };
        active.and_then(work).map_err(|error| {
            let folder = folder.display();
            io::Error::other(format!("the undo store {folder} cannot be written ({error}); the user must see to that"))
        })
    }

    /// Takes a baseline that the first command has only to amend. This blocks, until `cancel` fires at the latest.
    pub(crate) fn prepare_baseline(&self, workspace: &Workspace, cancel: &CancellationToken) -> io::Result<()> {
        let (Some(folder), mut baseline) = (&self.folder, self.baseline.lock()) else { return Ok(()) };
        if baseline.is_none() && !self.has_baseline.load(Ordering::Acquire) {
            let shared = Store::create_ambient(self.shared.as_deref().unwrap_or(folder))?;
            *baseline = Baseline::take(workspace, &shared, cancel)?.filter(Baseline::is_worth_keeping);
        }
        Ok(())
    }

    fn take_baseline(&self, workspace: &Workspace, agent: &str) -> io::Result<()> {
        self.in_step(workspace, |Active { store, step, .. }| {
            if self.has_baseline.load(Ordering::Acquire) {
                return Ok(());
            }
            let shared = Store::create_ambient(self.shared.as_deref().unwrap_or(store.path()))?;
            let mut taken = self.baseline.lock();
            let amended = taken.take().map_or(Ok(None), |earlier| earlier.amended(workspace, &shared))?;
            *taken = match amended {
                Some(amended) => Some(amended),
                None => Baseline::take(workspace, &shared, &CancellationToken::new())?,
            };
            taken.iter().try_for_each(|baseline| baseline.give_to(store, step.number))?;
            step.append(&[if taken.is_some() {
                Record::Baseline { agent: agent.into() }
            } else {
                Record::NoBaseline
            }])?;
            *self.uncopied.lock() = taken.as_ref().map_or(vec![], |baseline| uncopied(&baseline.index));
            self.has_baseline.store(true, Ordering::Release);
            Ok(())
        })
    }
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Journal").field("folder", &self.folder).finish_non_exhaustive()
    }
}

/// The folders and the largest files that `baseline` should have had a copy of and has not.
fn uncopied(baseline: &Index) -> Vec<(PathBuf, Stamp)> {
    let is_uncopied = |(_, entry): &&(PathBuf, Entry)| match entry.content {
        Content::Unread => entry.stamp.kind() == Kind::File,
        content => content == Content::TooMany,
    };
    let mut uncopied: Vec<_> = baseline.tree.entries().iter().filter(is_uncopied).collect();
    uncopied.sort_by_key(|(_, entry)| (entry.content != Content::TooMany, std::cmp::Reverse(entry.stamp.size)));
    uncopied.into_iter().take(MAX_WATCHED).map(|(path, entry)| (path.clone(), entry.stamp)).collect()
}

/// Ends the last step if its process did not. False if that process is still at work.
fn end_abandoned_step(workspace: &Workspace, store: &Store) -> io::Result<bool> {
    let Some(last) = store.numbers()?.pop() else { return Ok(true) };
    store.resume(last)?.map_or(Ok(false), |step| compare::end_step(workspace, store, step, None).map(|_| true))
}
