//! Paths that are longer than the kernel will take or tell. A command gets that deep one folder at a time.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Dir, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::place::Found;
use super::resolve::open;

/// How many folders may lie beyond the longest path. Each costs every call there a listing.
const MAX_LEVELS: usize = 64;

/// Opens `path` name by name.
pub(super) fn open_long(start: BorrowedFd, path: &Path, flags: OFlags) -> Result<File> {
    let mut names = path.iter();
    let last = names.next_back().ok_or(Errno::NOENT)?;
    let mut folder = open(start, names.next().ok_or(Errno::NAMETOOLONG)?.as_ref(), OFlags::DIRECTORY)?;
    for name in names {
        folder = open(&folder, name.as_ref(), OFlags::DIRECTORY)?;
    }
    open(&folder, last.as_ref(), flags)
}

/// The path of a folder, found by going up until the kernel can tell the rest. It may be moved meanwhile, but never
/// into or out of what is guarded. A file does not say which folder holds it.
pub(super) fn path_of(folder: &Found) -> Result<PathBuf> {
    if !folder.metadata.is_dir() {
        return Err(Errno::NAMETOOLONG);
    }
    let farthest = rustix::fs::openat(&folder.handle, "../".repeat(MAX_LEVELS), OFlags::PATH, Mode::empty())?;
    rustix::fs::readlink(Found::new(farthest)?.own_path(), Vec::new())?;
    let (mut names, mut above) = (Vec::new(), None);
    loop {
        let inner = above.as_ref().unwrap_or(folder);
        let parent = Found::new(rustix::fs::openat(&inner.handle, c"..", OFlags::PATH, Mode::empty())?)?;
        names.push(name_in(&parent, inner)?);
        match rustix::fs::readlink(parent.own_path(), Vec::new()) {
            Err(Errno::NAMETOOLONG) => above = Some(parent),
            top => {
                return Ok(Path::new(OsStr::from_bytes(top?.as_bytes())).join(PathBuf::from_iter(names.iter().rev())));
            }
        }
    }
}

fn name_in(parent: &Found, inner: &Found) -> Result<PathBuf> {
    let wanted = rustix::fs::fstat(&inner.handle)?;
    for entry in Dir::new(parent.open(OFlags::DIRECTORY)?)? {
        let entry = entry?;
        let found = rustix::fs::statat(&parent.handle, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW);
        if found.is_ok_and(|found| (found.st_dev, found.st_ino) == (wanted.st_dev, wanted.st_ino)) {
            return Ok(OsStr::from_bytes(entry.file_name().to_bytes()).into());
        }
    }
    Err(Errno::NOENT)
}
