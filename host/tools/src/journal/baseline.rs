//! A copy of the tree from before a prompt's first direct command, against which such commands' changes are found.
//!
//! A baseline is an index and a pack. Packs only grow and indexes are only replaced, so the latest pair for a
//! workspace is simply hard-linked between the shared folder and the steps that use it, and no process waits for another.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use rayon::prelude::*;
use remit_changes::{Generated, Snapshot, Tracked, generated, generated_given};
use remit_sandbox::Workspace;
use remit_sandbox::workspace::Target;
use remit_sandbox::workspace::walk::{Kind, Stamp, open_in};

use super::index::{Content, Entry, Index, PackId};
use super::store::{Store, name};
use super::{MAX_BASELINE_BYTES, MAX_BASELINE_ENTRIES, MAX_FILE_BYTES, shared};

/// How much one thread gathers before it appends to the pack.
const BATCH_BYTES: usize = 1 << 20;

/// The stamps of all that undo covers. Folders that `descends` refuses are closed, and so are generated ones unless git
/// tracks something in them or they are `wanted`. `None` if there are more than about `limit` folders and files.
pub(super) fn survey(
    workspace: &Workspace,
    limit: usize,
    descends: impl Fn(&Path) -> bool + Sync,
    is_wanted: impl Fn(&Path) -> bool + Sync,
) -> io::Result<Option<Snapshot>> {
    let (tracked, count) = (Tracked::new(workspace), AtomicUsize::new(0));
    let is_left_out = |folder: &Target, holds: &dyn Fn(&str) -> bool| {
        generated_given(folder, holds).is_some() && !is_wanted(folder.relative()) && !tracked.holds(folder.relative())
    };
    let has_room = || count.load(Ordering::Relaxed) <= limit;
    let walk = workspace.walk(&workspace.top()).with_ignored().with_excluded().turning_back(is_left_out);
    let mut tree = Snapshot::take_counting(walk.descending(|path| has_room() && descends(path)), &count)?;
    tree.update([("".into(), None)]);
    Ok(has_room().then_some(tree))
}

/// The entries of a new baseline, without content. `None` if the tree is too large even without its ignored folders.
fn entries(workspace: &Workspace) -> io::Result<Option<Snapshot<Entry>>> {
    let (tracked, ignores) = (Tracked::new(workspace), Mutex::new(workspace.ignores()));
    let is_dispensable = |path: &Path| ignores.lock().is_ignored(path, true) && !tracked.holds(path);
    let (tree, is_cut) = match survey(workspace, MAX_BASELINE_ENTRIES, |_| true, |_| false)? {
        Some(tree) => (Some(tree), false),
        None => (survey(workspace, MAX_BASELINE_ENTRIES, |path| !is_dispensable(path), |_| false)?, true),
    };
    let Some(tree) = tree else { return Ok(None) };
    tree.wait_until_settled();
    let closed = tree.closed().clone();
    let content = |path: &Path, stamp: Stamp| {
        if path.ends_with(".git") {
            return Content::LeftOut;
        } else if stamp.kind() != Kind::Folder || !closed.contains(path) {
            return Content::Unread;
        }
        match generated(&workspace.unchecked(path)) {
            Some(Generated::Dependencies) => Content::Dependencies,
            None if is_cut && is_dispensable(path) => Content::TooMany,
            Some(Generated::Output) | None => Content::LeftOut,
        }
    };
    Ok(Some(tree.filter_map(|path, stamp| Some(Entry { stamp, content: content(path, stamp) }))))
}

/// Gives step `number` a baseline, copying only what changed since the one in `shared`. `None` if the tree is too large.
pub(super) fn take(workspace: &Workspace, store: &Store, number: u64, shared: &Store) -> io::Result<Option<Index>> {
    let Some(mut tree) = entries(workspace)? else { return Ok(None) };
    let key = shared::key(workspace.root());
    let (shared_index, shared_pack) = (format!("{key}.index"), format!("{key}.pack"));
    let (own_index, own_pack) = (name(number, "base-index"), name(number, "base-pack"));
    store.remove(number, &["base-index", "base-pack"]);

    // Never more than half of the free disk, beyond what is copied already.
    let free = rustix::fs::fstatvfs(&store.dir).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    let room = (free / 2).saturating_add(shared.dir.metadata(&shared_pack).map_or(0, |pack| pack.len()));
    let wanted = choose(workspace, &tree, room.min(MAX_BASELINE_BYTES));
    let chosen = tree.entries().iter().zip(&wanted).filter(|(_, is_wanted)| **is_wanted);
    let live: u64 = chosen.map(|((_, entry), _)| entry.stamp.size).sum();

    let mut earlier = Index::read(shared, &shared_index);
    // Without this link the pack is new, and so fails the test below.
    let _ = shared.dir.hard_link(&shared_pack, &store.dir, &own_pack);
    let mut pack = store.appendable(&own_pack)?;
    let mut id = PackId::default();
    let is_theirs = pack.read_exact_at(&mut id, 0).is_ok() && earlier.as_ref().is_some_and(|index| index.pack == id);
    if !is_theirs || pack.metadata()?.len() > live + live / 2 + (16 << 20) {
        earlier = None;
        store.dir.remove_file(&own_pack)?;
        pack = store.appendable(&own_pack)?;
        getrandom::fill(&mut id).map_err(io::Error::other)?;
        pack.write_all(&id)?;
    }

    let mut chosen: Vec<_> =
        tree.entries_mut().zip(wanted).filter_map(|(entry, is_wanted)| is_wanted.then_some(entry)).collect();
    if let Some(earlier) = earlier {
        chosen.par_iter_mut().with_min_len(4096).for_each(|(path, entry)| {
            if let Some(old @ Entry { content: Content::Copied { .. }, .. }) =
                earlier.tree.get(path).filter(|old| *old == *entry)
            {
                entry.content = old.content;
            }
        });
        chosen.retain(|(_, entry)| entry.content == Content::Unread);
    }
    let copier = Copier { workspace, pack: Mutex::new(pack) };
    chosen.par_chunks_mut(256).try_for_each(|chunk| copier.copy(chunk))?;
    let index = Index { pack: id, tree };
    index.write(store.appendable(&own_index)?)?;

    for (own, shared_name) in [(own_pack, shared_pack), (own_index, shared_index)] {
        let _ = shared.dir.remove_file(&shared_name);
        if let Err(error) = store.dir.hard_link(own, &shared.dir, shared_name) {
            tracing::debug!(%error, "the next baseline will start from nothing");
        }
    }
    shared::sweep_baselines(shared);
    Ok(Some(index))
}

/// Says of each entry whether to copy it. If not all fit in `room`, ignored files come last, and large ones after small.
fn choose(workspace: &Workspace, tree: &Snapshot<Entry>, mut room: u64) -> Vec<bool> {
    let can_be_copied = |(_, entry): &(_, Entry)| {
        let is_leaf = matches!(entry.stamp.kind(), Kind::File | Kind::Link);
        is_leaf && entry.content == Content::Unread && entry.stamp.size <= MAX_FILE_BYTES
    };
    let entries = tree.entries();
    let mut wanted: Vec<bool> = entries.iter().map(can_be_copied).collect();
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

struct Copier<'a> {
    workspace: &'a Workspace,
    pack: Mutex<File>,
}

/// Contents, end to end, and the entries that they belong to.
#[derive(Default)]
struct Batch<'a> {
    bytes: Vec<u8>,
    entries: Vec<&'a mut Entry>,
}

impl Copier<'_> {
    fn copy(&self, entries: &mut [(&Path, &mut Entry)]) -> io::Result<()> {
        let mut batch = Batch::default();
        for siblings in entries.chunk_by_mut(|one, other| one.0.parent() == other.0.parent()) {
            let Ok((folder, _)) = self.workspace.unchecked(siblings[0].0).parent() else { continue };
            for (path, entry) in siblings {
                if self.workspace.to_read(&self.workspace.unchecked(*path)).is_err() {
                    entry.content = Content::LeftOut;
                    continue;
                }
                let (name, start) = (path.file_name().unwrap_or_default(), batch.bytes.len());
                let read = if entry.stamp.kind() == Kind::Link {
                    folder.read_link_contents(name).map(|link| batch.bytes.extend(link.as_os_str().as_bytes()))
                } else {
                    batch.bytes.resize(start + entry.stamp.size as usize, 0);
                    open_in(&*folder, name).and_then(|mut file| file.read_exact(&mut batch.bytes[start..]))
                };
                if read.is_err() {
                    batch.bytes.truncate(start);
                    continue;
                }
                entry.stamp.size = (batch.bytes.len() - start) as u64;
                batch.entries.push(entry);
                if batch.bytes.len() >= BATCH_BYTES {
                    self.append(&mut batch)?;
                }
            }
        }
        self.append(&mut batch)
    }

    fn append(&self, batch: &mut Batch) -> io::Result<()> {
        // Another process may be appending too, so only the position afterwards says where these bytes went.
        let end = {
            let mut pack = self.pack.lock();
            pack.write_all(&batch.bytes).and_then(|()| pack.stream_position())?
        };
        let mut rest = &batch.bytes[..];
        for entry in batch.entries.drain(..) {
            let offset = end - rest.len() as u64;
            let (bytes, later) = rest.split_at(entry.stamp.size as usize);
            entry.content = Content::Copied { offset, hash: blake3::hash(bytes) };
            rest = later;
        }
        batch.bytes.clear();
        Ok(())
    }
}
