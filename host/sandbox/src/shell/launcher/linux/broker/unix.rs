//! Unix sockets. Commands make them where they may write, and connect only to those that their agent made.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;

use rustix::io::{Errno, Result};
use rustix::net::SocketAddrUnix;

use super::super::super::{Bar, Refusal};
use super::super::landlock;
use super::caller::Caller;
use super::ledger::Made;
use super::place::{Found, Place};
use super::resolve::LastLink;
use super::rules::Access;
use super::{Broker, errno};

impl Broker {
    /// `bind` takes no handle, and programs hand on the path that a socket says it has. So it must be given a path,
    /// which the kernel resolves anew. If a guard lies below the socket's folder, that path is pinned. If none does,
    /// the path can be changed meanwhile, but Landlock keeps the socket below the folder that was judged.
    pub(super) fn bind_unix(&self, caller: &Caller, socket: &OwnedFd, path: &[u8]) -> Result<()> {
        if path.is_empty() {
            return Err(self.refuse(&Refusal::SocketKind, Errno::PERM));
        }
        let place = self.resolve_text(caller, libc::AT_FDCWD, path, LastLink::Name)?;
        let entry = place.vacancy().map_err(|_| Errno::ADDRINUSE)?;
        self.check(&place, Access::Write)?;
        let needs_whole_path = path != entry.name.as_bytes() && !self.rules.is_redirected(&place.path);
        let whole_path = SocketAddrUnix::new(&place.path).ok().filter(|_| needs_whole_path);
        let address = whole_path.map_or_else(|| SocketAddrUnix::new(&entry.name), Ok)?;
        caller.lend_umask()?;
        rustix::process::fchdir(&entry.folder)?;
        let fenced_bind = || {
            landlock::make_sockets_only_below(entry.folder.as_fd())?;
            rustix::net::bind(socket, &address)
        };
        // A Landlock ruleset binds only the thread that enforces it.
        let bound = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, fenced_bind).map_err(errno)?;
            thread.join().unwrap_or(Err(Errno::IO))
        });
        rustix::process::chdir(c"/").and(bound)?;
        self.add_server(Made::File(entry.find()?.identity()))
    }

    /// A new socket is recorded by what its name leads to after the `bind`. So another's socket gets no new name, or a
    /// second broker could be made to put it there in between.
    pub(super) fn keep_others_socket_in_place(&self, place: &Place) -> Result<()> {
        let found = place.existing()?;
        if !found.metadata.file_type().is_socket() || self.ledger.has(Made::File(found.identity())) {
            return Ok(());
        }
        let path = place.path.to_string_lossy().into();
        Err(self.refuse(&Refusal::File { path, is_change: true, bar: Bar::Pinned }, Errno::ACCESS))
    }

    pub(super) fn unix_peer(&self, caller: &Caller, path: &[u8]) -> Result<Found> {
        if path.is_empty() {
            return Err(self.refuse(&Refusal::SocketKind, Errno::CONNREFUSED));
        }
        let place = self.resolve_text(caller, libc::AT_FDCWD, path, LastLink::Follow)?;
        match place.found.ok_or(Errno::NOENT)? {
            peer if !peer.metadata.file_type().is_socket() => Err(Errno::CONNREFUSED),
            peer if self.may_reach(Made::File(peer.identity())) => Ok(peer),
            _ => Err(self.refuse(&Refusal::ConnectUnix(place.path.to_string_lossy().into()), Errno::ACCESS)),
        }
    }
}
