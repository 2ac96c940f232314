//! Package caches that commands seem to change, and do not.
//!
//! An agent's own cache begins as links to the entries of the user's, which the kernel follows for every read. A change
//! through such a link would reach the user's cache, and is not made. Instead each link on its way is replaced: one to a
//! folder by a folder of links, and one to a file by a copy. The call is then made afresh, and meets only private files.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, RenameFlags};
use rustix::io::Result;

use super::entries::permissions;
use super::place::{Found, Place};
use super::resolve::open;
use super::rules::Access;
use super::{Broker, errno};

impl Broker {
    /// Gives the agent its own version of `place`, which commands may read. Returns whether that changed anything.
    pub(super) fn make_private(&self, place: &Place, access: Access) -> bool {
        self.rules.caches.iter().any(|cache| {
            let Ok(inside) = place.path.strip_prefix(&cache.users) else { return false };
            // To move or remove an entry, only the folders above it must be private.
            let way = if access == Access::Move { inside.parent().unwrap_or(inside) } else { inside };
            self.replace_links(cache.own.as_ref(), cache.users.as_ref(), way, place).unwrap_or(false)
        })
    }

    /// Whether `place` is a link in one of the agent's caches, and so may stand for a file.
    pub(super) fn is_link_in_cache(&self, place: &Place) -> bool {
        let real = self.rules.source_of(&place.path);
        place.found.as_ref().is_some_and(|found| found.metadata.is_symlink())
            && self.rules.caches.iter().any(|cache| real.starts_with(&cache.own))
    }

    /// Commands can put anything in `own`, so no link there is followed.
    fn replace_links(&self, own: &Path, users: &Path, way: &Path, place: &Place) -> Result<bool> {
        let (mut folder, mut original) = (open(CWD, own, OFlags::DIRECTORY)?, users.to_owned());
        let mut has_changed = false;
        for name in way {
            original.push(name);
            let link = rustix::fs::readlinkat(&folder, name, Vec::new());
            if link.is_ok_and(|to| to.as_bytes() == original.as_os_str().as_bytes()) {
                // A name that no other broker is using.
                let draft = format!(".remit-{}", std::process::id());
                match &place.found {
                    Some(file) if original == place.path && file.metadata.is_file() => copy(file, &folder, &draft)?,
                    _ => self.link_entries(&original, &folder, &draft)?,
                }
                rustix::fs::renameat_with(&folder, &draft, &folder, name, RenameFlags::EXCHANGE)?;
                rustix::fs::unlinkat(&folder, &draft, AtFlags::empty())?;
                has_changed = true;
            }
            let Ok(next) = open(&folder, name.as_ref(), OFlags::DIRECTORY) else { break };
            folder = next;
        }
        Ok(has_changed)
    }

    /// Makes the folder `name` in `parent`, with a link to each entry of `original`.
    fn link_entries(&self, original: &Path, parent: &File, name: &str) -> Result<()> {
        let source = Found::new(open(CWD, &self.rules.source_of(original), OFlags::DIRECTORY)?)?;
        let entries = Dir::new(source.open(OFlags::DIRECTORY)?)?;
        rustix::fs::mkdirat(parent, name, Mode::RWXU)?;
        let folder = open(parent, name.as_ref(), OFlags::DIRECTORY)?;
        for entry in entries {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name != "." && name != ".." {
                rustix::fs::symlinkat(original.join(name), &folder, name)?;
            }
        }
        Ok(())
    }
}

fn copy(file: &Found, folder: &File, name: &str) -> Result<()> {
    let mut original = File::from(file.open(OFlags::RDONLY)?);
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
    let mut copy = File::from(rustix::fs::openat(folder, name, flags, permissions(file.metadata.mode()))?);
    std::io::copy(&mut original, &mut copy).map(drop).map_err(errno)
}
