//! Listing what lies under a folder, through handles, as ripgrep would.
//!
//! No link is followed: each folder is opened from its parent's handle, and each file from its folder's.

mod entry;
mod ignores;
mod stamp;

use std::cmp::Ordering;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rayon::prelude::*;
use rustix::fs::{Dir, FileType, Mode, OFlags};

pub use entry::{Entry, open_in};
pub use ignores::Ignores;
use ignores::Rules;
pub(super) use stamp::is_absent;
pub use stamp::{Kind, Stamp};

use super::{Target, Workspace};

/// No tool can name a path longer than this, so a walk goes no deeper.
const MAX_PATH_BYTES: usize = 4096;

/// A listing that is yet to be made. By default it leaves out `.git`, what is ignored, and what no tool may read.
pub struct Walk<'a> {
    workspace: &'a Workspace,
    start: &'a Target,
    obeys_ignore_files: bool,
    reports_excluded: bool,
    descends: Box<dyn Fn(&Path) -> bool + Sync + 'a>,
}

impl Workspace {
    /// Prepares to list everything under `folder`.
    pub fn walk<'a>(&'a self, folder: &'a Target) -> Walk<'a> {
        let descends = Box::new(|_: &Path| true);
        Walk { workspace: self, start: folder, obeys_ignore_files: true, reports_excluded: false, descends }
    }
}

impl<'a> Walk<'a> {
    /// Takes no notice of ignore files.
    pub fn with_ignored(self) -> Self {
        Self { obeys_ignore_files: false, ..self }
    }

    /// Also reports what is left out, without entering it. The caller must keep the names of
    /// [hidden](Entry::is_hidden) entries from models.
    pub fn with_excluded(self) -> Self {
        Self { reports_excluded: true, ..self }
    }

    /// Enters only the folders whose [path](Entry::path) passes `test`.
    pub fn descending(self, test: impl Fn(&Path) -> bool + Sync + 'a) -> Self {
        Self { descends: Box::new(test), ..self }
    }

    /// Shows every entry to `visit`, on all cores, and returns what it keeps by [path](Entry::path), in
    /// [`path_order`]. Folders below the first that vanish, or that the user may not enter, are passed over.
    pub fn collect<T: Send>(self, visit: impl Fn(&Entry) -> Option<T> + Sync) -> io::Result<Vec<(PathBuf, T)>> {
        let (parent, name) = self.start.parent()?;
        let handle = open_folder(&*parent, name)?;
        let rules = if self.obeys_ignore_files { Rules::above(self.workspace, self.start) } else { Rules::default() };
        let run = Run { walk: self, visit, found: Mutex::default(), failure: OnceLock::new() };
        rayon::scope(|scope| run.list(scope, handle, run.walk.start.clone(), &rules));
        run.failure.into_inner().map_or(Ok(()), Err)?;
        let mut found = run.found.into_inner();
        found.par_sort_unstable_by(|(one, _), (other, _)| path_order(one, other));
        Ok(found)
    }
}

/// The order of a walk's results: by bytes, as in git. A folder comes before what it holds.
pub fn path_order(one: &Path, other: &Path) -> Ordering {
    one.as_os_str().cmp(other.as_os_str())
}

struct Run<'a, T, V> {
    walk: Walk<'a>,
    visit: V,
    found: Mutex<Vec<(PathBuf, T)>>,
    failure: OnceLock<io::Error>,
}

/// A folder that is being listed.
struct Folder {
    listing: Dir,
    target: Target,
    rules: Rules,
}

impl Folder {
    fn handle(&self) -> io::Result<BorrowedFd<'_>> {
        Ok(self.listing.fd()?)
    }
}

impl<T: Send, V: Fn(&Entry) -> Option<T> + Sync> Run<'_, T, V> {
    fn list<'s>(&'s self, scope: &rayon::Scope<'s>, handle: OwnedFd, target: Target, rules: &Rules) {
        let Ok(mut listing) = Dir::new(handle) else { return };
        let names = names_in(&mut listing);
        let present = |wanted: &str| self.walk.obeys_ignore_files && names.iter().any(|(name, _)| name == wanted);
        let rules = rules.within(self.walk.workspace, &target, present);
        let folder = Arc::new(Folder { listing, target, rules });
        let kept = names.par_iter().filter_map(|(name, kind)| {
            let entry = Entry::new(self.walk.workspace, &folder, name, *kind)?;
            if self.enters(&entry) {
                let (parent, name, target) = (folder.clone(), name.clone(), entry.target());
                scope.spawn(move |scope| match parent.handle().and_then(|parent| open_folder(parent, &name)) {
                    Ok(handle) => self.list(scope, handle, target, &parent.rules),
                    Err(error) if is_absent(&error) || error.kind() == io::ErrorKind::PermissionDenied => {}
                    Err(error) => drop(self.failure.set(error)),
                });
            }
            if entry.is_ignored() && !self.walk.reports_excluded {
                return None;
            }
            // The hard denies cost more than most visits, so they are applied only to what is opened or kept.
            let value = (self.visit)(&entry).filter(|_| self.walk.reports_excluded || !entry.is_hidden())?;
            Some((entry.into_path(), value))
        });
        let kept: Vec<_> = kept.collect();
        self.found.lock().extend(kept);
    }

    fn enters(&self, entry: &Entry) -> bool {
        entry.kind() == Kind::Folder
            && !entry.is_ignored()
            && entry.path().as_os_str().len() < MAX_PATH_BYTES
            && (self.walk.descends)(entry.path())
            && !entry.is_hidden()
    }
}

fn open_folder(parent: impl std::os::fd::AsFd, name: &OsStr) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(parent, name, flags, Mode::empty())?)
}

fn names_in(listing: &mut Dir) -> Vec<(OsString, FileType)> {
    let entries = listing.map_while(Result::ok).filter(|entry| !matches!(entry.file_name().to_bytes(), b"." | b".."));
    entries.map(|entry| (OsStr::from_bytes(entry.file_name().to_bytes()).into(), entry.file_type())).collect()
}
