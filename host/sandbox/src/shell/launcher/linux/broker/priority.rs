//! Setting a thread's priority or its processors, which the kernel allows for every process of the same user.

use rustix::io::{Errno, Result};

use super::Broker;
use super::caller::{Caller, Reply};
use super::calls::Whom;
use super::resolve::LastLink;

impl Broker {
    pub(super) fn schedule(&self, caller: &Caller, whom: Whom) -> Result<Reply> {
        let Whom::Thread(id) = whom else { return Err(Errno::PERM) };
        if id == 0 || id == caller.thread {
            return Ok(Reply::Proceed);
        }
        // Landlock lets the broker follow this link only for its own commands.
        let root = format!("/proc/{id}/root");
        match self.resolve_text(caller, libc::AT_FDCWD, root.as_bytes(), LastLink::Follow) {
            Ok(place) if place.found.is_some() => Ok(Reply::Proceed),
            Ok(_) | Err(Errno::NOENT) => Err(Errno::SRCH),
            Err(_) => Err(Errno::PERM),
        }
    }
}
