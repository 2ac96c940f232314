//! Every operation by which this crate changes a file system. None follows a link.
//!
//! Each begins with [`checkpoint`], so that the tests can fail a transaction, or end it, at any one of them.

use std::fs::{File, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use remit_sandbox::workspace::walk::{Kind, Stamp};
use remit_sandbox::workspace::{Target, remove_tree};
use rustix::fs::{AtFlags, Gid, Mode, RenameFlags, Timespec, Timestamps, UTIME_OMIT, Uid, XattrFlags};
use rustix::io::Errno;

use crate::Content;

/// The kernel's limit on an extended attribute's value, and on a file's list of their names.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;
/// The shortest run of zeros that is left as a hole.
const HOLE_BYTES: usize = 64 << 10;

#[cfg(not(test))]
pub(crate) fn checkpoint() -> io::Result<()> {
    Ok(())
}

#[cfg(test)]
pub(crate) use crate::transaction::tests::checkpoint;

/// Opens the folder at `path`, wherever that is. It is made, for its owner alone, if it is missing.
#[expect(clippy::disallowed_methods, reason = "this is where the path of the host's own data becomes a handle")]
pub fn open_private_folder_ambient(path: &Path) -> io::Result<Dir> {
    let open = || Dir::open_ambient_dir(path, cap_std::ambient_authority());
    open().or_else(|_| std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path).and_then(|()| open()))
}

/// Makes a new file. It takes on the owner and extended attributes of the file at `successor_of`, if there is one.
pub(crate) fn create_file(
    target: &Target,
    content: &Content,
    mode: Option<u32>,
    successor_of: Option<&Target>,
) -> io::Result<File> {
    checkpoint()?;
    let (folder, name) = target.parent()?;
    let first_mode = if mode.is_some() { 0o600 } else { 0o666 };
    let mut file = folder.open_with(name, OpenOptions::new().write(true).create_new(true).mode(first_mode))?.into_std();
    checkpoint()?;
    match content {
        Content::Bytes(bytes) => file.write_all(bytes)?,
        Content::Loaded(load) => write_with_holes(&load()?, &mut file)?,
        Content::CopyOf(original) => copy(original.open_file()?.0.into_std(), &mut file)?,
    }
    if let Some(Err(error)) = successor_of.map(|old| pass_on_identity(old, &file)) {
        tracing::debug!(%error, "a replaced file's attributes were not all kept");
    }
    if let Some(mode) = mode {
        file.set_permissions(Permissions::from_mode(mode))?;
    }
    Ok(file)
}

fn write_with_holes(bytes: &[u8], file: &mut File) -> io::Result<()> {
    for chunk in bytes.chunks(HOLE_BYTES) {
        if chunk.len() == HOLE_BYTES && chunk.iter().all(|byte| *byte == 0) {
            file.seek_relative(HOLE_BYTES as i64)?;
        } else {
            file.write_all(chunk)?;
        }
    }
    file.set_len(bytes.len() as u64)
}

fn copy(mut from: File, to: &mut File) -> io::Result<()> {
    let about = from.metadata()?;
    let has_holes = about.blocks() * 512 < about.len();
    if !has_holes {
        return io::copy(&mut from, to).map(drop);
    }
    let mut end = 0;
    loop {
        let start = match rustix::fs::seek(&from, rustix::fs::SeekFrom::Data(end)) {
            Err(Errno::NXIO) => return to.set_len(about.len()),
            start => start?,
        };
        end = rustix::fs::seek(&from, rustix::fs::SeekFrom::Hole(start))?;
        from.seek(SeekFrom::Start(start))?;
        to.seek(SeekFrom::Start(start))?;
        io::copy(&mut (&mut from).take(end - start), to)?;
    }
}

/// Gives `file` the old one's owner, access list and extended attributes, as far as the user may.
fn pass_on_identity(old: &Target, file: &File) -> io::Result<()> {
    let old = old.open_file()?.0;
    let (owner, group) = Stamp::of(&old)?.owner;
    let _ = fchown(file, Some(owner), Some(group)).or_else(|_| fchown(file, None, Some(group)));
    let mut names = vec![0; MAX_ATTRIBUTE_BYTES];
    let length = rustix::fs::flistxattr(&old, &mut names)?;
    // File capabilities vouch for the old content, so they go, as they would on any write.
    let is_kept = |name: &&[u8]| !matches!(*name, b"" | b"security.capability");
    for name in names[..length].split(|byte| *byte == 0).filter(is_kept) {
        let mut value = vec![0; MAX_ATTRIBUTE_BYTES];
        let length = rustix::fs::fgetxattr(&old, name, &mut value)?;
        let _ = rustix::fs::fsetxattr(file, name, &value[..length], XattrFlags::empty());
    }
    Ok(())
}

/// Has the disk begin to take in `file`. File systems do this by themselves for a file that is renamed over another,
/// so that a power cut does not leave an empty one, but not for two files that are exchanged.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(crate) fn start_writing_back(file: &File) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
}

pub(crate) fn create_link(target: &Target, to: &Path) -> io::Result<()> {
    checkpoint()?;
    let (folder, name) = target.parent()?;
    folder.symlink_contents(to, name)
}

pub(crate) fn create_hard_link(target: &Target, original: &Target) -> io::Result<()> {
    checkpoint()?;
    let ((folder, name), (original_folder, original_name)) = (target.parent()?, original.parent()?);
    Ok(rustix::fs::linkat(&*original_folder, original_name, &*folder, name, AtFlags::empty())?)
}

/// The umask applies to `mode`.
pub(crate) fn create_folder(target: &Target, mode: u32) -> io::Result<()> {
    checkpoint()?;
    let (folder, name) = target.parent()?;
    Ok(rustix::fs::mkdirat(&*folder, name, Mode::from_raw_mode(mode as _))?)
}

pub(crate) fn remove_file(target: &Target) -> io::Result<()> {
    checkpoint()?;
    let (folder, name) = target.parent()?;
    folder.remove_file(name)
}

pub(crate) fn remove_empty_folder(target: &Target) -> io::Result<()> {
    checkpoint()?;
    let (folder, name) = target.parent()?;
    folder.remove_dir(name)
}

/// Removes whatever is there, with all that it holds.
pub(crate) fn remove_all(target: &Target) -> io::Result<()> {
    checkpoint()?;
    match target.parent() {
        Ok((folder, name)) => remove_tree(&folder, name.as_ref()),
        Err(_) if target.stamp()?.is_none() => Ok(()),
        Err(error) => Err(error),
    }
}

/// Moves `from` to `to`, replacing what is there.
pub(crate) fn rename(from: &Target, to: &Target) -> io::Result<()> {
    checkpoint()?;
    let ((from_folder, from_name), (to_folder, to_name)) = (from.parent()?, to.parent()?);
    Ok(rustix::fs::renameat(&*from_folder, from_name, &*to_folder, to_name)?)
}

/// Moves `from` to `to`, unless something is there.
pub(crate) fn rename_to_free(from: &Target, to: &Target) -> io::Result<()> {
    if rename_with(from, to, RenameFlags::NOREPLACE)? {
        Ok(())
    } else if to.stamp()?.is_some() {
        Err(io::ErrorKind::AlreadyExists.into())
    } else {
        rename(from, to)
    }
}

/// Swaps two entries in one step. False if the file system cannot.
pub(crate) fn exchange(one: &Target, other: &Target) -> io::Result<bool> {
    rename_with(one, other, RenameFlags::EXCHANGE)
}

/// False if the file system does not know `flags`, as NFS and many FUSE ones do not.
fn rename_with(from: &Target, to: &Target, flags: RenameFlags) -> io::Result<bool> {
    checkpoint()?;
    #[cfg(test)]
    if crate::transaction::tests::lacks_rename_flags() {
        return Ok(false);
    }
    let ((from_folder, from_name), (to_folder, to_name)) = (from.parent()?, to.parent()?);
    match rustix::fs::renameat_with(&*from_folder, from_name, &*to_folder, to_name, flags) {
        Ok(()) => Ok(true),
        Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// Sets the permission bits of a file or folder, also of one that cannot be read.
pub(crate) fn set_mode(target: &Target, mode: u32) -> io::Result<()> {
    checkpoint()?;
    let (folder, name) = target.parent()?;
    remit_sandbox::workspace::set_mode_in(&folder, name, mode)
}

pub(crate) fn set_modified(target: &Target, nanoseconds: i64) -> io::Result<()> {
    checkpoint()?;
    let (folder, name) = target.parent()?;
    let (tv_sec, tv_nsec) = (nanoseconds.div_euclid(1_000_000_000), nanoseconds.rem_euclid(1_000_000_000) as _);
    let times = Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec { tv_sec, tv_nsec },
    };
    Ok(rustix::fs::utimensat(&*folder, name, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

pub(crate) fn set_owner(target: &Target, (user, group): (u32, u32)) -> io::Result<()> {
    checkpoint()?;
    let (folder, name) = target.parent()?;
    let (user, group) = (Uid::from_raw(user), Gid::from_raw(group));
    Ok(rustix::fs::chownat(&*folder, name, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Gives the folder at `target` this mode and date, where they differ. Anything else that is there is left alone.
pub fn set_folder_attributes(target: &Target, mode: Option<u32>, modified: Option<i64>) -> io::Result<()> {
    let Some(found) = target.stamp()?.filter(|found| found.kind() == Kind::Folder) else { return Ok(()) };
    if let Some(modified) = modified.filter(|modified| *modified != found.modified) {
        set_modified(target, modified)?;
    }
    match mode {
        Some(mode) if mode != found.permissions() => set_mode(target, mode),
        _ => Ok(()),
    }
}
