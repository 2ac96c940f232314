//! Narrowing a search of a large workspace to the files that may match, without touching the others.
//!
//! The search itself is the usual walk, over a part of the tree. So all that this must get right is to leave no file out.

use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rayon::prelude::*;
use remit_changes::Snapshot;
use remit_sandbox::Workspace;
use remit_sandbox::workspace::walk::{Kind, Part, Stamp};
use remit_sandbox::workspace::{Follower, Target, Zone};

use super::index::Index;
use super::query::Query;

/// If more than one file in so many may match, it is cheaper to walk the whole folder.
const WORTH_NARROWING: usize = 4;

/// The stamps of all that a search of the whole workspace meets, once there has been such a search.
#[derive(Default)]
pub(super) struct Candidates(Mutex<Option<(Follower, Snapshot)>>);

impl Candidates {
    /// The part of the workspace that holds every file under `start` that may match. `None` if all must be walked.
    pub fn find(&self, workspace: &Workspace, start: &Target, query: &Query, index: &Index) -> Option<Part> {
        let (mut known, folder) = (self.0.lock(), start.relative());
        if start.zone() != Zone::Workspace || workspace.is_layered() || (known.is_none() && folder != "") {
            return None;
        }
        let (follower, tree) = known.get_or_insert_with(|| (workspace.follower(), Snapshot::default()));
        if !follower.follows(workspace) || !refresh(workspace, follower, tree, index).ok()? {
            return None;
        }
        // An ignored folder is searched if it is named.
        tree.get(folder).filter(|_| !tree.is_closed(folder))?;

        let is_admitted =
            |(path, stamp): &&(PathBuf, Stamp)| stamp.kind() == Kind::File && query.admits(start, path, false);
        let is_entered = |path: &Path| path == folder || query.admits(start, path, true);
        let inside = tree.inside(folder);
        // The walk must meet one file, to tell that the filter has let any through.
        let first = inside
            .iter()
            .filter(is_admitted)
            .find(|(path, _)| path.ancestors().skip(1).take_while(|above| above.starts_with(folder)).all(is_entered));
        let may_match = |files: &[(PathBuf, Stamp)]| {
            let summaries = index.read();
            let may_match = |(_, stamp): &&(PathBuf, Stamp)| summaries.may_match(*stamp, &query.needs) != Some(false);
            Vec::from_iter(files.iter().filter(is_admitted).filter(may_match).map(|(path, _)| path.clone()))
        };
        let paths: Vec<_> = inside.par_chunks(4096).flat_map_iter(may_match).collect();
        if paths.len() > inside.len() / WORTH_NARROWING {
            return None;
        }
        let mut part = Part::default();
        part.add_folder_alone(folder);
        paths.iter().chain(first.map(|(path, _)| path)).for_each(|path| part.add(path));
        Some(part)
    }
}

/// False if the workspace is not watched.
fn refresh(workspace: &Workspace, follower: &mut Follower, tree: &mut Snapshot, index: &Index) -> io::Result<bool> {
    let mut part = tree.stale_part(follower);
    if !follower.is_watching() {
        *tree = Snapshot::default();
        return Ok(false);
    }
    // A write through a memory map can leave a file's stamp as it was.
    for (path, _) in part.paths() {
        tree.get(&path).into_iter().for_each(|stamp| index.forget(stamp));
    }
    let found = tree.look_again(&mut part, |part| Snapshot::take(workspace.walk(&workspace.top()).within(part)))?;
    tree.replace(&part, found);
    follower.catch_up();
    Ok(true)
}
