//! Finding, before each command, every path in a tree that policy keeps from it.
//!
//! A folder is listed again only if its stamp has changed, so a repeated survey costs one `stat` for each folder. Where
//! the workspace is watched, it costs that only for the folders in which something has happened.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use rayon::prelude::*;
use rustix::fs::{Dir, FileType};

use super::credentials::is_named_as_git_config;
use super::walk::{Kind, Part, Stamp, is_absent, open_in};
use super::{Follower, Target, Workspace};

/// A folder that lies deeper, or has a longer path, is hidden whole.
const MAX_DEPTH: usize = 128;
const MAX_PATH_BYTES: usize = 3500;

/// A path that commands must not change, or not even read.
#[derive(Clone, Debug, PartialEq)]
pub struct Guard {
    /// Its absolute path.
    pub path: PathBuf,
    /// Whether it must not be read either.
    pub hidden: bool,
    /// What is there.
    pub kind: Kind,
    /// Its inode, and when that was made: a number alone is soon reused.
    identity: (u64, Option<SystemTime>),
}

impl Guard {
    /// A guard for what is at `path` now, if anything is.
    #[expect(clippy::disallowed_methods, reason = "only identifies a path that the kernel is to protect")]
    pub fn at(path: PathBuf, hidden: bool) -> io::Result<Option<Self>> {
        use std::os::unix::fs::MetadataExt;
        let found = match std::fs::symlink_metadata(&path) {
            Err(error) if is_absent(&error) => return Ok(None),
            found => found?,
        };
        let kind = FileType::from_raw_mode(found.mode() as _).into();
        Ok(Some(Self { path, hidden, kind, identity: (found.ino(), found.created().ok()) }))
    }

    /// Whether something else has taken its place, which a mount on the original does not cover.
    pub(crate) fn is_displaced(&self) -> bool {
        Self::at(self.path.clone(), self.hidden).is_ok_and(|now| now.is_some_and(|now| now != *self))
    }

    /// Whether it is a socket, FIFO or device that was made after `time`.
    pub(crate) fn is_special_since(&self, time: SystemTime) -> bool {
        self.kind == Kind::Other && self.identity.1 > Some(time)
    }
}

/// What is remembered of each tree that has been surveyed.
#[derive(Debug, Default)]
pub(super) struct Surveys {
    by_top: HashMap<PathBuf, Folder>,
    /// Of the workspace's own tree, from its second survey on, since a single command is not worth starting a watch.
    follower: Option<Follower>,
}

/// What is remembered of one folder.
#[derive(Clone, Debug, Default)]
struct Folder {
    inode: u64,
    mode: u32,
    /// Whether the last survey got through all that lies under it, and found nothing notable.
    is_plain: bool,
    /// A hash of the name of each entry, sorted.
    names: Arc<[u64]>,
    /// Set only if any change is sure to alter it.
    stamp: Option<Stamp>,
    /// The entries that policy may have something to say about.
    notable: Vec<OsString>,
    folders: Vec<(OsString, Arc<Folder>)>,
}

/// Which names each folder of the workspace held when it was last surveyed.
#[derive(Debug, Default)]
pub struct Names(Folder);

impl Names {
    /// The inode of the folder that held an entry at the relative `path`, if there was one.
    pub fn holder_of(&self, path: &Path) -> Option<u64> {
        let mut folder = &self.0;
        for name in path.parent()? {
            folder = &folder.folders.iter().find(|(known, _)| known == name)?.1;
        }
        folder.names.binary_search(&hash(path.file_name()?)).ok().map(|_| folder.inode)
    }
}

fn hash(name: &OsStr) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(name)
}

struct Survey<'a> {
    workspace: &'a Workspace,
    passed_over: &'a [PathBuf],
    began: SystemTime,
    notable: Mutex<Vec<Target>>,
    /// What these hold is unknown, and a command could make them readable again.
    unlisted: Mutex<Vec<PathBuf>>,
}

/// Where a survey is.
#[derive(Clone, Copy)]
struct Place<'a> {
    target: &'a Target,
    depth: usize,
    /// Whether the folder is on the list of secrets.
    is_listed: bool,
    /// What may have changed in it since the last survey, if anything.
    changed: Option<&'a Part>,
}

impl Workspace {
    /// The guards under `top`: hard denies, git data, and sockets, which lead to processes outside the sandbox.
    /// The folders in `passed_over` are not entered.
    pub fn guards(&self, top: &Target, passed_over: &[PathBuf]) -> io::Result<Vec<Guard>> {
        // Whatever a draft shows in their place, it is the real files that must be kept from commands.
        if self.is_layered() {
            return self.real().guards(&self.real().unchecked(top.absolute()), passed_over);
        }
        let (parent, name) = top.parent()?;
        let (notable, unlisted) = Default::default();
        let survey = Survey { workspace: self, passed_over, began: SystemTime::now(), notable, unlisted };
        let mut surveys = self.surveys.lock();
        let is_listed = top.relative().iter().next().is_some() && self.secrets.lists(&top.relative().join("_"));
        let Surveys { by_top, follower } = &mut *surveys;
        let is_followed = top.absolute() == self.root()
            && passed_over.is_empty()
            && (by_top.contains_key(self.root()) || self.is_watched());
        let mut follower = is_followed.then(|| follower.get_or_insert_with(|| self.follower()));
        let changed = follower.as_deref_mut().map_or(Part::Whole, Follower::changes);
        let place = Place { target: top, depth: 0, is_listed, changed: Some(&changed) };
        survey.visit(parent.as_fd(), name, place, by_top.entry(top.absolute().into()).or_default())?;
        follower.into_iter().for_each(Follower::catch_up);
        drop(surveys);

        let notable = survey.notable.into_inner();
        notable.iter().filter(|target| target.read_link().is_ok()).for_each(|link| self.note_link(link));
        if top.absolute() == self.root() {
            self.skip_search_for_links();
        }
        let mut guards = self.guards_of_linked_secrets(|path| path.starts_with(top.absolute()))?;
        for target in notable {
            let Some(mut guard) = Guard::at(target.absolute().into(), false)? else { continue };
            // Policy judges what a link leads to. Only a link called `.git` matters in itself.
            guard.hidden = guard.kind == Kind::Other || (guard.kind != Kind::Link && self.to_read(&target).is_err());
            let is_git_data = guard.path.file_name().is_some_and(is_git);
            if is_git_data {
                guards.extend(self.guards_in_git_data(target.absolute())?);
            }
            let is_denied = guard.kind != Kind::Link && self.denies.paths.protecting(&guard.path).is_some();
            if guard.hidden || is_git_data || is_denied || self.policy.read_only.contains(&guard.path) {
                guards.push(guard);
            }
        }
        for path in survey.unlisted.into_inner() {
            guards.extend(Guard::at(path, true)?);
        }
        guards.sort_by(|one, other| one.path.cmp(&other.path));
        guards.dedup();
        Ok(guards)
    }

    /// What the last call of [`Self::guards`] on the whole workspace saw.
    pub fn surveyed_names(&self) -> Names {
        Names(self.surveys.lock().by_top.get(self.root()).cloned().unwrap_or_default())
    }

    /// The guards in the git data at the canonical `path`, which is not surveyed: its configs that are secret.
    pub fn guards_in_git_data(&self, path: &Path) -> io::Result<Vec<Guard>> {
        let secret = self
            .git_configs(&self.target(path.into()))
            .into_iter()
            .filter(|config| self.cleaned_git_config(config).is_some() && self.to_read(config).is_err());
        secret.filter_map(|config| Guard::at(config.absolute().into(), true).transpose()).collect()
    }
}

impl Survey<'_> {
    fn visit(&self, parent: BorrowedFd, name: &OsStr, place: Place, folder: &mut Folder) -> io::Result<()> {
        let Place { target, depth, is_listed, mut changed } = place;
        folder.is_plain = false;
        let stamp = Stamp::at(parent, name)?;
        if stamp.kind() != Kind::Folder {
            return Ok(());
        }
        if depth > MAX_DEPTH || target.absolute().as_os_str().len() > MAX_PATH_BYTES {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        // Its mode decides whether the folders in it can be entered.
        if (stamp.inode, stamp.mode) != (folder.inode, folder.mode) {
            changed = Some(&Part::Whole);
        }
        let is_stale = folder.stamp != Some(stamp);
        if is_stale || !folder.folders.is_empty() {
            let handle = open_in(parent, name)?;
            if is_stale {
                self.list(handle.as_fd(), target, folder, is_listed)?;
                (folder.inode, folder.mode) = (stamp.inode, stamp.mode);
                folder.stamp = stamp.is_reliable(self.began).then_some(stamp);
            }
            let changed_in = |name: &OsStr| changed.and_then(|part| part.of(name));
            let is_due = |(name, inner): &&mut (OsString, Arc<Folder>)| !inner.is_plain || changed_in(name).is_some();
            let due: Vec<_> = folder.folders.iter_mut().filter(is_due).collect();
            let enter = |(name, inner): &mut (OsString, Arc<Folder>)| {
                let target = &self.workspace.entry(target, &*name);
                if self.passed_over.iter().any(|path| path.as_os_str() == target.absolute()) {
                    return Ok(());
                }
                let is_listed = self.workspace.secrets.lists_within(target.relative(), true, is_listed);
                let place = Place { target, depth: depth + 1, is_listed, changed: changed_in(name) };
                match self.visit(handle.as_fd(), name, place, Arc::make_mut(inner)) {
                    Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                        self.unlisted.lock().push(target.absolute().into())
                    }
                    Err(error) if !is_absent(&error) => return Err(error),
                    _ => {}
                }
                Ok(())
            };
            match due.len() {
                ..8 => due.into_iter().try_for_each(enter)?,
                _ => due.into_par_iter().try_for_each(enter)?,
            }
        }
        if !folder.notable.is_empty() {
            self.notable.lock().extend(folder.notable.iter().map(|name| self.workspace.entry(target, name)));
        }
        folder.is_plain = folder.notable.is_empty() && folder.folders.iter().all(|(_, inner)| inner.is_plain);
        Ok(())
    }

    fn list(&self, handle: BorrowedFd, target: &Target, folder: &mut Folder, is_listed: bool) -> io::Result<()> {
        let policy = &self.workspace.policy;
        let mut earlier: HashMap<_, _> = std::mem::take(folder).folders.into_iter().collect();
        let is_here = |path: &&PathBuf| path.parent() == Some(target.absolute());
        let names = |paths: &'_ [PathBuf]| -> Vec<OsString> {
            paths.iter().filter(is_here).filter_map(|path| Some(path.file_name()?.to_owned())).collect()
        };
        let (private, read_only) = (names(&policy.private), names(&policy.read_only));
        let is_home = self.workspace.home_within() == Some(target.absolute());
        let denied = self.workspace.denies.reach_into(target.absolute()).then_some(&self.workspace.denies.paths);
        // What lies in a protected folder needs no guard of its own.
        let is_protected = denied.is_some_and(|denied| denied.protecting(target.absolute()).is_some());
        let mut hashes = Vec::new();
        for entry in Dir::read_from(handle)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes()).to_owned();
            if name == "." || name == ".." {
                continue;
            }
            hashes.push(hash(&name));
            let kind = match entry.file_type() {
                FileType::Unknown => Stamp::at(handle, &name).map_or(Kind::Other, |stamp| stamp.kind()),
                listed => listed.into(),
            };
            let is_closed = is_git(&name)
                || private.contains(&name)
                || (is_home && name.as_bytes().starts_with(b"."))
                || denied.is_some_and(|denied| denied.hiding(&target.absolute().join(&name)).is_some());
            let is_secret = |path: &Path| {
                self.workspace.secrets.lists_within(path, false, is_listed)
                    || (kind == Kind::Link && self.workspace.secrets.lists_within(path, true, is_listed))
            };
            if is_closed
                || read_only.contains(&name)
                || (!is_protected && denied.is_some_and(|it| it.protecting(&target.absolute().join(&name)).is_some()))
                || kind == Kind::Other
                || (kind == Kind::File && is_named_as_git_config(&name))
                || (kind != Kind::Folder && is_secret(&target.relative().join(&name)))
            {
                folder.notable.push(name.clone());
            }
            if kind == Kind::Folder && !is_closed {
                let known = earlier.remove(&name).unwrap_or_default();
                folder.folders.push((name, known));
            }
        }
        hashes.sort_unstable();
        folder.names = hashes.into();
        Ok(())
    }
}

fn is_git(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
}
