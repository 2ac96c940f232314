//! A picture of a tree, and the difference between two.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use rayon::prelude::*;
use remit_sandbox::workspace::walk::{Stamp, Walk, is_absent, path_order};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{StoredPath, clock};

/// For more updates, one pass over all entries is cheaper than making room for each.
const MAX_SINGLE_UPDATES: usize = 32;

/// What each path of a tree held: by default its [`Stamp`].
///
/// The entries are sorted by path, so that two snapshots are compared in one pass and a folder's content is one slice.
/// A folder that was not looked into is *closed*: what it holds is unknown, which is not the same as empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot<T = Stamp> {
    entries: Vec<(PathBuf, T)>,
    closed: HashSet<PathBuf>,
}

impl<T> Default for Snapshot<T> {
    fn default() -> Self {
        Self { entries: vec![], closed: HashSet::new() }
    }
}

impl Snapshot {
    /// Stamps all that `walk` reports, and the folder at which it starts.
    pub fn take(walk: Walk) -> io::Result<Self> {
        Self::take_counting(walk, &AtomicUsize::new(0))
    }

    /// Like [`Self::take`], adding each entry to `count` as it is met, so that the walk can give up on a large tree.
    pub fn take_counting(walk: Walk, count: &AtomicUsize) -> io::Result<Self> {
        let start = walk.start().clone();
        let unsearchable = Mutex::new(Vec::new());
        let listing = walk.list(|entry| match entry.stamp() {
            Ok(stamp) => {
                count.fetch_add(1, Ordering::Relaxed);
                Some(stamp)
            }
            Err(error) if is_absent(&error) => None,
            Err(_) => {
                unsearchable.lock().extend(entry.path().parent().map(Path::to_owned));
                None
            }
        })?;
        let mut entries = listing.entries;
        entries.insert(0, (start.relative().into(), start.stamp()?.ok_or(io::ErrorKind::NotFound)?));
        Ok(Self { entries, closed: listing.unlisted.into_iter().chain(unsearchable.into_inner()).collect() })
    }

    /// Returns once any further change to these files is sure to show in the next snapshot. Read them only after this.
    pub fn wait_until_reliable(&self) {
        clock::wait_until_reliable(self.entries.iter().map(|(_, stamp)| stamp));
    }
}

impl<T: Send> Snapshot<T> {
    /// A snapshot of these entries, in any order. Of two for one path, the first counts.
    pub fn new(mut entries: Vec<(PathBuf, T)>) -> Self {
        if !entries.is_sorted_by(|(one, _), (other, _)| path_order(one, other).is_le()) {
            entries.par_sort_by(|(one, _), (other, _)| path_order(one, other));
        }
        entries.dedup_by(|(later, _), (first, _)| path_order(later, first).is_eq());
        Self { entries, closed: HashSet::new() }
    }
}

impl<T> Snapshot<T> {
    /// Marks `folder` as not looked into.
    pub fn close(&mut self, folder: PathBuf) {
        self.closed.insert(folder);
    }

    /// Forgets that `folder` was not looked into.
    pub(crate) fn reopen(&mut self, folder: &Path) {
        self.closed.remove(folder);
    }

    /// The same paths, each with what `convert` makes of its entry. Those for which that is `None` are left out.
    pub fn filter_map<U>(self, mut convert: impl FnMut(&Path, T) -> Option<U>) -> Snapshot<U> {
        let entries = self.entries.into_iter().filter_map(|(path, value)| convert(&path, value).map(|new| (path, new)));
        Snapshot { entries: entries.collect(), closed: self.closed }
    }

    /// Every entry, for changing what it holds.
    pub fn entries_mut(&mut self) -> impl Iterator<Item = (&Path, &mut T)> {
        self.entries.iter_mut().map(|(path, value)| (&**path, value))
    }

    /// The folders that were not looked into.
    pub fn closed(&self) -> &HashSet<PathBuf> {
        &self.closed
    }

    /// Whether `folder` was not looked into.
    pub fn is_closed(&self, folder: &Path) -> bool {
        self.closed.contains(folder)
    }

    /// Whether `path` lies in a closed folder.
    pub fn hides(&self, path: &Path) -> bool {
        !self.closed.is_empty() && path.ancestors().skip(1).any(|above| self.closed.contains(above))
    }

    /// Every entry. A folder comes before what it holds.
    pub fn entries(&self) -> &[(PathBuf, T)] {
        &self.entries
    }

    /// What `path` held.
    pub fn get(&self, path: &Path) -> Option<&T> {
        Some(&self.entries[self.position(path).ok()?].1)
    }

    /// The entries inside `folder`, at any depth.
    pub fn inside(&self, folder: &Path) -> &[(PathBuf, T)] {
        let prefix = folder.join("");
        let start = self.entries.partition_point(|(path, _)| path_order(path, &prefix).is_le());
        let prefix = prefix.as_os_str().as_encoded_bytes();
        let rest = &self.entries[start..];
        &rest[..rest.partition_point(|(path, _)| path.as_os_str().as_encoded_bytes().starts_with(prefix))]
    }

    /// Sets some entries, and removes those for which there is `None`. Of two for one path, the last counts.
    pub fn update(&mut self, updates: impl IntoIterator<Item = (PathBuf, Option<T>)>) {
        let mut updates = Vec::from_iter(updates);
        if updates.len() < MAX_SINGLE_UPDATES {
            return updates.into_iter().for_each(|(path, value)| self.set(path, value));
        }
        updates.reverse();
        updates.sort_by(|(one, _), (other, _)| path_order(one, other));
        updates.dedup_by(|(earlier, _), (latest, _)| path_order(earlier, latest).is_eq());

        let mut old = std::mem::take(&mut self.entries).into_iter().peekable();
        self.entries.reserve(old.len() + updates.len());
        for (path, value) in updates {
            while let Some(entry) = old.next_if(|(listed, _)| path_order(listed, &path).is_le()) {
                if path_order(&entry.0, &path).is_lt() {
                    self.entries.push(entry);
                }
            }
            self.entries.extend(value.map(|value| (path, value)));
        }
        self.entries.extend(old);
    }

    fn set(&mut self, path: PathBuf, value: Option<T>) {
        match (self.position(&path), value) {
            (Ok(index), Some(value)) => self.entries[index].1 = value,
            (Ok(index), None) => drop(self.entries.remove(index)),
            (Err(index), Some(value)) => self.entries.insert(index, (path, value)),
            (Err(_), None) => {}
        }
    }

    /// Where `path` is, or else where it would belong.
    fn position(&self, path: &Path) -> Result<usize, usize> {
        self.entries.binary_search_by(|(listed, _)| path_order(listed, path))
    }
}

impl<T: Serialize> Serialize for Snapshot<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let entry = |(path, value)| (StoredPath::from(path), value, self.is_closed(path));
        serializer.collect_seq(self.entries.iter().map(|(path, value)| entry((path.as_path(), value))))
    }
}

impl<'de, T: Deserialize<'de> + Send> Deserialize<'de> for Snapshot<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = Vec::<(StoredPath, T, bool)>::deserialize(deserializer)?;
        let closed = stored.iter().filter(|(.., is_closed)| *is_closed).map(|(path, ..)| path.0.clone()).collect();
        Ok(Self { closed, ..Self::new(stored.into_iter().map(|(path, value, _)| (path.0, value)).collect()) })
    }
}

/// A path that holds something else than it did. `None` stands for nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference<T = Stamp> {
    /// As in the snapshots.
    pub path: PathBuf,
    /// What it held.
    pub before: Option<T>,
    /// What it holds.
    pub after: Option<T>,
}

/// The paths whose entries differ, a folder before what it holds. A path that either snapshot could not see is left
/// out, so a folder that was closed is never taken for emptied or for newly filled.
pub fn diff<T: Clone + PartialEq>(before: &Snapshot<T>, after: &Snapshot<T>) -> Vec<Difference<T>> {
    let (mut old, mut new) = (before.entries.iter().peekable(), after.entries.iter().peekable());
    let mut differences = Vec::new();
    loop {
        let order = match (old.peek(), new.peek()) {
            (Some((one, _)), Some((other, _))) => path_order(one, other),
            (Some(_), None) => std::cmp::Ordering::Less,
            (None, _) => std::cmp::Ordering::Greater,
        };
        let was = if order.is_le() { old.next() } else { None };
        let is = if order.is_ge() { new.next() } else { None };
        let Some((path, _)) = was.or(is) else { return differences };
        let (was, is) = (was.map(|(_, value)| value), is.map(|(_, value)| value));
        if was != is && !before.hides(path) && !after.hides(path) {
            differences.push(Difference { path: path.clone(), before: was.cloned(), after: is.cloned() });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn snapshot(entries: &BTreeMap<String, u8>) -> Snapshot<u8> {
        Snapshot::new(entries.iter().rev().map(|(path, value)| (path.into(), *value)).collect())
    }

    /// `.` and `-` sort before `/`, so these names come between a folder and what it holds.
    fn tree() -> impl Strategy<Value = BTreeMap<String, u8>> {
        prop::collection::btree_map("(a|a\\.b|a-|b)(/(a|a\\.b|b)){0,2}", 0..3u8, 0..12)
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_diff_holds_exactly_what_turns_one_snapshot_into_the_other(before in tree(), after in tree()) {
            let (mut patched, after) = (snapshot(&before), snapshot(&after));
            let differences = diff(&patched, &after);
            for Difference { path, before, after } in &differences {
                prop_assert!(before != after && before.as_ref() == patched.get(path));
            }
            patched.update(differences.into_iter().map(|difference| (difference.path, difference.after)));
            prop_assert_eq!(patched, after);
        }

        #[test]
        fn a_folders_content_is_all_that_lies_under_it(entries in tree(), folder in "|a|a\\.b|a/a|b") {
            let snapshot = snapshot(&entries);
            let is_inside = |(path, _): &&(PathBuf, u8)| path.starts_with(&folder) && *path != Path::new(&folder);
            let expected: Vec<_> = snapshot.entries().iter().filter(is_inside).cloned().collect();
            prop_assert_eq!(snapshot.inside(folder.as_ref()), expected);
        }
    }

    #[test]
    fn a_closed_folder_is_taken_neither_for_emptied_nor_for_filled() {
        let open = Snapshot::new(vec![("d".into(), 1), ("d/f".into(), 1), ("d.txt".into(), 1)]);
        let mut closed = Snapshot::new(vec![("d".into(), 2)]);
        closed.close("d".into());
        let paths = |differences: Vec<Difference<u8>>| Vec::from_iter(differences.into_iter().map(|it| it.path));
        assert_eq!(paths(diff(&open, &closed)), ["d", "d.txt"].map(PathBuf::from));
        assert_eq!(paths(diff(&closed, &open)), ["d", "d.txt"].map(PathBuf::from));
        let stored = serde_json::to_string(&closed).unwrap();
        assert_eq!(serde_json::from_str::<Snapshot<u8>>(&stored).unwrap(), closed);
    }

    #[test]
    fn the_last_update_of_a_path_counts() {
        let updates = [("a".into(), None), ("b".into(), Some(1)), ("a".into(), Some(2)), ("b".into(), None)];
        for count in [4, 4 * MAX_SINGLE_UPDATES] {
            let mut snapshot = Snapshot::new(vec![("a".into(), 0), ("c".into(), 0)]);
            snapshot.update(updates.iter().cycle().take(count).cloned());
            assert_eq!(snapshot.entries(), [("a".into(), 2), ("c".into(), 0)]);
        }
    }
}
