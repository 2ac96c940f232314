//! The overlay view: the real files at their real path, with every write going to a private layer.

use std::io;
use std::path::{Path, PathBuf};

use remit_sandbox::Workspace;
use remit_sandbox::workspace::walk::{Kind, Stamp, open_in};
use remit_sandbox::workspace::{Guard, Target};
use rustix::fs::FileType;

use super::Scene;
use super::layer::{Layer, Source, at, essence_of};
use crate::files::{New, replace};

const OPAQUE: &str = "user.overlay.opaque";

pub(super) struct Overlay {
    pub layer: Layer,
    merged: PathBuf,
    /// Hidden by a layer between the two others, where no editor's save can uncover them.
    masked: Vec<PathBuf>,
}

impl Overlay {
    pub fn new(workspace: &Workspace, scene: &Scene) -> io::Result<Self> {
        let masks = Layer::new(&scene.sandbox, "overlay/masks".as_ref())?.own;
        // A secret git config gets a cleaned copy mounted on it instead.
        let is_git_config =
            |path: &Path| workspace.locate(path).is_ok_and(|at| workspace.cleaned_git_config(&at).is_some());
        let can_mask = |guard: &&Guard| guard.hidden && !is_git_config(&guard.path);
        let masked: Vec<_> = scene.guards.iter().filter(can_mask).map(|guard| guard.path.clone()).collect();
        for path in masked.iter().filter_map(|path| path.strip_prefix(workspace.root()).ok()) {
            mask(workspace, &masks, path)?;
        }
        let merged = scene.sandbox.mount_overlay("overlay", &[masks.root(), workspace.root()])?;
        Ok(Self { layer: Layer::new(&scene.sandbox, "overlay/upper".as_ref())?, merged, masked })
    }

    /// Drops from the layer what the workspace now has, or has a newer version of.
    pub fn prepare(&mut self, workspace: &Workspace, scene: &mut Scene, is_busy: bool) -> io::Result<()> {
        let mut paths: Vec<_> = self.layer.known.keys().cloned().collect();
        paths.sort_by(|one, other| other.cmp(one));
        for path in paths {
            let (known, own, real) = (&self.layer.known[&path], at(&self.layer.own, &path), at(workspace, &path));
            let is_outdated = known.source != essence_of(&real).map(Source::Real);
            // A background command may have it open.
            if !is_outdated && (is_busy || known.is_private) {
                continue;
            }
            // The kernel holds on to the folders above a mount, and would not notice.
            let is_held = scene
                .guards
                .iter()
                .any(|guard| guard.path.starts_with(real.absolute()) && guard.path != real.absolute());
            let found = essence_of(&own);
            if found.is_none() || (found == known.own && !is_held && replace(&own, New::Absent).is_ok()) {
                self.layer.known.remove(&path);
            }
        }
        scene.sandbox.refresh_overlay(&self.merged)?;
        scene.reach.overlay(&self.merged, workspace.root());
        scene.reach.guard(scene.guards.iter().filter(|guard| !self.masked.contains(&guard.path)).cloned());
        Ok(())
    }
}

/// A secret is absent, so that git does not trip over it. If git would take that for a deletion, it is unreadable.
fn mask(workspace: &Workspace, masks: &Workspace, path: &Path) -> io::Result<()> {
    let target = at(masks, path);
    let (folder, name) = target.create_parent()?;
    for above in path.ancestors().skip(1).filter(|above| above.file_name().is_some()) {
        let mode = essence_of(&at(workspace, above)).map_or(0o755, |real| real.permissions());
        replace(&at(masks, above), New::Folder { mode })?;
    }
    let kind =
        if workspace.was_committed(&at(workspace, path)) { FileType::RegularFile } else { FileType::CharacterDevice };
    make_node(&folder, name, kind)
}

#[cfg(target_os = "linux")]
fn make_node(folder: &cap_std::fs::Dir, name: &std::ffi::OsStr, kind: FileType) -> io::Result<()> {
    Ok(rustix::fs::mknodat(folder, name, kind, rustix::fs::Mode::empty(), 0)?)
}

#[cfg(not(target_os = "linux"))]
fn make_node(_: &cap_std::fs::Dir, _: &std::ffi::OsStr, _: FileType) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// How an overlay records a deletion. Commands can make no other device.
pub(super) fn is_whiteout(stamp: &Stamp) -> bool {
    stamp.kind() == Kind::Other && FileType::from_raw_mode(stamp.mode as _) == FileType::CharacterDevice
}

/// Whether the folder was deleted and made again, and so hides the real one. From now on it does not.
pub(super) fn take_opacity(folder: &Target) -> bool {
    let Ok(handle) = folder.parent().and_then(|(parent, name)| open_in(&*parent, name)) else { return false };
    let mut value = [0];
    rustix::fs::fgetxattr(&handle, OPAQUE, &mut value) == Ok(1)
        && value == *b"y"
        && rustix::fs::fremovexattr(&handle, OPAQUE).is_ok()
}
