//! What links with a secret's name lead to. Such a file is secret under its own name too.
//!
//! Nothing about a file tells that a link leads to it, so the links must be found: by a search when the first file is
//! judged, by the survey before each command, and whenever a path leads through one. A target then stays secret for the
//! session, or a command could remove the link and the next one read the file.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once, OnceLock};

use parking_lot::RwLock;

use super::{Blobs, is_python_environment};
use crate::workspace::walk::Kind;
use crate::workspace::{Guard, Target, Workspace, Zone};

/// The first search looks at this many entries, the shallowest first, so that its cost has a bound.
const MAX_SEARCHED: usize = 50_000;
const UNSEARCHED: [&str; 3] = [".git", "node_modules", "site-packages"];

/// Links such as `cacert.pem` lead here, and every program needs what they lead to.
const PUBLIC: [&str; 7] = [
    "/usr",
    "/etc/ssl/certs",
    "/etc/ca-certificates",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/nix/store",
    "/gnu/store",
];

#[derive(Debug)]
pub(super) struct Linked {
    searched: Once,
    targets: RwLock<Vec<Arc<LinkTarget>>>,
}

impl Default for Linked {
    fn default() -> Self {
        Self { searched: Once::new(), targets: RwLock::default() }
    }
}

/// A file or folder that a link with a secret's name leads to.
#[derive(Debug)]
pub(super) struct LinkTarget {
    pub path: PathBuf,
    /// Its files in the commit that the session began at.
    pub committed: OnceLock<Blobs>,
}

impl Linked {
    /// The known target that is, or holds, the absolute `path`.
    pub fn holding(&self, path: &Path) -> Option<Arc<LinkTarget>> {
        self.targets.read().iter().find(|target| path.starts_with(&target.path)).cloned()
    }

    fn get(&self, index: usize) -> Option<PathBuf> {
        Some(self.targets.read().get(index)?.path.clone())
    }
}

impl Workspace {
    /// Whether a link with a secret's name leads to `target`, or to a folder above it.
    pub(super) fn is_linked_secret(&self, target: &Target) -> bool {
        // Instructions are read at every start, which must not wait for a search.
        let is_document = target.absolute().extension().is_some_and(|extension| extension == "md");
        if !is_document && !self.secrets.patterns.is_empty() {
            self.secrets.linked.searched.call_once(|| self.real().search_for_links());
        }
        self.secrets.linked.holding(target.absolute()).is_some()
    }

    /// Makes what `link` leads to secret, if the link has a secret's name.
    pub(in crate::workspace) fn note_link(&self, link: &Target) {
        let linked = &self.secrets.linked;
        // It may stand for a folder, such as `.ssh`.
        let is_named = self.has_secret_name(link) || self.has_secret_name(&self.entry(link, "_"));
        if link.zone() == Zone::Scratch || !(is_named || linked.holding(link.absolute()).is_some()) {
            return;
        }
        let Ok(path) = self.canonical(link.absolute()) else { return };
        let target = self.target(path.clone());
        let is_public = target.zone() == Zone::Outside && PUBLIC.iter().any(|public| path.starts_with(public));
        let is_device = target.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
        let is_no_secret = is_public || is_device || self.root().starts_with(&path) || is_python_environment(&target);
        if !is_no_secret && linked.holding(&path).is_none() {
            linked.targets.write().push(Arc::new(LinkTarget { path, committed: OnceLock::new() }));
        }
    }

    /// Has [`Self::is_linked_secret`] rely on a survey of the whole workspace that has just been made.
    pub(in crate::workspace) fn skip_search_for_links(&self) {
        self.secrets.linked.searched.call_once(|| {});
    }

    fn search_for_links(&self) {
        let (mut pending, mut searched) = (VecDeque::from([self.top()]), 0);
        while let Some(folder) = pending.pop_front().filter(|_| searched < MAX_SEARCHED) {
            for entry in folder.open_dir().and_then(|handle| handle.entries()).into_iter().flatten().flatten() {
                searched += 1;
                match entry.file_type() {
                    Ok(kind) if kind.is_symlink() => self.note_link(&self.entry(&folder, entry.file_name())),
                    Ok(kind) if kind.is_dir() && !UNSEARCHED.iter().any(|name| entry.file_name() == *name) => {
                        pending.push_back(self.entry(&folder, entry.file_name()));
                    }
                    _ => {}
                }
            }
        }
    }

    /// The guards of the known targets whose paths are `wanted`.
    pub(crate) fn guards_of_linked_secrets(&self, wanted: impl Fn(&Path) -> bool) -> io::Result<Vec<Guard>> {
        let mut guards = Vec::new();
        // By index, because a folder among them may hold further links.
        for path in (0..).map_while(|index| self.secrets.linked.get(index)).filter(|path| wanted(path)) {
            let target = self.target(path);
            let is_folder = target.metadata().is_ok_and(|found| found.is_dir());
            if target.zone() == Zone::Outside {
                guards.extend(Guard::at(target.absolute().into(), true).ok().flatten());
                continue;
            }
            let mut entries = vec![target.clone()];
            if is_folder {
                // Its committed files are no secrets, so it cannot be hidden whole.
                let inside = self.walk(&target).with_ignored().with_excluded().collect(|entry| Some(entry.target()))?;
                entries = inside.into_iter().map(|(_, entry)| entry).collect();
            }
            for entry in entries {
                match Guard::at(entry.absolute().into(), true)? {
                    Some(guard) if guard.kind == Kind::Link => self.note_link(&entry),
                    Some(guard) if self.is_secret(&entry) => guards.push(guard),
                    _ => {}
                }
            }
        }
        Ok(guards)
    }
}
