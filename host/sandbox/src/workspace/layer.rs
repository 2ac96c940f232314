//! A workspace as a draft shows it: the real files, under a layer of the draft's own.
//!
//! Such a workspace has the same paths and the same policy as the real one, and everything that looks through its
//! [`Target`]s or walks it finds the layer's entries in place of the real ones. Nothing can be written through it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;
use parking_lot::RwLock;
use rustix::io::Errno;

use super::walk::is_absent;
use super::{Target, Workspace};

/// What a draft holds at a path. The target is where that is stored, in a [`Tree`](super::Tree).
#[derive(Clone, Debug)]
pub enum LayerEntry {
    /// Nothing, whatever lies below.
    Absent,
    /// A file or a link.
    Leaf(Target),
    /// A folder, which shows what lies in it below too. The stored one is empty, and gives only its mode and date.
    Folder(Target),
}

/// A draft's entries. Each folder above one of them, except the top, must have an entry too.
#[derive(Debug)]
pub struct Layer {
    entries: RwLock<BTreeMap<PathBuf, LayerEntry>>,
    /// Set if the draft was made inside another.
    below: Option<Arc<Self>>,
}

impl Workspace {
    /// This workspace under a new, empty layer.
    pub fn layered(self: &Arc<Self>) -> (Self, Arc<Layer>) {
        let layer = Arc::new(Layer { entries: RwLock::default(), below: self.layer.clone() });
        let real = self.real.clone().unwrap_or_else(|| self.clone());
        (Self { layer: Some(layer.clone()), real: Some(real), watch: Arc::default(), ..Self::clone(self) }, layer)
    }

    /// Whether it shows a draft.
    pub fn is_layered(&self) -> bool {
        self.layer.is_some()
    }

    /// The workspace as it is on disk.
    pub fn real(&self) -> &Self {
        self.real.as_deref().unwrap_or(self)
    }

    /// The relative paths at which its layers have entries. A folder comes before what it holds.
    pub fn layered_paths(&self) -> BTreeSet<PathBuf> {
        let layers = self.layer.iter().flat_map(|top| top.stack());
        layers.flat_map(|layer| Vec::from_iter(layer.entries.read().keys().cloned())).collect()
    }

    /// Whether a layer has an entry at the relative `path`.
    pub fn is_in_layer(&self, path: &Path) -> bool {
        self.layer.as_ref().is_some_and(|layer| layer.has(path))
    }
}

impl Layer {
    /// Sets some entries, and removes those for which there is `None`. Once this returns, nobody is about to open what
    /// they replaced.
    pub fn update(&self, updates: impl IntoIterator<Item = (PathBuf, Option<LayerEntry>)>) {
        let mut entries = self.entries.write();
        for (path, entry) in updates {
            match entry {
                Some(entry) => entries.insert(path, entry),
                None => entries.remove(&path),
            };
        }
    }

    fn stack(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |layer| layer.below.as_deref())
    }

    pub(super) fn has(&self, path: &Path) -> bool {
        self.stack().any(|layer| layer.entries.read().contains_key(path))
    }

    /// The names in `folder` that have entries.
    pub(super) fn names_in(&self, folder: &Path) -> BTreeSet<OsString> {
        let mut names = BTreeSet::new();
        for layer in self.stack() {
            let entries = layer.entries.read();
            let later = entries.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded)).map(|(path, _)| path);
            let inside = later.take_while(|path| path.starts_with(folder)).filter(|path| path.parent() == Some(folder));
            names.extend(inside.filter_map(|path| path.file_name()).map(OsStr::to_owned));
        }
        names
    }

    /// Gives `act` the entry that decides what is at `path`, or `None` if the disk does.
    fn decide<T>(&self, path: &Path, act: impl FnOnce(Option<&LayerEntry>) -> T) -> T {
        let entries = self.entries.read();
        if let Some(entry) = entries.get(path) {
            return act(Some(entry));
        }
        let mut above = path.ancestors().skip(1).filter_map(|above| entries.get(above));
        if above.any(|entry| !matches!(entry, LayerEntry::Folder(_))) {
            return act(Some(&LayerEntry::Absent));
        }
        drop(entries);
        match &self.below {
            Some(below) => below.decide(path, act),
            None => act(None),
        }
    }
}

impl Target {
    /// The names of all that this folder holds.
    pub fn names(&self) -> io::Result<BTreeSet<OsString>> {
        let on_disk = self.open_dir()?.entries()?.map(|entry| Ok(entry?.file_name()));
        let mut names = on_disk.collect::<io::Result<BTreeSet<_>>>()?;
        if let Some(layer) = self.layer() {
            names.append(&mut layer.names_in(self.relative()));
            names.retain(|name| !matches!(self.child(name).stamp(), Ok(None)));
        }
        Ok(names)
    }

    /// Gives `act` the folder that holds what is there, and its name in that folder.
    pub(super) fn in_holder<T>(&self, act: impl FnOnce(&Dir, &OsStr) -> io::Result<T>) -> io::Result<T> {
        let Some(layer) = self.layer() else {
            let (folder, name) = self.parent()?;
            return act(&folder, name);
        };
        layer.decide(self.relative(), |entry| {
            let (folder, name) = match entry {
                Some(LayerEntry::Absent) => return Err(Errno::NOENT.into()),
                Some(LayerEntry::Leaf(stored) | LayerEntry::Folder(stored)) => stored.parent()?,
                // What is no folder on disk may well be one in the layer.
                None => {
                    self.real_parent().map_err(|error| if is_absent(&error) { Errno::NOENT.into() } else { error })?
                }
            };
            act(&folder, name)
        })
    }

    /// Like [`Self::in_holder`], for opening a folder. Where a layer's folder stands for one on disk, it is that one.
    pub(super) fn in_holder_of_folder<T>(&self, open: impl Fn(&Dir, &OsStr) -> io::Result<T>) -> io::Result<T> {
        let is_of_layer =
            |layer: &Arc<Layer>| layer.decide(self.relative(), |entry| matches!(entry, Some(LayerEntry::Folder(_))));
        if self.layer().is_some_and(is_of_layer) {
            match self.real_parent().and_then(|(folder, name)| open(&folder, name)) {
                Err(error) if is_absent(&error) => {}
                real => return real,
            }
        }
        self.in_holder(open)
    }
}
