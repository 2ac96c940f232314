//! Building a root folder from mounts.
//!
//! Commands can plant links in some of these folders, so paths become handles without following any, and mounts are
//! made between handles.

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags,
    UnmountFlags,
};

use super::checked;

pub(super) fn own_namespace() -> Result<()> {
    // SAFETY: this flag does not split the table of file descriptors.
    unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::NEWNS) }?;
    rustix::mount::mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
}

pub(super) fn mount(kind: &CStr, at: &CStr, options: &CStr) -> Result<()> {
    let mount = |times| rustix::mount::mount(kind, at, kind, MountFlags::NOSUID | times, options);
    match mount(MountFlags::empty()) {
        // A new `/proc` must keep access times as the machine's does.
        Err(Errno::PERM) if kind == c"proc" => mount(access_times_of(c"/proc")?),
        mounted => mounted,
    }
}

fn access_times_of(mount: &CStr) -> Result<MountFlags> {
    const NOATIME: u64 = 0x400;
    const NODIRATIME: u64 = 0x800;
    const RELATIME: u64 = 0x1000;
    let has = rustix::fs::statvfs(mount)?.f_flag.bits();
    let mut flags = MountFlags::empty();
    flags.set(MountFlags::NOATIME, has & NOATIME != 0);
    flags.set(MountFlags::NODIRATIME, has & NODIRATIME != 0);
    flags.set(MountFlags::STRICTATIME, has & (NOATIME | RELATIME) == 0);
    Ok(flags)
}

/// Reconfiguring a file system drops every name that it has cached and nothing is using.
pub(super) fn forget(at: &CStr) -> Result<()> {
    rustix::mount::fsconfig_reconfigure(rustix::mount::fspick(CWD, at, rustix::mount::FsPickFlags::FSPICK_CLOEXEC)?)
}

/// A device can be written through a read-only mount; its mode and owner cannot.
pub(super) fn attributes(writable: bool, device: bool) -> MountAttrFlags {
    let mut attributes = MountAttrFlags::MOUNT_ATTR_NOSUID;
    attributes.set(MountAttrFlags::MOUNT_ATTR_RDONLY, !writable);
    attributes.set(MountAttrFlags::MOUNT_ATTR_NODEV, !device);
    attributes
}

pub(super) fn bind(root: BorrowedFd, source: &CStr, at: &CStr, attributes: MountAttrFlags, create: bool) -> Result<()> {
    // Where nothing is any more, nothing needs covering.
    let found = match (!create).then(|| locate(root, at)).transpose() {
        Err(Errno::NOENT | Errno::NOTDIR) => return Ok(()),
        found => found?,
    };
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::AT_EMPTY_PATH;
    let tree = rustix::mount::open_tree(locate(CWD, source)?, c"", flags | OpenTreeFlags::OPEN_TREE_CLOEXEC)?;
    restrict(tree.as_fd(), attributes, libc::AT_RECURSIVE)?;
    let make = || in_parent(root, at, |parent, name| ensure(parent, name, is_folder(tree.as_fd())?));
    let point = found.map_or_else(make, Ok)?;
    attach(tree, point)
}

pub(super) fn blank(root: BorrowedFd, at: &CStr) -> Result<()> {
    let context = rustix::mount::fsopen(c"tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    rustix::mount::fsconfig_create(&context)?;
    let tree = rustix::mount::fsmount(context, FsMountFlags::FSMOUNT_CLOEXEC, attributes(true, false))?;
    attach(tree, in_parent(root, at, |parent, name| ensure(parent, name, true))?)
}

pub(super) fn freeze(mount: BorrowedFd) -> Result<()> {
    restrict(mount, attributes(false, false), 0)
}

fn attach(tree: OwnedFd, point: OwnedFd) -> Result<()> {
    let handles = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    rustix::mount::move_mount(tree, c"", point, c"", handles)
}

pub(super) fn link(root: BorrowedFd, to: &CStr, at: &CStr) -> Result<()> {
    match in_parent(root, at, |parent, name| rustix::fs::symlinkat(to, parent, name)) {
        Err(Errno::EXIST) => Ok(()),
        made => made,
    }
}

pub(super) fn enter(root: BorrowedFd) -> Result<()> {
    freeze(root)?;
    rustix::process::fchdir(root)?;
    // This stacks the old root on the new one, from where it is detached.
    rustix::process::pivot_root(c".", c".")?;
    rustix::mount::unmount(c".", UnmountFlags::DETACH)?;
    rustix::process::chdir(c"/")
}

/// A handle to `path`. A link anywhere in it is an error.
pub(super) fn locate(from: BorrowedFd, path: impl rustix::path::Arg) -> Result<OwnedFd> {
    rustix::fs::openat2(from, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

pub(super) fn is_folder(handle: BorrowedFd) -> Result<bool> {
    Ok(FileType::from_raw_mode(rustix::fs::fstat(handle)?.st_mode).is_dir())
}

fn restrict(mount: BorrowedFd, attributes: MountAttrFlags, flags: i32) -> Result<()> {
    let change = [u64::from(attributes.bits()), 0, 0, 0];
    let (mount, flags) = (mount.as_raw_fd(), flags | libc::AT_EMPTY_PATH);
    // SAFETY: `change` has the layout of `struct mount_attr`, whose first field is the attributes to set.
    checked(unsafe {
        libc::syscall(libc::SYS_mount_setattr, mount, c"".as_ptr(), flags, &change, size_of_val(&change))
    })
    .map(drop)
}

/// Makes the folders above `path`, then gives the last of them and the final name to `act`.
fn in_parent<T>(root: BorrowedFd, path: &CStr, act: impl FnOnce(BorrowedFd, &[u8]) -> Result<T>) -> Result<T> {
    let mut names = path.to_bytes().split(|byte| *byte == b'/');
    let last = names.next_back().ok_or(Errno::INVAL)?;
    let mut parent: Option<OwnedFd> = None;
    for name in names {
        parent = Some(ensure(parent.as_ref().map_or(root, AsFd::as_fd), name, true)?);
    }
    act(parent.as_ref().map_or(root, AsFd::as_fd), last)
}

/// The folder or file `name`, made if it is missing or a command has put something else there.
fn ensure(parent: BorrowedFd, name: &[u8], folder: bool) -> Result<OwnedFd> {
    match locate(parent, name) {
        Ok(found) if is_folder(found.as_fd())? == folder => return Ok(found),
        Err(Errno::NOENT) => {}
        Ok(_) | Err(Errno::LOOP) => rustix::fs::unlinkat(parent, name, AtFlags::empty())?,
        Err(errno) => return Err(errno),
    }
    match folder {
        true => rustix::fs::mkdirat(parent, name, Mode::RWXU)?,
        false => rustix::fs::mknodat(parent, name, FileType::RegularFile, Mode::empty(), 0)?,
    }
    locate(parent, name)
}
