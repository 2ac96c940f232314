//! Validating changes against the disk.

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::time::Duration;

use remit_sandbox::workspace::walk::{Kind, Stamp};
use remit_sandbox::workspace::{Target, Writers};

use super::{Cause, Conflict, Reason};
use crate::{Change, New};

/// How long a writer is given to finish. An editor that saves a file holds it for less.
const PATIENCE: Duration = Duration::from_millis(100);

/// Which of a file's dates must be as expected.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dates {
    All,
    OfContent,
}

/// Fails with every path that does not hold what its change expects.
pub(super) fn expectations(changes: &[Change], dates: Dates) -> Result<(), Cause> {
    let mut conflicts = Vec::new();
    for change in changes {
        let path = change.target.absolute();
        let found = change.target.stamp().map_err(|error| Cause::failed(path, error))?;
        if !is_expected(change, found, dates) {
            conflicts.push(Conflict { path: path.into(), reason: Reason::Changed });
        }
    }
    if conflicts.is_empty() { folders_become_empty(changes) } else { Err(Cause::Conflicts(conflicts)) }
}

fn is_expected(change: &Change, found: Option<Stamp>, dates: Dates) -> bool {
    match (change.old, found) {
        (None, None) => true,
        // Two who make the same folder lose nothing.
        (None, Some(found)) => found.kind() == Kind::Folder && change.makes_folder(),
        (Some(_), None) => false,
        (Some(old), Some(found)) if old.kind() == Kind::Folder => found.kind() == Kind::Folder,
        (Some(old), Some(found)) if dates == Dates::OfContent => old == Stamp { changed: old.changed, ..found },
        (Some(old), Some(found)) => old == found,
    }
}

/// Fails with each folder that is to go and would not be empty.
fn folders_become_empty(changes: &[Change]) -> Result<(), Cause> {
    let mut folders: Vec<_> = changes.iter().filter(|change| change.was_folder() && !change.makes_folder()).collect();
    if folders.is_empty() {
        return Ok(());
    }
    let removals = changes.iter().filter(|change| change.is_removal());
    let mut removed: HashSet<&Path> = removals.map(|change| change.target.absolute()).collect();
    let mut conflicts = Vec::new();
    // The deepest first, because a folder that stays keeps the one above it.
    folders.sort_by(|one, other| other.target.absolute().cmp(one.target.absolute()));
    for Change { target, .. } in folders {
        let path = target.absolute();
        if holds_more_than(target, &removed).map_err(|error| Cause::failed(path, error))? {
            removed.remove(path);
            conflicts.push(Conflict { path: path.into(), reason: Reason::NotEmpty });
        }
    }
    if conflicts.is_empty() { Ok(()) } else { Err(Cause::Conflicts(conflicts)) }
}

fn holds_more_than(folder: &Target, paths: &HashSet<&Path>) -> io::Result<bool> {
    for entry in folder.open_dir()?.entries()? {
        if !paths.contains(&*folder.absolute().join(entry?.file_name())) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Fails with every file that is to be replaced or removed, and that a process is writing to.
pub(super) fn writers(changes: &[Change], writers: &Writers) -> Result<(), Cause> {
    let is_displaced = |change: &&Change| {
        change.old.is_some_and(|old| old.kind() == Kind::File) && !matches!(change.new, New::Attributes { .. })
    };
    let is_in_use = |change: &&Change| change.target.open_file().is_ok_and(|(file, _)| writers.hold(&file.into_std()));
    let mut in_use: Vec<_> = changes.iter().filter(is_displaced).collect();
    keep_trying(PATIENCE, || {
        in_use.retain(is_in_use);
        in_use.is_empty()
    });
    let conflict = |change: &Change| Conflict { path: change.target.absolute().into(), reason: Reason::InUse };
    if in_use.is_empty() { Ok(()) } else { Err(Cause::Conflicts(in_use.into_iter().map(conflict).collect())) }
}

/// Whether `attempt` succeeds before about `patience` has passed.
pub(super) fn keep_trying(patience: Duration, mut attempt: impl FnMut() -> bool) -> bool {
    let (mut pause, mut waited) = (Duration::from_micros(100), Duration::ZERO);
    while !attempt() {
        if waited >= patience {
            return false;
        }
        std::thread::sleep(pause);
        waited += pause;
        pause = (pause * 2).min(Duration::from_millis(20));
    }
    true
}
