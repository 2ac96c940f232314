//! Bringing a snapshot up to date by looking only at what may have changed.

use std::borrow::Cow;
use std::io;
use std::path::Path;

use remit_sandbox::workspace::Follower;
use remit_sandbox::workspace::walk::{Kind, Part, Stamp};

use crate::Snapshot;

/// What a snapshot holds for a path, if that comes from a stamp.
pub trait Stamped {
    /// The stamp of the tree's entry.
    fn stamp(&self) -> Option<&Stamp>;
}

impl Stamped for Stamp {
    fn stamp(&self) -> Option<&Stamp> {
        Some(self)
    }
}

impl<T: Stamped> Snapshot<T> {
    /// The part of the tree in which this may be out of date: what `follower` was told of, and the files that can change
    /// without a notification.
    pub fn stale_part(&self, follower: &mut Follower) -> Part {
        let mut part = follower.changes();
        if part == Part::Whole {
            return part;
        }
        let open = follower.open_for_writing();
        let can_change_unseen = |stamp: &Stamp| has_other_names(stamp) || open.binary_search(&stamp.inode).is_ok();
        for (path, _) in self.entries().iter().filter(|(_, value)| value.stamp().is_some_and(can_change_unseen)) {
            part.add(path);
        }
        part
    }

    /// What `scan` finds in `part` of the tree. That is widened until nothing outside it can be affected by what it holds.
    pub fn look_again<U: Stamped>(
        &self,
        part: &mut Part,
        mut scan: impl FnMut(&mut Part) -> io::Result<Snapshot<U>>,
    ) -> io::Result<Snapshot<U>> {
        loop {
            let found = scan(part)?;
            if *part == Part::Whole {
                return Ok(found);
            }
            let mut widened = part.paths();
            widened.retain(|(path, is_whole)| !is_whole && self.is_listed_otherwise(path, &found));
            if widened.is_empty() {
                return Ok(found);
            }
            widened.iter().for_each(|(path, _)| part.add(path));
        }
    }

    /// Whether the folder at `path` has been opened, closed or given another mode, which affects all that it holds.
    fn is_listed_otherwise(&self, path: &Path, found: &Snapshot<impl Stamped>) -> bool {
        // A mirror forgets the stamp of a folder that it is to tidy, and still knows what that holds.
        let is_forgotten = self.get(path).is_some_and(|it| it.stamp().is_none()) && !self.inside(path).is_empty();
        match found.mode_if_listed(path) {
            Some(mode) if is_forgotten => mode & 0o500 != 0o500,
            now => is_forgotten || now != self.mode_if_listed(path),
        }
    }

    /// The mode of the folder at `path`, if there is one and it was looked into.
    fn mode_if_listed(&self, path: &Path) -> Option<u32> {
        let stamp = self.get(path)?.stamp()?;
        (stamp.kind() == Kind::Folder && !self.is_closed(path)).then_some(stamp.mode)
    }
}

fn has_other_names(stamp: &Stamp) -> bool {
    stamp.links > 1 && stamp.kind() != Kind::Folder
}

impl<T: Clone + Send> Snapshot<T> {
    /// Its entries that lie in `part`.
    pub fn within(&self, part: &Part) -> Cow<'_, Self> {
        if *part == Part::Whole {
            return Cow::Borrowed(self);
        }
        let mut entries = Vec::new();
        for (path, is_whole) in part.paths() {
            if is_whole {
                entries.extend_from_slice(self.inside(&path));
            }
            entries.extend(self.get(&path).cloned().map(|value| (path, value)));
        }
        let mut within = Self::new(entries);
        self.closed().iter().filter(|path| part.at(path).is_some()).for_each(|path| within.close(path.clone()));
        Cow::Owned(within)
    }

    /// Puts `found` in the place of all that it has in `part`.
    pub fn replace(&mut self, part: &Part, found: Self) {
        if *part == Part::Whole {
            *self = found;
            return;
        }
        let old = self.within(part).into_owned();
        old.closed().iter().for_each(|folder| self.reopen(folder));
        found.closed().iter().for_each(|folder| self.close(folder.clone()));
        let gone = old.entries().iter().filter(|(path, _)| found.get(path).is_none());
        let gone = gone.map(|(path, _)| (path.clone(), None));
        self.update(gone.chain(found.entries().iter().map(|(path, value)| (path.clone(), Some(value.clone())))));
    }
}
