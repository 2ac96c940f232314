//! A summary of each file's trigrams, by which later searches pass over most files without opening them.
//!
//! A summary is used only while the file's stamp is the one that it was made under, and is made only under a stamp that
//! any later change must alter. Where the tree is watched, a file's summary is also dropped when it is written to.

use std::collections::HashMap;
use std::fs::File;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::SystemTime;

use parking_lot::{RwLock, RwLockReadGuard};
use remit_sandbox::workspace::is_local;
use remit_sandbox::workspace::walk::Stamp;

use super::candidates::Candidates;
use super::needs::{ASCII_LOOKALIKES, Needs, trigram};
use crate::files::text;

const MAX_INDEX_BYTES: usize = 128 << 20;
const MAX_SLOTS: usize = 1 << u16::BITS;
/// A larger file is always searched.
pub(super) const MAX_SUMMARISED_BYTES: u64 = 4 << 20;
/// Summarising costs about as much as searching, so it starts only once this many files have been searched.
const WORTH_INDEXING: usize = 1000;

#[derive(Default)]
pub(super) struct Index {
    files: RwLock<Summaries>,
    searched: AtomicUsize,
    pub(super) candidates: Candidates,
}

#[derive(Default)]
pub(super) struct Summaries {
    by_inode: HashMap<(u64, u64), Summary>,
    bytes: usize,
    is_full: bool,
}

struct Summary {
    stamp: Stamp,
    /// One bit per hash of a trigram.
    bits: Box<[u8]>,
    was_used: AtomicBool,
}

impl Summary {
    fn cost(&self) -> usize {
        // The table is between half full and full.
        self.bits.len() + 2 * size_of::<((u64, u64), Self)>()
    }
}

impl Summaries {
    /// Whether the file may meet `needs`. `None` if it has no summary.
    pub(super) fn may_match(&self, stamp: Stamp, needs: &Needs) -> Option<bool> {
        let summary = self.by_inode.get(&(stamp.device, stamp.inode)).filter(|summary| summary.stamp == stamp)?;
        summary.was_used.store(true, Relaxed);
        Some(needs.are_met(&|trigram| {
            let bit = usize::from(slot(trigram, 8 * summary.bits.len()));
            summary.bits[bit / 8] >> (bit % 8) & 1 == 1
        }))
    }
}

impl Index {
    /// Whether a search with these needs should consult the index and add to it.
    pub(super) fn serves(&self, needs: &Needs) -> bool {
        self.searched.load(Relaxed) >= WORTH_INDEXING && !needs.are_met(&|_| false)
    }

    pub(super) fn read(&self) -> RwLockReadGuard<'_, Summaries> {
        self.files.read()
    }

    pub(super) fn forget(&self, stamp: &Stamp) {
        let mut files = self.files.write();
        files.bytes -= files.by_inode.remove(&(stamp.device, stamp.inode)).map_or(0, |old| old.cost());
    }

    /// The stamp under which the open `file` can be summarised, if it can. Ask before reading it.
    pub(super) fn admits(&self, file: &File) -> Option<Stamp> {
        let (now, stamp) = (SystemTime::now(), Stamp::of(file).ok()?);
        let fits = stamp.size <= MAX_SUMMARISED_BYTES && !self.files.read().is_full;
        (fits && stamp.is_reliable(now) && is_local(file)).then_some(stamp)
    }

    /// `slots` is only working space.
    pub(super) fn add(&self, stamp: Stamp, content: &[u8], slots: &mut Vec<u8>) {
        let summary = Summary { stamp, bits: summarise(content, slots), was_used: true.into() };
        let mut files = self.files.write();
        files.is_full |= files.bytes + summary.cost() > MAX_INDEX_BYTES;
        if !files.is_full {
            files.bytes += summary.cost();
            files.bytes -= files.by_inode.insert((stamp.device, stamp.inode), summary).map_or(0, |old| old.cost());
        }
    }

    /// Ends a search of so many files. A full index drops what no search has used since it last did so.
    pub(super) fn finish(&self, searched: usize) {
        self.searched.fetch_add(searched, Relaxed);
        let mut files = self.files.write();
        if std::mem::take(&mut files.is_full) {
            files.by_inode.retain(|_, summary| summary.was_used.swap(false, Relaxed));
            files.bytes = files.by_inode.values().map(Summary::cost).sum();
        }
    }
}

/// `slots` is a power of two, from 8 to [`MAX_SLOTS`].
fn slot(trigram: u16, slots: usize) -> u16 {
    trigram >> (u16::BITS - slots.trailing_zeros())
}

fn summarise(content: &[u8], slots: &mut Vec<u8>) -> Box<[u8]> {
    let holds = |(lookalike, _): &(char, u8)| {
        memchr::memmem::find(content, lookalike.encode_utf8(&mut [0; 4]).as_bytes()).is_some()
    };
    if text::utf16_of(content).is_some() || ASCII_LOOKALIKES.iter().any(holds) {
        return [0xff].into();
    }
    // A binary file never matches.
    if text::is_binary(content) {
        return [0].into();
    }
    // Most trigrams of a short text are new ones, and few of a long text's. This leaves about a quarter of the bits set.
    let wanted = (content.len() * 3 / 2).min(2048 + content.len() / 4);
    let count = wanted.next_power_of_two().clamp(1 << 9, MAX_SLOTS);
    // A byte per slot, packed afterwards, is much faster than setting bits one by one.
    slots.resize(MAX_SLOTS, 0);
    let slots = &mut slots[..MAX_SLOTS];
    slots[..count].fill(0);
    // Hashing a block at a time, apart from the marking, lets it use vector instructions.
    let mut hashes = [0; 512];
    for start in (0..content.len().saturating_sub(2)).step_by(hashes.len()) {
        let (text, length) = (&content[start..], hashes.len().min(content.len() - 2 - start));
        for (((hash, first), second), third) in hashes.iter_mut().zip(text).zip(&text[1..]).zip(&text[2..]) {
            *hash = slot(trigram(*first, *second, *third), count);
        }
        hashes[..length].iter().for_each(|slot| slots[usize::from(*slot)] = 1);
    }
    // The multiplication gathers the low bit of each of eight bytes.
    let pack = |eight: &[u8; 8]| (u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    slots[..count].as_chunks().0.iter().map(pack).collect()
}
