//! A copy of the tree from before a prompt's first direct command, against which such commands' changes are found.
//!
//! A baseline is an index and a pack. Packs only grow and indexes are only replaced, so the latest pair for a
//! workspace is simply hard-linked between the shared folder and the steps that use it, and no process waits for another.
//!
//! While the tree is watched, a session keeps its baseline from prompt to prompt and amends it with what has changed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use rayon::prelude::*;
use remit_changes::Snapshot;
use remit_sandbox::Workspace;
use remit_sandbox::workspace::Follower;
use remit_sandbox::workspace::walk::Part;
use rustix::fs::{AtFlags, CWD};
use tokio_util::sync::CancellationToken;

use super::coverage::{self, unless_too_many};
use super::index::{AMENDMENTS, Content, Entry, INDEX, Index, PACK, PackId};
use super::store::{Store, name};
use super::{MAX_BASELINE_BYTES, MAX_BASELINE_ENTRIES, copier, shared};

/// With more, the index is written again whole.
const MAX_AMENDMENTS: usize = 4096;

pub(super) struct Baseline {
    pub index: Index,
    follower: Follower,
    pack: File,
    /// The index as it was last written, and the entries that have been amended since.
    written: File,
    amendments: BTreeMap<PathBuf, Entry>,
    /// Whether nothing was left out for lack of room. If something was, any change can alter what that should be.
    is_complete: bool,
}

impl Baseline {
    /// Scans the tree, and copies only what changed since the baseline in `shared`. `None` if the tree is too large.
    pub fn take(workspace: &Workspace, shared: &Store, cancel: &CancellationToken) -> io::Result<Option<Self>> {
        let mut follower = workspace.follower();
        let whole = unless_too_many(coverage::entries(workspace, &follower.changes()))?;
        let is_cut = whole.is_none();
        let tree = whole.map_or_else(|| coverage::entries_less_ignored(workspace), Ok);
        let Some(mut tree) = unless_too_many(tree)? else { return Ok(None) };

        let key = shared::key(workspace.root());
        let found = open_shared(shared, &key);
        let copied_bytes = found.as_ref().map_or(Ok(0), |(_, pack)| pack.metadata().map(|it| it.len()))?;
        let wanted = coverage::choose(workspace, &tree, room(shared, copied_bytes));
        let (mut live_bytes, mut is_complete) = (0, !is_cut);
        for ((_, entry), is_wanted) in tree.entries().iter().zip(&wanted) {
            live_bytes += if *is_wanted { entry.stamp.size } else { 0 };
            is_complete &= *is_wanted == coverage::can_be_copied(entry);
        }
        let reused = found.filter(|_| !is_mostly_dead(copied_bytes, live_bytes));
        let is_new_pack = reused.is_none();
        let (earlier, pack) = reused.map_or_else(|| new_pack(shared), Ok)?;
        fill(workspace, &mut tree, wanted, &earlier.tree, &pack, cancel)?;

        let index = Index { pack: earlier.pack, tree };
        if is_new_pack {
            share(&pack, shared, &format!("{key}.pack"));
        }
        let written = write_shared(&index, shared, &key)?;
        shared::sweep_baselines(shared);
        follower.catch_up();
        Ok(Some(Self { index, follower, pack, written, amendments: BTreeMap::new(), is_complete }))
    }

    /// Whether to amend it is cheaper than to take another.
    pub fn is_worth_keeping(&self) -> bool {
        self.is_complete && self.follower.is_watching()
    }

    /// The part of the tree that may differ from it.
    pub fn stale_part(&mut self) -> Part {
        let mut part = self.index.tree.stale_part(&mut self.follower);
        // Git may have come to track something in one.
        self.index.tree.closed().iter().for_each(|folder| part.add(folder));
        part
    }

    /// Brings it up to date. `None` if that takes a new one.
    pub fn amended(mut self, workspace: &Workspace, shared: &Store) -> io::Result<Option<Self>> {
        let mut part = self.stale_part();
        let (tree, pack) = (&mut self.index.tree, self.pack.metadata()?);
        // Another process may have begun a new pack.
        if !self.is_complete || part == Part::Whole || pack.nlink() == 0 {
            return Ok(None);
        }
        let found = tree.look_again(&mut part, |part| coverage::entries(workspace, part));
        let Some(mut found) = unless_too_many(found)? else { return Ok(None) };
        let replaced = tree.within(&part);

        let wanted: Vec<_> = found.entries().iter().map(|(_, entry)| coverage::can_be_copied(entry)).collect();
        let is_copied = |entry: &Entry| matches!(entry.content, Content::Copied { .. });
        let live_bytes = bytes(tree, is_copied) - bytes(&replaced, is_copied) + bytes(&found, coverage::can_be_copied);
        let count = tree.entries().len() - replaced.entries().len() + found.entries().len();
        if live_bytes > room(shared, pack.len())
            || count > MAX_BASELINE_ENTRIES
            || is_mostly_dead(pack.len(), live_bytes)
        {
            return Ok(None);
        }
        fill(workspace, &mut found, wanted, tree, &self.pack, &CancellationToken::new())?;

        self.amendments.extend(replaced.entries().iter().map(|(path, _)| (path.clone(), Entry::gone())));
        self.amendments.extend(found.entries().iter().cloned());
        tree.replace(&part, found);
        if self.amendments.len() > MAX_AMENDMENTS || self.written.metadata()?.nlink() == 0 {
            self.written = write_shared(&self.index, shared, &shared::key(workspace.root()))?;
            self.amendments.clear();
        }
        self.follower.catch_up();
        Ok(Some(self))
    }

    /// Makes it the baseline of step `number`, which can then be ended without this process.
    pub fn give_to(&self, store: &Store, number: u64) -> io::Result<()> {
        store.remove(number, &[INDEX, PACK, AMENDMENTS]);
        link_or_copy(&self.pack, store, &name(number, PACK))?;
        link_or_copy(&self.written, store, &name(number, INDEX))?;
        let tree = Snapshot::new(self.amendments.clone().into_iter().collect());
        Index { pack: self.index.pack, tree }.write(&store.appendable(&name(number, AMENDMENTS))?)
    }
}

/// Gives each `wanted` entry its content: that of the `earlier` one with the same stamp, or else a new copy in `pack`.
fn fill(
    workspace: &Workspace,
    tree: &mut Snapshot<Entry>,
    wanted: Vec<bool>,
    earlier: &Snapshot<Entry>,
    pack: &File,
    cancel: &CancellationToken,
) -> io::Result<()> {
    let mut chosen: Vec<_> =
        tree.entries_mut().zip(wanted).filter_map(|(entry, is_wanted)| is_wanted.then_some(entry)).collect();
    chosen.par_iter_mut().with_min_len(4096).for_each(|(path, entry)| {
        if let Some(old @ Entry { content: Content::Copied { .. }, .. }) =
            earlier.get(path).filter(|old| *old == *entry)
        {
            entry.content = old.content;
        }
    });
    chosen.retain(|(_, entry)| entry.content == Content::Unread);
    copier::copy(workspace, &mut chosen, pack, cancel)
}

fn bytes(tree: &Snapshot<Entry>, counts: impl Fn(&Entry) -> bool) -> u64 {
    tree.entries().iter().filter(|(_, entry)| counts(entry)).map(|(_, entry)| entry.stamp.size).sum()
}

/// Never more than half of the free disk, beyond what is copied already.
fn room(shared: &Store, copied_bytes: u64) -> u64 {
    let free = rustix::fs::fstatvfs(&shared.dir).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    (free / 2).saturating_add(copied_bytes).min(MAX_BASELINE_BYTES)
}

/// Whether so much of a pack is old content that it is time to begin another.
fn is_mostly_dead(pack_bytes: u64, live_bytes: u64) -> bool {
    pack_bytes > live_bytes + live_bytes / 2 + (16 << 20)
}

/// The workspace's latest baseline, if its two files belong together.
fn open_shared(shared: &Store, key: &str) -> Option<(Index, File)> {
    let index = Index::read(shared, &format!("{key}.index"))?;
    let (pack, mut id) = (shared.appendable(&format!("{key}.pack")).ok()?, PackId::default());
    (pack.read_exact_at(&mut id, 0).is_ok() && id == index.pack).then_some((index, pack))
}

/// A baseline with no entries.
fn new_pack(shared: &Store) -> io::Result<(Index, File)> {
    let (mut pack, mut id) = (shared.nameless_file()?, PackId::default());
    getrandom::fill(&mut id).map_err(io::Error::other)?;
    pack.write_all(&id)?;
    Ok((Index { pack: id, tree: Snapshot::default() }, pack))
}

fn write_shared(index: &Index, shared: &Store, key: &str) -> io::Result<File> {
    let file = shared.nameless_file()?;
    index.write(&file)?;
    share(&file, shared, &format!("{key}.index"));
    Ok(file)
}

fn share(file: &File, shared: &Store, name: &str) {
    let _ = shared.dir.remove_file(name);
    if let Err(error) = link_or_copy(file, shared, name) {
        tracing::debug!(%error, "the next baseline will start from nothing");
    }
}

/// It cannot be linked from another file system, nor after another process has replaced it.
fn link_or_copy(mut file: &File, store: &Store, name: &str) -> io::Result<()> {
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    match rustix::fs::linkat(CWD, path, &store.dir, name, AtFlags::SYMLINK_FOLLOW) {
        Ok(()) => Ok(()),
        Err(error @ rustix::io::Errno::EXIST) => Err(error.into()),
        Err(_) => file.rewind().and_then(|()| io::copy(&mut file, &mut store.appendable(name)?)).map(drop),
    }
}
