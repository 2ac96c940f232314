//! The steps of a commit: how each is taken, and how it is taken back.
//!
//! The log lists all steps before the first is taken, so taking one back starts with a look at whether it was.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use remit_sandbox::Workspace;
use remit_sandbox::workspace::walk::{Kind, Stamp, is_absent};
use remit_sandbox::workspace::{Target, Writers};
use serde::{Deserialize, Serialize};

use super::check::keep_trying;
use super::{Cause, Reason};
use crate::{StoredPath, disk};

/// How long another process's lock is waited for.
const PATIENCE: Duration = Duration::from_secs(2);

/// What tells a file from every other version of it, and survives being renamed or linked to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Identity {
    inode: u64,
    size: u64,
    modified: i64,
}

impl From<Stamp> for Identity {
    fn from(stamp: Stamp) -> Self {
        Self { inode: stamp.inode, size: stamp.size, modified: stamp.modified }
    }
}

impl Identity {
    pub fn at(target: &Target) -> io::Result<Option<Self>> {
        Ok(target.stamp()?.map(Self::from))
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Attributes {
    pub mode: u32,
    pub modified: i64,
}

/// One operation on one path. All paths are absolute.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    /// The leaf `new`, which waits at `slot`, takes the place of the leaf `old`. Either can be missing.
    Swap {
        path: StoredPath,
        slot: StoredPath,
        old: Option<Identity>,
        new: Option<Identity>,
    },
    MakeFolder {
        path: StoredPath,
        mode: u32,
    },
    RemoveFolder {
        path: StoredPath,
        mode: u32,
        owner: (u32, u32),
    },
    SetAttributes {
        path: StoredPath,
        inode: u64,
        old: Attributes,
        new: Attributes,
    },
}

/// What came of taking a step back.
pub(super) enum TakenBack {
    Whole,
    /// Someone has changed the path since. Theirs stays, and what was there before the step is now at this path.
    InConflict(Option<PathBuf>),
}

impl Step {
    pub fn path(&self) -> &StoredPath {
        let (Self::Swap { path, .. }
        | Self::MakeFolder { path, .. }
        | Self::RemoveFolder { path, .. }
        | Self::SetAttributes { path, .. }) = self;
        path
    }

    pub fn take(&self, workspace: &Workspace, writers: &Writers) -> Result<(), Cause> {
        let target = workspace.unchecked(&**self.path());
        let done = match *self {
            Self::Swap { ref slot, old, new, .. } => Swap::new(workspace, &target, slot, old, new).take(writers),
            Self::MakeFolder { mode, .. } => match disk::create_folder(&target, mode) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists && target.open_dir().is_ok() => Ok(None),
                made => made.map(|()| None),
            },
            Self::RemoveFolder { .. } => disk::remove_empty_folder(&target).map(|()| None),
            Self::SetAttributes { old, new, .. } => set_attributes(&target, old, new).map(|()| None),
        };
        let reason = match done {
            Ok(None) => return Ok(()),
            Ok(Some(reason)) => reason,
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Reason::NotEmpty,
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists || is_absent(&error) => Reason::Changed,
            Err(error) => return Err(Cause::failed(self.path(), error)),
        };
        Err(Cause::conflict(self.path(), reason))
    }

    /// Takes a step that puts a lock of git's in place. A `git status` holds one for a moment, so it is waited for.
    pub fn take_lock(&self, workspace: &Workspace) -> Result<(), Cause> {
        let mut taken = Ok(());
        keep_trying(PATIENCE, || {
            taken = self.take(workspace, &Writers::default());
            !matches!(taken, Err(Cause::Conflicts(_)))
        });
        match taken {
            Err(Cause::Conflicts(_)) => Err(Cause::conflict(&self.path().with_extension(""), Reason::Locked)),
            taken => taken,
        }
    }

    /// The stamp of the leaf that it put in place, if that is still there.
    pub fn result(&self, workspace: &Workspace) -> Option<(PathBuf, Stamp)> {
        let found = || workspace.unchecked(&**self.path()).stamp().ok().flatten();
        let found = match self {
            Self::Swap { new: Some(new), .. } => found().filter(|found| Identity::from(*found) == *new),
            Self::SetAttributes { inode, new, .. } => {
                found().filter(|found| (found.inode, found.modified) == (*inode, new.modified))
            }
            _ => None,
        };
        Some((self.path().0.clone(), found?))
    }

    /// Does nothing if the step was never taken, or has been taken back. `id` names the transaction.
    pub fn take_back(&self, workspace: &Workspace, id: &str) -> io::Result<TakenBack> {
        let target = workspace.unchecked(&**self.path());
        let found = target.stamp()?;
        match *self {
            Self::Swap { ref slot, old, new, .. } => {
                return Swap::new(workspace, &target, slot, old, new).take_back(id);
            }
            Self::MakeFolder { .. } if found.is_some_and(|found| found.kind() == Kind::Folder) => {
                match disk::remove_empty_folder(&target) {
                    Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
                    removed => removed?,
                }
            }
            Self::RemoveFolder { mode, owner, .. } if found.is_none() && target.parent().is_ok() => {
                disk::create_folder(&target, 0o700)?;
                restore_folder(&target, mode, owner)?;
            }
            // The last attempt may have ended between making it again and giving it its mode.
            Self::RemoveFolder { mode, owner, .. } if found.is_some_and(|found| found.mode & 0o170777 == 0o040700) => {
                restore_folder(&target, mode, owner)?;
            }
            Self::SetAttributes { inode, old, new, .. } => {
                if let Some(found) = found.filter(|found| found.inode == inode) {
                    let now = Attributes { mode: found.permissions(), modified: found.modified };
                    let mode = if now.mode == new.mode { old.mode } else { now.mode };
                    let modified = if now.modified == new.modified { old.modified } else { now.modified };
                    set_attributes(&target, now, Attributes { mode, modified })?;
                }
            }
            Self::MakeFolder { .. } | Self::RemoveFolder { .. } => {}
        }
        Ok(TakenBack::Whole)
    }
}

/// It stays writable, so that its files can go back. If it was not, its mode was logged when it was unlocked.
fn restore_folder(target: &Target, mode: u32, owner: (u32, u32)) -> io::Result<()> {
    // Only root may give a folder away.
    let _ = disk::set_owner(target, owner);
    disk::set_mode(target, mode | 0o700)
}

fn set_attributes(target: &Target, old: Attributes, new: Attributes) -> io::Result<()> {
    if new.modified != old.modified {
        disk::set_modified(target, new.modified)?;
    }
    if new.mode != old.mode { disk::set_mode(target, new.mode) } else { Ok(()) }
}

/// Where the old leaf goes if it is not exchanged with the new one at `slot`.
pub(super) fn aside_of(slot: &Path) -> PathBuf {
    slot.with_added_extension("old")
}

struct Swap<'a> {
    workspace: &'a Workspace,
    target: &'a Target,
    slot: Target,
    aside: Target,
    old: Option<Identity>,
    new: Option<Identity>,
}

impl<'a> Swap<'a> {
    fn new(
        workspace: &'a Workspace,
        target: &'a Target,
        slot: &StoredPath,
        old: Option<Identity>,
        new: Option<Identity>,
    ) -> Self {
        let (slot, aside) = (workspace.unchecked(&**slot), workspace.unchecked(aside_of(slot)));
        Self { workspace, target, slot, aside, old, new }
    }

    /// Returns the reason if it is in conflict. It may then have been taken, and must be taken back.
    fn take(&self, writers: &Writers) -> io::Result<Option<Reason>> {
        if self.old.is_none() {
            return disk::rename_to_free(&self.slot, self.target).map(|()| None);
        }
        // Other Remit processes take the same lock, so between them the check and the swap are one step.
        let file = self.target.open_file().ok().map(|(file, _)| file.into_std());
        if file.as_ref().is_some_and(|file| !lock(file)) {
            return Ok(Some(Reason::InUse));
        }
        if Identity::at(self.target)? != self.old {
            return Ok(Some(Reason::Changed));
        }
        let displaced = if self.new.is_some() && disk::exchange(&self.slot, self.target)? {
            &self.slot
        } else {
            disk::rename(self.target, &self.aside)?;
            if self.new.is_some() {
                disk::rename_to_free(&self.slot, self.target)?;
            }
            &self.aside
        };
        // Anyone else can have come in between. From here on nobody can open the old file, so this look is final.
        if file.is_some_and(|file| writers.hold(&file)) {
            return Ok(Some(Reason::InUse));
        }
        Ok((Identity::at(displaced)? != self.old).then_some(Reason::Changed))
    }

    fn take_back(&self, id: &str) -> io::Result<TakenBack> {
        let (here, in_slot) = (Identity::at(self.target)?, Identity::at(&self.slot)?);
        let is_new = |found: Option<Identity>| found.zip(self.new).is_some_and(|(found, new)| found.inode == new.inode);
        let displaced = if self.old.is_none() {
            None
        } else if self.aside.stamp()?.is_some() {
            Some(&self.aside)
        } else {
            (self.new.is_some() && in_slot.is_some() && !is_new(in_slot)).then_some(&self.slot)
        };
        match displaced {
            Some(displaced) if here.is_some() && here == self.new => disk::rename(displaced, self.target)?,
            Some(displaced) if here.is_none() && self.target.parent().is_ok() => {
                disk::rename_to_free(displaced, self.target)?;
            }
            Some(displaced) => return self.keep_both(displaced, id).map(|kept| TakenBack::InConflict(Some(kept))),
            None if self.old.is_some() || in_slot.is_some() => {}
            None if here.is_some() && here == self.new => disk::remove_file(self.target)?,
            None if is_new(here) => return Ok(TakenBack::InConflict(None)),
            None => {}
        }
        Ok(TakenBack::Whole)
    }

    /// Puts the displaced leaf beside its place or, if that folder is gone, in the nearest one above.
    fn keep_both(&self, displaced: &Target, id: &str) -> io::Result<PathBuf> {
        let path = self.target.absolute();
        let folder = path.ancestors().skip(1).find(|above| self.workspace.unchecked(above).open_dir().is_ok());
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // The end of the name stays, for the sake of its extension, and of rules that go by it.
        let name = &name[name.ceil_char_boundary(name.len().saturating_sub(200))..];
        let inode = self.old.map_or(0, |old| old.inode);
        let kept = folder.unwrap_or(path).join(format!("before-{id}-{inode}-{name}"));
        disk::rename_to_free(displaced, &self.workspace.unchecked(&kept))?;
        Ok(kept)
    }
}

/// False if someone else keeps the lock. A file system that has no locks is no obstacle.
fn lock(file: &File) -> bool {
    keep_trying(PATIENCE, || !matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock)))
}
