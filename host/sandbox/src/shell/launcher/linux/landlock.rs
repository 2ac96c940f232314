//! Landlock's three system calls.

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::io::{Errno, Result};

use super::super::Rights;
use super::{checked, mounts};

const EXECUTE: u64 = 1 << 0;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
const READ_DIR: u64 = 1 << 3;
const MAKE_DEVICE: u64 = 1 << 6 | 1 << 11;
const MAKE_SOCKET: u64 = 1 << 9;
const REFER: u64 = 1 << 13;
const TRUNCATE: u64 = 1 << 14;
const IOCTL_DEV: u64 = 1 << 15;
const SCOPE_SIGNAL: u64 = 1 << 1;
/// The type of the file system by which WSL and many virtual machines reach their host's files.
const NINE_P: u64 = 0x0102_1997;

/// The kernel's Landlock ABI version, or 0 without Landlock.
pub(crate) fn version() -> u32 {
    // SAFETY: with this flag the call reads no memory.
    checked(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1) }).map_or(0, |abi| abi as u32)
}

pub(super) struct Ruleset {
    handle: OwnedFd,
    /// What is refused unless a rule allows it.
    handled: u64,
}

impl Ruleset {
    /// Handles every right to files that this kernel knows.
    pub fn new() -> Result<Self> {
        let newest = match version() {
            0 | 1 => REFER >> 1,
            2 => REFER,
            3 | 4 => TRUNCATE,
            _ => IOCTL_DEV,
        };
        Self::handling(newest | (newest - 1), 0)
    }

    fn handling(handled: u64, scoped: u64) -> Result<Self> {
        let attributes = [handled, 0, scoped];
        // SAFETY: `attributes` has the layout of `struct landlock_ruleset_attr`, and an older kernel accepts zeros
        // past the end of its own. The new descriptor has no other owner.
        let handle = unsafe {
            let made = libc::syscall(libc::SYS_landlock_create_ruleset, &attributes, size_of_val(&attributes), 0);
            OwnedFd::from_raw_fd(checked(made)? as i32)
        };
        Ok(Self { handle, handled })
    }

    pub fn allow(&self, path: &CStr, rights: Rights) -> Result<()> {
        let place = match mounts::locate(rustix::fs::CWD, path) {
            Err(Errno::NOENT | Errno::LOOP | Errno::ACCESS) => return Ok(()),
            place => place?,
        };
        self.allow_below(place.as_fd(), rights)?;
        // A rule holds for one inode, and 9p makes another for a file unless it is kept open.
        if rustix::fs::fstatfs(&place).is_ok_and(|system| system.f_type as u64 == NINE_P) {
            std::mem::forget(place);
        }
        Ok(())
    }

    fn allow_below(&self, place: BorrowedFd, rights: Rights) -> Result<()> {
        let wanted = match rights {
            Rights::List => READ_DIR,
            Rights::Read => READ_DIR | READ_FILE | EXECUTE,
            Rights::Write => !MAKE_DEVICE,
        };
        let of_files = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV;
        let allowed = wanted & self.handled & if mounts::is_folder(place)? { u64::MAX } else { of_files };
        if allowed == 0 {
            return Ok(());
        }
        #[repr(C, packed)]
        struct PathBeneath(u64, i32);
        let rule = PathBeneath(allowed, place.as_raw_fd());
        // SAFETY: `rule` has the layout of `struct landlock_path_beneath_attr`, which is rule type 1.
        checked(unsafe { libc::syscall(libc::SYS_landlock_add_rule, self.handle.as_raw_fd(), 1, &rule, 0) }).map(drop)
    }

    pub fn enforce(&self) -> Result<()> {
        rustix::thread::set_no_new_privs(true)?;
        // SAFETY: no memory is involved.
        checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, self.handle.as_raw_fd(), 0) }).map(drop)
    }
}

/// Holds the calling thread to that, for good.
pub(super) fn make_sockets_only_below(folder: BorrowedFd) -> Result<()> {
    let ruleset = Ruleset::handling(MAKE_SOCKET, 0)?;
    ruleset.allow_below(folder, Rights::Write)?;
    ruleset.enforce()
}

/// The version does not tell: some kernels of RHEL 9 claim the one that brought this, and lack it.
pub(crate) fn can_scope_signals() -> bool {
    version() >= 6 && !matches!(Ruleset::handling(REFER, SCOPE_SIGNAL), Err(Errno::INVAL | Errno::TOOBIG))
}

/// Some kernels refuse moves between folders in every ruleset that does not allow them, so this one does.
pub(super) fn scope_signals() -> Result<()> {
    let ruleset = Ruleset::handling(REFER, SCOPE_SIGNAL)?;
    ruleset.allow(c"/", Rights::Write)?;
    ruleset.enforce()
}
