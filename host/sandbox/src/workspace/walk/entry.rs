//! One thing met on a walk.

use std::cell::OnceCell;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Mode, OFlags};

use super::{Folder, Kind, Stamp};
use crate::workspace::{Target, Workspace};

/// A file, folder or link, and the handle of the folder that holds it.
pub struct Entry<'a> {
    /// `None` in a tree that has no policy.
    workspace: Option<&'a Workspace>,
    folder: &'a Folder,
    name: &'a OsStr,
    path: PathBuf,
    kind: Kind,
    ignored: bool,
    hidden: OnceCell<bool>,
}

impl<'a> Entry<'a> {
    /// `None` if it vanished.
    pub(super) fn new(
        workspace: Option<&'a Workspace>,
        folder: &'a Folder,
        name: &'a OsStr,
        listed: FileType,
    ) -> Option<Self> {
        let kind = match listed {
            // Some file systems do not give the type in a listing.
            FileType::Unknown => Stamp::at(folder.handle().ok()?, name).ok()?.kind(),
            listed => listed.into(),
        };
        let parent = folder.target.relative();
        let mut path = PathBuf::with_capacity(parent.as_os_str().len() + 1 + name.len());
        path.extend([parent.as_os_str(), name]);
        let ignored = folder.rules.ignore(&folder.target, name, kind == Kind::Folder);
        Some(Self { workspace, folder, name, path, kind, ignored, hidden: OnceCell::new() })
    }

    /// Its path from the top of its zone, as in [`Target::relative`].
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn into_path(self) -> PathBuf {
        self.path
    }

    /// What it is.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// It, as policy knows it.
    pub fn target(&self) -> Target {
        match self.workspace {
            Some(workspace) => workspace.entry(&self.folder.target, self.name),
            None => self.folder.target.child(self.name),
        }
    }

    /// Whether it is `.git`, or an ignore file lists it.
    pub fn is_ignored(&self) -> bool {
        self.ignored
    }

    /// Whether a hard deny covers it.
    pub fn is_hidden(&self) -> bool {
        *self.hidden.get_or_init(|| self.workspace.is_some_and(|workspace| workspace.to_read(&self.target()).is_err()))
    }

    /// Its size, mode and times.
    pub fn stamp(&self) -> io::Result<Stamp> {
        self.in_holder(|folder, name| Stamp::at(folder, name))
    }

    /// Opens it for reading, unless it is hidden.
    pub fn open(&self) -> io::Result<File> {
        if self.is_hidden() {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        self.in_holder(|folder, name| open_in(folder, name))
    }

    /// What it points to, if it is a link.
    pub fn read_link(&self) -> io::Result<PathBuf> {
        let link = self.in_holder(|folder, name| Ok(rustix::fs::readlinkat(folder, name, Vec::new())?))?;
        Ok(OsString::from_vec(link.into_bytes()).into())
    }

    fn in_holder<T>(&self, act: impl FnOnce(BorrowedFd, &OsStr) -> io::Result<T>) -> io::Result<T> {
        match self.folder.is_layered {
            true => self.target().in_holder(|folder, name| act(folder.as_fd(), name)),
            false => act(self.folder.handle()?, self.name),
        }
    }
}

/// Opens the entry `name`, one component, for reading. A link fails, and a FIFO does not block.
pub fn open_in(folder: impl AsFd, name: &OsStr) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(folder, name, flags, Mode::empty())?.into())
}
