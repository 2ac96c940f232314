//! Telling whether any process has a file open for writing.
//!
//! A file that is replaced while it is open takes the later writes with it, so the host must know.

use std::collections::HashSet;
use std::fs::File;
use std::os::fd::AsFd;
use std::sync::OnceLock;

use super::walk::Stamp;
#[cfg(target_os = "linux")]
pub(super) use linux::written_by;

/// Answers for the files of one change. What it has to look up in `/proc` is looked up once.
#[derive(Debug, Default)]
pub struct Writers {
    /// Devices and inodes.
    seen_in_proc: OnceLock<HashSet<(u64, u64)>>,
}

impl Writers {
    /// Whether `file`, which is open for reading here, is open for writing anywhere.
    ///
    /// The kernel says so exactly, also for other containers and for memory maps, but only to the file's owner and
    /// only on a local file system. Otherwise this goes by the processes that `/proc` shows.
    pub fn hold(&self, file: &File) -> bool {
        match linux::refuses_read_lease(file) {
            Some(false) => false,
            // Network file systems refuse leases for reasons of their own.
            Some(true) if is_local(file) => true,
            _ => Stamp::of(file).is_ok_and(|stamp| {
                self.seen_in_proc.get_or_init(linux::files_open_for_writing).contains(&(stamp.device, stamp.inode))
            }),
        }
    }
}

/// Whether this kernel itself keeps the file system of `file`, and so sees and dates every change to it. Network and
/// FUSE file systems cache stamps, or take them from another clock.
pub fn is_local(file: impl AsFd) -> bool {
    // ext4, XFS, Btrfs, tmpfs, overlayfs, F2FS, ZFS and bcachefs.
    const LOCAL: [u32; 8] =
        [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630, 0xf2f5_2010, 0x2fc1_2fc1, 0xca45_1a4e];
    cfg!(target_os = "linux") && rustix::fs::fstatfs(file).is_ok_and(|system| LOCAL.contains(&(system.f_type as u32)))
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::HashSet;
    use std::fs::{File, Metadata};
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::MetadataExt;
    use std::path::Path;

    /// From `asm-generic/fcntl.h`; the libc crate lacks it.
    const F_SETSIG: libc::c_int = 10;

    /// A read lease is refused while the file is open for writing. `None` if no lease can be had at all.
    #[expect(unsafe_code, reason = "leases have no safe wrapper")]
    pub fn refuses_read_lease(file: &File) -> Option<bool> {
        let control = |command: libc::c_int, argument: libc::c_int| {
            // SAFETY: the descriptor is open for as long as `file` is borrowed, and these commands take an integer and
            // touch no memory.
            let result = unsafe { libc::fcntl(file.as_raw_fd(), command, argument) };
            if result == -1 { Err(std::io::Error::last_os_error()) } else { Ok(()) }
        };
        // Whoever opens the file during the lease signals its holder, by default with one that kills.
        control(F_SETSIG, libc::SIGURG).ok()?;
        match control(libc::F_SETLEASE, libc::F_RDLCK) {
            Ok(()) => control(libc::F_SETLEASE, libc::F_UNLCK).ok().map(|()| false),
            Err(error) => (error.kind() == std::io::ErrorKind::WouldBlock).then_some(true),
        }
    }

    #[expect(clippy::disallowed_methods, reason = "only lists the processes")]
    pub fn files_open_for_writing() -> HashSet<(u64, u64)> {
        let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        processes.flat_map(|process| written_by(&process.path())).map(|file| (file.dev(), file.ino())).collect()
    }

    /// The files that the process with this folder in `/proc` has open for writing.
    #[expect(clippy::disallowed_methods, reason = "only reads which files a process has open")]
    pub fn written_by(process: &Path) -> impl Iterator<Item = Metadata> + use<> {
        let descriptors = std::fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
        // The mode of each link is that in which its file was opened.
        let writing = descriptors.filter(|link| link.metadata().is_ok_and(|link| link.mode() & 0o200 != 0));
        writing.filter_map(|link| std::fs::metadata(link.path()).ok())
    }
}

#[cfg(not(target_os = "linux"))]
mod linux {
    pub fn refuses_read_lease(_: &std::fs::File) -> Option<bool> {
        None
    }

    pub fn files_open_for_writing() -> std::collections::HashSet<(u64, u64)> {
        Default::default()
    }
}
