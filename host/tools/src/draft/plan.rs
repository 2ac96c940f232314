//! What it takes to bring a draft's changes to a workspace that has gone on meanwhile.
//!
//! Three versions of each path are compared: the draft's base, the draft's own, and the one that is *found* now.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use remit_changes::draft::{Contents, Drafted, Version, merge, renames};
use remit_changes::{Content, New};
use remit_protocol::ToolError;
use remit_sandbox::workspace::walk::Kind;

use super::{add_diff, ignoring};
use crate::Call;
use crate::door::Writable;
use crate::files::diff::Diffs;
use crate::files::text::shown;
use crate::journal::Keep;

const MAX_MERGED_BYTES: u64 = 16 << 20;
const DELETED_THERE: &str = "was deleted in the workspace and changed in the draft";
const DELETED_HERE: &str = "was changed in the workspace and deleted in the draft";
const MOVED_HERE: &str = "was deleted or moved in the workspace, and moved elsewhere in the draft";

#[derive(Default)]
pub(super) struct Plan<'a> {
    pub steps: Vec<Step<'a>>,
    /// Each is a path, and the rest of a sentence about it. Any of them stops the whole.
    pub conflicts: Vec<String>,
    pub merged: Vec<PathBuf>,
    /// Ignored files that both sides have written, such as logs and object files. The workspace keeps its own.
    pub skipped: Vec<PathBuf>,
    /// Folders that the draft deleted, and that hold something else by now.
    pub spared: Vec<PathBuf>,
}

pub(super) struct Step<'a> {
    pub change: &'a Drafted,
    pub place: Writable,
    pub found: Option<Version>,
    pub new: New,
    pub keep: Keep,
}

enum Verdict {
    /// The workspace is right as it is.
    Leave,
    /// It is to have the draft's version.
    Take,
    Merged {
        bytes: Vec<u8>,
        mode: u32,
    },
    /// It keeps its content, and takes the draft's mode.
    OnlyMode(u32),
    Conflict(String),
}

impl<'a> Plan<'a> {
    /// Fails if the caller may not change one of the paths. This blocks.
    pub fn new(call: &Call, contents: &'a Contents) -> Result<Self, ToolError> {
        let (workspace, mut plan) = (call.workspace(), Self::default());
        let mut is_ignored = ignoring(workspace);
        let moved_from = renames(&Vec::from_iter(&contents.changes));
        for (index, change) in contents.changes.iter().enumerate() {
            let target = workspace.unchecked(&change.path);
            let failed = |error| ToolError::io(shown(&change.path), &error);
            // First, because to compare with a secret would tell the caller whether the draft had guessed right.
            let place = call.writable(target.clone())?;
            let found = Version::at(target).map_err(failed)?;
            let origin = moved_from.get(&index).map(|from| &*contents.changes[*from].path);
            let lost_origin = origin.filter(|origin| matches!(workspace.unchecked(origin).stamp(), Ok(None)));
            if let (Some(origin), None) = (lost_origin, &found) {
                plan.conflicts.push(format!("{} {MOVED_HERE}", shown(origin)));
                continue;
            }
            let new = match judge(change, found.as_ref()) {
                Verdict::Leave => continue,
                Verdict::Take => taken(change, is_ignored(&change)).map_err(failed)?,
                Verdict::Merged { bytes, mode } => {
                    plan.merged.push(change.path.clone());
                    New::File { content: Content::Bytes(bytes), mode: Some(mode), modified: None }
                }
                Verdict::OnlyMode(mode) => match found.as_ref().filter(|found| !found.is_folder()) {
                    Some(file) => New::Attributes { mode, modified: file.stamp.modified },
                    None => New::Folder { mode: Some(mode), modified: None },
                },
                Verdict::Conflict(_) if is_ignored(&change) && is_by_product(change) => {
                    plan.skipped.push(change.path.clone());
                    continue;
                }
                Verdict::Conflict(how) => {
                    plan.conflicts.push(format!("{} {how}", shown(&change.path)));
                    continue;
                }
            };
            let keep = keep(change, found.as_ref());
            plan.steps.push(Step { change, place, found, new, keep });
        }
        plan.spare_folders();
        plan.find_moves();
        Ok(plan)
    }

    /// As git does, leaves a deleted folder in place if it holds what the draft knows nothing of.
    fn spare_folders(&mut self) {
        let mut going: HashSet<&Path> = HashSet::new();
        // The deepest first, because a folder that stays keeps the one above it.
        for step in self.steps.iter().rev().filter(|step| matches!(step.new, New::Absent)) {
            let (path, folder) = (&*step.change.path, step.place.target());
            let stays = step.found.as_ref().is_some_and(Version::is_folder)
                && !folder.names().is_ok_and(|names| names.iter().all(|name| going.contains(&*path.join(name))));
            if stays {
                self.spared.push(path.into());
            } else {
                going.insert(path);
            }
        }
        self.steps.retain(|step| !matches!(step.new, New::Absent) || going.contains(&*step.change.path));
    }

    /// A moved file stays that very file, so undo needs no room for a copy of it.
    fn find_moves(&mut self) {
        for (to, from) in renames(&Vec::from_iter(self.steps.iter().map(|step| step.change))) {
            if Version::are_alike(self.steps[from].found.as_ref(), self.steps[to].change.now.as_ref()) {
                self.steps[to].new = New::HardLink(self.steps[from].place.target().clone());
                self.steps[from].keep = Keep::IfPossible;
            }
        }
    }

    /// The first of the changes that the workspace is to undergo.
    pub fn diffs(&self) -> Diffs {
        let mut diffs = Diffs::default();
        for Step { change, found, new, .. } in self.steps.iter().filter(|step| step.change.is_of_file()) {
            let old = found.as_ref().filter(|found| !found.is_folder());
            match new {
                New::File { content: Content::Bytes(merged), .. } => {
                    diffs.add_between(&change.path, old.and_then(text).as_deref(), Some(merged));
                }
                New::Attributes { .. } => add_diff(&mut diffs, &change.path, old, old),
                _ => add_diff(&mut diffs, &change.path, old, change.new_file()),
            }
        }
        diffs
    }
}

/// Whether an ignored file is one that running things leaves behind. Any other, such as local settings, may be work.
fn is_by_product(change: &Drafted) -> bool {
    let is_binary = |file: &Version| text(file).is_none();
    change.path.extension() == Some("log".as_ref()) || change.new_file().or(change.old_file()).is_none_or(is_binary)
}

fn judge(change: &Drafted, found: Option<&Version>) -> Verdict {
    let (base, now) = (change.base.as_ref(), change.now.as_ref());
    let conflict = |how: &str| Verdict::Conflict(how.into());
    if Version::are_alike(found, now) {
        return Verdict::Leave;
    }
    match (base, now, found) {
        (Some(base), Some(now), Some(found)) if base.has_content_of(now) && base.stamp.kind() == found.stamp.kind() => {
            match merged_mode(base, now, found) {
                Some(mode) if mode == found.stamp.permissions() => Verdict::Leave,
                Some(mode) => Verdict::OnlyMode(mode),
                None => conflict("was given one mode in the workspace and another in the draft"),
            }
        }
        _ if Version::are_alike(found, base) => Verdict::Take,
        // What a folder holds answers for itself.
        (_, Some(now), Some(found)) if now.is_folder() && found.is_folder() => Verdict::Leave,
        (Some(base), _, Some(found)) if base.is_folder() && found.is_folder() => Verdict::Take,
        (Some(base), Some(now), Some(found)) => merged(base, now, found),
        (None, ..) => conflict("was made in the workspace too, with other content"),
        (_, None, _) => conflict(DELETED_HERE),
        (_, _, None) => conflict(DELETED_THERE),
    }
}

fn merged(base: &Version, now: &Version, found: &Version) -> Verdict {
    let conflict = |how: &str| Verdict::Conflict(how.into());
    let are_files = [base, now, found].iter().all(|version| version.stamp.kind() == Kind::File);
    let Some(mode) = merged_mode(base, now, found).filter(|_| are_files) else {
        return conflict("was changed in the workspace too, in a way that cannot be merged");
    };
    if base.has_content_of(found) || now.has_content_of(found) {
        return now.bytes(MAX_MERGED_BYTES).map_or_else(
            |_| conflict("was given another mode in the workspace, and is too large to merge"),
            |bytes| Verdict::Merged { bytes, mode },
        );
    }
    let found_mode = found.stamp.permissions();
    let [Some(base), Some(now), Some(found)] = [base, now, found].map(text) else {
        return conflict("was changed in the workspace too, and is binary or too large to merge");
    };
    match merge(&base, &now, &found) {
        Ok(bytes) if bytes == found && mode == found_mode => Verdict::Leave,
        Ok(bytes) => Verdict::Merged { bytes, mode },
        Err(line) => conflict(&format!("was changed in the workspace too, in the same place (near line {line})")),
    }
}

/// `None` if both sides have changed it, in different ways.
fn merged_mode(base: &Version, now: &Version, found: &Version) -> Option<u32> {
    let [base, now, found] = [base, now, found].map(|version| version.stamp.permissions());
    if now == base { Some(found) } else { (found == base || found == now).then_some(now) }
}

fn text(file: &Version) -> Option<Vec<u8>> {
    file.bytes(MAX_MERGED_BYTES).ok().filter(|bytes| !bytes.contains(&0))
}

/// The draft's version. A source is dated now, and what a build left keeps its date, so that no later build takes
/// anything for fresh that was made without these changes or without the workspace's.
fn taken(change: &Drafted, is_ignored: bool) -> io::Result<New> {
    let Some(Version { stamp, content: Some(stored) }) = &change.now else { return Ok(New::Absent) };
    let (mode, modified) = (Some(stamp.permissions()), is_ignored.then_some(stamp.modified));
    Ok(match stamp.kind() {
        Kind::Folder => New::Folder { mode, modified: None },
        Kind::Link => New::Link { to: stored.read_link()?, modified },
        Kind::File | Kind::Other => New::File { content: Content::CopyOf(stored.clone()), mode, modified },
    })
}

/// To empty a file, or to put a small one in its place, loses as much as to delete it.
fn keep(change: &Drafted, found: Option<&Version>) -> Keep {
    let size = |version: Option<&Version>| version.filter(|it| it.stamp.kind() == Kind::File).map(|it| it.stamp.size);
    match (size(found), size(change.now.as_ref())) {
        (Some(_), None) => Keep::Always,
        (Some(old), Some(new)) if new < old / 2 => Keep::Always,
        _ => Keep::IfPossible,
    }
}
