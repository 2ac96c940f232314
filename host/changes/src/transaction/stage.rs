//! Writing the new files where they wait, and working out the steps that put them in place.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use remit_sandbox::workspace::Target;
use remit_sandbox::workspace::walk::{Kind, STAGING_PREFIX, Stamp};

use super::log::{FolderAttributes, Record};
use super::plan::{self, Action, Outline, PassingFolders, Shape};
use super::step::{Attributes, Identity, Step, aside_of};
use super::{Cause, Folders, Transaction};
use crate::{Change, Content, New, StoredPath, disk};

impl Transaction<'_> {
    pub(super) fn stage_all(&mut self, folders: Folders) -> Result<(), Cause> {
        let changes = self.changes;
        let outlines: Vec<_> = changes.iter().map(outline).collect();
        let passing = PassingFolders::of(&outlines);
        if folders == Folders::Unlock {
            self.unlock_folders()?;
        }
        let slots = self.make_slots(&outlines, &passing)?;
        let slot = |index: usize| slots[index].clone().unwrap_or_default();
        for (index, change) in changes.iter().enumerate() {
            let path = change.target.absolute();
            self.stage_leaf(change, &slot(index)).map_err(|error| Cause::failed(path, error))?;
            // Git cannot be at work in a folder that is yet to be made, and a lock would keep one from being removed.
            let is_leaf = outlines[index].old == Shape::Leaf || outlines[index].new == Shape::Leaf;
            if change.takes_git_lock && is_leaf && path.parent() == Some(passing.lasting_above(path)) {
                let staged = self.stage_lock(path, lock_slot_of(&slot(index)));
                staged.map_err(|error| Cause::failed(path, error))?;
            }
        }
        for (action, index) in plan::order(&outlines) {
            self.steps.push(self.step(action, &changes[index], &slot(index)));
        }
        let attributes: Vec<_> = changes.iter().filter_map(folder_attributes).collect();
        if attributes.is_empty() { Ok(()) } else { self.record(Record::Folders(attributes)) }
    }

    /// Gives each change that moves a leaf a slot: the path at which the new one waits, and the old one ends up.
    fn make_slots(&mut self, outlines: &[Outline], passing: &PassingFolders) -> Result<Vec<Option<PathBuf>>, Cause> {
        let name = format!("{STAGING_PREFIX}{}", self.log.as_ref().map_or("", |log| log.id()));
        let beside = |(outline, change): (&Outline, &Change)| {
            let is_leaf = outline.old == Shape::Leaf || outline.new == Shape::Leaf;
            let is_moved = is_leaf && !matches!(change.new, New::Attributes { .. });
            is_moved.then(|| passing.lasting_above(outline.path).join(&name))
        };
        let places: Vec<_> = outlines.iter().zip(self.changes).map(beside).collect();
        // One file, as for an Edit, is spared the cost of a folder.
        if let [only] = Vec::from_iter(places.iter().flatten())[..] {
            let names = [only.clone(), aside_of(only), lock_slot_of(only)];
            return self.record(Record::Staging(names.map(StoredPath).into())).map(|()| places);
        }
        let folders: BTreeSet<_> = places.iter().flatten().collect();
        self.record(Record::Staging(folders.iter().map(|folder| folder.as_path().into()).collect()))?;
        for folder in folders {
            // It can hold the only copy of a file, which the user's git must neither add nor clean away.
            let ignore_all = || {
                let content = Content::Bytes(b"*".into());
                disk::create_file(&self.workspace.unchecked(folder.join(".gitignore")), &content, None, None)
            };
            let made = disk::create_folder(&self.workspace.unchecked(folder), 0o700).and_then(|()| ignore_all());
            made.map_err(|error| Cause::failed(folder.parent().unwrap_or(folder), error))?;
        }
        Ok(places.into_iter().enumerate().map(|(index, folder)| Some(folder?.join(index.to_string()))).collect())
    }

    /// Lets the owner write to each folder in which an entry is to change, or that may have to be put back.
    fn unlock_folders(&mut self) -> Result<(), Cause> {
        let removed = self.changes.iter().filter(|change| change.was_folder() && !change.makes_folder());
        let parents = self.changes.iter().filter_map(|change| change.target.absolute().parent());
        let folders: BTreeSet<_> = parents.chain(removed.map(|change| change.target.absolute())).collect();
        let user = rustix::process::geteuid();
        for path in folders {
            let folder = self.workspace.unchecked(path);
            let is_locked = |found: &Stamp| {
                found.kind() == Kind::Folder && found.mode & 0o700 != 0o700 && found.owner.0 == user.as_raw()
            };
            if let Some(found) = folder.stamp().map_err(|error| Cause::failed(path, error))?.filter(is_locked) {
                self.record(Record::Unlocked { path: path.into(), mode: found.permissions() })?;
                disk::set_mode(&folder, found.permissions() | 0o700).map_err(|error| Cause::failed(path, error))?;
            }
        }
        Ok(())
    }

    fn stage_leaf(&mut self, change: &Change, slot: &Path) -> io::Result<()> {
        let slot = self.workspace.unchecked(slot);
        let replaced = change.old.filter(|old| old.kind() == Kind::File);
        let modified = match &change.new {
            New::Absent | New::Folder { .. } | New::Attributes { .. } => return Ok(()),
            New::File { content, mode, modified } => {
                let mode = mode.or(replaced.map(|old| old.permissions()));
                let file = disk::create_file(&slot, content, mode, replaced.map(|_| &change.target))?;
                if replaced.is_some() {
                    disk::start_writing_back(&file);
                }
                *modified
            }
            New::Link { to, modified } => disk::create_link(&slot, to).map(|()| *modified)?,
            New::HardLink(original) => link_or_copy(&slot, self.staged_for(original).unwrap_or(original))?,
        };
        if let Some(modified) = modified {
            disk::set_modified(&slot, modified)?;
        }
        let identity = Identity::at(&slot)?.ok_or(io::ErrorKind::NotFound)?;
        self.staged.insert(change.target.absolute().into(), (slot, identity));
        Ok(())
    }

    /// A lock is staged like any new file, so that after a crash it can be told from one of git's own.
    fn stage_lock(&mut self, path: &Path, slot: PathBuf) -> io::Result<()> {
        let staged = self.workspace.unchecked(&slot);
        let new = Stamp::of(disk::create_file(&staged, &Content::Bytes(vec![]), None, None)?)?.into();
        let path = path.with_added_extension("lock");
        self.locks.push(Step::Swap {
            path: path.as_path().into(),
            slot: slot.as_path().into(),
            old: None,
            new: Some(new),
        });
        Ok(())
    }

    fn step(&self, action: Action, change: &Change, slot: &Path) -> Step {
        let (path, slot) = (change.target.absolute().into(), slot.into());
        let old_leaf = change.old.filter(|_| !change.was_folder()).map(Identity::from);
        match (action, change.old, &change.new) {
            (Action::Remove, Some(old), _) if change.was_folder() => {
                Step::RemoveFolder { path, mode: old.permissions(), owner: old.owner }
            }
            (Action::Remove, ..) => Step::Swap { path, slot, old: old_leaf, new: None },
            (Action::Put, _, New::Folder { mode, .. }) => {
                Step::MakeFolder { path, mode: mode.unwrap_or(0o777) | 0o700 }
            }
            (Action::Put, Some(old), &New::Attributes { mode, modified }) => Step::SetAttributes {
                path,
                inode: old.inode,
                old: Attributes { mode: old.permissions(), modified: old.modified },
                new: Attributes { mode, modified },
            },
            (Action::Put, ..) => {
                let new = self.staged.get(change.target.absolute()).map(|(_, identity)| *identity);
                Step::Swap { path, slot, old: old_leaf, new }
            }
        }
    }
}

fn lock_slot_of(slot: &Path) -> PathBuf {
    slot.with_added_extension("lock")
}

fn outline(change: &Change) -> Outline<'_> {
    let shape = |is_there: bool, is_folder: bool| match (is_there, is_folder) {
        (false, _) => Shape::Nothing,
        (true, true) => Shape::Folder,
        (true, false) => Shape::Leaf,
    };
    Outline {
        path: change.target.absolute(),
        old: shape(change.old.is_some(), change.was_folder()),
        new: shape(!change.is_removal(), change.makes_folder()),
    }
}

fn folder_attributes(change: &Change) -> Option<FolderAttributes> {
    let New::Folder { mode, modified } = change.new else { return None };
    (mode.is_some() || modified.is_some()).then(|| FolderAttributes {
        path: change.target.absolute().into(),
        mode,
        modified,
    })
}

/// A hard link cannot cross a mount or, for most users, lead to another's file. Returns the date that a copy needs.
fn link_or_copy(slot: &Target, original: &Target) -> io::Result<Option<i64>> {
    if disk::create_hard_link(slot, original).is_ok() {
        return Ok(None);
    }
    let stamp = original.stamp()?.ok_or(io::ErrorKind::NotFound)?;
    disk::create_file(slot, &Content::CopyOf(original.clone()), Some(stamp.permissions() & 0o777), None)?;
    Ok(Some(stamp.modified))
}
