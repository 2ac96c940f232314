//! Pseudo-terminals. `/dev/pts` is the machine's own, so commands get only those that they made.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use rustix::fs::{OFlags, major, minor};
use rustix::io::{Errno, Result};
use rustix::pty::OpenptFlags;

use super::caller::Caller;
use super::errno;
use super::place::{Found, Place};

/// Device numbers.
const CONTROLLING_TERMINAL: (u32, u32) = (5, 0);
const MULTIPLEXER: (u32, u32) = (5, 2);

/// The far end of each terminal that was made, by its device number. That number is soon another terminal's, perhaps
/// the user's, but this handle never leads to it.
#[derive(Default)]
pub(super) struct Terminals(HashMap<u64, Found>);

impl Terminals {
    /// `None` unless the device at `place` is a terminal that commands may use.
    pub fn open(&mut self, caller: &Caller, place: &Place, flags: OFlags) -> Option<Result<OwnedFd>> {
        let device = place.found.as_ref()?;
        let number = device.metadata.rdev();
        match (major(number), minor(number)) {
            MULTIPLEXER => Some(self.make(device, flags)),
            CONTROLLING_TERMINAL => Some(controlling(caller).and_then(|own| match self.get(own) {
                Some(far_end) => far_end.open(flags),
                None => given(caller, own).ok_or(Errno::NXIO)?.open(flags),
            })),
            _ => {
                self.get(number).map(|far_end| far_end.open(flags)).or_else(|| Some(given(caller, number)?.open(flags)))
            }
        }
    }

    /// Whether `file` is the far end of a terminal that commands made.
    pub fn made(&self, file: &Found) -> bool {
        self.get(file.metadata.rdev()).is_some_and(|far_end| far_end.identity() == file.identity())
    }

    fn make(&mut self, multiplexer: &Found, flags: OFlags) -> Result<OwnedFd> {
        // The kernel looks for `pts` beside the device, which it finds through the handle's own path.
        let near_end = multiplexer.open(flags)?;
        let only_a_handle = OpenptFlags::from_bits_retain(OFlags::PATH.bits());
        let far_end = Found::new(rustix::pty::ioctl_tiocgptpeer(&near_end, only_a_handle)?)?;
        self.0.insert(far_end.metadata.rdev(), far_end);
        Ok(near_end)
    }

    /// A terminal whose near end has been closed has no name any more.
    fn get(&self, number: u64) -> Option<&Found> {
        self.0.get(&number).filter(|far_end| far_end.handle.metadata().is_ok_and(|now| now.nlink() > 0))
    }
}

/// The device with this number, if the caller has it open as a standard stream and as its controlling terminal. The
/// host makes such a terminal for a program that the user runs.
fn given(caller: &Caller, number: u64) -> Option<Found> {
    controlling(caller).ok().filter(|own| *own == number && number != 0)?;
    let mut streams = (0..3).filter_map(|stream| Found::new(caller.descriptor(stream).ok()?).ok());
    streams.find(|stream| stream.metadata.file_type().is_char_device() && stream.metadata.rdev() == number)
}

/// The device number of the caller's controlling terminal, or 0.
fn controlling(caller: &Caller) -> Result<u64> {
    let stat = std::fs::read(format!("/proc/{}/stat", caller.thread)).map_err(errno)?;
    // The fields after the program's name are its state, parent, group, session and terminal.
    let stat = String::from_utf8_lossy(&stat);
    let field = stat.rsplit_once(')').and_then(|(_, fields)| fields.split_whitespace().nth(4));
    field.and_then(|number| number.parse().ok()).ok_or(Errno::NXIO)
}
