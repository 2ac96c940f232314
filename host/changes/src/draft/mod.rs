//! A draft takes changes in the workspace's stead, and shows the workspace as if they had been made.
//!
//! It holds only what was changed, so it costs nothing to begin one. For each such path it keeps two versions: its own,
//! and the *base* that it replaced. Those give its diff, and let it be merged with whatever the workspace holds later.

mod merge;
mod patch;
mod store;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use remit_sandbox::Workspace;
use remit_sandbox::workspace::walk::{Kind, Stamp};
use remit_sandbox::workspace::{Layer, LayerEntry, Target, Zone};

pub use merge::merge;
pub use patch::{PatchStyle, patch};
use store::{Record, Store, Stored};

use crate::{Cause, Change, Conflict, Content, Failure, New, Reason, disk, same_content};

/// Of a larger file the base is not copied, so it is known only while the workspace still has it.
const MAX_BASE_BYTES: u64 = 64 << 20;

/// Changes that have not been made. Its methods block.
pub struct Draft {
    below: Arc<Workspace>,
    workspace: Arc<Workspace>,
    layer: Arc<Layer>,
    store: Mutex<Store>,
}

/// One path at which a draft differs from what it found there. `None` stands for nothing.
#[derive(Clone)]
pub struct Drafted {
    /// Relative to the workspace.
    pub path: PathBuf,
    /// What it found.
    pub base: Option<Version>,
    /// What it holds.
    pub now: Option<Version>,
}

/// A file, a link or a folder.
#[derive(Clone)]
pub struct Version {
    /// Its kind, mode and size.
    pub stamp: Stamp,
    /// Where it can be read, unless it is gone.
    pub content: Option<Target>,
}

/// All that a draft holds at one time.
pub struct Contents {
    /// A folder comes before what it holds.
    pub changes: Vec<Drafted>,
    edition: u64,
}

impl Draft {
    /// The draft of `below` that is kept in the private `folder`. That is made only with the first change.
    pub fn open_ambient(folder: PathBuf, below: &Arc<Workspace>) -> io::Result<Self> {
        let store = Store::open_ambient(folder)?;
        let (workspace, layer) = below.layered();
        layer.update(store.records().iter().map(|(path, record)| (path.clone(), Some(store.entry(record)))));
        Ok(Self { below: below.clone(), workspace: workspace.into(), layer, store: store.into() })
    }

    /// The workspace as the draft shows it.
    pub fn workspace(&self) -> &Arc<Workspace> {
        &self.workspace
    }

    /// Takes all of `changes` or none, also if the process is killed. Their targets are those of [`Self::workspace`].
    /// Returns the stamp of each new file or link, by its absolute path.
    pub fn commit(&self, changes: &[Change]) -> Result<HashMap<PathBuf, Stamp>, Failure> {
        let mut store = self.store.lock();
        // The top stays the real one.
        let changes = Vec::from_iter(changes.iter().filter(|change| change.target.relative() != ""));
        let mut records = BTreeMap::new();
        let staged = self.stage(&mut store, &changes, &mut records).and_then(|()| check(&changes));
        let log = |()| store.log(&records).map_err(|error| failed(self.workspace.root(), error));
        if let Err(cause) = staged.and_then(log) {
            store.remove_unused();
            return Err(cause.into());
        }
        self.layer.update(records.iter().map(|(path, record)| (path.clone(), Some(store.entry(record)))));
        store.adopt(records);
        let stamp = |change: &&Change| Some((change.target.absolute().into(), change.target.stamp().ok()??));
        Ok(changes.iter().filter(|change| !change.makes_folder()).filter_map(stamp).collect())
    }

    /// Stores what `changes` need, and adds to `records` what is to be said of each path.
    fn stage(
        &self,
        store: &mut Store,
        changes: &[&Change],
        records: &mut BTreeMap<PathBuf, Record>,
    ) -> Result<(), Cause> {
        for change in changes {
            let mut stage = || {
                if change.target.zone() != Zone::Workspace {
                    return Err(io::Error::other("a draft holds only the workspace's files"));
                }
                let path = change.target.relative();
                let now = make(store, change)?;
                records.insert(path.into(), Record { now, ..self.record_of(store, path)? });
                Ok(())
            };
            stage().map_err(|error| failed(change.target.absolute(), error))?;
        }
        for change in changes {
            for above in change.target.relative().ancestors().skip(1).filter(|above| *above != "") {
                if !records.contains_key(above) && !store.records().contains_key(above) {
                    let record = self.unchanged_folder(store, above);
                    records.insert(above.into(), record.map_err(|error| failed(change.target.absolute(), error))?);
                }
            }
        }
        Ok(())
    }

    /// The record of `path`. A new one has what lies below for its base, and holds nothing.
    fn record_of(&self, store: &mut Store, path: &Path) -> io::Result<Record> {
        if let Some(known) = store.records().get(path) {
            return Ok(known.clone());
        }
        let original = self.workspace.unchecked(path);
        let base = original.stamp()?;
        let is_kept = |base: &Stamp| matches!(base.kind(), Kind::File | Kind::Link) && base.size <= MAX_BASE_BYTES;
        let copy = base.filter(is_kept).map(|base| store.add(|to| copy(&original, to, 0o600, base.modified)));
        Ok(Record { base, base_copy: copy.transpose()?, now: None })
    }

    /// The record of a folder that is there only because something in it has changed.
    fn unchanged_folder(&self, store: &mut Store, path: &Path) -> io::Result<Record> {
        let base = self.workspace.unchecked(path).stamp()?.filter(|base| base.kind() == Kind::Folder);
        let base = base.ok_or(io::ErrorKind::NotADirectory)?;
        let now = store.add(|to| make_folder(to, Some(base.permissions()), Some(base.modified)))?;
        Ok(Record { base: Some(base), base_copy: None, now: Some(now) })
    }

    /// Where it differs from its bases, in more than dates.
    pub fn contents(&self) -> io::Result<Contents> {
        let store = self.store.lock();
        let mut changes = Vec::new();
        for (path, record) in store.records() {
            let base = record.base.map(|stamp| {
                let original = || Some(self.below.unchecked(path)).filter(|it| it.stamp().ok() == Some(Some(stamp)));
                Version { stamp, content: record.base_copy.and_then(|copy| store.target(copy)).or_else(original) }
            });
            let now = match record.now.and_then(|now| store.target(now)) {
                Some(stored) => Some(Version::at(stored)?.ok_or(io::ErrorKind::NotFound)?),
                None => None,
            };
            if !Version::are_alike(base.as_ref(), now.as_ref()) {
                changes.push(Drafted { path: path.clone(), base, now });
            }
        }
        Ok(Contents { changes, edition: store.edition() })
    }

    /// Empties it, because the workspace has taken `contents`. If it has changed since those were read, it stays.
    pub fn clear(&self, contents: &Contents) -> io::Result<()> {
        let mut store = self.store.lock();
        if store.edition() == contents.edition {
            let paths = Vec::from_iter(store.records().keys().cloned());
            store.clear()?;
            self.layer.update(paths.into_iter().map(|path| (path, None)));
            store.remove_unused();
        }
        Ok(())
    }
}

impl Version {
    /// What is at `target` now.
    pub fn at(target: Target) -> io::Result<Option<Self>> {
        Ok(target.stamp()?.map(|stamp| Self { stamp, content: Some(target) }))
    }

    /// Whether both are missing, or of one kind, mode and content.
    pub fn are_alike(one: Option<&Self>, other: Option<&Self>) -> bool {
        match (one, other) {
            (Some(one), Some(other)) => one.stamp.mode == other.stamp.mode && one.has_content_of(other),
            (one, other) => one.is_none() && other.is_none(),
        }
    }

    /// Whether they are of one kind, and hold the same bytes or lead to the same path. Any two folders pass.
    pub fn has_content_of(&self, other: &Self) -> bool {
        match (self.stamp.kind(), &self.content, &other.content) {
            (kind, ..) if kind != other.stamp.kind() => false,
            (Kind::Folder, ..) => true,
            (Kind::File, Some(one), Some(other)) => same_content(one, other),
            (Kind::Link, Some(one), Some(other)) => one.read_link().is_ok_and(|to| other.read_link().ok() == Some(to)),
            _ => false,
        }
    }

    /// A file's bytes, or the path that a link leads to.
    pub fn bytes(&self, limit: u64) -> io::Result<Vec<u8>> {
        let gone = || io::Error::other("its old content was too large to keep, and the workspace no longer has it");
        let content = self.content.as_ref().ok_or_else(gone)?;
        match self.stamp.kind() {
            Kind::Link => Ok(content.read_link()?.into_os_string().into_encoded_bytes()),
            _ => content.read(limit),
        }
    }

    /// The mode that git gives a file or link. Of its permissions git knows only whether its owner can run it.
    pub fn git_mode(&self) -> u32 {
        match self.stamp.kind() {
            Kind::Link => 0o120000,
            _ if self.stamp.mode & 0o100 != 0 => 0o100755,
            _ => 0o100644,
        }
    }

    /// Whether it is a folder.
    pub fn is_folder(&self) -> bool {
        self.stamp.kind() == Kind::Folder
    }
}

impl Drafted {
    /// Its base, unless that is a folder.
    pub fn old_file(&self) -> Option<&Version> {
        self.base.as_ref().filter(|base| !base.is_folder())
    }

    /// What it holds, unless that is a folder.
    pub fn new_file(&self) -> Option<&Version> {
        self.now.as_ref().filter(|now| !now.is_folder())
    }

    /// Whether it concerns a file or a link.
    pub fn is_of_file(&self) -> bool {
        self.old_file().or(self.new_file()).is_some()
    }
}

/// The new files among `changes` that have a deleted one's content: the place of that one in the list, by their own.
pub fn renames(changes: &[&Drafted]) -> HashMap<usize, usize> {
    /// So that thousands of files of one size are not all compared with each other.
    const MAX_CANDIDATES: usize = 8;
    let is_file = |version: &&Version| version.stamp.kind() == Kind::File && version.stamp.size > 0;
    let mut deleted = HashMap::<u64, Vec<(usize, &Version)>>::new();
    for (index, change) in changes.iter().enumerate().rev().filter(|(_, change)| change.now.is_none()) {
        if let Some(base) = change.base.as_ref().filter(is_file) {
            deleted.entry(base.stamp.size).or_default().push((index, base));
        }
    }
    let mut sources = HashMap::new();
    for (index, change) in changes.iter().enumerate().filter(|(_, change)| change.base.is_none()) {
        let Some(now) = change.now.as_ref().filter(is_file) else { continue };
        let Some(candidates) = deleted.get_mut(&now.stamp.size) else { continue };
        // A moved folder's files come in the same order on both sides, so the first candidate is the right one.
        let mut nearest = (0..candidates.len()).rev().take(MAX_CANDIDATES);
        if let Some(found) = nearest.find(|at| candidates[*at].1.has_content_of(now)) {
            sources.insert(index, candidates.remove(found).0);
        }
    }
    sources
}

/// Fails with every path that does not hold what its change expects. After the bases are copied, that vouches for them.
fn check(changes: &[&Change]) -> Result<(), Cause> {
    let mut conflicts = Vec::new();
    for change in changes {
        let found = change.target.stamp().map_err(|error| failed(change.target.absolute(), error))?;
        let is_folder = found.is_some_and(|found| found.kind() == Kind::Folder);
        let expects_folder = change.was_folder() || (change.old.is_none() && change.makes_folder());
        if found != change.old && !(is_folder && expects_folder) {
            conflicts.push(Conflict { path: change.target.absolute().into(), reason: Reason::Changed });
        }
    }
    if conflicts.is_empty() { Ok(()) } else { Err(Cause::Conflicts(conflicts)) }
}

fn failed(path: &Path, error: io::Error) -> Cause {
    Cause::Failed { path: path.into(), error }
}

/// Stores what `change` puts at its path. A hard link becomes a copy.
fn make(store: &mut Store, change: &Change) -> io::Result<Option<Stored>> {
    let mode_if = |kind: Kind| change.old.filter(|old| old.kind() == kind).map(|old| old.permissions());
    let dated = |to: &Target, modified: &Option<i64>| modified.map_or(Ok(()), |date| disk::set_modified(to, date));
    let stored = match &change.new {
        New::Absent => return Ok(None),
        New::File { content, mode, modified } => store.add(|to| {
            disk::create_file(to, content, mode.or(mode_if(Kind::File)), None)?;
            dated(to, modified)
        }),
        New::Link { to: path, modified } => {
            store.add(|to| disk::create_link(to, path).and_then(|()| dated(to, modified)))
        }
        New::Folder { mode, modified } => store.add(|to| make_folder(to, mode.or(mode_if(Kind::Folder)), *modified)),
        New::Attributes { mode, modified } => store.add(|to| copy(&change.target, to, *mode, *modified)),
        New::HardLink(original) => {
            let stamp = original.stamp()?.ok_or(io::ErrorKind::NotFound)?;
            store.add(|to| copy(original, to, stamp.permissions(), stamp.modified))
        }
    };
    stored.map(Some)
}

fn make_folder(target: &Target, mode: Option<u32>, modified: Option<i64>) -> io::Result<()> {
    disk::create_folder(target, 0o777)?;
    disk::set_folder_attributes(target, mode, modified)
}

/// Copies a file or a link.
fn copy(original: &Target, to: &Target, mode: u32, modified: i64) -> io::Result<()> {
    match original.read_link() {
        Ok(path) => disk::create_link(to, &path)?,
        Err(_) => drop(disk::create_file(to, &Content::CopyOf(original.clone()), Some(mode & 0o1777), None)?),
    }
    disk::set_modified(to, modified)
}

impl Store {
    fn entry(&self, record: &Record) -> LayerEntry {
        match record.now.and_then(|now| Some((now.is_folder, self.target(now)?))) {
            None => LayerEntry::Absent,
            Some((true, stored)) => LayerEntry::Folder(stored),
            Some((false, stored)) => LayerEntry::Leaf(stored),
        }
    }
}
