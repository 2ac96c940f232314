//! A copy of the tree from before a prompt's first direct command, against which such commands' changes are found.
//!
//! A baseline is an index and a pack. Packs only grow and indexes are only replaced, so the latest pair for a
//! workspace is simply hard-linked between a shelf and the steps that use it, and no process waits for another.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use parking_lot::Mutex;
use rayon::prelude::*;
use remit_sandbox::Workspace;
use remit_sandbox::workspace::walk::{Entry, Kind, open_in};

use super::index::{self, Content, Index, Item, Items, PackId};
use super::store::{Store, name};
use super::{MAX_BASELINE_BYTES, MAX_BASELINE_ENTRIES, MAX_FILE_BYTES, shelf};

/// How much one thread gathers before it appends to the pack.
const BATCH_BYTES: usize = 1 << 20;

/// The tree as it is now, without content. `None` if it has more than `limit` entries.
pub(super) fn survey(workspace: &Workspace, limit: usize) -> io::Result<Option<Items>> {
    let count = AtomicUsize::new(0);
    let item = |entry: &Entry| {
        count.fetch_add(1, Ordering::Relaxed);
        let stamp = entry.stamp().ok()?;
        let is_closed = entry.kind() == Kind::Folder && (entry.is_hidden() || stamp.mode & 0o500 != 0o500);
        Some(Item { stamp, content: if entry.is_ignored() || is_closed { Content::Excluded } else { Content::Unread } })
    };
    let top = workspace.top();
    let walk = workspace.walk(&top).with_excluded().descending(|_| count.load(Ordering::Relaxed) <= limit);
    let items = walk.collect(item)?;
    Ok((items.len() <= limit).then_some(items))
}

/// Gives step `number` a baseline, copying only what changed since the one on `shelf`. False if the tree is too large.
pub(super) fn take(workspace: &Workspace, store: &Store, number: u64, shelf: &Store) -> io::Result<bool> {
    let began = SystemTime::now();
    let Some(mut items) = survey(workspace, MAX_BASELINE_ENTRIES)? else { return Ok(false) };
    let key = shelf::key(workspace.root());
    let (shelved_index, shelved_pack) = (format!("{key}.index"), format!("{key}.pack"));
    let (own_index, own_pack) = (name(number, "base-index"), name(number, "base-pack"));
    store.remove(number, &["base-index", "base-pack"]);

    // Never more than half of the free disk, beyond what is copied already.
    let free = rustix::fs::fstatvfs(&store.0).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    let room = (free / 2).saturating_add(shelf.0.metadata(&shelved_pack).map_or(0, |pack| pack.len()));
    let wanted = smallest_first(&items, room.min(MAX_BASELINE_BYTES));
    let live: u64 = items.iter().filter(|(_, item)| wanted(item)).map(|(_, item)| item.stamp.size).sum();
    let mut earlier = Index::open(shelf, &shelved_index);
    // Without this link the pack is new, and so fails the test below.
    let _ = shelf.0.hard_link(&shelved_pack, &store.0, &own_pack);
    let mut pack = store.appendable(&own_pack)?;
    let mut id = PackId::default();
    let is_theirs = pack.read_exact_at(&mut id, 0).is_ok() && earlier.as_ref().is_some_and(|index| index.pack == id);
    if !is_theirs || pack.metadata()?.len() > live + live / 2 + (16 << 20) {
        earlier = None;
        store.0.remove_file(&own_pack)?;
        pack = store.appendable(&own_pack)?;
        getrandom::fill(&mut id).map_err(io::Error::other)?;
        pack.write_all(&id)?;
    }

    let copier = Copier { workspace, pack: Mutex::new(pack), began };
    let mut earlier = earlier.into_iter().flatten().peekable();
    let mut missing: Vec<_> = (items.iter_mut())
        .filter(|(_, item)| wanted(item))
        .filter_map(|entry| match index::seek(&mut earlier, &entry.0, drop) {
            Some(old @ Item { content: Content::Copied { settled: true, .. }, .. }) if old.stamp == entry.1.stamp => {
                entry.1 = old;
                None
            }
            _ => Some(entry),
        })
        .collect();
    missing.par_chunks_mut(256).try_for_each(|chunk| copier.copy(chunk))?;
    index::write(store.appendable(&own_index)?, id, &items)?;

    for (own, shelved) in [(own_pack, shelved_pack), (own_index, shelved_index)] {
        let _ = shelf.0.remove_file(&shelved);
        if let Err(error) = store.0.hard_link(own, &shelf.0, shelved) {
            tracing::debug!(%error, "the next baseline will start from nothing");
        }
    }
    shelf::sweep_baselines(shelf);
    Ok(true)
}

/// Chooses the files and links to copy: all up to the size at which the room runs out.
fn smallest_first(items: &Items, room: u64) -> impl Fn(&Item) -> bool + use<> {
    let fits = |item: &Item, limit: u64| {
        item.content != Content::Excluded
            && matches!(item.stamp.kind(), Kind::File | Kind::Link)
            && item.stamp.size <= limit
    };
    let items = items.iter().map(|(_, item)| item);
    let mut sizes: Vec<u64> = items.filter(|item| fits(item, MAX_FILE_BYTES)).map(|item| item.stamp.size).collect();
    sizes.sort_unstable();
    let mut total = 0;
    let first_too_large = sizes.into_iter().find(|size| {
        total += size;
        total > room
    });
    let limit = first_too_large.map_or(MAX_FILE_BYTES, |size| size - 1);
    move |item| fits(item, limit)
}

struct Copier<'a> {
    workspace: &'a Workspace,
    pack: Mutex<File>,
    began: SystemTime,
}

impl Copier<'_> {
    fn copy(&self, entries: &mut [&mut (PathBuf, Item)]) -> io::Result<()> {
        let top = self.workspace.top();
        let mut batch = Batch::default();
        for siblings in entries.chunk_by_mut(|one, other| one.0.parent() == other.0.parent()) {
            let Ok((folder, _)) = self.workspace.entry(&top, &siblings[0].0).parent() else { continue };
            for (path, item) in siblings.iter_mut().map(|entry| &mut **entry) {
                if self.workspace.to_read(&self.workspace.entry(&top, &path)).is_err() {
                    item.content = Content::Excluded;
                    continue;
                }
                let (name, start) = (path.file_name().unwrap_or_default(), batch.bytes.len());
                let read = if item.stamp.kind() == Kind::Link {
                    folder.read_link_contents(name).map(|link| batch.bytes.extend(link.as_os_str().as_bytes()))
                } else {
                    batch.bytes.resize(start + item.stamp.size as usize, 0);
                    open_in(&*folder, name).and_then(|mut file| file.read_exact(&mut batch.bytes[start..]))
                };
                if read.is_err() {
                    batch.bytes.truncate(start);
                    continue;
                }
                item.stamp.size = (batch.bytes.len() - start) as u64;
                batch.items.push(item);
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
        for item in batch.items.drain(..) {
            let offset = end - rest.len() as u64;
            let (bytes, later) = rest.split_at(item.stamp.size as usize);
            item.content =
                Content::Copied { offset, hash: blake3::hash(bytes), settled: item.stamp.is_settled(self.began) };
            rest = later;
        }
        batch.bytes.clear();
        Ok(())
    }
}

/// Contents, end to end, and the items that they belong to.
#[derive(Default)]
struct Batch<'a> {
    bytes: Vec<u8>,
    items: Vec<&'a mut Item>,
}
