//! Systems other than Linux, where nothing can be confined and so nothing starts.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use super::{Exit, Launch, Notice, Ruling, Step, Streams};

pub(crate) enum Supervisor {}

pub(crate) enum Keeper {}

/// Does nothing here.
pub fn share_one_helper() {}

pub(crate) fn landlock_version() -> u32 {
    0
}

pub(crate) fn can_scope_signals() -> bool {
    false
}

pub(crate) fn can_list_listeners() -> bool {
    false
}

pub(crate) fn is_served(_ledger: &std::path::Path, _port: u16) -> io::Result<bool> {
    Ok(false)
}

impl Supervisor {
    pub fn start(_namespaces: bool) -> io::Result<Self> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "this system is not Linux"))
    }

    pub fn perform(&self, _steps: &[Step]) -> io::Result<()> {
        match *self {}
    }

    pub fn keeper(&self, _steps: &[Step]) -> io::Result<(Keeper, Option<OwnedFd>)> {
        match *self {}
    }

    pub fn socket(&self, _is_v6: bool) -> io::Result<OwnedFd> {
        match *self {}
    }

    pub fn listening_ports(&self) -> Vec<u16> {
        match *self {}
    }

    pub fn census(&self, _most: usize) -> (Vec<String>, usize) {
        match *self {}
    }

    pub fn is_alive(&self) -> bool {
        match *self {}
    }

    pub fn is_wanted(&self) -> bool {
        match *self {}
    }

    pub fn end(&self) {
        match *self {}
    }
}

impl Keeper {
    pub fn launch(&self, _launch: &Launch, _streams: Streams) -> io::Result<i32> {
        match *self {}
    }

    pub fn is_alive(&self) -> bool {
        match *self {}
    }

    pub fn broker(&self) -> BorrowedFd<'_> {
        match *self {}
    }

    pub fn rule(&self, _ruling: &Ruling) {
        match *self {}
    }

    pub fn notices(&self) -> Vec<Notice> {
        match *self {}
    }

    pub fn channel(&self) -> BorrowedFd<'_> {
        match *self {}
    }

    pub fn exit(&self) -> io::Result<Exit> {
        match *self {}
    }

    pub fn interrupt(&self) {
        match *self {}
    }

    pub fn stop(&self) {
        match *self {}
    }
}
