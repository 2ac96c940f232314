//! The overlay view: the real files at their real path, with every write going to a private upper layer.
//!
//! The upper layer lists what commands changed, so finding that costs nothing for the rest of the tree. The price is
//! that no snapshot says what a command found. A real file counts as the one that it found if the name was there when
//! the command began, in the same folder, and the file has not changed since.

mod drafted;
mod movable;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use remit_changes::{Difference, Moment, Snapshot, diff, set_folder_attributes};
use remit_sandbox::Workspace;
use remit_sandbox::shell::{Reach, Sandbox};
use remit_sandbox::workspace::walk::{Entry, Kind, Stamp, open_in};
use remit_sandbox::workspace::{Guard, Names, Target, Tree, remove_tree};
use rustix::fs::FileType;

use super::masks::Masks;
use super::{Base, Edit, Edits, FolderTest, Outcome, PrivateFiles, Request, Shown, View};
use drafted::DraftLayer;

/// Marks a folder that was deleted and made again, and so hides the real one.
const OPAQUE: &str = "user.overlay.opaque";

pub(super) struct Overlay {
    upper: Tree,
    masks: Masks,
    draft: Option<DraftLayer>,
    merged: PathBuf,
    /// The upper layer, as it was last looked at or tidied.
    own: Snapshot,
    /// How each of its entries stands to the workspace.
    standing: BTreeMap<PathBuf, Standing>,
    /// What the last command of a writer began with.
    start: Option<(Moment, Names)>,
}

#[derive(Clone, Copy)]
struct Standing {
    /// The real entry's stamp, when this was recorded.
    real: Option<Stamp>,
    outcome: Outcome,
}

impl Overlay {
    pub fn new(workspace: &Workspace, sandbox: &Sandbox, guards: &[Guard]) -> io::Result<Self> {
        let masks = Masks::new(workspace, sandbox, guards)?;
        let draft = workspace.is_layered().then(|| DraftLayer::new(sandbox)).transpose()?;
        let layers = [Some(masks.path()), draft.as_ref().map(DraftLayer::path), Some(workspace.root())];
        let merged = sandbox.mount_overlay("overlay", &Vec::from_iter(layers.into_iter().flatten()))?;
        let upper = Tree::open_ambient(&sandbox.path().join("overlay/upper"))?;
        let top = Standing { real: None, outcome: Outcome::Dropped };
        Ok(Self {
            upper,
            masks,
            draft,
            merged,
            own: Snapshot::default(),
            standing: [("".into(), top)].into(),
            start: None,
        })
    }

    /// Removes from the upper layer what the workspace now has, has a newer version of, or has refused.
    fn tidy(&mut self, request: &Request) -> io::Result<()> {
        let is_folder = |path: &Path| path == "" || self.own.get(path).is_some_and(|own| own.kind() == Kind::Folder);
        let (folders, leaves): (Vec<_>, Vec<_>) = self.standing.keys().cloned().partition(|path| is_folder(path));
        for path in &folders {
            let mode = self.own.get(path).map(|own| own.permissions() | 0o700);
            set_folder_attributes(&self.upper.at(path), mode, None)?;
        }
        let mut updates = Vec::new();
        for path in leaves {
            if self.tidy_leaf(request, &path)? {
                self.standing.remove(&path);
                updates.push((path, None));
            }
        }
        // The deepest first, so that a folder is empty when its turn comes.
        for path in folders.into_iter().rev() {
            let now = self.tidy_folder(request, &path)?;
            if now.is_none() {
                self.standing.remove(&path);
            }
            updates.push((path, now));
        }
        self.own.update(updates);
        Ok(())
    }

    /// Returns whether it is gone.
    fn tidy_leaf(&self, request: &Request, path: &Path) -> io::Result<bool> {
        let (Some(standing), Some(own)) = (self.standing.get(path), self.own.get(path)) else { return Ok(true) };
        let is_current = || request.workspace.unchecked(path).stamp().is_ok_and(|real| real == standing.real);
        let stays = match standing.outcome {
            Outcome::Private => is_current(),
            // A background command may have it open.
            Outcome::Shared(_) => request.is_busy && !is_whiteout(own) && is_current(),
            Outcome::Dropped => false,
        };
        // What such a command has written since is for the next look to find. Removing a link changes only `changed`.
        let leaf = self.upper.at(path);
        if stays || leaf.stamp()?.is_some_and(|now| *own != Stamp { changed: own.changed, ..now }) {
            return Ok(false);
        }
        remove(&leaf).map(|()| true)
    }

    /// Returns its stamp, unless it is gone.
    fn tidy_folder(&mut self, request: &Request, path: &Path) -> io::Result<Option<Stamp>> {
        let (folder, real) = (self.upper.at(path), request.workspace.unchecked(path));
        let (real_stamp, own) = (real.stamp().unwrap_or(None), self.own.get(path).copied());
        let Some(standing) = self.standing.get_mut(path) else { return Ok(None) };
        let real_folder = real_stamp.filter(|real| real.kind() == Kind::Folder);
        if standing.outcome == Outcome::Private {
            set_folder_attributes(&folder, own.map(|own| own.permissions()), None)?;
            standing.real = real_stamp;
            return folder.stamp();
        }
        // The kernel holds on to the folders above a mount, and a background command to its own, and would not notice.
        let is_above_mount =
            |guard: &Guard| guard.path.parent().is_some_and(|above| above.starts_with(real.absolute()));
        let is_held =
            path == "" || request.guards.iter().any(is_above_mount) || (request.is_busy && real_folder.is_some());
        if !is_held && standing.outcome == Outcome::Dropped && self.own.is_closed(path) {
            return remove(&folder).map(|()| None);
        }
        if !is_held && folder.parent().and_then(|(parent, name)| parent.remove_dir(name)).is_ok() {
            return Ok(None);
        }
        if let Ok(handle) = open_folder(&folder) {
            let _ = rustix::fs::fremovexattr(&handle, OPAQUE);
        }
        set_folder_attributes(
            &folder,
            real_folder.map(|real| real.permissions()),
            real_folder.map(|real| real.modified),
        )?;
        *standing = Standing { real: real_stamp, outcome: Outcome::Shared(real_stamp) };
        folder.stamp()
    }

    /// What the command found at `path`, where the workspace now holds `real`.
    fn base(&self, workspace: &Workspace, path: &Path, real: Option<Stamp>) -> Base {
        let Some((began, names)) = &self.start else { return Base::Known(real) };
        match self.standing.get(path) {
            // A background command has gone on with what was refused.
            Some(Standing { outcome: Outcome::Dropped, .. }) => return Base::Overtaken,
            Some(standing) => return Base::Known(standing.real),
            None => {}
        }
        if let Some(found) = self.draft.as_ref().and_then(|draft| draft.found_at(path)) {
            return Base::Known(found);
        }
        // Whatever a draft has there by now, the command found the real entry.
        let real = if workspace.is_layered() { workspace.real().unchecked(path).stamp().unwrap_or(None) } else { real };
        let workspace = workspace.real();
        let holder = || Some(workspace.unchecked(path.parent()?).stamp().ok()??.inode);
        match (real, names.holder_of(path)) {
            (None, None) => Base::Known(None),
            (Some(real), Some(then)) if !began.precedes(&real) && holder() == Some(then) => Base::Known(Some(real)),
            _ => Base::Overtaken,
        }
    }

    /// The deletions of what the real folder at `path` holds and the upper layer does not.
    fn deletions_under(&self, workspace: &Workspace, path: &Path, now: &Snapshot) -> io::Result<Vec<Edit>> {
        let seen = |entry: &Entry| (entry.kind() != Kind::Other && !entry.is_hidden()).then(|| entry.stamp().ok())?;
        let real = workspace.walk(&workspace.unchecked(path)).with_ignored().with_excluded().collect(seen)?;
        let deleted = real.into_iter().filter(|(path, _)| now.get(path).is_none() && !now.hides(path));
        let edit = |(path, real): (PathBuf, Stamp)| Edit {
            base: self.base(workspace, &path, Some(real)),
            path,
            before: None,
            now: None,
        };
        Ok(deleted.map(edit).collect())
    }
}

impl View for Overlay {
    fn prepare(&mut self, request: &Request, reach: &mut Reach) -> io::Result<Shown> {
        let workspace = request.workspace;
        self.tidy(request)?;
        let notes = if request.is_writer { self.make_movable(request)? } else { vec![] };
        self.draft.iter_mut().try_for_each(|draft| draft.follow(request))?;
        self.masks.follow(workspace)?;
        request.sandbox.refresh_overlay(&self.merged)?;
        reach.overlay(&self.merged, workspace.root());
        reach.guard(request.guards.iter().filter(|guard| !self.masks.hides(guard)).cloned());
        if request.is_writer {
            self.start = Some((request.began, workspace.surveyed_names()));
            request.began.wait_until_past();
        }
        Ok(Shown { folder: workspace.root().into(), notes, ..Shown::default() })
    }

    fn edits(&mut self, workspace: &Workspace, stays_private: &FolderTest) -> io::Result<Option<Edits>> {
        let now = Snapshot::take(self.upper.walk("").descending(|path| !stays_private(path)))?;
        let differences = diff(&self.own, &now);
        if !differences.is_empty() {
            now.wait_until_reliable();
        }
        let (mut edits, mut covered) = (BTreeMap::new(), None::<PathBuf>);
        let mut standing = Vec::new();
        for Difference { path, before, after } in differences {
            let real = workspace.unchecked(&path).stamp().unwrap_or(None);
            let was_shared = self.standing.get(&path).is_some_and(|it| matches!(it.outcome, Outcome::Shared(_)));
            standing.push((path.clone(), after.map(|_| real)));
            if after.is_none() && !was_shared {
                continue;
            }
            let hides_folder = real.is_some_and(|real| real.kind() == Kind::Folder)
                && after.is_some_and(|own| own.kind() != Kind::Folder || is_opaque(&self.upper.at(&path)));
            let is_new_cover = covered.as_ref().is_none_or(|above| !path.starts_with(above));
            let mut base = self.base(workspace, &path, real);
            if hides_folder && (self.start.is_none() || stays_private(&path)) {
                base = Base::LeftOut;
            } else if hides_folder && is_new_cover && !path.ends_with(".git") {
                edits.extend(
                    self.deletions_under(workspace, &path, &now)?.into_iter().map(|edit| (edit.path.clone(), edit)),
                );
                covered = Some(path.clone());
            }
            let now = after.filter(|own| !is_whiteout(own));
            edits.insert(path.clone(), Edit { path, before, now, base });
        }
        // Until it is concluded, each counts as refused.
        for (path, real) in standing {
            match real {
                Some(real) => self.standing.insert(path, Standing { real, outcome: Outcome::Dropped }),
                None => self.standing.remove(&path),
            };
        }
        let closed = now.closed().iter().cloned().collect();
        self.own = now;
        Ok(Some(Edits { tree: self.upper.clone(), has_own_path: false, list: edits.into_values().collect(), closed }))
    }

    fn private_files(&self, workspace: &Workspace, paths: &BTreeSet<PathBuf>) -> Option<PrivateFiles> {
        let stays = |path: &&PathBuf| {
            let is_current = |it: &Standing| workspace.unchecked(path).stamp().is_ok_and(|real| real == it.real);
            self.standing.get(*path).is_some_and(|it| it.outcome == Outcome::Private && is_current(it))
        };
        Some(PrivateFiles { tree: self.upper.clone(), paths: paths.iter().filter(stays).cloned().collect() })
    }

    fn conclude(&mut self, outcomes: Vec<(PathBuf, Outcome)>) -> io::Result<()> {
        for (path, outcome) in outcomes {
            let Some(standing) = self.standing.get_mut(&path) else { continue };
            standing.outcome = outcome;
            if let Outcome::Shared(real) = outcome {
                standing.real = real;
            }
        }
        Ok(())
    }
}

/// How an overlay records a deletion. Commands can make no other device.
fn is_whiteout(stamp: &Stamp) -> bool {
    FileType::from_raw_mode(stamp.mode as _) == FileType::CharacterDevice
}

fn is_opaque(folder: &Target) -> bool {
    let mut value = [0];
    open_folder(folder).is_ok_and(|handle| rustix::fs::fgetxattr(&handle, OPAQUE, &mut value) == Ok(1))
        && value == *b"y"
}

fn open_folder(folder: &Target) -> io::Result<File> {
    folder.parent().and_then(|(parent, name)| open_in(&*parent, name))
}

fn remove(entry: &Target) -> io::Result<()> {
    entry.parent().map_or(Ok(()), |(folder, name)| remove_tree(&folder, name.as_ref()))
}
