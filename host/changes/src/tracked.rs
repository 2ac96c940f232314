//! Which paths git tracks. That is another matter than what its ignore files list: a tracked file can be listed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use remit_sandbox::Workspace;
use remit_sandbox::workspace::walk::Stamp;
use remit_sandbox::workspace::{Target, is_local};

use crate::git_index::Index;

/// The index of a repository with millions of files is smaller.
const MAX_INDEX_BYTES: u64 = 1 << 30;

/// The index in `file`. `None` if it is missing or is no index.
pub fn read_index(file: &Target) -> Option<Index> {
    Index::parse(file.read(MAX_INDEX_BYTES).ok()?)
}

/// The parts of one working tree's index.
type Parts = Arc<[Index]>;

/// The indexes of a workspace's repositories, each read when it is first needed and not again.
pub struct Tracked<'a> {
    workspace: &'a Workspace,
    /// By the absolute path of a folder. `None` if it is not the top of a working tree.
    by_top: Mutex<HashMap<PathBuf, Option<Parts>>>,
}

impl<'a> Tracked<'a> {
    /// Nothing is read yet.
    pub fn new(workspace: &'a Workspace) -> Self {
        Self { workspace, by_top: Mutex::default() }
    }

    /// Goes by the index among the files that `data` finds by name, for the working tree at the absolute path `top`.
    pub fn with_index(workspace: &'a Workspace, top: &Path, data: impl Fn(&str) -> Target) -> Self {
        Self { workspace, by_top: Mutex::new([(top.into(), Some(parts(data)))].into()) }
    }

    /// Whether git tracks `path`, which is relative to the workspace, or anything inside it.
    pub fn holds(&self, path: &Path) -> bool {
        self.is_in_index(path, Index::tracks)
    }

    /// Whether git's index has the object with this `id` for the file at `path`.
    pub fn has_object(&self, path: &Path, id: &[u8]) -> bool {
        self.is_in_index(path, |index, path| index.id_of(path) == Some(id))
    }

    /// Whether `test` holds for a part of the index that `path` belongs to, given the path from that repository's top.
    fn is_in_index(&self, path: &Path, test: impl Fn(&Index, &Path) -> bool) -> bool {
        let (path, mut by_top) = (self.workspace.root().join(path), self.by_top.lock());
        for top in path.ancestors().skip(1) {
            if let Some(parts) = by_top.entry(top.into()).or_insert_with(|| self.parts_at(top)) {
                return path.strip_prefix(top).is_ok_and(|path| parts.iter().any(|part| test(part, path)));
            }
        }
        false
    }

    fn parts_at(&self, top: &Path) -> Option<Parts> {
        self.workspace.unchecked(top.join(".git")).metadata().ok()?;
        let own = self.workspace.unverified_repository(top)?.own;
        Some(parts(|name| self.workspace.unchecked(own.join(name))))
    }
}

/// A large index takes longer to read than all else that a command needs, so the last one is kept.
fn parts(data: impl Fn(&str) -> Target) -> Parts {
    static LAST: Mutex<Option<(Stamp, Parts)>> = Mutex::new(None);
    let (now, file) = (SystemTime::now(), data("index").open_file().ok().map(|(file, _)| file));
    let stamp = file.filter(|file| is_local(file)).and_then(|file| Stamp::of(file).ok());
    let Some(stamp) = stamp.filter(|stamp| stamp.is_reliable(now)) else { return read_parts(data) };
    let known = LAST.lock().clone().filter(|(then, _)| *then == stamp);
    let parts = known.map_or_else(|| read_parts(data), |(_, parts)| parts);
    *LAST.lock() = Some((stamp, parts.clone()));
    parts
}

fn read_parts(data: impl Fn(&str) -> Target) -> Parts {
    let index = read_index(&data("index"));
    let shared = index.as_ref().and_then(Index::shared_part).and_then(|name| read_index(&data(&name)));
    index.into_iter().chain(shared).collect()
}
