//! From a caller's path to a [`Place`].
//!
//! The kernel cannot do this alone: `/proc/self` would mean the broker, and a folder may be shown in another's place.
//! So links are followed here, and the canonical path is tracked beside the handles. A handle is only ever walked down
//! from. Its folder can be moved meanwhile, so the kernel's `..` could lead anywhere.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::{AsFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};

use super::super::super::Identity;
use super::caller::Caller;
use super::calls::{FileAt, PathAt};
use super::place::{DELETED, Entry, Found, Place};
use super::rules::Rules;
use super::{Broker, long_paths};

/// As in the kernel.
const MAX_LINKS: usize = 40;

/// What to do if a path ends in a link.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LastLink {
    Follow,
    /// Unless the path ends in a slash, which is an error for a call that would create a file.
    FollowToFile,
    /// Unless the path ends in a slash.
    Stay,
    /// Stay in any case, because the call is about the name.
    Name,
}

impl Broker {
    pub(super) fn resolve(&self, caller: &Caller, path: PathAt, last: LastLink) -> Result<Place> {
        self.resolve_text(caller, path.start, &caller.text(path.text)?, last)
    }

    pub(super) fn resolve_file(&self, caller: &Caller, file: FileAt) -> Result<Place> {
        let by_descriptor = |descriptor| identify(&self.rules, caller.descriptor(descriptor)?);
        match file {
            FileAt::Descriptor(..0) => Err(Errno::BADF),
            FileAt::Descriptor(descriptor) => by_descriptor(descriptor),
            FileAt::Path(path, flags) => {
                let text = caller.text(path.text)?;
                let last = if flags.contains(AtFlags::SYMLINK_NOFOLLOW) { LastLink::Stay } else { LastLink::Follow };
                match text.is_empty() && flags.contains(AtFlags::EMPTY_PATH) {
                    true => by_descriptor(path.start),
                    false => self.resolve_text(caller, path.start, &text, last),
                }
            }
        }
    }

    pub(super) fn resolve_text(&self, caller: &Caller, start: RawFd, text: &[u8], last: LastLink) -> Result<Place> {
        let folder = match text.first() {
            None => return Err(Errno::NOENT),
            Some(b'/') => Folder::at(&self.rules, "/".into())?,
            Some(_) => Folder::from(identify(&self.rules, caller.descriptor(start)?)?)?,
        };
        let (names, wants_folder) = (names(text).collect(), text.ends_with(b"/"));
        let place = Walk { rules: &self.rules, caller, folder, names, wants_folder }.finish(last)?;
        if caller.is_waiting() { Ok(place) } else { Err(Errno::SRCH) }
    }
}

struct Folder {
    handle: File,
    path: PathBuf,
}

impl Folder {
    fn at(rules: &Rules, path: PathBuf) -> Result<Self> {
        Ok(Self { handle: open(CWD, &rules.source_of(&path), OFlags::DIRECTORY)?, path })
    }

    fn from(place: Place) -> Result<Self> {
        match place.found.ok_or(Errno::NOENT)? {
            found if found.metadata.is_dir() => Ok(Self { handle: found.handle, path: place.path }),
            _ => Err(Errno::NOTDIR),
        }
    }

    /// The canonical path of the plain `names` below this folder, and a handle to what is there.
    fn descend(&self, rules: &Rules, names: &Path, flags: OFlags) -> (PathBuf, Result<File>) {
        let path = rules.spelled(self.path.join(names));
        let handle = match rules.is_redirected(&path) {
            true => open(CWD, &rules.source_of(&path), flags),
            false => open(&self.handle, names, flags),
        };
        let handle = handle.and_then(|handle| refuse_the_brokers_own(&path).map(|()| handle));
        (path, handle)
    }
}

struct Walk<'a> {
    rules: &'a Rules,
    caller: &'a Caller,
    /// How far it has come.
    folder: Folder,
    /// What is left of the path.
    names: VecDeque<OsString>,
    /// Whether the path ends in a slash.
    wants_folder: bool,
}

impl Walk<'_> {
    fn finish(mut self, last: LastLink) -> Result<Place> {
        let mut links = 0;
        self.skip_plain_folders();
        while let Some(name) = self.names.pop_front() {
            if name == "." {
                continue;
            }
            if name == ".." {
                self.folder = Folder::at(self.rules, self.folder.path.parent().unwrap_or("/".as_ref()).into())?;
                continue;
            }
            let (path, handle) = self.folder.descend(self.rules, name.as_ref(), OFlags::NOFOLLOW);
            let found = match handle {
                Err(Errno::NOENT) => None,
                handle => Some(Found::new(handle?)?),
            };
            let is_last = self.names.is_empty();
            let follows = match last {
                _ if !is_last => true,
                LastLink::Follow => true,
                LastLink::FollowToFile => !self.wants_folder,
                LastLink::Stay => self.wants_folder,
                LastLink::Name => false,
            };
            match found {
                Some(link) if follows && link.metadata.is_symlink() => {
                    links += 1;
                    if links > MAX_LINKS {
                        return Err(Errno::LOOP);
                    }
                    if process_of(&path).is_none() {
                        self.follow(&path, &link)?;
                        continue;
                    }
                    // A link to a process's open file leads to that file, whatever its text says.
                    let target = rustix::fs::openat(&self.folder.handle, &name, OFlags::PATH, Mode::empty())?;
                    let place = identify(self.rules, target.into())?;
                    if is_last && !self.wants_folder {
                        return Ok(place);
                    }
                    self.folder = Folder::from(place)?;
                }
                found if is_last => return self.arrive(name, path, found, last),
                found => self.folder = Folder::from(Place { path, entry: None, found })?,
            }
        }
        Ok(Place { path: self.folder.path, entry: None, found: Some(Found::new(self.folder.handle)?) })
    }

    /// Takes all but the last name in one step, if none is a link. Otherwise they are taken one by one.
    fn skip_plain_folders(&mut self) {
        let folders = self.names.iter().take(self.names.len().saturating_sub(1));
        let plain: Vec<_> = folders.take_while(|name| *name != "." && *name != "..").collect();
        let count = plain.len();
        if count > 0
            && let (path, Ok(handle)) = self.folder.descend(self.rules, &PathBuf::from_iter(plain), OFlags::DIRECTORY)
        {
            self.folder = Folder { handle, path };
            self.names.drain(..count);
        }
    }

    fn follow(&mut self, path: &Path, link: &Found) -> Result<()> {
        let text = match path.as_os_str().as_bytes() {
            b"/proc/self" => self.caller.process()?.to_string().into_bytes(),
            b"/proc/thread-self" => format!("{}/task/{}", self.caller.process()?, self.caller.thread).into_bytes(),
            _ => rustix::fs::readlinkat(&link.handle, c"", Vec::new())?.into_bytes(),
        };
        if text.starts_with(b"/") {
            self.folder = Folder::at(self.rules, "/".into())?;
        }
        self.wants_folder |= self.names.is_empty() && text.ends_with(b"/");
        names(&text).rev().for_each(|name| self.names.push_front(name));
        self.skip_plain_folders();
        Ok(())
    }

    fn arrive(self, mut name: OsString, path: PathBuf, found: Option<Found>, last: LastLink) -> Result<Place> {
        if self.wants_folder {
            if matches!(last, LastLink::Follow | LastLink::Stay)
                && found.as_ref().is_some_and(|found| !found.metadata.is_dir())
            {
                return Err(Errno::NOTDIR);
            }
            name.push("/");
        }
        Ok(Place { path, entry: Some(Entry { folder: self.folder.handle, name }), found })
    }
}

/// The place of a file that a command has open. It got `handle` without the broker, so it can be anywhere.
fn identify(rules: &Rules, handle: File) -> Result<Place> {
    let found = Found::new(handle)?;
    let mut real = match rustix::fs::readlink(found.own_path(), Vec::new()) {
        Err(Errno::NAMETOOLONG) => long_paths::path_of(&found)?.into_os_string().into_vec(),
        path => path?.into_bytes(),
    };
    if let Some(length) = real.strip_suffix(DELETED).map(<[u8]>::len) {
        let is_its_name = std::fs::symlink_metadata(OsStr::from_bytes(&real))
            .is_ok_and(|named| Identity::of(&named) == found.identity());
        if !is_its_name {
            real.truncate(length);
        }
    }
    let real = rules.spelled(OsString::from_vec(real).into());
    let path = rules.shown_at(&real);
    refuse_the_brokers_own(&path)?;
    let cover = || open(CWD, &rules.source_of(&real), OFlags::NOFOLLOW).and_then(Found::new);
    if rules.source_of(&path) != real {
        // It is covered by something that is shown in its place.
        return Ok(Place { found: Some(cover()?), path, entry: None });
    }
    // `chdir` finds the user's cache even where the agent's has its path. The agent's counts, once it is more than a link.
    if rules.is_redirected(&real)
        && rules.caches.iter().any(|cache| path.starts_with(&cache.users))
        && let Ok(own) = cover()
        && !own.metadata.is_symlink()
    {
        return Ok(Place { found: Some(own), path: real, entry: None });
    }
    Ok(Place { path, entry: None, found: Some(found) })
}

fn names(text: &[u8]) -> impl DoubleEndedIterator<Item = OsString> {
    text.split(|byte| *byte == b'/').filter(|name| !name.is_empty()).map(|name| OsStr::from_bytes(name).into())
}

/// A link before the last name is an error.
pub(super) fn open(start: impl AsFd, path: &Path, flags: OFlags) -> Result<File> {
    if path.as_os_str().len() >= libc::PATH_MAX as usize {
        return long_paths::open_long(start.as_fd(), path, flags);
    }
    rustix::fs::openat2(start, path, flags | OFlags::PATH, Mode::empty(), ResolveFlags::NO_SYMLINKS).map(File::from)
}

/// The process or thread in whose folder in `/proc` the path lies.
fn process_of(path: &Path) -> Option<u32> {
    let mut names = path.as_os_str().as_bytes().strip_prefix(b"/proc/")?.split(|byte| *byte == b'/');
    str::from_utf8(names.next()?).ok()?.parse().ok()
}

/// The kernel lets a process open its own memory and descriptors, and does not know that the broker asks for another.
fn refuse_the_brokers_own(path: &Path) -> Result<()> {
    match process_of(path).map(|id| rustix::fs::stat(format!("/proc/self/task/{id}"))) {
        None | Some(Err(Errno::NOENT)) => Ok(()),
        Some(_) => Err(Errno::ACCESS),
    }
}
