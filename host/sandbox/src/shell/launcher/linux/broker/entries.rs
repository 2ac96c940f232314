//! Making, removing, renaming and linking names in folders.

use std::os::unix::ffi::OsStrExt;

use rustix::fs::{AtFlags, CWD, FileType, Mode, RenameFlags};
use rustix::io::{Errno, Result};

use super::super::super::{Bar, Spare};
use super::Broker;
use super::caller::Caller;
use super::calls::{FileAt, NewEntry, PathAt};
use super::resolve::LastLink;
use super::rules::Access;

impl Broker {
    pub(super) fn make_entry(&mut self, caller: &Caller, path: PathAt, what: NewEntry) -> Result<()> {
        let place = self.resolve(caller, path, LastLink::Name)?;
        let entry = place.vacancy()?;
        self.check_as(&place, Access::Write, matches!(what, NewEntry::Folder { .. }))?;
        let (kind, mode) = match what {
            NewEntry::Symlink { to } => {
                rustix::fs::symlinkat(caller.text(to)?, &entry.folder, &entry.name)?;
                return self.claim(&place);
            }
            NewEntry::Folder { mode } => (FileType::Directory, permissions(mode)),
            NewEntry::Node { mode } => (node_kind(mode)?, permissions(mode)),
        };
        let umask = caller.lend_umask()?;
        let spare = match kind {
            FileType::Directory => self.take_spare(&place, Spare::Folder)?,
            _ if entry.name.as_bytes().ends_with(b"/") => return Err(Errno::NOENT),
            FileType::RegularFile => self.take_spare(&place, Spare::File)?,
            FileType::Fifo => self.take_spare(&place, Spare::Pipe)?,
            _ => None,
        };
        match (spare, kind) {
            (Some(spare), _) => return rustix::fs::chmod(spare.own_path(), mode - umask),
            (None, FileType::Directory) => rustix::fs::mkdirat(&entry.folder, &entry.name, mode)?,
            (None, _) => rustix::fs::mknodat(&entry.folder, &entry.name, kind, mode, 0)?,
        }
        self.claim(&place)
    }

    pub(super) fn remove(&self, caller: &Caller, path: PathAt, flags: AtFlags) -> Result<()> {
        let place = self.resolve(caller, path, LastLink::Name)?;
        let nameless = if flags.contains(AtFlags::REMOVEDIR) { Errno::INVAL } else { Errno::ISDIR };
        let entry = place.entry.as_ref().ok_or(nameless)?;
        place.existing()?;
        self.check(&place, Access::Move)?;
        rustix::fs::unlinkat(&entry.folder, &entry.name, flags)?;
        self.disclaim(&place);
        Ok(())
    }

    pub(super) fn rename(&self, caller: &Caller, from: PathAt, to: PathAt, mut flags: RenameFlags) -> Result<()> {
        let (from, to) = (self.resolve(caller, from, LastLink::Name)?, self.resolve(caller, to, LastLink::Name)?);
        let (Some(old), Some(new)) = (&from.entry, &to.entry) else { return Err(Errno::BUSY) };
        from.existing()?;
        // `mv` finds out in this way that its target is a folder to move into.
        if flags.contains(RenameFlags::NOREPLACE) && to.found.is_some() {
            return Err(Errno::EXIST);
        }
        self.check(&from, Access::Move)?;
        self.check_as(&to, Access::Move, from.is_folder() && (to.found.is_none() || to.is_folder()))?;
        self.keep_others_socket_in_place(&from)?;
        if flags.contains(RenameFlags::EXCHANGE) {
            self.keep_others_socket_in_place(&to)?;
        }
        self.keep_within_shared_folder(&from, &to)?;
        if to.found.is_none() && self.is_shared_name(&to.path) && flags.is_empty() {
            // Someone else may take the name first.
            flags = RenameFlags::NOREPLACE;
        }
        rustix::fs::renameat_with(&old.folder, &old.name, &new.folder, &new.name, flags)?;
        self.disclaim(&to);
        Ok(())
    }

    pub(super) fn link(&self, caller: &Caller, from: FileAt, to: PathAt) -> Result<()> {
        let (from, to) = (self.resolve_file(caller, from)?, self.resolve(caller, to, LastLink::Name)?);
        let (file, new) = (from.existing()?, to.vacancy()?);
        // The new name would be a writable one. Across mounts the error is the same, and makes programs copy instead.
        match self.judge(&from, Access::Write) {
            Ok(()) if self.is_link_in_cache(&from) => return Err(Errno::XDEV),
            Ok(()) => self.hold(&from, false)?,
            Err(Bar::Hidden) => self.check(&from, Access::Read)?,
            Err(_) => return Err(Errno::XDEV),
        }
        self.check(&to, Access::Write)?;
        self.keep_others_socket_in_place(&from)?;
        self.keep_within_shared_folder(&from, &to)?;
        // Nothing would tell of a write to a file of the workspace by a name that lies outside it.
        if !self.rules.are_in_one_opening(&from.path, &to.path) {
            return Err(Errno::XDEV);
        }
        rustix::fs::linkat(CWD, file.own_path(), &new.folder, &new.name, AtFlags::SYMLINK_FOLLOW)
    }
}

/// No command makes a set-user-id file.
pub(super) fn permissions(mode: u32) -> Mode {
    Mode::from_raw_mode(mode) - Mode::SUID
}

fn node_kind(mode: u32) -> Result<FileType> {
    match FileType::from_raw_mode(mode) {
        _ if mode & libc::S_IFMT == 0 => Ok(FileType::RegularFile),
        kind @ (FileType::RegularFile | FileType::Fifo | FileType::Socket) => Ok(kind),
        _ => Err(Errno::PERM),
    }
}
