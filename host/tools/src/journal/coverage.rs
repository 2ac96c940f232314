//! Which of the workspace's files a baseline covers, and which of those it has room to copy.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use remit_changes::{Generated, Snapshot, Tracked, generated, generated_given};
use remit_sandbox::Workspace;
use remit_sandbox::workspace::Target;
use remit_sandbox::workspace::walk::{Kind, Part, Stamp};

use super::index::{Content, Entry};
use super::{MAX_BASELINE_ENTRIES, MAX_FILE_BYTES};

/// The kind of error that says that a tree has too many entries.
const TOO_MANY: io::ErrorKind = io::ErrorKind::FileTooLarge;

/// `None` if the tree had too many entries for `result`.
pub(super) fn unless_too_many<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == TOO_MANY => Ok(None),
        result => result.map(Some),
    }
}

/// The stamps of all in `part` that undo covers. Folders that `descends` refuses are closed, and so are generated ones
/// unless git tracks something in them or they are `wanted`. It fails past about `limit` folders and files.
pub(super) fn survey(
    workspace: &Workspace,
    part: &Part,
    limit: usize,
    descends: impl Fn(&Path) -> bool + Sync,
    is_wanted: impl Fn(&Path) -> bool + Sync,
) -> io::Result<Snapshot> {
    let (tracked, count) = (Tracked::new(workspace), AtomicUsize::new(0));
    let is_left_out = |folder: &Target, holds: &dyn Fn(&str) -> bool| {
        generated_given(folder, holds).is_some() && !is_wanted(folder.relative()) && !tracked.holds(folder.relative())
    };
    let has_room = || count.load(Ordering::Relaxed) <= limit;
    let walk = workspace.walk(&workspace.top()).within(part).with_ignored().with_excluded().turning_back(is_left_out);
    let mut tree = Snapshot::take_counting(walk.descending(|path| has_room() && descends(path)), &count)?;
    tree.update([("".into(), None)]);
    if has_room() { Ok(tree) } else { Err(TOO_MANY.into()) }
}

/// The entries that a baseline has in `part`, without content.
pub(super) fn entries(workspace: &Workspace, part: &Part) -> io::Result<Snapshot<Entry>> {
    entries_without(workspace, part, |_| false)
}

/// The entries of a baseline for a tree that is too large with its ignored folders.
pub(super) fn entries_less_ignored(workspace: &Workspace) -> io::Result<Snapshot<Entry>> {
    let (tracked, ignores) = (Tracked::new(workspace), Mutex::new(workspace.ignores()));
    entries_without(workspace, &Part::Whole, |path| ignores.lock().is_ignored(path, true) && !tracked.holds(path))
}

fn entries_without(
    workspace: &Workspace,
    part: &Part,
    is_cut: impl Fn(&Path) -> bool + Sync,
) -> io::Result<Snapshot<Entry>> {
    let tree = survey(workspace, part, MAX_BASELINE_ENTRIES, |path| !is_cut(path), |_| false)?;
    tree.wait_until_reliable();
    let closed = tree.closed().clone();
    let content = |path: &Path, stamp: Stamp| {
        if path.ends_with(".git") {
            return Content::LeftOut;
        } else if stamp.kind() != Kind::Folder || !closed.contains(path) {
            return Content::Unread;
        }
        match generated(&workspace.unchecked(path)) {
            Some(Generated::Dependencies) => Content::Dependencies,
            None if is_cut(path) => Content::TooMany,
            Some(Generated::Output) | None => Content::LeftOut,
        }
    };
    Ok(tree.filter_map(|path, stamp| Some(Entry { stamp, content: content(path, stamp) })))
}

pub(super) fn can_be_copied(entry: &Entry) -> bool {
    let is_leaf = matches!(entry.stamp.kind(), Kind::File | Kind::Link);
    is_leaf && entry.content == Content::Unread && entry.stamp.size <= MAX_FILE_BYTES
}

/// Says of each entry whether to copy it. If not all fit in `room`, ignored files come last, and large ones after small.
pub(super) fn choose(workspace: &Workspace, tree: &Snapshot<Entry>, mut room: u64) -> Vec<bool> {
    let entries = tree.entries();
    let mut wanted: Vec<bool> = entries.iter().map(|(_, entry)| can_be_copied(entry)).collect();
    let mut candidates: Vec<usize> = (0..entries.len()).filter(|index| wanted[*index]).collect();
    let size = |index: &usize| entries[*index].1.stamp.size;
    if candidates.iter().map(size).sum::<u64>() > room {
        let mut ignores = workspace.ignores();
        candidates.sort_by_cached_key(|index| (ignores.is_ignored(&entries[*index].0, false), size(index)));
        for index in candidates {
            wanted[index] = size(&index) <= room;
            room -= if wanted[index] { size(&index) } else { 0 };
        }
    }
    wanted
}
