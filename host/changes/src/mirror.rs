//! A private copy of a tree, which follows the original and knows what was done to it.
//!
//! It keeps two snapshots. One says what each entry was made from: its difference from what is wanted now is the work
//! of bringing the copy up to date. The other holds the stamps of the copy's own entries: its difference from a fresh
//! one is what commands have changed. A change to the copy that is [accepted](Mirror::accept) and not published simply
//! stays, until the original changes.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use remit_sandbox::workspace::walk::{Kind, Part, Stamp, is_absent};
use remit_sandbox::workspace::{Target, Tree};
use serde::{Deserialize, Serialize};

use crate::{Content, Difference, Snapshot, Stamped, StoredPath, clock, diff, disk};

/// What an entry of a mirror is made from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The original's entry, when it had this stamp.
    Original(Stamp),
    /// Nothing: it is a folder of the mirror's own.
    Folder,
    /// Nothing: it is a link of the mirror's own, to this path.
    Link(StoredPath),
    /// Nothing: it is a read-only file with these bytes.
    Bytes(Vec<u8>),
    /// An entry that may not or cannot be read. It is an empty one of the same kind that cannot be read either, so that
    /// no program takes it for deleted.
    Unreadable {
        /// Whether it is a folder.
        is_folder: bool,
    },
    /// Something that is no longer wanted, so the entry is made again or removed.
    Outdated,
}

impl Source {
    /// The original's stamp, if the entry is a copy.
    pub fn original(&self) -> Option<Stamp> {
        self.stamp().copied()
    }

    /// The mode and date to give it, if it is a folder.
    fn folder_attributes(&self) -> Option<(u32, Option<i64>)> {
        match self {
            Self::Original(stamp) if stamp.kind() == Kind::Folder => Some((stamp.permissions(), Some(stamp.modified))),
            Self::Folder => Some((0o755, None)),
            Self::Unreadable { is_folder: true } => Some((0, None)),
            _ => None,
        }
    }
}

impl Stamped for Source {
    fn stamp(&self) -> Option<&Stamp> {
        if let Self::Original(stamp) = self { Some(stamp) } else { None }
    }
}

/// What a mirror knows of its copy. It can be stored, to find the copy's changes after a crash.
#[derive(Default, Serialize, Deserialize)]
pub struct Mirror {
    sources: Snapshot<Source>,
    own: Snapshot,
}

impl Mirror {
    /// What each entry was made from.
    pub fn sources(&self) -> &Snapshot<Source> {
        &self.sources
    }

    /// The stamps of the copy's entries, when they were last made or accepted.
    pub fn own(&self) -> &Snapshot {
        &self.own
    }

    /// Takes `part` of the copy, as `now` shows it, for the starting point of the next comparison.
    pub fn accept(&mut self, part: &Part, now: Snapshot) {
        self.own.replace(part, now);
    }

    /// Notes that the originals of these entries, which have these stamps, now equal them.
    pub fn mark_published(&mut self, originals: impl IntoIterator<Item = (PathBuf, Option<Stamp>)>) {
        self.sources.update(originals.into_iter().map(|(path, stamp)| (path, stamp.map(Source::Original))));
    }

    /// Has the next [`Self::follow`] take back what was done to these entries.
    pub fn discard(&mut self, copy: &Tree, mut paths: Vec<PathBuf>) -> io::Result<()> {
        // What was done inside a folder that could not be listed is unknown, so all of it is made again.
        for folder in Vec::from_iter(paths.iter().filter(|path| self.own.is_closed(path)).cloned()) {
            let parent = copy.at(folder.parent().unwrap_or(&folder));
            make_writable_folder(&parent).and_then(|()| disk::remove_all(&copy.at(&folder)))?;
            self.own.reopen(&folder);
            paths.extend(self.sources.inside(&folder).iter().map(|(path, _)| path.clone()));
        }
        self.sources.update(paths.into_iter().map(|path| (path, Some(Source::Outdated))));
        Ok(())
    }

    /// Gives the copy's file at `path` other bytes and the same date, without that counting as a change.
    pub fn adapt(&mut self, copy: &Tree, path: &Path, bytes: Vec<u8>) -> io::Result<()> {
        let (Some(old), file) = (self.own.get(path).copied(), copy.at(path)) else { return Ok(()) };
        let replace = || {
            disk::remove_all(&file)?;
            disk::create_file(&file, &Content::Bytes(bytes), Some(old.permissions()), None)?;
            disk::set_modified(&file, old.modified)
        };
        let replaced = replace();
        self.own.update([(path.into(), file.stamp()?)]);
        replaced.inspect_err(|_| self.sources.update([(path.into(), Some(Source::Outdated))]))
    }

    /// Makes `part` of `copy` hold what is `wanted`, by doing only what differs from last time. `original` finds the
    /// entry that a path is copied from. Returns what differed.
    pub fn follow(
        &mut self,
        copy: &Tree,
        part: &Part,
        wanted: Snapshot<Source>,
        original: impl Fn(&Path) -> Target + Sync,
    ) -> io::Result<Vec<Difference<Source>>> {
        let due = diff(&self.sources.within(part), &wanted);
        if due.is_empty() {
            return Ok(due);
        }
        let originals: Vec<_> = due.iter().filter_map(|it| it.after.as_ref()?.original()).collect();
        clock::wait_until_reliable(originals.iter().filter(|stamp| stamp.kind() != Kind::Folder));

        // Until it is done, nothing that is due counts as up to date, or as changed by a command.
        self.sources.update(due.iter().map(|it| (it.path.clone(), Some(Source::Outdated))));
        let followed = self.make(copy, &due, &wanted, original);
        let mut touched = folders_around(&due, &wanted);
        touched.extend(due.iter().map(|it| &*it.path));
        let stamp = |path: &Path| (path.to_owned(), copy.at(path).stamp().ok().flatten());
        let stamps: Vec<_> = Vec::from_iter(touched).into_par_iter().with_min_len(256).map(stamp).collect();
        clock::wait_until_reliable(stamps.iter().filter_map(|(_, stamp)| stamp.as_ref()));
        // A folder that was replaced has taken with it whatever commands had put there.
        let replaced = stamps.iter().filter(|(_, stamp)| stamp.is_none_or(|stamp| stamp.kind() != Kind::Folder));
        let lost: Vec<_> =
            replaced.flat_map(|(path, _)| self.own.inside(path)).map(|(path, _)| (path.clone(), None)).collect();
        self.own.update(lost.into_iter().chain(stamps));

        let exceptions = followed?;
        self.sources.replace(part, wanted);
        self.sources.update(exceptions);
        Ok(due)
    }

    /// Returns the entries that could not be made from their sources, and what they were made from instead.
    fn make(
        &self,
        copy: &Tree,
        due: &[Difference<Source>],
        wanted: &Snapshot<Source>,
        original: impl Fn(&Path) -> Target + Sync,
    ) -> io::Result<Vec<(PathBuf, Option<Source>)>> {
        let in_context =
            |path: &Path, error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
        let folders = folders_around(due, wanted);
        for path in &folders {
            make_writable_folder(&copy.at(path)).map_err(|error| in_context(path, error))?;
        }
        let (mut leaves, mut removed) = (Vec::new(), None::<&Path>);
        for Difference { path, after, .. } in due.iter().filter(|it| !folders.contains(&*it.path)) {
            if removed.is_none_or(|folder| !path.starts_with(folder)) {
                disk::remove_all(&copy.at(path)).map_err(|error| in_context(path, error))?;
                removed = Some(path);
            }
            leaves.extend(after.as_ref().map(|source| (path, source)));
        }
        let make = |(path, source): (&PathBuf, &Source)| match make_leaf(&copy.at(path), source, || original(path)) {
            Ok(instead) => instead.map(|instead| Ok((path.clone(), instead))),
            Err(error) => Some(Err(in_context(path, error))),
        };
        let exceptions = leaves.into_par_iter().with_min_len(32).filter_map(make).collect::<io::Result<_>>()?;
        for path in folders.iter().rev() {
            if let Some((mode, modified)) = wanted.get(path).and_then(Source::folder_attributes) {
                disk::set_folder_attributes(&copy.at(path), Some(mode), modified)?;
            }
        }
        Ok(exceptions)
    }
}

/// The wanted folders that are due or hold something that is, the outermost first.
fn folders_around<'a>(due: &'a [Difference<Source>], wanted: &Snapshot<Source>) -> BTreeSet<&'a Path> {
    let (mut folders, mut last_parent) = (BTreeSet::new(), None);
    for Difference { path, after, .. } in due {
        if after.as_ref().is_some_and(|source| source.folder_attributes().is_some()) {
            folders.insert(path.as_path());
        }
        if std::mem::replace(&mut last_parent, path.parent()) != path.parent() {
            let is_wanted =
                |above: &&Path| wanted.get(above).is_some_and(|source| source.folder_attributes().is_some());
            folders.extend(path.ancestors().skip(1).filter(is_wanted));
        }
    }
    folders
}

fn make_writable_folder(target: &Target) -> io::Result<()> {
    match target.stamp()? {
        Some(found) if found.kind() == Kind::Folder && found.mode & 0o700 == 0o700 => Ok(()),
        Some(found) if found.kind() == Kind::Folder => disk::set_mode(target, found.permissions() | 0o700),
        Some(_) => disk::remove_file(target).and_then(|()| disk::create_folder(target, 0o700)),
        None => disk::create_folder(target, 0o700),
    }
}

/// Returns what the entry stands for instead of `source`, if the original is unreadable or has gone.
fn make_leaf(target: &Target, source: &Source, original: impl Fn() -> Target) -> io::Result<Option<Option<Source>>> {
    let file = |content: Content, mode: u32| disk::create_file(target, &content, Some(mode), None).map(|_| None);
    let stamp = match source {
        Source::Original(stamp) => stamp,
        Source::Link(to) => return disk::create_link(target, to).map(|()| None),
        Source::Bytes(bytes) => return file(Content::Bytes(bytes.clone()), 0o444),
        Source::Unreadable { .. } => return file(Content::Bytes(vec![]), 0),
        Source::Folder | Source::Outdated => return Ok(None),
    };
    let original = original();
    let copied = match stamp.kind() {
        Kind::Link => original.read_link().and_then(|to| disk::create_link(target, &to)),
        _ => file(Content::CopyOf(original.clone()), stamp.permissions() & 0o1777).map(drop),
    };
    let Err(error) = copied else { return disk::set_modified(target, stamp.modified).map(|()| None) };
    disk::remove_all(target)?;
    if error.kind() == io::ErrorKind::PermissionDenied {
        file(Content::Bytes(vec![]), 0).map(|_| Some(Some(Source::Unreadable { is_folder: false })))
    } else if is_absent(&error) || original.stamp()?.is_none_or(|now| now.kind() != stamp.kind()) {
        Ok(Some(None))
    } else {
        Err(error)
    }
}
