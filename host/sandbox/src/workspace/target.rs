//! From a path to the object that it names.
//!
//! Links are followed once, to find the canonical path that policy judges. Opening then follows no link at all, so a
//! link swapped in between makes the call fail rather than land somewhere that was never judged.

use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, File, Metadata, OpenOptions};
use remit_protocol::{Code, ToolError};

use super::{Layer, Workspace};

/// The kernel's own limits on links in one lookup and on a path's length.
const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4096;

/// Where a [`Target`] lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    /// In the workspace.
    Workspace,
    /// In the session's scratch folder, or in an agent's temporary one.
    Scratch,
    /// Anywhere else.
    Outside,
}

/// A canonical path, which need not exist, with the handle that it is opened from.
#[derive(Clone, Debug)]
pub struct Target {
    zone: Zone,
    base: Arc<Dir>,
    absolute: PathBuf,
    relative: PathBuf,
    is_temporary: bool,
    /// Set if it lies in a workspace that shows a draft.
    layer: Option<Arc<Layer>>,
}

impl Workspace {
    /// What `path` names, with every link followed. It is absolute, or relative to the workspace or to `~`. Nothing
    /// is checked.
    pub fn locate(&self, path: impl AsRef<Path>) -> Result<Target, ToolError> {
        let path = path.as_ref();
        if path.as_os_str().len() > MAX_PATH_BYTES {
            return Err(ToolError::new(Code::TooLarge, format!("A path may be at most {MAX_PATH_BYTES} bytes long.")));
        }
        // Taken literally, `~/file` would make a folder named `~`, which is perilous to remove.
        let no_home = || ToolError::new(Code::InvalidArguments, "There is no home folder for `~`. Write the path out.");
        let whole = match path.strip_prefix("~") {
            Ok(rest) => &self.policy.home.as_ref().ok_or_else(no_home)?.join(rest),
            Err(_) => self.without_alias(path),
        };
        let absolute = self.follow(whole, |link| self.note_link(link));
        let absolute = absolute.map_err(|error| ToolError::io(path.display(), &error))?;
        Ok(self.target(absolute))
    }

    /// Has [`Self::locate`] take `copy`, the path at which an agent's commands find the workspace, for the workspace's.
    pub fn add_alias(&self, copy: &Path) {
        self.aliases.lock().push(copy.into());
    }

    fn without_alias<'a>(&self, path: &'a Path) -> &'a Path {
        self.aliases.lock().iter().find_map(|alias| path.strip_prefix(alias).ok()).unwrap_or(path)
    }

    /// The entry at `path`, which is absolute or relative to the workspace. No link is followed and nothing is checked.
    pub fn unchecked(&self, path: impl AsRef<Path>) -> Target {
        let path = path.as_ref();
        let start = if path.is_absolute() { Path::new("/") } else { &self.root };
        self.target(start.components().chain(plain_names(path)).collect())
    }

    /// The entry called `name` in `folder`: the link itself, if it is one. `name` is one plain component or several.
    pub fn entry(&self, folder: &Target, name: impl AsRef<Path>) -> Target {
        if folder.is_temporary {
            return folder.child(name);
        }
        self.target(folder.absolute.components().chain(plain_names(name.as_ref())).collect())
    }

    /// The workspace's own folder.
    pub fn top(&self) -> Target {
        self.target(self.root.clone())
    }

    pub(crate) fn target(&self, absolute: PathBuf) -> Target {
        let scratch = self.scratch.get().map(|scratch| (Zone::Scratch, scratch.path(), &scratch.dir));
        let mut zones = scratch.into_iter().chain([(Zone::Workspace, &*self.root, &self.dir)]);
        let outside = (Zone::Outside, Path::new("/"), &self.machine);
        let (zone, top, base) = zones.find(|(_, top, _)| absolute.starts_with(top)).unwrap_or(outside);
        let relative = absolute.strip_prefix(top).unwrap_or(&absolute).to_owned();
        let layer = self.layer.clone().filter(|_| zone == Zone::Workspace);
        Target { zone, base: base.clone(), absolute, relative, is_temporary: false, layer }
    }

    /// Like `canonicalize`, but the path need not exist, and a failure says nothing about what lies outside.
    pub(crate) fn canonical(&self, path: &Path) -> io::Result<PathBuf> {
        self.follow(path, |_| {})
    }

    /// [`Self::canonical`], which shows `on_link` each link on the way.
    fn follow(&self, path: &Path, on_link: impl Fn(&Target)) -> io::Result<PathBuf> {
        let reversed = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<OsString>>();
        let (mut resolved, mut pending) = match path.strip_prefix(&self.root) {
            Ok(inside) => (self.root.clone(), reversed(inside)),
            Err(_) => (self.root.clone(), reversed(path)),
        };
        let mut links = 0;
        while let Some(name) = pending.pop() {
            if name == ".." {
                resolved.pop();
            } else if name != "." {
                resolved.push(name);
                let here = self.target(resolved.clone());
                let link = match here.layer {
                    Some(_) => here.read_link(),
                    None => here.base.read_link_contents(&here.relative),
                };
                let Ok(link) = link else { continue };
                on_link(&here);
                links += 1;
                if links > MAX_LINKS {
                    return Err(rustix::io::Errno::LOOP.into());
                }
                resolved.pop();
                pending.extend(reversed(&link));
            }
        }
        Ok(resolved)
    }
}

/// The components of `path` that cannot lead out of a folder.
fn plain_names(path: &Path) -> impl Iterator<Item = Component<'_>> {
    path.components().filter(|part| matches!(part, Component::Normal(_)))
}

impl Target {
    pub(super) fn top_of(base: Arc<Dir>, absolute: PathBuf) -> Self {
        Self { zone: Zone::Outside, base, absolute, relative: PathBuf::new(), is_temporary: false, layer: None }
    }

    /// The entry at the relative `path` in an agent's temporary folder, which `base` is the handle of.
    pub(crate) fn temporary(base: Dir, folder: PathBuf, path: &Path) -> Self {
        Self { zone: Zone::Scratch, is_temporary: true, ..Self::top_of(base.into(), folder) }.child(path)
    }

    /// Whether it lies in an agent's temporary folder.
    pub fn is_temporary(&self) -> bool {
        self.is_temporary
    }

    /// The entry at the relative `path` in this folder, opened from the same handle.
    pub(super) fn child(&self, path: impl AsRef<Path>) -> Self {
        let mut child = self.clone();
        child.absolute.extend(plain_names(path.as_ref()));
        child.relative.extend(plain_names(path.as_ref()));
        child
    }

    /// Where it lies.
    pub fn zone(&self) -> Zone {
        self.zone
    }

    /// Its canonical path.
    pub fn absolute(&self) -> &Path {
        &self.absolute
    }

    /// Its path from the top of its zone; empty for the top itself.
    pub fn relative(&self) -> &Path {
        &self.relative
    }

    pub(super) fn layer(&self) -> Option<&Arc<Layer>> {
        self.layer.as_ref()
    }

    /// The folder that holds it, and its name there. A draft has none, so no change of one can reach the disk by mistake.
    pub fn parent(&self) -> io::Result<(Arc<Dir>, &OsStr)> {
        self.refuse_layer()?;
        self.real_parent()
    }

    pub(super) fn real_parent(&self) -> io::Result<(Arc<Dir>, &OsStr)> {
        self.descend(|_, _| Ok(()))
    }

    fn refuse_layer(&self) -> io::Result<()> {
        if self.layer.is_some() { Err(io::ErrorKind::ReadOnlyFilesystem.into()) } else { Ok(()) }
    }

    /// Like [`Self::parent`], making the folders that are missing.
    pub fn create_parent(&self) -> io::Result<(Arc<Dir>, &OsStr)> {
        self.refuse_layer()?;
        self.descend(|dir, name| match dir.create_dir(name) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            _ => Ok(()),
        })
    }

    fn descend(&self, before: impl Fn(&Dir, &OsStr) -> io::Result<()>) -> io::Result<(Arc<Dir>, &OsStr)> {
        let mut names = self.relative.iter();
        let last = names.next_back().unwrap_or(OsStr::new("."));
        let mut dir = self.base.clone();
        for name in names {
            before(&dir, name)?;
            dir = dir.open_dir_nofollow(name)?.into();
        }
        Ok((dir, last))
    }

    /// What is there, without opening it.
    pub fn metadata(&self) -> io::Result<Metadata> {
        self.in_holder(|dir, name| dir.symlink_metadata(name))
    }

    /// Opens a regular file for reading. Anything else is refused at once, so a FIFO or a device cannot block.
    pub fn open_file(&self) -> io::Result<(File, Metadata)> {
        let file = self.in_holder(|dir, name| {
            dir.open_with(name, OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true))
        })?;
        match file.metadata()? {
            metadata if metadata.is_file() => Ok((file, metadata)),
            metadata if metadata.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            _ => Err(io::Error::other("not a regular file")),
        }
    }

    /// Reads a regular file of at most `limit` bytes.
    pub fn read(&self, limit: u64) -> io::Result<Vec<u8>> {
        let (file, metadata) = self.open_file()?;
        let mut bytes = Vec::new();
        if metadata.len() <= limit {
            bytes.reserve_exact(metadata.len() as usize);
            io::Read::read_to_end(&mut io::Read::take(file, limit.saturating_add(1)), &mut bytes)?;
        }
        if metadata.len().max(bytes.len() as u64) > limit {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("larger than the limit of {limit} bytes")));
        }
        Ok(bytes)
    }

    /// What a symbolic link points to.
    pub fn read_link(&self) -> io::Result<PathBuf> {
        self.in_holder(|dir, name| dir.read_link_contents(name))
    }

    /// Opens a folder. Its listing lacks what a draft has changed there, which a walk shows.
    pub fn open_dir(&self) -> io::Result<Dir> {
        self.in_holder_of_folder(|dir, name| dir.open_dir_nofollow(name))
    }
}

/// As models and users see it: relative inside the workspace, else absolute.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.zone {
            Zone::Workspace if self.relative.as_os_str().is_empty() => f.write_str("."),
            Zone::Workspace => self.relative.display().fmt(f),
            // This spelling works in a command too, in every tier.
            Zone::Scratch if self.is_temporary && self.absolute != Path::new("/tmp").join(&self.relative) => {
                Path::new("$TMPDIR").join(&self.relative).components().as_path().display().fmt(f)
            }
            Zone::Scratch | Zone::Outside => self.absolute.display().fmt(f),
        }
    }
}
