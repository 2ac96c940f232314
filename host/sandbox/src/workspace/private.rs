//! Temporary folders that only this user can enter, and that do not pile up after a crash.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, DirBuilder, DirBuilderExt, MetadataExt};
use parking_lot::Mutex;
use rustix::fs::{FlockOperation, Mode};

use super::Workspace;
use super::walk::open_in;

/// Commands can nest folders without end, so no traversal here goes deeper than this.
const MAX_DEPTH: usize = 64;

/// Nobody waits for longer to have a private folder removed that has more entries, as a copy of a workspace can.
const LONGEST_REMOVAL: Duration = Duration::from_millis(20);
const LARGE_TREE_ENTRIES: usize = 1000;

/// The one private folder that is not removed when its process has died.
const LASTING: &str = "lasting";

impl Workspace {
    /// The path of a private folder that outlives this process, for a host that has no state folder. It need not exist.
    pub fn lasting_temp_folder(&self) -> io::Result<PathBuf> {
        open_parent_ambient(&self.policy.temp)?;
        Ok(parent_in(&self.policy.temp).join(LASTING))
    }
}

/// The folder in `temp` that holds all of this user's private folders. It is a hard deny.
pub(super) fn parent_in(temp: &Path) -> PathBuf {
    temp.join(format!("remit-{}", rustix::process::geteuid().as_raw()))
}

/// Opens [`parent_in`], which is made if it is missing and must be this user's alone.
#[expect(clippy::disallowed_methods, reason = "this is where the temporary folder's path becomes a handle")]
fn open_parent_ambient(temp: &Path) -> io::Result<Dir> {
    let open = || {
        let (temp, name) = (Dir::open_ambient_dir(temp, cap_std::ambient_authority())?, parent_in(Path::new("")));
        // If this fails for any reason but that the folder exists, so does opening it.
        let made = temp.create_dir_with(&name, DirBuilder::new().mode(0o700));
        let parent = temp.open_dir_nofollow(&name).map_err(|error| made.err().unwrap_or(error))?;
        let found = parent.dir_metadata()?;
        if found.uid() != rustix::process::geteuid().as_raw() || found.mode() & 0o077 != 0 {
            return Err(io::Error::other("it is open to another user"));
        }
        Ok(parent)
    };
    open().map_err(|error| unusable(temp, &error))
}

fn unusable(temp: &Path, error: &io::Error) -> io::Error {
    io::Error::other(format!("cannot use {} ({error}); set TMPDIR to another folder", parent_in(temp).display()))
}

/// A folder that is removed when this is dropped or, if the process is killed, by a later one.
#[derive(Debug)]
pub struct PrivateFolder {
    parent: Dir,
    path: PathBuf,
    _lock: File,
}

impl PrivateFolder {
    /// Makes one in `temp`. Its name begins with `kind`.
    pub fn create(temp: &Path, kind: &str) -> io::Result<Self> {
        let parent = open_parent_ambient(temp)?;
        let create = || {
            let path = tempfile::Builder::new().prefix(&format!("{kind}-")).tempdir_in(parent_in(temp))?.keep();
            let lock = open_in(&parent, path.file_name().unwrap_or_default())?;
            rustix::fs::flock(&lock, FlockOperation::LockShared)?;
            Ok(Self { parent, path, _lock: lock })
        };
        let folder = create().map_err(|error| unusable(temp, &error))?;
        static SWEPT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
        if SWEPT.lock().insert(temp.into()) {
            let parent = folder.parent.try_clone()?;
            drop(std::thread::Builder::new().spawn(move || sweep(&parent)));
        }
        Ok(folder)
    }

    /// Its canonical path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn open(&self) -> io::Result<Dir> {
        self.parent.open_dir_nofollow(self.path.file_name().unwrap_or_default())
    }
}

impl Drop for PrivateFolder {
    fn drop(&mut self) {
        let (name, deadline) = (self.path.file_name().unwrap_or_default(), Instant::now() + LONGEST_REMOVAL);
        let removed = match remove_tree_until(&self.parent, name.as_ref(), Some(deadline)) {
            Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                remove_apart_ambient(&self.path).or_else(|_| remove_tree(&self.parent, name.as_ref()))
            }
            removed => removed,
        };
        if let Err(error) = removed {
            tracing::warn!(%error, path = %self.path.display(), "cannot remove a temporary folder");
        }
    }
}

/// Leaves the work to a process that can outlive this one. No command is left that could swap a link into the folder.
#[expect(clippy::disallowed_methods, reason = "fixed system programs, and a path of the host's own")]
fn remove_apart_ambient(path: &Path) -> io::Result<()> {
    const SCRIPT: &str = r#"command -v rm && { { rm -rf "$1" || { chmod -R u+rwX "$1"; rm -rf "$1"; }; } & }"#;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", SCRIPT, "sh"]).arg(path).env_clear().env("PATH", "/usr/bin:/bin").current_dir("/");
    let status = shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).status()?;
    if status.success() { Ok(()) } else { Err(io::ErrorKind::NotFound.into()) }
}

/// Removes the folders whose owners are dead. A new one may be yet to be locked.
fn sweep(parent: &Dir) {
    for entry in parent.entries().into_iter().flatten().flatten().filter(|entry| entry.file_name() != LASTING) {
        let age = entry.metadata().and_then(|found| found.modified()).ok().and_then(|at| at.into_std().elapsed().ok());
        let Ok(folder) = open_in(parent, &entry.file_name()) else { continue };
        if age > Some(Duration::from_secs(60))
            && rustix::fs::flock(&folder, FlockOperation::NonBlockingLockExclusive).is_ok()
        {
            let _ = remove_tree(parent, entry.file_name().as_ref());
        }
    }
}

/// Removes the entry `name` and all under it, whatever their modes and depth. No link is followed.
pub fn remove_tree(parent: &Dir, name: &Path) -> io::Result<()> {
    remove_tree_until(parent, name, None)
}

/// Gives up at `deadline`, once it has removed enough to tell a large tree from a slow machine.
fn remove_tree_until(parent: &Dir, name: &Path, deadline: Option<Instant>) -> io::Result<()> {
    let mut count = 0;
    let mut has_time = || {
        count += 1;
        count < LARGE_TREE_ENTRIES || deadline.is_none_or(|deadline| Instant::now() < deadline)
    };
    match parent.symlink_metadata(name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Ok(found) if found.is_dir() => {}
        _ => return parent.remove_file(name),
    }
    let top = unlocked(parent, name)?;
    while empty(&top, &top, 0, &mut has_time)? {}
    parent.remove_dir(name)
}

/// What lies too deep is moved up into `top`. Returns whether anything was.
fn empty(top: &Dir, folder: &Dir, depth: usize, has_time: &mut impl FnMut() -> bool) -> io::Result<bool> {
    let mut moved = false;
    for entry in folder.entries()?.collect::<io::Result<Vec<_>>>()? {
        if !has_time() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let name = entry.file_name();
        if folder.remove_file(&name).is_ok() {
            continue;
        }
        let inner = unlocked(folder, name.as_ref())?;
        if depth == MAX_DEPTH {
            folder.rename(&name, top, format!("deep-{}", inner.dir_metadata()?.ino()))?;
            moved = true;
        } else {
            moved |= empty(top, &inner, depth + 1, has_time)?;
            folder.remove_dir(&name)?;
        }
    }
    Ok(moved)
}

fn unlocked(parent: &Dir, name: &Path) -> io::Result<Dir> {
    if parent.symlink_metadata(name)?.mode() & 0o700 != 0o700 {
        set_mode_in(parent, name.as_os_str(), 0o700)?;
    }
    parent.open_dir_nofollow(name)
}

/// Sets the permission bits of the entry `name`, one component, even if it cannot be read. A link is refused.
#[cfg_attr(target_os = "linux", expect(clippy::disallowed_methods, reason = "the path names an open handle"))]
pub fn set_mode_in(folder: &Dir, name: &OsStr, mode: u32) -> io::Result<()> {
    let mode = Mode::from_raw_mode(mode as _);
    match open_in(folder, name) {
        #[cfg(target_os = "linux")]
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            use rustix::fs::OFlags;
            let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let handle = rustix::fs::openat(folder, name, flags, Mode::empty())?;
            // Through the handle, because the name could be a link by now.
            let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&handle));
            Ok(rustix::fs::chmodat(rustix::fs::CWD, path, mode, rustix::fs::AtFlags::empty())?)
        }
        opened => Ok(rustix::fs::fchmod(opened?, mode)?),
    }
}

/// The bytes of disk that `folder` takes up.
pub(crate) fn disk_usage(folder: &Dir) -> u64 {
    fn usage(folder: &Dir, depth: usize) -> u64 {
        let size = |entry: cap_std::fs::DirEntry| {
            let found = entry.metadata().ok()?;
            let inner = (found.is_dir() && depth < MAX_DEPTH).then(|| folder.open_dir_nofollow(entry.file_name()));
            Some(found.blocks() * 512 + inner.and_then(Result::ok).map_or(0, |inner| usage(&inner, depth + 1)))
        };
        folder.entries().into_iter().flatten().flatten().filter_map(size).sum()
    }
    usage(folder, 0)
}
