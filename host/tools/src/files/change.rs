//! The one way in which a tool changes files: checked paths go into a changeset, which is logged for undo and made
//! whole or not at all.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use remit_changes::{Cause, Change, Failure, Folders, New, add_missing_folders};
use remit_protocol::{Code, ToolError};
use remit_sandbox::Workspace;
use remit_sandbox::workspace::Zone;
use remit_sandbox::workspace::walk::Stamp;

use super::text::listed;
use crate::Call;
use crate::door::Writable;
use crate::git::GitChanges;
use crate::journal::{Applied, Keep, Rewritten};

/// Changes that are to be made together.
#[derive(Default)]
pub(crate) struct Changeset {
    changes: Vec<Change>,
    /// What undo keeps of each path, by its absolute path.
    keep: HashMap<PathBuf, Keep>,
    /// The folder of git's data, of which undo keeps nothing.
    git_data: Option<PathBuf>,
    /// The agent under whose id undo lists them, if that is not the caller.
    author: Option<String>,
}

impl Changeset {
    /// For changes that the agent `author` made, and the caller only publishes.
    pub fn by(author: &str) -> Self {
        Self { author: Some(author.into()), ..Self::default() }
    }

    /// `path`, which must still hold `old`, is to hold `new`.
    pub fn add(&mut self, path: Writable, old: Option<Stamp>, new: New, keep: Keep) {
        self.keep.insert(path.target().absolute().into(), keep);
        self.changes.push(Change::new(path.into_target(), old, new));
    }

    /// Adds what a command did to git's data. Objects go first and refs last, so that no ref names what is missing.
    pub fn add_git_data(&mut self, git: &mut GitChanges) {
        self.changes.splice(..0, git.objects.drain(..));
        self.changes.append(&mut git.state);
        self.git_data = Some(git.folder.clone());
    }

    /// Makes the changes, and the folders that they need. The user has agreed to them. This blocks.
    pub fn commit(mut self, call: &Call, folders: Folders, rewritten: Option<Rewritten>) -> Result<Applied, Failure> {
        if self.changes.is_empty() {
            return Ok(Applied::default());
        }
        add_missing_folders(call.workspace(), &mut self.changes);
        if let Some(draft) = call.caller().draft()
            && self.changes.iter().any(|change| change.target.zone() == Zone::Workspace)
        {
            return Ok(Applied { stamps: draft.stored.commit(&self.changes)?, not_kept: vec![] });
        }
        let keep = |change: &Change| {
            let path = change.target.absolute();
            if change.target.zone() == Zone::Scratch
                || self.git_data.as_ref().is_some_and(|data| path.starts_with(data))
            {
                return Keep::Nothing;
            }
            self.keep.get(path).copied().unwrap_or(Keep::IfPossible)
        };
        let logged = self.changes.iter().map(|change| (change, keep(change))).collect();
        let agent = self.author.as_deref().unwrap_or(call.caller().id());
        let request = crate::journal::Request { agent, logged, rewritten };
        call.tools().journal().apply(call.workspace().real(), &self.changes, folders, request)
    }
}

/// Why a changeset was not made, in words.
pub(crate) fn explain(workspace: &Workspace, failure: &Failure) -> ToolError {
    let shown = |path: &Path| super::text::shown(workspace.unchecked(path).to_string().as_ref());
    let mut error = match &failure.cause {
        Cause::Conflicts(conflicts) => {
            let of_one_reason = conflicts.chunk_by(|one, other| one.reason == other.reason).take(3);
            let sentences = of_one_reason.map(|same| {
                format!("{} {}.", listed(same.iter().map(|conflict| shown(&conflict.path))), same[0].reason.words())
            });
            ToolError::new(Code::Conflict, Vec::from_iter(sentences).join(" "))
        }
        Cause::Failed { path, error } => ToolError::io(shown(path), error),
    };
    failure.notes.iter().for_each(|note| error.message += &format!(" {note}"));
    error
}
