//! The files that one agent's commands have changed, and that the workspace did not take.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use remit_sandbox::workspace::Tree;
use remit_sandbox::workspace::walk::Kind;

#[derive(Clone)]
pub(crate) struct PrivateFiles {
    /// Holds their content.
    pub tree: Tree,
    /// Files that were written or deleted, and folders that were not looked into.
    pub paths: BTreeSet<PathBuf>,
}

impl PrivateFiles {
    /// Whether `path` is one of them, or lies in one.
    pub fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.paths.contains(above))
    }

    pub fn has_some_under(&self, folder: &Path) -> bool {
        let mut later = self.paths.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        later.next().is_some_and(|path| path.starts_with(folder))
    }

    pub fn is_folder(&self, path: &Path) -> bool {
        self.kind_at(path) == Some(Kind::Folder)
    }

    /// Whether the real entry at `path` is hidden by another version, or by its deletion. Folders merge.
    pub fn replaces(&self, path: &Path) -> bool {
        self.covers(path)
            && match self.kind_at(path) {
                Some(kind) => kind != Kind::Folder,
                None => self.paths.contains(path),
            }
    }

    fn kind_at(&self, path: &Path) -> Option<Kind> {
        Some(self.tree.at(path).stamp().ok()??.kind())
    }
}
