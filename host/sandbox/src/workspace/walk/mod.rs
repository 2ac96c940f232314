//! Listing what lies under a folder, through handles, as ripgrep would.
//!
//! No link is followed: each folder is opened from its parent's handle, and each file from its folder's.

mod entry;
mod ignores;
mod part;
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
pub(super) use ignores::RULE_FILES;
use ignores::Rules;
pub use part::Part;
pub use stamp::{Kind, Stamp, is_absent};

use super::{Target, Tree, Workspace};

/// No tool can name a path longer than this, so a walk goes no deeper.
const MAX_PATH_BYTES: usize = 4096;

/// How the names of the files and folders begin in which changes wait to be made. A walk of the workspace does not show them.
pub const STAGING_PREFIX: &str = ".remit-staging-";

/// A listing that is yet to be made. By default it leaves out `.git`, what is ignored, and what no tool may read.
pub struct Walk<'a> {
    /// `None` in a tree that has no policy.
    workspace: Option<&'a Workspace>,
    start: Target,
    /// Its paths are like those of the entries.
    part: &'a Part,
    /// `None` if no ignore file counts.
    rules: Option<Rules>,
    reports_excluded: bool,
    descends: Box<dyn Fn(&Path) -> bool + Sync + 'a>,
    turns_back: Box<TurnsBack<'a>>,
}

/// Is shown a folder, and a way to tell whether it holds a name.
type TurnsBack<'a> = dyn Fn(&Target, &dyn Fn(&str) -> bool) -> bool + Sync + 'a;

/// What a walk found.
pub struct Listing<T> {
    /// What was kept, by [path](Entry::path), in [`path_order`].
    pub entries: Vec<(PathBuf, T)>,
    /// The folders that were met and not listed, for whatever reason.
    pub unlisted: Vec<PathBuf>,
}

impl Workspace {
    /// Prepares to list everything under `folder`.
    pub fn walk(&self, folder: &Target) -> Walk<'_> {
        Walk { workspace: Some(self), rules: Some(Rules::default()), ..Walk::new(folder.clone()) }
    }
}

impl Tree {
    /// Prepares to list everything under the folder at the relative `path`. A `.git` is not entered.
    pub fn walk<'a>(&self, path: impl AsRef<Path>) -> Walk<'a> {
        Walk::new(self.at(path)).with_excluded()
    }
}

impl<'a> Walk<'a> {
    fn new(start: Target) -> Self {
        Self {
            workspace: None,
            start,
            part: &Part::Whole,
            rules: None,
            reports_excluded: false,
            descends: Box::new(|_| true),
            turns_back: Box::new(|_, _| false),
        }
    }

    /// The folder that it lists.
    pub fn start(&self) -> &Target {
        &self.start
    }

    /// Meets only the entries in `part` of the tree, and lists only the folders on the way to them.
    pub fn within(self, part: &'a Part) -> Self {
        Self { part, ..self }
    }

    /// Obeys only git's ignore files, and not those that merely tell a search what to show.
    pub fn ignoring_as_git(self) -> Self {
        Self { rules: Some(Rules::of_git()), ..self }
    }

    /// Takes no notice of ignore files.
    pub fn with_ignored(self) -> Self {
        Self { rules: None, ..self }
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

    /// Reports nothing from inside the folders that pass `test`, which can ask at no cost whether one holds a name.
    pub fn turning_back(self, test: impl Fn(&Target, &dyn Fn(&str) -> bool) -> bool + Sync + 'a) -> Self {
        Self { turns_back: Box::new(test), ..self }
    }

    /// Shows every entry to `visit`, on all cores, and returns what it keeps by [path](Entry::path), in
    /// [`path_order`]. Folders below the first that vanish, or that the user may not enter, are passed over.
    pub fn collect<T: Send>(self, visit: impl Fn(&Entry) -> Option<T> + Sync) -> io::Result<Vec<(PathBuf, T)>> {
        self.list(visit).map(|listing| listing.entries)
    }

    /// Like [`Self::collect`], for a caller that must not take what was passed over for empty.
    pub fn list<T: Send>(self, visit: impl Fn(&Entry) -> Option<T> + Sync) -> io::Result<Listing<T>> {
        let handle = open_target(&self.start)?;
        let rules = match (self.workspace, &self.rules) {
            (Some(workspace), Some(rules)) => rules.clone().above(workspace, &self.start),
            _ => Rules::default(),
        };
        let (found, unlisted, failure) = Default::default();
        let run = Run { walk: self, visit, found, unlisted, failure };
        rayon::scope(|scope| run.list(scope, handle, run.walk.start.clone(), &rules));
        run.failure.into_inner().map_or(Ok(()), Err)?;
        let mut found = run.found.into_inner();
        found.par_sort_unstable_by(|(one, _), (other, _)| path_order(one, other));
        Ok(Listing { entries: found, unlisted: run.unlisted.into_inner() })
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
    unlisted: Mutex<Vec<PathBuf>>,
    failure: OnceLock<io::Error>,
}

/// A folder that is being listed.
struct Folder {
    listing: Dir,
    target: Target,
    rules: Rules,
    /// Whether a draft has entries in it, which its handle does not lead to.
    is_layered: bool,
}

impl Folder {
    /// `target` is its entry `name`.
    fn open_inner(&self, name: &OsStr, target: &Target) -> io::Result<OwnedFd> {
        if self.is_layered { open_target(target) } else { open_folder(self.handle()?, name) }
    }

    fn handle(&self) -> io::Result<BorrowedFd<'_>> {
        Ok(self.listing.fd()?)
    }
}

impl<T: Send, V: Fn(&Entry) -> Option<T> + Sync> Run<'_, T, V> {
    fn list<'s>(&'s self, scope: &rayon::Scope<'s>, handle: OwnedFd, target: Target, rules: &Rules) {
        let Ok((listing, mut names)) = read_folder(handle) else {
            return self.unlisted.lock().push(target.relative().into());
        };
        let is_layered = add_layer(&target, &mut names);
        if self.walk.workspace.is_some() {
            names.retain(|(name, _)| !name.as_bytes().starts_with(STAGING_PREFIX.as_bytes()));
        }
        let holds = |wanted: &str| names.iter().any(|(name, _)| name == wanted);
        if (self.walk.turns_back)(&target, &holds) {
            return self.unlisted.lock().push(target.relative().into());
        }
        let rules = match (self.walk.workspace, &self.walk.rules) {
            (Some(workspace), Some(_)) => rules.within(workspace, &target, holds),
            _ => Rules::default(),
        };
        match self.walk.part.at(target.relative()) {
            Some(Part::Whole) => {}
            part => names.retain(|(name, _)| part.is_some_and(|part| part.of(name).is_some())),
        }
        let folder = Arc::new(Folder { listing, target, rules, is_layered });
        let kept = names.par_iter().filter_map(|(name, kind)| {
            let entry = Entry::new(self.walk.workspace, &folder, name, *kind)?;
            if self.enters(&entry) {
                let (parent, name, target) = (folder.clone(), name.clone(), entry.target());
                scope.spawn(move |scope| match parent.open_inner(&name, &target) {
                    Ok(handle) => self.list(scope, handle, target, &parent.rules),
                    Err(error) if is_absent(&error) || error.kind() == io::ErrorKind::PermissionDenied => {
                        self.unlisted.lock().push(target.relative().into());
                    }
                    Err(error) => drop(self.failure.set(error)),
                });
            } else if entry.kind() == Kind::Folder {
                self.unlisted.lock().push(entry.path().into());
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

/// Corrects the `names` that the disk has in `folder` by what a draft has there. Returns whether it has anything.
fn add_layer(folder: &Target, names: &mut Vec<(OsString, FileType)>) -> bool {
    let path = folder.relative();
    let Some(layer) = folder.layer().filter(|layer| path == "" || layer.has(path)) else { return false };
    let mut all = layer.names_in(path);
    all.extend(names.drain(..).map(|(name, _)| name));
    let with_kind = |name: OsString| {
        let stamp = folder.child(&name).stamp().ok()??;
        Some((name, FileType::from_raw_mode(stamp.mode as _)))
    };
    names.extend(all.into_iter().filter_map(with_kind));
    true
}

fn open_target(folder: &Target) -> io::Result<OwnedFd> {
    folder.in_holder_of_folder(|parent, name| open_folder(parent, name))
}

pub(super) fn open_folder(parent: impl std::os::fd::AsFd, name: &OsStr) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(parent, name, flags, Mode::empty())?)
}

pub(super) fn read_folder(handle: OwnedFd) -> io::Result<(Dir, Vec<(OsString, FileType)>)> {
    let (mut listing, mut names) = (Dir::new(handle)?, Vec::new());
    for entry in &mut listing {
        let entry = entry?;
        let name = entry.file_name().to_bytes();
        if !matches!(name, b"." | b"..") {
            names.push((OsStr::from_bytes(name).into(), entry.file_type()));
        }
    }
    Ok((listing, names))
}
