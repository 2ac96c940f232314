//! The layer of an overlay that holds a draft's files. It lies between the masks and the real files.
//!
//! A draft is stored in a form that lasts and that any file system can hold, so it is copied here in an overlay's form.

use std::io;
use std::path::{Path, PathBuf};

use remit_changes::{Mirror, Snapshot, Source, generated_given, set_folder_attributes};
use remit_sandbox::Workspace;
use remit_sandbox::shell::Sandbox;
use remit_sandbox::workspace::Tree;
use remit_sandbox::workspace::walk::{Entry, Kind, Part, Stamp};
use rustix::fs::FileType;

use crate::bash::view::Request;
use crate::bash::view::masks::make_node;
use crate::bash::view::views::empty_tree;

/// The mirror leaves such a path empty, and the device that marks a deletion is put there afterwards.
const DELETED: Source = Source::Outdated;

pub(super) struct DraftLayer {
    tree: Tree,
    mirror: Mirror,
}

impl DraftLayer {
    pub fn new(sandbox: &Sandbox) -> io::Result<Self> {
        Ok(Self { tree: empty_tree(sandbox, "overlay/draft".as_ref())?, mirror: Mirror::default() })
    }

    pub fn path(&self) -> &Path {
        self.tree.path()
    }

    /// Brings it up to date with the draft that `request.workspace` shows.
    pub fn follow(&mut self, request: &Request) -> io::Result<()> {
        let workspace = request.workspace;
        let mut paths = workspace.layered_paths();
        paths.extend(held_folders(request)?);
        let (mut wanted, mut deleted) = (vec![(PathBuf::new(), Source::Folder)], Vec::new());
        for path in paths.into_iter().filter(|path| path != "") {
            match workspace.unchecked(&path).stamp()? {
                Some(stamp) => wanted.push((path, Source::Original(stamp))),
                None if needs_mark(workspace, &path)? => deleted.push(path),
                None => {}
            }
        }
        wanted.extend(deleted.iter().map(|path| (path.clone(), DELETED)));
        self.mirror.follow(&self.tree, &Part::Whole, Snapshot::new(wanted), |path| workspace.unchecked(path))?;
        deleted.iter().try_for_each(|path| self.mark_deleted(path))
    }

    fn mark_deleted(&self, path: &Path) -> io::Result<()> {
        let (mark, folder) = (self.tree.at(path), self.tree.at(path.parent().unwrap_or(path)));
        let (None, Some(before)) = (mark.stamp()?, folder.stamp()?) else { return Ok(()) };
        set_folder_attributes(&folder, Some(before.permissions() | 0o700), None)?;
        let (handle, name) = mark.parent()?;
        make_node(&handle, name, FileType::CharacterDevice)?;
        set_folder_attributes(&folder, Some(before.permissions()), Some(before.modified))
    }

    /// What a command found at `path`, if this layer decided that: a stamp of the draft's, or nothing.
    pub fn found_at(&self, path: &Path) -> Option<Option<Stamp>> {
        let sources = self.mirror.sources();
        let hides =
            |source: &Source| *source == DELETED || source.original().is_some_and(|stamp| stamp.kind() != Kind::Folder);
        match sources.get(path) {
            Some(Source::Folder) => None,
            Some(source) => Some(source.original()),
            None => path.ancestors().skip(1).filter_map(|above| sources.get(above)).any(hides).then_some(None),
        }
    }
}

/// Whether something real must be hidden at `path`, where the draft has nothing. A needless mark would show in a listing.
fn needs_mark(workspace: &Workspace, path: &Path) -> io::Result<bool> {
    let above = workspace.unchecked(path.parent().unwrap_or(path)).stamp()?;
    Ok(above.is_some_and(|above| above.kind() == Kind::Folder) && workspace.real().unchecked(path).stamp()?.is_some())
}

/// The kernel holds on to the folders above a mount and to those that a background command uses, with the layers that
/// they had then. So these must be in this layer before the draft has anything in them.
fn held_folders(request: &Request) -> io::Result<Vec<PathBuf>> {
    let workspace = request.workspace;
    let guarded = request.guards.iter().filter_map(|guard| guard.path.strip_prefix(workspace.root()).ok());
    let mut folders = Vec::from_iter(guarded.flat_map(|path| path.ancestors().skip(1)).map(Path::to_owned));
    if request.is_background || request.is_busy {
        let walk = workspace.walk(&workspace.top()).with_ignored();
        let walk = walk.turning_back(|folder, holds| generated_given(folder, holds).is_some());
        let found = walk.collect(|entry: &Entry| (entry.kind() == Kind::Folder).then_some(()))?;
        folders.extend(found.into_iter().map(|(path, ())| path));
    }
    Ok(folders)
}
