//! The one way in which a tool changes a file: policy, approval, lock, conflict check, journal, atomic replace.

use std::collections::BTreeMap;
use std::time::SystemTime;

use remit_protocol::{Code, Permission, ToolError};
use remit_sandbox::workspace::walk::{Kind, Stamp};
use remit_sandbox::workspace::{Target, Zone};

use super::New;
use crate::journal::{Journal, Known, WriteError};
use crate::{Ask, Call};

/// One path's change.
pub struct Change {
    /// The path. A link there is replaced, not followed.
    pub target: Target,
    /// What it must hold now.
    pub expect: Expect,
    /// What it is to hold.
    pub new: New,
    /// Whether this deletes a file that another change puts elsewhere. Undo must then know it, ignored or not.
    pub is_moved: bool,
}

/// What a path must hold for a [`Change`] to go ahead. Anything else is a conflict.
#[derive(Clone, Copy, Debug)]
pub enum Expect {
    /// Anything, or nothing.
    Anything,
    /// Nothing.
    Absent,
    /// What had this stamp.
    Stamp(Stamp),
    /// Nothing, a folder, or something whose last change is dated before this.
    UnchangedSince(SystemTime),
}

impl Expect {
    pub(crate) fn is_met_by(self, found: Option<Stamp>) -> bool {
        match self {
            Self::Anything => true,
            Self::Absent => found.is_none(),
            Self::Stamp(stamp) => found == Some(stamp),
            Self::UnchangedSince(time) => {
                found.is_none_or(|found| found.kind() == Kind::Folder || !found.changed_since(time))
            }
        }
    }
}

/// Whether the user has yet to agree to some changes. The grant and the hard denies hold either way.
pub enum Leave {
    /// Ask for what is not allowed already, showing this.
    Ask(String),
    /// The user agreed to the command that made them.
    Given,
}

/// Makes `changes`, in order, and says how each went. If the user refuses, none is made. Ignored paths, such as a
/// build's output, are left out of the journal.
pub async fn apply(call: &Call, changes: Vec<Change>, leave: Leave) -> Result<Vec<Result<(), ToolError>>, ToolError> {
    let checked = call.blocking(move |call| Ok(check(call, changes))).await?;
    if let Leave::Ask(detail) = leave {
        call.authorize(request(checked.iter().flatten().filter_map(|checked| checked.need.clone()).collect(), detail))
            .await?;
    }
    // Each lock is taken once and in one order, so that two lists of changes cannot wait for each other.
    let targets = checked.iter().flatten().map(|checked| &checked.change.target);
    let targets: BTreeMap<_, _> = targets.map(|target| (target.absolute().to_owned(), target.clone())).collect();
    let mut locks = Vec::new();
    for target in targets.into_values() {
        locks.push(call.lock(&target).await);
    }
    call.blocking(move |call| {
        let _held = locks;
        let unlogged = Journal::default();
        let make = |Checked { change, is_ignored, is_folder, .. }| {
            let touched = (!is_ignored && !is_folder).then(|| change.target.clone());
            let journal = if is_ignored && !change.is_moved { &unlogged } else { call.tools().journal() };
            commit(call, journal, change, Known::default())?;
            touched.iter().for_each(|target| call.touched(target));
            Ok(())
        };
        Ok(checked.into_iter().map(|checked| make(checked?)).collect())
    })
    .await
}

struct Checked {
    change: Change,
    need: Option<Permission>,
    is_ignored: bool,
    is_folder: bool,
}

fn check(call: &Call, changes: Vec<Change>) -> Vec<Result<Checked, ToolError>> {
    let mut ignores = call.workspace().ignores();
    let check = |change: Change| {
        let need = call.check_write(&change.target)?;
        let is_folder = match change.new {
            New::Absent => change.target.metadata().is_ok_and(|found| found.is_dir()),
            _ => matches!(change.new, New::Folder { .. }),
        };
        let is_ignored =
            change.target.zone() == Zone::Workspace && ignores.is_ignored(change.target.relative(), is_folder);
        Ok(Checked { change, need, is_ignored, is_folder })
    };
    changes.into_iter().map(check).collect()
}

/// Asks for `needs`. "Allow for this session" covers those paths.
pub(super) fn request(needs: Vec<Permission>, detail: String) -> Ask {
    Ask { remember: needs.clone(), needs, detail, diffs: vec![] }
}

/// Makes a change that is approved, and whose lock is held.
pub(super) fn commit(call: &Call, journal: &Journal, change: Change, known: Known) -> Result<(), ToolError> {
    let Change { target, expect, new, .. } = change;
    // A delegate may have claimed the path while the approval was awaited.
    call.check_write(&target)?;
    match journal.write(call.workspace(), call.caller().id(), &target, new, known, |found| expect.is_met_by(found)) {
        Ok(()) => Ok(()),
        Err(WriteError::Conflict) => {
            let message = format!("{target} was changed by someone else meanwhile, and is left alone. Read it again.");
            Err(ToolError::new(Code::Conflict, message))
        }
        Err(WriteError::Io(error)) => Err(ToolError::io(format_args!("{target} was not changed"), &error)),
    }
}
