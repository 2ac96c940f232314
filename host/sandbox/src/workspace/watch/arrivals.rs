//! Noticing new hard links.
//!
//! When a file gains a name, or is written to by that name, the kernel tells nothing to the folder of its old one, which
//! could be anywhere. Nor does it say whether a new name is a link. So each is looked at, and one that has gone before
//! that may have been a link too.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use rustix::fs::inotify::ReadFlags;

use super::notifier::MAX_DEPTH;
use crate::workspace::Target;
use crate::workspace::walk::{Kind, STAGING_PREFIX, Stamp, is_absent, open_folder, read_folder};

/// The names that have appeared in one batch of notifications.
#[derive(Default)]
pub(super) struct Arrivals {
    by_path: HashMap<PathBuf, Latest>,
    is_any_lost: bool,
}

/// What last happened to a name.
#[derive(Clone, Copy, PartialEq)]
enum Latest {
    Made,
    MovedIn,
    /// Its file arrives under another name. An exchange of two files ends like this too, and leaves one there.
    MovedOn,
}

impl Arrivals {
    pub fn note(&mut self, path: &Path, what: ReadFlags) {
        if path.iter().any(is_passed_over) {
            return;
        }
        if what.contains(ReadFlags::CREATE) {
            self.by_path.insert(path.into(), Latest::Made);
        } else if what.contains(ReadFlags::MOVED_TO) {
            self.is_any_lost |= self.by_path.insert(path.into(), Latest::MovedIn) == Some(Latest::Made);
        } else if what.contains(ReadFlags::DELETE) {
            self.is_any_lost |= self.by_path.contains_key(path);
        } else if let Some(latest) = self.by_path.get_mut(path).filter(|_| what.contains(ReadFlags::MOVED_FROM)) {
            *latest = Latest::MovedOn;
        }
    }

    /// Whether any of them is, holds or may have been another name of a file. Ask once the new folders are watched.
    pub fn may_include_link(&self, top: &Target) -> bool {
        let may_be_link = |(path, latest): (&PathBuf, &Latest)| {
            let found = top.child(path).parent().and_then(|(folder, name)| holds_link(folder.as_fd(), name, 0));
            found.unwrap_or_else(|error| !(is_absent(&error) && *latest == Latest::MovedOn))
        };
        self.is_any_lost || self.by_path.iter().any(may_be_link)
    }
}

/// Git's data is not watched, and what a transaction stages is looked at when it gets its real name.
fn is_passed_over(name: &OsStr) -> bool {
    name == ".git" || name.as_encoded_bytes().starts_with(STAGING_PREFIX.as_bytes())
}

/// Whether the entry `name` is a file with several names, or a folder that may hold one.
fn holds_link(parent: BorrowedFd, name: &OsStr, depth: usize) -> io::Result<bool> {
    let stamp = Stamp::at(parent, name)?;
    if stamp.kind() != Kind::Folder {
        return Ok(stamp.links > 1);
    } else if depth == MAX_DEPTH {
        return Ok(true);
    }
    let (listing, entries) = read_folder(open_folder(parent, name)?)?;
    for (name, _) in entries.iter().filter(|(name, _)| !is_passed_over(name)) {
        if holds_link(listing.fd()?, name, depth + 1)? {
            return Ok(true);
        }
    }
    Ok(false)
}
