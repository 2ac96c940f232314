//! Making changes, with a record of each in the step that is being written.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use remit_changes::{Cause, Change, Failure, Folders, New, Transaction};
use remit_sandbox::Workspace;
use remit_sandbox::workspace::walk::Stamp;
use remit_sandbox::workspace::{Target, Zone};

use super::state::{Observed, State};
use super::store::{Record, Step, Store, Transition};
use super::{Journal, MAX_FILE_BYTES, MAX_STEP_BYTES};

/// What undo keeps of a path that is changed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Keep {
    /// Not even a record.
    Nothing,
    /// Only a record that something was there which cannot be brought back.
    Mention,
    /// A record, and its old content if there is room.
    IfPossible,
    /// Its old content, or else no change is made.
    Always,
}

/// What Edit and Write know of their one file already, so that it need not be read or hashed again.
#[derive(Clone, Copy)]
pub(crate) struct Rewritten<'a> {
    pub old: Option<(&'a [u8], blake3::Hash)>,
    pub new: blake3::Hash,
}

/// What to log of a changeset.
pub(crate) struct Request<'a> {
    pub agent: &'a str,
    pub logged: Vec<(&'a Change, Keep)>,
    pub rewritten: Option<Rewritten<'a>>,
}

/// A changeset that was made.
#[derive(Default)]
pub(crate) struct Applied {
    /// The stamp of each new file or link, by its absolute path.
    pub stamps: HashMap<PathBuf, Stamp>,
    /// The files that were replaced, and whose old content undo could not keep.
    pub not_kept: Vec<Target>,
}

/// The step that is being written.
pub(super) struct Active {
    pub store: Store,
    pub step: Step,
    latest: HashMap<PathBuf, Latest>,
}

/// The last change to a path in this step. Undo never stops between one agent's successive changes, so only the first
/// of them keeps content.
struct Latest {
    agent: String,
    left: State,
    is_undoable: bool,
}

impl Journal {
    /// Makes `changes`, whole or not at all, after logging them as part of the present prompt.
    pub(crate) fn apply(
        &self,
        workspace: &Workspace,
        changes: &[Change],
        folders: Folders,
        mut request: Request,
    ) -> Result<Applied, Failure> {
        let failed = |error| Failure::from(Cause::Failed { path: workspace.root().into(), error });
        let transaction = Transaction::stage(workspace, &self.pending(workspace).map_err(failed)?, changes, folders)?;
        request.logged.retain(|(change, keep)| *keep != Keep::Nothing && is_more_than_a_date(change));
        if self.folder.is_none() || request.logged.is_empty() {
            return Ok(Applied { stamps: transaction.commit()?, not_kept: vec![] });
        }
        self.in_step(workspace, |active| Ok(active.commit(transaction, &request))).map_err(failed)?
    }
}

impl Active {
    pub fn new(store: Store, step: Step) -> Self {
        Self { store, step, latest: HashMap::new() }
    }

    /// Logs the changes and then makes them. If they are not made, the log forgets them.
    pub fn commit(&mut self, transaction: Transaction, request: &Request) -> Result<Applied, Failure> {
        let mark = self.step.mark().map_err(|error| self.unwritable(error))?;
        let made = self.log(&transaction, request).map_err(Failure::from).and_then(|latest| {
            let stamps = transaction.commit()?;
            Ok((latest, stamps))
        });
        let (latest, stamps) = match made {
            Ok(made) => made,
            Err(failure) => {
                // What could not be taken back may yet need undoing.
                if failure.notes.is_empty() {
                    let _ = self.step.return_to(mark);
                }
                return Err(failure);
            }
        };
        let changes = request.logged.iter().map(|(change, _)| change);
        let not_kept = changes
            .zip(&latest)
            .filter(|(change, (_, latest))| !latest.is_undoable && change.old.is_some() && !change.is_removal());
        let not_kept = not_kept.map(|(change, _)| change.target.clone()).collect();
        self.latest.extend(latest);
        self.correct_modes(request);
        Ok(Applied { stamps, not_kept })
    }

    fn log(&mut self, transaction: &Transaction, request: &Request) -> Result<Vec<(PathBuf, Latest)>, Cause> {
        let (mut records, mut latest) = (Vec::new(), Vec::<(PathBuf, Latest)>::new());
        for &(change, keep) in &request.logged {
            let failed = |error| Cause::Failed { path: change.target.absolute().into(), error };
            let path = logged_path(&change.target);
            let (before, content) = match change.old.filter(|_| keep == Keep::Mention) {
                Some(old) => (State::unread(old), None),
                None => old_state(change, request.rewritten).map_err(failed)?,
            };
            let after = new_state(transaction, change, &before, request.rewritten).map_err(failed)?;

            let earlier = self.latest.get(path).filter(|last| last.agent == request.agent && last.left == before);
            let kept = match content.filter(|_| earlier.is_none()) {
                Some(bytes) => self.step.keep(&bytes).map_err(|error| self.unwritable(error))?,
                None => None,
            };
            let needs_content = matches!(before, State::File { .. } | State::Unread { .. });
            let is_undoable = earlier.map_or(kept.is_some() || !needs_content, |earlier| earlier.is_undoable);
            if keep == Keep::Always && !is_undoable {
                return Err(failed(cannot_be_kept()));
            }
            let agent = request.agent.to_owned();
            latest.push((path.into(), Latest { agent: agent.clone(), left: after.clone(), is_undoable }));
            records.push(Record::Change(Transition { agent, path: path.into(), before, after, kept }));
        }
        self.step.append(&records).map_err(|error| self.unwritable(error))?;

        // A file that undo could not keep is no safer for having been moved.
        let lost: HashSet<PathBuf> =
            latest.iter().filter(|(_, it)| !it.is_undoable).map(|(path, _)| path.clone()).collect();
        for ((change, _), (_, latest)) in request.logged.iter().zip(&mut latest) {
            latest.is_undoable &= !matches!(&change.new, New::HardLink(from) if lost.contains(logged_path(from)));
        }
        Ok(latest)
    }

    /// The umask and the folder above decide a new folder's mode, so it is known only once the folder is made.
    fn correct_modes(&mut self, request: &Request) {
        for (change, _) in request.logged.iter().filter(|(change, _)| change.makes_folder()) {
            let path = logged_path(&change.target);
            let (Some(latest), Ok(Some(found))) = (self.latest.get_mut(path), change.target.stamp()) else { continue };
            let after = State::stamped(found);
            if after != latest.left {
                let before = std::mem::replace(&mut latest.left, after.clone());
                let correction =
                    Transition { agent: request.agent.into(), path: path.into(), before, after, kept: None };
                // Without it, undo calls the folder a conflict and leaves it.
                let _ = self.step.append(&[Record::Change(correction)]);
            }
        }
    }

    fn unwritable(&self, error: io::Error) -> Cause {
        let error = io::Error::new(error.kind(), format!("the undo store cannot be written ({error})"));
        Cause::Failed { path: self.store.path().into(), error }
    }
}

fn cannot_be_kept() -> io::Error {
    let (file, step) = (MAX_FILE_BYTES >> 20, MAX_STEP_BYTES >> 20);
    io::Error::other(format!(
        "its content would be gone for good, since undo keeps only readable files of up to {file} MiB, and {step} MiB for one \
         prompt. The user can delete it"
    ))
}

/// Undo does not restore dates.
fn is_more_than_a_date(change: &Change) -> bool {
    let old_mode = change.old.map(|old| old.permissions());
    match change.new {
        New::Attributes { mode, .. } => old_mode != Some(mode),
        New::Folder { mode, .. } if change.was_folder() => mode.is_some() && mode != old_mode,
        _ => true,
    }
}

fn old_state<'a>(change: &Change, rewritten: Option<Rewritten<'a>>) -> io::Result<(State, Option<Cow<'a, [u8]>>)> {
    Ok(match (change.old, rewritten.and_then(|rewritten| rewritten.old)) {
        (None, _) => (State::Absent, None),
        // It can have been unlocked for the while.
        (Some(old), _) if change.was_folder() => (State::stamped(old), None),
        (Some(old), Some((bytes, hash))) => (State::file(old.permissions(), hash), Some(bytes.into())),
        (Some(_), None) => Observed::at(&change.target).map(|found| (found.state, found.bytes.map(Cow::Owned)))?,
    })
}

fn new_state(
    transaction: &Transaction,
    change: &Change,
    old: &State,
    rewritten: Option<Rewritten>,
) -> io::Result<State> {
    Ok(match (&change.new, transaction.staged_for(&change.target), old) {
        (New::Folder { mode, .. }, ..) => State::Folder { mode: mode.unwrap_or(0o755) },
        (_, Some(staged), _) => State::of(staged, rewritten.map(|rewritten| rewritten.new))?,
        (&New::Attributes { mode, .. }, _, State::File { hash, .. }) => State::File { mode, hash: hash.clone() },
        (&New::Attributes { mode, modified }, _, &State::Unread { size, .. }) => State::Unread { mode, size, modified },
        _ => State::Absent,
    })
}

/// How the log names `target`: relative inside the workspace, else absolute.
fn logged_path(target: &Target) -> &Path {
    if target.zone() == Zone::Workspace { target.relative() } else { target.absolute() }
}
