//! Opening a file for a command.

use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;

use rustix::fs::OFlags;
use rustix::io::{Errno, Result};

use super::super::super::Spare;
use super::caller::{Caller, Reply};
use super::calls::PathAt;
use super::entries::permissions;
use super::place::Place;
use super::resolve::LastLink;
use super::rules::Access;
use super::{Broker, waiting};
use crate::shell::plan::DEVICES;

/// How often others may make and remove a file under the hands of a call that would either create or open it.
const ATTEMPTS: usize = 64;

impl Broker {
    pub(super) fn open(&mut self, caller: &Caller, path: PathAt, flags: OFlags, mode: u32) -> Result<Reply> {
        let is_exclusive = flags.contains(OFlags::CREATE | OFlags::EXCL);
        let last = match (flags.contains(OFlags::CREATE), is_exclusive || flags.contains(OFlags::NOFOLLOW)) {
            (true, true) => LastLink::Name,
            (true, false) => LastLink::FollowToFile,
            (false, true) => LastLink::Stay,
            (false, false) => LastLink::Follow,
        };
        for _ in 0..ATTEMPTS {
            let place = self.resolve(caller, path, last)?;
            let ends_in_slash = place.entry.as_ref().is_some_and(|entry| entry.name.as_bytes().ends_with(b"/"));
            let made = match place.found {
                _ if ends_in_slash && flags.contains(OFlags::CREATE) => Err(Errno::ISDIR),
                Some(_) if flags.contains(OFlags::TMPFILE) => self.create_unnamed(caller, &place, flags, mode),
                Some(_) if !is_exclusive => return self.open_existing(caller, place, flags),
                _ if flags.contains(OFlags::CREATE) => self.create(caller, &place, flags, mode),
                _ => Err(Errno::NOENT),
            };
            if is_exclusive || !matches!(made, Err(Errno::EXIST)) {
                return Ok(Reply::Descriptor(made?, flags));
            }
        }
        Err(Errno::AGAIN)
    }

    fn create(&mut self, caller: &Caller, place: &Place, flags: OFlags, mode: u32) -> Result<OwnedFd> {
        let entry = place.vacancy()?;
        self.check(place, Access::Write)?;
        let umask = caller.lend_umask()?;
        if let Some(spare) = self.take_spare(place, Spare::File)? {
            // In this order, because the mode need not let even its owner write.
            let file = spare.open(flags)?;
            rustix::fs::fchmod(&file, permissions(mode) - umask)?;
            return Ok(file);
        }
        // `EXCL` keeps this from opening, or following, what has appeared since and was not judged.
        let file = rustix::fs::openat(&entry.folder, &entry.name, flags | OFlags::EXCL, permissions(mode))?;
        self.claim(place)?;
        Ok(file)
    }

    fn create_unnamed(&self, caller: &Caller, place: &Place, flags: OFlags, mode: u32) -> Result<OwnedFd> {
        // Programs then make a file with a name, which is judged, and reported if it is refused. In a shared
        // folder only a name shows whose a file is.
        self.rules.judge(place, Access::Write).map_err(|_| Errno::OPNOTSUPP)?;
        caller.lend_umask()?;
        rustix::fs::openat(&place.existing()?.handle, c".", flags, permissions(mode))
    }

    fn open_existing(&mut self, caller: &Caller, place: Place, flags: OFlags) -> Result<Reply> {
        let kind = place.existing()?.metadata.file_type();
        if kind.is_symlink() {
            return Err(if flags.contains(OFlags::DIRECTORY) { Errno::NOTDIR } else { Errno::LOOP });
        }
        if kind.is_char_device()
            && let Some(terminal) = self.terminals.open(caller, &place, flags)
        {
            return Ok(Reply::Descriptor(terminal?, flags));
        }
        let is_harmless_device =
            kind.is_char_device() && DEVICES.iter().any(|device| place.path.as_os_str() == *device);
        if !is_harmless_device && !place.is_anonymous() {
            // The kernel opens no folder for writing, and programs expect its own error for that.
            let writes = flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC) && !kind.is_dir();
            self.check(&place, if writes { Access::Write } else { Access::Read })?;
        }
        let waits_for_the_other_end = kind.is_fifo() && !place.is_anonymous() && !flags.contains(OFlags::NONBLOCK);
        let open = move || Ok(Reply::Descriptor(place.existing()?.open(flags)?, flags));
        if waits_for_the_other_end { waiting::apart(caller, open) } else { open() }
    }
}
