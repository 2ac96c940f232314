//! Ending a transaction from its log alone: finishing it if it was committed, and else rolling it back.
//!
//! All of this can be done twice, so a process that is killed here leaves the same work for the next.

use std::io;

use remit_sandbox::Workspace;

use super::Pending;
use super::log::{KIND, Log, Record};
use super::step::{Step, TakenBack};
use crate::disk;

/// What became of a transaction.
#[derive(Debug, Default)]
pub struct Recovered {
    /// Whether it had begun to make its changes, and they were taken back.
    pub was_rolled_back: bool,
    /// A sentence for each thing that could not be put back or tidied.
    pub notes: Vec<String>,
}

impl Pending {
    /// Finishes or rolls back each transaction whose process has died, or had to give up.
    pub fn recover(&self, workspace: &Workspace) -> io::Result<Vec<Recovered>> {
        self.abandoned(KIND)?.into_iter().map(|work| Ok(conclude(workspace, Log::read(work)?))).collect()
    }
}

pub(super) fn conclude(workspace: &Workspace, log: Log) -> Recovered {
    let is_committed = matches!(log.records.last(), Some(Record::Committed));
    let has_steps = log.records.iter().any(|record| matches!(record, Record::Steps(_)));
    let mut notes = Vec::new();
    // After a failure the log and the staging folders stay, since they may hold the only copy of a displaced file.
    if let Err(error) = tidy(workspace, &log, is_committed, &mut notes).and_then(|()| log.end()) {
        let what = if is_committed { "tidy up after some changes" } else { "take back all of some unfinished changes" };
        notes.push(format!(
            "Remit could not {what} ({error}). Nothing is lost, and it tries again when it next starts."
        ));
    }
    Recovered { was_rolled_back: has_steps && !is_committed, notes }
}

fn tidy(workspace: &Workspace, log: &Log, is_committed: bool, notes: &mut Vec<String>) -> io::Result<()> {
    for record in log.records.iter().rev() {
        match record {
            Record::Steps(steps) if !is_committed => take_back(workspace, steps, log.id(), notes)?,
            Record::Locks(steps) => take_back(workspace, steps, log.id(), notes)?,
            Record::Staging(folders) => {
                folders.iter().try_for_each(|folder| disk::remove_all(&workspace.unchecked(&**folder)))?;
            }
            Record::Unlocked { path, mode } => {
                let folder = workspace.unchecked(&**path);
                if folder.stamp()?.is_some_and(|found| found.permissions() == mode | 0o700) {
                    disk::set_folder_attributes(&folder, Some(*mode), None)?;
                }
            }
            Record::Steps(_) | Record::Folders(_) | Record::Committed => {}
        }
    }
    let mut folders: Vec<_> = (log.records.iter())
        .flat_map(|record| if let Record::Folders(folders) = record { &folders[..] } else { &[] })
        .filter(|_| is_committed)
        .collect();
    // The deepest first, because a folder's new mode can keep the host out of it.
    folders.sort_by(|one, other| other.path.0.cmp(&one.path.0));
    for folder in folders {
        match disk::set_folder_attributes(&workspace.unchecked(&*folder.path), folder.mode, folder.modified) {
            // Trying again would not help.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                notes.push(format!("The mode or date of {} could not be set: {error}.", folder.path.display()));
            }
            set => set?,
        }
    }
    Ok(())
}

fn take_back(workspace: &Workspace, steps: &[Step], id: &str, notes: &mut Vec<String>) -> io::Result<()> {
    for step in steps.iter().rev() {
        if let TakenBack::InConflict(kept) = step.take_back(workspace, id)? {
            let path = step.path().display();
            notes.push(match kept {
                Some(kept) => {
                    format!("{path} has been changed since, and stays. What it held before is in {}.", kept.display())
                }
                None => format!("{path} was new and has been changed since, so it stays."),
            });
        }
    }
    Ok(())
}
