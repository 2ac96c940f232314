//! What an agent has read, so that Write never replaces anything else.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;

use blake3::Hash;
use parking_lot::Mutex;
use remit_sandbox::workspace::Target;

/// For each file, the content that the agent last saw and the lines of it, counted from 0, that it has yet to see.
#[derive(Default)]
pub(crate) struct ReadFiles(Mutex<HashMap<PathBuf, (Hash, Unseen)>>);

type Unseen = Vec<Range<usize>>;

/// How much of a file's present content an agent has seen.
pub(super) enum Knowledge {
    All,
    /// This line, counted from 1, is the first that it has not.
    UpTo(usize),
    /// It saw other content.
    Stale,
    Nothing,
}

impl ReadFiles {
    /// Notes that the agent saw `shown` of the `total` lines of the content with this hash.
    pub(super) fn note(&self, target: &Target, hash: Hash, shown: Range<usize>, total: usize) {
        let mut files = self.0.lock();
        let earlier = files.remove(target.absolute()).filter(|(known, _)| *known == hash);
        let unseen = earlier.map_or_else(|| Vec::from_iter(Some(0..total)), |(_, unseen)| unseen);
        let around = |gap: Range<usize>| [gap.start..gap.end.min(shown.start), gap.start.max(shown.end)..gap.end];
        let unseen = unseen.into_iter().flat_map(around).filter(|gap| !gap.is_empty()).collect();
        files.insert(target.absolute().into(), (hash, unseen));
    }

    pub(super) fn note_all(&self, target: &Target, hash: Hash) {
        self.0.lock().insert(target.absolute().into(), (hash, vec![]));
    }

    pub(crate) fn has_any_of(&self, target: &Target) -> bool {
        self.0.lock().contains_key(target.absolute())
    }

    pub(super) fn of(&self, target: &Target, hash: Hash) -> Knowledge {
        match self.0.lock().get(target.absolute()) {
            None => Knowledge::Nothing,
            Some((known, _)) if *known != hash => Knowledge::Stale,
            Some((_, unseen)) => unseen.first().map_or(Knowledge::All, |gap| Knowledge::UpTo(gap.start + 1)),
        }
    }
}
