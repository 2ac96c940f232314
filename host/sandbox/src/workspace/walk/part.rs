//! A part of a tree.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// Some entries of a tree, with the folders on the way to them.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    /// An entry, and all that lies under it.
    Whole,
    /// A folder, and only these of its entries.
    Only(BTreeMap<OsString, Part>),
}

/// The top folder, and nothing in it.
impl Default for Part {
    fn default() -> Self {
        Self::Only(BTreeMap::new())
    }
}

impl Part {
    /// Adds the entry at the relative `path`, and all that lies under it.
    pub fn add(&mut self, path: &Path) {
        *self.reach(path) = Self::Whole;
    }

    /// Adds the folder at the relative `path`, without what it holds.
    pub fn add_folder_alone(&mut self, path: &Path) {
        self.reach(path);
    }

    /// Makes the way to `path`, as far as it is not there. It ends early at a folder that is whole.
    fn reach(&mut self, path: &Path) -> &mut Self {
        let mut part = self;
        for name in path {
            match part {
                Self::Whole => break,
                Self::Only(entries) => part = entries.entry(name.into()).or_default(),
            }
        }
        part
    }

    /// Adds all of `other`.
    pub fn merge(&mut self, other: Self) {
        match (self, other) {
            (Self::Whole, _) => {}
            (own, Self::Whole) => *own = Self::Whole,
            (Self::Only(own), Self::Only(other)) => {
                other.into_iter().for_each(|(name, part)| own.entry(name).or_default().merge(part));
            }
        }
    }

    /// How much it has of the entry `name`. `None` if not even the entry itself.
    pub fn of(&self, name: &OsStr) -> Option<&Self> {
        match self {
            Self::Whole => Some(self),
            Self::Only(entries) => entries.get(name),
        }
    }

    /// Like [`Self::of`], for a relative path.
    pub fn at(&self, path: &Path) -> Option<&Self> {
        path.iter().try_fold(self, Self::of)
    }

    /// Each path that it spells out, the top's too, and whether it has that whole.
    pub fn paths(&self) -> Vec<(PathBuf, bool)> {
        let (mut paths, mut pending) = (Vec::new(), vec![(PathBuf::new(), self)]);
        while let Some((path, part)) = pending.pop() {
            if let Self::Only(entries) = part {
                pending.extend(entries.iter().map(|(name, inner)| (path.join(name), inner)));
            }
            paths.push((path, *part == Self::Whole));
        }
        paths
    }
}
