//! `/tmp` and `/dev/shm`. They are the machine's own, so commands get only the names in them that their agent made.

use std::ffi::OsStr;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, RenameFlags};
use rustix::io::{Errno, Result};

use super::super::super::{Bar, Identity, SharedFolder, Spare};
use super::ledger::Made;
use super::place::{Found, Place};
use super::rules::Access;
use super::{Broker, attributes};

pub(super) struct SharedFolders(Vec<SharedFolder>);

impl SharedFolders {
    pub fn new(folders: Vec<SharedFolder>) -> Self {
        Self(folders)
    }

    pub fn has(&self, path: &Path) -> bool {
        self.0.iter().any(|folder| folder.path == path)
    }

    /// The shared folder that `path` is below, and the name in it that `path` begins with.
    fn holding<'a>(&self, path: &'a Path) -> Option<(&SharedFolder, &'a OsStr)> {
        self.0.iter().find_map(|folder| Some((folder, path.strip_prefix(&folder.path).ok()?.iter().next()?)))
    }
}

impl Broker {
    /// Whether `path` lies in a shared folder, and not in a workspace or other opening that is kept there.
    pub(super) fn is_in_shared_folder(&self, path: &Path) -> bool {
        let holding = self.shared.holding(path);
        holding.is_some_and(|(folder, name)| !self.rules.is_pinned(&Path::new(&folder.path).join(name)))
    }

    /// Whether `path` is an entry of a shared folder itself, where a grant has not opened all of that.
    pub(super) fn is_shared_name(&self, path: &Path) -> bool {
        path.parent().filter(|folder| self.shared.has(folder)).is_some_and(|folder| {
            let place = Place { path: folder.into(), entry: None, found: None };
            self.rules.judge(&place, Access::Write).is_err()
        })
    }

    pub(super) fn judge_shared(&self, place: &Place) -> std::result::Result<(), Bar> {
        let (folder, name) = self.shared.holding(&place.path).ok_or(Bar::Outside)?;
        let top = Path::new(&folder.path).join(name);
        let is_ours = |identity| self.ledger.has(Made::File(identity));
        if top != place.path {
            let is_in_ours = std::fs::symlink_metadata(top).is_ok_and(|top| is_ours(Identity::of(&top)));
            return if is_in_ours && is_still_there(place) { Ok(()) } else { Err(Bar::Outside) };
        }
        let is_allowed = match &place.found {
            Some(found) => is_ours(found.identity()),
            // Programs look for their settings in such names, if home is `/tmp` or the workspace lies in it.
            None => !name.as_encoded_bytes().starts_with(b".") && !folder.reserved.iter().any(|kept| kept == name),
        };
        if is_allowed { Ok(()) } else { Err(Bar::Taken) }
    }

    /// If the vacant `place` is an entry of a shared folder, moves a spare there and returns it.
    pub(super) fn take_spare(&mut self, place: &Place, kind: Spare) -> Result<Option<Found>> {
        if !self.is_shared_name(&place.path) {
            return Ok(None);
        }
        let entry = place.vacancy()?;
        let is_its = |folder: &&mut SharedFolder| place.path.parent() == Some(folder.path.as_ref());
        let Some(SharedFolder { spares, .. }) = self.shared.0.iter_mut().find(is_its) else { return Ok(None) };
        while let Some(index) = spares.iter().position(|spare| spare.0 == kind) {
            let path = &spares[index].1;
            let moved = rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW, Mode::empty()).and_then(|spare| {
                rustix::fs::renameat_with(CWD, path, &entry.folder, &entry.name, RenameFlags::NOREPLACE).map(|()| spare)
            });
            if matches!(moved, Err(Errno::EXIST)) {
                return Err(Errno::EXIST);
            }
            spares.remove(index);
            // Otherwise another of the agent's brokers has used it.
            if let Ok(spare) = moved {
                let spare = Found::new(spare)?;
                self.ledger.add(Made::File(spare.identity()))?;
                rustix::fs::utimensat(CWD, spare.own_path(), &attributes::now(), AtFlags::empty())?;
                return Ok(Some(spare));
            }
        }
        Ok(None)
    }

    /// Records what was just made at `place`, if that is an entry of a shared folder.
    pub(super) fn claim(&self, place: &Place) -> Result<()> {
        match self.is_shared_name(&place.path) {
            true => self.ledger.add(Made::File(place.vacancy()?.find()?.identity())),
            false => Ok(()),
        }
    }

    /// Drops the record of what was at `place` if that is gone, before someone else's file gets its inode.
    pub(super) fn disclaim(&self, place: &Place) {
        let Some(found) = &place.found else { return };
        if (found.metadata.file_type().is_socket() || self.is_shared_name(&place.path))
            && found.handle.metadata().is_ok_and(|now| now.nlink() == 0)
        {
            self.ledger.remove(Made::File(found.identity()));
        }
    }

    /// Only what was made as an entry of a shared folder has its record and its Landlock rule. Programs take the error
    /// to mean another file system, and copy.
    pub(super) fn keep_within_shared_folder(&self, from: &Place, to: &Place) -> Result<()> {
        if self.is_shared_name(&from.path) == self.is_shared_name(&to.path) { Ok(()) } else { Err(Errno::XDEV) }
    }
}

/// A handle keeps the path of a file that has been removed. That may have been in someone else's folder, whose name a
/// command has taken since.
fn is_still_there(place: &Place) -> bool {
    let (path, handle) = match (&place.entry, &place.found) {
        (Some(entry), _) => (place.path.parent(), &entry.folder),
        (None, Some(found)) => (Some(&*place.path), &found.handle),
        (None, None) => return false,
    };
    let named = path.and_then(|path| path.symlink_metadata().ok());
    named.zip(handle.metadata().ok()).is_some_and(|(named, held)| Identity::of(&named) == Identity::of(&held))
}
