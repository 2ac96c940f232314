//! A private folder that stands for a real one, and the record of how the two last compared.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use cap_std::fs::OpenOptions;
use rayon::prelude::*;
use remit_sandbox::Workspace;
use remit_sandbox::shell::Sandbox;
use remit_sandbox::workspace::walk::{Kind, Stamp, path_order};
use remit_sandbox::workspace::{Target, remove_tree};
use rustix::fs::Mode;

use crate::files::{New, replace};

/// What an entry of a layer was made from.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Source {
    /// The real entry, when it had this [`essence`].
    Real(Stamp),
    Folder,
    Link(PathBuf),
    /// Content and a mode.
    Bytes(Vec<u8>, u32),
    /// Equal to nothing that is wanted, so the entry is made anew.
    Stale,
}

#[derive(Clone, Debug)]
pub(super) struct Known {
    /// The [`essence`] of the layer's entry. `None` if a command deleted it.
    pub own: Option<Stamp>,
    /// `None` if there was no real entry.
    pub source: Option<Source>,
    /// Whether either side could change and keep its stamp.
    pub is_doubtful: bool,
    /// Whether it differs from the real entry on purpose.
    pub is_private: bool,
}

impl Known {
    /// Both stamps were taken after `now`.
    pub fn shared(own: Option<Stamp>, source: Option<Source>, now: SystemTime) -> Self {
        // A write to a file with an old date shows in that date, however lately the file was made.
        let is_racy =
            |stamp: &Stamp| stamp.kind() == Kind::File && !Stamp { changed: stamp.modified, ..*stamp }.is_settled(now);
        let is_doubtful = matches!(&source, Some(Source::Real(real)) if real.kind() == Kind::File && (!real.is_settled(now) || own.as_ref().is_some_and(is_racy)));
        Self { own, source, is_doubtful, is_private: false }
    }

    pub fn private(own: Option<Stamp>, source: Option<Source>) -> Self {
        Self { own, source, is_doubtful: false, is_private: true }
    }
}

/// All that matters of a stamp. A folder's times and size follow its entries, and the host must be able to fill it.
pub(super) fn essence(stamp: Stamp) -> Stamp {
    match stamp.kind() {
        Kind::Folder => Stamp { mode: stamp.mode & !0o7000 | 0o700, ..Stamp::default() },
        _ => stamp,
    }
}

pub(super) fn is_folder(stamp: Option<Stamp>) -> bool {
    stamp.is_some_and(|stamp| stamp.kind() == Kind::Folder)
}

pub(super) fn at(folder: &Workspace, path: &Path) -> Target {
    folder.entry(&folder.top(), path)
}

pub(super) fn essence_of(target: &Target) -> Option<Stamp> {
    target.stamp().ok().flatten().map(essence)
}

pub(super) struct Layer {
    pub own: Workspace,
    pub known: HashMap<PathBuf, Known>,
}

/// A layer's entries in [`path_order`], and those that differ from the record. `None` stands for a deletion.
pub(super) struct Differences {
    pub listing: Vec<(PathBuf, Stamp)>,
    pub changed: Vec<(PathBuf, Option<Stamp>)>,
}

impl Layer {
    /// In the folder `name` of the sandbox's private files.
    pub fn new(sandbox: &Sandbox, name: &Path) -> io::Result<Self> {
        sandbox.dir().create_dir_all(name)?;
        Ok(Self { own: Workspace::bare(&sandbox.path().join(name))?, known: HashMap::new() })
    }

    /// Makes the layer hold `wanted`, in which folders come before their entries. A private change stays until the
    /// real entry changes.
    pub fn mirror(&mut self, real: &Workspace, wanted: Vec<(PathBuf, Source)>, now: SystemTime) -> io::Result<()> {
        // Most commands change little, so each path is looked up once, and counting tells that none has gone.
        let look_up = |(path, source): &(PathBuf, Source)| {
            let known = self.known.get(path).filter(|known| known.source.is_some());
            known.map(|known| !known.is_doubtful && known.source.as_ref() == Some(source))
        };
        let is_current: Vec<Option<bool>> = wanted.par_iter().with_min_len(1024).map(look_up).collect();
        if is_current.iter().flatten().count() != self.known.values().filter(|known| known.source.is_some()).count() {
            let paths: HashSet<&Path> = wanted.iter().map(|(path, _)| &**path).collect();
            let gone: Vec<_> =
                self.known.extract_if(|path, known| known.source.is_some() && !paths.contains(&**path)).collect();
            gone.iter().try_for_each(|(path, _)| self.remove(path))?;
        }
        let due = wanted.into_iter().zip(is_current).filter(|(_, is_current)| *is_current != Some(true));
        let is_folder = |source: &Source| {
            *source == Source::Folder || matches!(source, Source::Real(real) if real.kind() == Kind::Folder)
        };
        let (folders, files): (Vec<_>, Vec<_>) = due.map(|(entry, _)| entry).partition(|(_, source)| is_folder(source));
        let update = |(path, source): (PathBuf, Source)| (self.update(real, &path, source, now), path);
        let mut made: Vec<_> = folders.into_iter().map(update).collect();
        made.par_extend(files.into_par_iter().with_min_len(32).map(update));
        let mut outcome = Ok(());
        for (known, path) in made {
            match known {
                Ok(known) => drop(self.known.insert(path, known)),
                // A real entry can vanish or be unreadable. With no record, its absence is not taken for a deletion.
                Err(error) => {
                    let _ = self.remove(&path);
                    self.known.remove(&path);
                    if !matches!(
                        error.kind(),
                        io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied | io::ErrorKind::NotADirectory
                    ) {
                        outcome = Err(io::Error::new(error.kind(), format!("{}: {error}", path.display())));
                    }
                }
            }
        }
        outcome
    }

    fn update(&self, real: &Workspace, path: &Path, source: Source, now: SystemTime) -> io::Result<Known> {
        let (own, original) = (at(&self.own, path), at(real, path));
        let found = essence_of(&own);
        if let Some(known) = self.known.get(path).filter(|known| known.source.as_ref() == Some(&source)) {
            // It was only doubtful. What a background command has written since is for the next scan to find.
            if found != known.own {
                return Ok(known.clone());
            } else if same_content(&own, &original) {
                return Ok(Known::shared(found, Some(source), now));
            }
        }
        let folder_mode = match &source {
            Source::Real(stamp) if stamp.kind() == Kind::Folder => Some(stamp.permissions()),
            source => (*source == Source::Folder).then_some(0o755),
        };
        if found.is_some() && folder_mode.is_none() {
            self.remove(path)?;
        }
        match (&source, folder_mode) {
            (_, Some(mode)) => replace(&own, New::Folder { mode })?,
            (Source::Real(stamp), _) if stamp.kind() == Kind::Link => replace(&own, New::Link(read_link(&original)?))?,
            (Source::Real(stamp), _) => {
                let mut copy = create(&own, stamp.permissions() & 0o777)?;
                io::copy(&mut original.open_file()?.0.into_std(), &mut copy)?;
                copy.set_modified(modified(stamp))?;
            }
            (Source::Link(to), _) => replace(&own, New::Link(to.clone()))?,
            (Source::Bytes(bytes, mode), _) => create(&own, *mode)?.write_all(bytes)?,
            (Source::Folder | Source::Stale, _) => {}
        }
        Ok(Known::shared(essence_of(&own), Some(source), now))
    }

    /// Removes the entry and all under it.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        let own = at(&self.own, path);
        own.parent().map_or(Ok(()), |(folder, name)| remove_tree(&folder, name.as_ref()))
    }

    /// Compares the layer with the record, without entering the folders that `is_closed`.
    pub fn differences(&self, real: &Workspace, is_closed: impl Fn(&Path) -> bool + Sync) -> io::Result<Differences> {
        let top = self.own.top();
        let walk = self.own.walk(&top).with_ignored().with_excluded().descending(|path| !is_closed(path));
        let listing = walk.collect(|entry| entry.stamp().ok())?;
        let still_there = AtomicUsize::new(0);
        let differs = |(path, stamp): &&(PathBuf, Stamp)| {
            let Some(known) = self.known.get(path).filter(|known| known.own.is_some()) else { return true };
            still_there.fetch_add(1, Ordering::Relaxed);
            let original = || at(real, path);
            known.own != Some(essence(*stamp))
                || (known.is_doubtful
                    && known.source == essence_of(&original()).map(Source::Real)
                    && !same_content(&at(&self.own, path), &original()))
        };
        let differing = listing.par_iter().with_min_len(1024).filter(differs);
        let mut changed: Vec<_> = differing.map(|(path, stamp)| (path.clone(), Some(essence(*stamp)))).collect();
        let recorded = || self.known.iter().filter(|(_, known)| known.own.is_some()).map(|(path, _)| path);
        if still_there.into_inner() != recorded().count() {
            // A listing also lacks what lies in a folder that was not, or could not be, entered.
            let is_gone =
                |path: &Path| find(&listing, path).is_none() && matches!(at(&self.own, path).stamp(), Ok(None));
            changed.extend(recorded().filter(|path| is_gone(path)).map(|path| (path.clone(), None)));
        }
        changed.sort_by(|(one, _), (other, _)| path_order(one, other));
        Ok(Differences { listing, changed })
    }
}

pub(super) fn find(listing: &[(PathBuf, Stamp)], path: &Path) -> Option<Stamp> {
    listing.binary_search_by(|(listed, _)| path_order(listed, path)).ok().map(|index| listing[index].1)
}

fn create(target: &Target, mode: u32) -> io::Result<std::fs::File> {
    let (folder, name) = target.parent()?;
    let file = folder.open_with(name, OpenOptions::new().write(true).create_new(true))?.into_std();
    rustix::fs::fchmod(&file, Mode::from_raw_mode(mode as _))?;
    Ok(file)
}

pub(super) fn read_link(target: &Target) -> io::Result<PathBuf> {
    target.parent().and_then(|(folder, name)| folder.read_link_contents(name))
}

pub(super) fn modified(stamp: &Stamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(stamp.modified.try_into().unwrap_or(0))
}

/// Whether both are files with the same bytes.
pub(super) fn same_content(one: &Target, other: &Target) -> bool {
    let compare = || {
        let ((one, about_one), (other, about_other)) = (one.open_file()?, other.open_file()?);
        let (mut one, mut other) = (BufReader::new(one), BufReader::new(other));
        while about_one.len() == about_other.len() {
            let (ours, theirs) = (one.fill_buf()?, other.fill_buf()?);
            let length = ours.len().min(theirs.len());
            if length == 0 || ours[..length] != theirs[..length] {
                return Ok(ours.is_empty() && theirs.is_empty());
            }
            one.consume(length);
            other.consume(length);
        }
        io::Result::Ok(false)
    };
    compare().unwrap_or(false)
}
