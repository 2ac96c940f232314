//! What an agent's commands have made where others also make things. Each of its brokers sees what the others record.

use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::super::super::Identity;

/// A folder that no command can reach, with an empty file for each record.
pub(super) struct Ledger(OwnedFd);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Made {
    /// A Unix socket, or an entry of a shared folder.
    File(Identity),
    /// A listening TCP socket, by the number that the kernel gives no other socket.
    Listener { cookie: u64 },
}

impl Made {
    fn record(self) -> String {
        match self {
            Self::File(identity) => identity.record(),
            Self::Listener { cookie } => format!("listener-{cookie}"),
        }
    }
}

impl Ledger {
    pub fn open(path: &Path) -> Result<Self> {
        rustix::fs::open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).map(Self)
    }

    pub fn add(&self, made: Made) -> Result<()> {
        match rustix::fs::mknodat(&self.0, made.record(), FileType::RegularFile, Mode::empty(), 0) {
            Err(Errno::EXIST) => Ok(()),
            added => added,
        }
    }

    pub fn has(&self, made: Made) -> bool {
        rustix::fs::statat(&self.0, made.record(), AtFlags::SYMLINK_NOFOLLOW).is_ok()
    }

    pub fn remove(&self, made: Made) {
        let _ = rustix::fs::unlinkat(&self.0, made.record(), AtFlags::empty());
    }
}
