//! Telling whether a file has changed without reading it.

use std::ffi::OsStr;
use std::io;
use std::os::fd::AsFd;
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{AtFlags, FileType, Stat};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::workspace::Target;

const SECOND: i64 = 1_000_000_000;

/// What a folder's entry is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// A symbolic link.
    Link,
    /// A FIFO, a socket or a device.
    Other,
}

impl From<FileType> for Kind {
    fn from(kind: FileType) -> Self {
        match kind {
            FileType::RegularFile => Self::File,
            FileType::Directory => Self::Folder,
            FileType::Symlink => Self::Link,
            _ => Self::Other,
        }
    }
}

/// A file's identity, size and times. Equal stamps mean equal content only if the first was
/// [reliable](Self::is_reliable).
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Stamp {
    /// Its file system.
    pub device: u64,
    /// Its number there.
    pub inode: u64,
    /// Its length in bytes.
    pub size: u64,
    /// Its type and permissions, as in `st_mode`.
    pub mode: u32,
    /// When it was last written, in nanoseconds since 1970. Programs can set this.
    pub modified: i64,
    /// When it last changed in any way, likewise. Programs cannot set this.
    pub changed: i64,
    /// How many names it has.
    pub links: u32,
    /// The ids of its user and its group.
    pub owner: (u32, u32),
}

/// A change of links or owner moves `changed`, so a stored stamp need not hold them.
impl PartialEq for Stamp {
    fn eq(&self, other: &Self) -> bool {
        let compared = |it: &Self| (it.device, it.inode, it.size, it.mode, it.modified, it.changed);
        compared(self) == compared(other)
    }
}

impl Eq for Stamp {}

impl Stamp {
    /// The stamp of an open file.
    pub fn of(file: impl AsFd) -> io::Result<Self> {
        Ok(Self::new(&rustix::fs::fstat(file)?))
    }

    /// The stamp of the entry `name`, one component; of the link itself, if it is one.
    pub fn at(folder: impl AsFd, name: &OsStr) -> io::Result<Self> {
        Ok(Self::new(&rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?))
    }

    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between platforms")]
    fn new(stat: &Stat) -> Self {
        let time = |seconds: i64, nanoseconds: i64| seconds.saturating_mul(SECOND).saturating_add(nanoseconds);
        Self {
            device: stat.st_dev as u64,
            inode: stat.st_ino as u64,
            size: stat.st_size as u64,
            mode: stat.st_mode as u32,
            modified: time(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            changed: time(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
            links: stat.st_nlink as u32,
            owner: (stat.st_uid, stat.st_gid),
        }
    }

    /// What it is.
    pub fn kind(&self) -> Kind {
        FileType::from_raw_mode(self.mode as _).into()
    }

    /// Its permission bits.
    pub fn permissions(&self) -> u32 {
        self.mode & 0o7777
    }

    /// Whether its last change is dated `time` or later.
    pub fn changed_since(&self, time: SystemTime) -> bool {
        self.changed >= nanoseconds(time)
    }

    /// Whether any change after `now`, a time before the stamp was taken, is sure to alter the stamp. A file that
    /// changed within the last tick of its file system's clock can change again and keep it.
    pub fn is_reliable(&self, now: SystemTime) -> bool {
        // FAT counts in two seconds. File systems that keep fractions tick at least every 10 ms.
        let tick = if self.changed % SECOND == 0 { 2 * SECOND } else { 0 };
        self.changed.saturating_add(tick + SECOND / 20) < nanoseconds(now)
    }
}

fn nanoseconds(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos().try_into().unwrap_or(i64::MAX))
}

/// A file or a link in place of a folder also means that nothing is there.
pub fn is_absent(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP))
}

impl Target {
    /// The stamp of what is there, if anything is.
    pub fn stamp(&self) -> io::Result<Option<Stamp>> {
        match self.in_holder(|folder, name| Stamp::at(folder, name)) {
            Err(error) if is_absent(&error) => Ok(None),
            stamp => stamp.map(Some),
        }
    }
}
