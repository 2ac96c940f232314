//! Deleting a folder that holds something that the command could not see.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use remit_protocol::{Rule, ToolError};
use remit_sandbox::workspace::walk::{Entry, Kind};

use super::sort::Sorted;
use super::{is_folder, names};
use crate::Call;

const SPARED: &str = "Not deleted, with the folders that hold them, because no command can see them";

/// Keeps each deleted folder that holds a secret, a socket or the like. If the folder was moved, or something is to
/// take its place, that cannot be done and the command is refused.
pub(super) fn spare(call: &Call, sorted: &mut Sorted) {
    let workspace = call.workspace();
    let mut unseen: Vec<PathBuf> = Vec::new();
    for write in sorted.writes.iter().filter(|write| is_folder(write.old) && !is_folder(write.edit.now)) {
        let is_unseen = |entry: &Entry| {
            (entry.kind() == Kind::Other || entry.kind() != Kind::Link && entry.is_hidden()).then_some(())
        };
        let walk = workspace.walk(write.place.target()).with_ignored().with_excluded().descending(|_| false);
        unseen.extend(walk.collect(is_unseen).into_iter().flatten().map(|(path, ())| path));
    }
    let holding: HashSet<&Path> = unseen.iter().flat_map(|path| path.ancestors().skip(1)).collect();
    let is_spared = |path: &Path, old, now| holding.contains(path) && is_folder(old) && !is_folder(now);
    for write in sorted.writes.iter().filter(|write| is_spared(&write.edit.path, write.old, write.edit.now)) {
        let folder = &write.edit.path;
        let is_moved = sorted.writes.iter().any(|inner| inner.is_moved && inner.edit.path.starts_with(folder));
        if is_moved || write.edit.now.is_some() {
            let inside = Vec::from_iter(unseen.iter().filter(|path| path.starts_with(folder)).cloned());
            let why = format!(
                "That holds {}, which no command can see or move. Move the other files one by one.",
                names(&inside)
            );
            sorted.refused.push((write.edit, ToolError::denied(Rule::SecretFile, why)));
        }
    }
    sorted.writes.retain(|write| !is_spared(&write.edit.path, write.old, write.edit.now));
    sorted.not_carried.entry(SPARED).or_default().extend(unseen);
}
