//! Where a path has led: handles, and the canonical path by which they are judged.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};

use super::super::super::Identity;
use super::errno;

/// What `/proc` adds to the path of an open file that has lost its name.
pub(super) const DELETED: &[u8] = b" (deleted)";

pub(super) struct Place {
    /// As commands know it, with no link, `.` or `..`.
    pub path: PathBuf,
    /// `None` if it was reached by a descriptor, `.` or `..`, and so cannot be made, moved or removed.
    pub entry: Option<Entry>,
    /// `None` if nothing is there.
    pub found: Option<Found>,
}

/// A name in a folder.
pub(super) struct Entry {
    pub folder: File,
    /// With the slash that ended the path, if one did: the kernel knows what each call makes of that.
    pub name: OsString,
}

/// An existing file of any kind.
pub(super) struct Found {
    /// Opened with `O_PATH`.
    pub handle: File,
    pub metadata: Metadata,
}

impl Place {
    pub fn existing(&self) -> Result<&Found> {
        self.found.as_ref().ok_or(Errno::NOENT)
    }

    pub fn is_folder(&self) -> bool {
        self.found.as_ref().is_some_and(|found| found.metadata.is_dir())
    }

    /// Where something new is to be made.
    pub fn vacancy(&self) -> Result<&Entry> {
        self.entry.as_ref().filter(|_| self.found.is_none()).ok_or(Errno::EXIST)
    }

    /// Whether it is a pipe, socket or piece of memory that is in no folder. Only a descriptor leads to one.
    pub fn is_anonymous(&self) -> bool {
        let is_memory = self.path.as_os_str().as_encoded_bytes().starts_with(b"/memfd:") && self.is_unlinked();
        self.path.is_relative() || is_memory
    }

    /// Whether no name leads to it any more. Some file systems count no links for any file, so both signs are needed.
    pub fn is_unlinked(&self) -> bool {
        self.found.as_ref().is_some_and(|found| {
            let path = || rustix::fs::readlink(found.own_path(), Vec::new());
            found.metadata.nlink() == 0 && path().is_ok_and(|path| path.as_bytes().ends_with(DELETED))
        })
    }
}

impl Entry {
    /// What is there now.
    pub fn find(&self) -> Result<Found> {
        Found::new(rustix::fs::openat(&self.folder, &self.name, OFlags::PATH | OFlags::NOFOLLOW, Mode::empty())?)
    }
}

impl Found {
    pub fn new(handle: impl Into<File>) -> Result<Self> {
        let handle = handle.into();
        Ok(Self { metadata: handle.metadata().map_err(errno)?, handle })
    }

    pub fn identity(&self) -> Identity {
        Identity::of(&self.metadata)
    }

    /// A path to this very file, even if it is a link, for the calls that take no `O_PATH` descriptor.
    pub fn own_path(&self) -> String {
        format!("/proc/self/fd/{}", self.handle.as_raw_fd())
    }

    pub fn open(&self, flags: OFlags) -> Result<OwnedFd> {
        let flags = (flags - OFlags::NOFOLLOW - OFlags::EXCL) | OFlags::NOCTTY;
        rustix::fs::open(self.own_path(), flags, Mode::empty())
    }
}
