//! What an undo would do, or did, in words.

use std::fmt;

use remit_sandbox::workspace::Target;
use remit_sandbox::workspace::walk::Stamp;

use super::state::State;
use super::store::{Cause, Extent, Store};
use crate::files::text::counted;

/// The most paths that are listed one by one, of those that need no attention.
const MAX_LISTED: usize = 200;

/// What an undo would do; or, once it has run, what it did. Displaying it gives a line per path, safe for a terminal.
#[derive(Debug)]
pub struct Plan {
    /// What is rolled back, such as `prompt 3 (Fix the build)` or `the work of worker-1`.
    pub subject: String,
    /// One per path that differs from what it held before.
    pub items: Vec<Item>,
    /// Whether commands ran directly on a tree too large to copy, so that their changes are not among the items.
    pub misses_commands: bool,
    pub(super) cause: Cause,
}

/// One path's part in a [`Plan`].
#[derive(Debug)]
pub struct Item {
    /// As it is shown: relative inside the workspace, with a `/` after a folder.
    pub path: String,
    /// What going back means for it.
    pub action: Action,
    /// Whether that can be, or was, done.
    pub status: Status,
    pub(super) target: Target,
    /// What is there now.
    pub(super) found: Option<Stamp>,
    pub(super) state: State,
    pub(super) goal: State,
    pub(super) kept: Option<(u64, Extent)>,
    pub(super) is_by_command: bool,
    /// Whether either version of it may hold a secret.
    pub(super) is_secret: bool,
}

impl Item {
    /// The content that it goes back to, if the store has it unharmed.
    pub(super) fn kept_content(&self, store: &Store) -> Option<Vec<u8>> {
        store.content(self.kept, self.goal.hash()?)
    }
}

/// What going back means for a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// It gets its old content or mode back.
    Restore,
    /// It was deleted, and comes back.
    Recreate,
    /// It was created, and goes.
    Delete,
}

/// Whether a path can be, or was, rolled back.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// It can.
    Ready,
    /// It can, but the change may be the user's own save, so the user must agree.
    Unconfirmed,
    /// The change may be the user's own save, and the user chose to keep it.
    Kept,
    /// It was.
    Done,
    /// It has changed since, and is left alone.
    Conflict,
    /// Its old or present content is too large for the store or could not be read, or it is secret, or it is or
    /// came from a folder of dependencies.
    NotUndoable,
    /// It is new, and stays because it may hold something that cannot be brought back.
    MayBeLastCopy,
    /// It is a folder that holds other files, so it stays.
    InUse,
    /// It was refused, for this reason.
    Failed(String),
}

impl Plan {
    /// Whether some change may be the user's own, so that the user must be asked.
    pub fn needs_confirmation(&self) -> bool {
        self.items.iter().any(|item| item.status == Status::Unconfirmed)
    }

    /// Whether everything was rolled back that the user did not choose to keep.
    pub fn is_complete(&self) -> bool {
        !self.misses_commands
            && self.items.iter().all(|item| matches!(item.status, Status::Done | Status::InUse | Status::Kept))
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (plain, notable): (Vec<_>, Vec<_>) =
            self.items.iter().partition(|item| matches!(item.status, Status::Ready | Status::Done));
        for item in plain.iter().take(MAX_LISTED) {
            writeln!(f, "  {item}")?;
        }
        if plain.len() > MAX_LISTED {
            writeln!(f, "  and {} more", counted(plain.len() - MAX_LISTED, "path"))?;
        }
        notable.iter().try_for_each(|item| writeln!(f, "  {item}"))?;
        if self.misses_commands {
            writeln!(f, "  What commands changed is not undoable: no copy of the workspace was kept for them.")?;
        }
        Ok(())
    }
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (to_do, done) = match self.action {
            Action::Restore => ("restore", "restored"),
            Action::Recreate => ("recreate", "recreated"),
            Action::Delete => ("delete", "deleted"),
        };
        let splits_link = self.action == Action::Restore
            && self.state.hash().is_some_and(|now| self.goal.hash() != Some(now))
            && self.found.is_some_and(|found| found.links > 1);
        let (word, note) = match &self.status {
            Status::Done if splits_link => (done, "now apart from its other hard links"),
            Status::Ready => (to_do, ""),
            Status::Unconfirmed => (to_do, "by a command, or your own save"),
            Status::Kept => ("kept", "may be your own save"),
            Status::Done => (done, ""),
            Status::Conflict => ("conflict", "changed since; left alone"),
            Status::NotUndoable => ("skipped", "not undoable: too large, unreadable, secret, or dependencies"),
            Status::MayBeLastCopy => ("skipped", "may hold the last copy of what cannot be restored; left alone"),
            Status::InUse => ("kept", "holds other files"),
            Status::Failed(reason) => ("failed", reason.as_str()),
        };
        write!(f, "{word:<9} {}", self.path)?;
        if note.is_empty() { Ok(()) } else { write!(f, "  ({})", remit_protocol::text::one_line(note, 300)) }
    }
}
