//! After a command: bringing what it changed to the workspace and the repository, whole or not at all.
//!
//! Each edit of a private view is [sorted](sort): it is published, stays private, or cannot be had, in which case the
//! command is refused. [Links](links) then turns copies back into moves and hard links. What is to be published goes
//! into one changeset, together with git's data.

mod facts;
mod folders;
mod links;
mod sort;

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use remit_changes::{Folders, Moment, New, Tracked};
use remit_protocol::{Rule, ToolError};
use remit_sandbox::workspace::walk::{Kind, Stamp};

use super::effects::{Trust, review};
use super::output::Report;
use super::view::{Edits, Git, Outcome, Unpublished, View};
use crate::Call;
use crate::files::diff::Diffs;
use crate::files::text::{listed, shown};
use crate::files::{Changeset, explain};
use crate::git::{GitChanges, GitCopy};
use crate::journal::Applied;
use facts::Facts;
use sort::{Sorted, Write};

const REFUSED: &str = "NOTHING that this command did reached the workspace or the repository.";
const MOVED_AWAY: &str =
    "Moved or copied to $HOME or $TMPDIR, which are deleted when this agent ends, and gone from the workspace";

/// Publishes what commands have done since this was last called. `arrivals` are the older files that have turned up in
/// the agent's private folders. An error means that the changes could not be looked at, and are still there. This blocks.
pub(super) fn publish(
    call: &Call,
    unpublished: Unpublished,
    trust: &Trust,
    arrivals: &[Stamp],
    report: &mut Report,
) -> io::Result<()> {
    let Unpublished { view, git, private, began, is_concluded } = unpublished;
    let (workspace, facts) = (call.workspace(), Facts::new(call));
    let mut git = match git {
        Git::OfDirectView(lasting) => {
            let published = lasting.publish(workspace)?;
            published.errors.into_iter().for_each(|error| report.fail(error));
            published.notes.into_iter().for_each(|note| report.note(note));
            None
        }
        Git::OfPrivateView(copy) => Some((copy.changes(workspace)?, copy)),
        Git::None => None,
    };
    let edits = view.edits(workspace, &|folder| facts.stays_private(folder))?;
    *is_concluded = true;
    let Some(edits) = edits else {
        name_what_will_be_lost(call, arrivals, report);
        return Ok(());
    };
    let mut publication =
        Publication { call, facts: &facts, edits: &edits, view: &mut *view, private, began, trust, report };
    let outcomes = publication.run(git.as_mut().map(|(changes, copy)| (changes, &**copy)), arrivals);
    view.conclude(outcomes)?;
    git.map_or(Ok(()), |(changes, copy)| copy.move_on(changes))
}

/// A direct command's changes have landed, so all that can be done is to say so.
fn name_what_will_be_lost(call: &Call, arrivals: &[Stamp], report: &mut Report) {
    let (workspace, journal) = (call.workspace(), call.tools().journal());
    let deleted = journal.deleted_for_good(workspace);
    if !deleted.is_empty() {
        report.note(format!("Deleted or moved, and undo had no room to keep a copy: {}", names(&deleted)));
    }
    let moved = if arrivals.is_empty() { vec![] } else { journal.origins_of(workspace, arrivals) };
    if !moved.is_empty() {
        report.note(format!("{MOVED_AWAY}: {}", names(&moved)));
    }
}

struct Publication<'a> {
    call: &'a Call,
    facts: &'a Facts<'a>,
    edits: &'a Edits,
    view: &'a mut dyn View,
    private: &'a mut BTreeSet<PathBuf>,
    began: Moment,
    trust: &'a Trust,
    report: &'a mut Report,
}

impl Publication<'_> {
    /// Returns what became of each edit.
    fn run(&mut self, git: Option<(&mut GitChanges, &GitCopy)>, arrivals: &[Stamp]) -> Vec<(PathBuf, Outcome)> {
        let mut sorted = sort::sort(self.call, self.facts, self.edits);
        links::restore(self.call, self.edits, self.began, &mut sorted);
        folders::spare(self.call, &mut sorted);
        let private: Vec<_> = sorted.private.iter().map(|edit| edit.path.clone()).collect();
        let leaves =
            sorted.private.iter().filter(|edit| !is_folder(edit.now) || self.edits.closed.contains(&edit.path));
        self.private.extend(leaves.map(|edit| edit.path.clone()));

        let refusal = sorted
            .refusal()
            .or_else(|| git.as_ref().and_then(|(changes, copy)| self.git_refusal(changes, copy, &sorted)))
            .or_else(|| self.users_refusal(&sorted));
        let stale = self.stale_reads(&sorted);
        let published = match refusal {
            Some(refusal) => Err(refusal),
            None => self.commit(&mut sorted, git, arrivals),
        };
        let mut outcomes: HashMap<_, _> =
            self.edits.list.iter().map(|edit| (edit.path.clone(), Outcome::Dropped)).collect();
        outcomes.extend(private.into_iter().map(|path| (path, Outcome::Private)));
        outcomes.extend(sorted.unchanged.iter().map(|(edit, real)| (edit.path.clone(), Outcome::Shared(*real))));
        match published {
            Ok(shared) => {
                outcomes.extend(shared);
                self.name_private(&sorted);
                stale.into_iter().for_each(|error| self.report.fail(error));
            }
            Err(why) => self.report.fail(ToolError { message: format!("{REFUSED} {}", why.message), ..why }),
        }
        outcomes.into_iter().collect()
    }

    /// Asks about what a command on trial has changed.
    fn users_refusal(&self, sorted: &Sorted) -> Option<ToolError> {
        let writes = sorted.writes.iter().map(|write| (write.edit, write.old));
        review(self.call, &self.edits.tree, writes, self.trust.doubt(self.call)?).err()
    }

    /// Git must not record what the workspace is not going to hold.
    fn git_refusal(&self, changes: &GitChanges, copy: &GitCopy, sorted: &Sorted) -> Option<ToolError> {
        if changes.state.is_empty() {
            return changes.refusal();
        }
        let staged = Tracked::with_index(self.call.workspace(), &copy.repository().top, |name| copy.own_file(name));
        let lacking = self.private.iter().cloned().chain(self.view.stand_ins());
        let mut lacking: Vec<_> =
            lacking.filter(|path| staged.holds(path) && !self.facts.tracked.holds(path)).collect();
        let replaced = sorted.writes.iter().filter(|write| write.is_path_replaced);
        lacking.extend(replaced.map(|write| write.edit.path.clone()).filter(|path| staged.holds(path)));
        let message = format!(
            "Git would record {} as only this agent's commands see it. Leave that out, or change it with one command and \
             commit it with the next.",
            names(&lacking)
        );
        changes.refusal().or_else(|| (!lacking.is_empty()).then(|| ToolError::denied(Rule::GitData, message)))
    }

    fn stale_reads(&mut self, sorted: &Sorted) -> Option<ToolError> {
        let written = sorted.writes.iter().filter(|write| !write.is_folder()).map(|write| &*write.edit.path);
        // What stays private differs from the workspace for every later command too.
        let changed = written.chain(self.private.iter().map(|path| &**path));
        let changed: Vec<&Path> = changed.filter(|path| !self.facts.is_disposable(path, false)).collect();
        self.view.stale_reads(self.call.workspace(), &changed)
    }

    /// Makes the changes, and returns the outcomes of those that the view can keep as they are.
    fn commit(
        &mut self,
        sorted: &mut Sorted,
        mut git: Option<(&mut GitChanges, &GitCopy)>,
        arrivals: &[Stamp],
    ) -> Result<Vec<(PathBuf, Outcome)>, ToolError> {
        let (call, workspace) = (self.call, self.call.workspace());
        let shown = self.shown(&sorted.writes);
        let mut changeset = Changeset::default();
        for write in &mut sorted.writes {
            let keep = write.keep();
            changeset.add(write.place.clone(), write.old, std::mem::replace(&mut write.new, New::Absent), keep);
        }
        if let Some((changes, _)) = &mut git {
            changeset.add_git_data(changes);
        }
        let applied = changeset.commit(call, Folders::Unlock, None).map_err(|failure| explain(workspace, &failure))?;

        let outcomes: Vec<_> =
            sorted.writes.iter().map(|write| (write.edit.path.clone(), outcome(write, &applied))).collect();
        if let Some((changes, copy)) = git {
            self.refresh_index(sorted, &outcomes, changes, copy);
            changes.config_refusal().into_iter().for_each(|error| self.report.fail(error));
            changes.notes().for_each(|note| self.report.note(note));
        }
        let mut diffs = Diffs::default();
        for (index, old) in shown {
            let target = sorted.writes[index].place.target();
            call.touched(target);
            old.into_iter().for_each(|old: Old| diffs.add(target, old.bytes()));
        }
        self.report.diffs.extend(Vec::from(diffs));
        self.name_what_was_not_carried(sorted, &applied, arrivals);
        Ok(outcomes)
    }

    /// The files that users are told were changed, by their places in `writes`. The first few have their old content.
    fn shown(&self, writes: &[Write]) -> Vec<(usize, Option<Old>)> {
        let is_shown = |(_, write): &(usize, &Write)| {
            let is_only_dated = matches!(write.new, New::Attributes { mode, .. } if write.old.map(|old| old.permissions()) == Some(mode));
            !write.is_folder() && !is_only_dated && !self.facts.is_disposable(&write.edit.path, false)
        };
        let old = |write: &Write| match write.old {
            None => Some(Old::Nothing),
            Some(_) => write.place.target().read(Diffs::MAX_FILE_BYTES).ok().map(Old::Bytes),
        };
        let shown = writes.iter().enumerate().filter(is_shown).enumerate();
        shown.map(|(count, (index, write))| (index, (count < Diffs::MAX_FILES).then(|| old(write)).flatten())).collect()
    }

    fn refresh_index(&self, sorted: &Sorted, outcomes: &[(PathBuf, Outcome)], changes: &GitChanges, copy: &GitCopy) {
        let workspace = self.call.workspace();
        let real = |outcome: &Outcome| if let Outcome::Shared(real) = outcome { *real } else { None };
        let mut edited: HashMap<&Path, _> = self.edits.list.iter().map(|edit| (&*edit.path, None)).collect();
        let written = sorted.writes.iter().zip(outcomes).map(|(write, (_, outcome))| (write.edit, real(outcome)));
        edited.extend(
            written.chain(sorted.unchanged.iter().copied()).map(|(edit, real)| (&*edit.path, edit.now.zip(real))),
        );
        // The index's paths begin at the top of the repository, which can lie above the workspace.
        let inside = workspace.root().strip_prefix(&copy.repository().top).unwrap_or(Path::new(""));
        let counterparts = |path: &Path| {
            let path = path.strip_prefix(inside).ok()?;
            edited.get(path).copied().unwrap_or_else(|| self.view.counterparts(workspace, path))
        };
        if let Ok(pending) = self.call.tools().journal().pending(workspace) {
            copy.refresh_real_index(workspace, &pending, changes, counterparts);
        }
    }

    fn name_what_was_not_carried(&mut self, sorted: &mut Sorted, applied: &Applied, arrivals: &[Stamp]) {
        let deleted =
            || sorted.writes.iter().filter(|write| write.is_loss()).filter_map(|write| Some((write.edit, write.old?)));
        let has_arrived =
            |old: &Stamp| arrivals.iter().any(|file| (file.size, file.modified) == (old.size, old.modified));
        let moved: Vec<_> = deleted().filter(|(_, old)| has_arrived(old)).map(|(edit, _)| edit.path.clone()).collect();
        // They may live on, changed, in what stays private.
        let beside_private =
            deleted().filter(|_| !sorted.private.is_empty()).map(|(edit, _)| edit.path.clone()).collect();
        let not_kept = applied.not_kept.iter().map(|target| target.relative().to_owned()).collect();
        let lists = [
            (MOVED_AWAY, moved),
            ("Deleted from the workspace", beside_private),
            ("Replaced, and undo had no room to keep a copy", not_kept),
        ];
        for (what, paths) in lists.into_iter().chain(std::mem::take(&mut sorted.not_carried)) {
            if !paths.is_empty() {
                self.report.note(format!("{what}: {}", names(&paths)));
            }
        }
    }

    fn name_private(&mut self, sorted: &Sorted) {
        if sorted.private.is_empty() {
            return;
        }
        let why = if self.facts.is_writer() && self.facts.is_in_draft() {
            "no part of a draft"
        } else if self.facts.is_writer() {
            "not this agent's to change"
        } else {
            "this agent cannot change the workspace"
        };
        let paths = sorted.private.iter().map(|edit| (&*edit.path, is_folder(edit.now.or(edit.before))));
        self.report.note(format!("Kept private and discarded when this agent ends ({why}): {}", outermost(paths)));
    }
}

/// What a changed path held.
enum Old {
    Nothing,
    Bytes(Vec<u8>),
}

impl Old {
    fn bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }
}

fn outcome(write: &Write, applied: &Applied) -> Outcome {
    let target = write.place.target();
    match (write.edit.now, applied.stamps.get(target.absolute())) {
        (None, _) => Outcome::Shared(None),
        (Some(now), _) if now.kind() == Kind::Folder => {
            let real = target.stamp().ok().flatten().filter(|real| real.mode == now.mode);
            real.map_or(Outcome::Dropped, |real| Outcome::Shared(Some(real)))
        }
        (Some(_), Some(real)) if !write.is_path_replaced || write.keeps_copys_path => Outcome::Shared(Some(*real)),
        (Some(_), _) => Outcome::Dropped,
    }
}

fn is_folder(stamp: Option<Stamp>) -> bool {
    stamp.is_some_and(|stamp| stamp.kind() == Kind::Folder)
}

fn names(paths: &[PathBuf]) -> String {
    listed(paths.iter().map(|path| shown(path)))
}

/// Each path says whether it is a folder, which stands for all that it holds.
fn outermost<'a>(paths: impl Iterator<Item = (&'a Path, bool)>) -> String {
    let mut paths: Vec<_> = paths.collect();
    paths.sort();
    paths.dedup_by(|inner, outer| inner.0.starts_with(outer.0) && outer.0 != "");
    let name = |(path, is_folder): (&Path, bool)| {
        if path == "" { ".".into() } else { shown(path) + if is_folder { "/" } else { "" } }
    };
    listed(paths.into_iter().map(name))
}
