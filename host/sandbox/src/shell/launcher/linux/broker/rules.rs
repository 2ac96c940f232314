//! The openings and guards of a charter, arranged to judge one path quickly. They mean what they mean as mounts.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::super::super::{Bar, Charter, Identity, LinkedCache};
use super::place::Place;
use crate::shell::reach::{Opening, enclosing};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Read,
    /// To make it, or to change its content or attributes.
    Write,
    /// To take its name away, or to put something else in its place.
    Move,
}

pub(super) struct Rules {
    pub caches: Vec<LinkedCache>,
    openings: HashMap<OsString, Opening>,
    /// The openings that show one file or folder in another's place.
    redirects: Vec<Opening>,
    guards: HashMap<OsString, Bar>,
    /// The hidden files, which no other hard link uncovers.
    secrets: HashSet<Identity>,
    /// Every opening and guard, and every folder above one.
    pinned: HashSet<OsString>,
    /// For each folder in which a name has several spellings, the pinned names in it.
    spellings: HashMap<OsString, Vec<OsString>>,
}

impl Rules {
    pub fn new(charter: &Charter) -> Self {
        let protected = charter.protected.iter().map(|path| (path.clone(), Bar::Protected));
        let hidden = charter.hidden.iter().map(|path| (path.clone(), Bar::Hidden));
        let guards: HashMap<_, _> = protected.chain(hidden).collect();
        let secrets = charter.hidden.iter().filter_map(|path| std::fs::symlink_metadata(path).ok());

        let opened = charter.openings.iter().flat_map(|opening| [&*opening.at, &*opening.source]);
        // A private folder holds nothing of what is guarded at the path where it is shown.
        let is_real = |path: &&Path| enclosing(&charter.openings, path).is_none_or(|opening| opening.is_real);
        let pinned = opened.chain(guards.keys().map(Path::new).filter(is_real)).flat_map(Path::ancestors);
        let pinned: HashSet<OsString> = pinned.map(Into::into).collect();
        let mut spellings: HashMap<_, _> = charter.caseless.iter().map(|folder| (folder.clone(), vec![])).collect();
        for path in pinned.iter().map(Path::new) {
            if let Some(names) = path.parent().and_then(|folder| spellings.get_mut(folder.as_os_str())) {
                names.extend(path.file_name().map(OsString::from));
            }
        }
        Self {
            // Of two at one path, the later one counts.
            openings: charter.openings.iter().map(|opening| (opening.at.clone().into(), opening.clone())).collect(),
            redirects: charter.openings.iter().filter(|opening| opening.at != opening.source).cloned().collect(),
            secrets: secrets.filter(|file| file.is_file()).map(|file| Identity::of(&file)).collect(),
            caches: charter.caches.clone(),
            guards,
            pinned,
            spellings,
        }
    }

    pub fn judge(&self, place: &Place, access: Access) -> Result<(), Bar> {
        if place.found.as_ref().is_some_and(|found| self.secrets.contains(&found.identity())) {
            return Err(Bar::Hidden);
        }
        let (opening, guard) = self.lookup(&place.path);
        // A private folder holds nothing of what is guarded at the path where it is shown.
        let guard = guard.filter(|_| opening.is_none_or(|opening| opening.is_real));
        match (opening, guard) {
            (_, Some(Bar::Hidden)) if opening.is_some() => Err(Bar::Hidden),
            (None, _) => Err(Bar::Outside),
            (Some(_), _) if access == Access::Read => Ok(()),
            (Some(_), Some(bar)) => Err(bar),
            (Some(opening), None) if !opening.writable => Err(Bar::ReadOnly),
            (Some(_), None) if access == Access::Move && self.is_pinned(&place.path) => Err(Bar::Pinned),
            (Some(_), None) => Ok(()),
        }
    }

    /// The deepest opening that holds `path`, and the strictest guard over `path` that lies inside that opening.
    fn lookup(&self, path: &Path) -> (Option<&Opening>, Option<Bar>) {
        let mut strictest = None;
        for above in path.ancestors().map(Path::as_os_str) {
            if strictest != Some(Bar::Hidden) {
                strictest = self.guards.get(above).copied().or(strictest);
            }
            if let Some(opening) = self.openings.get(above) {
                return (Some(opening), strictest);
            }
        }
        (None, strictest)
    }

    /// Whether the two would lie on one mount.
    pub fn are_in_one_opening(&self, one: &Path, other: &Path) -> bool {
        let [one, other] = [one, other].map(|path| self.lookup(path).0.map(|opening| &opening.at));
        one == other
    }

    pub fn is_pinned(&self, path: &Path) -> bool {
        self.pinned.contains(path.as_os_str())
    }

    /// Whether `path` is at or under something that is shown in another's place.
    pub fn is_redirected(&self, path: &Path) -> bool {
        self.redirects.iter().any(|redirect| path.starts_with(&redirect.at))
    }

    /// Whether a path with these bytes, which begins at the real `start`, can be redirected without the help of a link.
    pub fn may_redirect(&self, start: Option<&Path>, text: &[u8]) -> bool {
        self.redirects.iter().any(|redirect| {
            let name = redirect.at.file_name().unwrap_or_default().as_encoded_bytes();
            text.split(|byte| *byte == b'/').any(|given| given.eq_ignore_ascii_case(name))
                || start.is_some_and(|start| start.starts_with(&redirect.at) || start.starts_with(&redirect.source))
        })
    }

    /// Where what commands find at `path` really is.
    pub fn source_of<'a>(&self, path: &'a Path) -> Cow<'a, Path> {
        match self.is_redirected(path).then(|| self.lookup(path).0).flatten() {
            Some(opening) => rebased(path, &opening.at, &opening.source).into(),
            None => path.into(),
        }
    }

    /// Where commands find what really is at `real`.
    pub fn shown_at(&self, real: &Path) -> PathBuf {
        let redirect = self.redirects.iter().find(|redirect| real.starts_with(&redirect.source));
        redirect.map_or_else(|| real.into(), |redirect| rebased(real, &redirect.source, &redirect.at))
    }

    /// `path` with each pinned name in it spelled as the rules spell it.
    pub fn spelled(&self, path: PathBuf) -> PathBuf {
        if self.spellings.is_empty() {
            return path;
        }
        let mut spelled = PathBuf::new();
        for given in &path {
            let pinned = self.spellings.get(spelled.as_os_str()).map_or(&[][..], Vec::as_slice);
            let exact = pinned.iter().find(|name| *name == given);
            let known = exact.or_else(|| pinned.iter().find(|name| is_same_entry(&spelled, name, given)));
            spelled.push(known.map_or(given, OsString::as_os_str));
        }
        spelled
    }
}

/// Neither test is enough alone: NTFS also has short names, and FUSE can give each spelling its own inode.
fn is_same_entry(folder: &Path, one: &OsStr, other: &OsStr) -> bool {
    let folded = |name: &OsStr| name.to_string_lossy().to_uppercase().to_lowercase();
    let identity = |name| std::fs::symlink_metadata(folder.join(name)).ok().map(|found| Identity::of(&found));
    folded(one) == folded(other) || identity(other).is_some_and(|found| Some(found) == identity(one))
}

fn rebased(path: &Path, from: &Path, to: &Path) -> PathBuf {
    to.components().chain(path.components().skip(from.components().count())).collect()
}
