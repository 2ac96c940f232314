//! Moves and hard links. A view shows only files that have gone and files that have come.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use remit_changes::{Content, Moment, New, same_content};
use remit_protocol::{Code, Rule, ToolError};
use remit_sandbox::workspace::walk::{Entry, Kind, Stamp};

use super::sort::{ONLY_LINKED, Sorted, Write};
use crate::Call;
use crate::bash::view::{Edit, Edits};

/// Of the deleted files that have a new one's size and date, how many are compared with it.
const MAX_CANDIDATES: usize = 4;
/// A change can be dated this much before it was made.
const TICK: Duration = Duration::from_millis(10);
const LINKS_BROKEN: &str = "These had other hard links, which are now separate files with the old content";
const LINKS_KEPT: &str = "These are unchanged, and so still one file with their other hard links";
const LINKS_NOT_MADE: &str = "These are copies, and not hard links";

/// Publishes moves as moves and hard links as hard links, and refuses a move that would lose its file.
pub(super) fn restore(call: &Call, edits: &Edits, began: Moment, sorted: &mut Sorted) {
    name_links_that_stay(edits, sorted);
    if sorted.writes.is_empty() {
        return;
    }
    refuse_copied_links(call, edits, sorted);
    find_moves(edits, &mut sorted.writes);
    refuse_moves_into_private(edits, began, sorted);
    if call.workspace().is_layered() {
        name_links_not_made(sorted);
    } else {
        join_hard_links(call, edits, sorted);
    }
    name_broken_links(sorted);
}

fn file(stamp: Option<Stamp>) -> Option<Stamp> {
    stamp.filter(|stamp| stamp.kind() == Kind::File)
}

/// An overlay shows a file that was replaced by an equal copy just as it does one that was only opened for writing.
fn name_links_that_stay(edits: &Edits, sorted: &mut Sorted) {
    for (edit, real) in sorted.unchanged.iter().filter(|(edit, _)| !edits.has_own_path && edit.before.is_none()) {
        if file(edit.now).is_some_and(|now| now.links == 1) && real.is_some_and(|real| real.links > 1) {
            sorted.not_carried.entry(LINKS_KEPT).or_default().push(edit.path.clone());
        }
    }
}

/// Copying one of the view's own links copies nothing of what it stands for.
fn refuse_copied_links(call: &Call, edits: &Edits, sorted: &mut Sorted) {
    let is_stand_in = |to: &Path| {
        let own = to.strip_prefix(call.workspace().root()).map(|path| edits.tree.at(path));
        own.is_ok_and(|own| own.read_link().is_ok_and(|leads_to| leads_to == to))
    };
    for write in sorted.writes.iter().filter(|write| edits.has_own_path && !write.is_path_replaced) {
        if matches!(&write.new, New::Link { to, .. } if is_stand_in(to)) {
            sorted.refused.push((write.edit, ToolError::new(Code::Unavailable, ONLY_LINKED)));
        }
    }
}

/// A new file that equals a deleted one becomes that very file, with its other links, owner, attributes and holes.
fn find_moves(edits: &Edits, writes: &mut [Write]) {
    let key = |stamp: Stamp| (stamp.size, stamp.modified, stamp.permissions());
    let (mut by_name, mut by_stamp) = (HashMap::<_, Vec<usize>>::new(), HashMap::<_, Vec<usize>>::new());
    for (index, write) in writes.iter().enumerate().filter(|(_, write)| write.edit.now.is_none()) {
        let (Some(old), edit) = (file(write.old), write.edit) else { continue };
        by_name.entry((key(old), edit.path.file_name())).or_default().push(index);
        by_stamp.entry(key(old)).or_default().push(index);
    }
    for index in 0..writes.len() {
        let edit = writes[index].edit;
        let Some(now) = file(edit.now).filter(|now| now.links == 1) else { continue };
        if by_stamp.is_empty() || !matches!(writes[index].new, New::File { content: Content::CopyOf(_), .. }) {
            continue;
        }
        let mine = edits.tree.at(&edit.path);
        let take = |candidates: &mut Vec<usize>| {
            // The last are tried first, and both lists are walked from their ends, so a moved folder costs one try a file.
            while candidates.last().is_some_and(|source| writes[*source].is_moved) {
                candidates.pop();
            }
            let free = candidates.iter().rev().take(MAX_CANDIDATES).filter(|source| !writes[**source].is_moved);
            free.copied().find(|source| same_content(&mine, writes[*source].place.target()))
        };
        let source = by_name.get_mut(&(key(now), edit.path.file_name())).and_then(take);
        let Some(source) = source.or_else(|| by_stamp.get_mut(&key(now)).and_then(take)) else { continue };
        writes[index].new = New::HardLink(writes[source].place.target().clone());
        writes[source].is_moved = true;
        // Undo deletes the new one, so it must be able to put the old one back.
        writes[source].is_generated &= writes[index].is_generated;
    }
}

/// Half of a move would lose the file when its agent ends.
fn refuse_moves_into_private(edits: &Edits, began: Moment, sorted: &mut Sorted) {
    if !sorted.writes.iter().any(Write::is_loss) {
        return;
    }
    let mut private: Vec<Stamp> = sorted.private.iter().filter_map(|edit| file(edit.now)).collect();
    for folder in &edits.closed {
        let found = edits.tree.walk(folder).collect(|entry: &Entry| file(entry.stamp().ok()));
        private.extend(found.into_iter().flatten().map(|(_, stamp)| stamp));
    }
    // A copy that an earlier command made is no move. A file in a folder that was renamed is known by its inode.
    let fresh: HashSet<_> =
        private.iter().filter(|it| began.earlier_by(TICK).precedes(it)).map(|it| (it.size, it.modified)).collect();
    let inodes: HashSet<_> = private.iter().map(|it| (it.inode, it.modified)).collect();
    for write in sorted.writes.iter().filter(|write| write.is_loss()) {
        if write.old.is_some_and(|old| fresh.contains(&(old.size, old.modified)))
            || write.edit.before.is_some_and(|own| inodes.contains(&(own.inode, own.modified)))
        {
            let why =
                "That would move it to a folder that is private to this agent, and is deleted when the agent ends.";
            sorted.refused.push((write.edit, ToolError::denied(Rule::Ownership, why)));
        }
    }
}

/// A draft holds each path's file by itself.
fn name_links_not_made(sorted: &mut Sorted) {
    let linked = sorted.writes.iter().filter(|write| file(write.edit.now).is_some_and(|now| now.links > 1));
    sorted.not_carried.entry(LINKS_NOT_MADE).or_default().extend(linked.map(|write| write.edit.path.clone()));
}

/// Files that are one in the view become one in the workspace.
fn join_hard_links(call: &Call, edits: &Edits, sorted: &mut Sorted) {
    let inode = |edit: &Edit| file(edit.now).filter(|now| now.links > 1).map(|now| now.inode);
    // The first name of each, and its inode in the workspace if it stays as it is.
    let mut firsts = HashMap::<u64, (PathBuf, Option<u64>)>::new();
    let mut unowned = HashSet::new();
    for (edit, real) in std::mem::take(&mut sorted.unchanged) {
        let place =
            inode(edit).and_then(|inode| Some((inode, call.writable(call.workspace().unchecked(&edit.path)).ok()?)));
        let Some((inode, place)) = place else {
            unowned.extend(inode(edit));
            sorted.unchanged.push((edit, real));
            continue;
        };
        let (first, real_inode) = firsts.entry(inode).or_insert((edit.path.clone(), real.map(|real| real.inode)));
        if *real_inode == real.map(|real| real.inode) {
            sorted.unchanged.push((edit, real));
        } else {
            sorted.writes.push(Write::new(edit, place, real, New::HardLink(call.workspace().unchecked(&*first))));
        }
    }
    let mut names = HashMap::<u64, Vec<Option<u64>>>::new();
    sorted.writes.iter().for_each(|write| {
        names.entry(inode(write.edit).unwrap_or(0)).or_default().push(write.old.map(|old| old.inode))
    });
    for write in sorted.writes.iter_mut().filter(|write| !matches!(write.new, New::HardLink(_))) {
        let (Some(inode), Some(now)) = (inode(write.edit), write.edit.now) else { continue };
        let is_attributes = matches!(write.new, New::Attributes { .. });
        if is_attributes && names[&inode].iter().all(|old| *old == names[&inode][0]) {
            // They are one file in the workspace already.
        } else if let Some((first, _)) = firsts.get(&inode) {
            write.new = New::HardLink(call.workspace().unchecked(first));
        } else if unowned.contains(&inode) {
            sorted.not_carried.entry(LINKS_NOT_MADE).or_default().push(write.edit.path.clone());
        } else {
            firsts.insert(inode, (write.edit.path.clone(), None));
            if is_attributes {
                let content = Content::CopyOf(edits.tree.at(&write.edit.path));
                write.new = New::File { content, mode: Some(now.mode & 0o1777), modified: Some(now.modified) };
            }
        }
    }
}

/// Writing through one name of a file would have changed all of them. Publishing replaces that one.
fn name_broken_links(sorted: &mut Sorted) {
    let is_linked = |write: &&Write| file(write.old).is_some_and(|old| old.links > 1) && !write.is_generated;
    let mut seen = HashMap::<u64, u32>::new();
    sorted
        .writes
        .iter()
        .filter(is_linked)
        .filter_map(|write| write.old)
        .for_each(|old| *seen.entry(old.inode).or_default() += 1);
    let has_new_file = sorted.writes.iter().any(|write| matches!(write.new, New::File { .. }));
    for write in sorted.writes.iter().filter(is_linked) {
        let has_other_names = write.old.is_some_and(|old| old.links > seen[&old.inode]);
        // A deleted one may have been renamed and then written to.
        let may_be_written = match write.new {
            New::Attributes { .. } => false,
            New::Absent => !write.is_moved && has_new_file,
            _ => true,
        };
        // Two names that were written to separately are no longer one file either.
        let is_split = file(write.edit.now).is_some_and(|now| now.links == 1);
        if may_be_written && (has_other_names || is_split) {
            sorted.not_carried.entry(LINKS_BROKEN).or_default().push(write.edit.path.clone());
        }
    }
}
