//! Making a list of changes whole, or not at all.
//!
//! 1. **Validate.** Every path must hold what its change expects, and nobody may be writing to it.
//! 2. **Stage.** New files are written under hidden names beside their places. A full disk shows here.
//! 3. **Commit.** Git's locks are taken and everything is validated again. Then each file is renamed into place, and
//!    what it displaces takes the hidden name, so that every step can be taken back.
//! 4. **Finish,** by removing what is hidden, or **roll back,** by taking back the steps first.
//!
//! Each intention is logged before it is acted on, in a [`Pending`] folder outside the workspace. Rolling back needs
//! nothing but that log and a look at the disk, so the next process does it in the same way if this one is killed.

mod check;
mod conclude;
mod failure;
mod log;
mod pending;
mod plan;
mod stage;
mod step;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::HashMap;
use std::path::PathBuf;

use remit_sandbox::Workspace;
use remit_sandbox::workspace::walk::Stamp;
use remit_sandbox::workspace::{Target, Writers};

use crate::Change;
pub use conclude::Recovered;
pub use failure::{Cause, Conflict, Failure, Reason};
use log::{Log, Record};
pub use pending::{Pending, Work};
use step::{Identity, Step};

/// What to do about a folder that its owner may not write to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Folders {
    /// Fail, as any program would.
    AsTheyAre,
    /// Make it writable for the while. This is for repeating or reversing a command, which can have done the same.
    Unlock,
}

/// Changes that are staged and yet to be made. Dropping it leaves everything as it was.
pub struct Transaction<'a> {
    workspace: &'a Workspace,
    changes: &'a [Change],
    /// `None` once it is concluded.
    log: Option<Log>,
    /// Where each new file or link waits, by the path that it is for.
    staged: HashMap<PathBuf, (Target, Identity)>,
    /// The steps that take git's locks, and those that make the changes.
    locks: Vec<Step>,
    steps: Vec<Step>,
    writers: Writers,
}

impl<'a> Transaction<'a> {
    /// Validates and stages `changes`. The folders that they need must exist or be among them.
    pub fn stage(
        workspace: &'a Workspace,
        pending: &Pending,
        changes: &'a [Change],
        folders: Folders,
    ) -> Result<Self, Failure> {
        check::expectations(changes, check::Dates::All)?;
        let log = Log::begin(pending).map_err(|error| Cause::failed(pending.path(), error))?;
        let (staged, locks, steps, writers) = Default::default();
        let mut transaction = Self { workspace, changes, log: Some(log), staged, locks, steps, writers };
        match transaction.stage_all(folders) {
            Ok(()) => Ok(transaction),
            Err(cause) => Err(transaction.roll_back(cause)),
        }
    }

    /// The file or link that is to be put at `target`, where it waits.
    pub fn staged_for(&self, target: &Target) -> Option<&Target> {
        self.staged.get(target.absolute()).map(|(staged, _)| staged)
    }

    /// Makes the changes. Returns the stamp of each new file or link, by its path, unless someone has changed it already.
    pub fn commit(mut self) -> Result<HashMap<PathBuf, Stamp>, Failure> {
        if let Err(cause) = self.take_steps() {
            return Err(self.roll_back(cause));
        }
        if let Some(log) = self.log.take() {
            // The changes are made. What cannot be tidied now stays in the log, for the next start.
            conclude::conclude(self.workspace, log).notes.iter().for_each(|note| tracing::warn!(note));
        }
        Ok(self.steps.iter().filter_map(|step| step.result(self.workspace)).collect())
    }

    fn take_steps(&mut self) -> Result<(), Cause> {
        self.record(Record::Locks(self.locks.clone()))?;
        self.locks.iter().try_for_each(|lock| lock.take_lock(self.workspace))?;
        // Staging a hard link has moved the change time of its original.
        check::expectations(self.changes, check::Dates::OfContent)?;
        check::writers(self.changes, &self.writers)?;

        self.record(Record::Steps(self.steps.clone()))?;
        self.steps.iter().try_for_each(|step| step.take(self.workspace, &self.writers))?;
        self.record(Record::Committed)
    }

    fn record(&mut self, record: Record) -> Result<(), Cause> {
        match &mut self.log {
            Some(log) => log.append(record).map_err(|error| Cause::failed(log.path(), error)),
            None => Ok(()),
        }
    }

    fn roll_back(&mut self, cause: Cause) -> Failure {
        let notes = self.log.take().map_or(vec![], |log| conclude::conclude(self.workspace, log).notes);
        Failure { cause, notes }
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if let Some(log) = self.log.take() {
            conclude::conclude(self.workspace, log);
        }
    }
}
