//! The layer of an overlay that hides the secrets. It lies above the real files, so no editor's save can uncover one.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use remit_changes::{Tracked, set_folder_attributes};
use remit_sandbox::Workspace;
use remit_sandbox::shell::Sandbox;
use remit_sandbox::workspace::{Guard, Tree};
use rustix::fs::FileType;

use super::views::empty_tree;

pub(super) struct Masks {
    tree: Tree,
    /// The absolute paths that it hides.
    hidden: Vec<PathBuf>,
    /// The folders that it holds on the way to them, relative to the workspace.
    folders: BTreeSet<PathBuf>,
}

impl Masks {
    pub fn new(workspace: &Workspace, sandbox: &Sandbox, guards: &[Guard]) -> io::Result<Self> {
        let (tree, tracked) = (empty_tree(sandbox, "overlay/masks".as_ref())?, Tracked::new(workspace));
        // A secret git config gets a cleaned copy mounted on it instead.
        let can_mask =
            |guard: &&Guard| guard.hidden && workspace.cleaned_git_config(&workspace.unchecked(&guard.path)).is_none();
        let hidden: Vec<_> = guards.iter().filter(can_mask).map(|guard| guard.path.clone()).collect();
        let mut folders = BTreeSet::new();
        for path in hidden.iter().filter_map(|path| path.strip_prefix(workspace.root()).ok()) {
            // A secret is absent, so that git does not trip over it. If git would take that for a deletion, it is
            // unreadable. To an overlay, a device stands for an absent file.
            let kind = if tracked.holds(path) { FileType::RegularFile } else { FileType::CharacterDevice };
            let mask = tree.at(path);
            let (folder, name) = mask.create_parent()?;
            make_node(&folder, name, kind)?;
            folders.extend(path.ancestors().skip(1).map(Path::to_owned));
        }
        Ok(Self { tree, hidden, folders })
    }

    pub fn path(&self) -> &Path {
        self.tree.path()
    }

    pub fn hides(&self, guard: &Guard) -> bool {
        self.hidden.contains(&guard.path)
    }

    /// Commands see the modes and dates of this layer's folders, so those must be the real ones'.
    pub fn follow(&self, workspace: &Workspace) -> io::Result<()> {
        for path in &self.folders {
            if let Some(real) = workspace.unchecked(path).stamp()? {
                set_folder_attributes(&self.tree.at(path), Some(real.permissions()), Some(real.modified))?;
            }
        }
        Ok(())
    }
}

#[cfg(target_os = "linux")]
pub(super) fn make_node(folder: &cap_std::fs::Dir, name: &OsStr, kind: FileType) -> io::Result<()> {
    Ok(rustix::fs::mknodat(folder, name, kind, rustix::fs::Mode::empty(), 0)?)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn make_node(_: &cap_std::fs::Dir, _: &OsStr, _: FileType) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
